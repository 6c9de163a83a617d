"""A variance for each column, and no correlations."""

from functools import cached_property

import numpy as np

from mahalo.covariance.base import Covariance, Family, Observed
from mahalo.covariance.stack import DiagonalStack, Stack
from mahalo.covariance.support import Support
from mahalo.linalg.factor import SLACK
from mahalo.moments.sums import ColumnSums, Sums
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.kernels.maps import AffineMap, LinearMap, RowMap


@saved_as("diagonal: covariance[d]", variances="float[d]", rounding="float[d]")
class Diagonal(Covariance):
    """Σ = diag(variances). Only `dense` and `eigenvectors` build a d×d matrix."""

    family = "diagonal"

    def __init__(self, variances: Floats, rounding: Floats) -> None:
        self.variances, self.rounding = np.maximum(variances, 0.0), rounding
        varying = self.variances > rounding**2
        self.kept = np.flatnonzero(varying)
        self.cancellation = 1.0
        # Both are 0 in a constant column.
        self._root = np.sqrt(self.variances) * varying
        self._whitener = varying / np.where(varying, self._root, 1.0)

    @cached_property
    def log_det(self) -> float:
        return float(np.log(self.variances[self.kept]).sum())

    @cached_property
    def support(self) -> Support | None:
        lost = np.flatnonzero(self._root == 0)
        return Support(lost, SLACK * self.rounding[lost], self._root, None) if len(lost) else None

    def whiten(self, deviations: Floats) -> Floats:
        return deviations[..., self.kept] * self._whitener[self.kept]

    def colour(self, coordinates: Floats) -> Floats:
        deviations = np.zeros((*coordinates.shape[:-1], len(self._root)))
        deviations[..., self.kept] = coordinates * self._root[self.kept]
        return deviations

    def solve(self, deviations: Floats) -> Floats:
        return deviations * self._whitener * self._whitener

    def observed(self, deviations: Floats) -> Observed:
        missing = np.isnan(deviations)
        filled = np.where(missing, 0.0, deviations)
        lacking = missing if self.support is None else missing[:, self.kept]
        lost, logs = (lacking @ self._terms).T
        return Observed(
            filled**2 @ self._whitener**2, self.rank - lost, self.log_det - logs, filled
        )

    @cached_property
    def _terms(self) -> Floats:
        """What each kept column adds to the rank, and to ln det."""
        return np.column_stack([np.ones(self.rank), np.log(self.variances[self.kept])])

    def mean_square(self, sums: Sums) -> float:
        return float(self._whitener**2 @ sums.variances)

    def whitening(self, origin: Floats) -> LinearMap:
        return AffineMap(origin, self._whitener)

    def colouring(self, origin: Floats) -> tuple[RowMap, int]:
        return AffineMap(np.zeros(len(origin)), self._root, origin), len(origin)

    def forward(
        self, origin: Floats, rotation: str, leading: int | None, power: float = 1.0
    ) -> AffineMap:
        whitener = self._to_power(self._whitener, rotation, power)
        if not rotation.startswith("pca"):
            return AffineMap(origin, whitener)
        order = self._order(rotation)[:leading]
        return AffineMap(origin[order], whitener[order], order=order)

    def backward(
        self, origin: Floats, rotation: str, leading: int | None, power: float = 1.0
    ) -> AffineMap:
        root = self._to_power(self._root, rotation, power)
        if not rotation.startswith("pca"):
            return AffineMap(np.zeros(len(origin)), root, origin)
        places = np.argsort(self._order(rotation))
        # A column whose coordinate was left out reads any other one, times 0.
        given = places < (leading or len(origin))
        return AffineMap(np.zeros(len(origin)), root * given, origin, order=places * given)

    def axis_variances(self, rotation: str) -> Floats:
        return self.eigenvalues()[: self.rank] if rotation == "pca" else np.ones(self.rank)

    def marginal(self, columns: Indices) -> Covariance:
        return type(self)(self.variances[columns], self.rounding[columns])

    def given(self, known: Indices, others: Indices, factors: Floats) -> Covariance:
        shape = type(self) if (factors == 1).all() else Diagonal
        return shape(self.variances[others] * factors**2, self.rounding[others] * factors)

    def projected(self, matrix: Floats) -> Floats:
        root = matrix * self._root
        return np.asarray(root @ root.T)

    def padded(self, places: Indices, rounding: Floats) -> Covariance:
        variances = np.zeros(len(rounding))
        variances[places] = self.variances
        return type(self)(variances, rounding * (variances == 0))

    def dense(self) -> Floats:
        return np.diag(self.variances)

    def eigenvalues(self) -> Floats:
        return (self.variances * (self._root > 0))[self._order("pca")]

    def eigenvectors(self) -> Floats:
        return np.eye(len(self._root))[:, self._order("pca")]

    @property
    def conditional_variances(self) -> Floats:
        return self.variances

    @staticmethod
    def _to_power(factors: Floats, rotation: str, power: float) -> Floats:
        """A `-cor` rotation standardises the columns, which leaves the power nothing to do."""
        return factors if rotation.endswith("-cor") else factors**power * (factors > 0)

    def _order(self, rotation: str) -> Indices:
        """The columns are the axes. On the correlation scale, only constant ones are shorter."""
        lengths = self._root if rotation == "pca" else np.sign(self._root)
        return np.argsort(-lengths, kind="stable")


class DiagonalFamily(Family):
    name, sums, unit_free = "diagonal", ColumnSums, True

    def parameters(self, width: int) -> int:
        return width

    def fit(
        self, second: Floats, rounding: Floats, offset: Floats | None = None, accuracy: float = 0.0
    ) -> Covariance:
        return Diagonal(second if offset is None else second + offset**2, rounding)

    def stack(self, means: Floats, seconds: Floats, floor: Floats) -> Stack:
        return DiagonalStack.of(means, self.constrained(seconds), self.constrained(floor))


DIAGONAL = DiagonalFamily()
