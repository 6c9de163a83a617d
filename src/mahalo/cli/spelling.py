"""Write the options in a library message as the flags of the command that is running."""

import inspect
from collections.abc import Callable, Iterator
from typing import Literal, get_args, get_origin

from mahalo.errors import Spelling

# The library's options that commands know by another name.
_RENAMED = {"groups": ("by", "label"), "n_clusters": ("clusters",)}
_OPPOSITES = {"robust": "classical"}


def spelling_of(command: Callable[..., None]) -> Spelling:
    """A spelling that knows only this command's flags, and only the values that they take."""

    def spell(option: str, value: object) -> str | None:
        parameters = inspect.signature(command).parameters
        if value is False and option in _OPPOSITES:
            option, value = _OPPOSITES[option], True
        if not (name := next((n for n in _RENAMED.get(option, [option]) if n in parameters), None)):
            return None
        flag, choices = name.replace("_", "-"), list(_choices(parameters[name].annotation))
        if value is False:
            return f"--no-{flag}" if parameters[name].default else None
        if value is ... or value is True:
            return f"--{flag}"
        return f"--{flag} {value}" if value in choices or not choices else None

    return spell


def _choices(annotation: object) -> Iterator[object]:
    for argument in get_args(annotation):
        yield from [argument] if get_origin(annotation) is Literal else _choices(argument)
