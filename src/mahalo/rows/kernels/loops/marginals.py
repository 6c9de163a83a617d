"""The loop that measures rows on their observed cells. See `covariance.marginals`.

Rows are sorted by their number of holes, and taken a *group* at a time: one row for each lane.
Products with a d×d matrix run along a row. The small systems of a group's holes are solved across
the lanes, where a row with fewer holes is given more in a dummy column, number d.

A model is flat, in lines of equal length. See `compiled.marginals` for their order.
"""

import math

import numpy as np

from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.kernels.loops.simd import (
    add,
    broadcast,
    divide,
    kernel,
    lane_sum,
    lanes,
    load,
    multiply,
    nan_to_zero,
    splat,
    step,
    store,
    subtract,
)

# The compiler does not test an unsigned index for being negative.
_at = np.uint64
# A product of pivots is turned into a logarithm before it could overflow.
_PIVOTS_PER_LOG = 16


@step
def _entry(first: int, second: int, n: int) -> int:
    """Where a symmetric matrix of vectors, of which the lower triangle is kept, has this one."""
    high, low = max(first, second), min(first, second)
    return ((high * (high + 1) >> 1) + low) * n


@step
def _dot(left: Floats, first: int, right: Floats, second: int, width: int) -> float:
    sums = splat(0.0)
    for j in range(0, width, lanes(left)):
        sums = add(sums, multiply(load(left, first + j), load(right, second + j)))
    return lane_sum(sums)  # type: ignore[no-any-return]


@step
def _read(values: Floats, first: int, count: int, line: int, tile: Floats, holes: Indices) -> None:
    """Copy some rows. Each line of `holes` gets a row's missing columns, and last their number."""
    for row in range(count):
        start = end = row * line
        for j in range(values.shape[1]):
            tile[_at(start + j)] = cell = values[_at(first + row), _at(j)]
            holes[_at(end)] = j
            end += cell != cell
        holes[_at(start + line - 1)] = end - start


@step
def _sort(holes: Indices, count: int, line: int, starts: Indices, order: Indices) -> None:
    starts[:] = 0
    for row in range(count):
        starts[_at(holes[_at(row * line + line - 1)] + 1)] += 1
    for size in range(line):
        starts[_at(size + 1)] += starts[_at(size)]
    for row in range(count):
        lacked = _at(holes[_at(row * line + line - 1)])
        order[_at(starts[lacked])] = row
        starts[lacked] += 1


@step
def _sweep(system: Floats, size: int, column: Floats, pivots: Floats) -> None:
    """Turn a matrix into minus its inverse, and the row below it into the solution for that."""
    n = lanes(system)
    for a in range(size):
        for b in range(size + 1):
            store(column, b * n, load(system, _entry(a, b, n)))
        store(pivots, a * n, load(column, a * n))
        inverse, at = divide(splat(1.0), load(column, a * n)), 0
        for b in range(size + 1):
            slope = multiply(load(column, b * n), inverse)
            for c in range(b + 1):
                store(system, at, subtract(load(system, at), multiply(slope, load(column, c * n))))
                at += n
        for b in range(size + 1):
            store(system, _entry(a, b, n), multiply(load(column, b * n), inverse))
        store(system, _entry(a, a, n), subtract(splat(0.0), inverse))


@step
def _lengths(
    model: Floats, at: int, reach: Indices, line: int, rows: Floats, used: int, out: Floats
) -> None:
    """The squared lengths of a group's rows, once whitened by the matrix that starts `at`."""
    n = lanes(model)
    for lane in range(0, used, 4):
        p = q = r = s = splat(0.0)
        for panel in range(len(reach)):
            a = b = c = d = splat(0.0)
            for j in range(reach[_at(panel)]):
                weights, cell = load(model, at + j * line + panel * n), lane * line + j
                a = add(a, multiply(weights, broadcast(rows, cell)))
                b = add(b, multiply(weights, broadcast(rows, cell + line)))
                c = add(c, multiply(weights, broadcast(rows, cell + 2 * line)))
                d = add(d, multiply(weights, broadcast(rows, cell + 3 * line)))
            p, q = add(p, multiply(a, a)), add(q, multiply(b, b))
            r, s = add(r, multiply(c, c)), add(s, multiply(d, d))
        out[_at(lane)], out[_at(lane + 1)] = lane_sum(p), lane_sum(q)
        out[_at(lane + 2)], out[_at(lane + 3)] = lane_sum(r), lane_sum(s)


@step
def _cell_laws(
    model: Floats, width: int, row: Floats, own: Indices, size: int, system: Floats, out: Floats
) -> None:
    """P z and the diagonal of P, for the precision matrix P of one row's observed cells."""
    n, line = lanes(model), len(out) // 2
    for j in range(0, width, n):
        product, left = splat(0.0), load(model, (2 * width + 1) * line + j)
        for i in range(width):
            product = add(product, multiply(broadcast(row, i), load(model, i * line + j)))
        for a in range(size):
            slopes = splat(0.0)
            for b in range(size):
                link = load(model, own[_at(b * n)] * line + j)
                slopes = add(slopes, multiply(broadcast(system, _entry(a, b, n)), link))
            left = add(left, multiply(slopes, load(model, own[_at(a * n)] * line + j)))
        store(out, j, product)
        store(out, line + j, left)
    for a in range(size):
        out[_at(line + own[_at(a * n)])] = 0.0


