"""The covariances that a cluster may have: a named family's, or one that the caller fixes."""

from dataclasses import dataclass

import numpy as np

from mahalo import checks
from mahalo.covariance import DIAGONAL, FULL, SPHERICAL, Covariance, Family, Stack
from mahalo.covariance.stack import THINNEST
from mahalo.errors import DataError
from mahalo.model.laws import LOG_TWO_PI
from mahalo.rows.arrays import Floats
from mahalo.rows.types import ArrayLike

# So many rows place a mean and a variance, in any number of columns.
_ENOUGH_ROWS = 10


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


@dataclass(frozen=True)
class Shape:
    """What plain cross-entropy clustering fits. If `pooled`, all clusters share one covariance."""

    family: Family
    pooled: bool = False

    @property
    def name(self) -> str:
        return "pooled" if self.pooled else self.family.name

    def parameters(self, count: int, width: int) -> int:
        """Of so many clusters, with their means and shares."""
        covariances = 1 if self.pooled else count
        return count * (width + 1) - 1 + covariances * self.family.parameters(width)

    def fewest(self, width: int) -> int:
        """The default smallest size. Only a cluster's own correlations need many rows."""
        rows = 2 * (width + 1)
        return rows if self.family is FULL and not self.pooled else min(rows, _ENOUGH_ROWS)

    def fitted(
        self, sizes: Floats, means: Floats, seconds: Floats, thinnest: Floats | float
    ) -> tuple[Stack, Floats]:
        """The Gaussians of clusters with these moments, and each one's n (H× - ln n).

        With sizes that add up to 1, the latter add up to the cost in nats per row.
        """
        used = seconds
        if self.pooled:
            used = np.broadcast_to(np.average(seconds, 0, sizes), seconds.shape).copy()
        stack = self.family.stack(means, used, thinnest + 0 * means[0])
        volumes = stack.log_dets + means.shape[1] * LOG_TWO_PI
        return stack, sizes * ((volumes + stack.mean_squares(seconds)) / 2 - np.log(sizes))


_NAMED = {each.name: each for each in (*map(Shape, (FULL, DIAGONAL, SPHERICAL)), Shape(FULL, True))}


def shape_for(
    family: str,
    covariance: ArrayLike | None,
    radius: float | None,
    eigenvalues: ArrayLike | None,
    width: int,
) -> Shape | None:
    """The shape that the caller's options ask for, or None for Student clusters.

    Categories alone have no shape, and get the default.
    """
    checks.choice(family, ("auto", "low-rank", *_NAMED), "family")
    options = {"covariance": covariance, "radius": radius, "eigenvalues": eigenvalues}
    given = [name for name, value in options.items() if value is not None]
    if len(chosen := given + ["family"] * (family != "auto")) > 1:
        raise DataError(
            f"The {' and the '.join(chosen)} each set the clusters' shape. Pass only one."
        )
    if given and not width:
        raise DataError(f"The {given[0]} is that of numbers, and all the columns are categories.")
    shape = Shape(_fixed(covariance, radius, eigenvalues, width)) if given else _NAMED.get(family)
    if shape:
        shape.family.sums.refuse_too_wide(width)
    return shape if width else None


def _fixed(
    covariance: ArrayLike | None, radius: float | None, eigenvalues: ArrayLike | None, width: int
) -> FixedFamily:
    if radius is not None:
        variance = _positive(radius, "radius", (), "one positive number") ** 2
        return FixedCovariance(variance, SPHERICAL, "fixed radius")
    if eigenvalues is not None:
        values = _positive(eigenvalues, "eigenvalues", (width,), f"{width:,} positive numbers")
        if values.min() < THINNEST * values.max():
            raise DataError(f"The eigenvalues must be within a factor of {1 / THINNEST:g}.")
        return FixedEigenvalues(np.sort(values))
    matrix = checks.mean_and_covariance(np.zeros(width), covariance)[1]
    named = (SPHERICAL, DIAGONAL, FULL)[matrix.ndim]
    second = matrix if matrix.ndim else np.full(width, matrix)
    if named.fit(second, np.zeros(width)).support:
        raise DataError("A fixed covariance must be positive definite, and this one is not.")
    return FixedCovariance(second, named)


def _positive(value: object, what: str, shape: tuple[int, ...], expected: str) -> Floats:
    numbers = checks.finite_array(value, what)
    if numbers.shape != shape or numbers.min() <= 0:
        raise DataError(f"The {what} must be {expected}, not {value!r:.80}.")
    return numbers
