"""From the moments of groups of rows to a mixture, and the cost of that partition."""

from dataclasses import dataclass

import numpy as np

from mahalo.methods.clustering.families import Family
from mahalo.methods.clustering.plan import Plan
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.groups import Groups
from mahalo.model.mixture import Mixture
from mahalo.model.shapes import Shape
from mahalo.model.shapes.lifting import lifted
from mahalo.rows.arrays import Floats


@dataclass(frozen=True)
class Fitted:
    """The mixture that some groups of rows give, their sizes, and the cost of that partition."""

    model: Mixture
    sizes: Floats
    cost: float


@dataclass(frozen=True)
class Fitter:
    plan: Plan
    family: Family
    floor: Floats

    def fit(self, groups: Groups) -> Fitted:
        members = [groups.members[label].sums for label in sorted(groups.members)]
        sizes = np.array([np.max(sums.count) for sums in members], float)
        shares = sizes / sizes.sum()
        spreads = np.array([sums.take(self.plan.kept).spread for sums in members])
        cost = shares @ (self.family.fit(spreads, self.floor).entropies - np.log(shares))
        covariances, columns = (
            self.family.covariances(spreads, self.floor),
            self.plan.moments.columns,
        )
        gaussians = [
            Gaussian.assemble(Coordinates(sums.mean, self._shape(matrix), "zca", columns), size)
            for sums, matrix, size in zip(members, covariances, sizes.tolist(), strict=True)
        ]
        return Fitted(Mixture(np.arange(len(sizes)), shares, gaussians), sizes, float(cost))

    def _shape(self, covariance: Floats) -> Shape:
        if self.plan.whole is None:
            return self.family.shape.best(np.array(covariance), 0 * self.plan.rounding)
        return lifted(self.family.shape, covariance, self.plan.whole)
