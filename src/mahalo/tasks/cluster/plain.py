"""Plain cross-entropy clustering: hard Gaussian clusters of one shape, with no prior."""

import math
from dataclasses import replace

import numpy as np

from mahalo.covariance import FULL, Stack
from mahalo.display import counted
from mahalo.errors import DataError, Remedy
from mahalo.fitting.mixtures import Design, Effort, MixtureFit, Search, Start, improve
from mahalo.fitting.mixtures.em import carried
from mahalo.fitting.mixtures.search import Candidate
from mahalo.model.laws import CHI_SQUARED
from mahalo.model.mixture import Mixture
from mahalo.moments.sums import ColumnSums
from mahalo.rows import Rows
from mahalo.rows.arrays import Floats
from mahalo.tasks.cluster.labelling import Census, Fitted, Labeller, labelled
from mahalo.tasks.cluster.polish import TIE, Polisher
from mahalo.tasks.cluster.request import Request
from mahalo.tasks.cluster.sampled import SEARCHED_ROWS, Sampled
from mahalo.tasks.cluster.shapes import Shape

# Passes over all rows go on for so long, or until one gains under so many nats per row.
_MOST_PASSES, _SETTLED = 100, 1e-6
# The search sees this many times the rows of the smallest clusters, of at least so many clusters.
_SPARE_ROWS, _USUAL_COUNT = 4, 3
# One row can move the covariance of a cluster with fewer rows than this.
_SMALL_CLUSTER = 40
# More starts ask for more thoroughness: so many add one finalist, and so many one move to a round.
_STARTS_PER_FINALIST, _STARTS_PER_MOVE = 10, 25
# The cost of complete rows is exact, so the search heeds gains this small: a row's, and a move's.
_EXACT = (1e-5, 1e-3)


def _searched_rows(shape: Shape, width: int, count: int | None) -> int:
    return max(SEARCHED_ROWS, _SPARE_ROWS * shape.fewest(width) * max(count or 0, _USUAL_COUNT))


def plain_clusters(rows: Rows, request: Request, size: int, shape: Shape, complete: bool) -> Fitted:
    """From a sample of this `size`. The rows are `complete` if all their cells are numbers."""
    searched = _searched_rows(shape, rows.width, request.count)
    # One start is asked for speed, and passes over all the rows make up for a small sample.
    quick = complete and request.starts == 1
    sampled = Sampled.of(rows, searched if quick else max(size, searched), shape.family)
    width, fewest = len(sampled.kept), shape.fewest(len(sampled.kept))
    if shape.family is FULL and request.total <= width + 1:
        raise DataError(
            f"{counted(request.total, 'row')} are too few for a full covariance of "
            f"{counted(width, 'column')}.",
            Remedy("use {}", family="auto"),
            Remedy("use fewer columns"),
        )
    request.check(fewest, len(sampled.sketch))
    search, fit = _searched(sampled, request, shape, fewest, complete)
    count, exact = len(fit.sizes), replace(search.design, floor=0 * sampled.steps)
    if count < (request.count or 1):
        raise request.refusal("The rows cannot be divided into", fewest)
    parameters = shape.parameters(count, width)
    if not complete:
        points, weights, levels = sampled.points, sampled.sketch.weights, sampled.levels
        start = carried(fit, points, levels)
        fit = improve(points, weights, start, exact, _MOST_PASSES, _SETTLED, levels)
        sizes = fit.sizes / sampled.sketch.coverage
        model = _mixture(sampled, shape, fit.gaussians, sizes, fit.level_logs)
        cost = sampled.unit_cost(fit) - fit.log_likelihood / weights.sum()
        census = labelled(rows, sampled, request, model, ColumnSums, fewest)
        return Fitted(sampled, census, census.rule.model, shape.name, [cost], parameters)

    if not (found := Polisher(search, shape).polished(fit)):
        raise request.refusal("The rows cannot be divided into", fewest)
    (best, history), units = found, float(np.log(sampled.scale).sum())
    model = _mixture(sampled, shape, best.gaussians, best.shares * request.total)
    if sampled.whole and len(search.points) == len(sampled.sketch):
        rule = Labeller.giving(model, sampled.sketch.table(), best.labels)
        census = Census.of(rows, sampled, rule, ColumnSums)
    else:
        census, model, history = _passes(rows, sampled, request, shape, model, exact)
    return Fitted(sampled, census, model, shape.name, [c + units for c in history], parameters)


