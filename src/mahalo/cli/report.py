"""`mahalo report`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from mahalo.cli import flags
from mahalo.cli.data import check_standard_output, read
from mahalo.cli.spelling import spelling_of
from mahalo.cli.terminal import note
from mahalo.errors import DataError, worded
from mahalo.files.atomic import check_place, replacing
from mahalo.files.options import ReadOptions
from mahalo.files.write.table import is_among


@flags.command()
@flags.output(required=True, help="The .html file to write; - for standard output.")
@flags.label()
@flags.ordered
@flags.missing
@flags.json
def report(
    files: Sequence[Path],
    reading: ReadOptions,
    output: Path,
    label: str | None,
    ordered: bool,
    missing: str | None,
    json: bool,
) -> None:
    """Write one page on the rows: rescalings, outliers, and clusters or classes."""
    check_standard_output(output, json)
    if not flags.is_standard_output(output):
        _check_target(files, output)
    data = read(files, reading.labelled_by(label))
    from mahalo.report import Study, render, write_parts  # `mahalo --help` need not wait for it.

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


def _check_target(files: Sequence[Path], output: Path) -> None:
    if is_among(output, files):
        raise DataError(f"{output} is the input. Give the report another name.")
    if output.suffix.lower() not in (".html", ".htm"):
        raise DataError(f"The report is a web page, so its name must end in .html, not {output}.")
    check_place(output)
