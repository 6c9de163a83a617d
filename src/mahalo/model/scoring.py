"""Apply a Gaussian to one block of rows: the fast kernel first, then care for the odd rows."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.model.incomplete import Observed, score_observed
from mahalo.model.shapes import Shape
from mahalo.rows import Table, kernels
from mahalo.rows.affine import Affine
from mahalo.rows.arrays import DOUBLE, Array, Floats, Mask, any_in_row, put, to_host

LOG_TWO_PI = math.log(2 * math.pi)


@dataclass(frozen=True, eq=False)
class Scorer:
    """Distances and densities within the support."""

    origin: Floats
    shape: Shape

    @cached_property
    def whitening(self) -> Affine:
        # A single point has no direction, but the kernels need one to notice missing cells.
        matrix = self.shape.whitener if self.shape.rank else np.zeros(len(self.origin))
        return Affine(self.origin, matrix, cancellation=self.shape.cancellation)

    def squared_distances(self, block: Table, out: Array) -> tuple[Mask, Observed] | None:
        """Fill `out`. Return the rows that are incomplete or overflowed, with their scores."""
        if kernels.squared_norms(self.whitening, block, out):
            return None
        odd = to_host(~block.xp.isfinite(out))
        observed = score_observed(self.shape, _checked(block, odd) - self.origin)
        put(out, odd, observed.squared)
        return odd, observed

    def with_ranks(self, table: Table) -> tuple[Floats, Floats]:
        """On the host: squared distances, and how many dimensions each was measured in."""
        ranks = np.full(table.count, float(self.shape.rank))

        def fill(block: Table, out: Array) -> None:
            if odd := self.squared_distances(block, out):
                ranks[block.start - table.start + np.flatnonzero(odd[0])] = odd[1].rank

        return to_host(table.fill(fill, dtype=DOUBLE)), ranks

    def distances(self, block: Table, out: Array) -> None:
        odd = self.squared_distances(block, out)
        out **= 0.5
        if odd:
            # A square may overflow float32 where its root does not.
            put(out, odd[0], np.sqrt(odd[1].squared))

    def log_densities(self, block: Table, out: Array, log_share: float = 0.0) -> None:
        odd = self.squared_distances(block, out)
        out *= -0.5
        out += log_share - 0.5 * (self.shape.rank * LOG_TWO_PI + self.shape.log_det)
        if odd:
            rows, observed = odd
            twice = observed.squared + observed.rank * LOG_TWO_PI + observed.log_det
            put(out, rows, log_share - 0.5 * twice)

    def densities(self, block: Table, out: Array) -> None:
        self.log_densities(block, out)
        out[...] = block.xp.exp(out)


def project(affine: Affine, block: Table, out: Array) -> None:
    """Fill `out` with mapped rows. A missing cell spoils every cell that it is mixed into."""
    if kernels.project(affine, block, out):
        return
    incomplete = to_host(any_in_row(block.missing()))
    if affine.mixes:
        put(out, incomplete, np.nan)


def _checked(block: Table, rows: Mask) -> Floats:
    values = block.take(rows).to_host()
    if np.isinf(values).any():
        block.missing()  # Refuses, with the row's number in the whole table.
    return values
