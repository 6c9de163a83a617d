"""Choose what describes the classes: which columns are warped, and how many components each has."""

from dataclasses import replace

import numpy as np

from mahalo.fitting.mixtures import Design, Search
from mahalo.fitting.mixtures.em import log_joint
from mahalo.fitting.mixtures.profiles import longest_axis
from mahalo.fitting.normality import shape_statistics
from mahalo.fitting.warping import choose_warps, unrelated
from mahalo.model.laws import Student
from mahalo.model.warps import Warps
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.labels import group_rows
from mahalo.sketch import Sketch
from mahalo.sketch.profile import RIDGE
from mahalo.tasks.classify.frame import encoded
from mahalo.tasks.classify.parts import ClassParts, labels_of
from mahalo.tasks.classify.training import Training, completed
from mahalo.tasks.classify.tuning import Trial, Tuner, significant

# Doubling reaches a curved class's many components in few rounds.
_COUNTS = (2, 4, 8, 16)
# A cut is sought among so many of a class's rows, and improved by so many steps of EM.
_SEARCHED_ROWS, _STEPS = 400, 3
# Heavy tails, a strong shared covariance and nearly even shares keep a cut from chasing a few rows.
_CUT_LAW, _CUT_STRENGTH, _SHARE_ROWS = Student(6.0), 4, 20
# Rows in a component: the least, and the least on average, which wide tables raise.
_SMALLEST, _TYPICAL, _COLUMNS_PER_ROW = 3, 6, 8
# So many rows place the warps and each column's rounding step.
_SHAPING_ROWS = 500
# In more columns, the search for warps would take longer than all the rest.
_MOST_WARPED = 128
# So many of a column's last values show how far new ones will pass them.
_LAST_FEW = 10
# The searches take most of a fit's time, so classes of so many rows must fail a test first.
_DOUBT, _FEWEST_TO_TEST = 0.001, 20


def best_structure(training: Training, tested: Indices, shares: Floats, pooled: bool) -> Trial:
    """Go from one Gaussian for each class to richer structures, while the `tested` rows gain."""
    parts, points = training.parts, training.points()
    seen = training.frame.kept(encoded(training.rows(), training.encoding))
    # An indicator has a ridge already, in place of its rounding.
    rounding = seen.take(slice(_SHAPING_ROWS)).profile.steps ** 2 / 12
    parts = replace(parts, floor=np.where(parts.floor > 0, parts.floor, rounding))
    straight = Tuner(parts, points, tested, shares, pooled)
    # Nothing can be fitted anew if a class has no sampled row.
    if len(np.unique(labels_of(points))) < len(parts) or _is_gaussian(parts, points.take(tested)):
        return straight.best()
    if not (warps := _warps(training, seen)):
        return _split(straight.best())
    bent = replace(seen, values=warps.apply(Table(seen.values)).values)
    bent = completed(bent, parts.family, training.parts.floor)
    parts = replace(parts, warps=warps).refitted(bent, parts.owners)
    best = replace(straight, parts=parts, points=bent).best()
    if significant(best.losses - straight.given(best.shrinkage, best.law).losses):
        best = straight.best(best.shrinkage)
    return _split(best)


def _split(best: Trial) -> Trial:
    """Cut each class in 2, 4, 8 and 16. A class keeps a cut only if its own rows get likelier, and
    all are undone unless the log loss falls."""
    whole, least = best.tuner, best.losses.sum()
    for count in _COUNTS:
        if not significant(best.losses) or ((cut := _cut(whole, count)) < 0).all():
            break
        before = labels_of(best.tuner.points)
        finer = np.where(cut >= 0, before.max() + 1 + cut, before)
        gains = _regrouped(whole, finer).given(best.shrinkage, best.law).densities - best.densities
        verdicts = {k: significant(gains[rows]) for k, rows in group_rows(whole.classes)}
        # A class that was not tested follows most of those that were.
        gained = np.full(len(whole.shares), np.mean(list(verdicts.values())) > 0.5)
        gained[list(verdicts)] = list(verdicts.values())
        if not gained.any():
            break
        kept = np.where(gained[best.tuner.parts.owners[before]], finer, before)
        split = _regrouped(whole, kept).best(best.shrinkage)
        if (loss := split.losses.sum()) >= least:
            break
        least = loss
        # A gain that is not yet significant may be so after a finer cut.
        best = split if significant(best.losses - split.losses) else best
    return best


