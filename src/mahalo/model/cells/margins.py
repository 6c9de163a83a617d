"""What each column of numbers says about a value by itself, beyond what a smooth law can follow.

A column may end abruptly, as counts do at 0, and it may keep to some values, as prices do.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.model.cells.gauge import ALL, Columns
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Indices, Mask

# A tail's scale is taken from so many of the most extreme values, and all that tie with them.
_TAIL_VALUES = 10
# The same scale for Gaussian values, in standard deviations. No smooth law ends more abruptly.
_SMOOTH_REACH = 0.4
# Beyond its end, a column's density falls as this power of the distance.
_TAIL_POWER = 8
# An end may be the sample's and not the column's, so this much is left until the sign changes.
_LEAST_LEFT = 0.03
# Draws and intervals reach so many of the tail's scales beyond the observed values.
_ROOM = 4
# Up to this share of the values are cut off by a gap of so many times the tail's scale.
_STRAY_SHARE, _STRAY_GAP = 0.02, 7
# They are strays only if they have no more different values than this.
_STRAY_VALUES = 2
# However finely a column is written, a tie says no more than that values are this near.
_FINEST_GRAIN = 1e-3
# The shape of a gamma factor that is always 1.
_EVEN = 1e30
# Beside a mass of ties, so many other values are no typos, and yet too few to show their law.
_FEW_OTHERS = 2, 50
_MOST_DECIMALS = 12
# Values that were once kept in single precision are off their digits by this much of a deviation.
_NOISE = 1e-5
# The share of a column's values that must keep to its digits, as a few may be wrong or filled.
_ON_GRID = 0.9
# The root of a count has a deviation of a half, and is cut by so many of those for chance.
_CHANCE_DEVIATIONS = 2.4


@saved_as(
    "margins: margins[d]",
    ends="float[2, d]",
    reach="float[2, d]",
    deviations="float[d]",
    steps="float[d]",
    decimals="int[d]",
)
@dataclass(frozen=True, eq=False)
class Margins:
    """Each array has an entry for each column.

    Attributes
    ----------
    ends : the least and greatest values, less any strays
    reach : the scale on which the values thin out at those ends
    decimals : how many the values are written with
    """

    ends: Floats
    reach: Floats
    deviations: Floats
    steps: Floats
    decimals: Indices

    @classmethod
    def of(cls, values: Floats, deviations: Floats, steps: Floats, precision: Floats) -> "Margins":
        """Of columns that each have some values, none of them wild."""
        ordered, counts = np.sort(values.T), (~np.isnan(values)).sum(axis=0)
        ends, reach = np.empty((2, 2, len(counts)))
        for column, (count, step) in enumerate(zip(counts.tolist(), steps.tolist(), strict=True)):
            own = ordered[column, :count]
            ends[0, column], reach[0, column] = _end(-own[::-1], step, -1)
            ends[1, column], reach[1, column] = _end(own, step, 1)
        ends[0] *= -1
        return cls(
            ends, reach, deviations, steps, _decimals(ordered, counts, precision, deviations)
        )

    def beyond(self, values: Floats, columns: Columns = ALL) -> Mask:
        return np.asarray((values < self.ends[0, columns]) | (values > self.ends[1, columns]))

    def thinning(self, values: Floats, columns: Indices, smooth: bool) -> Floats:
        """How much of the density at a column's end is left at each value.

        With `smooth`, it is how much less is left than a smooth law has there already.
        """
        out, beyond = np.ones_like(values), self.beyond(values, columns)
        if not beyond.any():
            return out
        cells, columns = values[beyond], np.broadcast_to(columns, values.shape)[beyond]
        low, high = self.ends[:, columns]
        gaps = np.maximum(np.maximum(low - cells, cells - high) - self.steps[columns], 0)
        reach = _TAIL_POWER * np.where(cells < low, *self.reach[:, columns])
        left = 1 / (1 + gaps / reach)
        if smooth:
            gentle = _TAIL_POWER * _SMOOTH_REACH * self.deviations[columns]
            left *= 1 + gaps / np.maximum(gentle, reach)
        left = left**_TAIL_POWER
        if smooth:
            left = np.maximum(left, _LEAST_LEFT * (cells * np.where(cells < low, low, high) > 0))
        out[beyond] = left
        return out

    def rounded(self, values: Floats, columns: Columns = ALL) -> Floats:
        """With as many decimals as their columns."""
        decimals = self.decimals[columns]
        if (decimals > _MOST_DECIMALS).all():
            return values.copy("K")
        scale = 10.0 ** np.minimum(decimals, _MOST_DECIMALS)
        return np.where(decimals > _MOST_DECIMALS, values, np.rint(values * scale) / scale + 0.0)

    @cached_property
    def bounds(self) -> Floats:
        """What no value is expected beyond: the ends, with room for a tail that keeps its sign."""
        room = np.where(self.reach > self.steps, _ROOM * self.reach, 0.0)
        bounds = self.ends + room * [[-1], [1]]
        return np.where(np.sign(bounds) == np.sign(self.ends), bounds, self.ends)

    def select(self, columns: Indices) -> "Margins":
        parts = (self.ends, self.reach, self.deviations, self.steps)
        ends, reach, deviations, steps = (part[..., columns] for part in parts)
        return Margins(ends, reach, deviations, steps, self.decimals[columns])

    @cached_property
    def grains(self) -> Floats:
        """How near two values must be to count as equal."""
        return np.asarray(np.maximum(10.0**-self.decimals, _FINEST_GRAIN * self.deviations))


def _end(ordered: Floats, step: float, sign: int) -> tuple[float, float]:
    """The last of some rising values that is no stray, and the scale of their tail there.

    They are the column's values times a `sign`.
    """
    count = len(ordered)
    lasts = np.arange(max(count - 1 - max(int(_STRAY_SHARE * count), 2), count // 2), count)
    inner = ordered[np.maximum(lasts - _TAIL_VALUES + 1, 0)]
    within = lasts + 1 - ordered.searchsorted(inner)
    scales = (ordered[lasts] - inner + step) / np.log1p(within)
    gaps = np.append(np.diff(ordered[lasts]) - step, math.inf)
    # A few values beside a mass of ties, such as zeros, say nothing of the column's extent.
    known = ordered[lasts] > ordered[np.minimum(count // 50, lasts)]
    # Many different values beyond a gap are a tail of their own, unless they alone cross zero.
    few = (gaps > -step)[::-1].cumsum()[::-1] - 1 <= _STRAY_VALUES
    crossing = (ordered[lasts] <= 0) & (gaps + step + ordered[lasts] > 0) & (sign < 0)
    last = np.argmax((gaps > _STRAY_GAP * scales) & known & (few | crossing) | np.isinf(gaps))
    return float(ordered[lasts[last]]), float(scales[last])


def _decimals(ordered: Floats, counts: Indices, precision: Floats, deviations: Floats) -> Indices:
    """The fewest that most of each column's values need."""
    spread = (np.linspace(0, 1, 64) * (counts[:, None] - 1)).astype(np.intp)
    values, tried = np.take_along_axis(ordered, spread, 1), np.arange(_MOST_DECIMALS + 1)
    powers, noise = 10.0 ** tried[:, None, None], _NOISE * deviations[:, None]
    scaled = np.abs(values) * powers
    slack = np.minimum(2 * precision[:, None] * scaled + noise * powers, 0.01)
    whole = np.abs(scaled - np.rint(scaled)) <= slack
    enough = (whole & (scaled > 0.5)).sum(axis=2) >= _ON_GRID * np.count_nonzero(values, axis=1)
    return np.where(enough.any(axis=0), enough.argmax(axis=0), _MOST_DECIMALS + 1)


