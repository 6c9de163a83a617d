"""Keep a wild training cell, such as a slip of the keyboard, out of its class's covariance."""

from dataclasses import dataclass

import numpy as np

from mahalo.display import counted
from mahalo.errors import Remedy, name_columns, warn
from mahalo.methods.classify.evidence import ClassRows
from mahalo.methods.estimate import Classical
from mahalo.moments.accumulation import accumulate
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import Sums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask
from mahalo.rows.labels import group_rows

# A cell is wild if it lies this many times farther from its class's median than all but a few do.
# For Gaussian rows that is about 33 deviations. More than a few far cells are a group.
_TIMES = 15
_FEW, _FEW_SHARE = 3, 0.03
_MOST_ROWS, _MOST_CELLS = 4000, 1 << 18


@dataclass(frozen=True)
class SlipFences:
    """For each class and column: the median, and how far from it a cell may lie."""

    centres: Floats
    reaches: Floats

    @classmethod
    def of(cls, points: ClassRows, count: int) -> "SlipFences":
        """For `count` classes. Each reaches at least as far as all do together."""
        width = points.values.shape[1]
        points = points.take(slice(max(min(_MOST_ROWS, _MOST_CELLS // width), 8 * count)))
        centres, reaches = np.full((count, width), np.nan), np.zeros((count, width))
        for index, rows in group_rows(points.classes):
            ranked = np.sort(points.values[rows], axis=0)
            centres[index] = ranked[(ranked == ranked).sum(axis=0) // 2, np.arange(width)]
            reaches[index] = _all_but_a_few(np.abs(ranked - centres[index]), 0.0)
        overall = _all_but_a_few(np.abs(points.values - centres[points.classes]), np.inf)
        return cls(centres, _TIMES * np.maximum(reaches, overall))

    def wild(self, points: ClassRows) -> Mask:
        """Which cells lie beyond them."""
        steps = np.abs(points.values - self.centres[points.classes])
        return np.asarray(steps > self.reaches[points.classes])

    def tame(self, points: ClassRows) -> ClassRows:
        """The rows with no such cell."""
        return points.take(np.flatnonzero(~self.wild(points).any(axis=1)))

    def breached(self, members: list[Sums], tame: ClassRows) -> Mask:
        """For each class and column, whether all its rows vary so much more than the sampled
        `tame` ones that a wild cell must be among them."""
        bounds, unit = np.zeros(self.centres.shape), self.reaches.min(axis=0)
        for index, rows in group_rows(tame.classes):
            squares = np.nan_to_num((tame.values[rows] - self.centres[index]) / unit) ** 2
            seen = np.maximum((~np.isnan(tame.values[rows])).sum(axis=0), 1)
            # Their mean, and about six standard errors.
            bounds[index] = (squares.sum(axis=0) + 6 * np.sqrt((squares**2).sum(axis=0))) / seen
        bounds = np.maximum(bounds, np.median(bounds, axis=0))
        pairs = zip(members, bounds, strict=True)
        excess = np.array(
            [sums.count * (sums.variances / unit**2 - bound) for sums, bound in pairs]
        )
        return np.asarray(excess > (np.where(unit < np.inf, self.reaches, 1.0) / unit) ** 2)


def without_slips(
    points: ClassRows, classes: list[Statistics], estimator: Classical
) -> tuple[ClassRows, list[Statistics]] | None:
    """None if there is no wild cell. A class that has one is fitted to its other sampled rows."""
    fences = SlipFences.of(points, len(classes))
    rows, columns = np.nonzero(fences.wild(points))
    tame = fences.tame(points) if len(rows) else points
    spoilt = fences.breached(list(map(estimator.sums, classes)), tame)
    spoilt[points.classes[rows], columns] = True
    if not spoilt.any():
        return None
    first, classes = classes[0], list(classes)
    table = Table(tame.values, first.columns, weights=tame.weights, precision=first.precision)
    for index, rows in group_rows(tame.classes):
        if spoilt[index].any():
            classes[index] = accumulate(estimator.kind, table.take(rows))
    count = max(len(points) - len(tame), spoilt.any(axis=1).sum())
    warn(
        f"Left out {counted(count, 'training row')} with a wild value in "
        f"{name_columns(np.flatnonzero(spoilt.any(axis=0)), first.columns)}, far beyond the rest "
        "of its class.",
        Remedy("check for slips"),
    )
    return tame, classes


def _all_but_a_few(deviations: Floats, otherwise: float) -> Floats:
    """Each column's largest deviation after a few. Zeros do not count: a sparse column has many."""
    ranked = np.sort(np.nan_to_num(deviations), axis=0)
    moved = np.count_nonzero(ranked, axis=0)
    few = np.maximum(moved * _FEW_SHARE, np.minimum(_FEW, moved // 4)).astype(int)
    return np.where(moved >= 8, ranked[-1 - few, np.arange(len(few))], otherwise)
