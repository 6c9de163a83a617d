"""A row's score: a soft minimum of its squared distances from a few components."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.covariance import Full
from mahalo.model.coordinates import Coordinates
from mahalo.model.drivers import Predictor
from mahalo.model.gaussian import Gaussian
from mahalo.model.warps import Warps
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, first_largest
from mahalo.rows.labels import group_rows
from mahalo.tasks.outliers.adaptive.components import LAW, PRIOR, Pieces

# If fewer of the fitted rows than this were drawn, the pull of those that were is disregarded.
_LEAST_OWN_SHARE = 0.02
_LARGEST = 1e280


class Scored(NamedTuple):
    """For each row: its score, its nearest component, its D² from that, and its observed cells."""

    scores: Floats
    nearest: Indices
    squared: Floats
    ranks: Floats


@saved_as(
    "soft minimum",
    gaussians="tuple[gaussian[d], k]",
    warps="warps[d] | None",
    sizes="float[k]",
    log_heights="float[k]",
)
@dataclass(frozen=True, eq=False)
class SoftMinimum:
    """The score s solves k(s) = Σ height × k(D²), for the Student kernel k. The heights add to 1.

    The `gaussians` are of full rank, and of the warped rows. `sizes` are their rows.
    """

    gaussians: tuple[Gaussian, ...]
    warps: Warps | None
    sizes: Floats
    log_heights: Floats

    @classmethod
    def of(cls, fitted: Pieces, by_density: bool) -> "SoftMinimum":
        """Heights are shares, so that a wide group is flagged no more often than a narrow one."""
        heights = np.log(fitted.sizes) - by_density * fitted.gaussians.log_dets / 2
        heights -= np.logaddexp.reduce(heights)
        return cls(in_own_units(fitted), fitted.scale.warps, fitted.sizes, heights)

    def warped(self, cells: Table) -> Table:
        return self.warps.apply(cells) if self.warps else cells

    def score(self, warped: Table, own: float = 0.0) -> Scored:
        """Of host rows. `own` is the chance that a row took part in the fit."""
        width, squared = warped.width, np.empty((len(self.sizes), warped.count))
        ranks = np.full(warped.count, float(width))
        for gaussian, out in zip(self.gaussians, squared, strict=True):
            if odd := gaussian._scorer.squared_distances(warped, out):
                ranks[odd[0]] = odd[1].rank
        # Each missing cell would add 1 on average.
        expected = np.fmin(squared, _LARGEST) + (width - ranks)
        scores, odds = self._soften(expected, width)
        nearest = first_largest(odds)
        if own >= _LEAST_OWN_SHARE:
            scores = self._soften(self._left_out(expected, own * odds / odds.sum(0), width), width)[
                0
            ]
        return Scored(scores, nearest, squared[nearest, np.arange(warped.count)], ranks)

    def drivers(self, warped: Table, nearest: Indices) -> tuple[Indices, Floats]:
        """Each row's driver by its nearest component, and the value expected there, unwarped."""
        drivers, expected = np.empty(warped.count, np.intp), np.empty(warped.count)
        for component, rows in group_rows(nearest):
            own = warped.take(rows)
            columns, residuals = self._predictors[component].drivers(own)
            drivers[rows] = columns
            expected[rows] = np.asarray(own.values)[np.arange(len(rows)), columns] - residuals
        return drivers, self.warps.undo_cells(
            drivers, expected, warped.width
        ) if self.warps else expected

    @cached_property
    def _predictors(self) -> list[Predictor]:
        return [Predictor(gaussian.mean, gaussian._covariance) for gaussian in self.gaussians]

    def _soften(self, squared: Floats, width: int) -> tuple[Floats, Floats]:
        """The scores, and each component's term of the sum as a part of the largest."""
        twice_power = int(LAW.freedom) + width
        bases = squared + LAW.freedom
        bases *= np.exp(-2 / twice_power * self.log_heights)[:, None]
        least = bases.min(axis=0)
        odds = _half_power(np.divide(least, bases, out=bases), twice_power)
        return least * odds.sum(axis=0) ** (-2 / twice_power) - LAW.freedom, odds

    def _left_out(self, squared: Floats, memberships: Floats, width: int) -> Floats:
        """Take each row's own pull out of the means and covariances, so that it counts as new."""
        pulls, sizes, prior = (
            memberships * LAW.pull(squared, width),
            self.sizes[:, None],
            PRIOR * width,
        )
        leverage = pulls * squared * ((1 + prior / sizes.sum()) / (sizes + prior))
        left = (1 - np.minimum(leverage, 0.95)) * (1 - np.minimum(pulls / sizes, 0.5)) ** 2
        return np.asarray(squared / left)


def in_own_units(fitted: Pieces, inflation: float = 1.0) -> tuple[Gaussian, ...]:
    """Its Gaussians, of the rows as they are before they are standardised."""
    scale, stack = fitted.scale, fitted.gaussians
    every, units = np.arange(len(scale.centre)), np.outer(scale.deviations, scale.deviations)
    return tuple(
        Gaussian._restore(
            Coordinates(
                scale.centre + scale.deviations * mean,
                Full(inflation * units * matrix, np.zeros(len(every)), independent=every),
            )
        )
        for mean, matrix in zip(stack.means, stack.covariances, strict=True)
    )


def _half_power(bases: Floats, twice: int) -> Floats:
    """By repeated squaring, which is many times quicker than `**`. The bases are used up."""
    result = np.sqrt(bases) if twice % 2 else np.ones_like(bases)
    while twice := twice // 2:
        if twice % 2:
            result *= bases
        bases *= bases
    return result
