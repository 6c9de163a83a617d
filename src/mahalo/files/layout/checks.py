"""Numbers that parse well and are no measurements: codes for missing, and rows of totals."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError
from mahalo.files.layout import cells
from mahalo.files.source import Batch

_USUAL_CODE = re.compile(r"-?(9{2,}(\.9+)?|9{2,}[78]|8{3,}|7{3,})|-9|-999\.25|-32768|-?32767|65535")
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|summe|gesamt|totaa?le?|suma|итого|合计|合計)\s*:?\s*$"
_SUMMARY = r"(?i)^\s*(sum|mean|average)\s*:?\s*$"
_SUMMARY_ROWS = 4


def _spell(value: float) -> str:
    return f"{value:.7g}" if value % 1 else f"{value:.0f}"


def _is_usual(value: float) -> bool:
    return _USUAL_CODE.fullmatch(_spell(value)) is not None


def _could_be_code(value: float) -> bool:
    return _is_usual(value) or (value <= -10 and value % 1 == 0)


class CodeFinder:
    """Watches each column's extremes for a value such as -999 that stands apart from the rest."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._counts: list[Counter[float]] = [Counter() for _ in columns]
        self._places: dict[tuple[int, float], str] = {}
        self._low = np.full(len(columns), np.nan)
        self._high = self._low.copy()
        self._rows = 0

    def add(self, batch: Batch, low: NDArray[Any], high: NDArray[Any]) -> None:
        """Take in a batch, with the least and the greatest value of each column."""
        low, high = low.copy(), high.copy()
        for index in np.flatnonzero((low <= -9) | (high >= 99)).tolist():
            suspects = set(filter(_could_be_code, (float(low[index]), float(high[index]))))
            if suspects:
                column = batch.values[:, index].copy()
                for value in suspects:
                    found = column == value
                    self._counts[index][value] += int(found.sum())
                    self._places.setdefault((index, value), batch.where(int(found.argmax())))
                    column[found] = np.nan
                low[index], high[index] = np.fmin.reduce(column), np.fmax.reduce(column)
        self._low, self._high = np.fmin(self._low, low), np.fmax(self._high, high)
        self._rows += len(batch.values)

    def finish(self) -> list[str]:
        """Refuse an evident code. Return notes on values that only might be one."""
        notes = []
        for (index, value), place in self._places.items():
            low, high, count = self._low[index], self._high[index], self._counts[index][value]
            # Other suspects are data, except a usual code at the opposite end.
            rest = [v for v in self._counts[index] if not _is_usual(v) or v * value > 0]
            rest = [low, high, *(other for other in rest if other != value)]
            low, high = min(rest), max(rest)
            gap, spread = max(low - value, value - high), high - low
            # Inside the data, one of just two levels, or an end of a symmetric scale.
            if not (gap > 0 and spread > 0) or -value in (low, high):
                continue
            far, only_negative = gap > spread, value <= -99 and low >= 0
            if _is_usual(value):
                likely = far or only_negative
                evident = likely and (count > 1 or value <= -999)
            else:
                often = count >= max(3, self._rows / 1000)
                likely = evident = often and (far or (only_negative and value % 100 == 0))
            code = _spell(value)
            message = (
                f"{place}, column {self._columns[index]!r}: {code} looks like a code for missing. "
                f"It appears {f'{count:,} times' if count > 1 else 'once'}, and the other values "
                f"run from {low:g} to {high:g}. Use --na {code} if it is one, or --na none if it "
                "is a measurement."
            )
            if evident:
                raise DataError(message)
            if likely:
                notes.append(message)
        return notes


class TotalsFinder:
    """Watches one file for rows that sum up the others."""

    def __init__(self) -> None:
        self._sums: Any = 0.0
        self._rows = 0
        self._last: Batch | None = None
        # For each column and word such as "Total": how often it occurs, and the last refusal.
        self._words: Counter[tuple[str, str]] = Counter()
        self._refusals: dict[tuple[str, str], DataError] = {}

    def add(self, batch: Batch) -> None:
        """Take in the file's next batch."""
        with np.errstate(over="ignore", invalid="ignore"):
            sums = batch.values.sum(axis=0, dtype=np.float64)
            if np.isnan(sums).any():
                sums = np.nansum(batch.values, axis=0, dtype=np.float64)
            self._sums = self._sums + sums
        self._rows += len(batch.values)
        self._last = batch
        self._note_words(batch, _TOTAL)

    def _note_words(self, batch: Batch, pattern: str, first_row: int = 0) -> None:
        for column in batch.others:
            if column.dtype == pl.String:
                rows = np.flatnonzero(cells.matches(column, pattern))
                words = [(column.name, word) for word in column.gather(rows)]
                self._words.update(words)
                for key, row in dict(zip(words, rows.tolist(), strict=True)).items():
                    if row >= first_row:
                        cause = f"column {column.name!r} says {key[1]!r}"
                        self._refusals[key] = _totals_row(batch, row, cause)

    def finish(self, columns: Sequence[str]) -> None:
        """Refuse a row that is labelled as a total, or a last one that is the sum of the rest."""
        batch = self._last
        if batch is None or self._rows < 3:
            return
        self._note_words(batch, _SUMMARY, len(batch.values) - _SUMMARY_ROWS)
        for key, refusal in self._refusals.items():
            # Where the word recurs it is a category, such as a rating of "average".
            if self._words[key] == 1 or "sub" in key[1].lower():
                raise refusal
        last = batch.values[-1].astype(np.float64)
        filled = np.isfinite(last) & (last != 0)
        # Cells are rounded when saved and their total is not, so the two differ a little.
        summed = filled & np.isclose(self._sums / 2, last, rtol=1e-4, atol=0)
        # Few or sparse rows add up by chance.
        terms = np.count_nonzero(np.nan_to_num(batch.values[-1000:-1, summed]), axis=0)
        convincing = self._rows > len(batch.values) or terms.sum() >= 6
        if convincing and 2 * summed.sum() > filled.sum():
            name = columns[summed.argmax()]
            raise _totals_row(batch, -1, f"in column {name!r} it is the sum of the rows above")


def _totals_row(batch: Batch, row: int, cause: str) -> DataError:
    return DataError(
        f"{batch.where(row)} is a totals row: {cause}. Leave it out with "
        f"--ignore-line {batch.lines[row]}, or keep it as data with --keep-totals."
    )
