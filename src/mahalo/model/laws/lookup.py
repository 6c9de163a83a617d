"""Linear interpolation of many positive numbers, without a search for each."""

import numpy as np

from mahalo.rows.arrays import Floats

# The bits of a positive float rise with it. Without these last ones, 256 bins fill an octave.
_DROPPED_BITS = 44
_FEWEST = 2048


class Lookup:
    """`np.interp` at rising `knots`, whose binary search costs more than a row's distance."""

    def __init__(self, knots: Floats, values: Floats) -> None:
        self._knots, self._values = knots, values
        self._first, last = _bins(np.array([knots[knots > 0].min(initial=1.0), knots.max() + 1]))
        edges = (np.arange(self._first, last + 2) << _DROPPED_BITS).view(float)
        # For each bin, the knot below its numbers; or -1 if a knot lies among them.
        below = knots.searchsorted(edges, "right") - 1
        self._places = np.where(below[:-1] == below[1:], below[:-1], -1)
        self._places[[0, -1]] = -1
        rises, runs = np.diff(values, append=values[-1]), np.diff(knots, append=np.inf)
        self._slopes = rises / np.where(runs > 0, runs, np.inf)

    def __call__(self, numbers: Floats) -> Floats:
        if len(numbers) < _FEWEST:
            return np.interp(numbers, self._knots, self._values)
        places = self._places.take(_bins(numbers) - self._first, mode="clip")
        found: Floats = (numbers - self._knots[places]) * self._slopes[places] + self._values[
            places
        ]
        unsure = np.flatnonzero(places < 0)
        found[unsure] = np.interp(numbers[unsure], self._knots, self._values)
        return found


def _bins(numbers: Floats) -> np.ndarray:
    return numbers.view(np.int64) >> _DROPPED_BITS
