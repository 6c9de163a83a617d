"""The kernels in array API form: for small or early work in NumPy, and for other devices."""

import functools
import math
import operator
import threading
from collections.abc import Iterator
from typing import Literal

import numpy as np

from mahalo.rows.arrays import (
    DOUBLE,
    SINGLE,
    Array,
    DType,
    Floats,
    Namespace,
    finest_type,
    namespace,
    to_device,
    to_host,
    type_on_device,
)
from mahalo.rows.columns import Columns
from mahalo.rows.kernels.affine import Affine
from mahalo.rows.threads import spans

# NumPy's inner loop runs along a row, so it is slow on short ones. Below the first width, rows
# are turned into columns. Below the second, they are taken so many at a time as one long row.
_NARROW, _SHORT, _JOINED_ROWS = 12, 48, 128
_CACHED_CELLS = 120_000
_DEVICE_CELLS = 1 << 25
# Matrices are cut into panels this wide, to skip what is zero or symmetric.
_PANEL = 64
# Up to these, cutting the work into runs and panels costs more than it saves.
_FEW_ROWS, _FEW_WEIGHTS = 16, 1 << 18
_SINGLE_RUN = 4096
_KEPT_BYTES = 1 << 20

_kept = threading.local()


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
    xp = namespace(values)
    work = dtype if xp is np else finest_type(values)
    high = shift.astype(work, copy=False)
    rest = work == SINGLE and (high != shift).any()
    origin, low = to_device(high, values), to_device(shift - high, values) if rest else None
    sums: Array = 0.0
    products: Array = 0.0
    # Long runs would cost float32 its digits, so short ones are added up in float64, on the host.
    coarse = xp is not np and work == SINGLE
    runs = spans(values.shape[0], _SINGLE_RUN) if coarse else _spans(values, 4096 if outer else 1)
    for span, centred in _centred(values, runs, origin, low):
        if scale is not None:
            centred *= scale.astype(dtype)
        if weights is None:
            roots = xp.ones(centred.shape[0], dtype=centred.dtype, device=centred.device)
        else:
            roots = xp.astype(xp.sqrt(weights[span]), centred.dtype)
            centred *= roots[:, None]
        total = roots @ centred
        part = _gram(centred, xp) if outer else sum_of_squares(centred.T, xp)
        if coarse:
            total, part = to_host(total), to_host(part)
        if span.start:
            sums += total
            products += part
        elif work == SINGLE:
            sums, products = total.astype(DOUBLE), part.astype(DOUBLE)
        else:
            sums, products = total, part
    return to_host(sums), to_host(products)


def project(values: Array, affine: Affine, out: Array) -> bool:
    """Write the mapped rows to `out`. Return whether all of them are surely finite."""
    if _are_few(values, affine):
        out[...] = whole = mapped(values, affine)
        return math.isfinite(np.vdot(whole, whole))
    xp = namespace(values)
    high, low, matrix, after = _operands(affine, values)
    check, in_place = 0.0, xp is np and (after is None or out.dtype == high.dtype)
    runs = _spans(values, max(1024, 4 * values.shape[1]) if affine.mixes else 1)
    for span, centred in _centred(values, runs, high, low):
        for outputs, part in _by_panels(centred, affine, matrix, out[span] if in_place else None):
            if after is not None:
                part += after[outputs]
            if not in_place:
                out[span, outputs] = xp.astype(part, out.dtype, copy=False)
        # Where columns mix, a cell that is not finite spoils the whole row.
        check = check + xp.sum(part[:, -1] if affine.mixes else part)
    return math.isfinite(check)


