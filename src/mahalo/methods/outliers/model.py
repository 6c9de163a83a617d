"""A fitted outlier test, which can be saved and applied to new rows, and what it finds."""

import functools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from mahalo.display import Printable, Summary, counted
from mahalo.errors import DataError, Remedy, warn
from mahalo.methods.outliers.base import OutlierTest
from mahalo.methods.outliers.verdicts import REASONS, VERDICT, Tally, Verdicts, unjudged
from mahalo.methods.outliers.wording import methods_sentence
from mahalo.model.gaussian import Gaussian
from mahalo.persistence import saved_as
from mahalo.rows import Rows, Table, as_rows
from mahalo.rows.arrays import AnyArray, Array, Indices
from mahalo.rows.labels import Label, group_rows
from mahalo.rows.types import Data, PerRow

_LISTED = 10


@saved_as("outlier model")
class OutlierModel(Printable):
    """The test that `outliers` fitted, or one for each group. It holds none of the rows.

    Attributes
    ----------
    alpha : float
        The p-value at which a row is flagged or, with `fdr`, the false discovery rate.
    columns : tuple of str, or None
    """

    def __init__(
        self,
        tests: dict[Label, OutlierTest],
        columns: tuple[str, ...] | None,
        width: int,
        alpha: float,
        fdr: bool,
        group_column: str | None = None,
    ) -> None:
        self.columns, self.alpha = columns, alpha
        self._tests, self._width, self._fdr, self._group_column = tests, width, fdr, group_column

    @property
    def gaussian(self) -> Gaussian:
        """The Gaussian of a model without groups. For a mixture, it is that of the rows' core."""
        if self._grouped:
            raise DataError("This model has a Gaussian for each group. See its .gaussians.")
        return self._tests[None].gaussian

    @property
    def gaussians(self) -> dict[Label, Gaussian]:
        """Each group's Gaussian, by its label."""
        return {label: test.gaussian for label, test in self._tests.items()}

    def score(
        self, X: Data, groups: PerRow | None = None, *, off_support: str = "infinity"
    ) -> "Outliers":
        """Judge rows that took no part in the fit.

        Parameters
        ----------
        X : rows with the model's columns
        groups : array of shape (n,), or a column's name
            For a model with groups. By default, the column that held them in the fit.
        off_support
            As in `Gaussian.distance`.

        Returns
        -------
        Outliers
        """
        return self._judge(self._rows(X, groups), False, off_support)

    @property
    def _grouped(self) -> bool:
        return None not in self._tests

    def _rows(self, X: Data, groups: PerRow | None) -> Rows:
        if groups is None and not isinstance(X, np.ndarray):
            groups = self._group_column
        if groups is not None and not self._grouped:
            raise DataError("This model was fitted without groups, so it cannot use any.")
        return as_rows(X, self.columns, self._width, labels=groups)

    def _judge(
        self,
        rows: Rows,
        fitted: bool,
        off_support: str = "infinity",
        threshold: float | None = None,
        explain: bool = True,
    ) -> "Outliers":
        """Judge rows as `fitted` or new, at a `threshold` that was found from more than these."""
        compute = functools.partial(
            self._verdicts, fitted=fitted, off_support=off_support, explain=explain
        )
        verdicts = rows.map(compute, None, VERDICT)
        if threshold is None:
            threshold = self._threshold([verdicts["p_value"]])
        return Outliers(self, verdicts, threshold, fitted)

    def _threshold(self, p_values: Iterable[Array]) -> float:
        """The largest p-value to flag, given all of them in parts (read only under `fdr`)."""
        if not self._fdr:
            return self.alpha
        tested, small = 0, []
        for part in map(np.asarray, p_values):
            tested += int((part >= 0).sum())
            small.append(part[part <= self.alpha])
        # Benjamini and Hochberg's step-up rule.
        ordered = np.sort(np.concatenate(small))
        passing = ordered[ordered * tested <= self.alpha * np.arange(1, len(ordered) + 1)]
        return float(passing[-1]) if len(passing) else self.alpha / max(tested, 1)

    def _methods(self, fitted: bool) -> str:
        return methods_sentence(self._tests, fitted, self.alpha, self._fdr)

    def _remarks(self, tally: Tally, threshold: float, fitted: bool) -> str:
        """What the groups and the number of flags say about the data, if anything."""
        test = self._tests.get(None)
        said = test.populations.sentences(threshold) if test and fitted else []
        grouped = (
            round(sum(test.populations.flagged_groups(threshold)) * tally.tested)
            if said and test
            else 0
        )
        if not replace(tally, flagged=tally.flagged - grouped).exceeds_chance(threshold):
            return " ".join(said)
        if not fitted:
            return "That is far more than chance: the data may have shifted since the fit."
        if any(test.adapted for test in self._tests.values()):
            return " ".join(["That is far more than chance.", *said])
        return (
            "That is far more than chance. Unless you expect this many bad rows, one Gaussian may "
            "not fit this data. The default test allows for skew, heavy tails and groups."
        )

    def _describe(self, tally: Tally, threshold: float, fitted: bool) -> str:
        return f"{tally.headline(threshold)} {self._remarks(tally, threshold, fitted)}".strip()

    def _summary(self) -> Summary:
        return Summary("Outlier model", closing=self._methods(fitted=False))

    def _verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        if not self._grouped:
            return self._tests[None].verdicts(table, fitted, off_support, explain)
        if table.labels is None:
            raise DataError(
                "This model judges each row within its group.",
                Remedy("give the rows' {}", groups=...),
            )
        table.refuse_infinity()
        out, strangers = unjudged(table.count), 0
        for label, rows in group_rows(table.labels):
            if test := self._tests.get(label):
                out[rows] = test.verdicts(table.take(rows), fitted, off_support, explain)
            else:
                strangers += len(rows)
        if strangers:
            warn(
                f"Could not judge {counted(strangers, 'row')} whose group is missing or has no fit."
            )
        return out


