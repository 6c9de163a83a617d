"""Decide which columns are measurements, and say why the others are not."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns
from mahalo.files.layout import cells, identifiers
from mahalo.files.layout.separators import CELLS_JUDGED
from mahalo.files.source import SAMPLE_ROWS, Source

TEXT, DATES, EMPTY, IDENTIFIER = "text", "dates or times", "empty", "identifier"
PADDED, LABEL, NOT_CHOSEN = "codes with leading zeros", "label", "not chosen"
NO_VALUES, CATEGORIES, CODES, LISTS = "all missing", "categories", "codes", "lists"
BOOLEANS = "of type Boolean"
# The reasons for which a column that is no measurement can be a category.
CAN_BE_CATEGORIES = (TEXT, CATEGORIES, BOOLEANS, CODES)

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid)$|^id[\W_]|^unnamed: 0$|^row[\W_]?names?$"
    r"|^(sample|row|case|record|serial|subject|patient|participant|respondent|user|customer|id|obs)"
    r"[\W_]?(id|number|num|no\.?|nr|code[\W_]?number)$)"
    r"|[a-z]I[Dd]$"
)
_CODE_NAME = re.compile(r"(?i)(^|[\W_])(code|zip|zipcode|postcode)$")
# These also name measurements, so their values must be unique as well.
_UNIQUE_NAME = re.compile(r"(?i)(index|idx|row|no\.?|nr\.?|#|key)$")
_DATE_NAME = re.compile(r"(?i)(^|[\W_])(date|datetime|timestamp)($|[\W_])")
_DAY_NAME = re.compile(r"(?i)(^|[\W_])(day|month|week|dob|start|end|created|updated|at|on)$")
_RANGE = re.compile(r"[^.,%$€£¥₹]*[0-9][^.,%$€£¥₹]*")
_LEVEL = re.compile(r"[^\W\d][^.]+")
_NO_ANSWER = re.compile(r"(?i)miss\w*|unk\w*|refus\w*|error|[dn][kdr]|(no|not|don.t) .*")
_DATE = r"^[0-9]{1,4}([-/.][0-9]{1,2}[-/.][0-9]{1,4}|:[0-9]{2})"


class ColumnChoice(NamedTuple):
    """The measurements, why each other column is left out, and the one that names rows."""

    columns: tuple[str, ...]
    left_out: dict[str, str]
    identifier: str | None
    used: tuple[str, ...]
    """The measurements and the columns that are to be categories, in the job's order."""


def find_weights(source: Source) -> list[str]:
    """The column of weights, if one was named."""
    return find_columns([source.options.weights], source) if source.options.weights else []


def choose_columns(source: Source) -> ColumnChoice:
    """Combine what the user asked for with what the first rows show."""
    options = source.options
    reasons, wanted = judge_columns(source), options.model_columns
    identifier = _best_identifier([name for name in reasons if reasons[name] == IDENTIFIER], source)
    barred = dict.fromkeys(split_names(options.exclude, source), NOT_CHOSEN)
    barred |= dict.fromkeys(split_names(options.labels, source), LABEL)
    barred |= dict.fromkeys(find_weights(source), "weights")
    coded = [name for name in split_names(options.categories, source) if name not in barred]
    reasons |= dict.fromkeys(coded, CATEGORIES) | barred
    chosen = [name for name in source.names if name not in reasons]
    # A model's columns pick vectors by the names of their entries.
    if wanted and source.vectors:
        holder = {entry: name for name in source.vectors for entry in source.entries(name)}
        wanted = tuple(dict.fromkeys(holder.get(name, name) for name in wanted))
    named = bool(wanted) and set(wanted or ()) <= set(source.names)
    # Where the file has none of a model's columns, its vectors stand for them by position.
    asked = options.columns or set(wanted or ()) & set(source.names)
    vectors = [] if asked else _choose_vectors(source, len(chosen), barred)
    if options.columns:
        chosen = [name for name in split_names(options.columns, source) if name not in barred]
        if source.is_nameless:  # Position is all that identifies them, also in the output.
            chosen.sort(key=source.names.index)
        if options.takes_categories:
            kinds = (TEXT, CATEGORIES, BOOLEANS)
            coded += [name for name in chosen if reasons.get(name) in kinds]
    elif vectors:
        chosen = vectors
    elif wanted and (named or not source.is_nameless):
        chosen = find_columns(wanted, source)
    elif options.model_schema:
        chosen = [n for n in source.names if reasons.get(n, TEXT).startswith(CAN_BE_CATEGORIES)]
    used = list(dict.fromkeys([*chosen, *coded]))
    if not (options.columns or wanted or vectors):
        used.sort(key={name: place for place, name in enumerate(source.names)}.__getitem__)
    if options.model_schema:
        entries = [entry for name in used for entry in source.entries(name)]
        coded = [name for at, name in enumerate(entries) if at in options.model_schema.levels]
    chosen = [name for name in used if name not in coded]
    measured = set(chosen)
    left_out = {
        name: reasons.get(name, NOT_CHOSEN) for name in source.names if name not in measured
    }
    if options.columns or wanted or vectors or options.model_schema:
        # What was not asked for stays out, even if later rows show it to be numeric.
        left_out = {
            name: NOT_CHOSEN if why in (TEXT, EMPTY) else why for name, why in left_out.items()
        }
    left_out |= dict.fromkeys(coded, CATEGORIES)
    identifier = None if identifier in used else identifier
    return ColumnChoice(tuple(chosen), left_out, identifier, tuple(used))