def squared_norms(values: Array, affine: Affine, out: Array) -> bool:
    """Write the mapped rows' squared lengths to `out`. Return whether all are surely finite."""
    if _are_few(values, affine):
        whole = mapped(values, affine)
        np.vecdot(whole, whole, out=out)
        return math.isfinite(out.dot(out))
    xp = namespace(values)
    high, low, matrix, _ = _operands(affine, values)
    runs = _spans(values, 1024 if affine.mixes else 1)
    reuse = xp is np and affine.mixes and len(runs) > 1 and len(matrix) < _SHORT
    for span, centred in _centred(values, runs, high, low):
        room = (
            _scratch("mapped", len(centred), len(matrix), high.dtype, len(matrix) < _NARROW)
            if reuse
            else None
        )
        parts = (
            _consume_squares(part, xp) for _, part in _by_panels(centred, affine, matrix, room)
        )
        out[span] = xp.astype(functools.reduce(operator.add, parts), out.dtype, copy=False)
    return math.isfinite(out.sum() if xp is np else xp.sum(out))


def mapped(values: Array, affine: Affine) -> Array:
    """The mapped rows in one expression, which suits a few rows, and which autograd can follow."""
    high, low, matrix, after = _operands(affine, values)
    centred = values - high if low is None else values - high - low
    product = centred @ matrix.T if affine.mixes else centred * matrix
    return product if after is None else product + after


def _are_few(values: Array, affine: Affine) -> bool:
    small = type(values) is np.ndarray and affine.matrix.size <= _FEW_WEIGHTS
    return small and len(values) <= _FEW_ROWS


def _by_panels(
    centred: Array, affine: Affine, matrix: Array, out: Array | None
) -> Iterator[tuple[slice, Array]]:
    """Runs of outputs with their values, computed into `out` if NumPy is given one."""
    every = slice(0, matrix.shape[0])
    if not affine.mixes:
        if out is None:
            centred *= matrix
        yield every, centred if out is None else np.multiply(centred, matrix, out=out)
        return
    panels = [(every, matrix.shape[1])]
    if every.stop > _PANEL:
        panels = affine.layout("panels", lambda: _panels(affine))
    for outputs, end in panels:
        left, right = centred[:, :end], matrix[outputs, :end].T
        if out is not None:
            yield outputs, np.matmul(left, right, out=out[:, outputs])
        else:
            yield outputs, (right.T @ left.T).T if every.stop < _NARROW else left @ right


def _panels(affine: Affine) -> list[tuple[slice, int]]:
    """Runs of the matrix's rows, each with the leading columns that it needs."""
    height, width = affine.matrix.shape
    size = _panel_size(height)
    ends = affine.reach(size)
    if min(ends) == width:
        return [(slice(0, height), width)]
    return [(slice(i * size, min((i + 1) * size, height)), end) for i, end in enumerate(ends)]


def _panel_size(height: int) -> int:
    """Narrower panels skip more, but each reads the rows again."""
    return _PANEL if height <= 4 * _PANEL else 2 * _PANEL


