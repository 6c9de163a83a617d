"""Tied rows and values, on which a plain minimum covariance determinant collapses."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, Array, Floats, Indices, Mask, row_hashes, to_device

Hashes = NDArray[np.uint64]

# For Gaussian values, this puts the fences 9 deviations out.
_FENCE_RANGES = 3
# Rows repeat as usual up to this quantile of their counts.
_USUAL_COUNTS = 0.9


@dataclass(frozen=True)
class Repeats:
    """The distinct rows of a sample, and how often each counts.

    Where rows are mostly unique, a repeated one counts once. Where repeats are the rule, as with
    a column or two of rounded values, they are the distribution, and only the exceptional
    ones are capped.
    """

    first: Indices
    counts: Floats
    capped: Hashes
    shares: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Repeats":
        hashes, first, which = np.unique(row_hashes(values), return_index=True, return_inverse=True)
        counts = np.bincount(which, weights).astype(float)
        ascending = np.sort(counts)
        usual = ascending[int(_USUAL_COUNTS * (len(counts) - 1))]
        cap = 2 * usual - ascending[0]
        order, over = np.argsort(first), counts > cap
        return cls(first[order], np.minimum(counts, cap)[order], hashes[over], cap / counts[over])

    def for_search(self, most: int) -> Indices:
        """The sample's rows, each repeated in proportion to its count, and at most this many."""
        copies = np.maximum(self.counts / np.median(self.counts), 1).round()
        ends = np.cumsum(copies)
        places = np.linspace(0, ends[-1], min(int(ends[-1]), most), endpoint=False)
        return self.first[np.searchsorted(ends, places, side="right")]

    def discounted_weights(self, table: Table) -> Array | None:
        """The table's weights, with less on each copy of a capped row."""
        if not len(self.capped):
            return table.weights

        def fill(block: Table, out: Floats) -> None:
            hashes = row_hashes(block.to_host())
            places = np.searchsorted(self.capped, hashes).clip(max=len(self.capped) - 1)
            shares = np.where(self.capped[places] == hashes, self.shares[places], 1.0)
            out[...] = to_device(shares, out)

        shares = table.fill(fill, dtype=DOUBLE)
        return shares if table.weights is None else shares * table.weights


@dataclass(frozen=True)
class Fences:
    """Very wide bounds for columns that no search can use, so that a typo cannot pull the fit."""

    columns: Indices
    low: Floats
    high: Floats

    @classmethod
    def of(cls, values: Floats, columns: Indices) -> "Fences":
        bounds = np.empty((len(columns), 2))
        for bound, column in zip(bounds, columns, strict=True):
            levels, counts = np.unique(values[:, column], return_counts=True)
            # The commonest value counts once, or it would be both ends of the usual range.
            commonest = levels[counts.argmax()]
            counts[counts.argmax()] = 1
            cells = np.repeat(levels, counts)
            trimmed = (len(cells) + 7) // 10
            bound[:] = min(cells[trimmed], commonest), max(cells[-1 - trimmed], commonest)
        low, high = bounds.T
        # With no usual range there is nothing to measure a wild value by.
        margin = np.where(high > low, _FENCE_RANGES * (high - low), np.inf)
        return cls(columns, low - margin, high + margin)

    def passes(self, table: Table) -> Mask:
        if not len(self.columns):
            return np.ones(table.count, bool)
        cells = table.select(self.columns).to_host()
        return np.asarray(~((cells < self.low) | (cells > self.high)).any(axis=1))


def value_counts(values: Floats) -> tuple[Indices, Floats]:
    """For each column: how many different values it has, and the share of its commonest."""
    ordered = np.sort(values.T, axis=1)
    starts = np.ones(ordered.shape, bool)
    starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    distinct = starts.sum(axis=1)
    runs = np.diff(np.flatnonzero(starts), append=starts.size)
    return distinct, np.maximum.reduceat(runs, np.cumsum(distinct) - distinct) / len(values)
