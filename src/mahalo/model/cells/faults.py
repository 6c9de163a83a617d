"""Bayes' rule for a cell: its law given its row's other cells, against the ways of being wrong."""

import math
from dataclasses import KW_ONLY, dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mahalo.model.cells.committee import Committee, Laws
from mahalo.model.cells.gauge import PLAIN, WARPED
from mahalo.model.cells.margins import Margins, Ties
from mahalo.model.conditionals import BROAD_SCALE
from mahalo.persistence import saved_as
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Indices, Mask, any_in_row, first_largest


class Way(IntEnum):
    """A cell may hold another row's value, any value, its own times a factor, or a code."""

    MISPLACED, ANYTHING, SLIPPED, CODED = range(4)


# The shares of the ways before a table is seen: for numbers, and for choices.
USUAL_WAYS = np.array([[0.33, 0.4, 0.24, 0.03], [0.72, 0.22, 0.04, 0.02]])
# A decimal point slips, mostly by one place, or a sign is lost.
_FACTORS = np.array([10, 0.1, 100, 0.01, 1000, 0.001, -1])
_FACTOR_SHARES = np.array([0.36, 0.36, 0.05, 0.05, 0.04, 0.04, 0.1])
# What people write for "missing". Zero is as likely as all the others together.
_CODES = np.array([-99999, -9999, -999, -99, -9, -1, 0, 9, 99, 999, 9999, 99999])
# Factors are tried on a cell that is this likely if it is wrong, over if it is right. Any other
# is about so likely to be a slip, over its being another row's value or anything. A lower bar would
# try most cells of weakly related columns, which doubles the time.
_SUSPECT, _UNTRIED = 0.5, 0.3
# So many cells are tried at once, which then stay in the cache.
_SLIPPED_CELLS = 1 << 13
# The share of true values that lie where the sample has none. They thin out faster than errors.
_STRAY = 1e-2
# Among values that repeat, a new one keeps this much of its density: some rows' values are free.
_RAREST = 0.2
# A row is judged again without its worst cell if that has these odds of being wrong.
_FOLLOWED = 0.1
# That goes on up to so many wrong cells. A fit needs only to know that they are `_MANY`.
_MOST_WRONG = 8
# A level is at most so many times as common among wrong cells as among all, or a few true yeses
# would pass for wrong noes. The first holds while the errors' share is learnt, which would grow to
# hold them; and wherever more would give the level these odds of being wrong, whatever its row.
_FAVOURED, _LEVEL_ODDS = (2, 10), 0.12
# Where so many cells of a row have these odds by themselves, they keep them.
_MANY, _FAR_ALONE = 3, 10
_SUREST = 1e30
# A number that is anything has this chance to be so on the warped scale, which reaches farther.
_WARPED_SHARE = 0.2
# Where each column's own density is tabulated, on the warped scale.
GRID = np.linspace(-8, 8, 321)


class CellEvidence(NamedTuple):
    """For each cell, if its row's other cells are right.

    Attributes
    ----------
    ratios : for each way first, the cell's likelihood if so wrong over that if it is right
    expected : what a wrong cell's true value would be, unless it slipped by one of the `factors`
    """

    ratios: Floats
    expected: Floats
    factors: Floats


class Judgement(NamedTuple):
    """Each cell's probability of being wrong, its likeliest `Way`, and its value if so."""

    probabilities: Floats
    ways: Indices
    suggestions: Floats

    def wrong(self, doubt: float) -> Mask:
        """The cells above this probability, and the worst of a row that is as sure to have one."""
        chances = self.probabilities
        likely = chances.sum(axis=1, keepdims=True) > max(doubt, 0.5)
        worst = chances >= chances.max(axis=1, keepdims=True) * (1 - 1e-6)
        return np.asarray((chances > doubt) | (likely & worst))


