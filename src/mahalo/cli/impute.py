"""`mahalo impute`."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from click import IntRange, option

from mahalo.checks import fraction
from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.terminal import note, say, say_table
from mahalo.display import MOST_ROWS, counted
from mahalo.errors import DataError
from mahalo.files.options import ReadOptions
from mahalo.files.source import Batch
from mahalo.files.write.changes import ChangedCells
from mahalo.files.write.table import Result, write_rows
from mahalo.rows import Table
from mahalo.rows.arrays import Floats
from mahalo.rows.sources.replacing import Replacements
from mahalo.tasks.cells.filling import Filler
from mahalo.tasks.cells.model import fit_model

_MOST_DRAWS = 1000


@flags.command(categories="all")
@flags.output()
@option(
    "--interval",
    type=float,
    metavar="LEVEL",
    help="Add the ends of each filled number's interval, such as 0.9.",
)
@option(
    "--draws",
    type=IntRange(1, _MOST_DRAWS),
    metavar="M",
    help="Write M tables that are completed at random, as OUT_1 to OUT_M.",
)
@option("--seed", type=IntRange(0), default=0, help="For --draws.")
@flags.save
@flags.json
def impute(
    files: Sequence[Path],
    reading: ReadOptions,
    output: Path | None,
    interval: float | None,
    draws: int | None,
    seed: int,
    save: Path | None,
    json: bool,
) -> None:
    """Fill each missing cell from its row's other cells."""
    if output is None and (draws or interval is not None or not save):
        raise DataError("This job writes rows, so it needs -o OUT, or -o - to print them.")
    if interval is not None:
        fraction(interval, "--interval", ends=False)
    if draws and (interval is not None or flags.is_standard_output(output)):
        raise DataError("--draws writes several files, so it takes neither --interval nor -o -.")
    outputs = [] if output is None else _numbered(output, draws) if draws else [output]
    check_targets(files, None, save)
    for path in outputs:
        check_targets(files, path, save, json, changes_cells=True)
    data = read(files, reading)
    model, fits = fit_model(data.rows(), check=False)
    data.save(model, save)
    rng = np.random.default_rng(seed) if draws else None
    fill_cells(Filler(model, fits), data, outputs, json, interval, rng)


def _numbered(output: Path, count: int) -> list[Path]:
    suffix = "".join(output.suffixes[-2 if output.suffix.lower() == ".gz" else -1 :])
    stem, digits = output.name.removesuffix(suffix), len(str(count))
    return [output.with_name(f"{stem}_{at:0{digits}}{suffix}") for at in range(1, count + 1)]


def fill_cells(
    filler: Filler,
    data: Data,
    outputs: Sequence[Path],
    json: bool,
    interval: float | None = None,
    rng: "np.random.Generator | None" = None,
) -> None:
    """Write the rows with their expected values or, given `rng`, with a draw for each output."""
    names, counts = data.table.columns, np.zeros(data.width, np.intp)
    bounded = []
    if interval is not None:
        lacking = np.any([np.isnan(batch.values).any(axis=0) for batch in data.table], axis=0)
        bounded = [j for j in data.table.schema.numbers(data.width).tolist() if lacking[j]]

    def job(fill: Callable[[Table], Replacements], batch: Batch) -> Result:
        chunk, added = data.chunk(batch), dict[str, Floats]()
        new = filler.rounded(fill(chunk))
        counts[:] += new.chosen.sum(axis=0)
        if interval is not None:
            shares = {"low": (1 - interval) / 2, "high": (1 + interval) / 2}
            ends = {end: filler.rounded(filler.quantiles(at, chunk)) for end, at in shares.items()}
            for column in bounded:
                for end, (values, chosen, *_) in ends.items():
                    added[f"{names[column]}_{end}"] = np.where(chosen, values, np.nan)[:, column]
        return Result(added=added or None, changes=ChangedCells(new.values, new.chosen))

    for path in outputs:
        counts[:] = 0
        fill = filler.drawer(rng) if rng else filler.expected
        write_rows(path, data.table, functools.partial(job, fill))
    filled = {names[j]: int(counts[j]) for j in np.argsort(-counts, kind="stable") if counts[j]}
    headline = f"Filled {counted(counts.sum(), 'cell')} in {counted(len(filled), 'column')}."
    if json:
        data.say_json(filled=filled, outputs=list(map(str, outputs)))
    elif outputs and flags.is_standard_output(outputs[0]):
        note(headline)
    elif outputs:
        note(f"Wrote {outputs[0]}" + f" to {outputs[-1]}" * (len(outputs) > 1) + ".")
        say(headline if filled else "No cell was missing.")
        if filled:
            say()
            say_table(("column", "filled"), list(filled.items())[:MOST_ROWS])
