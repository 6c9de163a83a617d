"""The leading axes of many columns, on which groups show that would drown in all of them."""

import math
from dataclasses import dataclass

import numpy as np

from mahalo.covariance import Covariance
from mahalo.covariance.low_rank import LowRank
from mahalo.rows.arrays import Floats
from mahalo.tasks.cluster.points import Scaling

_FEWEST_AXES, _MOST_AXES = 2, 20
_NARROW, _WIDE, _ROWS_PER_COLUMN = 16, 64, 5


def is_wide(count: int, width: int) -> bool:
    """Whether there are too many columns for these rows to show each cluster's correlations."""
    return width > _WIDE or (width > _NARROW and count < _ROWS_PER_COLUMN * width)


@dataclass(frozen=True)
class LeadingAxes:
    """Orthonormal `vectors`, in columns that are divided by `scale`."""

    scaling: Scaling
    scale: Floats
    vectors: Floats

    @classmethod
    def of(
        cls, values: Floats, weights: Floats, precision: Floats, wanted: int | None
    ) -> "LeadingAxes":
        scaling = Scaling.of(values, weights, precision, True)
        count, width = values.shape
        spreads = scaling.spreads()
        closed = scaling.closed / spreads
        if width > count:
            variances, vectors = np.linalg.eigh(closed @ closed.T)
            vectors = closed.T @ vectors[:, -_MOST_AXES:]
            vectors /= np.linalg.norm(vectors, axis=0) + 1e-300
        else:
            variances, vectors = np.linalg.eigh(closed.T @ closed)
        # Noise alone gives eigenvalues up to this edge (Marchenko and Pastur).
        edge = variances.sum() / width * (1 + math.sqrt(width / count)) ** 2
        rank = min(max(np.sum(variances > edge), _FEWEST_AXES, (wanted or 0) - 1), _MOST_AXES)
        rank = min(rank, np.sum(variances > 1e-9 * variances[-1]))
        return cls(scaling, scaling.scale * spreads, vectors[:, : -rank - 1 : -1])

    def project(self, values: Floats) -> Floats:
        return np.asarray((values - self.scaling.origin) @ (self.vectors / self.scale[:, None]))

    def lifted(
        self, matrices: Floats, rows: Floats, means: Floats, pulls: Floats, sizes: Floats
    ) -> list[Covariance]:
        """Covariances of all columns, from the clusters' `matrices` on the axes. Off the axes, all
        have the variance that the `rows` show there about their clusters' `means`."""
        steps = (rows - means[(pulls * sizes[:, None]).argmax(axis=0)]) / self.scale
        steps -= steps @ self.vectors @ self.vectors.T
        width, rank = self.vectors.shape
        lengths, turns = np.linalg.eigh(matrices)
        rest = sizes @ pulls @ (steps**2).sum(axis=1) / sizes.sum() / max(width - rank, 1)
        rest = max(rest, 1e-3 * np.median(lengths[:, 0]))
        loadings = self.vectors @ turns * np.sqrt(np.maximum(lengths - rest, 0))[:, None]
        remainder = rest * self.scale**2
        return [LowRank(remainder, self.scale[:, None] * each, 0 * remainder) for each in loadings]
