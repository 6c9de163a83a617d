"""The choice between the kernels' two forms."""

import functools
import importlib
import math
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np

from mahalo.rows.arrays import DOUBLE, SINGLE, DType, Floats
from mahalo.rows.kernels import account, portable
from mahalo.rows.table import Table

# What the compiled form saves on a cell in one pass, on two cores: in float32, and else on narrow
# rows. The latter doubles at this width.
_SAVED_SINGLE, _SAVED_NARROW, _DOUBLING_WIDTH = 0.25e-9, 0.6e-9, 256
# For less work than this, for one column, and beyond this width, NumPy is as fast.
SMALL_CELLS = 1 << 14
WIDEST = 4096
_NARROWEST_SINGLE, _NARROWEST_PORTABLE_SINGLE, _LARGE_CELLS = 48, 11, 1 << 20
# A sum of float32 squares that is smaller than this may have lost terms to underflow.
_FAINT = 1e-24


def load() -> None:
    """Use the compiled form from now on, and wait for any loop that has to be compiled."""
    account.foresee(math.inf)
    account.waits = True


def expect(cells: float, width: int, dtype: DType = DOUBLE) -> None:
    """Announce so many host cells. Most tables get two passes: a fit, and its use."""
    if cells >= SMALL_CELLS and 1 < width <= WIDEST:
        account.foresee(2 * _saving(cells, width, dtype))


def _saving(cells: float, width: int, dtype: DType) -> float:
    if dtype == SINGLE:
        return cells * _SAVED_SINGLE
    return cells * _SAVED_NARROW * (1 + width / _DOUBLING_WIDTH)


def run(kernel: str, table: Table, *arguments: object, widest: int = WIDEST) -> Any:
    """Call the function of that name, in the form that suits the table, on its cells."""
    cells = table.count * table.width
    suits = cells >= SMALL_CELLS and table.xp is np and 1 < table.width <= widest
    if suits and account.is_repaid(_saving(cells, table.width, table.dtype)):
        with suppress(account.NotCompiled):
            return getattr(_compiled(), kernel)(table.values, *arguments)
    return getattr(portable, kernel)(table.values, *arguments)


@functools.cache
def _compiled() -> ModuleType:
    return importlib.import_module("mahalo.rows.kernels.compiled")


def single_products_pay(table: Table) -> bool:
    """Whether outer products would be faster in float32, and enough rows could justify them."""
    if table.xp is not np or table.dtype != SINGLE or table.width >= table.count // 4:
        return False
    if table.width > _NARROWEST_SINGLE:
        return True
    # For fewer columns, the compiled loop in float64 beats BLAS in float32.
    large = table.width > _NARROWEST_PORTABLE_SINGLE and table.count * table.width > _LARGE_CELLS
    return large and not account.is_repaid(0.0)


def accumulate(table: Table, shift: Floats, outer: bool, dtype: DType) -> tuple[Floats, Floats]:
    """Weighted sums of `x - shift`, and of its `outer` products or else its squares."""
    add_up = functools.partial(run, "accumulate", table, shift, table.weights, outer)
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
