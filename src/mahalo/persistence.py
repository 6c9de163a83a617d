"""Which classes a saved model may be made of."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

SAVED_CLASSES: dict[str, type] = {}


def saved_as(name: str) -> Callable[[T], T]:
    """Let a class be saved, under a name that is then part of the file format.

    What is saved is the positional arguments of its `_restore` class method or, without one, of
    its constructor. Each is read from the attribute of the same name, which may have a leading
    underscore. So renaming one changes the format too.
    """

    def register(cls: T) -> T:
        SAVED_CLASSES[name] = cls
        return cls

    return register
