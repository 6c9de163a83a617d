"""Delimited text as people save it gives the numbers of the clean file."""

import gzip
import io
import os
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mahalo.files.options import ReadOptions
from mahalo.files.read.table import open_table

VALUES = np.random.default_rng(0).normal(20, 9, (12, 3)).round(2)
HEADER = ["name", "a", "b", "c"]
ROWS = [[f"r{number}", *map(str, row)] for number, row in enumerate(VALUES)]


def spell(separator=",", cell=str, rows=(HEADER, *ROWS), end="\n"):
    return "".join(separator.join(map(cell, row)) + end for row in rows)


def with_comma(cell):
    return cell.replace(".", ",")


CLEAN = spell()
BODY = spell(rows=ROWS)
FORMS = {
    "clean": CLEAN,
    "semicolons": spell(";"),
    "tabs": spell("\t"),
    "bars": spell("|"),
    "spaces": spell(" "),
    "aligned": spell(" ", lambda cell: cell.rjust(8)),
    "aligned left": spell(" ", lambda cell: cell.ljust(8)),
    "decimal commas": spell(";", with_comma),
    "decimal commas and tabs": spell("\t", with_comma),
    "decimal commas and spaces": spell(" ", with_comma),
    "quoted decimal commas": spell(",", lambda cell: f'"{with_comma(cell)}"'),
    "crlf": spell(end="\r\n"),
    "cr": spell(end="\r"),
    "doubled line ends": spell(end="\r\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 4),
    "no last line end": CLEAN.rstrip(),
    "quoted": spell(cell=lambda cell: f'"{cell}"'),
    "padded": spell(cell=lambda cell: f"  {cell} "),
    "padded and quoted": spell(cell=lambda cell: f' "{cell}" '),
    "no-break padding": spell(cell=lambda cell: f"{cell}\xa0"),
    "title": "Results of 2024\n" + CLEAN,
    "title with separators": "Results,,,\n,,,\n" + CLEAN,
    "metadata": "Exported,2024-01-05\nRows,12\nBy: me, you\n\n" + CLEAN,
    "comments": "# one, two, three, four\n" + CLEAN,
    "group names": ",size,,weight\n" + CLEAN,
    "sep line": "sep=;\n" + spell(";"),
    "empty rows": "\n" + CLEAN.replace("r3", "\n,,,\n  \nr3") + ",,,\n\n",
    "rule below the header": CLEAN.replace("r0", ",-,-,---\nr0"),
    "blank lines at the end": CLEAN + "\n\n",
    "empty columns": spell(end=",,\n"),
    "empty first column": spell(rows=[["", *row] for row in (HEADER, *ROWS)]),
    "separator after data only": "name,a,b,c\n" + spell(rows=ROWS, end=",\n"),
    "separator after header only": "name,a,b,c,\n" + BODY,
    "stray quote": CLEAN.replace("r3", 'r3 5" pipe'),
    "line break in a cell": CLEAN.replace("r3", '"r3,\nmore"'),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": spell("\t", end="\r\n").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_form_reads_as_the_clean_file(read, form):
    table = read(FORMS[form], "table.CSV.GZ" if form == "gzip" else "TABLE.CSV")
    assert table.columns == ("a", "b", "c")
    assert table.names == HEADER
    assert_array_equal(table.in_memory()[0], VALUES)


@pytest.mark.parametrize(("separator", "cell"), [(",", str), (" ", str), (";", with_comma)])
def test_no_header(read, separator, cell):
    table = read(spell(separator, cell, [row[1:] for row in ROWS]))
    assert table.columns == ("x1", "x2", "x3")
    assert_array_equal(table.in_memory()[0], VALUES)


@pytest.mark.parametrize(
    ("text", "columns", "values"),
    [
        ("x\n1.5\n2\n4\n", ("x",), [[1.5], [2], [4]]),
        ("x\n1,5\n2\n4,25\n", ("x",), [[1.5], [2], [4.25]]),
        ("My 2 heights\n\nbody height\n1.5\n2\n4\n", ("body height",), [[1.5], [2], [4]]),
        ("x\nNA\n2\n4\n", ("x",), [[np.nan], [2], [4]]),
        ("Rows,2\nn,a,b\nx,1,5\ny,2,7\n", ("a", "b"), [[1, 5], [2, 7]]),
        ("1,5\n2,7\n", ("x1", "x2"), [[1, 5], [2, 7]]),
        ("1,2,3\n4,5,6\n", ("x1", "x2", "x3"), [[1, 2, 3], [4, 5, 6]]),
        ("Title\na,b\n1,5\n2,7\n", ("a", "b"), [[1, 5], [2, 7]]),
        ("By,me\nRows,2\n\na,b\n1,5\n2,7\n", ("a", "b"), [[1, 5], [2, 7]]),
        ("# a b\n1.0e+00 5\n2 7\n", ("a", "b"), [[1, 5], [2, 7]]),
        ('"a" "b"\n"1" 1 5\n"2" 2 7\n', ("a", "b"), [[1, 5], [2, 7]]),
        ("0,1\n1.5,5\n2,7\n", ("0", "1"), [[1.5, 5], [2, 7]]),
        (",0,1\n0,1,5\n1,2,7\n", ("0", "1"), [[1, 5], [2, 7]]),
        (",a\n0,5\n1,7\n", ("a",), [[5], [7]]),
        ("id,400,410\n1,1,5\n2,2,7\n", ("400", "410"), [[1, 5], [2, 7]]),
        ('a,b\n"1,234.5",−2\n"1,000,000",+3\n', ("a", "b"), [[1234.5, -2], [1e6, 3]]),
        ("a;b\n1.234,5;1 000\n0,5;１２\n", ("a", "b"), [[1234.5, 1000], [0.5, 12]]),
    ],
)
def test_small_layouts(read, text, columns, values):
    table = read(text)
    assert table.columns == columns
    assert_array_equal(table.in_memory()[0], values)


@pytest.mark.parametrize("word", ["", "NA", "N/A", "n/a", "NaN", "#N/A", " ", '""', "null", "?"])
def test_missing_cells(read, word):
    values, _ = read(f"a,b\n1,{word}\n{word},2.5\n3,7\n").in_memory()
    assert_array_equal(values, [[1, np.nan], [np.nan, 2.5], [3, 7]])


def test_a_row_of_missing_words_is_a_row(read):
    assert read("a,b\n1,2\nNA,NA\n,\n3,5\n").rows == 3


@pytest.mark.parametrize(("separator", "last"), [(",", "2.5"), (";", "2,5"), (",", '"2,5"')])
def test_first_decimal_after_100000_whole_numbers(read, separator, last):
    text = f"a{separator}b\n" + f"1{separator}3\n2{separator}4\n" * 50_000 + f"{last}{separator}1\n"
    values, _ = read(text).in_memory()
    assert values.shape == (100_001, 2)
    assert values[-1, 0] == 2.5


def test_column_that_starts_late_is_a_measurement(read, small_blocks):
    table = read("a;b\n" + "1;\n2;\n" * 800 + "3;4,5\n")
    assert table.columns == ("a", "b")
    assert table.in_memory()[0][-1, 1] == 4.5


@pytest.mark.parametrize(
    ("encoding", "name", "text"),
    [
        ("utf-8", "Größe", "café"),
        ("cp1252", "Température", "très élevée à côté"),
        ("cp1251", "Температура", "очень высокое значение"),
        ("shift_jis", "温度", "とても高い値です"),
    ],
)
def test_encodings(read, encoding, name, text):
    content = f"{name},note\n" + "".join(f"{value},{text}\n" for value in VALUES[:, 0])
    table = read(content.encode(encoding))
    assert table.columns == (name,)
    assert table.in_memory()[1]["note"][0] == text


def test_encoding_can_be_named(read):
    assert read("µ,b\n1,2\n4,3\n".encode("cp437"), encoding="cp437").columns == ("µ", "b")


def test_blocks_keep_rows_and_lines(read, small_blocks):
    rows = [f'"two\nlines, {n}",{n}.5\n' if n % 97 == 0 else f"t{n},{n}.5\n" for n in range(900)]
    text = "Title\nnote,a\n" + "".join(rows)
    table = read(text)
    assert len(list(table)) > 3
    assert_array_equal(table.in_memory()[0][:, 0], np.arange(900) + 0.5)
    line = text.splitlines().index("t800,800.5") + 1
    assert table.locate([800])[0][0].endswith(f"table.csv, line {line}")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_array_equal(open_table(["-"]).in_memory()[0], VALUES)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert_array_equal(open_table([pipe]).in_memory()[0], VALUES)


def test_several_files_match_by_name_whatever_their_layout(tmp_path):
    (first := tmp_path / "1.csv").write_text(CLEAN)
    reversed_rows = [row[::-1] for row in (HEADER, *ROWS)]
    (second := tmp_path / "2.csv").write_text(spell(";", with_comma, reversed_rows))
    table = open_table([first, second], ReadOptions(labels=("name",)))
    assert_array_equal(table.in_memory()[0], np.vstack([VALUES, VALUES]))
    assert [(batch.start, batch.text("name")[1]) for batch in table] == [(0, "r1"), (12, "r1")]
    assert table.locate([12]) == [(f"{second}, line 2", None)]


def test_cells_of_many_lines_may_straddle_the_end_of_the_head(read, monkeypatch):
    monkeypatch.setattr("mahalo.files.read.text._HEAD_CHARACTERS", 1000)
    remark = "\n".join(["some words"] * 9)
    rows = [f'{row * row % 17}.5,"{remark}",{row % 7}.25' for row in range(60)]
    table = read("\n".join(["a,remark,b", *rows]))
    assert (table.rows, table.columns) == (60, ("a", "b"))
