"""`mahalo report`."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from click import option

from mahalo.cli import flags
from mahalo.cli.data import check_standard_output, read
from mahalo.cli.difference import difference_of
from mahalo.cli.spelling import spelling_of
from mahalo.cli.terminal import note
from mahalo.errors import DataError, worded
from mahalo.files.atomic import check_place, replacing
from mahalo.files.options import ReadOptions
from mahalo.files.write.table import is_among


@flags.command(categories="all")
@flags.output(required=True, help="The .html file to write; - for standard output.")
@flags.label()
@option("--against", type=flags.PATH, metavar="OLD", help="Also say what changed since this file.")
@flags.ordered
@flags.missing
@flags.json
def report(
    files: Sequence[Path],
    reading: ReadOptions,
    output: Path,
    label: str | None,
    against: Path | None,
    ordered: bool,
    missing: str | None,
    json: bool,
) -> None:
    """Write one page on a table: its errors, columns, clusters or classes, and rescaling."""
    check_standard_output(output, json)
    if not flags.is_standard_output(output):
        _check_target([*files, against] if against else files, output)
    if ordered:
        reading = reading.labelled_by(label)
    elif label:
        # The classes also help to judge the other cells.
        reading = replace(reading, categories=(*reading.categories, label))
    data = read(files, reading)
    from mahalo.report import Baseline, Study, render, write  # `mahalo --help` need not wait.

    baseline = None
    if against:
        sides = read([against], reading), data
        baseline = Baseline(against, lambda: difference_of(sides))
    study = Study(data.table, data, label, missing, ordered, baseline)
    (first, parts), spell = write(study), spelling_of(report)
    for failure in dict.fromkeys(worded(part.failure, spell) for part in parts if part.failure):
        note(f"Note: a part of the report could not be computed. {failure}")
    page = render(study.title, first, parts, spell).encode()
    if flags.is_standard_output(output):
        sys.stdout.buffer.write(page)
        return
    with replacing(output) as temporary:
        temporary.write_bytes(page)
    note(f"Wrote {output}.")
    if json:
        data.say_json(
            output=str(output),
            actions=[action.sentence for action in first],
            answers={part.question: worded(part.answer, spell) for part in parts},
        )


def _check_target(files: Sequence[Path], output: Path) -> None:
    if is_among(output, files):
        raise DataError(f"{output} is the input. Give the report another name.")
    if output.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"The report is a web page, so its name must end in .html, not {output}.")
    check_place(output)
