"""Columns that take one of a few levels: categories, and numbers such as a scale of 1 to 6."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from mahalo.model.cells.gauge import FARTHEST
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Indices, Mask


@saved_as(
    "choices: choices[q, l]",
    ordered="bool[q]",
    owners="index[q][l]",
    values="float[l]",
    counts="float[l]",
)
@dataclass(frozen=True, eq=False)
class Choices:
    """The levels of q columns, those of each together and in rising order of their `values`.

    In a Gaussian, an `ordered` column is one standardised axis. A category has an indicator for
    each level but its commonest. So each level lies at some place along one axis.
    """

    ordered: Mask
    owners: Indices
    values: Floats
    counts: Floats

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.counts / (self.counts @ self.belongs)[self.owners])

    @cached_property
    def spans(self) -> list[slice]:
        """Each column's levels."""
        ends = self.owners.searchsorted(np.arange(len(self.ordered) + 1))
        return [slice(first, last) for first, last in pairwise(ends.tolist())]

    @cached_property
    def belongs(self) -> Floats:
        """For each level and column, 1 if it is one of that column's."""
        return np.asarray(self.owners[:, None] == np.arange(len(self.ordered)), float)

    @cached_property
    def places(self) -> Floats:
        """Where each level lies on its axis."""
        centres, deviations = self.scales[:, self.owners]
        places = np.where(self.ordered[self.owners], (self.values - centres) / deviations, 1.0)
        places[self.commonest[~self.ordered]] = 0.0
        return places

    @cached_property
    def commonest(self) -> Indices:
        return self.likeliest(self.shares[None]).ravel()

    @cached_property
    def axes(self) -> Indices:
        """Each level's axis. The commonest level of a category lies at 0 on any of its axes."""
        axes = np.zeros(len(self.owners), np.intp)
        count = 0
        for ordered, span in zip(self.ordered, self.spans, strict=True):
            own = np.zeros(1, np.intp) if ordered else np.maximum(self.places[span].cumsum() - 1, 0)
            axes[span], count = count + own, count + int(own[-1]) + 1
        return axes

    @cached_property
    def axis_owners(self) -> Indices:
        return self.owners[np.unique(self.axes, return_index=True)[1]]

    @cached_property
    def corners(self) -> Floats:
        """Each level as a point, which is 0 on the other columns' axes."""
        return np.asarray(np.eye(len(self.axis_owners))[self.axes] * self.places[:, None])

    def select(self, columns: Indices) -> "Choices":
        """Some of the columns, in rising order."""
        kept = np.isin(self.owners, columns)
        owners = columns.searchsorted(self.owners[kept])
        return Choices(self.ordered[columns], owners, self.values[kept], self.counts[kept])

    def nearest(self, cells: Floats) -> Indices:
        """The level nearest to each cell, or any for a missing one."""
        levels = np.empty(cells.shape, np.intp)
        for column, span in enumerate(self.spans):
            values = self.values[span]
            borders = values[:-1] / 2 + values[1:] / 2
            levels[:, column] = span.start + borders.searchsorted(cells[:, column])
        return levels

    def points(self, cells: Floats) -> Floats:
        """Choices on their axes. A category that is not among the levels counts as missing."""
        levels = self.nearest(cells)
        known = np.where(self.values[levels] == cells, self.places[levels], np.nan)
        positions = np.where(self.ordered, (cells - self.scales[0]) / self.scales[1], known)
        on_axis = self.axes[levels][:, self.axis_owners] == np.arange(len(self.axis_owners))
        return np.asarray(positions.clip(-FARTHEST, FARTHEST)[:, self.axis_owners] * on_axis)

    def are_unknown(self, cells: Floats) -> Mask:
        """Which of these choices are categories with a level that is not listed."""
        return np.asarray((self.values[self.nearest(cells)] != cells) & ~self.ordered)

    def snapped(self, values: Floats) -> Floats:
        """Rows that end in the choices, with the nearest level for each."""
        numbers, cells = np.split(values, [values.shape[1] - len(self.ordered)], axis=1)
        return np.hstack([numbers, self.values[self.nearest(cells)]])

    def likeliest(self, chances: Floats) -> Indices:
        """For rows of a chance for each level, each column's best. Ties go to the first."""
        best = [span.start + chances[:, span].argmax(axis=1) for span in self.spans]
        return np.array(best, np.intp).reshape(len(self.spans), len(chances)).T

    @cached_property
    def scales(self) -> Floats:
        """Each column's mean and standard deviation."""
        means = self.shares * self.values @ self.belongs
        ranges = np.abs(self.values - means[self.owners]) @ self.belongs
        steps = (self.values - means[self.owners]) / ranges[self.owners]
        return np.array([means, ranges * np.sqrt(self.shares * steps**2 @ self.belongs)])
