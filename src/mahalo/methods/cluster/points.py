"""Summarise and score many trial clusters on the same few rows, by two matrix products."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.covariance import Family, Stack
from mahalo.covariance.stack import diagonals
from mahalo.methods.cluster.pool import Pool
from mahalo.model.laws import LOG_TWO_PI
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Indices, Mask

# What subtracting the squared mean may lose, as a part of the second moment.
_CANCELLATION = 1e-14


class Clusters(NamedTuple):
    """A batch of clusters. `costs` are their terms of the total, p (-ln p + H×)."""

    shares: Floats
    means: Floats
    spreads: Floats
    fits: Stack
    costs: Floats

    def take(self, chosen: Mask | Indices) -> "Clusters":
        shares, means, spreads = self.shares[chosen], self.means[chosen], self.spreads[chosen]
        return Clusters(shares, means, spreads, self.fits[chosen], self.costs[chosen])


class Points:
    """Some `rows` of a pool, centred and scaled. A cluster is a mask over them."""

    def __init__(
        self, pool: Pool, rows: Indices, family: Family, evidence: Floats, least: float
    ) -> None:
        self.family, self.least = family, least
        self.scale = pool.scale if family.unit_free else np.ones(len(pool.scale))
        self.values = (pool.values[rows] - pool.centre) / self.scale
        self.floor = pool.floor / self.scale**2
        self.count, self.width = self.values.shape
        self.shares = pool.weights[rows] / pool.weights[rows].sum()
        self.evidence = evidence[rows]
        self.room = max(int(self.evidence.sum() / least), 1)
        # BIC's price of one more cluster, in nats per row.
        parameters = 1 + self.width + family.parameters(self.width)
        observations = max(float(pool.evidence[rows].sum()), 3.0)
        self.penalty = parameters * math.log(observations) / (2 * observations)

    @property
    def breadth(self) -> float:
        """The part of the usual number of trials that is affordable."""
        return 1.0

    @cached_property
    def _pairs(self) -> tuple[Indices, ...]:
        """The columns whose products a spread is made of."""
        return (
            np.triu_indices(self.width) if self.family.sums.outer else np.diag_indices(self.width)
        )

    @cached_property
    def _features(self) -> Floats:
        columns, (first, last) = np.ascontiguousarray(self.values.T), self._pairs
        return np.vstack([np.ones(self.count), columns, columns[first] * columns[last]])

    @cached_property
    def _weighted(self) -> Floats:
        return np.asarray(self._features * self.shares).T

    def describe(self, members: Mask) -> Clusters:
        """The clusters that the rows of `members` mark, none of which may be empty."""
        sums = threads.matmul(members.astype(float), self._weighted)
        shares = sums[:, 0].copy()
        sums /= shares[:, None]
        means, second = sums[:, 1 : self.width + 1], sums[:, self.width + 1 :]
        if not self.family.sums.outer:
            return self.priced(shares, means, second * (1 + _CANCELLATION) - means**2)
        spreads = np.empty((len(members), self.width, self.width))
        first, last = self._pairs
        spreads[:, first, last] = spreads[:, last, first] = second
        spreads *= 1 + _CANCELLATION * self.width * np.eye(self.width)
        spreads -= means[:, :, None] * means[:, None]
        return self.priced(shares, means, spreads)

    def priced(self, shares: Floats, means: Floats, spreads: Floats) -> Clusters:
        fits = self.family.stack(means, spreads, self.floor)
        costs = shares * (cross_entropies(fits, spreads) - np.log(shares))
        return Clusters(shares, means, spreads, fits, costs)

    def with_rows(self, clusters: Clusters, rows: Indices, sign: int) -> Floats:
        """What each cluster would cost with one row added, or with `sign` -1, taken out."""
        shares = clusters.shares + sign * self.shares[rows]
        part = (sign * self.shares[rows] / shares)[:, None]
        steps = self.values[rows] - clusters.means
        if self.family.sums.outer:
            spreads = clusters.spreads + (part * steps)[:, :, None] * steps[:, None]
            spreads *= 1 - part[:, None]
            # Taking out a far row leaves only rounding of the spread that it made.
            noise = _CANCELLATION * self.width * diagonals(clusters.spreads) * (1 - part)
            spreads += noise[:, None] * np.eye(self.width)
        else:
            spreads = (clusters.spreads + part * steps**2) * (1 - part)
        return self.priced(shares, clusters.means + part * steps, spreads).costs

    def scores(self, clusters: Clusters) -> Floats:
        """ln(share × density), a row for each cluster."""
        precisions, means = clusters.fits.precisions, clusters.means
        constants = np.log(clusters.shares) - clusters.fits.log_dets / 2
        if self.family.sums.outer:
            first, last = self._pairs
            linear = (precisions @ means[:, :, None])[:, :, 0]
            quadratic = precisions[:, first, last] * np.where(first == last, -0.5, -1.0)
        else:
            linear, quadratic = precisions * means, -0.5 * precisions
        constants -= (linear * means).sum(axis=1) / 2
        terms = np.concatenate([constants[:, None], linear, quadratic], axis=1)
        return threads.matmul(terms, self._features)

    def penalised(self, clusters: Clusters) -> Floats:
        """Each cluster's term of the cost that chooses their number and family.

        Each value is spread evenly over its step here. On a coarse grid a narrow Gaussian would
        otherwise seem to fit better than a wide one, and the grid be cut up for that alone.
        """
        blur = self.floor / 3
        spreads = clusters.spreads + self.family.sums.uncorrelated(blur)
        costs = self.priced(clusters.shares, clusters.means, spreads).costs
        return np.asarray(costs + self.penalty)


def cross_entropies(fits: Stack, seconds: Floats) -> Floats:
    """Of rows with these second moments about each Gaussian's mean."""
    volumes = fits.log_dets + fits.means.shape[1] * LOG_TWO_PI
    return np.asarray((volumes + fits.mean_squares(seconds)) / 2)
