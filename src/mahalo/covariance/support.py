"""Where a degenerate Gaussian has mass, and which rows lie elsewhere."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.errors import name_columns
from mahalo.linalg.factor import SLACK
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, EPSILON, SINGLE, Array, Floats, Indices, Mask, to_host
from mahalo.rows.kernels.maps import AffineMap

# A coefficient this small, on the correlation scale, is rounding and not a relation.
_UNRELATED = 1e-6
_TINY = 1e-150
# Programs print at least six digits, and beyond 13 rounding is covered by that of float64.
_WRITTEN_DIGITS = range(6, 14)
_HALF = np.finfo(np.float16)


@dataclass(frozen=True, eq=False)
class Support:
    """`relations` has a row for each `lost` column, which sends deviations to 0 ± `slack`.

    With no relations, the lost columns are constant. `deviations` has one entry for every column.
    """

    lost: Indices
    slack: Floats
    deviations: Floats
    relations: Floats | None

    @cached_property
    def involved(self) -> Mask:
        """For each lost column, the columns in its relation. Not for constant-only supports."""
        assert self.relations is not None
        terms = np.abs(self.relations) * self.deviations
        involved: Mask = terms > np.maximum(_UNRELATED * terms.max(axis=1), self.slack)[:, None]
        involved[np.arange(len(self.lost)), self.lost] = True
        return involved

    def describe(self, names: Sequence[str | int] | None) -> str:
        """Say which columns are constant, and which follow from which."""
        others = [np.empty(0, int)] * len(self.lost)
        if self.relations is not None:
            others = [
                np.setdiff1d(np.flatnonzero(row), [j])
                for row, j in zip(self.involved, self.lost, strict=True)
            ]
        dependent = np.array([len(columns) > 0 for columns in others])
        parts = []
        if len(constant := self.lost[~dependent]):
            parts.append(f"{name_columns(constant, names)} {_is(constant)} constant")
        if len(determined := self.lost[dependent]):
            sources = name_columns(np.unique(np.concatenate(others)), names)
            parts.append(
                f"{name_columns(determined, names)} {_is(determined)} determined by {sources}"
            )
        return ", and ".join(parts)

    def broken(self, table: Table, origin: Floats, count: float | None = None) -> Indices:
        """For each row, the first lost column that it has wrong, or -1.

        `count` is the number of rows that the relations were found in.
        """
        weights = 1 / np.maximum(self.slack, _TINY)
        if self.relations is None:
            matrix = np.zeros(table.width)
            matrix[self.lost] = weights
        else:
            matrix = self.relations * weights[:, None]
        screen = AffineMap(origin, matrix, cancellation=np.inf)
        columns = np.full(table.count, -1)

        def check(block: Table, out: Array) -> None:
            # Nearly all rows pass the strictest tolerance, which the fast kernel can test.
            screen.squared_norms(block, out)
            if len(doubtful := np.flatnonzero(to_host(~(out <= 1.0)))):
                wrong = self.breaches(block.take(doubtful), origin, count) != 0
                found = np.where(wrong.any(axis=1), self.lost[wrong.argmax(axis=1)], -1)
                columns[block.start - table.start + doubtful] = found

        table.fill(check, dtype=DOUBLE)
        return columns

    def residuals(self, deviations: Floats, columns: Indices) -> Floats:
        """How far each row's cell, in one lost column each, is from where the support puts it."""
        if self.relations is None:
            return deviations[np.arange(len(columns)), columns]
        relations = self.relations[np.searchsorted(self.lost, columns)]
        return np.asarray((relations * deviations).sum(axis=1))

    def breaches(self, rows: Table, origin: Floats, count: float | None) -> Floats:
        """Each row's residual in each relation; 0 if rounding or a missing cell excuses it."""
        values = rows.to_host()
        missing = np.isnan(values)
        values = np.where(missing, origin, values)
        deviations = values - origin
        rounding = 4 * (rows.precision * np.abs(values) + EPSILON * np.abs(origin))
        # float16 rounds small values far more coarsely than its precision says, even to 0.
        rounding += (rows.precision == _HALF.eps) * float(_HALF.smallest_subnormal)
        rounding += _lost_in_writing(values)
        # No fitted row can have a residual of over √n deviations.
        slack = self.slack * max(math.sqrt(count or 0) / SLACK, 1.0)
        if self.relations is None:
            constants, residuals = origin[self.lost], deviations[:, self.lost]
            slack = slack + _lost_in_writing(constants) * (constants % 1 != 0)
            return np.where(np.abs(residuals) > slack + rounding[:, self.lost], residuals, 0.0)
        # The relation's slopes carry rounding too, so its error grows away from the origin.
        scales = np.where(self.deviations > 0, self.deviations, np.inf)
        scales[self.lost] = np.inf
        reach = (np.abs(deviations) / scales).max(axis=1, keepdims=True)
        tilt = np.where(self.involved.sum(axis=1) > 1, reach / 8, 0.0)
        residuals = deviations @ self.relations.T
        wrong = np.abs(residuals) > slack + self.slack * tilt + rounding @ np.abs(self.relations.T)
        return np.where(wrong & (missing.astype(DOUBLE) @ self.involved.T == 0), residuals, 0.0)


def _lost_in_writing(values: Floats) -> Floats:
    """How far each value may have been rounded, judging by the digits or bits that it has."""
    sizes = np.abs(values)
    with np.errstate(all="ignore"):
        first_digit = 10 ** np.floor(np.log10(sizes))
        lost = np.where(sizes.astype(SINGLE) == sizes, sizes * np.finfo(SINGLE).eps / 2, 0.0)
        for digits in _WRITTEN_DIGITS:
            steps = sizes / (step := first_digit * 10.0 ** (1 - digits))
            written = np.abs(steps - np.rint(steps)) <= 4 * EPSILON * steps
            np.maximum(lost, step / 2, out=lost, where=written)
    return lost


def _is(columns: Indices) -> str:
    return "is" if len(columns) == 1 else "are"
