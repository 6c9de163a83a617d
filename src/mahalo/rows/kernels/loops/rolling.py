"""The loop of `rolling_distance`.

As in the portable form, a window's sums are a suffix of one block and a prefix of the next, about
the last complete row of the first, so nothing is ever subtracted. An incomplete row adds zeros. The
innermost loops run along the block.
"""

import numpy as np

from mahalo.rows.arrays import Floats
from mahalo.rows.kernels.loops.simd import kernel

# The share of a sum of squares that is lost, to the digits that matter, when it is centred.
_CANCELLED = 1e-7


@kernel
def slide(
    series: Floats,
    doubts: Floats,
    least: float,
    steps: Floats,
    sums: Floats,
    room: Floats,
    out: Floats,
) -> bool:
    """`out` gets each row's D², and the count of the rows in its fit."""
    size, window = len(sums), sums.shape[2]
    spreads, earlier, slopes, floors, squared = room, room[-4], room[-3], room[-2], room[-1]
    inverses, ones = room[-5], steps[0]
    for begin in range(0, out.shape[1], window):
        count, last = min(window, out.shape[1] - begin), window - 1
        for t in range(window + count):
            ones[t] = 1.0
        for j in range(1, size):
            cells = series[j - 1, begin:]
            for t in range(window + count):
                ones[t] = ones[t] if cells[t] == cells[t] else 0.0
        while last and not ones[last]:
            last -= 1
        origins = series[:, begin + last]
        for j in range(1, size):
            cells, origin = series[j - 1, begin:], origins[j - 1]
            for t in range(window + count):
                steps[j, t] = cells[t] - origin if ones[t] else 0.0
        for i in range(size):
            left, entering = steps[i], steps[i, window:]
            for j in range(i, size):
                right, own, prefix, suffix = steps[j], sums[i, j], 0.0, 0.0
                for t in range(window):
                    back = np.uint64(window - 1 - t)
                    suffix += left[back] * right[back]
                    own[back], earlier[t] = suffix, prefix
                    prefix += entering[t] * right[np.uint64(window + t)]
                for t in range(count):
                    own[t] += earlier[t]
            # The last column holds the row to be measured.
            cells, origin = series[max(i - 1, 0), begin + window :], origins[max(i - 1, 0)]
            for t in range(count):
                sums[i, size, t] = cells[t] - origin if i else 1.0
        counts = sums[0, 0]
        for t in range(count):
            floors[t], squared[t] = least, 0.0
        for i in range(size):
            pivots, residuals, doubtful = sums[i, i], sums[i, size], False
            for t in range(count):
                # A missing cell eliminates nothing, which leaves the marginal of the others.
                seen = residuals[t] == residuals[t]
                inverses[t], residuals[t] = (1 / pivots[t], residuals[t]) if seen else (0.0, 0.0)
            if i:
                for t in range(count):
                    doubtful |= not pivots[t] > floors[t] * spreads[i, t]
                    squared[t] += residuals[t] * residuals[t] * inverses[t]
            if doubtful or not ones[last]:
                return False
            for j in range(i + 1, size):
                for t in range(count):
                    slopes[t] = sums[i, j, t] * inverses[t]
                for k in range(j, size + 1):
                    source, target = sums[i, k], sums[j, k]
                    for t in range(count):
                        target[t] -= slopes[t] * source[t]
                if not i:
                    origin, doubt = origins[j - 1], doubts[j - 1]
                    for t in range(count):
                        spreads[j, t], mean = sums[j, j, t], origin + slopes[t]
                        lost = doubt * mean * mean + _CANCELLED * slopes[t] * slopes[t]
                        floors[t] += doubt + counts[t] * lost / abs(spreads[j, t])
        for t in range(count):
            out[0, begin + t], out[1, begin + t] = counts[t] * squared[t], counts[t]
    return True
