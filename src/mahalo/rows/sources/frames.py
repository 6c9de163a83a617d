"""Data frames of any library, in and out, through narwhals."""

import functools
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal
from numbers import Real

import narwhals as nw
import numpy as np
from narwhals import dependencies
from numpy.lib.stride_tricks import as_strided

from mahalo.errors import DataError, name_columns
from mahalo.rows.arrays import DOUBLE, AnyArray, Floats
from mahalo.rows.columns import Columns
from mahalo.rows.schema import NUMBERS, Levels, Schema, coded
from mahalo.rows.sources.embeddings import as_vectors, holds_vectors, read_vectors
from mahalo.rows.sources.selection import Selection
from mahalo.rows.sources.wrapped import WrappedTable, is_instance
from mahalo.rows.table import Table
from mahalo.rows.types import Column, Frame, Native, PerRow

_FEW_ROWS = 16


def is_frame(data: Native) -> bool:
    """Whether this is a data frame or a single column of one."""
    data = _native(data)
    return bool(
        dependencies.is_into_dataframe(data)
        or dependencies.is_into_series(data)
        or dependencies.is_polars_lazyframe(data)
    )


def is_one_row(series: Native) -> bool:
    """Whether a pandas series can be a row: its cells are not whole rows themselves."""
    return not holds_vectors(nw.from_native(series, series_only=True))


def with_plain_columns(data: Native) -> Native:
    """A lazy frame collected, a column of embeddings as an array, and any other frame as it is."""
    data = data.collect() if dependencies.is_polars_lazyframe(data) else data
    vectors = _vector_column(_wrap(_native(data), Selection()), Selection())
    return data if vectors is None else read_vectors(vectors, None)


def names_of(data: Native) -> list[str]:
    """A frame's column names. An array has none."""
    data = _native(data)
    keys = (
        data.column_names if dependencies.is_pyarrow_table(data) else getattr(data, "columns", ())
    )
    return list(map(str, keys.tolist() if hasattr(keys, "tolist") else keys))


def read_frame(
    data: Native, selection: Selection, start: int
) -> tuple[Table, PerRow | None, PerRow | None]:
    """A frame's measurements, without copying them where possible, and its weights and labels."""
    if (request := _request(data, selection, start)) is not None:
        return request, selection.weights, selection.labels
    data = _native(data)
    frame = _wrap(data, selection)
    keys = frame.columns
    available = [str(key) for key in keys]
    cells: Columns | AnyArray
    schema = NUMBERS
    if (vectors := _vector_column(frame, selection)) is not None:
        cells, names = read_vectors(vectors, selection.width), None
        selection._replace(columns=None).require(available)
        rewrap = functools.partial(_like_vectors, data, vectors)
    else:
        named = _is_named(keys, selection.columns)
        chosen = (selection if named else selection._replace(columns=None)).choose(available)
        if not chosen:
            raise DataError("The data has no columns of measurements.")
        names = [available[index] for index in chosen]
        if selection.categories or (few := _few_numbers(frame.to_native(), chosen)) is None:
            cells, schema = _cells([frame.get_column(keys[i]) for i in chosen], names, selection)
        else:
            cells = few
        names, rewrap = names if named else None, functools.partial(_like_frame, data, frame)
    table = WrappedTable(cells, names, start, rewrap).with_schema(schema)
    weights, labels = (
        frame.get_column(keys[available.index(extra)]) if isinstance(extra, str) else extra
        for extra in (selection.weights, selection.labels)
    )
    return table, weights, labels


def _vector_column(frame: Frame, selection: Selection) -> "Column | None":
    """The column of embeddings, if there is one and other columns were not asked for by name."""
    if selection.columns and set(selection.columns) <= set(map(str, frame.columns)):
        return None
    keys = [key for key, kind in frame.schema.items() if kind.is_nested() or kind == nw.Object]
    found = [column for column in map(frame.get_column, keys) if holds_vectors(column)]
    if len(found) > 1:
        names = [str(column.name) for column in found]
        raise DataError(
            f"There are lists of numbers in {name_columns(range(len(names)), names)}. "
            "Select the one to measure."
        )
    rest = [key for key in frame.columns if key not in selection.extra_columns]
    # pandas gives no type to a chunk in which every list is missing.
    if len(rest) == 1 < (selection.width or 0) and frame.get_column(rest[0]).is_null().all():
        return frame.get_column(rest[0])
    return found[0] if found else None


def read_vector(data: Native) -> AnyArray:
    """A column of labels or weights, each of its own type, with None for a null."""
    column: Native = nw.from_native(_native(data), allow_series=True)
    column = column.collect() if isinstance(column, nw.LazyFrame) else column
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


def _like_vectors(given: Native, column: Column, values: Floats, names: Sequence[str]) -> Native:
    """Put results into one column of lists, in a container like the `given` one."""
    lists = as_vectors(values, column)
    if dependencies.is_into_series(given):
        return lists
    frame = nw.from_native(lists, series_only=True).alias(column.name).to_frame().to_native()
    return frame.lazy() if dependencies.is_polars_lazyframe(given) else frame


