"""Choose the loop that adds up some rows, and gather what it leaves."""

import numpy as np

from mahalo.rows.arrays import DOUBLE, SINGLE, Array, DType, Floats
from mahalo.rows.kernels import portable
from mahalo.rows.kernels.compiled.loop import Loop
from mahalo.rows.kernels.compiled.memory import (
    OUTPUTS,
    REGISTER_BYTES,
    VECTORS,
    aligned_zeros,
    cells_of,
    new_tile,
    readable,
    row_major,
)
from mahalo.rows.threads import spans

# From this many groups of columns, the loops in `wide` are the faster.
_FEWEST_GROUPS = 7
# The rows in a wide tile: a power of two would put all its groups in the same cache sets.
_DEPTH, _SHALLOW = 136, 17
# Longer runs of rows would cost float32 its digits.
_SINGLE_RUN = 60 * _DEPTH
_narrow, _wide = Loop("narrow.accumulate"), Loop("wide.accumulate")


def accumulate(
    values: Array,
    shift: Floats,
    weights: Array | None,
    outer: bool,
    dtype: DType,
    scale: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Weighted sums of `x - shift`, and of its `outer` products or else its squares.

    In float32, the differences are first multiplied by any `scale`.
    """
    rows, width = values.shape
    height = VECTORS * REGISTER_BYTES // dtype.itemsize
    is_wide = width >= _FEWEST_GROUPS * height and (outer or row_major(cells_of(values)))
    if dtype == SINGLE and not is_wide:
        return portable.accumulate(values, shift, weights, outer, dtype, scale)
    roots = np.empty(0, dtype) if weights is None else np.sqrt(weights).astype(dtype, copy=False)
    values = readable(values)
    if is_wide:
        return _wide_sums(values, shift, scale, roots, outer)
    rest = slice(rows - rows % height, rows)
    sums, products = _narrow_sums(values, rest.start, shift, roots, outer)
    if rest.start == rows:
        return sums, products
    weights = weights if weights is None else weights[rest]
    more_sums, more_products = portable.accumulate(values[rest, ...], shift, weights, outer, dtype)
    return sums + more_sums, products + more_products


def _narrow_sums(
    values: Array, rows: int, shift: Floats, roots: Floats, outer: bool
) -> tuple[Floats, Floats]:
    width, lanes = len(shift), REGISTER_BYTES // DOUBLE.itemsize
    padded = width + OUTPUTS - 1
    moments = aligned_zeros((2, width, lanes), DOUBLE)
    totals = aligned_zeros((padded if outer else 0, padded, lanes), DOUBLE)
    tile = new_tile(padded, DOUBLE, fewest_strips=12 if outer else 1)
    origin = np.array([shift, np.zeros(width)])
    _narrow(cells_of(values), rows, origin, roots, tile, moments, totals)
    sums, products = moments.sum(axis=2)
    if outer:
        lower = np.tril(totals.sum(axis=2)[:width, :width], -1)
        products = lower + lower.T + np.diag(products)
    return sums, products


def _wide_sums(
    values: Array, shift: Floats, scale: Floats | None, roots: Floats, outer: bool
) -> tuple[Floats, Floats]:
    (rows, width), dtype = values.shape, roots.dtype
    size = VECTORS * REGISTER_BYTES // dtype.itemsize
    groups = -(-width // size)
    padded, pairs = groups * size, np.tril_indices(groups if outer else 0)
    change = np.zeros((2, padded), dtype)
    change[0, :width], change[1, :width] = -shift, 1 if scale is None else scale
    tile = aligned_zeros((groups, _DEPTH if outer else _SHALLOW, size), dtype)

    def add_up(run: slice) -> tuple[Floats, Floats]:
        cells, count = cells_of(values[run, ...]), run.stop - run.start
        sums, totals = np.zeros_like(change), aligned_zeros((len(pairs[0]), size, size), dtype)
        adjacent = width * row_major(cells)
        _wide(cells, adjacent, count, change, roots[run], tile, sums, totals)
        return sums, totals

    first, *later = spans(rows, _SINGLE_RUN if dtype == SINGLE else rows)
    moments, totals = (part.astype(DOUBLE, copy=False) for part in add_up(first))
    for more_moments, more_totals in map(add_up, later):
        moments += more_moments
        totals += more_totals
    sums, squares = moments[:, :width]
    if not outer:
        return sums, squares
    products = np.empty((groups, size, groups, size))
    products[pairs[1], :, pairs[0], :] = totals.mT
    products[pairs[0], :, pairs[1], :] = totals
    return sums, np.ascontiguousarray(products.reshape(padded, padded)[:width, :width])
