"""The reweighted minimum covariance determinant: a fit that up to half the rows cannot pull."""

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from mahalo.covariance import Full
from mahalo.errors import DataError, Remedy, quietly
from mahalo.fitting.estimate.adequacy import check_loss
from mahalo.fitting.estimate.base import Estimate, Estimator, own_centres, surveyed
from mahalo.fitting.estimate.classical import Classical
from mahalo.fitting.estimate.em import ExpectationMaximisation
from mahalo.fitting.estimate.relations import with_true_relations
from mahalo.fitting.estimate.robust.screen import Screen, fewest_rows, find_screen
from mahalo.fitting.estimate.robust.ties import Fences, Repeats, value_counts
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import PairSums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Floats, Mask, to_device
from mahalo.rows.labels import Label, group_rows
from mahalo.rows.sampling import Sample
from mahalo.rows.sources.view import Blocks, View

DESCRIPTION = "the reweighted minimum covariance determinant estimate"
FENCED = "the sample mean and covariance (without rows that hold a wild value)"

# The search only has to tell good rows from bad; the estimate then comes from all of them.
_SEARCH_ROWS = 10_000
_SEARCH_ROWS_PER_COLUMN = 10
MOST_ROBUST_COLUMNS = 2_048
# In median absolute deviations: for Gaussian cells, four standard ones.
_FAR_STEPS = 6


class TooFewRows(DataError):
    """There are too few different rows for a robust fit."""


@dataclass(frozen=True)
class RobustEstimate(Estimate):
    """With the values of two-valued columns, and the `candidates`: the rows that it chose from."""

    two_valued: dict[int, list[float]] = field(default_factory=dict)
    candidates: float = 0.0
    searched: bool = True  # Whether any column had few enough ties for a search.


@dataclass(frozen=True)
class Robust(Estimator):
    """Finds the rows that lie with the bulk, and gives them to a classical estimator or to EM."""

    missing: str | None = None

    def estimate(self, rows: Rows) -> RobustEstimate:
        rows, seen = self._checked(rows)
        return self._fit(rows, seen, {}, self._plain)

    def within_groups(self, rows: Rows) -> RobustEstimate:
        rows, seen = self._checked(rows)
        draw = functools.partial(Sample.draw, size=_sample_size(rows), by_label=True)
        centres = _centres(rows.reduce(draw, add, numbered=True))
        inner = ExpectationMaximisation() if self.missing == "em" else Classical(missing="drop")
        return self._fit(rows, seen, centres, inner.within_groups)

    def _plain(self, rows: Rows) -> Estimate:
        if self.missing == "em":
            return ExpectationMaximisation().estimate(rows)
        statistics = statistics_of(rows, PairSums)
        return Estimate("", statistics, statistics.complete)

    def _checked(self, rows: Rows) -> tuple[Rows, Statistics]:
        if rows.width > MOST_ROBUST_COLUMNS:
            raise DataError(
                f"A robust fit takes at most {MOST_ROBUST_COLUMNS:,} columns, not {rows.width:,}.",
                Remedy("pass {}", robust=False),
                Remedy("use fewer columns"),
            )
        rows, seen = surveyed(rows.repeatable())
        if self.missing != "em":
            check_loss(seen, asked=self.missing == "drop", has_em=True)
        return rows, seen

    def _fit(
        self,
        rows: Rows,
        seen: Statistics,
        centres: dict[Label, Floats],
        estimate: Callable[[Rows], Estimate],
    ) -> RobustEstimate:
        """Screen the rows about any groups' `centres`, and `estimate` from those that pass."""
        centred = functools.partial(_centred, centres)
        size, source = _sample_size(rows), View(rows, centred)
        sample = Sample.of(source, size)
        if seen.incomplete or sample.weights is not None or np.isnan(sample.values).any():
            sample = Sample.of(View(source, lambda t: t.take(t.complete_and_weighted())), size)
        repeats = Repeats.of(sample.values, sample.weights) if len(sample.values) else None
        values = sample.values[repeats.for_search(size)] if repeats else sample.values
        if repeats is None or len(values) < fewest_rows(rows.width):
            raise TooFewRows(
                f"A robust fit of {rows.width:,} columns needs {fewest_rows(rows.width):,} "
                f"different complete rows, but there are {len(repeats.first) if repeats else 0:,}.",
                Remedy("pass {}", robust=False),
            )
        screen = find_screen(values, sample.precision)
        searched = screen.columns if screen else np.empty(0, np.intp)
        fences = Fences.of(values, np.setdiff1d(np.arange(rows.width), searched))

        passes = functools.partial(_passes, centred, fences, screen)

        def passing(block: Table) -> Table:
            block = block.with_weights(repeats.discounted_weights(centred(block)))
            # Taken out, not given weight 0: a wild row's square could overflow.
            return block.take(passes(block))

        with quietly():
            plain = estimate(Blocks(rows, passing, 16 * rows.width))
        sums = plain.sums
        sums = sums.with_second(_untruncated(sums.second, screen)) if screen else sums
        found = RobustEstimate(
            DESCRIPTION if screen else FENCED,
            replace(plain.statistics, complete=sums, incomplete=None),
            sums,
            plain.means,
            functools.partial(_took_part, plain.took_part, passes),
            two_valued=_two_valued(values),
            searched=screen is not None,
            candidates=seen.total if self.missing == "em" else seen.complete.rows,
        )
        return with_true_relations(found, rows)


