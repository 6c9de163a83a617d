"""`mahalo apply`."""

import functools
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click
import numpy as np
from click import Choice, option

from mahalo import Gaussian, Mixture
from mahalo.checks import fraction
from mahalo.cli import flags
from mahalo.cli.check import check_cells, check_log, log_flag
from mahalo.cli.classify import write_predictions
from mahalo.cli.data import Data, check_targets, read
from mahalo.cli.impute import fill_cells
from mahalo.cli.outliers import check_contributions, say_findings, scan_rows
from mahalo.cli.rescale import write_coordinates
from mahalo.cli.terminal import note
from mahalo.errors import DataError, name_columns
from mahalo.files import saved
from mahalo.files.options import NO_CODES, ReadOptions
from mahalo.files.read.table import open_table
from mahalo.files.source import Batch
from mahalo.files.times import Times
from mahalo.files.write.table import refuse_writing_over
from mahalo.model.findings import Finding
from mahalo.model.scoring import OFF_SUPPORT
from mahalo.rows import Table, add
from mahalo.rows.sampling import Sample
from mahalo.rows.schema import NUMBERS, Schema
from mahalo.tasks.cells.filling import Filler
from mahalo.tasks.cells.judge import Judge
from mahalo.tasks.cells.model import CellModel
from mahalo.tasks.difference.batch import Usual, batch_findings, usual_of
from mahalo.tasks.outliers import OutlierModel
from mahalo.tasks.outliers.scan import Scan

_WATCHED_CELLS, _MOST_NOTES = 1 << 18, 8


