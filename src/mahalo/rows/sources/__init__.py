"""Recognise what the caller passed, and wrap it as `Rows`."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from operator import methodcaller

import numpy as np

from mahalo.rows.arrays import AnyArray, Array, DType
from mahalo.rows.sources import records
from mahalo.rows.sources.selection import Selection
from mahalo.rows.sources.single_rows import as_chunks, is_row
from mahalo.rows.sources.stream import Stream
from mahalo.rows.sources.tables import as_table, is_frame
from mahalo.rows.sources.view import View
from mahalo.rows.sources.wrapped import is_instance, xarray_names
from mahalo.rows.table import Rows, Table
from mahalo.rows.types import Data, Native, PerRow


def as_rows(
    data: Data,
    columns: tuple[str, ...] | None = None,
    width: int | None = None,
    *,
    weights: PerRow | None = None,
    labels: PerRow | None = None,
) -> Rows:
    """Wrap an array, a data frame, a Dask collection or an iterable of chunks.

    Where both sides have names, `columns` are picked by name; otherwise `width` must match.
    """
    if type(data) is np.ndarray and weights is labels is None and is_plain(data, width):
        return Table(data if data.ndim == 2 else data[None])
    return selected_rows(data, Selection(columns, width, weights, labels))


def is_plain(values: AnyArray, width: int | None) -> bool:
    """Whether this is one row of floats, flat or not, in which there is nothing to look into."""
    return values.dtype.char in "df" and values.shape in ((width,), (1, width))


def selected_rows(data: Data, selection: Selection) -> Rows:
    if isinstance(data, (np.ndarray, Table)):
        return as_table(data, selection)
    if isinstance(data, Rows):
        return data
    if records.is_records(data):
        return as_table(data, selection)
    data = _dataset_as_frame(data)
    if is_instance(data, "xarray", "DataArray"):
        return _from_xarray(data, selection)
    if hasattr(data, "__dask_graph__"):
        return _partitions(data, selection)
    if isinstance(data, Iterable) and _is_chunks(data):
        return Stream(data, selection)
    return as_table(data, selection)


def _partitions(collection: Native, selection: Selection) -> Rows:
    from mahalo.rows.sources.partitions import Partitions

    return Partitions(collection, selection)


def _dataset_as_frame(data: Native) -> Native:
    """In xarray's `Dataset`, each variable is a column, and each point of the grid a row."""
    if not is_instance(data, "xarray", "Dataset"):
        return data
    return (data.to_dask_dataframe() if data.chunks else data.to_dataframe())[list(data.data_vars)]


def _from_xarray(data: Native, selection: Selection) -> Rows:
    if not data.chunks:
        return as_table(data, selection)
    if data.ndim != 2 or not (names := xarray_names(data)):
        return _partitions(data.data, selection)
    rows = _partitions(data.data[:, selection.choose(names)], selection)
    names = selection.columns or names
    return View(rows, methodcaller("with_columns", names), rows.width, names)


def map_rows(
    data: Data,
    columns: tuple[str, ...] | None,
    width: int,
    compute: Callable[[Table], Array],
    result_width: int | None = None,
    dtype: DType | None = None,
    names: Sequence[str] | None = None,
    read: Callable[[Data], Rows] | None = None,
) -> Array:
    """`Rows.map` on any input. A single row, given as a flat sequence, gives a single result.

    `read` takes the place of `as_rows`.
    """
    rows = read(data) if read else as_rows(data, columns, width)
    if not is_one_row(data, width):
        return rows.map(compute, result_width, dtype, names)
    result = rows.map(compute, result_width, dtype)
    return result[0] if result.ndim == 1 else result[0, :]


def with_plain_columns(data: Native) -> Native:
    """For code that counts columns: a lazy frame collected, and embeddings as an array."""
    if not is_frame(data := _dataset_as_frame(data)):
        return data
    from mahalo.rows.sources import frames

    return frames.with_plain_columns(data)


def is_one_row(data: Data, width: int) -> bool:
    """Whether this is a single row, given as a flat sequence or a number."""
    if isinstance(data, np.ndarray):
        flat = data.ndim == 1
    elif records.is_records(data):
        return records.is_one_record(data)
    elif isinstance(data, list | tuple):
        flat = len(data) > 0 and not isinstance(data[0], Table) and _dimensions(data[0]) == 0
    elif is_instance(data, "pandas", "Series"):
        from mahalo.rows.sources import frames

        flat = frames.is_one_row(data)
    else:
        # A Dask series is a column, whose cells may be whole rows.
        flat = getattr(data, "ndim", 2) == 1 and not is_instance(data, "dask.dataframe", "Series")
    return (flat and width > 1) or isinstance(data, int | float)


def as_one_row(data: Native, weights: Native) -> tuple[Data, PerRow | None]:
    """A flat sequence as a table of one row, unless it has a weight for each of its numbers."""
    if hasattr(data, "__dask_graph__") or not is_row(data) or np.size(weights) > 1:
        return data, weights
    weights = np.array([weights]) if isinstance(weights, Real) else weights
    return next(as_chunks([data], None)), weights


def _dimensions(data: Array) -> int:
    # np.ndim would copy a polars or Arrow table to find out.
    if isinstance(data, int | float):
        return 0
    return len(data.shape) if hasattr(data, "shape") else np.ndim(data)


def _is_chunks(data: Iterable[object]) -> bool:
    if isinstance(data, list | tuple):
        return len(data) > 0 and (isinstance(data[0], Table) or _dimensions(data[0]) == 2)
    return not isinstance(data, str | bytes | range) and not any(
        hasattr(data, sign) for sign in ("shape", "__array__", "collect")
    )
