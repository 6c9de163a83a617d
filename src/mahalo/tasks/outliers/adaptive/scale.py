"""Standardise a sample's columns, so that neither units nor a few wild values play any part."""

from dataclasses import dataclass

import numpy as np

from mahalo.model.warps import Warps
from mahalo.rows import Table
from mahalo.rows.arrays import Floats

# The least variance of a component, as a part of its column's.
RIDGE = 1e-8
_FARTHEST = 1e12
_LEAST_BEND = 1e-3


@dataclass(frozen=True)
class Scale:
    """From `low` to `high` is each column's usual range. The rest is of the warped columns."""

    low: Floats
    high: Floats
    warps: Warps | None
    centre: Floats
    deviations: Floats

    @classmethod
    def of(cls, values: Floats, warp: bool = False) -> "Scale":
        """The usual range is from the 1st to the 99th percentile, or all of it if those tie."""
        ordered, last = np.sort(values, axis=0), np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
        skip = np.minimum(last // 100 + 1, last // 2)
        ends = np.take_along_axis(ordered, np.array([skip, last - skip, 0 * last, last]), axis=0)
        low, high = np.nan_to_num(np.where(ends[1] > ends[0], ends[:2], ends[2:]))
        usual = np.clip(values, low, high)
        warps = _mean_to_middle(low, high, usual) if warp else None
        usual = warps.apply(Table(usual)).values if warps else usual
        centre = low + _mean(usual - low)
        # A column that is constant here may vary in other rows, which must then seem far.
        least = np.where(low != 0, np.abs(low), 1.0) / _FARTHEST
        deviations = np.where(high > low, np.sqrt(_mean((usual - centre) ** 2)), least)
        return cls(low, high, warps, centre, deviations)

    def __call__(self, values: Floats) -> Floats:
        warped = self.warps.apply(Table(values)).values if self.warps else values
        standard = np.subtract(warped, self.centre, order="F")
        standard /= self.deviations
        return np.clip(standard, -_FARTHEST, _FARTHEST, out=standard)

    def tamed(self, values: Floats) -> Floats:
        """Standardised rows with no wild or missing cell, to make starts from."""
        return np.nan_to_num(self(np.clip(values, self.low, self.high)), copy=False)

    def log_jacobian(self, values: Floats) -> float:
        """Summed over all observed cells."""
        bent = float(self.warps.log_jacobians(Table(values)).sum()) if self.warps else 0.0
        return bent - float((~np.isnan(values)).sum(axis=0) @ np.log(self.deviations))


def steps(values: Floats) -> Floats:
    """The usual distance between each column's neighbouring values."""
    ordered = np.sort(values.T, axis=1)
    gaps = np.diff(ordered, axis=1)
    gaps = np.sort(np.where(gaps > 0, gaps, np.inf), axis=1)
    count, columns = np.isfinite(gaps).sum(axis=1), np.arange(len(gaps))
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 1)
    # One value that stands alone against a constant is a typo, and no step.
    alone = (ordered[:, 0] != ordered[:, 1]) | (
        ordered[columns, last - 1] != ordered[columns, last]
    )
    return np.where(count > alone, gaps[columns, np.maximum(count - 1, 0) // 2], 0.0)


def rounding_floor(points: Floats) -> Floats:
    """The variance that rounding to its step adds to each standardised column."""
    return steps(points) ** 2 / 12 + RIDGE


def _mean(values: Floats) -> Floats:
    observed = ~np.isnan(values)
    return np.asarray(values.sum(axis=0, where=observed) / np.maximum(observed.sum(axis=0), 1))


def _mean_to_middle(low: Floats, high: Floats, usual: Floats) -> Warps | None:
    """The warps that send each column's mean to the middle of its usual range.

    They are gentler than those of least cost, and rank errors better on real tables.
    """
    width = np.where(high > low, high - low, np.inf)
    means = np.clip(_mean((usual - low) / width), 0.1, 0.9)
    bends = (1 - 2 * means) / means**2
    if not len(columns := np.flatnonzero((np.abs(bends) > _LEAST_BEND) & (high > low))):
        return None
    low, high, width, bends = low[columns], high[columns], width[columns], bends[columns]
    pole, near = low - width / bends, np.where(bends > 0, low, high)
    # The logarithm runs on for one more range on the long tail's side.
    ends = low - width * (bends < 0), high + width * (bends > 0)
    return Warps(columns, pole, *ends, near - pole, low + width * means[columns])