@dataclass(frozen=True)
class WatchedData(Data):
    """Keeps a sample of the rows as a job reads them, to compare with those that were fitted."""

    usual: Callable[[Sample], Usual] | None = None
    _samples: list[Sample] = field(default_factory=list)

    def chunk(self, batch: Batch, *, named: bool = True) -> Table:
        table = super().chunk(batch, named=named)
        if batch.start == sum(sample.total for sample in self._samples):
            drawn = Sample.draw(table, max(_WATCHED_CELLS // self.width, 200))
            self._samples[:] = [functools.reduce(add, [*self._samples, drawn])]
        return table

    @functools.cached_property
    def changes(self) -> list[Finding]:
        if self.usual is None or not self.table.rows:
            return []
        if sum(sample.total for sample in self._samples) < self.table.rows:
            deque(self, maxlen=0)
        sample = self._samples[0]
        # An empty row has been noted already, and says nothing of any column.
        sample = sample.take(np.flatnonzero(~np.isnan(sample.values).all(axis=1)))
        return list(batch_findings(self.usual(sample), sample, self.table.columns))

    def say_json(self, **result: object) -> None:
        super().say_json(**result, changes=[finding._json() for finding in self.changes])

    def say_changes(self) -> None:
        if self.changes:
            note("Note: This batch is unlike the rows that the model was fitted to.")
            for finding in self.changes[:_MOST_NOTES]:
                note(f"  {finding}")
            rest = len(self.changes) - _MOST_NOTES
            more = f"There are {rest:,} more changes. " * (rest > 0)
            note(f"{more}For a full test: mahalo difference OLD NEW.")


@dataclass(frozen=True)
class ApplyOptions:
    """What `apply` was asked to do, whatever the kind of model."""

    files: Sequence[Path]
    reading: ReadOptions
    output: Path | None
    inverse: bool
    by: str | None
    alpha: float | None
    top: int
    off_support: str
    reject: float | None
    json: bool
    contributions: bool
    log: Path | None
    usual: Callable[[Sample], Usual] | None
    opened: list[WatchedData] = field(default_factory=list)

    def target(self) -> Path:
        if self.output is None:
            raise DataError("This model writes rows, so it needs -o OUT, or -o - to print them.")
        return self.output

    def read(
        self,
        columns: Sequence[str] | None,
        width: int,
        label: str | None = None,
        schema: Schema = NUMBERS,
    ) -> Data:
        """Read the model's columns: by name, or by position where either side has no names."""
        reading = replace(self.reading, model_columns=tuple(columns or ()), model_schema=schema)
        data = read(self.files, reading.labelled_by(label))
        if data.width != width:
            raise DataError(
                f"The model takes {width:,} columns, but {data.table.sources[0].name} gives "
                f"{data.width:,}: {name_columns(range(data.width), data.table.columns)}. Name "
                "the right ones, in the model's order, with --columns."
            )
        self.opened.append(WatchedData(data.table, usual=self.usual))
        return self.opened[-1]


def _apply_gaussian(gaussian: Gaussian, options: ApplyOptions) -> None:
    if options.inverse:
        data = options.read(gaussian._coordinates.names, gaussian.n_components)
    else:
        data = options.read(gaussian.columns, len(gaussian.mean))
    write_coordinates(gaussian, data, options.target(), inverse=options.inverse, json=options.json)


def _apply_mixture(mixture: Mixture, options: ApplyOptions) -> None:
    data = options.read(mixture.columns, mixture._width, schema=mixture._schema)
    write_predictions(mixture, data, options.target(), options.reject)
    if options.json:
        data.say_json(output=str(options.output), labels=mixture.labels)


def _apply_outlier_model(model: OutlierModel, options: ApplyOptions) -> None:
    by = options.by or model._group_column
    if model._grouped != bool(by):
        raise DataError(
            "This model judges rows within groups. Name their column with --by."
            if model._grouped
            else "This model was fitted without groups, so --by has none to use."
        )
    data = options.read(model.columns, model._width, by, model._schema)
    alpha = model.alpha if options.alpha is None else fraction(options.alpha, "alpha", ends=False)
    # Files give labels as text, whatever their type was in the fit.
    tests = {label if label is None else str(label): test for label, test in model._tests.items()}
    model = OutlierModel(
        tests, data.table.columns, data.width, alpha, model._fdr, by, model._schema
    )
    if model._ordered:
        Times(data.table, model).check_order()
    scan = Scan(model, data, fitted=False, listed=options.top, off_support=options.off_support)
    scan_rows(scan, data, options.output, options.contributions)
    say_findings(scan, data, options.output, options.json, {})


def _apply_cell_model(model: CellModel, options: ApplyOptions) -> None:
    if options.output:
        refuse_writing_over(options.output, options.files)
    if not model._checks:
        if options.log:
            raise DataError("--log lists repairs, but this model was saved by `mahalo impute`.")
        data = options.read(model.columns, model._width, None, model._schema)
        fill_cells(Filler(model), data, [options.target()], options.json)
        return
    data = options.read(model.columns, model._width, None, model._schema)
    sizes = {column: len(levels) for column, levels in model._schema.levels.items()}
    if new := [j for j in sizes if any((b.values[:, j] == sizes[j]).any() for b in data.table)]:
        # All new levels have one code so far. To tell a misspelt one takes their text.
        names = tuple(data.table.columns[column] for column in new)
        reading = replace(options.reading, columns=names, categories=names, takes_categories="all")
        with suppress(DataError):
            found = open_table(options.files, replace(reading, exclude=()))
            levels = {
                new[names.index(found.columns[j])]: own for j, own in found.schema.levels.items()
            }
            model = model._with_levels(model._schema.extended(levels))
            reading = replace(data.table.options, model_schema=model._schema)
            data = Data(open_table(options.files, reading))
    check_cells(Judge(model), data, options.output, options.log, options.top, options.json)


# Each kind of model, with the flags that only it takes.
_APPLIERS: dict[type, tuple[Callable[[Any, ApplyOptions], None], tuple[str, ...]]] = {
    Gaussian: (_apply_gaussian, ("inverse",)),
    Mixture: (_apply_mixture, ("reject",)),
    OutlierModel: (_apply_outlier_model, ("by", "alpha", "contributions")),
    CellModel: (_apply_cell_model, ("log",)),
}


@flags.command()
@click.argument("model", type=flags.PATH)
@flags.output()
@flags.switch("--inverse", help="Undo a rescaling.")
@flags.by
@option("--alpha", type=float, help="Flag at this level, not the model's.")
@flags.contributions
@log_flag
@flags.top
@option(
    "--off-support",
    type=Choice(OFF_SUPPORT),
    default="infinity",
    help="How to judge a row that breaks a relation which held in the fitted rows.",
)
@option("--reject", type=float, metavar="P", help="Give no class where p is below this in all.")
@flags.json
def apply(
    files: Sequence[Path],
    reading: ReadOptions,
    model: Path,
    output: Path | None,
    inverse: bool,
    by: str | None,
    alpha: float | None,
    contributions: bool,
    log: Path | None,
    top: int,
    off_support: str,
    reject: float | None,
    json: bool,
) -> None:
    """Repeat, on other rows, the job of a MODEL that --save wrote."""
    check_targets(files, output, model if model.is_file() else None, json)
    check_contributions(contributions, output)
    check_log(log, files, output, model)
    fitted, settings = saved.read(model)
    # The model's codes for missing mean nothing among coordinates.
    reading = reading.with_saved({**settings, "na": [NO_CODES]} if inverse else settings)
    asked = (output, inverse, by, alpha, top, off_support, reject, json, contributions, log)
    options = ApplyOptions(
        files, reading, *asked, None if inverse else functools.partial(usual_of, fitted)
    )
    if type(fitted) not in _APPLIERS:
        kind = type(fitted).__name__
        raise DataError(f"The {kind} in {model} takes no table. Open it with mahalo.load.")
    job, own = _APPLIERS[type(fitted)]
    for name in {name for _, names in _APPLIERS.values() for name in names} - set(own):
        if (given := getattr(options, name)) is not None and given is not False:
            raise DataError(f"--{name} does not apply to the {type(fitted).__name__} in {model}.")
    job(fitted, options)
    for data in options.opened:
        data.say_changes()
