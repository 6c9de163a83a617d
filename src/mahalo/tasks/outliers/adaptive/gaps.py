"""Find the groups of rows that an empty gap parts from the main body.

A mixture would give such a group a component of its own, in which it would seem ordinary.
"""

from typing import NamedTuple

import numpy as np

from mahalo.fitting.mixtures import Design, improve
from mahalo.model.conditionals import Conditionals
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.sketch.support import middles
from mahalo.tasks.outliers.adaptive.components import ONE_COMPONENT, split
from mahalo.tasks.outliers.adaptive.scale import RIDGE, Scale, steps

# A group lies apart if the gap is this many times the extent of the other rows.
_APART = 1.0
_MOST_GROUPS = 9
_MOST_TRIED_SIZES = 400


class Peeled(NamedTuple):
    """`labels` is 0 in the main body, and 1, 2, … in the groups apart from it.

    `far` says which labels are too small to be populations. `doubtful` marks the rows of the
    main body that lie beyond a gap which is too narrow to be sure of.
    """

    labels: Indices
    far: Mask
    doubtful: Mask


def peel(values: Floats) -> Peeled:
    count, width = values.shape
    labels = np.zeros(count, np.intp)
    for label in range(1, _MOST_GROUPS + 1):
        body = np.flatnonzero(labels == 0)
        gap, beyond = _widest_gap(values[body], max(3, len(body) // 100))
        if gap < _APART:
            break
        labels[body[beyond]] = label
    doubtful = np.zeros(count, bool)
    doubtful[body[beyond]] = gap > _APART / 5 + 2 * width / len(body)
    main = values[labels == 0]
    far = [_is_far(values[labels == label], main) for label in range(1, labels.max() + 1)]
    return Peeled(labels, np.array([False, *far]), doubtful)


def _is_far(group: Floats, main: Floats) -> bool:
    """Whether a group is under a third of the largest, or is a sensor that was stuck."""
    size, value = len(group), np.sort(group, axis=0)[len(group) // 4]
    ordered, tenth = np.sort(main, axis=0), len(main) // 10 + 1
    continuous = ~(ordered[tenth:] == ordered[:-tenth]).any(axis=0)
    # One value that a continuous column otherwise never has is no population, however common.
    if (((group == value).mean(axis=0) > 0.75) & ~(main == value).any(axis=0) & continuous).any():
        return size < len(main)
    if 6 * size < len(main):
        return True
    # The main body may itself be several groups, with narrower gaps between them.
    while 3 * size < len(main):
        gap, beyond = _widest_gap(main, size // 2 + 1)
        if gap < _APART / 3:
            return True
        main = main[~beyond]
    return False


def _widest_gap(values: Floats, fewest: int) -> tuple[float, Mask]:
    """The widest gap along any axis, in extents of its larger side; and the smaller side's rows."""
    count, width = values.shape
    sizes = np.arange(fewest, count // 2 + 1)
    if len(sizes) < 4:
        return 0.0, np.zeros(count, bool)
    # A twentieth of the smaller side may straggle into the gap, so nearby sizes need no trial.
    sizes = np.unique(np.geomspace(fewest, sizes[-1], _MOST_TRIED_SIZES).round().astype(np.intp))
    along, grain = _projections(values)
    along, grain = np.vstack([along, -along]), np.tile(grain, 2)[:, None]
    ordered, stragglers = np.sort(along[: len(along) // 2], axis=1), sizes // 20
    ordered = np.vstack([ordered, -ordered[:, ::-1]])
    near, far = ordered[:, count - 1 - sizes - stragglers], ordered[:, count - sizes + stragglers]
    start = ordered[:, [count // 200]]
    gaps, extents = far - near - grain, near - start
    # Beside a mass of tied values, anything seems far. So there, and along oblique axes, where
    # ties are blurred, the gap must also exceed the smaller side's own extent.
    tied = ordered[:, (count - sizes) // 2] - start <= 1e-9 * gaps
    tied |= (np.arange(len(along)) % (len(along) // 2) >= width)[:, None] & (width > 1)
    own = tied * 2 * (ordered[:, count - 1 - sizes // 2] - far)
    ratios = np.where(extents > 1e-9 * np.abs(gaps), gaps, 0.0)
    ratios /= np.maximum(extents, own) + grain + 1e-300
    best = np.unravel_index(ratios.argmax(), ratios.shape)
    # Few rows fall short of their law's extent, and in many columns they are easily parted.
    sureness = 1 + (2 * width + 20) / count
    return float(ratios[best] / sureness), along[best[0]] > (near[best] + far[best]) / 2


def _projections(values: Floats) -> tuple[Floats, Floats]:
    """The rows along each column and some oblique axes, and the gap that rounding leaves there."""
    scale = Scale.of(values)
    step, points, tamed = steps(values) / scale.deviations, scale(values), scale.tamed(values)
    floor, columns, filled = step**2 / 12 + RIDGE, points, points
    if (missing := np.isnan(values)).any():
        # A missing cell must not put its row in the gap.
        holed = np.where(missing, np.nan, tamed)
        fit = improve(holed, np.ones(len(holed)), ONE_COMPONENT, Design(floor), 2)
        columns = np.where(missing, np.nan_to_num(middles(points)), points)
        filled = Conditionals(fit.gaussians, points).completed(0)
        tamed = np.where(missing, filled.clip(tamed.min(axis=0), tamed.max(axis=0)), tamed)
    axes = _discriminants(tamed, floor)
    return np.vstack([columns.T, axes @ filled.T]), np.append(step, np.sqrt(axes**2 @ step**2))


def _discriminants(points: Floats, floor: Floats) -> Floats:
    """Axes that best part some rows from the rest: 2-means in whitened rows, from a few starts."""
    count, width = points.shape
    inverse = np.linalg.inv(points.T @ points / count + np.diag(floor + width / count / 10))
    parts = np.vstack([split(points, 2), split(points, 8)])
    for _ in range(3):
        axes = parts @ points @ inverse
        along, sizes = axes @ points.T, parts.sum(axis=1)
        weights = 1 / np.maximum(sizes, 1) - 1 / np.maximum(count - sizes, 1)
        parts = 1.0 * (along > ((parts * along).sum(axis=1) * weights / 2)[:, None])
    return np.asarray(axes)
