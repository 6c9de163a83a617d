"""Join the components that a skewed group has been cut into."""

import math
from dataclasses import replace

import numpy as np

from mahalo.fitting.mixtures import Effort, MixtureFit, Search, Start
from mahalo.fitting.mixtures.search import Candidate, overlaps
from mahalo.fitting.warping import choose_warps
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch import Profile
from mahalo.tasks.cluster.cost import StudentCost, blurred_steps, student_design

# Components touch if they share this part of the smaller one's rows.
_TOUCHING = 0.03
# No warp is exact, so slices of one group still save something. It is under this part of what
# straightening saved, or of what their overlap loses.
_LITTLE = 0.25
# The components have settled already, and need only so many steps to follow the warps.
_STEPS = 5


def lumps(search: Search, fit: MixtureFit) -> Indices:
    """Each component's cluster.

    The rows of components that touch are searched again, with their skewed columns straightened.
    If fewer clusters then describe them better, even at no price for each, and the components would
    add little to that, these are joined as those clusters are.
    """
    owners = np.arange(len(fit.sizes))
    linked = overlaps(fit.memberships, search.weights, fit.sizes) > _TOUCHING
    linked[owners, owners] = True
    for _ in range(len(linked).bit_length()):
        linked = linked @ linked
    for members in map(np.flatnonzero, np.unique(linked, axis=0)):
        if len(members) > 1:
            owners[members] = members[_joined(search, fit, members)]
    return np.unique(owners, return_inverse=True)[1]


def _joined(search: Search, fit: MixtureFit, members: Indices) -> Indices:
    """For each of these components, the first of them that is in its cluster."""
    rows, apart = np.isin(fit.memberships.argmax(axis=0), members), np.arange(len(members))
    weights, counts = search.weights[rows], search.row_counts[rows]
    table, count = Table(search.points[rows], weights=weights), weights.sum()
    if not rows.any() or not (warps := choose_warps(table).warps):
        return apart

    def among(cells: Floats) -> tuple[Search, float]:
        """Also the nats that standardising the cells saves."""
        profile, levels = Profile.of(cells), search.levels and search.levels.take(rows)
        design = student_design(blurred_steps(profile))
        points, effort = profile.standardise(cells), Effort(starts=1)
        part = Search(points, weights, design, None, search.least, counts, levels, None, effort)
        return part, float(weights @ ~np.isnan(cells) @ np.log(profile.scale))

    def judged(part: Search, start: Start, prior_rows: float) -> Candidate:
        """With no price on the components, or on their overlap."""
        part = replace(part, count=len(start.memberships))
        design = replace(part.design, prior_rows=prior_rows)
        found = part.judged(StudentCost(part), start, design, _STEPS)
        return found._replace(nats=found.nats - found.fit.overlap)

    (plain, saved), (straight, also) = among(table.values), among(warps.apply(table).values)
    other = straight.choose(StudentCost(straight)).fit
    if len(other.sizes) >= len(members):
        return apart
    start = Start(fit.memberships[members][:, rows], np.asarray(fit.start.pulls)[members][:, rows])
    warping = len(warps.columns) * math.log(count) / 2 - weights @ warps.log_jacobians(table)
    usual, same = (judged(part, start, fit.design.prior_rows) for part in (plain, straight))
    fewer = judged(straight, other.start, other.design.prior_rows).nats
    by_warps, by_components = usual.nats + saved - also - warping - fewer, fewer - same.nats
    if by_warps < 0 or by_components > _LITTLE * max(by_warps, same.fit.overlap):
        return apart
    homes = ((start.memberships * weights) @ other.memberships.T).argmax(axis=1)
    return np.asarray((homes[:, None] == homes).argmax(axis=1))
