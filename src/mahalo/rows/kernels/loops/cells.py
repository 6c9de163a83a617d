"""The loops of `check` and `impute`, for all members of a committee at once.

For a row and a component with precision matrix P, they work on the square table

    P   r        with r = P (x - mean), and 0 in each hole of x.
    rᵀ  D²

Sweeping out the holes leaves that table for the observed cells alone. A hole then has minus its
covariances in place of P, and minus its expected value in place of r.
"""

from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.kernels.compiled.cells import MEMBERS, TAIL_FREEDOM
from mahalo.rows.kernels.loops.members import get, put, root, same
from mahalo.rows.kernels.loops.simd import Vector, kernel, step

_TINY = 1e-200
# It is added to each result, which then has a logarithm.
_NEARLY_0 = 1e-300
# What `laws` holds for each cell and component.
_WEIGHT, _CENTRE, _VARIANCE, _SPREAD, _FACTS = range(5)


@step
def _eliminate(table: Floats, row: int, own: int, size: int, axis: int, inverse: Vector) -> None:
    """Clear an `axis` from the row that starts at `row`, by the pivot's `own` row."""
    slope = get(table, row + axis) * inverse
    for j in range(size):
        put(table, row + j, get(table, row + j) - slope * get(table, own + j))
    put(table, row + axis, slope)


@step
def _pivot(table: Floats, own: int, size: int, axis: int, inverse: Vector) -> None:
    for j in range(size):
        put(table, own + j, get(table, own + j) * inverse)
    put(table, own + axis, same(0.0) - inverse)


@step
def _sweep(table: Floats, first: int, size: int, axis: int) -> Vector:
    """Gauss-Jordan's step on the matrix that starts at `first`. Return 1 over the pivot."""
    own = first + axis * size
    inverse = same(1.0) / get(table, own + axis)
    for i in range(size):
        if i != axis:
            _eliminate(table, first + i * size, own, size, axis, inverse)
    _pivot(table, own, size, axis, inverse)
    return inverse


@step
def _read(points: Floats, row: int, warped: Floats, x: Floats) -> None:
    """A row as each member gauges it, with 0 in its holes."""
    for j in range(points.shape[2]):
        plain, bent = points[0, row, j], points[1, row, j]
        both = same(plain) + get(warped, 0) * same(bent - plain)
        put(x, j, both if plain == plain else same(0.0))


@step
def _tabulate(
    cells: Floats,
    x: Floats,
    gaussians: tuple[Floats, Floats],
    component: int,
    ends: Indices,
    table: Floats,
) -> Vector:
    """Fill the table. Return the factor by which the holes change the component's height.

    An observed axis is given only the entries of its own column, whose axes have these `ends`.
    """
    (means, precisions), width = gaussians, len(cells)
    size, squared, factor = width + 1, same(0.0), same(1.0)
    last = width * size
    for j in range(width):
        put(table, j * size + width, get(x, j) - get(means, component * width + j))
    # Four sums at once, which need not wait for one another. The last may repeat a row.
    for i in range(0, width, 4):
        second, third, fourth = min(i + 1, width - 1), min(i + 2, width - 1), min(i + 3, width - 1)
        a = b = c = d = same(0.0)
        for j in range(width):
            away, at = get(table, j * size + width), component * width * width + j
            a += get(precisions, at + i * width) * away
            b += get(precisions, at + second * width) * away
            c += get(precisions, at + third * width) * away
            d += get(precisions, at + fourth * width) * away
        put(table, last + i, a)
        put(table, last + second, b)
        put(table, last + third, c)
        put(table, last + fourth, d)
    for i in range(width):
        row, hole = (component * width + i) * width, cells[i] != cells[i]
        for j in range(0 if hole else ends[i, 0], width if hole else ends[i, 1]):
            put(table, i * size + j, get(precisions, row + j))
        squared += get(table, last + i) * get(table, i * size + width)
        put(table, i * size + width, get(table, last + i))
    put(table, last + width, squared)
    for axis in range(width):
        if cells[axis] != cells[axis]:
            own = axis * size
            inverse = same(1.0) / get(table, own + axis)
            for i in range(width):
                if cells[i] == cells[i]:
                    slope, row = get(table, own + i) * inverse, i * size
                    for j in range(ends[i, 0], ends[i, 1]):
                        put(table, row + j, get(table, row + j) - slope * get(table, own + j))
                elif i != axis:
                    _eliminate(table, i * size, own, size, axis, inverse)
            _eliminate(table, last, own, size, axis, inverse)
            _pivot(table, own, size, axis, inverse)
            factor *= root(inverse)
    return factor