@saved_as(
    "ties: ties[p]",
    columns="index[p][t]",
    values="float[t]",
    counts="float[t]",
    evenness="float[p]",
    totals="float[p]",
)
@dataclass(frozen=True, eq=False)
class Ties:
    """How often each value occurred, column by column and in rising order.

    A value's share is its smooth one times a gamma factor, whose shape is the column's `evenness`.
    Where that factor does not show, only spikes are listed.
    """

    columns: Indices
    values: Floats
    counts: Floats
    evenness: Floats
    totals: Floats

    @classmethod
    def of(cls, values: Floats, shares: Floats) -> "Ties":
        """From values on their columns' grids, and the share that a smooth law gives to each."""
        parts, evenness = [np.empty((3, 0))], np.full(values.shape[1], _EVEN)
        totals = (~np.isnan(values)).sum(axis=0).astype(float)
        for column, (own, total) in enumerate(zip(values.T, totals, strict=True)):
            distinct, firsts, counts = np.unique(own, return_index=True, return_counts=True)
            known = ~np.isnan(distinct)
            distinct, counts, smooth = distinct[known], counts[known], shares[firsts[known], column]
            tried = total * smooth.mean() * 4.0 ** np.arange(-5, 3)[:, None]
            spikes = _spikes(counts - 1, total * smooth)
            gammas = (tried + counts - 1) / (tried + total * smooth)
            gains = np.log(np.maximum(gammas, spikes) / np.maximum(spikes, 1)) @ counts
            listed = spikes > 1
            if gains.max() > math.log(total):
                listed[:], evenness[column] = True, tried[gains.argmax(), 0]
            parts.append(np.array([0 * counts + column, distinct, counts])[:, listed])
        columns, distinct, sizes = np.hstack(parts)
        return cls(columns.astype(np.intp), distinct, sizes, evenness, totals)

    @cached_property
    def listed(self) -> Mask:
        """Which columns have any."""
        return np.bincount(self.columns, minlength=len(self.totals)) > 0

    @cached_property
    def dominant(self) -> Floats:
        """For each column, a value that leaves too few others to learn their law from, or NaN."""
        values, others = np.full(len(self.totals), np.nan), self.totals[self.columns] - self.counts
        most = np.minimum(_FEW_OTHERS[1], self.counts / 3)
        found = (others >= _FEW_OTHERS[0]) & (others <= most)
        values[self.columns[found]] = self.values[found]
        return values

    def factors(self, values: Floats, columns: Indices, shares: Floats, own: Mask | bool) -> Floats:
        """How many times its smooth share each value has, without its `own` part in the counts."""
        # Complex numbers are ordered by their real part first.
        keys, sought = self.columns + 1j * self.values, columns + 1j * values
        places = keys[:-1].searchsorted(sought)
        counts = np.maximum(self.counts[places] * (keys[places] == sought) - own, 0)
        evenness, smooth = self.evenness[columns], self.totals[columns] * shares
        return np.asarray(
            np.maximum((evenness + counts) / (evenness + smooth), _spikes(counts, smooth))
        )


def _spikes(counts: Floats, smooth: Floats) -> Floats:
    """The least ratio of counts to their smooth ones that chance allows."""
    roots = np.maximum(np.sqrt(counts) - _CHANCE_DEVIATIONS / 2, 0)
    return np.asarray(roots**2 / (smooth + 1e-300))
