"""Give up a component, exactly, as soon as it cannot be a row's likeliest.

With a triangular whitening, D² is a sum whose first terms are much the cheapest: a quarter of them
take a sixteenth of the work. The sum only grows, so those terms bound the component's score.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mahalo.covariance import Full
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask
from mahalo.rows.kernels.maps import AffineMap, LinearMap

# With fewer columns, gathering the rows that remain costs what is saved.
_NARROWEST = 96
_PARTS = (8, 4, 2)
# The screen is used if it is expected to leave no more than this part of the work.
_MOST_WORK = 0.8
# A new row's D² from its own class, over the rank. Chance and the estimate's error raise it.
_OWN = (1.0, 1.2, 1.4)


@dataclass(frozen=True)
class ComponentScreen:
    """A component's score is its `slopes` × D² + `intercepts`, and falls as D² grows.

    Its `heads` give the first terms of D², from the leading `width` columns.
    """

    heads: list[LinearMap]
    wholes: list[LinearMap]
    width: int
    slopes: Floats
    intercepts: Floats

    @classmethod
    def of(
        cls, gaussians: Sequence[Gaussian], slopes: Floats, intercepts: Floats
    ) -> "ComponentScreen | None":
        """None if the components lie too close together for the first terms to rule any out."""
        shapes, rank = [gaussian._covariance for gaussian in gaussians], gaussians[0].rank
        if rank < _NARROWEST or not all(isinstance(shape, Full) for shape in shapes):
            return None
        means = np.array([gaussian.mean for gaussian in gaussians])
        gaps = np.array([shape.whiten(means - m) for shape, m in zip(shapes, means, strict=True)])

        def work(terms: int) -> float:
            # For typical rows of each component, which add about 1 to D² with each term.
            bounds = slopes * (terms + (gaps[..., :terms] ** 2).sum(axis=2)) + intercepts
            rivals = [bounds >= (slopes * own * rank + intercepts).T for own in _OWN]
            return float((terms / rank) ** 2 + np.mean(rivals))

        terms = min((rank // part for part in _PARTS), key=work)
        if work(terms) > _MOST_WORK:
            return None
        wholes = [gaussian._scorer.whitening for gaussian in gaussians]
        matrices = [whole.dense()[:terms] for whole in wholes]
        width = max(int(np.flatnonzero(matrix.any(axis=0))[-1]) + 1 for matrix in matrices)
        heads: list[LinearMap] = [
            AffineMap(mean[:width], matrix[:, :width].copy(), None, shape.cancellation)
            for mean, matrix, shape in zip(means, matrices, shapes, strict=True)
        ]
        return cls(heads, wholes, width, slopes, intercepts)

    def scores(self, block: Table) -> Floats | None:
        """For host rows: the best score of each, and for other components some lower one.

        None if a row is incomplete or overflows.
        """
        scores = np.empty((len(self.heads), block.count))
        leading = Table(np.asarray(block.values)[:, : self.width])
        for head, out in zip(self.heads, scores, strict=True):
            if not head.squared_norms(leading, out):
                return None
        scores = scores * self.slopes + self.intercepts
        favourites = np.arange(len(scores))[:, None] == scores.argmax(axis=0)
        if not self._finish(block, scores, favourites):
            return None
        rivals = (scores >= scores.T[favourites.T]) & ~favourites
        return scores if self._finish(block, scores, rivals) else None

    def _finish(self, block: Table, scores: Floats, chosen: Mask) -> bool:
        """Replace the `chosen` bounds by true scores. Return whether those are finite."""
        for index, rows in enumerate(map(np.flatnonzero, chosen)):
            squared = np.empty(len(rows))
            if len(rows) and not self.wholes[index].squared_norms(block.take(rows), squared):
                return False
            scores[index, rows] = squared * self.slopes[index] + self.intercepts[index]
        return True