def _best_identifier(names: Sequence[str], source: Source) -> str | None:
    """That which tells most rows apart. One that is the same in every row names none."""
    sample = source.sample
    if sample is None or not names:
        return None
    best = max(names, key=lambda name: sample[name].n_unique())
    return best if sample[best].n_unique() > 1 or sample.height == 1 else None


def _choose_vectors(source: Source, scalars: int, barred: dict[str, str]) -> list[str]:
    """The column of vectors, such as embeddings, if it outweighs the `scalars` plain columns."""
    found = [name for name, size in source.vectors.items() if size > scalars and name not in barred]
    if found and source.sample is not None:
        # Lists of whole numbers beside those of floats are tokens or masks.
        found = [name for name in found if source.sample[name].explode().dtype.is_float()] or found
    if len(found) > 1:
        raise DataError(
            f"{source.name} has vectors in {name_columns(range(len(found)), found)}. Say which "
            "to use with --columns."
        )
    return found


def count_cells(columns: Sequence[pl.Series], codes: Sequence[str]) -> NDArray[np.int_]:
    """For each text column, how many cells are filled (row 0) and look numeric (row 1).

    Of a long column this is an estimate, from an even sample of the cells that are not empty.
    """
    if not columns:
        return np.zeros((2, 0), dtype=int)
    filled = [column.drop_nulls() for column in columns]
    steps = np.array([len(column) // SAMPLE_ROWS + 1 for column in filled], dtype=int)
    samples = [c.gather_every(step).cast(pl.String) for c, step in zip(filled, steps, strict=True)]
    owners = np.repeat(np.arange(len(samples)), np.array(list(map(len, samples)), dtype=int))
    tidy = cells.tidy(cells.stacked(samples), codes)
    kinds = (tidy.is_not_null().to_numpy(), cells.look_numeric(tidy))
    return np.array([steps * np.bincount(owners[kind], minlength=len(steps)) for kind in kinds])


def mostly_numeric(counts: NDArray[np.int_]) -> NDArray[np.bool_]:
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
    for column in sample:
        kind = column.dtype
        if kind.is_temporal():
            reasons[column.name] = DATES
        elif kind in (pl.Categorical, pl.Enum):
            reasons[column.name] = CATEGORIES
        elif kind in (pl.List, pl.Array):
            reasons[column.name] = LISTS
        elif not kind.is_numeric() and kind != pl.String:
            reasons[column.name] = f"of type {kind.base_type()}"
        elif reasons.get(column.name) == EMPTY:
            continue
        elif _is_identifier(column, column.name in reasons, source):
            reasons[column.name] = IDENTIFIER
        elif column.name not in reasons:
            for pattern, reason in ((_DATE_NAME, DATES), (_CODE_NAME, CODES)):
                if pattern.search(column.name) and _is_whole(column):
                    reasons[column.name] = reason
            if _DAY_NAME.search(column.name) and _is_serial_days(column):
                reasons[column.name] = DATES
    reasons |= _judge_whole_numbers([c for c in sample if c.name not in reasons], source)
    reasons |= {name: why for name, why in source.declared.items() if reasons.get(name) != DATES}
    return {name: reasons[name] for name in source.names if name in reasons}


def _is_identifier(column: pl.Series, is_text: bool, source: Source) -> bool:
    """Whether a column's name and values together say that it names things."""
    name = column.name
    if name in source.unnamed and not source.is_nameless:
        signs = (column.n_unique() == len(column), _is_whole(column))
        return any(signs) if name == source.names[0] else all(signs)
    if _IDENTIFIER_NAME.search(name) or (_UNIQUE_NAME.match(name) and column.is_unique().all()):
        return is_text or _is_whole(column)
    if is_text:
        return False
    # More digits than a float can hold: a key, or a time in nanoseconds.
    is_long = not column.dtype.is_float() and len(column) and len(str(column[0])) > 16
    return bool(is_long and cells.matches(column.cast(pl.String), r"^-?[0-9]{17,}$").all())


def _judge_whole_numbers(measured: Sequence[pl.Series], source: Source) -> dict[str, str]:
    """Those of the numeric columns whose values show them to be dates or identifiers."""
    reasons = {}
    for column in measured[:CELLS_JUDGED]:
        if not _is_whole(column):
            continue
        numbers = _numbers(column)
        numbers, name = numbers[np.isfinite(numbers)], column.name
        if identifiers.is_packed_date(numbers):
            reasons[name] = DATES
        elif source.is_nameless and name != source.names[0]:
            continue  # Amid a matrix, such numbers are counts or pixels.
        elif identifiers.is_key(numbers, name, len(measured) - 1):
            reasons[name] = IDENTIFIER
        elif source.is_nameless and len(measured) > 2 and len(numbers) == len(column):
            sizes = [float(np.median(np.abs(np.nan_to_num(_numbers(c))))) for c in measured[1:]]
            reasons |= {name: IDENTIFIER} if identifiers.dwarfs(numbers, sizes) else {}
    return reasons


def is_categories(name: str, source: Source) -> bool:
    """Whether a column's few whole numbers and its words, such as 5+ or rotary, are its levels."""
    assert source.sample is not None
    column, bad = source.sample[name], source.bad_cells[name]
    levels = {*column.drop_nulls().cast(pl.String).str.strip_chars(), *bad.spellings}
    if len(levels) > min(cells.MOST_CATEGORIES, len(column) / 2) or not _is_whole(column):
        return False
    words = [word for word in bad.spellings if not _RANGE.fullmatch(word) or cells.is_number(word)]
    # A word that other columns share, or share a row with, is a code for missing or a stray row.
    is_shared = any(
        other is not bad and (other.first_line == bad.first_line or {*words} & {*other.spellings})
        for other in source.bad_cells.values()
    )
    are_names = all(
        _LEVEL.fullmatch(w) and not _NO_ANSWER.fullmatch(w) and w != name for w in words
    )
    return not words or (are_names and not is_shared and sum(map(cells.is_number, levels)) > 1)


def _is_serial_days(column: pl.Series) -> bool:
    """Whether these could be dates from 1954 to 2064, as a spreadsheet counts them from 1900."""
    days = _numbers(column)
    return _is_whole(column) and not ((days < 20_000) | (days > 60_000)).any()


def _kind_of_text(column: pl.Series) -> str:
    return (
        DATES if 2 * cells.matches(column.str.strip_chars(), _DATE).sum() > column.count() else TEXT
    )


def _numbers(column: pl.Series) -> NDArray[np.float64]:
    """A column under either decimal mark, with NaN where a cell is no plain number."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy()
    spelled = column.cast(pl.String).str.replace_all(r"[\s'’]", "").str.replace(",", ".")
    return spelled.cast(pl.Float64, strict=False).to_numpy()


def _is_whole(column: pl.Series) -> bool:
    numbers = _numbers(column)
    return not (numbers[np.isfinite(numbers)] % 1).any()


def find_columns(wanted: Sequence[str], source: Source) -> list[str]:
    """The file's spelling of each name. Case and spacing count only where they tell two apart."""
    exact = set(source.names)
    if exact.issuperset(wanted):
        return list(wanted)
    alike: dict[str, list[str]] = {}
    for name in source.names:
        alike.setdefault(folded(name), []).append(name)
    spelled = {folded(name) for name in wanted if name in exact}
    found = []
    for name in wanted:
        candidates = [name] if name in exact else alike.get(folded(name), [])
        if len(candidates) != 1 or (name not in exact and folded(name) in spelled):
            close = get_close_matches(name, source.names[:2000], n=1)
            raise DataError(
                f"{source.name} has no column {name!r}. "
                + (f"Is it {close[0]!r}? " if close else "")
                + f"It has {name_columns(range(len(source.names)), source.names)}."
            )
        found.append(candidates[0])
    return found


def split_names(arguments: Sequence[str], source: Source) -> list[str]:
    """Split "a,b" into names. A comma within the name of a column stays."""
    names: list[str] = []
    with_commas = [name for name in source.names if "," in name]
    with_commas.sort(key=len, reverse=True)
    name = re.compile("|".join([*(f"{re.escape(name)}(?=,|$)" for name in with_commas), "[^,]+"]))
    for argument in arguments:
        names += filter(str.strip, name.findall(argument))
    return list(dict.fromkeys(find_columns(names, source)))


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).strip().casefold())
