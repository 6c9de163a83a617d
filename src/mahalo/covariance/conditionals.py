"""What a covariance with correlations says about rows with missing cells.

Its `marginals` serve all patterns of missing cells at once, except where a column of a (near) exact
relation is missing. Each such pattern gets a factor of its own.
"""

from collections.abc import Iterator

import numpy as np

from mahalo.covariance.base import Covariance, Observed
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.labels import group_rows

# Beyond this, the inverse of the correlations has lost too many digits.
_MOST_CANCELLATION = 1e4


def observed(
    covariance: Covariance, deviations: Floats, uncertainty: tuple[Floats, Floats] | None = None
) -> Observed:
    """Measure rows on their observed cells. `uncertainty` is as in `Marginals.measure`."""
    deviations = np.asarray(deviations, float)
    if covariance.prefers_marginals:
        return _by_inverse(covariance, deviations, uncertainty)
    missing, count = np.isnan(deviations), len(deviations)
    log_dets, filled = np.full(count, covariance.log_det), np.where(missing, 0.0, deviations)
    result = Observed(np.empty(count), np.empty(count), log_dets, filled)
    special = missing[:, fragile_columns(covariance)].any(axis=1)
    share = uncertainty and (uncertainty[0][~special], uncertainty[1])
    for whole, part in zip(
        result, _by_inverse(covariance, deviations[~special], share), strict=True
    ):
        whole[~special] = part
    for rows, absent in patterns(missing, np.flatnonzero(special)):
        _by_pattern(covariance, rows, absent, uncertainty, result)
    return result


def fragile_columns(covariance: Covariance) -> Mask:
    """Those that a row must have for the whole inverse to serve it."""
    width, support = len(covariance.variances), covariance.support
    if covariance.cancellation > _MOST_CANCELLATION:
        return np.ones(width, bool)
    if support is None or support.relations is None:
        return np.zeros(width, bool)
    return np.asarray(support.involved[support.involved.sum(axis=1) > 1].any(axis=0))


def patterns(missing: Mask, rows: Indices) -> Iterator[tuple[Indices, Mask]]:
    """These rows in batches that lack the same cells, each with the columns that it lacks."""
    if len(rows):
        distinct, which = np.unique(missing[rows], axis=0, return_inverse=True)
        for index, members in group_rows(which.ravel()):
            yield rows[members], distinct[index]


def _by_inverse(
    covariance: Covariance, deviations: Floats, uncertainty: tuple[Floats, Floats] | None
) -> Observed:
    filled, origin = np.empty(deviations.shape), np.zeros((1, deviations.shape[1]))
    found = covariance.marginals.measure(deviations, origin, True, filled, None, uncertainty)
    return Observed(found.squared[0], found.ranks, found.log_dets[0], filled)


def _by_pattern(
    covariance: Covariance,
    rows: Indices,
    absent: Mask,
    uncertainty: tuple[Floats, Floats] | None,
    result: Observed,
) -> None:
    matrix, present = covariance.dense(), np.flatnonzero(~absent)
    slopes = np.zeros((absent.sum(), 0))
    result.rank[rows] = result.squared[rows] = 0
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
