"""An ambiguous or wrong file gets a message with the place and the cause, and a flag settles it."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mahalo import DataError
from mahalo.files.read.table import open_table

BODY = "1.5,2\n2.5,7\n4,1\n3,5\n"


@pytest.mark.parametrize(
    ("text", "message", "flag", "first_column"),
    [
        ('a,b\n"1,234",2\n5,3\n', "line 2, column 'a'.*1.234 or 1234", {"decimal": "."}, [1234, 5]),
        ("a;b\n1,234;2\n5;3\n", "line 2, column 'a'.*--decimal", {"decimal": ","}, [1.234, 5]),
        ("a;b\n1.234;2\n5;3\n", "line 2, column 'a'.*--decimal", {"decimal": ","}, [1234, 5]),
        ("a;b\n1.234;2,5\n5;3\n", "line 2, column 'a'.*--decimal", {"decimal": ","}, [1234, 5]),
        ("a,b\nmm,1\n" + BODY, "line 2.*units", {"ignore_lines": (2,)}, [1.5, 2.5, 4, 3]),
        ("a,b\n" + BODY + "11,15\n", "line 6.*totals", {"ignore_lines": (6,)}, [1.5, 2.5, 4, 3]),
        ("a,b\n" + BODY + "11,15\n", "totals", {"keep_totals": True}, [1.5, 2.5, 4, 3, 11]),
        ("n,a\nx,1\ny,4\nTotal,5\n", "line 4.*totals.*'n'", {"ignore_lines": (4,)}, [1, 4]),
        ("a,b\n1,2\nlow,3\n4,1\n", "line 3, column 'a'.*'low'", {"na": ("low",)}, [1, np.nan, 4]),
        ("a,b\nlow,3\n1,2\n4,1\n", "line 2, column 'a'", {"exclude": ("a",)}, [3, 2, 1]),
        ("a,b\n5%,3\n$7,2\n<0.4,1\n", "line 2, column 'a'.*5%", {"exclude": ("a",)}, [3, 2, 1]),
        ("a,b\n1,2\n3\n4,1\n5,5\n", "line 3 is ragged", {"ignore_lines": (3,)}, [1, 4, 5]),
        ("a,b\n1,2\n3,4,5\n4,1\n5,5\n", "line 3 is ragged", {"ignore_lines": (3,)}, [1, 4, 5]),
        ("a,b\n1,2\ninf,3\n4,1\n", "line 3, column 'a' is inf", {"na": ("inf",)}, [1, np.nan, 4]),
        ("land,2019,2020\nx,1,2\ny,4,3\n", "line 1.*--header", {"header": True}, [1, 4]),
        ("a:b\n1:2\n4:3\n", "no numeric column.*--separator", {"separator": ":"}, [1, 4]),
    ],
)
def test_flag_settles_the_refusal(read, text, message, flag, first_column):
    with pytest.raises(DataError, match=message):
        read(text)
    assert_array_equal(read(text, **flag).in_memory()[0][:, 0], first_column)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("\n\n", "no rows"),
        ("a,b\n", "no rows"),
        ("a\noops\n1\n4\n", "line 2, column 'a'"),
        ("n,a\nx,1\ny,4\n\nn,b\nz,5\nw,6\n", "line 5, column 'a'"),
        ("n,1,2\nx,0.5,0.7\ny,0.1,0.3\n", "--header"),
        ("n,a\nx,1\ny,4\nMean,2.5\nSD,2.1\n", "line 4 is a totals row"),
        ("a,delta 15 N,b\n", "no rows"),
        ("a;b\n1,5;1.360E+03\n2,5;2\n", "line 2, column 'b'"),
        ("a,b\nx,y\nz,w\n", "no numeric column"),
        ("a,b\n1,5,2\n2,5,3\n7,5,1\n", "line 2 is ragged"),
        ("a,b,c\n1,5\n2,5\n7,5\n", "line 2 is ragged"),
        ('n,a\nx,1\n"y,2\nz,3\nw,4\n', "line 3.*quotation mark"),
        ("a;b\n1,5;2\n2.5;3\n3,5;1\n", "line 3, column 'a'.*decimal mark"),
        ("a,b\n" + BODY + "10²,1\n", "line 6, column 'a'"),
        ("a,b\n" + BODY + "a,b\n" + BODY, "line 6, column 'a'"),
        (gzip.compress(b"a,b\n" + BODY.encode() * 99, mtime=0)[:-12], "cannot be read"),
        (bytes(range(256)) * 4, "binary file"),
    ],
)
def test_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("late", "message"),
    [
        ("t,oops,1", "line 1502, column 'a'"),
        ("t,1", "line 1502 is ragged"),
        ('"t,u",1', "line 1502 is ragged"),
        ("t,1,2,3\nt,1", "line 1502 is ragged"),
    ],
)
def test_fault_beyond_the_sample_is_found(read, small_blocks, late, message):
    with pytest.raises(DataError, match=message):
        read("n,a,b\n" + "t,1.5,2\n" * 1500 + late + "\nt,1,1\n")


def test_column_that_turns_numeric_is_not_dropped_as_text(read):
    with pytest.raises(DataError, match="line 2, column 'b'"):
        read("a,b\n" + "1,pending\n" * 1100 + "2,3.5\n" * 2000)


@pytest.mark.parametrize(
    "name",
    ["t.parquet", "t.arrow", "t.npy", "t.png", "t.sav", "t.dta", "t.sas7bdat", "t.mat", "t.arff"],
)
@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n3,4\n"])
def test_damaged_file_is_named(read, name, content):
    with pytest.raises(DataError, match=name):
        read(content, name)


def test_files_with_other_columns(read, tmp_path):
    read("a,b\n" + BODY, "1.csv"), read("a,c\n" + BODY, "2.csv")
    with pytest.raises(DataError, match=r"same columns.*'b', 'c'"):
        open_table([tmp_path / "1.csv", tmp_path / "2.csv"])


def test_memory_limit(read, monkeypatch):
    monkeypatch.setattr("mahalo.files.read.table.MEMORY_BYTES", 10)
    with pytest.raises(DataError, match="limit"):
        read("a,b\n" + BODY).in_memory()


def column_text(values):
    return "a,b\n" + "".join(f"{value},{row % 7}\n" for row, value in enumerate(values))


@pytest.mark.parametrize(
    ("code", "centre", "spread", "count"),
    [
        (-200, 10, 3, 40),
        (-200, 600, 100, 40),
        (-999, 5e4, 9e3, 9),
        (9999, 50, 9, 9),
        (-999, 0, 1, 1),
    ],
)
def test_code_for_missing(read, small_blocks, code, centre, spread, count):
    values = np.random.default_rng(1).normal(centre, spread, 600).round(1)
    values[300 : 300 + count] = code
    text = column_text(values)
    with pytest.raises(DataError, match=f"line 302, column 'a': {code} .*--na {code}"):
        read(text)
    assert_array_equal(read(text, na=("none",)).in_memory()[0][:, 0], values)
    values[values == code] = np.nan
    assert_array_equal(read(text, na=(str(code),)).in_memory()[0][:, 0], values)


def test_second_code_is_still_found(read):
    with pytest.raises(DataError, match="9999 looks"):
        read(column_text([1, 2, -999, 9999, 3] * 9), na=("-999",))


@pytest.mark.parametrize(
    "values",
    [
        [0] * 50 + [500, 501, 502],
        [-1, 0, 1] * 20,
        [0, 99] * 20,
        [-100, 0, 100] * 20,
        list(range(100)) * 3,
        list(range(-200, 0)) * 3,
        [1, 2, 3] * 20 + [5000],
    ],
)
def test_ordinary_values_are_not_codes(read, values):
    table = read(column_text(values))
    assert_array_equal(table.in_memory()[0][:, 0], values)
    assert not table.notes


def test_a_category_is_not_a_total(read):
    assert read("rating,a\ngood,1\naverage,4\npoor,2\naverage,3\n").rows == 4


def test_file_that_changes_between_passes(read, small_blocks):
    table = read("a,b\n" + BODY)
    table.paths[0].write_text("a,b\n" + BODY * 2)
    with pytest.raises(DataError, match="changed"):
        list(table)


def test_a_total_far_from_the_end_is_found(read, small_blocks):
    rows = "".join(f"item,{index % 7}.5\n" for index in range(900))
    with pytest.raises(DataError, match="line 902 is a totals row"):
        read(f"name,a\n{rows}Total,3144\n{rows}")
    assert read(f"name,a\n{rows}total,1\n{rows}total,2\n").rows == 1802
