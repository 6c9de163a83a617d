"""Categories reach a job as codes, and changed cells are written as their neighbours are."""

import click
import numpy as np
import openpyxl
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from mahalo import DataError
from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.files.options import ReadOptions
from mahalo.files.read.table import open_table
from mahalo.files.write.changes import ChangedCells
from mahalo.files.write.table import Result, write_rows
from mahalo.rows.schema import Schema
from mahalo.rows.sources.categories import as_mixed_rows

COUNT = 600
FRAME = pl.DataFrame(
    {
        "kind": ["b", "a", None] * 199 + ["b", "a", "late"],
        "x": np.random.default_rng(0).normal(size=COUNT),
        "name": [f"n{row}" for row in range(COUNT)],
        "ok": [True, False] * 300,
        "area": [3, 10, 2] * 200,
    }
)


def whole(data):
    return np.concatenate([chunk.values for chunk in data])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("streamed", [False, True])
def test_a_file_gives_the_codes_of_its_frame(tmp_path, request, suffix, streamed):
    if streamed:
        request.getfixturevalue("small_blocks")
    getattr(FRAME, f"write_{suffix}")(path := tmp_path / f"t.{suffix}")
    data = Data(open_table([path], ReadOptions(takes_categories="all", categories=("area",))))
    expected = as_mixed_rows(FRAME.drop("name"), ["area"])
    assert data.table.columns == expected.columns
    assert data.table.left_out == {"name": "text"}
    assert data.rows().schema.levels == {0: ("a", "b", "late"), 2: ("false", "true"), 3: (2, 3, 10)}
    assert_array_equal(whole(data), expected.to_host())
    assert_array_equal(as_mixed_rows(data.rows(), data.categories).to_host(), expected.to_host())


@pytest.mark.parametrize(
    ("options", "columns", "categories"),
    [
        ({}, ("x", "area"), []),
        ({"takes_categories": "named"}, ("x", "area"), []),
        ({"takes_categories": "named", "categories": ("ok",)}, ("x", "ok", "area"), ["ok"]),
        ({"takes_categories": "named", "columns": ("ok,kind",)}, ("ok", "kind"), ["ok", "kind"]),
        ({"takes_categories": "all", "columns": ("area,x",)}, ("area", "x"), []),
        ({"takes_categories": "all", "labels": ("kind",), "exclude": ("ok",)}, ("x", "area"), []),
    ],
)
def test_which_categories_are_used(read, options, columns, categories):
    data = Data(read(FRAME.write_csv(), **options))
    assert (data.table.columns, data.categories) == (columns, categories)


def test_spellings_of_a_level(read):
    cells = [" a", "a ", "NA", "?", "none", "2.0", "2", "-9", "007", ""]
    text = "k,x\n" + "".join(f"{cell},{row}.5\n" for row, cell in enumerate(cells * 2))
    table = read(text, takes_categories="all", categories=("k",), na=("K=-9",))
    assert table.schema.levels == {0: (2, "007", "a", "none")}
    nan = np.nan
    assert_array_equal(table.in_memory()[0][:10, 0], [2, 2, nan, nan, 3, 0, 0, nan, 1, nan])


def test_too_many_levels_are_left_out(read, small_blocks):
    text = "k,x\n" + "".join(f"{row // 4},{row}.5\n" for row in range(1000))
    table = read(text, takes_categories="all", categories=("k",))
    assert table.left_out == {"k": "categories, with over 200 levels"}


@pytest.mark.parametrize("header", ["k,x,n\n", ""])
def test_a_model_gives_the_levels(read, header):
    schema = Schema({0: ("b", "a"), 2: (5, 7)})
    text = header + "a,1.5,7\nnew,2.5,5\n,0.5,6\n"
    table = read(text, model_columns=("k", "x", "n"), model_schema=schema)
    assert table.schema == schema
    assert_array_equal(table.in_memory()[0], [[1, 1.5, 1], [2, 2.5, 0], [np.nan, 0.5, 2]])


def test_a_command_opts_in(tmp_path):
    @flags.command(categories="all")
    def job(files, reading):
        click.echo(read(files, reading).categories)

    FRAME.write_csv(tmp_path / "t.csv")
    result = CliRunner().invoke(job, [str(tmp_path / "t.csv"), "--categories", "area"])
    assert result.stdout == "['kind', 'ok', 'area']\n"
    assert "columns 'kind', 'ok', 'area' as categories. Left out: column 'name'" in result.stderr


