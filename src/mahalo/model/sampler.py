"""Draw rows from a Gaussian, on all cores."""

import numpy as np

from mahalo.covariance import Covariance
from mahalo.model.warps import Unwarping, Warps
from mahalo.rows import Table, threads
from mahalo.rows.arrays import Floats
from mahalo.rows.kernels import dispatch

# Each block has its own stream, so that the rows do not depend on the number of threads.
_BLOCK_CELLS = 1 << 15


class Sampler:
    def __init__(self, origin: Floats, covariance: Covariance, warps: Warps | None) -> None:
        colouring, self._width = covariance.colouring(origin)
        self._colouring = Unwarping(colouring, warps) if warps else colouring

    def draw(self, count: int, rng: "np.random.Generator") -> Floats:
        out, width = np.empty((count, self._colouring.outputs)), self._width
        dispatch.expect(out.size, width)
        spans = threads.spans(count, max(_BLOCK_CELLS // width, min(width, 512)))
        seeds = rng.integers(1 << 63, size=(len(spans), 2)) if len(spans) > 1 else None

        def fill(index: int) -> None:
            rows = out[spans[index]]
            stream = rng if seeds is None else np.random.default_rng(seeds[index])
            self._colouring.project(Table(stream.standard_normal((len(rows), width))), rows)

        threads.run(fill, range(len(spans)))
        return out
