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
from mahalo.rows.kernels.compiled.memory import aligned_zeros
from mahalo.rows.kernels.compiled.simd import (
    REGISTER_BYTES,
    Vector,
    add_pair_products,
    broadcast,
    greater,
    kernel,
    lanes,
    load,
    step,
)
from mahalo.rows.kernels.nearest.best import Nearest

# Rounded rows as [group, pair of columns, row], and minus half of each one's squared length.
Packed: TypeAlias = tuple[AnyArray, AnyArray]
# The points, the order in which they were packed, their rows' numbers, and the queries.
Unrounded: TypeAlias = tuple[Floats, Indices, Indices, Floats]
# For each query: its best squared distances, their rows, and its own row.
Best: TypeAlias = tuple[Floats, Indices, Indices]
Pair: TypeAlias = tuple[Vector, Vector]

# The points and the queries in one group. All their products are taken together.
_POINTS, _QUERIES = 2 * REGISTER_BYTES // 4, 4
# The longest row is this many steps long, so that no sum leaves 32 bits.
_STEPS = 30_000
# In usual lengths of a point: how long a query can be at least, and a point at most. Beyond
# that, the steps are too coarse to rule much out.
_LEAST_REACH, _MOST_REACH = 4, 40
_MOST_NEIGHBOURS = 256
_CACHED_BYTES = 1 << 17
_NEVER, _ALWAYS = 2**31 - 1, -(2**31)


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

    def suits(self, queries: Floats, k: int) -> Mask:
        """Which of these queries `search` can answer, and quickly."""
        if not self._is_even or k > _MOST_NEIGHBOURS:
            return np.zeros(len(queries), bool)
        near: Mask = np.vecdot(queries, queries) <= self._reach**2
        return near

    def search(self, queries: Floats, best: Nearest, own_rows: Indices | None) -> None:
        """Update `best` for each query."""
        points, scale, queries = self._packed, _STEPS / self._reach, np.ascontiguousarray(queries)
        own_rows = np.full(len(queries), -1) if own_rows is None else own_rows

        def search(span: slice) -> None:
            some = queries[span]
            packed = _packed(some, np.arange(len(some)), scale, _QUERIES)
            bars = np.full(len(packed[1]), _NEVER, np.int32)
            unrounded = (self._points, self._order, self._rows, some)
            found = (best.squared[span], best.rows[span], own_rows[span])
            _search(points, packed, scale, bars, unrounded, found)

        workers = threads.thread_count() if len(queries) > _QUERIES else 1
        threads.run(search, threads.balanced_spans(len(queries), 512, workers))

    @cached_property
    def _packed(self) -> Packed:
        return _packed(self._points, self._order, _STEPS / self._reach, _POINTS)


def _packed(points: Floats, order: Indices, scale: float, group: int) -> Packed:
    groups = -(-len(order) // group)
    allocate = aligned_zeros if group == _POINTS else np.zeros
    cells = allocate((groups, (points.shape[1] + 1) // 2, group, 2), np.dtype(np.int16))
    halves = np.zeros(groups * group, np.int32)

    def pack(span: slice) -> None:
        rows = slice(span.start * group, span.stop * group)
        _pack(points, order[rows], scale, cells[span], halves[rows])

    threads.run(pack, threads.spans(groups, 512))
    return cells.view(np.int32)[..., 0], halves


@kernel
def _pack(points: Floats, order: Indices, scale: float, cells: AnyArray, halves: AnyArray) -> None:
    for place in range(len(order)):
        group, member = divmod(place, cells.shape[2])
        row, length = order[place], 0
        for column in range(points.shape[1]):
            cell = int(np.rint(points[row, column] * scale))
            cells[group, column >> 1, member, column & 1] = cell
            length += cell * cell
        halves[place] = -(length >> 1)


@step
def _bar(worst: float, half: int, scale: float, width: int) -> int:
    """What `dot product - half the point's squared length` must exceed to beat `worst`."""
    if worst == 0:
        return _NEVER
    reach = math.sqrt(worst) * scale * (1 + 1e-4) + math.sqrt(width)
    return int(max(-half - reach * reach / 2 - 2, _ALWAYS))


@step
def _consider(query: int, place: int, exact: Unrounded, best: Best) -> None:
    """Measure one pair exactly, and put the point among the query's best if it belongs there."""
    points, order, rows, queries = exact
    squared, found, own_rows = best
    point = order[place]
    total = 0.0
    for column in range(points.shape[1]):
        total += (points[point, column] - queries[query, column]) ** 2
    rank = squared.shape[1] - 1
    if total < squared[query, rank] and rows[point] != own_rows[query]:
        while rank and squared[query, rank - 1] > total:
            squared[query, rank] = squared[query, rank - 1]
            found[query, rank] = found[query, rank - 1]
            rank -= 1
        squared[query, rank], found[query, rank] = total, rows[point]


@step
def _add(sums: Pair, query: Vector, points: Pair) -> Pair:
    return add_pair_products(sums[0], query, points[0]), add_pair_products(
        sums[1], query, points[1]
    )


@step
def _passing(sums: Pair, bars: AnyArray, query: int) -> int:
    """One bit for each point of the group that may be among the query's best."""
    bar = broadcast(bars, query)
    return int(greater(sums[0], bar) | greater(sums[1], bar) << lanes(bars))


@kernel
def _search(
    points: Packed, queries: Packed, scale: float, bars: AnyArray, exact: Unrounded, best: Best
) -> None:
    """Compare each group of queries with each group of points, a cacheful of those at a time."""
    (cells, halves), (query_cells, query_halves) = points, queries
    squared, count, width = best[0], len(exact[1]), exact[0].shape[1]
    n, pairs, last = lanes(bars), cells.shape[1], squared.shape[1] - 1
    for query in range(len(squared)):
        bars[query] = _bar(squared[query, last], query_halves[query], scale, width)
    cached = max(_CACHED_BYTES // (4 * pairs * _POINTS), 1)
    for first in range(0, len(cells), cached):
        for base in range(0, len(bars), _QUERIES):
            for group in range(first, min(first + cached, len(cells))):
                start = group * _POINTS
                a = b = c = d = (load(halves, start), load(halves, start + n))
                for pair in range(pairs):
                    at, own = start * pairs + pair * _POINTS, base * pairs + pair * _QUERIES
                    x = (load(cells, at), load(cells, at + n))
                    a = _add(a, broadcast(query_cells, own), x)
                    b = _add(b, broadcast(query_cells, own + 1), x)
                    c = _add(c, broadcast(query_cells, own + 2), x)
                    d = _add(d, broadcast(query_cells, own + 3), x)
                masks = (
                    _passing(a, bars, base),
                    _passing(b, bars, base + 1),
                    _passing(c, bars, base + 2),
                    _passing(d, bars, base + 3),
                )
                if masks[0] | masks[1] | masks[2] | masks[3]:
                    for query in range(base, min(base + _QUERIES, len(squared))):
                        mask = masks[query - base]
                        if mask:
                            for lane in range(min(_POINTS, count - start)):
                                if mask >> lane & 1:
                                    _consider(query, start + lane, exact, best)
                            worst = squared[query, last]
                            bars[query] = _bar(worst, query_halves[query], scale, width)
