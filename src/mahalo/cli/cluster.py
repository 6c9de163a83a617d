"""`mahalo cluster`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from click import Choice, IntRange, option

import mahalo
from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.terminal import note, progress, say, say_table
from mahalo.files.options import ReadOptions
from mahalo.files.read.levels import codes_of
from mahalo.files.source import Batch
from mahalo.files.write.table import Result, write_rows
from mahalo.rows import Rows, Table, as_rows
from mahalo.rows.schema import Schema

_MOST_MEANS_SHOWN, _MOST_COLUMNS_SHOWN = 8, 20


@flags.command(weighted=True, categories="named")
@flags.output()
@option("--clusters", type=IntRange(1), metavar="K", help="How many. Default: from the data.")
@option(
    "--family",
    type=Choice(["auto", "low-rank", "full", "pooled", "diagonal", "spherical"]),
    default="auto",
    help="Shape of the clusters. auto and low-rank allow for heavy tails.",
)
@option("--radius", type=float, help="Give every cluster this deviation.")
@option("--starts", type=IntRange(1), help="How many starts to try. Default: 3, or 10 for a shape.")
@option("--seed", type=IntRange(0), default=0, help="For the starts after the third.")
@option("--min-size", type=IntRange(1), help="The fewest rows in a cluster. Default: 5 for auto.")
@flags.drop_missing
@flags.save
@flags.json
def cluster(
    files: Sequence[Path],
    reading: ReadOptions,
    output: Path | None,
    clusters: int | None,
    family: str,
    radius: float | None,
    starts: int | None,
    seed: int,
    min_size: int | None,
    missing: str | None,
    save: Path | None,
    json: bool,
) -> None:
    """Divide the rows into clusters, and choose how many."""
    check_targets(files, output, save, json)
    data = read(files, reading, full=family in ("full", "pooled"))
    with progress.showing("Clustering") as report:
        found = mahalo.cluster(
            _Described(data).rows() if data.table.other_levels else data.rows(),
            clusters,
            family,
            columns=range(data.width),
            categories=data.categories,
            radius=radius,
            starts=starts,
            seed=seed,
            min_size=min_size,
            missing=missing,
            progress=report,
        )
    data.save(found.model, save)

    def job(batch: Batch) -> Result:
        span, empty = slice(batch.start, batch.start + len(batch.values)), batch.empty_rows()
        added = {"cluster": found.labels[span], "wild": found.wild[span]}
        return Result(added={name: pl.Series(added[name]).scatter(empty, None) for name in added})

    if output:
        write_rows(output, data.table, job)
        note(f"Wrote {output}.")
    if json:
        data.say_json(
            clusters=found.n_clusters,
            family=found.family,
            sizes=found.sizes.astype(int),
            wild=int(found.wild.sum()),
            numbers=found.columns,
            means=found.means,
            findings=[finding._json() for finding in found.findings],
            cost=found.cost,
            penalised_cost=found.penalised_cost,
        )
    elif not flags.is_standard_output(output):
        say(str(found))
        if found.columns:
            shown = found.means[:_MOST_MEANS_SHOWN]
            lines = zip(found.columns[:_MOST_COLUMNS_SHOWN], *shown, strict=False)
            say("")
            say_table(["mean in cluster", *map(str, range(len(shown)))], lines)


@dataclass(frozen=True)
class _Described:
    """The chunks of the `data`, and after its columns the categories that were left out."""

    data: Data

    def __iter__(self) -> Iterator[Table]:
        table = self.data.table
        others = table.other_levels
        schema = Schema(table.schema.levels | dict(enumerate(others.values(), self.data.width)))
        for batch in table:
            codes = [codes_of(batch.others[name], others[name], table.options) for name in others]
            values = np.vstack([batch.values.T, *codes], dtype=batch.values.dtype).T
            names, weights = (*table.columns, *others), self.data.chunk(batch).weights
            yield Table(values, names, weights=weights, start=batch.start, schema=schema)

    def rows(self) -> Rows:
        return as_rows(list(self) if self.data.is_small else self)
