"""The default clusters: Student components whose covariances lean on one that they share."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import DIAGONAL, FULL
from mahalo.fitting.cross_fitting import cross_fit, held_out_membership
from mahalo.fitting.mixtures import Design, Effort, MixtureFit, Search, Start, improve
from mahalo.fitting.mixtures.em import carried
from mahalo.model.components import Components
from mahalo.model.membership import Membership
from mahalo.model.mixture import Mixture
from mahalo.moments.sums import ColumnSums
from mahalo.rows import Rows
from mahalo.rows.arrays import Floats, Mask
from mahalo.sketch import Profile
from mahalo.tasks.cluster.axes import LeadingAxes, is_wide
from mahalo.tasks.cluster.cost import StudentCost, blurred_steps, student_design
from mahalo.tasks.cluster.labelling import Fitted, labelled, regrouped
from mahalo.tasks.cluster.lumps import lumps
from mahalo.tasks.cluster.request import SMALLEST_GROUP, Request
from mahalo.tasks.cluster.sampled import SEARCHED_ROWS, Sampled

# The search must see about so many rows of each cluster that is asked for.
ROWS_PER_CLUSTER = 20
# The chosen fit goes on for up to so many steps, until one gains under so many nats a row. Where
# clusters overlap, EM crawls, and the search's own tolerance would leave their centres far off.
_LAST_STEPS, _SETTLED = 100, 1e-5
# Fewer held-out rows than this say less about the tails than the Student law itself.
_FEWEST_HELD_OUT = 30


def student_clusters(rows: Rows, request: Request, size: int, low_rank: bool) -> Fitted:
    """From a sample of this `size`. Many columns are searched on their leading axes, as are any
    with `low_rank`."""
    width = len(rows.schema.numbers(rows.width))
    low_rank = low_rank or is_wide(min(int(request.total), size), width)
    sampled = Sampled.of(rows, size, DIAGONAL if low_rank else FULL)
    low_rank = low_rank and len(sampled.kept) > 0
    search, points, axes = _search(sampled, request, low_rank)
    cost = StudentCost(search)
    best = search.choose(cost)
    closely = replace(search, effort=Effort(tolerance=_SETTLED))
    closer = closely.judged(cost, best.fit.start, best.design, _LAST_STEPS)
    fit = (closer if closer.lacking <= best.lacking else best).fit
    owners = np.arange(len(fit.sizes)) if request.count or axes else lumps(search, fit)

    weights = sampled.sketch.weights / sampled.sketch.weights.sum()
    counts = weights * max(fit.sizes.sum(), len(points))
    start = carried(fit, points, sampled.levels)
    last = _LastStep(sampled, counts, start, fit.design, request.total, request.count)
    fit, model = last.taken(points, axes)
    census = labelled(rows, sampled, request, regrouped(model, owners), ColumnSums, 1)
    # Where a cluster has several components, a row's part in it is the sum of those in them.
    own = (np.eye(owners.max() + 1)[owners].T @ fit.memberships).max(axis=0)
    nats = -fit.log_likelihood / counts.sum() - weights @ np.log(own)
    nats += 0.0 if axes else sampled.unit_cost(fit)
    width = points.shape[1] if len(sampled.kept) else 0
    parameters = len(owners) * (1 + width + FULL.parameters(width)) - 1
    family, model = "low-rank" if axes else "auto", census.rule.model
    calibration = functools.partial(last.membership, low_rank)
    return Fitted(sampled, census, model, family, [float(nats)], parameters, calibration)


def _search(
    sampled: Sampled, request: Request, low_rank: bool
) -> tuple[Search, Floats, LeadingAxes | None]:
    """Also all the sampled rows as it would see them, and any axes that it sees them on."""
    fewest = SMALLEST_GROUP
    if request.count:
        fewest = int(np.clip(request.total // (2 * request.count), 1, fewest))
    request.check(fewest, len(sampled.sketch))
    size = max(SEARCHED_ROWS, ROWS_PER_CLUSTER * (request.count or 0))
    steps = blurred_steps(sampled.profile) if len(sampled.kept) else sampled.steps
    search = sampled.search(request, student_design(steps), Effort(request.starts), fewest, size)
    if not low_rank:
        return search, sampled.points, None
    axes = LeadingAxes.of(sampled.outline[:size], request.count)
    points, outline = axes.project(sampled.points), axes.project(sampled.outline[:size])
    design = student_design(Profile.of(outline).steps)
    return replace(search, points=points[:size], outline=outline, design=design), points, axes


@dataclass(frozen=True)
class _LastStep:
    """From the memberships of all the sampled rows to a model of the table's `total` rows."""

    sampled: Sampled
    weights: Floats
    start: Start
    design: Design
    total: float
    count: int | None

    def taken(self, points: Floats, axes: LeadingAxes | None) -> tuple[MixtureFit, Mixture]:
        """The `points` are the rows as they were searched, on any `axes`."""
        sampled, start, weights = self.sampled, self.start, self.weights
        fit = improve(points, weights, start, self.design, 1, levels=sampled.levels)
        if axes:
            pulls = start.memberships * start.pulls * weights
            means, covariances = axes.lifted(sampled, fit.gaussians.covariances, pulls)
        else:
            means, covariances = fit.gaussians.means, sampled.covariances(fit.gaussians)
        each, law = self.total / weights.sum(), self.design.law
        rest = (fit.sizes * each, law, self.design.share_rows * each, fit.level_logs)
        return fit, sampled.mixture(means, covariances, *rest)

    def membership(self, on_axes: bool, components: Components) -> Membership | None:
        """Student's law suits the fit, but is far too cautious for clusters with light tails.

        So p-values are ranks among the rows, each measured by a last step that left it out.
        """
        sampled = self.sampled

        def measure(_: int, held_out: Mask) -> Floats:
            rest, axes = replace(self, weights=self.weights * ~held_out), None
            if on_axes:
                axes = LeadingAxes.of(sampled.outline[~held_out][:SEARCHED_ROWS], self.count)
                floor = np.full(axes.vectors.shape[1], self.design.floor.max())
                rest = replace(rest, design=replace(self.design, floor=floor))
            model = rest.taken(axes.project(sampled.points) if axes else sampled.points, axes)[1]
            rows = model._seen(sampled.sketch.take(held_out).table())
            squared, ranks = model._components.squared_distances(rows)
            return np.column_stack([squared.min(axis=0), ranks])

        if len(self.weights) < _FEWEST_HELD_OUT:
            return None
        squared, ranks = cross_fit(measure, sampled.sketch.folds()).T
        return held_out_membership(components, squared, ranks, self.weights)