def _is_gaussian(parts: ClassParts, points: Sketch) -> bool:
    """Whether the third and fourth moments leave nothing for a warp or a cut to gain."""
    classes = []
    for _, rows in group_rows(labels_of(points)):
        if len(rows) < _FEWEST_TO_TEST:
            return False
        own = (points.values[rows] - points.values[rows].mean(axis=0)) / np.sqrt(parts.target)
        own = np.column_stack([own, own @ longest_axis(own)])
        classes.append(own / own.std(axis=0))
    # Skew that is slight in each class can be plain in all together. A χ²(2) has this quantile.
    most = 2 * np.log((len(classes) + 1) * own.shape[1] / _DOUBT)
    return all(shape_statistics(each).max() < most for each in (np.vstack(classes), *classes))


def _cut(whole: Tuner, count: int) -> Indices:
    """A number for each row's part of its component, or -1 where that is too small to be cut."""
    parts, points, family = whole.parts, whole.points, whole.parts.family
    scale = np.sqrt(family.constrained(parts.target))
    floor, width = parts.floor / scale**2 + RIDGE, len(scale)
    design = Design(floor, _CUT_LAW, _CUT_STRENGTH * (width + 3), _SHARE_ROWS, family)
    found = np.full(len(points), -1)
    for index, rows in group_rows(labels_of(points)):
        weights = points.weights[rows]
        if min(len(rows), weights.sum()) < count * max(_TYPICAL, width // _COLUMNS_PER_ROW):
            continue
        steps = (points.values[rows] - parts.means[index]) / scale
        some = slice(max(_SEARCHED_ROWS, _TYPICAL * count * width))
        search = Search(steps[some], weights[some], design, least=_TYPICAL)
        fit = search.improve(search.start(count), steps=_STEPS)
        squared = fit.gaussians.squared_distances(steps)
        scores = log_joint(fit.gaussians, fit.sizes + design.share_rows, squared, design.law)
        sizes = np.bincount(scores.argmax(axis=0), np.minimum(weights, 1), len(scores))
        if (large := sizes >= _SMALLEST).any():
            found[rows] = index * count + scores[large].argmax(axis=0)
    return found


def _regrouped(whole: Tuner, numbers: Indices) -> Tuner:
    """With rows of equal numbers as components, in the order of their classes."""
    parts, span = whole.parts, numbers.max() + 1
    keys = parts.owners[labels_of(whole.points)] * span + numbers
    keys, labels = np.unique(keys, return_inverse=True)
    points = replace(whole.points, labels=labels)
    return replace(whole, parts=parts.refitted(points, keys // span), points=points)


def _warps(training: Training, seen: Sketch) -> Warps | None:
    """Those that make the classes most Gaussian. Columns in an exact relation stay straight."""
    support, family = training.frame.support, training.parts.family
    free = (training.parts.floor == 0) & unrelated(support)[support.kept]
    columns = seen.order[free[seen.order]]
    if not family.unit_free or not 0 < len(columns) <= _MOST_WARPED:
        return None
    some = seen.take(slice(_SHAPING_ROWS))
    table = some.table().with_weights(some.weights / some.weights.mean()).select(columns)
    warps = choose_warps(table, family.sums.outer, quick=True).warps
    warps = warps and replace(warps, columns=columns[warps.columns]).take(np.arange(len(free)))
    return warps and _straightened(warps, seen.values)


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
