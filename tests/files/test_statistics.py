"""The files of SPSS, Stata, SAS and Weka: their dates, their labels, and where they end."""

from datetime import date, datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mahalo import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.read.table import open_table
from mahalo.files.write.table import Result, write_rows

VALUES = np.random.default_rng(0).normal(size=(60, 3))
FRAME = pd.DataFrame(VALUES, columns=["A", "B", "C"])
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}


def opened(path, **options):
    return open_table([path], ReadOptions(**options))


DAY, MOMENT = date(2020, 3, 26), datetime(2020, 3, 26, 1, 2, 3, 500_000)
SECONDS = (MOMENT - datetime(1960, 1, 1)).total_seconds()
SPSS_DAY = 86_400 * (DAY - date(1582, 10, 14)).days
FORMATS = {
    "dta": [
        *((shown, 22_000, DAY) for shown in ("%td", "%tdnn/dd/CCYY", "%-tdMon_dd", "%dD_m_Y")),
        ("%td", 22_000.5, datetime(2020, 3, 26, 12)),
        ("%tw", 60 * 52 + 12, date(2020, 3, 25)),
        ("%tm", -1, date(1959, 12, 1)),
        ("%tqCCYY!qq", 241, date(2020, 4, 1)),
        ("%th", 121, date(2020, 7, 1)),
        ("%ty", 2020, 2020),
        ("%tbsp500", 17, 17),
        ("%td", 1e30, 1e30),
        ("%tcDDmonCCYY_HH:MM", 1000 * SECONDS, MOMENT),
        ("%tcHH:MM:SS", 1000 * SECONDS, MOMENT),
        ("%tcHH:MM:SS", 3_600_000, time(1)),
        ("%tC", 1000 * (SECONDS + 27), MOMENT),
    ],
    "xpt": [
        *(
            (shown, 22_000, DAY)
            for shown in ("DATE9.", "MONYY7.", "YYQ6.", "WORDDATE18.", "YEAR4.")
        ),
        *((shown, SECONDS, MOMENT) for shown in ("E8601DN10.", "DTDATE9.", "DATETIME20.", "TOD8.")),
        ("TIME8.", 25 * 3600, timedelta(hours=25)),
        ("HHMM5.", -60, timedelta(minutes=-1)),
        ("TIME8.", 3600, time(1)),
    ],
    "sav": [
        *((shown, SPSS_DAY, DAY) for shown in ("QYR8", "MOYR8", "WKYR10", "ADATE10", "SDATE10")),
        ("DATETIME22.1", SPSS_DAY + 3723.5, MOMENT),
        ("DTIME11", 25 * 3600, timedelta(hours=25)),
    ],
}


@pytest.mark.parametrize("suffix", FORMATS)
def test_dates_by_their_format(tmp_path, suffix):
    shown, numbers, expected = zip(*FORMATS[suffix], strict=True)
    frame = pd.DataFrame({f"v{at}": [float(number), np.nan] for at, number in enumerate(numbers)})
    formats = dict(zip(frame, shown, strict=True))
    formats["x"] = {"dta": "%9.0g", "xpt": "DOLLAR8.2", "sav": "F8.2"}[suffix]
    WRITERS[suffix](
        frame.assign(x=[1.5, 4]), path := tmp_path / f"t.{suffix}", variable_format=formats
    )
    table = opened(path)
    assert table.left_out == dict.fromkeys(frame, "dates or times")
    write_rows(tmp_path / "o.parquet", table, lambda batch: Result())
    assert pl.read_parquet(tmp_path / "o.parquet").rows() == [
        (*expected, 1.5),
        (*[None] * len(shown), 4),
    ]


def test_dates_as_pandas_writes_them(tmp_path):
    days = pd.to_datetime(["1950-01-01", "2021-01-01"])
    kinds = ["tc", "td", "tw", "tm", "tq", "th"]
    frame = pd.DataFrame({"x": [1.5, 4], **dict.fromkeys(kinds, days)})
    frame.to_stata(
        tmp_path / "t.dta", convert_dates={kind: kind for kind in kinds}, write_index=False
    )
    (batch,) = opened(tmp_path / "t.dta")
    assert batch.others.cast(pl.Date).rows() == [(day.date(),) * 6 for day in days]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_labelled_columns_are_categories(tmp_path, suffix):
    codes = [1, 2, 3] * 20
    frame = pd.DataFrame(
        {"region": codes, "age": [*range(20, 79), 80], "agree": codes, "team": codes}
    )
    names = {1: "one", 2: "two", 3: "three"}
    settings = {"variable_value_labels": {"region": names, "agree": names, "age": {80: "80+"}}}
    if suffix == "sav":
        measures = dict.fromkeys(frame, "nominal") | {"agree": "ordinal"}
        settings["variable_measure"] = measures
    WRITERS[suffix](frame, path := tmp_path / f"t.{suffix}", **settings)
    categories = ["region", "team" if suffix == "sav" else "agree"]
    assert opened(path).left_out == dict.fromkeys(categories, "categories")
    assert opened(path, columns=("region",)).in_memory()[0][:, 0].tolist() == codes
    table = opened(path, takes_categories="all")
    assert table.schema.levels == {table.columns.index(name): (1, 2, 3) for name in categories}


