"""What lies around a table is set aside, and what could be one of its rows is not."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from mahalo import DataError
from mahalo.files.layout.identifiers import is_key, is_packed_date
from mahalo.files.write.table import Result, write_rows

VALUES = np.random.default_rng(3).normal(20, 4, (9, 3)).round(1)
ROWS = ["\t".join(map(str, row)) + "\n" for row in VALUES]
TABBED = "".join(ROWS)
SPACED = TABBED.replace("\t", "  ")
COMMAS = TABBED.replace("\t", ",")
NAMED, NAMELESS = ("a", "b", "c"), ("x1", "x2", "x3")

FORMS = {
    "stray tab in the first row": (
        SPACED.replace("  ", "\t", 1).replace("\n", "\t \n", 1),
        NAMELESS,
    ),
    "a tab among spaces": ("a b c\n" + SPACED.replace("  ", "\t", 3), NAMED),
    "spaces among tabs": ("a\tb\tc\n" + TABBED.replace("\t", " ", 3), NAMED),
    "doubled tabs": ("a\tb\tc\n" + TABBED.replace("\t", "\t\t", 1), NAMED),
    "spaced names over tabs": ('"a" "b 2" "c"\n' + TABBED, ("a", "b 2", "c")),
    "quotes among blanks": ('"a"\t "b  2"  c\n' + SPACED, ("a", "b  2", "c")),
    "preamble": ("Meter\nUser: A. B.\nMode: slow scan\n" + TABBED, NAMELESS),
    "long preamble": ("A remark, or two\n" * 40 + "a\tb\tc\n" + TABBED, NAMED),
    "settings and a marker": ("TITLE\tx\nPOINTS\t9\n[Data]\n" + TABBED, NAMELESS),
    "footer": ("a,b,c\n" + COMMAS + "--- end ---\n", NAMED),
    "padded footer": ("a,b,c\n" + COMMAS + ",,\nSource: our survey,,\n", NAMED),
    "footer of settings": (TABBED + "\n# More\nDate\t2020\nPoints\t9\n", NAMELESS),
    "footer among spaces": ("a b c\n" + SPACED + "End of data\n", NAMED),
    "count of rows": ("a b c\n" + SPACED + "9 rows were selected\n", NAMED),
    "count in brackets": ("a,b,c\n" + COMMAS + "(9 rows)\n", NAMED),
    "names and units as comments": ("#a b c\n#m m s\n" + SPACED, ("#a", "b", "c")),
    "units": ("a,b,c\nmm,mm,kg\n" + COMMAS, NAMED),
    "one unit": ("a,b,c\n\n,mm,\n" + COMMAS, NAMED),
    "questions and keys": ('a,b,c\nWhy?,Why?,"How,\nthen?"\n{1},{2},{3}\n' + COMMAS, NAMED),
}


@pytest.mark.parametrize("form", FORMS)
def test_form(read, form):
    text, columns = FORMS[form]
    table = read(text)
    assert table.columns == columns
    assert_array_equal(table.in_memory()[0], VALUES)


def test_setting_is_no_header_of_two_columns(read):
    table = read("Meter\nMode: scan\n1.5\t2\n3\t7\n2\t1\n")
    assert (table.columns, table.rows) == (("x1", "x2"), 3)


@pytest.mark.parametrize("extra", range(0, 200, 23))
def test_footer_of_a_long_file(read, small_blocks, extra):
    table = read("a,b,c\n" + COMMAS * (150 + extra) + "The end\n" * 30)
    assert table.rows == 9 * (150 + extra)
    assert f"remarks from line {table.rows + 2} on" in table.notes[0]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("3.5,2\n", "line 11 is ragged"),
        ("low,low,high\n", "line 11, column 'a'"),
        ("Second table\n" + COMMAS, "line 11 is ragged"),
    ],
)
def test_damaged_last_row_is_no_footer(read, last, message):
    with pytest.raises(DataError, match=message):
        read("a,b,c\n" + COMMAS + last)


@pytest.mark.parametrize(
    "text",
    [
        "n,a,b\nx,<0.1,<0.1\ny,1.5,2\nz,4,3\n",
        "n,a\nx,absent\ny,1.5\nz,4\n",
        "a,b\n1.5,2\n4,3\n2,2\n,<0.1\n",
        "n m o a b\n" + "p q r 1.5 2\n" * 4 + "p q r 1.5\n",
    ],
)
def test_damaged_row_at_either_end_is_not_skipped(read, text):
    with pytest.raises(DataError, match=r"not a number|ragged"):
        read(text)


def test_last_rows_without_measurements_are_rows(read):
    assert read('a,b,n\n1,2,x\n4,3,y\n,,z\n5,7,"two\nlines"\n,,w\n').rows == 5


def test_bad_cell_does_not_make_the_first_row_a_header(read):
    with pytest.raises(DataError, match="line 1, column 'x2': 'oops'"):
        read("1.5,oops,4.5,2.5\n" + "1.7,2.2,4.1,2.1\n1.2,2.9,4.8,2.6\n" * 4)


def test_text_named_as_a_workbook(read):
    assert_array_equal(read("a\tb\tc\n" + TABBED, "t.xls").in_memory()[0], VALUES)


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#NAME?", "#SPILL!", "#ЗНАЧ!", "Err:502"])
def test_spreadsheet_error_is_missing(read, error):
    values, _ = read(f"a,b\n{error},2\n3,{error}\n4,1\n").in_memory()
    assert_array_equal(values, [[np.nan, 2], [3, np.nan], [4, 1]])


@pytest.mark.parametrize(
    ("encoding", "header"),
    [
        ("cp1252", "Höhe;Maß;Wärme (°C)"),
        ("cp1252", "Durée;Côté;Densité"),
        ("cp1250", "Výška;Šířka;Délka"),
        ("cp1251", "Высота;Ширина;Вес"),
        ("cp1253", "Ύψος;Πλάτος;Βάρος"),
        ("shift_jis", "高さ;重さ;温度"),
    ],
)
def test_legacy_header_over_many_numbers(read, encoding, header):
    table = read((header + "\n" + TABBED.replace("\t", ";") * 40).encode(encoding))
    assert table.columns == tuple(header.split(";"))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\x89HDF\r\n\x1a\n" + bytes(50), "HDF5"),
        (b"SQLite format 3\0" + bytes(50), "SQLite"),
        (b"%PDF-1.4\n1 0 obj\n", "PDF"),
        (b"PK\x03\x04" + bytes(50), "zip"),
        (b"<html><table><tr><td>1</td></tr></table>", "HTML"),
        (b'[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]', "JSON"),
        (np.random.default_rng(0).bytes(4000), "binary"),
    ],
    ids=range(7),
)
def test_other_format_is_named(read, content, kind):
    with pytest.raises(DataError, match=kind) as caught:
        read(content, "export.dat")
    assert "--encoding" not in str(caught.value)


def with_first(name, first):
    rows = np.random.default_rng(5).normal(20, 4, (len(first), 2)).round(2)
    header = f"{name},b,c\n" if name else ""
    return header + "".join(f"{x},{b},{c}\n" for x, (b, c) in zip(first, rows, strict=True))


SCATTERED = np.random.default_rng(6).choice(np.arange(300_000, 900_000), 30, replace=False)
BLOCK = 600_000 + np.random.default_rng(7).integers(2, 40, 30).cumsum()


@pytest.mark.parametrize(
    ("name", "first", "measured"),
    [
        ("plot", range(1, 31), False),
        (None, range(30), False),
        ("Obs", [n for n in range(40, 80) if n % 7], False),
        ("Sample code number", SCATTERED, False),
        (None, SCATTERED, False),
        ("stamp", SCATTERED + 17 * 10**17, False),
        ("rooms", ["1", "2", "3", "4", "5+"] * 6, False),
        ("rooms", ["1", "2"] * 600 + ["3-4"], False),
        ("day", SCATTERED // 1000 + 44_000, False),
        ("dose", ["10 mg", "20 mg"] * 15, False),
        ("seat", [f"{n}A" for n in range(30)], False),
        ("shopid", SCATTERED, False),
        ("custid", np.repeat(SCATTERED[:10], 3), False),
        ("idCours", np.sort(SCATTERED // 1000), False),
        ("townid", np.tile(range(1, 25), 2), False),
        ("证券代码", [*BLOCK, 880_011], False),
        ("firm", [f"{code:,}".replace(",", " ") for code in BLOCK], False),
        ("firm", np.repeat(BLOCK, 4), False),
        ("pupil", np.random.default_rng(8).permutation(80)[:70] + 5000, False),
        ("Month", [y * 100 + m for y in (2023, 2024) for m in range(1, 13)], False),
        ("when", [20240131, 20231201, 20240229] * 5, False),
        ("when", [202401311205, 202312010000, 202402292359] * 5, False),
        ("rooms", ["4", "6", "8"] * 9 + ["rotary"], False),
        ("pressure", np.random.default_rng(9).permutation(BLOCK), True),
        ("price", np.sort(np.random.default_rng(9).integers(700_000, 700_300, 200)), True),
        ("place", np.random.default_rng(9).permutation(50) + 1, True),
        ("bid", [1, 5, 10, 20, 30, 40, 50, 75, 100, 150, 200], True),
        ("lipid", SCATTERED // 3000, True),
        ("price", [199_900, 200_000, 205_000, 201_500] * 4, True),
        ("day", SCATTERED // 1000, True),
        ("age", range(1, 31), True),
        ("year", range(1990, 2020), True),
        ("income", SCATTERED, True),
        (None, SCATTERED // 100 * 100, True),
        (None, SCATTERED // 1000, True),
        ("observed", np.sort(SCATTERED), True),
        ("paid", SCATTERED, True),
    ],
)
def test_counters_and_codes(read, name, first, measured):
    assert len(read(with_first(name, first)).columns) == 2 + measured


@pytest.mark.parametrize("first", [[1, 2, 3] * 9 + ["refused"], [*SCATTERED, "5+"]])
def test_stray_word_is_no_category(read, first):
    with pytest.raises(DataError, match="is not a number"):
        read(with_first("a", first))


@pytest.mark.parametrize("stray", ["a,b\n", "Total,all\n", "rarely,1\n2,rarely\n"])
def test_word_in_several_columns_is_no_category(read, stray):
    with pytest.raises(DataError, match="is not a number"):
        read("a,b\n" + "1,2\n2,3\n3,1\n" * 5 + stray + "1,1\n")


def test_measurements_are_seldom_taken_for_keys():
    """Whole, of any size, in any order: also sorted, as a table often is by one column."""
    rng, taken = np.random.default_rng(0), []
    for _ in range(1500):
        size, spread = 10 ** rng.uniform(1, 7), rng.uniform(0.02, 1)
        numbers = rng.lognormal(np.log(size), spread, int(10 ** rng.uniform(1, 3))).round()
        taken += [is_key(x, "a", 5) or is_packed_date(x) for x in (numbers, np.sort(numbers))]
    assert np.mean(taken) < 0.002


def test_counter_in_any_place(read):
    text = "source,SAMPLE NAME,b,c\n" + "".join(
        f"lab,{n + 1},{n % 7}.5,{n % 4}\n" for n in range(12)
    )
    table = read(text)
    assert (table.columns, table.identifier) == (("b", "c"), "SAMPLE NAME")


def test_constant_identifier_names_no_row(read):
    assert read("study_id,a\npilot,1.5\npilot,4\n").identifier is None
    assert read("study_id,row_id,a\npilot,7,1.5\npilot,9,4\n").identifier == "row_id"


@pytest.mark.parametrize(
    ("separator", "names", "cells"),
    [
        (" ", [f'"{n}"' for n in range(41, 50)], VALUES),
        (",", range(20310101, 20310110), VALUES),
        ("\t", SCATTERED[:9], VALUES.astype(int)),
        (",", SCATTERED[:9], VALUES),
        (",", [f'"{n}"' for n in SCATTERED[:9]], VALUES.astype(int)),
        (",", [f"{n / 4}" for n in range(8000, 8009)], VALUES),
        (";", ["3", "3.1", "x", *"456789"], VALUES),
    ],
)
def test_header_one_name_short(read, separator, names, cells):
    rows = [NAMED, *([name, *row] for name, row in zip(names, cells, strict=True))]
    table = read("".join(separator.join(map(str, row)) + "\n" for row in rows))
    assert (table.columns, table.identifier) == (NAMED, "x1")
    assert_array_equal(table.in_memory()[0], cells)


@pytest.mark.parametrize("rest", ["{},25,7\n", "{},250,7.5\n"])
def test_number_split_at_its_comma_is_no_row_name(read, rest):
    with pytest.raises(DataError, match="ragged"):
        read("a,b\n" + "".join(map(rest.format, SCATTERED[:9] // 1000)))


def test_repeated_names_get_numbers(read, tmp_path):
    table = read(text := "si,al,si,si_2,al\n1.5,2,3,4,5\n7,1,2,1,9\n")
    assert table.columns == ("si", "al", "si_3", "si_2", "al_2")
    assert "'si_3', 'al_2'" in table.notes[0]
    for name in ("o.csv", "o.parquet"):
        write_rows(tmp_path / name, table, lambda batch: Result())
    assert (tmp_path / "o.csv").read_text() == text
    assert tuple(pl.read_parquet_schema(tmp_path / "o.parquet")) == table.columns


@pytest.mark.parametrize("spelled", ["{} mm", "{}%", "${}", "{} €", "{}°C", "{} m/s"])
def test_one_unit_in_every_cell(read, spelled):
    first = [*map(spelled.format, VALUES[:, 0]), "NA"]
    assert_array_equal(read(with_first("a", first)).in_memory()[0][:, 0], [*VALUES[:, 0], np.nan])


def test_other_unit_is_refused(read):
    with pytest.raises(DataError, match=r"line 1202, column 'a': '0\.2 m'"):
        read(with_first("a", ["1.5 mm", "2.5 mm"] * 600 + ["0.2 m"]))


def test_one_message_names_every_problem(read, small_blocks):
    rows = [[20 + n % 50, n % 25, 1 + n % 5, 10 * (n % 30)] for n in range(400)]
    for row, column, cell in [
        *((3, 1, 996), (300, 1, 996), (9, 3, 9996), (350, 3, 9999), (11, 2, 98), (12, 2, 99)),
        *((40, 0, "old"), (380, 2, "inf"), (200, 3, "1,2")),
    ]:
        rows[row][column] = cell
    text = "a,b,c,d\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    with pytest.raises(DataError, match="6 problems") as caught:
        read(text)
    for part in ["line 202 is ragged", "'old'", "--na inf", "--na 996", "9996 and 9999", "c=98"]:
        assert part in str(caught.value)
    codes = ("996", "9996", "9999", "c=98", "c=99", "inf", "old")
    values, _ = read(text, na=codes, ignore_lines=(202,)).in_memory()
    assert np.isnan(values).sum(axis=0).tolist() == [1, 2, 3, 2]


def test_code_of_one_column_spares_the_others(read):
    values, _ = read("a,b\n99,99\n1,70\n2,80\n", na=("A=99",)).in_memory()
    assert_array_equal(values[0], [np.nan, 99])


@pytest.mark.parametrize("values", [[92, 93, 94, 99], [63, 70, 72, 98]])
def test_years_and_weights_are_not_codes(read, values):
    assert not read(with_first("a", values * 5)).notes


@pytest.mark.parametrize("place", [0, 4, 8])
def test_total_needs_numbers_that_agree(read, place):
    rows = [f"firm {n}\t{row}" for n, row in enumerate(ROWS)]
    rows[place] = "Total\t" + ROWS[place]
    assert read("n\ta\tb\tc\n" + "".join(rows)).rows == 9
    rows[place] = f"Total\t{VALUES[:, 0].sum() - VALUES[place, 0]:.0f}\t20\t20\n"
    with pytest.raises(DataError, match=f"line {place + 2} is a totals row"):
        read("n\ta\tb\tc\n" + "".join(rows))
