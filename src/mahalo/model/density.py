"""The density of a table's clean rows, and how far out a row lies in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.covariance import FULL, Stack
from mahalo.model.components import Components
from mahalo.model.conditionals import Conditionals, log_sum, normalised, wrong_cells
from mahalo.model.drivers import Predictor
from mahalo.model.laws import Student
from mahalo.model.near_zero import USUAL_SQUARE, NearZero
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask, first_largest, half_power, one_in_each_row
from mahalo.rows.labels import group_rows

# Tails this heavy let no error pull a component, and cost Gaussian rows next to nothing.
LAW = Student(8.0)
# What the shared covariance is worth to each component, in rows for each column.
PRIOR_ROWS = 2
# If fewer of the fitted rows than this were drawn, the pull of those that were is disregarded.
_LEAST_OWN_SHARE = 0.02
_FREEDOM_PER_COLUMN = 2.0
_LARGEST = 1e280
# In deviations. Squares of this still leave room for the digits of a row's other cells.
_FARTHEST = 1e5
# The formula for leaving a row out fails for one that alone makes a direction, or a component.
_MOST_LEVERAGE, _MOST_PULL = 0.95, 0.5


class Scored(NamedTuple):
    """For each row: its score, its nearest component, its D² from that, and its observed cells."""

    scores: Floats
    nearest: Indices
    squared: Floats
    ranks: Floats


@saved_as(
    "density: density[d]",
    components="components[k, d]",
    rows="float",
    log_heights="float[k]",
    near_zero="near_zero[d] | None",
)
@dataclass(frozen=True, eq=False)
class Density:
    """Student `components` of full rank, fitted to so many `rows`.

    A row's score s is a soft minimum of its squared distances: it solves k(s) = Σ height × k(D²),
    for the Student kernel k. The heights add to 1. Rows are on the host.
    """

    components: Components
    rows: float
    log_heights: Floats
    near_zero: NearZero | None = None

    @property
    def width(self) -> int:
        return len(self.components.means[0])

    def score(self, warped: Table, own: Floats | float = 0.0) -> Scored:
        """`own` is the chance that a row took part in the fit."""
        squared, ranks = self.components.squared_distances(warped)
        # Each missing cell would add 1 on average.
        expected = np.fmin(squared, _LARGEST) + (warped.width - ranks)
        took_part = (own.max() if isinstance(own, np.ndarray) else own) >= _LEAST_OWN_SHARE
        if len(squared) == 1:
            scores = self._left_out(expected, own) if took_part else expected
            return Scored(scores[0], np.zeros(warped.count, np.intp), squared[0], ranks)
        scores, odds = self._soften(expected)
        nearest = first_largest(odds)
        if took_part:
            scores = self._soften(self._left_out(expected, own * odds / odds.sum(axis=0)))[0]
        return Scored(scores, nearest, one_in_each_row(squared.T, nearest), ranks)

    def blurred_scores(self, points: Floats, blurs: Floats) -> Floats:
        """The scores if noise of these deviations, in the columns' units, were added."""
        stack, noise = self.stack, np.diag((blurs / self._standard[1]) ** 2)
        given = Conditionals(
            FULL.stack(stack.means, stack.covariances + noise, noise[0] * 0), points
        )
        return self._soften(np.fmin(given.squared.T, _LARGEST) + given.holes.counts)[0]

    def _left_out(self, squared: Floats, memberships: Floats | float) -> Floats:
        """Take each row's own pull out of the means and covariances, so that it counts as new."""
        pulls, prior = memberships * LAW.pull(squared, self.width), PRIOR_ROWS * self.width
        sizes = self.rows * self.components.shares[:, None]
        leverage = pulls * squared * ((1 + prior / self.rows) / (sizes + prior))
        left = 1 - np.minimum(leverage, _MOST_LEVERAGE)
        left *= (1 - np.minimum(pulls / sizes, _MOST_PULL)) ** 2
        return np.asarray(squared / left)

    def drivers(self, warped: Table, nearest: Indices) -> tuple[Indices, Floats]:
        """Each row's driver by its nearest component, and the value expected there."""
        drivers, expected = np.empty(warped.count, np.intp), np.empty(warped.count)
        for component, rows in group_rows(nearest):
            drivers[rows], expected[rows] = self._predictors[component].drivers(warped.take(rows))
        return drivers, self._unwarped(drivers, expected)

    def wrong_cells(self, cells: Floats) -> tuple[Mask, Floats]:
        """For odd rows: the cells at fault, and what the others lead one to expect of each."""
        points = self.points(cells).clip(-_FARTHEST, _FARTHEST)
        wrong, expected = wrong_cells(self.stack, self.components.shares, LAW, points)
        return wrong, self.cells(expected)

    def scores(self, cells: Floats, own: Floats | float = 0.0) -> Floats:
        return self.score(self.components.warped(Table(cells)), own).scores

    def smallness(self, cells: Floats) -> Floats:
        """Each row's largest square by `near_zero`, or the usual one if that is more."""
        if not self.near_zero:
            return np.full(len(cells), USUAL_SQUARE)
        return np.asarray(self.near_zero.squares(cells).max(axis=1, initial=USUAL_SQUARE))

    def expected(self, cells: Floats) -> Floats:
        """What each cell's row's other cells predict for it."""
        given = Conditionals(self.stack, self.points(cells).clip(-_FARTHEST, _FARTHEST))
        return self.cells(given.expected(given.log_densities_without(self.components.shares, LAW)))

    def points(self, cells: Floats) -> Floats:
        """The rows as the `stack` describes them."""
        centre, scale = self._standard
        points: Floats = self.components.warped(Table(cells)).values - centre
        points /= scale
        return points

    def cells(self, points: Floats) -> Floats:
        columns = np.tile(np.arange(self.width), len(points))
        return self.cell_values(columns, points.ravel()).reshape(points.shape)

    def cell_values(self, columns: Indices, points: Floats) -> Floats:
        """The values of single cells, each of one of the `columns`, that have these points."""
        centre, scale = self._standard
        return self._unwarped(columns, centre[columns] + scale[columns] * points)

    def log_slopes(self, cells: Floats) -> Floats:
        """For each cell, ln of the rate at which its point moves with it; 0 if it is missing."""
        logs = -np.log(self._standard[1][:, None]).repeat(len(cells), axis=1)
        if warps := self.components.warps:
            logs[warps.columns] += warps.log_slopes(Table(cells))
        logs.T[np.isnan(cells)] = 0.0
        return logs.T

    @cached_property
    def stack(self) -> Stack:
        """The components, in standardised columns."""
        centre, scale = self._standard
        matrices = np.array([each.covariance for each in self.components.gaussians])
        means = (self.components.means - centre) / scale
        return FULL.stack(means, matrices / np.outer(scale, scale), np.zeros(self.width))

    @cached_property
    def _standard(self) -> tuple[Floats, Floats]:
        largest = self.components.gaussians[self.components.shares.argmax()]
        return largest.mean, largest._covariance.deviations

    def _unwarped(self, columns: Indices, values: Floats) -> Floats:
        warps = self.components.warps
        return warps.undo_cells(columns, values, self.width) if warps else values

    @cached_property
    def _predictors(self) -> list[Predictor]:
        return [Predictor(each.mean, each._covariance) for each in self.components.gaussians]

    @cached_property
    def _kernel(self) -> tuple[int, Floats]:
        """Twice the Student kernel's power, and the heights as factors of its bases."""
        twice_power = int(LAW.freedom) + self.width
        return twice_power, np.exp(-2 / twice_power * self.log_heights)[:, None]

    def _soften(self, squared: Floats) -> tuple[Floats, Floats]:
        """The scores, and each component's term of the sum as a part of the largest."""
        twice_power, factors = self._kernel
        bases = squared + LAW.freedom
        bases *= factors
        least = bases.min(axis=0)
        odds = half_power(np.divide(least, bases, out=bases), twice_power)
        return least * odds.sum(axis=0) ** (-2 / twice_power) - LAW.freedom, odds


