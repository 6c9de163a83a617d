"""The search for the cheapest mixture: cuts of Ward's trees, then merges and splits."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mahalo.methods.cluster.plan import Plan
from mahalo.methods.cluster.points import Points
from mahalo.methods.mixtures import Design, MixtureFit, Start, improve
from mahalo.methods.mixtures.em import log_joint
from mahalo.methods.mixtures.starts import WardTree
from mahalo.model.laws import Student
from mahalo.rows.arrays import Floats, Indices

TREE_ROWS = 1000
# The power of the covariance that each tree divides out: scaled, half-whitened and whitened rows.
POWERS = (0, 0.25, 0.5)
_MOST_CUT = 200
_QUICK_STEPS, _STEPS = 3, 30
_TRIES = 2


class Candidate(NamedTuple):
    """`cost` is the rows that its clusters lack, and then nats. `design` is that to go on with."""

    cost: tuple[float, float]
    fit: MixtureFit
    design: Design


@dataclass(frozen=True)
class Search:
    """`judge` gives a fit's cost in nats, and the design that suits it best."""

    plan: Plan
    points: Points
    design: Design
    judge: Callable[[MixtureFit], tuple[float, Design]]

    def one_cluster(self) -> Candidate:
        return self.descended(self._start(np.zeros(len(self.points.values), int)), self.design)

    def results(self) -> Iterator[tuple[int, Candidate]]:
        """Each start's number and result, unless it leads where an earlier one did."""
        seen = set()
        for number, cuts in enumerate(self._cuts() if self.plan.wanted != 1 else ()):
            self.plan.tick()
            best = self._best_of(map(self._start, cuts), self.design)
            # Take the best move for as long as it saves a nat.
            while best and (key := round(best.cost[1], 6 if self.design.hard else 0)) not in seen:
                seen.add(key)
                moved = self._best_of(self._moves(best.fit), best.design)
                if not moved or moved.cost >= (best.cost[0], best.cost[1] - 1):
                    yield number, best
                    break
                best = moved

    def descended(
        self, start: Start, design: Design, steps: int = _STEPS, tolerance: float = 1e-3
    ) -> Candidate:
        points = self.points
        fit = improve(
            points.values, points.weights, start, design, steps, tolerance / 100**design.hard
        )
        count = max(len(fit.sizes), self.plan.wanted or 0)
        nats, suited = self.judge(fit)
        return Candidate((points.lacking(fit.memberships.argmax(axis=0), count), nats), fit, suited)

    def _best_of(self, starts: Iterable[Start], design: Design) -> Candidate | None:
        """A few steps from every start, and the rest from the best."""
        tried = (self.descended(start, design, _QUICK_STEPS) for start in starts)
        best = min(tried, key=lambda each: each.cost, default=None)
        return best and self.descended(best.fit.start, best.design)

    def _cuts(self) -> Iterator[list[Indices]]:
        """For each start, some partitions of the first rows, in which -1 is no cluster.

        Once each power has had its turn, a tree sees only a random part of the rows.
        """
        points, wanted = self.points, self.plan.wanted
        closed = points.scaling.closed[: max(TREE_ROWS, 4 * (wanted or 0))]
        wide = closed.shape[1] > len(closed)
        variances, axes = np.linalg.eigh(closed @ closed.T if wide else closed.T @ closed)
        variances = np.maximum(variances, 0)
        rotated = axes * np.sqrt(variances) if wide else closed @ axes
        variances += 1e-3 * variances.mean() + len(closed) * self.design.floor @ (
            np.full((closed.shape[1], len(axes)), 1 / closed.shape[1]) if wide else axes**2
        )
        for number, power in zip(range(self.plan.starts), itertools.cycle(POWERS)):
            rows = np.arange(len(closed))
            if number >= len(POWERS):
                each = self.plan.rng.integers(1, 6)
                rows = self.plan.rng.permutation(rows)[: each * (wanted or 20)]
            view = rotated[rows] / variances**power
            tree = WardTree(view, points.least * len(rows) / points.counts.sum())
            if len(tree.branches) + 1 < (wanted or 0):
                tree = WardTree(view, 1)
            cuts = []
            for count in [wanted] if wanted else tree.likely_counts(_MOST_CUT):
                cuts.append(np.full(len(closed), -1))
                cuts[-1][rows] = tree.cut(count)
            if number >= len(POWERS):
                cuts = [_spread(cut, rotated / variances**power) for cut in cuts]
            yield cuts

    def _start(self, labels: Indices) -> Start:
        """Rows pull by their distance from their group's median, so that a wild one is harmless."""
        values, rows = self.points.values, np.arange(len(labels))
        memberships, pulls = np.zeros((labels.max() + 1, len(values))), np.zeros(len(values))
        memberships[labels, rows] = 1
        if self.design.hard:
            return Start(memberships)
        groups = [np.sort(values[np.flatnonzero(group)], axis=0) for group in memberships]
        medians = np.array(
            [(each[len(each) // 2] + each[~(len(each) // 2)]) / 2 for each in groups]
        )
        squared = ((values[rows] - medians[labels]) ** 2).sum(axis=1)
        pulls[rows] = self.design.law.pull(squared, values.shape[1])
        return Start(memberships, pulls)

    def _moves(self, fit: MixtureFit) -> Iterator[Start]:
        """Merges and splits or, if the number is given, a split and then a merge."""
        pulls = (fit.memberships * fit.start.pulls).sum(axis=0)
        if not self.plan.wanted:
            yield from (Start(each, pulls) for each in (*self._merges(fit), *self._splits(fit)))
            return
        for halves in self._splits(fit):
            start = Start(halves, pulls)
            more = improve(self.points.values, self.points.weights, start, fit.design, _QUICK_STEPS)
            yield from (Start(each, pulls) for each in self._merges(more))

    def _merges(self, fit: MixtureFit) -> Iterator[Floats]:
        """Join one of the pairs that share the most rows, or drop the smallest cluster."""
        parts = fit.memberships
        if fit.design.hard:  # Hard clusters share no rows, so ask which they would share.
            scores = log_joint(fit.gaussians, fit.sizes, fit.squared, Student(6))
            parts = np.exp(scores - scores.max(axis=0))
        first, second = np.triu_indices(len(parts), 1)
        shared = overlaps(parts, self.points.weights, fit.sizes)[first, second]
        for pair in np.argsort(-shared)[:_TRIES]:
            joined = fit.memberships.copy()
            joined[first[pair]] += joined[second[pair]]
            yield np.delete(joined, second[pair], 0)
        if len(parts) > 2:
            yield np.delete(fit.memberships, fit.sizes.argmin(), 0)

    def _splits(self, fit: MixtureFit) -> Iterator[Floats]:
        """Cut one of the longest clusters across its long axis, at the best place."""
        points, outer = self.points, fit.design.family.sums.outer
        scale = np.sqrt((fit.shared.diagonal() if outer else fit.shared) + fit.design.thinnest)
        scale = scale if fit.design.family.unit_free else np.ones(len(scale))
        if outer:
            lengths, vectors = np.linalg.eigh(fit.own / np.outer(scale, scale))
            axes = vectors[:, :, -1]
        else:
            lengths = fit.own / scale**2
            axes = lengths == lengths.max(axis=1, keepdims=True)
        labels = fit.memberships.argmax(axis=0)
        least = int(np.ceil(points.least / points.counts.mean()))
        roomy = np.bincount(labels, minlength=len(axes)) >= 2 * least
        longest = np.argsort(-lengths.max(axis=1) * fit.sizes)
        for label in longest[roomy[longest]][:_TRIES]:
            along = (points.values - fit.gaussians.means[label]) @ (axes[label] / scale)
            ranked = np.sort(along[labels == label])
            tame = np.clip(ranked, ranked[least - 1], ranked[-least])
            left = np.arange(1, len(tame))
            between = (tame - tame.mean()).cumsum()[:-1] ** 2 / (left * (len(tame) - left))
            beyond = along > ranked[between.argmax() :][:2].mean()
            halves = np.vstack([fit.memberships, fit.memberships[label] * beyond])
            halves[label] *= ~beyond
            yield halves


def overlaps(memberships: Floats, weights: Floats, sizes: Floats) -> Floats:
    """For each pair of clusters, the rows that they share as a part of the smaller."""
    return np.asarray((memberships * weights) @ memberships.T / np.minimum.outer(sizes, sizes))


def _spread(labels: Indices, view: Floats) -> Indices:
    """Give every row to the group with the nearest mean."""
    means = np.array([view[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
    nearest = ((means**2).sum(axis=1) / 2 - view @ means.T).argmin(axis=1)
    return np.where(labels < 0, nearest, labels)
