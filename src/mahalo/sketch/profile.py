"""One robust account of each column: its range, its step, and which values are wild."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from mahalo.persistence import saved_as
from mahalo.rows.arrays import EPSILON, Floats, Indices, Mask

# A value is wild beyond an empty gap this many times as wide as the values before it extend.
WILD_GAP = 3
# A column with no more values than this is a scale or a design, whose levels may lie far apart.
FEW_VALUES = 12
_WILD_GAP_OF_A_DESIGN = 20
# Wild values that no error explains are a population, if they are over this share and this count.
MOST_UNEXPLAINED, FEW_WILD = 0.1, 2
# Few values fall short of their law's extent, so the gap needed doubles beyond so many of them, and
# falls back as this power of their number. A column with fewer in all has no wild value.
_FEWEST, _SHORTFALL_POWER = 6, 3
# Rounding is never taken to be finer than this part of a column's variance, so that all can be
# factored.
RIDGE = 1e-8
# The usual range leaves out this share of the values at each end.
_TRIMMED = 0.01
# Codes for "missing", with up to two decimals. One that repeats is wild beyond a far smaller gap:
# this part of the range, and `WILD_GAP` times as wide as those between so many values before it.
_NINES = np.sort([(10**n - 1) / 10**k for n in range(1, 16) for k in range(min(n, 3))])
_CODE_GAP, _NEIGHBOURS = 0.1, 5
_FARTHEST = 1e12
SHARES = np.linspace(0, 1, 101)
# A value is a level of a design if it has so many rows, and this part of the levels' mean count.
_LEVEL_ROWS, _LEVEL_PART = 5, 0.25


@saved_as(
    "profile: profile[d]",
    quantiles="float[_, d]",
    fences="float[2, d]",
    centre="float[d]",
    deviations="float[d]",
    steps="float[d]",
    levels="int[d]",
    missing="float[d]",
)
@dataclass(frozen=True, eq=False)
class Profile:
    """Each array has an entry for each column. Wild values play no part in any but the `fences`.

    Attributes
    ----------
    quantiles : a row for each of `SHARES`, so that the first and last are the range
    fences : two rows, below and above which a value is wild
    centre, deviations : the mean and standard deviation of the values, clipped to the usual range
    steps : the grid that the values lie on, or the gap between neighbours; 0 for a constant
    levels : how many values differ
    missing : the share of the cells that are missing
    """

    quantiles: Floats
    fences: Floats
    centre: Floats
    deviations: Floats
    steps: Floats
    levels: Indices
    missing: Floats

    @classmethod
    def of(
        cls, values: Floats, precision: Floats | float | None = None, most_wild: float = 1 / 3
    ) -> "Profile":
        """Of rows that each count once.

        Values as a table holds them come with the `precision` of its columns, their relative
        rounding. Only they can be codes: among residuals, a 9 is a number like any other.
        Values beyond a gap are wild up to the share `most_wild`, and otherwise a population.
        """
        ordered = np.array(values.T, order="C")
        ordered.sort()
        counts = np.count_nonzero(ordered == ordered, axis=1)
        ordered[counts == 0, 0] = 0.0
        gaps = np.zeros(ordered.shape)
        np.subtract(ordered[:, 1:], ordered[:, :-1], out=gaps[:, :-1])
        rounding = np.reshape(EPSILON if precision is None else precision, (-1, 1))
        gaps[~(gaps > 2 * rounding * np.abs(ordered))] = 0.0
        first, last = _tame_span(ordered, gaps, np.maximum(counts, 1), most_wild)
        if precision is not None:
            _without_codes(ordered, first, last)
        each, places = np.arange(len(ordered)), np.arange(ordered.shape[1])
        inward = np.rint(np.outer(SHARES[:51], last - first)).astype(np.intp)
        quantiles = ordered[each, np.vstack([first + inward, last - inward[-2::-1]])]
        quantiles[50] = (quantiles[50] + ordered[each, last - inward[-1]]) / 2
        tame = (places >= first[:, None]) & (places <= last[:, None])
        gaps *= tame
        gaps[each, last] = 0.0
        levels = np.count_nonzero(gaps > 0, axis=1) + 1
        steps = _steps(gaps, levels - 1, first, last)

        skip = np.minimum(((last - first) * _TRIMMED).astype(np.intp) + 1, (last - first) // 2)
        low, high = ordered[each, first + skip], ordered[each, last - skip]
        low, high = np.where(high > low, (low, high), quantiles[[0, -1]])
        usual = np.fmin(np.fmax(ordered, low[:, None]), high[:, None])
        usual -= low[:, None]
        means = np.vecdot(usual, tame) / (last + 1 - first)
        usual -= means[:, None]
        deviations = np.sqrt(np.vecdot(usual * tame, usual) / (last + 1 - first)) * (levels > 1)
        # A constant has no extent, so its size stands in.
        reach = np.where(levels > 1, quantiles[-1] - quantiles[0] + steps, np.abs(low))
        reach = WILD_GAP * np.where(reach > 0, reach, np.inf)
        # A fence lies that far out, or midway to the first wild value if that is nearer.
        below, above = (
            ordered[each, np.maximum(first - 1, 0)],
            ordered[each, (last + 1) % len(places)],
        )
        lower = np.where(first > 0, np.minimum(reach, (quantiles[0] - below) / 2), reach)
        upper = np.where(last + 1 < counts, np.minimum(reach, (above - quantiles[-1]) / 2), reach)
        fences = np.array([quantiles[0] - lower, quantiles[-1] + upper])
        missing = 1 - counts / len(places)
        return cls(quantiles, fences, low + means, deviations, steps, levels, missing)

    @cached_property
    def scale(self) -> Floats:
        """The `deviations`, but never 0: any other value must seem far from a constant."""
        least = np.where(self.centre != 0, np.abs(self.centre), 1.0) / _FARTHEST
        return np.where(self.deviations > 0, self.deviations, least)

    @property
    def floor(self) -> Floats:
        """The variance that rounding to its step adds to each standardised column."""
        return (self.steps / self.scale) ** 2 / 12 + RIDGE

    def standardise(self, values: Floats) -> Floats:
        standard = np.subtract(values, self.centre, order="F")
        standard /= self.scale
        return np.clip(standard, -_FARTHEST, _FARTHEST, out=standard)

    def wild(self, values: Floats) -> Mask:
        """Which cells lie beyond the fences."""
        return np.asarray((values < self.fences[0]) | (values > self.fences[1]))

    def tamed(self, values: Floats) -> Floats:
        """The cells clipped to the usual range, from the 1st to the 99th percentile."""
        low, high = self.quantiles[[1, -2]]
        return np.asarray(
            np.clip(values, *np.where(high > low, (low, high), self.quantiles[[0, -1]]))
        )

    def select(self, columns: Indices) -> "Profile":
        return Profile(*(getattr(self, each.name)[..., columns] for each in fields(self)))


def _steps(gaps: Floats, real: Indices, first: Indices, last: Indices) -> Floats:
    """The usual one of the `real` gaps, which a few values off the grid must not hide.

    With no ties, it is the smallest. The more there are, the nearer it is to the median one. In a
    column of few values, each gap counts by its length and by the rows on its smaller side.
    """
    ranked, count = np.sort(gaps, axis=1), last - first
    places = gaps.shape[1] - real + real * (count - real) // (2 * np.maximum(count, 1))
    steps: Floats = ranked[np.arange(len(gaps)), np.minimum(places, gaps.shape[1] - 1)]
    for column in np.flatnonzero((real > 1) & (real < np.minimum(FEW_VALUES, count / 3))):
        own = gaps[column, places := np.flatnonzero(gaps[column])]
        # A lone far value sets no step.
        sides = np.minimum(places + 1 - first[column], last[column] - places)
        weights = own * np.where(sides > 1, sides, 1e-9)
        reached = weights[order := own.argsort()].cumsum()
        steps[column] = own[order[reached.searchsorted(reached[-1] / 2)]]
    return steps


def _tame_span(
    ordered: Floats, gaps: Floats, counts: Indices, most: float
) -> tuple[Indices, Indices]:
    """The places of each sorted column's first and last values that are not wild."""
    first, last, each = np.zeros_like(counts), counts - 1, np.arange(len(counts))
    middle = np.diff(ordered[each, [last // 3, last // 2, last - last // 3]], axis=0).min(axis=0)
    for column in np.flatnonzero((gaps.max(axis=1) > WILD_GAP * middle) & (counts >= _FEWEST)):
        values = ordered[column, : counts[column]]
        mirrored, third = -values[::-1], (len(values) - 1) // 3
        # The middle third is surely tame. What it shows to be tame then widens the other's extent.
        above, below = _wild_count(values, third, most), _wild_count(mirrored, third, most, True)
        if above + below > len(values) // 2:
            continue
        first[column] = below and _wild_count(mirrored, above, most, True)
        last[column] -= above and _wild_count(values, below, most)
    return first, last


def _without_codes(ordered: Floats, first: Indices, last: Indices) -> None:
    """Narrow the spans of sorted columns that end in a code for "missing"."""
    each = np.arange(len(ordered))
    ends, nexts = ordered[each, [[first, last], [np.minimum(first + 1, last), last - (last > 0)]]]
    coded = (ends == nexts) & _is_nines(ends) & (last - first >= _FEWEST)
    for is_upper, column in np.argwhere(coded):
        values = ordered[column, first[column] : last[column] + 1]
        if is_upper:
            last[column] -= _code_count(values)
        else:
            first[column] += _code_count(-values[::-1])


def _code_count(values: Floats) -> int:
    """How many of some rising values are the last, if a gap sets that off as it does a code."""
    distinct, count = np.unique(values), len(values) - int(values.searchsorted(values[-1]))
    gaps = np.diff(distinct[-_NEIGHBOURS - 2 :])
    if len(gaps) < 2 or 3 * count > len(values):
        return 0
    least = max(WILD_GAP * gaps[:-1].max(), _CODE_GAP * (distinct[-2] - distinct[0]))
    return count if gaps[-1] >= least * (1 - 1e-6) else 0


def _wild_count(values: Floats, start: int, most: float, mirrored: bool = False) -> int:
    """How many of the largest values are wild, if those from `start` up are tame at first."""
    count, upper = len(values), values[len(values) // 2 - 1 :]
    if not np.count_nonzero(upper[1:] - upper[:-1] > WILD_GAP * (upper[:-1] - values[start])):
        return 0
    places = (values[1:] > values[:-1]).nonzero()[0]
    gaps, extents = values[places + 1] - values[places], values[places] - values[start]
    within = places + 1 - start
    others = within - np.maximum.accumulate(places - np.append(-1, places[:-1]))
    # A constant has no extent, even with its mean filled in beside it, so its size stands in.
    constant = others <= (within / 4 if len(places) < FEW_VALUES else 0)
    extents = np.maximum(extents, constant * abs(values[count // 2]))
    extents[extents <= 0] = np.inf
    # Up to half of the values can be wild if they are one stuck value in a fine column.
    stuck = (places == places[-1:]) & (len(places) > FEW_VALUES)
    few = count - 1 - places <= np.maximum(np.where(stuck, 0.5, most) * count + 1e-9, FEW_WILD)
    needed = WILD_GAP * (1 + (_FEWEST / np.maximum(within, 1)) ** _SHORTFALL_POWER * ~constant)
    for index in np.flatnonzero((gaps > needed * extents) & few):
        beyond = count - 1 - places[index]
        # A few values beside a mass of ties, such as zeros, say nothing of the column's extent.
        if 0 < others[index] < beyond and len(places) - index > 1:
            continue
        # A level as common as the others belongs to a design, unless it is spelled like a code.
        common = beyond >= max(_LEVEL_PART * count / (len(places) + 1), _LEVEL_ROWS)
        level = common and len(places) < FEW_VALUES
        sign = -1 if mirrored else 1
        coded = is_code(sign * values[places[index] + 1], sign * values[places[index]])
        if not level or coded or gaps[index] > _WILD_GAP_OF_A_DESIGN * extents[index]:
            return int(beyond)
    return 0


def is_code(value: float, nearest: float) -> bool:
    """Whether a value is written as codes for "missing" are: all nines, or negative among none."""
    return bool(_is_nines(np.array(value))) or value < 0 <= nearest


def _is_nines(values: Floats) -> Mask:
    sizes = np.abs(values)
    return np.asarray(_NINES[_NINES[:-1].searchsorted(sizes)] == sizes)
