"""Find where the table begins and ends in a text file or a sheet, and its header."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from mahalo.errors import DataError
from mahalo.files.layout.cells import BLANK, is_missing, is_number, is_word
from mahalo.files.layout.separators import CELLS_JUDGED, usual_width
from mahalo.files.source import Source

_YEARS = range(1800, 2200)
FOOTER_LINES = 200
# Fewer numbers than this are often in order by chance.
_FEWEST_IN_ORDER = 6
_AMOUNT = re.compile(r"[(<>≤≥~$€£¥₹]? ?[-+−]?[0-9][0-9.,]* ?\S{0,6}")


class TextRow(NamedTuple):
    """The cells of a row, and the line on which it starts."""

    line: int
    cells: list[str]


class Layout(NamedTuple):
    """The column names ("" where there is none), the first line of data, and its number columns."""

    names: list[str]
    first_line: int
    numeric: list[int]


def is_blank(cells: Sequence[str]) -> bool:
    """Whether a row holds nothing but separators, spaces and dashes."""
    return not any(cell.strip(BLANK) for cell in cells)


def find_layout(records: Sequence[TextRow], source: Source) -> Layout:
    """Tell the header from the titles above it, and from the units and the data below it."""
    options = source.options
    rows = [row for row in _trimmed(records) if row.line > (options.skip or 0)]
    if not rows:
        below_skip = " below --skip" if options.skip else ""
        raise DataError(f"{source.name} has no rows: it is empty{below_skip}.")
    if options.skip is None:
        rows = _below_metadata(rows)
    # The later rows that hold a number show which columns are numeric.
    body = [row.cells for row in rows if any(map(is_number, row.cells))]
    body = body or [row.cells for row in rows]
    body = body[len(body) // 2 :]
    width = usual_width(body)
    judged = list(
        islice(zip(*(row for row in body if len(row) == width), strict=True), CELLS_JUDGED)
    )
    used = [index for index, column in enumerate(judged) if any(column)]
    numeric = [index for index in used if _mostly_numbers(judged[index])]

    def is_data(row: TextRow) -> bool:
        return 2 * len(row.cells) > width and _mostly_numbers(_at(row, numeric))

    def is_full(row: TextRow) -> bool:
        # R and pandas leave the name of the first column out.
        nameless_first = len(used) == 2 and not row.cells[0]
        return 2 * (len(_filled(row.cells)) + nameless_first) > len(used)

    first_data = next((index for index, row in enumerate(rows) if is_data(row)), len(rows))
    above, data = rows[:first_data], rows[first_data:]
    if above and data:
        above[-1] = _with_names_apart(above[-1], width)
    full = [row for row in above if is_full(row)]
    if width == 2 and above and not full:
        # One name over two columns is a header if the other is left empty, or names the rows.
        one_name = len(above[-1].cells) > 1 or _has_row_names([row.cells for row in data], source)
        full = above[-1:] if one_name else []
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
    if any(line < top.line and not is_blank(cells) for line, cells in records):
        source.skipped.add(f"what is above {source.unit} {top.line}")
    if header is None:
        source.notes.append(f"{source.name} has no header, so its columns are x1, x2, ...")
        return Layout([""] * width, top.line, numeric)
    between = [row for row in above if row.line > header.line] if data and width > 1 else []
    last = [header, *takewhile(lambda row: _describes_columns(row, numeric), between)][-1]
    if last is not header:
        source.skipped.add(f"the units or descriptions down to {source.unit} {last.line}")
    first_line = next((line for line, _ in records if line > last.line), last.line + 1)
    below = [row for row in rows if row.line >= first_line]
    footer = find_footer(below, Layout([""] * width, first_line, numeric), source)
    cells = [row.cells for row in below if footer is None or row.line < footer]
    # The names keep their padding, so that the output can spell them alike.
    padded = {cell.strip(): cell for cell in dict(records)[header.line] if cell.strip()}
    names = [padded.get(name, name) for name in _names(header.cells, cells, width, source)]
    return Layout(names, first_line, numeric)


def find_footer(records: Sequence[TextRow], layout: Layout, source: Source) -> int | None:
    """The line on which the remarks below a table begin, given its last rows."""
    rows, width = _trimmed(records[-FOOTER_LINES:]), len(layout.names)
    for last in reversed(range(len(rows))):
        cells = _at(rows[last], layout.numeric)
        if len(cells) == len(layout.numeric) and any(cells) and not any(map(is_word, cells)):
            break
    else:
        return None
    for previous, row in pairwise(rows[last:]):
        cells, filled = _at(row, layout.numeric), _filled(row.cells)
        if len(row.cells) == width and not any(map(is_word, cells)):
            continue  # A row without measurements.
        # Anything that could be a damaged row must be refused instead.
        if any("\n" in cell for cell in row.cells):
            return None
        amounts = sum(map(_is_amount if len(row.cells) == width else is_number, cells))
        # Where spaces separate cells, a sentence can have any number of them.
        sentence = source.style.separator == " " and len(_filled(cells)) > 2 * amounts
        remark = len(filled) == 1 < width or len(row.cells) != width or row.line > previous.line + 1
        return row.line if sentence or (remark and not amounts) else None
    return None


def _trimmed(records: Sequence[TextRow]) -> list[TextRow]:
    rows = (TextRow(line, [cell.strip() for cell in cells]) for line, cells in records)
    return [row for row in rows if not is_blank(row.cells)]


def _at(row: TextRow, columns: Sequence[int]) -> list[str]:
    return [row.cells[index] for index in columns if index < len(row.cells)]


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if not is_missing(cell)]


def _is_amount(cell: str) -> bool:
    """Whether a cell is a number or is meant as one, like <0.1, 5+ or 12 mm."""
    return is_number(cell) or _AMOUNT.fullmatch(cell) is not None


def _mostly_numbers(cells: Sequence[str]) -> bool:
    filled = _filled(cells)
    return 2 * sum(map(is_number, filled)) >= len(filled) > 0


def _with_names_apart(row: TextRow, width: int) -> TextRow:
    """Cut a header whose names are set off by spaces, although its rows have another separator."""
    names = re.findall(r'"[^"]*"|\S+', " ".join(row.cells))
    is_setting = any(name.endswith((":", "=")) or is_number(name) for name in names)
    if len(row.cells) < len(names) == width and not is_setting:
        return TextRow(row.line, [name.strip('"') for name in names])
    return row


def _describes_columns(row: TextRow, numeric: list[int]) -> bool:
    """Whether a row below the header holds units or questions, and so is no row of data."""
    cells = _at(row, numeric)
    words = sum(map(is_word, cells))
    mostly_words = 2 * words > max(len(numeric), 2) or 0 < words == len(_filled(row.cells))
    return mostly_words and not any(map(_is_amount, cells))


def _below_metadata(rows: list[TextRow]) -> list[TextRow]:
    """Drop "key, value" lines above a row of words that is wider, apart from them, or a marker."""
    widest = numbers = 0
    has_header = False
    for index, (row, following) in enumerate(pairwise(rows[: min(len(rows) - 1, 200)])):
        if not row.cells[0] or is_number(row.cells[0]):
            break
        filled, names = _filled(row.cells), _filled(following.cells)
        widest, numbers = max(widest, len(filled)), numbers + any(map(is_number, filled))
        could_be_header = len(row.cells) == len(following.cells) and len(filled) > 1
        has_header |= could_be_header and not any(map(is_number, filled))
        if any(map(is_number, names)):
            continue
        if len(names) > 1:
            apart = following.line > row.line + 1 and widest <= 2
            # Two numbers below a header of the same width are a table of their own.
            if apart and (len(names) > 2 or not (has_header and numbers > 1)):
                return rows[index + 1 :]
            if numbers and widest < len(names) and not has_header:
                return rows[index + 1 :]
        elif numbers and widest <= 2 and is_number(rows[index + 2 : index + 4][-1].cells[0]):
            return rows[index + 1 :]  # A line such as [Data], above rows that begin with numbers.
    return rows


def _top_of_header(full: list[TextRow]) -> TextRow:
    """Of adjacent rows of words, the first that gives each column its own name."""
    header = below = full[-1]
    for row in reversed(full[:-1]):
        names = [cell for cell in row.cells if cell]
        # A header may be written as a comment only if the units below it are too.
        comment = row.cells[0] == "#" or (row.cells[0][:1] == "#" != below.cells[0][:1])
        fits = len(row.cells) == len(header.cells) and not comment
        if not fits or (row.line + 1 < below.line and len(names) < 3):
            break
        if len(set(names)) == len(names) >= sum(map(bool, header.cells)) - 1:
            header = row
        below = row
    return header


def _is_numeric_header(rows: list[TextRow], numeric: list[int], source: Source) -> bool:
    """Whether a first row of numbers is names, such as 0,1,2, years or wavelengths."""
    first, *rest = (row.cells for row in rows if len(row.cells) == len(rows[0].cells))
    numeric = [index for index in numeric if index < len(first)]
    named = [index for index in numeric if first[index] and not is_word(first[index])]
    has_word = any(is_word(first[index]) for index in numeric)
    tops = list(_floats([first[index] for index in named]))
    columns = [list(_floats([row[index] for row in rest])) for index in named]
    if not tops or len(tops) < len(named) or not all(columns):
        return has_word
    counts_up = [first[index] for index in named] == [str(i) for i in range(len(named))]
    if counts_up and (not first[0] or any(x % 1 for column in columns for x in column)):
        return True
    steps = {later > earlier for earlier, later in pairwise(tops)}
    far = len(rest) >= 5 and all(
        max(min(column) - top, top - max(column)) > max(column) - min(column)
        for top, column in zip(tops, columns, strict=True)
    )
    if has_word:
        # Names that are numbers come in order. Otherwise this is data with one bad cell.
        return len(steps) < 2 or far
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


def _names(header: list[str], below: list[list[str]], width: int, source: Source) -> list[str]:
    """Line the header up with the rows. Rows that still differ from it are refused as ragged."""
    names = list(header)
    if names[0] == "#" and len(names) == width + 1:  # As numpy.savetxt writes it.
        del names[0]
    names[0] = names[0].removeprefix("# ")
    while len(names) > width and not names[-1]:
        names.pop()
    if not any(any(row[len(names) :]) for row in below):
        return names + [""] * (width - len(names))
    if all(len(row) == len(names) + 1 for row in below) and _has_row_names(below, source):
        source.notes.append(
            f"{source.name}: the header is one name short, so the first column names the rows."
        )
        return ["", *names]
    return names


def _has_row_names(rows: Sequence[list[str]], source: Source) -> bool:
    """Whether the first cells name the rows, as where R and pandas leave that column unnamed."""
    firsts = [row[0] for row in rows]
    counted = firsts == [str(number + 1) for number in range(len(rows))]
    if counted or not any(map(is_number, firsts)):
        return True
    if len(set(firsts)) < len(firsts):
        return False
    if source.quotes_row_names or any(map(is_word, firsts)):
        return True
    numbers = list(_floats(firsts))
    if len(numbers) >= _FEWEST_IN_ORDER and sorted(numbers) in (numbers, numbers[::-1]):
        return True
    # A row also gets a cell too many where a comma splits a number, as in 1,5 or 1,500.
    has_points = any("." in cell and is_number(cell) for row in rows for cell in row)
    split = re.compile(r"-?\d{1,3},\d{3}(\.\d*)?" if has_points else r"-?\d+,\d+").fullmatch
    could_be_split = source.style.separator == "," and any(
        all(split(",".join(row[at : at + 2])) for row in rows) for at in range(len(rows[0]) - 1)
    )
    return all(map(str.isdecimal, firsts)) and not could_be_split
