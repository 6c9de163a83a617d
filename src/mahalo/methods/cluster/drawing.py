"""Draw the bounded sample that the search works on, the same however the rows are chunked."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Array, Floats, Mask, any_in_row, to_device, to_host
from mahalo.rows.sampling import Sample

_MOST_STRAYS = 256


def usable_sample(rows: Rows, size: int) -> Sample:
    """At most `size` of the complete rows that have some weight. `total` counts only those."""
    return _sample(rows, size, Table.complete_and_weighted)


def with_strays(rows: Rows, sample: Sample) -> Sample:
    """Add the rows that lie far outside the sample, weighted as if it had caught its part of them.

    They may be too few to be drawn, and yet stretch any cluster that has to take them.
    """
    low, high = sample.values.min(axis=0), sample.values.max(axis=0)
    # The odd margin keeps the bounds off any grid that the values lie on.
    margin = (high - low) / np.pi
    strays = _sample(rows, _MOST_STRAYS, functools.partial(_outside, low - margin, high + margin))
    if not strays.total:
        return sample
    part = len(sample.values) / sample.total * strays.total / len(strays.values)
    roomy = replace(sample, size=sample.size + strays.size)
    return _weighted(roomy, 1.0) + _weighted(strays, part)


def _weighted(sample: Sample, factor: float) -> Sample:
    weights = np.ones(len(sample.values)) if sample.weights is None else sample.weights
    return replace(sample, weights=weights * factor)


def _outside(low: Floats, high: Floats, table: Table) -> Mask:
    def mark(block: Table, out: Array) -> None:
        values = np.asarray(block.values) if block.xp is np else block.values
        below, above = values < to_device(low, out), values > to_device(high, out)
        out[...] = any_in_row(below | above)

    outside = np.array(to_host(table.fill(mark, dtype=np.dtype(bool))))
    outside[outside] = table.take(outside).complete_and_weighted()
    return outside


def _sample(rows: Rows, size: int, choose: Callable[[Table], Mask]) -> Sample:
    draw = functools.partial(_draw, size=size, choose=choose)
    return rows.reduce(draw, add, numbered=True)


def _draw(table: Table, size: int, choose: Callable[[Table], Mask]) -> Sample:
    chosen = choose(table)
    if chosen.all() or not chosen.any():
        return Sample.draw(table if chosen.any() else table.take(chosen), size)
    # Drawing as many from each side keeps the rows' positions, and copies no more than that.
    drawn = Sample.draw(table.with_labels(chosen.view(np.uint8)), 2 * size, by_label=True)
    drawn = drawn.take(chosen[drawn.positions - table.start])
    return replace(drawn, labels=None, total=int(chosen.sum()), size=size, by_label=False)
