"""One law for each cell, from committees on plain and on warped numbers.

Each column has its own weights for the members, which held-out cells chose (stacking). Members err
in different ways, so their mean centre is nearer than any one's. A number's law therefore also
blends in laws about that *consensus*, with several widths.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mahalo.model.cells.choices import FARTHEST, Choices
from mahalo.model.cells.committee import LAW, Committee, Forecast, Opinions
from mahalo.model.conditionals import BROAD_SCALE, WRONG_SHARE, CellLaws
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Indices, Mask

# The variances of the laws about the consensus, as multiples of the members' typical one.
WIDTHS = np.array([1 / 12, 0.4, 1.0, 3.0])
# The degrees of freedom of each such law. An even number gives its tail a closed form.
_FREEDOM = 10
# A level's chance is its consensus but for this part, which is the members' mean.
_DISSENT = 0.3
# A number that is anything has this chance to be so on the warped scale, which reaches farther.
_WARPED_SHARE = 0.2
_GRID = np.linspace(-8, 8, 129)
# The variance that smooths a column's own law, so that no component's spike stands out in it.
_BLUR = 0.2
_BISECTIONS = 30


class Gauged(NamedTuple):
    """Numbers in the units of each committee, and the slopes of those units."""

    points: list[Floats]
    slopes: list[Floats]


class Outlook(NamedTuple):
    """The laws of some rows' missing cells.

    Attributes
    ----------
    rows, columns : where the missing numbers are
    centres, variances : theirs, by each member
    chances : for each row and level, if its column is missing
    odd : whether a row may have a wrong cell
    """

    rows: Indices
    columns: Indices
    centres: Floats
    variances: Floats
    chances: Floats
    odd: Mask
    forecasts: list[Forecast]


@saved_as(
    "panel: panel[d, p, q]",
    committees="tuple[committee[p, q, l]]",
    votes="float[d, m]",
    blend="float[p, _]",
    ends="float[2, p]",
)
@dataclass(frozen=True, eq=False)
class Panel:
    """The first of the `committees` has plain numbers, and any second has warped ones.

    Attributes
    ----------
    votes : for each column, each member's weight in its consensus or its levels' chances
    blend : for each column of numbers, the weights of the members' laws and then of the `WIDTHS`
        about each committee's consensus
    ends : the range that numbers are expected in
    """

    committees: tuple[Committee, ...]
    votes: Floats
    blend: Floats
    ends: Floats

    @classmethod
    def even(cls, committees: tuple[Committee, ...], ends: Floats) -> "Panel":
        """With equal weights."""
        members, numbers = sum(map(len, committees)), ends.shape[1]
        votes = np.ones((numbers + len(committees[0].choices.ordered), members))
        blend = np.ones((numbers, members + len(committees) * len(WIDTHS)))
        return cls(committees, _shares(votes), _shares(blend), ends)

    @property
    def choices(self) -> Choices:
        return self.committees[0].choices

    @property
    def numbers(self) -> int:
        return len(self.blend)

    @cached_property
    def spans(self) -> list[slice]:
        """Each committee's members."""
        return [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, self.committees)]))]

    def of_members(self, chosen: Mask) -> "Panel":
        parts = zip(self.committees, self.spans, strict=True)
        committees = tuple(committee.of_members(chosen[span]) for committee, span in parts)
        votes = self.votes[:, chosen]
        blend = np.delete(self.blend, np.flatnonzero(~chosen), axis=1)
        return replace(self, committees=committees, votes=_shares(votes), blend=_shares(blend))

    def opinions(self, values: Floats) -> Floats:
        """Those of all members, in one array that holds `Opinions`."""
        cells = 3 * self.numbers + len(self.choices.values)
        out = np.empty((len(values), cells, self.spans[-1].stop))
        for committee, span in zip(self.committees, self.spans, strict=True):
            committee.opinions(values, out[..., span])
        return out

    def gauged(self, numbers: Floats) -> Gauged:
        gauges = [committee.gauge for committee in self.committees]
        return Gauged(
            [g(numbers).clip(-FARTHEST, FARTHEST) for g in gauges],
            [g.slopes(numbers) for g in gauges],
        )

    def member_densities(self, gauged: Gauged, said: Opinions) -> list[Floats]:
        """Each member's density of each number, in its own units."""
        parts = zip(self.spans, gauged.slopes, strict=True)
        return [
            said.densities[..., member] * slopes
            for span, slopes in parts
            for member in range(span.start, span.stop)
        ]

    def densities(self, gauged: Gauged, said: Opinions) -> list[Floats]:
        """Those of the laws that are blended."""
        about = self.about_consensus(gauged, np.arange(self.numbers), said.centres, said.variances)
        return self.member_densities(gauged, said) + about

    def strangeness(self, gauged: Gauged, said: Opinions) -> Floats:
        """Each number's squared deviations from the last committee's consensus."""
        span, votes = self.spans[-1], self._own_votes[-1][: self.numbers]
        steps = gauged.points[-1] - _dot(said.centres[..., span], votes)
        return np.asarray(steps * steps / _dot(said.variances[..., span], votes))

    def about_consensus(
        self, gauged: Gauged, columns: Indices, centres: Floats, variances: Floats
    ) -> list[Floats]:
        """The densities of the laws about each consensus, at cells of some columns."""
        densities: list[Floats] = []
        laws = self._consensus(columns, centres, variances)
        for points, slopes, (centre, typical) in zip(*gauged, laws, strict=True):
            squared, heights = np.square(points - centre) / typical, slopes / np.sqrt(typical)
            densities += [_density(squared, width) * heights for width in WIDTHS.tolist()]
        return densities

    def marginals(self, gauged: Gauged) -> Floats:
        """Each number's density when no other cell is known."""
        total, columns = np.zeros(gauged.points[0].shape), np.arange(self.numbers)
        for points, slopes, table in zip(*gauged, self._marginals, strict=True):
            places = (np.fmin(np.fmax(points, _GRID[0]), _GRID[-2]) - _GRID[0]) / np.diff(_GRID[:2])
            cells = places.astype(np.intp)
            places -= cells
            cells = cells * self.numbers + columns
            below, above = table.take(cells), table.take(cells + self.numbers)
            beyond = np.square(_GRID[-1] / np.fmax(np.abs(points), _GRID[-1]))
            total += (below + places * (above - below)) * slopes * beyond * beyond * beyond
        return total

    def anything(self, gauged: Gauged) -> Floats:
        """The density of a number that is wrong in no particular way."""
        warped = gauged.slopes[-1] / (math.pi * (1 + (gauged.points[-1] / BROAD_SCALE) ** 2))
        plain = broad_density(gauged.points[0]) * gauged.slopes[0]
        return np.asarray((1 - _WARPED_SHARE) * plain + _WARPED_SHARE / BROAD_SCALE * warped)

    def means(self, columns: Indices, centres: Floats, variances: Floats) -> Floats:
        """The expected values of cells of some columns, in their own units."""
        total, ends = np.zeros(centres.shape[:-1]), self.ends[:, columns]
        for committee, span, votes in zip(
            self.committees, self.spans, self._own_votes, strict=True
        ):
            cells = _dot(centres[..., span], votes[columns])[None]
            if committee.gauge.warps:
                # The mean at these two points is exact for a cubic (Gauss-Hermite).
                deviations = np.sqrt(_dot(variances[..., span], votes[columns]))
                cells = np.concatenate([cells - deviations, cells + deviations])
            means = committee.gauge.undo(columns, cells).clip(*ends).mean(axis=0)
            total += means * self.votes[:, span].sum(axis=1)[columns]
        return total.clip(*ends)

    def chances(self, said: Opinions) -> Floats:
        return self._pooled(said.chances)

    def _pooled(self, chances: Floats) -> Floats:
        """The members' mean chances, blended with their consensus, the geometric mean."""
        votes, belongs = self.votes[self.numbers + self.choices.owners], self.choices.belongs
        agreed = np.exp(_dot(np.log(chances + 1e-300), votes))
        agreed /= agreed @ belongs @ belongs.T
        return np.asarray(_DISSENT * _dot(chances, votes) + (1 - _DISSENT) * agreed)

    def outlooks(self, values: Floats) -> Iterator[tuple[Indices, Outlook]]:
        """Those of some rows, a block at a time."""
        sizes = np.append(np.ones(self.numbers), np.bincount(self.choices.axis_owners))
        for rows in self.committees[-1].blocks((np.isnan(values) @ sizes).astype(np.intp)):
            yield rows, self.outlook(values[rows])

    def outlook(self, values: Floats) -> Outlook:
        forecasts = [committee.forecast(values) for committee in self.committees]
        parts = zip(self.committees, forecasts, strict=True)
        centres, variances = zip(*(each.moments(said.laws) for each, said in parts), strict=True)
        chances = np.zeros((len(values), len(self.choices.values)))
        for column, span in enumerate(self.choices.spans):
            own = np.dstack([forecast.chances[column][1] for forecast in forecasts])
            chances[forecasts[0].chances[column][0], span] = (
                own @ self.votes[self.numbers + column]
            ).T
        odd = np.all([forecast.odd for forecast in forecasts], axis=0)
        moments = np.hstack(centres), np.hstack(variances)
        return Outlook(*forecasts[0][:2], *moments, chances, odd, forecasts)

    def quantiles(self, outlook: Outlook, share: float, ends: Floats) -> Floats:
        """Of each missing number, between two `ends`. Each member's law is one with its moments."""
        laws, columns = self._laws(outlook), outlook.columns
        # The blend was chosen as if some cells were wrong, so it lacks that much of its tails.
        share += math.copysign(min(WRONG_SHARE / 2.5, min(share, 1 - share) / 5), share - 0.5)
        # Halving on the last gauge's scale places small values of a skewed column finely.
        plain, gauge = self.committees[0].gauge, self.committees[-1].gauge
        below, above = first, last = gauge(ends)[:, columns]
        for _ in range(_BISECTIONS):
            middle = (below + above) / 2
            unwarped = (gauge.undo(columns, middle) - plain.centre[columns]) / plain.scale[columns]
            mass = sum(
                _dot(law.weights, _mass(points[:, None] - law.centres, law.variances))
                for points, law in zip((unwarped, middle), laws, strict=False)
            )
            below, above = np.where(mass < share, (middle, above), (below, middle))
        (low, high), found = ends[:, columns], gauge.undo(columns, (below + above) / 2)
        return np.where(below == first, low, np.where(above == last, high, found.clip(low, high)))

    def draws(self, outlook: Outlook, rng: np.random.Generator) -> Floats:
        """A value for each missing number, by itself."""
        laws, each = self._laws(outlook, by_component=True), np.arange(len(outlook.rows))
        weights, centres, variances = map(np.hstack, zip(*laws, strict=True))
        chosen = drawn(weights, rng)
        noise = rng.standard_t(_FREEDOM, len(each)) * math.sqrt(1 - 2 / _FREEDOM)
        points = centres[each, chosen] + noise * np.sqrt(variances[each, chosen])
        plain, warped = (self.committees[at].gauge.undo(outlook.columns, points) for at in (0, -1))
        return np.asarray(np.where(chosen < laws[0].weights.shape[1], plain, warped))

    def _laws(self, outlook: Outlook, by_component: bool = False) -> list[CellLaws]:
        """For each committee, its part of each missing number's law."""
        columns, centres, variances = outlook.columns, outlook.centres, outlook.variances
        blend, laws = self.blend[columns], []
        about = np.split(blend[:, self.spans[-1].stop :], len(self.spans), axis=1)
        for index, (centre, typical) in enumerate(self._consensus(columns, centres, variances)):
            span = self.spans[index]
            own = CellLaws(blend[:, span], centres[:, span], variances[:, span])
            if by_component:
                parts = outlook.forecasts[index].laws
                weights = parts.weights * own.weights[:, self.committees[index].members]
                own = parts._replace(weights=weights)
            more = about[index], np.outer(centre, 1 + 0 * WIDTHS), np.outer(typical, WIDTHS)
            laws.append(CellLaws(*map(np.hstack, zip(own, more, strict=True))))
        return laws

    def _consensus(
        self, columns: Indices, centres: Floats, variances: Floats
    ) -> list[tuple[Floats, Floats]]:
        """For each committee, its members' mean centre and geometric mean variance."""
        parts = (
            (span, votes[columns]) for span, votes in zip(self.spans, self._own_votes, strict=True)
        )
        return [
            (_dot(centres[..., span], votes), np.exp(_dot(np.log(variances[..., span]), votes)))
            for span, votes in parts
        ]

    @cached_property
    def _own_votes(self) -> list[Floats]:
        """Within each committee."""
        return [_shares(self.votes[:, span]) for span in self.spans]

    @cached_property
    def _marginals(self) -> list[Floats]:
        """Each committee's part of each column's density, on the grid."""
        tables, numbers = [], slice(self.numbers)
        for committee, span in zip(self.committees, self.spans, strict=True):
            variances = committee.covariances.diagonal(axis1=1, axis2=2).T[numbers] + _BLUR
            weights = self.votes[numbers, span][:, committee.members] * committee.shares
            squared = (_GRID[:, None, None] - committee.means.T[numbers]) ** 2 / variances
            tables.append(
                _dot(np.exp(LAW.log_density(squared, 1.0, 0.0)), weights / variances**0.5)
            )
        return [np.ascontiguousarray(table) for table in tables]


