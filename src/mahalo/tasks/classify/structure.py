"""Choose what describes the classes: which columns are warped, and how many components each has."""

from dataclasses import dataclass, replace

import numpy as np

from mahalo.fitting.mixtures import Design, Start, improve
from mahalo.fitting.mixtures.profiles import columns_look_gaussian, longest_axis
from mahalo.fitting.mixtures.starts import WardTree
from mahalo.fitting.warping import choose_for_sample, sample_size
from mahalo.model.laws import Student
from mahalo.model.warps import Warps
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.labels import group_rows
from mahalo.rows.sampling import Sample
from mahalo.tasks.classify.evidence import ClassRows
from mahalo.tasks.classify.parts import ClassParts
from mahalo.tasks.classify.tuning import Trial, Tuner, preferred, significant

_COUNTS = (2, 4, 8, 16)
_TREE_ROWS, _STEPS = 400, 5
_SMALLEST, _TYPICAL = 3, 6  # Rows in a component: the least, and the least on average.
# In more columns, the search for warps would take longer than all the rest.
_MOST_WARPED = 128
_LAST_FEW = 10
_FEWEST_TO_LOOK, _DOUBT = 20, 0.001


@dataclass(frozen=True)
class Structure:
    """Components, the sampled rows as they see them, and how the `tested` ones of those fared."""

    parts: ClassParts
    points: ClassRows
    trial: Trial


@dataclass(frozen=True)
class StructureSearch:
    """Goes from one Gaussian for each class to richer structures, while the `tested` rows gain."""

    tested: Indices
    shares: Floats
    pooled: bool

    def best(self, parts: ClassParts, points: ClassRows) -> Structure:
        parts = replace(parts, floor=_floor(parts, points))
        if len(np.unique(points.classes)) < len(parts):
            # A class has no sampled row, so nothing can be fitted anew.
            return self._tuned(parts, points)
        if points.subgroups.any():
            parts, points = _regrouped(parts, points, points.subgroups)
        best = self._tuned(parts, points)
        if _look_gaussian(parts, points.take(self.tested)):
            return best
        if warps := _warps(parts, points):
            bent = replace(points, values=warps.apply(Table(points.values)).values)
            parts = replace(parts, warps=warps, floor=_floor(parts, bent)).refitted(bent)
            warped = self._tuned(parts, bent)
            best = best if significant(warped.trial.losses - best.trial.losses) else warped
        return self._split(best)

    def _tuned(self, parts: ClassParts, points: ClassRows) -> Structure:
        """With all components shrunk alike, or with tight ones spared if that does better."""
        ways = [replace(parts, sparing=False)]
        if not self.pooled and (spared := replace(parts, sparing=True)).exposures.min() < 1:
            ways.append(spared)
        trials = [self._tuner(way, points).best(self.pooled) for way in ways]
        best = preferred(trials)
        return Structure(ways[best is not trials[0]], points, best)

    def _tuner(self, parts: ClassParts, points: ClassRows) -> Tuner:
        return Tuner(parts, points.take(self.tested), self.shares)

    def _split(self, best: Structure) -> Structure:
        """Cut each class in 2, 4, 8 and 16. A class keeps a cut only if its own rows get likelier,
        and all are undone unless the log loss falls."""
        classes, cutter = best.points.classes[self.tested], _Cutter(best.parts, best.points)
        for count in _COUNTS:
            if not significant(best.trial.losses):
                break
            before, cut = best.points.components, cutter.cut(count)
            finer = np.where(cut >= 0, before.max() + 1 + cut, before)
            if (cut < 0).all():
                break
            tuner = self._tuner(*_regrouped(best.parts, best.points, finer))
            densities = tuner.given(best.trial.shrinkage, best.trial.law).densities
            gains = (densities - best.trial.densities) * best.trial.weights
            verdicts = {index: significant(gains[rows]) for index, rows in group_rows(classes)}
            # A class that was not tested follows most of those that were.
            gained = np.full(len(self.shares), np.mean(list(verdicts.values())) > 0.5)
            gained[list(verdicts)] = list(verdicts.values())
            if not gained.any():
                break
            numbers = np.where(gained[best.points.classes], finer, before)
            split = self._tuned(*_regrouped(best.parts, best.points, numbers))
            if split.trial.loss >= best.trial.loss:
                break
            # A gain that is not yet significant may be so after a finer cut.
            best = split if significant(best.trial.losses - split.trial.losses) else best
        return best


