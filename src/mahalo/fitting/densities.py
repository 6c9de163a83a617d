"""Fit the density of clean rows: to their core, robustly to all of them, or closely."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mahalo.covariance import FULL, Full, Stack
from mahalo.fitting.estimate.robust.cutoffs import truncation_factor
from mahalo.fitting.mixtures import Design, MixtureFit, Start, bisect, improve
from mahalo.fitting.mixtures.em import carried, moments
from mahalo.model.components import Components
from mahalo.model.conditionals import Conditionals
from mahalo.model.coordinates import Coordinates
from mahalo.model.density import LAW, PRIOR_ROWS, Density
from mahalo.model.gaussian import Gaussian
from mahalo.model.near_zero import NearZero
from mahalo.model.warps import Warps
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask, median
from mahalo.sketch.profile import MOST_UNEXPLAINED, RIDGE, Profile

# The core leaves out more rows than errors are likely to fill, once the wild ones are gone.
CORE_SHARE = 0.78
_CORE_STEPS = 4
# No direction of the core is thinner than this part of its columns' variance, so that a curved
# relation does not put all other rows far outside it.
_CORE_RIDGE = 0.001
# More components than this, or smaller ones, would close in on groups of errors.
_MOST_COMPONENTS, _ROWS_PER_MEAN_CELL, _LEAST_SIZE = 6, 8, 3
# A gap that is this part of the wider side's extent starts a component.
_POPULATION_GAP = 0.7
# Further steps of EM would let components close in on groups of errors.
_STEPS = 3
# A fit that lacks no more than this share of the rows only takes one more step, with them.
_ALIKE = 0.01
# Rows that are known to be clean are followed closely, within a budget of covariance cells.
_MOST_CLEAN_COMPONENTS, _CLEAN_SIZE, _CLEAN_CELLS, _CLEAN_RIDGE = 64, 5, 1 << 18, 1e-4
# The share of a column's values that may be too small: before errors are found, and after.
_SMALL_ERRORS, _SMALL_STRAYS = 0.15, 0.002
# A column with less of a bend than this is as good as symmetric.
_LEAST_BEND = 0.2
# A mean counts as no nearer to an end than this part of the range, which bounds the bend.
_NEAREST_END = 0.1
# In percent of the rows: those that a gap may hold, and the least on either side of it.
_STRAGGLERS, _LEAST_SIDE = 2, 10


@dataclass(frozen=True)
class _Columns:
    """How a fit sees the columns: warped, and then standardised.

    `floor` is the variance that rounding adds to each, and `usual` their usual range.
    """

    warps: Warps | None
    centre: Floats
    scale: Floats
    floor: Floats
    usual: Floats

    @classmethod
    def of(cls, profile: Profile, steps: Floats, warp: bool) -> "_Columns":
        warps, quantiles = gentle_warps(profile) if warp else None, profile.quantiles
        usual, rounding = profile.tamed(quantiles), steps * _slopes(warps, quantiles[50])
        usual = warps.apply(Table(usual)).values if warps else usual
        scale = np.maximum(usual.std(axis=0), np.maximum(rounding / 12**0.5, profile.scale * RIDGE))
        # A gap between populations must not raise the floor above the spread within them.
        within = median(usual[1:] - usual[:-1]) * len(usual) / scale
        floor = (rounding / scale) ** 2 / 12 + RIDGE * np.clip(within**2, RIDGE, 1.0)
        return cls(warps, usual[50], scale, floor, (usual[[0, -1]] - usual[50]) / scale)

    def points(self, cells: Floats) -> Floats:
        cells = self.warps.apply(Table(cells)).values if self.warps else cells
        points = np.subtract(cells, self.centre, order="F")
        points /= self.scale
        return np.asarray(points.clip(-1 / RIDGE, 1 / RIDGE, out=points))

    def log_jacobian(self, cells: Floats) -> float:
        """Summed over all observed cells."""
        total = -(~np.isnan(cells)).sum(axis=0) @ np.log(self.scale)
        return float(total + (self.warps.log_jacobians(Table(cells)).sum() if self.warps else 0))

    def density(
        self, stack: Stack, sizes: Floats, inflation: float = 1.0, by_density: bool = False
    ) -> Density:
        """Heights are shares, so that a wide group is flagged no more often than a narrow one."""
        every, units = np.arange(len(self.scale)), inflation * np.outer(self.scale, self.scale)
        gaussians = tuple(
            Gaussian._restore(Coordinates(mean, Full(matrix, 0 * mean, independent=every)))
            for mean, matrix in zip(
                self.centre + self.scale * stack.means, units * stack.covariances, strict=True
            )
        )
        components = Components(gaussians, sizes / sizes.sum(), (LAW,) * len(sizes), self.warps)
        heights = np.log(sizes) - by_density * stack.log_dets / 2
        heights -= np.logaddexp.reduce(heights)
        return Density(components, float(sizes.sum()), heights)


def fit_core(
    cells: Floats, whole: Profile, steps: Floats, warp: bool, share: float = CORE_SHARE
) -> Density:
    """One component, of the rows nearest to it. The `whole` table has this profile and `steps`."""
    columns = _Columns.of(whole, steps, False)
    points = columns.points(cells)
    last, sizes = int(share * len(cells)), np.fmax(np.abs(points), 0)
    reach = np.partition(sizes, last, axis=0)[last] + np.sqrt(12 * columns.floor)
    squared = (sizes * sizes) @ reach**-2 / np.maximum((points == points).sum(axis=1), 1)
    for step in range(_CORE_STEPS):
        near = squared <= np.partition(squared, last)[last] + 1e-9
        if warp and step == _CORE_STEPS // 2:
            columns = _Columns.of(Profile.of(cells[near]), steps, True)
            points = columns.points(cells)
        design = Design(columns.floor + _CORE_RIDGE * warp)
        fit = improve(points, 1.0 * near, Start(np.ones((1, 1))), design, 1)
        squared = fit.squared[0]
    core = columns.density(fit.gaussians, fit.sizes, truncation_factor(share, len(steps)))
    return replace(core, near_zero=NearZero.of(cells, whole, _SMALL_ERRORS) if warp else None)


class RobustFits:
    """Densities of some of the `cells`' rows, by a few components that no error can pull."""

    def __init__(self, cells: Floats, steps: Floats, most: int = _MOST_COMPONENTS) -> None:
        self._cells, self._steps, self._most = cells, steps, most
        self._fresh: list[tuple[Indices, Profile, _Columns, MixtureFit]] = []
        self._densities: dict[bytes, Density] = {}

    def density(self, rows: Mask, groups: Indices) -> Density:
        """Each of the rows' `groups` starts with a component of its own."""
        labels = np.where(rows, groups, -1)
        if (key := labels.tobytes()) not in self._densities:
            profile, columns, fit = self._fitted(cells := self._cells[rows], labels)
            kept = fit.sizes >= min(_LEAST_SIZE, fit.sizes.max())
            density = columns.density(fit.gaussians[kept], fit.sizes[kept])
            near_zero = NearZero.of(cells, profile, _SMALL_STRAYS)
            self._densities[key] = replace(density, near_zero=near_zero)
        return self._densities[key]

    def _fitted(self, cells: Floats, labels: Indices) -> tuple[Profile, _Columns, MixtureFit]:
        """On plain columns, or on warped ones if one component is likelier there."""
        (count, width), steps = cells.shape, self._steps
        for known, profile, columns, fit in self._fresh:
            # A component may have settled on a row, and would go on vouching for it.
            if (added := known != labels).mean() <= _ALIKE and (known[added] < 0).all():
                start = carried(fit, points := columns.points(cells))
                return profile, columns, improve(points, np.ones(count), start, fit.design, 1)
        profile = Profile.of(cells, most_wild=MOST_UNEXPLAINED)
        most = min(self._most, 2 * width, count // (_ROWS_PER_MEAN_CELL * (width + 1)))
        outlines = (_Outline.of(cells, _Columns.of(profile, steps, warp)) for warp in (False, True))
        _, columns, points, usual, pulls = max(outlines, key=lambda each: each.log_likelihood)
        groups = _parted_at_gaps(cells, profile, steps, labels[labels >= 0])
        design = Design(columns.floor, LAW, PRIOR_ROWS * width)
        start = Start(bisect(usual, most, groups), pulls)
        fit = improve(points, np.ones(count), start, design, _STEPS, 0.0)
        self._fresh.append((labels, profile, columns, fit))
        return profile, columns, fit


class _Outline(NamedTuple):
    """Rows as `points` and clipped to the `usual` range, with their fit to the Student component
    of the latter and their `pulls` there."""

    log_likelihood: float
    columns: _Columns
    points: Floats
    usual: Floats
    pulls: Floats

    @classmethod
    def of(cls, cells: Floats, columns: _Columns) -> "_Outline":
        points = columns.points(cells)
        usual = np.where(points == points, points.clip(*columns.usual), 0.0)
        means, seconds = moments(usual, np.full((1, len(cells)), 1 / len(cells)), FULL)
        whole = FULL.stack(means, seconds + np.diag(columns.floor), columns.floor)
        given = Conditionals(whole, points)
        likelihood = given.log_densities(np.ones(1), LAW).sum() + columns.log_jacobian(cells)
        return cls(likelihood, columns, points, usual, LAW.pull(given.squared.T, points.shape[1]))


def fit_closely(cells: Floats, whole: Floats, most: int = _MOST_CLEAN_COMPONENTS) -> Density:
    """Many components, for some of the `whole` rows, which are known to be clean."""
    count, width = cells.shape
    centre, scale, floor = np.nanmean(whole, 0), np.nanstd(whole, 0), np.full(width, _CLEAN_RIDGE)
    columns = _Columns(None, centre, scale, floor, np.array([-np.inf, np.inf]))
    most = min(most, count // _CLEAN_SIZE, _CLEAN_CELLS // width**2)
    points, design = columns.points(cells), Design(floor, LAW, PRIOR_ROWS * width)
    start = Start(bisect(np.nan_to_num(points), most))
    found = improve(points, np.ones(count), start, design, _STEPS, 0.0)
    return columns.density(found.gaussians, found.sizes, by_density=True)


def _parted_at_gaps(cells: Floats, profile: Profile, steps: Floats, groups: Indices) -> Indices:
    """The groups, cut at the widest gap that parts a column in two, which no long axis may show."""
    quantiles = profile.quantiles[1:-1]
    first, last = _LEAST_SIDE - 1, _LEAST_SIDE + _STRAGGLERS
    below, above = quantiles[first:-last], quantiles[last:-first]
    extents = np.maximum(below - quantiles[0], quantiles[-1] - above)
    gaps = (above - below - steps) / (extents + profile.scale / 100)
    place, column = np.unravel_index(gaps.argmax(), gaps.shape)
    if gaps[place, column] < _POPULATION_GAP:
        return groups
    return 2 * groups + (cells[:, column] > (below[place, column] + above[place, column]) / 2)


def gentle_warps(profile: Profile) -> Warps | None:
    """The warps that send each column's mean to the middle of its usual range.

    They are gentler than those of least cost, under which a value ten times too large seems near.
    """
    low, high = profile.tamed(profile.quantiles[[0, -1]])
    width = np.where(high > low, high - low, np.inf)
    means = np.clip((profile.centre - low) / width, _NEAREST_END, 1 - _NEAREST_END)
    bends = (1 - 2 * means) / means**2
    if not len(columns := np.flatnonzero((np.abs(bends) > _LEAST_BEND) & (profile.levels > 2))):
        return None
    low, high, width, bends = low[columns], high[columns], width[columns], bends[columns]
    pole, near = low - width / bends, np.where(bends > 0, low, high)
    # The logarithm runs on for one more range on the long tail's side.
    ends = low - width * (bends < 0), high + width * (bends > 0)
    return Warps(columns, pole, *ends, near - pole, low + width * means[columns])


def _slopes(warps: Warps | None, row: Floats) -> Floats:
    slopes = np.ones(len(row))
    if warps:
        slopes[warps.columns] = np.exp(warps.log_slopes(Table(row[None]))[:, 0])
    return slopes