@saved_as(
    "faults: faults[d]",
    committee="committee[d, p, q]",
    margins="margins[d]",
    marginals="float[p, 321]",
    ties="ties[p]",
    novelty="float[q]",
    slack="float[d]",
    ways="float[2, 4]",
    share="float",
)
@dataclass(frozen=True, eq=False)
class Faults:
    """The law of a right cell, the `share` of cells that are wrong, and the `ways` they are.

    `marginals` are the numbers' densities on the `GRID`, when no other cell is known. `novelty` is
    the share of each ordered choice's values that are none of its levels. `slack` is the share of
    each column's right cells that follow its own density, whatever their rows hold.

    Each row is judged by one of the committee's `fits`. Any but the first says that the row was
    sampled, and so is among the `ties`. While it is `learning`, it is being fitted.
    """

    committee: Committee
    margins: Margins
    marginals: Floats
    ties: Ties
    novelty: Floats
    slack: Floats
    ways: Floats
    share: float
    _: KW_ONLY
    learning: bool = False

    def evidence(self, values: Floats, fits: Indices, laws: Laws | None = None) -> CellEvidence:
        """From the committee's `laws`, which may be at hand."""
        values, split = np.asfortranarray(values), self.committee.numbers
        laws = self.committee.laws(values, fits) if laws is None else laws
        out = np.zeros((len(Way) + 2, *values.shape[::-1])).mT
        for part, fill in (slice(split), self._of_numbers), (slice(split, None), self._of_choices):
            if values[:, part].size:
                fill(
                    values[:, part], fits, laws, CellEvidence(out[:-2, :, part], *out[-2:, :, part])
                )
        np.fmin(np.fmax(out[:-2], 0, out=out[:-2]), _SUREST, out=out[:-2])
        return CellEvidence(out[:-2], *out[-2:])

    def judge(
        self, values: Floats, fits: Indices, evidence: CellEvidence | None = None
    ) -> Judgement:
        """Several cells of a row can be wrong."""
        evidence = self.evidence(values, fits) if evidence is None else evidence
        found, _, alone = self._judged(
            values, fits, evidence, _MANY if self.learning else _MOST_WRONG
        )
        # Many far cells would pass for one far row, which heavy tails allow.
        far = alone > _FAR_ALONE
        far &= far.sum(axis=1, keepdims=True) >= _MANY
        found.probabilities[far] = np.maximum(found.probabilities[far], 1 - 1 / alone[far])
        # A cell that was set aside early may fit well, once those that were found later are gone.
        likely = found.probabilities > 0.5
        rows, columns = np.nonzero(likely & (likely.sum(axis=1, keepdims=True) > 1))
        if len(rows):
            rest, cells = (
                np.where(likely[rows], np.nan, values[rows]),
                (np.arange(len(rows)), columns),
            )
            rest[cells] = values[rows, columns]
            again, odds = self.evidence(rest, fits[rows]), np.full(values.shape, np.inf)
            by_way = self.odds(again)[:, *cells]
            odds[rows, columns] = by_way.sum(axis=0)
            blamed = _blamed(by_way, rest[cells], again.expected[cells], again.factors[cells])
            found.ways[rows, columns], found.suggestions[rows, columns] = blamed
            weakest = rows, odds[rows].argmin(axis=1)
            chances = odds[weakest] / (1 + odds[weakest])
            found.probabilities[weakest] = np.minimum(found.probabilities[weakest], chances)
        return found

    def odds(self, evidence: CellEvidence) -> Floats:
        """For each way and cell, those of its being so wrong if the row's other cells are right."""
        kinds = np.arange(evidence.ratios.shape[2]) >= self.committee.numbers
        odds = evidence.ratios * (self.share * self.ways.T[:, None, kinds * 1])
        if self.slack.any():
            odds /= 1 + self.slack * (evidence.ratios[Way.MISPLACED] - 1)
        return np.asarray(odds)

    def usual(self, numbers: Floats, columns: Indices) -> tuple[Floats, Floats]:
        """Numbers' smooth densities when no other cell is known, and those if they are anything."""
        gauge = self.committee.gauge
        (plain, warped), slopes = gauge(numbers, columns), gauge.slopes(numbers, columns)
        places = np.fmin(np.fmax(warped, GRID[0]), GRID[-1]) / (GRID[1] - GRID[0]) + len(GRID) / 2
        usual = self.marginals.T[places.astype(np.intp), columns] * slopes[WARPED]
        broad = (1 - _WARPED_SHARE) * slopes[PLAIN] * _broad_density(plain)
        broad += (
            _WARPED_SHARE * BROAD_SCALE / math.pi * slopes[WARPED] / (BROAD_SCALE**2 + warped**2)
        )
        return usual + _STRAY * broad / (1 + (plain / GRID[-1]) ** 2) ** 2, broad

    def _judged(
        self, values: Floats, fits: Indices, evidence: CellEvidence, depth: int
    ) -> tuple[Judgement, Floats, Floats]:
        """Also each row's likelihood, over that if all its cells are right; and each cell's odds of
        being anything if its row's other cells were unknown.

        The cases that are summed are: no cell is wrong, any one is, or the worst is together with
        those cases for the rest.
        """
        by_way, numbers = self.odds(evidence), self.committee.numbers
        odds, (ways, suggestions) = by_way.sum(axis=0), _blamed(by_way, values, *evidence[1:])
        total = 1 + odds.sum(axis=1)
        alone = by_way[Way.ANYTHING] * self.share / (by_way[Way.MISPLACED] + 1e-300)
        alone[:, numbers:] *= self.margins.beyond(values[:, numbers:], slice(numbers, None))
        rows = np.flatnonzero(any_in_row(np.maximum(odds, alone) > _FOLLOWED))
        if depth > 1 and len(rows):
            # Far cells excuse each other, as a far row is expected to be far in all. So those that
            # are doubtful by themselves go first.
            doubts = np.where(
                alone[rows] > _FOLLOWED, _SUREST * (2 + np.log1p(alone[rows])), odds[rows]
            )
            rest, worst, each = values[rows], doubts.argmax(axis=1), np.arange(len(rows))
            rest[each, worst] = np.nan
            deeper, more, _ = self._judged(
                rest, fits[rows], self.evidence(rest, fits[rows]), depth - 1
            )
            first = odds[rows, worst]
            with_worst = (first * more)[:, None] * deeper.probabilities
            better = with_worst > odds[rows]
            # A cell that is right is predicted better without the worst, if that is wrong.
            ways[rows] = np.where(better, deeper.ways, ways[rows])
            suggestions[rows] = np.where(better, deeper.suggestions, suggestions[rows])
            odds[rows] += with_worst
            odds[rows, worst] = first * more
            total[rows] += first * (more - 1)
        return Judgement(odds / total[:, None], ways, suggestions), total, alone

    @property
    def _favoured(self) -> float:
        return float(np.clip(0 if self.learning else _LEVEL_ODDS / self.share, *_FAVOURED))

    def _of_numbers(self, numbers: Floats, fits: Indices, laws: Laws, out: CellEvidence) -> None:
        committee, columns, ratios = self.committee, np.arange(numbers.shape[1]), out.ratios
        usual, ratios[Way.ANYTHING] = self.usual(numbers, columns)
        lumps = self._lumps(numbers, columns, usual, fits[:, None] > 0)
        # No value has a chance above 1, however sharp a law is at a spike.
        most = 1 / self.margins.grains[columns]
        right = np.minimum(laws.densities * lumps, most) + 1e-300
        ratios[Way.MISPLACED] = usual * lumps
        ratios[Way.CODED] = _code_chances(numbers) / self.margins.grains[columns]
        vaguely = (ratios[Way.MISPLACED] + ratios[Way.ANYTHING]) / 2
        ratios[Way.SLIPPED], out.factors[...] = _UNTRIED * vaguely * (numbers != 0), 1
        own, rows = np.nonzero(((vaguely > _SUSPECT * right) & (numbers != 0)).T)
        for at in threads.spans(len(rows), _SLIPPED_CELLS):
            slips = self._slips(
                numbers[cells := (rows[at], own[at])], own[at], laws.moments(*cells)
            )
            ratios[Way.SLIPPED][cells] = slips.sum(axis=0)
            out.factors[cells] = _FACTORS[first_largest(slips)]
        np.divide(np.minimum(ratios, most, out=ratios), right, out=ratios)
        if not np.isnan(dominant := self.ties.dominant).all():
            # A few amounts among zeros are like a rare level.
            rare = (np.abs(numbers - dominant) > 0) & ~self.margins.beyond(numbers, columns)
            np.minimum(ratios, self._favoured, out=ratios, where=rare)
        out.expected[...] = committee.expected(
            columns, laws.centres, laws.variances, self.margins.ends
        )

    def _slips(self, numbers: Floats, columns: Indices, moments: tuple[Floats, Floats]) -> Floats:
        """For each factor, its share times the density of single cells that slipped by it."""
        undone, (low, high) = numbers / _FACTORS[:, None], self.margins.bounds.take(columns, axis=1)
        tried = (low <= undone) & (undone <= high)
        slips = self.committee.densities_at(undone, columns, *moments) * tried
        lumpy = self.ties.listed[columns] | self.margins.beyond(undone, columns)
        places = np.flatnonzero(tried & lumpy)
        own = columns[places % len(columns)]
        slips.ravel()[places] *= self._lumps(undone.take(places)[None], own, None, False)[0]
        return np.asarray(slips * (_FACTOR_SHARES / np.abs(_FACTORS))[:, None])

    def _of_choices(self, cells: Floats, _: Indices, laws: Laws, out: CellEvidence) -> None:
        choices, each, ratios = self.committee.choices, np.arange(len(cells))[:, None], out.ratios
        columns = self.committee.numbers + np.arange(cells.shape[1])
        rivals, levels = laws.chances.copy(), choices.nearest(cells)
        listed, shares = choices.values[levels] == cells, choices.shares[levels]
        # A number that is no level is as rare as such numbers are, and otherwise like the nearest.
        usual = np.where(
            listed, shares, self.novelty * self.margins.thinning(cells, columns, smooth=False)
        )
        # A few rows do not show where else their level occurs.
        right = (rivals[each, levels] / shares + choices.counts[levels] ** -2) * usual + 1e-300
        rivals[each, levels] *= ~listed
        ratios[Way.MISPLACED] = rivals / (1 - choices.shares) @ choices.belongs * usual
        even = rivals @ choices.belongs / (choices.belongs.sum(axis=0) - 1)
        scale = np.maximum(choices.scales[1], self.margins.steps[columns] / 2)
        broad = _broad_density((cells - choices.scales[0]) / scale) / scale
        ratios[Way.ANYTHING] = np.where(listed, even, broad * self.margins.steps[columns])
        ratios[Way.CODED] = np.where(listed, ratios[Way.MISPLACED], _code_chances(cells))
        ratios[Way.SLIPPED], out.factors[...] = ratios[Way.MISPLACED] * listed, 1
        odd = ~listed & choices.ordered & ~np.isnan(cells)
        if len(rows := np.flatnonzero(odd.any(axis=1))):
            undone = (cells[rows] / _FACTORS[:, None, None]).reshape(-1, len(columns))
            found = choices.nearest(undone)
            fits = np.isclose(choices.values[found], undone, atol=0)
            chances = rivals[np.tile(rows, len(_FACTORS))[:, None], found] * fits
            chances = chances.reshape(len(_FACTORS), len(rows), -1)[:, odd[rows]]
            chances *= _FACTOR_SHARES[:, None]
            ratios[Way.SLIPPED][odd] = chances.sum(axis=0)
            out.factors[odd] = _FACTORS[chances.argmax(axis=0)]
        # A category's rare level says nothing by itself.
        np.minimum(ratios, self._favoured * usual, out=ratios, where=listed)
        ratios *= (listed | odd) / right
        out.expected[...] = choices.values[choices.likeliest(rivals)]

    def _lumps(
        self, numbers: Floats, columns: Indices, usual: Floats | None, own: Mask | bool
    ) -> Floats:
        """How many times as common each number is as its `usual`, smooth density says."""
        margins, lumps = self.margins, self.margins.thinning(numbers, columns, smooth=True)
        if (tied := self.ties.listed[columns]).any():
            numbers, columns = numbers[:, tied], columns[tied]
            usual = self.usual(numbers, columns)[0] if usual is None else usual[:, tied]
            ties = self.ties.factors(
                margins.rounded(numbers, columns), columns, usual * margins.grains[columns], own
            )
            lumps[:, tied] *= np.maximum(ties, _RAREST)
        return lumps


def _broad_density(points: Floats) -> Floats:
    """That of standardised numbers that are anything: Student's, with 2 degrees of freedom."""
    squared = 2 + (points / BROAD_SCALE) ** 2
    return np.asarray(1 / (BROAD_SCALE * squared * np.sqrt(squared)))


def _blamed(
    odds: Floats, values: Floats, expected: Floats, factors: Floats
) -> tuple[Indices, Floats]:
    """Each cell's likeliest way of being wrong, from the `odds` of each, and its value if so."""
    ways = first_largest(odds.T.reshape(-1, len(Way)).T).reshape(values.shape[::-1]).T
    slipped = (ways == Way.SLIPPED) & (factors != 1)
    ways[(ways == Way.SLIPPED) & ~slipped] = Way.ANYTHING
    return ways, np.where(slipped, values / factors, expected)


def _code_chances(cells: Floats) -> Floats:
    chances = np.zeros_like(cells)
    whole = np.rint(cells) == cells
    chances[whole] = np.isin(cells[whole], _CODES) / (2 * len(_CODES) - 2)
    chances[cells == 0] = 0.5
    return chances