class _Cutter:
    """Cuts the Ward tree of each class, or of each of its subgroups, and improves the cut by EM."""

    def __init__(self, parts: ClassParts, points: ClassRows) -> None:
        frame = parts.frame
        steps = frame.kept(points.values - parts.means[points.components])
        scale = np.sqrt(frame.family.constrained(parts.target))
        # A missing cell counts as its class's mean.
        self._steps, self._points = np.nan_to_num(steps / scale), points
        floor = np.maximum(parts.floor / scale**2, 1e-9)
        self._design = Design(floor, Student(6.0), 4 * (len(scale) + 3), 20, frame.family)
        self._typical = max(_TYPICAL, len(scale) // 8)
        self._trees: dict[int, WardTree] = {}

    def cut(self, count: int) -> Indices:
        """A number for each row's component, or -1 where its class is too small to be cut."""
        found = np.full(len(self._points), -1)
        for index, rows in group_rows(self._points.components):
            steps, weights = self._steps[rows], self._points.weights[rows]
            if min(len(rows), weights.sum()) < count * self._typical:
                continue
            if index not in self._trees:
                self._trees[index] = WardTree(steps[:_TREE_ROWS], 5)
            labels = self._trees[index].cut(count)
            start = np.zeros((labels.max() + 1, len(rows)))
            start[labels, np.arange(len(labels))] = 1
            shares = improve(steps, weights, Start(start), self._design, _STEPS).memberships
            sizes = np.bincount(shares.argmax(axis=0), np.minimum(weights, 1), len(shares))
            if (large := sizes >= _SMALLEST).any():
                found[rows] = index * count + shares[large].argmax(axis=0)
        return found


def _look_gaussian(parts: ClassParts, points: ClassRows) -> bool:
    """Whether no class shows skew or groups, so that a search for them would be time lost."""
    steps, classes = parts.frame.kept(points.values) / np.sqrt(parts.target), []
    for _, rows in group_rows(points.components):
        if len(rows) < _FEWEST_TO_LOOK or np.isnan(own := steps[rows]).any():
            return False
        own -= own.mean(axis=0)
        classes.append(np.column_stack([own, own @ longest_axis(own)]))
    # Skew that is slight in each class can be plain in all of them together.
    classes.append(np.vstack([own / own.std(axis=0) for own in classes]))
    return all(columns_look_gaussian(own, _DOUBT / len(classes)) for own in classes)


def _regrouped(
    parts: ClassParts, points: ClassRows, numbers: Indices
) -> tuple[ClassParts, ClassRows]:
    """With rows of equal numbers as components, in the order of their classes."""
    keys = points.classes * (numbers.max() + 1) + numbers
    points = replace(points, components=np.unique(keys, return_inverse=True)[1])
    return parts.refitted(points), points


def _floor(parts: ClassParts, points: ClassRows) -> Floats:
    """The variance that rounding to each column's usual step hides."""
    gaps = np.diff(np.sort(parts.frame.kept(points.values[:1000]), axis=0), axis=0)
    ranked = np.sort(np.where(gaps > 0, gaps, np.inf), axis=0)
    steps = ranked[(gaps > 0).sum(axis=0) // 2, np.arange(gaps.shape[1])]
    return np.asarray(np.where(steps < np.inf, steps, 0.0) ** 2 / 12)


def _warps(parts: ClassParts, points: ClassRows) -> Warps | None:
    """Those that make the classes most Gaussian. Columns in an exact relation stay straight."""
    frame, support = parts.frame, parts.frame.support.support
    free = frame.support.kept
    if support and support.relations is not None:
        free = np.setdiff1d(free, np.flatnonzero(support.involved.any(axis=0)))
    if not frame.family.unit_free or not 0 < len(free) <= _MOST_WARPED:
        return None
    some = points.take(slice(min(sample_size(len(free)), 2000)))
    weights = some.weights / some.weights.mean()
    table = Table(some.values, weights=weights, labels=some.components, precision=frame.precision)
    sample = Sample.draw(table.select(free), len(some))
    warps = choose_for_sample(sample, frame.family.sums.outer).warps
    return warps and _straightened(replace(warps, columns=free[warps.columns]), points.values)


def _straightened(warps: Warps, values: Floats) -> Warps:
    """Those that turn straight soon after the last of the `values` on their long side.

    A logarithm would make a modest step of a value far beyond them, which would not be rejected.
    """
    ratios = np.sort(np.nan_to_num((values[:, warps.columns] - warps.pole) / warps.usual), axis=0)
    # New values pass the last by about as much as the last few are spread: not at all at a bound.
    farthest = ratios[-1] ** 2 / np.maximum(ratios[-_LAST_FEW:][0], 1)
    ends, rising = warps.pole + farthest * warps.usual, warps.usual > 0
    low = np.where(rising, warps.low, np.maximum(warps.low, ends))
    return replace(warps, low=low, high=np.where(rising, np.minimum(warps.high, ends), warps.high))
