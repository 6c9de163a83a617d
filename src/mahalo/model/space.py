"""Whitened rows, made ready for measuring the distances between them."""

import functools
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mahalo.errors import DataError
from mahalo.rows import Table, kernels, parallel
from mahalo.rows.arrays import DOUBLE, Array, Mask, any_in_row, put, to_host, type_on_device
from mahalo.rows.portable import sum_of_squares

if TYPE_CHECKING:
    from mahalo.model.gaussian import Gaussian

_PAIR_CELLS = 1 << 18
_DEVICE_PAIR_CELLS = 1 << 25
# A squared distance this far below the rows' squared lengths has lost too many digits.
CLOSE = {8: 1e-5, 4: 1e-3}


@dataclass(frozen=True)
class Whitened:
    """Rows in whitened coordinates. Incomplete and infinitely far ones are set to 0."""

    points: Array
    lengths: Array
    incomplete: Mask
    far: Mask

    @property
    def usable(self) -> Mask:
        return ~(self.incomplete | self.far)


class Space:
    """A Gaussian's whitening, moved to the middle of some rows so that less cancels."""

    def __init__(self, gaussian: "Gaussian", around: Table, dtype: np.dtype[Any] | None) -> None:
        whitening = gaussian.scorer.whitening
        few = around.few(31)
        few = np.sort(few[np.isfinite(few).all(axis=1)], axis=0)
        middle = few[len(few) // 2] if len(few) else gaussian.mean
        cancellation = math.inf if dtype == DOUBLE else whitening.cancellation
        self.affine = whitening.about(middle, cancellation)
        self.steps = whitening.about(np.zeros_like(middle), math.inf)
        self.dtype = self.affine.working_type(around.values)

    def whiten(self, table: Table, off_support: Mask) -> Whitened:
        xp = table.xp
        project = functools.partial(kernels.project, self.affine)
        points = table.fill(project, len(self.affine.matrix), self.dtype)
        with np.errstate(all="ignore"):
            lengths = sum_of_squares(points, xp)
        odd = to_host(~(lengths < float(xp.finfo(lengths.dtype).max) / 16))
        incomplete = table.incomplete() if odd.any() else odd
        whitened = Whitened(points, lengths, incomplete, (odd | off_support) & ~incomplete)
        if not whitened.usable.all():
            put(points, ~whitened.usable, 0.0)
            put(lengths, ~whitened.usable, 0.0)
        return whitened

    def exact(self, first: Table, rows: Array, second: Table, others: Array) -> Array:
        """Squared distances of pairs, subtracted before whitening: equal rows give exactly 0."""
        xp, parts = first.xp, []
        for span in parallel.spans(rows.shape[0], pair_cells(first) // first.width):
            steps = Table(_double(first, rows[span]) - _double(second, others[span]))
            squared, differ = xp.zeros_like(steps.values[:, 0]), any_in_row(steps.values != 0)
            squared[differ] = kernels.all_squared_norms(self.steps, steps.take(to_host(differ)))
            parts.append(squared)
        return xp.concat(parts)


def _double(table: Table, rows: Array) -> Array:
    values = table.values[rows, :] if table.xp is np else table.xp.take(table.values, rows, axis=0)
    return table.xp.astype(values, type_on_device(DOUBLE, values), copy=False)


def pair_cells(table: Table) -> int:
    return _PAIR_CELLS if table.xp is np else _DEVICE_PAIR_CELLS


def off_support_mask(gaussian: "Gaussian", table: Table, off_support: str) -> Mask:
    broken = gaussian.off_support(table, off_support)
    return np.zeros(table.count, bool) if broken is None else broken >= 0


def in_memory(gaussian: "Gaussian", data: Any) -> Table:
    table = gaussian.rows(data)
    if not isinstance(table, Table):
        raise DataError("The rows to compare with must be in memory: an array or a data frame.")
    return table


def same_device(first: Table, second: Table) -> None:
    if first.xp is not second.xp:
        raise DataError("The two sets of rows are arrays of different libraries. Convert one.")
