"""The one search for a mixture: cuts of trees, EM, and then merges and splits while they pay."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from mahalo.fitting.mixtures.em import Design, MixtureFit, Start, improve, log_joint
from mahalo.fitting.mixtures.levels import Levels
from mahalo.fitting.mixtures.profiles import longest_axis, lumpiness
from mahalo.fitting.mixtures.starts import WardTree, best_cut, bisect
from mahalo.model.laws import Student
from mahalo.rows.arrays import Floats, Indices

# A fit's cost in nats, and the design that suits it best, with which the search goes on from it.
Cost: TypeAlias = Callable[[MixtureFit], tuple[float, Design]]

# A tree's time is quadratic in its rows, and so many place a cut well enough for EM.
TREE_ROWS = 1000
# The power of the covariance that each tree divides out: scaled, half-whitened and whitened rows.
_POWERS = (0, 0.25, 0.5)
# Whitening magnifies no axis beyond this part of the mean variance, or it would show mere noise.
_THINNEST_SEEN = 1e-3
# An axis is thin under this part of the mean variance. The usual prior is rounder than groups that
# differ along it, so a whitened tree's cuts get this part of it, for so many steps × components.
_THIN, _THIN_PRIOR, _THIN_WORK = 0.05, 0.1, 120
# A cut or a move is judged after a few steps of EM, and only the best takes them all.
_QUICK_STEPS, _STEPS = 3, 30
# A round of moves takes time in proportion to the components, so many components get few rounds.
_MOVED_COMPONENTS, _FEWEST_ROUNDS = 300, 2
# The most components that are cut from a tree unasked, and that a random tree is grown for.
_MOST_CUT, _USUAL_COUNT = 200, 20
# An overlap in nats per row that is next to none, and a ratio of a tree's heights that tells.
_APART, _CLEAR_DROP = 0.001, 0.8
# Before any cut, missing cells are filled by so many components, enough to part the main groups.
_FILLING_COUNT = 6
# Hard components share no rows, so this law says which they would share.
_SOFTENED = Student(6)
# A random tree has from 1 to so many rows for each component, so that starts differ in kind.
_MOST_ROWS_EACH = 5


class Effort(NamedTuple):
    """How far a search goes.

    Attributes
    ----------
    starts : how many trees are cut. Those after the third are of a few random rows.
    finalists : how many of the best cuts are improved by moves
    moves : how many merges, and how many splits, a round tries
    tolerance : EM stops when a step gains fewer nats a row
    margin : the nats that a move must save, and within which two fits count as the same
    """

    starts: int = 3
    finalists: int = 4
    moves: int = 2
    tolerance: float = 1e-3
    margin: float = 1.0


class Candidate(NamedTuple):
    """The better of two has fewer rows `lacking` from its components, and then fewer `nats`."""

    lacking: float
    nats: float
    fit: MixtureFit
    design: Design

    @property
    def is_clear(self) -> bool:
        """Whether there are several soft components, and they share next to no rows.

        Missing cells leave any row in doubt, so the most complete quarter of the rows decides.
        """
        fit = self.fit
        if fit.design.hard or len(fit.sizes) == 1:
            return False
        if (given := fit.start.given) is None:
            return bool(fit.overlap < _APART * fit.sizes.sum())
        fuller = given.ranks >= np.quantile(given.ranks, 0.75)
        return bool(-np.log(fit.memberships.max(axis=0)[fuller]).mean() < _APART)


class _View(NamedTuple):
    """The first `rows` as a tree sees them: the `whole` of them, or a few that chance picks."""

    rows: Floats
    whole: bool = True
    thin: bool = False


@dataclass(frozen=True)
class Search:
    """Standardised rows, of which any first few are a fair sample, and the mixture to seek.

    Attributes
    ----------
    count : the number of components, if it is given
    least, counts : the smallest size of one, and what each row counts toward it (else its weight)
    outline : the rows as the starts see them, with far values drawn in
    tick : called after each start
    refine : improves what EM has finished with
    """

    points: Floats
    weights: Floats
    design: Design
    count: int | None = None
    least: float = 1.0
    counts: Floats | None = None
    levels: Levels | None = None
    outline: Floats | None = None
    effort: Effort = field(default_factory=Effort)
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    tick: Callable[[], None] = lambda: None
    refine: Callable[[Candidate], Candidate] | None = None

    def start(self, count: int = 1) -> Start:
        """The quick start, by bisection."""
        return self.start_from(bisect(self._outline, count, None, self._fewest).argmax(axis=0))

    def start_from(self, labels: Indices) -> Start:
        """From a partition of the first rows. A row pulls by its distance from its group's median,
        so that a far one is harmless."""
        rows, width = np.arange(len(labels)), self.points.shape[1]
        memberships, pulls = np.zeros((labels.max() + 1, len(self.points))), 0 * self.weights
        memberships[labels, rows] = 1
        if self.design.hard:
            return Start(memberships)
        points = np.where(np.isnan(self.points), self._outline, self.points)
        groups = [np.sort(points[np.flatnonzero(group)], axis=0) for group in memberships]
        medians = np.array([each[len(each) // 2] + each[~(len(each) // 2)] for each in groups]) / 2
        pulls[rows] = self.design.law.pull(((points[rows] - medians[labels]) ** 2).sum(1), width)
        return Start(memberships, pulls)

    def improve(
        self, start: Start, design: Design | None = None, steps: int = _STEPS
    ) -> MixtureFit:
        """Run EM."""
        design, tolerance = design or self.design, self.effort.tolerance
        return improve(self.points, self.weights, start, design, steps, tolerance, self.levels)

    def choose(self, cost: Cost) -> Candidate:
        """The cheapest mixture that the thorough search finds."""
        found = [self.judged(cost, self.start())] if (self.count or 1) == 1 else []
        if self.count != 1:
            for begun in sorted(self._begun(cost), key=_rank)[: self.effort.finalists]:
                best = min(found, key=_rank, default=None)
                if not (best and best.is_clear and _rank(best) < _rank(begun)):
                    found.append(self._moved(cost, begun))
        return min(found, key=_rank)

    def judged(
        self, cost: Cost, start: Start, design: Design | None = None, steps: int = _STEPS
    ) -> Candidate:
        fit = self.improve(start, design, steps)
        count = max(len(fit.sizes), self.count or 0)
        nats, suited = cost(fit)
        return Candidate(self.lacking(fit.memberships.argmax(axis=0), count), nats, fit, suited)

    def lacking(self, labels: Indices, count: int) -> float:
        """The rows by which so many components fall short of the smallest size."""
        sizes = np.bincount(labels, self.row_counts, count)
        return round(float(np.maximum(self.least - sizes, 0).sum()), 6)

    @property
    def row_counts(self) -> Floats:
        return self.weights if self.counts is None else self.counts

    @property
    def _fewest(self) -> int:
        """The smallest size, in rows of these."""
        return max(int(np.ceil(self.least / self.row_counts.mean())), 1)

    @functools.cached_property
    def _outline(self) -> Floats:
        return np.nan_to_num(self.points if self.outline is None else self.outline)

    def _finished(self, cost: Cost, begun: Candidate) -> Candidate:
        found = self.judged(cost, begun.fit.start, begun.design)
        return self.refine(found) if self.refine else found

    def _completed(self, fit: MixtureFit) -> "Search":
        """With what a fit expects in the missing cells.

        Steps on such rows are several times as quick, and good enough to pick a cut or a move.
        """
        if (given := fit.start.given) is None:
            return self
        points, outline, holes = self.points.copy(order="F"), self._outline.copy(), given.holes
        guesses = np.einsum("hk,kh->h", given.guesses, fit.memberships[:, holes.rows])
        points[holes.rows, holes.columns] = guesses
        outline[holes.rows, holes.columns] = guesses
        outline = np.clip(outline, self._outline.min(0), self._outline.max(0))
        return replace(self, points=points, outline=outline)

    def _begun(self, cost: Cost) -> Iterator[Candidate]:
        """Each tree's best cut, unless an earlier one led there."""
        quick: dict[bytes, Candidate] = {}
        seen: set[int] = set()
        rough = self
        if np.isnan(self.points).any():
            rough = self._completed(
                self.improve(self.start(self.count or _FILLING_COUNT), None, _QUICK_STEPS)
            )
        for view in rough._views():
            self.tick()
            tree, cut = self._tree(view.rows, view.whole)
            best = None
            for count in [self.count] if self.count else tree.likely_counts(_MOST_CUT):
                # Components that are well apart are cut finer only where the tree drops clearly.
                if not (best and best.is_clear) or tree.drop(count) < _CLEAR_DROP:
                    labels = cut(count)
                    firsts, same = np.unique(labels, return_index=True, return_inverse=True)[1:]
                    if (key := firsts[same].tobytes()) not in quick:
                        quick[key] = rough._tried(cost, labels, view.thin)
                    best = min(best or quick[key], quick[key], key=_rank)
            if best and (mark := round(best.nats / self.effort.margin)) not in seen:
                best = self._finished(cost, best)
                if (last := round(best.nats / self.effort.margin)) not in seen:
                    yield best
                seen |= {mark, last}

    def _tried(self, cost: Cost, labels: Indices, thin: bool) -> Candidate:
        design, steps = self.design, _QUICK_STEPS
        if thin:
            design = replace(design, prior_rows=design.prior_rows * _THIN_PRIOR)
            steps = max(steps, _THIN_WORK // (labels.max() + 1))
        return self.judged(cost, self.start_from(labels), design, steps)

    def _views(self) -> Iterator[_View]:
        rows = self._outline[: max(TREE_ROWS, 4 * (self.count or 0))]
        rows = rows - rows.mean(axis=0)
        if self.levels:
            cells = np.hstack([rows, self.levels.standardised[: len(rows)]])
            yield _View(_related(cells, self.weights[: len(rows)], (self.count or 2) - 1))
        if not rows.any():
            return
        rotated, variances, axes = _principal(rows)
        variances = variances + _THINNEST_SEEN * variances.mean() + self.design.floor @ axes**2
        thin = not self.design.hard and variances.min() < _THIN * variances.mean()
        for number, power in zip(range(self.effort.starts), itertools.cycle(_POWERS)):
            yield _View(
                rotated / variances**power, number < len(_POWERS), thin and power == _POWERS[-1]
            )
            # Under every power, a column with humps is one of many. Here it outweighs the others.
            if number == len(_POWERS) - 1 and (gains := lumpiness(rows) - 1).any():
                yield _View(rows * (gains / (rows.std(axis=0) + 1e-300)))

    def _tree(self, view: Floats, whole: bool) -> tuple[WardTree, Callable[[int], Indices]]:
        """A tree of the `whole` view or of a few random rows, and how it divides them all."""
        rows = np.arange(len(view))
        if not whole:
            each = self.rng.integers(1, _MOST_ROWS_EACH + 1)
            rows = self.rng.permutation(rows)[: each * (self.count or _USUAL_COUNT)]
        tree = WardTree(view[rows], self.least * len(rows) / self.row_counts.sum())
        if len(tree.branches) + 1 < (self.count or 0):
            tree = WardTree(view[rows], 1)
        return tree, functools.partial(_spread, tree, view, rows)

    def _moved(self, cost: Cost, best: Candidate) -> Candidate:
        """Take the best move for as long as it pays."""
        for _ in range(max(_MOVED_COMPONENTS // len(best.fit.sizes), _FEWEST_ROUNDS)):
            rough = self._completed(best.fit)
            tried = (
                rough.judged(cost, s, best.design, _QUICK_STEPS) for s in rough._moves(best.fit)
            )
            if (moved := min(tried, key=_rank, default=None)) is None:
                break
            moved = self._finished(cost, moved)
            if _rank(moved) >= (best.lacking, best.nats - self.effort.margin):
                break
            best = moved
        return best

    def _moves(self, fit: MixtureFit) -> Iterator[Start]:
        """Merges and splits or, if the number is given, a split and then a merge."""
        pulls = (fit.memberships * fit.start.pulls).sum(axis=0)
        if not self.count:
            yield from (Start(each, pulls) for each in (*self._merges(fit), *self._splits(fit)))
            return
        for halves in self._splits(fit):
            more = self.improve(Start(halves, pulls), fit.design, _QUICK_STEPS)
            yield from (Start(each, pulls) for each in self._merges(more))

    def _merges(self, fit: MixtureFit) -> Iterator[Floats]:
        """Join one of the pairs that share the most rows, or drop the smallest component."""
        parts = fit.memberships
        if fit.design.hard:
            scores = log_joint(fit.gaussians, fit.sizes, fit.squared, _SOFTENED)
            parts = np.exp(scores - scores.max(axis=0))
        first, second = np.triu_indices(len(parts), 1)
        shared = overlaps(parts, self.weights, fit.sizes)[first, second]
        for pair in np.argsort(-shared)[: self.effort.moves]:
            joined = fit.memberships.copy()
            joined[first[pair]] += joined[second[pair]]
            yield np.delete(joined, second[pair], 0)
        if len(parts) > 2:
            yield np.delete(fit.memberships, fit.sizes.argmin(), 0)

    def _splits(self, fit: MixtureFit) -> Iterator[Floats]:
        """Cut one of the longest components across its long axis, at the best place."""
        outer, labels = fit.design.family.sums.outer, fit.memberships.argmax(axis=0)
        scale = np.sqrt((fit.shared.diagonal() if outer else fit.shared) + fit.design.thinnest)
        scale = scale if fit.design.family.unit_free else np.ones(len(scale))
        if outer:
            lengths, vectors = np.linalg.eigh(fit.own / np.outer(scale, scale))
            axes = vectors[:, :, -1]
        else:
            lengths = fit.own / scale**2
            axes = lengths == lengths.max(axis=1, keepdims=True)
        roomy = np.bincount(labels, minlength=len(axes)) >= 2 * self._fewest
        longest = np.argsort(-lengths.max(axis=1) * fit.sizes)
        for label in longest[roomy[longest]][: self.effort.moves]:
            steps = np.nan_to_num((self.points - fit.gaussians.means[label]) / scale)
            own, lines = labels == label, [steps @ axes[label]]
            if self.levels:
                cells = np.hstack([steps, self.levels.standardised])
                cells -= np.average(cells[own], 0, self.weights[own])
                lines.append(cells @ longest_axis(cells[own] * np.sqrt(self.weights[own, None])))
            for along in lines:
                beyond = along > best_cut(along[own], self._fewest)
                halves = np.vstack([fit.memberships, fit.memberships[label] * beyond])
                halves[label] *= ~beyond
                yield halves


def overlaps(memberships: Floats, weights: Floats, sizes: Floats) -> Floats:
    """For each pair of components, the rows that they share as a part of the smaller."""
    return np.asarray((memberships * weights) @ memberships.T / np.minimum.outer(sizes, sizes))


def noise_edge(count: float, width: int) -> float:
    """The largest eigenvalue that unrelated columns of variance 1 give (Marchenko and Pastur)."""
    return float((1 + (width / count) ** 0.5) ** 2)


def _principal(centred: Floats) -> tuple[Floats, Floats, Floats]:
    """The rows on all their principal axes, longest first; the variances; and the axes."""
    left, lengths, right = np.linalg.svd(centred, full_matrices=False)
    return left * lengths, lengths**2 / len(centred), right.T


def _related(cells: Floats, weights: Floats, fewest: int) -> Floats:
    """The rows on the axes that several columns share, which an unrelated category has none of.

    Every mix of a few levels occurs, so only the weights show which go together.
    """
    centred = cells - np.average(cells, 0, weights)
    _, variances, axes = _principal(centred * np.sqrt(weights / weights.mean())[:, None])
    rank = max(np.sum(variances > noise_edge(weights.sum(), cells.shape[1])), fewest)
    return centred @ axes[:, :rank]


def _rank(candidate: Candidate) -> tuple[float, float]:
    """Rounded, so that the columns' units decide no tie."""
    return candidate.lacking, round(candidate.nats, 6)


def _spread(tree: WardTree, view: Floats, rows: Indices, count: int) -> Indices:
    """Cut a tree of some `rows`, and give the others to the group with the nearest mean."""
    cut = tree.cut(count)
    labels = np.empty(len(view), np.intp)
    if len(rows) < len(view):
        means = np.array([view[rows[cut == label]].mean(axis=0) for label in range(cut.max() + 1)])
        labels = ((means**2).sum(axis=1) / 2 - view @ means.T).argmin(axis=1)
    labels[rows] = cut
    return labels
