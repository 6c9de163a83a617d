"""`mahalo cluster`."""

from typing import Annotated, Literal

import polars as pl
from typer import Option

import mahalo
from mahalo.cli import flags
from mahalo.cli.data import check_targets, read
from mahalo.cli.terminal import note, progress, say, say_table
from mahalo.files.options import ReadOptions
from mahalo.files.source import Batch
from mahalo.files.write.table import Result, write_rows

_MOST_CENTRES_SHOWN, _MOST_COLUMNS_SHOWN = 8, 20


def cluster(
    files: flags.Files,
    reading: ReadOptions,
    output: flags.OptionalOutput = None,
    clusters: Annotated[
        int | None, Option(min=1, metavar="K", help="How many. Default: from the data.")
    ] = None,
    family: Annotated[
        Literal["auto", "low-rank", "full", "pooled", "diagonal", "spherical"],
        Option(help="Shape of the clusters. auto and low-rank allow for heavy tails."),
    ] = "auto",
    radius: Annotated[float | None, Option(help="Give every cluster this deviation.")] = None,
    starts: Annotated[
        int | None, Option(min=1, help="How many starts to try. Default: 3, or 10 for a shape.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="For the starts after the third.")] = 0,
    min_size: Annotated[
        int | None, Option(min=1, help="The fewest rows in a cluster. Default: 5 for auto.")
    ] = None,
    missing: flags.DropMissing = None,
    save: flags.Save = None,
    json: flags.Json = False,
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
