"""Where a degenerate Gaussian has mass, and which rows lie elsewhere."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.errors import name_columns
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, EPSILON, Array, Floats, Indices, Mask, to_host
from mahalo.rows.kernels.maps import AffineMap

# A coefficient this small, on the correlation scale, is rounding and not a relation.
_UNRELATED = 1e-6
_TINY = 1e-150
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

    def describe(self, names: tuple[str, ...] | None) -> str:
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

    def broken(self, table: Table, origin: Floats) -> Indices:
        """For each row, the first lost column that it has wrong, or -1."""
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
                found = self._broken(block.take(doubtful), origin)
                columns[block.start - table.start + doubtful] = found

        table.fill(check, dtype=DOUBLE)
        return columns

    def residuals(self, deviations: Floats, columns: Indices) -> Floats:
        """How far each row's cell, in one lost column each, is from where the support puts it."""
        if self.relations is None:
            return deviations[np.arange(len(columns)), columns]
        relations = self.relations[np.searchsorted(self.lost, columns)]
        return np.asarray((relations * deviations).sum(axis=1))

    def _broken(self, rows: Table, origin: Floats) -> Indices:
        values = rows.to_host()
        missing = np.isnan(values)
        values = np.where(missing, origin, values)
        deviations = values - origin
        rounding = 4 * (rows.precision * np.abs(values) + EPSILON * np.abs(origin))
        # float16 rounds small values far more coarsely than its precision says, even to 0.
        rounding += (rows.precision == _HALF.eps) * float(_HALF.smallest_subnormal)
        if self.relations is None:
            wrong = np.abs(deviations[:, self.lost]) > self.slack + rounding[:, self.lost]
        else:
            # The relation's slopes carry rounding too, so its error grows away from the origin.
            scales = np.where(self.deviations > 0, self.deviations, np.inf)
            scales[self.lost] = np.inf
            reach = (np.abs(deviations) / scales).max(axis=1, keepdims=True)
            tilt = np.where(self.involved.sum(axis=1) > 1, reach / 8, 0.0)
            tolerance = self.slack * (1 + tilt) + rounding @ np.abs(self.relations.T)
            wrong = np.abs(deviations @ self.relations.T) > tolerance
            wrong &= missing.astype(DOUBLE) @ self.involved.T == 0
        return np.where(wrong.any(axis=1), self.lost[wrong.argmax(axis=1)], -1)


def _is(columns: Indices) -> str:
    return "is" if len(columns) == 1 else "are"
