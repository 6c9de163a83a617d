"""Search all pairs, on any device.

A matrix product gives a lower bound on every squared distance. Only the few pairs whose bound
beats a row's k-th best so far are then measured, by subtraction, which cannot cancel.
"""

import math

import numpy as np

from mahalo.rows import threads
from mahalo.rows.arrays import Array, namespace, precision_of, to_device
from mahalo.rows.kernels.nearest.best import Nearest
from mahalo.rows.kernels.portable import sum_of_squares

_QUERIES = 256
_PRODUCT_CELLS = 1 << 17
_DEVICE_PRODUCT_CELLS = 1 << 23
# A device takes this many times as much at once as a core, to keep all its units busy.
_DEVICE_SCALE = 16
_MEASURED_CELLS = 1 << 18


class BruteForce:
    """Points laid out as [x, |x|², 1], so that one product with [-2q, 1, |q|²] gives |x - q|²."""

    def __init__(self, points: Array, rows: Array) -> None:
        xp = self.xp = namespace(points)
        self._scale = 1 if xp is np else _DEVICE_SCALE
        self._product_cells = _PRODUCT_CELLS if xp is np else _DEVICE_PRODUCT_CELLS
        self.queries_at_once = self._scale * _QUERIES
        count, width = points.shape
        # In a random order, each batch of points is as likely as any to hold a near one.
        order = to_device(np.random.default_rng(0).permutation(count), points)
        self.rows = xp.take(rows, order)
        # Shrinking the squared lengths by this covers the rounding, and makes the result a bound.
        self.safe = 1 - (width + 8) * precision_of(points)
        self.points = xp.empty((count, width + 2), dtype=points.dtype, device=points.device)

        def lay_out(span: slice) -> None:
            part = xp.take(points, order[span], axis=0)
            self.points[span, :width] = part
            self.points[span, width] = self.safe * sum_of_squares(part, xp)
            self.points[span, width + 1] = 1.0

        threads.run(lay_out, threads.spans(count, self._scale * _MEASURED_CELLS // width), xp is np)

    def search(self, queries: Array, best: Nearest, own_rows: Array | None) -> None:
        xp = self.xp
        count, total = queries.shape[0], self.points.shape[0]
        lengths = self.safe * sum_of_squares(queries, xp)
        ones = xp.ones((count, 2), dtype=queries.dtype, device=queries.device)
        left = xp.concat([-2 * queries, ones], axis=1)
        step = max(self._product_cells // count, 1)
        largest = float(xp.finfo(queries.dtype).max) / 4
        seen = 0
        while seen < total:
            # The bar is a query's k-th best so far. With that subtracted inside the product, the
            # pairs that may beat it are the negative cells.
            bar = best.squared[:, -1]
            left[:, -1] = xp.where(bar > 0, lengths - xp.clip(bar, max=largest), largest)
            # It is updated each time the points seen have tripled, which gives about 2k candidates.
            stop = min(max(3 * seen, 2 * best.rows.shape[1] + 2), total)
            found, pending = [], 0
            while seen < stop and pending < self._scale * _PRODUCT_CELLS // 8:
                size = min(step, stop - seen)
                bounds = left @ self.points[seen : seen + size, :].T
                (cells,) = xp.nonzero(xp.reshape(bounds < 0, (-1,)))
                found.append(cells // size * total + cells % size + seen)
                pending += cells.shape[0]
                seen += size
            if pending:
                pairs = xp.sort(xp.concat(found), stable=False)
                self._measure(queries, pairs // total, pairs % total, best, own_rows)

    def _measure(
        self, queries: Array, who: Array, points: Array, best: Nearest, own_rows: Array | None
    ) -> None:
        """Measure each pair of query `who[i]` and point `points[i]`, and keep the best."""
        xp, width = self.xp, queries.shape[1]
        parts = []
        for span in threads.spans(who.shape[0], self._scale * _MEASURED_CELLS // width):
            steps = xp.take(queries, who[span], axis=0)
            steps -= xp.take(self.points, points[span], axis=0)[:, :width]
            parts.append(sum_of_squares(steps, xp))
        squared, rows = xp.concat(parts), xp.take(self.rows, points)
        if own_rows is not None:
            squared = xp.where(rows == xp.take(own_rows, who), math.inf, squared)
        best.admit(who, rows, squared)
