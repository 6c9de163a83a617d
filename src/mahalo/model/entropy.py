"""What it costs, in nats per row, to describe rows with a given Gaussian."""

import math
from dataclasses import replace
from operator import methodcaller

import numpy as np

from mahalo.covariance import DIAGONAL, EVERY_FAMILY, FULL, Covariance, Full
from mahalo.errors import DataError
from mahalo.model.laws import LOG_TWO_PI
from mahalo.model.scoring import Scorer
from mahalo.moments.moments import Moments
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import PairSums, Sums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import DOUBLE, Floats, to_host

_FEW_ROWS_PER_COLUMN = 100
_NO_ROW = "There is no complete row to measure. Pass rows without missing cells."


def entropy(covariance: Covariance) -> float:
    """The cross-entropy of rows against the Gaussian of this shape that was fitted to them."""
    return 0.5 * (covariance.rank * (LOG_TWO_PI + 1) + covariance.log_det)


def cross_entropy(scorer: Scorer, statistics: Statistics) -> float:
    """Infinite if the rows leave the support."""
    sums = _complete_rows(statistics, EVERY_FAMILY[scorer.covariance.family].sums)
    covariance = scorer.covariance
    if not _within_support(scorer, statistics, sums):
        return math.inf
    offset = sums.anchor - scorer.origin + sums.offset
    squares = float(covariance.squared_norms(offset)) + covariance.mean_square(sums)
    return 0.5 * (covariance.rank * LOG_TWO_PI + squares + covariance.log_det)


def of_few_rows(scorer: Scorer, table: Table) -> float | None:
    """The cross-entropy from each row's density, where that is quicker than their moments."""
    few = 0 < table.count < _FEW_ROWS_PER_COLUMN * table.width
    plain = not scorer.covariance.support and table.weights is None
    if not (few and plain) or table.incomplete().any():
        return None
    return -float(to_host(table.fill(scorer.log_densities, dtype=DOUBLE)).mean())


def of_each_row(scorer: Scorer, rows: Rows | Moments) -> float:
    """The cross-entropy as the mean over the complete rows, which also holds with warps."""
    if isinstance(rows, Moments):
        raise DataError("A Gaussian with warps needs the rows themselves, not their Moments.")

    def totals(table: Table) -> Floats:
        score = methodcaller("fill", scorer.log_densities, dtype=DOUBLE)
        logs = to_host(scorer.on_support(score, -np.inf, "infinity")(table))[~table.incomplete()]
        return np.array([logs.sum(), len(logs)])

    total, count = rows.reduce(totals, add)
    if not count:
        raise DataError(_NO_ROW)
    return -float(total / count)


def own(statistics: Statistics) -> float:
    """The cross-entropy of rows against their own Gaussian."""
    return entropy(_own_covariance(statistics))


def match(scorer: Scorer, statistics: Statistics) -> float:
    """The cross-entropy beyond that of the rows' own Gaussian."""
    best = _own_covariance(statistics)
    if best.rank != scorer.covariance.rank:
        return math.inf
    return max(cross_entropy(scorer, replace(statistics, incomplete=None)) - entropy(best), 0.0)


def _own_covariance(statistics: Statistics) -> Covariance:
    return Full.of_sums(_complete_rows(statistics, PairSums), statistics)


def _complete_rows(statistics: Statistics, kind: type[Sums]) -> Sums:
    sums = statistics.sums(kind)
    if not np.all(sums.count > 0):
        raise DataError(_NO_ROW)
    return sums


def _within_support(scorer: Scorer, statistics: Statistics, sums: Sums) -> bool:
    """Whether the mean is, and so is a step of one deviation along each of the rows' axes."""
    if (support := scorer.covariance.support) is None:
        return True
    family = FULL if sums.outer else DIAGONAL
    own = family.fit(sums.second, statistics.rounding(sums), None, statistics.accuracy)
    # Without relations between columns, one step along all axes at once tests each of them.
    steps = own.colour(np.eye(own.rank) if sums.outer else np.ones((1, own.rank)))
    points = Table(np.vstack([sums.mean, sums.mean + steps]), precision=statistics.precision)
    return bool((support.broken(points, scorer.origin) < 0).all())
