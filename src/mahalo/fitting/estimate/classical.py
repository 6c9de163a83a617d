"""The sample mean and covariance, from one pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mahalo.errors import DataError
from mahalo.fitting.estimate.adequacy import check_cells, check_loss
from mahalo.fitting.estimate.base import Estimate, Estimator
from mahalo.fitting.estimate.relations import with_true_constants, with_true_relations
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.groups import Groups, pooled
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import PairSums, Sums
from mahalo.rows import Rows
from mahalo.rows.labels import Label

DESCRIPTION = "the sample mean and covariance"


@dataclass(frozen=True)
class Classical(Estimator):
    """Covariances take the complete rows, and so do variances if `missing` is "drop".

    `has_em` says whether the caller could ask for EM instead.
    """

    kind: type[Sums] = PairSums
    missing: str | None = None
    has_em: bool = True

    def estimate(self, rows: Rows) -> Estimate:
        found = self.of_statistics(statistics_of(rows, self.kind))
        return with_true_relations(found, rows) if found.statistics.incomplete else found

    def of_statistics(self, statistics: Statistics) -> Estimate:
        statistics = statistics.as_frequencies()
        check_cells(statistics)
        if statistics.incomplete and (self.kind.outer or self.missing == "drop"):
            check_loss(statistics, self.missing == "drop", self.has_em)
        found = Estimate(DESCRIPTION, statistics, self.sums(statistics))
        return with_true_constants(found) if statistics.incomplete else found

    def within_groups(self, rows: Rows) -> Estimate:
        return with_true_relations(self.of_groups(Groups.of(self.kind, rows)), rows)

    def of_groups(self, groups: Groups) -> Estimate:
        total = self.of_statistics(groups.total()).statistics
        sums, means = pooled(map(self.sums, groups.members.values()))
        if np.max(sums.count - means) <= 0:
            raise DataError("No two rows share a label, so nothing varies within the groups.")
        return with_true_constants(Estimate(DESCRIPTION, total, sums, means))

    def each_group(self, rows: Rows) -> Callable[[Label], Estimate]:
        """A function that gives the estimate of one label's rows."""
        members = Groups.of(self.kind, rows).members
        return lambda label: self.of_statistics(members[label])

    def sums(self, statistics: Statistics) -> Sums:
        """The sums that this estimator uses."""
        if self.missing == "drop" and not self.kind.outer:
            return statistics.complete.by_column()
        return statistics.sums(self.kind)
