"""The bounded sample that the adaptive test is fitted to."""

import functools
from dataclasses import dataclass

import numpy as np

from mahalo.covariance import Covariance
from mahalo.covariance.support import Support
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import Floats
from mahalo.rows.sampling import Sample
from mahalo.rows.sources.view import View
from mahalo.sketch.support import middles, ordinary_row, shared_support

_ROWS, _ROWS_PER_COLUMN = 5000, 10
_MOST_BREACHING_ROWS = 16


@dataclass(frozen=True)
class Drawn:
    """Rows that are not empty, each as often as its weight says, in an order that they decide.

    They stand for `total` rows. `support` has the constants and relations that all of those
    keep, and `anchor` is an ordinary row on it.
    """

    values: Floats
    precision: Floats
    total: float
    support: Covariance
    anchor: Floats

    @property
    def share(self) -> float:
        """The chance that a fitted row is among these."""
        return len(self.values) / self.total


def draw(rows: Rows) -> Sample:
    return Sample.of(rows, max(_ROWS, _ROWS_PER_COLUMN * rows.width))


def prepared(sample: Sample, rows: Rows, complete_only: bool) -> Drawn | None:
    """None if under two rows of the sample can be used, or none has some column."""
    missing = np.isnan(sample.values)
    weights = np.ones(len(missing)) if sample.weights is None else sample.weights
    usable = (weights > 0) & ~(missing.any(axis=1) if complete_only else missing.all(axis=1))
    if usable.sum() < 2 or missing[usable].all(axis=0).any():
        return None
    values, total = _repeated(sample.values[usable], weights[usable], sample.size)
    total *= sample.total / len(missing)
    while True:
        support, anchor = shared_support(values, sample.precision), ordinary_row(values)
        if support.support is None or (len(values) >= total and not complete_only):
            break
        # A row that was not drawn may break what all the others keep.
        breaching = functools.partial(_breaching, support.support, anchor, total)
        found = Sample.of(View(rows, breaching), _MOST_BREACHING_ROWS).values
        wider = np.vstack([values, found])
        if not len(found) or shared_support(wider, sample.precision).rank <= support.rank:
            break
        values = wider
    return Drawn(values, sample.precision, max(total, len(values)), support, anchor)


def _repeated(values: Floats, weights: Floats, most: int) -> tuple[Floats, float]:
    """Rows drawn systematically by weight, and how many rows the weights stand for."""
    shares = weights / weights.sum()
    sizes = np.abs(np.nan_to_num(values - middles(values)))
    order = np.argsort(sizes @ (1 / np.maximum(shares @ sizes, 1e-300)), kind="stable")
    total = max(float(weights.sum()), 1 / float(shares @ shares))
    count = min(round(total), most)
    places = np.searchsorted(shares[order].cumsum(), (np.arange(count) + 0.5) / count)
    return values[order[places]], round(total)


def _breaching(support: Support, anchor: Floats, count: float, table: Table) -> Table:
    return table.take(support.broken(table, anchor, count) >= 0)
