"""From a sample of complete rows, the test of which rows a robust fit may use."""

import functools
from dataclasses import dataclass

import numpy as np
import scipy

from mahalo.covariance import Full
from mahalo.fitting.estimate.robust import cutoffs, search
from mahalo.fitting.estimate.robust.ties import value_counts
from mahalo.model.scoring import Scorer
from mahalo.moments.accumulation import accumulate
from mahalo.moments.sums import PairSums
from mahalo.rows import Table, threads
from mahalo.rows.arrays import Floats, Indices, Mask

# A value or a relation in over this share of the rows is a tie. So many steps close in on its rows.
_MOST_TIED, _TIGHTENING_STEPS = 0.25, 3
# Each round lets back rows that the one before wrongly left out. More would let outliers creep in.
_ROUNDS = 2


@dataclass(frozen=True)
class Screen:
    """Rows pass if their squared distance, on some `columns`, is within a `cutoff`.

    `inflation` restores the covariance of the clean rows that pass.
    """

    columns: Indices
    scorer: Scorer
    cutoff: float
    inflation: float

    def passes(self, table: Table) -> Mask:
        squared, ranks = self.scorer.with_ranks(table.select(self.columns))
        if len(fewer := np.flatnonzero(ranks < self.scorer.covariance.rank)):
            # A row that lacks cells passes as often as a complete one.
            beyond = scipy.special.chdtrc(self.scorer.covariance.rank, self.cutoff)
            squared[fewer] *= self.cutoff / scipy.special.chdtri(ranks[fewer], beyond)
        return ~(squared > self.cutoff)


def fewest_rows(width: int) -> int:
    """With fewer, the best half is nearly all the rows, and says nothing about the rest."""
    return max(2 * (width + 1), 8)


def find_screen(values: Floats, precision: Floats) -> Screen | None:
    """None if no column is free enough of ties to search in."""
    distinct, commonest = value_counts(values)
    columns = np.flatnonzero((distinct > 2) & (commonest <= _MOST_TIED))
    while len(columns):
        cells = values if len(columns) == values.shape[1] else values[:, columns]
        table = Table(cells, precision=precision[columns])
        with threads.single_threaded_blas():
            subset, kept = _search(table)
        if len(kept) == len(columns):
            return _reweight(table, columns, subset)
        # Many rows keep an exact relation. That is a tie too, so its last column sits out.
        columns = columns[kept]
    return None


def _search(table: Table) -> tuple[Indices, Indices]:
    """The best half, and the columns that are independent in it."""
    points = search.standardise(table.values)
    independent = functools.partial(_independent_columns, table)
    subset = search.central_half(points)
    if len(kept := independent(subset)) < table.width:
        return subset, kept
    best = search.best_subset(points)
    kept, quarter = independent(best.members[0]), int(_MOST_TIED * table.count)
    if len(kept) == table.width and quarter > max(3 * table.width, 12):
        # A relation that holds in a little under half the rows makes the best half a sliver.
        few, tightest = points[best.members[0]], best
        for _ in range(_TIGHTENING_STEPS):
            tightest = tightest.concentrate(few, quarter)
        kept = independent(best.members[0][tightest.members[0]])
    return best.members[0], kept


def _independent_columns(table: Table, rows: Indices) -> Indices:
    return _scorer(table.take(rows)).covariance.kept


def _reweight(table: Table, columns: Indices, subset: Indices) -> Screen:
    count, width = table.count, table.width
    share = cutoffs.trimmed_share(count)
    inflation = cutoffs.truncation_factor(1 - share, width)
    scorer, cutoff = _scorer(table.take(subset)), cutoffs.cutoff(count, width)
    for _ in range(_ROUNDS):
        passing = table.fill(scorer.squared_distances) <= cutoff
        passing[subset] = True
        used = int(passing.sum())
        scorer = _scorer(table.take(passing))
        quantile = scipy.special.fdtri(width, used - width, 1 - share)
        cutoff = inflation * quantile * width * (used + 1) / (used - width)
    return Screen(columns, scorer, float(cutoff), inflation)


def _scorer(table: Table) -> Scorer:
    sums = accumulate(PairSums, table).complete
    return Scorer(sums.mean, Full(sums.second, sums.rounding(table.precision)))
