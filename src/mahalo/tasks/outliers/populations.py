"""The populations of a density: sets of components with no rows between them."""

import numpy as np

from mahalo.model.density import Density
from mahalo.rows.arrays import Indices

# Two components lie apart if so many deviations of each, along their discriminant, fit between
# their means.
_DEVIATIONS = 3.5
# Fewer rows than this are no population.
_LEAST_SHARE, _LEAST_ROWS = 0.03, 5


def populations(density: Density) -> Indices | None:
    """Each component's population, the larger first; or -1 for the main body and for strays.

    None if the rows are all one.
    """
    stack, shares = density.stack, density.components.shares
    first, second = np.triu_indices(len(shares), 1)
    steps, pairs = stack.means[first] - stack.means[second], stack.covariances[[first, second]]
    axes = np.linalg.solve(pairs.sum(axis=0), steps[..., None])[..., 0]
    deviations = np.sqrt(np.einsum("pi,spij,pj->sp", axes, pairs, axes)).sum(axis=0)
    labels = np.arange(len(shares))
    for pair in np.flatnonzero((axes * steps).sum(axis=1) <= _DEVIATIONS * deviations):
        labels[labels == labels[first[pair]]] = labels[second[pair]]
    sizes = np.bincount(labels, shares)
    large = sizes >= max(_LEAST_SHARE, _LEAST_ROWS / density.rows)
    return (
        np.where(large, (-sizes).argsort().argsort() - 1, -1)[labels] if large.sum() > 1 else None
    )
