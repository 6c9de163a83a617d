"""Choose the shrinkage and the tails by the log loss of rows that are left out one at a time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.model.laws import CHI_SQUARED, Law, Student
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.classify.evidence import ClassRows
from mahalo.tasks.classify.left_out import Distances, LeftOut
from mahalo.tasks.classify.parts import ClassParts, Shrinkage

# What the pooled covariance is worth to each component, in units of d + 3 rows. Infinity pools.
_STRENGTHS = (math.inf, 10, 3, 1, 0.3, 0.1)
# The move toward the diagonal, as a part of that toward the pooled covariance.
_LEANS = np.array([0.001, 0.03, 0.2, 1])
_TAILS = tuple(map(Student, (4.0, 8.0, 16.0, 100.0)))
_WHILE_TUNING = Student(8.0)
# With this many rows, estimated parameters are as good as known, and plain Gaussians are quicker.
_PLENTY = 2000
# The choice is made on some of the classes, and on some of their rows.
_MOST_CLASSES, _MOST_ROWS, _FEWEST_ROWS = 24, 4000, 300
_MOST_CELLS, _MOST_PAIRS = 1 << 17, 1 << 17
# Beyond this many components × columns³, every other strength is skipped, and the lean that is
# best for the first one is kept.
_FINE_GRID_BUDGET = 3e7
_LEAST_LOG_ODDS, _LEAST_POSTERIOR = -300, 1e-6
# A difference in the summed log loss that is too small to matter.
_NATS = 2


@dataclass(frozen=True)
class Trial:
    """How rows that were held out fared: each one's log loss, and ln density in its own class.

    `doubts` is the loss that each would have on average under a random label.
    """

    shrinkage: Shrinkage
    law: Law
    misses: Floats
    doubts: Floats
    densities: Floats
    weights: Floats

    @property
    def losses(self) -> Floats:
        """As if one row had a random label, since no errors among n rows justify no certainty."""
        return np.asarray(self.weights * (self.misses + self.doubts / len(self.weights)))

    @cached_property
    def loss(self) -> float:
        return float(self.losses.sum())


def significant(gains: Floats) -> bool:
    """Whether held-out gains add up to a standard error and 2 nats."""
    return len(gains) > 0 and bool(gains.sum() > gains.std() * math.sqrt(len(gains)) + _NATS)


def preferred(trials: list[Trial]) -> Trial:
    """Of those that classify as well as the best, the first that describes the classes as well.

    Any shrinkage tells far classes apart, but distances and p-values need their true shape.
    """
    best = min(trials, key=lambda trial: trial.loss)
    equals = [t for t in trials if t.weights @ (t.misses - best.misses) <= _NATS]
    top = max((trial.densities for trial in equals), key=best.weights.dot)
    return next(t for t in equals if not significant(t.weights * (top - t.densities)))


def tested_rows(parts: ClassParts, points: ClassRows) -> Indices:
    """The rows that choices are judged on. Each can be left out of its class."""
    count = len(parts)
    classes = np.arange(0, count, -(-count // _MOST_CLASSES))
    rows = np.flatnonzero(np.isin(points.classes, classes[parts.counts[classes] >= 2]))
    most = min(_MOST_ROWS, _MOST_CELLS // len(parts.target), _MOST_PAIRS // len(classes))
    return rows[: max(most, _FEWEST_ROWS)]


class Tuner:
    """Tries settings on the tested `points`. `shares` are those of the classes."""

    def __init__(self, parts: ClassParts, points: ClassRows, shares: Floats) -> None:
        self._parts, self._left_out = parts, LeftOut(parts, points)
        classes, self._truth = np.unique(points.classes, return_inverse=True)
        self._chosen = np.flatnonzero(np.isin(parts.owners, classes))
        self._log_shares = np.log(parts.shares(shares + 1e-12))[self._chosen, None]
        self._members = 1.0 * (parts.owners[self._chosen] == classes[:, None])
        self._weights = points.weights_for(shares)

    def best(self, pooled: bool) -> Trial:
        """The best shrinkage, and then the best tails for it."""
        parts = self._parts
        tried: list[Trial] = []
        width, typical = len(parts.target), float(parts.counts.mean())
        wide = len(self._chosen) * width**3 > _FINE_GRID_BUDGET
        strengths, leans, unit = _STRENGTHS[:: 2 if wide else 1], _LEANS, width + 3
        if not parts.frame.family.sums.outer or width == 1:
            strengths, leans, unit = _STRENGTHS, _LEANS[:1], 4
        # Classes of far fewer rows than columns say too little to be worth a covariance each.
        for strength in strengths[: 1 if pooled or typical < unit / 10 else None]:
            move = _rounded(1 / (1 + typical / (strength * unit)))
            amounts = np.array([_rounded(move * lean) for lean in leans])
            distances = map(Distances, *self._left_out.distances(move, amounts, self._chosen))
            trials = [
                self._trial(Shrinkage(move, amount), each, _WHILE_TUNING)
                for amount, each in zip(amounts.tolist(), distances, strict=True)
            ]
            tried += trials
            latest, best = preferred(trials), preferred(tried)
            gains = (latest.misses - best.misses, best.densities - latest.densities)
            if any(significant(self._weights * gain) for gain in gains):
                break  # Still less shrinkage will do no better.
            leans = leans[[trial is latest for trial in trials]] if wide else leans
        return self.given(best.shrinkage)

    def given(self, shrinkage: Shrinkage, law: Law | None = None) -> Trial:
        """With this shrinkage, and these tails or else the best."""
        amounts = np.array([shrinkage.diagonal])
        found = self._left_out.distances(shrinkage.pooled, amounts, self._chosen)
        distances = Distances(found.squared[0], found.log_dets[0])
        if law is None:
            return self._with_best_tails(shrinkage, distances)
        return self._trial(shrinkage, distances, law)

    def _with_best_tails(self, shrinkage: Shrinkage, distances: Distances) -> Trial:
        trials = [self._trial(shrinkage, distances, law) for law in _TAILS]
        if self._parts.freedoms.sum() >= _PLENTY:
            plain = self._trial(shrinkage, distances, CHI_SQUARED)
            gains = [(plain.misses - t.misses, t.densities - plain.densities) for t in trials]
            if not any(significant(self._weights * gain) for both in gains for gain in both):
                return plain
        return min(trials, key=lambda trial: trial.loss)

    def _trial(self, shrinkage: Shrinkage, distances: Distances, law: Law) -> Trial:
        ranks, heights = self._left_out.ranks, self._log_shares - distances.log_dets / 2
        rank = float(ranks[0]) if (ranks == ranks[0]).all() else ranks
        joint = law.log_density(distances.squared.copy(), rank, heights)
        top = joint.max(axis=0)
        joint -= top
        odds = np.exp(np.maximum(joint, _LEAST_LOG_ODDS, out=joint))
        if len(self._members) < len(odds):
            odds = self._members @ odds
            joint = np.log(odds)
        own, total = joint[self._truth, np.arange(len(top))], np.log(odds.sum(axis=0))
        misses = -np.log(np.exp(own - total) + _LEAST_POSTERIOR)
        return Trial(shrinkage, law, misses, total - joint.mean(axis=0), own + top, self._weights)


def _rounded(amount: float) -> float:
    return float(f"{amount:.2g}")
