"""What a covariance with correlations says about rows with missing cells.

The best guess for the missing cells makes the row's distance smallest, and that smallest
distance is the marginal's. It takes a solve only as large as the number of missing cells, so
rows are handled in batches by that number, however many patterns there are.
"""

from collections.abc import Iterator

import numpy as np

from mahalo.covariance.base import Covariance, Observed
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.labels import group_rows

_BATCH_CELLS = 1 << 20
# Beyond this, the inverse of the correlations has lost too many digits.
_MOST_CANCELLATION = 1e4


def observed(
    covariance: Covariance, deviations: Floats, uncertainty: tuple[Floats, Floats] | None = None
) -> Observed:
    """Measure rows on their observed cells.

    `uncertainty` is a weight for each row, and a d×d matrix. To that is added the weighted sum of
    the missing cells' covariance, given the observed ones.
    """
    missing, count = np.isnan(deviations), len(deviations)
    lacking = missing if covariance.support is None else missing[:, covariance.kept]
    result = Observed(
        np.empty(count),
        float(covariance.rank) - lacking.sum(axis=1),
        np.full(count, covariance.log_det),
        np.where(missing, 0.0, deviations),
    )
    special = needs_own_marginal(covariance, missing)
    _by_count(covariance, (~special).nonzero()[0], lacking, uncertainty, result)
    for rows, absent in patterns(missing, special.nonzero()[0]):
        _by_pattern(covariance, rows, absent, uncertainty, result)
    return result


def needs_own_marginal(covariance: Covariance, missing: Mask) -> Mask:
    """Which rows the whole inverse cannot serve: they lack a column of a (near) exact relation."""
    if covariance.cancellation > _MOST_CANCELLATION:
        return np.asarray(missing.any(axis=1))
    if covariance.support is None or covariance.support.relations is None:
        return np.zeros(len(missing), bool)
    involved = covariance.support.involved
    return np.asarray(missing[:, involved[involved.sum(axis=1) > 1].any(axis=0)].any(axis=1))


def patterns_by_size(missing: Mask) -> Iterator[tuple[Indices, Indices]]:
    """Batches of rows that lack equally many cells, with the columns that each row lacks."""
    sizes = missing.sum(axis=1)
    for size, members in [(sizes[0], np.arange(1))] if len(sizes) == 1 else group_rows(sizes):
        cells = max(size, 1) * max(missing.shape[1], 1)
        for span in threads.spans(len(members), _BATCH_CELLS // cells):
            batch = members[span]
            yield batch, missing[batch].nonzero()[1].reshape(len(batch), size)


def patterns(missing: Mask, rows: Indices) -> Iterator[tuple[Indices, Mask]]:
    """These rows in batches that lack the same cells, each with the columns that it lacks."""
    if len(rows):
        distinct, which = np.unique(missing[rows], axis=0, return_inverse=True)
        for index, members in group_rows(which.ravel()):
            yield rows[members], distinct[index]


def _by_count(
    covariance: Covariance,
    rows: Indices,
    lacking: Mask,
    uncertainty: tuple[Floats, Floats] | None,
    result: Observed,
) -> None:
    scale, width = covariance.deviations, len(covariance.variances)
    for members, holes in patterns_by_size(lacking[rows]):
        batch, columns = rows[members], covariance.kept[holes]
        filled = result.filled[batch]
        if holes.size:
            precision, sizes = covariance.inverse_correlation, scale[columns]
            inner = precision[columns[:, :, None], columns[:, None, :]]
            places = np.arange(len(batch))[:, None], columns
            guess, log_det = _solve(inner, -(filled / scale @ precision)[places])
            filled[places] = guess * sizes
            result.filled[batch] = filled
            result.log_det[batch] += log_det - 2 * np.log(sizes).sum(axis=1)
            if uncertainty:
                weights, total = uncertainty
                terms = np.linalg.inv(inner) * sizes[:, :, None] * sizes[:, None, :]
                terms *= weights[batch, None, None]
                cells = columns[:, :, None] * width + columns[:, None, :]
                total += np.bincount(cells.ravel(), terms.ravel(), width**2).reshape(width, -1)
        result.squared[batch] = covariance.squared_norms(filled)


def _solve(matrices: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """Solve a stack of positive definite systems, and give their log-determinants."""
    if vectors.shape[1] == 1:
        return vectors / matrices[:, 0], np.log(matrices[:, 0, 0])
    return np.linalg.solve(matrices, vectors[..., None])[..., 0], np.linalg.slogdet(matrices)[1]


def _by_pattern(
    covariance: Covariance,
    rows: Indices,
    absent: Mask,
    uncertainty: tuple[Floats, Floats] | None,
    result: Observed,
) -> None:
    matrix, present = covariance.dense(), np.flatnonzero(~absent)
    slopes = np.zeros((absent.sum(), 0))
    result.rank[rows] = 0
    if len(present):
        marginal = covariance.marginal(present)
        whitened = marginal.whiten(result.filled[np.ix_(rows, present)])
        slopes = marginal.whiten(matrix[np.ix_(absent, present)])
        result.squared[rows] = np.einsum("ij,ij->i", whitened, whitened)
        result.rank[rows], result.log_det[rows] = marginal.rank, marginal.log_det
        result.filled[np.ix_(rows, absent)] = whitened @ slopes.T
    if uncertainty:
        weights, total = uncertainty
        holes = np.ix_(absent, absent)
        total[holes] += weights[rows].sum() * (matrix[holes] - slopes @ slopes.T)