class Outliers(Printable):
    """The verdict on each row. Every array has shape (n,), and is lazy for a Dask input.

    Attributes
    ----------
    distance, squared_distance : array
        D and D², on the row's observed columns. In a mixture, they are to the nearest component.
    df : array
        How many dimensions that was.
    p_value : array
        The chance that a clean row lies as far out. NaN if the row cannot be tested.
    log_p_value : array
        Its logarithm, which ranks rows also where `p_value` underflows to 0.
    outlier : array of bool
        Whether the p-value is at most `threshold`.
    threshold : float
        `alpha` or, with `fdr`, the p-value that keeps to that rate.
    observed, expected : array
        The driver's value, and the value that the row's other cells predict for it.
    model : OutlierModel
    """

    def __init__(
        self, model: OutlierModel, verdicts: Array, threshold: float, fitted: bool
    ) -> None:
        self.model, self.threshold = model, threshold
        self._verdicts, self._fitted = verdicts, fitted
        self.squared_distance: Array = verdicts["squared"]
        self.distance: Array = self.squared_distance**0.5
        self.df: Array = verdicts["df"]
        self.p_value: Array = verdicts["p_value"]
        self.log_p_value: Array = verdicts["log_p_value"]
        self.outlier: Array = self.p_value <= threshold
        self.observed: Array = verdicts["observed"]
        self.expected: Array = verdicts["expected"]

    @property
    def driver(self) -> Array:
        """The name, or else the position, of the column without which D² drops most."""
        names = [*(self.model.columns or range(self.model._width)), None]
        return _looked_up(np.array(names, object), self._verdicts["driver"])

    @property
    def reason(self) -> Array:
        """For a flagged row, any cause that the model can name beyond the driver; else None."""
        codes = self._verdicts["reason"] * self.outlier
        return _looked_up(np.array(REASONS, object), codes)

    @property
    def methods(self) -> str:
        """One sentence for a paper: the estimator, the rows, the law and the level."""
        return self.model._methods(self._fitted)

    def worst(self, count: int = _LISTED) -> Indices:
        """Find the most unusual rows: by p-value, and then by distance.

        Parameters
        ----------
        count : int
            How many, at most.

        Returns
        -------
        array of row numbers
            The worst comes first.
        """
        logs, squared = np.asarray(self.log_p_value), np.asarray(self.squared_distance)
        rows = np.flatnonzero(squared >= 0)
        keys = np.where(np.isnan(logs), 1.0, logs)[rows]
        if len(rows) > count:
            close = keys <= np.partition(keys, count)[count]
            rows, keys = rows[close], keys[close]
        return rows[np.lexsort((-squared[rows], keys))[:count]]

    def _tally(self) -> Tally:
        p_values = np.asarray(self.p_value)
        return Tally(
            len(p_values), int((p_values >= 0).sum()), int((p_values <= self.threshold).sum())
        )

    def _summary(self) -> Summary:
        if not isinstance(self._verdicts, np.ndarray):
            return Summary("Outliers, not yet computed", closing=self.methods)
        tally = self._tally()
        rows = self.worst(min(tally.flagged, _LISTED) if tally.tested else _LISTED)
        worst = Outliers(self.model, self._verdicts[rows], self.threshold, self._fitted)
        fields = (worst.distance, worst.p_value, worst.driver, worst.observed, worst.expected)
        return Summary(
            self.model._describe(tally, self.threshold, self._fitted),
            ("row", "distance", "p-value", "driver", "observed", "expected"),
            list(zip(rows, *fields, strict=True)),
            self.methods,
        )


def _looked_up(words: AnyArray, codes: Array) -> Array:
    if hasattr(codes, "map_blocks"):
        return codes.map_blocks(words.__getitem__, dtype=object, meta=np.empty(0, object))
    return words[codes]
