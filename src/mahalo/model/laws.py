"""How large a squared distance gets by chance, when the rows are Gaussian.

`squared` is always measured with the covariance of divisor n, fitted to `count` rows.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy

from mahalo.rows.arrays import Floats

Law: TypeAlias = Callable[[Floats, Any, Any], Floats]

# For many rows, ln p is interpolated in D, which is far quicker and keeps about nine digits.
_FEWEST_INTERPOLATED = 8192
_REACH, _STEPS = 6, 256


def fitted_row_p_values(squared: Floats, rank: Any, count: float) -> Floats:
    """For a row that took part in the fit: D² / (n - 1) ~ Beta(r/2, (n - r - 1)/2)."""
    return _evaluate(_fitted, squared, rank, count)


def new_row_p_values(squared: Floats, rank: Any, count: float | None) -> Floats:
    """For any other row: D² (n - r) / (r (n + 1)) ~ F(r, n - r), or χ² with known parameters."""
    return _evaluate(_new, squared, rank, count)


def _fitted(squared: Floats, rank: Any, count: float) -> Floats:
    rest = np.clip(1 - squared / (count - 1), 0.0, 1.0)
    return np.asarray(scipy.special.betainc((count - rank - 1) / 2, rank / 2, rest))


def _new(squared: Floats, rank: Any, count: float | None) -> Floats:
    if count is None or count <= np.max(rank, initial=0):
        return np.asarray(scipy.special.chdtrc(rank, squared))
    rest = (count + 1) / (count + 1 + squared)
    return np.asarray(scipy.special.betainc((count - rank) / 2, rank / 2, rest))


def _evaluate(law: Law, squared: Floats, rank: Any, count: float | None) -> Floats:
    usual = float(np.max(rank, initial=0))
    # With few rows in the fit, the law bends sharply near the farthest distance possible.
    smooth = usual and (count is None or count > 4 * (math.sqrt(usual) + _REACH) ** 2)
    if len(squared) < _FEWEST_INTERPOLATED or not smooth:
        return law(squared, rank, count)
    first, cubics = _table(law, usual, count)
    places = np.sqrt(squared) * _STEPS - first
    others = np.flatnonzero(~((places >= 0) & (places < cubics.shape[1]) & (rank == usual)))
    places[others] = 0.0
    pieces = places.astype(np.intp)
    places -= pieces
    logs = cubics[0].take(pieces)
    for coefficients in cubics[1:]:
        logs *= places
        logs += coefficients.take(pieces)
    values: Floats = np.exp(np.minimum(logs, 0.0))
    values[others] = law(squared[others], np.broadcast_to(rank, len(squared))[others], count)
    return values


@functools.lru_cache(maxsize=64)
def _table(law: Law, rank: float, count: float | None) -> tuple[int, Floats]:
    """The first step of D that is covered, and the coefficients of a cubic for each step."""
    middle = int(math.sqrt(rank) * _STEPS)
    steps = np.arange(max(middle - _REACH * _STEPS, 0), middle + _REACH * _STEPS)
    logs = np.log(law((steps / _STEPS) ** 2, rank, count))
    to_cubic = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0]))
    return int(steps[1]), to_cubic @ np.lib.stride_tricks.sliding_window_view(logs, 4).T
