"""The law that a series had in format 2, kept so that such models answer as they did."""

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
        return np.asarray((np.cbrt(squared + (self.rank - rank)) + self.shift) ** 3)
