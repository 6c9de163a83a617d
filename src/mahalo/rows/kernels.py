"""The kernels' one interface, and the choice between their two forms."""

import functools
import importlib
from types import ModuleType
from typing import Any

import numpy as np

from mahalo.rows import portable
from mahalo.rows.affine import Affine
from mahalo.rows.arrays import DOUBLE, SINGLE, Array, Floats
from mahalo.rows.table import Table

# Loading numba takes about half a second, so only a large job starts it. Once it is there,
# all but the smallest jobs use it, and no size is slower than a larger one.
LARGE_CELLS = 1 << 22
LARGE_FILE_CELLS = 1 << 27
SMALL_CELLS = 1 << 14

# For one column, and beyond these widths, NumPy is as fast as the compiled loops.
_WIDEST_DENSE, _WIDEST = 1536, 4096
_NARROWEST_SINGLE = 48
_FAINT = 1e-24

_loaded: ModuleType | None = None


def form(table: Table, widest: int = _WIDEST) -> Any:
    """The module whose kernels suit this table."""
    global _loaded
    if table.xp is not np or not 1 < table.width <= widest or table.job_cells < SMALL_CELLS:
        return portable
    large = LARGE_FILE_CELLS if table.from_file else LARGE_CELLS
    if _loaded is None and table.job_cells >= large:
        _loaded = importlib.import_module("mahalo.rows.compiled")
    return _loaded or portable


def single_products_pay(table: Table) -> bool:
    """Whether outer products would be faster in float32, and enough rows could justify them."""
    return (
        table.xp is np
        and table.dtype == SINGLE
        and _NARROWEST_SINGLE < table.width < table.count // 4
    )


def accumulate(
    table: Table, shift: Floats, cross: bool, dtype: np.dtype[Any]
) -> tuple[Floats, Floats]:
    """Weighted sums of `x - shift`, and of its outer products (`cross`) or its squares."""
    add_up = functools.partial(form(table).accumulate, table.values, shift, table.weights, cross)
    if dtype == SINGLE:
        scale = _scale(table, shift)
        sums, products = add_up(SINGLE, scale)
        # A column that is zero in most rows may hide values too small to square.
        faint = np.flatnonzero(products.diagonal() < _FAINT)
        if not len(faint) or (np.asarray(table.select(faint).values) == shift[faint]).all():
            return (
                (sums, products)
                if scale is None
                else (sums / scale, products / scale / scale[:, None])
            )
    sums, products = add_up(DOUBLE, None)
    return sums, products


def _scale(table: Table, shift: Floats) -> Floats | None:
    """Powers of two that keep the columns' products within float32, if any column needs one."""
    sizes = np.abs(table.few(16) - shift).max(axis=0)
    exponents = np.frexp(np.where(sizes > 0, sizes, shift))[1].clip(-120, 120)
    return 0.5**exponents if np.abs(exponents).max() > 20 else None


def project(affine: Affine, table: Table, out: Array) -> bool:
    """Write the mapped rows to `out`. Return whether all of them are surely finite."""
    dense = affine.mixes and affine.matrix[0, -1] != 0
    return bool(form(table, _WIDEST_DENSE if dense else _WIDEST).project(table.values, affine, out))


def squared_norms(affine: Affine, table: Table, out: Array) -> bool:
    """Write the mapped rows' squared lengths to `out`. Return whether all are surely finite."""
    return bool(form(table).squared_norms(table.values, affine, out))


def all_squared_norms(affine: Affine, table: Table) -> Array:
    """`squared_norms` of a whole table, as a new array, on all cores."""
    return table.fill(functools.partial(squared_norms, affine))
