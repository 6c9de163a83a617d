"""A law whose upper tail is fitted to the distances themselves."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import scipy

from mahalo.model.laws.base import Law, Ranks
from mahalo.model.laws.gaussian import CHI_SQUARED
from mahalo.model.laws.student import Student
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats

# With so many degrees of freedom above, F runs from a power law to nearly χ², whatever the rank.
_NUMERATOR = 20.0
_FREEDOMS = np.geomspace(0.5, 1000, 24)
# Each stage fits between the distances that these shares of the rows exceed.
_STAGES = ((0.5, 0.1), (0.2, 0.04), (0.1, 0.02))
# Rows count as errors where the last stage's law expects under this share of them.
_EXPLAINED = 0.03
# Distances are shortened if their median is under this part of that of χ², down to this part.
_SHORTENED, _SHORTEST = 0.7, 0.05
# In few rows, a stage moves inward until so many lie beyond its ends, but not past these shares.
_FEWEST_BEYOND, _INNERMOST = (20, 4), (0.5, 0.25)
# A rise taken from few rows is uncertain, and too low an estimate costs more than too high. So it
# is raised by this over their number.
_CAUTION = 1.5


@saved_as("fitted tail: law", scale="float", freedom="float", least="float")
@dataclass(frozen=True)
class FittedTail(Law):
    """In its upper tail, D² / `scale` ~ F(20, `freedom`).

    However abruptly the rows end, the tail is never taken to be lighter than that of a Gaussian
    whose D² is `least` × χ². That is under 1 where a floor or a ridge shortens all distances.
    """

    scale: float
    freedom: float
    least: float = 1.0

    @classmethod
    def of(cls, squared: Floats, clean: bool, rank: int | None = None) -> "FittedTail":
        """With a `rank`, it allows for distances that a floor has shortened."""
        descending = np.sort(np.clip(squared, 1e-12, 1e280))[::-1]
        scale, freedom, errors = upper_tail(descending, clean, _NUMERATOR)
        if rank is None:
            return cls(scale, freedom)
        middle = descending[(errors + len(squared)) // 2] / scipy.special.chdtri(rank, 0.5)
        return cls(scale, freedom, float(np.clip(middle / _SHORTENED, _SHORTEST, 1.0)))

    def p_value(self, squared: Floats, rank: Ranks) -> Floats:
        return np.maximum(self._fitted(squared), CHI_SQUARED.p_value(squared / self.least, rank))

    def log_p_value(self, squared: Floats, rank: Ranks, p_values: Floats | None = None) -> Floats:
        fitted = Student(self.freedom).log_p_value(squared * (_NUMERATOR / self.scale), _NUMERATOR)
        return np.maximum(fitted, CHI_SQUARED.log_p_value(squared / self.least, rank))

    def radius(self, mass: Floats, rank: float) -> Floats:
        least: Floats = self.least**0.5 * CHI_SQUARED.radius(mass, rank)
        return np.maximum(self.fitted_radius(mass), least)

    def fitted_radius(self, mass: Floats) -> Floats:
        """The radius by the fitted tail alone."""
        return np.asarray(np.sqrt(self.scale * scipy.special.fdtri(_NUMERATOR, self.freedom, mass)))

    def _fitted(self, squared: Floats) -> Floats:
        return Student(self.freedom).p_value(squared * (_NUMERATOR / self.scale), _NUMERATOR)


def upper_tail(descending: Floats, clean: bool, numerator: float) -> tuple[float, float, int]:
    """The scale and the freedom for which D² / scale ~ F(`numerator`, freedom); and the errors.

    Unless the rows are `clean`, each stage leaves out those in gross excess of the last.
    """
    ranks, errors = np.arange(1, len(descending) // 5 + 1), 0
    for first, last in _STAGES[-1:] if clean else _STAGES:
        scale, freedom = _between(np.log(descending[errors:]), first, last, numerator)
        shares = Student(freedom).p_value(descending[: len(ranks)] * (numerator / scale), numerator)
        expected = (len(descending) - errors) * shares
        errors = round((ranks - expected)[expected < _EXPLAINED * ranks].max(initial=0))
    return scale, freedom, errors


def _between(
    descending: Floats, first: float, last: float, numerator: float
) -> tuple[float, float]:
    """Match the mean rise of ln D² over a range of its quantiles."""
    count = len(descending)
    ends = np.clip(np.divide(_FEWEST_BEYOND, count), (first, last), _INNERMOST)
    shares, laws = _ladder(ends[0], ends[1], numerator)
    seen = np.interp(shares * (count + 1) - 1, np.arange(count), descending)
    rise = (seen.mean() - seen[0]) * (1 + _CAUTION / (shares[0] * count))
    freedom = math.exp(np.interp(-rise, laws, np.log(_FREEDOMS)))
    middle = np.log(scipy.special.fdtri(numerator, freedom, 1 - shares)).mean()
    return math.exp(seen[0] + rise - middle), freedom


@functools.lru_cache(maxsize=32)
def _ladder(first: float, last: float, numerator: float) -> tuple[Floats, Floats]:
    """Shares between these two, and minus the mean rise over them for each of `_FREEDOMS`."""
    shares = np.linspace(first, last, 12)
    logs = np.log(scipy.special.fdtri(numerator, _FREEDOMS[:, None], 1 - shares))
    return shares, logs[:, 0] - logs.mean(axis=1)
