"""Data frames of any library, in and out, through narwhals."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from mahalo.errors import DataError, name_columns
from mahalo.rows.arrays import DOUBLE, Array, DType
from mahalo.rows.columns import Columns
from mahalo.rows.sources.selection import Selection
from mahalo.rows.table import Table
from mahalo.rows.types import PerRow


class FrameTable(Table):
    """A frame's measurements. Results with names come back as a frame of the same kind."""

    def __init__(self, cells: Array, columns: list[str] | None, start: int, frame: Any) -> None:
        super().__init__(cells, columns, start=start)
        self._frame = frame

    def map(
        self,
        compute: Callable[[Table], Array],
        width: int | None = None,
        dtype: DType | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        result = compute(self)
        return result if names is None else _like_frame(result, names, self._frame)


def is_frame(data: Any) -> bool:
    """Whether this is a data frame or a single column of one."""
    data = _native(data)
    if dependencies.is_polars_lazyframe(data):
        raise DataError("Received a lazy frame. Pass its .collect() or its .collect_batches().")
    return bool(dependencies.is_into_dataframe(data) or dependencies.is_into_series(data))


def names_of(data: Any) -> list[str]:
    """A frame's column names. An array has none."""
    data = _native(data)
    keys = (
        data.column_names if dependencies.is_pyarrow_table(data) else getattr(data, "columns", ())
    )
    return [str(key) for key in keys]


def read_frame(
    data: Any, selection: Selection, start: int
) -> tuple[Table, PerRow | None, PerRow | None]:
    """A frame's measurements, without copying them where possible, and its weights and labels."""
    frame = _wrap(_native(data), selection)
    keys = frame.columns
    available = [str(key) for key in keys]
    named = _is_named(keys, selection.columns)
    chosen = (selection if named else selection._replace(columns=None)).choose(available)
    if not chosen:
        raise DataError("The data has no columns of measurements.")
    names = [available[index] for index in chosen]
    cells = _cells([frame.get_column(keys[index]) for index in chosen], names)
    table = FrameTable(cells, names if named else None, start, frame)
    weights, labels = (
        frame.get_column(keys[available.index(extra)]) if isinstance(extra, str) else extra
        for extra in (selection.weights, selection.labels)
    )
    return table, weights, labels


def read_vector(data: Any) -> NDArray[Any]:
    """A column of labels or weights, each of its own type, with None for a null."""
    column: Any = nw.from_native(_native(data), allow_series=True)
    if isinstance(column, nw.DataFrame):
        if len(column.columns) != 1:
            raise DataError(f"Labels and weights must be one column, not {len(column.columns)}.")
        column = column.get_column(column.columns[0])
    if column.dtype.is_float() or not (column.dtype.is_temporal() or column.null_count()):
        return np.asarray(column.to_numpy())
    # NumPy's own conversion makes floats of integers, and gives Arrow's null categories a label.
    values = np.fromiter(column.to_list(), object, len(column))
    values[column.is_null().to_numpy()] = None
    return values


def _like_frame(values: NDArray[Any], names: Sequence[str], frame: Any) -> Any:
    """Put results into a frame of the same library, with the same index."""
    own = frame.columns
    key_of = {str(key): key for key in own}
    keys = [key_of.get(name, name) for name in names]
    if not keys:
        keys = own if len(own) == values.shape[1] else [f"x{i}" for i in range(values.shape[1])]
    if frame.implementation.is_pandas_like():
        # One block that shares the array's memory; column by column would copy it.
        native = frame.to_native()
        columns = native.columns if keys == own else keys
        return type(native)(values, index=native.index, columns=columns, copy=False)
    by_name = dict(zip(keys, values.T, strict=True))
    return nw.from_dict(by_name, backend=frame.implementation).to_native()


def join_frames(frames: list[Any]) -> Any:
    return nw.concat([nw.from_native(frame) for frame in frames]).to_native()


def _native(data: Any) -> Any:
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(data, arrow.RecordBatch):
        return arrow.Table.from_batches([data])
    if arrow and isinstance(data, arrow.Array):
        return arrow.chunked_array([data])
    return data.to_native() if isinstance(data, nw.DataFrame | nw.LazyFrame | nw.Series) else data


def _is_named(keys: list[Any], wanted: tuple[str, ...] | None) -> bool:
    """Any key is a name, except in a lone unnamed column, and pandas' 0, 1, … in place of words."""
    if keys in ([0], [""]) and len(wanted or ()) <= 1:
        return False
    return not wanted or keys != list(range(len(keys))) or any(map(str.isdigit, wanted))


def _wrap(data: Any, selection: Selection) -> Any:
    if dependencies.is_pandas_like_series(data):
        # pandas gives a single row as a series whose index holds the names.
        first = selection.columns[0] if selection.columns else None
        if selection.width not in (None, 1) or (first and first != data.name and first in data):
            data = data.to_frame().T.infer_objects()
        else:
            data = data.to_frame(data.name if isinstance(data.name, str) else 0)
    elif dependencies.is_into_series(data):
        return nw.from_native(data, series_only=True).to_frame()
    if repeated := [name for name, count in Counter(names_of(data)).items() if count > 1]:
        raise DataError(f"Several columns are named {repeated[0]!r}. Give each its own name.")
    return nw.from_native(data, eager_only=True)


def _cells(columns: list[Any], names: list[str]) -> Columns | NDArray[Any]:
    arrays = [_numbers(column) for column in columns]
    if other := [index for index, array in enumerate(arrays) if array is None]:
        raise DataError(
            f"Only numbers can be measured, but {name_columns(other, names)} "
            f"{'is' if len(other) == 1 else 'are'} not numeric (the first is "
            f"{columns[other[0]].dtype}). Select the numeric columns, or convert these."
        )
    cells = Columns([array for array in arrays if array is not None])
    first, size = cells.arrays[0], cells.dtype.itemsize
    alike = cells.uniform and (cells.strides == first.strides[0]).all()
    if alike and min(cells.shape) > 1 and (np.diff(cells.addresses) == size).all():
        # The frame wraps a row-major array, which is far quicker to read as one.
        return as_strided(first, cells.shape, (first.strides[0], size), writeable=False)
    return cells


def _numbers(column: Any) -> NDArray[Any] | None:
    """A column's cells with NaN for nulls, or None if they are not real numbers."""
    kind = column.dtype
    if kind.is_numeric() or kind == nw.Boolean:
        if kind not in (nw.Decimal, nw.Int128, nw.UInt128):
            array = np.asarray(column.to_numpy())
            # With nulls, polars makes small integers float32, which would pass for their type.
            if array.dtype.kind in ("f" if kind.is_float() else "iub"):
                return array.view(np.uint8) if array.dtype.kind == "b" else array
        return np.asarray(column.cast(nw.Float64).to_numpy())
    if 0 < len(column) == column.null_count():
        return np.full(len(column), np.nan)  # Nothing told the library this column's type.
    if kind not in (nw.Object, nw.Unknown):
        return None
    array = np.asarray(column.to_native())
    if array.dtype.kind == "O":
        array = np.where(column.is_null().to_numpy(), np.nan, array)
        if not all(issubclass(each, Real | Decimal | np.bool_) for each in set(map(type, array))):
            return None
    elif array.dtype.kind not in "fiub":
        return None
    # A float32 keeps its type, which tells how much of it is rounding.
    return array.astype(np.float32 if array.dtype.str[1:] == "f4" else DOUBLE)
