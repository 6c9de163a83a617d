"""How unusually small the cells of positive columns are.

A value that is 100 times too small can lie near the other values, though its logarithm does not.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from mahalo.model.laws import Student
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask, any_in_row
from mahalo.sketch.profile import Profile

# The law of a logarithm's distance below the median. It lies between those of log-normal and of
# exponential values.
_LAW = Student(10.0)
# Nearer than this, which is the first percentile, a logarithm says nothing new.
USUAL_SQUARE = 5.4
# A value counts as no smaller than this part of the first percentile, so that 0 has a logarithm.
_LEAST = 0.01
# A value is not far too small unless it is several times too small.
_LEAST_SPREAD = 0.35
# Where 0 lies more deviations than this from the median, the values show all by themselves.
_MOST_DEVIATIONS = 8


@saved_as(
    "near zero: near_zero[d]",
    columns="index[d][c]",
    middles="float[c]",
    spreads="float[c]",
    least="float[c]",
)
@dataclass(frozen=True, eq=False)
class NearZero:
    """For some `columns` of one sign: their medians, the deviations of the logarithms on the side
    of 0, and the `least` part of its median that a value counts as. Cells are on the host."""

    columns: Indices
    middles: Floats
    spreads: Floats
    least: Floats

    @classmethod
    def of(cls, cells: Floats, profile: Profile, share: float) -> "NearZero | None":
        """The spreads are measured down to the `share` of the values that errors may fill."""
        middles, counts = profile.quantiles[50], (~np.isnan(cells)).sum(axis=0)
        near = np.flatnonzero(np.abs(middles) < _MOST_DEVIATIONS * profile.deviations)
        near = near[(middles[near] != 0) & (counts[near] > 4)]
        ratios, counts = np.sort(cells[:, near] / middles[near], axis=0), counts[near]
        places = np.maximum(share * counts, 1).astype(np.intp)
        low, steps = (
            ratios[places, np.arange(len(near))],
            profile.steps[near] / np.abs(middles[near]),
        )
        # Where 0 comes twice, it is one of the column's values, or else a code.
        if not (usable := (ratios[1] > 0) & (low > steps) & (low < 1)).any():
            return None
        spreads = np.log(low[usable]) / scipy.special.ndtri((places + 1) / (counts + 1))[usable]
        spreads = np.maximum(spreads, _LEAST_SPREAD)
        least = np.maximum(_LEAST * np.exp(-spreads * USUAL_SQUARE**0.5), steps[usable] / 2)
        return cls(near[usable], middles[near[usable]], spreads, least)

    def squares(self, cells: Floats) -> Floats:
        """For each cell of the `columns`, its squared deviations below the median; 0 if above."""
        ratios = np.fmin(np.maximum(cells[:, self.columns] / self.middles, self.least), 1.0)
        return np.asarray((np.log(ratios) / self.spreads) ** 2)

    def log_factors(self, cells: Floats) -> Floats:
        """What each such cell's smallness takes from the logarithm of a density that misses it."""
        squares = np.maximum(self.squares(cells), USUAL_SQUARE)
        narrowing = self.spreads * (np.sqrt(squares) - USUAL_SQUARE**0.5)
        usual = _LAW.log_density(np.array(USUAL_SQUARE), 1.0, 0.0)
        return np.asarray(np.minimum(_LAW.log_density(squares, 1.0, narrowing - usual), 0.0))

    def log_p_values(self, squares: Floats) -> Floats:
        """Of a row whose smallest cell has such a square."""
        return np.asarray(_LAW.log_p_value(squares, 1.0) + np.log(len(self.columns) / 2))

    def unusual(self, table: Table) -> Indices:
        """The rows that have a cell beyond twice the usual square. This takes no logarithm."""
        low, high = self._bounds
        cells = table.to_host()[:, : len(low)]
        found: Mask = any_in_row(cells < low if high is None else (cells < low) | (cells > high))
        return found.nonzero()[0]

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats | None]:
        ends = np.zeros(self.columns.max() + 1)
        ends[self.columns] = self.middles * np.exp(-self.spreads * (2 * USUAL_SQUARE) ** 0.5)
        high = np.where(ends < 0, ends, np.inf) if ends.min() < 0 else None
        return np.where(ends > 0, ends, -np.inf), high
