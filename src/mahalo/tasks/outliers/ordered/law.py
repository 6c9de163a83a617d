"""The law of distances that were measured with their block of time held out."""

import math
from dataclasses import dataclass

import numpy as np

from mahalo.model.laws import CHI_SQUARED, Law
from mahalo.model.laws.base import Ranks
from mahalo.model.laws.fitted_tail import FittedTail
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats

# P-values under the last of these come from the fitted tail, and larger ones are ranks.
_SHARES = np.linspace(1, 0.1, 46)


@saved_as(
    "ranks and tail: law", quantiles="float[_]", tail="fitted_tail", shift="float", rank="int"
)
@dataclass(frozen=True, eq=False)
class RanksAndTail(Law):
    """`quantiles` of D² in `rank` dimensions describe the bulk, and the `tail` all beyond.

    A fitted tail is at its lightest that of χ² in 20 dimensions, and would explain the wider spread
    of fewer by a power law. Cube roots of χ² are nearly normal, so a `shift` of those makes any
    rank look like 20. Both parts are of the shifted distances.
    """

    quantiles: Floats
    tail: FittedTail
    shift: float
    rank: int

    @classmethod
    def of(cls, squared: Floats, rank: int, clean: bool) -> "RanksAndTail":
        roots = np.cbrt(np.minimum(squared, 1e280))
        shift = max(_evenness(20) / _evenness(rank) - 1, 0) * float(np.median(roots))
        shifted = (roots + shift) ** 3
        tail, quantiles = FittedTail.of(shifted, clean), np.quantile(shifted, 1 - _SHARES)
        # Scaled, so that the two parts meet.
        quantiles *= tail.fitted_radius(1 - _SHARES[-1:]) ** 2 / max(quantiles[-1], 1e-12)
        return cls(quantiles, tail, shift, rank)

    def p_value(self, squared: Floats, rank: Ranks) -> Floats:
        shifted = self._shifted(squared, rank)
        p_values: Floats = np.interp(shifted, self.quantiles, _SHARES)
        far = shifted > self.quantiles[-1]
        p_values[far] = self.tail.p_value(shifted[far], 1)
        # However abruptly the rows end, no tail is taken to be lighter than a Gaussian's.
        floors = CHI_SQUARED.p_value(squared[far], np.broadcast_to(rank, len(far))[far])
        p_values[far] = np.clip(floors, p_values[far], _SHARES[-1])
        return p_values

    def log_p_value(self, squared: Floats, rank: Ranks, p_values: Floats | None = None) -> Floats:
        logs = super().log_p_value(squared, rank, p_values)
        far = logs < -600
        logs[far] = self.tail.log_p_value(self._shifted(squared, rank)[far], 1)
        return logs

    def radius(self, mass: Floats, rank: float) -> Floats:
        far = mass > 1 - _SHARES[-1]
        near = np.interp(mass, 1 - _SHARES, self.quantiles)
        shifted = np.where(far, self.tail.radius(mass, 1) ** 2, near)
        radii = np.maximum(np.cbrt(shifted) - self.shift, 0) ** 1.5
        return np.asarray(np.maximum(radii, far * CHI_SQUARED.radius(mass, rank)))

    def _shifted(self, squared: Floats, rank: Ranks) -> Floats:
        return np.asarray((np.cbrt(completed(squared, rank, self.rank)) + self.shift) ** 3)


def _evenness(rank: int) -> float:
    """The mean of the cube root of χ², in standard deviations (Wilson and Hilferty)."""
    variance = 2 / (9 * max(rank, 1))
    return (1 - variance) / math.sqrt(variance)


def completed(squared: Floats, observed: Ranks, rank: int) -> Floats:
    """D² as it would be on average, had the row's missing cells been observed."""
    return squared + (rank - observed)
