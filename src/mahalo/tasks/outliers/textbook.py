"""The textbook outlier tests: one Gaussian, by the classical or the robust estimate."""

from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import Full
from mahalo.display import counted
from mahalo.errors import Remedy, name_columns, quietly, warn
from mahalo.fitting.cross_fitting import cross_fit
from mahalo.fitting.estimate import Estimate, estimator_for
from mahalo.fitting.estimate.base import warn_of_rank
from mahalo.fitting.estimate.robust import Robust, RobustEstimate, TooFewRows
from mahalo.fitting.estimate.shrinkage import shrunk
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import FittedRow, HeldOut, NewRow
from mahalo.model.scoring import Scorer
from mahalo.moments.accumulation import accumulate
from mahalo.moments.sums import PairSums
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.sampling import Sample
from mahalo.tasks.outliers.gaussian_test import FittedLaws, GaussianTest, described

SHRUNK = "the sample mean and a shrunk covariance (OAS)"

_MOST_REFERENCE_CELLS, _MOST_REFERENCE_ROWS = 1 << 24, 200_000
_FOLDS = 10


@dataclass(frozen=True)
class TextbookOptions:
    robust: bool
    ddof: float
    missing: str | None
    held_out: bool

    def fit(self, rows: Rows) -> GaussianTest:
        try:
            plain = estimator_for(PairSums, self.missing)
            found = (Robust(self.missing) if self.robust else plain).estimate(rows)
        except TooFewRows as error:
            warn(f"{error.args[0]} Used the classical fit, in which several outliers can hide.")
            # The robust fit has reported the incomplete rows already.
            found = estimator_for(PairSums, self.missing or "drop").estimate(rows)
        test = _robust_test(found) if isinstance(found, RobustEstimate) else self.of_estimate(found)
        return _held_out(test, rows) if self.held_out else test

    def of_estimate(self, found: Estimate) -> GaussianTest:
        count, used = found.sums.rows, np.arange(found.statistics.width)
        width = int(found.statistics.varying(found.sums).sum())
        if count > width + 1 and not (self.held_out and count < 2 * width):
            gaussian = found.gaussian(ddof=self.ddof, shrinkage=0)
            return _exact_test(gaussian, used, found, count, self.ddof)
        warn(
            f"{counted(count, 'row')} are too few for p-values in {counted(width, 'column')}"
            ", so these rows are only ranked by distance: none is flagged, and none is cleared."
        )
        gaussian, words = found.gaussian(ddof=self.ddof), described(SHRUNK, self.ddof)
        return GaussianTest(gaussian, used, words, count, None, self.ddof)


def _exact_test(
    gaussian: Gaussian, used: Indices, found: Estimate, rows: float, ddof: float
) -> GaussianTest:
    new = NewRow.of(found.sums.rows, ddof)
    laws = FittedLaws(found.took_part, FittedRow(found.sums.rows, ddof), new)
    return GaussianTest(
        gaussian, used, described(found.description, ddof), rows, new, ddof, fitted_laws=laws
    )


def _robust_test(found: RobustEstimate) -> GaussianTest:
    statistics, two_valued = found.statistics, found.two_valued
    if not found.searched:
        warn(
            "In every column, one value holds over a quarter of the rows, which leaves a robust "
            "search nothing to go by. Only rows with a wild value stay out of the fit."
        )
    used = np.setdiff1d(np.arange(statistics.width), list(two_valued))
    if not statistics.varying(found.sums)[used].any():
        used, two_valued = np.arange(statistics.width), {}
    elif two_valued:
        warn(
            f"Left {name_columns(two_valued, statistics.columns)} out of the distance: with only "
            "two values, the rarer would pass for an outlier.",
            Remedy(
                "to judge each value's rows by themselves, give such a column as {}", groups=...
            ),
        )
    measured = replace(found, statistics=statistics.take(used), sums=found.sums.take(used))
    with quietly():
        gaussian = measured.gaussian(shrinkage=0)
    warn_of_rank(gaussian._covariance, gaussian.columns or used.tolist())
    test = _exact_test(gaussian, used, found, found.candidates, 0.0)
    levels = {column: tuple(values) for column, values in two_valued.items()}
    return replace(test, two_valued=levels, robust=True)


def _held_out(test: GaussianTest, rows: Rows) -> GaussianTest:
    """The test, calibrated on complete rows' distances from fits that they took no part in."""
    sample = Sample.of(
        rows.repeatable(), min(_MOST_REFERENCE_CELLS // rows.width, _MOST_REFERENCE_ROWS)
    )
    table, rank = sample.table(), test.gaussian.rank
    table = table.take(~table.incomplete())
    if (laws := test.fitted_laws) is None:
        return replace(test, law=HeldOut(_cross_validated(test.gaussian, table), rank))
    assert isinstance(laws.inside, FittedRow)
    squared = test.gaussian._scorer.with_ranks(table.select(test.used))[0]
    reference = np.sort(np.where(laws.took_part(table), laws.inside.left_out(squared), squared))
    among = HeldOut(reference, rank, among=True)
    laws = FittedLaws(laws.took_part, replace(among, fit=laws.inside), among)
    return replace(test, law=HeldOut(reference, rank), fitted_laws=laws)


def _cross_validated(gaussian: Gaussian, table: Table) -> Floats:
    """Shrinkage leaves no formula for taking one row out, but such data is small."""

    def without(_: int, held_out: Mask) -> Floats:
        sums = accumulate(PairSums, table.take(~held_out)).complete
        covariance = Full(shrunk(sums.second, gaussian.shrinkage), sums.rounding(table.precision))
        return Scorer(sums.mean, covariance).with_ranks(table.take(held_out))[0]

    return np.sort(cross_fit(without, np.arange(table.count) % _FOLDS))
