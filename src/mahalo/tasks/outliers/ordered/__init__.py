"""The outlier test of rows in time order.

Neighbouring rows are alike, so a fit is closer to its own rows, and to any single row that it holds
out, than to rows that come later. Whole blocks of time are therefore held out, and their distances
say how far clean rows stray.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from mahalo.display import counted
from mahalo.errors import DataError, Remedy, name_columns, quietly, warn
from mahalo.fitting.estimate import estimator_for
from mahalo.fitting.estimate.robust import MOST_ROBUST_COLUMNS
from mahalo.moments.sums import PairSums
from mahalo.rows import Rows, Table, as_rows
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.sampling import Sample
from mahalo.rows.sources.view import View
from mahalo.rows.threads import equal_spans, spans
from mahalo.sketch.support import middles
from mahalo.tasks.fit import fit
from mahalo.tasks.outliers.gaussian_test import GaussianTest, described
from mahalo.tasks.outliers.ordered.law import RanksAndTail, completed
from mahalo.tasks.outliers.ordered.series_test import SeriesTest
from mahalo.tasks.outliers.ordered.walk import Walk
from mahalo.tasks.outliers.textbook import SHRUNK, TextbookOptions

# The fewest and the most. Short blocks leave each fit more rows, which only few rows need.
_BLOCKS = (10, 40)
# After this many times its memory, a series keeps a twentieth of its autocorrelation.
_GAP = 3
_ROWS_TO_WHITEN = 5
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 50, 100_000, 1 << 22
# A row is gross if it lies this many robust deviations above the median distance.
_FENCE = 5.0
# Gross rows are a fault, and no part of the law's tail, if they are most of so many neighbours.
_NEIGHBOURS = 11
_FEWEST_TICKS = 10
# Sums of the squares of larger cells could overflow.
_HUGE = 1e140


def fit_in_order(
    rows: Rows, clean: bool, smoothing: float, ddof: float, missing: str | None
) -> SeriesTest:
    """Unless the rows are `clean`, gross outliers and lasting faults stay out of the fit."""
    PairSums.refuse_too_wide(rows.width)
    size = max(min(_MOST_ROWS, _MOST_CELLS // rows.width), 4 * rows.width)
    sample = Sample.of(rows, size)
    if sample.weights is not None:
        raise DataError(
            "Each row of a series is one moment, so it cannot have a weight.",
            Remedy("leave {} out", weights=...),
        )
    used = _without_clocks(sample.values, rows.columns)
    filled = np.flatnonzero(~np.isnan(sample.values[:, used]).all(axis=1))
    count, sample = sample.total - (len(sample.values) - len(filled)), sample.take(filled)
    cells = sample.table(rows.columns).select(used)
    if cells.count < _FEWEST_ROWS:
        raise DataError(
            f"Holding out blocks of time takes {_FEWEST_ROWS} rows or more, and there are "
            f"{counted(cells.count, 'row')} with a value.",
            Remedy("leave {} out", ordered=...),
        )
    missing = missing or ("em" if cells.incomplete().mean() > 0.5 else "drop")
    fits = _Refits(cells, np.ones(cells.count, bool), ddof, missing)
    fits = fits if clean else _without_gross_rows(fits)
    whole = fits.test(fits.kept)
    # The rows beside a block resemble it, so they are held out with it.
    needed = round(_GAP * (_memory(whole, fits) + 1 / smoothing - 1))
    if needed > (gap := min(needed, cells.count // 4)):
        warn(
            f"These {count:,} rows change too slowly to show how far normal rows stray, so later "
            "ones may raise many false alarms.",
            Remedy("fit a longer run"),
            *[Remedy("raise {}", smoothing=...)] * (smoothing < 1),
        )
    blocks = int(np.clip(_MOST_CELLS // (cells.count * cells.width), *_BLOCKS))
    if (fewest := int(fits.kept.sum()) - cells.count // blocks - 2 * gap) < 2 * cells.width:
        # Distances compare only between fits that are shrunk alike.
        with quietly():
            smallest = fits.test(fits.kept & (fits.kept.cumsum() <= max(fewest, 3)))
        fits = replace(fits, shrinkage=smallest.gaussian.shrinkage or None)
        whole = fits.test(fits.kept)
    held_out, squared = fits.held_out(blocks, gap)
    series = SeriesTest(whole.gaussian, used, whole, smoothing, _fence(squared) ** 0.5)
    if smoothing < 1:
        if isinstance(rows, Table):
            rows = as_rows([rows.block(span) for span in spans(rows.count, size // 4)])
        walk = Walk(rows, series, series.stretch, SeriesTest.after)
        averages = View(rows, lambda table: walk.before(table).smoothed(table), len(used))
        fits = replace(fits, averages=Sample.of(averages, size).take(filled).table(cells.columns))
        with quietly():
            whole, (held_out, squared) = fits.test(fits.kept), fits.held_out(blocks, gap)
    faulty = np.zeros(cells.count, bool) if clean else _faults(squared)
    law = RanksAndTail.of(squared[~faulty], whole.gaussian.rank, clean)
    words = whole.description + ", gross outliers apart," * (not fits.kept.all())
    firsts = [span.start for span in equal_spans(cells.count, blocks)[1:]]
    return replace(
        series,
        whole=replace(whole, law=law, description=words, rows=count),
        held_out=tuple(replace(test, law=law) for test in held_out),
        starts=(0, *sample.positions[firsts].tolist()),
    )


@dataclass(frozen=True)
class _Refits:
    """Fits to parts of the `cells` that are `kept`. If there are `averages`, those are judged."""

    cells: Table
    kept: Mask
    ddof: float
    missing: str | None
    shrinkage: float | None = None
    averages: Table | None = None

    def test(self, chosen: Mask) -> GaussianTest:
        rows = self.cells.take(chosen)
        if self.averages:
            # Smoothing favours slow directions, so the averages need a covariance of their own.
            # They are few in effect, and the rows themselves, moved to their mean, steady it.
            averages, cells = self.averages.take(chosen).to_host(), rows.to_host()
            gaps = averages - cells
            moved = cells + np.nansum(gaps, axis=0) / np.maximum(np.isfinite(gaps).sum(axis=0), 1)
            rows = Table(np.vstack([moved, averages]), rows.columns, precision=rows.precision)
        found = estimator_for(PairSums, self.missing).estimate(rows)
        gaussian, used = (
            found.gaussian(ddof=self.ddof, shrinkage=self.shrinkage),
            np.arange(rows.width),
        )
        words = described(SHRUNK if gaussian.shrinkage else found.description, self.ddof)
        return GaussianTest(gaussian, used, words, found.sums.rows, None)

    def held_out(self, blocks: int, gap: int) -> tuple[list[GaussianTest], Floats]:
        """For each block, the test of the rows over a `gap` away; and each row's D² by that."""
        tests, squared, judged = [], np.empty(self.cells.count), self.averages or self.cells
        for span in equal_spans(self.cells.count, blocks):
            chosen = self.kept.copy()
            chosen[max(span.start - gap, 0) : span.stop + gap] = False
            with quietly():
                tests.append(self.test(chosen))
            squared[span] = _distances(tests[-1], judged.block(span))
        return tests, squared


