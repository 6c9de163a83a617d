"""Errors that say only which cells are odd: a code, a displaced column, any cell, or all."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from mahalo.covariance import Full
from mahalo.fitting.errors.base import Error, Names, Suspects, broad_log_density
from mahalo.model.coordinates import Coordinates
from mahalo.model.density import LAW, Density, Likelihoods
from mahalo.model.findings import Finding
from mahalo.model.gaussian import Gaussian
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask, median
from mahalo.sketch.profile import Profile

# A value is a spike if it is this many times as common as its few neighbours.
_SPIKE, _NEIGHBOURS = 2, 5
# No clean row has a wild value, whatever heavy tails allow, so a spike there counts as narrower.
_WILD_STEP = 0.01
# Wild cells are tried at these scales, in deviations of their columns.
_WILD_SCALES = (10, 30, 1000)
_FEWEST_FOR_A_SLOPE = 8
# Rows seed a group if the cosine of their directions from the core is over this.
_ALIGNED = 0.75
# No wrong value's law is narrower than this part of its column's deviation, or ties would win.
_NARROWEST = 0.1
# The deviations that lie between a Gaussian's first and last deciles.
_BETWEEN_DECILES = 2.5


@saved_as("code: error[d]", column="index[d]", value="float", step="float")
@dataclass(frozen=True)
class Code(Error):
    """A column holds one `value`, a code or a stuck reading, in place of a measurement."""

    column: int
    value: float
    step: float

    @classmethod
    def of(cls, column: int, value: float, profile: Profile) -> Self:
        low, high = profile.fences[:, column]
        step = float(profile.steps[column] or abs(value))
        return cls(column, float(value), step if low <= value <= high else _WILD_STEP * step)

    @classmethod
    def proposals(cls, suspects: Suspects) -> Iterator[Self]:
        """A spike at either end of a fine column, or a wild value that repeats in any."""
        profile, ordered = suspects.profile, np.sort(suspects.cells, axis=0)
        for column, cells in enumerate(ordered.T):
            cells, (low, high) = cells[~np.isnan(cells)], profile.fences[:, column]
            if len(cells) < 3 or (cells[0] != cells[1] and cells[-1] != cells[-2]):
                continue
            values, counts = np.unique(cells, return_counts=True)
            for value, own in ((values[0], counts), (values[-1], counts[::-1])):
                spike = (
                    suspects.fine[column]
                    and len(own) > 1
                    and own[0] > _SPIKE * np.mean(own[1:][:_NEIGHBOURS])
                )
                if own[0] > 1 and (spike or not low <= value <= high):
                    yield cls.of(column, value, profile)

    def log_density(self, rows: Likelihoods) -> Floats:
        logs, holds = np.full(len(rows.cells), -np.inf), self.marks(Table(rows.cells))
        if holds.any():
            others = rows.cells[holds]
            others[:, self.column] = np.nan
            logs[holds] = Likelihoods(rows.density, others).of_rows - math.log(self.step)
        return logs

    def price(self, count: int, width: int) -> float:
        return math.log(2 * width)

    def finding(self, names: Names) -> Finding:
        return Finding("code", (names[self.column],), figures={"value": self.value})

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def may_be_true(self, profile: Profile) -> bool:
        """So are zeros that the other values reach down to."""
        sizes = np.abs(profile.quantiles[:, self.column])
        least = sizes.min(where=sizes > 0, initial=np.inf)
        return bool(self.value == 0 and least < profile.deviations[self.column])

    def marks(self, table: Table) -> Mask:
        cells = table.column(self.column)
        return np.asarray(np.abs(cells - self.value) <= 1e-6 * self.step)


@saved_as(
    "displaced: error[d]",
    column="index[d]",
    centre="float",
    slope="float",
    usual="float",
    scale="float",
)
@dataclass(frozen=True)
class Displaced(Error):
    """A column follows a law of its own: it lies about its `centre`, plus a `slope` times what the
    row's other cells predict beyond their `usual`. So would any other scale or formula make it."""

    column: int
    centre: float
    scale: float
    slope: float = 0.0
    usual: float = 0.0

    @classmethod
    def proposals(cls, suspects: Suspects) -> Iterator[Self]:
        for column, values, expected in suspects.by_column:
            least = _NARROWEST * float(suspects.profile.deviations[column])
            if len(values) > 1:
                scale = max(float(values.std()), least)
                yield cls(column, float(median(values)), scale, usual=float(expected.mean()))

    def log_density(self, rows: Likelihoods) -> Floats:
        cells = rows.cells[:, self.column]
        if self.slope:
            cells = cells - self.slope * (rows.expected(self.column) - self.usual)
        own = broad_log_density(cells, self.centre, self.scale)
        return np.asarray(rows.without_each_cell[:, self.column] + own)

    def price(self, count: int, width: int) -> float:
        return 4 + math.log(count * width)

    def finding(self, names: Names) -> Finding:
        figures = {"centre": self.centre, "expected": self.usual}
        return Finding("displaced", (names[self.column],), figures=figures)

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def refitted(self, density: Density, cells: Floats) -> Self:
        values, expected = cells[:, self.column], Likelihoods(density, cells).expected(self.column)
        if not np.ptp(values):
            return self  # That is a code.
        usual, slope = float(expected.mean()), 0.0
        if len(values) >= _FEWEST_FOR_A_SLOPE and (variance := expected.var()):
            slope = float(np.mean((expected - usual) * (values - values.mean())) / variance)
        rest = values - slope * (expected - usual)
        steps = np.abs(rest - (centre := float(median(rest))))
        # Few values can agree by chance, so the last scale counts as one more.
        scale = float(steps.sum() + self.scale) / (len(steps) + 1)
        return type(self)(self.column, centre, scale, slope, usual)


