"""Choose the shrinkage and the tails by one cost, that of rows left out one at a time."""

import math
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from mahalo.model.laws import CHI_SQUARED, Law, Student
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch import Sketch
from mahalo.tasks.classify.left_out import Distances, LeftOut
from mahalo.tasks.classify.parts import ClassParts, Shrinkage, labels_of

# What the pooled covariance is worth to each component, in units of d + 3 rows. Infinity pools,
# and the last is for a class that is thousands of times tighter than the others. It must pay.
_STRENGTHS = np.array([math.inf, 10, 3, 1, 0.3, 0.05, 1e-7])
# The move toward the diagonal, as a part of that toward the pooled covariance.
_LEANS = np.array([0.001, 0.03, 0.2, 1])
# From heavy to nearly Gaussian. The shrinkage is chosen under a middling one.
_TAILS = tuple(map(Student, (4.0, 8.0, 16.0, 100.0)))
_WHILE_TUNING = Student(8.0)
# With this many rows, estimated parameters are as good as known, and plain Gaussians are quicker.
_PLENTY = 2000
# Any shrinkage tells far classes apart, but distances and p-values need their true shape. So a
# cell's mean ln density counts as much as the log loss of so many rows.
_SHAPE_ROWS = 10
# The choices are made on so many classes, and on rows within these bounds on time.
_MOST_CLASSES, _MOST_ROWS, _FEWEST_ROWS = 24, 2000, 300
_MOST_CELLS = 1 << 17
# Beyond this many components × columns³, only every other strength is tried, with the first lean.
_FINE_BUDGET = 3e7
# No single row, which may be mislabelled, costs more than that of this posterior.
_LEAST_POSTERIOR = 1e-6
# Below this, exp is slow and then 0.
_LEAST_LOG_ODDS = -300
# A difference in a summed cost that is too small to matter.
NATS = 2
# A walk along the strengths goes on past one that costs less than this more than the best.
_PATIENCE = 0.5
_COST = attrgetter("cost")


class Trial(NamedTuple):
    """How held-out rows fared: each one's weighted log loss, and ln density in its own class.

    `log_odds` has a row for each class that the `tuner` tests.
    """

    tuner: "Tuner"
    shrinkage: Shrinkage
    law: Law
    distances: Distances
    losses: Floats
    densities: Floats
    log_odds: Floats
    cost: float


def significant(gains: Floats) -> bool:
    """Whether held-out gains add up to a standard error and some nats."""
    total = float(gains.sum())
    return total > NATS and total > NATS + math.sqrt(
        max(float(gains @ gains) - total**2 / len(gains), 0)
    )


