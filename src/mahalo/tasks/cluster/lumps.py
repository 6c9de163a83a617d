"""Join the components that a skewed group has been cut into."""

import math
from dataclasses import replace

import numpy as np

from mahalo.fitting.mixtures import MixtureFit, Start
from mahalo.fitting.warping import choose_for_sample
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.sampling import Sample
from mahalo.tasks.cluster.evidence import cheapest, student_search
from mahalo.tasks.cluster.plan import Plan
from mahalo.tasks.cluster.points import Points, Scaling
from mahalo.tasks.cluster.search import overlaps

# Components touch if they share this part of the smaller one's rows.
_TOUCHING = 0.03


def lumps(plan: Plan, points: Points, fit: MixtureFit) -> Indices:
    """Each component's cluster.

    The rows of components that touch are searched again, with their skewed columns straightened.
    If fewer clusters then describe them better, even at no price for each, the components are
    joined as those clusters are.
    """
    owners = np.arange(len(fit.sizes))
    linked = overlaps(fit.memberships, points.weights, fit.sizes) > _TOUCHING
    linked[owners, owners] = True
    for _ in range(len(linked).bit_length()):
        linked = linked @ linked
    for members in map(np.flatnonzero, np.unique(linked, axis=0)):
        if len(members) > 1:
            owners[members] = members[_joined(replace(plan, starts=1), points, fit, members)]
    return np.unique(owners, return_inverse=True)[1]


def _joined(plan: Plan, points: Points, fit: MixtureFit, members: Indices) -> Indices:
    """For each of these components, the first of them that is in its cluster."""
    rows, apart = np.isin(fit.memberships.argmax(axis=0), members), np.arange(len(members))
    weights = points.weights[rows]
    table, count = Table(points.values[rows], weights=weights), weights.sum()
    if not rows.any() or not (warps := choose_for_sample(Sample.draw(table, table.count)).warps):
        return apart

    def scaled(cells: Floats) -> Points:
        scaling = Scaling.of(cells, weights, table.precision, True)
        return Points(scaling.apply(cells), weights, points.counts[rows], points.least, scaling)

    def nats(part: Points, start: Start, prior_rows: float) -> float:
        search = student_search(replace(plan, wanted=len(start.memberships)), part)
        found = search.descended(start, replace(search.design, prior_rows=prior_rows), 3)
        return float(found.cost[1] + count * np.log(part.scaling.scale).sum())

    straight = scaled(warps.apply(table).values)
    other = cheapest(student_search(plan, straight)).fit
    if len(other.sizes) >= len(members):
        return apart
    start = Start(fit.memberships[members][:, rows], np.asarray(fit.start.pulls)[members][:, rows])
    warping = len(warps.columns) * math.log(count) / 2 - weights @ warps.log_jacobians(table)
    usual = nats(scaled(table.values), start, fit.design.prior_rows)
    if usual < nats(straight, other.start, other.design.prior_rows) + warping:
        return apart
    homes = ((start.memberships * weights) @ other.memberships.T).argmax(axis=1)
    return np.asarray((homes[:, None] == homes).argmax(axis=1))
