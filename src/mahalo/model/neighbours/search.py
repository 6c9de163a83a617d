"""Each row's nearest rows."""

import functools

import numpy as np

from mahalo import checks
from mahalo.errors import DataError
from mahalo.model.neighbours.metric import (
    CLOSE,
    Metric,
    Whitened,
    in_memory,
    off_support_mask,
    same_device,
)
from mahalo.model.scoring import Scorer
from mahalo.rows import Table, threads
from mahalo.rows.arrays import Array, put, to_device, type_on_device
from mahalo.rows.kernels.nearest import Index, Nearest
from mahalo.rows.sources import is_one_row
from mahalo.rows.types import Data

# Rows are whitened this much at a time, so that memory does not grow with their number.
_SLAB_BYTES = 1 << 25


def nearest_rows(
    scorer: Scorer, data: Data, k: int, among: Data | None, off_support: str
) -> tuple[Array, Array]:
    table = in_memory(scorer, data)
    others = table if among is None else in_memory(scorer, among)
    same_device(table, others)
    available = max(others.count - (among is None), 0)
    if checks.whole_number(k, "k", 1) > available:
        raise DataError(f"k is {k:,}, but a row can have only {available:,} neighbours here.")
    xp = table.xp
    dtype = np.result_type(table.dtype, others.dtype)
    metric = Metric(scorer, others, dtype)
    off = off_support_mask(scorer, table, off_support)
    others_off = off if among is None else off_support_mask(scorer, others, off_support)
    best = Nearest.none(table.count, k, table.block(slice(0, 0)).empty(dtype=metric.dtype))
    slab_rows = max(_SLAB_BYTES // (table.width * metric.dtype.itemsize), 4096)

    # Where the queries fit in one slab, they are whitened once.
    @functools.lru_cache(maxsize=1)
    def whitened(start: int, stop: int) -> Whitened:
        return metric.whiten(table.block(slice(start, stop)), off[start:stop])

    spans = threads.spans(table.count, slab_rows // 2)
    for slab in threads.spans(others.count, slab_rows):
        if among is None and len(spans) == 1:
            found = whitened(0, table.count)
        else:
            found = metric.whiten(others.block(slab), others_off[slab])
        if not len(usable := np.flatnonzero(found.usable)):
            continue
        rows = to_device(usable, found.points)
        points = found.points if found.usable.all() else xp.take(found.points, rows, axis=0)
        index = Index(points, rows + slab.start, table.count, others.count)
        del found, points
        for span in spans:
            own = xp.arange(span.start, span.stop, device=rows.device) if among is None else None
            index.improve(whitened(span.start, span.stop).points, best[span], own)
    for span in spans:
        _finish(metric, table.block(span), whitened(span.start, span.stop), others, best[span])
    distances = xp.astype(best.squared, type_on_device(dtype, table.values), copy=False)
    if is_one_row(data, table.width):
        return distances[0, :], best.rows[0, :]
    return distances, best.rows


def _finish(metric: Metric, block: Table, queries: Whitened, others: Table, best: Nearest) -> None:
    """Measure close pairs again, blank the unusable queries, and take roots."""
    xp, squared = block.xp, best.squared
    for rows, value in ((queries.far, np.inf), (queries.incomplete, np.nan)):
        put(squared, rows, value)
        put(best.rows, rows, -1)
    close = squared <= CLOSE[metric.dtype.itemsize] * queries.lengths[:, None]
    if xp.any(close):
        exact = metric.exact(block, xp.nonzero(close)[0], others, best.rows[close])
        squared[close] = xp.astype(exact, squared.dtype)
        best.absorb(Nearest(squared[:, :0], best.rows[:, :0]))
    squared[...] = xp.sqrt(squared)
