"""The compiled form of the exact neighbour search.

Its lower bounds come from rows rounded to 16-bit integers, which multiply twice as fast as
float32. Rounding moves a row by at most sqrt(d) / 2 steps, so the bounds are safe.
"""

import math
from typing import Any

import numpy as np

from mahalo.rows import threads
from mahalo.rows.kernels.compiled.simd import (
    REGISTER_BYTES,
    add_pair_products,
    broadcast,
    greater,
    kernel,
    lanes,
    load,
    step,
)

_POINTS = 2 * REGISTER_BYTES // 4
_QUERIES = 4
# The longest row is this many steps long, so that no sum leaves 32 bits.
_STEPS = 30_000
# Where one row is this much longer than most, the steps are too coarse to rule much out.
_MOST_UNEVEN = 40
_MOST_NEIGHBOURS = 256
_CACHED_BYTES = 1 << 17
_NEVER, _ALWAYS = 2**31 - 1, -(2**31)


def improve(points: Any, rows: Any, queries: Any, squared: Any, found: Any, own_rows: Any) -> bool:
    """Update each query's best `squared` distances and `found` rows, unless this would be slow."""
    lengths = [np.einsum("ij,ij->i", side, side) for side in (points, queries)]
    longest = math.sqrt(max(side.max() for side in lengths))
    usual = math.sqrt(np.median(lengths[0][:: len(points) // 99 + 1]))
    if not 1e-15 < longest <= _MOST_UNEVEN * usual or found.shape[1] > _MOST_NEIGHBOURS:
        return False
    points, queries = np.ascontiguousarray(points), np.ascontiguousarray(queries)
    scale = _STEPS / longest
    # In a random order, a query's best so far soon rules out nearly all that follow.
    order = np.random.default_rng(0).permutation(len(points))
    packed_points = _packed(points, order, scale, _POINTS)
    own_rows = np.full(len(queries), -1) if own_rows is None else own_rows

    def search(span: slice) -> None:
        some = queries[span]
        packed = _packed(some, np.arange(len(some)), scale, _QUERIES)
        bars = np.full(len(packed[1]), _NEVER, np.int32)
        best = (squared[span], found[span], own_rows[span])
        _search(packed_points, packed, scale, bars, (points, order, rows, some), best)

    threads.run(search, threads.balanced_spans(len(queries), 512, threads.thread_count()))
    return True


def _packed(points: Any, order: Any, scale: float, group: int) -> tuple[Any, Any]:
    """Rounded rows as [group, pair of columns, row], and minus half their squared lengths."""
    groups = -(-len(order) // group)
    cells = np.zeros((groups, (points.shape[1] + 1) // 2, group, 2), np.int16)
    halves = np.zeros(groups * group, np.int32)

    def pack(span: slice) -> None:
        rows = slice(span.start * group, span.stop * group)
        _pack(points, order[rows], scale, cells[span], halves[rows])

    threads.run(pack, threads.spans(groups, 512))
    return cells.view(np.int32)[..., 0], halves


@kernel
def _pack(points: Any, order: Any, scale: float, cells: Any, halves: Any) -> None:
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
def _consider(query: int, place: int, exact: Any, best: Any) -> None:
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
def _add(sums: Any, query: Any, points: Any) -> Any:
    return add_pair_products(sums[0], query, points[0]), add_pair_products(
        sums[1], query, points[1]
    )


@step
def _passing(sums: Any, bars: Any, query: int) -> int:
    bar = broadcast(bars, query)
    return int(greater(sums[0], bar) | greater(sums[1], bar) << lanes(bars))


@kernel
def _search(points: Any, queries: Any, scale: float, bars: Any, exact: Any, best: Any) -> None:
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
