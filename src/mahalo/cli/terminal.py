"""Everything that reaches the terminal: results, notes, progress and errors."""

import io
import json
import math
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click
import numpy as np

from mahalo.cli.spelling import spelling_of
from mahalo.display import aligned, printable
from mahalo.errors import DataError, DataWarning, Remedy, worded

if TYPE_CHECKING:
    from rich.progress import Progress


def _inert(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


class ProgressBar:
    """A bar on standard error while a pass over the rows lasts, if that is a terminal."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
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
            self._bar.update(self._bar.add_task(self._job or "Reading", total=1), completed=share)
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


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(aligned(header, rows))


def say_json(result: dict[str, object]) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_plain(result), allow_nan=False))


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def reporting() -> Iterator[None]:
    """Turn a command's warnings into notes, and bad input into one message and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    said: set[str] = set()
    spell = spelling_of(click.get_current_context().command)

    def show(message: Warning | str, *_: object, **__: object) -> None:
        # Each batch raises the same warning with its own counts and rows.
        kind = re.sub(r"(?<![\w'])\d[\d,]*", "", str(message))
        if kind not in said:
            said.add(kind)
            note(f"Note: {worded(message, spell)}")

    try:
        with warnings.catch_warnings(action="always", category=DataWarning):
            warnings.showwarning = show
            yield
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has all it wants. Python would complain of the unflushed rest at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (DataError, OSError, MemoryError) as error:
        note(f"Error: {worded(_explained(error), spell)}")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    finally:
        progress.clear()


def _explained(error: Exception) -> Exception:
    if isinstance(error, MemoryError):
        return DataError(
            "Out of memory.", Remedy("use fewer columns"), Remedy("use {}", family="diagonal")
        )
    if isinstance(error, OSError) and error.strerror:
        return DataError(f"{error.filename or 'The output cannot be written'}: {error.strerror}.")
    return error
