"""Output keeps rows, unused columns and every digit, and never damages an old file."""

import os
import subprocess
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

from mahalo import DataError, DataWarning
from mahalo.files.options import ReadOptions
from mahalo.files.read.table import open_table
from mahalo.files.write.table import Result, write_rows

NAMES = ["o.csv", "o.tsv", "o.csv.gz", "o.parquet", "o.feather", "o.npy", "o.xlsx"]


def doubled(batch):
    return Result(2 * batch.values)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("header", ["a,b\n", "a;b\n", "a b\n"])
def test_numbers_round_trip(read, tmp_path, small_blocks, name, header):
    values = np.random.default_rng(0).normal(size=(200, 2)) * [1e-20, 1e20]
    values[5, 0] = np.nan
    text = "".join(f"{a!r}{header[1]}{b!r}\n" for a, b in values.tolist())
    table = read(header + (text.replace(".", ",") if ";" in header else text))
    write_rows(tmp_path / name, table, doubled)
    assert_array_equal(open_table([tmp_path / name]).in_memory()[0], 2 * values)
    assert {path.name for path in tmp_path.iterdir()} == {name, "table.csv"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            ',id,a,n\n1,007,1.5,NA\n2,008,,"x, ""y"""\n',
            ',id,a,n\n1,007,3.0,NA\n2,008,,"x, ""y"""\n',
        ),
        ("n;a;;\n b ;1,25;;\n1.5x;2;;\n", "n;a\n b ;2,5\n1.5x;4,0\n"),
        ("^a$,*,^n$\n1,2,x\n4,3,y\n", "^a$,*,^n$\n2.0,4.0,x\n8.0,6.0,y\n"),
        ("1.5\t2\n4\t3\n", "3.0\t4.0\n8.0\t6.0\n"),
        ("\ufeffé,b\n1,2\nNA,NA\n", "\ufeffé,b\n2.0,4.0\nNaN,\n"),
    ],
)
def test_text_keeps_its_style_and_other_columns(read, tmp_path, before, after):
    write_rows(tmp_path / "table.csv", read(before), doubled)
    assert (tmp_path / "table.csv").read_text("utf-8") == after


@pytest.mark.parametrize("name", ["o.npy", "o.parquet"])
def test_float32_stays_float32(tmp_path, name):
    np.save(tmp_path / "t.npy", np.array([[1, 2], [4, 3]], np.float32))
    write_rows(tmp_path / name, open_table([tmp_path / "t.npy"]), doubled)
    assert open_table([tmp_path / name]).dtype == np.float32


def test_added_column_never_replaces_one(read, tmp_path):
    table = read("distance,b\n1.5,2\n4,3\n")
    with pytest.warns(DataWarning, match="distance_2"):
        write_rows(tmp_path / "o.csv", table, lambda _: Result(added={"distance": ["x", "y"]}))
    assert pl.read_csv(tmp_path / "o.csv").to_dict(as_series=False) == {
        "distance": [1.5, 4],
        "b": [2, 3],
        "distance_2": ["x", "y"],
    }


def test_npy_says_what_it_cannot_hold(read, tmp_path):
    with pytest.warns(DataWarning, match="leaves out column 'n'"):
        write_rows(tmp_path / "o.npy", read("n,a\nx,1\ny,3\n"), doubled)
    assert np.load(tmp_path / "o.npy").tolist() == [[2], [6]]


