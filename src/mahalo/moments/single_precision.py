"""Whether float32 products resolved a covariance, and how to mend the directions they did not."""

import functools
import math

import numpy as np

from mahalo.linalg.triangles import cholesky
from mahalo.moments.sums import PairSums, Sums
from mahalo.rows import Table, add, threads
from mahalo.rows.arrays import DOUBLE, Floats

# The smallest eigenvalue of the correlations, over sqrt(d), that float32 products resolve to
# about four digits.
_RESOLVED = 1e-4
# Mending pays where there are this many rows for each column, and columns for each thin direction.
_ROWS_PER_COLUMN, _COLUMNS_PER_DIRECTION = 32, 12
_CACHED_CELLS = 1 << 15


def resolved(sums: Sums, table: Table | None) -> Sums | None:
    """The sums, mended from their complete `table` if need be. None if they must be redone."""
    varying = np.flatnonzero(sums.variances > 0)
    least = _RESOLVED * math.sqrt(len(varying))
    matrix = sums.second.copy() if len(varying) == len(sums.second) else sums.take(varying).second
    matrix[np.diag_indices_from(matrix)] *= 1 - least
    with threads.algebra(len(matrix)):
        if cholesky(matrix) is not None:
            return sums
        if table is None or table.count < _ROWS_PER_COLUMN * table.width:
            return None
        scale = np.sqrt(sums.variances[varying])
        values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
        thin = vectors[:, values < least]
        if thin.shape[1] * _COLUMNS_PER_DIRECTION > len(varying):
            return None
        along, back = np.zeros((2, table.width, thin.shape[1]))
        along[varying], back[varying] = thin / scale[:, None], thin * scale[:, None]
        return _mended(sums, table, along, back)


def _mended(sums: Sums, table: Table, along: Floats, back: Floats) -> Sums:
    """Replace all that concerns the coordinates `x @ along`, whose unit vectors are `back`."""
    totals = table.fold(functools.partial(_products, sums.anchor, along), add) / sums.count
    offset, second = totals[:, 0], totals[:, 1:]
    error = second - np.outer(offset, offset @ along) - sums.second @ along
    change = (error - back @ (along.T @ error) / 2) @ back.T
    return PairSums(sums.count, sums.anchor, offset, sums.second + (change + change.T))


def _products(anchor: Floats, along: Floats, block: Table) -> Floats:
    """Σ (x - anchor) in the first column, and its products with the coordinates in the others."""
    totals = np.zeros((block.width, 1 + along.shape[1]))
    for span in threads.spans(block.count, max(_CACHED_CELLS // block.width, 64)):
        centred = np.subtract(block.values[span, ...], anchor, dtype=DOUBLE)
        factors = np.column_stack([np.ones(len(centred)), centred @ along])
        if block.weights is not None:
            factors *= block.weights[span, None]
        totals += centred.T @ factors
    return totals
