"""From the moments of groups of rows to a mixture, and the cost of that partition."""

from dataclasses import dataclass

import numpy as np

from mahalo.covariance import Family
from mahalo.covariance.extension import extended
from mahalo.methods.cluster.plan import Plan
from mahalo.methods.cluster.points import cross_entropies
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.mixture import Mixture
from mahalo.moments.groups import Groups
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
        members = [groups.members[label].complete for label in sorted(groups.members)]
        sizes = np.array([sums.rows for sums in members])
        shares, plan = sizes / sizes.sum(), self.plan
        seconds = np.array([sums.take(plan.kept).second for sums in members])
        stack = self.family.stack(np.zeros(seconds.shape[:2]), seconds, self.floor)
        cost = shares @ (cross_entropies(stack, seconds) - np.log(shares))
        gaussians = []
        for sums, second in zip(members, stack.covariances, strict=True):
            covariance = self.family.fit(np.array(second), np.zeros(len(plan.kept)))
            covariance = extended(covariance, plan.whole) if plan.whole else covariance
            coordinates = Coordinates(sums.mean, covariance, "zca", plan.statistics.columns)
            gaussians.append(Gaussian._restore(coordinates, sums.rows))
        return Fitted(Mixture(np.arange(len(sizes)), shares, gaussians), sizes, float(cost))
