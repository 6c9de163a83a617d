"""Principal axes from a triangular factor, accurate however unequal the columns' scales are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mahalo.linalg.factor import Factor
from mahalo.rows.arrays import EPSILON, Floats

# Up to this width the safer decomposition costs nothing worth saving.
_ALWAYS_SVD = 32
_WHITE = 1e-12
# An ordinary SVD finds a singular value only to EPSILON times the largest.
_MOST_SVD_RATIO = 1e5
_NO_SIGN = 1e-8
_MOST_EXCESS, _LONG = 10.0, 1e4


@dataclass(frozen=True, eq=False)
class Axes:
    """Σ = vectors @ diag(deviations²) @ vectors.T, and the maps to and from those coordinates.

    `vectors` and `backward` are d × rank; `forward` is rank × d. `maps` holds those two where
    the axes are too inexact to give them.
    """

    vectors: Floats
    deviations: Floats
    maps: tuple[Floats, Floats] | None = None

    @property
    def forward(self) -> Floats:
        return self.maps[0] if self.maps else (self.vectors / self.deviations).T

    @property
    def backward(self) -> Floats:
        return self.maps[1] if self.maps else self.vectors * self.deviations

    def to_power(self, power: float) -> "Axes":
        """The axes of Σ to this power."""
        if power == 1:
            return self
        gains = self.deviations ** (1 - power)
        maps = self.maps and (self.maps[0] * gains[:, None], self.maps[1] / gains)
        return Axes(self.vectors, self.deviations**power, maps)

    def symmetric(self, inverse: bool) -> Floats:
        """Σ^(-1/2), or its `inverse`."""
        if self.maps:
            return self.backward @ self.vectors.T if inverse else self.vectors @ self.forward
        # A matrix times its own transpose takes half as long.
        half = self.vectors * self.deviations ** (0.5 if inverse else -0.5)
        return half @ half.T


def principal_axes(
    factor: Factor, covariance: Floats, scale: Floats | None, precision: float
) -> Axes:
    """The axes, longest first, with columns divided by `scale`, for data of this precision."""
    root, whitener = factor.root, factor.whitener
    if scale is not None:
        root, whitener = root / scale[:, None], whitener * scale
        covariance = covariance / scale / scale[:, None]
    width, rank = root.shape
    sizes = np.einsum("ij,ij->i", root, root)
    tolerance = max(_WHITE, precision / 10)
    if width == rank and (quick := _eigen(sizes, lambda: covariance, tolerance)):
        return Axes(quick[0] * _signs(quick[0]), quick[1])
    # Any rotation of the whitener is white, so no error in the SVD can spoil that.
    vectors = np.zeros_like(root)
    vectors[sizes > 0], deviations, rotation = _graded_svd(root[sizes > 0], tolerance)
    signs = _signs(vectors)
    rotation = rotation * signs
    vectors, forward = vectors * signs, rotation.T @ whitener
    # Where a tiny column's huge weights should cancel, their rounding is left. That would blow up
    # any noise in the column, so a long axis then takes its own vector, which is exact enough.
    polluted = np.abs(forward).max(axis=1) * deviations > _MOST_EXCESS
    direct = polluted & (deviations * _LONG > deviations.max(initial=0))
    forward[direct] = (vectors[:, direct] / deviations[direct]).T
    return Axes(vectors, deviations, (forward, root @ rotation))


def _eigen(
    variances: Floats, covariance: Callable[[], Floats], tolerance: float
) -> tuple[Floats, Floats] | None:
    """Axes and deviations by the quickest way, where that is white to within the tolerance."""
    allowed = tolerance / EPSILON
    if len(variances) <= _ALWAYS_SVD or variances.max() >= allowed * variances.min():
        return None
    values, vectors = np.linalg.eigh(covariance())
    return (vectors[:, ::-1], np.sqrt(values[::-1])) if values[-1] < allowed * values[0] else None


def _graded_svd(matrix: Floats, tolerance: float) -> tuple[Floats, Floats, Floats]:
    """Take large and small rows by themselves: they interact only by their ratio squared.

    Embeddings often have a few dead columns, for which Jacobi's method would take all as slowly.
    """
    sizes = np.einsum("ij,ij->i", matrix, matrix)
    ordered, rank = np.sort(sizes), matrix.shape[1]
    gaps = np.flatnonzero(ordered[:-1] < tolerance * ordered[1:])
    if rank <= _ALWAYS_SVD or not len(gaps):
        return _svd(matrix)
    is_large = sizes > ordered[gaps[-1]]
    large, small = matrix[is_large], matrix[~is_large]
    if len(large) >= rank:
        return _svd(matrix)
    if quick := _eigen(sizes[is_large], lambda: large @ large.T, tolerance):
        left, values, right = *quick, large.T @ (quick[0] / quick[1])
    else:
        right, values, left = _svd(large.T)
    if sizes[~is_large].sum() > tolerance * values[-1] ** 2:
        return _svd(matrix)
    rest = np.random.default_rng(0).normal(size=(rank, rank - len(large)))
    for _ in range(2):
        rest = np.linalg.qr(rest - right @ (right.T @ rest))[0]
    small_left, small_values, small_right = _graded_svd(small @ rest, tolerance)
    tilt = small @ right / values
    vectors = np.empty_like(matrix)
    vectors[is_large] = np.hstack([left, -left @ (tilt.T @ small_left)])
    vectors[~is_large] = np.hstack([tilt, small_left])
    return vectors, np.append(values, small_values), np.hstack([right, rest @ small_right])


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """Of a matrix with no fewer rows than columns."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    if not len(values) or values[0] <= _MOST_SVD_RATIO * values[-1]:
        return left, values, right.T
    from scipy.linalg.lapack import dgejsv

    # Jacobi's method with full pivoting finds every singular value to its own precision.
    values, left, right, scaling, _, _ = dgejsv(matrix, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
    return left, values * (scaling[0] / scaling[1]), right


def _signs(vectors: Floats) -> Floats:
    """Axis i points along column i or, if square to it, along the first column that it meets."""
    own = vectors.diagonal()
    if (np.abs(own) <= _NO_SIGN).any():
        first = vectors[(np.abs(vectors) > _NO_SIGN).argmax(axis=0), np.arange(len(own))]
        own = np.where(np.abs(own) > _NO_SIGN, own, first)
    return np.sign(own)
