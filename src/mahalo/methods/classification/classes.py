"""The classes' covariances on their shared support, and how shrinkage blends them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mahalo.errors import DataError, warn
from mahalo.methods import usable
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.groups import Groups, pooled
from mahalo.model.moments import Moments
from mahalo.model.shapes import Diagonal, Shape
from mahalo.model.shapes.lifting import lifted
from mahalo.model.sums import Sums
from mahalo.rows.arrays import Floats

# A column that varies between classes but within none gets this share of its whole variance.
_LEAST_WITHIN = 1e-6
_MOST_APART = 1e8


@dataclass(frozen=True)
class Classes:
    """`spreads` (one for each class) and `pooled` cover only the columns that `whole` keeps.

    They are matrices for the full shape and vectors for the others. `target` is the pooled
    variances, none of them 0.
    """

    kind: type[Shape]
    labels: list[Any]
    sizes: Floats
    counts: Floats
    means: Floats
    spreads: list[Floats]
    pooled: Floats
    target: Floats
    whole: Shape
    moments: Moments

    @classmethod
    def of(cls, groups: Groups, kind: type[Shape], ddof: float, missing: str | None) -> "Classes":
        cross, moments = kind.needs_covariances, groups.total()
        total = usable.usable_sums(moments, cross, missing, has_em=False)
        members = []
        for label, group in groups.members.items():
            sums = group.sums if missing == "drop" else group.used(cross)
            if not np.any(sums.count):
                raise DataError(
                    f"Class {label!r} has no complete row. Leave out the columns that it lacks, "
                    'or use family="diagonal", which takes every observed cell.'
                )
            members.append(sums)
        within = pooled(members, ddof)[0]
        whole = _whole(kind, moments, total, within)
        if not whole.rank:
            raise DataError("Every column is constant, so nothing tells the classes apart.")
        if whole.support:
            warn(
                f"Classes are told apart by {whole.rank:,} of {moments.width:,} columns, as "
                f"{whole.support.describe(moments.columns)}."
            )
        within = within.take(whole.kept)
        flat = within.variances <= moments.rounding(total)[whole.kept] ** 2
        overall = kind.constrained(total.variances)[whole.kept]
        target = np.where(flat, _LEAST_WITHIN * overall, within.variances)
        # A class says nothing of a column that it never has, so there it is like the others.
        means = np.array([np.where(sums.count > 0, sums.mean, total.mean) for sums in members])
        spreads = [_spread(sums.take(whole.kept), ddof, target) for sums in members]
        sizes = np.array([group.total for group in groups.members.values()])
        counts = np.array([np.max(sums.count) for sums in members], float)
        labels = list(groups.members)
        return cls(
            kind, labels, sizes, counts, means, spreads, within.spread, target, whole, moments
        )

    def pooled_shares(self, toward_pooled: Any) -> Floats:
        """How far each class moves: as asked for one of average size, and a smaller one farther."""
        prior = np.multiply.outer(toward_pooled, np.full(len(self.counts), self.counts.mean()))
        return np.asarray(prior / (prior + np.multiply.outer(1 - toward_pooled, self.counts)))

    def gaussians(self, toward_pooled: float, toward_diagonal: float) -> list[Gaussian]:
        gaussians: list[Gaussian] = []
        for index, share in enumerate(self.pooled_shares(toward_pooled)):
            if toward_pooled == 1 and gaussians:
                shape = gaussians[0].shape
            else:
                spread = (1 - share) * self.spreads[index] + share * self.pooled
                target = np.diag(self.target) if spread.ndim == 2 else self.target
                shape = self._shape((1 - toward_diagonal) * spread + toward_diagonal * target)
            if shape.rank < self.whole.rank:
                raise DataError(
                    f"With so little shrinkage, class {self.labels[index]!r} has no spread in "
                    "some direction: it has too few rows, or a column is constant or dependent "
                    "within it. Leave shrinkage at its default."
                )
            coordinates = Coordinates(self.means[index], shape, "zca", self.moments.columns)
            count = self.counts[index]
            gaussians.append(Gaussian.assemble(coordinates, count, self.sizes[index] - count))
        return gaussians

    def _shape(self, spread: Floats) -> Shape:
        own = self.kind.best(spread, np.zeros(self.whole.rank))
        if own.rank < self.whole.rank or not self.whole.support:
            return own
        return lifted(self.kind, spread, self.whole)


def _whole(kind: type[Shape], moments: Moments, total: Sums, within: Sums) -> Shape:
    """A shape with the support of all rows together, which the classes share."""
    # With so few rows, dependent columns are an accident that new rows will not repeat.
    if kind.needs_covariances and total.count < 2 * usable.varying(moments, total).sum():
        kind = Diagonal
    spread, rounding = total.spread, moments.rounding(total)
    if kind.needs_covariances and (varying := usable.varying(moments, within)).any():
        # Classes far apart would swamp the spread within them. Nearer, they span the same space.
        nearer = _MOST_APART * (within.variances[varying] / total.variances[varying]).min()
        spread = within.spread + nearer * spread if nearer < 1 else spread
    return kind.best(spread, rounding)


def _spread(sums: Sums, ddof: float, target: Floats) -> Floats:
    freedom = sums.count - ddof
    spread = sums.spread * (sums.count / np.where(freedom > 0, freedom, np.inf))
    return spread if spread.ndim == 2 else np.where(sums.count > 0, spread, target)
