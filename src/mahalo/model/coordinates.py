"""The maps between a table's columns and a Gaussian's whitened coordinates."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mahalo.model import checks, scoring
from mahalo.model.shapes import ROTATIONS, Rotated, Shape
from mahalo.rows import Table
from mahalo.rows.affine import Affine
from mahalo.rows.arrays import Array, Floats, Indices
from mahalo.rows.cells import is_sparse
from mahalo.rows.inputs import map_rows


@dataclass(frozen=True, eq=False)
class Coordinates:
    """An origin, a covariance and a rotation: one of the named ones, or the given `vectors`."""

    origin: Floats
    shape: Shape
    rotation: str
    columns: tuple[str, ...] | None
    vectors: Floats | None = None
    _maps: dict[Any, tuple[Affine, Indices | None]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if self.vectors is None:
            checks.choice(self.rotation, ROTATIONS, "rotation")

    @functools.cached_property
    def names(self) -> tuple[str, ...] | None:
        """The coordinates' names: the columns' own, unless each one stands for no single column."""
        if self.rotation.startswith("pca") or self.vectors is not None:
            prefix = "pc" if self.vectors is None else "v"
            return tuple(f"{prefix}{index + 1}" for index in range(len(self.origin)))
        return self.columns

    def marginal(self, indices: Indices) -> "Coordinates":
        columns = self.columns and tuple(self.columns[index] for index in indices)
        rotation = self.rotation if self.vectors is None else "zca"
        return Coordinates(self.origin[indices], self.shape.marginal(indices), rotation, columns)

    def matrix(self, inverse: bool) -> Floats:
        """The linear part of either map, as a d×d matrix."""
        matrix, order = self._rotated(inverse)
        matrix = matrix.copy() if matrix.ndim == 2 else np.diag(matrix)
        return matrix if order is None else matrix[:, np.argsort(order)]

    def apply(self, data: Any, inverse: bool, leading: int | None = None) -> Any:
        """Map any input to all its coordinates or their `leading` ones, or back from those."""
        if is_sparse(data):
            from mahalo.model.sparse import scale_sparse

            return scale_sparse(data, *self._map(inverse, None), inverse, leading)
        width = len(self.origin)
        sides = [(self.columns, width), (self.names and self.names[:leading], leading or width)]
        source, target = reversed(sides) if inverse else sides
        compute = functools.partial(self.of_table, inverse=inverse, leading=leading)
        return map_rows(data, *source, compute, target[1], names=target[0] or ())

    def of_table(self, table: Table, inverse: bool, leading: int | None = None) -> Array:
        affine, order = self._map(inverse, leading)
        table = table if order is None else table.select(order)
        return table.fill(functools.partial(scoring.project, affine), len(affine.matrix))

    def squares(self, table: Table) -> Array:
        """The squared coordinates, in a rotation that keeps the columns' order."""
        affine = self._map(False, None)[0]

        def fill(block: Table, out: Array) -> None:
            scoring.project(affine, block, out)
            out *= out

        return table.fill(fill, table.width)

    def _rotated(self, inverse: bool) -> Rotated:
        if self.vectors is not None:
            return Rotated(self.vectors if inverse else np.linalg.inv(self.vectors))
        return (self.shape.backward if inverse else self.shape.forward)(self.rotation)

    def _map(self, inverse: bool, leading: int | None) -> tuple[Affine, Indices | None]:
        if (inverse, leading) not in self._maps:
            self._maps[inverse, leading] = self._build(inverse, leading)
        return self._maps[inverse, leading]

    def _build(self, inverse: bool, leading: int | None) -> tuple[Affine, Indices | None]:
        matrix, order = self._rotated(inverse)
        if inverse:
            if leading is not None:
                matrix, order = self.matrix(inverse)[:, :leading], None
            return Affine(np.zeros(matrix.shape[-1]), matrix, self.origin), order
        order = None if order is None else order[:leading]
        origin = self.origin if order is None else self.origin[order]
        return Affine(origin, matrix[:leading], cancellation=self.shape.cancellation), order
