"""Dask arrays and data frames: a part is a partition, and results stay lazy."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TypeAlias, TypeVar

import dask
import numpy as np

from mahalo.errors import DataError, about
from mahalo.rows import threads
from mahalo.rows.arrays import AnyArray, Array, DType, Indices
from mahalo.rows.sources.frames import is_one_row
from mahalo.rows.sources.selection import Selection
from mahalo.rows.sources.tables import as_table, as_vector
from mahalo.rows.sources.wrapped import is_instance
from mahalo.rows.table import Rows, Table
from mahalo.rows.types import Native

R = TypeVar("R")
Delayed: TypeAlias = Native

# How many summaries one task merges, and so the base of the tree's depth.
FAN_IN = 8


class _CutElsewhereError(DataError):
    """The weights or labels have as many partitions as the rows, but of other lengths."""


class Partitions(Rows):
    """A Dask collection. No step gathers its rows in one process."""

    def __init__(self, collection: Native, selection: Selection) -> None:
        self._is_array = hasattr(collection, "chunks")
        self._extras = tuple(map(_unlabelled, (selection.weights, selection.labels)))
        # Until that proves wrong, equally many partitions are taken to pair up. It saves a pass.
        self._pair_up = True
        weights, labels = (extra if isinstance(extra, str) else None for extra in self._extras)
        selection = selection._replace(weights=weights, labels=labels)
        if self._is_array:
            collection = _whole_rows(collection)
            empty = np.empty((0, collection.shape[1]), collection.dtype)
        else:
            collection = collection.to_frame() if collection.ndim == 1 else collection
            collection, empty = _with_example(collection, selection)
        self._collection, self._lengths = collection, _known_lengths(collection)
        self._empty = as_table(empty, selection)
        self.columns, self.width = self._empty.columns, self._empty.width
        self.dtype, self.schema = self._empty.dtype, self._empty.schema
        self._selection = selection._replace(columns=self.columns, width=self.width)

    def reduce(
        self, summarise: Callable[[Table], R], merge: Callable[[R, R], R], numbered: bool = False
    ) -> R:
        level = self._tasks(summarise, numbered)
        merge_all = dask.delayed(functools.partial(functools.reduce, merge))
        while len(level) > 1:
            level = [merge_all(level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        try:
            result: R = level[0].compute()
        except _CutElsewhereError:
            self._pair_up = False
            return self.reduce(summarise, merge, numbered)
        return result

    def map(
        self,
        compute: Callable[[Table], Array],
        width: int | None = None,
        dtype: DType | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        import dask.array as da

        mapped = operator.methodcaller("map", compute, names=names)
        dtype = self.dtype if dtype is None else dtype
        tail = () if width is None else (width,)
        if names is not None and not self._is_array:
            task = functools.partial(_on_partition, mapped, self._selection)
            meta = self._empty.map(lambda few: np.zeros((few.count, *tail), dtype), names=names)
            return self._collection.map_partitions(
                lambda part, partition_info: task(part, partition_info["number"], None),
                meta=meta.head(0),
            )
        tasks = self._tasks(mapped, numbered=False)
        lengths = self._lengths or [np.nan] * len(tasks)
        pairs = zip(tasks, lengths, strict=True)
        return da.concatenate([da.from_delayed(task, (rows, *tail), dtype) for task, rows in pairs])

    def _tasks(self, job: Callable[[Table], object], numbered: bool) -> list[Delayed]:
        """`job` on each partition, with its weights and labels, delayed."""
        task = dask.delayed(functools.partial(_on_partition, job, self._selection))
        extras = [self._split(extra) for extra in self._extras]
        starts = self._starts(count=numbered)
        return [
            task(part, index, starts, *(extra and extra[index] for extra in extras))
            for index, part in enumerate(_parts(self._collection))
        ]

    def _starts(self, count: bool) -> Indices | None:
        """The first row of each partition, or None if that is not known and not to be counted."""
        if self._lengths is None and count:
            self._lengths = _count_rows(self._collection)
        return None if self._lengths is None else np.cumsum([0, *self._lengths])

    def _split(self, extra: Native) -> list[Delayed] | list[AnyArray] | None:
        """Weights or labels, cut where the rows are."""
        if extra is None or isinstance(extra, str):
            return None
        if not hasattr(extra, "__dask_graph__"):
            vector = as_vector(extra)
            return np.split(vector, self._starts_for(vector.shape)[1:-1])
        parts = _parts(_whole_rows(extra) if hasattr(extra, "chunks") else extra)
        lengths = _known_lengths(extra)
        unknown = not (lengths and self._lengths)
        if unknown and self._pair_up and len(parts) == self._collection.npartitions:
            return parts
        own_starts = np.cumsum([0, *(lengths or _count_rows(extra))])
        pieces = []
        for start, stop in itertools.pairwise(self._starts_for((int(own_starts[-1]),))):
            first = np.searchsorted(own_starts[1:-1], start, "right")
            last = max(np.searchsorted(own_starts, stop), first + 1)
            span = slice(int(start - own_starts[first]), int(stop - own_starts[first]))
            pieces.append(dask.delayed(_joined)(parts[first:last], span))
        return pieces

    def _starts_for(self, shape: tuple[int, ...]) -> Indices:
        """The first row of each partition, if weights or labels of this shape go with them."""
        starts = self._starts(count=True)
        assert starts is not None
        if shape != (starts[-1],):
            raise DataError(
                f"There are {starts[-1]:,} rows, but the weights or labels have shape "
                f"{shape}. Pass one for each row."
            )
        return starts


def _first_row(part: Native) -> Native:
    return part.head(1)


def _with_example(frame: Native, selection: Selection) -> tuple[Native, Native]:
    """The frame and an empty one like it, or its column of lists and a row that shows its width."""
    wanted = selection.columns or [n for n in frame.columns if n not in selection.extra_columns]
    kinds = {name: str(kind) for name, kind in frame.dtypes.items() if name in wanted}
    firsts = {}
    for name in (name for name, kind in kinds.items() if kind == "object" or "list<" in kind):
        rows = (dask.delayed(_first_filled)(part, name).compute() for part in _parts(frame))
        row = next((row for row in rows if len(row)), None)
        if row is not None and not is_one_row(row[name]):
            firsts[name] = row
    if not firsts:
        return frame, frame._meta
    kept = [name for name in frame.columns if name in firsts or name in selection.extra_columns]
    return frame[kept], next(iter(firsts.values()))[kept]


def _first_filled(part: Native, column: str) -> Native:
    return part.dropna(subset=[column]).head(1)


def _unlabelled(extra: Native) -> Native:
    return extra.data if is_instance(extra, "xarray", "DataArray") else extra


def _joined(parts: list[Native], span: slice) -> AnyArray:
    return np.concatenate([as_vector(part) for part in parts])[span]


def _whole_rows(array: Native) -> Native:
    if array.ndim not in (1, 2):
        raise DataError(f"Expected rows and columns, but the data has shape {array.shape}.")
    array = array[:, None] if array.ndim == 1 else array
    if np.isnan(array.shape[1]):
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}) if array.numblocks[1] > 1 else array


def _parts(collection: Native) -> list[Delayed]:
    if hasattr(collection, "chunks"):
        return list(collection.to_delayed().ravel())
    # A full optimisation merges the partitions of narrow reads, so that two selections from one
    # file no longer pair up. Simplifying still reads only the columns in use.
    return list(collection.simplify().to_delayed(optimize_graph=False))


def _known_lengths(collection: Native) -> tuple[int, ...] | None:
    known = hasattr(collection, "chunks") and not np.isnan(collection.shape[0])
    return collection.chunks[0] if known else None


def _count_rows(collection: Native) -> tuple[int, ...]:
    return tuple(dask.compute(*map(dask.delayed(len), _parts(collection))))


def _on_partition(
    job: Callable[[Table], R],
    selection: Selection,
    part: Native,
    index: int,
    starts: Indices | None,
    weights: Native = None,
    labels: Native = None,
) -> R:
    for name, each in (("weights", weights), ("labels", labels)):
        if each is not None:
            if len(each) != len(part):
                raise _CutElsewhereError(f"The {name} are not partitioned as the rows are.")
            selection = selection._replace(**{name: each})
    # Where the partitions' lengths are unknown, rows are numbered within their own.
    place = about(f"In partition {index}") if starts is None else nullcontext()
    # Dask already runs a task on every core that the worker has.
    with threads.one_core(), place:
        return job(as_table(part, selection, 0 if starts is None else int(starts[index])))
