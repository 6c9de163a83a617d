"""A command's input: opened with notes and progress, and shaped for the library."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from os.path import realpath
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from mahalo.cli import terminal
from mahalo.cli.flags import is_standard_output
from mahalo.display import counted
from mahalo.errors import DataError, name_columns, warn
from mahalo.files.atomic import check_place
from mahalo.files.layout.cells import find_decimal, parse
from mahalo.files.layout.columns import find_weights, split_names
from mahalo.files.options import ReadOptions
from mahalo.files.read.levels import levels_of
from mahalo.files.read.table import InputTable, open_table
from mahalo.files.source import Batch
from mahalo.files.spelling import as_text
from mahalo.files.write.table import check_output, is_among, refuse_writing_over
from mahalo.moments.sums import PairSums
from mahalo.rows import Rows, Table, as_rows
from mahalo.rows.arrays import AnyArray, Floats, Labels
from mahalo.rows.kernels import dispatch

if TYPE_CHECKING:
    from mahalo.files.saved import Model

_SMALL_CELLS = 1 << 24


@dataclass(frozen=True)
class Data:
    """The rows of the files, as chunks that the library can pass over any number of times."""

    table: InputTable
    _spellings: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    def __iter__(self) -> Iterator[Table]:
        return map(self.chunk, self.table)

    @property
    def width(self) -> int:
        return len(self.table.columns)

    @property
    def categories(self) -> list[str]:
        """The names of the columns whose values are codes of `table.schema`."""
        return [self.table.columns[column] for column in self.table.schema.categories]

    @property
    def label(self) -> str | None:
        return self.table.label

    def chunk(self, batch: Batch, *, named: bool = True) -> Table:
        """One batch, with its labels if there is a label column."""
        columns = self.table.columns if named else None
        weights, labels = self._weights(batch), self._labels(batch)
        table = Table(batch.values, columns, weights=weights, labels=labels, start=batch.start)
        return table.with_schema(self.table.schema)

    def whole(self) -> Table:
        """All rows in memory, or a refusal if they are too many."""
        labels = self._joined(self._labels) if self.label else None
        weights = self._joined(self._weights) if self.table.options.weights else None
        values, schema = self.table.in_memory()[0], self.table.schema
        return Table(values, self.table.columns, weights=weights, labels=labels, schema=schema)

    @property
    def is_small(self) -> bool:
        return self.table.rows * (self.width + 8) <= _SMALL_CELLS

    def rows(self) -> Rows:
        """The rows for a job of several passes: as one table if that is small."""
        return self.whole() if self.is_small else as_rows(self)

    def _joined(self, of_batch: Callable[[Batch], AnyArray | None]) -> AnyArray:
        return np.concatenate([part for part in map(of_batch, self.table) if part is not None])

    def _weights(self, batch: Batch) -> Floats | None:
        if not (names := find_weights(batch.source)):
            return None
        cells = batch.others[names[0]].cast(pl.String)
        mark = self.table.options.decimal or find_decimal(cells) or batch.source.style.decimal
        weights = parse(cells, mark, (), certain=bool(self.table.options.decimal)).numbers
        weights[batch.empty_rows()] = 0
        if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
            raise DataError(
                f"{batch.where(bad[0])}, column {names[0]!r}: a weight must be a number of 0 or "
                f"more, not {(cells[int(bad[0])] or '')[:40]!r}."
            )
        return weights

    def _labels(self, batch: Batch) -> Labels | None:
        if self.label is None:
            return None
        names = split_names([self.label], batch.source)
        labels = batch.joined_text(names)
        for name in names:
            cells, seen = as_text(batch.others[name]), self._spellings[name]
            distinct = cells.drop_nulls().unique()
            if fresh := set(distinct) - seen:
                seen.update(fresh)
                _point_out_variants(seen, fresh)
            missing = [level is None for level in levels_of(distinct, self.table.options)]
            labels[cells.is_in(distinct.filter(missing).implode()).fill_null(True).to_numpy()] = (
                None
            )
        return labels

    def say_json(self, **result: object) -> None:
        """Print a result as JSON, after the keys that every command gives."""
        terminal.say_json({"rows": self.table.rows, "columns": self.table.columns, **result})

    def save(self, model: "Model", path: Path | None) -> None:
        """Save a model, if that was asked for, with all that `apply` needs to read alike."""
        if path:
            from mahalo.files import saved  # It imports every kind of model.

            saved.write(model, path, self.table.options.to_saved())
            terminal.note(f"Saved the model as {path}.")


def _point_out_variants(spellings: set[str], fresh: set[str]) -> None:
    """Warn of labels that differ only by case or spaces, as they are probably one."""
    alike = defaultdict(list)
    for spelling in sorted(spellings):
        alike["".join(spelling.casefold().split())].append(spelling)
    for variants in [v for key, v in alike.items() if key and len(v) > 1 and fresh & set(v)][:5]:
        one = len({variant.strip() for variant in variants}) == 1
        warn(
            f"The labels {', '.join(map(repr, variants))} differ only by case or spaces. "
            + ("They count as one." if one else "They count as different: correct them if not.")
        )


def read(files: Sequence[Path], reading: ReadOptions, *, full: bool = False) -> Data:
    """Open and check the files, and say what is used. `full`: the job needs a d×d covariance."""

    def check_width(width: int) -> None:
        if full:
            PairSums.refuse_too_wide(width)

    table = open_table(files, reading, check_width=check_width, progress=terminal.progress)
    dispatch.expect(table.rows * len(table.columns), len(table.columns))
    for note in table.notes:
        terminal.note(f"Note: {note}")
    numbers = table.schema.numbers(len(table.columns))
    used = name_columns(numbers, table.columns)
    if table.schema:
        categories = f"{name_columns(table.schema.categories, table.columns)} as categories"
        used = f"{used}, and {categories}" if len(numbers) else categories
    left_out = f" Left out: {table.explain_left_out()}." if table.left_out else ""
    terminal.note(f"Read {counted(table.rows, 'row')}. Using {used}.{left_out}")
    return Data(table)


def check_targets(
    files: Sequence[Path],
    output: Path | None = None,
    model: Path | None = None,
    json: bool = False,
    *,
    changes_cells: bool = False,
) -> None:
    """Before any work, refuse files to write that cannot be written or would destroy another."""
    check_standard_output(output, json)
    if output:
        check_output(output, files)
        if changes_cells:
            refuse_writing_over(output, files)
    if model is None:
        return
    if realpath(model) in {realpath(path) for path in [*files, output] if path}:
        raise DataError(f"{model} cannot be both the model and a table. Give each its own name.")
    check_place(model)


def check_figure(path: Path, files: Sequence[Path]) -> None:
    check_place(path)
    if path.suffix.lower() not in (".png", ".svg", ".pdf") or is_among(path, files):
        raise DataError(f"--plot takes a new .png, .svg or .pdf file, not {path}.")


def check_standard_output(output: Path | None, json: bool) -> None:
    if json and is_standard_output(output):
        raise DataError("--json and -o - both need standard output. Name a file for -o.")
