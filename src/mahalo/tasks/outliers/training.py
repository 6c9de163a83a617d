"""Choose and fit the outlier test of each group of rows."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from mahalo import checks
from mahalo.errors import DataError, DataWarning, Remedy, collected, prefixed, warn
from mahalo.fitting.estimate import MISSING, Classical
from mahalo.fitting.estimate.base import group_members, label_sizes
from mahalo.moments.groups import refuse_too_many
from mahalo.moments.sums import PairSums
from mahalo.rows import Rows, add, as_rows, threads
from mahalo.rows.labels import Label, in_order
from mahalo.rows.sources.categories import as_mixed_rows
from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.outliers import textbook
from mahalo.tasks.outliers.adaptive import adapted_test
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.model import OutlierModel
from mahalo.tasks.outliers.ordered import fit_in_order

_MOST_NAMED_GROUPS = 3


@dataclass(frozen=True)
class OutlierOptions:
    """The options of `outliers`, checked before any row is read."""

    alpha: float = 0.001
    robust: bool = True
    adapt: bool = True
    novelty: bool = False
    fdr: bool = False
    calibration: str | None = None
    ddof: float = 0
    missing: str | None = None
    ordered: bool = False
    smoothing: float = 1.0

    def __post_init__(self) -> None:
        checks.fraction(self.alpha, "alpha", ends=False)
        checks.choice(self.calibration, (None, "gaussian", "held-out"), "calibration")
        checks.choice(self.missing, MISSING, "missing")
        if not 0 < checks.not_negative(self.smoothing, "smoothing") <= 1:
            raise DataError(f"smoothing must be above 0 and at most 1, not {self.smoothing:g}.")
        if self.smoothing < 1 and not self.ordered:
            raise DataError(
                "Only rows in time order can be smoothed.", Remedy("pass {}", ordered=True)
            )
        if checks.not_negative(self.ddof, "ddof") and self.robust:
            raise DataError(
                "The robust fit has its own correction, and takes no other divisor.",
                Remedy("pass {}", robust=False),
                Remedy("leave {} out", ddof=...),
            )

    @property
    def takes_categories(self) -> bool:
        return self._adapts and not self.ordered

    def rows(
        self,
        X: Data,
        categories: ColumnChoice | None,
        weights: PerRow | None = None,
        groups: PerRow | None = None,
    ) -> Rows:
        """The caller's data, as this test reads it."""
        if self.takes_categories:
            return as_mixed_rows(X, categories, weights=weights, labels=groups).repeatable()
        self.refuse_categories(categories)
        return as_rows(X, weights=weights, labels=groups).repeatable()

    @staticmethod
    def refuse_categories(categories: ColumnChoice | None) -> None:
        if categories is not None:
            raise DataError(
                "The textbook tests and the test in time order measure numbers alone.",
                Remedy("leave {} out", categories=...),
            )

    def fit(self, rows: Rows, grouped: bool = False, column: str | None = None) -> OutlierModel:
        """With `grouped`, each label's rows get their own test. `column` held those labels."""
        rows = rows.repeatable()
        with threads.algebra(rows.width, with_rows=True):
            tests = self._group_tests(rows) if grouped else {None: self._test(rows)}
        counts = [test.held_out_rows for test in tests.values() if test.held_out_rows]
        if counts and ((fewest := min(counts)) + 1) * self.alpha < 1:
            warn(
                f"With {fewest:,} held-out distances, no p-value can be below "
                f"{1 / (fewest + 1):.2g}, so a level of {self.alpha:g} cannot flag a row.",
                Remedy("raise {}", alpha=...),
                Remedy("fit more rows"),
            )
        if counts and self.fdr:
            warn(
                "Held-out p-values of the fitted rows are their own ranks, so false discovery "
                "control flags none of them. It applies to new rows."
            )
        alpha, fdr = float(self.alpha), bool(self.fdr)
        return OutlierModel(tests, rows.columns, rows.width, alpha, fdr, column, rows.schema)

    @property
    def _adapts(self) -> bool:
        """Held-out ranks already hold for rows of any distribution."""
        return self.robust and self.adapt and self.calibration != "held-out"

    @property
    def _textbook(self) -> textbook.TextbookOptions:
        held_out = self.calibration == "held-out" or (self.novelty and not self._adapts)
        robust = self.robust and not self.novelty
        return textbook.TextbookOptions(robust, float(self.ddof), self.missing, held_out)

    def _test(self, rows: Rows) -> OutlierTest:
        if self.ordered:
            clean = self.novelty or not self.robust
            return fit_in_order(rows, clean, float(self.smoothing), self.ddof, self.missing)
        if not self._adapts:
            return self._textbook.fit(rows)
        return adapted_test(rows, self._textbook, self.novelty, self.alpha)

    def _group_tests(self, rows: Rows) -> dict[Label, OutlierTest]:
        sizes = rows.reduce(label_sizes, add)
        labels = in_order(label for label, size in sizes.items() if label is not None and size > 1)
        if not labels:
            raise DataError("No two rows share a label, so no group can be fitted.")
        refuse_too_many(len(labels), rows.width, PairSums)
        fit_group = self._group_fitter(rows)
        tests: dict[Label, OutlierTest] = {}
        said: list[tuple[Label, DataWarning | DataError]] = []
        for label in labels:
            try:
                with collected() as warnings:
                    tests[label] = fit_group(label)
                said += [(label, warning) for warning in warnings]
            except DataError as refusal:
                said.append((label, refusal))
        if not tests:
            raise prefixed(f"In group {said[0][0]!r}: ", said[0][1])
        _warn_once_for_each_kind(said)
        return tests

    def _group_fitter(self, rows: Rows) -> Callable[[Label], OutlierTest]:
        plain = self._textbook
        if self.robust or self.ordered or plain.held_out or self.missing == "em":
            members = group_members(rows)
            return lambda label: self._test(members(label))
        estimate = Classical(PairSums, self.missing).each_group(rows)
        return lambda label: plain.of_estimate(estimate(label))


def _warn_once_for_each_kind(said: list[tuple[Label, DataWarning | DataError]]) -> None:
    """Messages that differ only in their counts are of one kind, and the first stands for all."""
    kinds = defaultdict(list)
    for label, message in said:
        kinds[re.sub(r"(?<![\w'])(?<!column )\d[\d,.]*", "", str(message))].append((label, message))
    for (first, message), *others in kinds.values():
        names = ", ".join(repr(label) for label, _ in others[:_MOST_NAMED_GROUPS])
        more = len(others) - _MOST_NAMED_GROUPS
        alike = f" (and likewise {names}{f' and {more:,} more' * (more > 0)})" * bool(others)
        lost = ", whose rows are not judged" * isinstance(message, DataError)
        warn(prefixed(f"In group {first!r}{alike}{lost}: ", message))
