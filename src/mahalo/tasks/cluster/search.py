"""The search for the cheapest mixture: cuts of Ward's trees, then merges and splits."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mahalo.fitting.mixtures import Design, MixtureFit, Start, improve
from mahalo.fitting.mixtures.em import log_joint
from mahalo.fitting.mixtures.starts import WardTree
from mahalo.model.laws import Student
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.cluster.plan import Plan
from mahalo.tasks.cluster.points import Points

TREE_ROWS = 1000
# The power of the covariance that each tree divides out: scaled, half-whitened and whitened rows.
POWERS = (0, 0.25, 0.5)
_MOST_CUT = 200
_QUICK_STEPS, _STEPS = 3, 30
# A round of moves takes time in proportion to the clusters, so many clusters get few rounds.
_MOVED_CLUSTERS, _FEWEST_ROUNDS = 300, 2
# An overlap in nats per row that is next to none, and a ratio of a tree's heights that tells.
_APART, _CLEAR_DROP = 0.001, 0.8
# An axis is thin under this part of the mean variance. Its cuts then get so many steps × clusters.
_THIN, _THIN_WORK = 0.05, 120
# A column with less excess variance than this has no humps that stand out.
_LEAST_EXCESS = 0.5


class PlanCandidate(NamedTuple):
    """`cost` is the rows that its clusters lack, and then nats. `design` is that to go on with."""

    cost: tuple[float, float]
    fit: MixtureFit
    design: Design

    @property
    def is_clear(self) -> bool:
        """Whether there are several soft clusters, and they share next to no rows."""
        fit = self.fit
        return not fit.design.hard and len(fit.sizes) > 1 and fit.overlap < _APART * fit.sizes.sum()


class _View(NamedTuple):
    """The first `rows` as a tree of start `number` sees them.

    It may have magnified `thin` axes. A `spare` one is followed only if its cut is the best so far.
    """

    number: int
    rows: Floats
    thin: bool = False
    spare: bool = False


@dataclass(frozen=True)
class PlanSearch:
    """`judge` gives a fit's cost in nats, and the design that suits it best."""

    plan: Plan
    points: Points
    design: Design
    judge: Callable[[MixtureFit], tuple[float, Design]]

    @property
    def _tries(self) -> int:
        """How many merges and splits a round tries. Only a plain cost gains by being thorough."""
        return 2 + self.design.hard * (self.plan.starts // 25)

    def one_cluster(self) -> PlanCandidate:
        return self.descended(self._start(np.zeros(len(self.points.values), int)), self.design)

    def begun(self) -> Iterator[tuple[int, PlanCandidate]]:
        """Each start's number and its best cut, unless an earlier start led there."""
        seen, quick = set(), dict[bytes, PlanCandidate]()
        for view in self._views() if self.plan.wanted != 1 else ():
            self.plan.tick()
            tree, cut = self._tree(view.rows, whole=view.number < len(POWERS))
            tried: list[PlanCandidate] = []
            for count in [self.plan.wanted] if self.plan.wanted else tree.likely_counts(_MOST_CUT):
                # Clusters that are well apart are cut finer only where the tree drops clearly.
                best = min(tried, key=_cost, default=None)
                if not (best and best.is_clear) or tree.drop(count) < _CLEAR_DROP:
                    labels = cut(count)
                    firsts, same = np.unique(labels, return_index=True, return_inverse=True)[1:]
                    if (key := firsts[same].tobytes()) not in quick:
                        quick[key] = self._tried(labels, view.thin)
                    tried.append(quick[key])
            best = min(tried, key=_cost, default=None)
            if view.spare and best is not min(quick.values(), key=_cost, default=None):
                continue
            if best and _mark(best) not in seen:
                finished = self.finished(best)
                if _mark(finished) not in seen:
                    yield view.number, finished
                seen |= {_mark(best), _mark(finished)}

    def improved(self, best: PlanCandidate) -> PlanCandidate:
        """Take the best move for as long as it saves a nat, or any part of one if that is exact."""
        for _ in range(max(_MOVED_CLUSTERS // len(best.fit.sizes), _FEWEST_ROUNDS)):
            tried = (
                self.descended(each, best.design, _QUICK_STEPS) for each in self._moves(best.fit)
            )
            moved = min(tried, key=_cost, default=None)
            moved = moved and self.finished(moved)
            if not moved or moved.cost >= (best.cost[0], best.cost[1] - 1e-3**self.design.hard):
                break
            best = moved
        return best

    def finished(self, begun: PlanCandidate) -> PlanCandidate:
        return self.descended(begun.fit.start, begun.design)

    def descended(
        self, start: Start, design: Design, steps: int = _STEPS, tolerance: float = 1e-3
    ) -> PlanCandidate:
        points = self.points
        fit = improve(
            points.values, points.weights, start, design, steps, tolerance / 100**design.hard
        )
        count = max(len(fit.sizes), self.plan.wanted or 0)
        nats, suited = self.judge(fit)
        return PlanCandidate(
            (points.lacking(fit.memberships.argmax(axis=0), count), nats), fit, suited
        )

    def _tried(self, labels: Indices, thin: bool) -> PlanCandidate:
        """A cut after a few steps, or after more if its groups may differ along `thin` axes.

        The usual prior is rounder than such groups, and would blur them before they show.
        """
        if not thin:
            return self.descended(self._start(labels), self.design, _QUICK_STEPS)
        design = replace(self.design, prior_rows=self.design.prior_rows / 10)
        steps = max(_QUICK_STEPS, _THIN_WORK // (labels.max() + 1))
        return self.descended(self._start(labels), design, steps)

    def _tree(self, view: Floats, whole: bool) -> tuple[WardTree, Callable[[int], Indices]]:
        """A tree of the `whole` view or of a few random rows, and how it divides them all."""
        points, wanted, rows = self.points, self.plan.wanted, np.arange(len(view))
        if not whole:
            each = self.plan.rng.integers(1, 6)
            rows = self.plan.rng.permutation(rows)[: each * (wanted or 20)]
        tree = WardTree(view[rows], points.least * len(rows) / points.counts.sum())
        if len(tree.branches) + 1 < (wanted or 0):
            tree = WardTree(view[rows], 1)
        return tree, functools.partial(_spread, tree, view, rows)

    def _views(self) -> Iterator[_View]:
        scaling = self.points.scaling
        closed = scaling.closed[: max(TREE_ROWS, 4 * (self.plan.wanted or 0))]
        wide = closed.shape[1] > len(closed)
        variances, axes = np.linalg.eigh(closed @ closed.T if wide else closed.T @ closed)
        variances = np.maximum(variances, 0)
        rotated = axes * np.sqrt(variances) if wide else closed @ axes
        variances += 1e-3 * variances.mean() + len(closed) * self.design.floor @ (
            np.full((closed.shape[1], len(axes)), 1 / closed.shape[1]) if wide else axes**2
        )
        thin = not self.design.hard and variances.min() < _THIN * variances.mean()
        for number, power in zip(range(self.plan.starts), itertools.cycle(POWERS)):
            yield _View(number, rotated / variances**power, thin and power == POWERS[-1])
            if number == len(POWERS) - 1:
                # Every power leaves a column with humps as one of many. Here each counts by the
                # variance that it has beyond a Gaussian of its entropy.
                spreads = scaling.spreads()
                excess = np.maximum(scaling.closed.var(axis=0) / spreads**2 - 1, 0)
                if excess.max() > _LEAST_EXCESS:
                    yield _View(number, closed / spreads * excess, spare=True)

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
        for pair in np.argsort(-shared)[: self._tries]:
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
        for label in longest[roomy[longest]][: self._tries]:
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


def _cost(candidate: PlanCandidate) -> tuple[float, float]:
    return candidate.cost


def _mark(candidate: PlanCandidate) -> float:
    """Candidates with the same mark are taken to be the same."""
    return round(candidate.cost[1], 6 if candidate.design.hard else 0)


def _spread(tree: WardTree, view: Floats, rows: Indices, count: int) -> Indices:
    """Cut a tree of some `rows`, and give the others to the group with the nearest mean."""
    cut = tree.cut(count)
    labels = np.empty(len(view), np.intp)
    if len(rows) < len(view):
        means = np.array([view[rows[cut == label]].mean(axis=0) for label in range(cut.max() + 1)])
        labels = ((means**2).sum(axis=1) / 2 - view @ means.T).argmin(axis=1)
    labels[rows] = cut
    return labels
