"""The law of a new row from a class whose mean and covariance were estimated."""

import math
from dataclasses import dataclass

import numpy as np

from mahalo.model.laws.base import Ranks
from mahalo.model.laws.student import Student
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Array, Floats


@saved_as("predictive: law", freedom="float", inflation="float")
@dataclass(frozen=True)
class Predictive(Student):
    """Student's law, with a scale matrix that is `inflation` times the one that measures D.

    Classes of different sizes can so share one covariance.
    """

    inflation: float

    def tail(self, squared: Floats, rank: Ranks) -> Floats:
        return super().tail(squared / self.inflation, rank)

    def log_far_tail(self, squared: Floats, rank: Floats) -> Floats:
        return super().log_far_tail(squared / self.inflation, rank)

    def radius(self, mass: Floats, rank: float) -> Floats:
        return np.asarray(super().radius(mass, rank) * math.sqrt(self.inflation))

    def log_density(self, squared: Array, rank: Ranks, plus: Ranks) -> Array:
        squared /= self.inflation
        return super().log_density(squared, rank, plus - rank / 2 * math.log(self.inflation))

    def pull(self, squared: Floats, rank: Ranks) -> Floats:
        return super().pull(squared / self.inflation, rank)
