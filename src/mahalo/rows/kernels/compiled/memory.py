"""Describe the caller's memory to the loops, and make room for their own."""

import math

import numpy as np

from mahalo.rows.arrays import DOUBLE, SINGLE, AnyArray, Array, DType
from mahalo.rows.columns import Columns
from mahalo.rows.kernels.compiled.simd import REGISTER_BYTES
from mahalo.rows.kernels.compiled.strips import VECTORS, Cells, Tile

# Each further type would cost a compilation; others are converted, a block at a time.
_READ_DIRECTLY = (DOUBLE, SINGLE, np.dtype(np.uint8))
_FIRST_CACHE_BYTES = 16 * 1024


def readable(values: Array) -> Array:
    regular = values.uniform if isinstance(values, Columns) else values.flags.aligned
    return values if regular and values.dtype in _READ_DIRECTLY else np.array(values, DOUBLE)


def cells_of(values: Array) -> Cells:
    """Describe any layout in one way, so that one compilation serves them all."""
    kind = np.empty(0, values.dtype)
    if isinstance(values, Columns):
        return values.addresses, values.strides, kind
    columns = np.arange(values.shape[1], dtype=np.intp)
    addresses = values.ctypes.data + columns * values.strides[1]
    return addresses, np.full_like(columns, values.strides[0]), kind


def new_tile(width: int, dtype: DType, fewest_strips: int) -> Tile:
    strip_bytes = width * VECTORS * REGISTER_BYTES
    strips = max(_FIRST_CACHE_BYTES // strip_bytes, fewest_strips)
    return aligned_zeros((strips * strip_bytes // dtype.itemsize,), dtype)


def aligned_zeros(shape: tuple[int, ...], dtype: DType) -> AnyArray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def row_major(cells: Cells) -> bool:
    addresses, strides, kind = cells
    return bool((np.diff(addresses) == kind.itemsize).all() and (strides == strides[0]).all())
