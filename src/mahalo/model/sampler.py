"""Draw rows from a Gaussian, on all cores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.model.shapes import Shape
from mahalo.rows import Table, kernels, parallel
from mahalo.rows.affine import Affine
from mahalo.rows.arrays import Floats

# Each block has its own stream, so that the rows do not depend on the number of threads.
_BLOCK_CELLS = 1 << 15


@dataclass(frozen=True, eq=False)
class Sampler:
    origin: Floats
    shape: Shape

    @cached_property
    def _colouring(self) -> Affine:
        root = self.shape.root if self.shape.rank else np.zeros(len(self.origin))
        return Affine(np.zeros(root.shape[-1]), root, self.origin)

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        colouring, out = self._colouring, np.empty((count, len(self.origin)))
        width = len(colouring.before)
        spans = parallel.spans(count, max(_BLOCK_CELLS // width, min(width, 512)))
        seeds = rng.integers(1 << 63, size=(len(spans), 2)) if len(spans) > 1 else None

        def fill(index: int) -> None:
            rows = out[spans[index]]
            stream = rng if seeds is None else np.random.default_rng(seeds[index])
            normal = Table(stream.standard_normal((len(rows), width)))
            kernels.project(colouring, normal.replace(job_cells=out.size), rows)

        parallel.run(fill, range(len(spans)))
        return out
