"""What a row's categories say about its numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.model.indicators import Indicators
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask, observed_means

# A level with fewer rows than this says nothing, as its own rows would vouch for themselves.
_FEWEST_OF_A_LEVEL = 5
# The effects take at most one parameter for so many rows.
_ROWS_PER_EFFECT = 4
# A category is used if it explains this part of some column's variance, and pays for its levels.
_LEAST_EXPLAINED = 0.1
# Residuals are cut at this many times their column's usual size, so that errors pull no effect.
_CUT, _STEPS = 2.0, 6
# What no effect at all is worth, in rows.
_PRIOR_ROWS = 0.02
# The quantile that is a residual's usual size, and those that the first step clips the points to.
_USUAL, _TAME = 0.9, (0.01, 0.99)


@saved_as(
    "effects: effects[d, m]",
    indicators="indicators[d, i]",
    effects="float[i, m]",
    spreads="float[m]",
    shrinkage="float",
)
@dataclass(frozen=True, eq=False)
class Effects:
    """What each level adds to a density's standardised points, and the `spreads` that remain.

    New rows' residuals are multiplied by the `shrinkage` that fitting gave to the others'.
    """

    indicators: Indicators
    effects: Floats
    spreads: Floats
    shrinkage: float

    @classmethod
    def of(cls, table: Table, order: Indices, points: Floats) -> "Effects | None":
        """From rows with these `points`, by robust regression. None if no category is of use."""
        indicators = Indicators.of(table, order, _FEWEST_OF_A_LEVEL)
        ends = np.nanquantile(points, _TAME, axis=0) if len(indicators) else (0, 0)
        design, tame = indicators.of_rows(table), points.clip(*ends)
        if not (used := _useful(indicators, design, tame)).any():
            return None
        indicators = Indicators(*(each[used] for each in vars(indicators).values()))
        design = np.nan_to_num(design[:, used] - indicators.shares)
        design = np.column_stack([design, np.ones(len(design))])
        solver = np.linalg.solve(design.T @ design + _PRIOR_ROWS * np.eye(used.sum() + 1), design.T)
        effects = solver @ np.nan_to_num(tame)
        for _ in range(_STEPS):
            residuals = np.nan_to_num(points - design @ effects)
            reach = _CUT * np.quantile(np.abs(residuals), _USUAL, axis=0)
            effects += solver @ residuals.clip(-reach, reach)
        leverage = float(np.einsum("in,ni->", solver, design)) / len(design)
        return cls(
            indicators, effects[:-1], reach + 1e-12, ((1 - leverage) / (1 + leverage)) ** 0.5
        )

    @property
    def columns(self) -> Indices:
        return np.unique(self.indicators.columns)

    def of_rows(self, table: Table, points: Floats) -> tuple[Floats, Mask]:
        """The sum of each row's effects, and which rows have a new or rare level, which has none.

        A missing level is taken to be the one that suits the row's `points` best.
        """
        total, unknown = np.zeros(points.shape, order="F"), np.zeros(table.count, bool)
        holes = []
        for column, (effects, says_nothing) in self._by_code.items():
            cells = table.column(column)
            codes, missing = np.fmin(cells, len(effects) - 1).astype(np.intp), np.isnan(cells)
            total += effects.T.take(codes, axis=1).T
            unknown |= says_nothing[codes] & ~missing
            if np.count_nonzero(missing):
                holes.append((np.flatnonzero(missing), effects[~says_nothing]))
        for rows, effects in holes:
            rest, scaled = np.nan_to_num(points[rows] - total[rows]), effects / self.spreads**2
            total[rows] += effects[
                (rest @ scaled.T - (effects * scaled).sum(axis=1) / 2).argmax(axis=1)
            ]
        return total, unknown

    @cached_property
    def _by_code(self) -> dict[int, tuple[Floats, Mask]]:
        tables, (columns, codes, shares) = {}, vars(self.indicators).values()
        for column in dict.fromkeys(columns.tolist()):
            own = columns == column
            effects = np.zeros((codes[own].max() + 2, self.effects.shape[1]))
            effects[codes[own]] = self.effects[own] - shares[own] @ self.effects[own]
            tables[column] = effects, ~np.isin(np.arange(len(effects)), codes[own])
        return tables


def _useful(indicators: Indicators, design: Floats, points: Floats) -> Mask:
    """The indicators of the categories that pay best for their levels, by BIC."""
    (count, width), gains = points.shape, {}
    centred = np.nan_to_num(points - observed_means(points))
    sums, totals = np.nan_to_num(design).T @ centred, (centred**2).sum(axis=0) + 1e-300
    between = sums**2 / np.nansum(design, axis=0)[:, None]
    for column in dict.fromkeys(indicators.columns.tolist()):
        own = indicators.columns == column
        explained = min((between[own].sum(axis=0) / totals).max(), 1 - 1e-9)
        price = own.sum() * np.log(count) / 2 + np.log(width)
        if explained > _LEAST_EXPLAINED:
            gains[column] = -count / 2 * np.log1p(-explained) - price
    used = np.zeros(len(indicators), bool)
    for column in sorted(gains, key=lambda column: -round(gains[column], 6)):
        more = used | (indicators.columns == column)
        if gains[column] > 0 and more.sum() * _ROWS_PER_EFFECT <= count:
            used = more
    return used