def test_text_stays_text_in_a_workbook(read, tmp_path):
    texts = ["=1+1", "{=A1}", "007", "1.50", "mailto:a", "<r><t>x</t></r>", "12345678901234567"]
    table = read("a\n" + "1.5\n" * len(texts))
    write_rows(tmp_path / "o.xlsx", table, lambda _: Result(added={"=name": texts}))
    cells = [row[1] for row in openpyxl.load_workbook(tmp_path / "o.xlsx").active]
    assert [cell.value for cell in cells] == ["=name", *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


@pytest.mark.parametrize("name", NAMES)
def test_interruption_leaves_the_old_file(read, tmp_path, small_blocks, name):
    def interrupted(batch):
        if batch.start:
            raise KeyboardInterrupt
        return doubled(batch)

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_rows(tmp_path / name, read("a,b\n" + "1.5,2\n" * 1500), interrupted)
    assert (tmp_path / name).read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {name, "table.csv"}


@pytest.mark.parametrize("name", ["o.png", "o", "o.npy.gz", "absent/o.csv"])
def test_output_that_cannot_be_written(read, tmp_path, name):
    with pytest.raises(DataError, match=name):
        write_rows(tmp_path / name, read("a\n1.5\n"), doubled)


def test_workbook_limits(read, tmp_path):
    np.save(long := tmp_path / "t.npy", np.zeros(2**20))
    with pytest.raises(DataError, match="limit"):
        write_rows(tmp_path / "o.xlsx", open_table([long]), doubled)
    write_rows(path := tmp_path / "o.xlsx", read("a\n1.5\n4\n"), doubled)
    with pytest.raises(DataError, match="other sheets"):
        write_rows(path, open_table([path]), doubled)


def test_npy_keeps_its_unused_columns(tmp_path):
    np.save(path := tmp_path / "t.npy", [[1, 2, 3], [4, 5, 7]])
    write_rows(path, open_table([path], ReadOptions(columns=("x3,x1",))), doubled)
    assert np.load(path).tolist() == [[2, 2, 6], [8, 5, 14]]


def flagged(batch):
    return Result(added={"flag": np.zeros(len(batch.values), bool)})


def test_added_columns_leave_text_as_it_was(read, tmp_path, small_blocks):
    rows = [f"{1700000000123456789 + n},1.50,+2e3,NA,-999" for n in range(300)] + ["1,2,3,4,5"]
    table = read("\n".join(["t, a ,b,c,d", *rows]), na=("-999",))
    assert table.columns == ("t", "a", "b", "c", "d")
    write_rows(tmp_path / "o.parquet", table, flagged)
    first = pl.read_parquet(tmp_path / "o.parquet").row(0)
    assert first == (1700000000123456789, 1.5, 2000, None, -999, False)
    write_rows(tmp_path / "o.xlsx", table, flagged)
    assert openpyxl.load_workbook(tmp_path / "o.xlsx").active["A2"].value == "1700000000123456789"
    with pytest.raises(DataError, match="longer numbers in column 't'"):
        write_rows(tmp_path / "o.npy", table, flagged)
    write_rows(tmp_path / "table.csv", table, flagged)
    written = (tmp_path / "table.csv").read_text().splitlines()
    assert written == ["t, a ,b,c,d,flag", *(f"{row},false" for row in rows)]


def test_added_columns_leave_types_as_they_were(tmp_path):
    frame = pl.DataFrame(
        {
            "small": pl.Series([1, None, 3], dtype=pl.Int16),
            "long": [2**62 + 1, 5, 7],
            " exact": pl.Series(["1.10", "2.25", "0.01"]).cast(pl.Decimal(9, 2)),
            "single": pl.Series([0.1, np.nan, None], dtype=pl.Float32),
            "text": ["1.50", "NA", "3"],
        }
    )
    frame.write_parquet(path := tmp_path / "t.parquet")
    table = open_table([path])
    assert len(table.columns) == 5
    write_rows(path, table, flagged)
    assert_frame_equal(pl.read_parquet(path).drop("flag"), frame, check_exact=True)


def test_files_with_different_decimal_marks_agree_in_the_output(read, tmp_path):
    paths = [*read("a;b\n1,5;2\n", "1.csv").paths, *read("a,b\n2.5,3\n", "2.csv").paths]
    write_rows(tmp_path / "o.csv", open_table(paths), flagged)
    assert (tmp_path / "o.csv").read_text() == "a;b;flag\n1,5;2;false\n2,5;3;false\n"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Title\na,b\n1,2\n4,3\n", {}),
        ("Title\na,b\n1,2\n4,3\n", {"skip": 1}),
        ("a,b\nmm,kg\n1,2\n4,3\n", {}),
        ("a,b\n1,2\n4,3\nThe end\n", {}),
        ("a,b\n1,2\n4,3\n7,7\n", {"ignore_lines": (4,)}),
    ],
)
def test_input_with_more_than_its_rows_is_not_replaced(read, tmp_path, text, options):
    with pytest.raises(DataError, match="would lose"):
        write_rows(tmp_path / "table.csv", read(text, **options), flagged)
    assert (tmp_path / "table.csv").read_text() == text


@pytest.mark.skipif(os.name != "posix", reason="needs links and limits on file size")
class TestFailingDisk:
    def test_link_to_itself(self, read, tmp_path):
        (loop := tmp_path / "loop.csv").symlink_to(loop)
        with pytest.raises(DataError, match="back to itself"):
            write_rows(loop, read("a\n1.5\n4\n"), doubled)
        with pytest.raises(DataError, match="cannot be read"):
            open_table([loop])

    @pytest.mark.parametrize("rows", [3, 3000])
    def test_no_room_for_a_workbook(self, read, tmp_path, rows):
        read("a\n" + "1.5\n4\n" * rows)
        script = (
            "import resource; from mahalo.cli import main;"
            "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); main()"
        )
        command = ["-B", "-c", script, "rescale", tmp_path / "table.csv", "-o", tmp_path / "o.xlsx"]
        done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
        assert done.returncode == 1
        assert done.stderr.splitlines()[-1].endswith("File too large.")
        assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]
