"""The choice between the kernels' two forms.

Loading the compiled form takes longer than most jobs. So a process keeps an account of the time
that it would have saved, and loads it once that time, with the work in sight, repays the load.
The account is kept from the sizes of the work, not by the clock, so that it ignores other load.
A background thread would not help: loading holds the GIL, which the portable form needs.
"""

import functools
import importlib
import math
import os
import sys
from pathlib import Path
from types import ModuleType

import numpy as np

from mahalo.rows.arrays import DOUBLE, SINGLE, DType, Floats
from mahalo.rows.kernels import portable
from mahalo.rows.table import Table

# What a kernel's first use costs, with and without a copy in numba's cache.
_LOAD_SECONDS, _COMPILE_SECONDS = 0.5, 1.5
# What the compiled form saves on one pass, on two cores. It hardly depends on the width.
_SAVED_PER_CELL = 0.6e-9
# For less work than this, for one column, and beyond this width, NumPy is as fast.
SMALL_CELLS = 1 << 14
WIDEST = 4096
_NARROWEST_SINGLE, _NARROWEST_PORTABLE_SINGLE, _LARGE_CELLS = 48, 11, 1 << 20
# A sum of float32 squares that is smaller than this may have lost terms to underflow.
_FAINT = 1e-24

# The seconds lost so far, and the most that they were expected to reach.
_lost = _foreseen = 0.0


def load() -> None:
    """Use the compiled form from now on, as a process that has long been running does."""
    foresee(math.inf)
    _compiled()


def expect(cells: float, width: int) -> None:
    """Announce a pass over so many host cells."""
    if 1 < width <= WIDEST:
        foresee(cells * _SAVED_PER_CELL)


def foresee(saving: float) -> None:
    """Announce work on which the compiled form would save so many seconds."""
    global _foreseen
    _foreseen = max(_foreseen, _lost + saving)


def is_repaid(kernel: str, saving: float) -> bool:
    """Whether to run the compiled `kernel` now. If not, the seconds it is `saving` are lost."""
    global _lost
    worth = max(_foreseen, _lost)
    if worth >= _LOAD_SECONDS and worth >= _price(kernel):
        return _compiled() is not portable
    _lost += saving
    return False


def form(table: Table, kernel: str, widest: int = WIDEST) -> ModuleType:
    """The module whose `kernel`, "accumulate" or "apply", is to run on this table."""
    cells = table.count * table.width
    suits = cells >= SMALL_CELLS and table.xp is np and 1 < table.width <= widest
    return _compiled() if suits and is_repaid(kernel, cells * _SAVED_PER_CELL) else portable


@functools.cache
def _price(kernel: str) -> float:
    """The seconds that the kernel's first use costs. Asking numba would cost most of them."""
    index = f"*.{kernel}-*.py{sys.version_info.major}{sys.version_info.minor}*.nbi"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        found = Path(chosen).glob(f"compiled_*/{index}")
    elif os.access(own := Path(__file__).with_name("compiled"), os.W_OK):
        found = own.glob(f"__pycache__/{index}")
    else:
        return _LOAD_SECONDS  # The cache is in one of the user's folders; hope for the best.
    return _LOAD_SECONDS if any(found) else _COMPILE_SECONDS


@functools.cache
def _compiled() -> ModuleType:
    # The loops use vector operations that exist only when compiled.
    if importlib.import_module("numba").config.DISABLE_JIT:
        return portable
    return importlib.import_module("mahalo.rows.kernels.compiled")


def single_products_pay(table: Table) -> bool:
    """Whether outer products would be faster in float32, and enough rows could justify them."""
    if table.xp is not np or table.dtype != SINGLE or table.width >= table.count // 4:
        return False
    if table.width > _NARROWEST_SINGLE:
        return True
    # For fewer columns, the compiled loop in float64 beats BLAS in float32.
    large = table.width > _NARROWEST_PORTABLE_SINGLE and table.count * table.width > _LARGE_CELLS
    return large and not is_repaid("accumulate", 0.0)


def accumulate(table: Table, shift: Floats, outer: bool, dtype: DType) -> tuple[Floats, Floats]:
    """Weighted sums of `x - shift`, and of its `outer` products or else its squares."""
    kernels = form(table, "accumulate")
    add_up = functools.partial(kernels.accumulate, table.values, shift, table.weights, outer)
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
