"""`mahalo report`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from mahalo.cli import flags
from mahalo.cli.data import check_standard_output, read
from mahalo.cli.outliers import Ordered
from mahalo.cli.spelling import spelling_of
from mahalo.cli.terminal import note
from mahalo.errors import DataError, worded
from mahalo.files.atomic import check_place, replacing
from mahalo.files.options import ReadOptions
from mahalo.files.write.table import is_among


def report(
    files: flags.Files,
    reading: ReadOptions,
    output: Annotated[
        Path, Option("--output", "-o", help="The .html file to write; - for standard output.")
    ],
    label: flags.Label = None,
    ordered: Ordered = False,
    missing: flags.Missing = None,
    json: flags.Json = False,
) -> None:
    """Write one page on the rows: rescalings, outliers, and clusters or classes."""
    check_standard_output(output, json)
    if not flags.is_standard_output(output):
        _check_target(files, output)
    data = read(files, reading.labelled_by(label))
    from mahalo.report import Study, render, write_parts  # Only this command loads matplotlib.

    study = Study(data.table, data, missing, ordered)
    parts = write_parts(study)
    spell = spelling_of(report)
    for failure in dict.fromkeys(worded(part.failure, spell) for part in parts if part.failure):
        note(f"Note: a part of the report could not be computed. {failure}")
    page = render(study.title, parts, spell).encode()
    if flags.is_standard_output(output):
        sys.stdout.buffer.write(page)
        return
    with replacing(output) as temporary:
        temporary.write_bytes(page)
    note(f"Wrote {output}.")
    if json:
        data.say_json(output=str(output), answers={p.question: p.answer for p in parts})


def _check_target(files: list[Path], output: Path) -> None:
    if is_among(output, files):
        raise DataError(f"{output} is the input. Give the report another name.")
    if output.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"The report is a web page, so its name must end in .html, not {output}.")
    check_place(output)
