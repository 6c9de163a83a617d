"""The law of distances that were measured with their block of time held out."""

from dataclasses import dataclass

import numpy as np

from mahalo.model.laws import Law
from mahalo.model.laws.base import Ranks
from mahalo.model.laws.fitted_tail import FittedTail
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats

# P-values under the last of these come from the fitted tail, and larger ones are ranks.
_SHARES = np.linspace(1, 0.1, 46)


@saved_as("ranks and tail")
@dataclass(frozen=True, eq=False)
class RanksAndTail(Law):
    """`quantiles` of D² in `rank` dimensions describe the bulk, and the `tail` all beyond."""

    quantiles: Floats
    tail: FittedTail
    rank: int

    @classmethod
    def of(cls, squared: Floats, rank: int, clean: bool) -> "RanksAndTail":
        tail = FittedTail.of(squared, clean)
        quantiles = np.quantile(np.minimum(squared, 1e280), 1 - _SHARES)
        # Scaled, so that the two parts meet.
        quantiles *= tail.radius(1 - _SHARES[-1:], rank) ** 2 / max(quantiles[-1], 1e-12)
        return cls(quantiles, tail, rank)

    def p_value(self, squared: Floats, rank: Ranks) -> Floats:
        squared = completed(squared, rank, self.rank)
        p_values: Floats = np.interp(squared, self.quantiles, _SHARES)
        far = squared > self.quantiles[-1]
        p_values[far] = self.tail.p_value(squared[far], self.rank)
        return p_values

    def log_p_value(self, squared: Floats, rank: Ranks, p_values: Floats | None = None) -> Floats:
        logs = super().log_p_value(squared, rank, p_values)
        far = logs < -600
        logs[far] = self.tail.log_p_value(completed(squared, rank, self.rank)[far], self.rank)
        return logs

    def radius(self, mass: Floats, rank: float) -> Floats:
        near = np.sqrt(np.interp(mass, 1 - _SHARES, self.quantiles))
        return np.where(mass > 1 - _SHARES[-1], self.tail.radius(mass, self.rank), near)


def completed(squared: Floats, observed: Ranks, rank: int) -> Floats:
    """D² as it would be on average, had the row's missing cells been observed."""
    return squared + (rank - observed)
