"""Several mixtures of the same rows, from coarse to fine, and the law that they give each cell.

Rows have p numbers and then q `Choices`, with l levels in all. The first half of the members see
plain numbers, and the others warped ones. Each column has its own weights for the members.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.model.cells.choices import Choices
from mahalo.model.cells.gauge import PLAIN, WARPED, Gauge
from mahalo.persistence import saved_as
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Indices, half_power
from mahalo.rows.kernels.compiled import cells as loops
from mahalo.rows.kernels.compiled.cells import MEMBERS, TAIL_FREEDOM
from mahalo.sketch.profile import RIDGE

# Each member's scale.
SCALES = np.arange(MEMBERS) * 2 // MEMBERS
# The tails of each component. Held-out cells of real tables fit about as well from 10 to 30.
_FREEDOM = 10
# Members err in different ways, so their geometric mean is sharper than their plain one. It has
# this part in a cell's law.
_CONSENSUS = 0.7
# The plain mean may lie so many widths of the warped law beyond it.
_PLAIN_REACH = 2
_HEIGHT = (
    math.exp(math.lgamma(TAIL_FREEDOM / 2 + 0.5) - math.lgamma(TAIL_FREEDOM / 2)) / math.pi**0.5
)
_BLOCK_CELLS, _DRAWN_CELLS = 1 << 16, 1 << 15
# So many cells × components repay the waking of a thread.
_SHARED_WORK = 1 << 16
_BISECTIONS = 30


class Opinions(NamedTuple):
    """What each member says about each cell, given its row's other observed cells.

    Attributes
    ----------
    densities, centres, variances : of shape (p, n, members), on each member's scale. The density is
        that at the cell's own value, but for a constant factor
    chances : of shape (l, n, members)
    """

    densities: Floats
    centres: Floats
    variances: Floats
    chances: Floats


class Laws(NamedTuple):
    """What the members say together.

    Attributes
    ----------
    densities : of shape (n, p), at the numbers' own values and in their own units
    centres, variances : of shape (2, n, p), on each scale
    chances : of shape (n, l)
    """

    densities: Floats
    centres: Floats
    variances: Floats
    chances: Floats

    def take(self, rows: Indices) -> "Laws":
        return Laws(*(each.mT.take(rows, axis=-1).mT for each in self))

    def moments(self, rows: Indices, columns: Indices) -> tuple[Floats, Floats]:
        centres, variances = (
            np.array([scale[rows, columns] for scale in each])
            for each in (self.centres, self.variances)
        )
        return centres, variances


@saved_as(
    "committee: committee[d, p, q]",
    gauge="gauge[p]",
    choices="choices[q, l]",
    means="float[f, k, w, 8]",
    covariances="float[f, k, w, w, 8]",
    shares="float[f, k, 8]",
    level_shares="float[f, k, l, 8]",
    votes="float[d, 8]",
    sharpness="float[q] | None",
)
@dataclass(frozen=True, eq=False)
class Committee:
    """Student components. The first fit is to all rows, and any others each left out a fold.

    A level's chance is its share in the component, times the density of the other cells given it.
    `votes` are each column's weights for the members. A choice's `sharpness` is the power of the
    evidence that moves its levels' chances from their shares.
    """

    gauge: Gauge
    choices: Choices
    means: Floats
    covariances: Floats
    shares: Floats
    level_shares: Floats
    votes: Floats
    sharpness: Floats | None = None

    @property
    def numbers(self) -> int:
        return len(self.gauge.pivot)

    def without_folds(self) -> "Committee":
        names = ("means", "covariances", "shares", "level_shares")
        return replace(self, **{name: getattr(self, name)[:1] for name in names})

    def with_votes(self, votes: Floats, sharpness: Floats | None = None) -> "Committee":
        committee = replace(self, votes=votes, sharpness=sharpness)
        vars(committee)["_prepared"] = self._prepared
        return committee

    def opinions(self, values: Floats, fits: Indices, parts: Floats | None = None) -> Opinions:
        """By one of the `fits` for each row. `parts` get each component's law."""
        points, levels = points_of(self.gauge, self.choices, values), len(self.choices.values)
        (_, count, width), components = points.shape, self.shares.shape[1]
        numbers, chances = (
            np.empty((3, self.numbers, count, MEMBERS)),
            np.empty((levels, count, MEMBERS)),
        )
        fixed = np.ascontiguousarray(fits), *self._prepared, _FREEDOM

        def opine(rows: Indices) -> None:
            own = loops.room(1, self.numbers + levels, components, 4) if parts is None else parts
            room = loops.room(width), *loops.room(2, width + 1, width + 1), own
            loops.opine(points, 1.0 * SCALES, rows, *fixed, room, numbers, chances)

        # Each fit's components then stay in the cache for all of its rows.
        order = fits.argsort(kind="stable")
        spans = threads.spans(count, _SHARED_WORK // (components * width) + 1)
        threads.run(opine, [order[span] for span in spans])
        return Opinions(numbers[0], numbers[1], numbers[2], chances)

    def laws(self, values: Floats, fits: Indices) -> Laws:
        width = self.numbers + len(self.choices.values)
        blocks = threads.spans(len(values), _BLOCK_CELLS // width + 1)
        parts = [self.pooled(values[at], self.opinions(values[at], fits[at])) for at in blocks]
        return Laws(
            *(np.concatenate([x.mT for x in each], -1).mT for each in zip(*parts, strict=True))
        )

    def pooled(self, values: Floats, said: Opinions) -> Laws:
        plain, warped = self.gauge.slopes(values[:, : self.numbers])
        votes, weights = self.votes[: self.numbers], self.scale_weights
        by_scale = votes[..., None] * np.eye(2)[SCALES]
        means = (said.densities @ by_scale).T
        logs = _dot(np.log(said.densities), votes) + weights[WARPED] * np.log(warped / plain)
        densities = (1 - _CONSENSUS) * (means[PLAIN] * plain + means[WARPED] * warped)
        densities += _CONSENSUS * plain * np.exp(logs)
        by_scale /= weights.T[:, None]
        moments = ((each @ by_scale).transpose(2, 0, 1).copy().mT for each in said[1:3])

        votes, belongs = self.votes[self.numbers + self.choices.owners], self.choices.belongs
        agreed = np.exp(_dot(np.log(said.chances), votes))
        agreed *= _CONSENSUS / (agreed @ belongs @ belongs.T)
        chances = (1 - _CONSENSUS) * _dot(said.chances, votes) + agreed
        if self.sharpness is not None:
            chances = self.tempered(chances, self.sharpness)
        return Laws(_HEIGHT * densities, next(moments), np.maximum(next(moments), RIDGE), chances)

    def tempered(self, chances: Floats, sharpness: Floats) -> Floats:
        shares, belongs = self.choices.shares, self.choices.belongs
        chances = shares * (chances / shares) ** sharpness[self.choices.owners]
        return np.asarray(chances / (chances @ belongs @ belongs.T))

    def member_densities(self, values: Floats, said: Opinions) -> Floats:
        """Of shape (d, n, members): each one's density of each number, or chance of each choice."""
        plain, warped = self.gauge.slopes(values[:, : self.numbers])
        slopes = np.where(SCALES, warped.T[..., None], plain[:, None, None])
        levels = self.choices.nearest(cells := values[:, self.numbers :])
        chances = said.chances[levels.T, np.arange(len(values))]
        chances[(self.choices.values[levels] != cells).T] = np.nan
        return np.concatenate([_HEIGHT * said.densities * slopes, chances])

    def densities_at(
        self, numbers: Floats, columns: Indices, centres: Floats, variances: Floats
    ) -> Floats:
        """Those of any numbers of some columns, if each scale has one law with these moments."""
        total = np.zeros(numbers.shape)
        gauged = self.gauge(numbers, columns), self.gauge.slopes(numbers, columns)
        for points, slopes, centre, variance, weights in zip(
            *gauged, centres, variances, self.scale_weights, strict=True
        ):
            total += _density((points - centre) ** 2, variance) * (slopes * weights[columns])
        return total

    def expected(
        self, columns: Indices, centres: Floats, variances: Floats, ends: Floats
    ) -> Floats:
        """The means of cells of some columns, in their own units and between two `ends`."""
        # The mean at these two points is exact for a cubic (Gauss-Hermite).
        deviations, (low, high) = np.sqrt(variances[WARPED]), ends[:, columns]
        plain = self.gauge.undo(PLAIN, centres[PLAIN], columns).clip(low, high)
        below, above = (
            self.gauge.undo(WARPED, centres[WARPED] + step, columns).clip(low, high)
            for step in (-deviations, deviations)
        )
        # Beside far larger values, the plain scale is too coarse for even a small vote.
        reach = _PLAIN_REACH * (above - below)
        plain = plain.clip(below - reach, above + reach)
        return np.asarray(
            plain + self.scale_weights[WARPED, columns] * ((below + above) / 2 - plain)
        )

    def quantiles(
        self, share: float, columns: Indices, centres: Floats, variances: Floats, ends: Floats
    ) -> Floats:
        """Likewise, if each scale has one law with these moments."""
        (low, high), weights = ends[:, columns], self.scale_weights[:, columns]
        # Halving on the warped scale places small values of a skewed column finely.
        below, above = first, last = self.gauge(ends[:, columns], columns)[WARPED]
        for _ in range(_BISECTIONS):
            found = self.gauge.undo(WARPED, middle := (below + above) / 2, columns)
            mass = (weights * _mass(self.gauge(found, columns) - centres, variances)).sum(axis=0)
            below, above = np.where(mass < share, (middle, above), (below, middle))
        return np.where(below == first, low, np.where(above == last, high, found.clip(low, high)))

    def draws(self, values: Floats, columns: Indices, rng: np.random.Generator) -> Floats:
        """A random value for one of each row's cells, given its others."""
        return np.concatenate(list(self._draws(values, columns, rng)))

    def _draws(
        self, values: Floats, columns: Indices, rng: np.random.Generator
    ) -> Iterator[Floats]:
        choices, shape = (
            self.choices,
            (self.numbers + len(self.choices.values), self.shares.shape[1], 4),
        )
        for at in threads.spans(len(values), _DRAWN_CELLS // math.prod(shape) + 1):
            own, parts = columns[at], loops.room(len(values[at]), *shape)
            said, found = self.opinions(values[at], 0 * own, parts), np.empty(len(own))
            members = _drawn(self.votes[own], rng)
            if len(rows := np.flatnonzero(own < self.numbers)):
                laws = parts[rows, own[rows], ..., members[rows]]
                _, centres, variances, _ = laws[np.arange(len(rows)), _drawn(laws[..., 0], rng)].T
                noise = rng.standard_t(TAIL_FREEDOM, len(rows)) * math.sqrt(1 - 2 / TAIL_FREEDOM)
                points = centres + noise * np.sqrt(variances)
                plain, warped = (
                    self.gauge.undo(each, points, own[rows]) for each in (PLAIN, WARPED)
                )
                found[rows] = np.where(SCALES[members[rows]], warped, plain)
            if len(rows := np.flatnonzero(own >= self.numbers)):
                wanted = choices.owners == own[rows, None] - self.numbers
                found[rows] = choices.values[
                    _drawn(said.chances[:, rows, members[rows]].T * wanted, rng)
                ]
            yield found

    @cached_property
    def scale_weights(self) -> Floats:
        """For each scale and column of numbers, the votes of its members."""
        return np.asarray(np.eye(2)[:, SCALES] @ self.votes[: self.numbers].T)

    @cached_property
    def _prepared(self) -> tuple[tuple[Indices | Floats, ...], ...]:
        """The components and the levels, as the loop takes them."""
        choices, numbers = self.choices, self.numbers
        # The loop checks no index.
        in_order = (np.diff(choices.owners) >= 0).all() and choices.belongs.any(axis=0).all()
        fitting = in_order and self.means.shape[2] == numbers + len(choices.axis_owners)
        if not fitting or not self.shares.size:
            raise ValueError("the components do not fit the columns")
        precisions, log_dets = loops.inverses(self.covariances)
        heights = self.shares * np.exp((log_dets.min(axis=1, keepdims=True) - log_dets) / 2)
        # A level's own part in D² and in the density gives way to its share.
        squares, level_heights = np.empty(self.level_shares.shape), self.level_shares.copy()
        firsts = numbers + choices.axis_owners.searchsorted(np.arange(len(choices.spans) + 1))
        for span, first, last in zip(choices.spans, firsts, firsts[1:], strict=False):
            own, log_dets = loops.inverses(self.covariances[:, :, first:last, first:last])
            steps = (
                choices.corners[span, first - numbers : last - numbers, None]
                - self.means[:, :, None, first:last]
            )
            squares[:, :, span] = (np.einsum("fklam,fkabm->fklbm", steps, own) * steps).sum(axis=3)
            level_heights[:, :, span] *= np.exp(log_dets / 2)[:, :, None]
        spans = np.column_stack([firsts, [0, *(span.stop for span in choices.spans)]])
        levels = spans, numbers + choices.axes, choices.places, squares, level_heights
        owners = np.append(np.arange(numbers), numbers + choices.axis_owners)
        ends = np.column_stack([owners.searchsorted(owners), owners.searchsorted(owners, "right")])
        means, deviations = loops.room(2, *self.means.shape[:-1])
        means[...], deviations[...] = self.means, np.einsum("fkaam->fkam", precisions) ** -0.5
        heights = np.ascontiguousarray(heights)
        return (means, precisions, deviations, heights, ends), levels


def points_of(gauge: Gauge, choices: Choices, values: Floats) -> Floats:
    """Rows on both scales, with their choices' axes: of shape (2, n, w)."""
    numbers = len(gauge.pivot)
    points = np.empty((2, len(values), numbers + len(choices.axis_owners)))
    points[PLAIN, :, :numbers], points[WARPED, :, :numbers] = gauge(values[:, :numbers])
    if numbers < values.shape[1]:
        points[..., numbers:] = choices.points(values[:, numbers:])
    return points


def _dot(said: Floats, votes: Floats) -> Floats:
    return np.asarray((said @ votes[..., None])[..., 0].T)


def _drawn(weights: Floats, rng: np.random.Generator) -> Indices:
    """One position for each row of weights."""
    reached = weights.cumsum(axis=1)
    return np.asarray((reached[:, :-1] <= rng.random((len(weights), 1)) * reached[:, -1:]).sum(1))


def _density(squared: Floats, variances: Floats) -> Floats:
    """Student's, at these squared steps from its centre."""
    reach = (TAIL_FREEDOM - 2) * variances
    heights = half_power(reach / (reach + squared), TAIL_FREEDOM + 1)
    return np.asarray(heights * (_HEIGHT / np.sqrt(reach)))


def _mass(steps: Floats, variances: Floats) -> Floats:
    """The integral of `_density`."""
    sines = steps / np.sqrt((TAIL_FREEDOM - 2) * variances + steps * steps)
    terms = [math.comb(2 * power, power) / 4**power for power in range(TAIL_FREEDOM // 2)]
    return np.asarray((1 + sines * np.polyval(terms[::-1], 1 - sines * sines)) / 2)
