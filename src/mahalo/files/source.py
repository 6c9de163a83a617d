"""What every kind of input file provides: its column names, and its rows in batches."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import count
from typing import NamedTuple, TypeAlias
from zipfile import BadZipFile

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.spelling import as_text

BATCH_CELLS = 2**21
SAMPLE_ROWS = 1000

Measurements: TypeAlias = NDArray[np.floating]
LineNumbers: TypeAlias = NDArray[np.int_]


class TextStyle(NamedTuple):
    """How delimited text is spelled, so that the output can follow its input."""

    separator: str = ","
    decimal: str = "."
    header: bool = True
    byte_order_mark: bool = False


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file."""

    values: Measurements
    """The measurements, and any categories' codes, with NaN for a missing cell."""
    others: pl.DataFrame
    """Every other column, untouched."""
    lines: LineNumbers
    """Each row's line in a text file, or its number elsewhere, counted from 1."""
    source: "Source"
    progress: float
    """The share of the file that is read after this batch."""
    start: int = 0
    """The first row's index in the whole data set."""

    def text(self, column: str) -> NDArray[np.object_]:
        """One of the other columns as an object array of trimmed strings, "" where empty."""
        cells = as_text(self.others[column]).fill_null("")
        return cells.str.strip_chars().str.normalize("NFC").to_numpy()

    def joined_text(self, columns: Sequence[str]) -> NDArray[np.object_]:
        """The text of several columns as one, such as "Adelie / male"."""
        return reduce(lambda left, right: left + " / " + right, map(self.text, columns))

    def empty_rows(self) -> NDArray[np.intp]:
        """The rows that have no measurement at all."""
        return np.flatnonzero(np.isnan(self.values).all(axis=1))

    def where(self, row: int) -> str:
        """Name the place of a row of this batch, such as "wine.csv, line 12"."""
        return self.source.where(self.lines[row])


@dataclass
class BadCells:
    """The cells of a measurement column that are not numbers."""

    first_line: int
    count: int
    spellings: list[str]
    """The first few that differ."""


class Source(ABC):
    """One input file."""

    unit = "row"
    holds_measurements_only = False
    """True of a file that can have neither totals nor codes for missing."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name = name
        self.options = options
        self.names: list[str] = []
        self.header: dict[str, str] = {}
        """The file's own spelling of each name, before it was trimmed or made up."""
        self.unnamed: set[str] = set()
        """The names that were made up, because the file gives none."""
        self.untyped: set[str] = set()
        """The columns that hold numbers as text because the file gives them no single type."""
        self.declared: dict[str, str] = {}
        """The columns that the file itself marks as no measurements, each with the reason."""
        self.units: dict[str, tuple[str, str]] = {}
        """What stands before and after each number of a column, as in $5 or 39.1 mm."""
        self.vectors: dict[str, int] = {}
        """The columns whose cells are equally long lists of numbers, each with that length."""
        self.skipped: set[str] = set()
        """What the file holds besides its table, such as "what is above line 3"."""
        self.notes: list[str] = []
        self.style = TextStyle()
        self.quotes_row_names = False
        """Whether each row has its first cell in quotes and numbers without, as R writes it."""
        self.sample: pl.DataFrame | None = None
        """The first rows, or None where every column is a measurement."""
        # Reading goes on past a fault, so that one message can name them all.
        self.bad_cells: dict[str, BadCells] = {}
        self.ragged_lines: dict[int, str] = {}

    @property
    def is_nameless(self) -> bool:
        """Whether the file names none of its columns."""
        return len(self.unnamed) == len(self.names)

    def where(self, line: int) -> str:
        """Name a line or row of this file."""
        return f"{self.name}, {self.unit} {line}"

    def number_columns(self, width: int) -> None:
        """Make up the names of a file that has none."""
        self.names = [made_up_name(position) for position in range(width)]
        self.unnamed = set(self.names)

    def entries(self, column: str) -> list[str]:
        """Name the measurements in a column: itself, or each entry of its vectors."""
        if column not in self.vectors:
            return [column]
        return [f"{column}[{position}]" for position in range(self.vectors[column])]

    @abstractmethod
    def batches(self, columns: Sequence[str]) -> Iterator[Batch]:
        """Read the file from the start, with `columns` as the measurements."""

    @abstractmethod
    def originals(self) -> Iterator[pl.DataFrame]:
        """The same rows in the same batches, with every cell as the file has it."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a damaged or unreadable file by its name."""
    try:
        yield
    except DataError:
        raise
    except (
        *(OSError, ValueError, EOFError, SyntaxError, BadZipFile, zlib.error),
        *(pl.exceptions.PolarsError, pl.exceptions.PanicException),
    ) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise DataError(f"{name} cannot be read: {cause.rstrip('.')}.") from None


def numbered_name(name: str, taken: Container[str]) -> str:
    """The first of name_2, name_3, ... that is not among `taken`, which are in lower case."""
    return next(free for n in count(2) if (free := f"{name}_{n}").casefold() not in taken)


def made_up_name(position: int) -> str:
    """The name of a column that has none."""
    return f"x{position + 1}"
