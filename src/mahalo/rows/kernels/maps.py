"""Maps that act on blocks of rows, wherever those lie."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator

import numpy as np

from mahalo.rows import threads
from mahalo.rows.arrays import (
    DOUBLE,
    Array,
    DType,
    Floats,
    Indices,
    any_in_row,
    put,
    to_device,
    to_host,
)
from mahalo.rows.kernels import dispatch, portable
from mahalo.rows.kernels.affine import Affine
from mahalo.rows.table import Table

# Beyond this width, BLAS applies a matrix with no triangle of zeros as fast as the compiled loop.
_WIDEST_DENSE = 1536
_CACHED_CELLS, _FEWEST_ROWS, _DEVICE_CELLS = 1 << 16, 32, 1 << 24


class RowMap(ABC):
    """Sends each row to `outputs` numbers. Where it `mixes` columns, each depends on several."""

    outputs: int
    mixes: bool

    @abstractmethod
    def project(self, block: Table, out: Array) -> bool:
        """Write the mapped rows to `out`. Return whether all of them are surely finite."""

    @abstractmethod
    def traced(self, values: Array) -> Array:
        """The mapped rows, by steps that autograd can follow. Nothing is checked."""

    @abstractmethod
    def dense(self) -> Floats:
        """The linear part, as a new matrix of outputs × inputs."""

    def apply(self, block: Table, out: Array) -> None:
        """`project`, but refuse infinity. A missing cell spoils all that it is mixed into."""
        if not self.project(block, out):
            incomplete = to_host(any_in_row(block.missing()))
            if self.mixes:
                put(out, incomplete, np.nan)


class LinearMap(RowMap):
    """A map that is linear in the steps from an origin, so that it can measure those."""

    @abstractmethod
    def squared_norms(self, block: Table, out: Array) -> bool:
        """Write the mapped rows' squared lengths to `out`. Return whether all are surely finite."""

    @abstractmethod
    def about(self, origin: Floats, exact: bool) -> "LinearMap":
        """The map of steps from another origin, in float64 if that is to be `exact`."""

    def working_type(self, values: Array) -> DType:
        """The type that such values are multiplied in."""
        return DOUBLE


class AffineMap(LinearMap):
    """`x -> matrix @ (x[order] - before) + after`, where a 1-D `matrix` stands for a diagonal.

    `cancellation` is how many times larger than a typical result its terms can be.
    """

    def __init__(
        self,
        before: Floats,
        matrix: Floats,
        after: Floats | None = None,
        cancellation: float = 1.0,
        order: Indices | None = None,
        layouts: dict[Hashable, object] | None = None,
    ) -> None:
        self.affine, self.order = Affine(before, matrix, after, cancellation, layouts), order
        self.outputs, self.mixes = len(matrix), self.affine.mixes

    @property
    def only_scales(self) -> bool:
        """Whether it leaves every 0 at 0."""
        after = self.affine.after
        return not (self.mixes or self.affine.before.any() or (after is not None and after.any()))

    def project(self, block: Table, out: Array) -> bool:
        block = block if self.order is None else block.select(self.order)
        dense = self.mixes and self.affine.matrix[0, -1] != 0
        widest = _WIDEST_DENSE if dense else dispatch.WIDEST
        return bool(dispatch.run("project", block, self.affine, out, widest=widest))

    def squared_norms(self, block: Table, out: Array) -> bool:
        block = block if self.order is None else block.select(self.order)
        return bool(dispatch.run("squared_norms", block, self.affine, out))

    def traced(self, values: Array) -> Array:
        return portable.mapped(values if self.order is None else values[:, self.order], self.affine)

    def about(self, origin: Floats, exact: bool) -> "AffineMap":
        affine = self.affine
        cancellation = np.inf if exact else affine.cancellation
        before = origin if self.order is None else origin[self.order]
        return AffineMap(before, affine.matrix, None, cancellation, self.order, affine.layouts)

    def dense(self) -> Floats:
        matrix = self.affine.matrix.copy() if self.mixes else np.diag(self.affine.matrix)
        return matrix if self.order is None else matrix[:, np.argsort(self.order)]

    def working_type(self, values: Array) -> DType:
        return self.affine.working_type(values)


class UpdatedMap(LinearMap):
    """A `scaling` of the columns, and then `u -> u + writes @ reads.T @ u`; or the other way round.

    `reads` and `writes` are d × k, so a row costs O(dk). The work is always in float64.
    """

    mixes = True

    def __init__(
        self, scaling: AffineMap, reads: Floats, writes: Floats, scales_last: bool = False
    ) -> None:
        affine, self.outputs = scaling.affine, len(reads)
        self._scaling = AffineMap(affine.before, affine.matrix, affine.after, np.inf, scaling.order)
        self._reads, self._writes, self._scales_last = reads, writes, scales_last

    def project(self, block: Table, out: Array) -> bool:
        for span, mapped in self._parts(block):
            out[span, :] = block.xp.astype(mapped, out.dtype, copy=False)
        return math.isfinite(block.xp.sum(out))

    def squared_norms(self, block: Table, out: Array) -> bool:
        for span, mapped in self._parts(block):
            out[span] = block.xp.astype(
                portable.sum_of_squares(mapped, block.xp), out.dtype, copy=False
            )
        return math.isfinite(block.xp.sum(out))

    def traced(self, values: Array) -> Array:
        reads, writes = (to_device(each, values) for each in (self._reads, self._writes.T))
        values = values if self._scales_last else self._scaling.traced(values)
        values = values + values @ reads @ writes
        return self._scaling.traced(values) if self._scales_last else values

    def about(self, origin: Floats, exact: bool) -> LinearMap:
        return UpdatedMap(self._scaling.about(origin, exact), self._reads, self._writes)

    def dense(self, leading: int | None = None) -> Floats:
        """With `leading`, only so many of the coordinates on the side that is not scaled."""
        scale, order = self._scaling.affine.matrix, self._scaling.order
        order = np.arange(self.outputs) if order is None else order
        identity = np.eye(leading or self.outputs, self.outputs)
        if self._scales_last:
            return (identity.T + self._writes @ self._reads[:leading].T)[order] * scale[:, None]
        return ((identity + self._writes[:leading] @ self._reads.T) * scale)[:, np.argsort(order)]

    def _parts(self, block: Table) -> Iterator[tuple[slice, Array]]:
        reads, writes = (to_device(each, block.values) for each in (self._reads, self._writes.T))
        first = AffineMap(np.zeros(self.outputs), np.ones(self.outputs), cancellation=np.inf)
        for span, part in by_parts(block):
            mapped = part.empty(self.outputs, DOUBLE)
            (first if self._scales_last else self._scaling).project(part, mapped)
            mapped += mapped @ reads @ writes
            if self._scales_last:
                updated, mapped = Table(mapped), part.empty(self.outputs, DOUBLE)
                self._scaling.project(updated, mapped)
            yield span, mapped


def by_parts(block: Table) -> Iterator[tuple[slice, Table]]:
    """Runs of rows that are few enough to stay in the cache through several steps."""
    cells = _CACHED_CELLS if block.xp is np else _DEVICE_CELLS
    for span in threads.spans(block.count, max(cells // block.width, _FEWEST_ROWS)):
        yield span, block.block(span)
