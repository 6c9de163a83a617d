"""Put all that is wrong with a table into one message."""

import re
from collections.abc import Sequence

from mahalo.errors import DataError, name_columns
from mahalo.files.layout import cells
from mahalo.files.source import BadCells, Source

MOST_SHOWN = 20


class ProblemList:
    """What stops a table from being read, and the flags that would settle it."""

    def __init__(self) -> None:
        self._messages: list[str] = []
        self._flags: list[str] = []

    def add(self, message: str, flags: Sequence[str] = ()) -> None:
        """Record a problem, with the flags that settle it if it is what it seems to be."""
        self._messages.append(message)
        self._flags += flags

    def add_lines(self, causes: dict[int, str], source: Source, advice: str) -> None:
        """Record lines that are no rows of the table. `advice` has {} for the flags."""
        if causes:
            (first, cause), *rest = causes.items()
            flags = [f"--ignore-line {line}" for line in causes]
            others = ", ".join(str(line) for line, _ in rest[:MOST_SHOWN])
            more = " and more" * (len(rest) > MOST_SHOWN)
            also = f" Likewise {source.unit}{'s' * (len(rest) > 1)} {others}{more}." if rest else ""
            self.add(f"{source.where(first)} is {cause}.{also} {advice.format(flags[0])}", flags)

    def add_faults(self, source: Source) -> None:
        """Record the ragged lines and the bad cells that reading a file has met."""
        self.add_lines(source.ragged_lines, source, "Correct it, or use {}, --separator or --skip.")
        # One stray row, or one word in many columns, is one problem.
        groups: dict[int | frozenset[str], list[str]] = {}
        for name, bad in sorted(source.bad_cells.items(), key=lambda item: item[1].first_line):
            words = frozenset(bad.spellings)
            in_row = bad.count == 1 and words not in groups and bad.first_line in groups
            group = groups[bad.first_line] if in_row else groups.setdefault(words, [])
            group.append(name)
            if bad.count == 1:
                groups.setdefault(bad.first_line, group)
        for key, (name, *others) in groups.items():
            if isinstance(key, frozenset):
                bad = source.bad_cells[name]
                also = name_columns(range(len(others)), others)
                self.add(
                    f"{source.where(bad.first_line)}, column {name!r}: "
                    + _explain(bad, source, f" Likewise in {also}." if others else "")
                )

    def refuse(self) -> None:
        """Raise one error for all the problems, if there are any."""
        count = len(self._messages)
        if count == 1:
            raise DataError(self._messages[0])
        if count:
            lines = [f"The input has {count:,} problems."]
            lines += [f"- {message}" for message in self._messages[:MOST_SHOWN]]
            lines += [f"- ... and {count - MOST_SHOWN:,} more."] * (count > MOST_SHOWN)
            if len(flags := dict.fromkeys(self._flags)) > 1:
                lines.append(f"Those flags together: {' '.join(flags)}")
            raise DataError("\n".join(lines))


def _explain(bad: BadCells, source: Source, also: str) -> str:
    cell, *others = bad.spellings
    if re.match(cells.either_number(".,"), cell):
        return (
            f"{cell!r} could be {cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}.{also} Say "
            "which is the decimal mark, with --decimal . or --decimal ,"
        )
    if cells.is_number(cell):
        return (
            f"{cell[:60]!r} is not a number with {source.style.decimal!r} as its decimal mark."
            f"{also} Correct it, or name the mark with --decimal."
        )
    nor = f", nor is {' or '.join(repr(other[:60]) for other in others[:5])}" if others else ""
    count = f" ({bad.count:,} cells in all)" if bad.count > 1 else ""
    return (
        f"{cell[:60]!r} is not a number{nor}{count}.{also} Correct it, declare it missing with "
        "--na, or leave out the column with --exclude or the row (units, totals) with "
        f"--ignore-line {bad.first_line}."
    )
