"""Each row's nearest rows."""

from collections.abc import Iterable

import numpy as np

from mahalo import checks
from mahalo.errors import DataError, quietly
from mahalo.model.neighbours.metric import (
    CLOSE,
    Metric,
    SingleOverflowError,
    Whitened,
    in_memory,
    off_support_mask,
    same_device,
)
from mahalo.model.scoring import Scorer
from mahalo.rows import Table, threads
from mahalo.rows.arrays import DOUBLE, Array, DType, Mask, put, to_device, type_on_device
from mahalo.rows.kernels import nearest
from mahalo.rows.kernels.nearest import Index, Nearest
from mahalo.rows.sources import is_one_row
from mahalo.rows.types import Data

# Rows are whitened this much at a time, so that memory does not grow with their number.
_SLAB_BYTES = 1 << 25


def nearest_rows(
    scorer: Scorer, data: Data, k: int, among: Data | None, off_support: str
) -> tuple[Array, Array]:
    table = in_memory(scorer, data)
    corpus = Corpus(scorer, table if among is None else in_memory(scorer, among), off_support)
    return shaped_like(data, table, corpus.nearest(None if among is None else table, k))


def shaped_like(data: Data, table: Table, found: tuple[Array, Array]) -> tuple[Array, Array]:
    """The results for a table, made flat if its `data` was one flat row."""
    return (found[0][0, :], found[1][0, :]) if is_one_row(data, table.width) else found


class Corpus:
    """Rows to search among. Each search whitens them anew, a slab at a time."""

    def __init__(self, scorer: Scorer, rows: Table, off_support: str) -> None:
        self._scorer, self._rows, self._rule = scorer, rows, off_support
        self._off = off_support_mask(scorer, rows, off_support)

    def nearest(self, queries: Table | None, k: int) -> tuple[Array, Array]:
        """Distances and row numbers. With no `queries`, each row seeks among the others."""
        rows, among_others = self._rows, queries is None
        table = rows if queries is None else queries
        same_device(table, rows)
        available = max(rows.count - among_others, 0)
        if checks.whole_number(k, "k", 1) > available:
            raise DataError(f"k is {k:,}, but a row can have only {available:,} neighbours here.")
        off = self._off if among_others else off_support_mask(self._scorer, table, self._rule)
        dtype = np.promote_types(table.dtype, rows.dtype)
        try:
            best = self._search(table, off, k, dtype, among_others)
        except SingleOverflowError:
            best = self._search(table, off, k, DOUBLE, among_others)
        return table.xp.asarray(best.squared, dtype=type_on_device(dtype, table.values)), best.rows

    def _search(self, table: Table, off: Mask, k: int, dtype: DType, skip_own: bool) -> Nearest:
        metric, indexes = self._whitened(dtype, table.count)
        best = Nearest.none(table.count, k, metric.dtype, table.values)
        spans = threads.spans(table.count, self._slab_rows(metric) // 2)
        latest: dict[int, Whitened] = {}

        def queries(span: slice) -> Whitened:
            # Where they fit in one span, they are whitened once.
            if span.start not in latest:
                latest.clear()
                latest[span.start] = metric.whiten(table.block(span), off[span])
            return latest[span.start]

        for index in indexes:
            for span in spans:
                own = to_device(np.arange(span.start, span.stop), best.rows) if skip_own else None
                index.improve(queries(span).points, best[span], own)
            del index  # Before the next is built.
        for span in spans:
            _finish(metric, table.block(span), queries(span), self._rows, best[span])
        return best

    def _whitened(self, dtype: DType, queries: int) -> tuple[Metric, Iterable[Index]]:
        """The metric for results of this type, and an index of each slab for so many queries."""
        nearest.expect(queries, self._rows)
        metric = Metric(self._scorer, self._rows, dtype)
        slabs = threads.spans(self._rows.count, self._slab_rows(metric))
        return metric, filter(None, (self._index(metric, slab, queries) for slab in slabs))

    def _index(self, metric: Metric, slab: slice, queries: int) -> Index | None:
        found = metric.whiten(self._rows.block(slab), self._off[slab])
        if not found.usable.any():
            return None
        points, rows = found.points, to_device(np.flatnonzero(found.usable), found.points)
        if not found.usable.all():
            points = self._rows.xp.take(points, rows, axis=0)
        return Index(points, rows + slab.start, queries)

    def _slab_rows(self, metric: Metric) -> int:
        return max(_SLAB_BYTES // (self._rows.width * metric.dtype.itemsize), 4096)


class KeptCorpus(Corpus):
    """Rows that are whitened once, and once more if a search needs float64 and they are not."""

    def __init__(self, scorer: Scorer, rows: Table, off_support: str) -> None:
        super().__init__(scorer, rows, off_support)
        self._kept: dict[DType, tuple[Metric, list[Index]]] = {}
        self._whitened(rows.dtype, rows.count)
        # A first search loads the kernels and lays out the rows, so that no query waits for that.
        nearest.expect(1, rows, searches=rows.count)
        if rows.count:
            with quietly():
                self.nearest(rows.block(slice(0, 1)), 1)

    def _whitened(self, dtype: DType, queries: int) -> tuple[Metric, Iterable[Index]]:
        if dtype not in self._kept:
            # An index that is kept will serve about as many queries as it has rows.
            metric, indexes = super()._whitened(dtype, self._rows.count)
            try:
                self._kept[dtype] = metric, list(indexes)
            except SingleOverflowError:
                self._whitened(DOUBLE, queries)
                self._kept[dtype] = self._kept[DOUBLE]
        return self._kept[dtype]


def _finish(metric: Metric, block: Table, queries: Whitened, others: Table, best: Nearest) -> None:
    """Measure close pairs again, blank the unusable queries, and take roots."""
    xp, squared = block.xp, best.squared
    if np.count_nonzero(queries.usable) < block.count:
        put(squared, queries.far, np.inf)
        put(squared, queries.incomplete, np.nan)
        put(best.rows, ~queries.usable, -1)
    close = squared <= CLOSE[metric.dtype.itemsize] * queries.lengths[:, None]
    if xp.count_nonzero(close):
        exact = metric.exact(block, xp.nonzero(close)[0], others, best.rows[close])
        squared[close] = xp.astype(exact, squared.dtype)
        if xp.count_nonzero(squared[:, 1:] < squared[:, :-1]):
            best.absorb(Nearest(squared[:, :0], best.rows[:, :0]))  # Sorts them again.
    squared[...] = xp.sqrt(squared)
