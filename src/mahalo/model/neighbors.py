"""Each row's nearest rows."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from mahalo.errors import DataError
from mahalo.model import checks
from mahalo.model.space import (
    CLOSE,
    Space,
    Whitened,
    in_memory,
    off_support_mask,
    same_device,
)
from mahalo.rows import Table, parallel
from mahalo.rows.arrays import Array, put, to_device, type_on_device
from mahalo.rows.inputs import is_one_row
from mahalo.rows.nearest import Index, Nearest

if TYPE_CHECKING:
    from mahalo.model.gaussian import Gaussian

# Rows are whitened this much at a time, so that memory does not grow with their number.
_SLAB_BYTES = 1 << 25


def neighbors(
    gaussian: "Gaussian", data: Any, k: int, among: Any, off_support: str
) -> tuple[Array, Array]:
    table = in_memory(gaussian, data)
    others = table if among is None else in_memory(gaussian, among)
    same_device(table, others)
    available = max(others.count - (among is None), 0)
    if checks.whole_number(k, "k", 1) > available:
        raise DataError(f"k is {k:,}, but a row can have only {available:,} neighbours here.")
    xp = table.xp
    dtype = np.result_type(table.dtype, others.dtype)
    space = Space(gaussian, others, dtype)
    off = off_support_mask(gaussian, table, off_support)
    others_off = off if among is None else off_support_mask(gaussian, others, off_support)
    best = Nearest.none(table.count, k, table.block(slice(0, 0)).empty(dtype=space.dtype))
    # A pair costs about a hundredth of what a cell does in other jobs.
    job = others.replace(job_cells=table.count * others.count // 100, from_file=False)
    slab_rows = max(_SLAB_BYTES // (table.width * space.dtype.itemsize), 4096)

    # Where the queries fit in one slab, they are whitened once.
    @functools.lru_cache(maxsize=1)
    def whitened(start: int, stop: int) -> Whitened:
        return space.whiten(table.block(slice(start, stop)), off[start:stop])

    spans = parallel.spans(table.count, slab_rows // 2)
    for slab in parallel.spans(others.count, slab_rows):
        if among is None and len(spans) == 1:
            found = whitened(0, table.count)
        else:
            found = space.whiten(others.block(slab), others_off[slab])
        if not len(usable := np.flatnonzero(found.usable)):
            continue
        rows = to_device(usable, found.points)
        points = found.points if found.usable.all() else xp.take(found.points, rows, axis=0)
        index = Index(points, rows + slab.start, table.count, job)
        del found, points
        for span in spans:
            own = xp.arange(span.start, span.stop, device=rows.device) if among is None else None
            index.improve(whitened(span.start, span.stop).points, best[span], own)
    for span in spans:
        _finish(space, table.block(span), whitened(span.start, span.stop), others, best[span])
    distances = xp.astype(best.squared, type_on_device(dtype, table.values), copy=False)
    if is_one_row(data, table.width):
        return distances[0, :], best.rows[0, :]
    return distances, best.rows


def _finish(space: Space, block: Table, queries: Whitened, others: Table, best: Nearest) -> None:
    """Measure close pairs again, blank the unusable queries, and take roots."""
    xp, squared = block.xp, best.squared
    for rows, value in ((queries.far, np.inf), (queries.incomplete, np.nan)):
        put(squared, rows, value)
        put(best.rows, rows, -1)
    close = squared <= CLOSE[space.dtype.itemsize] * queries.lengths[:, None]
    if xp.any(close):
        exact = space.exact(block, xp.nonzero(close)[0], others, best.rows[close])
        squared[close] = xp.astype(exact, squared.dtype)
        best.absorb(Nearest(squared[:, :0], best.rows[:, :0]))
    squared[...] = xp.sqrt(squared)
