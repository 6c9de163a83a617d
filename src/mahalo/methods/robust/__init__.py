"""The reweighted minimum covariance determinant: a fit that up to half the rows cannot pull."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mahalo.errors import DataError
from mahalo.methods import usable
from mahalo.methods.robust.screen import Screen, fewest_rows, find_screen
from mahalo.methods.robust.ties import Fences, Repeats, value_counts
from mahalo.model.moments import Moments
from mahalo.model.shapes import Full
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Floats, Mask
from mahalo.rows.sampling import Sample
from mahalo.rows.view import View

# The search only has to tell good rows from bad; the estimate then comes from all of them.
_SEARCH_ROWS = 10_000
_SEARCH_ROWS_PER_COLUMN = 10
MOST_ROBUST_COLUMNS = 2_048
_WAY_OUT = " Pass robust=False."


class TooFewRows(DataError):
    """There are too few different rows for a robust fit."""

    @property
    def reason(self) -> str:
        return str(self).removesuffix(_WAY_OUT)


@dataclass(frozen=True)
class RobustFit:
    """The estimate, the test of which rows are in it, and the two-valued columns' values.

    `rows` counts the complete rows, in the estimate or not.
    """

    moments: Moments
    passes: Callable[[Table], Mask]
    searched: bool
    two_valued: dict[int, list[float]]
    rows: float


def fit_robust(rows: Rows, missing: str | None) -> RobustFit:
    if rows.width > MOST_ROBUST_COLUMNS:
        raise DataError(
            f"A robust fit takes at most {MOST_ROBUST_COLUMNS:,} columns, not {rows.width:,}. "
            "Pass robust=False, or fewer columns."
        )
    rows = rows.repeatable()
    size = max(_SEARCH_ROWS, _SEARCH_ROWS_PER_COLUMN * rows.width)
    counts = Moments.of(rows, variances_only=True)
    usable.usable_sums(counts, cross=False)
    usable.report_loss(counts, asked=missing == "drop")
    sample = Sample.of(rows, size)
    if counts.gaps or sample.weights is not None:
        sample = Sample.of(View(rows, lambda table: table.take(table.usable())), size)
    repeats = Repeats.of(sample.values, sample.weights)
    values = sample.values[repeats.for_search(size)]
    if len(values) < fewest_rows(rows.width):
        raise TooFewRows(
            f"A robust fit of {rows.width:,} columns needs {fewest_rows(rows.width):,} different "
            f"complete rows, but there are {len(repeats.first):,}.{_WAY_OUT}"
        )
    screen = find_screen(values, sample.precision)

    searched = screen.columns if screen else np.empty(0, np.intp)
    fences = Fences.of(values, np.setdiff1d(np.arange(rows.width), searched))
    passes = functools.partial(_passes, screen, fences)
    moments = rows.reduce(lambda table: _moments_within(repeats.discount(table), passes), add)
    spread = _untruncated(moments.sums.spread, screen) if screen else moments.sums.spread
    estimate = Moments.assemble(
        replace(moments.sums, spread=spread), None, moments.columns, moments.precision
    )
    distinct, commonest = value_counts(values)
    # A value that stands alone against a constant is a typo, not a category.
    binary = np.flatnonzero((distinct == 2) & ((1 - commonest) * len(values) > 1.5))
    two_valued = {int(column): np.unique(values[:, column]).tolist() for column in binary}
    return RobustFit(estimate, passes, screen is not None, two_valued, float(counts.sums.count))


def _passes(screen: Screen | None, fences: Fences, table: Table) -> Mask:
    return fences.passes(table) & (screen.passes(table) if screen else True)


def _moments_within(table: Table, passes: Callable[[Table], Mask]) -> Moments:
    def of_block(block: Table) -> Moments:
        # Taken out, not given weight 0: a wild row's square could overflow.
        return Moments.of_table(block.take(passes(block)), cross=True)

    return table.fold(of_block, add, 16 * table.width)


def _untruncated(spread: Floats, screen: Screen) -> Floats:
    """Make up for the clean rows that were cut, in the screened columns and all they explain."""
    if len(screen.columns) == len(spread):
        return spread * screen.inflation
    screened = Full(spread[np.ix_(screen.columns, screen.columns)], np.zeros(len(screen.columns)))
    explained = screened.whitener @ spread[screen.columns]
    return spread + (screen.inflation - 1) * (explained.T @ explained)
