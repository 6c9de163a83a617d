"""The moments of the classes' components, and how shrinkage blends them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.covariance import Family
from mahalo.model.warps import Warps
from mahalo.moments.accumulation import accumulate
from mahalo.moments.sums import Sums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.labels import group_rows
from mahalo.sketch import Sketch

# A column that varies between classes but within none gets this share of that variance.
_LEAST_WITHIN = 1e-6
# Classes with fewer rows than this for each column say too little to be worth a covariance each.
_FEWEST_PER_COLUMN = 0.1


class Shrinkage(NamedTuple):
    """How far a covariance moves toward the pooled one, and then toward the pooled variances."""

    pooled: float
    diagonal: float


# Quadratic and linear discriminant analysis, as in the textbooks.
PLAIN = (Shrinkage(0, 0), Shrinkage(1, 0))


def labels_of(rows: Sketch | Table) -> Indices:
    """The numbers of the rows' classes, or of their components."""
    assert rows.labels is not None
    return rows.labels


def sums_by_label(kind: type[Sums], table: Table) -> dict[int, Sums]:
    groups = group_rows(labels_of(table))
    return {index: accumulate(kind, table.take(rows)).sums(kind) for index, rows in groups}


@dataclass(frozen=True)
class ClassParts:
    """Each component's sums, after any `warps`; and its class.

    Attributes
    ----------
    scatter : the squares and products of all rows about their components' means
    floor : a variance that is added to each column, for its rounding or as a ridge
    precision : each column's relative rounding
    """

    family: Family
    ddof: float
    members: list[Sums]
    owners: Indices
    scatter: Floats
    floor: Floats
    precision: Floats
    warps: Warps | None = None

    def __len__(self) -> int:
        return len(self.members)

    def with_members(self, members: list[Sums], owners: Indices) -> "ClassParts":
        scatter = sum((sums.count * sums.second for sums in members), np.zeros(()))
        return replace(self, members=members, owners=owners, scatter=scatter)

    def refitted(self, points: Sketch, owners: Indices) -> "ClassParts":
        """The components that label these rows."""
        members = sums_by_label(self.family.sums, points.table()).values()
        return self.with_members(list(members), owners)

    def in_columns(self, kept: Indices) -> "ClassParts":
        if len(kept) == len(self.floor):
            return self
        parts = replace(self, floor=self.floor[kept], precision=self.precision[kept])
        scatter = self.scatter[np.ix_(*[kept] * self.scatter.ndim)]
        return replace(parts, members=[sums.take(kept) for sums in self.members], scatter=scatter)

    def including(self, more: dict[int, Sums]) -> "ClassParts":
        """With more rows in some components, at a cost that the others do not add to."""
        members, scatter = list(self.members), self.scatter
        for index, sums in more.items():
            before, members[index] = members[index], members[index] + sums
            pull = before.count * sums.count / np.maximum(members[index].count, 1e-300)
            between = pull * sums.products(sums.mean - before.mean)
            scatter = scatter + sums.count * sums.second + between
        return replace(self, members=members, scatter=scatter)

    def only_pooled(self) -> "ClassParts":
        """Without the components' own correlations, which a pooled model has no use for."""
        return replace(self, members=[sums.by_column() for sums in self.members])

    @property
    def must_pool(self) -> bool:
        few = self.counts.mean() < _FEWEST_PER_COLUMN * len(self.floor)
        return self.family.sums.outer and bool(few or not self.members[0].outer)

    @cached_property
    def counts(self) -> Floats:
        return np.array([sums.rows for sums in self.members])

    @cached_property
    def means(self) -> Floats:
        means = np.array([sums.mean for sums in self.members])
        if self._cells.all():
            return means
        # A component says nothing of a column that it never has, so there it is like the others.
        return np.where(
            self._cells > 0, means, np.average(means, 0, self._cells + 1e-300 + 0 * means)
        )

    @cached_property
    def pooled(self) -> Floats:
        """The covariance within components: a matrix for the full family, or else variances."""
        freedom = (self._cells - self.ddof * (self._cells > 0)).sum(axis=0)
        return np.asarray(
            self.scatter / np.where(freedom > 0, freedom, np.inf)
            + self.family.sums.uncorrelated(self.floor)
        )

    @cached_property
    def target(self) -> Floats:
        """The pooled variances, none of them 0."""
        variances = self.pooled.diagonal() if self.family.sums.outer else self.pooled
        flat = variances <= (self.precision * np.abs(self.means).max(axis=0)) ** 2
        between = self.family.constrained(self.means.var(axis=0))
        return np.where(flat, _LEAST_WITHIN * between, variances)

    def shares(self, of_classes: Floats) -> Floats:
        totals = np.bincount(self.owners, self.counts)
        return np.asarray((of_classes / totals)[self.owners] * self.counts)

    def moves(self, toward_pooled: float) -> Floats:
        """How far each moves: as asked for one of average size, and a smaller one farther."""
        prior = toward_pooled * self.counts.mean()
        return np.asarray(prior / (prior + (1 - toward_pooled) * self.counts))

    def blend(self, index: int, move: float, toward_diagonal: float = 0.0) -> Floats:
        """One component's second moments, after it has moved so far toward the pooled ones."""
        spread = self.pooled if move == 1 else (1 - move) * self._own(index) + move * self.pooled
        if not toward_diagonal:
            return spread
        diagonal = self.family.sums.uncorrelated(self.target)
        return (1 - toward_diagonal) * spread + toward_diagonal * diagonal

    def row_weights(self, toward_pooled: float) -> tuple[Floats, Floats]:
        """What a row weighs in each `blend`: more if it is the component's own, and in any case."""
        moves, own = self.moves(toward_pooled), self.counts - self.ddof
        every = own.sum() if own.sum() > 0 else np.inf
        return (1 - moves) / np.where(own > 0, own, np.inf), moves / every

    def fullness(self, toward_pooled: float, toward_diagonal: Floats | float) -> Floats:
        """The part of the true covariance that each estimate has on average. Each mean that is
        estimated takes one row's worth."""
        (own, every), freedoms = self.row_weights(toward_pooled), np.maximum(self.counts - 1, 0)
        blended = own * freedoms + every * freedoms.sum()
        diagonal = self.row_weights(1.0)[1] * freedoms.sum()
        return np.asarray((1 - toward_diagonal) * blended + toward_diagonal * diagonal)

    def inflations(self, shrinkage: Shrinkage) -> Floats:
        """How many times wider than each estimate a new row's spread about its mean is."""
        fullness = self.fullness(*shrinkage)
        return (1 + 1 / np.maximum(self.counts, 1)) / np.where(fullness > 0, fullness, 1.0)

    @cached_property
    def _cells(self) -> Floats:
        """The weight of each component's observed cells: in all columns, or in each."""
        counts = np.broadcast_arrays(*(sums.count for sums in self.members))
        return np.reshape(counts, (len(self), -1))

    def _own(self, index: int) -> Floats:
        sums = self.members[index]
        freedom = sums.count - self.ddof
        second = sums.second * (
            sums.count / np.where(freedom > 0, freedom, np.inf)
        ) + self.family.sums.uncorrelated(self.floor)
        return second if sums.outer else np.where(sums.count > 0, second, self.target)
