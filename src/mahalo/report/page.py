"""What a part of the page holds, and how figures and warnings get there."""

import base64
import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from mahalo.errors import DataError, DataWarning, quietly
from mahalo.plots.canvas import short

R = TypeVar("R")
# A warning is kept whole, so that its remedies can be worded for the command line.
Note: TypeAlias = str | Exception

FAILURES = (DataError, np.linalg.LinAlgError)
_MOST_NOTES, _LONGEST_CELL = 6, 300
# Small enough that its text can be read on a phone. A wide screen shows two side by side.
PANEL = (4.3, 3.5)


@dataclass(frozen=True)
class Picture:
    source: str
    caption: str
    wide: bool


@dataclass(frozen=True)
class Listing:
    """A table. `kinds` has a letter for each column: w for words, and n for numbers."""

    caption: str
    header: list[str]
    rows: list[list[str]]
    kinds: str


class Bar(NamedTuple):
    """In a histogram of width and height 100. It is `wrong` if all of its cells seem so."""

    left: float
    width: float
    height: float
    wrong: bool = False


class Line(NamedTuple):
    """What the page says of one column. `ends` label its histogram."""

    name: str
    bars: list[Bar]
    ends: tuple[str, str]
    values: str
    detail: str
    missing: str
    suspect: str
    warp: str
    is_category: bool


class Action(NamedTuple):
    """Something to look at: `grave` if it is likely to be an error. `anchor` names its part."""

    sentence: str
    anchor: str
    grave: bool = False


@dataclass
class Part:
    """A question with its answer. A writer fills it in, and what it has written survives it."""

    anchor: str
    question: str
    answer: Note = ""
    paragraphs: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    tables: list[Listing] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    failure: Exception | None = None

    def say(self, *sentences: str) -> None:
        if paragraph := " ".join(filter(None, sentences)):
            self.paragraphs.append(paragraph)

    def note(self, messages: Iterable[Note]) -> None:
        self.notes = list({str(note): note for note in [*self.notes, *messages]}.values())

    @property
    def shown_notes(self) -> list[Note]:
        rest = len(self.notes) - _MOST_NOTES
        return [*self.notes[:_MOST_NOTES], *[f"The command gives {rest:,} more."] * (rest > 0)]

    def tabulate(
        self,
        caption: str,
        header: Sequence[object],
        rows: Iterable[Sequence[object]],
        kinds: str,
    ) -> None:
        """Columns that no row fills are left out."""
        cells = [[_cell(value) for value in row] for row in (header, *rows)]
        filled = [place for place in range(len(header)) if any(row[place] for row in cells[1:])]
        head, *body = ([row[place] for place in filled] for row in cells)
        self.tables.append(Listing(caption, head, body, "".join(kinds[i] for i in filled)))

    def draw(
        self,
        caption: str,
        plot: Callable[[Any], object],
        grid: tuple[int, int] = (1, 1),
        size: tuple[float, float] = PANEL,
    ) -> None:
        """Add the figure that `plot` draws on its axes, or a note on why there is none."""
        figure, image = Figure(size), io.BytesIO()
        try:
            with quietly(), warnings.catch_warnings():
                # The browser draws the text, in fonts that have what matplotlib's lack.
                warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
                plot(figure.subplots(*grid))
                # Laid out by hand, as a figure that has a layout engine is drawn twice.
                TightLayoutEngine(pad=0.4, h_pad=1, w_pad=1).execute(figure)
                figure.savefig(image, format="svg", dpi=170, metadata={"Date": None})
        except FAILURES as error:
            self.note([f"A figure is left out. {error.args[0]}"])
            return
        encoded = base64.b64encode(image.getvalue()).decode()
        self.pictures.append(
            Picture(f"data:image/svg+xml;base64,{encoded}", caption, size[0] > 1.5 * PANEL[0])
        )


@dataclass
class Attempt(Generic[R]):
    """A method's result, or else its refusal, with its warnings."""

    result: R | None = None
    error: Exception | None = None
    notes: list[Note] = field(default_factory=list)

    @classmethod
    def of(cls, compute: Callable[[], R]) -> "Attempt[R]":
        attempt = cls()
        try:
            with noting(attempt.notes):
                attempt.result = compute()
        except FAILURES as error:
            attempt.error = error
        return attempt

    def into(self, part: Part) -> R:
        """The result, whose warnings or refusal are that part's."""
        part.note(self.notes)
        if self.result is None:
            assert self.error is not None
            raise self.error
        return self.result


def number(value: float) -> str:
    """A cell, with the digits that a table is likely to have."""
    if abs(value) < 1e4:  # Such as a year, which takes no comma.
        return f"{value:.7g}"
    return "" if np.isnan(value) else f"{value:,.{7 if abs(value) < 1e5 else 12}g}"


def p_value(value: float) -> str:
    return "" if np.isnan(value) else "< 1e-300" if value < 1e-300 else f"{value:.2g}"


def _cell(value: object) -> str:
    """The items of a list get a line each."""
    if isinstance(value, list):
        return "\n".join(map(_cell, value))
    if isinstance(value, float | np.floating):
        return number(float(value))
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return "" if value is None else short(value, _LONGEST_CELL)


@contextmanager
def noting(notes: list[Note]) -> Iterator[None]:
    """Collect the warnings about the data in this block. Others pass as usual."""
    with warnings.catch_warnings(action="always", category=DataWarning):
        usual = warnings.showwarning

        def show(message: Warning | str, category: type[Warning], *rest: Any, **more: Any) -> None:
            if issubclass(category, DataWarning):
                notes.append(message)
            else:
                usual(message, category, *rest, **more)

        warnings.showwarning = show
        yield


@contextmanager
def writing(part: Part) -> Iterator[None]:
    """Keep a part's warnings and failure within it, so that the other parts still appear."""
    notes: list[Note] = []
    try:
        with noting(notes):
            yield
    except FAILURES as error:
        part.answer, part.failure, part.commands = error, error, []
    part.note(notes)


@contextmanager
def plain_style() -> Iterator[None]:
    """Draw alike whatever the user's matplotlib settings are, and give those back afterwards."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "font.size": 10,
                "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
                "svg.fonttype": "none",
                "svg.hashsalt": "mahalo",
            }
        )
        yield
