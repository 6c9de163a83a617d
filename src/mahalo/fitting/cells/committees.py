"""Fit a committee to all of a sample's rows, and again without each fold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.model.cells.choices import Choices
from mahalo.model.cells.committee import SCALES, Committee, points_of
from mahalo.model.cells.gauge import Gauge
from mahalo.rows.arrays import Floats, Indices, first_largest
from mahalo.rows.kernels.compiled import cells as loops
from mahalo.rows.kernels.compiled.cells import MEMBERS

# The covariance within all of a member's components is worth so many rows to each, per column.
_PRIOR = 0.25
# The variance that is added to each indicator in a member of several components. In one component
# alone a choice always varies, and a ridge would only weaken its effect.
_RIDGE, _LEAST_RIDGE = 0.06, 0.002
# No number is known more closely than this part of its variance.
_LEAST_VARIANCE = 1e-7
# Members differ by the metric that parts their rows. Columns' weights have this gamma shape.
_METRIC_SHAPE = 2.0
_MEANS_STEPS, _MOST_EM_STEPS = 8, 100
# The components expect the holes anew once for each of these shares of the cells that is missing.
_MISSING_FOR_STEPS = 0.0, 0.02
# In deviations: no value counts for more in parting the rows.
_TAME = 4
# The rows that an empty component has, at the centre of all.
_FAINT = 1e-3

Gaussians = tuple[Floats, Floats]


@dataclass(frozen=True, eq=False)
class CellRows:
    """Weighted rows, whose numbers were rounded to a `grid`. EM expects what their holes hide."""

    values: Floats
    weights: Floats
    gauge: Gauge
    choices: Choices
    grid: Floats

    def committee(
        self, sizes: Floats, folds: int, tolerance: float, rng: np.random.Generator
    ) -> Committee:
        """With so many components in each member, and as yet with equal votes.

        EM runs until the means and covariances of one component move by less than the `tolerance`.
        """
        whole = np.zeros((len(self.values), MEMBERS))
        width, missing = self._points.shape[2], np.isnan(self._points).mean()
        law: Gaussians = loops.room(1, width), np.eye(width)[None, ..., None] + loops.room(1, 1, 1)
        for _ in range(_MOST_EM_STEPS if missing else 0):
            earlier, law = law, self._step(whole, np.ones(MEMBERS), law)
            moved = max(np.abs(new - old).max() for new, old in zip(law, earlier, strict=True))
            if moved < tolerance:
                break
        parts = self._parts(sizes, law, rng)
        for _ in range(np.count_nonzero(missing > np.array(_MISSING_FOR_STEPS))):
            law = self._step(parts, sizes, law)
        sums = self._sums(parts, sizes, law, folds)
        means, covariances, shares = self._gaussians(sums, sizes)
        levels = self._level_shares(parts, means, folds)
        votes = np.full((self.values.shape[1], MEMBERS), 1 / MEMBERS)
        return Committee(self.gauge, self.choices, means, covariances, shares, levels, votes)

    def _step(self, parts: Floats, sizes: Floats, law: Gaussians) -> Gaussians:
        means, covariances, _ = self._gaussians(self._sums(parts, sizes, law, 1), sizes)
        return means[0], covariances[0]

    def _sums(self, parts: Floats, sizes: Floats, law: Gaussians, folds: int) -> Floats:
        """For each fit and component, the expected products of its rows' axes and 1."""
        size = self._points.shape[2] + 1
        sums = loops.room(1 + folds, int(sizes.max()), size, size)
        room = loops.room(size), loops.room(size, size), np.empty(size, np.intp)
        gaussians = np.ascontiguousarray(law[0]), loops.inverses(law[1])[0]
        loops.accumulate(self._points, 1.0 * SCALES, self.weights, parts, gaussians, room, sums[1:])
        return _without_each(sums)

    def _gaussians(self, sums: Floats, sizes: Floats) -> tuple[Floats, Floats, Floats]:
        """Means, covariances and shares, from `_sums`."""
        (count, width), axes = self._points.shape[1:], np.arange(self._points.shape[2])
        counts = np.maximum(sums[:, :, -1, -1], 0) + _FAINT
        centre = sums[:, :, -1, :-1].sum(axis=1, keepdims=True) / counts.sum(axis=1)[:, None, None]
        means = (sums[:, :, -1, :-1] + _FAINT * centre) / counts[:, :, None]
        lower = np.maximum.outer(axes, axes) * (width + 1) + np.minimum.outer(axes, axes)
        scatter = sums.reshape(*sums.shape[:2], -1, MEMBERS).take(lower, axis=2)
        for own, mean, size, middle in zip(scatter, means, counts, centre, strict=True):
            own -= (mean * size[:, None])[:, None] * mean[:, :, None]
            own += _FAINT * middle[:, None] * middle[:, :, None]
        total, prior = counts.sum(axis=1, keepdims=True), _PRIOR * self.values.shape[1]
        scatter += (
            scatter.sum(axis=1, keepdims=True)
            * (prior / np.maximum(total - sizes, 1))[:, :, None, None]
        )
        # A new row lies farther from a fit than the fitted rows do.
        scatter *= ((1 + width / count) / (counts + prior))[:, :, None, None]
        # This keeps few rows from showing relations by chance. It fades quickly as they grow in
        # number, so that exact relations stay sharp.
        lean = (2 * width / (2 * width + count)) ** 4 + (4 / count) ** 4
        # An indicator's variance is at most a quarter of a standardised column's.
        ridges = np.outer(
            1 + 3 * self.choices.ordered[self.choices.axis_owners],
            np.where(sizes > 1, _RIDGE, _LEAST_RIDGE),
        )
        scatter[:, :, axes, axes] += np.vstack([self._floor, ridges]) + lean
        return means, scatter, counts / total

    def _parts(self, sizes: Floats, law: Gaussians, rng: np.random.Generator) -> Floats:
        """Each row's component in each member, by k-means in a random metric.

        Steps of EM from here would make the members more alike, and their consensus no better.
        """
        choices, numbers, parts = (
            self.choices,
            len(self.grid),
            np.zeros((len(self.values), MEMBERS)),
        )
        points = np.ascontiguousarray(self._completed(law).clip(-_TAME, _TAME).mT)
        for member in np.flatnonzero(sizes > 1):
            weights = rng.gamma(np.full(self.values.shape[1], _METRIC_SHAPE))
            count = int(sizes[member])
            # Two levels then lie as far apart as two standardised numbers do on average.
            weights[numbers:] *= np.where(choices.ordered, 1, 2)
            weights = np.append(weights[:numbers], weights[numbers + choices.axis_owners])
            view = np.vstack(
                [points[SCALES[member]] * np.sqrt(weights)[:, None], np.ones(len(parts))]
            )
            parts[:, member] = _k_means(view, rng.choice(len(parts), count, replace=False))
        return parts

    def _completed(self, law: Gaussians) -> Floats:
        """The points with what one component expects in their holes."""
        points = self._points.copy()
        if len(rows := np.flatnonzero(np.isnan(points[0]).any(axis=1))):
            shares, levels = (
                np.ones((1, 1, MEMBERS)),
                np.ones((1, 1, 1, MEMBERS)) * self.choices.shares[:, None],
            )
            single = Committee(
                self.gauge, self.choices, law[0][None], law[1][None], shares, levels, shares[0]
            )
            said = single.opinions(self.values[rows], 0 * rows)
            guesses = np.concatenate(
                [said.centres[..., [0, -1]].T, said.chances[..., [0, -1]].T @ self.choices.corners],
                axis=2,
            )
            points[:, rows] = np.where(np.isnan(points[:, rows]), guesses, points[:, rows])
        return points

    def _level_shares(self, parts: Floats, means: Floats, folds: int) -> Floats:
        choices, cells = self.choices, self.values[:, len(self.grid) :]
        shape = 1 + folds, means.shape[1], len(choices.values), MEMBERS
        rows, columns = np.nonzero(choices.values[nearest := choices.nearest(cells)] == cells)
        places = (
            1 + rows[:, None] % folds,
            parts[rows].astype(np.intp),
            nearest[rows, columns, None],
            np.arange(MEMBERS),
        )
        found = np.bincount(
            np.ravel_multi_index(places, shape).ravel(),
            self.weights[rows].repeat(MEMBERS),
            np.prod(shape),
        )
        found = np.maximum(_without_each(1.0 * found.reshape(shape)), 0)
        # Each component has half a row more of the whole table, and each member of each level.
        found = found + (choices.shares[:, None] + 1 / (parts.max(axis=0) + 1)) / 2
        return np.asarray(found / (choices.belongs @ choices.belongs.T @ found))

    @cached_property
    def _points(self) -> Floats:
        return points_of(self.gauge, self.choices, self.values)

    @cached_property
    def _floor(self) -> Floats:
        """For each number and member, the variance that rounding adds."""
        slopes = np.array(self.gauge.slopes(self.gauge.undo(1, 0 * self.grid)))[SCALES]
        return np.asarray(np.minimum(self.grid * slopes, 0.5).T ** 2 / 12 + _LEAST_VARIANCE)


def _k_means(columns: Floats, seeds: Indices) -> Indices:
    """Each row's part, from the centres at some rows. The last of the `columns` is all 1."""
    centres, order = columns[:, seeds].T, 1e-9 * np.arange(len(seeds))
    for step in range(_MEANS_STEPS, 0, -1):
        # Rounding must not decide between centres that are equal.
        centres[:, -1] = -np.vecdot(centres[:, :-1], centres[:, :-1]) / 2 - order
        nearness = centres @ columns
        if step > 1:
            sums = np.equal(nearness, nearness.max(axis=0), out=nearness) @ columns.T
            centres = sums / (sums[:, -1:] + 1e-9)
    return np.asarray(first_largest(nearness))


def _without_each(sums: Floats) -> Floats:
    """Over an empty entry and then the folds' sums, write their total and that without each."""
    sums[1:].sum(axis=0, out=sums[0])
    np.subtract(sums[0], sums[1:], out=sums[1:])
    return sums if len(sums) > 2 else sums[:1]
