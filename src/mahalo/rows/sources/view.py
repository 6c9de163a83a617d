"""Some other rows, changed part by part as they are read."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from mahalo.rows.arrays import Array, DType, Indices
from mahalo.rows.schema import NUMBERS, Schema
from mahalo.rows.table import Rows, Table

R = TypeVar("R")


class View(Rows):
    """`change` may drop rows or alter weights. If it gives other columns, pass their `width`."""

    def __init__(
        self,
        rows: Rows,
        change: Callable[[Table], Table],
        width: int | None = None,
        columns: tuple[str, ...] | None = None,
        schema: Schema = NUMBERS,
    ) -> None:
        self._rows, self._change, self.dtype = rows, change, rows.dtype
        self.schema = rows.schema if width is None else schema
        self.columns, self.width = (rows.columns, rows.width) if width is None else (columns, width)

    def repeatable(self) -> Rows:
        return View(self._rows.repeatable(), self._change, self.width, self.columns, self.schema)

    def reduce(
        self, summarise: Callable[[Table], R], merge: Callable[[R, R], R], numbered: bool = False
    ) -> R:
        change = self._change
        return self._rows.reduce(lambda table: summarise(change(table)), merge, numbered)

    def map(
        self,
        compute: Callable[[Table], Array],
        width: int | None = None,
        dtype: DType | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        change = self._change
        return self._rows.map(lambda table: compute(change(table)), width, dtype, names)


class Blocks(View):
    """A view whose summaries see `change` applied to one block at a time, to bound its copies."""

    def __init__(self, rows: Rows, change: Callable[[Table], Table], fewest_rows: int = 1) -> None:
        super().__init__(rows, change)
        self._fewest_rows = fewest_rows

    def repeatable(self) -> Rows:
        return Blocks(self._rows.repeatable(), self._change, self._fewest_rows)

    def reduce(
        self, summarise: Callable[[Table], R], merge: Callable[[R, R], R], numbered: bool = False
    ) -> R:
        change, fewest_rows = self._change, self._fewest_rows

        def of_table(table: Table) -> R:
            return table.fold(lambda block: summarise(change(block)), merge, fewest_rows)

        return self._rows.reduce(of_table, merge, numbered)


def selected(rows: Rows, chosen: Indices) -> Rows:
    """Some columns of any rows."""
    if isinstance(rows, Table):
        return rows.select(chosen)
    names = rows.columns and tuple(rows.columns[index] for index in chosen)
    schema = rows.schema.select(chosen)
    return View(rows, lambda table: table.select(chosen), len(chosen), names, schema)
