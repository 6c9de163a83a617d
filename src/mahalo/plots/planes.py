"""Flat views of many columns, and the outline of a Gaussian in one."""

from dataclasses import dataclass

import numpy as np

from mahalo.model.discriminants import discriminant_axes, within_groups
from mahalo.model.gaussian import Gaussian
from mahalo.model.mixture import Mixture
from mahalo.plots.canvas import percent
from mahalo.plots.cloud import Cloud
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, Floats

_MOST_DISCRIMINATED = 1000


@dataclass(frozen=True)
class Plane:
    """The view `matrix @ (row - origin)`, or with no matrix the columns as they are."""

    names: list[str]
    origin: Floats | float = 0.0
    matrix: Floats | None = None

    @classmethod
    def principal(cls, cloud: Cloud) -> "Plane":
        """The two directions of most spread, once each column is divided by its deviation."""
        _, lengths, axes = np.linalg.svd(cloud.standardised, full_matrices=False)
        matrix, shares = np.zeros((2, len(cloud.chosen))), np.zeros(2)
        matrix[: len(axes)] = _signed(axes[:2]) / cloud.deviations
        shares[: len(axes)] = lengths[:2] ** 2 / (np.sum(lengths**2) or 1)
        matrix[shares < 1e-14] = 0  # Rounding errors are no direction.
        names = [f"principal axis {i + 1} ({percent(shares[i])} of spread)" for i in range(2)]
        return cls(names, cloud.values.mean(axis=0), matrix)

    @classmethod
    def separating(cls, cloud: Cloud, mixture: Mixture) -> "Plane":
        """The first two discriminant axes, of a mixture of the cloud's columns."""
        if len(mixture.labels) < 2 or len(cloud.chosen) > _MOST_DISCRIMINATED:
            return cls.principal(cloud)
        centres, within = within_groups(mixture._components, mixture._members)
        if within.rank < 2:
            return cls.principal(cloud)
        origin, axes = discriminant_axes(centres, mixture.shares, within)
        names = ["discriminant axis 1", "discriminant axis 2"]
        if np.count_nonzero(axes.any(axis=1)) >= 2:
            return cls(names, origin, axes[:2])
        # Centres on a line give one axis. The next is where the groups' spreads differ most.
        whitening = within.whiten(np.eye(len(origin))).T
        first = within.whiten(axes[0] @ within.dense())
        others = np.linalg.svd(first[None])[2][1:] @ whitening
        apart = np.zeros((len(others), len(others)))
        for share, part in zip(mixture.shares, mixture.gaussians, strict=True):
            excess = part._covariance.projected(others) - np.eye(len(others))
            apart += share * excess @ excess
        second = _signed(np.linalg.eigh(apart)[1].T[-1:] @ others)
        return cls([names[0], "axis of most unequal spread"], origin, np.vstack([axes[0], second]))

    def rows(self, values: Floats) -> Floats:
        if self.matrix is None:
            return values
        return (values - self.origin) @ self.matrix.T

    def table(self, table: Table) -> Table:
        """Any number of rows in this plane, a block at a time."""

        def fill(block: Table, out: Floats) -> None:
            out[...] = self.rows(block.to_host())

        on_host = table if table.xp is np else Table(table.to_host())
        return Table(on_host.fill(fill, 2, DOUBLE), start=table.start)

    def gaussian(self, gaussian: Gaussian) -> Gaussian:
        """The Gaussian of the rows as they are seen here."""
        if self.matrix is None:
            return gaussian
        return Gaussian(self.rows(gaussian.mean), gaussian._covariance.projected(self.matrix))


def _signed(axes: Floats) -> Floats:
    largest = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return np.asarray(axes * np.sign(largest)[:, None])


def placed(gaussian: Gaussian, directions: Floats) -> Floats:
    """Where points of the standard Gaussian's space land. Lost dimensions are flattened."""
    points = gaussian.mean + gaussian._covariance.colour(directions[..., : gaussian.rank])
    return gaussian._warps.undo(points) if gaussian._warps else points


def outline(gaussian: Gaussian, radius: float) -> Floats:
    """The ellipse at this distance in two columns: a segment at rank 1, and a point at 0."""
    angles = np.linspace(0, 2 * np.pi, 121)
    circle = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    points = placed(gaussian, circle)
    if gaussian.rank == 2:
        return points
    along = points[:, np.ptp(points, axis=0).argmax()]
    return points[[along.argmin(), along.argmax()]]
