"""The few rows that a search works on, centred and scaled, and what they count for."""

import math
from dataclasses import dataclass

import numpy as np

from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.cluster.plan import Plan
from mahalo.tasks.cluster.pool import GOLDEN, Pool

SEARCHED_ROWS = 2000


@dataclass(frozen=True)
class Scaling:
    """Each column's centre and scale, which no wild cell moves. The rest is in units of the scale.

    Attributes
    ----------
    closed : the rows, with no gap in a column wider than its narrowest 90% together. Wild cells
        and far groups stay apart there, but no longer flatten all else.
    has_gaps : whether that changed any
    steps : the grid that each column's values lie on
    blurs : the same, or more where one value holds many rows
    log_cells : the logarithm of the number of different rows that the columns' values allow
    """

    origin: Floats
    scale: Floats
    closed: Floats
    has_gaps: bool
    steps: Floats
    blurs: Floats
    log_cells: float

    @classmethod
    def of(cls, values: Floats, weights: Floats, precision: Floats, unit_free: bool) -> "Scaling":
        """Without `unit_free`, the scale is 1."""
        count, width = values.shape
        columns = np.ascontiguousarray(values.T)
        order = np.argsort(columns)
        ordered, each = np.take_along_axis(columns, order, 1), np.arange(width)
        gaps = np.diff(ordered, prepend=ordered[:, :1])
        gaps[gaps <= 2 * precision[:, None] * np.abs(ordered)] = 0
        ranked, real = np.sort(gaps), np.count_nonzero(gaps, axis=1)
        first = np.minimum(count - real, count - 1)
        # With no ties the step is the smallest gap. The more there are, the nearer it is to the
        # median gap, so that a few values off the grid, such as an imputed mean, do not hide it.
        steps = ranked[each, first + real * (count - 1 - real) // (2 * count)] + (real == 0)
        widest = ranked.cumsum(axis=1)[each, first + np.maximum(real * 9 // 10 - 1, 0)]
        closed = np.empty_like(columns)
        np.put_along_axis(closed, order, np.minimum(gaps, widest[:, None]).cumsum(axis=1), 1)
        closed -= closed.mean(axis=1, keepdims=True)
        deviations = closed.std(axis=1) + (real == 0)
        # The share of the rows that each one ties with. Only a heavy row ties with itself.
        shares = weights / weights.sum()
        levels = (gaps > 0).cumsum(axis=1) + count * each[:, None]
        ties = np.bincount(levels.ravel(), shares[order].ravel(), gaps.size)[levels]
        ties -= not_heavy(shares)[order]
        # A Gaussian rounded to twice the blur has as many ties.
        blurs = np.sqrt(np.pi) * deviations * (ties * shares[order]).sum(axis=1)
        for column in np.flatnonzero(blurs > steps):
            rows = order[column]
            # Where rows lie denser than that, ties blur less. So a wide group blurs no tight one.
            widths = 2 * _sparsities(closed[column, rows], shares[rows])
            widths = np.minimum(widths, np.sqrt(np.pi) * deviations[column])
            blurs[column] = shares[rows] @ (ties[column] * widths)
        blurs = np.maximum(steps, blurs)
        scale = deviations if unit_free else np.ones(width)
        has_gaps, cells = bool(np.any(ranked[:, -1] > widest)), float(np.log1p(real).sum())
        middle = (ordered[:, count // 2] + ordered[:, (count - 1) // 2]) / 2
        return cls(middle, scale, closed.T / scale, has_gaps, steps / scale, blurs / scale, cells)

    def spreads(self) -> Floats:
        """For each column, the deviation of a Gaussian of the same entropy, by Vasicek's spacings.

        Unlike the column's own deviation, it does not grow as the column's humps move apart.
        """
        count, reach = len(self.closed), math.isqrt(len(self.closed))
        # Tied values are spread out, or each would be a hump.
        offsets = np.outer(np.arange(count) * GOLDEN % 1, self.blurs)
        ordered = np.sort(np.sort(self.closed, axis=0) + offsets, axis=0)
        spacings = np.maximum((ordered[reach:] - ordered[:-reach]) * count / reach, self.blurs)
        return np.asarray(np.exp(np.log(spacings).mean(axis=0)) / math.sqrt(2 * math.pi * math.e))

    def apply(self, values: Floats) -> Floats:
        return np.asfortranarray((values - self.origin) / self.scale)


def not_heavy(weights: Floats) -> Floats:
    """With the few that are far above the others cut down."""
    return np.asarray(np.minimum(weights, 2 * np.sort(weights)[len(weights) * 19 // 20]))


def _sparsities(ordered: Floats, shares: Floats) -> Floats:
    """For each value, 1 / the density of the other values on its denser side."""
    count, reach, below = len(ordered), math.isqrt(len(ordered)), np.append(0, shares.cumsum())
    firsts, ends = ordered.searchsorted(ordered), ordered.searchsorted(ordered, "right")
    low, high = np.maximum(firsts - reach, 0), np.minimum(ends + reach, count)
    lengths = np.array([ordered - ordered[low], ordered[high - 1] - ordered])
    masses = np.array([below[firsts] - below[low], below[high] - below[ends]])
    sides = np.divide(lengths, masses, out=np.full_like(masses, np.inf), where=masses > 0)
    return np.asarray(sides.min(axis=0))


@dataclass(frozen=True)
class Points:
    """The leading rows of a pool.

    Attributes
    ----------
    weights : scaled to add up to the number of separate observations
    counts, least : what each row counts toward a cluster's size, and the smallest size
    """

    values: Floats
    weights: Floats
    counts: Floats
    least: float
    scaling: Scaling

    @classmethod
    def of(
        cls, plan: Plan, pool: Pool, cells: Floats, precision: Floats, fewest: int, unit_free: bool
    ) -> "Points":
        """`cells` are those rows in the columns to be searched. `fewest` is the default size."""
        given = pool.weights[: len(cells)].copy()
        given[: pool.strays] = np.maximum(given[: pool.strays], np.median(given))
        scaling, count = Scaling.of(cells, given, precision, unit_free), float(len(cells))
        # Copies of a row are no new evidence, unless the grid is so coarse that rows must repeat.
        if crowded := scaling.log_cells < np.log(10 * count):
            count = max(min(given.sum() / given.min(), SEARCHED_ROWS), count)
        weights = given * (count / given.sum())
        counts, least = (weights if crowded else np.ones(len(cells))), float(fewest)
        if plan.min_size or counts.sum() < fewest * (plan.wanted or 1):
            counts, least = given, plan.min_size or fewest
            if len(cells) < len(pool.values) or not pool.is_whole:
                least = max(least * given.sum() / plan.count, min(least, fewest))
        # Weights that add up to the limit must reach it in any order of adding.
        least = min(least, counts.sum() / (plan.wanted or 1)) * (1 - 1e-12)
        return cls(scaling.apply(cells), weights, counts, least, scaling)

    def lacking(self, labels: Indices, count: int) -> float:
        """The rows by which so many clusters fall short of the smallest size."""
        sizes = np.bincount(labels, self.counts, count)
        return round(float(np.maximum(self.least - sizes, 0).sum()), 6)


def topped_up(scores: Floats, counts: Floats, least: float) -> Indices | None:
    """Give each row to its best cluster. One that is then too small takes, and keeps, the rows
    that lose least by joining it. None if the rows do not suffice."""
    labels, best = scores.argmax(axis=0), scores.max(axis=0)
    free = np.ones(len(labels), bool)
    for _ in range(len(scores) + 1):
        sizes = np.bincount(labels, counts, len(scores))
        if sizes[small := sizes.argmin()] >= least:
            return np.asarray(labels)
        rows = np.flatnonzero(free)
        rows = rows[np.argsort(best[rows] - scores[small, rows], kind="stable")]
        rows = rows[: np.searchsorted(np.cumsum(counts[rows]), least) + 1]
        labels[rows], free[rows] = small, False
    return None
