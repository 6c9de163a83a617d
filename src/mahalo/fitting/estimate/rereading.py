"""A covariance too large to hold, which is applied to vectors by reading the rows again."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import Covariance, Diagonal, Family
from mahalo.fitting.estimate.base import Estimate, Estimator, own_centres
from mahalo.fitting.estimate.classical import Classical
from mahalo.moments.groups import Groups
from mahalo.moments.scatter import covariance_times
from mahalo.moments.sums import ColumnSums
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import Floats, to_host
from mahalo.rows.labels import Label, group_rows
from mahalo.rows.sources.view import Blocks, View

_MOST_ROUNDS = 50
# A change in the log-determinant, for each column, that counts as none.
_SETTLED = 1e-3


@dataclass(frozen=True)
class Rereading(Estimator):
    """Unless `missing` is "drop", each missing cell gets the value that the `family` expects."""

    family: Family
    missing: str | None = None

    def estimate(self, rows: Rows) -> Estimate:
        return self._completed(rows.repeatable(), False)

    def within_groups(self, rows: Rows) -> Estimate:
        return self._completed(rows.repeatable(), True)

    def _completed(self, rows: Rows, grouped: bool) -> Estimate:
        found, centres = _by_column(rows, grouped, self.missing)
        rows, seen = View(rows, _labelled) if grouped else rows, found.statistics
        if not seen.incomplete or self.missing == "drop":
            whole = Blocks(rows, _complete) if seen.incomplete else rows
            return _with_products(found, whole, centres, 0.0)
        rounding = seen.rounding(found.sums)
        gaps = 1 - found.sums.count / seen.total
        covariance: Covariance = Diagonal(found.sums.variances, rounding)
        for _ in range(_MOST_ROUNDS):
            fill = functools.partial(_filled, centres, covariance)
            filled = fill(rows) if isinstance(rows, Table) else Blocks(rows, fill)
            found, centres = _by_column(filled, grouped, None)
            # An expected value lacks the variance that the other cells leave unexplained.
            found = _with_products(found, filled, centres, gaps * covariance.conditional_variances)
            before, covariance = covariance, self.family.fit_scatter(found.scatter, rounding)
            if abs(covariance.log_det - before.log_det) <= _SETTLED * covariance.rank:
                break
        return found


def _with_products(
    found: Estimate, rows: Rows, centres: dict[Label, Floats], unseen: Floats | float
) -> Estimate:
    sums, origin = found.sums, centres.get(None, np.zeros(rows.width))
    if None not in centres:
        rows = Blocks(rows, functools.partial(_centred, centres))

    def products(matrix: Floats) -> Floats:
        return covariance_times(rows, origin, matrix) + (matrix.T * unseen).T

    return replace(found, sums=sums.with_second(sums.second + unseen), products=products)


def _by_column(
    rows: Rows, grouped: bool, missing: str | None
) -> tuple[Estimate, dict[Label, Floats]]:
    """Also each group's mean. Where a group never has a column, it is that of all rows."""
    plain = Classical(ColumnSums, missing)
    if not grouped:
        found = plain.estimate(rows)
        return found, {None: found.sums.mean}
    groups = Groups.of(ColumnSums, rows)
    found = plain.of_groups(groups)
    each = {label: plain.sums(group) for label, group in groups.members.items()}
    return found, {k: np.where(s.count > 0, s.mean, found.sums.mean) for k, s in each.items()}


def _on_host(table: Table, values: Floats) -> Table:
    weights = None if table.weights is None else to_host(table.weights)
    return Table(
        values, table.columns, weights=weights, labels=table.labels, precision=table.precision
    )


def _centred(centres: dict[Label, Floats], table: Table) -> Table:
    # A group of no weight has no centre.
    return _on_host(table, table.to_host() - own_centres(centres, table, 0.0))


def _filled(centres: dict[Label, Floats], covariance: Covariance, table: Table) -> Table:
    values, origins = table.to_host(), own_centres(centres, table, 0.0)
    missing, guesses = np.isnan(values), values - origins
    incomplete = missing.any(axis=1)
    guesses[incomplete] = covariance.observed(guesses[incomplete]).filled
    filled = _on_host(table, np.where(missing, guesses + origins, values))
    return filled.take(np.flatnonzero(~empty)) if (empty := missing.all(axis=1)).any() else filled


def _complete(table: Table) -> Table:
    return table.take(~table.incomplete())


def _labelled(table: Table) -> Table:
    assert table.labels is not None
    unlabelled = dict(group_rows(table.labels)).get(None)
    return table if unlabelled is None else table.take(np.delete(range(table.count), unlabelled))
