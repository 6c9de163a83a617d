"""Find the separator in the first lines of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Sequence

from mahalo.files.layout.cells import is_number

# A comma comes late because it is also a decimal mark, and a space because it is also padding.
_SEPARATORS = "\t;|, "
CELLS_JUDGED = 200


def find_separator(lines: Sequence[str]) -> str:
    """The separator that cuts most lines into equally many cells, some of them numbers.

    A space stands for any run of spaces and tabs.
    """
    lines = [line for line in lines if line.strip("\n" + _SEPARATORS)]
    with_digits = [line for line in lines if re.search(r"\d", line)] or lines
    body = with_digits[len(with_digits) // 2 :][:100]
    if all(re.fullmatch(r"-?\d+(,\d+)?\s*", line) for line in body):
        before = reversed(lines[: lines.index(body[0])] if body else [])
        above = next((line for line in before if re.search(r"[^\d\s,-]", line)), ",")
        if "," not in above:
            return ";"  # One name over lines such as 1,5: a single column with decimal commas.
    if _has_spaced_decimal_commas(lines, body):
        return " "
    scores = {separator: _score(body, separator) for separator in _SEPARATORS}
    if any(scores[mark] and all(line.count(mark) > 1 for line in body) for mark in "\t;|,"):
        scores[" "] = 0  # The spaces are inside the cells.
    best = max(scores.values())
    found = next(mark for mark in _SEPARATORS if scores[mark] >= 0.75 * best) if best else ","
    return " " if found == "\t" and _mixes_tabs_and_spaces(with_digits) else found


def _mixes_tabs_and_spaces(lines: Sequence[str]) -> bool:
    """Whether some rows of numbers fit the table only if spaces separate cells as tabs do."""
    tabbed = [_cut(line, "\t") for line in lines]
    width = usual_width(tabbed)
    if all(len(row) == width for row in tabbed):
        return False
    pairs = list(zip(tabbed, (_cut(line, " ") for line in lines), strict=True))
    agree = all(len(spaced) == width for row, spaced in pairs if len(row) == width)
    return agree and any(
        len(row) != width == len(spaced) and 2 * sum(map(is_number, spaced)) > width
        for row, spaced in pairs
    )


def _cut(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _has_spaced_decimal_commas(lines: Sequence[str], body: Sequence[str]) -> bool:
    """Whether lines such as "1,5 2,5" are two numbers, rather than three cells between commas."""
    rows = [line.split() for line in body]
    words = [word for row in rows for word in row[:CELLS_JUDGED] if not is_number(word)]
    width = usual_width(rows)
    if width < 2 or any("," in word for word in words) or re.search("[\t;|]", "".join(body)):
        return False
    commas = ["," in line for line in lines]
    above = lines[commas.index(True) - 1] if any(commas) else ","
    return any(commas) and (not words or ("," not in above and len(above.split()) == width))


def _score(lines: Sequence[str], separator: str) -> int:
    rows = [_cut(line, separator) for line in lines]
    width = usual_width(rows)
    even = [row for row in rows if len(row) == width > 1]
    return len(even) + sum(any(map(is_number, row[:CELLS_JUDGED])) for row in even)


def usual_width(rows: Sequence[list[str]]) -> int:
    """The commonest number of cells in a row."""
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
