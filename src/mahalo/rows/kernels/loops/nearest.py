"""The loops of the exact neighbour search."""

import math
from typing import TypeAlias

import numpy as np

from mahalo.rows.arrays import AnyArray, Floats, Indices
from mahalo.rows.kernels.compiled.nearest import POINTS, QUERIES, Best, Packed, Unrounded
from mahalo.rows.kernels.loops.simd import (
    Vector,
    add_pair_products,
    broadcast,
    greater,
    kernel,
    lanes,
    load,
    step,
    total,
)

Pair: TypeAlias = tuple[Vector, Vector]

_CACHED_BYTES = 1 << 17
_NEVER, _ALWAYS = 2**31 - 1, -(2**31)
# The longest row is this many steps long, so that no sum leaves 32 bits.
_STEPS = 30_000


@step
def _round(points: Floats, row: int, reach: float, packed: Packed, place: int) -> None:
    """Pack one row, with two neighbouring columns in each 32-bit cell."""
    cells, halves = packed
    (group, member), scale, length = divmod(place, cells.shape[2]), _STEPS / reach, 0
    for pair in range(cells.shape[1]):
        first, second = int(np.rint(points[row, 2 * pair] * scale)), 0
        if 2 * pair + 1 < points.shape[1]:
            second = int(np.rint(points[row, 2 * pair + 1] * scale))
        cells[group, pair, member] = second << 16 | first & 0xFFFF
        length += first * first + second * second
    halves[place] = -(length >> 1)


@kernel
def pack(points: Floats, order: Indices, reach: float, packed: Packed) -> None:
    for place in range(len(order)):
        _round(points, order[place], reach, packed, place)


@total
def _squared_distance(first: Floats, second: Floats, weight: float) -> float:
    """From `first` to `weight` times `second`."""
    squared = 0.0
    for column in range(len(first)):
        squared += (first[column] - weight * second[column]) ** 2
    return squared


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
    squared, found, own_rows, _ = best
    point, rank = order[place], squared.shape[1] - 1
    own = _squared_distance(points[point], queries[query], 1.0)
    if own < squared[query, rank] and not (len(own_rows) and rows[point] == own_rows[query]):
        while rank and squared[query, rank - 1] > own:
            squared[query, rank] = squared[query, rank - 1]
            found[query, rank] = found[query, rank - 1]
            rank -= 1
        squared[query, rank], found[query, rank] = own, rows[point]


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
def search(
    points: Packed, queries: Packed, reach: float, bars: AnyArray, exact: Unrounded, best: Best
) -> bool:
    """Compare each group of queries with each group of points, a cacheful of those at a time.

    `queries` is room to pack them in. Return whether all were within `reach`, and so answered.
    """
    (cells, halves), (query_cells, query_halves) = points, queries
    squared, count, width = best[0], len(exact[1]), exact[0].shape[1]
    n, pairs, last = lanes(bars), cells.shape[1], squared.shape[1] - 1
    scale, left, answered = _STEPS / reach, best[3], 0
    for query in range(len(bars)):
        bars[query] = _NEVER
        if (
            query < len(left)
            and _squared_distance(exact[3][query], exact[3][query], 0.0) <= reach**2
        ):
            _round(exact[3], query, reach, queries, query)
            bars[query] = _bar(squared[query, last], query_halves[query], scale, width)
            left[query], answered = False, answered + 1
    cached = max(_CACHED_BYTES // (4 * pairs * POINTS), 1)
    for first in range(0, len(cells), cached):
        for base in range(0, len(bars), QUERIES):
            for group in range(first, min(first + cached, len(cells))):
                start = group * POINTS
                a = b = c = d = (load(halves, start), load(halves, start + n))
                for pair in range(pairs):
                    at, own = start * pairs + pair * POINTS, base * pairs + pair * QUERIES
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
                    for query in range(base, min(base + QUERIES, len(squared))):
                        mask = masks[query - base]
                        if mask:
                            for lane in range(min(POINTS, count - start)):
                                if mask >> lane & 1:
                                    _consider(query, start + lane, exact, best)
                            worst = squared[query, last]
                            bars[query] = _bar(worst, query_halves[query], scale, width)
    return answered == len(left)
