"""Recognise what the caller passed, and check it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns
from mahalo.rows.arrays import (
    DOUBLE,
    Array,
    is_foreign,
    to_device,
    to_host,
    type_on_device,
)
from mahalo.rows.base import Rows
from mahalo.rows.cells import as_matrix, as_numbers
from mahalo.rows.table import Table


@dataclass(frozen=True)
class Request:
    """The columns that a caller needs, and each row's weight and label (or their column's name)."""

    columns: tuple[str, ...] | None = None
    width: int | None = None
    weights: Any = None
    labels: Any = None

    def choose(self, available: Sequence[str]) -> list[int]:
        """Which of the named columns to use, in order."""
        extras = [name for name in (self.weights, self.labels) if isinstance(name, str)]
        wanted = [*extras, *(self.columns or ())]
        position = {name: index for index, name in enumerate(available)}
        if absent := [index for index, name in enumerate(wanted) if name not in position]:
            raise DataError(
                f"The data lacks {name_columns(absent, wanted)}. It has "
                f"{name_columns(range(len(available)), available)}. Columns are matched by name."
            )
        if self.columns:
            return [position[name] for name in self.columns]
        return [index for index, name in enumerate(available) if name not in extras]


def as_rows(
    data: Any,
    columns: tuple[str, ...] | None = None,
    width: int | None = None,
    *,
    weights: Any = None,
    labels: Any = None,
) -> Rows:
    """Wrap an array, a data frame, a Dask collection or an iterable of chunks.

    Where both sides have names, `columns` are picked by name; otherwise `width` must match.
    """
    request = Request(columns, width, weights, labels)
    if isinstance(data, (np.ndarray, Table)):
        return as_table(data, request)
    if isinstance(data, Rows):
        return data
    if hasattr(data, "__dask_graph__"):
        from mahalo.rows.partitions import Partitions

        return Partitions(data, request)
    if _is_chunks(data):
        from mahalo.rows.stream import Stream

        return Stream(data, request)
    return as_table(data, request)


def as_table(data: Any, request: Request, start: int = 0) -> Table:
    """Wrap one in-memory chunk."""
    if isinstance(data, Table):
        table = data
        if isinstance(request.labels, str) and data.labels is not None:
            request = replace(request, labels=None)  # That column has been read already.
        if data.columns and request.columns and data.columns != request.columns:
            table = data.select(request.choose(data.columns))
    elif not isinstance(data, np.ndarray) and _is_frame(data):
        from mahalo.rows.frames import read_frame

        table, weights, labels = read_frame(data, request)
        request = replace(request, weights=weights, labels=labels)
    else:
        table = Table(as_matrix(data, request.width))
    if table is not data:
        table.from_file = False
        table.start, table.job_cells = start, (start + table.count) * table.width
    if not table.width:
        raise DataError("The data has no columns.")
    if request.width not in (None, table.width):
        raise DataError(f"The data has {table.width:,} columns, but {request.width:,} are needed.")
    if request.weights is not None:
        table = table.replace(weights=_as_weights(request.weights, table))
    if request.labels is not None:
        table = table.replace(labels=_one_per_row(as_vector(request.labels), table, "labels"))
    return table


def map_rows(
    data: Any,
    columns: tuple[str, ...] | None,
    width: int,
    compute: Callable[[Table], Array],
    result_width: int | None = None,
    dtype: np.dtype[Any] | None = None,
    names: Sequence[str] | None = None,
) -> Array:
    """`Rows.map` on any input. A single row, given as a flat sequence, gives a single result."""
    rows = as_rows(data, columns, width)
    if not is_one_row(data, width):
        return rows.map(compute, result_width, dtype, names)
    result = rows.map(compute, result_width, dtype)
    return result[0] if result.ndim == 1 else result[0, :]


def is_one_row(data: Any, width: int) -> bool:
    """Whether this is a single row, given as a flat sequence or a number."""
    if isinstance(data, list | tuple):
        flat = len(data) > 0 and not isinstance(data[0], Table) and _dimensions(data[0]) == 0
    else:
        flat = getattr(data, "ndim", 2) == 1
    return (flat and width > 1) or isinstance(data, int | float)


def as_vector(values: Any) -> NDArray[Any]:
    """Labels or weights as a host array."""
    if isinstance(values, str):
        raise DataError(f"{values!r} names a column, but the data is not a table with names.")
    if isinstance(values, list | tuple) and len({isinstance(item, str) for item in values}) > 1:
        # NumPy would turn a NaN among strings into the word "nan".
        return np.array(values, dtype=object)
    if not isinstance(values, np.ndarray) and _is_frame(values):
        from mahalo.rows.frames import read_vector

        return read_vector(values)
    vector = to_host(values)
    return vector[:, 0] if vector.ndim == 2 and vector.shape[1] == 1 else vector


def _is_frame(data: Any) -> bool:
    if isinstance(data, list | tuple) or is_foreign(data):
        return False
    from mahalo.rows.frames import is_frame

    return is_frame(data)


def _dimensions(data: Any) -> int:
    # np.ndim would copy a polars or Arrow table to find out.
    return len(data.shape) if hasattr(data, "shape") else np.ndim(data)


def _is_chunks(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return len(data) > 0 and (isinstance(data[0], Table) or _dimensions(data[0]) == 2)
    return (
        isinstance(data, Iterable)
        and not isinstance(data, str | bytes | dict | range)
        and not any(hasattr(data, sign) for sign in ("shape", "__array__", "collect"))
    )


def _as_weights(weights: Any, table: Table) -> Array:
    double = type_on_device(DOUBLE, table.values)
    if table.xp is not np and is_foreign(weights):
        weights = table.xp.astype(weights, double)
    else:
        weights = to_device(as_numbers(as_vector(weights)), table.values, double)
    weights = _one_per_row(weights, table, "weights")
    valid = (weights >= 0) & (weights < np.inf)
    if not table.xp.all(valid):
        row = int(to_host(valid).argmin())
        raise DataError(
            f"Row {table.start + row:,} has the weight {float(weights[row])}. "
            "Weights count copies of a row, so they must be finite and not negative."
        )
    return weights


def _one_per_row(values: Array, table: Table, what: str) -> Array:
    if tuple(values.shape) != (table.count,):
        raise DataError(
            f"There are {table.count:,} rows, but the {what} have shape {tuple(values.shape)}. "
            "Pass one for each row."
        )
    return values
