"""Any covariance."""

from functools import cached_property
from typing import Any

import numpy as np

from mahalo.model.axes import Axes, principal_axes
from mahalo.model.factor import factorise
from mahalo.model.shapes.base import Rotated, Shape
from mahalo.model.support import Support
from mahalo.rows import parallel
from mahalo.rows.arrays import Floats, Indices


class Full(Shape):
    """Σ = spread + offset offsetᵀ. `independent` imposes the columns that `spread` keeps."""

    family = "full"
    needs_covariances = True

    def __init__(
        self,
        spread: Floats,
        rounding: Floats,
        offset: Floats | None = None,
        accuracy: float = 0.0,
        independent: Indices | None = None,
    ) -> None:
        self.spread, self.rounding, self.offset = spread, rounding, offset
        self.accuracy = float(accuracy)
        self.variances = np.maximum(spread.diagonal(), 0.0)
        with parallel.algebra(len(spread)):
            self.factor = factorise(spread, rounding, self.accuracy, independent)
            self.independent = self.factor.kept
            if offset is not None:
                self.factor = self.factor.about(offset)
                self.variances = self.variances + offset**2
            self.kept, self.root = self.factor.kept, self.factor.root
            self.whitener = self.factor.whitener
            self.cancellation = float((self.whitener**2 @ self.variances).max(initial=1.0)) ** 0.5

    @classmethod
    def best(
        cls, spread: Floats, rounding: Floats, offset: Floats | None = None, accuracy: float = 0.0
    ) -> Shape:
        return cls(spread, rounding, offset, accuracy)

    @staticmethod
    def parameters(width: int) -> int:
        return width * (width + 1) // 2

    @cached_property
    def log_det(self) -> float:
        total = 2 * np.log(self.root[self.kept, np.arange(self.rank)]).sum()
        if self.rank < len(self.root):
            # The support is tilted against the kept columns, which stretches its volume.
            slopes = self.root[self.factor.lost] @ self.whitener
            total += np.log1p(np.linalg.svd(slopes, compute_uv=False) ** 2).sum()
        return float(total)

    @cached_property
    def support(self) -> Support | None:
        if self.rank == len(self.root):
            return None
        matrix, slack = self.factor.constraints()
        constant = not self.root[self.factor.lost].any()
        return Support(
            self.factor.lost, slack, np.sqrt(self.variances), None if constant else matrix
        )

    def dense(self) -> Floats:
        if self.offset is None:
            return self.spread
        return self.spread + np.outer(self.offset, self.offset)

    def eigenvalues(self) -> Floats:
        return np.pad(self._axes.deviations**2, (0, len(self.root) - self.rank))

    def eigenvectors(self) -> Floats:
        vectors = self._axes.vectors
        if self.rank == len(vectors):
            return vectors
        return np.column_stack([vectors, np.linalg.qr(vectors, "complete")[0][:, self.rank :]])

    def forward(self, rotation: str) -> Rotated:
        if rotation == "cholesky":
            return Rotated(self._padded(self.whitener, self.kept))
        axes, scale = self._axes_for(rotation)
        if rotation.startswith("pca"):
            return Rotated(self._padded(axes.forward / scale, np.arange(self.rank)))
        with parallel.algebra(len(scale)):
            return Rotated(axes.symmetric(inverse=False) / scale)

    def backward(self, rotation: str) -> Rotated:
        if rotation == "cholesky":
            return Rotated(self._padded(self.root.T, self.kept).T)
        axes, scale = self._axes_for(rotation)
        if rotation.startswith("pca"):
            return Rotated(self._padded(axes.backward.T * scale, np.arange(self.rank)).T)
        with parallel.algebra(len(scale)):
            return Rotated(scale[:, None] * axes.symmetric(inverse=True))

    def marginal(self, columns: Indices) -> Shape:
        offset = None if self.offset is None else self.offset[columns]
        spread = self.spread[np.ix_(columns, columns)]
        return Full(spread, self.rounding[columns], offset, self.accuracy)

    def mean_square(self, spread: Floats) -> float:
        return float(np.vdot(self.whitener @ spread, self.whitener))

    def arrays(self) -> dict[str, Any]:
        names = ("spread", "rounding", "offset", "accuracy", "independent")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def _padded(self, rows: Floats, positions: Indices) -> Floats:
        square = np.zeros((len(self.root),) * 2)
        square[positions] = rows
        return square

    def _axes_for(self, rotation: str) -> tuple[Axes, Floats]:
        if rotation.endswith("-cor"):
            return self._correlation_axes, self._deviations
        return self._axes, np.ones(len(self.root))

    @cached_property
    def _deviations(self) -> Floats:
        return np.sqrt(np.where(self.variances > 0, self.variances, 1.0))

    @cached_property
    def _axes(self) -> Axes:
        return self._axes_on(None)

    @cached_property
    def _correlation_axes(self) -> Axes:
        return self._axes_on(self._deviations)

    def _axes_on(self, scale: Floats | None) -> Axes:
        precision = min(float((self.rounding / self._deviations).min()), 1e-7)
        with parallel.algebra(len(self.root)):
            return principal_axes(self.factor, self.dense(), scale, precision)
