"""The one decomposition of a full covariance: its rank, its whitening and its determinant.

Columns are taken in order, on the correlation scale. One is *lost* when what the earlier columns
leave unexplained is no larger than rounding would make it, so no decision depends on units.
"""

from dataclasses import dataclass

import numpy as np

from mahalo.linalg.triangles import cholesky, invert_lower
from mahalo.rows.arrays import EPSILON, Floats, Indices

# The error of a correlation in float64, in rounding steps, before the d steps of factoring it.
SUMMING_ERROR = 64
# How many deviations of its rounding noise a row may lie off the support.
SLACK = 8


@dataclass(frozen=True, eq=False)
class Factor:
    """Σ = root @ root.T and whitener @ root = I. Both are triangular on the `kept` columns.

    `noise` is each column's variance that may be rounding, or that was given up as such.
    """

    kept: Indices
    whitener: Floats
    root: Floats
    noise: Floats

    @property
    def lost(self) -> Indices:
        return np.setdiff1d(np.arange(len(self.root)), self.kept, assume_unique=True)

    def constraints(self) -> tuple[Floats, Floats]:
        """A matrix that sends deviations in the support to 0, and the slack of each of its rows."""
        lost = self.lost
        matrix = -self.root[lost] @ self.whitener
        matrix[np.arange(len(lost)), lost] = 1.0
        return matrix, SLACK * np.sqrt(matrix**2 @ self.noise)

    def about(self, offset: Floats) -> "Factor":
        """The factor of Σ + offset offsetᵀ, without that sum, in which a far origin swamps Σ."""
        matrix, slack = self.constraints()
        leaves = np.abs(matrix @ offset) > slack + SLACK * EPSILON * np.abs(matrix) @ np.abs(offset)
        kept = np.sort(np.concatenate([self.kept, self.lost[leaves][:1]]))
        wide_root = np.column_stack([offset, self.root])
        rotation, upper = np.linalg.qr(wide_root[kept].T)
        signs = np.sign(upper.diagonal())
        root = wide_root @ (rotation * signs)
        root[kept] = upper.T * signs
        whitener = np.zeros(root.shape[::-1])
        whitener[:, kept] = invert_lower(root[kept])
        return Factor(kept, whitener, root, self.noise)


def factorise(
    covariance: Floats, rounding: Floats, accuracy: float = 0.0, kept: Indices | None = None
) -> Factor:
    """Factor a covariance whose columns carry `rounding` and whose entries have this `accuracy`.

    `kept` imposes a decision on the rank that was made before.
    """
    width = len(covariance)
    variances = np.maximum(covariance.diagonal(), 0.0)
    rounded = rounding * rounding
    varying = variances > rounded if kept is None else variances > 0
    scale = np.sqrt(np.where(varying, variances, 1.0))
    correlation = covariance / scale
    correlation /= scale[:, None]
    floor = (rounding / scale) ** 2 + max((SUMMING_ERROR + width) * EPSILON, 4 * accuracy)
    candidates = varying.nonzero()[0] if kept is None else kept
    kept, whitener, root = _in_order(correlation, candidates, floor if kept is None else 0 * floor)
    if len(kept) < len(candidates):
        # Once more without the search, so that a saved model factors to the same last bit.
        kept, whitener, root = _in_order(correlation, kept, 0 * floor)
    noise = rounded + 4 * max(EPSILON, accuracy) * variances
    if len(kept) < width:
        root[~varying] = 0.0
        # An imposed choice may give up a column that only later ones explain.
        whole = correlation @ whitener.T
        early, left = 1 - (root**2).sum(axis=1), 1 - (whole**2).sum(axis=1)
        later = varying & (early > np.maximum(2 * left, SUMMING_ERROR * floor.max()))
        root[later] = whole[later]
        unexplained = variances - (root**2).sum(axis=1) * scale**2
        unexplained[kept] = 0.0
        noise += np.maximum(unexplained, 0.0)
    whitener /= scale
    root *= scale[:, None]
    return Factor(kept, whitener, root, noise)


def factorise_root(root: Floats, rounding: Floats, kept: Indices | None = None) -> Factor:
    """Like `factorise`, for the covariance `root @ root.T`, by Gram and Schmidt's method."""
    width, rounded = len(root), rounding * rounding
    basis, whitener, found = np.zeros_like(root), np.zeros((width, width)), list[int]()
    for column in range(width) if kept is None else kept:
        rank, rest, weights = len(found), root[column].copy(), np.eye(1, width, column)[0]
        for _ in range(2):  # Once is not enough where nearly all cancels.
            along = basis[:rank] @ rest
            rest -= along @ basis[:rank]
            weights -= along @ whitener[:rank]
        if (squared := rest @ rest) > (weights**2 @ rounded if kept is None else 0):
            basis[rank], whitener[rank] = rest / squared**0.5, weights / squared**0.5
            found.append(column)
    indices, basis = np.array(found, np.intp), basis[: len(found)]
    lower = root @ basis.T * (np.arange(width)[:, None] >= indices)
    noise = rounded + ((root - lower @ basis) ** 2).sum(axis=1)
    return Factor(indices, whitener[: len(found)], lower, noise)


def _in_order(
    correlation: Floats, candidates: Indices, floor: Floats
) -> tuple[Indices, Floats, Floats]:
    """Accept runs of columns whole, and halve a run to find a dependent column in it."""
    width = len(correlation)
    runs = [candidates] if len(candidates) else []
    if len(candidates) == width:
        if found := _cholesky(correlation, None, floor):
            return candidates, *found
        # Most often it is the last column: a total, or one of a set that sums to a constant.
        runs = [run for run in (candidates[-1:], candidates[:-1]) if len(run)]
    whitener, root = np.zeros((2, len(candidates), width))
    kept: list[int] = []
    while runs:
        run, rank = runs.pop(), len(kept)
        new, explained = slice(rank, rank + len(run)), root[:rank, run].T
        unexplained = correlation[run][:, run]
        if rank:
            residuals = -explained @ whitener[:rank]
            residuals[np.arange(len(run)), run] = 1.0
            found = _cholesky(unexplained - explained @ explained.T, residuals, floor)
        else:
            found = _cholesky(unexplained, None, floor[run])
        if found:
            whitener[new, slice(None) if rank else run] = found[0]
            later = np.setdiff1d(np.arange(run[0], width), run, assume_unique=True)
            links = correlation[np.ix_(run, later)] - explained @ root[:rank, later]
            root[new, later] = whitener[new, run] @ links
            root[new, run] = found[1].T
            kept.extend(run)
        elif len(run) > 1:
            runs += [run[len(run) // 2 :], run[: len(run) // 2]]
    # A lost column is explained by the columns before it alone.
    root = root[: len(kept)].T * (np.arange(width)[:, None] >= np.array(kept))
    return np.array(kept, np.intp), whitener[: len(kept)], root


def _cholesky(
    matrix: Floats, residuals: Floats | None, floor: Floats
) -> tuple[Floats, Floats] | None:
    """The whitener and the lower factor, unless noise would fill a whitened coordinate."""
    if (lower := cholesky(matrix)) is None:
        return None
    with np.errstate(all="ignore"):
        whitener = invert_lower(lower) if residuals is None else invert_lower(lower) @ residuals
        return (whitener, lower) if (whitener**2 @ floor).max() < 1 else None
