"""Workbooks, the files of statistics packages, vectors and TIFFs, as other programs write them."""

import datetime
import io
import struct
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import scipy.io
import scipy.sparse
import tifffile
import xlwt
from numpy.testing import assert_allclose, assert_array_equal
from openpyxl.chart import BarChart

from mahalo import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.read.table import open_table
from mahalo.files.write.table import Result, write_rows

VALUES = np.random.default_rng(0).normal(size=(60, 3))
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"])


def opened(path, **options):
    return open_table([path], ReadOptions(**options))


def values_of(path, **options):
    return opened(path, **options).in_memory()[0]


def flagged(batch):
    return Result(added={"flag": np.zeros(len(batch.values), bool)})


def save_sheet(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("decimal", [",", None])
def test_decimal_mark_is_for_text_cells(tmp_path, decimal):
    rows = [["a", "b"], [10.625, 1.234], ["2,5", 2.5], [1.5, 7.125]]
    values = values_of(save_sheet(tmp_path / "t.xlsx", rows), decimal=decimal)
    assert values.tolist() == [[10.625, 1.234], [2.5, 2.5], [1.5, 7.125]]


def test_first_sheet_with_measurements(tmp_path, capfd):
    book = openpyxl.Workbook()
    book.active.sheet_state = "hidden"
    book.create_chartsheet("chart").add_chart(BarChart())
    about, data = book.create_sheet("about"), book.create_sheet("data")
    for row in [["Version", 2], [1, "a"], [2, "b"], [3, "c"]]:
        about.append(row)
    for row in [["a", "b", "c"], *VALUES.tolist(), [], ["Source: us"]]:
        data.append(row)
        book["Sheet"].append(row[::-1])
    data["A2"], data["A2"].data_type = "#SPILL!", "e"
    book.active = 3
    book.save(tmp_path / "t.xlsx")
    table = opened(tmp_path / "t.xlsx")
    assert table.columns == ("a", "b", "c")
    assert_allclose(table.in_memory()[0].ravel(), [np.nan, *VALUES.ravel()[1:]], rtol=1e-15)
    assert capfd.readouterr().err == ""


def test_workbook_cells_keep_their_types(tmp_path):
    day, span = datetime.datetime(1950, 1, 2, 3), datetime.timedelta(hours=30)
    rows = [
        ["a", "n", "day", "span", "clock", "ok", "digits", "mixed"],
        [0.1, 2, day, span, datetime.time(3, 4), True, "012", "x"],
        [2.5, 7, day, span / 4, datetime.time(5, 6), False, "13", "y"],
    ]
    table = opened(save_sheet(tmp_path / "t.xlsx", rows))
    assert table.columns == ("a", "n")
    write_rows(tmp_path / "o.xlsx", table, flagged)
    assert [
        list(row[:-1]) for row in openpyxl.load_workbook(tmp_path / "o.xlsx").active.values
    ] == rows
    write_rows(tmp_path / "o.csv", table, flagged)
    assert pl.read_csv(tmp_path / "o.csv")["span"].to_list() == ["P1DT6H", "PT7H30M"]


def test_durations_beside_text_and_dates(tmp_path):
    span, day = datetime.timedelta(hours=2), datetime.datetime(1850, 5, 5)
    rows = [
        ["a", "s", "t", "d"],
        [1.5, span, span, day],
        [2, "n/a", day, day],
        [7, span, span, day],
    ]
    table = opened(save_sheet(tmp_path / "t.xlsx", rows))
    assert table.columns == ("a",)
    write_rows(tmp_path / "o.xlsx", table, flagged)
    assert openpyxl.load_workbook(tmp_path / "o.xlsx").active["D2"].value.startswith("1850-05")


def save_xls(path, second_record=b""):
    book = xlwt.Workbook()
    first_record = book._Workbook__bof_rec()
    book._Workbook__bof_rec = lambda: first_record + second_record
    sheet = book.add_sheet("data")
    for row, cells in enumerate([list(FRAME), *VALUES.tolist()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


def save_themed_xls(path):
    """Excel keeps a workbook's theme as a zip archive, in a record of the .xls file."""
    with zipfile.ZipFile(theme := io.BytesIO(), "w") as archive:
        archive.writestr("theme/theme/theme1.xml", "<a:theme/>")
    body = struct.pack("<H10xI", 0x0896, 0) + theme.getvalue()
    save_xls(path, struct.pack("<HH", 0x0896, len(body)) + body)
    assert zipfile.is_zipfile(path)


SAVERS = {
    "t.xls": save_xls,
    "t.ods": lambda path: FRAME.to_excel(path, index=False, engine="odf"),
    "t.sav": lambda path: pyreadstat.write_sav(FRAME, path),
    "t.zsav": lambda path: pyreadstat.write_sav(FRAME, path, compress=True),
    "t.themed.xls": save_themed_xls,
    "t.xpt": lambda path: pyreadstat.write_xport(FRAME, path),
    "t.dta": lambda path: FRAME.to_stata(path, write_index=False),
    "t.mat": lambda path: scipy.io.savemat(path, {name: FRAME[name].to_numpy() for name in FRAME}),
}


@pytest.mark.parametrize("name", SAVERS)
def test_format(tmp_path, name):
    SAVERS[name](path := tmp_path / name)
    assert opened(path).columns == ("a", "b", "c")
    assert_array_equal(values_of(path), VALUES)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(DataError, match=name):
        opened(path)


def test_password_is_named(tmp_path):
    # An .xls file says so in its second record.
    save_xls(tmp_path / "t.xls", struct.pack("<HHHHH", 0x002F, 54, 1, 1, 1) + bytes(48))
    # An .xlsx file becomes a stream of a compound file, in the place of an old workbook.
    save_xls(tmp_path / "t.xlsx")
    plain, locked = (
        name.encode("utf-16-le").ljust(64, b"\0") + struct.pack("<H", 2 * len(name) + 2)
        for name in ("Workbook", "EncryptedPackage")
    )
    (tmp_path / "t.xlsx").write_bytes((tmp_path / "t.xlsx").read_bytes().replace(plain, locked))
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:encryption-data/>")
    for name in ("t.xls", "t.xlsx", "t.ods"):
        with pytest.raises(DataError, match="protected by a password"):
            opened(tmp_path / name)


def test_matlab_sparse_matrix(tmp_path, monkeypatch):
    cells = VALUES * (VALUES > 0)
    scipy.io.savemat(
        path := tmp_path / "t.mat", {"X": scipy.sparse.csc_array(cells), "y": VALUES[:, 0]}
    )
    assert_array_equal(values_of(path), cells)
    monkeypatch.setattr("mahalo.files.formats.MOST_CELLS", 200)
    with pytest.raises(DataError, match=r"'X'.*limit"):
        opened(path)


@pytest.mark.parametrize(
    "X",
    [VALUES.reshape(60, 1, 3), VALUES * 1j, {"data": VALUES}, np.array([VALUES, "a"], object)],
    ids=["cube", "complex", "struct", "cell"],
)
def test_matlab_labels_do_not_stand_in_for_unread_data(tmp_path, X):
    scipy.io.savemat(tmp_path / "t.mat", {"X": X, "y": VALUES[:, 0]})
    with pytest.raises(DataError, match="most of its numbers are in 'X'"):
        opened(tmp_path / "t.mat")
    assert_array_equal(values_of(tmp_path / "t.mat", sheet="y"), VALUES[:, :1])


def test_matlab_matrix_and_labels(tmp_path):
    labels = np.arange(60) % 2.0
    scipy.io.savemat(tmp_path / "t.mat", {"y": labels, "X": VALUES, "Z": VALUES[:5], "s": "text"})
    assert_array_equal(values_of(tmp_path / "t.mat"), VALUES)
    assert_array_equal(values_of(tmp_path / "t.mat", sheet="Z"), VALUES[:5])
    (batch,) = opened(tmp_path / "t.mat", labels=("y",))
    assert batch.text("y")[:2].tolist() == ["0", "1"]


@pytest.mark.parametrize("name", ["t.parquet", "t.feather"])
def test_pandas_index_is_not_measured(tmp_path, name):
    frame = FRAME.set_axis(pd.Index(VALUES[:, 0] * 2, name="depth"))
    (frame.to_parquet if "parquet" in name else frame.to_feather)(tmp_path / name)
    assert opened(tmp_path / name).columns == ("a", "b", "c")
    if "parquet" in name:
        write_rows(tmp_path / name, opened(tmp_path / name), lambda batch: Result(batch.values))
        assert opened(tmp_path / name).left_out == {"depth": "identifier"}


def test_time_zone_that_is_an_offset(tmp_path):
    times = {
        zone: pa.array([0, 10**6], pa.timestamp("us", tz=zone)) for zone in ("+05:30", "-03:30")
    }
    pq.write_table(pa.table({"a": [1.5, 4], **times}), tmp_path / "t.parquet")
    for name in ("o.parquet", "o.csv", "o.xlsx"):
        write_rows(tmp_path / name, opened(tmp_path / "t.parquet"), flagged)
    assert pq.read_table(tmp_path / "o.parquet")["+05:30"].chunk(0) == times["+05:30"]
    assert "1970-01-01T05:30:00+05:30,1969-12-31T20:30:00-03:30" in (tmp_path / "o.csv").read_text()


@pytest.mark.parametrize("output", ["o.csv", "o.xlsx"])
@pytest.mark.parametrize(
    ("kind", "far", "spelled"),
    [
        (pa.timestamp("ms"), 2**62, "146140482-04-24T15:36:27.904"),
        (pa.timestamp("us", tz="UTC"), 2**63 - 1, "294247-01-10T04:00:54.775807Z"),
        (pa.timestamp("ms", tz="+05:30"), -(2**50), "-33709-"),
        (pa.date32(), 2**31 - 1, "5881580-07-11"),
        (pa.date32(), 2_932_897, "10000-01-01"),
        (pa.duration("ms"), 86_400_000 * 10**10, "P10000000000D"),
    ],
)
def test_time_beyond_the_calendar(tmp_path, capfd, output, kind, far, spelled):
    table = pa.table({"a": [1.5, 4, 2], "t": pa.array([0, far, None], kind)})
    pq.write_table(table, tmp_path / "t.parquet")
    write_rows(tmp_path / output, table := opened(tmp_path / "t.parquet"), flagged)
    for text in (batch.text("t") for read in (table, opened(tmp_path / output)) for batch in read):
        assert text[0].startswith(("1970-01-01", "PT0S"))
        assert text[1].startswith(spelled)
        assert text[2] == ""
    assert capfd.readouterr().err == ""


def embeddings(kind):
    vectors = VALUES.astype(np.float32).tolist()
    vectors[7] = None
    words = pa.array([f"w{n // 9}" for n in range(60)]).dictionary_encode()
    tokens = [[1, 2, 3, 4]] * 60
    return pa.table({"w": words, "e": pa.array(vectors, kind), "y": [0, 1] * 30, "t": tokens})


def save_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as stream:
        stream.write_table(table, max_chunksize=7)


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 3)])
@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
def test_vectors(tmp_path, small_blocks, kind, suffix):
    path, output = tmp_path / f"t{suffix}", tmp_path / f"o{suffix}"
    (pq.write_table if suffix == ".parquet" else save_stream)(embeddings(kind), path)
    expected = VALUES.astype(np.float32)
    expected[7] = np.nan
    table = opened(path)
    assert table.columns == ("e[0]", "e[1]", "e[2]")
    assert len(list(table)) > 1
    assert_array_equal(table.in_memory()[0], expected, strict=True)

    write_rows(output, table, lambda batch: Result(2 * batch.values), ["pc1", "pc2", "pc3"])
    written = (
        pq.read_table(output) if suffix == ".parquet" else pa.ipc.open_stream(output).read_all()
    )
    assert written.drop("e").to_pydict() == embeddings(kind).drop("e").to_pydict()
    assert pa.types.is_fixed_size_list(written["e"].type) == pa.types.is_fixed_size_list(kind)
    assert written["e"][7].as_py() is None
    assert_array_equal(values_of(output, model_columns=("pc1", "pc2", "pc3")), 2 * expected)

    write_rows(tmp_path / "o.csv", table, flagged)
    again = values_of(tmp_path / "o.csv", model_columns=table.columns)
    assert_array_equal(again.astype(np.float32), expected)
    assert opened(path, model_columns=("e[0]", "e[1]", "e[2]", "y")).in_memory()[0].shape == (60, 4)


