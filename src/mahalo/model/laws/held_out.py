"""A law that assumes no distribution: a row's rank among distances of rows that were held out."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from mahalo.model.laws.base import Law, Ranks
from mahalo.model.laws.gaussian import FittedRow
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats


@saved_as("held out: law", reference="float[_]", rank="int")
@dataclass(frozen=True, eq=False)
class HeldOut(Law):
    """`reference` holds squared distances in `rank` dimensions, ascending.

    A row that is `among` them already is not counted a second time. If it took part in a `fit`,
    its distance is first taken from that fit without it.
    """

    reference: Floats
    rank: int
    _: KW_ONLY
    among: bool = False
    fit: FittedRow | None = None

    def p_value(self, squared: Floats, rank: Ranks) -> Floats:
        squared = self.fit.left_out(squared) if self.fit else squared
        # Slightly less, so that rounding cannot make a row miss its own entry.
        scaled = squared * (self.rank / np.maximum(rank, 1) * (1 - 1e-6))
        beyond = len(self.reference) - np.searchsorted(self.reference, scaled)
        own = 0 if self.among else 1
        return np.asarray(np.maximum(beyond + own, 1) / (len(self.reference) + own))

    def radius(self, mass: Floats, rank: float) -> Floats:
        quantiles = np.quantile(self.reference, mass, method="inverted_cdf")
        return np.asarray(np.sqrt(quantiles * rank / self.rank))
