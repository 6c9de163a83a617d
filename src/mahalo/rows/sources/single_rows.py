"""An iterable may give one row at a time. Gather such rows into chunks."""

import itertools
from collections.abc import Iterable, Iterator
from numbers import Number

import numpy as np

from mahalo.errors import DataError
from mahalo.rows.arrays import Array, is_foreign, namespace
from mahalo.rows.sources.cells import as_numbers
from mahalo.rows.sources.wrapped import is_instance
from mahalo.rows.types import Native

_CHUNK_CELLS = 1 << 18


def as_chunks(items: Iterable[Native], width: int | None) -> Iterator[Native]:
    """The items if they are chunks, and chunks of them if they are rows or numbers."""
    rest = iter(items)
    for first in rest:
        # Only the next item tells a pandas series that is a row from a stretch of a column.
        ahead = list(itertools.islice(rest, int(is_instance(first, "pandas", "Series"))))
        rest = itertools.chain([first], ahead, rest)
        is_number = isinstance(first, Number) or getattr(first, "ndim", None) == 0
        if not is_number and (width == 1 or not is_row(first, *ahead)):
            del first, ahead
            yield from rest
            return
        size, start = _kept(first, 0).shape[0], 0
        height = max(_CHUNK_CELLS // max(size, 16), 1)
        while rows := [_kept(row, size) for row in itertools.islice(rest, height)]:
            yield _stacked(rows, size, start)
            start += len(rows)


def is_row(item: Native, following: Native = None) -> bool:
    """Whether this is a flat sequence of numbers that does not present itself as a column."""
    if isinstance(item, list | tuple):
        return len(item) > 0 and np.ndim(item[0]) == 0
    if is_instance(item, "pandas", "Series"):
        if not len(item) or np.ndim(item.iloc[0]):
            return False
        is_named = item.index.inferred_type == "string"
        if not is_instance(following, "pandas", "Series"):
            return bool(is_named or item.name is None)
        return bool(
            item.index.equals(following.index) and (is_named or item.name != following.name)
        )
    if is_instance(item, "polars", "Series"):  # A cell of a list column has no name.
        return not item.name and not item.dtype.is_nested()
    return getattr(item, "ndim", None) == 1


def _kept(row: Native, size: int) -> Native:
    """A copy, as a reader may fill the same buffer with each row. None is a missing row."""
    if row is None:
        return np.full(size, np.nan, np.float32)
    if is_instance(row, "pandas", "Series"):
        return row.copy()
    if is_foreign(row):
        row, xp = row.detach() if hasattr(row, "detach") else row, namespace(row)
        return xp.asarray(row if row.ndim else row[None], copy=True)
    return np.array(as_numbers(row), ndmin=1)


def _stacked(rows: list[Native], size: int, start: int) -> Array:
    for number, row in enumerate(rows, start):
        if tuple(row.shape) != (size,):
            raise DataError(
                f"The iterable gives rows of {size:,} numbers, but item {number:,} has shape "
                f"{tuple(row.shape)}. For chunks of one column, give each the shape (n, 1)."
            )
    if is_instance(rows[0], "pandas", "Series"):
        return type(rows[0].to_frame())(rows).infer_objects()
    return namespace(rows[0]).stack(rows)
