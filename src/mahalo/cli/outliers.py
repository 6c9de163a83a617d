"""`mahalo outliers`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import polars as pl
from typer import Option

from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.terminal import note, say, say_table
from mahalo.errors import DataError, quietly
from mahalo.files.options import ReadOptions
from mahalo.files.write.table import AddedColumns, Result, write_rows
from mahalo.methods.outliers import OutlierOptions, Outliers
from mahalo.methods.outliers.scan import Scan


def outliers(
    files: flags.Files,
    reading: ReadOptions,
    output: flags.OptionalOutput = None,
    alpha: Annotated[float, Option(help="The share of clean rows that get flagged.")] = 0.001,
    classical: Annotated[
        bool, Option("--classical", help="The textbook test, by the plain mean and covariance.")
    ] = False,
    adapt: Annotated[
        bool,
        Option(help="Allow for skew, heavy tails and groups, or use the textbook robust test."),
    ] = True,
    novelty: Annotated[
        bool, Option("--novelty", help="These rows are clean; --save a model to judge new ones.")
    ] = False,
    by: flags.By = None,
    fdr: Annotated[
        bool, Option("--fdr", help="Make alpha the share of false alarms among the flagged rows.")
    ] = False,
    calibration: Annotated[
        Literal["gaussian", "held-out"],
        Option(help="held-out keeps to one Gaussian, and makes each p-value a rank."),
    ] = "gaussian",
    ddof: flags.Ddof = 0,
    missing: flags.Missing = None,
    top: flags.Top = 10,
    save: flags.Save = None,
    json: flags.Json = False,
) -> None:
    """Find the unusual rows, and the columns that make them so."""
    check_targets(files, output, save, json)
    options = OutlierOptions(alpha, not classical, adapt, novelty, fdr, calibration, ddof, missing)
    data = read(files, reading.labelled_by(by), full=classical or not adapt)
    rows = data.rows()
    model = options.fit(rows, by is not None, data.label)
    data.save(model, save)
    scan = Scan(model, data, fitted=True, listed=top)
    scan_rows(scan, data, output)
    counts = {"classical": scan.tally.flagged}
    if any(test.robust for test in model._tests.values()):
        counts = {"robust": scan.tally.flagged}
        # Where `--classical` would refuse these rows, it has no count to compare.
        with quietly(), suppress(DataError):
            rival = Scan(replace(options, robust=False).fit(rows, by is not None), data, True)
            scan_rows(rival, data, None)
            counts |= {"classical": rival.tally.flagged} if rival.tally.tested else {}
    say_findings(scan, data, output, json, counts)


def scan_rows(scan: Scan, data: Data, output: Path | None) -> None:
    """Judge every row, and write each with its verdict if there is an output."""
    if output is None:
        for chunk in data:
            scan.add(chunk, explain=scan.listed > 0)
        return
    write_rows(
        output, data.table, lambda batch: Result(added=_added(scan.add(data.chunk(batch)), output))
    )
    note(f"Wrote {output}.")


def _added(found: Outliers, output: Path) -> AddedColumns:
    untested = np.flatnonzero(np.isnan(found.p_value))
    # An array file holds no text, so there the driver is the column's position.
    positions = found._verdicts["driver"]
    drivers = pl.Series(positions, dtype=pl.Int64).scatter(np.flatnonzero(positions < 0), None)
    if output.suffix.lower() != ".npy":
        drivers = pl.Series(found.model.columns).gather(drivers)
    return {
        "distance": found.distance,
        "squared_distance": found.squared_distance,
        "df": pl.Series(found.df, nan_to_null=True).cast(pl.Int64),
        "p_value": found.p_value,
        "outlier": pl.Series(found.outlier).scatter(untested, None),
        "driver": drivers,
    }


def say_findings(
    scan: Scan, data: Data, output: Path | None, json: bool, counts: dict[str, int]
) -> None:
    """Print how many rows were flagged, the worst of them, and the method."""
    tally, threshold = scan.tally, scan.threshold
    rows, worst = scan.worst()
    places = data.table.locate(rows)
    fields = (worst.distance, worst.p_value, worst.driver, worst.observed, worst.expected)
    listed = [(*place, *rest) for place, *rest in zip(places, *fields, strict=True)]
    if json:
        keys = ("place", "identifier", "distance", "p_value", "driver", "observed", "expected")
        used = sorted({index for test in scan.model._tests.values() for index in test.used})
        data.say_json(
            columns=[data.table.columns[index] for index in used],
            tested=tally.tested,
            flagged=tally.flagged if tally.tested else None,
            flagged_by=counts if tally.tested else {},
            expected_by_chance=tally.tested * threshold,
            alpha=scan.model.alpha,
            threshold=threshold,
            worst=[
                {"row": row, **dict(zip(keys, line, strict=True))}
                for row, line in zip(rows, listed, strict=True)
            ],
            caution=scan.model._remarks(tally, threshold, scan.fitted) or None,
            methods=worst.methods,
        )
        return
    if flags.is_standard_output(output):
        note(scan.model._describe(tally, threshold, scan.fitted))
        return
    say(scan.model._describe(tally, threshold, scan.fitted))
    if len(counts) > 1:
        rival = counts["classical"]
        say(f"The classical test, which assumes one Gaussian, flags {rival:,}.")
    if listed:
        header = (
            "where",
            data.table.identifier,
            "distance",
            "p-value",
            "driver",
            "observed",
            "expected",
        )
        shown = [index for index, name in enumerate(header) if name is not None]
        say()
        say_table([str(header[i]) for i in shown], ([line[i] for i in shown] for line in listed))
        if tally.flagged > len(listed):
            say(f"... and {tally.flagged - len(listed):,} more; see --top and -o.")
    say(f"\n{worst.methods}")
