"""Lower the cost of a hard partition by moving rows: all at once (Lloyd), or singly (Hartigan)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mahalo.covariance import Stack
from mahalo.fitting.mixtures import MixtureFit, Search
from mahalo.fitting.mixtures.em import log_joint, moments
from mahalo.model.laws import CHI_SQUARED
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.cluster.labelling import topped_up
from mahalo.tasks.cluster.shapes import Shape

# Costs closer than this are equal, so that rounding, and with it units, decide nothing.
TIE = 1e-9
_MOST_STEPS = 200
# Moving a row alone takes two covariances, so only so many rows, or cells of those, are tried.
_BORDER_ROWS, _BORDER_CELLS = 100, 1 << 13


class Partition(NamedTuple):
    """Each row's cluster, and each cluster's moments, Gaussian and term of the cost."""

    labels: Indices
    shares: Floats
    seconds: Floats
    gaussians: Stack
    costs: Floats


@dataclass(frozen=True)
class Polisher:
    search: Search
    shape: Shape

    def polished(self, fit: MixtureFit) -> tuple[Partition, list[float]] | None:
        """The partition, and the cost after each step. None if some cluster stays too small."""
        search, scores = self.search, fit.memberships
        if search.lacking(labels := scores.argmax(axis=0), len(scores)):
            scores = log_joint(fit.gaussians, fit.sizes, fit.squared, CHI_SQUARED)
            if (filled := topped_up(scores, search.row_counts, search.least)) is None:
                return None
            labels = filled
        best = self._partition(labels)
        history = [float(best.costs.sum())]
        for _ in range(_MOST_STEPS if len(scores) > 1 else 0):
            trials = [self._partition(labels) for labels in self._trials(best)]
            cheapest = min(trials, key=lambda each: round(each.costs.sum(), 9), default=best)
            if cheapest.costs.sum() >= history[-1] - TIE:
                break
            history.append(float((best := cheapest).costs.sum()))
        return best, history

    def _partition(self, labels: Indices) -> Partition:
        parts = (labels == np.arange(labels.max() + 1)[:, None]) * self.search.weights
        sizes = parts.sum(axis=1)
        means, seconds = moments(self.search.points, parts / sizes[:, None], self.shape.family)
        shares = sizes / sizes.sum()
        gaussians, costs = self.shape.fitted(shares, means, seconds, self.search.design.thinnest)
        return Partition(labels, shares, seconds, gaussians, costs)

    def _trials(self, now: Partition) -> list[Indices]:
        search, count = self.search, len(now.shares)
        squared = now.gaussians.squared_distances(search.points)
        scores = log_joint(now.gaussians, now.shares, squared, CHI_SQUARED)
        lloyd = topped_up(scores, search.row_counts, search.least)
        trials = [] if lloyd is None or np.array_equal(lloyd, now.labels) else [lloyd]
        # One row moves a pooled covariance too little to matter.
        if not self.shape.pooled:
            rows, targets = self._paying_moves(now, scores)
            # Moves that each pay may not pay together, so the best one is also tried alone.
            for moved in sorted({len(rows), min(len(rows), 1)} - {0}):
                trials.append(now.labels.copy())
                trials[-1][rows[:moved]] = targets[:moved]
        return [labels for labels in trials if not search.lacking(labels, count)]

    def _paying_moves(self, now: Partition, scores: Floats) -> tuple[Indices, Indices]:
        """Rows on the borders that would lower the cost by moving alone, best first, and where."""
        search, labels, every = self.search, now.labels, np.arange(len(now.labels))
        own = scores[labels, every]
        scores[labels, every] = -np.inf
        spare = np.bincount(labels, search.row_counts)[labels] - search.row_counts >= search.least
        rows = np.flatnonzero(spare)
        most = min(_BORDER_ROWS, _BORDER_CELLS // now.seconds[0].size)
        rows = rows[np.argsort((own - scores.max(axis=0))[rows])[:most]]
        targets = scores[:, rows].argmax(axis=0)
        if not len(rows):
            return rows, targets
        changes = self._change(now, rows, labels[rows], -1) + self._change(now, rows, targets, 1)
        order = np.argsort(changes)[: np.count_nonzero(changes < -TIE)]
        return rows[order], targets[order]

    def _change(self, now: Partition, rows: Indices, clusters: Indices, sign: int) -> Floats:
        """In the cost of each cluster if one row joins it or, with `sign` -1, leaves it."""
        weights = sign * self.search.weights[rows] / self.search.weights.sum()
        shares, means = now.shares[clusters] + weights, now.gaussians.means[clusters]
        steps = self.search.points[rows] - means
        products = steps[:, :, None] * steps[:, None] if now.seconds.ndim == 3 else steps**2
        part = (weights / shares).reshape(-1, *[1] * (products.ndim - 1))
        seconds = (now.seconds[clusters] + part * products) * (1 - part)
        costs = self.shape.fitted(shares, means, seconds, self.search.design.thinnest)[1]
        return np.asarray(costs - now.costs[clusters])
