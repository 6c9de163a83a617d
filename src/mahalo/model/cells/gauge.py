"""The two scales that numbers are modelled on: a plain one, and one that pulls in long tails."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Indices

# The columns of some cells, with which they broadcast.
Columns: TypeAlias = Indices | slice
ALL = slice(None)

PLAIN, WARPED = 0, 1
# No cell counts as more deviations out than this, so that D² keeps the digits of the others.
FARTHEST = 100.0
# A warp whose knee is so many deviations wide is a straight line.
STRAIGHT = 1e6
_LARGEST_LOG = 100.0


@saved_as(
    "gauge: gauge[p]",
    pivot="float[p]",
    knee="float[p]",
    centres="float[2, p]",
    scales="float[2, p]",
)
@dataclass(frozen=True, eq=False)
class Gauge:
    """Standardises numbers as they are, and after the warp asinh((x - pivot) / knee).

    That is straight within the knee, and a logarithm on both sides of it.
    """

    pivot: Floats
    knee: Floats
    centres: Floats
    scales: Floats

    def __call__(self, numbers: Floats, columns: Columns = ALL) -> tuple[Floats, Floats]:
        """The points of some columns' numbers on the plain and the warped scale."""
        warped = np.arcsinh((numbers - self.pivot[columns]) / self.knee[columns])
        centres, scales = ([each[columns] for each in both] for both in (self.centres, self.scales))
        plain = ((numbers - centres[PLAIN]) / scales[PLAIN]).clip(-FARTHEST, FARTHEST)
        return plain, ((warped - centres[WARPED]) / scales[WARPED]).clip(-FARTHEST, FARTHEST)

    def slopes(self, numbers: Floats, columns: Columns = ALL) -> tuple[Floats, Floats]:
        knee, plain, warped = (each[columns] for each in (self.knee, *(1 / self.scales)))
        steps = ((numbers - self.pivot[columns]) / knee).clip(-1e100, 1e100)
        return plain, warped / knee / np.sqrt(1 + steps * steps)

    def undo(self, scale: int, points: Floats, columns: Columns = ALL) -> Floats:
        cells = points * self.scales[scale, columns] + self.centres[scale, columns]
        if scale == WARPED:
            cells = np.sinh(cells.clip(-_LARGEST_LOG, _LARGEST_LOG))
            cells = cells * self.knee[columns] + self.pivot[columns]
        return np.asarray(cells)
