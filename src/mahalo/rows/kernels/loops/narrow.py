"""The compiled loops over strips of rows."""

from mahalo.rows.arrays import Floats
from mahalo.rows.kernels.compiled.memory import OUTPUTS, VECTORS, Cells, PackedMap, Tile
from mahalo.rows.kernels.loops.simd import (
    Vector,
    add,
    all_finite,
    kernel,
    lanes,
    load,
    splat,
    step,
    store,
)
from mahalo.rows.kernels.loops.strips import (
    Triple,
    add_products,
    add_three,
    fill,
    four_outputs,
    load_three,
    plus,
    same,
    store_three,
    write,
)


@step
def _total(three: Triple) -> Vector:
    return add(add(three[0], three[1]), three[2])


@step
def _add_outer_products(tile: Tile, strips: int, width: int, totals: Floats) -> None:
    """Add the products of the tile's columns to `totals`, 4 × 3 pairs of columns at a time."""
    n, padded = lanes(tile), totals.shape[1]
    height = VECTORS * n
    for i in range(0, width, OUTPUTS):
        for j in range(0, min(i + OUTPUTS, width), VECTORS):
            a = b = c = d = same(splat(0.0))
            for strip in range(strips):
                for part in range(VECTORS):
                    at = strip * padded * height + part * n
                    x = load_three(tile, at + j * height, height)
                    at += i * height
                    a = add_products(a, same(load(tile, at)), x)
                    b = add_products(b, same(load(tile, at + height)), x)
                    c = add_products(c, same(load(tile, at + 2 * height)), x)
                    d = add_products(d, same(load(tile, at + 3 * height)), x)
            at = (i * padded + j) * n
            add_three(totals, at, a)
            add_three(totals, at + padded * n, b)
            add_three(totals, at + 2 * padded * n, c)
            add_three(totals, at + 3 * padded * n, d)


@kernel
def accumulate(
    cells: Cells,
    rows: int,
    origin: Floats,
    roots: Floats,
    tile: Tile,
    moments: Floats,
    totals: Floats,
) -> None:
    """Add up a whole number of strips, each row scaled by `roots` unless that is empty.

    Sums go to `moments[0, column, lane]` and squares to `moments[1]`. The lower triangle of the
    outer products goes to `totals[i, j, lane]`, unless that has no rows.
    """
    n, width = lanes(tile), origin.shape[1]
    height = VECTORS * n
    size = totals.shape[1] * height
    zero, one = same(splat(0.0)), same(splat(1.0))
    for first in range(0, rows, len(tile) // size * height):
        strips = min(len(tile) // size, (rows - first) // height)
        for strip in range(strips):
            fill(cells, first + strip * height, origin, tile, strip * size)
        for column in range(width):
            sums = squares = zero
            for strip in range(strips):
                at = strip * size + column * height
                x, root = load_three(tile, at, n), one
                if len(roots):
                    root = load_three(roots, first + strip * height, n)
                    x = add_products(zero, root, x)
                    store_three(tile, at, x)
                sums, squares = add_products(sums, root, x), add_products(squares, x, x)
            at = column * n
            store(moments, at, add(load(moments, at), _total(sums)))
            at += width * n
            store(moments, at, add(load(moments, at), _total(squares)))
        if len(totals):
            _add_outer_products(tile, strips, width, totals)


@kernel
def apply(
    cells: Cells, rows: int, origin: Floats, matrix: PackedMap, tile: Tile, out: Cells, norms: bool
) -> bool:
    """Write the mapped rows, or their squared `norms`, to `out`. Return whether all are finite.

    There must be rows for at least one strip. The last strip may overlap the one before.
    """
    weights, reach, after = matrix
    n, width = lanes(tile), origin.shape[1]
    height = VECTORS * n
    # For each strip: its columns, its squared lengths, and its outputs until they are written.
    lengths = width * height
    outputs = lengths + height
    size = outputs + (0 if norms else len(reach) * OUTPUTS * height)
    most = len(tile) // size
    zero = splat(tile.dtype.type(0))
    check = same(zero)
    for first in range(0, rows, most * height):
        strips = min(most, (rows - first + height - 1) // height)
        for strip in range(strips):
            fill(cells, min(first + strip * height, rows - height), origin, tile, strip * size)
            store_three(tile, strip * size + lengths, same(zero))
        at = 0
        for panel in range(len(reach)):
            for strip in range(strips):
                z = four_outputs(weights, at, OUTPUTS, reach[panel], tile, strip * size, zero)
                squares = load_three(tile, strip * size + lengths, n)
                place = strip * size + outputs + panel * OUTPUTS * height
                for mapped in z:
                    squares = add_products(squares, mapped, mapped)
                    if not norms:
                        store_three(tile, place, mapped)
                        place += height
                store_three(tile, strip * size + lengths, squares)
            at += OUTPUTS * reach[panel]
        for strip in range(strips):
            row = min(first + strip * height, rows - height)
            squares = load_three(tile, strip * size + lengths, n)
            for column in range(0 if len(reach) and norms else len(after)):
                mapped, place = same(splat(after[column])), strip * size + column * height
                if len(reach):
                    mapped = plus(mapped, load_three(tile, place + outputs, n))
                else:
                    scale = same(splat(weights[column]))
                    mapped = add_products(mapped, scale, load_three(tile, place, n))
                    squares = add_products(squares, mapped, mapped)
                if not norms:
                    write(out, row, column, mapped, n)
            # Times zero, a finite number gives 0 and any other gives NaN.
            check = add_products(check, squares, same(zero))
            if norms:
                write(out, row, 0, squares, n)
    return bool(all_finite(_total(check)))
