"""The law of scores as held-out rows show it: their ranks, and a formula beyond the last few."""

from dataclasses import dataclass

import numpy as np
import scipy

from mahalo.model.laws.base import Law, Ranks
from mahalo.model.laws.predictive import Predictive
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats

# So many quantiles, evenly spaced in ln p, follow the ranks to within their own noise.
_QUANTILES = 64
# The tail begins at this share of the rows, but holds enough of them to estimate its mean.
_TAIL_SHARE, _FEWEST_IN_TAIL = 0.005, 10
# What a formula's tail is worth beside the rows in it: with the fewest, they count equally.
_TRUST = 10
# A tail that is taken from a formula alone counts as known from so many rows.
_CERTAIN = 1e9
_FREEDOMS = 2.0 ** np.arange(1, 15, 0.5)
_TINY = 1e-300


@saved_as("ranking", quantiles="float[q]", log_tails="float[q]", excess="float", count="float")
@dataclass(frozen=True, eq=False)
class Ranking:
    """The law of any score: some of its quantiles, and an exponential tail beyond them.

    The tail's mean is `excess`, known from `count` rows. The p-value never rises with the score.
    """

    quantiles: Floats
    log_tails: Floats
    excess: float
    count: float

    @classmethod
    def of(
        cls, scores: Floats, weights: Floats, expected: float = 0.0, edge: float | None = None
    ) -> "Ranking":
        """The tail's mean is drawn toward an `expected` one, if there is any.

        With an `edge`, that share of the rows may be errors, and the tail is the expected one.
        """
        order = np.flatnonzero(np.isfinite(scores))
        order = order[np.argsort(-scores[order])]
        ranked, weights, count = scores[order], weights[order] / weights[order].mean(), len(order)
        beyond = int(count * edge) if edge else max(_FEWEST_IN_TAIL, int(count * _TAIL_SHARE))
        beyond = min(beyond, count - 1)
        places = np.geomspace(beyond + 1, count, _QUANTILES).round().astype(np.intp) - 1
        quantiles = np.unique(ranked[places])
        # A row is as extreme as all that it ties with.
        tails = weights.cumsum()[np.searchsorted(-ranked, -quantiles, "right") - 1] / (count + 1)
        if edge:
            return cls(quantiles, np.log(tails), expected, _CERTAIN)
        trust = _TRUST if expected else 0
        excess = weights[:beyond] @ (ranked[:beyond] - ranked[beyond]) + trust * expected
        known = float(weights[:beyond].sum() + trust)
        return cls(quantiles, np.log(tails), max(float(excess / known), 1e-100), known)

    def log_p_value(self, scores: Floats) -> Floats:
        # Averaging over the uncertainty of the mean turns the exponential into this power law.
        beyond = np.maximum(scores - self.quantiles[-1], 0) / (self.excess * self.count)
        within = np.interp(scores, self.quantiles, self.log_tails)
        return np.asarray(within - self.count * np.log1p(beyond))

    def p_value(self, scores: Floats) -> Floats:
        return np.asarray(np.exp(self.log_p_value(scores)))

    def score(self, p_values: Floats) -> Floats:
        """The score that has each p-value."""
        logs = -np.log(p_values)
        beyond = np.expm1(np.maximum(logs + self.log_tails[-1], 0) / self.count)
        within = np.interp(logs, -self.log_tails, self.quantiles)
        return np.asarray(within + beyond * self.excess * self.count)


@saved_as("empirical: law", guide="law", ranking="ranking")
@dataclass(frozen=True, eq=False)
class EmpiricalLaw(Law):
    """The `ranking` of -ln p under a `guide`.

    The guide makes rows with missing cells comparable, and gives the far tail its shape.
    """

    guide: Law
    ranking: Ranking

    @classmethod
    def of(
        cls,
        squared: Floats,
        ranks: Ranks,
        weights: Floats | None = None,
        guide: Law | None = None,
        edge: float | None = None,
    ) -> "EmpiricalLaw":
        """From held-out rows. The `guide` is by default the Student law that fits them best.

        With an `edge`, the p-values under that are the guide's, scaled to meet the ranks.
        """
        known = np.isfinite(squared)
        weights = np.ones(known.sum()) if weights is None else weights[known]
        squared, ranks = squared[known], np.broadcast_to(ranks, len(known))[known]
        guide = guide or student_law(squared, ranks, weights)[0]
        # Under a true law, -ln p is exponential with mean 1.
        return cls(guide, Ranking.of(-guide.log_p_value(squared, ranks), weights, 1.0, edge))

    def p_value(self, squared: Floats, rank: Ranks) -> Floats:
        return np.asarray(np.exp(self.log_p_value(squared, rank)))

    def log_p_value(self, squared: Floats, rank: Ranks, p_values: Floats | None = None) -> Floats:
        if p_values is not None and np.count_nonzero(p_values > _TINY) == len(p_values):
            return np.log(p_values)
        return self.ranking.log_p_value(-self.guide.log_p_value(squared, rank))

    def radius(self, mass: Floats, rank: float) -> Floats:
        return self.guide.radius(-np.expm1(-self.ranking.score(1 - mass)), rank)


def surprise(p_values: Floats) -> Floats:
    """-ln p, kept finite."""
    return np.asarray(-np.log(p_values + _TINY))


def student_law(squared: Floats, ranks: Floats, weights: Floats) -> tuple[Predictive, float]:
    """Of those that have these distances' median, the likeliest; and its log-likelihood."""
    # Few rows cannot show that tails are light, though more columns make it easier to see.
    freedoms = np.minimum(_FREEDOMS, len(squared) * max(ranks.max() / 10, 1))[:, None]
    median = np.quantile(squared / ranks, 0.5, weights=weights, method="inverted_cdf")
    scales = max(median, 1e-9) / scipy.special.fdtri(np.median(ranks), freedoms, 0.5)
    rank = ranks[:1] if (ranks == ranks[0]).all() else ranks
    fits = log_densities(squared, rank, freedoms, freedoms * scales) @ weights
    best = fits.argmax()
    return Predictive(float(freedoms[best, 0]), float(scales[best, 0])), float(fits[best])


def log_densities(squared: Floats, ranks: Floats, freedoms: Floats, scales: Floats) -> Floats:
    """Those of rows whose density falls as (1 + D² / scale)^(-(freedom + r) / 2)."""
    power, gammaln = (freedoms + ranks) / 2, scipy.special.gammaln
    constant = gammaln(power) - gammaln(freedoms / 2) - ranks / 2 * np.log(scales)
    return np.asarray(constant - power * np.log1p(squared / scales))
