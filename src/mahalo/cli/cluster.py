"""`mahalo cluster`."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from click import Choice, IntRange, option

import mahalo
from mahalo.cli import flags
from mahalo.cli.data import check_targets, read
from mahalo.cli.terminal import note, progress, say, say_table
from mahalo.files.options import ReadOptions
from mahalo.files.source import Batch
from mahalo.files.write.table import Result, write_rows

_MOST_CENTRES_SHOWN, _MOST_COLUMNS_SHOWN = 8, 20


@flags.command(weighted=True)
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
    rows = data.rows()
    with progress.showing("Clustering") as report:
        found = mahalo.cluster(
            rows,
            clusters,
            family,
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
    centres = [gaussian.mean for gaussian in found.model.gaussians]
    if json:
        data.say_json(
            clusters=found.n_clusters,
            family=found.family,
            sizes=found.sizes.astype(int),
            wild=int(found.wild.sum()),
            means=centres,
            cost=found.cost,
            penalised_cost=found.penalised_cost,
        )
    elif not flags.is_standard_output(output):
        say(f"{found}\n")
        shown = centres[:_MOST_CENTRES_SHOWN]
        lines = zip(data.table.columns[:_MOST_COLUMNS_SHOWN], *shown, strict=False)
        say_table(["centre of cluster", *map(str, range(len(shown)))], lines)
