"""Excel workbooks, which need the `excel` extra."""

import datetime
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from mahalo.errors import DataError
from mahalo.files.formats import import_extra

MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 1_048_575, 16_384, 32_767
# Text that a number cell would show unchanged: no leading or trailing zeros, few enough digits.
_SHOWN_ALIKE = re.compile(r"0|-?[1-9][0-9]{0,10}|(?=.{,15}$)-?(0|[1-9][0-9]*)\.[0-9]*[1-9]")


class _Exact(float):
    """XlsxWriter formats 16 digits, one too few to get every float back."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self)


def write_sheet(
    path: Path, frames: Iterable[pl.DataFrame], header: Sequence[str], rows: int
) -> None:
    """Write a workbook of one sheet. Text never becomes a formula or a link."""
    if rows > MOST_ROWS or len(header) > MOST_COLUMNS:
        raise DataError(
            f"{rows:,} rows of {len(header):,} columns are over a workbook's limit of "
            f"{MOST_ROWS:,} rows and {MOST_COLUMNS:,} columns. Write .csv or .parquet."
        )
    settings = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    with import_extra("xlsxwriter", "excel").Workbook(str(path), settings) as book:
        sheet = book.add_worksheet()
        formats = {
            datetime.datetime: book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"}),
            datetime.date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime.time: book.add_format({"num_format": "hh:mm:ss"}),
        }
        row = 0

        def write_text(column: int, text: str) -> None:
            if len(text) > LONGEST_TEXT:
                raise DataError(
                    f"Column {header[column][:60]!r} has a cell beyond a workbook's limit of "
                    f"{LONGEST_TEXT:,} characters. Write .csv or .parquet."
                )
            if text.startswith("<r>") and text.endswith("</r>"):
                # XlsxWriter would copy this into the sheet as markup.
                sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
            elif text:
                sheet.write_string(row, column, text)

        for column, name in enumerate(header):
            write_text(column, name)
        for frame in frames:
            for values in frame.iter_rows():
                row += 1
                for column, value in enumerate(values):
                    if isinstance(value, bool):
                        sheet.write_boolean(row, column, value)
                    elif type(value) in formats:
                        sheet.write_datetime(row, column, value, formats[type(value)])
                    elif isinstance(value, float) and math.isfinite(value):
                        sheet.write_number(row, column, _Exact(value))
                    elif _SHOWN_ALIKE.fullmatch(str(value)):
                        sheet.write_number(row, column, float(value))
                    elif value is not None:
                        write_text(column, str(value))