@step
def _expect(
    holes: Indices, x: Floats, gaussians: tuple[Floats, Floats], component: int, table: Floats
) -> None:
    """Put their expected values in the `holes` of x, and their own part of the table in `table`."""
    (means, precisions), count, width = gaussians, len(holes), len(x) - 1
    size = count + 1
    for i in range(count):
        pull, row = same(0.0), (component * width + holes[i]) * width
        for j in range(width):
            pull += get(precisions, row + j) * (get(x, j) - get(means, component * width + j))
        for j in range(count):
            put(table, i * size + j, get(precisions, row + holes[j]))
        put(table, i * size + count, pull)
        put(table, count * size + i, pull)
    put(table, size * size - 1, same(0.0))
    for i in range(count):
        _sweep(table, 0, size, i)
    for i in range(count):
        put(x, holes[i], same(0.0) - get(table, i * size + count))


@step
def _power(base: Vector, exponent: int) -> Vector:
    result = base if exponent & 1 else same(1.0)
    while exponent > 1:
        base, exponent = base * base, exponent >> 1
        result = result * base if exponent & 1 else result
    return result


@step
def _least_spread(laws: Floats, first: int, last: int) -> Vector:
    """Of the facts between two places. Relative to it, no Student kernel overflows."""
    least = get(laws, first + _SPREAD)
    for at in range(first + _FACTS, last, _FACTS):
        least = min(least, get(laws, at + _SPREAD))
    return least


@kernel
def invert(matrices: Floats, pivots: Floats) -> bool:
    """Replace matrices by minus their inverses. 1 over each pivot goes to `pivots`."""
    count, size = pivots.shape[:2]
    for k in range(count):
        for axis in range(size):
            put(pivots, k * size + axis, _sweep(matrices, k * size * size, size, axis))
    return True


@kernel
def accumulate(
    points: Floats,
    warped: Floats,
    weights: Floats,
    parts: Floats,
    gaussians: tuple[Floats, Floats],
    room: tuple[Floats, Floats, Indices],
    sums: Floats,
) -> bool:
    """To the `sums` of each row's fold and `parts`, add the expected products of its cells and 1.

    Rows take the folds in turn. Only the lower triangles are filled.
    """
    (x, table, holes), (folds, count, size) = room, sums.shape[:3]
    width, zero = size - 1, same(0.0)
    for row in range(len(weights)):
        cells, lacking = points[0, row], 0
        for j in range(width):
            holes[lacking] = j
            lacking += cells[j] != cells[j]
        for k in range(count):
            wanted = False
            for member in range(MEMBERS):
                wanted |= parts[row, member] == k
            if not wanted:
                continue
            away = get(parts, row) - same(k)
            weight = max(same(1.0) - away * away, zero) * same(weights[row])
            first = (row % folds * count + k) * size * size
            _read(points, row, warped, x)
            put(x, width, same(1.0))
            _expect(holes[:lacking], x, gaussians, k % len(gaussians[0]), table)
            for i in range(lacking):
                for j in range(i + 1):
                    at, doubt = (
                        first + holes[i] * size + holes[j],
                        get(table, i * (lacking + 1) + j),
                    )
                    put(sums, at, get(sums, at) - weight * doubt)
            for i in range(size):
                # Most indicators are 0.
                if i == width or cells[i] != 0 or points[1, row, i] != 0:
                    left, at = weight * get(x, i), first + i * size
                    for j in range(i + 1):
                        put(sums, at + j, get(sums, at + j) + left * get(x, j))
    return True


