"""Keep a wild training cell, such as a slip of the keyboard, out of its class's covariance.

A cell is wild by the profile of the rows' steps from their classes' medians, so no far class is.
"""

from dataclasses import replace

import numpy as np

from mahalo.display import counted
from mahalo.errors import Remedy, name_columns, warn
from mahalo.moments.sums import Sums
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.labels import group_rows
from mahalo.sketch import Profile, Sketch
from mahalo.sketch.support import middles
from mahalo.tasks.classify.parts import labels_of

# So many wild rows of a class that lie together are a subgroup. It is sought around so many seeds.
_FEWEST_IN_SUBGROUP, _MOST_SEEDS = 10, 100
# More wild cells in a column than these are no slips, but a tail or groups for the fit to find.
_FEW, _FEW_SHARE = 2, 0.03
# The fences are placed from at most so many rows and cells, but from a few rows of each class.
_PROFILED_ROWS, _PROFILED_CELLS, _ROWS_OF_EACH = 2000, 1 << 17, 8
# A class whose variance exceeds that of its sampled rows by so many standard errors hides a slip.
_STANDARD_ERRORS = 6


def tamed(
    rows: Sketch, columns: tuple[str, ...] | None, moments: list[Sums], whole: bool
) -> tuple[Sketch, Indices, Floats | None, bool]:
    """The rows without slips, labelled by component: a far subgroup is one of its own.

    Also each component's class; the least and the most that is tame in each class and column;
    and whether any row is wild, in the sample or else among those that have these `moments`.
    """
    numbers, classes = rows.schema.numbers(len(rows.order)), labels_of(rows)
    count, values = classes.max() + 1, rows.values[:, numbers] if rows.schema else rows.values
    if not len(numbers):
        return rows, np.arange(count), None, False
    some = max(min(_PROFILED_ROWS, _PROFILED_CELLS // len(numbers)), _ROWS_OF_EACH * count)
    centres = np.array([middles(values[own[: some // count]]) for _, own in group_rows(classes)])
    steps = values - centres[classes]
    profile = Profile.of(seen := steps[:some])
    common = profile.wild(seen).sum(axis=0) > max(_FEW, _FEW_SHARE * len(seen))
    profile = replace(profile, fences=np.where(common, [[-np.inf], [np.inf]], profile.fences))
    subgroups, fences = _subgroups(profile, steps, classes), centres + profile.fences[:, None]
    slips, span = subgroups < 0, max(subgroups.max(), 0) + 1
    spoilt = profile.wild(steps[slips]).any(axis=0)
    if moments and not subgroups.any():
        spoilt = _breached(profile, steps, classes, moments)
    if spoilt.any():
        number = counted(max(int(rows.copies[slips].sum()), 1), "training row")
        warn(
            f"Left out {'at least ' * (not whole)}{number} with a wild value in "
            f"{name_columns(numbers[spoilt], columns)}, far beyond the rest of its class.",
            Remedy("check for slips"),
        )
    if not subgroups.any():
        return rows, np.arange(count), fences, bool(spoilt.any())
    keys = np.union1d(np.arange(count) * span, (own := classes * span + subgroups)[~slips])
    return replace(rows, labels=keys.searchsorted(own)).take(~slips), keys // span, fences, True


def _subgroups(profile: Profile, steps: Floats, classes: Indices) -> Indices:
    """0 for a tame row, a number from 1 for the rows of each far subgroup, or -1 for a slip."""
    found = np.where((wild := profile.wild(steps)).any(axis=1), -1, 0)
    for seed in np.flatnonzero(found)[:_MOST_SEEDS]:
        others = np.flatnonzero((found < 0) & (classes == classes[seed]))
        near = ~profile.wild(apart := steps[others] - steps[seed]).any(axis=1)
        # One wild value in every row is a code, such as 9999 for a missing cell.
        varied = (np.abs(apart[near][:, wild[seed]]) > 0).any()
        if found[seed] < 0 and near.sum() >= _FEWEST_IN_SUBGROUP and varied:
            found[others[near]] = found.max(initial=0) + 1
    return found


def _breached(profile: Profile, steps: Floats, classes: Indices, moments: list[Sums]) -> Mask:
    """The columns in which a class varies more than its sample can explain without a slip."""
    bounds = np.empty((len(moments), steps.shape[1]))
    for index, rows in group_rows(classes):
        squares = np.nan_to_num(steps[rows] / profile.scale) ** 2
        error = np.sqrt((squares**2).sum(axis=0))
        bounds[index] = (squares.sum(axis=0) + _STANDARD_ERRORS * error) / len(rows)
    bounds = np.maximum(bounds, np.median(bounds, axis=0)) * profile.scale**2
    excess = np.array([s.count * (s.variances - b) for s, b in zip(moments, bounds, strict=True)])
    return np.asarray((excess > (np.ptp(profile.fences, axis=0) / 2) ** 2).any(axis=0))
