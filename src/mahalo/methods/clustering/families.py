"""The covariances that a cluster may have, fitted to many clusters at once.

A batch of spreads has the shape (k, d, d) or, for a family with no correlations, (k, d).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mahalo.errors import DataError
from mahalo.model import checks
from mahalo.model.scoring import LOG_TWO_PI
from mahalo.model.shapes import Diagonal, Full, Shape, Spherical
from mahalo.model.triangles import invert_lower
from mahalo.rows.arrays import Floats

# No direction is thinner than this part of the columns' variances, so that all can be factored.
_THINNEST = 1e-12


class Fits(NamedTuple):
    """For each cluster: its whitener, Σ⁻¹, ln det 2πΣ, and its rows' cross-entropy."""

    whiteners: Floats
    precisions: Floats
    log_volumes: Floats
    entropies: Floats


class Family(ABC):
    """`unit_free` says that rescaling a column only rescales the clusters.

    `judge` is the shape whose fit to all rows tells which columns to leave out, if any.
    """

    name: str
    shape: type[Shape]
    judge: type[Shape] | None = None
    unit_free = False

    @abstractmethod
    def covariances(self, spreads: Floats, floor: Floats) -> Floats:
        """The cheapest Σ for each spread. One that is estimated is at least diag(floor)."""

    def parameters(self, width: int) -> int:
        return self.shape.parameters(width)

    @property
    def cross(self) -> bool:
        return self.shape.needs_covariances

    def fit(self, spreads: Floats, floor: Floats) -> Fits:
        covariances = self.covariances(spreads, floor)
        if self.cross:
            roots = np.linalg.cholesky(covariances)
            whiteners = invert_lower(roots)
            precisions, logs = whiteners.mT @ whiteners, 2 * np.log(diagonals(roots))
        else:
            whiteners, precisions, logs = covariances**-0.5, 1 / covariances, np.log(covariances)
        volumes = logs.sum(axis=1) + len(floor) * LOG_TWO_PI
        # tr Σ⁻¹S, in a form that does not cancel where Σ is S and nearly singular.
        excess = (precisions * (spreads - covariances)).reshape(len(spreads), -1).sum(axis=1)
        return Fits(whiteners, precisions, volumes, (volumes + len(floor) + excess) / 2)


class FreeFull(Family):
    name, shape, judge, unit_free = "full", Full, Full, True

    def covariances(self, spreads: Floats, floor: Floats) -> Floats:
        floors = np.maximum(floor, _THINNEST * diagonals(spreads))
        lowest = floors[:, :, None] * np.eye(len(floor))
        try:
            np.linalg.cholesky(spreads - lowest)
        except np.linalg.LinAlgError:
            return _raised(spreads, lowest)
        return spreads


class FreeDiagonal(Family):
    name, shape, judge, unit_free = "diagonal", Diagonal, Diagonal, True

    def covariances(self, spreads: Floats, floor: Floats) -> Floats:
        return np.maximum(spreads, floor)


class FreeSpherical(Family):
    name, shape, judge = "spherical", Spherical, Diagonal

    def covariances(self, spreads: Floats, floor: Floats) -> Floats:
        variances = np.maximum(spreads.mean(axis=1, keepdims=True), floor.mean())
        return np.repeat(variances, len(floor), axis=1)


@dataclass
class FixedCovariance(Family):
    matrix: Floats
    shape: type[Shape]
    name: str = "fixed covariance"

    def covariances(self, spreads: Floats, floor: Floats) -> Floats:
        return np.broadcast_to(self.matrix, spreads.shape)

    def parameters(self, width: int) -> int:
        return 0


@dataclass
class FixedEigenvalues(Family):
    """The best axes are the spread's own, with both sets of eigenvalues sorted alike."""

    ascending: Floats
    name, shape = "fixed eigenvalues", Full

    def covariances(self, spreads: Floats, floor: Floats) -> Floats:
        axes = np.linalg.eigh(spreads)[1]
        return np.asarray(axes * self.ascending @ axes.mT)

    def parameters(self, width: int) -> int:
        repeats = np.unique(self.ascending, return_counts=True)[1]
        return int(width**2 - repeats @ repeats) // 2


_NAMED: dict[str, list[Family]] = {
    "auto": [FreeDiagonal(), FreeFull()],
    **{kind.name: [kind()] for kind in (FreeFull, FreeDiagonal, FreeSpherical)},
}


def families_for(
    family: str, covariance: Any, radius: Any, eigenvalues: Any, width: int
) -> list[Family]:
    """The families that the caller's options leave to choose from, simplest first."""
    checks.choice(family, _NAMED, "family")
    options = {"covariance": covariance, "radius": radius, "eigenvalues": eigenvalues}
    given = [name for name, value in options.items() if value is not None]
    if len(chosen := given + [f"family={family!r}"] * (family != "auto")) > 1:
        raise DataError(f"{' and '.join(chosen)} each set the clusters' shape. Pass only one.")
    if not given:
        return _NAMED[family]
    if radius is not None:
        variance = _positive(radius, "radius", (), "one positive number") ** 2
        return [FixedCovariance(variance, Spherical, "fixed radius")]
    if eigenvalues is not None:
        values = _positive(eigenvalues, "eigenvalues", (width,), f"{width:,} positive numbers")
        if values.min() < _THINNEST * values.max():
            raise DataError(f"The eigenvalues must be within a factor of {1 / _THINNEST:g}.")
        return [FixedEigenvalues(np.sort(values))]
    matrix = checks.mean_and_spread(np.zeros(width), covariance)[1]
    shape = (Spherical, Diagonal, Full)[matrix.ndim]
    spread = matrix if matrix.ndim else np.full(width, matrix)
    if shape.best(spread, np.zeros(width)).rank < width:
        raise DataError("A fixed covariance must be positive definite, and this one is not.")
    return [FixedCovariance(spread, shape)]


def diagonals(spreads: Floats) -> Floats:
    return spreads.diagonal(axis1=1, axis2=2) if spreads.ndim == 3 else spreads


def _raised(spreads: Floats, lowest: Floats) -> Floats:
    """Raise each eigenvalue β to 1, in units where the floor is 1.

    They are found through 1 / (β + 1), as the small ones would drown beside the large.
    """
    padded = spreads + lowest
    deviations, units = np.sqrt(diagonals(padded)), np.sqrt(diagonals(lowest))
    ratios = units / deviations
    inverses = np.linalg.inv(padded / deviations[:, :, None] / deviations[:, None])
    inverses *= ratios[:, :, None] * ratios[:, None]
    thin = np.abs(inverses).sum(axis=2).max(axis=1) > 0.5
    values, axes = np.linalg.eigh(inverses[thin])
    axes *= units[thin, :, None] * np.sqrt(2 - 1 / np.maximum(values, 0.5))[:, None]
    raised = spreads.copy()
    raised[thin] += axes @ axes.mT
    return raised


def _positive(value: Any, what: str, shape: tuple[int, ...], expected: str) -> Floats:
    numbers = checks.finite_array(value, what)
    if numbers.shape != shape or numbers.min() <= 0:
        raise DataError(f"The {what} must be {expected}, not {value!r:.80}.")
    return numbers
