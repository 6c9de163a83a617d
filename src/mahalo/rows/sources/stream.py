"""Rows that arrive in chunks, of which only one is held at a time."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from mahalo.errors import DataError
from mahalo.rows.arrays import Array, DType, namespace
from mahalo.rows.sources.selection import Selection
from mahalo.rows.sources.single_rows import as_chunks
from mahalo.rows.sources.tables import as_table, as_vector, is_frame
from mahalo.rows.table import Rows, Table

R = TypeVar("R")


class Stream(Rows):
    """An iterable of arrays, frames, tables or rows. Later chunks are aligned with the first."""

    def __init__(self, chunks: Iterable[object], selection: Selection) -> None:
        self._chunks = chunks
        self._selection, self._needed_width = selection, selection.width
        self._extras = {
            name: as_vector(extra)
            for name, extra in (("weights", selection.weights), ("labels", selection.labels))
            if extra is not None and not isinstance(extra, str)
        }
        # The first chunk tells the columns. The first pass then goes on from it.
        tables = self._read()
        first = next(tables, None)
        if first is None:
            raise DataError("The iterator gave no chunks. Was it used up by an earlier call?")
        self.columns, self.width, self.dtype = first.columns, first.width, first.dtype
        self.schema = first.schema
        self._selection = selection._replace(columns=first.columns, width=first.width)
        self._begun: Iterator[Table] | None = itertools.chain([first], tables)

    def _read(self) -> Iterator[Table]:
        start = 0
        unset: dict[str, Any] = dict.fromkeys(self._extras)
        for chunk in as_chunks(self._chunks, self._needed_width):
            selection = self._selection._replace(**unset)
            table = as_table(chunk, selection, start)
            if self._extras:
                rows = slice(start, start + table.count)
                parts = {name: extra[rows] for name, extra in self._extras.items()}
                table = as_table(
                    table, Selection(None, None, parts.get("weights"), parts.get("labels"))
                )
            start += table.count
            yield table
        for name, extra in self._extras.items():
            if len(extra) != start:
                raise DataError(f"There are {start:,} rows but {len(extra):,} {name}.")

    def _pass(self) -> Iterator[Table]:
        tables, self._begun = self._begun or self._read(), None
        return tables

    def reduce(
        self, summarise: Callable[[Table], R], merge: Callable[[R, R], R], numbered: bool = False
    ) -> R:
        return functools.reduce(merge, map(summarise, self._pass()))

    def map(
        self,
        compute: Callable[[Table], Array],
        width: int | None = None,
        dtype: DType | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        parts = [table.map(compute, width, dtype, names) for table in self._pass()]
        if not is_frame(parts[0]):
            return namespace(parts[0]).concat(parts)
        from mahalo.rows.sources.frames import join_frames

        return join_frames(parts)

    def repeatable(self) -> Rows:
        if isinstance(self._chunks, Iterator):
            raise DataError(
                "This job reads the rows more than once, but an iterator can be read only once. "
                "Pass an array, a list of chunks, or an object whose __iter__ starts again."
            )
        return self
