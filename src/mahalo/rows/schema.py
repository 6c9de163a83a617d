"""Which columns of a table are categories, and what their codes stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.labels import Label, plain_label

Levels: TypeAlias = tuple[Label, ...]


@saved_as("schema: schema[d]", levels="dict[index[d], tuple[label]]")
@dataclass(frozen=True)
class Schema:
    """The `levels` of each category, by its column's position. Other columns hold numbers.

    A category's cell is the place of its level, or NaN if it is missing. A level that the schema
    lacks has the code after the last.
    """

    levels: dict[int, Levels] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.levels)

    @property
    def categories(self) -> Indices:
        return np.array(sorted(self.levels), np.intp)

    def numbers(self, width: int) -> Indices:
        """The columns that are no categories."""
        return np.array([column for column in range(width) if column not in self.levels], np.intp)

    def extended(self, others: dict[int, Levels]) -> "Schema":
        """With those of some columns' `others` that it lacks, after its own levels."""
        levels = dict(self.levels)
        for column, own in others.items():
            known = set(map(spelling, levels[column]))
            levels[column] += tuple(level for level in own if spelling(level) not in known)
        return Schema(levels)

    def select(self, columns: Sequence[int] | Indices) -> "Schema":
        """That of a table of these columns alone."""
        if not self.levels or self.levels.keys().isdisjoint(own := np.asarray(columns).tolist()):
            return NUMBERS
        places = enumerate(own)
        return Schema({new: self.levels[old] for new, old in places if old in self.levels})


NUMBERS = Schema()


def coded(distinct: Iterable[Label], places: Indices) -> tuple[Floats, Levels]:
    """Codes and levels, from each cell's place among some `distinct` values, or -1 for none.

    Empty text is a missing cell, and 2.0 is the level 2.
    """
    labels = [_level(value) for value in distinct]
    code = {level: place for place, level in enumerate(dict.fromkeys(labels).keys() - {None})}
    return np.array([*(code.get(label, np.nan) for label in labels), np.nan])[places], tuple(code)


def recoded(codes: Floats, own: Levels, wanted: Levels) -> Floats:
    """The same cells, coded by other levels. A file's "2" is a frame's 2, and "true" its True."""
    if own == wanted:
        return codes
    place = {spelling(level): index for index, level in enumerate(wanted)}
    new = [place.get(spelling(level), len(wanted)) for level in own]
    places = np.fmax(codes, -1).astype(np.intp)
    return np.array([*new, len(wanted), np.nan])[places]


def spelling(level: Label) -> str:
    """What levels are matched and ordered by."""
    text = str(level)
    return text.lower() if text in ("True", "False", "TRUE", "FALSE") else text


def _level(value: Label) -> Label:
    value = plain_label(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if isinstance(value, str) and not value.strip() else value
