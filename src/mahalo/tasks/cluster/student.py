"""The default clusters: Student components whose covariances lean on one that they share."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import FULL
from mahalo.fitting.mixtures.em import assigned, blurred_distances, log_joint
from mahalo.model.mixture import Mixture
from mahalo.rows import Table, as_rows
from mahalo.rows.arrays import Mask
from mahalo.tasks.cluster.axes import LeadingAxes
from mahalo.tasks.cluster.evidence import cheapest, student_search
from mahalo.tasks.cluster.labelling import wild_rows, wild_square
from mahalo.tasks.cluster.last_step import HeldOutRows, LastStep
from mahalo.tasks.cluster.lumps import lumps
from mahalo.tasks.cluster.plan import Plan
from mahalo.tasks.cluster.points import SEARCHED_ROWS, Points
from mahalo.tasks.cluster.pool import Pool, sample_of
from mahalo.tasks.cluster.search import TREE_ROWS

_FEWEST, _MOST_STRAYS = 5, 100


@dataclass(frozen=True)
class StudentClusters:
    """`cost` and `parameters` are as in `Clustering`. `held_out` measures rows on demand."""

    pool: Pool
    model: Mixture
    cost: float
    parameters: int
    held_out: Callable[[], HeldOutRows]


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
    again = _fitted(plan, pool.with_strays(strays), on_axes, only_wild)
    # The strays were given more than their weight, which is only right if they are such a group.
    table = Table(again.pool.values, weights=again.pool.weights)
    labels = again.model._assign(table)
    leanings = np.where(wild_rows(found.model, table), 1, -1)
    return again if np.bincount(labels, leanings).max() > 0 else found


def _strays(model: Mixture, table: Table) -> Mask:
    wild = wild_rows(model, table)
    wild[wild] = table.take(wild).complete_and_weighted()
    return wild


def _fitted(plan: Plan, pool: Pool, on_axes: bool, only_wild: bool) -> StudentClusters:
    size = max(SEARCHED_ROWS, 20 * (plan.wanted or 0))
    cells, precision = pool.values[:, plan.kept], pool.sample.precision[plan.kept]
    leading = functools.partial(LeadingAxes.of, precision=precision, wanted=plan.wanted)
    axes = leading(cells[:size], pool.weights[:size]) if on_axes else None
    if axes:
        cells = axes.project(cells)
        precision = np.full(cells.shape[1], 1e-12)
    points = Points.of(plan, pool, cells[:size], precision, fewest_rows(plan), not axes)
    alone = only_wild and not (points.scaling.has_gaps or (axes and axes.scaling.has_gaps))
    search = student_search(replace(plan, wanted=1) if alone else plan, points)
    best = cheapest(search)
    closer = search.descended(best.fit.start, best.design, 100, 1e-5)
    fit = (closer if closer.cost[0] <= best.cost[0] else best).fit
    owners = np.arange(len(fit.sizes))
    if not (plan.wanted or axes or only_wild):
        owners = lumps(plan, points, fit)

    # The last steps are on the whole pool, less its wild rows.
    values = points.scaling.apply(cells)
    squared = blurred_distances(fit.gaussians, values, fit.design)
    start = assigned(fit.gaussians, fit.sizes, squared, fit.design)[0]
    weights = pool.weights * (squared.min(axis=0) <= wild_square(cells.shape[1]))
    count = max(points.weights.sum(), len(values))
    weights *= count / weights.sum()
    anchor = pool.values[squared.min(axis=0).argmin()]
    last = LastStep(plan, pool.values, anchor, weights, start, fit.design, owners)
    fit, model = last.taken(values, points.scaling.scale, axes)

    shares, scale = fit.sizes + fit.design.share_rows, points.scaling.scale
    scores = log_joint(
        fit.gaussians, shares, fit.gaussians.squared_distances(values), fit.design.law
    )
    cost = (
        np.log(scale).sum()
        - weights @ model._by_group(scores, np.logaddexp).max(axis=0) / weights.sum()
    )
    parameters = len(shares) * (1 + len(scale) + FULL.parameters(len(scale))) - 1
    # The model keeps this until it is first needed, and must not keep the caller's rows alive.
    last = replace(last, plan=replace(plan, rows=as_rows(anchor[None])))
    held_out = functools.partial(last.held_out, points.scaling, leading if axes else None)
    return StudentClusters(pool, model, float(cost), parameters, held_out)