def _sample_size(rows: Rows) -> int:
    return max(_SEARCH_ROWS, _SEARCH_ROWS_PER_COLUMN * rows.width)


def _took_part(
    usable: Callable[[Table], Mask], passes: Callable[[Table], Mask], table: Table
) -> Mask:
    return usable(table) & passes(table)


def _passes(
    centred: Callable[[Table], Table], fences: Fences, screen: Screen | None, table: Table
) -> Mask:
    table = centred(table)
    return fences.passes(table) & (screen.passes(table) if screen else True)


def _centres(sample: Sample) -> dict[Label, Floats]:
    """Each group's mean, without the cells that lie far from its median.

    Steps from the medians themselves would crowd at 0 in small groups, and seem a tight core.
    """
    assert sample.labels is not None
    groups = [(label, rows) for label, rows in group_rows(sample.labels) if label is not None]
    steps = np.full(sample.values.shape, np.nan)
    # A column that a group never has gives NaN, which is right, and a warning, which is not.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        medians = {label: np.nanmedian(sample.values[rows], axis=0) for label, rows in groups}
        for label, rows in groups:
            steps[rows] = sample.values[rows] - medians[label]
        usual = np.nanmedian(np.where(steps == 0, np.nan, np.abs(steps)), axis=0)
        steps[np.abs(steps) > _FAR_STEPS * usual] = np.nan
        shifts = {label: np.nan_to_num(np.nanmean(steps[rows], axis=0)) for label, rows in groups}
    return {label: medians[label] + shifts[label] for label in medians}


def _centred(by_label: dict[Label, Floats], table: Table) -> Table:
    """Each row less its group's centre. A row with no group becomes empty."""
    if not by_label:
        return table
    centres = own_centres(by_label, table, np.nan)
    return table.with_values(to_device(table.to_host() - centres, table.values))


def _two_valued(values: Floats) -> dict[int, list[float]]:
    distinct, commonest = value_counts(values)
    # A value that stands alone against a constant is a typo, not a category.
    binary = np.flatnonzero((distinct == 2) & ((1 - commonest) * len(values) > 1.5))
    return {int(column): np.unique(values[:, column]).tolist() for column in binary}


def _untruncated(matrix: Floats, screen: Screen) -> Floats:
    """Make up for the clean rows that were cut, in the screened columns and all they explain."""
    if len(screen.columns) == len(matrix):
        return matrix * screen.inflation
    screened = Full(matrix[np.ix_(screen.columns, screen.columns)], np.zeros(len(screen.columns)))
    explained = screened.whiten(matrix[:, screen.columns])
    return matrix + (screen.inflation - 1) * (explained @ explained.T)
