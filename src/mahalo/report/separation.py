"""Whether groups are plainly separate."""

import math

from mahalo.model.gaussian import Gaussian
from mahalo.model.mixture import Mixture

# A smaller share of the rows could be a clump of bad ones.
_TELLING_SHARE = 0.1
# Cutting one flat or skewed lump in two leaves the centres at most about 3.5 deviations apart.
PLAINLY_APART = 4.0
_MOST_COMPARED = 20


def is_plain(mixture: Mixture) -> bool:
    """Whether these groups, other than small ones, are plainly separate."""
    return widest_gap(mixture, _TELLING_SHARE) >= PLAINLY_APART


def widest_gap(mixture: Mixture, least: float = 0.0) -> float:
    """How far apart the groups' centres are, in deviations, across the clearest split of them.

    Groups count if they have the `least` share, or half of an equal one, and rows enough to fit.
    """
    large = [
        gaussian
        for gaussian, share in zip(mixture.gaussians, mixture.shares, strict=True)
        if share >= min(least, 0.5 / len(mixture.shares))
        and (gaussian.count or 0) > gaussian.rank + 1
    ][:_MOST_COMPARED]
    if not large:
        return 0.0
    # Grow one set by its nearest outsider each time; the longest step is the widest gap.
    reach, widest, latest = dict.fromkeys(large[1:], math.inf), 0.0, large[0]
    while reach:
        for other in reach:
            between = Gaussian(latest.mean, (latest.covariance + other.covariance) / 2)
            gap = between.distance(other.mean[None], off_support="ignore")[0]
            reach[other] = min(reach[other], float(gap))
        latest = min(reach, key=reach.__getitem__)
        widest = max(widest, reach.pop(latest))
    return widest
