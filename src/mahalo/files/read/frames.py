"""Files with named columns of any type, and how their cells become measurements."""

import re
import unicodedata
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.datatypes import DataTypeClass

from mahalo.errors import DataError, name_columns
from mahalo.files.layout import cells
from mahalo.files.source import (
    BadCells,
    Batch,
    LineNumbers,
    Measurements,
    Source,
    made_up_name,
    numbered_name,
)

_MOST_SPELLINGS = 20


class FrameBlock(NamedTuple):
    """Rows as the file has them, their lines, and the share of the file read so far."""

    frame: pl.DataFrame
    lines: LineNumbers
    progress: float


class LateDecimalMark(Exception):
    """A late cell proved the other decimal mark. The source now knows, and must be read again."""


class FrameSource(Source):
    """A file that a table library parses. Subclasses give `blocks`, names and a sample."""

    _decimal_known = False

    @abstractmethod
    def blocks(self, columns: Sequence[str]) -> Iterator[FrameBlock]:
        """All rows. Of a text file, only `columns` may arrive as numbers."""

    def name_columns(self, header: Sequence[str]) -> None:
        """Take the names from a header, making up those that are empty."""
        names = [unicodedata.normalize("NFC", name.strip()) for name in header]
        taken, seen, renamed = {name.casefold() for name in names}, set(), []
        for position, name in enumerate(names):
            if name in seen and name:
                names[position] = numbered_name(name, taken)
                taken.add(names[position].casefold())
                renamed.append(names[position])
            seen.add(name)
        if renamed:
            self.notes.append(
                f"{self.name}: the header repeats a name, so a later use of it gets a number: "
                f"{name_columns(range(len(renamed)), renamed)}."
            )
        for position in (at for at, name in enumerate(names) if not name):
            made_up = made_up_name(position)
            while made_up in taken:
                made_up += "_"
            names[position] = made_up
            self.unnamed.add(made_up)
        # polars takes * and ^...$ for patterns. A space at the end prevents that.
        self.names = [name + " " * bool(re.fullmatch(r"(?s)\*|\^.*\$", name)) for name in names]
        self.header = dict(zip(self.names, header, strict=True))

    def find_units(self) -> None:
        """Note the columns that have one unit in all their cells, and take it off the sample."""
        assert self.sample is not None
        for column in self.sample:
            if column.dtype == pl.String and (unit := cells.find_unit(column)):
                self.units[column.name] = unit
                self.untyped.discard(column.name)
        self.sample = self.sample.with_columns(self.bare(self.sample[name]) for name in self.units)

    def bare(self, column: pl.Series) -> pl.Series:
        """A column as text, without its unit."""
        text, unit = column.cast(pl.String), self.units.get(column.name)
        return cells.without_unit(text, unit) if unit else text

    def text_cells(self, column: str) -> pl.Series:
        """The sample's cells of a text column that can tell which decimal mark its author uses."""
        assert self.sample is not None
        return self.sample[column]

    def settle_decimal(self, columns: Sequence[str]) -> None:
        """Find the decimal mark from the sample of the measurement columns."""
        assert self.sample is not None
        texts = [self.text_cells(name) for name in columns if self.sample[name].dtype == pl.String]
        sample = cells.tidy(cells.stacked(texts), self.options.codes)
        decimal = self.options.decimal or cells.find_decimal(sample)
        self._decimal_known = decimal is not None
        self.style = self.style._replace(decimal=decimal or ".")
        # Where semicolons separate, a point is as likely to mark thousands.
        doubtful = decimal is None and self.style.separator == ";"
        if doubtful and cells.matches(sample, cells.either_number(".")).any():
            self.style = self.style._replace(decimal=",")

    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        measured = set(columns)
        others = [name for name in self.names if name not in measured]
        for block in self.blocks(columns):
            frame, lines, progress = block
            if frame.height:
                rest = frame[others] if others else pl.DataFrame()
                yield Batch(self._values(block, columns), rest, lines, self, progress)

    def originals(self) -> Iterator[pl.DataFrame]:
        return (block.frame for block in self.blocks(()) if block.frame.height)

    def read_numbers(self, text: pl.Series) -> cells.ParsedCells:
        """Parse text cells with this file's decimal mark and words for missing."""
        certain = self.options.decimal is not None
        return cells.parse(text, self.style.decimal, self.options.codes, certain=certain)

    def _values(self, block: FrameBlock, columns: Sequence[str]) -> Measurements:
        series = [block.frame.get_column(name) for name in columns]
        single = all(entry_type(column) in (pl.Float32, pl.Float16) for column in series)
        floats = pl.Float32 if single else pl.Float64
        starts = np.cumsum([0, *(self.vectors.get(name, 1) for name in columns)])
        values = np.empty((starts[-1], block.frame.height), "f4" if single else "f8")
        texts = []
        for index, column in enumerate(series):
            if column.name in self.vectors:
                matrix = self._as_array(column, block.lines, floats).to_numpy()
                if len(series) == 1:
                    return np.array(matrix, values.dtype)
                values[starts[index] : starts[index + 1]] = matrix.T
            elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
                values[starts[index]] = column.cast(floats).to_numpy()
            elif column.dtype.is_nested():
                raise DataError(
                    f"{self.name}, column {column.name!r} cannot be measured: its cells are not "
                    "equally long lists of numbers."
                )
            else:
                texts.append(index)
        if texts:
            text = cells.stacked([self.bare(series[index]) for index in texts])
            parsed = self.read_numbers(text)
            if parsed.unreadable.any():
                self._note_bad_cells(text, parsed.unreadable, [columns[i] for i in texts], block)
            values[starts[texts]] = parsed.numbers.reshape(len(texts), -1)
        return values.T

    def _as_array(
        self, column: pl.Series, lines: LineNumbers, floats: type[pl.DataType]
    ) -> pl.Series:
        size = self.vectors[column.name]
        if column.dtype == pl.List:
            lengths = column.list.len()
            if (uneven := (lengths != size).arg_true()).len():
                raise DataError(
                    f"{self.where(lines[uneven[0]])}, column {column.name!r} has "
                    f"{lengths[uneven[0]]:,} numbers, where the first rows have {size:,}."
                )
        return column.cast(pl.Array(floats, size))

    def _note_bad_cells(
        self, text: pl.Series, bad: NDArray[np.bool_], columns: Sequence[str], block: FrameBlock
    ) -> None:
        """Record the `bad` ones among the cells of `columns`, which `text` holds end to end."""
        proven = cells.find_decimal(cells.tidy(text.filter(bad)))
        if not self._decimal_known and proven not in (None, self.style.decimal):
            self._decimal_known = True
            self.style = self.style._replace(decimal=str(proven))
            raise LateDecimalMark
        height = block.frame.height
        for index, name in enumerate(columns):
            rows = np.flatnonzero(bad[index * height : (index + 1) * height])
            if rows.size:
                found = self.bad_cells.setdefault(name, BadCells(int(block.lines[rows[0]]), 0, []))
                found.count += rows.size
                words = text.gather(index * height + rows).str.strip_chars()
                fresh = words.unique(maintain_order=True).head(_MOST_SPELLINGS)
                found.spellings = list(dict.fromkeys([*found.spellings, *fresh]))[:_MOST_SPELLINGS]


def entry_type(column: pl.Series) -> pl.DataType | DataTypeClass:
    """The type of a column's cells, or of their entries where they are lists."""
    kind = column.dtype
    return kind.inner if isinstance(kind, pl.List | pl.Array) else kind


def whole_if_so(column: pl.Series) -> pl.Series:
    """Floats as integers where all are whole, for formats that store 2007 as 2007.0."""
    exact = column.dtype.is_float() and ((column == column.round()) & (column.abs() < 2**53)).all()
    return column.cast(pl.Int64) if exact else column


def without_lines(block: FrameBlock, lines: Sequence[int]) -> FrameBlock:
    """Leave out the rows on the given lines."""
    if not len(lines):
        return block
    keep = ~np.isin(block.lines, lines)
    return FrameBlock(block.frame.filter(keep), block.lines[keep], block.progress)


def text_frame(rows: Sequence[Sequence[str]], names: Sequence[str]) -> pl.DataFrame:
    """Rows of text as a frame, with null for an empty cell."""
    flat = pl.Series(
        [cell or None for column in zip(*rows, strict=True) for cell in column], dtype=pl.String
    )
    height = len(rows)
    return pl.DataFrame({name: flat.slice(at * height, height) for at, name in enumerate(names)})
