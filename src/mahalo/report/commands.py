"""The command lines that repeat each part of the report."""

import itertools
import shlex
from dataclasses import fields
from pathlib import Path

from mahalo.files.options import ReadOptions
from mahalo.report.study import Study

_FLAG_NAMES = {"ignore_lines": "ignore-line"}


def command(study: Study, verb: str, *flags: str, label_flag: str = "--exclude") -> str:
    """A line that reads the files as the report did. `label_flag` takes the label column."""
    files = [_as_argument(path) for path in study.table.paths]
    label = [] if study.label is None else [label_flag, study.label]
    how = _reading(study.table.options)
    return shlex.join(["mahalo", verb, *files, *label, *flags, *how])


def unused(stem: str) -> str:
    """A file name that running the line here would not overwrite."""
    names = (f"{stem}{f'-{number}' * (number > 1)}.parquet" for number in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def as_words(options: dict[str, object]) -> list[str]:
    """Keywords as the command line spells them."""
    given = {name: value for name, value in options.items() if value is not None}
    return [word for name in given for word in (f"--{name.replace('_', '-')}", str(given[name]))]


def _as_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") and str(path) != "-" else str(path)


def _reading(options: ReadOptions) -> list[str]:
    words = []
    for option in fields(options):
        value = getattr(options, option.name)
        name = _FLAG_NAMES.get(option.name, option.name.replace("_", "-"))
        if option.name == "labels" or value == option.default:
            continue
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        else:
            for item in value if isinstance(value, tuple) else [value]:
                words += [f"--{name}", "tab" if item == "\t" else str(item)]
    return words
