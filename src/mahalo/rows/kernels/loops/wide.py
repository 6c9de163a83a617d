"""The compiled loops for many columns.

Here a vector holds neighbouring columns of one row, and a *group* is three vectors. Each sum of
products then takes one lane, not a whole vector as in `narrow`, so d × d of them fit in cache.
"""

from mahalo.rows.arrays import Floats
from mahalo.rows.kernels.compiled.memory import OUTPUTS, VECTORS, Cells, PackedMap, Tile
from mahalo.rows.kernels.loops.simd import (
    add,
    all_finite,
    broadcast,
    gather,
    kernel,
    lanes,
    load,
    multiply,
    prefetch,
    scatter,
    splat,
    step,
    store,
    subtract,
)
from mahalo.rows.kernels.loops.strips import (
    Triple,
    add_products,
    add_three,
    four_outputs,
    load_three,
    plus,
    same,
    store_three,
)

_AHEAD_BYTES = 2048


@step
def _copy(cells: Cells, adjacent: int, first: int, rows: int, tile: Tile, fetch: bool) -> None:
    """Copy rows to `tile[group, row, column]`. So many leading columns are `adjacent` in memory."""
    addresses, strides, kind = cells
    n, (_, depth, size) = lanes(tile), tile.shape
    groups = adjacent // size
    for row in range(rows if groups else 0):
        address = addresses[0] + (first + row) * strides[0]
        for group in range(groups):
            if fetch:
                prefetch(address + _AHEAD_BYTES)
                prefetch(address + _AHEAD_BYTES + 64)
            for part in range(VECTORS):
                x = gather(address, kind.itemsize, kind, tile)
                store(tile, (group * depth + row) * size + part * n, x)
                address += n * kind.itemsize
    for column in range(groups * size, len(addresses)):
        stride, apart = strides[column], size * tile.itemsize
        place = tile.ctypes.data + (column // size * depth * size + column % size) * tile.itemsize
        address = addresses[column] + first * stride
        for _ in range(rows // n):
            prefetch(address + depth * stride)
            scatter(place, apart, tile, gather(address, stride, kind, tile))
            address, place = address + n * stride, place + n * apart
        for _ in range(rows % n):  # With no stride, a vector moves one cell.
            scatter(place, 0, tile, gather(address, 0, kind, tile))
            address, place = address + stride, place + apart


@step
def _centre(
    tile: Tile, at: int, rows: int, change: tuple[Triple, Triple], roots: Floats, first: int
) -> tuple[Triple, Triple]:
    """Move and scale one group, and scale its rows by any `roots`. Return its sums and squares."""
    n = lanes(tile)
    sums = squares = zero = same(splat(tile.dtype.type(0)))
    for row in range(rows):
        x = add_products(zero, plus(load_three(tile, at, n), change[0]), change[1])
        if len(roots):
            root = same(broadcast(roots, first + row))
            x = add_products(zero, root, x)
            sums = add_products(sums, root, x)
        else:
            sums = plus(sums, x)
        squares = add_products(squares, x, x)
        store_three(tile, at, x)
        at += VECTORS * n
    return sums, squares


@kernel
def accumulate(
    cells: Cells,
    adjacent: int,
    rows: int,
    change: Floats,
    roots: Floats,
    tile: Tile,
    sums: Floats,
    totals: Floats,
) -> None:
    """Add up `(x + change[0]) * change[1]`, each row scaled by `roots` unless that is empty.

    Sums go to `sums[0]` and squares to `sums[1]`. Products go to `totals[pair, i, j]`, for each
    group paired with those up to itself, unless that has no pairs.
    """
    n, (groups, depth, size) = lanes(tile), tile.shape
    zero = splat(tile.dtype.type(0))
    # While one tile is multiplied, the next is prefetched, so many cache lines for each block of
    # products. Where there are no products, the copy prefetches instead.
    lines = 2 * OUTPUTS * depth * cells[2].itemsize // (64 * (groups + 1)) + 1 if adjacent else 0
    for first in range(0, rows, depth):
        ahead = cells[0][0] + (first + depth) * cells[1][0]
        count, pair = min(depth, rows - first), 0
        _copy(cells, adjacent, first, count, tile, len(totals) == 0)
        for group in range(groups):
            own, at = group * depth * size, group * size
            offset = load_three(change, at, n), load_three(change, at + groups * size, n)
            total, squares = _centre(tile, own, count, offset, roots, first)
            add_three(sums, at, total)
            add_three(sums, at + groups * size, squares)
            for other in range(group + 1 if len(totals) else 0):
                for column in range(0, min(size, len(cells[0]) - group * size), OUTPUTS):
                    for _ in range(lines):
                        prefetch(ahead)
                        ahead += 64
                    at = (pair * size + column) * size
                    strip = other * depth * size
                    for three in four_outputs(tile, own + column, size, count, tile, strip, zero):
                        add_three(totals, at, three)
                        at += size
                pair += 1


@kernel
def rescale(cells: Cells, rows: int, origin: Floats, matrix: PackedMap, out: Cells) -> bool:
    """As `narrow.apply` with a diagonal, for row-major cells at least a vector wide."""
    (addresses, strides, kind), (targets, steps, target_kind) = cells, out
    weights, _, after = matrix
    n, width = lanes(origin), origin.shape[1]
    check = zero = splat(origin.dtype.type(0))
    for row in range(rows):
        total = zero
        for first in range(0, width, n):
            at = min(first, width - n)
            address = addresses[0] + row * strides[0] + at * kind.itemsize
            prefetch(address + _AHEAD_BYTES)
            x = subtract(gather(address, kind.itemsize, kind, origin), load(origin, at))
            x = add(
                multiply(subtract(x, load(origin, width + at)), load(weights, at)), load(after, at)
            )
            address = targets[0] + row * steps[0] + at * target_kind.itemsize
            prefetch(address + _AHEAD_BYTES)
            scatter(address, target_kind.itemsize, target_kind, x)
            total = add(total, x)
        check = add(check, multiply(total, zero))
    return bool(all_finite(check))
