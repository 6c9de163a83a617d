"""The files of SPSS, Stata and SAS, which need the `stats` extra. Each is held in memory."""

import io
import mmap
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from mahalo.errors import DataError
from mahalo.files import formats
from mahalo.files.layout.columns import CATEGORIES, DATES
from mahalo.files.options import ReadOptions
from mahalo.files.read.calendars import as_dates
from mahalo.files.read.columnar import ColumnarSource
from mahalo.files.read.frames import whole_if_so

# SPSS itself takes a column with this many values for a scale.
_FEWEST_OF_A_SCALE = 24
_ICONV_NAMES = {"mac-roman": "macintosh", "utf-8-sig": "utf-8"}
# An XPORT file is records of 80 bytes: three for the library, then each member's headers and rows.
_RECORD = 80
_XPORT_HEADER = re.compile(rb"HEADER RECORD\*{7}(MEMBER  |MEMBV8  |OBS     |OBSV8   )HEADER RECORD")


def open_statistics(path: Path, options: ReadOptions) -> ColumnarSource:
    """Values that the file declares missing come as null, and labelled values as their numbers."""
    pyreadstat = formats.import_extra("pyreadstat", "stats")
    reader = formats.STATISTICS[path.suffix.lower()]
    read = partial(
        getattr(pyreadstat, "read_" + reader),
        output_format="polars",
        disable_datetime_conversion=True,
    )
    if options.encoding and reader != "por":
        iconv_name = _ICONV_NAMES.get(options.encoding, options.encoding.replace("_", "-"))
        read = partial(read, encoding=iconv_name.replace("iso8859", "iso-8859"))
    notes: list[str] = []
    try:
        if reader == "xport":
            frame, about = read(_xport_member(path, options.sheet, read, notes))
        else:
            _, about = read(path, metadataonly=True)
            formats.check_cells(str(path), (about.number_rows or 0) * about.number_columns)
            # Some files do not say how many rows they have.
            most_rows = formats.MOST_CELLS // max(about.number_columns, 1)
            frame, about = read(path, row_limit=0 if about.number_rows else most_rows + 1)
            formats.check_cells(str(path), frame.height * frame.width)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(error) from None
    columns, reasons = [], []
    for column in frame:
        shown = about.original_variable_types.get(column.name) or ""
        dates = as_dates(column, shown, reader)
        columns.append(whole_if_so(column if dates is None else dates))
        reasons.append(DATES if dates is not None else CATEGORIES * _is_nominal(columns[-1], about))
    source = ColumnarSource.of(pl.DataFrame(columns), str(path), options)
    source.declared = {name: why for name, why in zip(source.names, reasons, strict=True) if why}
    source.notes += notes
    return source


def _is_nominal(column: pl.Series, about: Any) -> bool:
    """Whether the file marks a column's numbers as mere names. Ordinal ones keep their order."""
    measure = about.variable_measure.get(column.name)
    labels = about.variable_value_labels.get(column.name, {})
    is_plain = measure != "nominal" and not labels
    if is_plain or measure in ("ordinal", "scale") or not column.dtype.is_numeric():
        return False
    values = column.drop_nulls().unique()
    # A quantity may have a label or two, for "refused" or "90 and over".
    if 2 * sum(value in labels for value in values) > len(values):
        return True
    return measure == "nominal" and column.dtype.is_integer() and len(values) < _FEWEST_OF_A_SCALE


def _xport_member(
    path: Path, asked: str | None, read: Callable[..., Any], notes: list[str]
) -> io.BytesIO:
    """One whole member as a file of its own. pyreadstat would take all that follows for rows."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[:14] == b"**COMPRESSED**":
            raise ValueError("PROC CPORT wrote it, which only SAS reads. Use the XPORT engine")
        heads = [head.start() for head in _XPORT_HEADER.finditer(data)]
        heads = [start for start in heads if start % _RECORD == 0]
        if not heads or len(heads) % 2 or len(data) % _RECORD:
            raise ValueError("it is cut short, or is no XPORT file")
        library = data[: heads[0]]
        members: dict[str, tuple[int, int, int, Any]] = {}
        for start, rows, stop in zip(
            heads[::2], heads[1::2], [*heads[2::2], len(data)], strict=True
        ):
            _, about = read(io.BytesIO(library + data[start : rows + _RECORD]), metadataonly=True)
            members.setdefault(about.table_name, (start, rows + _RECORD, stop, about))
        listed = ", ".join(map(repr, members))
        name = next((n for n in members if asked is None or n.upper() == asked.upper()), None)
        if name is None:
            raise DataError(f"{path} has no member {asked!r}. Its members are {listed}.")
        if len(heads) > 2 and asked is None:
            notes.append(f"{path}: read {name!r} of the members {listed}; see --sheet.")
        start, rows, stop, about = members[name]
        height, rest = divmod(stop - rows, max(sum(about.variable_storage_width.values()), 1))
        # Only version 8 can state its number of rows. Blanks fill the last record.
        stated = re.match(rb" +(\d+)", data[rows - 32 : rows])
        if (
            rest >= _RECORD
            or data[stop - rest : stop].strip()
            or int(stated[1] if stated else 0) > height
        ):
            raise ValueError(f"it is cut short, after row {height:,}")
        formats.check_cells(str(path), height * about.number_columns)
        return io.BytesIO(library + data[start:stop])