def _spans(values: Array, fewest_rows: int) -> list[slice]:
    rows, width = values.shape
    if 0 < rows * width <= _CACHED_CELLS:
        return [slice(0, rows)]
    if isinstance(values, Columns):
        fewest_rows = max(fewest_rows, 1024)
    elif namespace(values) is not np:
        cells = min(_DEVICE_CELLS, max(rows * width // 32, _DEVICE_CELLS // 32))
        return spans(rows, cells // width)
    most = max(_CACHED_CELLS // width, fewest_rows)
    if width >= _SHORT:
        return spans(rows, most)
    most -= most % _JOINED_ROWS
    return [slice(start, min(start + most, rows)) for start in range(0, rows, most)]


def _operands(affine: Affine, values: Array) -> tuple[Array, Array | None, Array, Array | None]:
    dtype = DOUBLE if values.dtype is DOUBLE else affine.working_type(values)
    if dtype == DOUBLE and namespace(values) is np:
        return affine.before, None, affine.layout("host", lambda: _laid_out(affine)), affine.after
    work = type_on_device(dtype, values)
    key = work if work is dtype else (str(work), str(values.device))

    def prepare() -> tuple[Array, Array | None, Array, Array | None]:
        high, low = (affine.before, None) if dtype == DOUBLE else affine.split_origin(dtype)
        # A pass is saved where the rest is smaller than the rounding of the result.
        if low is not None and np.abs(affine.column_sizes * low).max() < np.finfo(dtype).eps / 2:
            low = None
        rest, after = (p if p is None else to_device(p, values, work) for p in (low, affine.after))
        matrix = affine.layout(key, lambda: to_device(_laid_out(affine), values, work))
        return to_device(high, values, work), rest, matrix, after

    return affine.prepared(key, prepare)


def _laid_out(affine: Affine) -> Floats:
    """BLAS has a quicker routine for small products in which neither side is transposed."""
    return np.asfortranarray(affine.matrix) if len(affine.matrix) < _SHORT else affine.matrix


def _centred(
    values: Array, runs: list[slice], high: Array, low: Array | None
) -> Iterator[tuple[slice, Array]]:
    """Each run with `values[run] - high - low`, in the type of `high`, valid until the next."""
    xp, width = namespace(values), values.shape[1]
    origin = [high] if low is None else [high, low]
    if xp is not np or isinstance(values, Columns):
        for run in runs:
            rows = values[run, ...]
            centred = np.asarray(rows, high.dtype) if xp is np else xp.astype(rows, high.dtype)
            for part in origin:
                centred -= part
            yield run, centred
        return
    by_column = width < _NARROW or np.isfortran(values)
    order: Literal["C", "F"] = "F" if by_column else "C"
    if len(runs) == 1 and low is None:
        yield runs[0], np.subtract(values, high, dtype=high.dtype, order=order)
        return
    join = width < _SHORT and len(runs) > 1 and not by_column and values.flags.c_contiguous
    joined = [np.tile(part, _JOINED_ROWS) for part in origin] if join else origin
    for run in runs:
        source = values[run]
        target = centred = _scratch("centred", len(source), width, high.dtype, by_column)
        if source.dtype != high.dtype:
            centred[...] = source
            source = centred
        parts = origin if len(source) % _JOINED_ROWS else joined
        if parts is not origin:
            source, target = (side.reshape(-1, len(parts[0])) for side in (source, centred))
        for part in parts:
            source = np.subtract(source, part, out=target, order=order)
        yield run, centred


def _scratch(use: str, rows: int, width: int, dtype: DType, by_column: bool) -> Floats:
    """Room that this thread keeps for one `use`: new memory costs more than the work done in it."""
    order: Literal["C", "F"] = "F" if by_column else "C"
    if rows * width * dtype.itemsize > _KEPT_BYTES:
        return np.empty((rows, width), dtype, order)
    if not hasattr(_kept, use):
        setattr(_kept, use, np.empty(_KEPT_BYTES, np.uint8))
    return np.ndarray((rows, width), dtype, getattr(_kept, use), order=order)


def sum_of_squares(values: Array, xp: Namespace) -> Array:
    """Each row's squared length."""
    if xp is not np:
        return xp.linalg.vector_norm(values, axis=1) ** 2
    if values.flags.c_contiguous and values.shape[1] >= 2 * _NARROW:
        return np.vecdot(values, values)
    return np.einsum("ij,ij->i", values, values)


def _consume_squares(values: Array, xp: Namespace) -> Array:
    """`sum_of_squares`, which may overwrite the values."""
    if xp is np and _NARROW <= values.shape[1] < _SHORT:
        return np.square(values, out=values) @ np.ones(values.shape[1], values.dtype)
    return sum_of_squares(values, xp)


def _gram(centred: Array, xp: Namespace) -> Array:
    width = centred.shape[1]
    if width == 1:
        return sum_of_squares(centred.T, xp)[:, None]
    # NumPy notices the symmetry by itself.
    if xp is np or width <= 2 * _PANEL:
        return centred.T @ centred
    gram = xp.empty((width, width), dtype=centred.dtype, device=centred.device)
    for panel in spans(width, 2 * _PANEL):
        part = centred[:, panel].T @ centred[:, : panel.stop]
        gram[panel, : panel.stop] = part
        gram[: panel.stop, panel] = part.T
    return gram
