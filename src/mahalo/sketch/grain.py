"""How finely a model may resolve each column, so that a distance means something."""

import numpy as np

from mahalo.rows.arrays import Floats, Mask
from mahalo.sketch.profile import FEW_VALUES, Profile

# One column is a function of another if it moves the same way in this share of the steps between
# the other's neighbouring values. Noise would make that about a half.
_CONCORDANT = 0.85
_MOST_ROWS = 1000
# A leap is this many times the median one, as such values spread as widely as they lie from 0.
_LEAP = 2


def lone_columns(profile: Profile, count: int) -> Mask:
    """Those in which one of so many rows alone differs from a constant."""
    rows = count * (1 - profile.missing)
    return np.asarray(
        (profile.levels == 2) & (profile.deviations**2 * rows < 1.5 * profile.steps**2)
    )


def grains(cells: Floats, profile: Profile) -> Floats:
    """Each column's step, its leap from a value that most rows have, or the bend of a formula that
    ties it to another: whichever is most.

    A value that stands alone is a typo and no step, so it lies as far out as it would in a plain
    fit or, if it is wild, in units of the constant.
    """
    steps = np.maximum(profile.steps, _leaps(cells, profile))
    steps = np.where(lone_columns(profile, len(cells)), 12**0.5 * profile.deviations, steps)
    return np.maximum(np.where(steps > 0, steps, np.abs(profile.centre)), _bends(cells, profile))


def _leaps(cells: Floats, profile: Profile) -> Floats:
    """A column that is mostly one value, such as rain that is mostly 0, is first of all a yes or a
    no. So its other values lie no farther out than a yes does, if they are of the usual size."""
    leaps, middles = np.zeros(cells.shape[1]), profile.quantiles[50]
    shares = (profile.quantiles == middles).mean(axis=0)
    for column in np.flatnonzero((shares > 0.5) & (profile.levels > 2)):
        own, (low, high) = cells[:, column], profile.fences[:, column]
        others = own[(own != middles[column]) & (own >= low) & (own <= high)] - middles[column]
        if len(others):
            leaps[column] = (2 * shares[column] - 1) * _LEAP * np.median(np.abs(others))
    return leaps


def _bends(cells: Floats, profile: Profile) -> Floats:
    """Where one column is a curved function of another, such as its logarithm, rows at the curve's
    ends are far from its line, and yet have nothing wrong."""
    bends, (low, middle, high) = np.zeros(cells.shape[1]), profile.quantiles[[10, 50, 90]]
    if len(fine := np.flatnonzero((profile.levels > 2 * FEW_VALUES) & (high > low))) < 2:
        return bends
    shapes = (profile.quantiles[10:91, fine] - middle[fine]) / (high - low)[fine]
    tame = profile.tamed(np.where(np.isnan(cells[:_MOST_ROWS]), middle, cells[:_MOST_ROWS]))[
        :, fine
    ]
    ranks = tame.argsort(axis=0).argsort(axis=0) - (len(tame) - 1) / 2
    products = ranks.T @ ranks
    np.fill_diagonal(products, 0)
    for own, other in enumerate(np.abs(products).argmax(axis=1).tolist()):
        sign = int(np.sign(products[own, other])) or 1
        moves = np.diff(tame[ranks[:, own].argsort()][:, [own, other]], axis=0)
        moves = moves[moves.any(axis=1)] * [1, sign]
        if len(moves) > FEW_VALUES and (moves > 0).all(axis=1).mean() > _CONCORDANT:
            gap = np.abs(shapes[:, own] - sign * shapes[::sign, other]).max()
            bends[fine[own]] = 12**0.5 * gap * (high - low)[fine[own]]
    return bends