@saved_as("wild cells: error[d]", centres="float[d]", scales="float[d]")
@dataclass(frozen=True, eq=False)
class WildCells(Error):
    """In each row, any one cell is anything."""

    centres: Floats
    scales: Floats
    diffuse, telling = True, False

    @classmethod
    def proposals(cls, suspects: Suspects) -> Iterator[Self]:
        low, middle, high = suspects.profile.quantiles[[10, 50, 90]]
        deviations = np.maximum(
            (high - low) / _BETWEEN_DECILES + suspects.profile.steps,
            _NARROWEST * suspects.profile.scale,
        )
        return (cls(middle, times * deviations) for times in _WILD_SCALES)

    def log_density(self, rows: Likelihoods) -> Floats:
        logs = rows.without_each_cell + broad_log_density(rows.cells, self.centres, self.scales)
        top = np.fmax.reduce(logs, axis=1)
        return np.asarray(top + np.log(np.nansum(np.exp(logs.T - top), axis=0) / logs.shape[1]))

    def price(self, count: int, width: int) -> float:
        return 1.0

    def finding(self, names: Names) -> Finding:
        return Finding("wild cells")


@saved_as("far group: error[d]", gaussian="gaussian[d]")
@dataclass(frozen=True, eq=False)
class FarGroup(Error):
    """The rows have a component of their own, for no reason that another kind can name."""

    gaussian: Gaussian

    @classmethod
    def of(cls, cells: Floats, spread: Floats) -> Self:
        """Of these rows, leaning on the `spread` of the others by as many rows as it takes."""
        count, width = cells.shape
        seen = np.maximum((~np.isnan(cells)).sum(axis=0), 1)
        steps = np.nan_to_num(cells - (mean := np.nansum(cells, axis=0) / seen))
        matrix = (steps.T @ steps + (width + 1) * spread) / (count + width + 1)
        # A row that is far out in several columns must not make those seem dependent.
        matrix[np.diag_indices(width)] *= 1 + 1e-9
        shape = Full(matrix, np.zeros(width), independent=np.arange(width))
        return cls(Gaussian._restore(Coordinates(mean, shape)))

    @classmethod
    def proposals(cls, suspects: Suspects) -> Iterator[Self]:
        """Of the farthest rows, those that lie in the commonest direction."""
        rows, stack = suspects.rows, suspects.rows.density.stack
        directions = stack.whiten(rows.given.completed(0))[0].T
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300
        for size in suspects.sizes[-2:]:
            aligned = directions[:size] @ directions[:size].T > _ALIGNED
            if (seed := aligned[aligned.sum(axis=1).argmax()]).sum() > 1:
                yield cls.of(rows.cells[:size][seed], spread_of(rows.density))

    def log_density(self, rows: Likelihoods) -> Floats:
        logs = np.empty(len(rows.cells))
        self.gaussian._scorer.log_densities(Table(rows.cells), logs, 0.0, LAW)
        return logs

    def price(self, count: int, width: int) -> float:
        return width + width * min(width + 3, count) / 2

    def finding(self, names: Names) -> Finding:
        return Finding("far group")

    def refitted(self, density: Density, cells: Floats) -> Self:
        return self.of(cells, spread_of(density))


def spread_of(density: Density) -> Floats:
    """The mean covariance of a density's components, in the columns' own units at its centre."""
    shares, stack = density.components.shares, density.stack
    slopes = np.exp(density.log_slopes(density.cells(shares[None] @ stack.means))[0])
    return np.asarray(np.tensordot(shares, stack.covariances, 1) / np.outer(slopes, slopes))
