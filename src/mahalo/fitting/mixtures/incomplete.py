"""The mixture engine for rows that may have missing cells."""

from dataclasses import replace

import numpy as np

from mahalo.covariance import Full, Stack
from mahalo.fitting.mixtures.em import Design, MixtureFit, Start, assigned, improve
from mahalo.rows.arrays import Floats

# The filled cells need a few more steps to settle.
_EXTRA_STEPS = 3


def improve_incomplete(points: Floats, start: Start, design: Design, steps: int) -> MixtureFit:
    """Take so many steps with full covariances, from rows that are centred on about 0.

    Each missing cell takes its conditional mean. What that leaves unknown joins the floor.
    """
    missing, weights = np.isnan(points), np.ones(len(points))
    if not missing.any():
        return improve(points, weights, start, design, steps, 0.0)
    filled, unknown = np.nan_to_num(points), np.zeros(points.shape[1])
    for _ in range(steps + _EXTRA_STEPS):
        fit = improve(filled, weights, start, replace(design, floor=design.floor + unknown), 1)
        squared, guesses = expected_rows(fit.gaussians, points)
        start = assigned(fit.gaussians, fit.sizes, squared, design)[0]
        filled = np.einsum("kn,knd->nd", start.memberships, guesses)
        residual_variances = 1 / fit.gaussians.precisions.diagonal(axis1=1, axis2=2)
        unknown = (start.memberships @ missing * residual_variances).sum(axis=0) / len(points)
    return fit


def expected_rows(gaussians: Stack, points: Floats) -> tuple[Floats, Floats]:
    """For each Gaussian: the squared distances that it expects of the rows, and the rows."""
    missing = np.isnan(points)
    if not len(rows := np.flatnonzero(missing.any(axis=1))):
        return gaussians.squared_distances(points), points[None]
    count, width = gaussians.means.shape
    guesses = np.repeat(points[None], count, axis=0)
    squared = gaussians.squared_distances(np.nan_to_num(points))
    for index, (mean, matrix) in enumerate(
        zip(gaussians.means, gaussians.covariances, strict=True)
    ):
        covariance = Full(matrix, np.zeros(width), independent=np.arange(width))
        observed = covariance.observed(points[rows] - mean)
        # Each missing cell would add 1 on average.
        squared[index, rows] = observed.squared + width - observed.rank
        guesses[index, rows] = mean + observed.filled
    return squared, guesses
