"""The one reader: any files in, checked batches of measurements out."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns
from mahalo.files.layout import columns
from mahalo.files.layout.codes import CodeFinder
from mahalo.files.layout.problems import ProblemList
from mahalo.files.layout.totals import TotalsFinder
from mahalo.files.options import ReadOptions
from mahalo.files.read.frames import FrameSource, LateDecimalMark
from mahalo.files.read.levels import LevelFinder, codes_of
from mahalo.files.read.opening import open_source
from mahalo.files.source import Batch, Measurements, Source, reading
from mahalo.rows.schema import NUMBERS, Levels, Schema
from mahalo.rows.sources.categories import MOST_LEVELS, usable_levels

CACHE_BYTES = 256 * 2**20
MEMORY_BYTES = 2 * 2**30


def open_table(
    paths: Sequence[str | os.PathLike[str]],
    options: ReadOptions | None = None,
    *,
    check_width: Callable[[int], object] = lambda width: None,
    progress: Callable[[float], object] = lambda share: None,
) -> "InputTable":
    """Open files with the same columns as one table, and check every row.

    `check_width` gets the number of measurement columns before the rows are read, and may refuse
    it. `progress` gets the share done of each pass over the rows.
    """
    options = options or ReadOptions()
    table = InputTable([Path(path) for path in paths], options, progress)
    check_width(len(table.columns))
    while True:
        with suppress(LateDecimalMark):
            if table.survey():
                return table


class InputTable:
    """Files that can be read in batches any number of times. Small ones are parsed only once."""

    def __init__(
        self, paths: list[Path], options: ReadOptions, progress: Callable[[float], object]
    ) -> None:
        self.paths, self.options, self._progress = paths, options, progress
        self.sources = [open_source(path, options) for path in paths]
        first = self.sources[0]
        for source in self.sources:
            _check_same_columns(first, source)
            if isinstance(source, FrameSource):
                source.find_units()
        if options.patch and options.model_columns is None and not first.holds_measurements_only:
            raise DataError(f"--patch is for images, and {first.name} is not one.")
        self.names = list(first.names)
        """Every column, in the file's order."""
        self.labels = tuple(columns.split_names(options.labels, first))
        measured, self.left_out, self.identifier, used = columns.choose_columns(first)
        self._asked = [name for name in used if name not in measured]
        """The columns that the user or a model names as categories."""
        is_chosen = bool(options.columns or options.model_columns or options.model_schema)
        self._order = used if is_chosen else None
        self.schema = NUMBERS
        """Which of `columns` are categories, and their levels. A batch holds their codes."""
        self.other_levels: dict[str, Levels] = {}
        """Where a job takes only the named categories, the levels of the others."""
        self.rows = 0
        self.notes: list[str] = []
        self.dtype: np.dtype[np.floating] = np.dtype(np.float32)
        self._cache: list[Batch] | None = None
        self._measure(measured)
        for name in measured:
            if len({source.units[name] for source in self.sources if name in source.units}) > 1:
                raise DataError(f"The files give column {name!r} in different units.")

    @property
    def label(self) -> str | None:
        """The columns that together give each row's label, as a flag would name them."""
        return ",".join(self.labels) or None

    def _measure(self, measured: tuple[str, ...]) -> None:
        first = self.sources[0]
        self.measured = measured
        """The file's columns that hold the measurements."""
        self.columns = tuple(entry for name in measured for entry in first.entries(name))
        """The name of each measurement, and of each category. A column of vectors holds many."""
        self._codes: list[tuple[int | slice, float]] = []
        for name, code in self.options.numeric_codes:
            if name is None:
                self._codes.append((slice(None), code))
            # A model may remember the code of a column that it does not use.
            elif self.options.model_columns is None or name in first.names:
                (name,) = columns.find_columns([name], first)
                self._codes += [(self.columns.index(name), code)] if name in self.columns else []
        for source in self.sources:
            if isinstance(source, FrameSource):
                source.settle_decimal(measured)

    def __iter__(self) -> Iterator[Batch]:
        if self._cache is None:
            rows = 0
            for batch in self._read():
                rows += len(batch.values)
                yield self._with_codes(batch)
            if rows != self.rows or any(source.bad_cells for source in self.sources):
                raise DataError("The input changed while it was read. Run again on a copy of it.")
            return
        for batch in self._cache:
            yield batch
            self._progress((batch.start + len(batch.values)) / self.rows)

    def originals(self) -> Generator[pl.DataFrame, None, None]:
        """For each batch, all of its cells as the file has them."""
        for source in self.sources:
            with reading(source.name):
                yield from source.originals()

    def in_memory(self) -> tuple[Measurements, pl.DataFrame]:
        """All measurements and all other columns, for a job that cannot stream."""
        size = 8 * self.rows * len(self.columns)
        if size > MEMORY_BYTES:
            raise DataError(
                f"This job needs all {self.rows:,} rows in memory, and they take "
                f"{size / 2**30:.1f} GiB, over the limit of {MEMORY_BYTES / 2**30:g} GiB. "
                "Fit on a sample of the rows with --save, then use `mahalo apply` on all of them."
            )
        values, others = np.empty((self.rows, len(self.columns)), self.dtype), []
        for batch in self:
            values[batch.start : batch.start + len(batch.values)] = batch.values
            others.append(batch.others)
        return values, pl.concat(others, how="diagonal_relaxed")

    def locate(self, rows: Sequence[int], by: str | None = None) -> list[tuple[str, str | None]]:
        """Each row's place ("a.csv, line 7"), and its cell in `by` or else its identifier."""
        by = by or self.identifier
        found = {}
        for batch in self:
            here = [row for row in rows if 0 <= row - batch.start < len(batch.values)]
            names = batch.text(by) if here and by else None
            for row in here:
                at = row - batch.start
                found[row] = (batch.where(at), None if names is None else names[at])
        return [found[row] for row in rows]

    def _read(self) -> Iterator[Batch]:
        start = 0
        for position, source in enumerate(self.sources):
            with reading(source.name):
                for batch in source.batches(self.measured):
                    for where, code in self._codes:
                        values = batch.values[:, where]
                        values[values == code] = np.nan
                    yield replace(batch, start=start)
                    start += len(batch.values)
                    self._progress((position + batch.progress) / len(self.sources))

    def survey(self) -> bool:
        """Check every row. Return False if that changed the measurements, to be checked in turn."""
        first, options = self.sources[0], self.options
        undecided = [n for n, why in self.left_out.items() if why in (columns.TEXT, columns.EMPTY)]
        counts = np.zeros((2, len(undecided)), dtype=int)
        possible, others = self._possible_categories(), self._unnamed_categories()
        checks, finder = _Checks(self), LevelFinder([*possible, *others], options)
        cache, size, self.rows, self.dtype = [], 0, 0, np.dtype(np.float32)
        for batch in self._read():
            checks.add(batch)
            finder.add(batch.others)
            counts += columns.count_cells([batch.others[name] for name in undecided], options.codes)
            self.rows += len(batch.values)
            self.dtype = np.result_type(self.dtype, batch.values.dtype)
            size += batch.values.nbytes + batch.lines.nbytes + int(batch.others.estimated_size())
            cache.append(batch)
            if size > CACHE_BYTES:
                cache.clear()
        for name, filled, numeric in zip(
            undecided, counts[0], columns.mostly_numeric(counts), strict=True
        ):
            self.left_out[name] = columns.TEXT if filled else columns.EMPTY
            if numeric:
                del self.left_out[name]
        if self.rows and self._order is None:
            self._leave_out_unusable(checks.observed)
            measured = tuple(name for name in self.names if name not in self.left_out)
            if measured != self.measured:
                self._measure(measured)
                return False
        notes = checks.finish()
        if not self.rows:
            raise DataError(f"{first.name} has no rows of data.")
        self.notes = [
            *(
                f"{s.name}: skipped {' and '.join(sorted(s.skipped))}."
                for s in self.sources
                if s.skipped
            ),
            *(note for source in self.sources for note in source.notes),
            *notes,
        ]
        self._add_categories(finder)
        found = {name: usable_levels(finder.counts.get(name), False) for name in others}
        self.other_levels = {name: levels for name, levels in found.items() if levels}
        if not (self.columns or options.text_suffices):
            raise DataError(
                f"{first.name} has no numeric column. Left out: {self.explain_left_out()}. Check "
                "--separator, --decimal and --skip, or name the measurements with --columns."
                + "".join(f" {note}" for note in self.notes)
            )
        size += self.rows * self.dtype.itemsize * len(self.schema.levels)
        if size <= CACHE_BYTES:
            for index, batch in enumerate(cache):
                cache[index] = self._with_codes(batch)
            self._cache = cache
        # Trailing separators leave columns without a name or a value.
        for name in first.unnamed:
            if self.left_out.get(name) == columns.EMPTY and first.style.header:
                del self.left_out[name]
                self.names.remove(name)
        return True

    def _possible_categories(self) -> list[str]:
        """The columns that become categories unless they have too many levels."""
        options, first = self.options, self.sources[0]
        if options.model_schema:
            return []
        has_vectors = any(name in first.vectors for name in self.measured)
        if options.takes_categories != "all" or self._order is not None or has_vectors:
            return self._asked
        kinds = (*columns.CAN_BE_CATEGORIES, columns.EMPTY)
        return [name for name, reason in self.left_out.items() if reason.startswith(kinds)]

    def _unnamed_categories(self) -> list[str]:
        if self.options.takes_categories != "named" or self.options.model_schema:
            return []
        reasons = columns.judge_columns(self.sources[0])
        unused = (name for name in self.left_out if name not in self._asked)
        return [n for n in unused if reasons.get(n, "").startswith(columns.CAN_BE_CATEGORIES)]

    def _add_categories(self, finder: LevelFinder) -> None:
        """Put the categories among the columns, with a model's levels or else with their own."""
        given = self.options.model_schema.levels
        levels = dict(zip(self._asked, map(given.__getitem__, sorted(given)), strict=False))
        for name in self._possible_categories():
            if found := usable_levels(finder.counts.get(name), name in self._asked):
                levels[name] = found
            elif name not in finder.counts and self.left_out[name] != columns.TEXT:
                self.left_out[name] += f", with over {MOST_LEVELS} levels"
        if not levels:
            return
        used = {*self.measured, *levels}
        order = (name for name in self._order or self.names if name in used)
        self.columns = tuple(entry for name in order for entry in self.sources[0].entries(name))
        self.schema = Schema({at: levels[n] for at, n in enumerate(self.columns) if n in levels})
        self.left_out = {name: why for name, why in self.left_out.items() if name not in levels}
        self.dtype = self.dtype if self.measured else np.dtype(np.float64)

    def _with_codes(self, batch: Batch) -> Batch:
        if not self.schema:
            return batch
        values = np.empty((len(self.columns), len(batch.values)), self.dtype)
        values[self.schema.numbers(len(self.columns))] = batch.values.T
        for at, levels in self.schema.levels.items():
            values[at] = codes_of(batch.others[self.columns[at]], levels, self.options)
        return replace(batch, values=values.T)

    def _leave_out_unusable(self, observed: NDArray[np.bool_]) -> None:
        """Give up the columns that all the rows show to be empty, or to hold categories."""
        for index in np.flatnonzero(~observed):
            name = self.columns[index]
            if name in self.measured and not any(name in s.bad_cells for s in self.sources):
                self.left_out[name] = columns.NO_VALUES
        for source in self.sources:
            for name, bad in source.bad_cells.items():
                if columns.is_categories(name, source):
                    self.left_out[name] = f"{columns.CATEGORIES} such as {bad.spellings[0][:20]!r}"

    def explain_left_out(self) -> str:
        """The columns that stay out of the fit, grouped by the reason."""
        groups: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            groups.setdefault(reason, []).append(name)
        return "; ".join(
            f"{name_columns(range(len(names)), names)} ({reason})"
            for reason, names in groups.items()
        )


