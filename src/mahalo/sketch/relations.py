"""Linear relations that nearly all rows keep exactly, such as a total and its parts.

A row that misses one by more than rounding could is wrong, however small the step. A density of
warped columns cannot see that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Indices, Mask, any_in_row
from mahalo.sketch.profile import FEW_VALUES, Profile

# Of standardised columns: the variance along a direction that is worth a search; the residual that
# is exact, also in single precision; and the least that breaks a relation.
_THIN, _EXACT, _BROKEN = 0.02, 1e-5, 1e-3
# A direction is fitted again to this share of the rows, for as long as that halves its residuals.
_TRIMMED_TO = 0.8
# More exceptions than this share of the rows are a part of the table.
_MOST_BROKEN = 0.05
_MOST_DIRECTIONS, _MOST_ROWS, _MOST_COLUMNS, _ROWS_PER_COLUMN = 6, 1000, 100, 5
# A search needs so many rows beyond those for each column, or chance would give relations.
_SPARE_ROWS = 20
# A column that lacks more of its cells would leave too few complete rows.
_MOST_MISSING = 0.3


@saved_as(
    "relations: relations[d]",
    columns="index[d][k]",
    weights="float[r, k]",
    constants="float[r]",
    leeways="float[r]",
    leads="index[k][r]",
)
@dataclass(frozen=True, eq=False)
class Relations:
    """Each has `weights` for the `columns`, whose weighted sum is within a leeway of a constant.

    Its lead is the column of most weight, such as the total, and the sum is in its deviations.
    """

    columns: Indices
    weights: Floats
    constants: Floats
    leeways: Floats
    leads: Indices

    @classmethod
    def of(
        cls, values: Floats, profile: Profile, columns: Indices, sound: Mask
    ) -> "Relations | None":
        """Those among some columns that a few rows break.

        They are sought in the first of the `sound` rows, which must be a fair sample.
        """
        columns = columns[
            (profile.levels[columns] > 1) & (profile.missing[columns] < _MOST_MISSING)
        ]
        if not 1 < len(columns) <= _MOST_COLUMNS:
            return None
        values, profile = values[:, columns], profile.select(columns)
        first = values[np.flatnonzero(sound)[:_MOST_ROWS]]
        first = profile.standardise(first[~any_in_row(profile.wild(first) | np.isnan(first))])
        found = []
        for lead, weights, constant in _exact_relations(first):
            weights = weights / profile.scale
            constant += float(weights @ profile.centre)
            leeway = np.abs(weights) @ profile.steps / 2 + _BROKEN
            broken = (misses := np.abs(_residuals(values, weights, constant))) > leeway
            # Beside far larger rows, small ones seem to keep any relation.
            inexact = misses > _EXACT * _residuals(np.abs(values), np.abs(weights), -1e-9)
            # A line passes through a few common values by chance.
            fine = len(np.unique(values[~broken, lead])) > FEW_VALUES
            # Rows in which the lead is missing or has its usual value, such as 0, show nothing.
            shown = np.count_nonzero(
                ~np.isnan(misses) & (values[:, lead] != profile.quantiles[50, lead])
            )
            if (
                fine
                and inexact.sum() < (1 - _TRIMMED_TO) * shown
                and 0 < broken.sum() <= _MOST_BROKEN * shown
            ):
                found.append((weights, constant, leeway, lead))
        if not found:
            return None
        weights, constants, leeways, leads = map(np.array, zip(*found, strict=True))
        used = np.flatnonzero(weights.any(axis=0))
        return cls(columns[used], weights[:, used], constants, leeways, used.searchsorted(leads))

    def strays(self, cells: Floats) -> Iterator[tuple[Floats, Indices, Floats]]:
        """As `Curves.strays`, for cells of the `columns`."""
        for place, (weights, lead) in enumerate(zip(self.weights, self.leads, strict=True)):
            residuals = _residuals(cells, weights, self.constants[place])
            steps = np.where(np.abs(residuals) > self.leeways[place], 1 + np.abs(residuals), 0.0)
            yield steps, np.full(len(cells), lead), cells[:, lead] - residuals / weights[lead]

    def formulas(
        self, names: Sequence[str | int]
    ) -> Iterator[tuple[tuple[str | int, ...], list[float], float]]:
        """For each: its columns with the lead first, the others' factors and the constant term."""
        for weights, constant, lead in zip(self.weights, self.constants, self.leads, strict=True):
            others = np.setdiff1d(np.flatnonzero(weights), lead)
            others = others[self.columns[others].argsort()]
            columns = tuple(names[column] for column in self.columns[[lead, *others]])
            constant = constant if abs(constant) > _BROKEN else 0.0
            yield columns, (-weights[others] / weights[lead]).tolist(), constant / weights[lead]


def _residuals(cells: Floats, weights: Floats, constant: float) -> Floats:
    """A missing cell of another column plays no part."""
    return np.asarray(cells[:, weights != 0] @ weights[weights != 0] - constant)


def _exact_relations(points: Floats) -> Iterator[tuple[int, Floats, float]]:
    """The lead, weights and constant of those that most standardised rows keep."""
    active = np.arange(width := points.shape[1])
    for _ in range(
        _MOST_DIRECTIONS if len(points) >= _ROWS_PER_COLUMN * width + _SPARE_ROWS else 0
    ):
        if len(active) < 2 or (thinnest := _thinnest(points[:, active])) is None:
            return
        axes, is_exact = thinnest
        leads = _separate(axes)
        for lead, axis in zip(active[leads].tolist(), axes, strict=True) if is_exact else ():
            weights = np.zeros(width)
            weights[active] = np.where(np.abs(axis) > 10 * _EXACT, axis, 0.0)
            yield lead, weights, float(np.median(points @ weights))
        active = np.delete(active, leads)


def _thinnest(points: Floats) -> tuple[Floats, bool] | None:
    """The axes along which most rows do not vary at all, or else the thinnest, if it is thin."""
    kept, last = points, np.inf
    while True:
        covariance = np.cov(kept.T)
        # A column that is mostly one value is no relation.
        covariance += np.diag(1.0 * (covariance.diagonal() < _EXACT**2))
        scale = np.sqrt(covariance.diagonal())
        variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
        axes /= scale[:, None]
        if variances[0] > _THIN:
            return None
        if variances[0] < _EXACT**2:
            return axes.T[variances < _EXACT**2], True
        if variances[0] > last / 4:
            return axes.T[:1], False
        along, last = points @ axes[:, 0], variances[0]
        sizes = np.abs(along - np.median(along))
        kept = points[sizes <= np.quantile(sizes, _TRIMMED_TO)]


def _separate(axes: Floats) -> list[int]:
    """Combine axes in place until each has a lead that no other has, with a weight of 1."""
    leads = []
    for place, axis in enumerate(axes):
        # The first among equals, whatever their rounding.
        leads.append(lead := int(np.abs(axis / np.abs(axis).max()).round(3).argmax()))
        axis /= axis[lead]
        others = np.arange(len(axes)) != place
        axes[others] -= np.outer(axes[others, lead], axis)
    return leads
