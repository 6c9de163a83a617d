"""The one reader: any files in, checked batches of measurements out."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns
from mahalo.files.layout import columns
from mahalo.files.layout.checks import CodeFinder, TotalsFinder
from mahalo.files.options import ReadOptions
from mahalo.files.read.frames import FrameSource, LateDecimalMark
from mahalo.files.read.opening import open_source, reading
from mahalo.files.source import Batch, Source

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
        for source in self.sources[1:]:
            _check_same_columns(first, source)
        if options.patch and options.model_columns is None and not first.holds_measurements_only:
            raise DataError(f"--patch is for images, and {first.name} is not one.")
        self.names = list(first.names)
        """Every column, in the file's order."""
        self.labels = tuple(columns.find_columns(options.labels, first))
        self.columns, self.left_out, self.identifier = columns.choose_columns(first)
        self.rows = 0
        self.notes: list[str] = []
        self._cache: list[Batch] | None = None
        self._codes = _numeric_codes(options.codes)
        self._settle_decimals()

    def _settle_decimals(self) -> None:
        for source in self.sources:
            if isinstance(source, FrameSource):
                source.settle_decimal(self.columns)

    def __iter__(self) -> Iterator[Batch]:
        if self._cache is None:
            rows = 0
            for batch in self._read():
                rows += len(batch.values)
                yield batch
            if rows != self.rows:
                raise DataError("The input changed while it was read. Run again on a copy of it.")
            return
        for batch in self._cache:
            yield batch
            self._progress((batch.start + len(batch.values)) / self.rows)

    def in_memory(self) -> tuple[NDArray[Any], pl.DataFrame]:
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

    def locate(self, rows: Sequence[int]) -> list[tuple[str, str | None]]:
        """For rows of the whole table, each one's place ("a.csv, line 7") and its identifier."""
        found = {}
        for batch in self:
            here = [row for row in rows if 0 <= row - batch.start < len(batch.values)]
            names = batch.text(self.identifier) if here and self.identifier else None
            for row in here:
                at = row - batch.start
                found[row] = (batch.where(at), None if names is None else names[at])
        return [found[row] for row in rows]

    def _read(self) -> Iterator[Batch]:
        start = 0
        for position, source in enumerate(self.sources):
            with reading(source.name):
                for batch in source.batches(self.columns):
                    for code in self._codes:
                        batch.values[batch.values == code] = np.nan
                    if len(batch.values):
                        yield replace(batch, start=start)
                    start += len(batch.values)
                    self._progress((position + batch.progress) / len(self.sources))

    def survey(self) -> bool:
        """Check every row. Return False if that found more measurements, to be checked in turn."""
        first, options = self.sources[0], self.options
        undecided = [n for n, why in self.left_out.items() if why in (columns.TEXT, columns.EMPTY)]
        counts = np.zeros((2, len(undecided)), dtype=int)
        codes, totals = (
            CodeFinder(self.columns),
            {source: TotalsFinder() for source in self.sources},
        )
        seen = np.zeros(len(self.columns), dtype=bool)
        cache, size, self.rows, self.dtype = [], 0, 0, np.dtype(np.float32)
        for batch in self._read():
            low, high = np.fmin.reduce(batch.values), np.fmax.reduce(batch.values)
            if np.isinf(low).any() or np.isinf(high).any():
                row, column = np.argwhere(np.isinf(batch.values))[0]
                raise DataError(
                    f"{batch.where(row)}, column {self.columns[column]!r} is infinite. Correct it, "
                    f"or declare it missing with --na {batch.values[row, column]}."
                )
            seen |= ~np.isnan(low)
            if options.seeks_codes and not first.holds_measurements_only:
                codes.add(batch, low, high)
            if not options.keep_totals and isinstance(batch.source, FrameSource):
                totals[batch.source].add(batch)
            texts = [batch.others[name].cast(pl.String) for name in undecided]
            counts += columns.count_cells(texts, options.codes)
            self.rows += len(batch.values)
            self.dtype = np.result_type(self.dtype, batch.values.dtype)
            size += batch.values.nbytes + batch.lines.nbytes + int(batch.others.estimated_size())
            cache.append(batch)
            if size > CACHE_BYTES:
                cache.clear()
        if not self.rows:
            raise DataError(f"{first.name} has no rows of data.")
        for name, filled, numeric in zip(
            undecided, counts[0], columns.mostly_numeric(counts), strict=True
        ):
            self.left_out[name] = columns.TEXT if filled else columns.EMPTY
            if numeric:
                del self.left_out[name]
        if not (options.columns or options.model_columns):
            for index in np.flatnonzero(~seen):
                self.left_out[self.columns[index]] = columns.NO_VALUES
            measured = tuple(name for name in self.names if name not in self.left_out)
            if measured != self.columns:
                self.columns = measured
                self._settle_decimals()
                return False
        if not self.columns:
            raise DataError(
                f"{first.name} has no numeric column. Left out: {self.explain_left_out()}. Check "
                "--separator, --decimal and --skip, or name the measurements with --columns."
                + "".join(f" {note}" for note in first.notes)
            )
        for finder in totals.values():
            finder.finish(self.columns)
        self.notes = [note for source in self.sources for note in source.notes] + codes.finish()
        self._cache = cache if size <= CACHE_BYTES else None
        # Trailing separators leave columns without a name or a value.
        for name in first.unnamed:
            if self.left_out.get(name) == columns.EMPTY and first.style.header:
                del self.left_out[name]
                self.names.remove(name)
        return True

    def explain_left_out(self) -> str:
        """The columns that stay out of the fit, grouped by the reason."""
        groups: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            groups.setdefault(reason, []).append(name)
        return "; ".join(
            f"{name_columns(range(len(names)), names)} ({reason})"
            for reason, names in groups.items()
        )


def _numeric_codes(codes: Sequence[str]) -> list[float]:
    """The codes that are numbers, so that -200 also stands for -200.0 and -200,0."""
    spelled = pl.Series([code.replace(",", ".") for code in codes], dtype=pl.String)
    return spelled.cast(pl.Float64, strict=False).drop_nulls().to_list()


def _check_same_columns(first: Source, other: Source) -> None:
    differing = sorted(set(first.names) ^ set(other.names))
    if differing:
        raise DataError(
            f"{first.name} and {other.name} must have the same columns, but only one of them has "
            f"{name_columns(range(len(differing)), differing)}."
        )
