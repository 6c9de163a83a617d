"""Excel workbooks, which need the `excel` extra."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import polars as pl

from mahalo.errors import DataError
from mahalo.files.formats import import_extra
from mahalo.files.layout.cells import BLANK
from mahalo.files.layout.header import TextRow, find_layout
from mahalo.files.options import ReadOptions
from mahalo.files.read.frames import FrameBlock, FrameSource, without_lines
from mahalo.files.source import SAMPLE_ROWS

MOST_UNPACKED_BYTES = 300_000_000


class SheetSource(FrameSource):
    """One sheet of a workbook, held in memory."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(str(path), options)
        fastexcel = import_extra("fastexcel", "excel")
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise DataError(
                    f"{path} unpacks to more than the limit of {MOST_UNPACKED_BYTES:,} bytes for a "
                    "workbook. Save the sheet as CSV, which may have any size."
                )
        try:
            self._load(fastexcel.read_excel(path))
        except fastexcel.FastExcelError as error:
            raise ValueError(error) from None

    def _load(self, book: Any) -> None:
        sheet = book.sheet_names[0] if self.options.sheet is None else self.options.sheet
        sheets = ", ".join(map(repr, book.sheet_names))
        if sheet not in book.sheet_names:
            raise DataError(f"{self.name} has no sheet {sheet!r}. Its sheets are {sheets}.")
        if len(book.sheet_names) > 1 and self.options.sheet is None:
            self.notes.append(f"{self.name}: read the first of the sheets {sheets}; see --sheet.")

        def load(skip_rows: int = 0, **how: Any) -> pl.DataFrame:
            return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=skip_rows, **how))

        texts = load(dtypes="string")
        # As text, a number cell is rounded. Spell it again from its full value.
        grid = pl.DataFrame(
            number.cast(pl.String).zip_with(
                (text.cast(pl.Float64, strict=False) != number).fill_null(False), text
            )
            for text, number in zip(texts, load(dtypes="float"), strict=True)
        )
        head = enumerate(grid.head(SAMPLE_ROWS).fill_null("").rows(), 1)
        records = [
            TextRow(line, list(row)) for line, row in head if line not in self.options.ignore_lines
        ]
        header, first = find_layout(records, self)
        self.name_columns(header)
        frame = grid.slice(first - 1)
        lines = np.arange(frame.height) + first
        blank = frame.select(pl.all_horizontal(pl.all().fill_null("").str.strip_chars(BLANK) == ""))
        if frame.height:
            # Columns of one type keep it, so that a date stays a date and 1.234 is not ambiguous.
            typed = load(first - 1, schema_sample_rows=None)
            frame = pl.DataFrame(
                column if _is_faithful(column, text) else text
                for column, text in zip(typed, frame, strict=True)
            )
        frame.columns = self.names
        unwanted = [*lines[blank.to_series().to_numpy()], *self.options.ignore_lines]
        self._block = without_lines(FrameBlock(frame, lines, 1.0), unwanted)
        self.sample = self._block.frame.head(SAMPLE_ROWS)

    def blocks(self, columns: Sequence[str]) -> Iterator[FrameBlock]:
        yield self._block


def _is_faithful(typed: pl.Series, text: pl.Series) -> bool:
    return typed.dtype.is_temporal() and typed.null_count() == text.null_count()
