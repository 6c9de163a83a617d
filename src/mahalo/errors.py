"""The one error and the one warning that bad data causes, and the remedies that they carry."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from sys import _getframe
from typing import TypeAlias, TypeVar

# How an interface writes an option with its value, or None if it has no such option.
Spelling: TypeAlias = Callable[[str, object], str | None]

_PACKAGE = str(Path(__file__).parent)
_MOST_NAMED = 8
_subject = ContextVar("subject", default="")
_collector: ContextVar["list[DataWarning] | None"] = ContextVar("collector", default=None)


def as_argument(option: str, value: object) -> str:
    """The library's spelling. The value `...` stands for any."""
    if value is ...:
        return option
    return f'{option}="{value}"' if isinstance(value, str) else f"{option}={value}"


class Remedy:
    """A way out, such as `Remedy("pass {} to use every cell", missing="em")`.

    The option is data, so that a command can name its own flag, or pass over a remedy that it
    cannot offer.
    """

    def __init__(self, advice: str, **options: object) -> None:
        self.advice, self.options = advice, options

    def worded(self, spell: Spelling) -> str | None:
        names = [spell(option, value) for option, value in self.options.items()]
        return None if None in names else self.advice.format(*names)


class Message(Exception):
    """A cause in plain words, and the remedies to choose from."""

    def __init__(self, cause: str, *remedies: Remedy) -> None:
        super().__init__(cause)
        self._cause, self._remedies = cause, remedies

    def __str__(self) -> str:
        return worded(self, as_argument)


class DataError(Message, ValueError):
    """The input cannot be used. The message says what was received, where, and what to do."""


class DataWarning(Message, UserWarning):
    """The result stands, but something about the data changed how it was computed."""


M = TypeVar("M", bound=Message)


def worded(message: object, spell: Spelling) -> str:
    """Any error or warning, with those of its remedies that an interface can spell."""
    if not isinstance(message, Message):
        return str(message)
    advice = ", or ".join(filter(None, (remedy.worded(spell) for remedy in message._remedies)))
    return f"{message._cause} {advice[0].upper()}{advice[1:]}." if advice else message._cause


def prefixed(prefix: str, error: M) -> M:
    """The same message and remedies, after some more words."""
    return type(error)(prefix + error._cause, *error._remedies)


def warn(cause: str | Message, *remedies: Remedy) -> None:
    """Issue a `DataWarning` that points at the first caller outside this package."""
    if isinstance(cause, Message):
        remedies, cause = cause._remedies, cause._cause
    if (collector := _collector.get()) is not None:
        collector.append(DataWarning(cause, *remedies))
        return
    frame, level = _getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(DataWarning(_subject.get() + cause, *remedies), stacklevel=level)


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Begin every warning and error in this block with what part of the data it concerns."""
    token = _subject.set(f"{subject}: ")
    try:
        yield
    except DataError as error:
        raise prefixed(f"{subject}: ", error) from None
    finally:
        _subject.reset(token)


@contextmanager
def collected() -> Iterator[list[DataWarning]]:
    """Give no warnings in this block, but list them."""
    warnings: list[DataWarning] = []
    token = _collector.set(warnings)
    try:
        yield warnings
    finally:
        _collector.reset(token)


# For work that repeats what was already warned of.
quietly = collected


def name_columns(indices: Iterable[int], names: Sequence[str | int] | None) -> str:
    """Spell out columns for a message: "column 'a'", or "columns 0, 3" where they have no names."""
    labels = [str(index) if names is None else repr(names[index]) for index in indices]
    more = f" and {len(labels) - _MOST_NAMED:,} more" if len(labels) > _MOST_NAMED else ""
    return f"column{'s' * (len(labels) != 1)} {', '.join(labels[:_MOST_NAMED])}{more}"
