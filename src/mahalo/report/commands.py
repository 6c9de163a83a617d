"""The command lines that repeat each part of the report."""

import itertools
import shlex
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from mahalo.errors import quietly
from mahalo.files.options import NO_CODES, ReadOptions
from mahalo.files.write.table import free_names
from mahalo.report.study import Study

_FLAG_NAMES = {"ignore_lines": "ignore-line"}


def command(
    study: Study,
    verb: str,
    *flags: str,
    label_flag: str = "--exclude",
    reading: ReadOptions | None = None,
) -> str:
    """A line that reads the files as the report did. `label_flag` takes the label column."""
    files = [_as_argument(path) for path in study.table.paths]
    label = [] if study.label is None else [label_flag, study.label]
    how = _reading(reading or study.table.options)
    return shlex.join(["mahalo", verb, *files, *label, *flags, *how])


def cluster_commands(study: Study, *flags: str) -> list[str]:
    return [command(study, "cluster", *as_words({"missing": study.drop}), *flags)]


def within_clusters(study: Study, flags: list[str]) -> list[str]:
    """Lines that write the rows with their clusters, and then judge them within those."""
    table, output, given = study.table, unused("clusters"), study.table.options
    # The layout of the first file says nothing of the second.
    reading = ReadOptions(given.columns, (*given.exclude, *table.labels), na=given.na)
    if given.seeks_codes and table.sources[0].holds_measurements_only:
        reading = replace(reading, na=(*given.na, NO_CODES))
    if axes := study.search.axes:
        others = ReadOptions(exclude=reading.exclude)
        reading = (
            ReadOptions((",".join(axes._coordinates.names or ()),)) if given.columns else others
        )
    with quietly():
        by = ["--by", free_names(["cluster"], table.names)["cluster"]]
    return [
        *cluster_commands(study, "-o", output),
        shlex.join(["mahalo", "outliers", output, *by, *flags, *_reading(reading)]),
    ]


def unused(stem: str) -> str:
    """A file name that running the line here would not overwrite."""
    names = (f"{stem}{f'-{number}' * (number > 1)}.parquet" for number in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def as_words(options: dict[str, Any]) -> list[str]:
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
