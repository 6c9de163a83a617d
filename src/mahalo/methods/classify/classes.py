"""The classes' covariances on their shared support, and how shrinkage blends them."""

from dataclasses import dataclass

import numpy as np

from mahalo.covariance import DIAGONAL, Covariance, Family
from mahalo.covariance.extension import extended
from mahalo.errors import DataError, Remedy, warn
from mahalo.methods.estimate import Classical
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.moments.groups import Groups, pooled
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import Sums
from mahalo.rows.arrays import Floats
from mahalo.rows.labels import Label

# A column that varies between classes but within none gets this share of its whole variance.
_LEAST_WITHIN = 1e-6
_MOST_APART = 1e8


@dataclass(frozen=True)
class Classes:
    """`spreads` (one for each class) and `pooled` cover only the columns that `whole` keeps.

    They are matrices for the full shape and vectors for the others. `target` is the pooled
    variances, none of them 0.
    """

    family: Family
    labels: list[Label]
    sizes: Floats
    counts: Floats
    means: Floats
    spreads: list[Floats]
    pooled: Floats
    target: Floats
    whole: Covariance
    statistics: Statistics

    @classmethod
    def of(cls, groups: Groups, family: Family, ddof: float, missing: str | None) -> "Classes":
        estimator, statistics = Classical(family.sums, missing, has_em=False), groups.total()
        total = estimator.of_statistics(statistics).sums
        members = []
        for label, group in groups.members.items():
            sums = estimator.sums(group)
            if not np.any(sums.count):
                raise DataError(
                    f"Class {label!r} has no complete row.",
                    Remedy("leave out the columns that it lacks"),
                    Remedy("use {}, which takes every observed cell", family="diagonal"),
                )
            members.append(sums)
        within = pooled(members, ddof)[0]
        whole = _whole(family, statistics, total, within)
        if not whole.rank:
            raise DataError("Every column is constant, so nothing tells the classes apart.")
        if whole.support:
            warn(
                f"Classes are told apart by {whole.rank:,} of {statistics.width:,} columns, as "
                f"{whole.support.describe(statistics.columns)}."
            )
        within = within.take(whole.kept)
        flat = within.variances <= statistics.rounding(total)[whole.kept] ** 2
        overall = family.constrained(total.variances)[whole.kept]
        target = np.where(flat, _LEAST_WITHIN * overall, within.variances)
        # A class says nothing of a column that it never has, so there it is like the others.
        means = np.array([np.where(sums.count > 0, sums.mean, total.mean) for sums in members])
        spreads = [_second(sums.take(whole.kept), ddof, target) for sums in members]
        sizes = np.array([group.total for group in groups.members.values()])
        counts = np.array([np.max(sums.count) for sums in members], float)
        labels = list(groups.members)
        return cls(
            family, labels, sizes, counts, means, spreads, within.second, target, whole, statistics
        )

    def pooled_shares(self, toward_pooled: float | Floats) -> Floats:
        """How far each class moves: as asked for one of average size, and a smaller one farther."""
        prior = np.multiply.outer(toward_pooled, np.full(len(self.counts), self.counts.mean()))
        return np.asarray(prior / (prior + np.multiply.outer(1 - toward_pooled, self.counts)))

    def gaussians(self, toward_pooled: float, toward_diagonal: float) -> list[Gaussian]:
        gaussians: list[Gaussian] = []
        for index, share in enumerate(self.pooled_shares(toward_pooled)):
            if toward_pooled == 1 and gaussians:
                shape = gaussians[0]._covariance
            else:
                spread = (1 - share) * self.spreads[index] + share * self.pooled
                target = self.family.sums.uncorrelated(self.target)
                blend = (1 - toward_diagonal) * spread + toward_diagonal * target
                shape = self.family.fit(blend, np.zeros(self.whole.rank))
                shape = shape if shape.support else extended(shape, self.whole)
            if shape.rank < self.whole.rank:
                raise DataError(
                    f"With so little shrinkage, class {self.labels[index]!r} has no spread in "
                    "some direction: it has too few rows, or a column is constant or dependent "
                    "within it.",
                    Remedy("leave {} at its default", shrinkage=...),
                )
            coordinates = Coordinates(self.means[index], shape, "zca", self.statistics.columns)
            count = self.counts[index]
            gaussians.append(Gaussian._restore(coordinates, count, self.sizes[index] - count))
        return gaussians


def _whole(family: Family, statistics: Statistics, total: Sums, within: Sums) -> Covariance:
    """A covariance with the support of all rows together, which the classes share."""
    second, rounding = total.second, statistics.rounding(total)
    if not total.outer:
        return family.fit(second, rounding)
    # With so few rows, dependent columns are an accident that new rows will not repeat.
    if total.count < 2 * statistics.varying(total).sum():
        return DIAGONAL.fit(total.variances, rounding)
    if (varying := statistics.varying(within)).any():
        # Scale down the spread between classes, so that it cannot hide a direction within them.
        factor = _MOST_APART * (within.variances[varying] / total.variances[varying]).min()
        second = within.second + factor * second if factor < 1 else second
    return family.fit(second, rounding)


def _second(sums: Sums, ddof: float, target: Floats) -> Floats:
    freedom = sums.count - ddof
    second = sums.second * (sums.count / np.where(freedom > 0, freedom, np.inf))
    return np.where(sums.count > 0, second, sums.uncorrelated(target))
