"""Bayes' rule for a cell: its law given its row's other cells, against the ways of being wrong."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.model.cells.committee import Opinions
from mahalo.model.cells.margins import Margins, Ties
from mahalo.model.cells.panel import WIDTHS, Gauged, Panel, blended, broad_density
from mahalo.persistence import saved_as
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
# Factors are tried on cells that are likelier if wrong, or so many squared deviations out.
_SUSPECT_SQUARE = 3
# Among values that repeat, a new one keeps this much of its density: some rows' values are free.
_RAREST = 0.5
# A row is judged again without its worst cell if that has these odds of being wrong.
_FOLLOWED = 0.1
_MOST_WRONG = 8
# Where so many cells of a row have these odds by themselves, they keep them.
_MANY, _FAR_ALONE = 3, 30
_SUREST = 1e30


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
    panel="panel[d, p, q]",
    margins="margins[d]",
    ties="ties[p]",
    novelty="float[q]",
    ways="float[2, 4]",
    share="float",
)
@dataclass(frozen=True, eq=False)
class Faults:
    """The law of a right cell, the `share` of cells that are wrong, and the `ways` they are.

    `novelty` is the share of each ordered choice's values that are none of its levels.
    """

    panel: Panel
    margins: Margins
    ties: Ties
    novelty: Floats
    ways: Floats
    share: float

    def evidence(
        self, values: Floats, opinions: Floats | None = None, own: int = 0
    ) -> CellEvidence:
        """From the panel's `opinions`, or others'. The rows have an `own` part in the ties."""
        split = self.panel.numbers
        said = Opinions.within(self.panel.opinions(values) if opinions is None else opinions, split)
        parts = [self._of_numbers(values[:, :split], said, own)] if split else []
        parts += [self._of_choices(values[:, split:], said)] if split < values.shape[1] else []
        ratios, *rest = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        ratios[:, np.isnan(values)] = 0.0
        return CellEvidence(np.fmin(ratios, _SUREST, out=ratios), *rest)

    def judge(
        self, values: Floats, evidence: CellEvidence | None = None, own: int = 0
    ) -> Judgement:
        """Several cells of a row can be wrong. See `evidence` for the arguments."""
        evidence = self.evidence(values, own=own) if evidence is None else evidence
        found = self._judged(values, evidence, own, _MOST_WRONG)[0]
        # Many far cells would pass for one far row, which heavy tails allow.
        alone = self._alone(values, self.odds(evidence))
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
            again, odds = self.evidence(rest, own=own), np.full(values.shape, np.inf)
            by_way = self.odds(again)[:, *cells]
            odds[rows, columns] = by_way.sum(axis=0)
            blamed = _blamed(by_way, rest[cells], again.expected[cells], again.factors[cells])
            found.ways[rows, columns], found.suggestions[rows, columns] = blamed
            weakest = rows, odds.argmin(axis=1)[rows]
            chances = odds[weakest] / (1 + odds[weakest])
            found.probabilities[weakest] = np.minimum(found.probabilities[weakest], chances)
        return found

    def without_wrong_cells(self, values: Floats, doubt: float, own: int = 0) -> Floats:
        """The rows with those cells missing that are wrong with a probability over `doubt`."""
        return np.where(self.judge(values, own=own).wrong(doubt), np.nan, values)

    def odds(self, evidence: CellEvidence) -> Floats:
        """For each way and cell, those of its being so wrong if the row's other cells are right."""
        kinds = np.arange(evidence.ratios.shape[2]) >= self.panel.numbers
        return np.asarray(evidence.ratios * (self.share * self.ways.T[:, None, kinds * 1]))

    def _judged(
        self, values: Floats, evidence: CellEvidence, own: int, depth: int
    ) -> tuple[Judgement, Floats]:
        """Also each row's likelihood, over that if all its cells are right.

        The cases that are summed are: no cell is wrong, any one is, or the worst is together with
        those cases for the rest.
        """
        by_way = self.odds(evidence)
        odds, (ways, suggestions) = by_way.sum(axis=0), _blamed(by_way, values, *evidence[1:])
        if depth > 1:
            self._reconcile(values, odds, own)
        total = 1 + odds.sum(axis=1)
        # Far cells excuse each other, as a far row is expected to be far in all. So those that
        # are doubtful by themselves go first.
        alone = self._alone(values, by_way)
        doubts = np.where(alone > _FOLLOWED, _SUREST * (2 + np.log1p(alone)), odds)
        rows = np.flatnonzero(any_in_row(doubts > _FOLLOWED))
        if depth > 1 and len(rows):
            rest, worst, each = values[rows], doubts[rows].argmax(axis=1), np.arange(len(rows))
            rest[each, worst] = np.nan
            deeper, more = self._judged(rest, self.evidence(rest, own=own), own, depth - 1)
            first = odds[rows, worst]
            with_worst = (first * more)[:, None] * deeper.probabilities
            better = with_worst > odds[rows]
            # A cell that is right is predicted better without the worst, if that is wrong.
            ways[rows] = np.where(better, deeper.ways, ways[rows])
            suggestions[rows] = np.where(better, deeper.suggestions, suggestions[rows])
            odds[rows] += with_worst
            odds[rows, worst] = first * more
            total[rows] += first * (more - 1)
        return Judgement(odds / total[:, None], ways, suggestions), total

    def _alone(self, values: Floats, by_way: Floats) -> Floats:
        """Each cell's odds of being anything if its row's other cells were unknown."""
        alone = by_way[Way.ANYTHING] * self.share / (by_way[Way.MISPLACED] + 1e-300)
        alone[:, self.panel.numbers :] *= self.margins.beyond(values)[:, self.panel.numbers :]
        return np.asarray(alone)

    def _reconcile(self, values: Floats, odds: Floats, own: int) -> None:
        """Where cells contradict each other, settle which is at fault, in place.

        Their odds rest on the far tails of different laws. But the ratio of two cells' odds is
        also that of each one's odds without the other, which needs no far tail.
        """
        worst, each = odds.argmax(axis=1), np.arange(len(odds))
        rivals = odds > 1
        rivals[each, worst] = False
        rows, columns = np.nonzero(rivals)
        if len(rows):
            distinct, at = np.unique(rows, return_inverse=True)
            rest = values[np.append(rows, distinct)]
            rest[np.arange(len(rest)), np.append(columns, worst[distinct])] = np.nan
            alone = self.odds(self.evidence(rest, own=own)).sum(axis=0) + 1 / _SUREST
            largest = odds[each, worst]
            ratios = alone[len(rows) + at, columns] / alone[np.arange(len(rows)), worst[rows]]
            odds[rows, columns] = largest[rows] * ratios
            rivals[each, worst] = True
            scales = largest[distinct] / odds[distinct].max(axis=1)
            odds[distinct] *= np.where(rivals[distinct], scales[:, None], 1)

    def _of_numbers(self, numbers: Floats, said: Opinions, own: int) -> CellEvidence:
        panel, columns = self.panel, np.arange(numbers.shape[1])
        gauged = panel.gauged(numbers)
        usual = panel.marginals(gauged)
        lumps = self._lumps(numbers, usual, own)
        right = blended(panel.densities(gauged, said), panel.blend) * lumps + 1e-300
        ratios, factors = np.empty((len(Way), *numbers.shape)), np.ones(numbers.shape)
        ratios[Way.MISPLACED] = usual * lumps
        ratios[Way.ANYTHING] = panel.anything(gauged)
        ratios[Way.CODED] = _code_chances(numbers) / self.margins.grains[columns]
        ratios[Way.SLIPPED] = vaguely = (ratios[Way.MISPLACED] + ratios[Way.ANYTHING]) / 2
        ratios[Way.SLIPPED] *= numbers != 0
        suspects = (vaguely > right) | (panel.strangeness(gauged, said) > _SUSPECT_SQUARE)
        suspects &= numbers != 0
        if suspects.any():
            # Each column's suspects are moved up, so that few rows hold them all.
            cells = np.nonzero(suspects)
            places = (suspects.cumsum(axis=0) - 1)[cells], cells[1]
            packed = np.tile(panel.ends[1], (places[0].max() + 1, 1))
            packed[places] = numbers[cells]
            undone = (packed / _FACTORS[:, None, None]).reshape(-1, len(columns))
            gauged = panel.gauged(undone)
            lumps = self._lumps(undone, panel.marginals(gauged), 0)

            def picked(each: Floats) -> Floats:
                return each.reshape(len(_FACTORS), len(packed), -1)[:, places[0], places[1]]

            gauged = Gauged(*(list(map(picked, part)) for part in gauged))
            laws = said.centres[suspects], said.variances[suspects]
            about = panel.about_consensus(gauged, cells[1], *laws)
            densities = blended(about, self._consensus_blend[cells[1]])
            densities *= picked(lumps) * (_FACTOR_SHARES / np.abs(_FACTORS))[:, None]
            ratios[Way.SLIPPED][suspects] = densities.sum(axis=0)
            factors[suspects] = _FACTORS[densities.argmax(axis=0)]
        return CellEvidence(
            ratios / right, panel.means(columns, said.centres, said.variances), factors
        )

    def _of_choices(self, cells: Floats, said: Opinions) -> CellEvidence:
        choices, each = self.panel.choices, np.arange(len(cells))[:, None]
        columns = self.panel.numbers + np.arange(cells.shape[1])
        rivals, levels = self.panel.chances(said), choices.nearest(cells)
        listed, shares = choices.values[levels] == cells, choices.shares[levels]
        # A number that is no level is as rare as such numbers are, and otherwise like the nearest.
        thinning = self._margins_of_choices.thinning(cells, smooth=False)
        usual = np.where(listed, shares, self.novelty * thinning)
        right = rivals[each, levels] / shares * usual + 1e-300
        rivals[each, levels] *= ~listed
        ratios, factors = np.zeros((len(Way), *cells.shape)), np.ones(cells.shape)
        ratios[Way.MISPLACED] = rivals / (1 - choices.shares) @ choices.belongs * usual
        even = rivals @ choices.belongs / (choices.belongs.sum(axis=0) - 1)
        scale = np.maximum(choices.scales[1], self.margins.steps[columns] / 2)
        broad = broad_density((cells - choices.scales[0]) / scale) / scale
        ratios[Way.ANYTHING] = np.where(listed, even, broad * self.margins.steps[columns])
        ratios[Way.CODED] = np.where(listed, ratios[Way.MISPLACED], _code_chances(cells))
        ratios[Way.SLIPPED] = ratios[Way.MISPLACED] * listed
        odd = ~listed & choices.ordered & ~np.isnan(cells)
        if len(rows := np.flatnonzero(odd.any(axis=1))):
            undone = (cells[rows] / _FACTORS[:, None, None]).reshape(-1, len(columns))
            found = choices.nearest(undone)
            fits = np.isclose(choices.values[found], undone, atol=0)
            chances = rivals[np.tile(rows, len(_FACTORS))[:, None], found] * fits
            chances = chances.reshape(len(_FACTORS), len(rows), -1)[:, odd[rows]]
            chances *= _FACTOR_SHARES[:, None]
            ratios[Way.SLIPPED][odd] = chances.sum(axis=0)
            factors[odd] = _FACTORS[chances.argmax(axis=0)]
        # A category's rare level says nothing by itself.
        ratios *= listed | choices.ordered
        return CellEvidence(ratios / right, choices.values[choices.likeliest(rivals)], factors)

    def _lumps(self, numbers: Floats, usual: Floats, own: int) -> Floats:
        """How many times as common each number is as its `usual`, smooth density says."""
        margins = self._margins_of_numbers
        ties = self.ties.factors(margins.rounded(numbers), usual * margins.grains, own)
        return np.maximum(ties, _RAREST) * margins.thinning(numbers, smooth=True)

    @cached_property
    def _margins_of_numbers(self) -> Margins:
        return self.margins.select(np.arange(self.panel.numbers))

    @cached_property
    def _margins_of_choices(self) -> Margins:
        return self.margins.select(np.arange(self.panel.numbers, len(self.margins.steps)))

    @cached_property
    def _consensus_blend(self) -> Floats:
        """The panel's blend, with each member's weight on its committee's law of the same width."""
        panel = self.panel
        blend = panel.blend[:, panel.spans[-1].stop :].copy()
        for index, span in enumerate(panel.spans):
            blend[:, index * len(WIDTHS) + WIDTHS.searchsorted(1)] += panel.blend[:, span].sum(
                axis=1
            )
        return blend


def _blamed(
    odds: Floats, values: Floats, expected: Floats, factors: Floats
) -> tuple[Indices, Floats]:
    """Each cell's likeliest way of being wrong, from the `odds` of each, and its value if so."""
    ways = first_largest(odds.reshape(len(Way), -1)).reshape(values.shape)
    slipped = (ways == Way.SLIPPED) & (factors != 1)
    ways[(ways == Way.SLIPPED) & ~slipped] = Way.ANYTHING
    return ways, np.where(slipped, values / factors, expected)


def _code_chances(cells: Floats) -> Floats:
    chances = np.zeros(cells.shape)
    whole = np.rint(cells) == cells
    chances[whole] = np.isin(cells[whole], _CODES) / (2 * len(_CODES) - 2)
    chances[cells == 0] = 0.5
    return chances
