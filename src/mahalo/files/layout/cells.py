"""Numbers as people type them. Each function takes many cells at once."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

_MISSING_WORDS = (
    *("", "na", "n/a", "n.a.", "nan", "-nan", "#na", "#nv", "<na>", "null", "none", "\\n"),
    *("?", ".", "-", "--", "–", "—"),
)
_NO_LABEL = ("NA", "N/A", "n/a", "n.a.", "NaN", "nan", "<NA>", "NULL", "null", "\\N", "?", ".")
# A spreadsheet's errors, in lower case and any language: #div/0!, #wert!, #name?, #n/a, err:502.
_SPREADSHEET_ERROR = r"^(?:#\S+[!?]|#\w/\w|err:5[0-9]{2})$"
# A row of only these characters is empty, or a ruled line.
BLANK = " \t\xa0\x1a-–—"


def _spelling(decimal: str, thousands: str) -> str:
    plain = rf"(?:[0-9]+(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '’][0-9]{{3}})+(?:[{decimal}][0-9]*)?"
    return rf"^[+-]?(?:{plain}|{grouped})$"


SPELLED_WITH = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_ANY_NUMBER = "|".join([*SPELLED_WITH.values(), "^[+-]?(?i:inf|infinity)$"])
# An amount such as $5, 12% or <0.1 is a number that cannot be read, rather than text.
_AMOUNT = r"^[(<>≤≥+-]?[$€£¥₹]? ?-?[0-9]+(?:[.,][0-9]+)* ?[%$€£¥₹)]?$"
_NOT_AN_AMOUNT = r"^[0-9.,]+$"
MOST_CATEGORIES = 12
# A unit of letters must stand apart, or a code such as 12A would have one.
_split_unit = re.compile(
    r"\s*[-+−]?([$€£¥₹]?)\s?([-+−]?[0-9][0-9.,]*)\s?"
    r"([%$€£¥₹‰]?|°[CF]?|(?<=\s)[^\W\d][\w/²³]{0,5})\s*"
).fullmatch
_is_error = re.compile(_SPREADSHEET_ERROR).match
_is_number = re.compile(_ANY_NUMBER).match


def either_number(mark: str) -> str:
    """A pattern for cells such as 1,234, in which `mark` could be decimal or for thousands."""
    return rf"^[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$"


def is_number(cell: str) -> bool:
    """Whether one cell is a number under either decimal mark."""
    return _is_number(cell.strip().replace("−", "-")) is not None


def is_missing(cell: str) -> bool:
    """Whether one trimmed cell is empty, a word such as NA, or a spreadsheet's error."""
    return cell.lower() in _MISSING_WORDS or _is_error(cell.lower()) is not None


def is_no_label(cell: str) -> bool:
    """Whether a trimmed cell of a category is missing. "none", "Na" and "-" make good levels."""
    return cell in _NO_LABEL or _is_error(cell.lower()) is not None


def is_word(cell: str) -> bool:
    """Whether one trimmed cell is neither missing nor a number."""
    return not (is_number(cell) or is_missing(cell))


def stacked(columns: Sequence[pl.Series]) -> pl.Series:
    """Join text columns end to end, so that a wide table costs no more than a long one."""
    return pl.concat([pl.Series(dtype=pl.String), *columns], rechunk=True)


def tidy(cells: pl.Series, codes: Sequence[str] = ()) -> pl.Series:
    """Trim the cells, give digits and signs their ASCII form, and make missing cells null."""
    cell = pl.first().str.strip_chars().str.strip_chars_end("\x1a")  # DOS's end of file
    if cells.str.contains(r"[^\x00-\x7f]").any():
        cell = cell.str.replace_all(r"[\p{No}]", "*$0").str.normalize("NFKC")  # 10² is not 102
        cell = cell.str.replace("−", "-", literal=True)
    trimmed = cells.to_frame().select(cell)
    lower = pl.first().str.to_lowercase()
    missing = lower.is_in([*_MISSING_WORDS, *map(str.lower, codes)])
    missing |= lower.str.contains(_SPREADSHEET_ERROR)
    return trimmed.select(pl.when(~missing).then(pl.first())).to_series()


def matches(cells: pl.Series, pattern: str) -> NDArray[np.bool_]:
    """Which cells match a pattern; a missing one never does."""
    return cells.str.contains(pattern).fill_null(False).to_numpy()


def look_numeric(cells: pl.Series) -> NDArray[np.bool_]:
    """Which tidy cells were meant as numbers."""
    amounts = matches(cells, _AMOUNT) & ~matches(cells, _NOT_AN_AMOUNT)
    return matches(cells, _ANY_NUMBER) | amounts


def find_unit(column: pl.Series) -> tuple[str, str] | None:
    """What stands before and after the number in every cell, as in $5 or 39.1 mm."""
    split = next(filter(None, map(_split_unit, column.drop_nulls().head(20))), None)
    if split is None or not (split[1] or split[3]):
        return None
    unit, filled = (split[1], split[3]), tidy(column).is_not_null()
    bare = tidy(without_unit(column, unit)).filter(filled)
    if not matches(bare, _ANY_NUMBER).all() or matches(bare, "^0[0-9]").any():
        return None
    # A few whole numbers with a word, such as 10 mg and 20 mg, are the names of groups.
    varied = bare.n_unique() > MOST_CATEGORIES or matches(bare, "[.,]").any()
    return unit if varied or not unit[1].isalpha() else None


def without_unit(column: pl.Series, unit: tuple[str, str]) -> pl.Series:
    """Take from each cell what stands before and after its number."""
    before, after = map(pl.escape_regex, unit)
    return column.str.replace(rf"^\s*([-+−]?){before}\s*(.*?[0-9.])\s*{after}\s*$", "${1}${2}")


class ParsedCells(NamedTuple):
    """Cells as numbers, with NaN where they are missing or `unreadable`."""

    numbers: NDArray[np.float64]
    unreadable: NDArray[np.bool_]


def parse(cells: pl.Series, decimal: str, codes: Sequence[str], *, certain: bool) -> ParsedCells:
    """Read cells as numbers. Unless the mark is `certain`, a lone 1,234 is not taken for 1234."""
    other = "," if decimal == "." else "."
    swapped = cells
    if decimal == ",":
        swapped = cells.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    plain = swapped.cast(pl.Float64, strict=False)
    numbers = plain.to_numpy(writable=True)
    unreadable = np.zeros(len(cells), dtype=bool)
    # Patterns are slow, so they see only the cells that are not plain numbers.
    odd = (plain.is_null() & cells.is_not_null()).arg_true().to_numpy()
    if odd.size:
        rest = tidy(cells.gather(odd), codes)
        readable = matches(rest, SPELLED_WITH[decimal])
        if not certain:
            readable = readable & ~matches(rest, either_number(other))
        bare = rest.str.replace_all(f"[{other} '’]", "").str.replace(",", ".", literal=True)
        numbers[odd] = np.where(readable, bare.cast(pl.Float64, strict=False).to_numpy(), np.nan)
        unreadable[odd] = ~readable & rest.is_not_null().to_numpy()
    return ParsedCells(numbers, unreadable)


def find_decimal(cells: pl.Series) -> str | None:
    """The decimal mark that most of the tidy cells prove, or None where none proves one."""
    point, comma = (matches(cells, SPELLED_WITH[mark]) for mark in ".,")
    for_point, for_comma = np.sum(point & ~comma), np.sum(comma & ~point)
    if not for_point and not for_comma:
        return None
    return "." if for_point >= for_comma else ","