class Likelihoods:
    """The densities of some rows' observed `cells`, in their own units, as logarithms."""

    def __init__(self, density: Density, cells: Floats) -> None:
        self.density, self.cells = density, cells
        self.points, self.log_slopes = density.points(cells), density.log_slopes(cells)
        if near := density.near_zero:
            self.log_slopes[:, near.columns] += near.log_factors(cells)
        # In many columns, the fit's heavy tails would account for any error in a row's scale.
        self.law = Student(max(LAW.freedom, _FREEDOM_PER_COLUMN * density.width))
        self._shares, self._jacobians = density.components.shares, self.log_slopes.sum(axis=1)

    @cached_property
    def of_rows(self) -> Floats:
        logs = Conditionals(self.density.stack, self.points).log_densities(self._shares, self.law)
        return np.asarray(log_sum(logs) + self._jacobians)

    @cached_property
    def without_each_cell(self) -> Floats:
        """Of the row's other cells."""
        return np.asarray(log_sum(self._without) + self._jacobians[:, None] - self.log_slopes)

    def expected(self, column: int) -> Floats:
        """What the rows' other cells predict for one."""
        centres = self.given.points[:, column, None] - self.given.steps[:, column]
        points = (normalised(self._without[:, column].copy()) * centres).sum(axis=1)
        return self.density.cell_values(np.full(len(points), column), points)

    @cached_property
    def _without(self) -> Floats:
        return self.given.log_densities_without(self._shares, self.law)

    @cached_property
    def of_each_cell(self) -> Floats:
        """By itself."""
        stack = self.density.stack
        variances = stack.covariances.diagonal(axis1=1, axis2=2).T
        squared = (self.points[..., None] - stack.means.T) ** 2 / variances
        logs = log_sum(
            self.law.log_density(squared, 1.0, np.log(self._shares / np.sqrt(variances)))
        )
        return np.asarray(np.nan_to_num(logs) + self.log_slopes)

    @cached_property
    def given(self) -> Conditionals:
        return Conditionals(self.density.stack, self.points.clip(-_FARTHEST, _FARTHEST))