def tested_rows(parts: ClassParts, points: Sketch) -> Indices:
    """The rows that choices are judged on. Each can be left out of its component."""
    count = parts.owners[-1] + 1
    tested = (parts.owners % -(-count // _MOST_CLASSES) == 0) & (parts.counts >= 2)
    most = min(_MOST_ROWS, _MOST_CELLS // max(len(parts.target), min(count, _MOST_CLASSES)))
    return np.flatnonzero(tested[labels_of(points)])[: max(most, _FEWEST_ROWS)]


def weights_for(shares: Floats, classes: Indices, weights: Floats) -> Floats:
    """Weights of mean 1, under which the classes have these shares."""
    weights = weights * (shares + 1e-12)[classes] / np.bincount(classes, weights)[classes]
    return np.asarray(weights / weights.mean())


@dataclass
class Tuner:
    """Tries settings for some `parts` on those of their `points` that are `tested`.

    `shares` are those of the classes. If `pooled`, they must share one covariance.
    """

    parts: ClassParts
    points: Sketch
    tested: Indices
    shares: Floats
    pooled: bool

    def __post_init__(self) -> None:
        parts, points = self.parts, self.points.take(self.tested)
        self._left_out, self.classes = LeftOut(parts, points), parts.owners[labels_of(points)]
        present, truth = np.unique(self.classes, return_inverse=True)
        self._chosen = np.flatnonzero(np.isin(parts.owners, present))
        self._log_shares = np.log(parts.shares(self.shares + 1e-12))[self._chosen, None]
        self._members = 1.0 * (parts.owners[self._chosen] == present[:, None])
        self._truth = truth * len(points) + np.arange(len(points))
        self._weights = weights_for(self.shares, self.classes, points.weights)

    def best(self, near: Shrinkage | None = None) -> Trial:
        """The best shrinkage, and then the best tails for it.

        The search walks along the strengths while they are about as good as the best so far. It
        starts from the pooled covariance, or `near` an earlier choice.
        """
        parts, width = self.parts, len(self.parts.target)
        correlated, typical = parts.family.sums.outer and width > 1, float(parts.counts.mean())
        unit, leans = (width + 3, _LEANS) if correlated else (4, _LEANS[:1])
        moves = _rounded(1 / (1 + typical / (_STRENGTHS * unit)))
        fine = len(self._chosen) * width**3 < _FINE_BUDGET or not correlated
        moves = moves[:1] if self.pooled or parts.must_pool else moves[:: 1 if fine else 2]
        first = int(np.abs(np.log(moves / near.pooled)).argmin()) if near else 0
        best = self._cheapest(moves[first], leans)
        lean = leans[[np.abs(leans - best.shrinkage.diagonal / moves[first]).argmin()]]
        for walk in (range(first + 1, len(moves)), range(first - 1, -1, -1)):
            for place in walk:
                trial = self._cheapest(moves[place], lean)
                if trial.cost + NATS * (place == len(moves) - 1) < best.cost:
                    best = trial
                elif trial.cost > best.cost + _PATIENCE:
                    break
        if best.shrinkage.pooled != moves[first] and correlated and fine:
            best = self._cheapest(best.shrinkage.pooled, leans)
        return self._with_best_tails(best.shrinkage, best.distances)

    def given(self, shrinkage: Shrinkage, law: Law | None = None) -> Trial:
        """With this shrinkage, and these tails or else the best."""
        distances = self._left_out.at(shrinkage, self._chosen)
        if law is None:
            return self._with_best_tails(shrinkage, distances)
        return self._trial(shrinkage, distances, law)

    def _cheapest(self, move: float, leans: Floats) -> Trial:
        amounts = _rounded(move * leans)
        found = map(Distances, *self._left_out.distances(move, amounts, self._chosen))
        trials = (
            self._trial(Shrinkage(float(move), amount), each, _WHILE_TUNING)
            for amount, each in zip(amounts.tolist(), found, strict=True)
        )
        return min(trials, key=_COST)

    def _with_best_tails(self, shrinkage: Shrinkage, distances: Distances) -> Trial:
        best = min((self._trial(shrinkage, distances, law) for law in _TAILS), key=_COST)
        if self.parts.counts.sum() < _PLENTY:
            return best
        plain = self._trial(shrinkage, distances, CHI_SQUARED)
        gains = (plain.losses - best.losses, best.densities - plain.densities)
        return best if any(map(significant, gains)) else plain

    def _trial(self, shrinkage: Shrinkage, distances: Distances, law: Law) -> Trial:
        width, count = len(self.parts.target), len(self._weights)
        heights = self._log_shares - distances.log_dets / 2
        joint = law.log_density(distances.squared.copy(), float(width), heights)
        top = joint.max(axis=0)
        joint -= top
        odds = np.exp(np.maximum(joint, _LEAST_LOG_ODDS, out=joint))
        if len(self._members) < len(odds):
            odds = self._members @ odds
            joint = np.log(odds)
        own, total = joint.take(self._truth), odds.sum(axis=0)
        losses = -np.log(odds.take(self._truth) / total + _LEAST_POSTERIOR)
        # As if one row had a random label, since no errors among n rows justify no certainty.
        losses -= np.maximum(joint - np.log(total), math.log(_LEAST_POSTERIOR)).mean(axis=0) / count
        losses *= self._weights
        densities = (own + top) * self._weights
        cost = float(losses.sum() - densities.sum() * (_SHAPE_ROWS / count / width))
        return Trial(self, shrinkage, law, distances, losses, densities, joint, round(cost, 6))


def _rounded(amounts: Floats) -> Floats:
    return np.array([float(f"{amount:.2g}") for amount in amounts])