def test_vectors_that_need_a_word(tmp_path):
    pl.DataFrame({"e": [[1.0, 2], [3.0, 5], [4.0]], "f": VALUES[:3]}).write_parquet(
        path := tmp_path / "t.parquet"
    )
    with pytest.raises(DataError, match=r"'e', 'f'.*--columns"):
        opened(path)
    with pytest.raises(DataError, match="row 3, column 'e' has 1 number"):
        opened(path, columns=("e",))
    assert_array_equal(values_of(path, columns=("f",)), VALUES[:3])


def test_vectors_do_not_stand_in_for_a_column_that_a_model_lacks(tmp_path):
    pl.DataFrame({"a": VALUES[:, 0], "e": VALUES}).write_parquet(tmp_path / "t.parquet")
    with pytest.raises(DataError, match="no column 'b'"):
        opened(tmp_path / "t.parquet", model_columns=("a", "b", "c"))


GREY = np.random.default_rng(1).integers(0, 65536, (6, 10), dtype=np.uint16)
UPRIGHT = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


@pytest.mark.parametrize("orientation", UPRIGHT)
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_grey_tiff(tmp_path, orientation, compression, dtype, photometric):
    pixels, tags = GREY.astype(dtype), [(274, "H", 1, orientation)]
    settings = {"photometric": photometric, "compression": compression, "extratags": tags}
    tifffile.imwrite(tmp_path / "t.tif", pixels, **settings)
    shown = UPRIGHT[orientation](pixels).ravel() / np.iinfo(dtype).max
    expected = 1 - shown if photometric == "miniswhite" else shown
    assert_allclose(values_of(tmp_path / "t.tif")[:, 0], expected, atol=1e-15)


