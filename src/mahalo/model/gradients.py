"""Let PyTorch differentiate a Gaussian's results by the rows.

A result comes from the kernels, as for any rows. The same formula is then traced in plain steps,
and added less its own value, which changes no number and gives derivatives of every order.
"""

import numpy as np

from mahalo.model.coordinates import Coordinates
from mahalo.model.scoring import Formula, Scorer
from mahalo.model.warps import Warps
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, Array, Floats, namespace, to_device, to_host, type_on_device


def of_coordinates(coordinates: Coordinates, X: Array, inverse: bool) -> Array:
    result = coordinates.apply(X.detach(), inverse)
    stand_in = np.zeros(coordinates.count) if inverse else coordinates.origin
    return _joined(result, coordinates.map(inverse).traced(_complete(X, stand_in)[0]))


def of_scores(
    result: Array, X: Array, scorer: Scorer, warps: Warps | None, formula: Formula
) -> Array:
    (rows, missing), xp, origin = _complete(X, scorer.origin), namespace(X), scorer.origin
    log_jacobians = 0.0
    if warps:
        log_jacobians, rows = warps.log_jacobians(Table(rows)), warps.apply(Table(rows)).values
    if xp.any(missing):
        # The distance is least at a missing cell's expected value, so its slope there is 0.
        deviations = np.where(to_host(missing), np.nan, to_host(rows) - origin)
        expected = origin + scorer.covariance.observed(deviations).filled
        rows = xp.where(missing, to_device(expected, rows), rows)
    # A root has no slope at 0, and this gives a row at the mean a gradient of 0 in place of NaN.
    squared = xp.sum(scorer.whitening.traced(rows) ** 2, axis=1) + xp.finfo(rows.dtype).tiny
    return _joined(result, formula(squared, scorer.log_peak + log_jacobians))


def _complete(X: Array, stand_in: Floats) -> tuple[Array, Array]:
    """Rows in float64 with a `stand_in` for each missing cell, and which those are."""
    xp = namespace(X)
    rows = xp.reshape(X, (-1, len(stand_in))).to(type_on_device(DOUBLE, X))
    missing = xp.isnan(rows)
    return xp.where(missing, to_device(stand_in, rows), rows), missing


def _joined(result: Array, traced: Array) -> Array:
    return result + (traced - traced.detach()).to(result.dtype).reshape(result.shape)
