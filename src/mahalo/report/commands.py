"""The command lines that repeat each part of the report."""

import itertools
import shlex
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from mahalo.files.options import ReadOptions
from mahalo.report.study import Study

_FLAG_NAMES = {"ignore_lines": "ignore-line"}
_OF_COLUMNS = ("columns", "exclude", "labels", "categories", "takes_categories", "na")
_TAKE_CATEGORIES = ("check", "outliers", "classify", "difference")


def command(
    study: Study,
    verb: str,
    *flags: str,
    label_flag: str = "--exclude",
    before: Sequence[Path] = (),
    corrected: bool = False,
) -> str:
    """A line that reads the files as the report did, or with `corrected` the rows so named.

    `label_flag` takes any label column.
    """
    table, options, paths = study.table, study.table.options, study.table.paths
    if corrected and study.is_corrected:
        paths, options = [Path(unused(study, "repaired"))], _without_layout(options)
    if (verb not in _TAKE_CATEGORIES or "--ordered" in flags) and len(study.numbers):
        # Such a command would measure the categories that are written as numbers, or refuse them.
        named = [table.columns[column] for column in table.schema.categories]
        named = named if options.columns else list(options.categories)
        options = replace(options, categories=(), exclude=(*options.exclude, *named))
    label = [] if table.label is None else [label_flag, table.label]
    files = map(_as_argument, [*before, *paths])
    return shlex.join(["mahalo", verb, *files, *label, *flags, *_reading(options)])


def repair(study: Study) -> str:
    return command(study, "check", "-o", unused(study, "repaired"))


def unused(study: Study, stem: str) -> str:
    """A file name that running the line here would not overwrite. Parquet needs no flags."""
    options = study.table.options
    is_plain = study.table.paths[0].suffix == ".csv" and options == _without_layout(options)
    suffix = ".csv" if is_plain else ".parquet"
    names = (f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in itertools.count(1))
    return next(name for name in names if not Path(name).exists())


def _without_layout(options: ReadOptions) -> ReadOptions:
    return ReadOptions(**{name: getattr(options, name) for name in _OF_COLUMNS})


def _as_argument(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") and str(path) != "-" else str(path)


def _reading(options: ReadOptions) -> list[str]:
    words = []
    for option in fields(options):
        value = getattr(options, option.name)
        name = _FLAG_NAMES.get(option.name, option.name.replace("_", "-"))
        if option.name in ("labels", "takes_categories") or value == option.default:
            continue
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        else:
            for item in value if isinstance(value, tuple) else [value]:
                words += [f"--{name}", "tab" if item == "\t" else str(item)]
    return words
