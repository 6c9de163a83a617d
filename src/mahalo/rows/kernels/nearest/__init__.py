"""Exact Euclidean nearest neighbours, in memory that does not grow with the number of pairs."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mahalo.rows import threads
from mahalo.rows.arrays import Array
from mahalo.rows.kernels import account, dispatch
from mahalo.rows.kernels.nearest.best import Nearest
from mahalo.rows.kernels.nearest.brute_force import BruteForce
from mahalo.rows.kernels.nearest.tree import Tree
from mahalo.rows.table import Table

if TYPE_CHECKING:
    from mahalo.rows.kernels.compiled.nearest import RoundedPoints

__all__ = ["Index", "Nearest", "expect"]

_REBUILT = ("_rounded", "_searcher")
_SAVED_PER_SEARCH = 2e-4
_WIDEST_TREE = 6
_FEWEST_TREE_QUERIES, _FEWEST_TREE_PAIRS = 256, 1 << 25


def expect(queries: int, points: Table, searches: int = 1) -> None:
    """Announce searches, which may make the compiled form worth loading."""
    if points.xp is np and points.width > _WIDEST_TREE:
        account.foresee(searches * _saving(queries, points.count, points.width))


def _saving(queries: int, points: int, width: int) -> float:
    """The seconds that the compiled form saves. Reading the points costs as much as 32 queries."""
    return _SAVED_PER_SEARCH + (queries + 32) * points * (width + 16) * 5e-12


class Index:
    """Finite points to search among, each with the number of its row."""

    def __init__(self, points: Array, rows: Array, expected_queries: int) -> None:
        count, width = points.shape
        self._points, self._rows, self._on_host = points, rows, isinstance(points, np.ndarray)
        enough = expected_queries >= max(_FEWEST_TREE_QUERIES, _FEWEST_TREE_PAIRS // count)
        self._is_tree = self._on_host and width <= _WIDEST_TREE and enough

    def improve(self, queries: Array, best: Nearest, own_rows: Array | None) -> None:
        """Update `best` for finite `queries`. A query never finds its own row."""
        (count, width), some = self._points.shape, queries.shape[0]
        suits = self._on_host and not self._is_tree and count * width * 32 >= dispatch.SMALL_CELLS
        if suits and account.is_repaid(_saving(some, count, width)):
            with suppress(account.NotCompiled):
                if (left := self._rounded.search(queries, best, own_rows)) is not None:
                    part = Nearest(best.squared[left], best.rows[left])
                    self._search(queries[left], part, None if own_rows is None else own_rows[left])
                    best.squared[left], best.rows[left] = part.squared, part.rows
                return
        self._search(queries, best, own_rows)

    @cached_property
    def _rounded(self) -> "RoundedPoints":
        from mahalo.rows.kernels.compiled.nearest import RoundedPoints

        return RoundedPoints(self._points, self._rows)

    @cached_property
    def _searcher(self) -> BruteForce | Tree:
        return (Tree if self._is_tree else BruteForce)(self._points, self._rows)

    def _search(self, queries: Array, best: Nearest, own_rows: Array | None) -> None:
        searcher, count = self._searcher, queries.shape[0]

        def search(span: slice) -> None:
            own = None if own_rows is None else own_rows[span]
            searcher.search(queries[span, ...], best[span], own)

        workers = threads.thread_count() if self._on_host and count > 1 else 1
        spans = threads.balanced_spans(count, searcher.queries_at_once, workers)
        threads.run(search, spans, self._on_host)

    def __getstate__(self) -> dict[str, object]:
        # The rounded points are laid out for this processor's registers.
        return {name: part for name, part in vars(self).items() if name not in _REBUILT}
