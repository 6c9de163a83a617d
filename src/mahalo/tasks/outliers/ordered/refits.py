"""The Gaussians of a series with some of its blocks of time left out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mahalo.covariance import Full, conditionals
from mahalo.errors import quietly
from mahalo.fitting.cross_fitting import cross_fit
from mahalo.fitting.estimate import Classical, adequacy, em
from mahalo.fitting.estimate.shrinkage import oas_intensity, shrunk
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.sums import ColumnSums, PairSums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask, any_in_row
from mahalo.rows.sampling import spread_evenly
from mahalo.rows.threads import equal_spans
from mahalo.tasks.outliers.gaussian_test import GaussianTest, described
from mahalo.tasks.outliers.textbook import SHRUNK

# EM stops when no mean or covariance moves by this part of its own standard error.
_SETTLED, _MOST_STEPS = 0.1, 50
# So many rows make guesses nearly as good as all would.
_MOST_ROWS = 5000
_STEADY = 1e-9


@dataclass(frozen=True)
class Refits:
    """Fits to parts of the `cells` that are `kept`. If there are `averages`, those are judged.

    No column's variance is under its `least`.
    """

    cells: Table
    kept: Mask
    least: Floats
    ddof: float
    by_em: bool
    shrinkage: float | None = None
    averages: Table | None = None

    def test(self, chosen: Mask) -> GaussianTest:
        (rows, uncertainty), *smoothed = self.completed
        rows = rows.take(chosen)
        for averages, more in smoothed:
            # Smoothing favours slow directions, so the averages need a covariance of their own.
            # They are few in effect, and the rows themselves, moved to their mean, steady it.
            own, cells = averages.take(chosen).to_host(), rows.to_host()
            gaps = own - cells
            moved = cells + np.nansum(gaps, axis=0) / np.maximum(np.isfinite(gaps).sum(axis=0), 1)
            rows = Table(np.vstack([moved, own]), rows.columns, precision=rows.precision)
            uncertainty = (uncertainty + more) / 2
        found = Classical(PairSums, "drop").estimate(rows)
        if self.by_em or self.least.any():
            sums = found.sums
            second = _raised(sums.second + uncertainty, self.least)
            found = replace(found, sums=PairSums(sums.count, sums.anchor, sums.offset, second))
        gaussian = found.gaussian(ddof=self.ddof, shrinkage=self.shrinkage)
        words = em.DESCRIPTION if self.by_em else found.description
        words = described(SHRUNK if gaussian.shrinkage else words, self.ddof)
        return GaussianTest(gaussian, np.arange(rows.width), words, found.sums.rows, None)

    def held_out(self, blocks: int, gap: int) -> tuple[list[GaussianTest], Floats, Floats]:
        """For each block, the test of the rows over a `gap` away; and each row's D² and rank."""
        spans, judged, tests = (
            equal_spans(self.cells.count, blocks),
            self.averages or self.cells,
            [],
        )

        def measure(block: int, _: Mask) -> Floats:
            span, chosen = spans[block], self.kept.copy()
            chosen[max(span.start - gap, 0) : span.stop + gap] = False
            # A fault may leave no rows but those beside the block.
            tests.append(self.test(chosen if chosen.sum() > 2 else self.kept))
            return np.column_stack(tests[-1].gaussian._scorer.with_ranks(judged.block(span)))

        folds = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])
        with quietly():
            squared, ranks = cross_fit(measure, folds).T
        return tests, squared, ranks

    @cached_property
    def completed(self) -> list[tuple[Table, Floats | float]]:
        """The cells and any averages, each with the covariance that its guessed cells lack.

        One run of EM serves all the fits, as a block's part in the guesses at others is slight.
        """
        tables = [self.cells, *filter(None, [self.averages])]
        return [_filled(table, self.kept) if self.by_em else (table, 0.0) for table in tables]

    def but(self, **changes: float | None) -> "Refits":
        """Other options for the same rows, which need no new run of EM."""
        other = replace(self, **changes)  # type: ignore[arg-type]
        vars(other)["completed"] = self.completed
        return other


def _raised(second: Floats, least: Floats) -> Floats:
    """Columns that are widened take along what they predict, so that all relations stay."""
    variances = second.diagonal()
    columns = np.flatnonzero((variances < least) & (variances > 0))
    slopes = second[:, columns] / variances[columns]
    second = second + (slopes * (least - variances)[columns]) @ slopes.T
    return np.asarray(second + np.diag(np.where(variances > 0, 0.0, least)))


def _filled(table: Table, kept: Mask) -> tuple[Table, Floats]:
    """All rows with their expected cells, by the Gaussian of those `kept`; and the uncertainty."""
    statistics = statistics_of(table.take(kept), ColumnSums)
    adequacy.check_cells(statistics)
    columns, varying = statistics.observed, statistics.varying(statistics.observed)
    scale = np.sqrt(np.where(varying, columns.variances, 1.0))
    points = ((table.to_host() - columns.mean) / scale).clip(-1e100, 1e100)
    rows = np.flatnonzero(kept)
    rows = rows[spread_evenly(rows).argsort()[: max(_MOST_ROWS, 20 * table.width)]]
    own, count, steady = points[rows], len(rows), _STEADY * np.eye(table.width)
    holed, mean = np.isnan(own).any(axis=1), np.zeros(table.width)
    guesses = np.nan_to_num(own)
    second = guesses.T @ guesses / count
    np.fill_diagonal(second, varying)
    for _ in range(_MOST_STEPS):
        # Few rows would let the guesses close in on a flat Gaussian.
        few = count < 4 * varying.sum()
        matrix = shrunk(second, oas_intensity(second, varying, count)) if few else second
        covariance, uncertainty = Full(matrix + steady, 0 * mean), np.zeros_like(second)
        weights = np.full(holed.sum(), 1 / count)
        found = conditionals.observed(covariance, own[holed] - mean, (weights, uncertainty))
        guesses[holed], before = mean + found.filled, np.vstack([mean, second])
        mean, uncertainty = guesses.mean(axis=0), uncertainty * np.outer(varying, varying)
        second = (guesses - mean).T @ (guesses - mean) / count + uncertainty
        if np.abs(np.vstack([mean, second]) - before).max() < _SETTLED / count**0.5:
            break
    points[rows] = guesses
    if len(others := np.flatnonzero(any_in_row(np.isnan(points)))):
        points[others] = mean + covariance.observed(points[others] - mean).filled
    cells = table.to_host()
    cells = np.where(np.isnan(cells), columns.mean + scale * points * varying, cells)
    return table.with_values(cells), uncertainty * np.outer(scale, scale)
