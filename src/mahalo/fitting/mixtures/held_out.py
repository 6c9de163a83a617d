"""The laws that rows show when they are measured by a mixture that was fitted without them."""

import numpy as np
import scipy

from mahalo.model.laws import Predictive
from mahalo.model.membership import Ranking
from mahalo.rows.arrays import Floats

_TAILS = 2.0 ** np.arange(1, 15, 0.5)
_QUANTILES, _FEWEST_IN_TAIL = 64, 10
# Under a true law, -ln p has an exponential tail with mean 1. That is worth so many rows.
_TRUST = 10


def student_law(squared: Floats, ranks: Floats, weights: Floats) -> tuple[Predictive, float]:
    """Of those that have these distances' median, the likeliest; and its log-likelihood."""
    # Few rows cannot show that tails are light, though more columns make it easier to see.
    freedoms = np.minimum(_TAILS, len(squared) * max(ranks.max() / 10, 1))[:, None]
    median = np.quantile(squared / ranks, 0.5, weights=weights, method="inverted_cdf")
    scales = max(median, 1e-9) / scipy.special.fdtri(np.median(ranks), freedoms, 0.5)
    fits = log_densities(squared, ranks, freedoms, freedoms * scales) @ weights
    best = fits.argmax()
    return Predictive(float(freedoms[best, 0]), float(scales[best, 0])), float(fits[best])


def log_densities(squared: Floats, ranks: Floats, freedoms: Floats, scales: Floats) -> Floats:
    """Those of rows whose density falls as (1 + D² / scale)^(-(freedom + r) / 2)."""
    power, gammaln = (freedoms + ranks) / 2, scipy.special.gammaln
    constant = gammaln(power) - gammaln(freedoms / 2) - ranks / 2 * np.log(scales)
    return np.asarray(constant - power * np.log1p(squared / scales))


def ranking(scores: Floats, weights: Floats, expected: float = 0) -> Ranking:
    """The tail's mean is drawn toward an `expected` one, if there is any."""
    trust = _TRUST if expected else 0
    order, count = np.argsort(-scores), len(scores)
    ranked, weights = scores[order], weights[order]
    tails = np.cumsum(weights) / (count + 1)
    beyond = min(max(_FEWEST_IN_TAIL, count // 200), count - 1)
    excess = weights[:beyond] @ (ranked[:beyond] - ranked[beyond]) + trust * expected + 1e-100
    places = np.unique(np.geomspace(beyond + 1, count, _QUANTILES).round().astype(int))[::-1] - 1
    known = float(weights[:beyond].sum() + trust)
    return Ranking(ranked[places], np.log(tails[places]), float(excess / known), known)
