"""`mahalo neighbors`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from click import IntRange, option

from mahalo.cli import flags
from mahalo.cli.data import check_targets, read
from mahalo.cli.match import text_columns
from mahalo.cli.terminal import note
from mahalo.errors import DataError, name_columns, warn
from mahalo.files.options import ReadOptions
from mahalo.files.source import Batch
from mahalo.files.write.table import Result, is_among, write_rows
from mahalo.tasks.nearest import match_rows


@flags.command()
@flags.output(required=True)
@option("-k", type=IntRange(1), default=1, help="How many neighbours to find for each row.")
@option("--in", "among", type=flags.PATH, metavar="OTHER", help="Seek them in this file instead.")
@option(
    "--max-distance",
    type=flags.NOT_NEGATIVE,
    help="Leave out neighbours that are farther than this.",
)
@flags.family
@flags.rank
@flags.ddof
@flags.drop_missing
@flags.save
@flags.json
def neighbors(
    files: Sequence[Path],
    reading: ReadOptions,
    output: Path,
    k: int,
    among: Path | None,
    max_distance: float | None,
    family: str,
    rank: int | None,
    ddof: int,
    missing: str | None,
    save: Path | None,
    json: bool,
) -> None:
    """Find each row's nearest rows, in its own file or another."""
    check_targets([*files, *filter(None, [among])], output, save, json)
    if among and is_among(output, [among]):
        raise DataError(f"Writing over {among} would lose its rows. Give the output another name.")
    others = data = read(files, reading, full=family in ("full", "auto"))
    if text := text_columns(data.table):
        warn(
            f"Neighbours may differ in {name_columns(range(len(text)), text)}, as text is not "
            "measured. To pair treated rows with controls, use `mahalo match`, which counts text."
        )
    if among:
        others = read([among], replace(reading, model_columns=data.table.columns, exclude=()))
    found = match_rows(
        data.whole(),
        others.whole() if among else None,
        k,
        max_distance,
        family=family,
        rank=rank,
        ddof=ddof,
        missing=missing,
    )
    data.save(found.gaussian, save)
    name = others.table.identifier if output.suffix.lower() != ".npy" else None
    identifiers = pl.concat([batch.others[name] for batch in others.table]) if name else None

    def job(batch: Batch) -> Result:
        rows, added = slice(batch.start, batch.start + len(batch.values)), {}
        for place in range(k):
            absent = np.flatnonzero(found.indices[rows, place] < 0)
            indices = pl.Series(found.indices[rows, place]).scatter(absent, None)
            added[f"neighbor_{place + 1}"] = indices
            if identifiers is not None:
                added[f"neighbor_{place + 1}_id"] = identifiers.gather(indices)
            added[f"distance_{place + 1}"] = pl.Series(found.distances[rows, place]).scatter(
                absent, None
            )
        return Result(added=added)

    write_rows(output, data.table, job)
    note(
        f"Wrote {output}. {found.matched:,} of {data.table.rows:,} rows have a neighbour, and "
        f"{found.distinct:,} different rows serve as one. Neighbours are numbered from 0."
    )
    if json:
        data.say_json(output=str(output), k=k, matched=found.matched, distinct=found.distinct)
