"""One pass over the rows: sums that survive offsets, float32 and missing cells."""

import functools
import math
from dataclasses import replace

import numpy as np

from mahalo.errors import DataError, name_columns
from mahalo.moments.roots import Root, swamps
from mahalo.moments.single_precision import resolved
from mahalo.moments.sparse import sparse_statistics
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import ColumnSums, IncompleteRows, Sums
from mahalo.rows import Table, add, as_rows, threads
from mahalo.rows.arrays import DOUBLE, SINGLE, DType, Floats, any_in_row, finest_type, to_host
from mahalo.rows.kernels import dispatch
from mahalo.rows.sources.cells import is_sparse
from mahalo.rows.types import Data, PerRow

_ANCHOR_ROWS = 32
# Outside this size and its inverse, squares leave the range of float64.
_SMALLEST = 1e-140
_INCOMPLETE_CELLS = 1 << 19
# The relative error of the sums on a device that has no float64.
_SINGLE_ACCURACY = 1e-6


def statistics_of(data: Data, kind: type[Sums], weights: PerRow | None = None) -> Statistics:
    """The statistics of any input, with sums of this kind."""
    if not kind.outer and is_sparse(data):
        return sparse_statistics(data, weights)
    return as_rows(data, weights=weights).reduce(functools.partial(accumulate, kind), add)


def accumulate(kind: type[Sums], table: Table) -> Statistics:
    """The statistics of one table."""
    kind.refuse_too_wide(table.width)
    # A merge of outer products costs as much as several rows for each column.
    fewest_rows = min(256 * table.width, (1 << 25) // table.width) if kind.outer else 512
    if kind.outer and dispatch.single_products_pay(table):
        rough = table.fold(functools.partial(_of_block, kind, SINGLE), add, fewest_rows)
        rows = None if rough.incomplete else table
        sound = not (rough.complete.root or _out_of_range(rough.complete))
        if sound and (sums := resolved(rough.complete, rows)):
            return replace(rough, complete=sums)
    statistics = table.fold(functools.partial(_of_block, kind, DOUBLE), add, fewest_rows)
    if extreme := _out_of_range(statistics.complete):
        raise DataError(
            f"The values in {name_columns(extreme, table.columns)} are too large "
            "or too small to square in float64. Change their units to lie within 1e-140 to 1e140."
        )
    if finest_type(table.values) == SINGLE:
        return replace(statistics, accuracy=_SINGLE_ACCURACY)
    return statistics


def _squared_weight(table: Table) -> float:
    """Σw²."""
    return float(table.count if table.weights is None else table.xp.sum(table.weights**2))


def _of_block(kind: type[Sums], dtype: DType, block: Table) -> Statistics:
    # A missing or infinite cell shows in the sums, so clean data needs no pass to look for one.
    few = _few(block)
    if math.isfinite(np.vdot(few, few)):
        sums = _sums(kind, dtype, block, few)
        if math.isfinite(sums.offset @ sums.offset):
            squares = sums.rows if block.weights is None else _squared_weight(block)
            return Statistics(sums, None, block.columns, block.precision, squares)
    rows = max(_INCOMPLETE_CELLS // block.width, 8 * block.width if kind.outer else 1)
    parts = map(block.block, threads.spans(block.count, rows))
    return functools.reduce(add, (_with_missing_cells(kind, dtype, part) for part in parts))


def _few(block: Table) -> Floats:
    """Some evenly spaced rows that have weight."""
    if block.weights is not None and not (counted := to_host(block.weights > 0)).all():
        rows = np.flatnonzero(counted)
        block = block.take(rows[:: max(len(rows) // _ANCHOR_ROWS, 1)])
    return block.few(_ANCHOR_ROWS)


def _sums(kind: type[Sums], dtype: DType, block: Table, few: Floats) -> Sums:
    count = float(block.count if block.weights is None else block.xp.sum(block.weights))
    if not count:
        return kind.empty(block.width)
    # A point near the mean, which in a constant column is exactly that constant.
    anchor = few[0] + (few - few[0]).sum(axis=0) / len(few)
    for _ in range(2):
        if dtype != DOUBLE:
            anchor = anchor.astype(dtype).astype(DOUBLE)
        total, second = dispatch.accumulate(block, anchor, kind.outer, dtype)
        offset = total / count
        second /= count
        second -= kind.products(offset)
        sums = kind(count, anchor, offset, second)
        # An outlier or uneven weights can put the anchor so far out that the above cancels.
        if not np.count_nonzero(offset * offset > 4 * sums.variances):
            break
        anchor = sums.mean
    if not (kind.outer and swamps(sums.second, sums.mean, few, block.precision)):
        return sums
    shares = (np.ones(block.count) if block.weights is None else to_host(block.weights)) / count
    centred = (block.to_host() - sums.anchor - sums.offset) * np.sqrt(shares)[:, None]
    return replace(sums, root=Root.of_rows(centred, few))


def _with_missing_cells(kind: type[Sums], dtype: DType, block: Table) -> Statistics:
    incomplete = to_host(any_in_row(block.missing()))
    complete = block.take(~incomplete)
    sums = _sums(kind, dtype, complete, _few(complete))
    others = _incomplete_rows(block.take(incomplete)) if incomplete.any() else None
    return Statistics(sums, others, block.columns, block.precision, _squared_weight(block))


def _incomplete_rows(rows: Table) -> IncompleteRows:
    values = rows.to_host()
    weights = np.ones(rows.count) if rows.weights is None else to_host(rows.weights)
    missing = np.isnan(values)
    observed = (~missing).astype(DOUBLE)
    counts = weights @ observed
    divisor = np.where(counts > 0, counts, 1.0)
    # Each column's first observed cell, so that a constant column has a variance of exactly 0.
    first = (~missing & (weights > 0)[:, None]).argmax(axis=0)
    anchor = np.nan_to_num(values[first, np.arange(rows.width)])
    centred = values - anchor
    np.putmask(centred, missing, 0.0)
    offset = weights @ centred / divisor
    centred -= offset
    centred *= observed
    centred *= centred
    sums = ColumnSums(counts, anchor, offset, weights @ centred / divisor)
    lacks_one = weights * (observed @ np.ones(rows.width) == rows.width - 1)
    return IncompleteRows(float(weights.sum()), sums, lacks_one.sum() - lacks_one @ observed)


def _out_of_range(sums: Sums) -> list[int]:
    variances = sums.variances
    sound = (variances > _SMALLEST**2) & (variances < np.inf)
    if np.count_nonzero(sound) == len(sound):
        return []
    size = np.abs(sums.anchor) + np.abs(sums.offset)
    # No variance in values of ordinary size, or in zeros, is a constant column.
    constant = (size > _SMALLEST * 1e3) | ((size == 0) & (variances == 0))
    return list(map(int, np.flatnonzero(~sound & ~(constant & np.isfinite(variances)))))