def _searched(
    sampled: Sampled, request: Request, shape: Shape, fewest: int, complete: bool
) -> tuple[Search, MixtureFit]:
    """The search, and the fit that it ends with."""
    # Rounding alone can give this variance, to rows that straddle two steps.
    thinnest, starts, width = sampled.steps**2 / 4, request.starts, len(sampled.kept)
    # To choose the number, each value is spread over its step. On a coarse grid a narrow Gaussian
    # would otherwise seem to fit better than a wide one, and the grid be cut up for that alone.
    floor = sampled.steps**2 / 12 * (not request.count)
    prior = math.inf if shape.pooled else 0.0
    design = Design(floor, CHI_SQUARED, prior, 0.0, shape.family, True, thinnest)
    finalists = 1 + starts // _STARTS_PER_FINALIST
    moves = Effort().moves + starts // _STARTS_PER_MOVE
    effort = Effort(starts, finalists, moves, *_EXACT) if complete else Effort(starts, finalists)
    size = _searched_rows(shape, width, request.count)
    search = sampled.search(request, design, effort, fewest, size)
    price = math.log(max(search.weights.sum(), math.e)) / 2

    def cost(fit: MixtureFit) -> tuple[float, Design]:
        count = len(fit.sizes)
        parameters = shape.parameters(count, width) + sampled.level_parameters(count)
        return price * parameters - fit.log_likelihood, design

    def refine(found: Candidate) -> Candidate:
        """Single rows matter to small clusters, and may fill one that is too small."""
        count = len(found.fit.sizes)
        small = found.lacking or len(search.points) < _SMALL_CLUSTER * count
        wanted = small and count == request.count
        if not (wanted and (done := Polisher(search, shape).polished(found.fit))):
            return found
        start, nats = Start(np.eye(count)[:, done[0].labels]), done[1][-1] * search.weights.sum()
        fit = replace(search.improve(start, design, 1), start=start, log_likelihood=-nats)
        return Candidate(0.0, cost(fit)[0], fit, design)

    if request.count and starts == 1:
        quick = search.judged(cost, search.start(request.count))
        if not quick.lacking and len(quick.fit.sizes) == request.count:
            return search, quick.fit
    return search, replace(search, refine=refine if complete else None).choose(cost).fit


def _passes(
    rows: Rows, sampled: Sampled, request: Request, shape: Shape, model: Mixture, design: Design
) -> tuple[Census, Mixture, list[float]]:
    """Lloyd's steps on all rows, and the cost of the standardised rows after each."""
    kind, kept, scale = shape.family.sums, sampled.kept, sampled.scale
    history: list[float] = []
    for _ in range(_MOST_PASSES):
        request.tick()
        census = labelled(rows, sampled, request, model, kind, shape.fewest(len(kept)))
        sizes, sums = np.array([s.rows for s in census.sums]), [s.take(kept) for s in census.sums]
        means = np.array([s.anchor - sampled.profile.centre + s.offset for s in sums]) / scale
        seconds = np.array([s.second for s in sums]) / kind.products(scale)
        stack, costs = shape.fitted(sizes / sizes.sum(), means, seconds, design.thinnest)
        cost = float(costs.sum())
        if (gain := history[-1] - cost if history else math.inf) < -TIE:
            break
        history = [each for each in history if each > cost] + [cost]
        # Once the steps have settled, the rule stands as the model, since it gives the labels.
        if gain >= _SETTLED or census.rule.model is not model:
            model = _mixture(sampled, shape, stack, sizes)
        best = census, model
        if gain < _SETTLED:
            break
    return *best, history


def _mixture(
    sampled: Sampled, shape: Shape, stack: Stack, sizes: Floats, level_logs: Floats | None = None
) -> Mixture:
    covariances = sampled.covariances(stack[:1] if shape.pooled else stack)
    covariances *= len(stack) if shape.pooled else 1
    return sampled.mixture(stack.means, covariances, sizes, CHI_SQUARED, 0.0, level_logs)
