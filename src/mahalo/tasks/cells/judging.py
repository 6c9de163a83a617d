"""The verdict on each cell of some rows, and the record that holds it."""

from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mahalo.fitting.cells import CellFit
from mahalo.model.cells.committee import Laws
from mahalo.model.cells.faults import Faults, Judgement, Way
from mahalo.rows.arrays import DType, Floats, Indices, any_in_row, row_hashes

# A cell is worth a look above the first probability, and is repaired above the second.
WRONG, REPAIRED = 0.25, 0.5
# Two cells are tried in each other's place if the second has this probability of being wrong.
_PARTNER = 0.02
# The most places that a decimal point slips by.
_SLIPPED = 3


class Reason(IntEnum):
    """Why a cell seems wrong. The first four are the model's `Way`s."""

    MISPLACED, ANYTHING, SLIPPED, CODED = tuple(map(int, Way))
    EXCHANGED, MISSPELT, NEW_LEVEL, OUT_OF_RANGE, REPEATED, RULE = range(len(Way), len(Way) + 6)


def record(width: int) -> DType:
    """For each row: its cells' verdicts, the row's own by `outliers`, and a hash of its cells."""
    cells = [(name, float, (width,)) for name in ("value", "probability", "suggestion")]
    row = [("p_value", float), ("key", np.uint64), ("finding", np.uint16)]
    return np.dtype([*cells, *row, ("reason", np.int8, (width,))], align=True)


class HeldOutRows(NamedTuple):
    """The `keys` of the sampled rows, in order, and their `places` in the sample of a `fit`."""

    keys: NDArray[np.uint64]
    places: Indices
    fit: CellFit

    @classmethod
    def of(cls, fit: CellFit) -> "HeldOutRows":
        return cls(*np.unique(row_hashes(fit.sample.values), return_index=True), fit)

    def find(self, values: Floats) -> tuple[Indices, Laws | None]:
        """The fit that left each row out, or else the first; and their laws, if all are known."""
        found = self.keys[:-1].searchsorted(own := row_hashes(values))
        places, sampled, laws = self.places[found], self.keys[found] == own, self.fit.laws
        known = sampled.all() and places.max() < len(laws.densities)
        return self.fit.fits[places] * sampled, laws.take(places) if known else None


def judged(faults: Faults, values: Floats, sampled: HeldOutRows | None) -> Judgement:
    """Rows as a `Committee` has them. Ways become `Reason`s, and suggestions get their digits."""
    fits, laws = sampled.find(values) if sampled else (np.zeros(len(values), np.intp), None)
    found = faults.judge(values, fits, faults.evidence(values, fits, laws))
    beyond = faults.margins.beyond(values) & (found.ways <= Way.ANYTHING)
    found.ways[beyond] = Reason.OUT_OF_RANGE
    found.suggestions[...] = with_digits(faults, found.suggestions, found.ways == Way.SLIPPED)
    _find_exchanges(faults, values, fits, found)
    return found


def with_digits(faults: Faults, values: Floats, exact: NDArray[np.bool_]) -> Floats:
    """Rounded as their columns are. An `exact` value keeps further digits, but for a whole one."""
    margins = faults.margins
    rounded, cells = margins.rounded(values), np.nonzero(exact & (margins.decimals > 0))
    own = replace(margins, decimals=margins.decimals + _SLIPPED).rounded(values[cells], cells[1])
    own = np.array([float(f"{value:.15g}") for value in own.tolist()])
    rounded[cells] = np.where(np.isclose(rounded[cells], own, 1e-6, 0), rounded[cells], own)
    return rounded


def _find_exchanges(faults: Faults, values: Floats, fits: Indices, found: Judgement) -> None:
    """Two doubtful numbers have changed places if each is right in the other's."""
    numeric = np.append(np.ones(faults.committee.numbers, bool), faults.committee.choices.ordered)
    chances = found.probabilities * numeric
    if numeric.sum() < 2 or not len(rows := np.flatnonzero(any_in_row(chances > WRONG))):
        return
    pairs = np.argsort(-chances[rows], axis=1, kind="stable")[:, :2]
    tried = chances[rows, pairs[:, 1]] > _PARTNER
    rows, pairs = rows[tried, None], pairs[tried]
    exchanged, each = values[rows[:, 0]], np.arange(len(rows))[:, None]
    exchanged[each, pairs] = values[rows, pairs[:, ::-1]]
    inside = np.asarray(~faults.margins.beyond(exchanged)[each, pairs].any(axis=1))
    if inside.any():
        again = faults.judge(exchanged[inside], fits[rows[inside, 0]]).probabilities[
            each[: inside.sum()], pairs[inside]
        ]
        inside[inside] = again.max(axis=1) < _PARTNER
        rows, pairs = rows[inside], pairs[inside]
        found.probabilities[rows, pairs] = found.probabilities[rows, pairs[:, :1]]
        found.ways[rows, pairs] = Reason.EXCHANGED
        found.suggestions[rows, pairs] = values[rows, pairs[:, ::-1]]
