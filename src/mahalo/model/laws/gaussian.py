"""The laws of Gaussian rows: with known parameters, and with a mean and covariance from data."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from mahalo.model.laws.base import REACH, FormulaLaw, Ranks
from mahalo.model.laws.tails import log_lower_beta, log_upper_gamma
from mahalo.persistence import saved_as
from mahalo.rows.arrays import EPSILON, Floats


@saved_as("chi-squared: law")
@dataclass(frozen=True)
class ChiSquared(FormulaLaw):
    """With known parameters, D² ~ χ²(r)."""

    def tail(self, squared: Floats, rank: Ranks) -> Floats:
        return np.asarray(scipy.special.chdtrc(rank, squared))

    def log_far_tail(self, squared: Floats, rank: Floats) -> Floats:
        return log_upper_gamma(rank / 2, squared / 2)

    def radius(self, mass: Floats, rank: float) -> Floats:
        return np.asarray(np.sqrt(2 * scipy.special.gammaincinv(rank / 2, mass)))


CHI_SQUARED = ChiSquared()


@dataclass(frozen=True)
class FittedRow(FormulaLaw):
    """For one of the n = `count` fitted rows, D² / (n - 1) ~ Beta(r/2, (n - r - 1)/2).

    That is with divisor n. The distances here are by the covariance of divisor n - `ddof`.
    """

    count: float
    ddof: float = 0.0

    def tail(self, squared: Floats, rank: Ranks) -> Floats:
        rest = np.maximum(self._rest(squared), 0.0)
        return np.asarray(scipy.special.betainc((self.count - rank - 1) / 2, rank / 2, rest))

    def log_far_tail(self, squared: Floats, rank: Floats) -> Floats:
        rest = np.maximum(self._rest(squared), EPSILON)
        return log_lower_beta((self.count - rank - 1) / 2, rank / 2, rest)

    def is_smooth(self, rank: float) -> bool:
        # With few rows in the fit, the law bends sharply near the farthest distance possible.
        return self.count > 4 * (math.sqrt(rank) + REACH) ** 2

    def radius(self, mass: Floats, rank: float) -> Floats:
        share = scipy.special.betaincinv(rank / 2, (self.count - rank - 1) / 2, mass)
        return np.asarray(np.sqrt(share * self._farthest))

    def left_out(self, squared: Floats) -> Floats:
        """The squared distance that each row would have from a fit without it."""
        with np.errstate(divide="ignore"):
            return squared * self.count / (self.count - 1) / np.maximum(self._rest(squared), 0.0)

    @property
    def _farthest(self) -> float:
        return (self.count - 1) * (self.count - self.ddof) / self.count

    def _rest(self, squared: Floats) -> Floats:
        return 1 - squared / self._farthest


@saved_as("new row: law", freedom="float", scale="float")
@dataclass(frozen=True)
class NewRow(FormulaLaw):
    """For a row outside the fit, Hotelling's law: D² (f - r + 1) / (r s) ~ F(r, f - r + 1).

    The covariance has f = `freedom` degrees of freedom. s = `scale` is its divisor times
    1 + 1/n, for a mean of n rows.
    """

    freedom: float
    scale: float

    @classmethod
    def of(cls, count: float, ddof: float = 0.0) -> "NewRow":
        """For the mean and covariance of `count` rows, with divisor count - ddof."""
        return cls(count - 1, (count - ddof) * (count + 1) / count)

    def tail(self, squared: Floats, rank: Ranks) -> Floats:
        rest = self.scale / (self.scale + squared)
        return np.asarray(scipy.special.betainc((self.freedom - rank + 1) / 2, rank / 2, rest))

    def log_far_tail(self, squared: Floats, rank: Floats) -> Floats:
        rest = self.scale / (self.scale + squared)
        return log_lower_beta((self.freedom - rank + 1) / 2, rank / 2, rest)

    def radius(self, mass: Floats, rank: float) -> Floats:
        share = scipy.special.betaincinv(rank / 2, (self.freedom - rank + 1) / 2, mass)
        return np.asarray(np.sqrt(self.scale * share / (1 - share)))
