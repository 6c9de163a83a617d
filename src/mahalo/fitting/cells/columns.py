"""Which columns of a sample are numbers and which are choices, and how numbers are gauged."""

from typing import NamedTuple

import numpy as np

from mahalo.model.cells.choices import Choices
from mahalo.model.cells.gauge import STRAIGHT, Gauge
from mahalo.model.cells.margins import Margins
from mahalo.model.indicators import Indicators
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch import Sketch
from mahalo.sketch.profile import FEW_VALUES, MOST_UNEXPLAINED, SHARES, Profile

# A column of few values is a scale only if its values have this many rows each, on average.
_ROWS_PER_LEVEL = 4
# So many values that occur once may be a scale's errors, however few its levels are.
_LONE_VALUES = 2
# A row's cost grows with the cube of the columns that are fitted together.
_GROUP_COLUMNS = 50
# So it does with the levels of a category that the row lacks. This is the most for an average row.
_MOST_SWEPT = 60_000
# The knees that are tried, in deviations.
_KNEES = 0.2, 1.0
# Logarithms are tried too. Their origins lie below the least value by so much of its distance from
# the median, as those of lognormal laws with shapes of 2, 1 and 0.5 do.
_DEPTHS = (0.02, 0.15, 0.55)
# So is a logarithm of the values' sizes, for a column that spans many orders of magnitude. It is
# straight below this percentile of them.
_STRAIGHT_BELOW = 10
# Such a logarithm turns straight only within this part of its origin's depth.
_LOG_KNEE = 0.1


class Arrangement(NamedTuple):
    """The sketch's `columns` that vary: first the numbers and then the `choices`, canonically.

    Attributes
    ----------
    novelty : for each of the choices, the share of its values that are none of its levels
    values : the rows in those columns, each as often as it occurs
    tame : the same, without wild and stray values
    """

    columns: Indices
    choices: Choices
    novelty: Floats
    margins: Margins
    values: Floats
    tame: Floats

    @classmethod
    def of(cls, sketch: Sketch) -> "Arrangement":
        """The sketch's errors that repeat have been undone."""
        values, profile = sketch.values[sketch.repeated()], sketch.profile
        if profile.wild(values).mean(axis=0).max() > MOST_UNEXPLAINED:
            profile = Profile.of(values, sketch.precision, MOST_UNEXPLAINED)
        numeric = ~np.isin(np.arange(values.shape[1]), sketch.schema.categories)
        tame = np.where(profile.wild(values) & numeric, np.nan, values)
        steps = np.where(profile.steps > 0, profile.steps, profile.scale)
        tame[0, np.isnan(tame).all(axis=0)] = 0.0
        margins = Margins.of(tame, profile.scale, steps, sketch.precision)
        margins.ends[:, ~numeric] = [[0], [np.iinfo(np.int32).max]]
        tame[margins.beyond(tame)] = np.nan
        indicators = Indicators.of(sketch.table(), sketch.order)
        numbers, found = [], {}
        for column in sketch.order.tolist():
            levels, counts = np.unique(tame[~np.isnan(tame[:, column]), column], return_counts=True)
            common = counts > 1
            if not numeric[column]:
                common = np.isin(levels, indicators.codes[indicators.columns == column])
                if (1 - counts[common].sum() / len(tame)) * common.sum() ** 3 > _MOST_SWEPT:
                    continue
            elif not _is_scale(counts):
                numbers.append(column)
                continue
            if common.sum() > 1:
                # Good and Turing's estimate, which is never quite 0.
                novelty = ((~common).sum() + 0.5) / counts.sum()
                found[column] = levels[common], 1.0 * counts[common], [novelty]
        levels, sizes, novelty = (
            np.concatenate([[], *(parts[at] for parts in found.values())]) for at in range(3)
        )
        owners = np.arange(len(found)).repeat([len(parts[0]) for parts in found.values()])
        columns = np.array([*numbers, *found], np.intp)
        choices = Choices(numeric[list(found)], owners, levels, sizes)
        rest = margins.select(columns), values[:, columns], tame[:, columns]
        return cls(columns, choices, novelty, *rest)

    def groups(self) -> list["Arrangement"]:
        """The columns in groups to be fitted apart. Correlated ones mostly stay together."""
        if len(self.columns) <= _GROUP_COLUMNS:
            return [self] if len(self.columns) else []
        from scipy.cluster import hierarchy

        points = np.nan_to_num((self.tame - np.nanmedian(self.tame, 0)) / self.margins.deviations)
        related = np.nan_to_num(np.atleast_2d(np.corrcoef(points.T)))
        apart = 1 - related[np.triu_indices(len(related), 1)] ** 2
        order = hierarchy.leaves_list(hierarchy.linkage(apart.clip(0), "average"))
        parts = np.array_split(order, -(-len(order) // _GROUP_COLUMNS))
        return [self._select(np.sort(part)) for part in parts]

    def _select(self, kept: Indices) -> "Arrangement":
        chosen = kept[kept >= self.numbers] - self.numbers
        rest = self.margins.select(kept), self.values[:, kept], self.tame[:, kept]
        choices = self.choices.select(chosen)
        return Arrangement(self.columns[kept], choices, self.novelty[chosen], *rest)

    @property
    def numbers(self) -> int:
        return len(self.columns) - len(self.choices.ordered)


def _is_scale(counts: Indices) -> bool:
    """Whether a column's values, which occur so often, are few and mostly repeat."""
    few = len(counts) <= max(min(FEW_VALUES, counts.sum() / _ROWS_PER_LEVEL), 1)
    return bool(few and (counts == 1).sum() <= max((counts > 1).sum(), _LONE_VALUES))


def gauge_of(numbers: Floats, margins: Margins, trimmed: int) -> Gauge:
    """With the warp that makes each column's percentiles likeliest under a Gaussian.

    So many are `trimmed` at each end.
    """
    ordered, counts = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
    quantiles = np.take_along_axis(ordered, np.rint(np.outer(SHARES, counts - 1)).astype(int), 0)
    ends = quantiles[[trimmed, -1 - trimmed]]
    usual = quantiles.clip(*np.where(ends[1] > ends[0], ends, quantiles[[0, -1]]))
    (low, middle, high), own = usual[[0, 50, -1]], slice(len(counts))
    scale = np.where(high > low, usual.std(axis=0), margins.deviations[own])
    tried = [(middle, STRAIGHT * scale)]
    for pivot in (low, middle, high, low - scale / 2, high + scale / 2):
        tried += [(pivot, np.maximum(knee * scale, margins.steps[own])) for knee in _KNEES]
    for depth in _DEPTHS:
        below = np.maximum(depth * (middle - low), margins.steps[own])
        tried.append((low - below, _LOG_KNEE * below))
    small = np.sort(np.where(usual == 0, np.inf, np.abs(usual)), axis=0)[_STRAIGHT_BELOW]
    tried.append((0 * scale, np.minimum(np.maximum(small, margins.steps[own]), scale)))
    pivots, knees = np.array(tried).transpose(1, 0, 2)
    steps = (usual[:, None] - pivots) / knees
    warped = np.arcsinh(steps)
    costs = np.log(warped.std(axis=0) * knees / scale) + np.log1p(steps * steps).mean(axis=0) / 2
    best = np.nan_to_num(costs, neginf=np.inf).round(9).argmin(axis=0), np.arange(len(counts))
    warped = warped[:, *best]
    scales = np.array([scale, np.where(high > low, warped.std(axis=0), 1 / STRAIGHT)])
    return Gauge(
        pivots[best], knees[best], np.array([usual.mean(axis=0), warped.mean(axis=0)]), scales
    )
