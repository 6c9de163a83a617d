"""Write an Excel workbook, which needs the `excel` extra."""

import datetime
import io
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import clear_frames

import polars as pl

from mahalo.errors import DataError
from mahalo.files.formats import import_extra
from mahalo.rows.arrays import Mask

MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_575, 16_384, 32_767
# Text that a number cell would show unchanged: no leading or trailing zeros, few enough digits.
_SHOWN_ALIKE = re.compile(r"0|-?[1-9][0-9]{0,10}|(?=.{,15}$)-?(0|[1-9][0-9]*)\.[0-9]*[1-9]")
_CHANGED_COLOUR = "#FFEB9C"
_SHOWN = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


class _Exact(float):
    """XlsxWriter formats 16 digits, one too few to get every float back."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def write_sheet(
    path: Path,
    frames: Iterable[pl.DataFrame],
    header: Sequence[str],
    rows: int,
    untyped: Collection[str],
    marked: Mapping[str, Mask],
) -> None:
    """Write a workbook of one sheet. Text never becomes a formula or a link.

    In the `untyped` columns, text that a number cell would show unchanged becomes a number.
    `marked` has, by column, the cells of the current frame that get a colour.
    """
    if rows > MOST_ROWS or len(header) > MOST_COLUMNS:
        raise DataError(
            f"{rows:,} rows of {len(header):,} columns are over a workbook's limit of "
            f"{MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns. Write .csv or .parquet."
        )
    xlsxwriter = import_extra("xlsxwriter", "excel")
    settings = {"constant_memory": True, "use_zip64": True}
    with TemporaryDirectory(prefix="mahalo-", ignore_cleanup_errors=True) as folder:
        book = xlsxwriter.Workbook(zipped := io.BytesIO(), {**settings, "tmpdir": folder})
        sheet = book.add_worksheet()
        formats = {kind: book.add_format({"num_format": shown}) for kind, shown in _SHOWN.items()}
        coloured = book.add_format({"bg_color": _CHANGED_COLOUR})

        def write(row: int, column: int, value: object, style: object = None) -> None:
            if isinstance(value, bool):
                sheet.write_boolean(row, column, value, style)
            elif isinstance(value, float | int | Decimal) and _fits_a_cell(value):
                sheet.write_number(row, column, _Exact(value), style)
            elif type(value) in formats and _is_plain_time(value):
                sheet.write_datetime(row, column, value, formats[type(value)])
            elif len(text := str(value)) > LONGEST_TEXT:
                raise DataError(
                    f"Column {header[column][:60]!r} has a cell beyond a workbook's limit of "
                    f"{LONGEST_TEXT:,} characters. Write .csv or .parquet."
                )
            elif text.startswith("<r>") and text.endswith("</r>"):
                # XlsxWriter would copy this into the sheet as markup.
                sheet.write_rich_string(
                    row, column, text[:1], text[1:2], text[2:], *filter(None, [style])
                )
            elif text:
                sheet.write_string(row, column, text, style)
            elif style:
                sheet.write_blank(row, column, None, style)

        for column, name in enumerate(header):
            write(0, column, name)
        row = 0
        for frame in frames:
            guess = [column.name in untyped and column.dtype == pl.String for column in frame]
            marks = [marked.get(name) for name in frame.columns]
            for at, values in enumerate(frame.iter_rows()):
                row += 1
                for column, (value, mark) in enumerate(zip(values, marks, strict=True)):
                    if value is None or value != value:
                        value = ""
                    elif guess[column] and _SHOWN_ALIKE.fullmatch(value):
                        value = float(value)
                    write(row, column, value, coloured if mark is not None and mark[at] else None)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            # The traceback holds the open archive, which would complain when Python exits.
            clear_frames(error.args[0].__traceback__)
            raise error.args[0] from None
    path.write_bytes(zipped.getbuffer())


def _fits_a_cell(number: float | Decimal) -> bool:
    if isinstance(number, float):
        return math.isfinite(number)
    return number == Decimal(f"{float(number):.15g}")  # A spreadsheet keeps 15 digits.


def _is_plain_time(value: object) -> bool:
    """A workbook's dates have no time zone, and are right only from March 1900."""
    early = isinstance(value, datetime.date) and (value.year, value.month) < (1900, 3)
    return not early and getattr(value, "tzinfo", None) is None
