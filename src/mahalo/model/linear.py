"""Where groups share a covariance, their log-densities differ by a linear function of the row."""

import math
from collections.abc import Sequence

import numpy as np

from mahalo.model.scoring import Scorer
from mahalo.model.shapes import Shape
from mahalo.rows.affine import Affine
from mahalo.rows.arrays import Floats

# Two near groups that lie farther than this from the rest would be told apart by large terms.
_MOST_DEVIATIONS = 300


def linear_scores(scorers: Sequence[Scorer], shares: Floats) -> Affine | None:
    """The map to log(share × density) less a term common to all groups, if it is safe to use."""
    shape = scorers[0].shape
    if not shares.all() or not all(_alike(shape, scorer.shape) for scorer in scorers[1:]):
        return None
    origins = np.array([scorer.origin for scorer in scorers])
    centre, whitener = origins.mean(axis=0), shape.whitener
    mixes = whitener.ndim == 2
    steps = (origins - centre) @ whitener.T if mixes else (origins - centre) * whitener
    squared = (steps * steps).sum(axis=1)
    if squared.max() > _MOST_DEVIATIONS**2:
        return None
    slopes = steps @ whitener if mixes else steps * whitener
    return Affine(centre, slopes, np.log(shares) - squared / 2, cancellation=math.inf)


def _alike(first: Shape, second: Shape) -> bool:
    return first is second or np.array_equal(first.whitener, second.whitener)
