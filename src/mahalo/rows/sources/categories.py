"""Rows of numbers and categories. Each chunk comes with its own levels, and gets common ones."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mahalo.errors import DataError, name_columns, warn
from mahalo.rows.arrays import DOUBLE, AnyArray, Floats, Indices, to_host
from mahalo.rows.columns import Columns
from mahalo.rows.labels import Label
from mahalo.rows.schema import Levels, Schema, coded, recoded, spelling
from mahalo.rows.sources import as_rows, selected_rows
from mahalo.rows.sources.selection import Selection
from mahalo.rows.sources.view import View
from mahalo.rows.table import Rows, Table, add
from mahalo.rows.types import ColumnChoice, Data, PerRow

# Text with more levels than this is taken for free text.
MOST_LEVELS = 200


def as_mixed_rows(
    data: Data,
    categories: ColumnChoice | None = None,
    *,
    weights: PerRow | None = None,
    labels: PerRow | None = None,
) -> Rows:
    """Rows to fit, in which text, booleans and the named `categories` are codes.

    Identifiers, free text and dates are left out, with a warning. Finding the levels takes a pass.
    """
    rows = selected_rows(data, Selection(None, None, weights, labels, mixed=True))
    return with_common_levels([rows], categories)[0]


def with_common_levels(tables: list[Rows], categories: ColumnChoice | None) -> list[Rows]:
    """Tables of the same columns, coded by the levels that they have together."""
    first = next((rows for rows in tables if rows.columns), tables[0])
    named = _positions(categories, first)
    if not (columns := sorted({*named, *(j for rows in tables for j in rows.schema.levels)})):
        return tables
    tables, count = (
        [rows.repeatable() for rows in tables],
        functools.partial(_LevelCounts.of, columns),
    )
    counts = functools.reduce(add, (rows.reduce(count, add) for rows in tables)).by_column
    levels = {column: usable_levels(counts[column], column in named) for column in columns}
    kept = np.array([j for j in range(first.width) if levels.get(j) != ()], np.intp)
    if left_out := [column for column in columns if not levels[column]]:
        cause = (
            f"{name_columns(left_out, first.columns)}: dates, identifiers and text with over "
            f"{MOST_LEVELS} levels are neither numbers nor categories."
        )
        if not len(kept):
            raise DataError(f"There is nothing to measure in {cause}")
        warn(f"Left out {cause}")
    return [_conformed(rows, kept, Schema(levels).select(kept)) for rows in tables]


def as_rows_like(
    data: Data,
    columns: tuple[str, ...] | None,
    width: int,
    schema: Schema,
    *,
    labels: PerRow | None = None,
) -> Rows:
    """New rows for a model, with the columns and levels that it was fitted to."""
    if not schema:
        return as_rows(data, columns, width, labels=labels)
    names = frozenset(columns[column] if columns else str(column) for column in schema.levels)
    rows = selected_rows(data, Selection(columns, width, None, labels, names))
    return _conformed(rows, np.arange(width), schema)


def with_further_levels(
    data: Data, columns: tuple[str, ...] | None, width: int, schema: Schema
) -> Schema:
    """A model's levels, followed by any others that some new rows have. That takes a pass."""
    if not schema:
        return schema
    names = frozenset(columns[column] if columns else str(column) for column in schema.levels)
    rows = selected_rows(data, Selection(columns, width, None, None, names)).repeatable()
    counts = rows.reduce(functools.partial(_LevelCounts.of, list(schema.levels)), add).by_column
    return schema.extended({j: usable_levels(own, asked=True) for j, own in counts.items()})


