"""A bounded, repeatable sample of rows, the same however they are chunked."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mahalo.rows.arrays import Array, Floats, Indices, Labels, Mask, to_host
from mahalo.rows.labels import group_rows
from mahalo.rows.schema import NUMBERS, Levels, Schema, recoded, spelling
from mahalo.rows.sources.categories import column_codes
from mahalo.rows.table import Rows, Table, add

# Multiples of the golden ratio, modulo 1, spread evenly and never fall in step with a period.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FEWEST_OF_A_LABEL = 8
_PER_ROW = ("values", "positions", "weights", "labels")


@dataclass(frozen=True)
class Sample:
    """At most `size` rows out of `total`, on the host and in their original order. Samples add.

    With `by_label`, each label gets an equal part of the size, however rare it is.
    """

    values: Floats
    positions: Indices
    weights: Floats | None
    labels: Labels | None
    precision: Floats
    total: int
    size: int
    by_label: bool
    schema: Schema = NUMBERS

    @classmethod
    def of(cls, rows: Rows, size: int) -> "Sample":
        return rows.reduce(functools.partial(cls.draw, size=size), add, numbered=True)

    @classmethod
    def of_chosen(cls, rows: Rows, size: int, choose: Callable[[Table], Mask]) -> "Sample":
        """Of the rows that `choose` marks. `total` counts only those."""
        return rows.reduce(functools.partial(_draw_chosen, size, choose), add, numbered=True)

    @classmethod
    def draw(cls, table: Table, size: int, by_label: bool = False) -> "Sample":
        positions = np.arange(table.start, table.start + table.count)
        chosen = _first_in_line(positions, table.labels if by_label else None, size)
        part = table if len(chosen) == table.count else table.take(chosen)
        # A copy, as a reader may fill the same buffer with its next chunk.
        values = np.array(part.to_host(), order="C")
        if np.isinf(values).any():
            table.refuse_infinity()
        weights = None if part.weights is None else to_host(part.weights)
        rows = (values, positions[chosen], weights, part.labels)
        return cls(*rows, table.precision, table.count, size, by_label, table.schema)

    def table(self, columns: tuple[str, ...] | None = None) -> Table:
        """The sampled rows, with the precision that they came with."""
        table = Table(
            self.values, columns, weights=self.weights, labels=self.labels, precision=self.precision
        )
        return table.with_schema(self.schema)

    def take(self, chosen: Mask | Indices) -> "Sample":
        parts = {name: getattr(self, name) for name in _PER_ROW}
        return replace(
            self, **{name: part[chosen] for name, part in parts.items() if part is not None}
        )

    def __add__(self, other: "Sample") -> "Sample":
        if self.schema != other.schema:
            return add(*_with_common_levels(self, other))
        joined: dict[str, Array] = {
            name: np.concatenate([getattr(self, name), getattr(other, name)])
            for name in _PER_ROW
            if getattr(self, name) is not None
        }
        precision = np.maximum(self.precision, other.precision)
        both = replace(self, precision=precision, total=self.total + other.total, **joined)
        labels = both.labels if self.by_label else None
        return both.take(_first_in_line(both.positions, labels, self.size))


def _with_common_levels(first: Sample, second: Sample) -> list[Sample]:
    """The same rows, coded by the levels that either of them has."""
    both = [replace(sample, values=sample.values.copy()) for sample in (first, second)]
    levels: dict[int, Levels] = {}
    for column in {*first.schema.levels, *second.schema.levels}:
        own = [column_codes(sample.table(), column) for sample in both]
        used = (known[int(i)] for codes, known in own for i in np.unique(codes[codes < len(known)]))
        levels[column] = tuple({spelling(level): level for level in used}.values())
        for sample, (codes, known) in zip(both, own, strict=True):
            sample.values[:, column] = recoded(codes, known, levels[column])
    return [replace(sample, schema=Schema(levels)) for sample in both]


def _draw_chosen(size: int, choose: Callable[[Table], Mask], table: Table) -> Sample:
    chosen = choose(table)
    if chosen.all() or not chosen.any():
        return Sample.draw(table if chosen.any() else table.take(chosen), size)
    # Drawing as many from each side keeps the rows' positions, and copies no more than that.
    drawn = Sample.draw(table.with_labels(chosen.view(np.uint8)), 2 * size, by_label=True)
    drawn = drawn.take(chosen[drawn.positions - table.start])
    return replace(drawn, labels=None, total=int(chosen.sum()), size=size, by_label=False)


def _first_in_line(positions: Indices, labels: Labels | None, size: int) -> Indices:
    """The `size` rows whose row numbers hash lowest, which no chunking can change."""
    if labels is not None and (groups := group_rows(labels)):
        each = max(size // len(groups), _FEWEST_OF_A_LABEL)
        kept = [rows[_first_in_line(positions[rows], None, each)] for _, rows in groups]
        return np.sort(np.concatenate(kept))
    if len(positions) <= size:
        return np.arange(len(positions))
    place = spread_evenly(positions)
    return np.flatnonzero(place <= np.partition(place, size - 1)[size - 1])


def spread_evenly(positions: Indices) -> NDArray[np.uint64]:
    """Keys by which any first few of these rows lie evenly among all."""
    return (positions.astype(np.uint64) + np.uint64(1)) * _GOLDEN
