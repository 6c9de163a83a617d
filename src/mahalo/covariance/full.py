"""Any covariance."""

from functools import cached_property

import numpy as np

from mahalo.covariance import conditionals
from mahalo.covariance.base import Covariance, Family, Observed
from mahalo.covariance.stack import FullStack, Stack
from mahalo.covariance.support import Support
from mahalo.linalg.axes import Axes, principal_axes
from mahalo.linalg.factor import factorise, factorise_root
from mahalo.moments.scatter import Scatter
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import PairSums, Sums
from mahalo.persistence import saved_as
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.kernels.maps import AffineMap, LinearMap, RowMap


@saved_as(
    "full: covariance[d]",
    matrix="float[d, d]",
    rounding="float[d]",
    offset="float[d] | None",
    accuracy="float",
    independent="index[d][_] | None",
    root="float[d, _] | None",
)
class Full(Covariance):
    """Σ = matrix + offset offsetᵀ. `independent` imposes the columns that `matrix` keeps.

    A `root` R, with matrix = RRᵀ, is factored in its place.
    """

    family = "full"

    def __init__(
        self,
        matrix: Floats,
        rounding: Floats,
        offset: Floats | None = None,
        accuracy: float = 0.0,
        independent: Indices | None = None,
        root: Floats | None = None,
    ) -> None:
        self._matrix, self._offset, self._accuracy = matrix, offset, float(accuracy)
        self.variances, self.rounding = np.maximum(matrix.diagonal(), 0.0), rounding
        with threads.algebra(len(matrix)):
            if root is None:
                factor = factorise(matrix, rounding, self._accuracy, independent)
            else:
                factor = factorise_root(root, rounding, independent)
            self._independent, self._root = factor.kept, root
            if offset is not None:
                factor = factor.about(offset)
                self.variances = self.variances + offset**2
            self._factor, self.kept = factor, factor.kept
            self.cancellation = float((factor.whitener**2 @ self.variances).max(initial=1.0)) ** 0.5

    @classmethod
    def of_sums(cls, sums: Sums, statistics: Statistics) -> "Full":
        """The plain covariance of the rows that some statistics describe."""
        root = sums.root.matrix if sums.root else None
        return cls(sums.second, statistics.rounding(sums), accuracy=statistics.accuracy, root=root)

    @cached_property
    def log_det(self) -> float:
        total, factor = self.log_det_of_kept, self._factor
        if self.support:
            # The support is tilted against the kept columns, which stretches its volume.
            slopes = factor.root[factor.lost] @ factor.whitener
            total += np.log1p(np.linalg.svd(slopes, compute_uv=False) ** 2).sum()
        return float(total)

    @property
    def log_det_of_kept(self) -> float:
        """The log-determinant of the kept columns' own covariance."""
        return 2 * float(np.log(self._factor.root[self.kept, np.arange(self.rank)]).sum())

    @cached_property
    def support(self) -> Support | None:
        if len(self.kept) == len(self.variances):
            return None
        lost, (relations, slack) = self._factor.lost, self._factor.constraints()
        constant = not self._factor.root[lost].any()
        return Support(lost, slack, np.sqrt(self.variances), None if constant else relations)

    def whiten(self, deviations: Floats) -> Floats:
        return deviations @ self._factor.whitener.T

    def colour(self, coordinates: Floats) -> Floats:
        return coordinates @ self._factor.root.T

    def solve(self, deviations: Floats) -> Floats:
        return self.whiten(deviations) @ self._factor.whitener

    def observed(self, deviations: Floats) -> Observed:
        return conditionals.observed(self, deviations)

    @cached_property
    def prefers_marginals(self) -> bool:
        return not conditionals.fragile_columns(self).any()

    def mean_square(self, sums: Sums) -> float:
        if sums.root:
            return float(self.squared_norms(sums.root.matrix.T).sum())
        return float(np.vdot(self._factor.whitener @ sums.second, self._factor.whitener))

    def whitening(self, origin: Floats) -> LinearMap:
        # A single point has no direction, but the kernels need one to notice missing cells.
        matrix = self._factor.whitener if len(self.kept) else np.zeros(len(origin))
        return AffineMap(origin, matrix, None, self.cancellation)

    def colouring(self, origin: Floats) -> tuple[RowMap, int]:
        root = self._factor.root if self.rank else np.zeros(len(origin))
        return AffineMap(np.zeros(root.shape[-1]), root, origin), root.shape[-1]

    def forward(
        self, origin: Floats, rotation: str, leading: int | None, power: float = 1.0
    ) -> RowMap:
        if rotation == "cholesky":
            matrix = self._square(self._factor.whitener, self.kept)
        else:
            axes, scale = self._axes_for(rotation, power)
            if rotation.startswith("pca"):
                matrix = self._square(axes.forward / scale, np.arange(self.rank))
            else:
                with threads.algebra(len(scale)):
                    matrix = axes.symmetric(inverse=False) / scale
        return AffineMap(origin, matrix[:leading], None, self.cancellation)

    def backward(
        self, origin: Floats, rotation: str, leading: int | None, power: float = 1.0
    ) -> RowMap:
        if rotation == "cholesky":
            matrix = self._square(self._factor.root.T, self.kept).T
        else:
            axes, scale = self._axes_for(rotation, power)
            if rotation.startswith("pca"):
                matrix = self._square(axes.backward.T * scale, np.arange(self.rank)).T
            else:
                with threads.algebra(len(scale)):
                    matrix = scale[:, None] * axes.symmetric(inverse=True)
        return AffineMap(np.zeros(leading or len(origin)), matrix[:, :leading], origin)

    def axis_variances(self, rotation: str) -> Floats:
        return self._axes_for(rotation, 1.0)[0].deviations ** 2

    def marginal(self, columns: Indices) -> Covariance:
        offset = None if self._offset is None else self._offset[columns]
        matrix = self._matrix[np.ix_(columns, columns)]
        root = None if self._root is None else self._root[columns]
        return Full(matrix, self.rounding[columns], offset, self._accuracy, root=root)

    def given(self, known: Indices, others: Indices, factors: Floats) -> Covariance:
        # Taking the explained part from the root, not from Σ, keeps the digits of a small rest.
        root, kept = self._factor.root, known[self.marginal(known).kept]
        explained = np.linalg.qr(root[kept].T)[0]
        rest = (root[others] - root[others] @ explained @ explained.T) * factors[:, None]
        return Full(
            rest @ rest.T, self.noise[others] * factors, root=None if self._root is None else rest
        )

    def projected(self, matrix: Floats) -> Floats:
        root = matrix @ self._factor.root
        return root @ root.T

    def padded(self, places: Indices, rounding: Floats) -> Covariance:
        matrix = np.zeros((len(rounding), len(rounding)))
        matrix[np.ix_(places, places)] = self.dense()
        return Full(matrix, rounding, independent=places)

    def dense(self) -> Floats:
        if self._offset is None:
            return self._matrix
        return self._matrix + np.outer(self._offset, self._offset)

    def eigenvalues(self) -> Floats:
        return np.pad(self._axes.deviations**2, (0, len(self.variances) - self.rank))

    def eigenvectors(self) -> Floats:
        vectors = self._axes.vectors
        if self.rank == len(vectors):
            return vectors
        return np.column_stack([vectors, np.linalg.qr(vectors, "complete")[0][:, self.rank :]])

    @property
    def noise(self) -> Floats:
        return np.sqrt(self._factor.noise)

    def _square(self, rows: Floats, positions: Indices) -> Floats:
        square = np.zeros((len(self.variances),) * 2)
        square[positions] = rows
        return square

    def _axes_for(self, rotation: str, power: float) -> tuple[Axes, Floats]:
        if rotation.endswith("-cor"):
            return self._correlation_axes.to_power(power), self.deviations
        return self._axes.to_power(power), np.ones(len(self.variances))

    @cached_property
    def _axes(self) -> Axes:
        return self._axes_on(None)

    @cached_property
    def _correlation_axes(self) -> Axes:
        return self._axes_on(self.deviations)

    def _axes_on(self, scale: Floats | None) -> Axes:
        precision = min(float((self.rounding / self.deviations).min()), 1e-7)
        with threads.algebra(len(self.variances)):
            return principal_axes(self._factor, self.dense(), scale, precision)


class FullFamily(Family):
    name, sums, unit_free, shrinks = "full", PairSums, True, True

    def parameters(self, width: int) -> int:
        return width * (width + 1) // 2

    def fit(
        self, second: Floats, rounding: Floats, offset: Floats | None = None, accuracy: float = 0.0
    ) -> Covariance:
        return Full(second, rounding, offset, accuracy)

    def fit_scatter(
        self,
        scatter: Scatter,
        rounding: Floats,
        offset: Floats | None = None,
        accuracy: float = 0.0,
        ridge: float = 0.0,
    ) -> Covariance:
        if scatter.root is None:
            return super().fit_scatter(scatter, rounding, offset, accuracy, ridge)
        added = ridge * np.eye(len(rounding))
        root = np.hstack([scatter.root, np.sqrt(added)]) if ridge else scatter.root
        return Full(scatter.second + added, rounding, offset, root=root)

    def stack(self, means: Floats, seconds: Floats, floor: Floats) -> Stack:
        return FullStack.of(means, seconds, floor)


FULL = FullFamily()
