"""Whitened rows, made ready for measuring the distances between them."""

from dataclasses import dataclass

import numpy as np

from mahalo.errors import DataError
from mahalo.model.scoring import Scorer
from mahalo.rows import Table, as_rows, threads
from mahalo.rows.arrays import (
    DOUBLE,
    Array,
    DType,
    Mask,
    any_in_row,
    finest_type,
    on_same_device,
    put,
    to_host,
    type_on_device,
)
from mahalo.rows.kernels.portable import sum_of_squares
from mahalo.rows.types import Data

_PAIR_CELLS = 1 << 18
_DEVICE_PAIR_CELLS = 1 << 25
# By the bytes of the working type: the largest squared length that can be added to others, and
# the share of the squared lengths below which a squared distance has lost too many digits.
_LONGEST = {8: 1e307, 4: 2e37}
CLOSE = {8: 1e-5, 4: 1e-3}


class SingleOverflowError(ArithmeticError):
    """A row's squared length is too large for float32, so the work needs float64."""


@dataclass(frozen=True)
class Whitened:
    """Rows in whitened coordinates. Incomplete and infinitely far ones are set to 0."""

    points: Array
    lengths: Array
    incomplete: Mask
    far: Mask
    usable: Mask


class Metric:
    """A Gaussian's whitening, moved to the middle of some rows so that less cancels."""

    def __init__(self, scorer: Scorer, around: Table, dtype: DType) -> None:
        whitening = scorer.whitening
        few = around.few(31)
        few = np.sort(few[np.isfinite(few).all(axis=1)], axis=0)
        middle = few[len(few) // 2] if len(few) else scorer.origin
        self._of_rows = whitening.about(middle, exact=dtype == DOUBLE)
        self._of_steps = whitening.about(np.zeros_like(middle), exact=True)
        self.dtype = self._of_rows.working_type(around.values)

    @np.errstate(all="ignore")
    def whiten(self, table: Table, off_support: Mask) -> Whitened:
        xp = table.xp
        points = table.fill(self._of_rows.project, self._of_rows.outputs, self.dtype)
        lengths = sum_of_squares(points, xp)
        short = to_host(lengths < _LONGEST[self.dtype.itemsize])
        odd, usable = ~short, short & ~off_support
        if np.count_nonzero(usable) == len(usable):
            return Whitened(points, lengths, odd, odd, usable)
        incomplete = table.incomplete() if odd.any() else odd
        if self.dtype != finest_type(points) and (odd & ~incomplete).any():
            raise SingleOverflowError
        put(points, ~usable, 0.0)
        put(lengths, ~usable, 0.0)
        return Whitened(points, lengths, incomplete, ~(usable | incomplete), usable)

    def exact(self, first: Table, rows: Array, second: Table, others: Array) -> Array:
        """Squared distances of pairs, subtracted before whitening: equal rows give exactly 0."""
        xp, parts = first.xp, []
        for span in threads.spans(rows.shape[0], pair_cells(first) // first.width):
            steps = _double(first, rows[span]) - _double(second, others[span])
            squared = xp.zeros(steps.shape[0], dtype=steps.dtype, device=steps.device)
            if xp.count_nonzero(steps):
                differ = any_in_row(steps != 0)
                squared[differ] = (
                    Table(steps).take(to_host(differ)).fill(self._of_steps.squared_norms)
                )
            parts.append(squared)
        return xp.concat(parts)


def _double(table: Table, rows: Array) -> Array:
    values = table.values[rows, :] if table.xp is np else table.xp.take(table.values, rows, axis=0)
    return table.xp.astype(values, type_on_device(DOUBLE, values), copy=False)


def pair_cells(table: Table) -> int:
    return _PAIR_CELLS if table.xp is np else _DEVICE_PAIR_CELLS


def off_support_mask(scorer: Scorer, table: Table, off_support: str) -> Mask:
    broken = scorer.off_support(table, off_support)
    return np.zeros(table.count, bool) if broken is None else broken >= 0


def in_memory(scorer: Scorer, data: Data) -> Table:
    table = as_rows(data, scorer.columns, len(scorer.origin))
    if not isinstance(table, Table):
        raise DataError("The rows to compare with must be in memory: an array or a data frame.")
    return table


def same_device(first: Table, second: Table) -> None:
    if not on_same_device(first.values, second.values):
        raise DataError(
            "The two sets of rows are arrays of different libraries or devices. Convert one."
        )
