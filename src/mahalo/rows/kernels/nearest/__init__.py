"""Exact Euclidean nearest neighbours, in memory that does not grow with the number of pairs."""

from functools import cached_property

import numpy as np

from mahalo.rows import threads
from mahalo.rows.arrays import Array
from mahalo.rows.kernels import dispatch, portable
from mahalo.rows.kernels.nearest.best import Nearest
from mahalo.rows.kernels.nearest.brute_force import BruteForce
from mahalo.rows.kernels.nearest.tree import Tree
from mahalo.rows.table import Table

__all__ = ["Index", "Nearest"]

_WIDEST_TREE = 6
# This many pairs cost about what one cell does in other jobs.
_PAIRS_PER_CELL = 100
_FEWEST_TREE_QUERIES, _FEWEST_TREE_PAIRS = 256, 1 << 25


class Index:
    """Finite points to search among, each with the number of its row.

    They may be a part of `total` points. The size of the whole search decides which kernels pay.
    """

    def __init__(self, points: Array, rows: Array, expected_queries: int, total: int) -> None:
        count, width = points.shape
        self._points, self._rows, self._on_host = points, rows, isinstance(points, np.ndarray)
        enough = expected_queries >= max(_FEWEST_TREE_QUERIES, _FEWEST_TREE_PAIRS // count)
        self._is_tree = self._on_host and width <= _WIDEST_TREE and enough
        self._compiled = False
        if self._on_host and not self._is_tree:
            cells = expected_queries * total // _PAIRS_PER_CELL
            dispatch.expect(cells, width)
            self._compiled = dispatch.form(Table(points), cells=cells) is not portable

    @cached_property
    def _searcher(self) -> BruteForce | Tree:
        return (Tree if self._is_tree else BruteForce)(self._points, self._rows)

    def improve(self, queries: Array, best: Nearest, own_rows: Array | None) -> None:
        """Update `best` for finite `queries`. A query never finds its own row."""
        if self._compiled:
            from mahalo.rows.kernels.compiled import nearest

            if nearest.improve(
                self._points, self._rows, queries, best.squared, best.rows, own_rows
            ):
                return
        searcher = self._searcher

        def search(span: slice) -> None:
            own = None if own_rows is None else own_rows[span]
            searcher.search(queries[span, ...], best[span], own)

        workers = threads.thread_count() if self._on_host else 1
        spans = threads.balanced_spans(queries.shape[0], searcher.queries_at_once, workers)
        threads.run(search, spans, self._on_host)
