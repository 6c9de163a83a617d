"""Several mixtures of the same rows, from coarse to fine, and what each says about a cell.

Rows have p numbers and then q `Choices`, with l levels in all. The m members lie along the last
axis of a result, as the k components of all of them do in `Conditionals`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.covariance import FULL, Stack
from mahalo.model.cells.choices import Choices
from mahalo.model.conditionals import CellLaws, Conditionals
from mahalo.model.laws import Student
from mahalo.model.warps import Warps
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.sketch.profile import RIDGE

# The tails of each component. Held-out cells of real tables fit about as well from 6 to 30.
LAW = Student(10.0)
_LARGEST_LOG = 300.0
# A row is odd if its D² exceeds the usual ones by the square of a cell 3.5 deviations out.
_ODD_SQUARE = 12
# Cells × components that are worked on at once: as many as the cache holds or, with many
# patterns of missing cells, as repay the steps for each.
_CACHED, _BATCHED = 1 << 17, 1 << 20


@saved_as("gauge: gauge[p]", warps="warps[p] | None", centre="float[p]", scale="float[p]")
@dataclass(frozen=True, eq=False)
class Gauge:
    """Standardises numbers, after any warps."""

    warps: Warps | None
    centre: Floats
    scale: Floats

    def __call__(self, numbers: Floats) -> Floats:
        warped = self.warps.apply(Table(numbers)).values if self.warps else numbers
        return np.asarray((warped - self.centre) / self.scale)

    def slopes(self, numbers: Floats) -> Floats:
        slopes = np.tile(1 / self.scale, (len(numbers), 1))
        if self.warps:
            slopes[:, self.warps.columns] *= np.exp(self.warps.log_slopes(Table(numbers)).T)
        return slopes

    def undo(self, columns: Indices, points: Floats) -> Floats:
        """The numbers at these points of some columns, which must broadcast with them."""
        cells = points * self.scale[columns] + self.centre[columns]
        return self.warps.undo_cells(columns, cells, len(self.scale)) if self.warps else cells


class Opinions(NamedTuple):
    """What each member says about each observed cell, given its row's other cells.

    Attributes
    ----------
    densities, centres, variances : of shape (n, p, m), in the units of the `Gauge`. The density is
        that at the cell's own value
    chances : of shape (n, l, m), for each level
    """

    densities: Floats
    centres: Floats
    variances: Floats
    chances: Floats

    @classmethod
    def within(cls, joined: Floats, numbers: int) -> "Opinions":
        """The parts of one array of shape (n, 3p + l, m)."""
        return cls(*np.split(joined, [numbers, 2 * numbers, 3 * numbers], axis=1))


class Forecast(NamedTuple):
    """What each member says about missing cells.

    Attributes
    ----------
    rows, columns : where the missing numbers are
    laws : theirs, in the units of the `Gauge`, with variances. Each member's weights add up to 1
    chances : for each of the choices, the rows that lack it and their chances (levels, rows, m)
    odd : whether a row is so far from all components that it may have a wrong cell
    """

    rows: Indices
    columns: Indices
    laws: CellLaws
    chances: list[tuple[Indices, Floats]]
    odd: Mask


@saved_as(
    "committee: committee[p, q, l]",
    gauge="gauge[p]",
    choices="choices[q, l]",
    means="float[k, w]",
    covariances="float[k, w, w]",
    shares="float[k]",
    members="index[k][k]",
    level_shares="float[l, k]",
)
@dataclass(frozen=True, eq=False)
class Committee:
    """Student components, with the member that each belongs to and its share within that.

    A level's chance is its share in the component, times the density of the other cells given it.
    """

    gauge: Gauge
    choices: Choices
    means: Floats
    covariances: Floats
    shares: Floats
    members: Indices
    level_shares: Floats

    def __len__(self) -> int:
        return len(self._firsts)

    def of_members(self, chosen: Mask) -> "Committee":
        kept = chosen[self.members]
        return replace(
            self,
            means=self.means[kept],
            covariances=self.covariances[kept],
            shares=self.shares[kept],
            members=(chosen.cumsum() - 1)[self.members[kept]],
            level_shares=self.level_shares[:, kept],
        )

    def opinions(self, values: Floats, out: Floats) -> None:
        """Write them to an array that holds `Opinions`."""
        points, levels, positions = self.choices.after(
            self.gauge(values[:, : self._numbers]), values
        )
        for rows in self.blocks(np.isnan(points).sum(axis=1), out.shape[1] - 2 * self._numbers):
            given = Conditionals(self._gaussians, points[rows])
            whole = given.log_densities(self.shares, LAW)
            tops = np.maximum.reduceat(whole, self._firsts, axis=1)[:, None, self.members]
            parts = self._of_numbers(given, whole, tops) if self._numbers else []
            if levels.size:
                parts.append(self._of_levels(given, levels[rows], positions[rows], tops))
            out[rows] = np.concatenate(parts, axis=1)

    def blocks(self, holes: Indices, cells: int = 0) -> list[Indices]:
        """Rows with so many holes, in blocks of like ones, if so many of their cells are judged."""
        order, blocks = holes.argsort(kind="stable"), []
        complete, each = int(np.count_nonzero(holes == 0)), len(self.shares)
        for rows, room in ((order[:complete], _CACHED), (order[complete:], _BATCHED)):
            sizes = np.cumsum((cells + holes[rows] + 1) * (holes[rows] + 1) * each) // room
            blocks += np.split(rows, np.flatnonzero(np.diff(sizes)) + 1) if len(rows) else []
        return blocks

    def forecast(self, values: Floats) -> Forecast:
        points = self.choices.after(self.gauge(values[:, : self._numbers]), values)[0]
        given = Conditionals(self._gaussians, points)
        holes, chances = given.holes, []
        weights = self._within_members(given.log_densities(self.shares, LAW)[None])[0]
        own = holes.places[:, : self._numbers][holes.missing[:, : self._numbers]]
        rows = holes.rows[own]
        inflation = (LAW.freedom + given.squared) / (LAW.freedom - 2 + given.ranks[:, None])
        variances = given.hole_variances[own] * inflation[rows]
        laws = CellLaws(weights[rows], given.guesses[own], variances)
        for column, span in enumerate(self.choices.spans):
            axes = self._numbers + self.choices.own_axes(column)
            logs = np.empty((span.stop - span.start, 0, len(self.shares)))
            if len(lacking := np.flatnonzero(holes.missing[:, axes[0]])):
                cells = holes.places[lacking, axes[:, None]]
                law = given.guesses[cells], given.covariances(cells[:, None], cells)
                squared, log_dets = self.choices.distances(column, *law)
                squared += given.squared[lacking] - self._levels[0][span, None]
                heights = self._levels[1][span, None] - (given.log_dets[lacking] + log_dets) / 2
                logs = LAW.log_density(np.abs(squared), given.ranks[lacking, None], heights)
            chances.append((lacking, self.summed(self._within_members(logs))))
        odd = given.squared.min(axis=1) > given.ranks + 2 * np.sqrt(given.ranks) + _ODD_SQUARE
        return Forecast(rows, holes.columns[own], laws, chances, odd)

    def summed(self, parts: Floats) -> Floats:
        """The sum over each member's components."""
        sums = parts.reshape(-1, len(self.shares)) @ self._belongs
        return sums.reshape(*parts.shape[:-1], len(self))

    def moments(self, laws: CellLaws) -> tuple[Floats, Floats]:
        """Each member's centre and variance."""
        centres = self.summed(laws.weights * laws.centres)
        seconds = self.summed(laws.weights * (laws.centres**2 + laws.variances))
        return centres, np.maximum(seconds - centres**2, RIDGE)

    def _within_members(self, logs: Floats) -> Floats:
        """Weights that add up to 1 over the first axis and each member's components."""
        logs -= np.maximum.reduceat(logs.max(axis=0), self._firsts, axis=1)[:, self.members]
        np.exp(logs, out=logs)
        logs /= self.summed(logs.sum(axis=0))[:, self.members]
        return logs

    def _of_numbers(self, given: Conditionals, whole: Floats, tops: Floats) -> list[Floats]:
        """A cell's density is that of its row over that of the row's other cells."""
        numbers = slice(self._numbers)
        steps, spread = given.steps[:, numbers], given.squared_without(numbers)
        weights = _odds(given.log_densities_without(self.shares, LAW, numbers, spread.copy()), tops)
        scales = 1 / self.summed(weights)
        spread += LAW.freedom
        spread *= given.cell_variances[:, numbers]
        spread *= weights
        seconds = self.summed(spread) / (LAW.freedom + given.ranks[:, None, None] - 3)
        weights *= steps
        shifts = self.summed(weights) * scales
        weights *= steps
        variances = np.maximum((seconds + self.summed(weights)) * scales - shifts**2, RIDGE)
        densities = self.summed(np.exp(whole[:, None] - tops)) * scales
        return [densities, given.points[:, numbers, None] - shifts, variances]

    def _of_levels(
        self, given: Conditionals, levels: Indices, positions: Floats, tops: Floats
    ) -> Floats:
        """From each row's D² with each level in place of the one that it has."""
        choices, each = self.choices, np.arange(len(levels))[:, None]
        axes, places = self._numbers + choices.axes, choices.places[:, None]
        own, away = axes[levels], np.nan_to_num(positions)[..., None]
        precisions = 1 / given.cell_variances
        at_zero = away * precisions[each * (len(precisions) > 1), own]
        at_zero -= 2 * given.residuals[each, own]
        at_zero *= away
        at_zero += given.squared[:, None]
        squared = given.couplings(own[:, choices.owners], axes)
        squared *= -away[:, choices.owners]
        squared += given.residuals[:, axes]
        squared *= 2 * places
        squared += at_zero[:, choices.owners]
        squared += places**2 * precisions[:, axes] - self._levels[0]
        rows = slice(None if given.holes else 1)
        sizes = np.bincount(choices.axis_owners)[choices.owners, None]
        ranks = np.maximum(given.ranks[rows, None, None] - sizes, 0)
        heights = self._levels[1] - given.log_dets[rows, None] / 2
        chances = self.summed(
            _odds(LAW.log_density(np.abs(squared, squared), ranks, heights), tops)
        )
        return np.asarray(chances / (choices.belongs @ (choices.belongs.T @ chances)))

    @property
    def _numbers(self) -> int:
        return len(self.gauge.scale)

    @cached_property
    def _gaussians(self) -> Stack:
        return FULL.stack(self.means, self.covariances, np.zeros(self.means.shape[1]))

    @cached_property
    def _levels(self) -> tuple[Floats, Floats]:
        """Each level's own part in D², and what takes the place of its part in the ln density."""
        squared, heights = np.empty_like(self.level_shares), np.log(self.level_shares * self.shares)
        for column, span in enumerate(self.choices.spans):
            axes = self._numbers + self.choices.own_axes(column)
            law = self.means.T[axes], self.covariances.T[axes[:, None], axes]
            squared[span], log_dets = self.choices.distances(column, *law)
            heights[span] += log_dets / 2
        return squared, heights

    @cached_property
    def _firsts(self) -> Indices:
        return np.flatnonzero(np.diff(self.members, prepend=-1))

    @cached_property
    def _belongs(self) -> Floats:
        return np.eye(len(self))[self.members]


def _odds(logs: Floats, tops: Floats) -> Floats:
    """Relative to each member's best component, and never 0 or infinite."""
    logs -= tops
    return np.asarray(np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG, out=logs), out=logs))
