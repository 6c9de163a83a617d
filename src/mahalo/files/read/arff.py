"""Weka's ARFF files, dense or sparse. Each is held in memory."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from mahalo.errors import DataError
from mahalo.files.formats import check_cells
from mahalo.files.layout.columns import CATEGORIES, DATES, TEXT
from mahalo.files.options import ReadOptions
from mahalo.files.read.encoding import find_encoding
from mahalo.files.read.frames import FrameBlock, FrameSource, text_frame, whole_if_so
from mahalo.files.source import SAMPLE_ROWS

# SciPy and liac-arff each refuse files that Weka ships, so the few rules of the format are here.
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_COMMENT = re.compile(rf"(?<![^\s,{{])({_QUOTED})|%.*")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_BEFORE_COMMA = re.compile(rf"\s*+({_QUOTED}|[^,]*+)\s*,")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+).*")
_NOT_PLAIN = re.compile(r"""[\s'"{?]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NOT_MEASURED = {"string": TEXT, "date": DATES}


class ArffSource(FrameSource):
    """Numeric attributes are measured, nominal ones are categories, and the rest stay text."""

    unit = "line"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(str(path), options)
        data = path.read_bytes()
        text = data.decode(find_encoding(data[: 2**20], self)).removeprefix("\ufeff")
        whole = io.StringIO(text, newline=None)
        bare = ((_COMMENT.sub(r"\1", line) if "%" in line else line).strip() for line in whole)
        lines = ((number, line) for number, line in enumerate(bare, 1) if line)
        self._read_attributes(lines)
        body = [(number, line) for number, line in lines if number not in options.ignore_lines]
        check_cells(self.name, len(body) * len(self.names))
        frame = text_frame([self._cells(*line) for line in body], self.names)
        self._block = FrameBlock(
            pl.DataFrame(list(map(self._typed, frame))), np.array([at for at, _ in body]), 1.0
        )
        self.sample = self._block.frame.head(SAMPLE_ROWS)

    def _read_attributes(self, lines: Iterator[tuple[int, str]]) -> None:
        names: list[str] = []
        kinds = []
        for number, line in lines:
            if line.lower().startswith("@data") and names:
                break
            found = _ATTRIBUTE.fullmatch(line)
            if found and re.fullmatch(r"(?i)\{.*|numeric|real|integer|string|date", found[2]):
                names.append(_unquoted(found[1]))
                kinds.append(found[2])
            elif line.lower().startswith("@attribute"):
                raise DataError(
                    f"{self.where(number)}: {line[:60]!r} is no numeric, nominal, string or date "
                    "attribute, and others are not read."
                )
        else:
            raise ValueError("it has no @data line below @attribute lines")
        self.name_columns(names)
        self._omitted = []  # What a sparse row means where it gives no value.
        for name, kind in zip(self.names, kinds, strict=True):
            if kind[0] == "{":
                self.declared[name] = CATEGORIES
                self._omitted.append(_split(kind[1:-1], None)[0])
            elif kind.lower() in _NOT_MEASURED:
                self.declared[name] = _NOT_MEASURED[kind.lower()]
                self._omitted.append("?")
            else:
                self._omitted.append("0")

    def _cells(self, number: int, line: str) -> list[str]:
        width = len(self.names)
        if not _NOT_PLAIN.search(line) and len(cells := line.split(",")) == width:
            return cells
        if re.search(r"[\s,]\{\s*[0-9.]+\s*\}$", line):
            raise DataError(
                f"{self.where(number)} ends in an instance weight, which is not read. Save the "
                "weights as an attribute."
            )
        if line[0] == "{":
            words, cells = _WORD.findall(line[1:].removesuffix("}")), self._omitted.copy()
            places = [int(word) for word in words[::2] if word.isdecimal() and int(word) < width]
            if 2 * len(places) != len(words) or line[-1] != "}":
                raise DataError(f"{self.where(number)} is no sparse row of {width:,} attributes.")
            for place, word in zip(places, words[1::2], strict=True):
                cells[place] = word
        elif len(cells := _split(line, width)) != width:
            raise DataError(
                f"{self.where(number)} is ragged: it has {len(cells):,} values for {width:,} "
                f"attributes. Correct it, or use --ignore-line {number}."
            )
        return ["" if cell == "?" else _unquoted(cell) for cell in cells]

    def _typed(self, column: pl.Series) -> pl.Series:
        if column.name in self.declared:
            return column
        numbers = column.cast(pl.Float64, strict=False)
        # A column with a word stays text, so that the usual message names that cell.
        return whole_if_so(numbers) if numbers.count() == column.count() else column

    def blocks(self, columns: Sequence[str]) -> Iterator[FrameBlock]:
        yield self._block


def _split(line: str, width: int | None) -> list[str]:
    """The values between commas, or else between commas and blanks, which Weka treats alike."""
    cells = [cell.strip() for cell in _BEFORE_COMMA.findall(line + ",")]
    return cells if width in (None, len(cells)) else _WORD.findall(line)


def _unquoted(word: str) -> str:
    if len(word) < 2 or word[0] not in "'\"" or word[-1] != word[0]:
        return word
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), word[1:-1])
