"""Lay out a map and some rows for the loop that applies it."""

import numpy as np

from mahalo.rows.arrays import Array, DType, Floats, Indices
from mahalo.rows.kernels import portable
from mahalo.rows.kernels.affine import Affine
from mahalo.rows.kernels.compiled.loop import Loop
from mahalo.rows.kernels.compiled.memory import (
    OUTPUTS,
    REGISTER_BYTES,
    VECTORS,
    PackedMap,
    cells_of,
    new_tile,
    readable,
    row_major,
)

# From this width, a diagonal map runs along the rows, with no strips.
_WIDE = 16
_in_strips, _along_rows = Loop("narrow.apply"), Loop("wide.rescale")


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
    origin, matrix = affine.prepared(("compiled", dtype), lambda: _operands(affine, dtype))
    values = readable(values)
    cells, target = cells_of(values), cells_of(out[:, None] if norms else out)
    if not (norms or affine.mixes) and width >= _WIDE and row_major(cells) and row_major(target):
        return _along_rows(cells, rows, origin, matrix, target)
    held = 0 if norms else len(matrix[1]) * OUTPUTS
    tile = new_tile(width + 1 + held, dtype, fewest_strips=2 if affine.mixes else 1)
    return _in_strips(cells, rows, origin, matrix, tile, target, norms)


def _operands(affine: Affine, dtype: DType) -> tuple[Floats, PackedMap]:
    after = np.zeros(len(affine.matrix)) if affine.after is None else affine.after
    packed = affine.layout(("compiled", dtype), lambda: _pack(affine, dtype))
    return np.array(affine.split_origin(dtype)), (*packed, after.astype(dtype))


def _pack(affine: Affine, dtype: DType) -> tuple[Floats, Indices]:
    """Lay the matrix out in the order in which the loop reads it."""
    weights, reach = affine.matrix, []
    outputs = len(weights)
    if affine.mixes:
        reach = affine.reach(OUTPUTS)
        panels = np.zeros((len(reach), OUTPUTS, weights.shape[1]), dtype)
        panels.reshape(-1, weights.shape[1])[:outputs] = weights
        used = (panel[:, :end].T for panel, end in zip(panels, reach, strict=True))
        weights = np.concatenate(list(used), axis=None)
    return weights.astype(dtype, copy=False), np.array(reach, np.intp)
