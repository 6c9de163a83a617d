"""Fit a committee to all of a sample's rows, and again without each fold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mahalo.fitting.mixtures import Design, Start, improve
from mahalo.model.cells.choices import Choices
from mahalo.model.cells.committee import Committee, Gauge
from mahalo.model.laws import Student
from mahalo.rows.arrays import Floats

# The covariance within all of a member's components is worth so many rows to each, per column.
_PRIOR = 0.4
# The variance that is added to each indicator in a member of several components. In one component
# alone a choice always varies, and a ridge would only weaken its effect.
_RIDGE, _LEAST_RIDGE = 0.04, 0.002
# No number is known more closely than this part of its variance.
_LEAST_VARIANCE = 1e-7
# A member of several components has less doubt about a missing cell than one component has.
_DOUBT_LEFT = 0.8
# Members differ by the metric that parts their rows. Columns' weights have this gamma shape.
_METRIC_SHAPE = 0.5
_MEANS_STEPS, _MOST_EM_STEPS = 4, 60
# Missing cells are first guessed under tails so heavy that no wrong cell can pull the guesses.
_FIRST_LAW = Student(6.0)
# In deviations: no value counts for more in parting the rows.
_TAME = 4
_FAINT = 1e-3


class Completed(NamedTuple):
    """Points with guesses in their holes.

    Attributes
    ----------
    doubt : the mean covariance of what the guesses leave unknown
    floor : the variance that rounding adds to each number
    levels : for each row and level, 1 if the row has it
    """

    gauge: Gauge
    choices: Choices
    points: Floats
    weights: Floats
    doubt: Floats
    floor: Floats
    levels: Floats

    @classmethod
    def of(
        cls,
        values: Floats,
        weights: Floats,
        gauge: Gauge,
        choices: Choices,
        grid: Floats,
        tolerance: float,
    ) -> "Completed":
        """By EM for one Student law, to a `tolerance`. The numbers were rounded to their `grid`."""
        count, numbers = len(values), len(grid)
        points, nearest, _ = choices.after(gauge(values[:, :numbers]), values)
        slopes = gauge.slopes(gauge.undo(np.arange(numbers), np.zeros((1, numbers))))[0]
        floor = np.minimum(grid * slopes, 0.5) ** 2 / 12 + _LEAST_VARIANCE
        levels = np.zeros((count, len(choices.values)))
        levels[np.arange(count)[:, None], nearest] = choices.values[nearest] == values[:, numbers:]
        self = cls(gauge, choices, points, weights, np.zeros((points.shape[1],) * 2), floor, levels)
        if not (missing := np.isnan(points)).any():
            return self
        ridge = self.ridge(_LEAST_RIDGE) + _lean(points.shape[1], count)
        start, design = Start(np.ones((1, count))), Design(ridge, _FIRST_LAW)
        given = improve(points, weights, start, design, _MOST_EM_STEPS, tolerance).start.given
        assert given is not None
        # A far row's holes are less sure, up to the variance of a law with 3 degrees of freedom.
        scales = (_FIRST_LAW.freedom + given.squared[:, 0]) / (_FIRST_LAW.freedom - 2 + given.ranks)
        scales = np.minimum(scales, 3) * weights / weights.sum()
        doubt = given.uncertainty(scales[:, None])[0] - np.diag(ridge * (scales @ missing))
        return self._replace(points=given.completed(0), doubt=doubt)

    def ridge(self, size: float) -> Floats:
        # An indicator's variance is at most a quarter of a standardised column's.
        sizes = np.where(self.choices.ordered, 4 * size, size)[self.choices.axis_owners]
        return np.append(self.floor, sizes)

    def partition(self, count: int, rng: np.random.Generator) -> Floats:
        """The rows' memberships of so many parts, by k-means in a random metric.

        Steps of EM from here would make the members more alike, and their consensus no better.
        """
        numbers, choices = len(self.floor), self.choices
        if count == 1:
            return np.ones((1, len(self.points)))
        weights = rng.gamma(_METRIC_SHAPE, size=numbers + len(choices.ordered))
        # Two levels then lie as far apart as two standardised numbers do on average.
        weights[numbers:] *= np.where(choices.ordered, 1, 2)
        weights = np.append(weights[:numbers], weights[numbers + choices.axis_owners])
        view = self.points.clip(-_TAME, _TAME) * np.sqrt(weights)
        centres = view[rng.choice(len(view), count, replace=False)]
        for _ in range(_MEANS_STEPS):
            # Rounding must not decide between centres that are equal.
            nearness = view @ centres.T - ((centres**2).sum(axis=1) / 2 + 1e-9 * np.arange(count))
            parts: Floats = np.eye(count).take(nearness.argmax(axis=1), axis=1)
            centres = parts @ view / (parts.sum(axis=1, keepdims=True) + 1e-9)
        return parts

    def committees(self, partitions: Sequence[Floats], folds: int) -> list[Committee]:
        """Without each of so many folds, which take the rows in turn; and last, with all rows."""
        choices, (count, width) = self.choices, self.points.shape
        counts = np.array([len(each) for each in partitions])
        members, firsts = np.arange(len(counts)).repeat(counts), counts.cumsum() - counts
        weights, centre = np.vstack(partitions) * self.weights, self.points.mean(axis=0)
        steps = np.column_stack([self.points - centre, np.ones(count)])
        turns = [slice(fold, None, max(folds, 1)) for fold in range(max(folds, 1))]
        sums = _without_each([_products(steps[at], weights[:, at]) for at in turns], folds)
        sizes = np.maximum(sums[..., -1, -1], 0) + _FAINT
        means = sums[..., :-1, -1] / sizes[..., None]
        scatter = sums[..., :-1, :-1] - sums[..., :-1, -1:] * means[..., None, :]
        totals = np.add.reduceat(sizes, firsts, axis=1)

        freedoms = np.maximum(totals - counts, 1)[..., None, None]
        pooled, single = np.add.reduceat(scatter, firsts, axis=1) / freedoms, counts == 1
        prior = _PRIOR * (len(self.floor) + len(choices.ordered))
        covariances = (scatter + prior * pooled[:, members]) / (sizes + prior)[..., None, None]
        ridges = np.where(single[:, None], self.ridge(_LEAST_RIDGE), self.ridge(_RIDGE))
        added = (ridges + _lean(width, count))[..., None] * np.eye(width)
        covariances += (added + np.where(single, 1, _DOUBT_LEFT)[:, None, None] * self.doubt)[
            members
        ]

        levels = _without_each([weights[:, at] @ self.levels[at] for at in turns], folds)
        # Each member has half a row more of each level, and each component of the whole table.
        levels = np.maximum(levels, 0) + (choices.shares + 1 / counts[members, None]) / 2
        levels /= levels @ choices.belongs @ choices.belongs.T
        fits = zip(means + centre, covariances, sizes / totals[:, members], levels, strict=True)
        return [
            Committee(self.gauge, choices, mean, covariance, shares, members, level.T.copy())
            for mean, covariance, shares, level in fits
        ]


def _lean(width: int, count: int) -> float:
    """The variance added to each axis. It keeps few rows from showing relations by chance, and
    fades quickly as they grow in number, so that exact relations stay sharp."""
    return float((2 * width / (2 * width + count)) ** 4 + (4 / count) ** 4)


def _products(steps: Floats, weights: Floats) -> Floats:
    weighted = np.multiply(weights[:, None], steps.T, order="C").reshape(-1, len(steps))
    return (weighted @ steps).reshape(len(weights), steps.shape[1], -1)


def _without_each(sums: list[Floats], folds: int) -> Floats:
    total = np.sum(sums, axis=0)
    return np.array([*(total - own for own in sums[:folds]), total])
