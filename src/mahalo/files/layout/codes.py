"""Find numbers that stand for a missing cell, such as -999."""

import re
from collections import Counter
from collections.abc import Sequence
from shlex import quote
from typing import NamedTuple

import numpy as np

from mahalo.errors import name_columns
from mahalo.files.source import Batch, Measurements

# Surveys count down from a run of nines: 999 is "no answer", 998 "refused", 996 "does not apply".
_USUAL_CODE = re.compile(
    r"-?(9{2,}(\.9+)?|9{2,}[0-8]|9[5-8]|8{3,}|7{3,}|6{4,})|-9|-999\.25|-32768|-?32767|65535"
)
_MOST_CODES = 8


def _spell(value: float) -> str:
    return f"{value:.7g}" if value % 1 else f"{value:.0f}"


def _is_usual(value: float) -> bool:
    return _USUAL_CODE.fullmatch(_spell(value)) is not None


class SuspectedCodes(NamedTuple):
    """Values at one end of a column that stand apart from the rest."""

    column: str
    message: str
    flags: list[str]
    evident: bool
    """Whether to refuse the file, rather than give a note."""


class CodeFinder:
    """Watches each column's extremes for values such as -999 that stand apart from the rest."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._counts: dict[int, Counter[float]] = {}
        self._places: dict[tuple[int, float], str] = {}
        # The range of each column without its suspects.
        self._low = np.full(len(columns), np.nan)
        self._high = self._low.copy()
        self._rows = 0

    def add(self, batch: Batch, low: Measurements, high: Measurements) -> None:
        """Take in a batch, with the least and the greatest value of each column."""
        low, high = low.copy(), high.copy()
        for index in np.flatnonzero((low <= -9) | (high >= 95)).tolist():
            column = batch.values[:, index]
            for depth in range(_MOST_CODES):
                ends = {float(low[index]), float(high[index])}
                # Any negative whole number may be a code, but only as the very least value.
                suspects = [
                    v for v in ends if _is_usual(v) or (depth == 0 and v <= -10 and v % 1 == 0)
                ]
                if not suspects:
                    break
                for value in suspects:
                    found = column == value
                    self._counts.setdefault(index, Counter())[value] += int(found.sum())
                    self._places.setdefault((index, value), batch.where(int(found.argmax())))
                    column = np.where(found, np.nan, column)
                low[index], high[index] = np.fmin.reduce(column), np.fmax.reduce(column)
        self._low, self._high = np.fmin(self._low, low), np.fmax(self._high, high)
        self._rows += len(batch.values)

    def finish(self) -> list[SuspectedCodes]:
        """All that looks like a code. Columns with the same codes share a message."""
        alike: dict[tuple[bool, *tuple[str, ...]], list[SuspectedCodes]] = {}
        for index in sorted(self._counts):
            for ends in filter(None, (self._apart(index, -1), self._apart(index, 1))):
                found = self._describe(index, *ends)
                alike.setdefault((found.evident, *found.flags), []).append(found)
        merged = []
        for first, *others in alike.values():
            names = [other.column for other in others]
            also = f" Likewise in {name_columns(range(len(names)), names)}." if names else ""
            advice = f" If so, use {' '.join(first.flags)}; if not, --na none."
            merged.append(first._replace(message=first.message + also + advice))
        return merged

    def _apart(self, index: int, sign: int) -> tuple[list[float], float, float, bool] | None:
        """The codes at one end of a column, the range of the rest, and whether they are evident."""
        counts = self._counts[index]
        suspects = sorted((value for value in counts if value * sign > 0), key=abs)
        data = [self._low[index], self._high[index]]
        # Suspects at the other end are data, unless they are usual codes too.
        data += [value for value in counts if value * sign < 0 and not _is_usual(value)]
        for position, value in enumerate(suspects):
            low, high = np.fmin.reduce(data), np.fmax.reduce(data)
            gap, spread = max(low - value, value - high), high - low
            data.append(value)
            # 95 to 98 are common measurements, so they count only beside a short scale.
            near = gap <= abs(value) / (2 if 95 <= value < 99 else 10)
            # Next to the data, one of just two levels, or an end of a symmetric scale.
            if near or not spread > 0 or -value in (low, high):
                continue
            codes = suspects[position:]
            count = sum(counts[code] for code in codes)
            far, only_negative = gap > spread, value <= -99 and low >= 0
            if all(map(_is_usual, codes)):
                if far or only_negative:
                    return codes, low, high, count > 1 or value <= -999
            elif counts[value] >= max(3, self._rows / 1000) and (
                far or (only_negative and value % 100 == 0)
            ):
                return codes, low, high, True
        return None

    def _describe(
        self, index: int, codes: list[float], low: float, high: float, evident: bool
    ) -> SuspectedCodes:
        name, count = self._columns[index], sum(self._counts[index][code] for code in codes)
        flags = []
        for code in codes:
            # Where another column may have this value as data, the advice must spare that column.
            shared = np.delete((self._low <= code) & (code <= self._high + 5), index).any()
            flags.append("--na " + quote(f"{name}={_spell(code)}" if shared else _spell(code)))
        one = len(codes) == 1
        message = (
            f"{self._places[index, codes[0]]}, column {name!r}: {' and '.join(map(_spell, codes))} "
            + (
                "looks like a code for missing. It appears "
                if one
                else "look like codes for missing. They appear "
            )
            + f"{f'{count:,} times' if count > 1 else 'once'}, and the other values run from "
            f"{low:g} to {high:g}."
        )
        return SuspectedCodes(name, message, flags, evident)
