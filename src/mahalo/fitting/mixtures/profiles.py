"""How centred rows look along a column or their longest axis, where skew and groups show first."""

import math

import numpy as np

from mahalo.rows.arrays import Floats
from mahalo.sketch.profile import FEW_VALUES

_WIDEST_EXACT_AXIS, _POWER_STEPS = 64, 16
# The exponential of a standard Gaussian's entropy.
_GAUSSIAN_WIDTH = math.sqrt(2 * math.pi * math.e)


def longest_axis(centred: Floats) -> Floats:
    if centred.shape[1] <= _WIDEST_EXACT_AXIS:
        return np.linalg.eigh(centred.T @ centred)[1][:, -1]
    axis = centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(_POWER_STEPS):
        axis = centred @ (axis / np.abs(axis).max()) @ centred
    return np.asarray(axis)


def lumpiness(columns: Floats) -> Floats:
    """Each column's deviation over that of a Gaussian of the same entropy (Vasicek, 1976).

    That is about 1 for one hump, and grows as several move apart. Tied values count once, or each
    would be a hump.
    """
    ratios = np.ones(columns.shape[1])
    for index, column in enumerate(columns.T):
        if len(values := np.unique(column.round(9))) > FEW_VALUES:
            reach = math.isqrt(len(values))
            spacings = (values[reach:] - values[:-reach]) * len(values) / reach
            ratios[index] = values.std() * _GAUSSIAN_WIDTH / np.exp(np.log(spacings).mean())
    return ratios


def columns_look_gaussian(centred: Floats, level: float) -> bool:
    """A test of all the columns of 8 or more rows. Gaussian ones fail it with about this chance."""
    # The tail of χ²(2) is exp(-x / 2).
    return bool(np.exp(-shape_statistics(centred).max() / 2) > level / centred.shape[1])


def shape_statistics(centred: Floats) -> Floats:
    """D'Agostino and Pearson's K² of each column, which is χ²(2) if that is Gaussian.

    It joins D'Agostino's test of skewness (1970) and Anscombe and Glynn's of kurtosis (1983).
    """
    n, squares = len(centred), centred * centred
    variances = squares.mean(axis=0)
    skew = (squares * centred).mean(axis=0) / variances**1.5
    kurtosis = (squares * squares).mean(axis=0) / variances**2

    peak = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    shape = (2 * (peak - 1)) ** 0.5 - 1
    skew *= ((n + 1) * (n + 3) / (6 * (n - 2)) * (shape - 1) / 2) ** 0.5
    first = np.arcsinh(skew) / np.sqrt(np.log(shape) / 2)

    kurtosis -= 3 * (n - 1) / (n + 1)
    kurtosis /= (24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))) ** 0.5
    lean = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9))
    lean *= (6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3))) ** 0.5
    freedom = 6 + 8 / lean * (2 / lean + (1 + 4 / lean**2) ** 0.5)
    root = np.cbrt((1 - 2 / freedom) / (1 + kurtosis * (2 / (freedom - 4)) ** 0.5))
    second = (1 - 2 / (9 * freedom) - root) / (2 / (9 * freedom)) ** 0.5
    return np.asarray(first**2 + second**2)
