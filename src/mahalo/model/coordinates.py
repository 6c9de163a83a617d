"""The maps between a table's columns and a Gaussian's whitened coordinates."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np

from mahalo import checks
from mahalo.covariance import ROTATIONS, Covariance
from mahalo.errors import DataError, Remedy
from mahalo.model.warps import Unwarping, Warping, Warps
from mahalo.moments.sparse import scale_sparse
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Array, Floats, Indices
from mahalo.rows.kernels.maps import AffineMap, RowMap
from mahalo.rows.sources import map_rows
from mahalo.rows.sources.cells import is_sparse
from mahalo.rows.types import Data


@saved_as(
    "coordinates: coordinates[d]",
    origin="float[d]",
    covariance="covariance[d]",
    rotation="str",
    columns="tuple[str, d] | None",
    vectors="float[d, d] | None",
    warps="warps[d] | None",
    leading="int | None",
    power="float",
)
@dataclass(frozen=True, eq=False)
class Coordinates:
    """An origin, a covariance and a rotation: one of the named ones, or the given `vectors`.

    With `warps`, the covariance is that of the warped rows. They leave the origin in place.
    Only the `leading` coordinates are given, if that is set, and each axis is divided by its
    deviation to the `power`.
    """

    origin: Floats
    covariance: Covariance
    rotation: str = "zca"
    columns: tuple[str, ...] | None = None
    vectors: Floats | None = None
    warps: Warps | None = None
    leading: int | None = None
    power: float = 1.0
    _maps: dict[bool, RowMap] = field(default_factory=dict, init=False)

    @property
    def count(self) -> int:
        """How many coordinates a row gets."""
        return self.leading or len(self.origin)

    @functools.cached_property
    def names(self) -> tuple[str, ...] | None:
        """The coordinates' names: the columns' own, unless each one stands for no single column."""
        if self.rotation.startswith("pca") or self.vectors is not None:
            prefix = "pc" if self.vectors is None else "v"
            return tuple(f"{prefix}{index + 1}" for index in range(self.count))
        return self.columns

    def turned(
        self, rotation: str, components: float | None = None, power: float = 1.0
    ) -> "Coordinates":
        """In a named rotation, with so many `components` or that share of the variance."""
        leading = None
        check_reduction(rotation, components, power, len(self.origin))
        if components is not None:
            leading = int(components)
            if components < 1:
                held = self.covariance.axis_variances(rotation).cumsum()
                leading = int((held < components * held[-1:]).sum()) + 1
        leading = None if leading == len(self.origin) else leading
        return replace(self, rotation=rotation, vectors=None, leading=leading, power=float(power))

    def marginal(self, indices: Indices) -> "Coordinates":
        return Coordinates(
            self.origin[indices],
            self.covariance.marginal(indices),
            self.rotation if self.vectors is None else "zca",
            self.columns and tuple(self.columns[index] for index in indices),
            warps=self.warps and self.warps.take(indices),
            power=self.power,
        )

    def apply(self, data: Data, inverse: bool) -> Array:
        """Map any input to its coordinates, or back from those."""
        sides = [(self.columns, len(self.origin)), (self.names, self.count)]
        source, target = reversed(sides) if inverse else sides
        if is_sparse(data):
            return scale_sparse(data, self.map(inverse), source[1])
        compute = functools.partial(self.of_table, inverse=inverse)
        return map_rows(data, *source, compute, target[1], names=target[0] or ())

    def of_table(self, table: Table, inverse: bool) -> Array:
        row_map = self.map(inverse)
        return table.fill(row_map.apply, row_map.outputs)

    def map(self, inverse: bool) -> RowMap:
        if inverse not in self._maps:
            row_map = self._linear_part(inverse)
            if self.warps:
                row_map = (
                    Unwarping(row_map, self.warps) if inverse else Warping(self.warps, row_map)
                )
            self._maps[inverse] = row_map
        return self._maps[inverse]

    def _linear_part(self, inverse: bool) -> RowMap:
        if self.vectors is None:
            build = self.covariance.backward if inverse else self.covariance.forward
            return build(self.origin, self.rotation, self.leading, self.power)
        if inverse:
            return AffineMap(np.zeros(len(self.origin)), self.vectors, self.origin)
        matrix = np.linalg.inv(self.vectors)
        return AffineMap(self.origin, matrix, None, self.covariance.cancellation)


def check_reduction(rotation: str, components: float | None, power: float, width: int) -> None:
    """Refuse options that do not go together, which can be done before any fit."""
    checks.choice(rotation, ROTATIONS, "rotation")
    if checks.fraction(power, "power", ends=True) != 1 and rotation == "cholesky":
        raise DataError(
            "Partial whitening acts on principal axes, and the cholesky rotation has none.",
            Remedy("use {}", rotation="zca"),
        )
    if components is None:
        return
    if not (isinstance(components, float | np.floating) and 0 < components < 1):
        whole = isinstance(components, int | np.integer) and not isinstance(components, bool)
        if not whole or components < 1:
            raise DataError(
                "The components to keep must be a whole number of at least 1, or a share of the "
                f"variance between 0 and 1, not {components!r}."
            )
    if not rotation.startswith("pca"):
        raise DataError(
            f"No {rotation} coordinate matters more than another, so none can be left out.",
            Remedy("use {}", rotation="pca"),
            Remedy("{}", rotation="pca-cor"),
        )
    if components > width:
        raise DataError(f"{components:,} components are more than the {width:,} feature(s) given.")


def usual_rotation(components: float | None) -> str:
    return "zca" if components is None else "pca"
