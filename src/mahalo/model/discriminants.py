"""The spread of a mixture within its groups, and the axes along which the groups differ."""

from collections.abc import Sequence

import numpy as np

from mahalo.covariance import DIAGONAL, FULL, Covariance, Diagonal, Family
from mahalo.covariance.extension import extended
from mahalo.model.components import Components
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.rows.arrays import Floats, Indices

# An axis along which the centres spread less than this part of the first one's is rounding.
_NEGLIGIBLE = 1e-12


def merged(gaussians: Sequence[Gaussian], shares: Floats) -> Gaussian:
    """The Gaussian with the mean and covariance of a mixture of these."""
    if len(gaussians) == 1:
        return gaussians[0]
    means, shares = np.array([gaussian.mean for gaussian in gaussians]), _scaled(shares)
    mean = _centre(means, shares)
    covariance = _spread(gaussians, shares, means - mean, FULL)
    count = sum(gaussian.count or 0.0 for gaussian in gaussians) or None
    return Gaussian._restore(Coordinates(mean, covariance, "zca", gaussians[0].columns), count)


def within_groups(components: Components, members: Sequence[Indices]) -> tuple[Floats, Covariance]:
    """Each group's centre, and the covariance of the rows about those. `members` are the groups."""
    steps = components.means.copy()
    centres = np.array([_centre(steps[own], _scaled(components.shares[own])) for own in members])
    if components.covariance and len(members) == len(components):
        return centres, components.covariance
    for own, centre in zip(members, centres, strict=True):
        steps[own] -= centre
    diagonal = all(isinstance(g._covariance, Diagonal) for g in components.gaussians)
    family = DIAGONAL if diagonal else FULL
    return centres, _spread(components.gaussians, components.shares, steps, family)


def discriminant_axes(centres: Floats, shares: Floats, within: Covariance) -> tuple[Floats, Floats]:
    """Fisher's axes: their origin, and a row of coefficients for each, the most telling first.

    Within groups, the coordinates are uncorrelated and have variance 1.
    """
    origin, count = _centre(centres, shares), min(len(centres) - 1, within.rank)
    steps = (centres - origin) * np.sqrt(shares)[:, None]
    mixes, spreads, _ = np.linalg.svd(within.whiten(steps), full_matrices=False)
    spreads[spreads <= _NEGLIGIBLE * spreads.max(initial=0)] = np.inf
    axes = (mixes / spreads).T[:count] @ within.solve(steps)
    # The sign is that which makes an axis's largest standardised coefficient positive.
    largest = np.abs(axes * within.deviations).argmax(axis=1)
    return origin, axes * np.sign(axes[np.arange(count), largest])[:, None]


def _scaled(shares: Floats) -> Floats:
    return shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))


def _centre(means: Floats, shares: Floats) -> Floats:
    return np.asarray(means[0] + shares @ (means - means[0]))


def _spread(
    gaussians: Sequence[Gaussian], shares: Floats, steps: Floats, family: Family
) -> Covariance:
    """The mean covariance of Gaussians about points that are `steps` away from their means."""
    support, outer = gaussians[0]._covariance, family.sums.outer
    kept = support.kept
    steps = steps[:, kept]
    second = steps.T * shares @ steps if outer else shares @ steps**2
    for share, gaussian in zip(shares, gaussians, strict=True):
        shape = gaussian._covariance
        second += share * (shape.dense()[np.ix_(kept, kept)] if outer else shape.variances[kept])
    return extended(family.fit(second, np.zeros(len(kept))), support)
