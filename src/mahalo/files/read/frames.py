"""Files with named columns of any type, and how their cells become measurements."""

import re
import unicodedata
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError
from mahalo.files.layout import cells
from mahalo.files.options import ReadOptions
from mahalo.files.source import BATCH_CELLS, SAMPLE_ROWS, Batch, Source, made_up_name


class FrameBlock(NamedTuple):
    """Rows as the file has them, their lines, and the share of the file read so far."""

    frame: pl.DataFrame
    lines: NDArray[Any]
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
        taken = Counter(names)
        for name, count in taken.items():
            if name and count > 1:
                places = [str(at + 1) for at, other in enumerate(names) if other == name]
                raise DataError(
                    f"{self.name}: the header has the duplicate name {name!r}, in columns "
                    f"{' and '.join(places[:2])}. Give each column its own name."
                )
        for position in (at for at, name in enumerate(names) if not name):
            made_up = made_up_name(position)
            while made_up in taken:
                made_up += "_"
            names[position] = made_up
            self.unnamed.add(made_up)
        # polars takes * and ^...$ for patterns. The writer trims the space off again.
        self.names = [name + " " * bool(re.fullmatch(r"(?s)\*|\^.*\$", name)) for name in names]

    def settle_decimal(self, columns: Sequence[str]) -> None:
        """Find the decimal mark from the sample of the measurement columns."""
        assert self.sample is not None
        texts = [self.sample[name] for name in columns if self.sample[name].dtype == pl.String]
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

    def _values(self, block: FrameBlock, columns: Sequence[str]) -> NDArray[Any]:
        series = [block.frame.get_column(name) for name in columns]
        single = all(column.dtype in (pl.Float32, pl.Float16) for column in series)
        values = np.empty((len(series), block.frame.height), np.float32 if single else np.float64)
        texts = []
        for index, column in enumerate(series):
            if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
                values[index] = column.cast(pl.Float32 if single else pl.Float64).to_numpy()
            else:
                texts.append(index)
        if texts:
            text = cells.stacked([series[index].cast(pl.String) for index in texts])
            certain = self.options.decimal is not None
            parsed = cells.parse(text, self.style.decimal, self.options.codes, certain=certain)
            if parsed.unreadable.any():
                bad = parsed.unreadable.reshape(len(texts), -1)
                self._refuse(text.filter(parsed.unreadable), bad, [series[i] for i in texts], block)
            values[texts] = parsed.numbers.reshape(len(texts), -1)
        return values.T

    def _refuse(
        self, unreadable: pl.Series, bad: NDArray[Any], series: list[pl.Series], block: FrameBlock
    ) -> None:
        proven = cells.find_decimal(cells.tidy(unreadable))
        if not self._decimal_known and proven not in (None, self.style.decimal):
            self._decimal_known = True
            self.style = self.style._replace(decimal=str(proven))
            raise LateDecimalMark
        row = int(bad.any(axis=0).argmax())
        column = series[int(bad[:, row].argmax())]
        cell, line = str(column[row]).strip(), block.lines[row]
        if re.match(cells.either_number(".,"), cell):
            advice = (
                f"could be {cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}. Say which is "
                "the decimal mark, with --decimal . or --decimal ,"
            )
        elif cells.is_number(cell):
            advice = (
                f"is not a number with {self.style.decimal!r} as its decimal mark. Correct it, or "
                "name the mark with --decimal."
            )
        elif bad[:, row].sum() > 1 and row == 0:
            advice = (
                f"is not a number. If this is a units row, leave it out with --ignore-line {line}; "
                f"if it is the header, use --skip {line - 1}. Otherwise use --exclude or --na."
            )
        else:
            advice = (
                "is not a number. Correct it, declare it missing with --na, or leave out the "
                f"column with --exclude or the row (units, totals) with --ignore-line {line}."
            )
        raise DataError(f"{self.where(line)}, column {column.name!r}: {cell[:60]!r} {advice}")


class ColumnarSource(FrameSource):
    """A Parquet or Arrow file."""

    def __init__(self, table: pl.LazyFrame, name: str, options: ReadOptions) -> None:
        super().__init__(name, options)
        header = table.collect_schema().names()
        self.name_columns(header)
        self._table = table.rename(dict(zip(header, self.names, strict=True)))
        self._step = max(2 * BATCH_CELLS // max(len(header), 1), 1)
        self.sample = self._slice(0, min(SAMPLE_ROWS, self._step))

    def _slice(self, start: int, height: int) -> pl.DataFrame:
        # polars' own batches read ahead without bound, and a slice loads each column's whole
        # row group. So take slices, a few columns at a time.
        width = len(self.names)
        few = max(32, width // 64)
        groups = (pl.nth(range(at, min(at + few, width))) for at in range(0, width, few))
        parts = (self._table.select(group).slice(start, height).collect() for group in groups)
        return pl.DataFrame([column for part in parts for column in part])

    def blocks(self, columns: Sequence[str]) -> Iterator[FrameBlock]:
        total = self._table.select(pl.len()).collect().item()
        for start in range(0, total, self._step):
            frame = self._slice(start, self._step)
            lines = np.arange(start, start + frame.height) + 1
            block = FrameBlock(frame, lines, (start + frame.height) / total)
            yield without_lines(block, self.options.ignore_lines)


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
