"""Heavy tails: the law of rows from a multivariate Student distribution."""

import math
from dataclasses import dataclass

import numpy as np
import scipy

from mahalo.model.laws.base import FormulaLaw, Ranks
from mahalo.model.laws.tails import log_lower_beta
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Array, Floats, namespace


@saved_as("student: law", freedom="float")
@dataclass(frozen=True)
class Student(FormulaLaw):
    """With ν = `freedom`, the density falls as (1 + D²/ν)^(-(ν + r)/2), and D²/r ~ F(r, ν).

    The matrix that D is measured by is the scale matrix. The covariance is ν / (ν - 2) times it.
    """

    freedom: float

    def tail(self, squared: Floats, rank: Ranks) -> Floats:
        rest = self.freedom / (self.freedom + squared)
        return np.asarray(scipy.special.betainc(self.freedom / 2, rank / 2, rest))

    def log_far_tail(self, squared: Floats, rank: Floats) -> Floats:
        rest = self.freedom / (self.freedom + squared)
        return log_lower_beta(np.full_like(rank, self.freedom / 2), rank / 2, rest)

    def radius(self, mass: Floats, rank: float) -> Floats:
        return np.asarray(np.sqrt(rank * scipy.special.fdtri(rank, self.freedom, mass)))

    def log_density(self, squared: Array, rank: Ranks, plus: Ranks) -> Array:
        power, xp = (self.freedom + rank) / 2, namespace(squared)
        gamma = math.lgamma(power) if isinstance(power, float) else scipy.special.gammaln(power)
        constant = gamma - math.lgamma(self.freedom / 2) - rank / 2 * math.log(math.pi)
        squared += self.freedom
        squared[...] = xp.log(squared)
        squared *= -power
        squared += plus + constant + self.freedom / 2 * math.log(self.freedom)
        return squared

    def pull(self, squared: Floats, rank: Ranks) -> Floats:
        return (self.freedom + rank) / (self.freedom + squared)
