"""`mahalo outliers`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from typer import Option

from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.terminal import note, say, say_table
from mahalo.errors import quietly
from mahalo.files.options import ReadOptions
from mahalo.files.write.table import AddedColumns, Result, write_rows
from mahalo.methods.outliers import Outliers, fit_outlier_model
from mahalo.methods.outliers.scan import Scan


def outliers(
    files: flags.Files,
    reading: ReadOptions,
    output: flags.OptionalOutput = None,
    alpha: Annotated[float, Option(help="The share of clean rows that get flagged.")] = 0.001,
    classical: Annotated[
        bool, Option("--classical", help="Use the plain mean and covariance, not a robust fit.")
    ] = False,
    by: flags.By = None,
    fdr: Annotated[
        bool, Option("--fdr", help="Make alpha the share of false alarms among the flagged rows.")
    ] = False,
    calibration: Annotated[
        Literal["gaussian", "held-out"],
        Option(help="held-out makes p-values of new rows hold for data that is not Gaussian."),
    ] = "gaussian",
    ddof: flags.Ddof = 0,
    missing: flags.Missing = None,
    top: flags.Top = 10,
    save: flags.Save = None,
    json: flags.Json = False,
) -> None:
    """Find the unusual rows, and the columns that make them so."""
    check_targets(files, output, save, json)
    data = read(files, reading.labelled_by(by), full=True)
    rows = data.rows()
    settings: dict[str, Any] = {"fdr": fdr, "calibration": calibration, "missing": missing}
    model = fit_outlier_model(
        rows, alpha, not classical, group_column=data.label, ddof=ddof, **settings
    )
    data.save(model, save)
    scan = Scan(model, data, fitted=True, listed=top)
    scan_rows(scan, data, output)
    counts = {"classical": scan.tally.flagged}
    if any(test.robust for test in model._tests.values()):
        with quietly():
            plain = fit_outlier_model(rows, alpha, False, **{**settings, "missing": "drop"})
            rival = Scan(plain, data, fitted=True, off_support="ignore")
            scan_rows(rival, data, None)
        counts = {"robust": scan.tally.flagged, "classical": rival.tally.flagged}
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
            caution=tally.caution(threshold, scan.fitted) or None,
            methods=worst.methods,
        )
        return
    if flags.is_standard_output(output):
        note(tally.describe(threshold, scan.fitted))
        return
    say(tally.describe(threshold, scan.fitted))
    if len(counts) > 1:
        say(f"That is by the robust fit. The classical fit flags {counts['classical']:,}.")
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
