"""How finely a model may resolve each column, so that a distance means something."""

import numpy as np

from mahalo.rows.arrays import Floats, Mask
from mahalo.sketch.curves import Curves
from mahalo.sketch.profile import Profile

# A leap is this many times the median one, as such values spread as widely as they lie from 0.
_LEAP = 2


def lone_columns(profile: Profile, count: int) -> Mask:
    """Those in which one of so many rows alone differs from a constant."""
    rows = count * (1 - profile.missing)
    return np.asarray(
        (profile.levels == 2) & (profile.deviations**2 * rows < 1.5 * profile.steps**2)
    )


def grains(cells: Floats, profile: Profile, curves: Curves | None) -> Floats:
    """Each column's step, its leap from a value that most rows have, or the bend of a curve that
    ties it to another: whichever is most.

    A value that stands alone is a typo and no step, so it lies as far out as it would in a plain
    fit or, if it is wild, in units of the constant.
    """
    steps = np.maximum(profile.steps, _leaps(cells, profile))
    steps = np.where(lone_columns(profile, len(cells)), 12**0.5 * profile.deviations, steps)
    steps = np.where(steps > 0, steps, np.abs(profile.centre))
    return np.maximum(steps, curves.bends(len(steps))) if curves else steps


def _leaps(cells: Floats, profile: Profile) -> Floats:
    """A column that is mostly one value, such as rain that is mostly 0, is first of all a yes or a
    no. So its other values lie no farther out than a yes does, if they are of the usual size."""
    leaps, middles = np.zeros(cells.shape[1]), profile.quantiles[50]
    shares = (profile.quantiles == middles).mean(axis=0)
    for column in np.flatnonzero((shares > 0.5) & (profile.levels > 2)):
        own, (low, high) = cells[:, column], profile.fences[:, column]
        others = own[(own != middles[column]) & (own >= low) & (own <= high)] - middles[column]
        if len(others):
            leaps[column] = (2 * shares[column] - 1) * _LEAP * np.median(np.abs(others))
    return leaps
