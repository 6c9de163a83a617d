"""What a Gaussian says about rows with missing cells.

The best guess for the missing cells makes the row's distance smallest, and that smallest
distance is the marginal's. It takes a solve only as large as the number of missing cells, so
rows are handled in batches by that number, however many patterns there are.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mahalo.model.shapes import Shape
from mahalo.rows import parallel
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.labels import group_rows

_BATCH_CELLS = 1 << 20
# Beyond this, squaring the whitener would cost too many digits.
_MOST_CANCELLATION = 1e4


@dataclass(frozen=True)
class Observed:
    """For each row: its squared distance, and its marginal's rank and log-determinant.

    `filled` holds the deviations, with the expected value in each missing cell.
    """

    squared: Floats
    rank: Floats
    log_det: Floats
    filled: Floats
    # The weighted sum, over rows, of the missing cells' covariance given the observed ones.
    uncertainty: Floats | None = None


def score_observed(shape: Shape, deviations: Floats, weights: Floats | None = None) -> Observed:
    """Score rows on their observed cells; with none, as NaN. `weights` asks for `uncertainty`."""
    missing = np.isnan(deviations)
    count, width = deviations.shape
    result = Observed(
        np.empty(count),
        np.full(count, float(shape.rank)),
        np.full(count, shape.log_det),
        np.where(missing, 0.0, deviations),
        None if weights is None else np.zeros((width, width)),
    )
    kept = missing if shape.rank == width else missing[:, shape.kept]
    result.rank[:] -= kept.sum(axis=1)
    if shape.whitener.ndim == 1:
        result.squared[:] = result.filled**2 @ shape.whitener**2
        result.log_det[:] -= kept @ np.log(shape.variances[shape.kept])
    else:
        special = needs_own_marginal(shape, missing)
        _by_count(shape, np.flatnonzero(~special), kept, weights, result)
        _by_pattern(shape, np.flatnonzero(special), missing, weights, result)
    result.squared[~np.isfinite(result.squared)] = np.inf
    result.squared[missing.all(axis=1)] = np.nan
    return result


def needs_own_marginal(shape: Shape, missing: Mask) -> Mask:
    """Without one column of a relation, the others are no longer dependent."""
    if shape.cancellation > _MOST_CANCELLATION:
        return np.asarray(missing.any(axis=1))
    if shape.support is None or shape.support.matrix is None:
        return np.zeros(len(missing), bool)
    involved = shape.support.involved
    return np.asarray(missing[:, involved[involved.sum(axis=1) > 1].any(axis=0)].any(axis=1))


def _by_count(
    shape: Shape, rows: Indices, missing: Mask, weights: Floats | None, result: Observed
) -> None:
    scale = np.sqrt(shape.variances[shape.kept])
    whitener = shape.whitener[:, shape.kept] * scale
    precision = whitener.T @ whitener
    width = len(shape.variances)
    for members, holes in patterns_by_size(missing[rows]):
        batch = rows[members]
        standard = result.filled[batch][:, shape.kept] / scale
        if holes.size:
            inner = precision[holes[:, :, None], holes[:, None, :]]
            pull = np.take_along_axis(standard @ precision, holes, axis=1)
            guess, log_det = _solve(inner, -pull)
            np.put_along_axis(standard, holes, guess, axis=1)
            columns, sizes = shape.kept[holes], scale[holes]
            result.filled[batch[:, None], columns] = guess * sizes
            result.log_det[batch] += log_det - 2 * np.log(sizes).sum(axis=1)
            if weights is not None and result.uncertainty is not None:
                spread = np.linalg.inv(inner) * sizes[:, :, None] * sizes[:, None, :]
                cells = (columns[:, :, None] * width + columns[:, None, :]).ravel()
                terms = (spread * weights[batch, None, None]).ravel()
                result.uncertainty[...] += np.bincount(cells, terms, width**2).reshape(width, -1)
        whitened = standard @ whitener.T
        result.squared[batch] = np.einsum("ij,ij->i", whitened, whitened)


def patterns_by_size(missing: Mask) -> Iterator[tuple[Indices, Indices]]:
    """Batches of rows that lack equally many cells, with the columns that each row lacks."""
    for size, members in group_rows(missing.sum(axis=1)):
        cells = max(size, 1) * max(missing.shape[1], 1)
        for span in parallel.spans(len(members), _BATCH_CELLS // cells):
            batch = members[span]
            yield batch, np.nonzero(missing[batch])[1].reshape(len(batch), size)


def patterns(missing: Mask, rows: Indices) -> Iterator[tuple[Indices, Mask]]:
    """These rows in batches that lack the same cells, each with the columns that it lacks."""
    if len(rows):
        distinct, which = np.unique(missing[rows], axis=0, return_inverse=True)
        for index, members in group_rows(which.ravel()):
            yield rows[members], distinct[index]


def _solve(matrices: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """Solve a stack of positive definite systems, and give their log-determinants."""
    if vectors.shape[1] == 1:
        return vectors / matrices[:, 0], np.log(matrices[:, 0, 0])
    return np.linalg.solve(matrices, vectors[..., None])[..., 0], np.linalg.slogdet(matrices)[1]


def _by_pattern(
    shape: Shape, rows: Indices, missing: Mask, weights: Floats | None, result: Observed
) -> None:
    if not len(rows):
        return
    covariance = shape.dense()
    for batch, absent in patterns(missing, rows):
        present = np.flatnonzero(~absent)
        slopes = np.zeros((0, absent.sum()))
        if len(present):
            marginal = shape.marginal(present)
            whitened = result.filled[np.ix_(batch, present)] @ marginal.whitener.T
            slopes = marginal.whitener @ covariance[np.ix_(present, absent)]
            result.squared[batch] = np.einsum("ij,ij->i", whitened, whitened)
            result.rank[batch], result.log_det[batch] = marginal.rank, marginal.log_det
            result.filled[np.ix_(batch, absent)] = whitened @ slopes
        else:
            result.rank[batch] = 0
        if weights is not None and result.uncertainty is not None:
            holes = np.ix_(absent, absent)
            spread = covariance[holes] - slopes.T @ slopes
            result.uncertainty[holes] += weights[batch].sum() * spread
