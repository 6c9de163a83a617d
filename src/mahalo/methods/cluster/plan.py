"""Check that the data can be clustered, and settle the families, columns and smallest size."""

import numpy as np

from mahalo.covariance import DIAGONAL, FULL, Covariance, Family
from mahalo.display import counted
from mahalo.errors import DataError, Remedy, warn
from mahalo.methods.cluster.families import FixedFamily
from mahalo.methods.estimate import Classical
from mahalo.methods.estimate.adequacy import check_loss
from mahalo.moments.accumulation import statistics_of
from mahalo.rows import Rows

# Above this many columns, 2(d + 1) rows are far more than variances alone need.
_WIDE = 32
_FEWEST_IN_WIDE = 10


class Plan:
    """`whole` is the covariance of all complete rows, whose support the clusters share.

    Families whose variances are fixed have none, and keep every column.
    """

    def __init__(
        self,
        rows: Rows,
        families: list[Family],
        wanted: int | None,
        min_size: float | None,
        missing: str | None,
        rough_count: float,
    ) -> None:
        self.wanted, self.min_size = wanted, min_size
        if not 1 < rows.width <= rough_count:
            families = families[:1]  # There are no correlations, or too few rows to find them.
        statistics = statistics_of(rows, families[-1].sums)
        check_loss(statistics, asked=missing == "drop")
        self.sums = Classical(families[-1].sums, "drop").of_statistics(statistics).sums
        self.statistics, self.count = statistics, self.sums.rows
        self.rounding = statistics.rounding(self.sums)
        self.whole: Covariance | None = None
        self.kept = np.arange(rows.width)
        varying = int(statistics.varying(self.sums).sum())
        if not varying:
            raise DataError("All the complete rows are equal, so there is nothing to cluster.")

        self.families = list(families)
        while True:
            richest = self.families[-1]
            if richest is FULL:
                self.whole = FULL.fit(self.sums.second, self.rounding)
            elif not isinstance(richest, FixedFamily):
                self.whole = DIAGONAL.fit(self.sums.variances, self.rounding)
            if self.whole:
                self.kept = self.whole.kept
            # With so few rows, columns would seem dependent that are not.
            determined = richest is not FULL or self.count > varying + 1
            if determined and self.count >= (wanted or 1) * self.least(richest):
                break
            if len(self.families) == 1:
                self._refuse_too_few(richest, determined, varying)
                break
            self.families.pop()
        self._warn()

    def least(self, family: Family) -> float:
        """The fewest rows in a cluster."""
        return self.default_least(family) if self.min_size is None else self.min_size

    def default_least(self, family: Family) -> float:
        rows = 2 * (len(self.kept) + 1)
        if family.sums.outer or len(self.kept) <= _WIDE:
            return rows
        return min(rows, max(self.count // max(20, 2 * (self.wanted or 0)), _FEWEST_IN_WIDE))

    def _refuse_too_few(self, family: Family, determined: bool, varying: int) -> None:
        if not determined:
            raise DataError(
                f"{counted(self.count, 'row')} are too few for a full covariance of "
                f"{counted(varying, 'column')}.",
                Remedy("use {}", family="diagonal"),
                Remedy("use fewer columns"),
            )
        if (self.wanted or 1) > 1:
            raise DataError(
                f"{counted(self.count, 'row')} are too few for {self.wanted:,} clusters of at "
                f"least {self.least(family):,.10g}.",
                Remedy("ask for fewer clusters"),
                Remedy("lower {}", min_size=...),
            )

    def _warn(self) -> None:
        if self.whole and self.whole.support:
            warn(
                f"The clusters have rank {self.whole.rank:,}, not {self.statistics.width:,}: "
                f"{self.whole.support.describe(self.statistics.columns)}. They use the other "
                "columns."
            )
        if not self.wanted and self.count < 2 * (least := self.least(self.families[0])):
            warn(
                f"{counted(self.count, 'row')} are too few for two clusters of at least "
                f"{least:,.10g}, so all are in one.",
                Remedy("lower {} to allow smaller clusters", min_size=...),
            )
