"""`mahalo check`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os.path import realpath
from pathlib import Path

import numpy as np
import polars as pl
from click import IntRange, option

from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.terminal import note, say, say_table
from mahalo.display import counted
from mahalo.errors import DataError
from mahalo.files.atomic import check_place, replacing
from mahalo.files.options import ReadOptions
from mahalo.files.source import Batch
from mahalo.files.write.changes import ChangedCells
from mahalo.files.write.table import Result, is_among, write_rows
from mahalo.tasks.cells.judge import Judge
from mahalo.tasks.cells.log import Cell, CellLog
from mahalo.tasks.cells.model import fit_model

_MOST_FINDINGS = 20

log_flag = option("--log", type=flags.PATH, help="List each repair in this .csv file.")


@flags.command(categories="all")
@flags.output(help="Write the repaired table here; the extension picks the format.")
@log_flag
@option("--top", type=IntRange(0), default=10, help="How many of the likeliest cells to list.")
@flags.save
@flags.json
def check(
    files: Sequence[Path],
    reading: ReadOptions,
    output: Path | None,
    log: Path | None,
    top: int,
    save: Path | None,
    json: bool,
) -> None:
    """Find the cells that seem wrong, and suggest repairs."""
    check_targets(files, output, save, json, changes_cells=True)
    check_log(log, files, output, save)
    data = read(files, reading)
    model, fits = fit_model(data.rows(), check=True)
    data.save(model, save)
    check_cells(Judge(model, fits, fitted=True), data, output, log, top, json)


def check_log(log: Path | None, files: Sequence[Path], *others: Path | None) -> None:
    if log:
        taken = {realpath(path) for path in others if path}
        if log.suffix.lower() != ".csv" or is_among(log, files) or realpath(log) in taken:
            raise DataError(f"--log takes a .csv file of its own, not {log}.")
        check_place(log)


def check_cells(
    judge: Judge, data: Data, output: Path | None, log: Path | None, top: int, json: bool
) -> None:
    """Judge every cell, write any repairs, and say what was found."""
    seen = CellLog(judge.model, top)
    with _logging(log, data) as write_log:

        def repair(batch: Batch) -> Result:
            records = judge(data.chunk(batch))
            new = judge.replacements(records)
            if log:
                write_log(batch, list(seen.described(records, *np.nonzero(new.chosen))))
            seen.add(records)
            return Result(changes=ChangedCells(new.values, new.chosen))

        if output:
            write_rows(output, data.table, repair)
            note(f"Wrote {output}, with {counted(seen.repaired, 'cell')} repaired.")
        else:
            for batch in data.table:
                repair(batch)
    if log:
        note(f"Listed the {'repairs' if output else 'repairs that -o would make'} in {log}.")
    _say(seen, data, output, json)


@contextmanager
def _logging(log: Path | None, data: Data) -> Iterator[Callable[[Batch, list[Cell]], None]]:
    """Yield what adds a batch's cells to the log, which appears once it is whole."""
    if log is None:
        yield lambda batch, cells: None
        return
    identifier = data.table.identifier
    header = ["file", "line", *["identifier"] * bool(identifier), *Cell._fields[1:]]

    def write(batch: Batch, cells: list[Cell]) -> None:
        names = batch.text(identifier) if identifier and cells else None
        rows = []
        for cell in cells:
            row = cell.row - batch.start
            place = [
                batch.source.name,
                int(batch.lines[row]),
                *([] if names is None else [names[row]]),
            ]
            rounded = cell._replace(probability=round(cell.probability, 4))
            rows.append([_as_text(each) for each in (*place, *rounded[1:])])
        frame = pl.DataFrame(rows, dict.fromkeys(header, pl.String), orient="row")
        file.write(frame.write_csv(include_header=False).encode())

    with replacing(log) as temporary, temporary.open("wb") as file:
        file.write(f"{','.join(header)}\n".encode())
        yield write


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    # A spreadsheet would run such text as a formula.
    return "'" * (isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))) + str(value)


def _say(seen: CellLog, data: Data, output: Path | None, json: bool) -> None:
    findings, places = seen.findings(), data.table.locate([cell.row for cell in seen.worst])
    if json:
        data.say_json(
            cells=seen.cells,
            wrong=seen.wrong,
            repairs=seen.repaired,
            output=output and str(output),
            findings=[finding._json() for finding in findings],
            worst=[
                {"place": place, "identifier": name, **cell._asdict()}
                for (place, name), cell in zip(places, seen.worst, strict=True)
            ],
        )
        return
    if flags.is_standard_output(output):
        note(seen.headline())
        return
    say(seen.headline())
    for finding in findings[:_MOST_FINDINGS]:
        say(f"- {finding}")
    if len(findings) > _MOST_FINDINGS:
        say(f"... and {len(findings) - _MOST_FINDINGS:,} more findings; see --json.")
    if seen.worst:
        named = 1 + bool(data.table.identifier)
        header = ["where", str(data.table.identifier)][:named] + list(Cell._fields[1:])
        lines = zip(places, (cell._shown() for cell in seen.worst), strict=True)
        say()
        say_table(header, ([*place[:named], *cell[1:]] for place, cell in lines))
    if seen.wrong > len(seen.worst) > 0:
        say(f"... and {seen.wrong - len(seen.worst):,} more; see --top and --log.")
    if seen.repaired and not output:
        say("\nNothing was changed. -o OUT writes a repaired copy.")
