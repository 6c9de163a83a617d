"""Judge every cell of a chunk: by the laws, by errors that repeat, and by its spelling."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mahalo.fitting.cells import CellFit
from mahalo.model.cells.faults import Faults
from mahalo.model.conditionals import WRONG_SHARE
from mahalo.rows import Table
from mahalo.rows.arrays import AnyArray, Floats, any_in_row, row_hashes
from mahalo.rows.sources.replacing import Replacements
from mahalo.rows.types import Native
from mahalo.tasks.cells import filling, judging
from mahalo.tasks.cells.fitted import FittedCells, by_blocks
from mahalo.tasks.cells.judging import HeldOutRows, Reason
from mahalo.tasks.cells.repeated import Corrections, corrections
from mahalo.tasks.outliers.verdicts import OFF_A_CURVE, OFF_A_RELATION

# The probabilities of cells that no law judges: a level that is another one misspelt, a wild value
# in a constant column, and a level that the fitted rows never had. The last may well be right.
_MISSPELT, _WILD, _UNSEEN = 0.99, 0.95, 0.4
# That of the cell which a broken rule blames, such as a total. Any of its parts may be the one.
_BLAMED = 0.4
# That of a cell which only the test of rows blames.
_CLAIMED = 0.3
# A cell has so many times the odds of being wrong if it seems to have an error that repeats.
_REPEATED = 3


class Judge:
    """Gives the records of chunks. If they are the fitted rows, it has the `fits`."""

    def __init__(
        self, model: FittedCells, fits: Sequence[CellFit] = (), fitted: bool = False
    ) -> None:
        self.model, self.fitted = model, fitted
        self._parts: list[tuple[Faults, HeldOutRows | None]] = [
            (fit.faults, HeldOutRows.of(fit)) for fit in fits
        ]
        if not fitted:
            # That the fitted rows were clean says nothing of later ones.
            self._parts = [
                (replace(each, share=max(each.share, WRONG_SHARE)), None) for each in model._faults
            ]

    def __call__(self, table: Table) -> AnyArray:
        out = np.empty(table.count, judging.record(table.width))
        return by_blocks(table.on_host(), self._fill, out)

    def replacements(self, records: AnyArray) -> Replacements:
        suggestions, chosen = records["suggestion"], records["probability"] > judging.REPAIRED
        cells = np.divmod(np.flatnonzero(chosen), chosen.shape[1])
        new = suggestions[cells]
        chosen[cells] = (new != records["value"][cells]) & ~np.isnan(new)
        return Replacements(suggestions, chosen, self.model.columns, self.model._schema)

    def of_chunk(self, chunk: Native) -> Replacements:
        return self.replacements(self.model._rows(chunk).map(self))

    def _seconded(self, found: Corrections, given: Floats) -> Corrections:
        """The laws of cells follow a table more closely, and may blame another cell, or none."""
        if not len(rows := np.flatnonzero(any_in_row(named := found.probabilities > 0))):
            return found
        values, chances = self.model._respelt(given[rows]), np.ones((len(rows), given.shape[1]))
        for used, (faults, _) in zip(self.model._used, self._parts, strict=True):
            chances[:, used] = faults.judge(values[:, used], 0 * rows).probabilities
        doubt = chances.max(axis=1, where=named[rows], initial=0.0, keepdims=True)
        doubt = _REPEATED * doubt / (1 + (_REPEATED - 1) * doubt)
        stands = doubt > judging.REPAIRED
        found.probabilities[rows] = np.minimum(found.probabilities[rows], doubt) * stands
        found.values[rows] = np.where(stands, found.values[rows], given[rows])
        return found

    def _fill(self, block: Table, out: AnyArray) -> None:
        model = self.model
        out["value"] = given = block.to_host()
        out["key"], known = row_hashes(given), np.array(given)
        unseen = np.zeros(given.shape, bool)
        for column, levels in model._known.levels.items():
            unseen[:, column] = given[:, column] >= len(levels)
            known[:, column] = np.minimum(given[:, column], len(levels))
        found = corrections(
            model._outliers, block.with_values(known).with_schema(model._known), self.fitted
        )
        out["p_value"], out["finding"] = found.verdicts["p_value"], found.verdicts["finding"]
        claimed, undone = found.probabilities > 0, found.values.copy()
        found = self._seconded(found, given)
        values = model._respelt(np.where(unseen, given, found.values))

        # What holds for the columns that no law judges.
        wild = model._profile.wild(given) & (given != model._usual) & ~np.isnan(model._usual)
        wild[:, model._schema.categories] = False
        chances, suggestions = wild * _WILD, np.where(wild, model._usual, given)
        reasons = np.full(given.shape, Reason.OUT_OF_RANGE, np.int8)
        repeated = found.probabilities > 0
        for used, (faults, sampled) in zip(model._used, self._parts, strict=True):
            own, choices = values[:, used], faults.committee.choices
            verdicts = judging.judged(faults, own, sampled)
            chances[:, used], reasons[:, used], suggestions[:, used] = verdicts
            # Levels that the laws do not know, and cells that an error hides, are as if missing.
            chosen = own[:, faults.committee.numbers :]
            chosen[choices.are_unknown(chosen)] = np.nan
            hidden = np.isnan(own) & ~np.isnan(given[:, used])
            if len(rows := np.flatnonzero((hidden | repeated[:, used]).any(axis=1))):
                cells, filled = np.ix_(rows, used), filling.expected(faults, own[rows])
                filled = np.where(hidden[rows], choices.snapped(filled), own[rows])
                rounded = faults.margins.rounded(filled)
                suggestions[cells] = np.where(
                    hidden[rows] | repeated[cells], rounded, suggestions[cells]
                )
                chances[cells] = np.where(hidden[rows], WRONG_SHARE, chances[cells])
        # A value at its column's end may already be the nearest to what is expected.
        np.minimum(chances, judging.WRONG, out=chances, where=suggestions == given)
        chances[unseen], reasons[unseen] = _UNSEEN, Reason.NEW_LEVEL
        chances[repeated], reasons[repeated] = found.probabilities[repeated], Reason.REPEATED
        for column in model._intended:
            spelt = np.flatnonzero(np.abs(values[:, column] - given[:, column]) > 0), column
            chances[spelt], reasons[spelt], suggestions[spelt] = (
                _MISSPELT,
                Reason.MISSPELT,
                values[spelt],
            )
        # A finding's cell is listed even if its own law passes it.
        if claimed.any():
            claimed &= chances <= judging.WRONG
            chances[claimed], reasons[claimed] = _CLAIMED, Reason.REPEATED
            suggestions[claimed] = np.where(np.isnan(undone), suggestions, undone)[claimed]
        rows = np.flatnonzero(np.isin(found.verdicts["reason"], (OFF_A_CURVE, OFF_A_RELATION)))
        if len(rows := rows[~any_in_row(chances[rows] > judging.WRONG)]):
            blamed = rows, found.verdicts["driver"][rows]
            chances[blamed], reasons[blamed] = _BLAMED, Reason.RULE
            suggestions[blamed] = found.verdicts["expected"][rows]
        suggestions[np.isnan(given)] = np.nan
        out["probability"], out["reason"], out["suggestion"] = chances, reasons, suggestions
