"""Write the options in a library message as the flags of the command that is running."""

import click

from mahalo.errors import Spelling

# The library's options that commands know by another name.
_RENAMED = {"groups": ("by", "label"), "n_clusters": ("clusters",)}
_OPPOSITES = {"robust": "classical"}


def spelling_of(command: click.Command) -> Spelling:
    """A spelling that knows only this command's flags, and only the values that they take."""
    flags = {flag.name: flag for flag in command.params}

    def spell(option: str, value: object) -> str | None:
        if value is False and option in _OPPOSITES:
            option, value = _OPPOSITES[option], True
        if not (
            flag := next((flags[n] for n in _RENAMED.get(option, [option]) if n in flags), None)
        ):
            return None
        if value is False:
            return next(iter(flag.secondary_opts), None)
        if value is ... or value is True:
            return flag.opts[0]
        takes = not isinstance(flag.type, click.Choice) or value in flag.type.choices
        return f"{flag.opts[0]} {value}" if takes else None

    return spell
