"""Logarithms of the incomplete gamma and beta functions, where the functions underflow.

Both are continued fractions (DLMF 8.9.2 and 8.17.22), which so far out settle in a few terms.
"""

import numpy as np
import scipy

from mahalo.rows.arrays import Floats

_TERMS = 12


def log_upper_gamma(a: Floats, x: Floats) -> Floats:
    """ln Q(a, x), for x well above a."""
    rest = np.zeros_like(x)
    for m in range(_TERMS, 0, -1):
        rest = (m - a) / (1 + m / (x + rest))
    return np.asarray(a * np.log(x) - x - scipy.special.gammaln(a) - np.log(x + rest))


def log_lower_beta(a: Floats, b: Floats, x: Floats) -> Floats:
    """ln I_x(a, b), for x well below a / (a + b)."""
    rest = np.zeros_like(x)
    for m in range(_TERMS, -1, -1):
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        rest = odd / (1 + even / (1 + rest))
    front = a * np.log(x) + b * np.log1p(-x) - np.log(a) - scipy.special.betaln(a, b)
    return np.asarray(front - np.log1p(rest))
