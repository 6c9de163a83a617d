"""Fit many small Gaussians at once."""

import numpy as np

from mahalo import checks
from mahalo.covariance import FAMILIES
from mahalo.display import counted
from mahalo.errors import DataError, Remedy, about, quietly, warn
from mahalo.fitting.estimate import Classical, estimate
from mahalo.fitting.estimate.shrinkage import shrunk_where_needed
from mahalo.model.gaussian_stack import GaussianStack
from mahalo.moments.stacked import as_stacked, stacked_moments
from mahalo.rows.arrays import precision_of
from mahalo.rows.types import Data
from mahalo.tasks.fit import checked_shrinkage


def fit_stack(
    X: Data,
    family: str = "full",
    *,
    ddof: float = 0,
    shrinkage: float | None = None,
    ridge: float = 0.0,
) -> GaussianStack:
    """Fit a Gaussian to each of many tables of one shape, such as the patches of some images.

    Each is what `fit` would give. The work on rows is done where `X` lies, on the CPU or a GPU.

    Parameters
    ----------
    X : array of shape (k, n, d)
        k tables of n rows. Pad a shorter one with rows of NaN.
    family : {"full", "diagonal", "spherical"}
    ddof, shrinkage, ridge
        As in `fit`.

    Returns
    -------
    GaussianStack

    Examples
    --------
    >>> stack = mahalo.fit_stack([[[0], [2]], [[10], [30]]])
    >>> stack.distance([[[4], [1]], [[40], [10]]])
    array([[3., 0.],
           [2., 1.]])
    """
    checks.choice(family, FAMILIES, "family")
    chosen, values = FAMILIES[family], as_stacked(X)
    ddof, ridge = checks.not_negative(ddof, "ddof"), checks.not_negative(ridge, "ridge")
    shrinkage = checked_shrinkage(shrinkage, chosen)
    if values.ndim != 3 or 0 in values.shape or values.shape[1] < 2:
        raise DataError(
            "A stack is fitted to an array of shape (tables, rows, columns) with two rows or more, "
            f"not to one of shape {tuple(values.shape)}."
        )
    (count, rows, width), precision = values.shape, precision_of(values)
    means, seconds = stacked_moments(values, chosen.sums.outer)
    counts, intensities = np.full(count, float(rows)), np.zeros(count)
    divisors = np.full((count, 1, 1) if chosen.sums.outer else means.shape, float(rows))
    for index in np.flatnonzero(
        ~np.isfinite(np.einsum("kj->k", seconds.reshape(count, -1)))
    ).tolist():
        with about(f"In member {index:,}"):
            sums = estimate(
                values[index, ...], Classical(chosen.sums, "drop" if chosen.sums.outer else None)
            ).sums
        means[index], seconds[index] = sums.mean, sums.second
        counts[index], divisors[index] = sums.rows, sums.count
    if left_out := count * rows - counts.sum():
        warn(f"The fits left out {counted(left_out, 'row')} with missing cells.")
    if ddof:
        if divisors.min() <= ddof:
            raise DataError(
                f"There are too few rows to divide by their number less {ddof:g}.",
                Remedy("lower {}", ddof=...),
            )
        seconds *= divisors / (divisors - ddof)
    if chosen.shrinks and not (ridge and shrinkage == 0):
        for index in np.flatnonzero((counts < 2 * width) | bool(shrinkage)).tolist():
            own = chosen.sums(counts[index], means[index], np.zeros(width), seconds[index])
            varying = own.variances > own.rounding(np.full(width, precision)) ** 2
            with quietly():
                seconds[index], intensities[index] = shrunk_where_needed(
                    own.second, varying, own.rows, 1, True, shrinkage
                )
    if shrinkage is None and intensities.any():
        warn(
            f"{counted(counts.min(), 'row')} are too few for a full covariance of "
            f"{counted(width, 'column')}, so the correlations were shrunk (OAS)."
        )
    stack = GaussianStack(family, means, seconds, counts, intensities, precision, ridge)
    if flat := [
        index for index in np.flatnonzero(stack._alone).tolist() if stack[index].rank < width
    ]:
        warn(
            f"Of {counted(count, 'Gaussian')}, {len(flat):,} have constant or dependent columns, "
            f"such as member {flat[0]:,}. Their distances use the other columns."
        )
    return stack
