"""A constant or a relation between columns counts only if every row that was given keeps it.

Incomplete and trimmed rows are not in an estimate's sums, and nor are the steps between groups.
Where they break a relation, its column gets the variance that they show about it.
"""

import functools
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mahalo.covariance import Full
from mahalo.covariance.support import Support
from mahalo.fitting.estimate.base import Estimate
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Floats, to_host

E = TypeVar("E", bound=Estimate)

_LARGEST_SQUARE = 1e280


def with_true_constants(found: E) -> E:
    """Check the constant columns against all observed cells, which takes no further pass."""
    statistics, sums = found.statistics, found.sums
    constant, observed = ~statistics.varying(sums), statistics.observed
    if not (false := constant & statistics.varying(observed)).any():
        return found
    about_mean = observed.variances + (observed.mean - sums.mean) ** 2
    return _widened(found, np.where(false, about_mean, 0.0))


def with_true_relations(found: E, rows: Rows) -> E:
    """Check the constants and relations against the rows, in a further pass if there are any."""
    statistics, sums = found.statistics, found.sums
    # With so few rows, relations are an accident that shrinkage will undo.
    if not sums.outer or sums.rows - found.means < statistics.varying(sums).sum():
        return found
    support = Full.of_sums(sums, statistics).support
    if support is None or not rows.can_repeat:
        return found
    # A typo must not inflate the column beyond what an ordinary cell could.
    caps = np.where(statistics.varying(sums), sums.variances, _LARGEST_SQUARE)[support.lost]
    breaches = functools.partial(_breaches, support, sums.mean, sums.rows, caps)
    totals = rows.reduce(lambda table: table.fold(breaches, add), add)
    variances = np.zeros(statistics.width)
    variances[support.lost] = totals[1:] / totals[0]
    return _widened(found, variances) if variances.any() else found


def _breaches(support: Support, mean: Floats, count: float, caps: Floats, block: Table) -> Floats:
    """The rows' weight, and then each relation's sum of squared residuals that are no rounding."""
    weights = np.ones(block.count) if block.weights is None else to_host(block.weights)
    off = support.broken(block, mean, count) >= 0
    residuals = support.breaches(block.take(off), mean, count)
    return np.append(weights.sum(), weights[off] @ np.minimum(residuals**2, caps))


def _widened(found: E, variances: Floats) -> E:
    sums = found.sums
    return replace(found, sums=sums.with_second(sums.second + sums.uncorrelated(variances)))
