"""The model of a table's cells, and what checking and filling with it return."""

import functools
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from mahalo import checks
from mahalo.display import Printable, Summary, counted
from mahalo.errors import DataError, name_columns, quietly, warn
from mahalo.fitting.cells import CellFit
from mahalo.fitting.cells.columns import Arrangement
from mahalo.model.findings import Finding
from mahalo.persistence import saved_as
from mahalo.rows import Rows, Table, threads
from mahalo.rows.arrays import Array, Floats
from mahalo.rows.sources.categories import with_further_levels
from mahalo.rows.sources.replacing import Replacements, rewritten
from mahalo.rows.types import Data, Native, Seed
from mahalo.sketch import Sketch
from mahalo.sketch.profile import MOST_UNEXPLAINED
from mahalo.tasks.cells import judging
from mahalo.tasks.cells.filling import Filler
from mahalo.tasks.cells.fitted import FittedCells
from mahalo.tasks.cells.judge import Judge
from mahalo.tasks.cells.log import Cell, CellLog
from mahalo.tasks.cells.repeated import corrections
from mahalo.tasks.outliers import OutlierModel, OutlierOptions

_MOST_COLUMNS = 300
# More rows or cells than these improve the fit by little.
_SAMPLE_ROWS, _SAMPLE_CELLS = 4000, 1 << 20
_LISTED = 10


@saved_as(
    "cell model",
    columns="tuple[str, d] | None",
    schema="schema[d]",
    profile="profile[d]",
    usual="float_or_nan[d]",
    counts="float[_]",
    used="tuple[index[d][_], g]",
    faults="tuple[faults, g]",
    outliers="outlier_model | None",
    checks="bool",
)
class CellModel(FittedCells, Printable):
    """The law of each cell given its row's other cells, as `check` or `impute` fitted it.

    Attributes
    ----------
    columns : tuple of str, or None
    """

    def check(self, X: Data) -> "Check":
        """Judge the cells of rows that took no part in the fit.

        Parameters
        ----------
        X : rows with the model's columns

        Returns
        -------
        Check
        """
        schema = with_further_levels(X, self.columns, self._width, self._schema)
        return Check(self, X, Judge(self._with_levels(schema)))

    def impute(self, X: Data) -> "Imputation":
        """Fill the missing cells of other rows.

        Parameters
        ----------
        X : rows with the model's columns

        Returns
        -------
        Imputation
            Its draws carry no uncertainty of the model's own.
        """
        return Imputation(self, X, Filler(self))

    def _summary(self) -> Summary:
        return Summary(f"Cell model of {counted(self._width, 'column')}, from Student mixtures")


class Check(Printable):
    """The verdict on each cell. Arrays have shape (n, d), and are lazy for a Dask input.

    Attributes
    ----------
    columns : tuple
        The names, or else the positions, of the d columns that were checked.
    probability : array
        That the cell is wrong. It is 0 for a missing cell.
    wrong : array of bool
        Whether that is over 0.25, so that the cell is worth a look.
    repaired : a table of the input's kind
        With the suggested value in each cell whose probability is over 0.5.
    model : CellModel
    """

    def __init__(self, model: CellModel, X: Data, judge: Judge) -> None:
        self.model, self.columns, self._judge, self._data = model, model._names, judge, X
        rows = judge.model._rows(X)
        self._records: Array = rows.map(judge, None, judging.record(rows.width))
        self._is_whole = isinstance(rows, Table)
        self.probability: Array = self._records["probability"]
        self.wrong: Array = self.probability > judging.WRONG
        if self._is_whole:  # The caller may change the table later.
            self.repaired = rewritten(X, lambda _: judge.replacements(self._records))

    @cached_property
    def repaired(self) -> Native:
        """The table with the suggested value in each cell that is likelier wrong than right."""
        return rewritten(self._data, self._judge.of_chunk)

    @property
    def suggested(self) -> Native:
        """The table with every checked cell replaced by what it would be if it were wrong."""
        return rewritten(self._data, self._suggestions)

    @property
    def findings(self) -> list[Finding]:
        """Those of `outliers`, and any misspelt levels, new levels and duplicate rows."""
        return self._log(0).findings()

    def worst(self, count: int = _LISTED) -> list[Cell]:
        """List the cells that are likeliest to be wrong.

        Of an error that repeats, all but two cells come last, as its finding speaks for them.

        Parameters
        ----------
        count : int
            How many, at most.

        Returns
        -------
        list of named tuples
            Each has a `row`, `column`, `value`, `suggestion`, `probability` and `reason`.
        """
        return self._log(checks.whole_number(count, "count", 0)).worst

    def _suggestions(self, chunk: Native) -> Replacements:
        new = (
            self._judge.replacements(self._records)
            if self._is_whole
            else self._judge.of_chunk(chunk)
        )
        return new._replace(chosen=~np.isnan(new.values))

    def _log(self, listed: int) -> CellLog:
        whole = isinstance(self._records, np.ndarray)
        log = CellLog(self._judge.model, listed, keeps_rows=whole)
        for part in [self._records] if whole else self._records.blocks:
            log.add(np.asarray(part))
        return log

    def _summary(self) -> Summary:
        if not isinstance(self._records, np.ndarray):
            return Summary("Check of cells, not yet computed")
        log = self._log(_LISTED)
        cells = [cell._shown() for cell in log.worst]
        return Summary(log.headline(), Cell._fields, cells, findings=log.findings()[:_LISTED])


