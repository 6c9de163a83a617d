"""The covariances that a cluster may have: a named family's, or one that the caller fixes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from mahalo import checks
from mahalo.covariance import DIAGONAL, FAMILIES, FULL, SPHERICAL, Covariance, Family, Stack
from mahalo.covariance.stack import THINNEST
from mahalo.errors import DataError
from mahalo.rows.arrays import Floats


class FixedFamily(Family):
    """Its covariances have the shape of a `named` family, and are never too thin to factor."""

    named: Family

    def fit(
        self, second: Floats, rounding: Floats, offset: Floats | None = None, accuracy: float = 0.0
    ) -> Covariance:
        return self.named.fit(second, rounding)


@dataclass
class FixedCovariance(FixedFamily):
    second: Floats
    named: Family
    name: str = "fixed covariance"

    def __post_init__(self) -> None:
        self.sums = self.named.sums

    def parameters(self, width: int) -> int:
        return 0

    def stack(self, means: Floats, seconds: Floats, floor: Floats) -> Stack:
        return self.named.stack(means, np.broadcast_to(self.second, seconds.shape), 0 * floor)


@dataclass
class FixedEigenvalues(FixedFamily):
    """The best axes are the rows' own, with both sets of eigenvalues sorted alike."""

    ascending: Floats
    name, named, sums = "fixed eigenvalues", FULL, FULL.sums

    def parameters(self, width: int) -> int:
        repeats = np.unique(self.ascending, return_counts=True)[1]
        return int(width**2 - repeats @ repeats) // 2

    def stack(self, means: Floats, seconds: Floats, floor: Floats) -> Stack:
        axes = np.linalg.eigh(seconds)[1]
        return FULL.stack(means, axes * self.ascending @ axes.mT, 0 * floor)


def families_for(
    family: str,
    covariance: ArrayLike | None,
    radius: float | None,
    eigenvalues: ArrayLike | None,
    width: int,
) -> list[Family]:
    """The families that the caller's options leave to choose from, simplest first."""
    checks.choice(family, ("auto", *FAMILIES), "family")
    options = {"covariance": covariance, "radius": radius, "eigenvalues": eigenvalues}
    given = [name for name, value in options.items() if value is not None]
    if len(chosen := given + ["family"] * (family != "auto")) > 1:
        raise DataError(
            f"The {' and the '.join(chosen)} each set the clusters' shape. Pass only one."
        )
    if not given:
        return [DIAGONAL, FULL] if family == "auto" else [FAMILIES[family]]
    if radius is not None:
        variance = _positive(radius, "radius", (), "one positive number") ** 2
        return [FixedCovariance(variance, SPHERICAL, "fixed radius")]
    if eigenvalues is not None:
        values = _positive(eigenvalues, "eigenvalues", (width,), f"{width:,} positive numbers")
        if values.min() < THINNEST * values.max():
            raise DataError(f"The eigenvalues must be within a factor of {1 / THINNEST:g}.")
        return [FixedEigenvalues(np.sort(values))]
    matrix = checks.mean_and_covariance(np.zeros(width), covariance)[1]
    named = (SPHERICAL, DIAGONAL, FULL)[matrix.ndim]
    second = matrix if matrix.ndim else np.full(width, matrix)
    if named.fit(second, np.zeros(width)).support:
        raise DataError("A fixed covariance must be positive definite, and this one is not.")
    return [FixedCovariance(second, named)]


def _positive(value: object, what: str, shape: tuple[int, ...], expected: str) -> Floats:
    numbers = checks.finite_array(value, what)
    if numbers.shape != shape or numbers.min() <= 0:
        raise DataError(f"The {what} must be {expected}, not {value!r:.80}.")
    return numbers
