"""The kernels compiled by numba, for large NumPy inputs. Same interface as `portable`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mahalo.rows import portable
from mahalo.rows.affine import Affine
from mahalo.rows.arrays import DOUBLE, SINGLE, Array, Floats
from mahalo.rows.columns import Columns
from mahalo.rows.compiled import loops, wide
from mahalo.rows.compiled.simd import REGISTER_BYTES
from mahalo.rows.compiled.strips import OUTPUTS, VECTORS

# Each further type would cost a compilation; others are converted, a block at a time.
_READ_DIRECTLY = (DOUBLE, SINGLE, np.dtype(np.uint8))
_FIRST_CACHE_BYTES = 16 * 1024
_FEWEST_GROUPS = 7
# The rows in a wide tile: a power of two would put all its groups in the same cache sets.
_DEPTH = 136
# Longer runs of rows would cost float32 its digits.
_RUN = 60 * _DEPTH


def accumulate(
    values: Array,
    shift: Floats,
    weights: Array | None,
    cross: bool,
    dtype: np.dtype[Any],
    scale: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Weighted sums of `x - shift`, and of its outer products (`cross`) or its squares.

    In float32, the differences are first multiplied by any `scale`.
    """
    rows, width = values.shape
    height = VECTORS * REGISTER_BYTES // dtype.itemsize
    is_wide = cross and width >= _FEWEST_GROUPS * height
    if dtype == SINGLE and not is_wide:
        return portable.accumulate(values, shift, weights, cross, dtype, scale)
    roots = np.empty(0, dtype) if weights is None else np.sqrt(weights).astype(dtype, copy=False)
    values = _readable(values)
    if is_wide:
        return _wide_sums(values, shift, scale, roots, height)
    rest = slice(rows - rows % height, rows)
    sums, products = _narrow_sums(values, rest.start, shift, roots, cross)
    if rest.start == rows:
        return sums, products
    weights = weights if weights is None else weights[rest]
    more_sums, more_products = portable.accumulate(values[rest, ...], shift, weights, cross, dtype)
    return sums + more_sums, products + more_products


def _narrow_sums(
    values: Array, rows: int, shift: Floats, roots: Floats, cross: bool
) -> tuple[Floats, Floats]:
    width, lanes = len(shift), REGISTER_BYTES // DOUBLE.itemsize
    padded = width + OUTPUTS - 1
    moments = _aligned_zeros((2, width, lanes), DOUBLE)
    totals = _aligned_zeros((padded if cross else 0, padded, lanes), DOUBLE)
    tile = _tile(padded, DOUBLE, fewest_strips=12 if cross else 1)
    origin = np.array([shift, np.zeros(width)])
    loops.accumulate(_cells(values), rows, origin, roots, tile, moments, totals)
    sums, products = moments.sum(axis=2)
    if cross:
        lower = np.tril(totals.sum(axis=2)[:width, :width], -1)
        products = lower + lower.T + np.diag(products)
    return sums, products


def _wide_sums(
    values: Array, shift: Floats, scale: Floats | None, roots: Floats, size: int
) -> tuple[Floats, Floats]:
    (rows, width), dtype = values.shape, roots.dtype
    groups = -(-width // size)
    pairs = np.tril_indices(groups)
    padded = groups * size
    change = np.zeros((2, padded), dtype)
    change[0, :width], change[1, :width] = -shift, 1 if scale is None else scale
    tile = _aligned_zeros((groups, _DEPTH, size), dtype)
    totals = _aligned_zeros((len(pairs[0]), size, size), dtype)
    all_sums, all_totals = np.zeros(padded), np.zeros(totals.shape)
    for first in range(0, rows, _RUN):
        run, sums = slice(first, min(first + _RUN, rows)), np.zeros(padded, dtype)
        cells = _cells(values[run, ...])
        adjacent = (np.diff(cells[0]) == cells[2].itemsize).all() and np.ptp(cells[1]) == 0
        count = run.stop - first
        wide.accumulate(cells, width * int(adjacent), count, change, roots[run], tile, sums, totals)
        all_sums += sums
        all_totals += totals
        totals[...] = 0
    products = np.empty((groups, size, groups, size))
    products[pairs[1], :, pairs[0], :] = all_totals.mT
    products[pairs[0], :, pairs[1], :] = all_totals
    return all_sums[:width], np.ascontiguousarray(products.reshape(padded, -1)[:width, :width])


def project(values: Array, affine: Affine, out: Array) -> bool:
    """Write the mapped rows to `out`. Return whether all of them are surely finite."""
    return _apply(values, affine, out, norms=False)


def squared_norms(values: Array, affine: Affine, out: Array) -> bool:
    """Write the mapped rows' squared lengths to `out`. Return whether all are surely finite."""
    return _apply(values, affine, out, norms=True)


def _apply(values: Array, affine: Affine, out: Array, norms: bool) -> bool:
    rows, width = values.shape
    dtype = affine.working_type(values)
    if rows < VECTORS * REGISTER_BYTES // dtype.itemsize:
        return (portable.squared_norms if norms else portable.project)(values, affine, out)
    origin, matrix = affine.prepared(("compiled", dtype), lambda: _pack(affine, dtype))
    held = 0 if norms else len(matrix[1]) * OUTPUTS
    tile = _tile(
        width + 1 + held,
        dtype,
        fewest_strips=2 if affine.mixes else 1,
    )
    values = _readable(values)
    target = _cells(out[:, None] if norms else out)
    return loops.apply(_cells(values), rows, origin, matrix, tile, target, norms)


def _pack(affine: Affine, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """Lay the matrix out in the order in which the loop reads it."""
    weights, reach = affine.matrix, []
    outputs = len(weights)
    if affine.mixes:
        reach = affine.reach(OUTPUTS)
        panels = np.zeros((len(reach), OUTPUTS, weights.shape[1]), dtype)
        panels.reshape(-1, weights.shape[1])[:outputs] = weights
        used = (panel[:, :end].T for panel, end in zip(panels, reach, strict=True))
        weights = np.concatenate(list(used), axis=None)
    after = np.zeros(outputs) if affine.after is None else affine.after
    matrix = (weights.astype(dtype, copy=False), np.array(reach, np.intp), after.astype(dtype))
    return np.array(affine.split_origin(dtype)), matrix


def _readable(values: Array) -> Array:
    regular = values.uniform if isinstance(values, Columns) else values.flags.aligned
    return values if regular and values.dtype in _READ_DIRECTLY else np.array(values, DOUBLE)


def _cells(values: Array) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[Any]]:
    """Describe any layout in one way, so that one compilation serves them all."""
    kind = np.empty(0, values.dtype)
    if isinstance(values, Columns):
        return values.addresses, values.strides, kind
    columns = np.arange(values.shape[1], dtype=np.intp)
    addresses = values.ctypes.data + columns * values.strides[1]
    return addresses, np.full_like(columns, values.strides[0]), kind


def _tile(width: int, dtype: np.dtype[Any], fewest_strips: int) -> NDArray[Any]:
    strip_bytes = width * VECTORS * REGISTER_BYTES
    strips = max(_FIRST_CACHE_BYTES // strip_bytes, fewest_strips)
    return _aligned_zeros((strips * strip_bytes // dtype.itemsize,), dtype)


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)
