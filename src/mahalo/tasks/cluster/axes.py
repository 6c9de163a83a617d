"""The leading axes of many columns, on which groups show that would drown in all of them."""

from dataclasses import dataclass

import numpy as np

from mahalo.covariance import Covariance
from mahalo.covariance.low_rank import LowRank
from mahalo.fitting.mixtures.profiles import lumpiness
from mahalo.fitting.mixtures.search import noise_edge
from mahalo.linalg.krylov import leading_eigenpairs
from mahalo.rows.arrays import Floats
from mahalo.tasks.cluster.sampled import Sampled

# Two axes let groups show that no axis stands out for. More than the most cost more than they add.
_FEWEST_AXES, _MOST_AXES = 2, 20
# A cluster's correlations take this many rows for each column, and too long beyond the widest.
_ROWS_PER_COLUMN, _NARROW, _WIDE = 5, 16, 64
# An axis with less than this part of the first one's variance is rounding.
_NO_AXIS = 1e-9
# Missing cells are filled from the axes so many times, or their gaps would make axes of their own.
# A score counts as missing where they multiply its variance by more than the most.
_FILLING_ROUNDS, _MOST_INFLATION = 3, 10
# The variance off the axes is at least this part of that along a cluster's thinnest.
_LEAST_REST = 1e-3


def is_wide(count: int, width: int) -> bool:
    """Whether there are too many columns for these rows to show each cluster's correlations."""
    return width > _WIDE or (width > _NARROW and count < _ROWS_PER_COLUMN * width)


@dataclass(frozen=True)
class LeadingAxes:
    """Orthonormal `vectors`, in standardised columns that are multiplied by their `gains`.

    The gains keep a column whose humps lie far apart from being scaled down to one of noise.
    """

    gains: Floats
    vectors: Floats

    @classmethod
    def of(cls, rows: Floats, clusters: int | None) -> "LeadingAxes":
        """There are enough axes to part the `clusters`."""
        (count, width), missing, gains = rows.shape, np.isnan(rows), lumpiness(rows)
        filled = np.nan_to_num(rows) * gains

        def rank(values: Floats, _: Floats) -> int:
            if not len(values):
                return _MOST_AXES
            edge = np.vdot(centred, centred) / width * noise_edge(count, width)
            wanted = max(np.sum(values > edge), _FEWEST_AXES, (clusters or 0) - 1)
            return int(min(wanted, _MOST_AXES, np.sum(values > _NO_AXIS * values[0])))

        def times(vectors: Floats) -> Floats:
            return np.asarray(centred.T @ (centred @ vectors))

        for _ in range(_FILLING_ROUNDS if missing.any() else 1):
            centred = filled - filled.mean(axis=0)
            found = cls(gains, leading_eigenpairs(times, width, rank)[1])
            if missing.any():
                filled[missing] = (np.nan_to_num(found.project(rows)) @ found.vectors.T)[missing]
        return found

    def project(self, points: Floats) -> Floats:
        """By least squares on each row's observed cells. A score that they leave open is NaN."""
        seen, vectors, rank = ~np.isnan(points), self.vectors, self.vectors.shape[1]
        scores = np.asfortranarray(np.nan_to_num(points) @ (vectors * self.gains[:, None]))
        if len(rows := np.flatnonzero(~seen.all(axis=1))):
            products = seen[rows] @ (vectors[:, :, None] * vectors[:, None]).reshape(-1, rank**2)
            inverses = np.linalg.inv(products.reshape(-1, rank, rank) + _NO_AXIS * np.eye(rank))
            known = inverses.diagonal(axis1=1, axis2=2) < _MOST_INFLATION
            scores[rows] = np.where(known, np.einsum("nij,nj->ni", inverses, scores[rows]), np.nan)
        return scores

    def lifted(
        self, sampled: Sampled, matrices: Floats, pulls: Floats
    ) -> tuple[Floats, list[Covariance]]:
        """The means and covariances of all columns, from the clusters' `matrices` on the axes.

        Off the axes, all have the variance that the rows show there about their clusters' means.
        """
        points, (width, rank) = sampled.points, self.vectors.shape
        means = pulls @ np.nan_to_num(points) / (pulls @ ~np.isnan(points) + 1e-200)
        steps = np.nan_to_num(points - means[pulls.argmax(axis=0)]) * self.gains
        steps -= steps @ self.vectors @ self.vectors.T
        lengths, turns = np.linalg.eigh(matrices)
        rest = np.average((steps**2).sum(axis=1), weights=pulls.sum(axis=0)) / max(width - rank, 1)
        rest = max(rest / np.mean(~np.isnan(points)), _LEAST_REST * np.median(lengths[:, 0]))
        loadings = self.vectors @ turns * np.sqrt(np.maximum(lengths - rest, 0))[:, None]
        scale, back = sampled.scale / self.gains, sampled.kept.argsort()
        remainder, loadings = rest * scale[back] ** 2, (scale[:, None] * loadings)[:, back]
        return means, [LowRank(remainder, each, 0 * remainder) for each in loadings]
