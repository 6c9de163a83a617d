"""The moments of the classes' components on their shared support, and how shrinkage blends them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.covariance import DIAGONAL, Covariance, Family
from mahalo.covariance.extension import extended
from mahalo.errors import DataError, warn
from mahalo.linalg.triangles import cholesky
from mahalo.model.warps import Warps
from mahalo.moments.accumulation import accumulate
from mahalo.moments.groups import pooled
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import Sums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.labels import group_rows
from mahalo.tasks.classify.evidence import ClassRows

# A column that varies between classes but within none gets this share of its whole variance.
_LEAST_WITHIN = 1e-6
_MOST_APART = 1e8
# A component is tight if, in some direction, the pooled variance is this many times its own.
_TIGHT = 10
_LEAST_LEAN, _LEAST_RATIO = 0.001, 1e-12


class Shrinkage(NamedTuple):
    """How far a covariance moves toward the pooled one, and then toward the pooled variances."""

    pooled: float
    diagonal: float


# Quadratic and linear discriminant analysis, as in the textbooks.
PLAIN = (Shrinkage(0, 0), Shrinkage(1, 0))


@dataclass(frozen=True)
class Frame:
    """What all components share. They are fitted on the columns that `support` keeps.

    `total` is the sums of all rows, by column.
    """

    family: Family
    ddof: float
    support: Covariance
    total: Sums
    precision: Floats

    @classmethod
    def of(
        cls, family: Family, ddof: float, statistics: Statistics, total: Sums, classes: list[Sums]
    ) -> "Frame":
        support = _support(family, statistics, total, pooled(classes, ddof)[0])
        if not support.rank:
            raise DataError("Every column is constant, so nothing tells the classes apart.")
        if support.support:
            warn(
                f"Classes are told apart by {support.rank:,} of {statistics.width:,} columns, as "
                f"{support.support.describe(statistics.columns)}."
            )
        return cls(family, ddof, support, total.by_column(), statistics.precision)

    def sums(self, points: ClassRows) -> dict[int, Sums]:
        """Those of each component that has any of these rows."""
        table, kind = Table(points.values, weights=points.weights), self.family.sums
        groups = group_rows(points.components)
        return {index: accumulate(kind, table.take(rows)).sums(kind) for index, rows in groups}

    def kept(self, values: Floats) -> Floats:
        return values[..., self.support.kept] if self.support.support else values

    def covariance(self, second: Floats) -> Covariance | None:
        """That of all columns, from second moments of the kept ones, unless those are flat."""
        shape = self.family.fit(second, np.zeros(self.support.rank))
        shape = shape if shape.support else extended(shape, self.support)
        return shape if shape.rank == self.support.rank else None


@dataclass(frozen=True)
class ClassParts:
    """Each component's sums, after any `warps`, and the class that owns it.

    `floor` is the variance that rounding hides in each kept column. It is added to the pooled one.
    If `sparing`, tight components are shrunk less than the others.
    """

    frame: Frame
    members: list[Sums]
    owners: Indices
    floor: Floats | float = 0.0
    warps: Warps | None = None
    sparing: bool = False

    def __len__(self) -> int:
        return len(self.members)

    def refitted(self, points: ClassRows) -> "ClassParts":
        """The components of these rows, which are numbered from 0 without gaps."""
        members = list(self.frame.sums(points).values())
        owners = np.zeros(len(members), np.intp)
        owners[points.components] = points.classes
        return replace(self, members=members, owners=owners)

    @cached_property
    def counts(self) -> Floats:
        return np.array([sums.rows for sums in self.members])

    @cached_property
    def freedoms(self) -> Floats:
        return np.maximum(self.counts - 1, 0.0)

    @cached_property
    def means(self) -> Floats:
        # A component says nothing of a column that it never has, so there it is like the others.
        overall = self.frame.total.mean
        return np.array([np.where(sums.count > 0, sums.mean, overall) for sums in self.members])

    @cached_property
    def pooled(self) -> Floats:
        """The covariance within components: a matrix for the full family, or else variances."""
        kind = self.frame.family.sums
        return np.asarray(self._within.second + kind.uncorrelated(self.floor + 0 * self.target))

    @cached_property
    def target(self) -> Floats:
        """The pooled variances, none of them 0."""
        frame, variances = self.frame, self._within.variances + self.floor
        flat = variances <= frame.kept(frame.total.rounding(frame.precision)) ** 2
        overall = frame.kept(frame.family.constrained(frame.total.variances))
        return np.where(flat, _LEAST_WITHIN * overall, variances)

    def shares(self, of_classes: Floats) -> Floats:
        totals = np.bincount(self.owners, self.counts)
        return np.asarray((of_classes / totals)[self.owners] * self.counts)

    @cached_property
    def exposures(self) -> Floats:
        """The part of the shrinkage that each takes. The least of it would swamp a tight one."""
        if not self.sparing:
            return np.ones(len(self))
        wide = self.blend(0, 1, _LEAST_LEAN)
        return np.array([self._tightness(index, wide) ** 2 for index in range(len(self))])

    def leans(self, toward_pooled: float, toward_diagonal: Floats | float) -> Floats:
        """How far each moves toward the pooled variances."""
        exposures = self.exposures if toward_pooled < 1 else np.ones(len(self))
        return np.asarray(toward_diagonal * exposures)

    def moves(self, toward_pooled: float) -> Floats:
        """How far each moves: as asked for one of average size, and a smaller one farther."""
        prior = toward_pooled * self.counts.mean() * self.exposures
        return np.asarray(prior / (prior + (1 - toward_pooled) * self.counts))

    def blend(self, index: int, move: float, toward_diagonal: float = 0.0) -> Floats:
        """One component's second moments, after it has moved so far toward the pooled ones."""
        kind = self.frame.family.sums
        spread = self.pooled if move == 1 else (1 - move) * self._own(index) + move * self.pooled
        if not toward_diagonal:
            return spread
        toward_diagonal *= self.exposures[index] if move < 1 else 1
        return (1 - toward_diagonal) * spread + toward_diagonal * kind.uncorrelated(self.target)

    def row_weights(self, toward_pooled: float) -> tuple[Floats, Floats]:
        """What a row weighs in each `blend`: more if it is the component's own, and in any case."""
        moves, ddof = self.moves(toward_pooled), self.frame.ddof
        own, every = self.counts - ddof, self.counts.sum() - ddof * len(self)
        return (1 - moves) / np.where(own > 0, own, np.inf), moves / (
            every if every > 0 else np.inf
        )

    def fullness(self, toward_pooled: float, toward_diagonal: Floats | float) -> Floats:
        """The part of the true covariance that each estimate has on average. Each mean that is
        estimated takes one row's worth."""
        own, every = self.row_weights(toward_pooled)
        blended = own * self.freedoms + every * self.freedoms.sum()
        diagonal = self.row_weights(1.0)[1] * self.freedoms.sum()
        leans = self.leans(toward_pooled, toward_diagonal)
        return np.asarray((1 - leans) * blended + leans * diagonal)

    def inflations(self, shrinkage: Shrinkage) -> Floats:
        """How many times wider than each estimate a new row's spread about its mean is."""
        fullness = self.fullness(*shrinkage)
        return (1 + 1 / np.maximum(self.counts, 1)) / np.where(fullness > 0, fullness, 1.0)

    @cached_property
    def _within(self) -> Sums:
        return pooled(self.members, self.frame.ddof)[0].take(self.frame.support.kept)

    def _tightness(self, index: int, wide: Floats) -> float:
        """Its least variance in any direction, over that of a tight one, and at most 1."""
        own, family = self._own(index), self.frame.family
        # By chance alone, the least deviation among so few rows can be this part of the true one.
        chance = 1 - (np.sqrt(len(own) if own.ndim == 2 else 1) + 2) / np.sqrt(self.counts[index])
        if chance <= 0:
            return 1.0
        # A constant column shows no scale.
        constant = (own.diagonal() if own.ndim == 2 else own) < _LEAST_RATIO * self.target
        own, tight = own + family.sums.uncorrelated(constant * self.target), chance**2 / _TIGHT
        if own.ndim == 1:
            least = (family.constrained(own) / family.constrained(wide)).min()
        elif cholesky(own - tight * wide) is not None:
            return 1.0
        else:
            root = np.linalg.cholesky(wide)
            least = np.linalg.eigvalsh(np.linalg.solve(root, np.linalg.solve(root, own).T))[0]
        # One with an exact relation has no covariance without the shrinkage.
        return float(least / tight) if _LEAST_RATIO < least < tight else 1.0

    def _own(self, index: int) -> Floats:
        sums, support = self.members[index], self.frame.support
        sums = sums.take(support.kept) if support.support else sums
        freedom = sums.count - self.frame.ddof
        second = sums.second * (sums.count / np.where(freedom > 0, freedom, np.inf))
        return second if sums.outer else np.where(sums.count > 0, second, self.target)


def _support(family: Family, statistics: Statistics, total: Sums, within: Sums) -> Covariance:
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
