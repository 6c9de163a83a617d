"""What every law of distances can do."""

import functools
import math
from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np

from mahalo.rows.arrays import Array, Floats

LOG_TWO_PI = math.log(2 * math.pi)

# The dimensions that rows were measured in: one number, or one for each row.
Ranks: TypeAlias = float | Floats

# For many rows, ln p is interpolated in D, which is far quicker and keeps about nine digits.
_FEWEST_INTERPOLATED = 8192
REACH, _STEPS = 6, 256
_SMALLEST_P = 1e-280


class Law(ABC):
    """The distribution of a clean row's squared distance, in any number of dimensions."""

    @abstractmethod
    def p_value(self, squared: Floats, rank: Ranks) -> Floats:
        """The chance of a squared distance at least this large."""

    def log_p_value(self, squared: Floats, rank: Ranks, p_values: Floats | None = None) -> Floats:
        """Its logarithm, which is finite for any finite distance. Pass `p_values` if known."""
        return np.log(self.p_value(squared, rank) if p_values is None else p_values)

    @abstractmethod
    def radius(self, mass: Floats, rank: float) -> Floats:
        """The distance within which this probability lies."""

    def log_density(self, squared: Array, rank: Ranks, plus: Ranks) -> Array:
        """That of whitened rows, plus a constant, written over their `squared` lengths.

        Unless a law says otherwise, the rows are Gaussian.
        """
        squared *= -0.5
        squared += plus - 0.5 * rank * LOG_TWO_PI
        return squared

    def pull(self, squared: Floats, rank: Ranks) -> Floats | float:
        """Each row's weight in the most likely mean and covariance."""
        return 1.0


class FormulaLaw(Law):
    """A law whose tail is a special function. It must be hashable, as its tables are cached."""

    @abstractmethod
    def tail(self, squared: Floats, rank: Ranks) -> Floats:
        """The exact p-value."""

    @abstractmethod
    def log_far_tail(self, squared: Floats, rank: Floats) -> Floats:
        """The logarithm of `tail`, for rows so far out that it underflows."""

    def is_smooth(self, rank: float) -> bool:
        """Whether ln p bends gently within `REACH` of the usual distance."""
        return True

    def p_value(self, squared: Floats, rank: Ranks) -> Floats:
        usual = float(np.max(rank, initial=0)) if len(squared) >= _FEWEST_INTERPOLATED else 0
        if not usual or not self.is_smooth(usual):
            return self.tail(squared, rank)
        first, cubics = _table(self, usual)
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
        values[others] = self.tail(squared[others], np.broadcast_to(rank, len(squared))[others])
        return values

    def log_p_value(self, squared: Floats, rank: Ranks, p_values: Floats | None = None) -> Floats:
        p_values = self.p_value(squared, rank) if p_values is None else p_values
        if not len(far := (p_values < _SMALLEST_P).ravel().nonzero()[0]):
            return np.log(p_values)
        with np.errstate(divide="ignore"):
            logs: Floats = np.log(p_values)
        far = far[squared[far] < np.inf]
        logs[far] = self.log_far_tail(squared[far], np.broadcast_to(rank, len(squared))[far])
        return logs


@functools.lru_cache(maxsize=64)
def _table(law: FormulaLaw, rank: float) -> tuple[int, Floats]:
    """The first step of D that is covered, and the coefficients of a cubic for each step."""
    middle = int(math.sqrt(rank) * _STEPS)
    steps = np.arange(max(middle - REACH * _STEPS, 0), middle + REACH * _STEPS)
    logs = np.log(law.tail((steps / _STEPS) ** 2, rank))
    to_cubic = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0]))
    return int(steps[1]), to_cubic @ np.lib.stride_tricks.sliding_window_view(logs, 4).T
