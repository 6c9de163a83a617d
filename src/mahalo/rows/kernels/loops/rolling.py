"""The loop of `rolling_distance`.

As in the portable form, a window's sums are a suffix of one block and a prefix of the next, about
the last row of the first, so nothing is ever subtracted. The innermost loops run along the block.
"""

import numpy as np

from mahalo.rows.arrays import Floats
from mahalo.rows.kernels.loops.simd import kernel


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
    size, window = len(sums), sums.shape[2]
    spreads, earlier, slopes, floors, squared = room, room[-4], room[-3], room[-2], room[-1]
    for begin in range(0, len(out), window):
        count, origins = min(window, len(out) - begin), series[:, begin + window - 1]
        for j in range(1, size):
            cells, origin = series[j - 1, begin:], origins[j - 1]
            for t in range(window + count):
                steps[j, t] = cells[t] - origin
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
            for t in range(count):
                sums[i, size, t] = entering[t]
        for t in range(count):
            floors[t], squared[t] = least, 0.0
        for i in range(size):
            pivots, residuals, doubtful = sums[i, i], sums[i, size], False
            if i:
                for t in range(count):
                    doubtful |= not pivots[t] > floors[t] * spreads[i, t]
                    squared[t] += residuals[t] * residuals[t] / pivots[t]
            if doubtful:
                return False
            for j in range(i + 1, size):
                for t in range(count):
                    slopes[t] = sums[i, j, t] / pivots[t]
                for k in range(j, size + 1):
                    source, target = sums[i, k], sums[j, k]
                    for t in range(count):
                        target[t] -= slopes[t] * source[t]
                if not i:
                    origin, doubt = origins[j - 1], doubts[j - 1]
                    for t in range(count):
                        spreads[j, t], mean = sums[j, j, t], origin + slopes[t]
                        floors[t] += doubt * (1 + window * mean * mean / spreads[j, t])
        for t in range(count):
            out[begin + t] = window * squared[t]
    return True
