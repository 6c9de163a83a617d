"""The rows that the search sees: each distinct row of the sample once, and their resolution."""

from dataclasses import dataclass

import numpy as np

from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.sampling import Sample


@dataclass(frozen=True)
class Pool:
    """Distinct rows, in an order that depends on neither the input's order nor its units.

    Attributes
    ----------
    weights : the total weight of each row's copies
    evidence : how much of that weight counts as separate observations
    inverse : for each row of the sample, its place here
    centre, scale : a typical value and deviation of each column, which no outlier moves
    floor : the least variance of a cluster in each column
    """

    values: Floats
    weights: Floats
    evidence: Floats
    inverse: Indices
    centre: Floats
    scale: Floats
    floor: Floats

    @classmethod
    def of(cls, sample: Sample, columns: Indices, deviations: Floats, rounding: Floats) -> "Pool":
        """`deviations` and `rounding` are those of these `columns` in all rows."""
        values = sample.values[:, columns]
        values, inverse = _distinct(values, np.where(deviations > 0, deviations, 1.0))
        weights = np.bincount(inverse, sample.weights).astype(float)
        ordered = np.sort(values.T, axis=1)
        steps, levels = np.transpose(list(map(_resolution, ordered, deviations, rounding)))
        low, centre, high = ordered[
            :, [len(values) // 10, len(values) // 2, -1 - len(values) // 10]
        ].T
        # Copies of a row say nothing of a cluster's shape, unless a coarse grid forces them.
        per_cell = weights.sum() * np.exp(-np.log(levels).sum())
        evidence = np.minimum(weights, max(per_cell, 1.0))
        scale = np.maximum(high - low, steps) / 2.5
        # Rounding alone can give this variance, to rows that straddle two steps.
        floor = steps**2 / 4
        return cls(values, weights, evidence, inverse, centre, scale, floor)


def _distinct(values: Floats, deviations: Floats) -> tuple[Floats, Indices]:
    direction = np.random.default_rng(0).uniform(1, 2, len(deviations)) / deviations
    few = np.sort(values[:255], axis=0)
    order = np.argsort(((values - few[len(few) // 2]) * direction).sum(axis=1))
    ordered = values[order]
    new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    inverse = np.empty(len(values), np.intp)
    inverse[order] = np.cumsum(new) - 1
    return ordered[new], inverse


def _resolution(ordered: Floats, deviation: float, rounding: float) -> tuple[float, int]:
    """A column's step, and how many values it takes.

    With no ties the step is the smallest gap. The more there are, the nearer it is to the median
    gap, so that a few values off the grid, such as an imputed mean, do not hide the grid.
    """
    gaps = np.diff(ordered)
    gaps = gaps[gaps > 2 * rounding]
    if not len(gaps):
        return max(deviation, 4 * rounding), 1
    rank = (len(gaps) * (len(ordered) - len(gaps) - 1)) // (2 * len(ordered))
    return max(float(np.partition(gaps, rank)[rank]), 4 * rounding), len(gaps) + 1
