"""Trial clusters with many correlated columns, where each costs enough to be worth remembering."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from mahalo.covariance import Stack
from mahalo.methods.cluster.points import Clusters, Points
from mahalo.moments.accumulation import accumulate
from mahalo.moments.sums import PairSums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask
from mahalo.rows.kernels.maps import AffineMap

R = TypeVar("R")

# Beyond this many columns, a table of all their products is larger than it is worth.
WIDEST_PRODUCTS = 24
_REMEMBERED_CELLS = 3 << 22


class WidePoints(Points):
    """Works a cluster at a time. Most trials share most of their clusters with another."""

    @property
    def breadth(self) -> float:
        return WIDEST_PRODUCTS / len(self.floor)

    def describe(self, members: Mask) -> Clusters:
        each = [self._recall(self._described, rows.tobytes(), self._one, rows) for rows in members]
        shares, means, spreads, fits, costs = zip(*each, strict=True)
        join = np.concatenate
        joined = Stack.joined(fits)
        return Clusters(join(shares), join(means), join(spreads), joined, join(costs))

    def scores(self, clusters: Clusters) -> Floats:
        fits = clusters.fits
        squares = [
            self._recall(
                self._measured, mean.tobytes() + volume.tobytes(), self._squares, mean, whitener
            )
            for mean, volume, whitener in zip(
                clusters.means, fits.log_dets, fits.whiteners, strict=True
            )
        ]
        constants = np.log(clusters.shares) - fits.log_dets / 2
        return np.asarray(constants[:, None] - np.array(squares) / 2)

    def _one(self, rows: Mask) -> Clusters:
        sums = accumulate(PairSums, self._table.take(rows)).complete
        return self.priced(np.array([sums.count]), sums.mean[None], sums.second[None])

    def _squares(self, mean: Floats, whitener: Floats) -> Floats:
        return np.asarray(self._table.fill(AffineMap(mean, whitener).squared_norms))

    @cached_property
    def _table(self) -> Table:
        return Table(self.values, weights=self.shares)

    @cached_property
    def _described(self) -> dict[bytes, Clusters]:
        return {}

    @cached_property
    def _measured(self) -> dict[bytes, Floats]:
        return {}

    def _recall(
        self, known: dict[bytes, R], key: bytes, make: Callable[..., R], *given: object
    ) -> R:
        """Keep the latest results, in bounded memory."""
        result = known[key] = known.pop(key) if key in known else make(*given)
        if len(known) * (3 * self.width**2 + self.count) > _REMEMBERED_CELLS:
            del known[next(iter(known))]
        return result
