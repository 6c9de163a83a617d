"""Exact Euclidean nearest neighbours, in memory that does not grow with the number of pairs."""

from functools import cached_property

import numpy as np

from mahalo.rows import kernels, parallel, portable
from mahalo.rows.arrays import Array
from mahalo.rows.nearest.best import Nearest
from mahalo.rows.nearest.scan import Scan
from mahalo.rows.nearest.tree import Tree
from mahalo.rows.table import Table

__all__ = ["Index", "Nearest"]

_WIDEST_TREE = 6
_FEWEST_TREE_QUERIES, _FEWEST_TREE_PAIRS = 256, 1 << 25


class Index:
    """Finite points to search among, each with the number of its row.

    `job` stands for the whole search, whose size decides which kernels pay.
    """

    def __init__(self, points: Array, rows: Array, expected_queries: int, job: Table) -> None:
        count, width = points.shape
        self._points, self._rows, self._on_host = points, rows, isinstance(points, np.ndarray)
        enough = expected_queries >= max(_FEWEST_TREE_QUERIES, _FEWEST_TREE_PAIRS // count)
        self._is_tree = self._on_host and width <= _WIDEST_TREE and enough
        self._compiled = not self._is_tree and kernels.form(job) is not portable

    @cached_property
    def _searcher(self) -> Scan | Tree:
        return (Tree if self._is_tree else Scan)(self._points, self._rows)

    def improve(self, queries: Array, best: Nearest, own_rows: Array | None) -> None:
        """Update `best` for finite `queries`. A query never finds its own row."""
        if self._compiled:
            from mahalo.rows.compiled import nearest

            if nearest.improve(
                self._points, self._rows, queries, best.squared, best.rows, own_rows
            ):
                return
        searcher = self._searcher

        def search(span: slice) -> None:
            own = None if own_rows is None else own_rows[span]
            searcher.search(queries[span, ...], best[span], own)

        threads = parallel.thread_count() if self._on_host else 1
        spans = parallel.balanced_spans(queries.shape[0], searcher.queries_at_once, threads)
        parallel.run(search, spans, self._on_host)
