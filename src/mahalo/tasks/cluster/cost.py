"""The design of Student clusters, and the cost in nats that chooses among their fits."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mahalo.fitting.mixtures import Design, MixtureFit, Search
from mahalo.model.laws import Student
from mahalo.rows.arrays import Floats
from mahalo.sketch import Profile

# Tails so heavy that stray rows pull no cluster, and so light that neighbours still part.
_LAW = Student(6)
# Rows added to each cluster's size. They keep two overlapping groups from ending as 95% and 5%.
_SHARE_ROWS = 20
# The shared covariance is usually worth this many rows to each cluster, for each of d + 3 columns.
_PRIOR_ROWS = 4
# The prior's possible strengths, against its usual one. The weakest leave a tight cluster its own
# scale beside a wide one.
_STRENGTHS = 10.0 ** np.array([-9, -7, -5, *range(-3, 4)])
# Real groups are not Student's, which flatters free covariances. So a weaker prior than usual must
# earn this fee for each row and pair of columns.
_FEE = 0.05
# For the same reason, a parameter costs more than BIC's ln n / 2, with n no less than 50.
_PRICE, _FEWEST_PRICED = 1.5, 50
# A cluster pays for at least so many means, or the tail of one skewed column could afford one.
_ALWAYS_PRICED = 16
# Each further column gives skew another way to pay for a cluster that overlaps others. So overlap
# costs this many times ln (d + 1) as much as it loses of the likelihood.
_OVERLAP = 2
# Dividing the rows by a category costs as much as it saves. Giving up this part of the saving means
# that a category must also tell something about the other columns, whatever the number of rows.
_LEVEL_TAX = 0.1
# A value that holds over this share of the rows would draw a cluster onto itself.
_SPIKE = 0.1
_log_gamma = np.frompyfunc(math.lgamma, 1, 1)


def blurred_steps(profile: Profile) -> Floats:
    """The standardised columns' steps. Where one value holds many rows, as zero often does, it is
    the step at which a Gaussian would have as many ties."""
    quantiles = profile.quantiles
    ties = (quantiles[:, None] == quantiles).sum(axis=1).max(axis=0) / len(quantiles)
    blurs = math.sqrt(math.pi) * ties**2 * (ties > _SPIKE)
    return np.asarray(np.maximum(profile.steps / profile.scale, blurs))


def student_design(steps: Floats) -> Design:
    """Each value is spread over its column's step, by twice the variance that rounding adds.

    With less, a cluster for each value of a coarse grid would seem to fit better than one for all.
    """
    return Design(steps**2 / 6, _LAW, _PRIOR_ROWS * (len(steps) + 3), _SHARE_ROWS)


@dataclass(frozen=True)
class StudentCost:
    """Nats for the rows, the covariances and, unless it is given, the number of clusters."""

    search: Search

    def __call__(self, fit: MixtureFit) -> tuple[float, Design]:
        (clusters, width), count = fit.gaussians.means.shape, fit.sizes.sum()
        search, parts = self.search, fit.memberships
        strengths = search.design.prior_rows * _STRENGTHS
        fees = (_STRENGTHS < 1) * _FEE * count * math.comb(width, 2)
        costs = _covariance_costs(fit, strengths) + fees
        nats = costs.min() - fit.log_likelihood
        price = 0.0 if search.count else _PRICE * math.log(max(count, _FEWEST_PRICED)) / 2
        if price:
            # Chance favours a needless cluster in few rows, and skew in many. Its parameters are
            # priced against the one and its overlap against the other, so it pays the larger.
            each = price + (price * width + _mean_costs(fit, price * (clusters - 1))) / clusters
            lost = -np.log(parts.max(axis=0)) * search.weights
            overlaps = np.bincount(parts.argmax(axis=0), lost, clusters)
            nats += np.maximum(_OVERLAP * math.log(width + 1) * overlaps, each).sum()
        else:
            # Each row must keep to its own cluster.
            nats += fit.overlap
        if levels := search.levels:
            # The clusters may share a category's shares, which then neither cost nor save anything.
            gains = levels.fitted(parts * search.weights)[1]
            prices = price * (clusters - 1) * levels.freedoms
            nats += np.minimum(gains, prices + _LEVEL_TAX * gains).sum()
        return float(nats), replace(search.design, prior_rows=strengths[costs.argmin()])


def _mean_costs(fit: MixtureFit, price: float) -> float:
    """Separate means have a `price` in each column. Those where they would save less share one.

    Such columns pay back what they saved together (Wilks' lambda), and for being picked out. So
    columns of noise hide no groups.
    """
    count, width = fit.sizes.sum(), len(fit.shared)
    if width <= _ALWAYS_PRICED:
        return price * width
    steps = fit.gaussians.means - fit.sizes @ fit.gaussians.means / count
    steps *= np.sqrt(fit.sizes / count)[:, None]
    within = np.tensordot(fit.sizes / count, fit.own, 1)
    ratios = (steps**2).sum(axis=0) / within.diagonal()
    idle = (count / 2 * np.log1p(ratios) < price) & (ratios < np.sort(ratios)[-_ALWAYS_PRICED])
    steps, within = steps[:, idle], within[np.ix_(idle, idle)]
    between = steps @ np.linalg.solve(within, steps.T)
    saved = count / 2 * np.linalg.slogdet(np.eye(len(steps)) + between)[1]
    sharing = saved + math.log(math.comb(width, len(within))) - price * len(within)
    return float(price * width + min(sharing, 0))


def _covariance_costs(fit: MixtureFit, strengths: Floats) -> Floats:
    """Nats paid for not knowing the covariances, under a prior of each of these numbers of rows.

    That is their log-likelihood less their inverse-Wishart evidence about the shared covariance.
    """
    sizes, width, root = fit.sizes, len(fit.shared), np.linalg.cholesky(fit.shared)
    white = np.linalg.inv(root)
    ratios = np.maximum(np.linalg.eigvalsh(white @ fit.own @ white.T), 0)
    prior, rows = strengths[:, None, None], sizes[:, None]
    before = (prior + width + 1 - np.arange(width)) / 2
    terms = np.array(_log_gamma(before + rows / 2) - _log_gamma(before), float)
    terms -= rows / 2 * np.log(prior / 2)
    terms -= (prior + width + 1 + rows) / 2 * np.log1p(rows * ratios / prior)
    evidence = terms.sum(axis=(1, 2)) - sizes.sum() * np.log(root.diagonal()).sum()
    likelihood = -sizes @ (fit.gaussians.log_dets + fit.gaussians.mean_squares(fit.own)) / 2
    return np.asarray(likelihood - evidence)
