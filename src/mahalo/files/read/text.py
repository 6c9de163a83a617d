"""Delimited text, read in blocks of whole lines."""

import csv
import gzip
import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from mahalo.errors import DataError
from mahalo.files.layout import cells
from mahalo.files.layout.header import FOOTER_LINES, TextRow, find_footer, find_layout, is_blank
from mahalo.files.layout.problems import ProblemList
from mahalo.files.layout.separators import find_separator
from mahalo.files.options import ReadOptions
from mahalo.files.read.encoding import find_encoding
from mahalo.files.read.frames import FrameBlock, FrameSource, text_frame
from mahalo.files.source import SAMPLE_ROWS, TextStyle

BLOCK_CHARACTERS = 2**23
LONGEST_LINE = 2**25
_HEAD_CHARACTERS = 2**18
_LONGEST_QUOTE = 2**20
_MOST_RAGGED_LINES = 100
_GZIP_MAGIC = b"\x1f\x8b"

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


class TextSource(FrameSource):
    """A CSV file or a relative. polars parses the regular blocks, and `csv` the irregular ones."""

    unit = "line"

    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        self._path = path
        with self._open_bytes() as (data, _):
            self._encoding = find_encoding(data.read(2**20), self)
        with self._open() as (text, _):
            skipped = list(islice(text, options.skip or 0))
            # Four more rows, in case the lines are longer than the head.
            head = "".join(self._read_block(text, size) for size in (_HEAD_CHARACTERS, 0, 0, 0, 0))
        lines = io.StringIO(head).readlines()
        declared = re.match(r'"?sep=(.)', head, re.IGNORECASE)
        separator = options.separator or (declared[1] if declared else find_separator(lines))
        is_plain_utf8 = self._encoding == "utf-8"
        self.style = TextStyle(separator, byte_order_mark=not is_plain_utf8)
        self._padded = separator != " " and bool(re.search(f'{re.escape(separator)} +"[^"]', head))
        start = len(skipped) + 1 + bool(declared)
        records = self._records(
            self._single_spaced("".join(lines[bool(declared) :])), start, strict=False
        )
        sample = list(islice(records, SAMPLE_ROWS))
        mark = re.escape(separator)
        quoted = re.compile(rf'"[^"]*"{mark}(.*{mark})?[-0-9]').match
        self.quotes_row_names = all(map(quoted, filter(str.strip, lines[len(lines) // 2 :][:20])))
        self._layout = find_layout(sample, self)
        header = self._layout.names
        self.name_columns(header)
        self.untyped = set(self.names)
        self.style = self.style._replace(header=any(header))
        self._fewest_cells = max(
            (at + 1 for at, name in enumerate(header) if name), default=len(header)
        )
        rows = [row for row in sample if row.line >= self._layout.first_line]
        footer = find_footer(rows, self._layout, self) or np.inf
        self.sample = self._even([row for row in rows if row.line < footer], 0).frame

    def blocks(self, columns: Sequence[str]) -> Iterator[FrameBlock]:
        numeric = set(columns) if self.style.decimal == "." else set()
        typed = {name: pl.Float64 if name in numeric else pl.String for name in self.names}
        schemas = [pl.Schema(typed)] * bool(numeric) + [pl.Schema(dict.fromkeys(typed, pl.String))]
        with self._open() as (text, raw):
            size, line = os.fstat(raw.fileno()).st_size, self._layout.first_line
            for _ in islice(text, line - 1):
                pass
            for block, is_last in self._texts(text):
                if is_last:
                    block = self._without_footer(block, line)
                progress, data = raw.tell() / size, block.encode()
                height = _count(data, "\n") + (not block.endswith("\n"))
                ignored = any(line <= at < line + height for at in self.options.ignore_lines)
                irregular = ignored or (self._padded and '"' in block)
                frame = None if irregular else self._regular(data, height, schemas)
                if frame is None:
                    yield self._even(list(self._records(block, line)), progress)
                else:
                    yield FrameBlock(frame, np.arange(line, line + frame.height), progress)
                line += height

    def _texts(self, text: IO[str]) -> Iterator[tuple[str, bool]]:
        """Blocks of whole rows, and whether each is the last. The last holds all of a footer."""
        block = self._read_block(text, BLOCK_CHARACTERS)
        while block:
            following = self._read_block(text, BLOCK_CHARACTERS)
            if len(following) < min(_HEAD_CHARACTERS, BLOCK_CHARACTERS):
                block, following = block + following, ""
            yield self._single_spaced(block), not following
            block = following

    def _single_spaced(self, block: str) -> str:
        """Where blanks separate the cells, make each run outside quotes one space."""
        padding = ("\t", "  ", " \n", "\n ")
        if self.style.separator != " " or not (
            any(blank in block for blank in padding) or " " in (block[:1], block[-1:])
        ):
            return block
        lines = pl.Series([block]).str.replace_all(r"(?m)^[ \t]+|[ \t]+$", "")
        if '"' in block:
            return re.sub(r'(?<!\S)((?:"[^"]*")+)|[ \t]+', lambda found: found[1] or " ", lines[0])
        return str(lines.str.replace_all(r"[ \t]+", " ").item())

    def _without_footer(self, block: str, line: int) -> str:
        above, *lines = block.rsplit("\n", FOOTER_LINES)
        if len(lines) < FOOTER_LINES or sum(text.count('"') for text in lines) % 2:
            above, lines, first = "", block.split("\n"), line  # Never start inside a quoted cell.
        else:
            above += "\n"
            first = line + above.count("\n")
        rows = list(self._records("\n".join(lines), first, strict=False))
        footer = find_footer(rows, self._layout, self)
        if footer is None:
            return block
        self.skipped.add(f"the remarks from line {footer} on")
        return above + "\n".join(lines[: footer - first])

    def _regular(self, data: bytes, height: int, schemas: list[pl.Schema]) -> pl.DataFrame | None:
        """Parse a block in which each line is one full row, or else return None."""
        separator = self.style.separator
        if data.endswith(b"\n\n"):
            trimmed = data.rstrip(b"\n")
            data, height = trimmed, height - (len(data) - len(trimmed)) + 1
        for schema in schemas:
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(data, has_header=False, separator=separator, schema=schema)
                break
        else:
            return None
        texts = [column for column in frame if column.dtype == pl.String]
        # polars pads a short row in silence, so the separators must add up.
        separators = _count(data, separator)
        if b'"' in data:
            separators -= int(cells.stacked(texts).str.count_matches(separator, literal=True).sum())
        if frame.height != height or separators != height * (frame.width - 1):
            return None
        blank = pl.repeat(True, height, eager=True)
        for column in frame:
            is_text = column.dtype == pl.String
            blank &= (
                column.str.strip_chars(cells.BLANK).fill_null("") == ""
                if is_text
                else column.is_null()
            )
            if not blank.any():
                return frame
        return None

    def _records(self, block: str, first_line: int, *, strict: bool = True) -> Iterator[TextRow]:
        separator = self.style.separator
        if self._padded:
            block = re.sub(f'" +(?=[{re.escape(separator)}\n])', '"', block)
        reader = csv.reader(
            io.StringIO(block), delimiter=separator, skipinitialspace=self._padded, strict=strict
        )
        line = first_line
        try:
            for row in reader:
                if line not in self.options.ignore_lines:
                    yield TextRow(line, row)
                line = first_line + reader.line_num
        except csv.Error:
            raise self._unclosed_quote(line) from None

    def _unclosed_quote(self, line: int) -> DataError:
        return DataError(
            f"{self.where(line)}: a quotation mark opens a cell and does not close it. "
            'Inside a quoted cell, write " as "".'
        )

    def _even(self, records: list[TextRow], progress: float) -> FrameBlock:
        """Drop blank rows, and set ragged ones aside as faults."""
        width = len(self.names)
        records = [record for record in records if not is_blank(record.cells)]
        for line, row in records:
            if len(row) == width:
                continue
            if "\n" in row[-1]:
                raise self._unclosed_quote(line)
            if len(row) < self._fewest_cells or not is_blank(row[width:]):
                self.ragged_lines[line] = (
                    f"ragged: it has {len(row)} cell{'s' * (len(row) > 1)} where the table has "
                    f"{width} column{'s' * (width > 1)}, with {self.style.separator!r} as the "
                    f"separator (it starts {row[0][:40]!r})"
                )
                if len(self.ragged_lines) > _MOST_RAGGED_LINES:
                    problems = ProblemList()
                    problems.add_faults(self)
                    problems.refuse()
            row[:] = (row + [""] * width)[:width]
        records = [record for record in records if record.line not in self.ragged_lines]
        frame = text_frame([record.cells for record in records], self.names)
        return FrameBlock(frame, np.array([record.line for record in records]), progress)

    def _read_block(self, text: IO[str], size: int) -> str:
        """Read about `size` characters, ending at a line end outside quotes."""
        pieces = [text.read(size), self._line(text)]
        quotes = sum(piece.count('"') for piece in pieces if '"' in piece)
        extra = 0
        while quotes % 2 and pieces[-1] and extra < _LONGEST_QUOTE:
            pieces.append(self._line(text))
            quotes, extra = quotes + pieces[-1].count('"'), extra + len(pieces[-1])
        return "".join(pieces)

    def _line(self, text: IO[str]) -> str:
        line = text.readline(LONGEST_LINE)
        if len(line) == LONGEST_LINE:
            raise DataError(
                f"{self.name} has a line beyond the limit of {LONGEST_LINE:,} characters. "
                "Save so wide a table as .npy."
            )
        return line

    @contextmanager
    def _open_bytes(self) -> Iterator[tuple[io.BufferedReader | gzip.GzipFile, IO[bytes]]]:
        with self._path.open("rb") as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == _GZIP_MAGIC else raw, raw

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[str], IO[bytes]]]:
        with self._open_bytes() as (data, raw), io.TextIOWrapper(data, self._encoding) as text:
            try:
                yield text, raw
            except UnicodeError as error:
                raise DataError(
                    f"{self.name} is not {self._encoding} text ({error}). If it is a text table, "
                    "name its encoding, as in --encoding windows-1252."
                ) from None


def _count(data: bytes, character: str) -> int:
    """Several times faster than `bytes.count` for a frequent character."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))
