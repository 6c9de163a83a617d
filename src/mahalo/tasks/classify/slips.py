"""Keep a wild training cell, such as a slip of the keyboard, out of its class's covariance."""

from dataclasses import dataclass, replace

import numpy as np

from mahalo.display import counted
from mahalo.errors import Remedy, name_columns, warn
from mahalo.fitting.estimate import Classical
from mahalo.moments.accumulation import accumulate
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import Sums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.labels import group_rows
from mahalo.tasks.classify.evidence import ClassRows

# A cell is wild if it lies this many times farther from its class's median than all but a few do.
# For Gaussian rows that is about 33 deviations. More than a few far cells are a group.
_TIMES = 15
_FEW, _FEW_SHARE = 3, 0.03
# So many wild rows near one another are a subgroup. It is sought around some of the wild rows.
_MANY, _MOST_SEEDS = 10, 100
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

    def separate(self, points: ClassRows) -> tuple[ClassRows, ClassRows]:
        """The tame rows, with their subgroups marked; and the slips: wild rows in no subgroup."""
        wild, subgroups = self.wild(points).any(axis=1), np.zeros(len(points), np.intp)
        for index in np.flatnonzero(np.bincount(points.classes[wild]) >= _MANY):
            rows = points.classes == index
            steps = (points.values[rows] - self.centres[index]) / self.reaches[index]
            subgroups[rows] = _subgroups(steps)
        points, slips = replace(points, subgroups=subgroups), wild & (subgroups == 0)
        return points.take(~slips) if slips.any() else points, points.take(slips)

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
) -> tuple[ClassRows, list[Statistics]]:
    """A class that has a slip is fitted to its other sampled rows."""
    fences, members = SlipFences.of(points, len(classes)), list(map(estimator.sums, classes))
    tame, slips = fences.separate(points)
    rows, columns = np.nonzero(fences.wild(slips))
    spoilt = fences.breached(members, tame)
    spoilt[slips.classes[rows], columns] = True
    if not spoilt.any():
        return tame, classes
    first, classes = classes[0], list(classes)
    table = Table(tame.values, first.columns, weights=tame.weights, precision=first.precision)
    for index, rows in group_rows(tame.classes):
        if spoilt[index].any():
            classes[index] = accumulate(estimator.kind, table.take(rows))
    count = _how_many(slips, points, members, np.flatnonzero(spoilt.any(axis=1)))
    warn(
        f"Left out {count} with a wild value in "
        f"{name_columns(np.flatnonzero(spoilt.any(axis=0)), first.columns)}, far beyond the rest "
        "of its class.",
        Remedy("check for slips"),
    )
    return tame, classes


def _how_many(slips: ClassRows, points: ClassRows, members: list[Sums], spoilt: Indices) -> str:
    """The slips of the `spoilt` classes, in words. Only those among the `points` are seen."""
    seen = np.maximum(np.bincount(slips.classes, slips.copies, len(members)), 1)[spoilt]
    sampled = np.bincount(points.classes, points.weights, len(members))
    factors = np.array([members[index].rows / sampled[index] for index in spoilt])
    if np.allclose(factors, 1):
        return counted(int(seen.sum()), "training row")
    if len(slips) < _MANY:
        return f"at least {counted(int(seen.sum()), 'training row')}"
    estimate = max(float(f"{seen @ factors:.2g}"), seen.sum())
    return f"about {counted(int(estimate), 'training row')}"


def _subgroups(steps: Floats) -> Indices:
    """Numbers from 1 for rows that lie together beyond the fences, which are at -1 and 1."""
    found, lengths = np.zeros(len(steps), np.intp), _longest(steps)
    wild = np.flatnonzero(lengths > 1)
    for seed in wild[:_MOST_SEEDS]:
        near = steps[wild[(_longest(steps[wild] - steps[seed]) < 0.5) & (found[wild] == 0)]]
        # One wild value in every row is a code, such as 9999 for a missing cell.
        varied = (np.abs(near - steps[seed]) > 0)[:, np.abs(steps[seed]) > 1].any()
        if found[seed] or len(near) < _MANY or not varied:
            continue
        centre = np.nansum(near, axis=0) / np.maximum((~np.isnan(near)).sum(axis=0), 1)
        # A subgroup may reach across the fence.
        found[(_longest(steps - centre) < np.minimum(lengths, 1)) & (found == 0)] = found.max() + 1
    return found


def _longest(steps: Floats) -> Floats:
    """Each row's longest observed step."""
    return np.asarray(np.fmax.reduce(np.abs(steps), axis=1))


def _all_but_a_few(deviations: Floats, otherwise: float) -> Floats:
    """Each column's largest deviation after a few. Zeros do not count: a sparse column has many."""
    ranked = np.sort(np.nan_to_num(deviations), axis=0)
    moved = np.count_nonzero(ranked, axis=0)
    few = np.maximum(moved * _FEW_SHARE, np.minimum(_FEW, moved // 4)).astype(int)
    return np.where(moved >= 8, ranked[-1 - few, np.arange(len(few))], otherwise)
