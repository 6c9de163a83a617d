"""Rows in memory, and how work on them is cut into blocks and spread over the cores."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns
from mahalo.rows import parallel
from mahalo.rows.arrays import (
    DOUBLE,
    EPSILON,
    SINGLE,
    Array,
    Floats,
    Mask,
    any_in_row,
    namespace,
    precision_of,
    to_device,
    to_host,
    type_on_device,
)
from mahalo.rows.base import Rows
from mahalo.rows.columns import Columns

R = TypeVar("R")

_BLOCK_CELLS = 1 << 20
_DEVICE_BLOCK_CELLS = 1 << 30
# Below this many cells, handing work to a thread costs more than it saves.
_SHARED_CELLS = 1 << 16


class Table(Rows):
    """One in-memory chunk: a 2-D array on any device, with a weight and a label for each row."""

    def __init__(
        self,
        values: Array,
        columns: Sequence[str] | None = None,
        *,
        weights: Array | None = None,
        labels: NDArray[Any] | None = None,
        start: int = 0,
    ) -> None:
        self.values = values
        self.columns = None if columns is None else tuple(columns)
        self.weights, self.labels, self.start = weights, labels, start
        self.count, self.width = values.shape
        self.xp = namespace(values)
        if isinstance(values, Columns):
            self.precision: Floats = values.precision
            finest = self.precision.min()
        else:
            finest = precision_of(values)
            self.precision = np.full(self.width, finest)
        self.dtype = SINGLE if finest > EPSILON else DOUBLE
        # The cells of the whole job so far, which blocks inherit; and whether it came from a
        # file, where the process is likely to end before a compiler has paid for itself.
        self.job_cells = (start + self.count) * self.width
        self.from_file = True
        self.frame: Any = None
        self.part = ""

    def reduce(
        self, summarise: Callable[["Table"], R], merge: Callable[[R, R], R], numbered: bool = False
    ) -> R:
        return summarise(self)

    def map(
        self,
        compute: Callable[["Table"], Array],
        width: int | None = None,
        dtype: np.dtype[Any] | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        result = compute(self)
        if names is None or self.frame is None:
            return result
        from mahalo.rows.frames import like_frame

        return like_frame(result, names, self.frame)

    def fold(
        self, summarise: Callable[["Table"], R], merge: Callable[[R, R], R], fewest_rows: int = 1
    ) -> R:
        """Summarise each block and merge the summaries in order, holding one per thread."""

        def fold_range(spans: list[slice]) -> R:
            with np.errstate(all="ignore"):
                return functools.reduce(merge, (summarise(self.block(span)) for span in spans))

        if self.count * self.width < _SHARED_CELLS:
            return fold_range([slice(0, self.count)])
        ranges = self._ranges(max(2 * _BLOCK_CELLS // self.width, fewest_rows))
        return functools.reduce(merge, parallel.run(fold_range, ranges))

    def fill(
        self,
        compute: Callable[["Table", Array], object],
        width: int | None = None,
        dtype: np.dtype[Any] | None = None,
        cells_per_row: int = 1,
    ) -> Array:
        """A new array, of which `compute(block, out)` writes each block's rows.

        `cells_per_row` is the room that `compute` needs, where that is more than the input's.
        """
        out = self.empty(width, dtype)

        def fill_block(span: slice) -> None:
            with np.errstate(all="ignore"):
                compute(self.block(span), out[span, ...])

        if 0 < self.count * max(self.width, cells_per_row) < _SHARED_CELLS:
            fill_block(slice(0, self.count))
        elif self.count:
            rows = _BLOCK_CELLS // max(self.width, cells_per_row)
            ranges = self._ranges(max(rows, min(8 * self.width, 4096, 8 * rows)), cells_per_row)
            parallel.run(fill_block, [span for spans in ranges for span in spans], self.xp is np)
        return out

    def empty(self, width: int | None = None, dtype: np.dtype[Any] | None = None) -> Array:
        """An unfilled array with as many rows, on the same device."""
        shape = (self.count,) if width is None else (self.count, width)
        dtype = self.dtype if dtype is None else dtype
        if self.xp is np:
            by_column = isinstance(self.values, Columns) or np.isfortran(self.values)
            return np.empty(shape, dtype, order="F" if by_column else "C")
        dtype = type_on_device(dtype, self.values)
        return self.xp.empty(shape, dtype=dtype, device=self.values.device)

    def _ranges(self, block_rows: int, cells_per_row: int = 1) -> list[list[slice]]:
        """For each thread, its blocks."""
        if self.xp is not np:
            rows = _DEVICE_BLOCK_CELLS // max(self.width, 64 * cells_per_row)
            return [parallel.spans(self.count, rows) or [slice(0, 0)]]
        # A cell of a narrow row takes under a nanosecond, and a thread 0.1 ms to wake.
        work = self.width * max(self.width // 16, 1) + 4 * cells_per_row - 3
        shares = self.count * work // (4 * _SHARED_CELLS)
        threads = min(parallel.thread_count(), shares, self.count) if shares > 1 else 1
        spans = parallel.balanced_spans(self.count, max(block_rows, 1), threads)
        each = -(-len(spans) // threads)
        return [spans[first : first + each] for first in range(0, len(spans), each)]

    def replace(self, **changes: Any) -> "Table":
        """A copy with some attributes changed, which shares the cells."""
        table = object.__new__(Table)
        table.__dict__.update(self.__dict__, **changes)
        table.count, table.width = table.values.shape
        return table

    def block(self, span: slice) -> "Table":
        """A view of consecutive rows."""
        if span.stop - span.start == self.count:
            return self
        return self.replace(
            values=self.values[span, ...],
            weights=None if self.weights is None else self.weights[span],
            labels=None if self.labels is None else self.labels[span],
            start=self.start + span.start,
        )

    def take(self, chosen: NDArray[Any]) -> "Table":
        """A copy of the rows that a host mask or index array picks."""
        indices = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        there = to_device(indices, self.values)
        if isinstance(self.values, Columns) or (self.xp is np and not self.values.flags.carray):
            values = self.values[indices, :]
        else:
            values = self.xp.take(self.values, there, axis=0)
        return self.replace(
            values=values,
            weights=None if self.weights is None else self.xp.take(self.weights, there),
            labels=None if self.labels is None else self.labels[indices],
        )

    def select(self, indices: Sequence[int] | NDArray[Any]) -> "Table":
        """These columns, in this order. NumPy's cells are not copied."""
        if np.array_equal(indices, np.arange(self.width)):
            return self
        if self.xp is np:
            views = self.values.views() if isinstance(self.values, Columns) else self.values.T
            values = Columns([views[index] for index in indices])
        else:
            values = self.xp.take(self.values, to_device(np.asarray(indices), self.values), axis=1)
        columns = self.columns and tuple(self.columns[index] for index in indices)
        return self.replace(values=values, columns=columns, precision=self.precision[list(indices)])

    def to_host(self) -> Floats:
        """The cells as NumPy float64. This may be the caller's own array: do not write to it."""
        return to_host(self.values).astype(DOUBLE, copy=False)

    def few(self, count: int) -> Floats:
        """A float64 host copy of evenly spaced rows: `count` or up to twice as many, or all."""
        return to_host(self.values[:: max(self.count // count, 1), :]).astype(DOUBLE)

    def missing(self) -> Array:
        """Which cells are NaN. Refuses infinity."""
        xp = self.xp
        values = np.asarray(self.values) if xp is np else self.values
        infinite = xp.isinf(values)
        if xp.any(infinite):
            row, column = np.argwhere(to_host(infinite))[0]
            raise DataError(
                f"Row {self.start + row:,}{self.part} (counting from 0) holds infinity in "
                f"{name_columns([column], self.columns)}. Correct it, or mark it missing with NaN."
            )
        return xp.isnan(values)

    def usable(self) -> Mask:
        """Which rows are complete and have some weight, as a host mask. Refuses infinity."""
        complete = ~self.incomplete()
        return complete if self.weights is None else complete & (to_host(self.weights) > 0)

    def incomplete(self) -> Mask:
        """Which rows have a missing cell, as a host mask. Refuses infinity."""

        def mark(block: Table, out: Array) -> None:
            out[...] = any_in_row(block.missing())

        return to_host(self.fill(mark, dtype=np.dtype(bool)))
