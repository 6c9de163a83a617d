"""Everything that reaches the terminal: results, notes, progress and errors."""

import io
import json
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np
import typer

from mahalo.errors import DataError, DataWarning
from mahalo.model.display import aligned, printable

_KEYWORD = re.compile(
    r"`?(?<![\w'])(missing|shrinkage|family|origin|rotation|ddof|off_support|alpha|min_size)="
    r""""?([\w-]+(?:\.\d+)?)"?(?:(,? (?:or|and) )"(\w+)")?`?"""
)


_PHRASES = {
    "robust=False": "--classical",
    "robust=True": "the robust fit",
    "pass such a column as groups": "name such a column with --by",
    "n_clusters=": "--clusters ",
}


def _inert(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def as_flags(message: str) -> str:
    """Reword a library message for the command line: missing="drop" becomes --missing drop."""

    def flag(found: re.Match[str]) -> str:
        name = f"--{found[1].replace('_', '-')}"
        return f"{name} {found[2]}" + (f"{found[3]}{name} {found[4]}" if found[3] else "")

    for words, flags in _PHRASES.items():
        message = message.replace(words, flags)
    return _KEYWORD.sub(flag, message)


class ProgressBar:
    """A bar on standard error while a pass over the rows lasts, if that is a terminal."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._job: str | None = None

    def __call__(self, share: float) -> None:
        if self._job is None:
            self._show(share)

    @contextmanager
    def showing(self, job: str) -> Iterator[Callable[[float], None]]:
        """Give the bar to a longer job, whose passes over the rows then do not move it."""
        self._job = job
        try:
            yield self._show
        finally:
            self._job = None
            self.clear()

    def _show(self, share: float) -> None:
        if share >= 1:
            self.clear()
        elif self._bar:
            self._bar.update(self._bar.task_ids[0], completed=share)
        elif sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(
                console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(self._job or "Reading", total=1, completed=share)
            self._bar.start()

    def clear(self) -> None:
        """Take the bar off the screen."""
        if self._bar:
            self._bar.stop()
        self._bar = None


progress = ProgressBar()


def say(text: str = "") -> None:
    """Print a result."""
    print(_inert(text))


def note(text: str) -> None:
    """Print a remark, apart from the result."""
    progress.clear()
    print(_inert(text), file=sys.stderr)


def say_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(aligned(header, rows))


def say_json(result: dict[str, Any]) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_plain(result), allow_nan=False))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's warnings into notes, and bad input into one message and status 1."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        said: set[str] = set()

        def show(message: Warning | str, *_: object, **__: object) -> None:
            # Each batch raises the same warning with its own counts and rows.
            kind = re.sub(r"(?<![\w'])\d[\d,]*", "", str(message))
            if kind not in said:
                said.add(kind)
                note(f"Note: {as_flags(str(message))}")

        try:
            with warnings.catch_warnings(action="always", category=DataWarning):
                warnings.showwarning = show
                command(**arguments)
                sys.stdout.flush()
        except BrokenPipeError:
            # The reader has all it wants. Python would complain of the unflushed rest at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (DataError, OSError, MemoryError) as error:
            note(f"Error: {_explain(error)}")
            raise typer.Exit(1) from None
        finally:
            progress.clear()

    return run


def _explain(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer columns, or --family diagonal."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'The output cannot be written'}: {error.strerror}."
    return as_flags(str(error))
