"""The choice between the kernels' two forms."""

import functools
import importlib
from types import ModuleType

import numpy as np

from mahalo.rows.arrays import DOUBLE, SINGLE, DType, Floats
from mahalo.rows.kernels import portable
from mahalo.rows.table import Table

# Loading numba takes about half a second, so only a large job starts it. Once it is there,
# all but the smallest blocks use it.
LARGE_CELLS = 1 << 22
SMALL_CELLS = 1 << 14

# For one column, and beyond this width, NumPy is as fast as the compiled loops.
WIDEST = 4096
_NARROWEST_SINGLE = 48
_FAINT = 1e-24

_worth_loading = False


def expect(cells: float, width: int) -> None:
    """Announce a job on so many host cells, which may make the compiled form worth loading."""
    global _worth_loading
    _worth_loading = _worth_loading or (cells >= LARGE_CELLS and 1 < width <= WIDEST)


def form(table: Table, widest: int = WIDEST, cells: int | None = None) -> ModuleType:
    """The module whose kernels suit this table, or work on so many `cells` of it."""
    cells = table.count * table.width if cells is None else cells
    if _worth_loading and table.xp is np and 1 < table.width <= widest and cells >= SMALL_CELLS:
        return _compiled()
    return portable


@functools.cache
def _compiled() -> ModuleType:
    # The loops use vector operations that exist only when compiled.
    if importlib.import_module("numba").config.DISABLE_JIT:
        return portable
    return importlib.import_module("mahalo.rows.kernels.compiled")


def single_products_pay(table: Table) -> bool:
    """Whether outer products would be faster in float32, and enough rows could justify them."""
    return (
        table.xp is np
        and table.dtype == SINGLE
        and _NARROWEST_SINGLE < table.width < table.count // 4
    )


def accumulate(table: Table, shift: Floats, outer: bool, dtype: DType) -> tuple[Floats, Floats]:
    """Weighted sums of `x - shift`, and of its `outer` products or else its squares."""
    add_up = functools.partial(form(table).accumulate, table.values, shift, table.weights, outer)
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
