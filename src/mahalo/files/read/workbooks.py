"""Excel and OpenDocument workbooks, which need the `excel` extra."""

import datetime
import io
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from zipfile import ZipFile

import numpy as np
import polars as pl

from mahalo.errors import DataError
from mahalo.files.formats import import_extra
from mahalo.files.layout import cells
from mahalo.files.layout.header import FOOTER_LINES, TextRow, find_footer, find_layout
from mahalo.files.options import ReadOptions
from mahalo.files.read.frames import FrameBlock, FrameSource, whole_if_so, without_lines
from mahalo.files.source import SAMPLE_ROWS

if TYPE_CHECKING:
    from fastexcel import ExcelReader, ExcelSheet

MOST_UNPACKED_BYTES = 300_000_000
_DATE_CELL = r"^-?[0-9]{4,}-[0-9]{2}-[0-9]{2}"
# The signs of a password: a stream's name in .xlsx, the record after the first in .xls, and a
# word in the manifest of .ods.
_ENCRYPTED = b"|".join(
    [
        "EncryptedPackage".encode("utf-16-le"),
        rb"(?s:\x09\x08\x10\0.{16})(\x86\0\0\0)?\x2f\0",
        b"manifest:encryption-data",
    ]
)
_DAY_ZERO = datetime.date(1899, 12, 31)

