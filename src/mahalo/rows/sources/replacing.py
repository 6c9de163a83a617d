"""The caller's own kind of table, with some cells replaced and all others as they were."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

import numpy as np

from mahalo.rows.arrays import Floats, Mask, is_foreign, namespace, to_device, to_host
from mahalo.rows.schema import Schema
from mahalo.rows.sources import _is_chunks, records
from mahalo.rows.sources.cells import is_sparse
from mahalo.rows.sources.tables import is_frame
from mahalo.rows.sources.wrapped import is_instance, xarray_names
from mahalo.rows.table import Table
from mahalo.rows.types import Column, Native


class Replacements(NamedTuple):
    """New `values` for the `chosen` cells of some `columns`, with categories as codes."""

    values: Floats
    chosen: Mask
    columns: tuple[str, ...] | None
    schema: Schema


def rewritten(data: Native, replacements: Callable[[Native], Replacements]) -> Native:
    """Each chunk with its own replacements. Chunks give a list, and Dask stays lazy."""
    rewrite = functools.partial(_rewritten, replacements)
    if is_instance(data, "xarray", "DataArray") and data.chunks:
        return data.copy(data=rewritten(data.data, replacements))
    if hasattr(data, "__dask_graph__") and hasattr(data, "map_partitions"):
        return data.map_partitions(rewrite, meta=data._meta)
    if hasattr(data, "map_blocks") and not is_instance(data, "xarray", "DataArray"):
        whole_rows = data.rechunk({1: -1}) if data.ndim > 1 else data
        return whole_rows.map_blocks(rewrite, meta=data._meta)
    if not records.is_records(data) and not isinstance(data, Table) and _is_chunks(data):
        return [rewrite(chunk) for chunk in data]
    return rewrite(data)


def _rewritten(replacements: Callable[[Native], Replacements], data: Native) -> Native:
    if hasattr(data, "collect"):
        return _rewritten(replacements, data.collect()).lazy()
    new = replacements(data)
    if records.is_records(data):
        return _in_records(data, new)
    if is_instance(data, "xarray", "DataArray"):
        return data.copy(data=_in_array(data.data, new, xarray_names(data)))
    if is_frame(data):
        return _in_frame(data, new)
    return _in_array(data.values if isinstance(data, Table) else data, new)


def _in_array(data: Native, new: Replacements, names: tuple[str, ...] | None = None) -> Native:
    data = data.toarray() if is_sparse(data) else data
    rows, columns = np.divmod(np.flatnonzero(new.chosen), new.chosen.shape[1])
    fresh, cells = new.values[rows, columns], np.array(to_host(data))
    for column, levels in new.schema.levels.items():
        own = columns == column
        fresh[own] = np.array(levels, float)[fresh[own].astype(np.intp)]
    if np.ma.isMaskedArray(data):
        cells = np.ma.filled(data.astype(np.result_type(data, np.float32)), np.nan).copy()
    elif cells.dtype.kind == "O":
        cells = cells.astype(float)
    if names and new.columns:
        columns = np.array([names.index(name) for name in new.columns])[columns]
    if cells.dtype.kind != "f":
        fresh = np.rint(fresh)
        cells = cells if (fresh.astype(cells.dtype) == fresh).all() else cells.astype(float)
    if len(rows):
        cells.reshape(len(new.values), -1)[rows, columns] = fresh
    if is_foreign(data):
        return to_device(cells, data, data.dtype if cells.dtype.kind == "f" else None)
    return namespace(data).asarray(cells)


def _cells(new: Replacements, place: int) -> tuple[list[int], list[object]]:
    """The chosen rows of one column, and their numbers or levels."""
    rows = np.flatnonzero(new.chosen[:, place])
    values, levels = new.values[rows, place].tolist(), new.schema.levels.get(place)
    return rows.tolist(), values if levels is None else [levels[int(code)] for code in values]


def _in_records(data: Native, new: Replacements) -> Native:
    one = records.is_one_record(data)
    by_column = isinstance(data, Mapping) and not one
    copies: Native = (
        {name: list(cells) for name, cells in data.items()}
        if by_column
        else [dict(record) for record in ([data] if one else data)]
    )
    for place, name in enumerate(new.columns or ()):
        for row, cell in zip(*_cells(new, place), strict=True):
            outer, inner = (name, row) if by_column else (row, name)
            copies[outer][inner] = cell
    return copies[0] if one else copies


def _in_frame(data: Native, new: Replacements) -> Native:
    import narwhals as nw

    frame = nw.from_native(data, allow_series=True)
    if isinstance(frame, nw.Series):
        if len(new.values) == len(frame):
            return _in_column(frame, *_cells(new, 0)).to_native()
        # pandas gives one row as a series.
        return _in_frame(data.to_frame().T.infer_objects(), new).iloc[0]
    keys = {str(key): key for key in frame.columns}
    named = new.columns and set(new.columns) <= set(keys)
    changed = frame.clone()
    for place in np.flatnonzero(new.chosen.any(axis=0)).tolist():
        key = keys[new.columns[place]] if named and new.columns else frame.columns[place]
        column = _in_column(frame.get_column(key), *_cells(new, place))
        if frame.implementation.is_pandas_like():
            changed.to_native()[key] = column.to_native()
        else:
            changed = changed.with_columns(column)
    return changed.to_native()


def _in_column(column: Column, rows: list[int], cells: list[Native]) -> Column:
    """It keeps its type, so whole numbers are rounded, unless that type cannot hold the cells."""
    import narwhals as nw

    kind, backend = column.dtype, column.implementation
    text = any(isinstance(cell, str) for cell in cells)
    if kind.is_integer():
        cells = [round(float(cell)) for cell in cells]
        limits = np.iinfo(str(kind).lower().replace("128", "64"))
        if not all(limits.min <= cell <= limits.max for cell in cells):
            column, kind = column.cast(nw.Int64), nw.Int64()
    elif kind == nw.Boolean:
        cells = [str(cell).lower() in ("true", "1", "1.0") for cell in cells]
    if backend.is_pandas_like():
        native = column.to_native().copy()
        if isinstance(native.dtype, type(native.iloc[:0].astype("category").dtype)):
            fresh = [cell for cell in dict.fromkeys(cells) if cell not in native.cat.categories]
            native = native.cat.add_categories(fresh)
        elif kind.is_float():
            cells = np.array(cells, str(kind).lower())  # type: ignore[assignment]
        native.iloc[rows] = cells
        return cast("Column", nw.from_native(native, series_only=True))
    if kind in (nw.Categorical, nw.Enum):
        return _in_column(column.cast(nw.String), rows, cells).cast(kind)
    if not (kind.is_numeric() or kind in (nw.String, nw.Boolean)):  # Nothing but nulls.
        column = column.cast(kind := nw.String() if text else nw.Float64())
    fresh_cells = nw.new_series(column.name, cells, backend=backend).cast(kind)
    return column.scatter(rows, fresh_cells) if rows else column