@kernel
def opine(
    points: Floats,
    warped: Floats,
    chosen: Indices,
    folds: Indices,
    components: tuple[Floats, Floats, Floats, Floats, Indices],
    levels: tuple[Indices, Indices, Floats, Floats, Floats],
    freedom: int,
    room: tuple[Floats, Floats, Floats, Floats],
    numbers_out: Floats,
    levels_out: Floats,
) -> bool:
    """The law of each cell of the `chosen` rows, by the components of the row's fold.

    `deviations` are those of each axis given all others. Each component's part in a number's law is
    left in the last array of `room`, which has one row or all.
    """
    (means, precisions, deviations, heights, ends), (x, table, block, laws) = components, room
    spans, axes, places, own_squares, level_heights = levels
    (_, rows, width), count, numbers = points.shape, heights.shape[1], numbers_out.shape[1]
    size, zero, one, least = width + 1, same(0.0), same(1.0), same(freedom)
    for row in chosen:
        cells, start = points[0, row], row % len(laws) * laws.shape[1]
        _read(points, row, warped, x)
        complete = True
        for j in range(width):
            complete &= cells[j] == cells[j]
        for k in range(count):
            component = folds[row] * count + k
            factor = _tabulate(cells, x, (means, precisions), component, ends, table)
            height, whole = get(heights, component) * factor, get(table, size * size - 1) + least
            for j in range(numbers if complete else 0):
                put(block, j, get(deviations, component * width + j))
            for j in range(0 if complete else numbers):
                put(block, j, root(one / get(table, j * size + j)))
            for j in range(numbers):
                diagonal, pull = get(table, j * size + j), get(table, width * size + j)
                if cells[j] == cells[j]:
                    deviation = get(block, j)
                    variance = deviation * deviation
                    weight, centre = height * deviation, get(x, j) - pull * variance
                    spread = max(whole - pull * pull * variance, least)
                else:
                    weight, centre, variance = height, zero - pull, zero - diagonal
                    spread = max(whole, least)
                at = ((start + j) * count + k) * _FACTS
                put(laws, at + _WEIGHT, weight)
                put(laws, at + _CENTRE, centre)
                put(laws, at + _VARIANCE, variance * spread)
                put(laws, at + _SPREAD, spread)
            for choice in range(len(spans) - 1):
                # The table of this choice's own axes, as if it were observed, and at their origin.
                first, span = spans[choice, 0], spans[choice + 1, 0] - spans[choice, 0]
                for i in range(span + 1):
                    source = (first + i if i < span else width) * size
                    for j in range(span + 1):
                        at = source + (first + j if j < span else width)
                        put(block, i * (span + 1) + j, get(table, at))
                weight, lacking = height, cells[first] != cells[first]
                for i in range(span if lacking else 0):
                    weight *= root(zero - _sweep(block, 0, span + 1, i))
                sign, held, pulls = same(1.0 if lacking else -1.0), 0, span * (span + 1)
                for i in range(span):
                    held = i if cells[first + i] else held
                position = get(x, first + held)
                at_origin = position * get(block, held * (span + 2))
                at_origin = position * (at_origin - same(2.0) * get(block, pulls + held))
                at_origin += get(block, pulls + span) + least
                for level in range(spans[choice, 1], spans[choice + 1, 1]):
                    i, place = axes[level] - first, same(places[level])
                    pull = sign * get(block, pulls + i) + position * get(
                        block, held * (span + 1) + i
                    )
                    spread = at_origin + place * (place * get(block, i * (span + 2)) - pull - pull)
                    own = component * len(axes) + level
                    at = ((start + numbers + level) * count + k) * _FACTS
                    put(laws, at + _WEIGHT, weight * get(level_heights, own))
                    put(laws, at + _SPREAD, max(spread - get(own_squares, own), least))

        dimensions, run = freedom, count * _FACTS
        for j in range(numbers):
            dimensions += cells[j] == cells[j]
        for choice in range(len(spans) - 1):
            dimensions += cells[spans[choice, 0]] == cells[spans[choice, 0]]
        for j in range(numbers):
            others, first = dimensions - (cells[j] == cells[j]), (start + j) * run
            nearest, shrink = _least_spread(laws, first, first + run), same(1 / (others - 2))
            total = density = shift = second = zero
            for at in range(first, first + run, _FACTS):
                spread, variance = get(laws, at + _SPREAD), get(laws, at + _VARIANCE) * shrink
                away, reach = get(laws, at + _CENTRE) - get(x, j), variance * same(TAIL_FREEDOM - 2)
                # Divisions take the longest, so one serves for two.
                far = reach + away * away
                both = one / (far * spread)
                near, kernel = both * spread, _power(nearest * far * both, others // 2)
                weight = max(get(laws, at + _WEIGHT), same(_TINY)) * kernel
                put(laws, at + _WEIGHT, weight)
                put(laws, at + _VARIANCE, variance)
                total += weight
                density += weight * root(near) * _power(reach * near, TAIL_FREEDOM // 2)
                shift += weight * away
                second += weight * (variance + away * away)
            scale = one / total
            shift *= scale
            put(numbers_out, j * rows + row, density * scale + same(_NEARLY_0))
            put(numbers_out, (numbers + j) * rows + row, get(x, j) + shift)
            put(numbers_out, (2 * numbers + j) * rows + row, second * scale - shift * shift)
        for choice in range(len(spans) - 1):
            first, last, own = spans[choice, 1], spans[choice + 1, 1], start + numbers
            others = dimensions - (cells[spans[choice, 0]] == cells[spans[choice, 0]])
            nearest, total = _least_spread(laws, (own + first) * run, (own + last) * run), zero
            for level in range(first, last):
                chance = zero
                for at in range((own + level) * run, (own + level + 1) * run, _FACTS):
                    kernel = _power(nearest / get(laws, at + _SPREAD), others // 2)
                    chance += max(get(laws, at + _WEIGHT), same(_TINY)) * kernel
                put(levels_out, level * rows + row, chance)
                total += chance
            for at in range(first * rows + row, last * rows + row, rows):
                put(levels_out, at, get(levels_out, at) / total + same(_NEARLY_0))
    return True
