"""Exact Euclidean nearest neighbours, in memory that does not grow with the number of pairs."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mahalo.rows import threads
from mahalo.rows.arrays import Array
from mahalo.rows.kernels import dispatch
from mahalo.rows.kernels.nearest.best import Nearest
from mahalo.rows.kernels.nearest.brute_force import BruteForce
from mahalo.rows.kernels.nearest.tree import Tree
from mahalo.rows.table import Table

if TYPE_CHECKING:
    from mahalo.rows.kernels.compiled.nearest import RoundedPoints

__all__ = ["Index", "Nearest", "expect"]

_REBUILT = ("_rounded", "_searcher")
_WIDEST_TREE = 6
_FEWEST_TREE_QUERIES, _FEWEST_TREE_PAIRS = 256, 1 << 25


def expect(queries: int, points: Table) -> None:
    """Announce a search, which may make the compiled form worth loading."""
    if points.xp is np and points.width > _WIDEST_TREE:
        dispatch.foresee(_saving(queries, points.count, points.width))


def _saving(queries: int, points: int, width: int) -> float:
    """The seconds that the compiled form saves. Reading the points costs as much as 32 queries."""
    return (queries + 32) * points * (width + 16) * 5e-12


class Index:
    """Finite points to search among, each with the number of its row."""

    def __init__(self, points: Array, rows: Array, expected_queries: int) -> None:
        count, width = points.shape
        self._points, self._rows, self._on_host = points, rows, isinstance(points, np.ndarray)
        enough = expected_queries >= max(_FEWEST_TREE_QUERIES, _FEWEST_TREE_PAIRS // count)
        self._is_tree = self._on_host and width <= _WIDEST_TREE and enough

    def improve(self, queries: Array, best: Nearest, own_rows: Array | None) -> None:
        """Update `best` for finite `queries`. A query never finds its own row."""
        if not self._is_compiled(queries.shape[0]):
            self._search(queries, best, own_rows)
        elif (suited := self._rounded.suits(queries, best.rows.shape[1])).all():
            self._rounded.search(queries, best, own_rows)
        else:
            for chosen, search in ((suited, self._rounded.search), (~suited, self._search)):
                if chosen.any():
                    part = Nearest(best.squared[chosen], best.rows[chosen])
                    search(queries[chosen], part, None if own_rows is None else own_rows[chosen])
                    best.squared[chosen], best.rows[chosen] = part.squared, part.rows

    def _is_compiled(self, queries: int) -> bool:
        count, width = self._points.shape
        if self._is_tree or not self._on_host or queries * count * width < dispatch.SMALL_CELLS:
            return False
        return dispatch.is_repaid("_search", _saving(queries, count, width))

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
