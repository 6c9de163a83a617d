"""Column variances and column scaling of SciPy sparse matrices, in time linear in their cells."""

from typing import Any, TypeAlias

import numpy as np

from mahalo.errors import DataError
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import ColumnSums, Counts, IncompleteRows, Sums
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, Floats
from mahalo.rows.kernels.maps import AffineMap, RowMap
from mahalo.rows.sources.cells import as_matrix, sparse_refusal
from mahalo.rows.sources.tables import as_weights, check_width
from mahalo.rows.types import PerRow

# A SciPy sparse array or matrix, which has no static type.
Sparse: TypeAlias = Any


def sparse_statistics(matrix: Sparse, given_weights: PerRow | None) -> Statistics:
    """Statistics with variances only."""
    matrix, cells = _canonical(matrix)
    height, width = matrix.shape
    weights, squared_weight = None, float(height)
    if given_weights is not None:
        weights = as_weights(given_weights, Table(np.empty((height, 1))))
        matrix, weights = matrix[weights > 0], weights[weights > 0]
        squared_weight = float(weights @ weights)
    rest = (None, np.full(width, cells.precision[0]), squared_weight)
    if not len(holes := np.flatnonzero(np.isnan(matrix.data))):
        return Statistics(_sums(matrix, weights), None, *rest)
    weights = np.ones(matrix.shape[0]) if weights is None else weights
    rows = np.searchsorted(matrix.indptr, holes, side="right") - 1
    lacking = np.bincount(rows, minlength=matrix.shape[0])
    only_gap = np.bincount(matrix.indices[holes], (weights * (lacking == 1))[rows], width)
    complete, others = (_sums(matrix[part], weights[part]) for part in (lacking == 0, lacking > 0))
    incomplete = IncompleteRows(float(weights[lacking > 0].sum()), others, only_gap.astype(DOUBLE))
    return Statistics(complete, incomplete, *rest)


def scale_sparse(matrix: Sparse, row_map: RowMap, width: int) -> Sparse:
    """Apply a map of `width` columns, if it only reorders and scales them."""
    if not isinstance(row_map, AffineMap) or not row_map.only_scales:
        raise sparse_refusal()
    scaled, cells = _canonical(matrix)
    check_width(scaled.shape[1], width)
    # The result shares nothing with the caller's matrix.
    parts = (scaled.data.astype(cells.dtype), scaled.indices.copy(), scaled.indptr.copy())
    scaled = type(scaled)(parts, shape=scaled.shape)
    scaled = scaled if row_map.order is None else scaled[:, row_map.order]
    scaled.data *= row_map.affine.matrix[scaled.indices]
    return scaled.asformat(matrix.format)


def _sums(matrix: Sparse, weights: Floats | None) -> Sums:
    """Of each column's observed cells, stored or not. No weight may be 0."""
    (height, width), columns = matrix.shape, matrix.indices.astype(np.intp, copy=False)
    values, stored = matrix.data.astype(DOUBLE, copy=False), np.bincount(columns, minlength=width)
    total: Counts = float(height if weights is None else weights.sum())
    weight = None if weights is None else np.repeat(weights, np.diff(matrix.indptr))
    # Counted, so that rounding in the weights leaves no zero in a full column.
    zeros = total - (stored if weight is None else np.bincount(columns, weight, width))
    zeros = np.where(stored < height, np.maximum(zeros, 0.0), 0.0)
    if (missing := np.isnan(values)).any():
        values, columns = values[~missing], columns[~missing]
        weight = None if weight is None else weight[~missing]
        total = zeros + np.bincount(columns, weight, width)

    def average(terms: Floats, for_zero: Counts) -> Floats:
        sums = np.bincount(columns, terms if weight is None else terms * weight, width)
        return np.asarray((sums + zeros * for_zero) / np.where(total > 0, total, 1.0))

    anchor = average(values, 0.0)
    centred = values - anchor[columns]
    offset = average(centred, -anchor)
    centred *= centred
    variances = np.maximum(average(centred, anchor**2) - offset**2, 0.0)
    return ColumnSums(total, anchor, offset, variances)


def _canonical(matrix: Sparse) -> tuple[Sparse, Table]:
    """A row-wise matrix with one entry a cell, and its checked entries as one column."""
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise DataError(f"Expected rows and columns, but the data has shape {matrix.shape}.")
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    cells = Table(as_matrix(matrix.data, 1))
    if len(infinite := np.flatnonzero(np.isinf(cells.values))):
        row = int(np.searchsorted(matrix.indptr, infinite[0], side="right")) - 1
        Table(matrix[[row]].toarray(), start=row).refuse_infinity()
    return matrix, cells
