"""The default clusters: Student components whose covariances lean on one that they share."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import FULL
from mahalo.methods.cluster.axes import LeadingAxes
from mahalo.methods.cluster.labelling import FREEDOM, wild_rows, wild_square
from mahalo.methods.cluster.plan import Plan
from mahalo.methods.cluster.points import SEARCHED_ROWS, Points
from mahalo.methods.cluster.pool import Pool, sample_of
from mahalo.methods.cluster.search import POWERS, TREE_ROWS, Search
from mahalo.methods.mixtures import Design, MixtureFit, improve
from mahalo.methods.mixtures.em import assigned, blurred_distances, log_joint
from mahalo.model.laws import Student
from mahalo.model.mixture import Mixture
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask

_FEWEST, _MOST_STRAYS = 5, 100
_LAW = Student(FREEDOM)
# Rows added to each cluster's size. They keep two overlapping groups from ending as 95% and 5%.
_SHARE_ROWS = 20
# The prior's possible strengths, against its usual one of 4 (d + 3) rows.
_STRENGTHS = 10.0 ** np.arange(-3, 4)
_log_gamma = np.frompyfunc(math.lgamma, 1, 1)


@dataclass(frozen=True)
class StudentClusters:
    """`cost` and `parameters` are as in `Clustering`."""

    pool: Pool
    model: Mixture
    cost: float
    parameters: int


def fewest_rows(plan: Plan) -> int:
    """The default smallest size."""
    return int(np.clip(plan.count // (2 * plan.wanted), 1, _FEWEST)) if plan.wanted else _FEWEST


def student_clusters(plan: Plan, pool: Pool, on_axes: bool, only_wild: bool) -> StudentClusters:
    """With `only_wild`, they need only be good enough to tell which rows are wild."""
    found = _fitted(plan, pool, on_axes, only_wild)
    if pool.is_whole and len(pool.values) <= TREE_ROWS:
        return found
    # A small, far group that the trees did not see shows up as wild rows.
    strays = sample_of(plan.rows, _MOST_STRAYS, functools.partial(_strays, found.model))
    seen = pool.sample.positions[pool.places < TREE_ROWS]
    if np.sum(~np.isin(strays.positions, seen)) < _FEWEST:
        return found
    return _fitted(plan, pool.with_strays(strays), on_axes, only_wild)


def _strays(model: Mixture, table: Table) -> Mask:
    wild = wild_rows(model, table)
    wild[wild] = table.take(wild).complete_and_weighted()
    return wild


def _fitted(plan: Plan, pool: Pool, on_axes: bool, only_wild: bool) -> StudentClusters:
    size = max(SEARCHED_ROWS, 20 * (plan.wanted or 0))
    cells, precision = pool.values[:, plan.kept], pool.sample.precision[plan.kept]
    axes = (
        LeadingAxes.of(cells[:size], pool.weights[:size], precision, plan.wanted)
        if on_axes
        else None
    )
    if axes:
        cells = axes.project(cells)
        precision = np.full(cells.shape[1], 1e-12)
    points = Points.of(plan, pool, cells[:size], precision, fewest_rows(plan), not axes)
    alone = only_wild and not (points.scaling.has_gaps or (axes and axes.scaling.has_gaps))
    fit = _searched(replace(plan, wanted=1) if alone else plan, points)

    # The last steps are on the whole pool, less its wild rows.
    values = points.scaling.apply(cells)
    squared = blurred_distances(fit.gaussians, values, fit.design)
    start = assigned(fit.gaussians, fit.sizes, squared, fit.design)[0]
    weights = pool.weights * (squared.min(axis=0) <= wild_square(cells.shape[1]))
    count = max(points.weights.sum(), len(values))
    fit = improve(values, weights * (count / weights.sum()), start, fit.design, 1)

    pulls = start.memberships * start.pulls * weights + 1e-200 * (weights > 0)
    pulls /= pulls.sum(axis=1, keepdims=True)
    anchor = pool.values[squared.min(axis=0).argmin()]
    means, scale = anchor + pulls @ (pool.values - anchor), points.scaling.scale
    matrices = fit.gaussians.covariances * np.outer(scale, scale)
    if axes:
        rows, centres = pool.values[:, plan.kept], means[:, plan.kept]
        covariances = axes.lifted(matrices, rows, centres, pulls, fit.sizes)
    else:
        covariances = [FULL.fit(matrix, 0 * scale) for matrix in matrices]
    sizes, shares = fit.sizes * (plan.count / count), fit.sizes + _SHARE_ROWS
    model = plan.mixture(means, covariances, sizes, shares, _LAW)

    scores = log_joint(fit.gaussians, shares, fit.gaussians.squared_distances(values), _LAW)
    cost = np.log(scale).sum() - weights @ scores.max(axis=0) / weights.sum()
    parameters = len(means) * (1 + len(scale) + FULL.parameters(len(scale))) - 1
    return StudentClusters(pool, model, float(cost), parameters)


def _searched(plan: Plan, points: Points) -> MixtureFit:
    count, width = points.weights.sum(), points.values.shape[1]
    design = Design(points.scaling.blurs**2 / 6, _LAW, 4 * (width + 3), _SHARE_ROWS)
    search = Search(plan, points, design, _StudentCost(points.weights, design, not plan.wanted))
    best = search.one_cluster()
    for number, other in search.results():
        # Of many starts, one would win by luck. A later one must win by the cost's own noise.
        luck = math.sqrt(count * width) * (number >= len(POWERS))
        if (other.cost[0], other.cost[1] + luck) < best.cost:
            best = other
    closer = search.descended(best.fit.start, best.design, 100, 1e-5)
    return (closer if closer.cost[0] <= best.cost[0] else best).fit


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
