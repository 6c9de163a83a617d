"""Put new values into some cells of a column, spelled and typed as its other cells are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from mahalo.files.read.frames import FrameSource
from mahalo.files.read.levels import codes_of
from mahalo.files.read.table import InputTable
from mahalo.files.source import SAMPLE_ROWS, Batch
from mahalo.files.spelling import as_text
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.schema import Levels, spelling


class ChangedCells(NamedTuple):
    """A batch's values anew, with categories as codes, of which only the `chosen` are written."""

    values: Floats
    chosen: Mask


def with_changes(
    columns: Sequence[pl.Series], changes: ChangedCells, batch: Batch, table: InputTable
) -> list[pl.Series]:
    """The columns of a batch, as they will be written, with the chosen cells replaced."""
    place = {name: index for index, name in enumerate(table.columns)}
    changed = []
    for column in columns:
        if column.name in batch.source.vectors and column.name in table.measured:
            places = [place[entry] for entry in batch.source.entries(column.name)]
            column = _with_entries(column, changes.values[:, places], changes.chosen[:, places])
        elif (at := place.get(column.name)) is not None and changes.chosen[:, at].any():
            rows = np.flatnonzero(changes.chosen[:, at])
            values = np.asarray(changes.values[rows, at], float)
            if at in table.schema.levels:
                cells = _levels(values, column, table.schema.levels[at], table)
            else:
                cells = _numbers(values, column, batch.values[:, at], batch)
            column = _scattered(column, rows, cells)
        changed.append(column)
    return changed


def _scattered(column: pl.Series, rows: Indices, cells: pl.Series) -> pl.Series:
    """The column keeps its type, unless that cannot hold the cells, as Int8 cannot hold 300."""
    own = cells.cast(column.dtype, strict=False)
    rounds = column.dtype.is_integer() and cells.dtype.is_float()
    fits = own.count() == cells.count() and not rounds
    both = pl.concat([column, own] if fits else [column.cast(cells.dtype), cells])
    taken = np.arange(len(column))
    taken[rows] = len(column) + np.arange(len(rows))
    return both.gather(taken)


def _levels(codes: Floats, column: pl.Series, levels: Levels, table: InputTable) -> pl.Series:
    """Each level as this file most often spells it."""
    usual = as_text(column).drop_nulls().alias("cell").value_counts(sort=True)["cell"].reverse()
    found = codes_of(usual.alias(column.name), levels, table.options)
    spelled = dict(enumerate(map(spelling, levels))) | dict(zip(found, usual, strict=True))
    cells = pl.Series(
        [spelled[code] if code < len(levels) else None for code in codes], dtype=pl.String
    )
    return cells == "true" if column.dtype == pl.Boolean else cells


def _numbers(values: Floats, column: pl.Series, seen: Floats, batch: Batch) -> pl.Series:
    """Whole numbers if the column has no others, and in a text column with its digits and unit."""
    source = batch.source
    if source.sample is not None and column.name in source.sample:
        assert isinstance(source, FrameSource)
        first = source.read_numbers(source.bare(source.sample[column.name])).numbers
        seen = np.concatenate([seen, first])
    seen = seen[np.isfinite(seen)]
    whole = len(seen) > 0 and not (seen % 1).any() and not (np.abs(values) >= 2**63).any()
    numbers = pl.Series(np.round(values) if whole else values, nan_to_null=True)
    numbers = numbers.cast(pl.Int64) if whole else numbers
    if column.dtype != pl.String or not isinstance(source, FrameSource):
        return numbers
    mark, text = source.style.decimal, numbers.cast(pl.String).str.strip_suffix(".0")
    others = column.drop_nulls().head(SAMPLE_ROWS)
    others = others.filter(~np.isnan(source.read_numbers(source.bare(others)).numbers))
    decimals = others.str.extract(rf"[{mark}]([0-9]+)").str.len_bytes().fill_null(0).unique()
    if len(decimals) == 1:  # Among 1.50 and 2.25, 3 is 3.00.
        padded = [None if x is None else f"{x:.{decimals[0]}f}" for x in numbers]
        exact = pl.Series(padded, dtype=pl.String)
        text = exact.zip_with(exact.cast(pl.Float64) == numbers, text)
    text = text.str.replace(".", mark, literal=True)
    if unit := source.units.get(column.name):
        gap = " " * bool(unit[1] and others.str.contains(r"[0-9]\s\S").any())
        text = text.str.replace("^(-?)", "${1}" + unit[0].replace("$", "$$")) + gap + unit[1]
    return text


def _with_entries(column: pl.Series, values: Floats, chosen: Mask) -> pl.Series:
    """A column of vectors with the chosen entries replaced."""
    rows = np.flatnonzero(chosen.any(axis=1))
    vectors = []
    for row, old in zip(rows, column.gather(rows).to_list(), strict=True):
        entries = zip(
            old or [None] * values.shape[1], values[row].tolist(), chosen[row], strict=True
        )
        vectors.append([new if is_chosen else entry for entry, new, is_chosen in entries])
    cells = pl.Series(vectors, dtype=pl.List(pl.Float64))
    if column.explode().dtype.is_integer():
        cells = cells.list.eval(pl.element().round())
    return _scattered(column, rows, cells) if len(rows) else column