@dataclass(frozen=True)
class _LevelCounts:
    """How often each level occurs, or None for a column that has too many. These add."""

    by_column: dict[int, Counter[Label] | None]

    @classmethod
    def of(cls, columns: Iterable[int], table: Table) -> "_LevelCounts":
        counts: dict[int, Counter[Label] | None] = {}
        for column in columns:
            codes, levels = column_codes(table, column)
            sizes = np.bincount(codes[codes < len(levels)].astype(np.intp), minlength=len(levels))
            present = np.flatnonzero(sizes).tolist()
            few = len(present) <= MOST_LEVELS
            counts[column] = Counter({levels[i]: int(sizes[i]) for i in present}) if few else None
        return cls(counts)

    def __add__(self, other: "_LevelCounts") -> "_LevelCounts":
        def both(
            first: Counter[Label] | None, second: Counter[Label] | None
        ) -> Counter[Label] | None:
            if first is None or second is None or len(first.keys() | second.keys()) > MOST_LEVELS:
                return None
            return first + second

        return _LevelCounts({j: both(own, other.by_column[j]) for j, own in self.by_column.items()})


def usable_levels(counts: Counter[Label] | None, asked: bool) -> Levels:
    """A column's levels, or none if most of its cells differ, as an identifier's do."""
    if not counts or (not asked and len(counts) > max(counts.total() / 2, 2)):
        return ()
    by_spelling = {spelling(level): level for level in counts}
    return tuple(sorted(by_spelling.values(), key=_sort_key))


def _sort_key(level: Label) -> tuple[float, str]:
    return (level, "") if isinstance(level, int | float) else (np.inf, spelling(level))


def _positions(chosen: ColumnChoice | None, rows: Rows) -> list[int]:
    names, found = rows.columns or (), []
    for column in () if chosen is None else [chosen] if isinstance(chosen, str | int) else chosen:
        if isinstance(column, str) and column in names:
            found.append(names.index(column))
        elif not isinstance(column, str | bool | np.bool_) and -rows.width <= column < rows.width:
            found.append(int(column) % rows.width)
        else:
            raise DataError(
                f"categories names {column!r}, but the data has "
                f"{name_columns(range(rows.width), rows.columns)}."
            )
    return found


def _conformed(rows: Rows, kept: Indices, schema: Schema) -> Rows:
    conform = functools.partial(_conform, kept, schema)
    if isinstance(rows, Table):
        return conform(rows)
    names = rows.columns and tuple(rows.columns[column] for column in kept)
    return View(rows, conform, len(kept), names, schema)


def _conform(kept: Indices, schema: Schema, table: Table) -> Table:
    if (table := table.select(kept)).schema == schema:
        return table
    if text := sorted(
        j for j, levels in table.schema.levels.items() if j not in schema.levels and levels
    ):
        raise DataError(
            f"Earlier rows had numbers in {name_columns(text, table.columns)}, but these have none."
        )
    # Describing each column by itself would take longer than all else that is done to a few rows.
    few = table.is_few and table.values.dtype == DOUBLE
    cells = np.array(table.values).T if few else _views(table)
    for column, levels in schema.levels.items():
        cells[column] = recoded(*column_codes(table, column), levels)
    values = cells.T if isinstance(cells, np.ndarray) else Columns(cells)
    return table._with(values=values, schema=schema, xp=np)


def column_codes(table: Table, column: int) -> tuple[Floats, Levels]:
    """A column's cells as codes of its own levels, which for numbers are their values."""
    cells = table.column(column)
    if column in table.schema.levels:
        return cells, table.schema.levels[column]
    if len(cells) == 1:
        return coded(cells.tolist(), np.zeros(1, np.intp))
    with np.errstate(invalid="ignore"):
        small = cells.astype(np.uint8)
    if len(cells) and (small == cells).all():  # The usual codes need no sorting.
        present = np.bincount(small) > 0
        return coded(np.flatnonzero(present).tolist(), (present.cumsum() - 1).take(small))
    distinct, places = np.unique(cells, return_inverse=True)
    return coded(distinct.tolist(), places)


def _views(table: Table) -> list[AnyArray]:
    values = table.values
    return values.views() if isinstance(values, Columns) else list(to_host(values).T)
