"""The maps between a table's columns and a Gaussian's whitened coordinates."""

import functools
from dataclasses import dataclass, field

import numpy as np

from mahalo.covariance import Covariance
from mahalo.model.warps import Unwarping, Warping, Warps
from mahalo.moments.sparse import scale_sparse
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Array, Floats, Indices
from mahalo.rows.kernels.maps import AffineMap, RowMap
from mahalo.rows.sources import map_rows
from mahalo.rows.sources.cells import is_sparse
from mahalo.rows.types import Data


@saved_as("coordinates")
@dataclass(frozen=True, eq=False)
class Coordinates:
    """An origin, a covariance and a rotation: one of the named ones, or the given `vectors`.

    With `warps`, the covariance is that of the warped rows. They leave the origin in place.
    """

    origin: Floats
    covariance: Covariance
    rotation: str = "zca"
    columns: tuple[str, ...] | None = None
    vectors: Floats | None = None
    warps: Warps | None = None
    _maps: dict[tuple[bool, int | None], RowMap] = field(default_factory=dict, init=False)

    @functools.cached_property
    def names(self) -> tuple[str, ...] | None:
        """The coordinates' names: the columns' own, unless each one stands for no single column."""
        if self.rotation.startswith("pca") or self.vectors is not None:
            prefix = "pc" if self.vectors is None else "v"
            return tuple(f"{prefix}{index + 1}" for index in range(len(self.origin)))
        return self.columns

    def marginal(self, indices: Indices) -> "Coordinates":
        return Coordinates(
            self.origin[indices],
            self.covariance.marginal(indices),
            self.rotation if self.vectors is None else "zca",
            self.columns and tuple(self.columns[index] for index in indices),
            warps=self.warps and self.warps.take(indices),
        )

    def apply(self, data: Data, inverse: bool, leading: int | None = None) -> Array:
        """Map any input to all its coordinates or their `leading` ones, or back from those."""
        width = len(self.origin)
        sides = [(self.columns, width), (self.names and self.names[:leading], leading or width)]
        source, target = reversed(sides) if inverse else sides
        if is_sparse(data):
            return scale_sparse(data, self.map(inverse, leading), source[1])
        compute = functools.partial(self.of_table, inverse=inverse, leading=leading)
        return map_rows(data, *source, compute, target[1], names=target[0] or ())

    def of_table(self, table: Table, inverse: bool, leading: int | None = None) -> Array:
        row_map = self.map(inverse, leading)
        return table.fill(row_map.apply, row_map.outputs)

    def map(self, inverse: bool, leading: int | None = None) -> RowMap:
        if (inverse, leading) not in self._maps:
            row_map = self._linear_part(inverse, leading)
            if self.warps:
                row_map = (
                    Unwarping(row_map, self.warps) if inverse else Warping(self.warps, row_map)
                )
            self._maps[inverse, leading] = row_map
        return self._maps[inverse, leading]

    def _linear_part(self, inverse: bool, leading: int | None) -> RowMap:
        if self.vectors is None:
            build = self.covariance.backward if inverse else self.covariance.forward
            return build(self.origin, self.rotation, leading)
        if inverse:
            return AffineMap(np.zeros(len(self.origin)), self.vectors, self.origin)
        matrix = np.linalg.inv(self.vectors)
        return AffineMap(self.origin, matrix, None, self.covariance.cancellation)
