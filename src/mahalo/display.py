"""How results print in a terminal and in a notebook. Users' text is only ever text."""

import html
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

MOST_ROWS = 12
# Control characters, line breaks, marks that reverse the text, and what no encoding can hold.
_ACTIVE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Summary:
    """A heading, a table whose first column holds names, and some closing sentences."""

    heading: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[object]] = ()
    closing: str = ""
    postscript: Sequence[str] = ()  # A sentence, and then the items of its list.
    findings: Sequence[object] = ()  # Listed under the heading.

    def text(self) -> str:
        table = aligned(self.header, self.rows) if self.rows else ""
        postscript = "\n  ".join(map(printable, self.postscript))
        heading = "\n- ".join(printable(str(each)) for each in (self.heading, *self.findings))
        parts = (heading, table, printable(self.closing), postscript)
        return "\n\n".join(filter(None, parts))

    def html(self) -> str:
        def line(tag: str, row: Sequence[object]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell(v))}</{tag}>' for v in row)}</tr>"

        body = line("th", self.header) + "".join(line("td", row) for row in self.rows)
        table = f"<table>{body}</table>" if self.rows else ""
        postscript = "<br>".join(map(html.escape, self.postscript))
        closing = f"<p>{html.escape(self.closing)}</p>" + f"<p>{postscript}</p>" * bool(postscript)
        items = "".join(f"<li>{html.escape(str(each))}</li>" for each in self.findings)
        return f"<p>{html.escape(self.heading)}</p>{items and f'<ul>{items}</ul>'}{table}{closing}"


class Printable:
    """Gives `repr` and the notebook view of a result that has a `_summary`."""

    def _summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


def printable(text: str) -> str:
    """Spell out the characters on which a terminal or a page would act."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], text)


def aligned(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns of text: the first to the left, and the others to the right."""
    table = [[cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(_screen_width, column)) for column in zip(*table, strict=True)]
    lines = []
    for row in table:
        gaps = [
            " " * (width - _screen_width(text)) for text, width in zip(row, widths, strict=True)
        ]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]).rstrip())
    return "\n".join(lines)


def _screen_width(text: str) -> int:
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in visible)


def cell(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float | np.floating) else printable(str(value))


def counted(number: float, noun: str) -> str:
    """Such as "1 row" and "2,000 rows"."""
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


def listed(items: Mapping[str | int, str]) -> list[str]:
    """A line for each of the first few columns, such as "income: about a logarithm"."""
    lines = [f"{key if isinstance(key, str) else f'column {key}'}: {items[key]}" for key in items]
    rest = len(lines) - MOST_ROWS
    return lines if rest <= 1 else [*lines[:MOST_ROWS], f"and {rest:,} more"]


def percent(share: float) -> str:
    """Such as "39%" and "98.9%", with the digits that it takes not to round to all or none."""
    rest = min(share, 1 - share)
    digits = 0 if not 0 < rest < 0.02 else min(int(-np.log10(2 * rest)), 6)
    return f"{round(100 * share, digits):.10g}%"
