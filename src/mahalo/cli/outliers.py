"""`mahalo outliers`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from click import Choice, option

from mahalo.cli import flags
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.spelling import spelling_of
from mahalo.cli.terminal import note, say, say_table
from mahalo.display import cell
from mahalo.errors import DataError, quietly, worded
from mahalo.files.options import ReadOptions
from mahalo.files.source import Batch
from mahalo.files.times import Times
from mahalo.files.write.table import AddedColumns, Result, write_rows
from mahalo.rows.sources.view import selected
from mahalo.tasks.outliers import OutlierOptions, Outliers
from mahalo.tasks.outliers.ordered.episodes import headline, longest
from mahalo.tasks.outliers.ordered.hint import SERIAL
from mahalo.tasks.outliers.scan import Scan
from mahalo.tasks.outliers.verdicts import REASONS


@flags.command(weighted=True, categories="all")
@flags.output()
@option("--alpha", default=0.001, help="The share of clean rows that get flagged.")
@flags.switch("--classical", help="The textbook test, by the plain mean and covariance.")
@option(
    "--adapt/--no-adapt",
    default=True,
    help="Allow for skew, heavy tails and groups, or use the textbook robust test.",
)
@flags.switch("--novelty", help="These rows are clean; --save a model to judge new ones.")
@flags.ordered
@option(
    "--smoothing",
    default=1.0,
    help="With --ordered: a new row's weight in a moving average. 0.2 finds small shifts.",
)
@flags.by
@flags.switch("--fdr", help="Make alpha the share of false alarms among the flagged rows.")
@option(
    "--calibration",
    type=Choice(["gaussian", "held-out"]),
    metavar="held-out",
    help="held-out keeps to one Gaussian, and makes each p-value a rank.",
)
@flags.ddof
@flags.missing
@flags.contributions
@flags.top
@flags.save
@flags.json
def outliers(
    files: Sequence[Path],
    reading: ReadOptions,
    output: Path | None,
    alpha: float,
    classical: bool,
    adapt: bool,
    novelty: bool,
    ordered: bool,
    smoothing: float,
    by: str | None,
    fdr: bool,
    calibration: str | None,
    ddof: int,
    missing: str | None,
    contributions: bool,
    top: int,
    save: Path | None,
    json: bool,
) -> None:
    """Find the unusual rows, and the columns that make them so."""
    check_targets(files, output, save, json)
    check_contributions(contributions, output)
    options = OutlierOptions(
        alpha, not classical, adapt, novelty, fdr, calibration, ddof, missing, ordered, smoothing
    )
    if not options.takes_categories:
        options.refuse_categories(reading.categories or None)
        reading = replace(reading, takes_categories=None)
    data = read(files, reading.labelled_by(by), full=classical or ordered or not adapt)
    rows = data.rows()
    model = options.fit(rows, by is not None, data.label)
    if ordered:
        Times(data.table, model).check_order()
    data.save(model, save)
    scan = Scan(model, data, fitted=True, listed=top)
    scan_rows(scan, data, output, contributions)
    counts = {"ordered" if ordered else "classical": scan.tally.flagged}
    if any(test.robust for test in model._tests.values()):
        counts = {"robust": scan.tally.flagged}
    if "robust" in counts and not model._is_wide:
        # Where `--classical` would refuse these rows, it has no count to compare.
        with quietly(), suppress(DataError):
            numbers = rows.schema.numbers(rows.width)
            textbook = replace(options, robust=False).fit(selected(rows, numbers), by is not None)
            rival = Scan(textbook, (chunk.select(numbers) for chunk in data), True)
            for chunk in data:
                rival.add(chunk.select(numbers), explain=False)
            counts |= {"classical": rival.tally.flagged} if rival.tally.tested else {}
    say_findings(scan, data, output, json, counts)


def check_contributions(contributions: bool, output: Path | None) -> None:
    if contributions and output is None:
        raise DataError("--contributions adds columns to the output, so it needs -o OUT.")


def scan_rows(scan: Scan, data: Data, output: Path | None, contributions: bool = False) -> None:
    """Judge every row, and write each with its verdict if there is an output."""
    if output is None:
        for chunk in data:
            scan.add(chunk, explain=scan.listed > 0 or scan.model._ordered)
        return

    def judge(batch: Batch) -> Result:
        chunk, parts = data.chunk(batch), {}
        if contributions:
            names = (f"{name}_contribution" for name in data.table.columns)
            parts = dict(zip(names, scan.contributions(chunk).T, strict=True))
        return Result(added={**_added(scan.add(chunk), output), **parts})

    write_rows(output, data.table, judge)
    note(f"Wrote {output}.")


def _added(found: Outliers, output: Path) -> AddedColumns:
    untested = np.flatnonzero(np.isnan(found.p_value))
    # An array file holds no text, so there the driver and the reason are numbers.
    positions = found._verdicts["driver"]
    drivers = pl.Series(positions, dtype=pl.Int64).scatter(np.flatnonzero(positions < 0), None)
    as_text = output.suffix.lower() != ".npy"
    added: AddedColumns = {
        "distance": found.distance,
        "squared_distance": found.squared_distance,
        "df": pl.Series(found.df, nan_to_null=True).cast(pl.Int64),
        "p_value": found.p_value,
        "outlier": pl.Series(found.outlier).scatter(untested, None),
        "driver": pl.Series(found.model.columns).gather(drivers) if as_text else drivers,
        "observed": found.observed,
        "expected": found.expected,
    }
    if not found.model._is_wide:
        return added
    reasons = pl.Series(found._verdicts["reason"] * found.outlier)
    return {**added, "reason": pl.Series(REASONS).gather(reasons) if as_text else reasons}


def say_findings(
    scan: Scan, data: Data, output: Path | None, json: bool, counts: dict[str, int]
) -> None:
    """Print how many rows were flagged, the worst of them, and the method."""
    tally, threshold = scan.tally, scan.threshold
    rows, worst = scan.worst()
    places = data.table.locate(rows)
    fields, findings, names = worst._listing(), scan.findings(), data.table.columns
    further = [
        [{"column": names[j], "observed": value, "expected": usual} for j, value, usual in cells]
        for cells in scan.further_cells()
    ]
    listed = [(*place, *rest) for place, *rest in zip(places, *fields.values(), strict=True)]
    episodes, times = scan.episodes(), Times(data.table, scan.model)
    hint = worded(SERIAL, spelling_of(outliers)) * scan.looks_serial
    if json:
        keys = ("place", "identifier", *(name.replace("-", "_") for name in fields))
        used = sorted(
            {
                index
                for test in scan.model._tests.values()
                for index in (*test.used, *test.categories)
            }
        )
        data.say_json(
            columns=[data.table.columns[index] for index in used],
            tested=tally.tested,
            flagged=tally.flagged if tally.tested else None,
            flagged_by=counts if tally.tested else {},
            expected_by_chance=tally.tested * threshold,
            alpha=scan.model.alpha,
            threshold=threshold,
            worst=[
                {"row": row, **dict(zip(keys, line, strict=True)), "also": cells}
                for row, line, cells in zip(rows, listed, further, strict=True)
            ],
            findings=[each._json() for each in findings],
            caution=f"{scan.model._remarks(tally, findings, threshold, scan.fitted)} {hint}".strip()
            or None,
            **({"episodes": times.dated(episodes)} if scan.model._ordered else {}),
            methods=worst.methods,
        )
        return
    heading = scan.model._describe(tally, findings, threshold, scan.fitted)
    if flags.is_standard_output(output):
        note(f"{heading} {hint or headline(episodes, 0)}".strip())
        for finding in findings:
            note(f"- {finding}")
        return
    largest = longest(episodes, scan.listed)
    say(f"{heading} {hint or headline(episodes, len(largest))}".strip())
    for finding in findings:
        say(f"- {finding}")
    if len(counts) > 1:
        rival = counts["classical"]
        say(f"The classical test, which assumes one Gaussian, flags {rival:,}.")
    if largest:
        say()
        say_table(*times.tabulate(largest))
    elif listed:
        header = ("where", data.table.identifier, *fields, "also" if any(further) else None)
        listed = [(*line, _worded(cells)) for line, cells in zip(listed, further, strict=True)]
        shown = [index for index, name in enumerate(header) if name is not None]
        say()
        say_table([str(header[i]) for i in shown], ([line[i] for i in shown] for line in listed))
        if tally.flagged > len(listed):
            say(f"... and {tally.flagged - len(listed):,} more; see --top and -o.")
    say(f"\n{worst.methods}")


def _worded(cells: list[dict[str, object]]) -> str:
    """A row's further wrong cells, such as "s1 514 for 50.8"."""
    words = [
        f"{each['column']} {cell(each['observed'])} for {each['expected']:.4g}" for each in cells
    ]
    return "; ".join(words[:2] + [f"{len(words) - 2} more"] * (len(words) > 2))
