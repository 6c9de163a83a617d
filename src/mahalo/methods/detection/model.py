"""A fitted outlier test, which can be saved and applied to new rows."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from mahalo.errors import DataError, warn
from mahalo.methods.detection.judge import ESTIMATORS, FIELDS, P_VALUE, Judge
from mahalo.methods.detection.result import Outliers
from mahalo.model.display import Printable, Summary, counted
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Rows, Table, as_rows
from mahalo.rows.arrays import DOUBLE, Floats
from mahalo.rows.labels import group_rows


@dataclass(frozen=True, eq=False, repr=False)
class OutlierModel(Printable):
    """The Gaussian that `outliers` fitted, or one for each group, with the law of its distances.

    Attributes
    ----------
    alpha : float
        The p-value at which a row is flagged or, with `fdr`, the false discovery rate.
    group_column : str or None
        The name of the column that held the groups, if that was given.
    """

    judges: dict[Any, Judge]
    columns: tuple[str, ...] | None
    width: int
    alpha: float
    fdr: bool
    group_column: str | None = None

    @property
    def grouped(self) -> bool:
        return None not in self.judges

    @property
    def gaussian(self) -> Gaussian:
        if self.grouped:
            raise DataError("This model has a Gaussian for each group. See its .gaussians.")
        return self.judges[None].gaussian

    @property
    def gaussians(self) -> dict[Any, Gaussian]:
        return {label: judge.gaussian for label, judge in self.judges.items()}

    def score(self, X: Any, groups: Any = None, *, off_support: str = "infinity") -> Outliers:
        """Judge rows that took no part in the fit. A grouped model needs their `groups`."""
        return self.judge(self.rows(X, groups), False, off_support)

    def rows(self, X: Any, groups: Any) -> Rows:
        if groups is None and not isinstance(X, np.ndarray):
            groups = self.group_column
        if groups is not None and not self.grouped:
            raise DataError("This model was fitted without groups, so it cannot use any.")
        return as_rows(X, self.columns, self.width, labels=groups)

    def judge(
        self,
        rows: Rows,
        fitted: bool,
        off_support: str = "infinity",
        threshold: float | None = None,
        explain: bool = True,
    ) -> Outliers:
        """Judge rows as `fitted` or new, at a `threshold` that was found from more than these."""
        compute = functools.partial(
            self._verdicts, fitted=fitted, off_support=off_support, explain=explain
        )
        verdicts = rows.map(compute, FIELDS, DOUBLE)
        if threshold is None:
            threshold = self.threshold([verdicts[:, P_VALUE]])
        return Outliers(self, verdicts, threshold, fitted)

    def threshold(self, p_values: Any) -> float:
        """The largest p-value to flag, given all of them in parts (read only under `fdr`)."""
        if not self.fdr:
            return self.alpha
        tested, small = 0, []
        for part in map(np.asarray, p_values):
            tested += int((part >= 0).sum())
            small.append(part[part <= self.alpha])
        # Benjamini and Hochberg's step-up rule.
        ordered = np.sort(np.concatenate(small))
        passing = ordered[ordered * tested <= self.alpha * np.arange(1, len(ordered) + 1)]
        return float(passing[-1]) if len(passing) else self.alpha / max(tested, 1)

    def methods(self, fitted: bool) -> str:
        """One sentence for a paper: the estimator, the rows, the law and the level."""
        judges = list(self.judges.values())
        estimator = " or, where that was not possible, ".join(
            text for name, text in ESTIMATORS.items() if any(j.estimator == name for j in judges)
        )
        columns = counted(max(len(judge.used) for judge in judges), "variable")
        within = f" within each of {counted(len(judges), 'group')}" if self.grouped else ""
        divisor = f" (divisor n - {judges[0].ddof:g})" if judges[0].ddof else ""
        start = (
            f"Mahalanobis distances on {columns} were computed from {estimator}{divisor} of "
            f"{counted(sum(judge.rows for judge in judges), 'row')}{within}"
        )
        if all(not j.has_p_values or (fitted and j.estimator == "shrunk") for j in judges):
            return f"{start}; these were too few for p-values, so rows were ranked and not tested."
        law = "the F distribution for new rows"
        if judges[0].reference is not None:
            law = "the distribution of held-out distances"
        elif fitted:
            law = "the Beta distribution for rows in the fit and the F distribution for the rest"
        level = f"p ≤ {self.alpha:g}"
        if self.fdr:
            level = f"a false discovery rate of {self.alpha:g} (Benjamini-Hochberg)"
        return f"{start}; p-values came from {law}, and rows were flagged at {level}."

    def summary(self) -> Summary:
        return Summary("Outlier model", closing=self.methods(fitted=False))

    def _verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Floats:
        if not self.grouped:
            return self.judges[None].verdicts(table, fitted, off_support, explain)
        if table.labels is None:
            raise DataError("This model judges each row within its group. Pass the rows' groups.")
        table.incomplete()  # Refuses infinity while the rows still have their own numbers.
        out, unjudged = np.full((table.count, FIELDS), np.nan), 0
        for label, rows in group_rows(table.labels):
            if label in self.judges:
                out[rows] = self.judges[label].verdicts(
                    table.take(rows), fitted, off_support, explain
                )
            else:
                unjudged += len(rows)
        if unjudged:
            warn(
                f"Could not judge {counted(unjudged, 'row')} whose group is missing or has no fit."
            )
        return out
