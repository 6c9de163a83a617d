"""One column whose cells are equally long lists of numbers, as embeddings are stored."""

import narwhals as nw
import numpy as np

from mahalo.errors import DataError
from mahalo.rows.arrays import AnyArray, Floats
from mahalo.rows.types import Column, Native


def holds_vectors(column: Column) -> bool:
    """Whether the cells are lists of numbers. pandas tells that only by its cells."""
    kind = column.dtype
    if isinstance(kind, nw.List | nw.Array):
        return bool(kind.inner.is_numeric())
    if kind != nw.Object:
        return False
    first = np.asarray(next(iter(column.drop_nulls().to_native()), None))
    return first.ndim == 1 and first.dtype.kind in "fiu"


def read_vectors(column: Column, width: int | None) -> AnyArray:
    """The lists as rows, without a copy where they lie end to end. A null is a row of NaN."""
    nulls = column.is_null().to_numpy() if column.null_count() else None
    present = column if nulls is None else column.drop_nulls()
    if not len(present):
        width = column.dtype.size if isinstance(column.dtype, nw.Array) else width
        return np.full((len(column), width or 0), np.nan)
    cells, lengths = _end_to_end(present)
    if cells.dtype.kind not in "fiu" or lengths.min() != lengths.max():
        raise DataError(
            f"The lists in column {column.name!r} must hold equally many numbers, but they have "
            f"{lengths.min():,} to {lengths.max():,} cells of type {cells.dtype}."
        )
    rows = cells.reshape(len(present), lengths[0])
    if nulls is None:
        return rows
    padded = np.full((len(column), lengths[0]), np.nan, _with_nan(rows.dtype))
    padded[~nulls] = rows
    return padded


def _with_nan(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    return dtype if dtype.kind == "f" else np.dtype(float)


def _end_to_end(column: Column) -> tuple[AnyArray, AnyArray]:
    """All the lists' cells, and each list's length."""
    native = column.to_native()
    if column.dtype == nw.Object:
        lists = [np.ravel(cell) for cell in native]
        return np.concatenate(lists), np.array([len(cells) for cells in lists])
    if column.implementation.is_polars():
        lists = native.arr if column.dtype == nw.Array else native.list
        cells = lists.explode(empty_as_null=False)
        # With nulls, polars makes small integers float32, which would pass for their type.
        exact = cells.dtype.is_float() or not (cells.has_nulls() or cells.dtype.is_decimal())
        return (cells if exact else cells.cast(float)).to_numpy(), lists.len().to_numpy()
    import pyarrow.compute as pc

    arrow = native if column.implementation.is_pyarrow() else column.to_arrow()
    return np.asarray(pc.list_flatten(arrow)), np.asarray(pc.list_value_length(arrow))


def as_vectors(values: Floats, like: Column) -> Native:
    """Rows as a column of the same library, name, index and kind of list."""
    native, fixed = like.to_native(), like.dtype == nw.Array
    if like.implementation.is_polars():
        lists = type(native)(like.name, values)
        return lists if fixed else lists.arr.to_list()
    if not like.dtype.is_nested():
        return type(native)(list(values), native.index, object, native.name)
    import pyarrow as pa

    lists = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    pandas = like.implementation.is_pandas_like()
    if not fixed:
        large = pa.types.is_large_list(native.dtype.pyarrow_dtype if pandas else native.type)
        lists = lists.cast((pa.large_list if large else pa.list_)(lists.type.value_type))
    if pandas:
        return type(native)(lists, native.index, type(native.dtype)(lists.type), native.name)
    return pa.chunked_array([lists])