def test_twelve_bit_tiff(tmp_path):
    pixels = GREY >> 4
    packed = np.packbits(np.unpackbits(pixels.astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:])
    tifffile.imwrite(path := tmp_path / "t.tif", packed.reshape(6, 15))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["BitsPerSample"].overwrite(12)
        file.pages[0].tags["ImageWidth"].overwrite(10)
    assert_array_equal(values_of(path)[:, 0], pixels.ravel() / 4095)


def test_float_tiff_with_a_gap(tmp_path):
    pixels = (GREY / 65535).astype(np.float32)
    pixels[2, 3] = np.nan
    tifffile.imwrite(tmp_path / "t.tif", pixels)
    assert_array_equal(values_of(tmp_path / "t.tif")[:, 0], pixels.ravel())
    tifffile.imwrite(tmp_path / "t.tif", 300 * pixels)
    with pytest.raises(DataError, match="outside 0 to 1"):
        values_of(tmp_path / "t.tif")


@pytest.mark.parametrize(
    ("pixels", "settings", "message"),
    [
        (np.stack([GREY] * 3), {"photometric": "rgb", "planarconfig": "separate"}, "8 bits"),
        (GREY.astype(np.int8), {}, "signed"),
    ],
)
def test_tiff_that_would_be_wrong_is_refused(tmp_path, pixels, settings, message):
    tifffile.imwrite(tmp_path / "t.tif", pixels, **settings)
    with pytest.raises(DataError, match=message):
        values_of(tmp_path / "t.tif")


def test_damaged_npy_header(tmp_path):
    np.save(path := tmp_path / "t.npy", VALUES)
    whole = path.read_bytes()
    for old, new in [(b"}", b" "), (b"(60", b"[60"), (b"'<f8'", b"[[1]]"), (b"60,", b"-6,")]:
        path.write_bytes(whole.replace(old, new, 1))
        with pytest.raises(DataError, match=r"t\.npy cannot be read"):
            opened(path)