def test_declared_missing_values(tmp_path):
    frame = pd.DataFrame({"a": [1, 9, 3, 2], "b": [-1, 5.5, -3, 7], "group": [1, 2, 1, 2]})
    missing = {"a": [9], "b": [{"lo": -5, "hi": -1}]}
    pyreadstat.write_sav(frame, tmp_path / "t.sav", missing_ranges=missing)
    (batch,) = opened(tmp_path / "t.sav", labels=("group",))
    assert_array_equal(batch.values, [[1, np.nan], [np.nan, 5.5], [3, np.nan], [2, 7]])
    assert batch.text("group").tolist() == ["1", "2", "1", "2"]


def test_portable_file(tmp_path):
    pyreadstat.write_por(FRAME, tmp_path / "t.por")
    assert_allclose(opened(tmp_path / "t.por").in_memory()[0], VALUES, rtol=1e-12)


@pytest.mark.parametrize("encoding", ["latin-1", "latin1", "ISO_8859_1", "windows-1252", "L1"])
def test_any_name_of_an_encoding(tmp_path, encoding):
    frame = pd.DataFrame({"x": [1.5, 4], "k": ["Größe", "é"]})
    frame.to_stata(tmp_path / "t.dta", write_index=False, version=114)
    (batch,) = opened(tmp_path / "t.dta", encoding=encoding)
    assert batch.text("k").tolist() == ["Größe", "é"]


@pytest.mark.parametrize("version", [5, 8])
def test_xport_members(tmp_path, version):
    members = []
    for name, frame in (("ONE", FRAME[:59]), ("TWO", FRAME[["B"]] * 2)):
        pyreadstat.write_xport(
            frame, path := tmp_path / "t.xpt", table_name=name, file_format_version=version
        )
        members.append(path.read_bytes())
    path.write_bytes(members[0] + members[1][240:])  # One library header serves both.
    table = opened(path)
    assert_array_equal(table.in_memory()[0], VALUES[:59])
    assert "read 'ONE' of the members 'ONE', 'TWO'" in table.notes[0]
    assert_array_equal(opened(path, sheet="two").in_memory()[0], 2 * VALUES[:, 1:2])
    with pytest.raises(DataError, match="no member 'three'"):
        opened(path, sheet="three")


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("lost", [72, 80, 333, 400])
def test_file_that_is_cut_short(tmp_path, suffix, lost):
    WRITERS[suffix](FRAME, path := tmp_path / f"t.{suffix}")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(DataError, match="cannot be read"):
        opened(path)


@pytest.mark.parametrize("suffix", [*WRITERS, "por"])
def test_limit_on_cells(tmp_path, monkeypatch, suffix):
    WRITERS.get(suffix, pyreadstat.write_por)(FRAME, path := tmp_path / f"t.{suffix}")
    monkeypatch.setattr("mahalo.files.formats.MOST_CELLS", 180)
    assert opened(path).rows == 60
    monkeypatch.setattr("mahalo.files.formats.MOST_CELLS", 179)
    with pytest.raises(DataError, match="limit of 179"):
        opened(path)


ARFF = """\
% Größe, in mm
@relation r
@attribute 'a b' real % a remark
@ATTRIBUTE k{ 0, é, 'y z, 5%', "it's"}
@attribute note string
@attribute day date "yyyy-MM-dd HH:mm"
@attribute n INTEGER [0,9]
@data
"""


def test_arff(read):
    rows = [
        "1.5,0,plain,?,1",
        "?, é, 'it\\'s', '2020-01-05 10:00', 2 % it's a remark",
        "% gap\n4\t'y z, 5%'\t'?'\t?\t3",
        '{1 "it\'s", 2 12, 4 4}',
        "{0 2.5}",
    ]
    (batch,) = table = read(ARFF + "\r\n".join(rows), "t.arff")
    assert table.left_out == {"k": "categories", "note": "text", "day": "dates or times"}
    assert_array_equal(batch.values, [[1.5, 1], [np.nan, 2], [4, 3], [0, 4], [2.5, 0]])
    assert batch.text("k").tolist() == ["0", "é", "y z, 5%", "it's", "0"]
    assert batch.text("note").tolist() == ["plain", "it's", "?", "12", ""]
    assert batch.lines.tolist() == [9, 10, 12, 13, 14]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,0,a,?", "line 11 is ragged"),
        ("oops,0,a,?,1", "line 11, column 'a b'"),
        ("1,0,a,?,1,{5}", "line 11 ends in an instance weight"),
        ("{7 1}", "line 11 is no sparse row"),
    ],
)
def test_arff_fault_is_named(read, row, message):
    with pytest.raises(DataError, match=message):
        read(ARFF + "1.5,0,a,?,1\n2.5,0,a,?,3\n" + row, "t.arff")
