"""Parquet, Arrow, .npy, workbooks and images."""

import datetime
import struct
import zlib

import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from mahalo import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.read.table import open_table

VALUES = np.random.default_rng(0).normal(size=(150, 3))
PIXELS = np.random.default_rng(1).integers(0, 256, (20, 26, 3), dtype=np.uint8)


def values_of(*paths, **options):
    return open_table(paths, ReadOptions(**options)).in_memory()[0]


@pytest.mark.parametrize("name", ["t[1].PARQUET", "t.feather"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_columnar(tmp_path, small_blocks, name, dtype):
    frame = pl.DataFrame(VALUES.astype(dtype), ["a", "b", "c"]).with_columns(
        id=pl.int_range(150), day=datetime.date(2024, 1, 5), flag=True, tags=pl.lit([1, 2])
    )
    (frame.write_ipc if "feather" in name else frame.write_parquet)(tmp_path / name)
    values, others = open_table([tmp_path / name]).in_memory()
    assert_array_equal(values, VALUES.astype(dtype), strict=True)
    assert others.equals(frame.drop("a", "b", "c"))


def test_columnar_numbers_as_text_and_nulls(tmp_path):
    pl.DataFrame({"a": ["1.5", "NA", "3"], "b": [1, 5, None]}).write_parquet(tmp_path / "t.parquet")
    assert_array_equal(values_of(tmp_path / "t.parquet"), [[1.5, 1], [np.nan, 5], [3, np.nan]])


@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", "<i2"])
@pytest.mark.parametrize("order", "CF")
def test_npy(tmp_path, small_blocks, dtype, order):
    np.save(tmp_path / "t.npy", array := (9 * VALUES).astype(dtype, order=order))
    values = values_of(tmp_path / "t.npy")
    assert_array_equal(values, array)
    assert values.dtype == (np.float32 if "f4" in dtype else np.float64)
    assert_array_equal(values_of(tmp_path / "t.npy", columns=("x3,x1",)), array[:, [0, 2]])


@pytest.mark.parametrize(
    "array", [np.zeros((2, 2, 2)), np.zeros((2, 2), complex), np.array([{}]), np.zeros((3, 0))]
)
def test_npy_that_is_no_matrix(tmp_path, array):
    np.save(tmp_path / "t.npy", array)
    with pytest.raises(DataError, match=r"t\.npy"):
        open_table([tmp_path / "t.npy"])


@pytest.fixture
def book(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in [[], [None, "Title"], [], [None, "id", "a", "b", "day"]]:
        sheet.append(row)
    day = datetime.datetime(2024, 1, 5)
    for row in [["007", 1.234, 1.25e-12, day], [], ["008", "#N/A", 0.123456789012345, day]]:
        sheet.append([None, *row])
    sheet.append([None, "009", "2.5", 3, day])
    other = book.create_sheet("second")
    for row in [["c"], [1], [2], ["oops"], [5]]:
        other.append(row)
    book.save(tmp_path / "t.XLSX")
    return tmp_path / "t.XLSX"


def test_workbook(book):
    table = open_table([book])
    values, others = table.in_memory()
    assert table.names == ["id", "a", "b", "day"]
    assert_array_equal(values, [[1.234, 1.25e-12], [np.nan, 0.123456789012345], [2.5, 3]])
    assert others["id"].to_list() == ["007", "008", "009"]
    assert others["day"][0] == datetime.datetime(2024, 1, 5)
    assert table.locate([1]) == [(f"{book}, row 7", "008")]


def test_sheets(book):
    with pytest.raises(DataError, match="row 4, column 'c': 'oops'"):
        values_of(book, sheet="second")
    assert values_of(book, sheet="second", ignore_lines=(4,)).tolist() == [[1], [2], [5]]
    with pytest.raises(DataError, match="sheets are 'Sheet', 'second'"):
        values_of(book, sheet="third")


def patches(pixels, side):
    tops, lefts = (range(0, size - side + 1, side) for size in pixels.shape[:2])
    return np.array([pixels[y : y + side, x : x + side].ravel() for y in tops for x in lefts])


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "LA", "1"])
def test_image_modes(tmp_path, small_blocks, mode):
    image = Image.fromarray(PIXELS).convert(mode)
    image.save(tmp_path / "t.png")
    shown = np.asarray(image.convert("RGB" if mode[0] in "RP" else "L"))
    table = open_table([tmp_path / "t.png"], ReadOptions(patch=4))
    assert_array_equal(table.in_memory()[0], patches(shown, 4) / 255)
    assert any("cropped from 26×20 to 24×20" in note for note in table.notes)


@pytest.mark.parametrize("name", ["t.png", "t.tif"])
def test_sixteen_bits(tmp_path, name):
    Image.fromarray(pixels := PIXELS[..., 0] * np.uint16(257)).save(tmp_path / name)
    assert_allclose(values_of(tmp_path / name, patch=2), patches(pixels, 2) / 65535, rtol=1e-15)


def test_several_images(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "1.png")
    Image.fromarray(PIXELS[:8]).save(tmp_path / "2.bmp")
    both = values_of(tmp_path / "1.png", tmp_path / "2.bmp", patch=2)
    assert_array_equal(both, np.vstack([patches(PIXELS, 2), patches(PIXELS[:8], 2)]) / 255)


def test_image_limits(tmp_path, monkeypatch):
    Image.fromarray(PIXELS).save(tmp_path / "t.png")
    with pytest.raises(DataError, match="too small for --patch 21"):
        values_of(tmp_path / "t.png", patch=21)
    monkeypatch.setattr("mahalo.files.read.images.MOST_PIXELS", 500)
    with pytest.raises(DataError, match="limit of 500 pixels"):
        values_of(tmp_path / "t.png")


def test_deep_colour_is_refused_rather_than_rounded(tmp_path):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    deep = (PIXELS * np.uint16(251)).astype(">u2")
    lines = zlib.compress(b"".join(b"\0" + line.tobytes() for line in deep))
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 26, 20, 16, 2, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", lines) + chunk(b"IEND", b"")
    for name, content in (("t.png", png), ("t.ppm", b"P6 26 20 65535\n" + deep.tobytes())):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(DataError, match="more than 8 bits"):
            values_of(tmp_path / name)
