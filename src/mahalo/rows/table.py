"""What any rows can do, and how rows in memory are cut into blocks and spread over the cores."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Final, Self, TypeVar

import numpy as np

from mahalo.errors import DataError, name_columns
from mahalo.rows import threads
from mahalo.rows.arrays import (
    DOUBLE,
    EPSILON,
    SINGLE,
    Array,
    DType,
    Floats,
    Indices,
    Labels,
    Mask,
    any_in_row,
    frozen,
    namespace,
    precision_of,
    to_device,
    to_host,
    type_on_device,
)
from mahalo.rows.columns import Columns
from mahalo.rows.schema import NUMBERS, Schema

R = TypeVar("R")

_BLOCK_CELLS = 1 << 20
_DEVICE_BLOCK_CELLS = 1 << 30
# Below this many cells, handing work to a thread costs more than it saves.
_SHARED_CELLS = 1 << 16
# Up to so many rows, the number of calls sets the time, and not the arithmetic.
_FEW_ROWS = 16
_FEWEST_PROBED, _PROBED_ROWS, _GAPPY_SHARE = 1024, 32, 0.25


def add(first: R, second: R) -> R:
    """The usual way to merge two summaries."""
    total: R = first + second  # type: ignore[operator]
    return total


@np.errstate(all="ignore")
def _without_warnings(
    compute: Callable[["Table", Array], object], block: "Table", out: Array
) -> None:
    compute(block, out)


@functools.lru_cache(maxsize=64)
def _each(width: int, precision: float) -> Floats:
    return frozen(np.full(width, precision))


@functools.lru_cache(maxsize=64)
def _in_order(width: int) -> bytes:
    return np.arange(width, dtype=np.intp).tobytes()


class Rows(ABC):
    """A table of numbers, held as one or more in-memory parts (`Table`)."""

    columns: tuple[str, ...] | None
    width: int
    dtype: DType  # Of results: float32 for float32 or less, else float64.
    schema: Schema = NUMBERS

    @abstractmethod
    def reduce(
        self, summarise: "Callable[[Table], R]", merge: Callable[[R, R], R], numbered: bool = False
    ) -> R:
        """Summarise each part and merge the summaries, keeping their order.

        `numbered` asks that each part know its true `start`, even where that takes a count.
        """

    @abstractmethod
    def map(
        self,
        compute: "Callable[[Table], Array]",
        width: int | None = None,
        dtype: DType | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        """Join the parts' results, of `width` cells a row or, for None, one number a row.

        With `names` (which may be empty), a data frame gives a frame of its own kind.
        """

    @property
    def can_repeat(self) -> bool:
        """Whether these rows allow more than one pass."""
        try:
            self.repeatable()
        except DataError:
            return False
        return True

    def repeatable(self) -> "Rows":
        """These rows in a form that allows more than one pass."""
        return self


class Table(Rows):
    """One in-memory chunk: a 2-D array on any device, with a weight and a label for each row.

    A table never changes. `start` is the number of its first row in the whole input. `precision`
    is each column's relative rounding step: by default, that of the type of `values`.
    """

    def __init__(
        self,
        values: Array,
        columns: Sequence[str] | None = None,
        *,
        weights: Array | None = None,
        labels: Labels | None = None,
        start: int = 0,
        precision: Floats | None = None,
        schema: Schema = NUMBERS,
    ) -> None:
        self.schema = schema
        self.values: Final = values
        self.weights: Final = weights
        self.labels: Final = labels
        self.start: Final = start
        self.count: Final[int] = values.shape[0]
        self.xp: Final = namespace(values)
        self.columns = None if columns is None else tuple(columns)
        self.width = values.shape[1]
        if isinstance(values, Columns):
            own, finest = values.precision, values.precision.min()
        else:
            finest = precision_of(values)
            own = _each(self.width, finest)
        self.precision: Final[Floats] = own if precision is None else precision
        self.dtype = SINGLE if finest > EPSILON else DOUBLE

    def reduce(
        self, summarise: Callable[["Table"], R], merge: Callable[[R, R], R], numbered: bool = False
    ) -> R:
        return summarise(self)

    def map(
        self,
        compute: Callable[["Table"], Array],
        width: int | None = None,
        dtype: DType | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        return compute(self)

    def fold(
        self, summarise: Callable[["Table"], R], merge: Callable[[R, R], R], fewest_rows: int = 1
    ) -> R:
        """Summarise each block and merge the summaries in order, holding one per thread."""
        if self.count * self.width < _SHARED_CELLS:
            with np.errstate(all="ignore"):
                return summarise(self)

        def fold_range(spans: list[slice]) -> R:
            with np.errstate(all="ignore"):
                return functools.reduce(merge, map(summarise, map(self.block, spans)))

        ranges = self._ranges(max(2 * _BLOCK_CELLS // self.width, fewest_rows))
        return functools.reduce(merge, threads.run(fold_range, ranges))

    def fill(
        self,
        compute: Callable[["Table", Array], object],
        width: int | None = None,
        dtype: DType | None = None,
        cells_per_row: int = 1,
    ) -> Array:
        """A new array, of which `compute(block, out)` writes each block's rows.

        `cells_per_row` is the room that `compute` needs, where that is more than the input's.
        """
        self.visit(compute, out := self.empty(width, dtype), cells_per_row)
        return out

    def visit(
        self, compute: Callable[["Table", Array], object], out: Array, cells_per_row: int = 1
    ) -> None:
        """As `fill`, but into an array that is at hand, and may be on the host."""
        room = max(self.width, cells_per_row)
        if 0 < self.count * room < _SHARED_CELLS:
            _without_warnings(compute, self, out)
        elif self.count:

            def fill_block(span: slice) -> None:
                _without_warnings(compute, self.block(span), out[span, ...])

            # Wide blocks get more rows, so that reading a d×d matrix for each is a small part.
            rows = _BLOCK_CELLS // room
            ranges = self._ranges(max(rows, min(8 * self.width, 4096, 8 * rows)), cells_per_row)
            threads.run(fill_block, [span for spans in ranges for span in spans], self.xp is np)

    @property
    def is_few(self) -> bool:
        """Whether these are a few rows on the host, as in one request to a service."""
        return self.count <= _FEW_ROWS and self.xp is np

    def empty(self, width: int | None = None, dtype: DType | None = None) -> Array:
        """An unfilled array with as many rows, on the same device."""
        shape = (self.count,) if width is None else (self.count, width)
        dtype = self.dtype if dtype is None else dtype
        if self.xp is np:
            by_column = isinstance(self.values, Columns) or self.values.flags.fnc
            return np.empty(shape, dtype, order="F" if by_column else "C")
        dtype = type_on_device(dtype, self.values)
        return self.xp.empty(shape, dtype=dtype, device=self.values.device)

    def _ranges(self, block_rows: int, cells_per_row: int = 1) -> list[list[slice]]:
        """For each thread, its blocks."""
        if self.xp is not np:
            rows = _DEVICE_BLOCK_CELLS // max(self.width, 64 * cells_per_row)
            return [threads.spans(self.count, rows) or [slice(0, 0)]]
        # Waking a thread takes 0.1 ms, so each must get enough work. `work` is roughly a row's
        # cost, in cells: products make it grow with the square of the width.
        work = self.width * max(self.width // 16, 1) + 4 * cells_per_row - 3
        shares = self.count * work // (4 * _SHARED_CELLS)
        workers = min(threads.thread_count(), shares, self.count) if shares > 1 else 1
        spans = threads.balanced_spans(self.count, max(block_rows, 1), workers)
        each = -(-len(spans) // workers)
        return [spans[first : first + each] for first in range(0, len(spans), each)]

    def with_weights(self, weights: Array | None) -> Self:
        return self._with(weights=weights)

    def with_labels(self, labels: Labels | None) -> Self:
        return self._with(labels=labels)

    def with_columns(self, columns: tuple[str, ...] | None) -> Self:
        return self._with(columns=columns)

    def with_start(self, start: int) -> Self:
        return self._with(start=start)

    def with_values(self, values: Array) -> Self:
        """Other cells for the same rows and columns, with the precision of the present ones."""
        return self._with(values=values)

    def with_schema(self, schema: Schema) -> Self:
        return self._with(schema=schema)

    def copy(self) -> "Table":
        """Host rows without weights, which later changes to the caller's container do not reach."""
        return Table(
            np.array(self.values),
            self.columns,
            labels=None if self.labels is None else self.labels.copy(),
            start=self.start,
            precision=self.precision,
            schema=self.schema,
        )

    def _with(self, **changes: object) -> Self:
        table = object.__new__(type(self))
        table.__dict__.update(self.__dict__, **changes)
        return table

    def __getstate__(self) -> dict[str, object]:
        return {name: part for name, part in vars(self).items() if name != "xp"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, xp=namespace(state["values"]))

    def block(self, span: slice) -> Self:
        """A view of consecutive rows."""
        if span.stop - span.start == self.count:
            return self
        values = self.values[span, ...]
        return self._with(
            values=values,
            count=values.shape[0],
            weights=None if self.weights is None else self.weights[span],
            labels=None if self.labels is None else self.labels[span],
            start=self.start + span.start,
        )

    def take(self, chosen: Mask | Indices) -> Self:
        """A copy of the rows that a host mask or index array picks."""
        indices = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        there = to_device(indices, self.values)
        if type(self.values) is np.ndarray and self.values.flags.fnc:
            values = self.values.T.take(indices, axis=1).T
        elif isinstance(self.values, Columns) or (self.xp is np and not self.values.flags.carray):
            values = self.values[indices, :]
        else:
            values = self.xp.take(self.values, there, axis=0)
        return self._with(
            values=values,
            count=len(indices),
            weights=None if self.weights is None else self.xp.take(self.weights, there),
            labels=None if self.labels is None else self.labels[indices],
        )

    def select(self, indices: Sequence[int] | Indices) -> Self:
        """These columns, in this order. NumPy's cells are not copied, unless they are few."""
        indices = np.asarray(indices, np.intp)
        if len(indices) == self.width and indices.tobytes() == _in_order(self.width):
            return self
        values: Array
        if type(self.values) is np.ndarray and self.count <= _FEW_ROWS:
            values = self.values.take(indices, axis=1)
        elif self.xp is np:
            views = self.values.views() if isinstance(self.values, Columns) else self.values.T
            values = Columns([views[index] for index in indices])
        else:
            values = self.xp.take(self.values, to_device(indices, self.values), axis=1)
        return self._with(
            values=values,
            width=len(indices),
            columns=self.columns and tuple([self.columns[j] for j in indices.tolist()]),
            precision=self.precision[indices],
            schema=self.schema.select(indices),
        )

    def column(self, index: int) -> Floats:
        """One column's cells as NumPy float64. This may be a view: do not write to it."""
        values = self.values
        cells = values.views()[index] if isinstance(values, Columns) else to_host(values[:, index])
        return cells.astype(DOUBLE, copy=False)

    def on_host(self) -> "Table":
        """The same rows in NumPy, in their own type."""
        return self if self.xp is np else self._with(values=to_host(self.values), xp=np)

    def to_host(self) -> Floats:
        """The cells as NumPy float64. This may be the caller's own array: do not write to it."""
        return np.asarray(self.values if self.xp is np else to_host(self.values), DOUBLE)

    def few(self, count: int) -> Floats:
        """A float64 host copy of evenly spaced rows: `count` or up to twice as many, or all."""
        rows = self.values[:: max(self.count // count, 1), :]
        return np.array(rows if self.xp is np else to_host(rows), DOUBLE)

    def looks_gappy(self) -> bool:
        """Whether these are many host rows, of which so many lack a cell that all are best taken
        for incomplete. Only a few are looked at."""
        if self.xp is not np or self.count < _FEWEST_PROBED:
            return False
        incomplete = np.isnan(self.few(_PROBED_ROWS).sum(axis=1))
        return bool(np.count_nonzero(incomplete) > _GAPPY_SHARE * len(incomplete))

    def refuse_infinity(self) -> None:
        """Raise an error that names the first infinite cell, if there is one.

        `take` loses the rows' numbers, so call this on the table that they were taken from.
        """
        if self.is_few and not np.count_nonzero(np.isinf(self.values)):
            return
        self.fill(lambda block, _: block._refuse_infinite(block._cells()), 0)

    def missing(self) -> Array:
        """Which cells are NaN. Refuses infinity."""
        cells = self._cells()
        self._refuse_infinite(cells)
        return self.xp.isnan(cells)

    def incomplete(self) -> Mask:
        """Which rows have a missing cell, as a host mask. Refuses infinity."""

        def mark(block: Table, out: Array) -> None:
            out[...] = any_in_row(block.missing())

        return to_host(self.fill(mark, dtype=np.dtype(bool)))

    def complete_and_weighted(self) -> Mask:
        """Which rows are complete and have some weight, as a host mask. Refuses infinity."""
        complete = ~self.incomplete()
        return complete if self.weights is None else complete & (to_host(self.weights) > 0)

    def _cells(self) -> Array:
        return np.asarray(self.values) if self.xp is np else self.values

    def _refuse_infinite(self, cells: Array) -> None:
        infinite = self.xp.isinf(cells)
        if self.xp.any(infinite):
            row, column = np.argwhere(to_host(infinite))[0]
            raise DataError(
                f"Row {self.start + row:,} (counting from 0) holds infinity in "
                f"{name_columns([column], self.columns)}. Correct it, or mark it missing with NaN."
            )