# The libraries log their guesses about types, which are not used here.
for _library in ("fastexcel", "calamine"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class SheetSource(FrameSource):
    """One sheet of a workbook, held in memory."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(str(path), options)
        fastexcel = import_extra("fastexcel", "excel")
        data = _readable_bytes(path)
        try:
            self._book: ExcelReader = fastexcel.read_excel(data)
            self._sheet, numbers = self._choose_sheet()
            self._load(numbers)
        except fastexcel.FastExcelError as error:
            locked = "it is protected by a password. Save a copy without one"
            raise ValueError(locked if re.search(_ENCRYPTED, data) else error) from None
        del self._book

    def _grid(self, sheet: str, kind: Literal["string", "float", "boolean"]) -> "ExcelSheet":
        return self._book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind)

    def _choose_sheet(self) -> tuple[str, pl.DataFrame]:
        """The first visible sheet that has measurements, and its cells as numbers."""
        names, asked = self._book.sheet_names, self.options.sheet
        listed = ", ".join(map(repr, names))
        if asked is not None and asked not in names:
            raise DataError(f"{self.name} has no sheet {asked!r}. Its sheets are {listed}.")
        candidates = []
        for name in names if asked is None else [asked]:
            sheet = self._grid(name, "float")
            numbers = pl.DataFrame(sheet)
            # A read-me may have a year or a version, and a list of variables numbers its rows.
            counts = [c.count() for c in numbers if (c.drop_nulls().diff() != 1).any()]
            rank = (sheet.visible == "visible" and sheet.height > 0, min(max(counts, default=0), 3))
            candidates.append((rank, name, numbers))
            if rank == (True, 3):
                break
        _, name, numbers = max(candidates, key=lambda candidate: candidate[0])
        if len(names) > 1 and asked is None:
            self.notes.append(f"{self.name}: read {name!r} of the sheets {listed}; see --sheet.")
        return name, numbers

    def _load(self, numbers: pl.DataFrame) -> None:
        texts = pl.DataFrame(self._grid(self._sheet, "string"))
        layout = find_layout(self._rows(texts, 0, SAMPLE_ROWS), self)
        self.name_columns(layout.names)
        start, stop = layout.first_line - 1, texts.height
        tail = self._rows(texts, max(start, stop - FOOTER_LINES), stop)
        if footer := find_footer(tail, layout, self):
            self.skipped.add(f"the remarks from row {footer} on")
            stop = footer - 1
        texts, numbers = texts[start:stop], numbers[start:stop]
        lines = np.arange(start, stop) + 1
        blank = texts.select(
            pl.all_horizontal(pl.all().fill_null("").str.strip_chars(cells.BLANK) == "")
        )
        unwanted = [*lines[blank.to_series().to_numpy()], *self.options.ignore_lines]
        # Text such as "1.234" also reads as a float, but never as a boolean.
        truths = pl.DataFrame(self._grid(self._sheet, "boolean"))[start:stop]
        dated = [c.name for c in texts if c.count() and c.str.contains(_DATE_CELL).all()]
        dates = self._dates(dated, texts, start)
        columns = []
        self._numbers: dict[str, pl.Series] = {}
        """The number cells of each column that also has text cells."""
        for name, text, number, truth in zip(self.names, texts, numbers, truths, strict=True):
            is_number = truth.is_not_null() & ~text.is_in(["true", "false"])
            if text.name in dates:
                column = dates[text.name]
            elif not is_number.any():
                column = truth if truth.count() == text.count() > 0 else text
            elif is_number.sum() == text.count():
                column = whole_if_so(number)
            else:
                column = text
                self._numbers[name] = number.set(~is_number, None).filter(~np.isin(lines, unwanted))
            columns.append(column.alias(name))
        self.untyped = set(self._numbers)
        self._block = without_lines(FrameBlock(pl.DataFrame(columns), lines, 1.0), unwanted)
        self.sample = self._block.frame.head(SAMPLE_ROWS)

    def _rows(self, texts: pl.DataFrame, start: int, stop: int) -> list[TextRow]:
        rows = enumerate(texts[start:stop].fill_null("").rows(), start + 1)
        return [TextRow(n, list(row)) for n, row in rows if n not in self.options.ignore_lines]

    def _dates(self, names: list[str], texts: pl.DataFrame, start: int) -> dict[str, pl.Series]:
        """Those of the named columns that hold only dates, times or durations, with that type."""
        from fastexcel import UnsupportedColumnTypeCombinationError

        found: dict[str, pl.Series] = {}
        if not names:
            return found
        try:
            sheet = self._book.load_sheet(
                self._sheet,
                header_row=None,
                skip_rows=start,
                n_rows=texts.height,
                schema_sample_rows=None,
                use_columns=lambda column: column.name in names,
            )
        except UnsupportedColumnTypeCombinationError:
            # A column that mixes them stays text.
            for name in names if len(names) > 1 else ():
                found |= self._dates([name], texts, start)
            return found
        for column in pl.DataFrame(sheet):
            text = texts[column.name]
            if column.dtype.is_temporal() and column.count() == text.count():
                is_time = column.dtype == pl.Datetime and (column.dt.date() == _DAY_ZERO).all()
                found[text.name] = column.dt.time() if is_time else column
        return found

    def text_cells(self, column: str) -> pl.Series:
        sample = super().text_cells(column)
        if column not in self._numbers:
            return sample
        return sample.filter(self._numbers[column].head(len(sample)).is_null())

    def blocks(self, columns: Sequence[str]) -> Iterator[FrameBlock]:
        # Among text cells, spell each number cell in full and with their decimal mark.
        frame, mark = self._block.frame, self.style.decimal
        spelled = {
            name: number.cast(pl.String)
            .str.strip_suffix(".0")
            .str.replace(".", mark, literal=True)
            .fill_null(frame[name])
            for name, number in self._numbers.items()
        }
        yield self._block._replace(frame=frame.with_columns(c.alias(n) for n, c in spelled.items()))


def _readable_bytes(path: Path) -> bytes:
    """The workbook, with errors such as #SPILL!, which the library does not know, as #N/A."""
    with path.open("rb") as file:
        # An .xls file is no zip archive, although Excel keeps one inside it for the theme.
        if (start := file.read(2)) != b"PK":
            return start + file.read()
    with ZipFile(path) as archive, ZipFile(plain := io.BytesIO(), "w") as copy:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise DataError(
                f"{path} unpacks to more than the limit of {MOST_UNPACKED_BYTES:,} bytes for a "
                "workbook. Save the sheet as CSV, which may have any size."
            )
        # The copy is not compressed, which also speeds up each of the passes over it.
        for name in archive.namelist():
            content = archive.read(name)
            if name.endswith(".xml") and b't="e"' in content:
                content = re.sub(rb"<v>#[A-Z_]+!?</v>", b"<v>#N/A</v>", content)
            copy.writestr(name, content)
    return plain.getvalue()