def blended(densities: list[Floats], weights: Floats) -> Floats:
    """Their sum, with the weights along the last axis of an array for their own last axis."""
    total = np.zeros(densities[0].shape)
    for each, weight in zip(densities, np.ascontiguousarray(weights.T), strict=True):
        total += each * weight
    return total


def broad_density(points: Floats) -> Floats:
    """That of standardised numbers that are anything: Student's, with 2 degrees of freedom."""
    squared = 2 + (points / BROAD_SCALE) ** 2
    return np.asarray(1 / (BROAD_SCALE * squared * np.sqrt(squared)))


def drawn(weights: Floats, rng: np.random.Generator) -> Indices:
    """One position for each row of weights."""
    reached = weights.cumsum(axis=1)
    return np.asarray((reached[:, :-1] <= rng.random((len(weights), 1)) * reached[:, -1:]).sum(1))


def _density(squared: Floats, variance: float) -> Floats:
    """Student's, at these squared steps from its centre."""
    scale, half = (_FREEDOM - 2) * variance, _FREEDOM // 2
    near = scale / (scale + squared)
    densities: Floats = np.sqrt(near)
    densities *= half * math.comb(2 * half, half) / 4**half / math.sqrt(scale)
    for _ in range(half):
        densities *= near
    return densities


def _mass(steps: Floats, variances: Floats) -> Floats:
    """The integral of `_density`."""
    sines = steps / np.sqrt((_FREEDOM - 2) * variances + steps * steps)
    terms = [math.comb(2 * power, power) / 4**power for power in range(_FREEDOM // 2)]
    return np.asarray((1 + sines * np.polyval(terms[::-1], 1 - sines * sines)) / 2)


def _dot(first: Floats, second: Floats) -> Floats:
    if first.shape[-1] == 1:
        return first[..., 0] * second[..., 0]
    return np.asarray(np.einsum("...m,...m->...", first, second))


def _shares(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
