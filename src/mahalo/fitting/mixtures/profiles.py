"""How centred rows look along a column or their longest axis, where skew and groups show first."""

import math

import numpy as np

from mahalo.rows.arrays import Floats
from mahalo.sketch.profile import FEW_VALUES

_WIDEST_EXACT_AXIS, _POWER_STEPS = 64, 16
# The exponential of a standard Gaussian's entropy.
_GAUSSIAN_WIDTH = math.sqrt(2 * math.pi * math.e)
# Chance and mild skew raise a single hump's deviation up to so many times the Gaussian's.
_ONE_HUMP = 1.2


def longest_axis(centred: Floats) -> Floats:
    if centred.shape[1] <= _WIDEST_EXACT_AXIS:
        return np.linalg.eigh(centred.T @ centred)[1][:, -1]
    axis = centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(_POWER_STEPS):
        axis = centred @ (axis / np.abs(axis).max()) @ centred
    return np.asarray(axis)


def lumpiness(columns: Floats) -> Floats:
    """Each column's variance over that of a Gaussian of the same entropy (Vasicek, 1976).

    It is 1 for one hump, and grows as several move apart. Tied values count once, or each would be
    a hump.
    """
    ratios = np.ones(columns.shape[1])
    for index, column in enumerate(columns.T):
        if len(values := np.unique(column.round(9))) > FEW_VALUES:
            reach = math.isqrt(len(values))
            spacings = (values[reach:] - values[:-reach]) * len(values) / reach
            ratios[index] = values.std() * _GAUSSIAN_WIDTH / np.exp(np.log(spacings).mean())
    return np.maximum(ratios / _ONE_HUMP, 1) ** 2
