"""One pass over an in-memory table: sums that survive offsets, float32 and missing cells."""

import functools
import math
from typing import Any, TypeAlias

import numpy as np

from mahalo.errors import DataError, name_columns
from mahalo.model.resolution import resolved
from mahalo.model.sums import Gaps, Sums
from mahalo.rows import Table, kernels, parallel
from mahalo.rows.arrays import DOUBLE, SINGLE, Floats, any_in_row, to_host

Summary: TypeAlias = tuple[Sums, Gaps | None]

_ANCHOR_ROWS = 32
# Outside this size and its inverse, squares leave the range of float64.
_SMALLEST = 1e-140
_GAPPY_CELLS = 1 << 19


def summarise(table: Table, cross: bool) -> Summary:
    """The complete rows' sums, with covariances if `cross`, and the incomplete rows' if any."""
    # A merge costs as much as several rows for each column.
    fewest_rows = min(256 * table.width, (1 << 25) // table.width) if cross else 1
    if cross and kernels.single_products_pay(table):
        rough, gaps = table.fold(functools.partial(_block, True, SINGLE), merge, fewest_rows)
        if not _out_of_range(rough) and (sums := resolved(rough, None if gaps else table)):
            return sums, gaps
    summary = table.fold(functools.partial(_block, cross, DOUBLE), merge, fewest_rows)
    if extreme := _out_of_range(summary[0]):
        raise DataError(
            f"The values in {name_columns(extreme, table.columns)} are too large "
            "or too small to square in float64. Change their units to lie within 1e-140 to 1e140."
        )
    return summary


def merge(first: Summary, second: Summary) -> Summary:
    gaps = first[1] + second[1] if first[1] and second[1] else first[1] or second[1]
    return first[0] + second[0], gaps


def _block(cross: bool, dtype: np.dtype[Any], block: Table) -> Summary:
    # A missing or infinite cell shows in the sums, so clean data needs no pass to look for one.
    anchor = _anchor(block)
    if math.isfinite(anchor @ anchor):
        sums = _sums(block, anchor, cross, dtype)
        if math.isfinite(sums.offset @ sums.offset):
            return sums, None
    rows = max(_GAPPY_CELLS // block.width, 8 * block.width if cross else 1)
    parts = (_gappy(block.block(span), cross, dtype) for span in parallel.spans(block.count, rows))
    return functools.reduce(merge, parts)


def _anchor(block: Table) -> Floats:
    """A point near the mean, which in a constant column is exactly that constant."""
    if block.weights is not None and not (counted := to_host(block.weights > 0)).all():
        rows = np.flatnonzero(counted)
        block = block.take(rows[:: max(len(rows) // _ANCHOR_ROWS, 1)])
    if not block.count:
        return np.zeros(block.width)
    few = block.few(_ANCHOR_ROWS)
    anchor: Floats = few[0] + (few - few[0]).sum(axis=0) / len(few)
    return anchor


def _sums(block: Table, anchor: Floats, cross: bool, dtype: np.dtype[Any]) -> Sums:
    count = float(block.count if block.weights is None else block.xp.sum(block.weights))
    if not count:
        return Sums.empty(block.width, cross)
    for _ in range(2):
        if dtype != DOUBLE:
            anchor = anchor.astype(dtype).astype(DOUBLE)
        total, spread = kernels.accumulate(block, anchor, cross, dtype)
        offset = total / count
        spread /= count
        spread -= np.multiply.outer(offset, offset) if cross else offset * offset
        sums = Sums(count, anchor, offset, spread)
        # An outlier or uneven weights can put the anchor so far out that the above cancels.
        if not np.count_nonzero(offset * offset > 4 * sums.variances):
            break
        anchor = sums.mean
    return sums


def _gappy(block: Table, cross: bool, dtype: np.dtype[Any]) -> Summary:
    missing = block.missing()
    incomplete = to_host(any_in_row(missing))
    complete = block.take(~incomplete)
    sums = _sums(complete, _anchor(complete), cross, dtype)
    return sums, _gaps(block.take(incomplete)) if incomplete.any() else None


def _gaps(rows: Table) -> Gaps:
    values = rows.to_host()
    weights = np.ones(rows.count) if rows.weights is None else to_host(rows.weights)
    missing = np.isnan(values)
    observed = 1.0 - missing
    counts = weights @ observed
    divisor = np.where(counts > 0, counts, 1.0)
    # Each column's first observed cell, so that a constant column has exactly no spread.
    first = (~missing & (weights > 0)[:, None]).argmax(axis=0)
    anchor = np.nan_to_num(values[first, np.arange(rows.width)])
    centred = values - anchor
    centred[missing] = 0.0
    offset = weights @ centred / divisor
    centred -= offset
    centred *= observed
    centred *= centred
    sums = Sums(counts, anchor, offset, weights @ centred / divisor)
    lacks_one = weights * (observed @ np.ones(rows.width) == rows.width - 1)
    return Gaps(float(weights.sum()), sums, lacks_one.sum() - lacks_one @ observed)


def _out_of_range(sums: Sums) -> list[int]:
    variances = sums.variances
    sound = (variances > _SMALLEST**2) & (variances < np.inf)
    if np.count_nonzero(sound) == len(sound):
        return []
    size = np.abs(sums.anchor) + np.abs(sums.offset)
    # No spread in values of ordinary size, or in zeros, is a constant column.
    constant = (size > _SMALLEST * 1e3) | ((size == 0) & (variances == 0))
    return list(map(int, np.flatnonzero(~sound & ~(constant & np.isfinite(variances)))))
