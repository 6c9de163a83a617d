"""The steps that the compiled loops share.

Each loop copies a few rows, centred, into a *strip*: for every column, three vectors that hold one
row per lane. Whatever the input's layout and type, the arithmetic then sees the same thing.
Products run in blocks of 4 × 3 vectors, whose twelve sums stay in registers.
"""

from typing import TypeAlias

from mahalo.rows.arrays import Floats
from mahalo.rows.kernels.compiled.memory import VECTORS, Cells, Tile
from mahalo.rows.kernels.loops.simd import (
    Vector,
    add,
    broadcast,
    gather,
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

Triple: TypeAlias = tuple[Vector, Vector, Vector]


@step
def same(vector: Vector) -> Triple:
    return vector, vector, vector


@step
def plus(left: Triple, right: Triple) -> Triple:
    return add(left[0], right[0]), add(left[1], right[1]), add(left[2], right[2])


@step
def add_products(sums: Triple, left: Triple, right: Triple) -> Triple:
    return (
        add(sums[0], multiply(left[0], right[0])),
        add(sums[1], multiply(left[1], right[1])),
        add(sums[2], multiply(left[2], right[2])),
    )


@step
def load_three(array: Floats, at: int, apart: int) -> Triple:
    return load(array, at), load(array, at + apart), load(array, at + 2 * apart)


@step
def store_three(array: Floats, at: int, three: Triple) -> None:
    store(array, at, three[0])
    store(array, at + lanes(array), three[1])
    store(array, at + 2 * lanes(array), three[2])


@step
def add_three(array: Floats, at: int, three: Triple) -> None:
    store_three(array, at, plus(load_three(array, at, lanes(array)), three))


@step
def fill(cells: Cells, row: int, origin: Floats, tile: Tile, at: int) -> None:
    """Centre one strip of rows on `origin[0] + origin[1]`, into `tile[at:]`."""
    addresses, strides, kind = cells
    n = lanes(tile)
    for column in range(len(addresses)):
        stride = strides[column]
        address = addresses[column] + row * stride
        first, second = splat(origin[0, column]), splat(origin[1, column])
        if stride == kind.itemsize:
            prefetch(address + 4 * VECTORS * n * stride)
            prefetch(address + 4 * VECTORS * n * stride + 64)
            # A stride that the compiler knows turns the gather into one load.
            for part in range(VECTORS):
                x = gather(address + part * n * kind.itemsize, kind.itemsize, kind, tile)
                store(tile, at + part * n, subtract(subtract(x, first), second))
        else:
            # Row-major cells. Each column prefetches its share of a later strip.
            ahead = addresses[0] + (row + 2 * VECTORS * n) * stride
            prefetch(ahead + column * VECTORS * n * kind.itemsize)
            prefetch(ahead + column * VECTORS * n * kind.itemsize + 64)
            for part in range(VECTORS):
                x = gather(address + part * n * stride, stride, kind, tile)
                store(tile, at + part * n, subtract(subtract(x, first), second))
        at += VECTORS * n


@step
def write(cells: Cells, row: int, column: int, three: Triple, n: int) -> None:
    """Write one column of a strip, whose vectors have `n` lanes."""
    addresses, strides, kind = cells
    stride = strides[column]
    address = addresses[column] + row * stride
    if stride == kind.itemsize:
        prefetch(address + 4 * VECTORS * n * stride)
        prefetch(address + 4 * VECTORS * n * stride + 64)
        for part in range(VECTORS):
            scatter(address + part * n * kind.itemsize, kind.itemsize, kind, three[part])
    else:
        for part in range(VECTORS):
            scatter(address + part * n * stride, stride, kind, three[part])


@step
def four_outputs(
    panels: Floats, at: int, apart: int, reach: int, tile: Tile, strip: int, zero: Vector
) -> tuple[Triple, Triple, Triple, Triple]:
    """Four rows of a matrix times one strip. Their columns lie this far `apart` in `panels`."""
    n = lanes(tile)
    a = b = c = d = same(zero)
    for column in range(reach):
        x = load_three(tile, strip + column * VECTORS * n, n)
        a = add_products(a, same(broadcast(panels, at)), x)
        b = add_products(b, same(broadcast(panels, at + 1)), x)
        c = add_products(c, same(broadcast(panels, at + 2)), x)
        d = add_products(d, same(broadcast(panels, at + 3)), x)
        at += apart
    return a, b, c, d