def changing(cells):
    """A job that puts these values, by row and column, into the table."""

    def job(batch):
        values, chosen = np.zeros(batch.values.shape), np.zeros(batch.values.shape, bool)
        for (row, column), value in cells.items():
            if 0 <= row - batch.start < len(values):
                values[row - batch.start, column], chosen[row - batch.start, column] = value, True
        return Result(changes=ChangedCells(values, chosen))

    return job


def test_changed_cells_are_spelled_like_their_column(read, tmp_path):
    text = (
        "id;price;n;len;ok;cost\n"
        "007;1,50;3;39,1 mm;TRUE;$5\n008;2,25;-999;40 mm;FALSE;$7\n"
        "009;NA;4;41,25 mm;TRUE;$2\n010;7,00;;3,5 mm;;$9\n011;0,10;1;2 mm;FALSE;$4\n"
    )
    table = read(text, takes_categories="all", na=("-999",))
    cells = {(2, 0): 3, (0, 0): 0.125, (3, 1): 4.6, (0, 2): 3.91, (3, 3): 1, (1, 4): -70.2}
    write_rows(tmp_path / "o.csv", table, changing(cells))
    assert (tmp_path / "o.csv").read_text() == (
        "id;price;n;len;ok;cost\n"
        "007;0,125;3;3,91 mm;TRUE;$5\n008;2,25;-999;40 mm;FALSE;-$70\n"
        "009;3,00;4;41,25 mm;TRUE;$2\n010;7,00;5;3,5 mm;TRUE;$9\n011;0,10;1;2 mm;FALSE;$4\n"
    )


def test_changed_cells_keep_the_types(tmp_path, small_blocks):
    kinds = {"kind": pl.Enum(["a", "b", "late"]), "x": pl.Float32, "area": pl.Int8}
    frame = FRAME.cast(kinds).with_columns(small=pl.col("area"), code=pl.col("area"))
    frame.write_parquet(tmp_path / "t.parquet")
    options = ReadOptions(takes_categories="all", categories=("code",))
    cells = {(2, 0): 2, (599, 1): 0.5, (0, 2): 0, (50, 3): 6.7, (51, 4): 300, (0, 5): 2}
    cells[1, 3] = np.nan
    table = open_table([tmp_path / "t.parquet"], options)
    write_rows(tmp_path / "o.parquet", table, changing(cells))
    expected = frame.to_dict(as_series=False)
    for name, row, cell in [
        *(("kind", 2, "late"), ("x", 599, 0.5), ("ok", 0, False), ("area", 50, 7)),
        *(("small", 51, 300), ("code", 0, 10), ("area", 1, None)),
    ]:
        expected[name][row] = cell
    written = pl.read_parquet(tmp_path / "o.parquet")
    assert written.to_dict(as_series=False) == expected
    assert written.schema == {**frame.schema, "small": pl.Int64}


def test_changed_entry_of_a_vector(tmp_path):
    pl.DataFrame({"e": [[1.5, 2], None, [3.0, 1]]}).write_parquet(tmp_path / "t.parquet")
    table = open_table([tmp_path / "t.parquet"])
    write_rows(tmp_path / "o.parquet", table, changing({(0, 1): 0.25, (1, 0): 4}))
    assert pl.read_parquet(tmp_path / "o.parquet")["e"].to_list() == [
        [1.5, 0.25],
        [4, None],
        [3, 1],
    ]


def test_changed_cells_are_marked_in_a_workbook(read, tmp_path, small_blocks):
    table = read(FRAME.write_csv(), takes_categories="all")
    write_rows(tmp_path / "o.xlsx", table, changing({(2, 0): 1, (500, 1): 0.5, (9, 3): np.nan}))
    cells = (c for row in openpyxl.load_workbook(tmp_path / "o.xlsx").active for c in row)
    marked = {cell.coordinate: cell.value for cell in cells if cell.fill.fill_type}
    assert marked == {"A4": "b", "B502": 0.5, "E11": None}


def test_changes_never_replace_the_input(read):
    table = read(text := "a,b\n1,2\n4,3\n")
    with pytest.raises(DataError, match="cells as they were"):
        write_rows(table.paths[0], table, changing({(0, 0): 7}))
    with pytest.raises(DataError, match="cells as they were"):
        check_targets(table.paths, table.paths[0], changes_cells=True)
    assert table.paths[0].read_text() == text
