"""Count what the records of any number of chunks show, and keep their worst cells."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mahalo.display import counted
from mahalo.model.findings import Finding, why_wrong
from mahalo.rows.arrays import AnyArray, Indices, Mask
from mahalo.tasks.cells.fitted import FittedCells
from mahalo.tasks.cells.judging import REPAIRED, WRONG, Reason

# Duplicates are sought among so many rows, whose hashes take 160 MB.
MOST_COMPARED = 20_000_000
_EXAMPLES = 2
# Related columns agree more often than independent ones, by up to about this factor.
_RELATED = 10


class Cell(NamedTuple):
    """A cell that seems wrong.

    Attributes
    ----------
    row : int
    column : str or int
    value, suggestion : a number, or a category's level
    probability : float
    reason : str
    """

    row: int
    column: str | int
    value: object
    suggestion: object
    probability: float
    reason: str

    def _shown(self) -> tuple[object, ...]:
        """With the digits that the table has, where a summary would give six."""
        values = (f"{each:.10g}" if isinstance(each, float) else each for each in self[2:4])
        return (*self[:2], *values, f"{self.probability:.2f}", self.reason)


class CellLog:
    """With `keeps_rows`, findings list their rows."""

    def __init__(self, model: FittedCells, listed: int = 0, keeps_rows: bool = False) -> None:
        self._model, self._listed, self._keeps_rows = model, listed, keeps_rows
        outliers = model._outliers
        self._errors = outliers and outliers._finding_log(outliers.alpha)
        self.rows = self.cells = self.wrong = self.repaired = 0
        self._ranked: list[tuple[float, Cell]] = []
        self._examples: Counter[int] = Counter()
        self._levels: Counter[tuple[int, int, float, float]] = Counter()
        self._keys: list[AnyArray] = []
        self._records: AnyArray | None = None

    @property
    def worst(self) -> list[Cell]:
        """The likeliest first, but only a few of one repeated error before all others."""
        return [cell for _, cell in self._ranked]

    def add(self, records: AnyArray) -> None:
        chances, reasons = records["probability"], records["reason"]
        cells = np.nonzero(chances > WRONG)
        ranks = chances[cells] - self._repeats(records, *cells)
        worst = np.argsort(-ranks, kind="stable")[: self._listed]
        found = zip(
            ranks[worst], self.described(records, cells[0][worst], cells[1][worst]), strict=True
        )
        self._ranked = sorted([*self._ranked, *found], key=lambda pair: -pair[0])[: self._listed]
        spelt = np.isin(reasons[cells], (Reason.MISSPELT, Reason.NEW_LEVEL))
        rows, columns = cells[0][spelt], cells[1][spelt]
        facts = (reasons, records["value"], records["suggestion"] * (reasons == Reason.MISSPELT))
        self._levels.update(
            zip(columns.tolist(), *(each[rows, columns].tolist() for each in facts), strict=True)
        )
        if self._errors:
            self._errors.add(records)
        seen = ~np.isnan(records["value"])
        self._keys.append(
            np.where(seen.any(axis=1), records["key"], 0)[: max(MOST_COMPARED - self.rows, 0)]
        )
        self._records = records if self._keeps_rows else None
        self.rows, self.cells = self.rows + len(records), self.cells + int(seen.sum())
        self.wrong, self.repaired = (
            self.wrong + len(cells[0]),
            self.repaired + int((chances > REPAIRED).sum()),
        )

    def described(self, records: AnyArray, rows: Indices, columns: Indices) -> Iterator[Cell]:
        """Some cells of the chunk that is to be added next."""
        model = self._model
        facts = model._outliers._findings[None] if model._outliers else []
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            record, levels = records[row], model._schema.levels.get(column)
            value, suggestion = (float(record[name][column]) for name in ("value", "suggestion"))
            reason = Reason(record["reason"][column])
            cause = facts[record["finding"] - 1] if reason == Reason.REPEATED else None
            partners = np.flatnonzero(record["reason"] == Reason.EXCHANGED)
            partner = next((model._names[other] for other in partners if other != column), None)
            words = why_wrong(
                reason.name.lower(), model._names[column], value, suggestion, partner, cause
            )
            old, new = (_level(levels, each) if levels else each for each in (value, suggestion))
            chance = float(record["probability"][column])
            yield Cell(self.rows + row, model._names[column], old, new, chance, words)

    def findings(self) -> list[Finding]:
        """Those of `outliers`, then misspelt and new levels, and then duplicates."""
        found = self._errors.findings(self._records) if self._errors else []
        for (column, reason, code, meant), count in self._levels.most_common():
            levels, rows = self._model._schema.levels[column], np.empty(0, np.intp)
            if self._records is not None:
                rows = np.flatnonzero(self._records["value"][:, column] == code)
            kind, figures = "unseen level", {"level": _level(levels, code)}
            if reason == Reason.MISSPELT:
                kind, figures = "spelling", {**figures, "intended": _level(levels, meant)}
            found.append(Finding(kind, (self._model._names[column],), count, figures, rows))
        return [*found, *self._duplicates()]

    def headline(self) -> str:
        checked = f"{counted(self.cells, 'cell')} in {counted(self.rows, 'row')}"
        if not self.wrong:
            return f"None of {checked} seems wrong."
        repaired = f"{self.repaired:,}" if self.repaired else "None"
        return (
            f"Of {checked}, {self.wrong:,} {'seems' if self.wrong == 1 else 'seem'} wrong. "
            f"{repaired} {'are' if self.repaired > 1 else 'is'} likelier wrong than right."
        )

    def _repeats(self, records: AnyArray, rows: Indices, columns: Indices) -> Mask:
        """Which of these cells have a repeated error that has enough examples before them."""
        errors = records["finding"][rows] * (records["reason"][rows, columns] == Reason.REPEATED)
        repeats = np.zeros(len(rows), bool)
        for error in np.unique(errors[errors > 0]).tolist():
            own = np.flatnonzero(errors == error)
            repeats[own[max(_EXAMPLES - self._examples[error], 0) :]] = True
            self._examples[error] += len(own)
        return repeats

    def _duplicates(self) -> Iterator[Finding]:
        """Rows that repeat an earlier one, unless the columns are so coarse that chance would."""
        keys = np.concatenate([np.empty(0, np.uint64), *self._keys])
        rows = np.empty(0, np.intp)
        if self._keeps_rows:
            order = keys.argsort(kind="stable")
            rows = np.sort(
                order[1:][(keys[order[1:]] == keys[order[:-1]]) & (keys[order[1:]] != 0)]
            )
        keys.sort()
        count = int(np.count_nonzero((keys[1:] == keys[:-1]) & (keys[1:] != 0)))
        if count > _RELATED * self._model._agreement * len(keys) ** 2 / 2:
            yield Finding("duplicates", (), count, {"share": count / len(keys)}, rows)


def _level(levels: tuple[object, ...], code: float) -> object:
    return levels[int(code)] if code < len(levels) else None
