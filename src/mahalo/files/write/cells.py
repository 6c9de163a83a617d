"""Fit a column to an output format without changing what its cells say."""

import json
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns
from mahalo.files.read.frames import FrameSource
from mahalo.files.source import Measurements
from mahalo.files.spelling import as_text, is_far, zone_offset


def as_numbers(text: pl.Series, source: FrameSource) -> pl.Series:
    """A measurement column that was read from text, for a format that has types."""
    text = source.bare(text)
    numbers = pl.Series(text.name, source.read_numbers(text).numbers, nan_to_null=True)
    trimmed = text.str.strip_chars().set(numbers.is_null(), None)
    integers = trimmed.cast(pl.Int64, strict=False)
    if integers.count() == numbers.count():
        return integers
    # Text is the only type that keeps all the digits of such numbers.
    too_long = (numbers.abs() >= 2**53) & trimmed.str.contains(r"^[+-]?[0-9]+$")
    return trimmed if too_long.any() else numbers


def as_vectors(values: Measurements, name: str, *, fixed_size: bool) -> pl.Series:
    """The rows of a matrix as one column. A row without values is null."""
    vectors = pl.Series(name, np.ascontiguousarray(values))
    if (empty := np.isnan(values).all(axis=1)).any():
        vectors = pl.select(
            pl.when(pl.Series(values=np.asarray(~empty))).then(vectors).alias(name)
        ).to_series()
    return vectors if fixed_size else vectors.arr.to_list()


def as_flat(column: pl.Series, *, for_sheet: bool) -> pl.Series:
    """Spell out what a cell of text or of a sheet cannot hold. A sheet can hold durations."""
    kind = column.dtype
    if kind.is_nested():
        spelled = [
            None if value is None else json.dumps(value, ensure_ascii=False, default=str)
            for value in column.to_list()
        ]
        return pl.Series(column.name, spelled, pl.String)
    if kind == pl.Binary:
        return column.bin.encode("hex")
    is_spelled = (kind == pl.Duration and not for_sheet) or zone_offset(column)
    return as_text(column) if is_spelled or is_far(column).any() else column


def _fits_floats(column: pl.Series) -> bool:
    if column.dtype.is_integer():
        return column.cast(pl.Float64).cast(column.dtype, strict=False).equals(column)
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)


def as_matrix(columns: Sequence[pl.Series]) -> NDArray[np.floating]:
    """Columns side by side as floats, for a .npy file. They are float32 only if all are."""
    wrong = [column.name for column in columns if not _fits_floats(column)]
    if wrong:
        raise DataError(
            f".npy holds floats alone, and the result has text or longer numbers in "
            f"{name_columns(range(len(wrong)), wrong)}. Write .csv or .parquet."
        )
    floats = pl.Float32 if all(column.dtype == pl.Float32 for column in columns) else pl.Float64
    return np.array([column.cast(floats).to_numpy() for column in columns]).T
