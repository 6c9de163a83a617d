"""The compiled form of the exact neighbour search.

Its lower bounds come from rows rounded to 16-bit integers, which multiply twice as fast as
float32. Rounding moves a row by at most sqrt(d) / 2 steps, so the bounds are safe.
"""

import math
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mahalo.rows import threads
from mahalo.rows.arrays import AnyArray, Floats, Indices, Mask
from mahalo.rows.kernels.account import NotCompiled
from mahalo.rows.kernels.compiled.loop import Loop
from mahalo.rows.kernels.compiled.memory import REGISTER_BYTES, aligned_zeros
from mahalo.rows.kernels.nearest.best import Nearest

# Rounded rows as [group, pair of columns, row], and minus half of each one's squared length.
Packed: TypeAlias = tuple[AnyArray, AnyArray]
# The points, the order in which they were packed, their rows' numbers, and the queries.
Unrounded: TypeAlias = tuple[Floats, Indices, Indices, Floats]
# For each query: its best squared distances, their rows, its own row if any has one, and whether it
# is still to be answered.
Best: TypeAlias = tuple[Floats, Indices, Indices, Mask]

# The points and the queries in one group. All their products are taken together.
POINTS, QUERIES = 2 * REGISTER_BYTES // 4, 4
# In usual lengths of a point: how long a query can be at least, and a point at most. Beyond
# that, the steps are too coarse to rule much out.
_LEAST_REACH, _MOST_REACH = 4, 40
_MOST_NEIGHBOURS = 256
_NO_ROWS = np.empty(0, np.intp)
_pack, _search = Loop("nearest.pack"), Loop("nearest.search")


class RoundedPoints:
    """Points, rounded and packed once for any number of searches."""

    def __init__(self, points: Floats, rows: Indices) -> None:
        self._points, self._rows = np.ascontiguousarray(points), rows
        squared = np.vecdot(self._points, self._points)
        usual = math.sqrt(np.median(squared[:: len(points) // 99 + 1]))
        self._reach = max(math.sqrt(squared.max()), _LEAST_REACH * usual)
        self._is_even = 1e-15 < self._reach <= _MOST_REACH * usual
        # In a random order, a query's best so far soon rules out nearly all that follow.
        self._order = np.random.default_rng(0).permutation(len(points))

    def search(self, queries: Floats, best: Nearest, own_rows: Indices | None) -> Mask | None:
        """Update `best` for the queries that can be answered quickly. Return any that are left."""
        count, width = queries.shape
        if not self._is_even or best.rows.shape[1] > _MOST_NEIGHBOURS:
            return np.ones(count, bool)
        points, queries = self._packed, np.ascontiguousarray(queries)
        own_rows, left = _NO_ROWS if own_rows is None else own_rows, ~np.zeros(count, bool)

        def search(span: slice) -> bool:
            groups = -(-(span.stop - span.start) // QUERIES)
            cells = np.zeros((groups, (width + 1) // 2, QUERIES), np.int32)
            halves, bars = (
                np.empty(groups * QUERIES, np.int32),
                np.empty(groups * QUERIES, np.int32),
            )
            unrounded = (self._points, self._order, self._rows, queries[span])
            found = (best.squared[span], best.rows[span], own_rows[span], left[span])
            try:
                return _search(points, (cells, halves), self._reach, bars, unrounded, found)
            except NotCompiled:
                return False

        if count <= QUERIES:
            return None if search(slice(0, count)) else left
        spans = threads.balanced_spans(count, 512, threads.thread_count())
        return None if all(threads.run(search, spans)) else left

    @cached_property
    def _packed(self) -> Packed:
        groups = -(-len(self._order) // POINTS)
        pairs = (self._points.shape[1] + 1) // 2
        cells = aligned_zeros((groups, pairs, POINTS), np.dtype(np.int32))
        halves = np.zeros(groups * POINTS, np.int32)

        def pack(span: slice) -> None:
            rows = slice(span.start * POINTS, span.stop * POINTS)
            _pack(self._points, self._order[rows], self._reach, (cells[span], halves[rows]))

        threads.run(pack, threads.spans(groups, 512))
        return cells, halves
