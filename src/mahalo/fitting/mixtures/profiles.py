"""How centred rows look along a column or their longest axis, where skew and groups show first."""

import math

import numpy as np

from mahalo.rows.arrays import Floats
from mahalo.sketch.profile import FEW_VALUES

_WIDEST_EXACT_AXIS, _POWER_STEPS = 64, 16
# Chance alone leaves valleys that widen a single hump by up to this factor.
_ONE_HUMP = 1.8


def longest_axis(centred: Floats) -> Floats:
    if centred.shape[1] <= _WIDEST_EXACT_AXIS:
        return np.linalg.eigh(centred.T @ centred)[1][:, -1]
    axis = centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(_POWER_STEPS):
        axis = centred @ (axis / np.abs(axis).max()) @ centred
    return np.asarray(axis)


def lumpiness(columns: Floats) -> Floats:
    """Each column's variance, over what it would be if the valleys between its humps were closed.

    That is 1 for one hump, however skewed. Tied values count once, or each would be a hump.
    """
    ratios = np.ones(columns.shape[1])
    for index, column in enumerate(columns.T):
        if len(values := np.unique(column[~np.isnan(column)].round(9))) > FEW_VALUES:
            reach = math.isqrt(len(values))
            spacings = values[reach:] - values[:-reach]
            # In a single hump, the spacings only grow toward either end.
            lowest = np.minimum.accumulate
            closed = np.maximum(lowest(spacings), lowest(spacings[::-1])[::-1])
            ratios[index] = spacings.cumsum().std() / closed.cumsum().std()
    return np.maximum(ratios / _ONE_HUMP, 1) ** 2