def _without_clocks(values: Floats, names: tuple[str, ...] | None) -> Indices:
    """A column that only rises, such as the time itself, would make every later row an outlier."""
    clocks = []
    for index, column in enumerate(values.T):
        steps = np.diff(column[~np.isnan(column)])
        if (steps >= 0).all() and np.count_nonzero(steps) >= _FEWEST_TICKS:
            clocks.append(index)
    if len(clocks) == values.shape[1]:
        raise DataError("Every column only rises, as a clock does. Monitor its steps instead.")
    if clocks:
        warn(f"Left out {name_columns(clocks, names)}: a clock or a counter, which never falls.")
    return np.setdiff1d(np.arange(values.shape[1]), clocks)


def _without_gross_rows(fits: _Refits) -> _Refits:
    """A robust fit follows part of a series too closely, so rows get two more hearings."""
    with quietly():
        kept = _robust_start(fits.cells, fits.missing)
    for _ in range(2):
        if kept.all():
            break
        squared = replace(fits, kept=kept).held_out(_BLOCKS[0], 0)[1]
        if not (cleared := ~kept & (squared <= _fence(squared))).any():
            break
        kept |= cleared
    # No distance shows the only spike of a steady column, as a fit without it drops that column.
    cells = fits.cells.to_host()
    moves = np.abs(cells - middles(cells)) > 0
    return replace(fits, kept=kept & ~moves[:, moves.sum(axis=0) == 1].any(axis=1))


def _memory(test: GaussianTest, fits: _Refits) -> float:
    """How many rows it takes to forget one: ρ / (1 - ρ), for the mean autocorrelation ρ."""
    cells, gaussian = fits.cells.take(fits.kept).to_host(), test.gaussian
    steps = np.diff(cells, axis=0)
    # Whitening by a fit to few rows would make those very rows look independent.
    if len(cells) < _ROWS_TO_WHITEN * gaussian.rank:
        with quietly():
            gaussian = fit(cells, "diagonal")
    squared, ranks = gaussian._scorer.with_ranks(Table(gaussian.mean + steps))
    # The mean square of a step is 2 (1 - ρ) in each dimension.
    return max(2 * float(ranks.sum()) / max(float(np.nansum(squared)), 1e-12) - 1, 0.0)


def _robust_start(cells: Table, missing: str | None) -> Mask:
    """The rows that a robust fit does not find gross."""
    options = TextbookOptions(cells.width <= MOST_ROBUST_COLUMNS, 0.0, missing, False)
    test = options.fit(cells.take(np.flatnonzero(~(np.abs(cells.to_host()) > _HUGE).any(axis=1))))
    squared = _distances(test, cells.select(test.used))
    return squared <= _fence(squared)


def _distances(test: GaussianTest, cells: Table) -> Floats:
    return completed(*test.gaussian._scorer.with_ranks(cells), test.gaussian.rank)


def _fence(squared: Floats) -> float:
    """The D² beyond which a row is gross. The cube root of χ² is nearly normal."""
    roots = np.cbrt(np.minimum(squared[squared >= 0], 1e280))
    middle = np.median(roots)
    spread = np.median(np.abs(roots - middle)) / scipy.special.ndtri(0.75)
    # Rows of a few values may mostly share one distance, and then have no spread.
    return float(middle + _FENCE * (spread or roots.std())) ** 3


def _faults(squared: Floats) -> Mask:
    gross = squared > _fence(squared)
    return np.convolve(gross, np.ones(_NEIGHBOURS), "same") > _NEIGHBOURS / 2
