"""Plain cross-entropy clustering: hard Gaussian clusters of one shape, with no prior."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mahalo.fitting.mixtures import Design, MixtureFit, Start
from mahalo.fitting.mixtures.em import log_joint
from mahalo.model.laws import CHI_SQUARED
from mahalo.model.mixture import Mixture
from mahalo.moments.groups import Groups
from mahalo.moments.sums import Sums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.cluster.labelling import Census, Labeller, labelled
from mahalo.tasks.cluster.plan import Plan
from mahalo.tasks.cluster.points import SEARCHED_ROWS, Points
from mahalo.tasks.cluster.polish import TIE, Polisher
from mahalo.tasks.cluster.pool import Pool
from mahalo.tasks.cluster.search import PlanCandidate, PlanSearch
from mahalo.tasks.cluster.shapes import Shape

_MOST_PASSES = 100
_SMALL_CLUSTER = 40
# A pass that gains fewer nats per row than this is the last.
_SETTLED = 1e-6


def searched_rows(shape: Shape, width: int, wanted: int | None) -> int:
    return max(SEARCHED_ROWS, 4 * shape.fewest(width) * max(wanted or 0, 3))


def plain_clusters(
    plan: Plan, pool: Pool, shape: Shape, screen: Mixture
) -> tuple[Census, Mixture, list[float]]:
    """The labels of all rows, their Gaussians, and the cost after each of the last steps.

    The pool has no wild rows, and `screen` tells which of the others are.
    """
    kept, kind = plan.kept, shape.family.sums
    cells = pool.values[: searched_rows(shape, len(kept), plan.wanted), kept]
    fewest, precision = shape.fewest(len(kept)), pool.sample.precision[kept]
    points = Points.of(plan, pool, cells, precision, fewest, shape.family.unit_free)
    # Rounding alone can give this variance, to rows that straddle two steps.
    thinnest = points.scaling.steps**2 / 4
    if not (found := _searched(plan, Polisher(points, shape, thinnest))):
        opening = f"The rows, of which {len(pool.values):,} differ, cannot be divided into"
        raise plan.refusal(opening, plan.min_size or fewest)
    (labels, history), fitter = found, _Fitter(plan, shape, thinnest * points.scaling.scale**2)
    table = Table(pool.values[: len(cells)], weights=pool.weights[: len(cells)], labels=labels)
    groups = Groups.of_table(kind, table).members
    model, cost = fitter.fit([groups[label].complete for label in sorted(groups)])
    if pool.is_whole and len(cells) == len(pool.values):
        rule = Labeller(model, pool.sample.positions, labels[pool.places])
        history = [each - history[-1] + cost for each in history]
        return Census.of(plan, rule, screen, kind), model, history

    # Lloyd's steps on all rows.
    history = []
    for _ in range(_MOST_PASSES):
        plan.tick()
        census = labelled(plan, pool, model, screen, kind, plan.min_size or fewest)
        fitted, cost = fitter.fit(census.sums)
        if (gain := history[-1] - cost if history else math.inf) < -TIE:
            break
        history = [each for each in history if each > cost] + [cost]
        # Once the steps have settled, the rule stands as the model, since it gives the labels.
        best = census, model if gain < _SETTLED and census.rule.model is model else fitted
        if gain < _SETTLED:
            break
        model = fitted
    return *best, history


@dataclass(frozen=True)
class _PlainSearch(PlanSearch):
    """With the number given, a descent to small clusters ends by moving single rows."""

    polisher: Polisher

    def polished(self, fit: MixtureFit) -> tuple[Indices, list[float]] | None:
        scores = log_joint(fit.gaussians, fit.sizes, fit.squared, CHI_SQUARED)
        return self.polisher.polished(scores)

    def finished(self, begun: PlanCandidate) -> PlanCandidate:
        found, count = super().finished(begun), len(begun.fit.sizes)
        matters = found.cost[0] or len(self.points.values) < _SMALL_CLUSTER * count
        if count != self.plan.wanted or not matters or not (polished := self.polished(found.fit)):
            return found
        start = Start(np.eye(count)[:, polished[0]])
        fit = replace(self.descended(start, self.design, 1).fit, start=start)
        fit = replace(fit, log_likelihood=-polished[1][-1] * self.points.weights.sum())
        return PlanCandidate((0.0, self.judge(fit)[0]), fit, self.design)


def _searched(plan: Plan, polisher: Polisher) -> tuple[Indices, list[float]] | None:
    points, shape = polisher.points, polisher.shape
    count, width = points.weights.sum(), points.values.shape[1]
    # To choose the number, each value is spread over its step. On a coarse grid a narrow Gaussian
    # would otherwise seem to fit better than a wide one, and the grid be cut up for that alone.
    floor = polisher.thinnest / 3 * (not plan.wanted)
    prior = math.inf if shape.pooled else 0.0
    design = Design(floor, CHI_SQUARED, prior, 0.0, shape.family, True, polisher.thinnest)

    def judge(fit: MixtureFit) -> tuple[float, Design]:
        price = shape.parameters(len(fit.sizes), width) * math.log(max(count, 3)) / 2
        return price - fit.log_likelihood, design

    search = _PlainSearch(plan, points, design, judge, polisher)
    begun = sorted((each for _, each in search.begun()), key=lambda each: each.cost)
    found = [search.improved(each) for each in begun[: 1 + plan.starts // 10]]
    found += [search.one_cluster()] if (plan.wanted or 1) == 1 else []
    best = min(found, key=lambda each: (each.cost[0], round(each.cost[1], 6)))
    if len(best.fit.sizes) < (plan.wanted or 1):
        return None
    if best.cost[0]:
        return search.polished(best.fit)
    return polisher.polished(best.fit.memberships)


@dataclass(frozen=True)
class _Fitter:
    plan: Plan
    shape: Shape
    thinnest: Floats

    def fit(self, clusters: list[Sums]) -> tuple[Mixture, float]:
        """The mixture of clusters with these sums, and their cost in nats per row."""
        sizes, kept = np.array([sums.rows for sums in clusters]), self.plan.kept
        means = np.array([sums.mean for sums in clusters])
        seconds = np.array([sums.take(kept).second for sums in clusters])
        stack, costs = self.shape.fitted(
            sizes / sizes.sum(), means[:, kept], seconds, self.thinnest
        )
        matrices = stack.covariances[: 1 if self.shape.pooled else None]
        covariances = [self.shape.family.fit(np.array(each), 0.0 * kept) for each in matrices]
        covariances *= len(sizes) // len(matrices)
        model = self.plan.mixture(
            means, covariances, sizes, sizes, CHI_SQUARED, np.arange(len(sizes))
        )
        return model, float(costs.sum())
