"""Wrap one in-memory chunk, with its weights and labels, and check them."""

import numpy as np

from mahalo.errors import DataError
from mahalo.rows.arrays import (
    DOUBLE,
    AnyArray,
    Array,
    is_foreign,
    on_same_device,
    to_device,
    to_host,
    type_on_device,
)
from mahalo.rows.kernels import dispatch
from mahalo.rows.sources.cells import as_matrix, as_numbers
from mahalo.rows.sources.records import is_records, read_records
from mahalo.rows.sources.selection import Selection
from mahalo.rows.sources.wrapped import is_instance, read_jax, read_xarray
from mahalo.rows.table import Table
from mahalo.rows.types import PerRow


def as_table(data: object, selection: Selection, start: int = 0) -> Table:
    """An array, a frame or a table, whose first row has the number `start` in the whole input."""
    columns, width, weights, labels = selection[:4]
    if isinstance(data, Table):
        table = data
        if isinstance(labels, str) and data.labels is not None:
            labels = None  # That column has been read already.
    elif type(data) is np.ndarray and data.ndim == 2 and data.dtype.char in "fd":
        table = Table(data, start=start)
    elif is_records(data):
        table, weights, labels = read_records(data, selection, start)
    elif is_instance(data, "xarray", "DataArray"):
        table = read_xarray(data, width, start)
    elif is_instance(data, "jax", "Array"):
        table = read_jax(data, width, start)
    elif is_frame(data):
        from mahalo.rows.sources.frames import read_frame

        table, weights, labels = read_frame(data, selection, start)
    else:
        table = Table(as_matrix(data, width), start=start)
    if table.columns and columns and table.columns != columns:
        table = table.select(selection._replace(labels=labels).choose(table.columns))
    if table.xp is np and not isinstance(data, Table):
        dispatch.expect(table.count * table.width, table.width, table.dtype)
    check_width(table.width, width)
    if weights is not None:
        table = table.with_weights(as_weights(weights, table))
    if labels is not None:
        table = table.with_labels(_one_per_row(as_vector(labels), table, "labels"))
    return table


def check_width(width: int, needed: int | None) -> None:
    if not width:
        raise DataError("The data has no columns.")
    if needed not in (None, width):
        raise DataError(f"The data has {width:,} columns, but {needed:,} are needed.")


def as_vector(values: PerRow) -> AnyArray:
    """Labels or weights as a host array."""
    if isinstance(values, str):
        raise DataError(f"{values!r} names a column, but the data is not a table with names.")
    if isinstance(values, list | tuple) and len({isinstance(item, str) for item in values}) > 1:
        # NumPy would turn a NaN among strings into the word "nan".
        return np.array(values, dtype=object)
    if is_frame(values):
        from mahalo.rows.sources.frames import read_vector

        return read_vector(values)
    vector = to_host(values)
    return vector[:, 0] if vector.ndim == 2 and vector.shape[1] == 1 else vector


def is_frame(data: object) -> bool:
    """Whether this is a data frame or one column of it. Arrays are told without any import."""
    if isinstance(data, np.ndarray | list | tuple) or is_foreign(data):
        return False
    from mahalo.rows.sources import frames

    return frames.is_frame(data)


def as_weights(given: PerRow, table: Table) -> Array:
    """One float64 weight for each row, on the rows' device."""
    double = type_on_device(DOUBLE, table.values)
    if (
        table.xp is not np
        and on_same_device(given, table.values)
        and getattr(given, "ndim", 0) == 1
    ):
        weights = table.xp.astype(as_matrix(given, 1)[:, 0], double)
    else:
        weights = to_device(as_numbers(as_vector(given)), table.values, double)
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
