"""Fit a few Student components to a sample, or one Gaussian to its core."""

from dataclasses import dataclass

import numpy as np

from mahalo.covariance import FULL, Stack
from mahalo.fitting.mixtures import Design, Start, improve
from mahalo.fitting.mixtures.profiles import longest_axis
from mahalo.model.conditionals import Conditionals
from mahalo.model.laws import Student
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.outliers.adaptive.scale import RIDGE, Scale, rounding_floor, steps

LAW = Student(8.0)
CORE_SHARE = 0.75
# What the shared covariance is worth to each component, in rows for each column.
PRIOR = 2
_MOST_COMPONENTS, _MOST_CLEAN_COMPONENTS = 6, 64
# EM goes no further: components that have settled would close in on groups of errors.
_STEPS = 3
_CORE_STEPS = 6
# Fewer rows than this may be typos, which a component of their own would excuse.
_LEAST_SIZE = 3
_CLEAN_RIDGE = 1e-4
ONE_COMPONENT = Start(np.ones((1, 1)))


@dataclass(frozen=True)
class Pieces:
    """Gaussians of the rows in some `scale`, with the rows that each stands for."""

    scale: Scale
    gaussians: Stack
    sizes: Floats


def fit_core(values: Floats, scale: Scale) -> tuple[Pieces, Floats]:
    """The Gaussian of the three quarters of the rows nearest to it, and every row's D² from it."""
    points = scale(values)
    design, squared = Design(rounding_floor(points)), np.nanmean(points**2, axis=1)
    for _ in range(_CORE_STEPS):
        near = squared <= np.quantile(squared, CORE_SHARE) * (1 + 1e-9)
        fit = improve(points[near], np.ones(near.sum()), ONE_COMPONENT, design, 1)
        squared = _squared(fit.gaussians, points)[0]
    return Pieces(scale, fit.gaussians, fit.sizes), squared


def fit_robustly(values: Floats, plain: Scale, populations: Indices) -> Pieces:
    """A few components that no error can pull, on plain columns or on warped ones if likelier."""
    count, width = values.shape
    most = min(_MOST_COMPONENTS, 2 * width, count // (8 * (width + 1)))

    def fit(scale: Scale) -> tuple[float, Pieces]:
        points, tamed = scale(values), scale.tamed(values)
        # Populations far apart must not raise the floor above the spread within them.
        within = np.min([tamed[populations == each].var(axis=0) for each in set(populations)], 0)
        floor = steps(points) ** 2 / 12 + RIDGE * np.clip(within, RIDGE**2, 1.0)
        second = tamed.T @ tamed / count + np.diag(floor)
        whole = FULL.stack(np.zeros((1, width)), second[None], floor)
        start = Start(
            split(tamed, most, populations),
            LAW.pull(_squared(whole, points), width),
        )
        found = improve(points, np.ones(count), start, Design(floor, LAW, PRIOR * width), _STEPS, 0)
        likelihood = found.log_likelihood + scale.log_jacobian(values)
        kept, stack = found.sizes >= _LEAST_SIZE, found.gaussians
        stack = FULL.stack(stack.means[kept], stack.covariances[kept], np.zeros(width))
        return likelihood, Pieces(scale, stack, found.sizes[kept])

    return max(map(fit, (plain, Scale.of(values, warp=True))), key=lambda pair: pair[0])[1]


def fit_closely(points: Floats, scale: Scale, most: int = _MOST_CLEAN_COMPONENTS) -> Pieces:
    """Many components, for standardised rows that are known to be clean."""
    count, width = points.shape
    most = min(most, count // 5, (1 << 18) // width**2)
    design = Design(np.full(width, _CLEAN_RIDGE), LAW, PRIOR * width)
    start = Start(split(np.nan_to_num(points), most))
    found = improve(points, np.ones(count), start, design, _STEPS, 0)
    return Pieces(scale, found.gaussians, found.sizes)


def split(points: Floats, count: int, labels: Indices | None = None) -> Floats:
    """Memberships of `count` parts. The part of most scatter is cut across its longest axis."""

    def part(rows: Indices) -> tuple[float, Indices, Floats]:
        centred = points[rows] - points[rows].mean(axis=0)
        return float(np.vdot(centred, centred)), rows, centred

    labels = np.zeros(len(points), np.intp) if labels is None else labels
    parts = [part(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    while len(parts) < count:
        parts.sort(key=lambda each: each[0])
        scatter, rows, centred = parts[-1]
        side = centred @ longest_axis(centred) > 0 if scatter > 1e-9 else rows < 0
        if side.all() or not side.any():
            break
        parts[-1:] = part(rows[side]), part(rows[~side])
    return np.array([np.bincount(rows, minlength=len(points)) for _, rows, _ in parts], float)


def _squared(gaussians: Stack, points: Floats) -> Floats:
    """D², to which each missing cell would add 1 on average."""
    given = Conditionals(gaussians, points)
    return np.asarray(given.squared.T + given.holes.counts)