class _Checks:
    """One pass of looking for what must not be fitted: bad cells, infinities, codes and totals."""

    def __init__(self, table: InputTable) -> None:
        self._table = table
        self._infinite: dict[int, tuple[str, float]] = {}
        self._codes = CodeFinder(table.columns)
        self._totals: dict[Source, TotalsFinder] = {
            source: TotalsFinder(table.columns)
            for source in table.sources
            if isinstance(source, FrameSource) and not table.options.keep_totals
        }
        self.observed = np.zeros(len(table.columns), dtype=bool)
        """Which measurements have a value in some row."""
        for source in table.sources:
            source.bad_cells.clear()

    def add(self, batch: Batch) -> None:
        low, high = np.fmin.reduce(batch.values), np.fmax.reduce(batch.values)
        self.observed |= ~np.isnan(low)
        for index in np.flatnonzero(np.isinf(low) | np.isinf(high)).tolist():
            column = batch.values[:, index]
            rows = np.flatnonzero(np.isinf(column))
            self._infinite.setdefault(index, (batch.where(rows[0]), column[rows[0]]))
            column[rows] = np.nan
            low[index], high[index] = np.fmin.reduce(column), np.fmax.reduce(column)
        if self._table.options.seeks_codes and not batch.source.holds_measurements_only:
            self._codes.add(batch, low, high)
        if batch.source in self._totals:
            self._totals[batch.source].add(batch, low)

    def finish(self) -> list[str]:
        """Refuse the table with all of its problems, or return notes on what only might be one."""
        problems, codes = ProblemList(), self._codes.finish()
        for source in self._table.sources:
            problems.add_faults(source)
        for index, (place, value) in self._infinite.items():
            problems.add(
                f"{place}, column {self._table.columns[index]!r} is infinite. Correct it, or "
                f"declare it missing with --na {value}.",
                [f"--na {value}"],
            )
        for source, finder in self._totals.items():
            causes = {line: f"a totals row: {why}" for line, why in finder.finish().items()}
            advice = "Leave it out with {}, or keep it as data with --keep-totals."
            problems.add_lines(causes, source, advice)
        for found in codes:
            if found.evident:
                problems.add(found.message, found.flags)
        problems.refuse()
        return [found.message for found in codes]


def _check_same_columns(first: Source, other: Source) -> None:
    differing = sorted(set(first.names) ^ set(other.names))
    if differing:
        raise DataError(
            f"{first.name} and {other.name} must have the same columns, but only one of them has "
            f"{name_columns(range(len(differing)), differing)}."
        )
    if any(other.vectors.get(name, size) != size for name, size in first.vectors.items()):
        raise DataError(f"The vectors in {first.name} and {other.name} differ in length.")