@kernel
def measure(
    values: Floats,
    origins: Floats,
    models: Floats,
    reach: Indices,
    room: Floats,
    places: Indices,
    out: Floats,
    filled: Floats,
    drivers: Floats,
    weights: Floats,
    uncertainty: Floats,
    line: int,
    height: int,
) -> bool:
    """`out` gets the rows' ranks, their D² from each origin and, if it has room, the changes of
    ln det. The next four arrays are for a single Gaussian, and are empty if they are not wanted.

    Return whether no row is empty or infinitely far.
    """
    (rows, width), count, n = values.shape, len(origins), lanes(room)
    diagonal, inverse_scale = (2 * width + 1) * line, (2 * width + 2) * line
    scale, log_scale, counted = (
        inverse_scale + line,
        inverse_scale + 2 * line,
        inverse_scale + 3 * line,
    )
    room = room[
        -np.int64(room.ctypes.data) % 64 // 8 :
    ]  # No vector then straddles two cache lines.
    tile, rest = room[: height * line], room[height * line :]
    centres, rest = rest[: count * line], rest[count * line :]
    group, column, pivots = rest[: n * line], rest[n * line :], rest[2 * n * line :]
    system, laws = rest[3 * n * line :], column[: 2 * line]
    holes, others = places[: height * line], places[height * line :]
    own, starts, order = others, others[n * line : n * line + line + 1], others[(n + 2) * line :]
    for at in range((height + count + n) * line):
        room[_at(at)] = 0.0
    for k in range(count):
        for j in range(width):
            centres[k * line + j] = origins[k, j]
    sound = True
    for first in range(0, rows, height):
        taken = min(height, rows - first)
        _read(values, first, taken, line, tile, holes)
        _sort(holes, taken, line, starts, order)
        for begin in range(0, taken, n):
            used = min(n, taken - begin)
            size = holes[_at(order[_at(begin + used - 1)] * line + line - 1)]
            for lane in range(used):
                row, lost = order[_at(begin + lane)], 0.0
                lacked = holes[_at(row * line + line - 1)]
                for a in range(size):
                    own[_at(a * n + lane)] = j = holes[_at(row * line + a)] if a < lacked else width
                    lost += models[0, _at(counted + j)]
                out[0, _at(first + row)] = models[0, _at(counted + line)] - lost
                sound &= lacked < width
            for k in range(count):
                model = models[k]
                for lane in range(used):
                    start = order[_at(begin + lane)] * line
                    for j in range(0, width, n):
                        steps = subtract(load(tile, start + j), load(centres, k * line + j))
                        steps = multiply(nan_to_zero(steps), load(model, inverse_scale + j))
                        store(group, lane * line + j, steps)
                below = _entry(size, 0, n)
                for a in range(size):
                    at = _entry(a, 0, n)
                    store(system, below + a * n, splat(0.0))
                    for b in range(a + 1 if used < n else 0):
                        store(system, at + b * n, splat(1.0 if a == b else 0.0))
                    for lane in range(used):
                        j = own[_at(a * n + lane)]
                        for b in range(a):
                            link = model[_at(j * line + own[_at(b * n + lane)])]
                            system[_at(at + b * n + lane)] = link
                        system[_at(at + a * n + lane)] = model[_at(diagonal + j)]
                        pull = _dot(model, j * line, group, lane * line, width)
                        system[_at(below + a * n + lane)] = -pull
                store(system, below + size * n, splat(0.0))
                _sweep(system, size, column, pivots)
                for a in range(size):
                    for lane in range(used):
                        guess = system[_at(below + a * n + lane)]
                        group[_at(lane * line + own[_at(a * n + lane)])] = guess
                for lane in range(used):
                    group[_at(lane * line + width)] = 0.0
                _lengths(model, (width + 1) * line, reach, line, group, used, column)
                for lane in range(used):
                    out[_at(1 + k), _at(first + order[_at(begin + lane)])] = column[_at(lane)]
                    sound &= column[_at(lane)] < np.inf
                for lane in range(used if len(out) > 1 + count else 0):
                    logs, product = 0.0, 1.0
                    for a in range(size):
                        product *= pivots[_at(a * n + lane)]
                        logs -= 2 * model[_at(log_scale + own[_at(a * n + lane)])]
                        if (a + 1) % _PIVOTS_PER_LOG == 0 or a + 1 == size:
                            logs, product = logs + math.log(product), 1.0
                    out[_at(1 + count + k), _at(first + order[_at(begin + lane)])] = logs
                for lane in range(used if len(filled) else 0):
                    row = order[_at(begin + lane)]
                    lacked, result = holes[_at(row * line + line - 1)], filled[_at(first + row)]
                    for j in range(width):
                        result[_at(j)] = tile[_at(row * line + j)] - centres[_at(j)]
                    for a in range(lacked):
                        j = own[_at(a * n + lane)]
                        result[_at(j)] = group[_at(lane * line + j)] * model[_at(scale + j)]
                        for b in range(lacked if len(weights) else 0):
                            term = weights[_at(first + row)] * system[_at(_entry(a, b, n) + lane)]
                            uncertainty[_at(j), _at(own[_at(b * n + lane)])] -= term
                for lane in range(used if len(drivers) else 0):
                    row, cells = order[_at(begin + lane)], group[lane * line :]
                    lacked, result = holes[_at(row * line + line - 1)], drivers[_at(first + row)]
                    _cell_laws(model, width, cells, own[lane:], lacked, system[lane:], laws)
                    driver, largest, residual = 0, -1.0, 0.0
                    for j in range(width):
                        pull, precision = laws[_at(j)], laws[_at(line + j)]
                        gap = pull / precision if precision > 0 else 0.0
                        if gap * pull > largest:
                            driver, largest, residual = j, gap * pull, gap
                    result[0], result[1] = driver, residual * model[_at(scale + driver)]
    return sound
