"""The bounded sample that clusters are fitted to, the same however the rows are chunked."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.sampling import Sample

GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Pool:
    """A sample's distinct rows, ordered so that any leading part of them is an even sample too.

    Attributes
    ----------
    weights : the total weight of each row's copies
    places : for each row of the `sample`, its place here
    strays : how many rows were put first because an even sample would miss them
    """

    sample: Sample
    values: Floats
    weights: Floats
    places: Indices
    strays: int = 0

    @classmethod
    def of(cls, sample: Sample, strays: Indices | None = None) -> "Pool":
        cells = np.ascontiguousarray(sample.values + 0.0)
        as_bytes = cells.view(f"V{cells[0].nbytes}").ravel()
        firsts, places = np.unique(as_bytes, return_index=True, return_inverse=True)[1:]
        values = cells[firsts]
        # A row's rank in length depends on no units, and on no order of the rows or columns.
        steps = values - values[0]
        steps -= steps.mean(axis=0)
        steps *= steps
        lengths = (steps @ (1 / (steps.mean(axis=0) + 1e-300))).round(10)
        turns = np.empty(len(values))
        turns[np.lexsort([firsts, lengths])] = np.arange(1, len(values) + 1) * GOLDEN % 1
        if strays is not None:
            turns[np.unique(places[np.isin(sample.positions, strays)])] -= 1
        order = np.argsort(turns)
        places = np.argsort(order)[places]
        weights = np.bincount(places, sample.weights).astype(float)
        return cls(sample, values[order], weights, places, int(np.sum(turns < 0)))

    @property
    def is_whole(self) -> bool:
        return self.sample.total == len(self.sample.values)

    def with_strays(self, strays: Sample) -> "Pool":
        """Put these rows first. Those that are new here weigh their chance of being drawn."""
        sample, new = self.sample, strays.take(~np.isin(strays.positions, self.sample.positions))
        new = _reweighted(replace(new, total=0), len(sample.values) / sample.total)
        roomy = replace(_reweighted(sample, 1.0), size=sample.size + strays.size)
        return Pool.of(roomy + new, strays.positions)

    def without(self, dropped: Mask) -> "Pool":
        """Leave out some of the distinct rows."""
        if not dropped.any():
            return self
        kept = ~dropped[self.places]
        sample = replace(self.sample.take(kept), total=self.sample.total - int(np.sum(~kept)))
        return Pool.of(sample, self.sample.positions[self.places < self.strays])


def sample_of(
    rows: Rows, size: int, choose: Callable[[Table], Mask] = Table.complete_and_weighted
) -> Sample:
    """At most `size` of the rows that `choose` marks. `total` counts only those."""
    return rows.reduce(functools.partial(_draw, size=size, choose=choose), add, numbered=True)


def _draw(table: Table, size: int, choose: Callable[[Table], Mask]) -> Sample:
    chosen = choose(table)
    if chosen.all() or not chosen.any():
        return Sample.draw(table if chosen.any() else table.take(chosen), size)
    # Drawing as many from each side keeps the rows' positions, and copies no more than that.
    drawn = Sample.draw(table.with_labels(chosen.view(np.uint8)), 2 * size, by_label=True)
    drawn = drawn.take(chosen[drawn.positions - table.start])
    return replace(drawn, labels=None, total=int(chosen.sum()), size=size, by_label=False)


def _reweighted(sample: Sample, factor: float) -> Sample:
    weights = np.ones(len(sample.values)) if sample.weights is None else sample.weights
    return replace(sample, weights=weights * factor)