def _like_frame(
    given: Native, frame: "Frame | None", values: Floats, names: Sequence[str]
) -> Native:
    """Put results into a frame of the same library, with the same index."""
    frame = _wrap(given, Selection()) if frame is None else frame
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
    result = nw.from_dict(by_name, backend=frame.implementation).to_native()
    return result.lazy() if dependencies.is_polars_lazyframe(given) else result


def join_frames(frames: list[Native]) -> Native:
    return nw.concat([nw.from_native(frame) for frame in frames]).to_native()


def _native(data: Native) -> Native:
    if is_instance(data, "pyarrow", "RecordBatch") or is_instance(data, "pyarrow", "Array"):
        import pyarrow as pa

        return pa.chunked_array([data]) if isinstance(data, pa.Array) else pa.table(data)
    return data.to_native() if isinstance(data, nw.DataFrame | nw.LazyFrame | nw.Series) else data


def _is_named(keys: Sequence[Hashable], wanted: tuple[str, ...] | None) -> bool:
    """Any key is a name, except in a lone unnamed column, and pandas' 0, 1, … in place of words."""
    if keys in ([0], [""]) and len(wanted or ()) <= 1:
        return False
    return not wanted or keys != list(range(len(keys))) or any(map(str.isdigit, wanted))


def _wrap(data: Native, selection: Selection) -> Frame:
    if dependencies.is_polars_lazyframe(data):
        # Collected once, since a query need not give its rows in the same order twice.
        lazy = nw.from_native(data)
        available = lazy.collect_schema().names()
        if selection.columns and set(selection.columns) <= set(available):
            wanted = {*selection.columns, *selection.extra_columns}
            data = lazy.select(name for name in available if name in wanted).to_native()
        data = data.collect()
    elif dependencies.is_pandas_like_series(data):
        # pandas gives a single row as a series whose index holds the names.
        first = selection.columns[0] if selection.columns else None
        several = selection.width not in (None, 1)
        if (several or (first and first != data.name and first in data)) and is_one_row(data):
            data = data.to_frame().T.infer_objects()
        else:
            data = data.to_frame(data.name if isinstance(data.name, str) else 0)
    elif dependencies.is_into_series(data):
        data = nw.from_native(data, series_only=True).to_frame().to_native()
    if repeated := [name for name, count in Counter(names_of(data)).items() if count > 1]:
        raise DataError(f"Several columns are named {repeated[0]!r}. Give each its own name.")
    frame: Frame = nw.from_native(data, eager_only=True)
    return frame


def _request(data: Native, selection: Selection, start: int) -> Table | None:
    """A few plain rows from pandas that have just a model's columns, which need no narwhals."""
    names = selection.columns
    if not names or selection.categories or selection.extra_columns or not _is_few(data):
        return None
    if tuple(data.columns.tolist()) != names or (cells := _few_numbers(data, slice(None))) is None:
        return None
    return WrappedTable(cells, names, start, functools.partial(_like_frame, data, None))


def _is_few(data: Native) -> bool:
    return is_instance(data, "pandas", "DataFrame") and 0 < len(data) <= _FEW_ROWS


def _few_numbers(data: Native, chosen: list[int] | slice) -> Floats | None:
    """A copy of a few plain rows from pandas, which takes as long to give one column as all."""
    if not _is_few(data) or not set(data.dtypes.to_numpy()[chosen]) <= {DOUBLE, np.dtype(np.int64)}:
        return None
    return np.array(data.to_numpy()[:, chosen].real, DOUBLE)


def _cells(
    columns: list[Column], names: list[str], selection: Selection
) -> tuple[Columns | AnyArray, Schema]:
    arrays, levels = [_numbers(column) for column in columns], {}
    for index, column in enumerate(columns if selection.mixed or selection.categories else ()):
        no_number = arrays[index] is None or _holds_truths(column)
        if names[index] in selection.categories or (selection.mixed and no_number):
            arrays[index], levels[index] = _codes(column)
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
        whole = as_strided(first, cells.shape, (first.strides[0], size), writeable=False)
        return whole, Schema(levels)
    return cells, Schema(levels)


def _holds_truths(column: Column) -> bool:
    """pandas keeps booleans as objects, once a cell is missing."""
    if column.dtype != nw.Object:
        return column.dtype == nw.Boolean
    return {type(cell) for cell in column.drop_nulls().to_list()} == {bool}


def _codes(column: Column) -> tuple[Floats, Levels]:
    """Each cell's place among the column's own levels. Dates and lists have none."""
    if column.dtype.is_temporal() or column.dtype.is_nested():
        return np.full(len(column), np.nan), ()
    if column.implementation.is_pandas_like():
        try:
            codes, distinct = column.to_native().factorize()
        except TypeError:  # Lists cannot be hashed.
            return np.full(len(column), np.nan), ()
        return coded(distinct.tolist(), np.asarray(codes))
    if column.dtype in (nw.Categorical, nw.Enum):
        column = column.cast(nw.String)
    if not (distinct := column.drop_nulls().unique().to_list()):
        return np.full(len(column), np.nan), ()
    places = column.replace_strict(
        distinct, range(len(distinct)), default=-1, return_dtype=nw.Int64
    )
    return coded(distinct, places.fill_null(-1).to_numpy())


def _numbers(column: Column) -> AnyArray | None:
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
