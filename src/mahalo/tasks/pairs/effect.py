"""The average effect on the matched treated rows, after Abadie and Imbens (2006, 2011)."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from mahalo.errors import quietly
from mahalo.model.gaussian import Gaussian
from mahalo.rows.arrays import Floats, Indices, Mask

# So many exact strata get a level of their own in the regression.
_MOST_STRATA = 50
# Beyond so many unmatched controls, more add nothing to the regression that they only steady.
_MOST_SPARE = 2000
# The regression gets curvature, and then interactions, when it has so many controls for each term.
_CONTROLS_PER_TERM = 6
_MOST_TERMS = 100


class Effect(NamedTuple):
    estimate: float
    standard_error: float
    freedom: float

    def interval(self, level: float) -> tuple[float, float]:
        reach = float(special.stdtrit(self.freedom, (1 + level) / 2)) * self.standard_error
        return self.estimate - reach, self.estimate + reach


def effect_on_treated(
    gaussian: Gaussian,
    values: Floats,
    outcomes: Floats,
    strata: Indices,
    is_treated: Mask,
    pairs: tuple[Indices, Indices],
) -> Effect:
    """Each pair's difference, less the part that its covariates predict.

    The prediction is a regression among the controls, weighted as they were used. The variance is
    that of the differences, plus what the controls add by being used twice or in the regression.
    """
    treated, which, counts = np.unique(pairs[0], return_inverse=True, return_counts=True)
    if not (count := len(treated)):
        return Effect(math.nan, math.nan, math.nan)
    shares = 1 / counts[which]
    uses, squares = (np.bincount(pairs[1], part, len(values)) for part in (shares, shares**2))
    spare = np.flatnonzero(~is_treated & (uses == 0))
    spare = spare[outcomes[spare].argsort()]
    controls = np.append(np.flatnonzero(uses), spare[:: len(spare) // _MOST_SPARE + 1])
    rows, uses, squares = np.append(controls, treated), uses[controls], squares[controls]
    white = gaussian.transform(values[rows])
    design = _terms(values[rows], white, count**2 / float(uses @ uses))
    if 0 < strata.max() < _MOST_STRATA:
        design = np.column_stack([design, strata[rows, None] == np.arange(1, strata.max() + 1)])
    # All controls together count for a row for each slope, so that few pairs cannot overfit.
    weights = uses + design.shape[1] / len(controls)
    design = design - weights @ design[: len(controls)] / weights.sum()
    own, other = design[: len(controls)], design[len(controls) :]
    solver = np.linalg.pinv((own.T * weights) @ own, 1e-10, hermitian=True) @ (own.T * weights)
    if len(controls) < own.shape[1] + 3:
        solver[:] = 0.0
    residuals = np.zeros(len(values))
    levels = outcomes[rows] - outcomes[controls].mean()
    residuals[rows] = levels - design @ (solver @ levels[: len(controls)])
    differences = residuals[treated] - np.bincount(which, shares * residuals[pairs[1]])
    if min(count, len(controls)) < 2:
        return Effect(float(differences.mean()), math.nan, math.nan)

    # The estimate is linear in the controls' outcomes, with these weights times -1/count.
    pulls = uses + (other.sum(axis=0) - uses @ own) @ solver
    leverages = np.einsum("ij,ji->i", own, solver)
    with quietly():
        nearest = Gaussian(np.zeros(white.shape[1]), 1.0).neighbors(white[: len(controls)], 1)[1]
    noise = (residuals[controls] - residuals[controls[nearest[:, 0]]]) ** 2 / 2
    # The differences show each use of a control, but not that uses share its noise.
    unseen = (pulls**2 - (1 - leverages) * squares + (uses**2 - squares) / (count - 1)) * noise
    seen = count * differences.var(ddof=1)
    variance = seen + max(unseen.sum(), 0.0)
    # Satterthwaite's: a few controls that are used often leave the variance unsure.
    unsure = seen**2 / (count - 1) + unseen @ unseen / 2
    freedom = max(variance**2 / unsure, 1.0) if unsure else math.inf
    return Effect(float(differences.mean()), math.sqrt(variance) / count, float(freedom))


def _terms(values: Floats, white: Floats, controls: float) -> Floats:
    """The richest polynomial, up to a quadratic, that so many effective controls can fit."""
    graded = ((values != values.min(axis=0)) & (values != values.max(axis=0))).any(axis=0)
    scores = values[:, graded] - values[:, graded].mean(axis=0)
    scores /= scores.std(axis=0)
    room, each = min(controls / _CONTROLS_PER_TERM, _MOST_TERMS), np.arange(scores.shape[1])
    for first, second in (np.triu_indices(len(each)), (each, each)):
        if white.shape[1] + len(first) <= room:
            return np.column_stack([white, scores[:, first] * scores[:, second]])
    return white
