"""Find the header in the first lines of a text file or a sheet."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from mahalo.errors import DataError
from mahalo.files.layout.cells import BLANK, MISSING_WORDS, is_number
from mahalo.files.layout.separators import CELLS_JUDGED, usual_width
from mahalo.files.source import Source

_YEARS = range(1800, 2200)


class TextRow(NamedTuple):
    """The cells of a row, and the line on which it starts."""

    line: int
    cells: list[str]


class Layout(NamedTuple):
    """The column names ("" where there is none), and the first line below them."""

    names: list[str]
    first_line: int


def is_blank(cells: Sequence[str]) -> bool:
    """Whether a row holds nothing but separators, spaces and dashes."""
    return not any(cell.strip(BLANK) for cell in cells)


def find_layout(records: Sequence[TextRow], source: Source) -> Layout:
    """Tell the header from the titles above it and the data below it."""
    options = source.options
    rows = [TextRow(line, [cell.strip() for cell in cells]) for line, cells in records]
    rows = [row for row in rows if not is_blank(row.cells) and row.line > (options.skip or 0)]
    if not rows:
        below_skip = " below --skip" if options.skip else ""
        raise DataError(f"{source.name} has no rows: it is empty{below_skip}.")
    if options.skip is None:
        rows = _below_metadata(rows)
    body = [row.cells for row in rows[len(rows) // 2 :]]
    width = usual_width(body)
    judged = list(
        islice(zip(*(row for row in body if len(row) == width), strict=True), CELLS_JUDGED)
    )
    used = [index for index, column in enumerate(judged) if any(column)]
    numeric = [index for index in used if _mostly_numbers(judged[index])]

    def is_data(row: TextRow) -> bool:
        cells = [row.cells[index] for index in numeric if index < len(row.cells)]
        return 2 * len(row.cells) > width and _mostly_numbers(cells)

    def is_full(row: TextRow) -> bool:
        filled = _filled(row)
        # R and pandas leave the name of the first column out.
        nameless_first = len(used) == 2 and not row.cells[0]
        return 2 * (len(filled) + nameless_first) > len(used)

    first_data = next((index for index, row in enumerate(rows) if is_data(row)), len(rows))
    above, data = rows[:first_data], rows[first_data:]
    full = [row for row in above if is_full(row)] or above[-1:] * (width == 2)
    header = None
    if options.header is False:
        pass
    elif above and options.skip is not None:
        header = above[0]
    elif full:
        header = _top_of_header(full) if numeric else full[0]
    elif data and (options.header or _is_numeric_header(data, numeric, source)):
        header = data[0]
    top = header or (rows[0] if options.skip is not None else (full or data or rows)[0])
    below = [row.cells for row in rows if row.line > top.line]
    if any(line < top.line and not is_blank(cells) for line, cells in records):
        source.notes.append(f"{source.name}: skipped what is above {source.unit} {top.line}.")
    if header is None:
        source.notes.append(f"{source.name} has no header, so its columns are x1, x2, ...")
        return Layout([""] * width, top.line)
    following = (line for line, _ in records if line > header.line)
    return Layout(_names(header.cells, below, width), next(following, header.line + 1))


def _mostly_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING_WORDS]
    return 2 * sum(map(is_number, filled)) >= len(filled) > 0


def _filled(row: TextRow) -> list[str]:
    return [cell for cell in row.cells if cell.lower() not in MISSING_WORDS]


def _below_metadata(rows: list[TextRow]) -> list[TextRow]:
    """Drop "key, value" lines above a row of words that is wider, or apart from them."""
    widest = numbers = 0
    has_header = False
    for index, (row, following) in enumerate(pairwise(rows[: min(len(rows) - 1, 200)])):
        if not row.cells[0] or is_number(row.cells[0]):
            break
        filled, names = _filled(row), _filled(following)
        widest, numbers = max(widest, len(filled)), numbers + any(map(is_number, filled))
        could_be_header = len(row.cells) == len(following.cells) and len(filled) > 1
        has_header |= could_be_header and not any(map(is_number, filled))
        if len(names) > 1 and not any(map(is_number, names)):
            apart = following.line > row.line + 1 and widest <= 2
            # Two numbers below a header of the same width are a table of their own.
            if apart and (len(names) > 2 or not (has_header and numbers > 1)):
                return rows[index + 1 :]
            if numbers and widest < len(names) and not has_header:
                return rows[index + 1 :]
    return rows


def _top_of_header(full: list[TextRow]) -> TextRow:
    """Of adjacent rows of words take the first, so that units are not taken for names."""
    header = full[-1]
    for row in reversed(full[:-1]):
        names = [cell for cell in row.cells if cell]
        alike = len(set(names)) == len(names) >= sum(map(bool, header.cells)) - 1
        fits = len(row.cells) == len(header.cells) and not row.cells[0].startswith("#")
        if (row.line + 1 < header.line and len(names) < 3) or not (alike and fits):
            break
        header = row
    return header


def _is_numeric_header(rows: list[TextRow], numeric: list[int], source: Source) -> bool:
    """Whether a first row of numbers is names, such as 0,1,2, years or wavelengths."""
    first, *rest = (row.cells for row in rows if len(row.cells) == len(rows[0].cells))
    numeric = [index for index in numeric if index < len(first)]
    if any(first[i].lower() not in MISSING_WORDS and not is_number(first[i]) for i in numeric):
        return True
    named = [index for index in numeric if first[index]]
    tops = list(_floats([first[index] for index in named]))
    columns = [list(_floats([row[index] for row in rest])) for index in named]
    if not tops or len(tops) < len(named) or not all(columns):
        return False
    counts_up = [first[index] for index in named] == [str(i) for i in range(len(named))]
    if counts_up and (not first[0] or any(x % 1 for column in columns for x in column)):
        return True
    steps = {later > earlier for earlier, later in pairwise(tops)}
    far = len(rest) >= 5 and all(
        max(min(column) - top, top - max(column)) > max(column) - min(column)
        for top, column in zip(tops, columns, strict=True)
    )
    years = all(top in _YEARS for top in tops) and any(c[0] not in _YEARS for c in columns)
    whole_over_fractions = steps == {True} and not any(top % 1 for top in tops)
    whole_over_fractions &= all(len(c) > 1 and all(x % 1 for x in c) for c in columns)
    if (
        whole_over_fractions
        or (len(steps) == 1 and (far or years))
        or (counts_up and len(tops) > 3)
    ):
        raise DataError(
            f"{source.where(rows[0].line)} ({', '.join(first[:4])}, ...) could be column names or "
            "data. Say which with --header or --no-header."
        )
    return False


def _floats(cells: Sequence[str]) -> Iterator[float]:
    plain = (cell.replace(",", ".") for cell in cells)
    return (float(cell) for cell in plain if re.fullmatch(r"-?\d+(\.\d*)?([eE][+-]?\d+)?", cell))


def _names(header: list[str], below: list[list[str]], width: int) -> list[str]:
    """Line the header up with the rows. Rows that still differ from it are refused as ragged."""
    names = list(header)
    if names[0] == "#" and len(names) == width + 1:  # As numpy.savetxt writes it.
        del names[0]
    names[0] = names[0].removeprefix("# ")
    while len(names) > width and not names[-1]:
        names.pop()
    if not any(any(row[len(names) :]) for row in below):
        return names + [""] * (width - len(names))
    if all(len(row) == len(names) + 1 for row in below):
        firsts = [row[0] for row in below]
        counted = firsts == [str(number + 1) for number in range(len(below))]
        if counted or not any(map(is_number, firsts)):  # Row names, as R's write.table has them.
            return ["", *names]
    return names
