"""Arrays that are read through another array: xarray's labelled ones, and JAX's immutable ones."""

import functools
import sys
from collections.abc import Callable, Sequence

import numpy as np

from mahalo.rows.arrays import Array, DType, Floats, precision_of
from mahalo.rows.sources.cells import as_matrix
from mahalo.rows.table import Table
from mahalo.rows.types import Native


class WrappedTable(Table):
    """Cells from a container. `rewrap(values, names)` puts a table of results in one like it."""

    def __init__(
        self,
        cells: Array,
        columns: Sequence[str] | None,
        start: int,
        rewrap: Callable[[Floats, Sequence[str]], Native],
        precision: Floats | None = None,
    ) -> None:
        super().__init__(cells, columns, start=start, precision=precision)
        self._rewrap = rewrap

    def map(
        self,
        compute: Callable[[Table], Array],
        width: int | None = None,
        dtype: DType | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        result = compute(self)
        return result if names is None else self._rewrap(result, names)


def is_instance(data: object, library: str, kind: str) -> bool:
    """`isinstance` for a class of a library that need not be installed or loaded."""
    return isinstance(data, getattr(sys.modules.get(library), kind, ()))


def read_jax(array: Native, width: int | None, start: int) -> Table:
    """The kernels write in place, which JAX forbids, so its arrays are measured on the host."""
    xp = array.__array_namespace__()
    # NumPy has no bfloat16.
    coarse = xp.isdtype(array.dtype, "real floating") and array.dtype.kind != "f"
    cells = as_matrix(np.asarray(array, np.float32 if coarse else None), width)
    step = float(xp.finfo(array.dtype).eps) if coarse else precision_of(cells)
    rewrap = functools.partial(_like_jax, array)
    return WrappedTable(cells, None, start, rewrap, np.full(cells.shape[1], step))


def _like_jax(array: Native, values: Floats, names: Sequence[str]) -> Native:
    return array.__array_namespace__().asarray(values, device=array.device)


def read_xarray(array: Native, width: int | None, start: int) -> Table:
    """A `DataArray` of rows × columns. The labels along the second dimension name the columns."""
    cells = as_matrix(array.data, width)
    names = xarray_names(array) if array.shape[-1:] == cells.shape[1:] else None
    return WrappedTable(cells, names, start, functools.partial(_like_xarray, array))


def xarray_names(array: Native) -> tuple[str, ...] | None:
    labels = array.indexes.get(array.dims[-1])
    return tuple(map(str, labels)) if labels is not None and labels.is_unique else None


def _like_xarray(array: Native, values: Floats, names: Sequence[str]) -> Native:
    if array.ndim != 2:
        return type(array)(values.reshape(array.shape), array.coords, array.dims)
    across = array.dims[1]
    if values.shape == array.shape and tuple(names) in ((), xarray_names(array)):
        return type(array)(values, array.coords, array.dims)
    of_rows = array.drop_vars([name for name in array.coords if across in array[name].dims])
    result = type(array)(values, of_rows.coords, array.dims)
    return result.assign_coords({across: list(names)}) if names else result
