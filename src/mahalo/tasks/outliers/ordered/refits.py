"""The Gaussians of a series with some of its blocks of time left out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mahalo.covariance import conditionals
from mahalo.errors import quietly
from mahalo.fitting.cross_fitting import cross_fit
from mahalo.fitting.estimate import Classical, em
from mahalo.moments.sums import PairSums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask
from mahalo.rows.sampling import spread_evenly
from mahalo.rows.threads import equal_spans
from mahalo.tasks.outliers.gaussian_test import GaussianTest, described
from mahalo.tasks.outliers.textbook import SHRUNK

# EM stops when no mean or covariance moves by this part of its own standard error.
_SETTLED = 0.25
# So many rows make guesses nearly as good as all would.
_MOST_ROWS, _ROWS_PER_COLUMN = 5000, 20


@dataclass
class Refits:
    """Fits to parts of the `cells` that are `kept`. If there are `averages`, those are judged.

    No column's variance is under its `least`. If it `refills`, each fit without a block guesses
    the missing cells anew.
    """

    cells: Table
    kept: Mask
    least: Floats
    ddof: float
    by_em: bool
    shrinkage: float | None = None
    averages: Table | None = None
    refills: bool = False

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
            second = _raised(found.sums.second + uncertainty, self.least)
            found = replace(found, sums=found.sums.with_second(second))
        gaussian = found.gaussian(ddof=self.ddof, shrinkage=self.shrinkage)
        words = em.DESCRIPTION if self.by_em else found.description
        words = described(SHRUNK if gaussian.shrinkage else words, self.ddof)
        return GaussianTest(gaussian, np.arange(rows.width), words, found.sums.rows, None)

    def held_out(self, blocks: int, gap: int) -> tuple[list[GaussianTest], Floats, Floats]:
        """For each block, the test of the rows over a `gap` away; and each row's D² and rank."""
        spans, judged = equal_spans(self.cells.count, blocks), self.averages or self.cells
        tests: list[GaussianTest] = []

        def measure(block: int, _: Mask) -> Floats:
            span, chosen = spans[block], self.kept.copy()
            chosen[max(span.start - gap, 0) : span.stop + gap] = False
            # A fault may leave no rows but those beside the block.
            chosen = chosen if chosen.sum() > 2 else self.kept
            anew = self.refills and not np.isnan(self.cells.to_host()[chosen]).all(axis=0).any()
            tests.append((replace(self, kept=chosen) if anew else self).test(chosen))
            return np.column_stack(tests[-1].gaussian._scorer.with_ranks(judged.block(span)))

        folds = np.repeat(np.arange(len(spans)), [span.stop - span.start for span in spans])
        with quietly():
            squared, ranks = cross_fit(measure, folds).T
        return tests, squared, ranks

    @cached_property
    def completed(self) -> list[tuple[Table, Floats | float]]:
        """The cells and any averages, each with the covariance that its guessed cells lack."""
        tables = [self.cells, *filter(None, [self.averages])]
        return [_filled(table, self.kept) if self.by_em else (table, 0.0) for table in tables]


def _raised(second: Floats, least: Floats) -> Floats:
    """Columns that are widened take along what they predict, so that all relations stay."""
    variances = second.diagonal()
    columns = np.flatnonzero((variances < least) & (variances > 0))
    slopes = second[:, columns] / variances[columns]
    second = second + (slopes * (least - variances)[columns]) @ slopes.T
    return np.asarray(second + np.diag(np.where(variances > 0, 0.0, least)))


def _filled(table: Table, kept: Mask) -> tuple[Table, Floats]:
    """All rows with their expected cells, by the Gaussian of those `kept`; and the uncertainty."""
    cells, rows = table.to_host(), np.flatnonzero(kept)
    some = spread_evenly(rows).argsort()[: max(_MOST_ROWS, _ROWS_PER_COLUMN * table.width)]
    # A column that was seldom recorded must not be left without a cell.
    some = rows[np.union1d(some, np.isnan(cells)[rows].argmin(axis=0))]
    with quietly():
        found = em.ExpectationMaximisation(_SETTLED / len(some) ** 0.5).estimate(table.take(some))
        gaussian = found.gaussian()
    steps, uncertainty = (cells - gaussian.mean).clip(-1e100, 1e100), np.zeros([table.width] * 2)
    given = conditionals.observed(gaussian._covariance, steps, (kept / kept.sum(), uncertainty))
    cells = np.where(np.isnan(cells), gaussian.mean + given.filled, cells)
    return table.with_values(cells), uncertainty
