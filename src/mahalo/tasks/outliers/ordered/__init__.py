"""The outlier test of rows in time order.

Neighbouring rows are alike, so a fit is closer to its own rows, and to any single row that it holds
out, than to rows that come later. Whole blocks of time are therefore held out, and their distances
say how far clean rows stray.
"""

from dataclasses import replace

import numpy as np
import scipy

from mahalo.display import counted
from mahalo.errors import DataError, Remedy, quietly, warn
from mahalo.fitting.estimate.robust import MOST_ROBUST_COLUMNS
from mahalo.model.gaussian import Gaussian
from mahalo.model.warps import Warps
from mahalo.moments.sums import PairSums
from mahalo.rows import Rows, Table, as_rows
from mahalo.rows.arrays import Floats, Mask, any_in_row
from mahalo.rows.sampling import Sample, spread_evenly
from mahalo.rows.sources.view import View
from mahalo.rows.threads import equal_spans, spans
from mahalo.sketch import Profile
from mahalo.sketch.sketch import PROFILED_ROWS
from mahalo.tasks.fit import fit
from mahalo.tasks.outliers.ordered.columns import least_variances, spiked, warps_for, without_clocks
from mahalo.tasks.outliers.ordered.law import completed, held_out_law
from mahalo.tasks.outliers.ordered.refits import Refits
from mahalo.tasks.outliers.ordered.series_test import SeriesTest
from mahalo.tasks.outliers.ordered.walk import Walk
from mahalo.tasks.outliers.textbook import TextbookOptions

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
_READMISSIONS = 3
_MOST_GUESSED = 0.35
# With fewer rows for each column, a held-out block would shape the guesses in other rows' holes,
# and through those the fit that judges it. With more, one run of EM serves all the fits.
_ROWS_TO_FILL_ONCE = 30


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
    profile = _profile(sample.table())
    wild = profile.wild(sample.values)
    used = without_clocks(np.where(wild, np.nan, sample.values), rows.columns)
    filled = np.flatnonzero(~np.isnan(sample.values[:, used]).all(axis=1))
    count, sample = sample.total - (len(sample.values) - len(filled)), sample.take(filled)
    cells = sample.table(rows.columns).select(used).with_labels(None)
    if cells.count < _FEWEST_ROWS:
        raise DataError(
            f"Holding out blocks of time takes {_FEWEST_ROWS} rows or more, and there are "
            f"{counted(cells.count, 'row')} with a value.",
            Remedy("leave {} out", ordered=...),
        )
    cells = cells.with_values(cells.to_host())
    tame = ~any_in_row(wild[filled][:, used]) | clean
    if 2 * tame.sum() < cells.count:  # So many wild cells are what this table is like.
        tame[:] = True
    by_em = missing == "em" or (missing is None and cells.incomplete().mean() > 0.5)
    by_em = by_em and bool(cells.incomplete().any())

    def refits(kept: Mask, bend: bool = True) -> tuple[Refits, Warps | None]:
        own = profile.select(used) if kept.all() else _profile(cells.take(kept))
        warps = warps_for(cells.take(kept), own) if bend else None
        least = least_variances(own, warps, cells.count)
        return Refits(warps.apply(cells) if warps else cells, kept, least, ddof, by_em), warps

    kept = tame if clean else _robust_start(refits(tame, False)[0], spiked(profile)[used])
    fits, warps = refits(kept)
    # A robust fit follows part of a series too closely, and cuts off skewed columns' tails.
    for _ in range(_READMISSIONS if (tame & ~kept).any() else 0):
        squared = completed(*fits.held_out(_BLOCKS[0], 0)[1:])
        if not (cleared := tame & ~kept & (squared <= _fence(squared[tame]))).any():
            break
        fits, warps = refits(kept := kept | cleared)
    whole = fits.test(kept)
    # The rows beside a block resemble it, so they are held out with it.
    needed = round(_GAP * (_memory(whole.gaussian, fits) + 1 / smoothing - 1))
    if needed > (gap := min(needed, cells.count // 4)):
        warn(
            f"These {count:,} rows change too slowly to show how far normal rows stray, so later "
            "ones may raise many false alarms.",
            Remedy("fit a longer run"),
            *[Remedy("raise {}", smoothing=...)] * (smoothing < 1),
        )
    blocks = int(np.clip(_MOST_CELLS // (cells.count * cells.width), *_BLOCKS))
    if by_em and cells.count < _ROWS_TO_FILL_ONCE * cells.width:
        fits.refills, blocks = True, _BLOCKS[0]
    if (fewest := int(kept.sum()) - cells.count // blocks - 2 * gap) < 2 * cells.width:
        # Distances compare only between fits that are shrunk alike.
        with quietly():
            smallest = fits.test(kept & (kept.cumsum() <= max(fewest, 3)))
        fits.shrinkage = smallest.gaussian.shrinkage or None
        whole = fits.test(kept)
    held_out, squared, ranks = fits.held_out(blocks, gap)
    gaussian = whole.gaussian._with(replace(whole.gaussian._coordinates, warps=warps))
    reach = _fence(completed(squared, ranks)[tame]) ** 0.5
    series = SeriesTest(gaussian, used, whole, smoothing, reach, profile)
    if smoothing < 1:
        if isinstance(rows, Table):
            rows = as_rows([rows.block(span) for span in spans(rows.count, size // 4)])
        walk = Walk(rows, series, series.stretch, SeriesTest.after)
        averages = View(rows, lambda table: walk.before(table).smoothed(table), len(used))
        fits = replace(fits, averages=Sample.of(averages, size).take(filled).table(cells.columns))
        with quietly():
            whole, (held_out, squared, ranks) = fits.test(kept), fits.held_out(blocks, gap)
    full = completed(squared, ranks)
    sound = tame & (clean | ~_faults(full > _fence(full[tame])))
    law = held_out_law(squared[sound], ranks[sound], clean)
    words = whole.description + ", gross outliers apart," * (not kept.all())
    if warps:
        words = f"{words.removesuffix(',')}, with {counted(len(warps.columns), 'column')} warped,"
    firsts = [span.start for span in equal_spans(cells.count, blocks)[1:]]
    return replace(
        series,
        whole=replace(whole, law=law, description=words, rows=count),
        held_out=tuple(replace(test, law=law) for test in held_out),
        starts=(0, *sample.positions[firsts].tolist()),
    )


def _profile(table: Table) -> Profile:
    return Profile.of(Sample.draw(table, 4 * PROFILED_ROWS).values, table.precision)


def _robust_start(fits: Refits, switches: Mask) -> Mask:
    """The kept rows that a robust fit does not find gross, given the columns that are spiked.

    It would take those columns' other values for errors, and so all that moves with them.
    """
    cells = fits.completed[0][0].take(fits.kept)
    # It would close in on guessed cells, if they were many.
    guessed = np.isnan(fits.cells.to_host()).mean(axis=0) * fits.by_em
    if not (judged := ~switches & (guessed < _MOST_GUESSED)).any():
        return fits.kept
    given, cells = cells.to_host()[:, switches], cells.select(np.flatnonzero(judged))
    if switches.any():
        values, given = cells.to_host(), np.nan_to_num(given - np.nanmean(given, axis=0))
        given /= np.abs(given).max(axis=0) + 1e-300
        slopes = np.linalg.lstsq(given, np.nan_to_num(values - np.nanmean(values, axis=0)))[0]
        cells = cells.with_values(values - given @ slopes)
    with quietly():
        test = TextbookOptions(cells.width <= MOST_ROBUST_COLUMNS, 0.0, "drop", False).fit(cells)
    squared = completed(*test.gaussian._scorer.with_ranks(cells.select(test.used)))
    kept = fits.kept.copy()
    kept[fits.kept] = ~(squared > _fence(squared))
    return kept


def _memory(gaussian: Gaussian, fits: Refits) -> float:
    """How many rows it takes to forget one: ρ / (1 - ρ), for the mean autocorrelation ρ."""
    cells = fits.cells.take(fits.kept).to_host()
    places = spread_evenly(np.arange(len(cells) - 1)).argsort()[:PROFILED_ROWS]
    steps = cells[places + 1] - cells[places]
    # Whitening by a fit to few rows would make those very rows look independent.
    if len(cells) < _ROWS_TO_WHITEN * gaussian.rank:
        with quietly():
            gaussian = fit(cells, "diagonal")
    squared, ranks = gaussian._scorer.with_ranks(Table(gaussian.mean + steps))
    # The mean square of a step is 2 (1 - ρ) in each dimension.
    return max(2 * float(ranks.sum()) / max(float(np.nansum(squared)), 1e-12) - 1, 0.0)


def _fence(squared: Floats) -> float:
    """The D² beyond which a row is gross. The cube root of χ² is nearly normal."""
    roots = np.cbrt(np.minimum(squared[squared >= 0], 1e280))
    middle = np.median(roots)
    spread = np.median(np.abs(roots - middle)) / scipy.special.ndtri(0.75)
    # Rows of a few values may mostly share one distance, and then have no spread.
    return float(middle + _FENCE * (spread or roots.std())) ** 3


def _faults(gross: Mask) -> Mask:
    return np.convolve(gross, np.ones(_NEIGHBOURS), "same") > _NEIGHBOURS / 2
