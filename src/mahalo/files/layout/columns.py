"""Decide which columns are measurements, and say why the others are not."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns
from mahalo.files.layout import cells
from mahalo.files.source import Source

TEXT, DATES, EMPTY, IDENTIFIER = "text", "dates or times", "empty", "identifier"
PADDED, LABEL, NOT_CHOSEN = "codes with leading zeros", "label", "not chosen"
NO_VALUES = "all missing"

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid)$|^id[\W_]|^unnamed: 0$|^__index_level_\d+__$|^row[\W_]?names?$"
    r"|^(sample|row|case|record|serial|subject|patient|user|customer)[\W_]?(id|number|no\.?|nr)$)"
    r"|[a-z]I[Dd]$"
)
# These also name measurements, so their values must be unique as well.
_COUNTER_NAME = re.compile(r"(?i)(index|idx|row|no\.?|nr\.?|#|key)$")
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datetime|timestamp)($|[\W_])")
_DATE = r"^[0-9]{1,4}([-/.][0-9]{1,2}[-/.][0-9]{1,4}|:[0-9]{2})"


class ColumnChoice(NamedTuple):
    """The measurements, why each other column is left out, and the one that names rows."""

    columns: tuple[str, ...]
    left_out: dict[str, str]
    identifier: str | None


def choose_columns(source: Source) -> ColumnChoice:
    """Combine what the user asked for with what the first rows show."""
    options = source.options
    reasons, wanted = judge_columns(source), options.model_columns
    identifier = next((name for name, why in reasons.items() if why == IDENTIFIER), None)
    barred = dict.fromkeys(split_names(options.exclude, source), NOT_CHOSEN)
    barred |= dict.fromkeys(find_columns(options.labels, source), LABEL)
    reasons |= barred
    chosen = [name for name in source.names if name not in reasons]
    if options.columns:
        chosen = [name for name in split_names(options.columns, source) if name not in barred]
        if source.is_nameless:  # Position is all that identifies them, also in the output.
            chosen.sort(key=source.names.index)
    elif wanted and (not source.is_nameless or set(wanted) <= set(source.names)):
        chosen = find_columns(wanted, source)
    measured = set(chosen)
    left_out = {
        name: reasons.get(name, NOT_CHOSEN) for name in source.names if name not in measured
    }
    if options.columns or wanted:
        # What was not asked for stays out, even if later rows show it to be numeric.
        left_out = {
            name: NOT_CHOSEN if why in (TEXT, EMPTY) else why for name, why in left_out.items()
        }
    return ColumnChoice(tuple(chosen), left_out, None if identifier in measured else identifier)


def count_cells(columns: Sequence[pl.Series], codes: Sequence[str]) -> NDArray[Any]:
    """For each text column, how many cells are filled (row 0) and look numeric (row 1)."""
    tidy = cells.tidy(cells.stacked(columns), codes)
    kinds = np.stack([tidy.is_not_null().to_numpy(), cells.look_numeric(tidy)])
    return kinds.reshape(2, len(columns), -1).sum(axis=2) if columns else np.zeros((2, 0), int)


def mostly_numeric(counts: NDArray[Any]) -> NDArray[np.bool_]:
    """Which columns of `count_cells` have numbers in at least half of their filled cells."""
    return np.asarray((2 * counts[1] >= counts[0]) & (counts[0] > 0))


def judge_columns(source: Source) -> dict[str, str]:
    """The columns that are no measurements, going by the sample, each with the reason."""
    if source.sample is None:
        return {}
    sample = source.sample
    texts = [column for column in sample if column.dtype == pl.String]
    counts = count_cells(texts, source.options.codes)
    stack = cells.stacked(texts).str.strip_chars()
    padded = cells.matches(stack, "^0[0-9]+$").reshape(len(texts), sample.height).any(axis=1)
    reasons = {}
    for column, filled, numeric, zeros in zip(
        texts, counts[0], mostly_numeric(counts), np.ravel(padded), strict=True
    ):
        if not numeric:
            reasons[column.name] = _kind_of_text(column) if filled else EMPTY
        elif zeros and _is_whole(column):
            reasons[column.name] = PADDED
    for position, column in enumerate(sample):
        name, kind = column.name, column.dtype
        if kind.is_temporal():
            reasons[name] = DATES
        elif not kind.is_numeric() and kind != pl.String:
            worded = kind in (pl.Categorical, pl.Enum)
            reasons[name] = TEXT if worded else f"of type {kind.base_type()}"
        elif reasons.get(name) == EMPTY:
            continue
        elif name in source.unnamed and not source.is_nameless:
            signs = (column.n_unique() == len(column), _is_whole(column))
            if any(signs) if position == 0 else all(signs):
                reasons[name] = IDENTIFIER
        elif _IDENTIFIER_NAME.search(name) or (
            _COUNTER_NAME.match(name) and column.is_unique().all()
        ):
            if name in reasons or _is_whole(column):
                reasons[name] = IDENTIFIER
        elif _DATE_NAME.search(name) and name not in reasons and _is_whole(column):
            reasons[name] = DATES
    return reasons


def _kind_of_text(column: pl.Series) -> str:
    return (
        DATES if 2 * cells.matches(column.str.strip_chars(), _DATE).sum() > column.count() else TEXT
    )


def _is_whole(column: pl.Series) -> bool:
    spelled = column.cast(pl.String).str.strip_chars().str.replace(",", ".", literal=True)
    return not (spelled.cast(pl.Float64, strict=False).fill_nan(None) % 1 != 0).any()


def find_columns(wanted: Sequence[str], source: Source) -> list[str]:
    """The file's spelling of each name. Case and spacing count only where they tell two apart."""
    exact = set(source.names)
    if exact.issuperset(wanted):
        return list(wanted)
    alike: dict[str, list[str]] = {}
    for name in source.names:
        alike.setdefault(_folded(name), []).append(name)
    spelled = {_folded(name) for name in wanted if name in exact}
    found = []
    for name in wanted:
        candidates = [name] if name in exact else alike.get(_folded(name), [])
        if len(candidates) != 1 or (name not in exact and _folded(name) in spelled):
            close = get_close_matches(name, source.names[:2000], n=1)
            raise DataError(
                f"{source.name} has no column {name!r}. "
                + (f"Is it {close[0]!r}? " if close else "")
                + f"It has {name_columns(range(len(source.names)), source.names)}."
            )
        found.append(candidates[0])
    return found


def split_names(arguments: Sequence[str], source: Source) -> list[str]:
    """Split "a,b" into names, unless it is itself the name of a column."""
    names: list[str] = []
    for argument in arguments:
        names += [argument] if argument in source.names else filter(str.strip, argument.split(","))
    return list(dict.fromkeys(find_columns(names, source)))


def _folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).strip().casefold())
