"""Find rows that sum up the others."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.files.layout import cells
from mahalo.files.source import Batch, Measurements

_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|summe|gesamt|totaa?le?|suma|итого|合计|合計)\s*:?\s*$"
_SUMMARY = r"(?i)^\s*(sum|mean|average)\s*:?\s*$"
_SUMMARY_ROWS = 4
_MOST_SUBTOTALS = 50


class _LabelledRow(NamedTuple):
    """A row with a word such as "Total" in a text column."""

    column: str
    word: str
    line: int
    values: Measurements
    sums_above: NDArray[np.float64]


def _column_sums(values: Measurements) -> NDArray[np.float64]:
    with np.errstate(over="ignore", invalid="ignore"):
        sums: NDArray[np.float64] = values.sum(axis=0, dtype=np.float64)
        return np.nansum(values, axis=0, dtype=np.float64) if np.isnan(sums).any() else sums


class TotalsFinder:
    """Watches one file for rows that sum up the others."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._sums = np.zeros(len(columns))
        self._signed = np.zeros(len(columns), dtype=bool)
        self._rows = 0
        self._last: Batch | None = None
        self._labelled: list[_LabelledRow] = []
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, batch: Batch, low: Measurements) -> None:
        """Take in the file's next batch, with the least value of each column."""
        self._note_labels(batch, _TOTAL)
        self._sums += _column_sums(batch.values)
        self._signed |= low < 0
        self._rows += len(batch.values)
        self._last = batch

    def _note_labels(self, batch: Batch, pattern: str, first_row: int = 0) -> None:
        for column in batch.others:
            if column.dtype == pl.String:
                rows = np.flatnonzero(cells.matches(column, pattern))
                for row, word in zip(rows.tolist(), column.gather(rows), strict=True):
                    self._counts[column.name, word] += 1
                    if row >= first_row and self._counts[column.name, word] <= _MOST_SUBTOTALS:
                        above = self._sums + _column_sums(batch.values[:row])
                        line, values = int(batch.lines[row]), batch.values[row].copy()
                        self._labelled.append(_LabelledRow(column.name, word, line, values, above))

    def finish(self) -> dict[int, str]:
        """The lines that are totals, each with the evidence."""
        batch = self._last
        if batch is None or self._rows < 3:
            return {}
        self._note_labels(batch, _SUMMARY, len(batch.values) - _SUMMARY_ROWS)
        found = {
            row.line: f"column {row.column!r} says {row.word!r}"
            for row in self._labelled
            if self._is_total(row)
        }
        last = batch.values[-1].astype(np.float64)
        filled = np.isfinite(last) & (last != 0)
        # Cells are rounded when saved and their total is not, so the two differ a little.
        summed = filled & np.isclose(self._sums / 2, last, rtol=1e-4, atol=0)
        # Few or sparse rows add up by chance.
        terms = np.count_nonzero(np.nan_to_num(batch.values[-1000:-1, summed]), axis=0)
        convincing = self._rows > len(batch.values) or terms.sum() >= 6
        if convincing and 2 * summed.sum() > filled.sum():
            cause = f"in column {self._columns[summed.argmax()]!r} it is the sum of the rows above"
            found.setdefault(int(batch.lines[-1]), cause)
        return dict(sorted(found.items()))

    def _is_total(self, row: _LabelledRow) -> bool:
        word = row.word.strip().lower()
        if word.startswith(("sub", "grand")):
            return True
        # Where the word recurs it is a category, such as a rating of "average".
        if self._counts[row.column, row.word] > 1:
            return False
        if word.startswith(("mean", "average")):
            return True
        # Total is also the name of a company, so the numbers must agree. A total may be of the
        # rows on one side, or take in rows that the file leaves out.
        others = self._sums - row.values
        sides = np.array([row.sums_above, others - row.sums_above, others])
        equal = np.isclose(sides, row.values, rtol=0.002, atol=0).any(axis=0)
        covers = ~self._signed & (others > 0) & (row.values >= 0.9 * others)
        return bool(((equal | covers) & (row.values != 0)).any())
