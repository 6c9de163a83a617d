"""The cells of a category column as levels and codes."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from mahalo.files.layout.cells import is_no_label
from mahalo.files.layout.columns import folded
from mahalo.files.options import ReadOptions
from mahalo.files.spelling import as_text
from mahalo.rows.arrays import Floats
from mahalo.rows.labels import Label
from mahalo.rows.schema import Levels, spelling
from mahalo.rows.sources.categories import MOST_LEVELS

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:[.,]0)?").fullmatch
# Padding and words for missing give one level several spellings.
_MOST_SPELLINGS = 10 * MOST_LEVELS


def levels_of(distinct: pl.Series, options: ReadOptions) -> list[Label]:
    """What each cell stands for: its trimmed text, a whole number, or None if it is missing."""
    own = folded(distinct.name)
    codes = {code for name, code in options.numeric_codes if name is None or folded(name) == own}

    def level(cell: str) -> Label:
        if not cell or cell in options.codes or (options.seeks_codes and is_no_label(cell)):
            return None
        whole = _WHOLE(cell)
        return cell if not whole else None if int(whole[1]) in codes else int(whole[1])

    if distinct.dtype.is_float():
        distinct = distinct.fill_nan(None)
    return list(map(level, as_text(distinct).fill_null("").str.strip_chars().str.normalize("NFC")))


def codes_of(column: pl.Series, levels: Levels, options: ReadOptions) -> Floats:
    """Each cell's place among the levels: NaN if it is missing, and past the last if it is new."""
    text = as_text(column)
    distinct = text.drop_nulls().unique()
    place = {spelling(level): index for index, level in enumerate(levels)}
    codes = [
        np.nan if level is None else place.get(spelling(level), len(levels))
        for level in levels_of(distinct, options)
    ]
    among_distinct = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1)
    return np.take(np.array([*codes, np.nan]), among_distinct.to_numpy())


class LevelFinder:
    """Counts the levels of some columns, and gives up on each that has too many."""

    def __init__(self, names: Sequence[str], options: ReadOptions) -> None:
        self.counts: dict[str, Counter[Label]] = {name: Counter() for name in names}
        self._options = options

    def add(self, cells: pl.DataFrame) -> None:
        for name, counts in list(self.counts.items()):
            column = cells[name]
            # Free text shows itself in the first rows, which saves hashing all of it.
            if column.head(2 * _MOST_SPELLINGS).n_unique() <= _MOST_SPELLINGS:
                distinct, sizes = column.alias("cell").value_counts()
                for level, size in zip(
                    levels_of(distinct.alias(name), self._options), sizes, strict=True
                ):
                    counts[level] += size
                del counts[None]
                if len(counts) <= MOST_LEVELS:
                    continue
            del self.counts[name]
