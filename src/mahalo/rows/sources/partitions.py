"""Dask arrays and data frames: a part is a partition, and results stay lazy."""

import functools
import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar

import dask
import numpy as np

from mahalo.errors import DataError, about
from mahalo.rows import threads
from mahalo.rows.arrays import Array
from mahalo.rows.sources.selection import Selection
from mahalo.rows.sources.tables import as_table, as_vector
from mahalo.rows.table import Rows, Table

R = TypeVar("R")

# How many summaries one task merges, and so the base of the tree's depth.
FAN_IN = 8


class Partitions(Rows):
    """A Dask collection. No step gathers its rows in one process."""

    def __init__(self, collection: Any, selection: Selection) -> None:
        self._is_array = hasattr(collection, "chunks")
        self._lengths: tuple[int, ...] | None = None
        self._extras = (selection.weights, selection.labels)
        weights, labels = (extra if isinstance(extra, str) else None for extra in self._extras)
        selection = selection._replace(weights=weights, labels=labels)
        if self._is_array:
            collection = _whole_rows(collection)
            if not np.isnan(collection.shape[0]):
                self._lengths = collection.chunks[0]
            empty = np.empty((0, collection.shape[1]), collection.dtype)
        else:
            collection = collection.to_frame() if collection.ndim == 1 else collection
            empty = collection._meta
        self._collection = collection
        self._empty = as_table(empty, selection)
        self.columns, self.width = self._empty.columns, self._empty.width
        self.dtype = self._empty.dtype
        self._selection = selection._replace(columns=self.columns, width=self.width)

    def reduce(
        self, summarise: Callable[[Table], R], merge: Callable[[R, R], R], numbered: bool = False
    ) -> R:
        level = self._tasks(summarise, numbered)
        merge_all = dask.delayed(functools.partial(functools.reduce, merge))
        while len(level) > 1:
            level = [merge_all(level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        result: R = level[0].compute()
        return result

    def map(
        self,
        compute: Callable[[Table], Array],
        width: int | None = None,
        dtype: np.dtype[Any] | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        import dask.array as da

        mapped = operator.methodcaller("map", compute, names=names)
        dtype = self.dtype if dtype is None else dtype
        tail = () if width is None else (width,)
        if names is not None and not self._is_array:
            task = functools.partial(_on_partition, mapped, self._selection)
            meta = self._empty.map(lambda _: np.empty((0, *tail), dtype), names=names)
            return self._collection.map_partitions(
                lambda part, partition_info: task(part, partition_info["number"], None), meta=meta
            )
        tasks = self._tasks(mapped, numbered=False)
        lengths = self._lengths or [np.nan] * len(tasks)
        pairs = zip(tasks, lengths, strict=True)
        return da.concatenate([da.from_delayed(task, (rows, *tail), dtype) for task, rows in pairs])

    def _tasks(self, job: Callable[[Table], Any], numbered: bool) -> list[Any]:
        """`job` on each partition, with its weights and labels, delayed."""
        task = dask.delayed(functools.partial(_on_partition, job, self._selection))
        extras = [self._split(extra) for extra in self._extras]
        starts = self._starts(count=numbered)
        return [
            task(part, index, starts, *(extra and extra[index] for extra in extras))
            for index, part in enumerate(_parts(self._collection))
        ]

    def _starts(self, count: bool) -> Any:
        """The first row of each partition, or None if that is not known and not to be counted."""
        if self._lengths is None and count:
            self._lengths = _count_rows(self._collection)
        return None if self._lengths is None else np.cumsum([0, *self._lengths])

    def _split(self, extra: Any) -> list[Any] | None:
        """Weights or labels, cut where the rows are."""
        if extra is None or isinstance(extra, str):
            return None
        import dask.array as da

        lazy = hasattr(extra, "__dask_graph__")
        known = not lazy or (hasattr(extra, "chunks") and not np.isnan(extra.shape[0]))
        if not known and extra.npartitions == self._collection.npartitions:
            return list(extra.to_delayed())
        if not known:
            extra = extra.copy() if hasattr(extra, "chunks") else extra.to_dask_array()
            extra = extra.compute_chunk_sizes()
        extra = extra if lazy else as_vector(extra)
        starts = self._starts(count=True)
        if extra.shape != (starts[-1],):
            raise DataError(
                f"There are {starts[-1]:,} rows, but the weights or labels have shape "
                f"{extra.shape}. Pass one for each row."
            )
        if lazy:
            return list(da.rechunk(extra, (self._lengths,)).to_delayed())
        return list(np.split(extra, starts[1:-1]))


def _whole_rows(array: Any) -> Any:
    if array.ndim not in (1, 2):
        raise DataError(f"Expected rows and columns, but the data has shape {array.shape}.")
    array = array[:, None] if array.ndim == 1 else array
    if np.isnan(array.shape[1]):
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}) if array.numblocks[1] > 1 else array


def _parts(collection: Any) -> Any:
    return np.ravel(np.array(collection.to_delayed(), dtype=object))


def _count_rows(collection: Any) -> tuple[int, ...]:
    return tuple(dask.compute(*map(dask.delayed(len), _parts(collection))))


def _on_partition(
    job: Callable[[Table], R],
    selection: Selection,
    part: Any,
    index: int,
    starts: Any,
    weights: Any = None,
    labels: Any = None,
) -> R:
    given = {"weights": weights, "labels": labels}
    selection = selection._replace(
        **{name: each for name, each in given.items() if each is not None}
    )
    # Where the partitions' lengths are unknown, rows are numbered within their own.
    place = about(f"In partition {index}") if starts is None else nullcontext()
    # Dask already runs a task on every core that the worker has.
    with threads.one_core(), place:
        return job(as_table(part, selection, 0 if starts is None else int(starts[index])))
