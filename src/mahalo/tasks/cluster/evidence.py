"""The cost that chooses among Student mixtures, and the search by it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mahalo.fitting.mixtures import Design, MixtureFit
from mahalo.model.laws import Student
from mahalo.rows.arrays import Floats
from mahalo.tasks.cluster.labelling import FREEDOM, wild_square
from mahalo.tasks.cluster.plan import Plan
from mahalo.tasks.cluster.points import Points, not_heavy
from mahalo.tasks.cluster.search import POWERS, PlanCandidate, PlanSearch

# Rows added to each cluster's size. They keep two overlapping groups from ending as 95% and 5%.
_SHARE_ROWS = 20
# The prior's possible strengths, against its usual one of 4 (d + 3) rows.
# The weakest leave a tight cluster its own scale beside a wide one.
_STRENGTHS = 10.0 ** np.array([-9, -7, -5, *range(-3, 4)])
_log_gamma = np.frompyfunc(math.lgamma, 1, 1)


def student_search(plan: Plan, points: Points) -> PlanSearch:
    prior_rows = 4 * (points.values.shape[1] + 3)
    design = Design(points.scaling.blurs**2 / 6, Student(FREEDOM), prior_rows, _SHARE_ROWS)
    # One heavy row is no cluster, however tightly its copies lie.
    weights = not_heavy(points.weights)
    points = replace(points, weights=weights * (points.weights.sum() / weights.sum()))
    return PlanSearch(plan, points, design, _StudentCost(points.weights, design, not plan.wanted))


def cheapest(search: PlanSearch) -> PlanCandidate:
    count, width = search.points.weights.sum(), len(search.plan.kept)
    best = search.one_cluster()
    for number, begun in search.begun():
        if best.is_clear and begun.cost > best.cost:
            continue
        other = search.improved(begun)
        # Of many starts, one would win by luck. A later one must win by the cost's own noise, and
        # not merely by swallowing clusters that overlap.
        luck = math.sqrt(count * width) * (number >= len(POWERS))
        swallows = luck and other.fit.log_likelihood + luck < best.fit.log_likelihood
        if (other.cost[0], other.cost[1] + luck) < best.cost and (best.cost[0] or not swallows):
            best = other
    return best


@dataclass(frozen=True)
class _StudentCost:
    """Nats for the rows and covariances and, if the number of clusters is `free`, for that too."""

    weights: Floats
    usual: Design
    free: bool

    def __call__(self, fit: MixtureFit) -> tuple[float, Design]:
        (clusters, width), count = fit.gaussians.means.shape, self.weights.sum()
        strengths = self.usual.prior_rows * _STRENGTHS
        # Real groups are not Student's, which flatters free covariances. So a weaker prior than
        # usual must earn a fee for each row and pair of columns.
        fees = (_STRENGTHS < 1) * 0.05 * count * math.comb(width, 2)
        costs = _covariance_costs(fit, strengths) + fees
        nats = costs.min() - fit.log_likelihood
        # A few wild rows cost no more for being wilder, or they would buy a cluster at any price.
        squared = fit.squared.min(axis=0)
        if squared.max() > (cap := wild_square(width)):
            cap = max(cap, np.quantile(squared, 0.95))
            excess = np.log(np.maximum((FREEDOM + squared) / (FREEDOM + cap), 1))
            nats -= (FREEDOM + width) / 2 * self.weights @ excess
        if self.free:
            # Each further column gives skew another way to pay for a cluster that overlaps others.
            nats += max(1, 1.5 * math.log(width)) * fit.overlap
            nats += 1.25 * clusters * (width + 1) * math.log(max(count, 50)) / 2
        return float(nats), replace(self.usual, prior_rows=strengths[costs.argmin()])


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