class Imputation(Printable):
    """A table's missing cells, filled. Each table is of the input's kind, and lazy for Dask.

    Attributes
    ----------
    filled : table
        With its expected value in each missing number, within the observed range, and its
        likeliest level in each missing category. All other cells are as they were.
    model : CellModel
    """

    def __init__(self, model: CellModel, X: Data, filler: Filler) -> None:
        self.model, self._data, self._filler = model, X, filler
        self.filled: Native = self._table(filler.expected)

    def interval(self, level: float = 0.9) -> tuple[Native, Native]:
        """Give the central interval of each missing number.

        Parameters
        ----------
        level : float
            The share of the true values that it should hold.

        Returns
        -------
        low, high : tables
            Like `filled`, with an end of its interval in each missing number.
        """
        tail = (1 - checks.fraction(level, "level", ends=False)) / 2
        low, high = (functools.partial(self._filler.quantiles, at) for at in (tail, 1 - tail))
        return self._table(low), self._table(high)

    def draw(self, rng: Seed = None) -> Native:
        """Complete the table at random, for multiple imputation.

        Each draw is from a model that is fitted anew to reweighted rows. So draws vary as much as
        Rubin's rules need, if whether a cell is missing depends only on observed cells.

        Parameters
        ----------
        rng : int or numpy.random.Generator, optional

        Returns
        -------
        table
        """
        return self._table(self._filler.drawer(np.random.default_rng(rng)))

    def _table(self, fill: Callable[[Table], Replacements]) -> Native:
        return rewritten(self._data, functools.partial(_of_chunk, self.model, fill))

    def _summary(self) -> Summary:
        closing = "See .filled, .interval(level) and .draw(rng)."
        return Summary(f"Imputation of {counted(self.model._width, 'column')}", closing=closing)


def _of_chunk(
    model: CellModel, fill: Callable[[Table], Replacements], chunk: Native
) -> Replacements:
    new: Replacements = model._rows(chunk).reduce(fill, lambda first, _: first)
    return new


def fit_model(rows: Rows, check: bool) -> tuple[CellModel, list[CellFit]]:
    """To `check` the rows, all sampled ones are judged, and errors that repeat are undone first."""
    if rows.width > _MOST_COLUMNS:
        raise DataError(
            f"Cells are checked and filled in up to {_MOST_COLUMNS} columns, and the data has "
            f"{rows.width:,}. Choose the columns that belong together."
        )
    sketch = Sketch.of(rows, min(_SAMPLE_ROWS, _SAMPLE_CELLS // rows.width))
    if not len(sketch):
        raise DataError("The data has no cells with a value.")
    if empty := np.flatnonzero(np.isnan(sketch.values).all(axis=0)).tolist():
        warn(f"Passed over {name_columns(empty, rows.columns)}, with no values to learn from.")
    # Wild values in bulk are errors or a population, and only the search for errors can tell which.
    in_bulk = (sketch.weights @ sketch.profile.wild(sketch.values)).max() / sketch.weights.sum()
    outliers = _outlier_model(rows) if check or in_bulk > MOST_UNEXPLAINED else None
    spoilt = outliers and any(each.kind != "population" for each in outliers._findings[None])
    sample = sketch.table(rows.columns).with_weights(None)
    found = corrections(outliers if spoilt else None, sample, fitted=True)
    counts = [
        _level_counts(sketch, column, len(rows.schema.levels[column]))
        for column in rows.schema.categories
    ]
    usual = _modes(sketch)
    parts = (rows.columns, rows.schema, sketch.profile, usual, np.concatenate([[], *counts]))
    outliers = outliers if check else None
    model = CellModel(*parts, (), (), outliers, check)
    values = model._respelt(found.values)
    if model._intended or found.probabilities.any():
        sketch = replace(sketch, values=values)
    with np.errstate(all="ignore"), threads.single_threaded_blas():
        samples = Arrangement.of(sketch).groups()
        fits = [CellFit.of(each, check, streamed=sketch.coverage < 1) for each in samples]
    used = {column for each in samples for column in each.columns.tolist()}
    categories = zip(rows.schema.categories.tolist(), counts, strict=True)
    if many := [j for j, own in categories if j not in used and 2 * own.max(initial=0) < own.sum()]:
        warn(f"Passed over {name_columns(many, rows.columns)}, with too many levels.")
        usual[many] = np.nan
    faults = tuple(
        replace(fit.faults, committee=fit.faults.committee.without_folds()) for fit in fits
    )
    return CellModel(*parts, tuple(each.columns for each in samples), faults, outliers, check), fits


def _outlier_model(rows: Rows) -> OutlierModel | None:
    """That of `outliers`, unless it refuses the table, as it does one without numbers."""
    try:
        with quietly():
            return OutlierOptions().fit(rows)
    except DataError:
        return None


def _level_counts(sketch: Sketch, column: int, levels: int) -> Floats:
    known = sketch.values[:, column] < levels
    codes = sketch.values[known, column].astype(np.intp)
    return np.asarray(np.bincount(codes, sketch.weights[known], levels), float)


def _modes(sketch: Sketch) -> Floats:
    modes = sketch.profile.quantiles[50].copy()
    for column, levels in sketch.schema.levels.items():
        modes[column] = _level_counts(sketch, column, len(levels)).argmax()
    return np.where(np.isnan(sketch.values).all(axis=0), np.nan, modes)
