"""Calibrate a classifier's p-values on rows that are left out one at a time."""

from dataclasses import replace

import numpy as np

from mahalo.model.components import Components
from mahalo.model.laws import Law, Ranking
from mahalo.model.laws.empirical import student_law, surprise
from mahalo.model.membership import Membership, Whole
from mahalo.rows import Table
from mahalo.rows.arrays import Floats
from mahalo.sketch import Sketch
from mahalo.tasks.classify.frame import Frame
from mahalo.tasks.classify.left_out import LeftOut
from mahalo.tasks.classify.parts import ClassParts, Shrinkage, labels_of
from mahalo.tasks.classify.tuning import weights_for

# The rows are bounded in number, in rows × components, and in multiply-adds.
_MOST_ROWS, _MOST_PAIRS, _BUDGET, _FEWEST_ROWS = 4000, 1 << 20, 2e9, 400
# Without correlations, a held-out cell takes as long as so many multiply-adds.
_COLUMN_WORK = 200
# The warps were fitted to these very rows, so the tail of new rows is so many times longer.
_WARPED_EXCESS = 1.5
# Beyond its 99th percentile, a normal score goes on by this part of a deviation on average. Tied
# rows alone would show no tail at all.
_NORMAL_EXCESS = 0.34


def calibrated(
    components: Components,
    frame: Frame,
    parts: ClassParts,
    points: Sketch,
    shrinkage: Shrinkage,
    shares: Floats,
) -> Membership | None:
    """None if too few rows can be left out."""
    count, width, outer = len(parts), len(parts.target), parts.family.sums.outer
    covariances = 1 if shrinkage.pooled == 1 else count
    work = covariances * width**2 if outer else _COLUMN_WORK * count * width
    most = max(min(_MOST_ROWS, _MOST_PAIRS // count, int(_BUDGET / work)), _FEWEST_ROWS)
    points = points.take(np.flatnonzero(parts.counts[labels_of(points)] >= 2)[:most])
    if len(points) < 4:
        return None
    left_out, ranks = LeftOut(parts, points), np.full(len(points), float(width))
    weights = weights_for(shares, parts.owners[left_out.components], points.weights)
    squared = left_out.at(shrinkage, np.arange(count)).squared
    law = student_law(squared[left_out.components, np.arange(len(points))], ranks, weights)[0]
    membership = uncalibrated(components, frame, parts, shrinkage, law)
    least = squared.min(axis=0)
    expected = _WARPED_EXCESS if parts.warps else 1.0
    far, relative = Ranking.of(surprise(law.p_value(least, width)), weights, expected), None
    if membership.whole:
        scores = least - _without_each(membership, frame, left_out)
        relative = Ranking.of(scores, weights, _NORMAL_EXCESS * scores.std())
    return replace(membership, far=far, relative=relative)


def uncalibrated(
    components: Components, frame: Frame, parts: ClassParts, shrinkage: Shrinkage, law: Law
) -> Membership:
    """The tests that give p-values, as yet without their rankings."""
    whole = None
    if parts.family.sums.outer:
        within = components.covariance or frame.covariance(parts, 0, 1, shrinkage.diagonal)
        if within:
            whole = Whole(within, parts.counts / parts.counts.sum(), shrinkage.diagonal)
    return Membership(components, (law,) * len(parts), parts.inflations(shrinkage), whole=whole)


def _without_each(membership: Membership, frame: Frame, left_out: LeftOut) -> Floats:
    """Each row's D² in the whole of the other rows, in which its component keeps its share."""
    assert membership.whole is not None
    whole, parts = membership.whole, left_out.parts
    points = np.vstack([left_out.points.values, parts.means])
    squared = membership.from_whole(Table(frame.lifted(points)))
    own, centres = squared[: -len(parts)], squared[-len(parts) :][left_out.components]
    part = left_out.removed / parts.counts.sum()
    leverage = (1 - whole.lean) * part / (1 - part) * (whole.weights @ membership.scales)
    grown, lighter = (x / np.maximum(1 - leverage * x, 1e-9) for x in (own, centres))
    # A component of one row fewer also lies farther from the whole, as no new row's does.
    return np.asarray((grown - lighter + centres) / (1 - part) * (1 + whole.lean * left_out.swell))
