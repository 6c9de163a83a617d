"""The distance between every two rows."""

import numpy as np

from mahalo.errors import DataError
from mahalo.model.neighbours.metric import (
    CLOSE,
    Metric,
    Whitened,
    in_memory,
    off_support_mask,
    pair_cells,
    same_device,
)
from mahalo.model.scoring import Scorer
from mahalo.rows import Table, as_rows, threads
from mahalo.rows.arrays import DOUBLE, Array, put, type_on_device
from mahalo.rows.sources import is_one_row
from mahalo.rows.types import Data

MOST_PAIRS = 1 << 32


def all_distances(scorer: Scorer, first: Data, second: Data | None, off_support: str) -> Array:
    others = in_memory(scorer, first if second is None else second)
    metric = Metric(scorer, others, DOUBLE)
    right = metric.whiten(others, off_support_mask(scorer, others, off_support))

    def compute(table: Table) -> Array:
        same_device(table, others)
        if table.count * others.count > MOST_PAIRS:
            raise DataError(
                f"{table.count:,} × {others.count:,} distances are past the limit of "
                f"{MOST_PAIRS:,}. Use neighbors(), or pass the rows a part at a time."
            )
        same = table is others
        left = right if same else metric.whiten(table, off_support_mask(scorer, table, off_support))
        return _all_pairs(metric, table, left, others, right)

    rows = others if second is None else as_rows(first, scorer.columns, others.width)
    out = rows.map(compute, others.count)
    sides = (first, first if second is None else second)
    picks = tuple(0 if is_one_row(side, others.width) else slice(None) for side in sides)
    return out[picks] if 0 in picks else out


def _all_pairs(
    metric: Metric, table: Table, left: Whitened, others: Table, right: Whitened
) -> Array:
    xp, same = table.xp, left is right
    dtype = type_on_device(np.result_type(table.dtype, others.dtype), table.values)
    out = xp.empty((table.count, others.count), dtype=dtype, device=left.points.device)
    if not table.count or not others.count:
        return out
    # |a - b|² = -2 a·b + |a|² + |b|², which two more columns make a single product.
    ones = [xp.ones_like(side.lengths)[:, None] for side in (left, right)]
    rows = xp.concat([-2 * left.points, left.lengths[:, None], ones[0]], axis=1)
    columns = xp.concat([right.points, ones[1], right.lengths[:, None]], axis=1)
    # Unusable rows sit at 0 for now, and must not pass for close to anything.
    put(rows[:, -2], ~left.usable, 1e30)
    put(columns[:, -1], ~right.usable, 1e30)

    def fill(span: slice) -> None:
        stop = span.stop if same else others.count
        in_place = xp is np and dtype == DOUBLE
        if in_place:
            squared = np.matmul(rows[span], columns[:stop].T, out=out[span, :stop])
        else:
            squared = rows[span, :] @ columns[:stop, :].T
        bar = CLOSE[metric.dtype.itemsize] * left.lengths[span][:, None]
        if same or xp.min(squared) <= xp.max(bar):
            close = squared <= bar
            (cells,) = xp.nonzero(xp.reshape(close, (-1,)))
            if cells.shape[0]:
                pairs = (table, cells // stop + span.start, others, cells % stop)
                squared[close] = metric.exact(*pairs)
        squared **= 0.5
        if not in_place:
            out[span, :stop] = xp.astype(squared, dtype, copy=False)
        if same:
            # Mirrored, not computed twice, so that the matrix is exactly symmetric.
            out[span, span] = xp.minimum(out[span, span], out[span, span].T)
            out[: span.start, span] = out[span, : span.start].T

    spans = threads.spans(table.count, max(pair_cells(table) // others.count, 32))
    threads.run(fill, spans[::-1], threaded=xp is np)
    _mark_unusable(out, table, left, others, right)
    return out


def _mark_unusable(
    out: Array, table: Table, left: Whitened, others: Table, right: Whitened
) -> None:
    if left.usable.all() and right.usable.all():
        return
    for rows, columns, value in (
        (left.far, right.far, np.inf),
        (left.incomplete, right.incomplete, np.nan),
    ):
        put(out, rows, value)
        put(out.T, columns, value)
    # However far out they are, equal rows are at distance 0.
    places: dict[bytes, list[int]] = {}
    for column, cells in zip(
        np.flatnonzero(right.far), others.take(right.far).to_host(), strict=True
    ):
        places.setdefault(cells.tobytes(), []).append(int(column))
    for row, cells in zip(np.flatnonzero(left.far), table.take(left.far).to_host(), strict=True):
        for twin in places.get(cells.tobytes(), []):
            out[int(row), twin] = 0.0
