"""Describe the caller's memory to the loops, and make room for their own."""

import math
import os
from typing import TypeAlias

import numpy as np
from llvmlite import binding

from mahalo.rows.arrays import DOUBLE, SINGLE, AnyArray, Array, DType, Floats, Indices
from mahalo.rows.columns import Columns

# A table in any layout: each column's address, the bytes between its rows, and an empty array
# that has the cells' type.
Cells: TypeAlias = tuple[Indices, Indices, AnyArray]
# Scratch memory that fits in the processor's cache.
Tile: TypeAlias = Floats
# A matrix cut into panels of `OUTPUTS` rows, the columns that each panel needs, and what is added
# to each output. With no panels, the matrix is a diagonal.
PackedMap: TypeAlias = tuple[Floats, Indices, Floats]

FEATURES: str = os.environ.get("NUMBA_CPU_FEATURES") or binding.get_host_cpu_features().flatten()
REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32
# Products run in blocks of so many outputs and vectors, whose sums stay in registers.
OUTPUTS, VECTORS = 4, 3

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
