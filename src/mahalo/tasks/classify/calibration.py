"""Calibrate a classifier's p-values on rows that are left out one at a time."""

from dataclasses import replace

import numpy as np

from mahalo.fitting.mixtures.held_out import log_densities, ranking, student_law
from mahalo.model.components import Components
from mahalo.model.laws import Law, NewRow
from mahalo.model.membership import Membership, Whole, surprise
from mahalo.rows import Table
from mahalo.rows.arrays import Floats
from mahalo.tasks.classify.evidence import ClassRows
from mahalo.tasks.classify.left_out import LeftOut
from mahalo.tasks.classify.parts import PLAIN, ClassParts, Shrinkage

# The rows are bounded in number, in rows × components, and in multiply-adds.
_MOST_ROWS, _MOST_PAIRS, _BUDGET, _FEWEST_ROWS = 4000, 1 << 20, 2e9, 400
_WARPED_EXCESS = 1.5


def calibrated(
    components: Components,
    parts: ClassParts,
    points: ClassRows,
    shrinkage: Shrinkage,
    shares: Floats,
) -> Membership | None:
    """None if too few rows can be left out."""
    count, width, outer = len(parts), len(parts.target), parts.frame.family.sums.outer
    work = (1 if shrinkage.pooled == 1 else count) * width**2 if outer else 200 * count * width
    most = max(min(_MOST_ROWS, _MOST_PAIRS // count, int(_BUDGET / work)), _FEWEST_ROWS)
    points = points.take(np.flatnonzero(parts.counts[points.components] >= 2)[:most])
    if len(points) < 4:
        return None
    left_out, weights = LeftOut(parts, points), points.weights_for(shares)
    amounts = np.array([shrinkage.diagonal])
    squared = left_out.distances(shrinkage.pooled, amounts, np.arange(count)).squared[0]
    own, ranks = squared[points.components, np.arange(len(points))], left_out.ranks

    law = _fitted_law(parts, points, shrinkage, own, ranks, weights)
    membership = _uncalibrated(components, parts, shrinkage, law)
    without = replace(membership, laws=_exact_laws(parts, shrinkage, 1)) if not law else membership
    largest, least = without.nearest(squared, ranks)
    # The warps were fitted to these very rows, so new rows will stray a little farther.
    expected = _WARPED_EXCESS if parts.warps else 1.0
    far, relative = ranking(surprise(largest), weights, expected), None
    if membership.whole:
        relative = ranking(least - _without_each(membership, left_out), weights)
    return replace(membership, far=far, relative=relative)


def carried_over(
    earlier: Membership, components: Components, parts: ClassParts, shrinkage: Shrinkage
) -> Membership:
    """An earlier calibration, for components that have taken in some more rows."""
    law = earlier.laws[0]
    exact = isinstance(law, NewRow) and _exact_laws(parts, shrinkage, 0)
    membership = _uncalibrated(components, parts, shrinkage, None if exact else law)
    relative = earlier.relative if membership.whole else None
    return replace(membership, far=earlier.far, relative=relative)


def _uncalibrated(
    components: Components, parts: ClassParts, shrinkage: Shrinkage, law: Law | None
) -> Membership:
    """With no `law`, each component gets its exact one."""
    laws, whole = (law,) * len(parts) if law else _exact_laws(parts, shrinkage, 0), None
    if parts.frame.family.sums.outer:
        second = parts.blend(0, 1, shrinkage.diagonal)
        if within := components.covariance or parts.frame.covariance(second):
            whole = Whole(within, parts.counts / parts.counts.sum(), shrinkage.diagonal)
    return Membership(components, laws, parts.inflations(shrinkage), whole=whole)


def _exact_laws(parts: ClassParts, shrinkage: Shrinkage, lacking: int) -> tuple[NewRow, ...]:
    """Hotelling's, for a Gaussian row and a fit that is `lacking` so many rows. Only a full
    covariance without shrinkage has one."""
    rows = np.full(len(parts), parts.freedoms.sum()) if shrinkage.pooled else parts.freedoms
    if shrinkage in PLAIN and parts.frame.family.sums.outer and rows.min() > len(parts.target):
        return tuple(NewRow(freedom, freedom) for freedom in (rows - lacking).tolist())
    return ()


def _without_each(membership: Membership, left_out: LeftOut) -> Floats:
    """Each row's D² in the whole of the other rows."""
    assert membership.whole is not None
    whole, squared = membership.whole, membership.from_whole(Table(left_out.points.values))
    lean, scale = whole.lean, whole.weights @ membership.scales
    part = left_out.removed / left_out.parts.counts.sum()
    rest = np.maximum(1 - (1 - lean) * part / (1 - part) * scale * squared, 1e-9)
    return np.asarray(squared / rest / (1 - part) * (1 + lean * left_out.swell))


def _fitted_law(
    parts: ClassParts,
    points: ClassRows,
    shrinkage: Shrinkage,
    own: Floats,
    ranks: Floats,
    weights: Floats,
) -> Law | None:
    """The Student law that best fits the rows' squared distances from their `own` components.

    None if there is an exact law, and that fits them within one nat as well.
    """
    law, likelihood = student_law(own, ranks, weights)
    if exact := _exact_laws(parts, shrinkage, 1):
        rows = np.array([law.freedom for law in exact])[points.components]
        if likelihood < weights @ log_densities(own, ranks, rows - ranks + 1, rows) + 1:
            return None
    return law
