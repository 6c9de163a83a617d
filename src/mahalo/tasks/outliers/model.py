"""A fitted outlier test, which can be saved and applied to new rows, and what it finds."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from mahalo.display import Printable, Summary, counted
from mahalo.errors import DataError, Remedy, quietly, warn
from mahalo.model.findings import Finding
from mahalo.model.gaussian import Gaussian
from mahalo.persistence import saved_as
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import AnyArray, Array, DType, Floats, Indices
from mahalo.rows.labels import Label, group_rows, plain_label
from mahalo.rows.schema import NUMBERS, Schema
from mahalo.rows.sources.categories import as_rows_like
from mahalo.rows.types import Data, PerRow
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.findings import FindingLog
from mahalo.tasks.outliers.ordered.episodes import Episode, EpisodeLog, headline, longest
from mahalo.tasks.outliers.ordered.hint import SERIAL, looks_serial
from mahalo.tasks.outliers.ordered.series_test import SeriesTest, Stretch
from mahalo.tasks.outliers.ordered.walk import Walk
from mahalo.tasks.outliers.verdicts import (
    REASONS,
    SERIES_VERDICT,
    VERDICT,
    Tally,
    Verdicts,
    in_series,
    unjudged,
)
from mahalo.tasks.outliers.wording import methods_sentence

_LISTED = 10


@saved_as(
    "outlier model",
    tests="dict[label, test[d]]",
    columns="tuple[str, d] | None",
    width="size[d]",
    alpha="float",
    fdr="bool",
    group_column="str | None",
    schema="schema[d] | None",
)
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
        schema: Schema | None = None,
    ) -> None:
        self.columns, self.alpha, self._schema = columns, alpha, schema or NUMBERS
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
        self,
        X: Data,
        groups: PerRow | None = None,
        *,
        off_support: str = "infinity",
        after: "Outliers | None" = None,
    ) -> "Outliers":
        """Judge rows that took no part in the fit.

        Parameters
        ----------
        X : rows with the model's columns
        groups : array of shape (n,), or a column's name
            For a model with groups. By default, the column that held them in the fit.
        off_support
            As in `Gaussian.distance`.
        after : Outliers, optional
            This model's verdicts on the rows just before, so that its moving average goes on.

        Returns
        -------
        Outliers
        """
        if after is not None and getattr(after, "model", None) is not self:
            raise DataError("after must be the Outliers that this same model gave.")
        start = self if after is None else after._next
        rows = self._rows(X, groups)
        if not (isinstance(rows, Table) and rows.is_few):
            return self._judge(rows, False, off_support, start=start)
        # Drivers take longer than all the rest, and a service seldom asks for an ordinary row's.
        found = self._judge(rows := rows.copy(), False, off_support, None, False, start)
        found._explain = functools.partial(start._verdicts, rows, False, off_support, True)
        return found

    @functools.cached_property
    def _ordered(self) -> bool:
        return next(iter(self._tests.values())).ordered

    @property
    def _is_wide(self) -> bool:
        """Whether rows are tested along a few axes and off them, as no full covariance fits."""
        return any(test.has_reasons for test in self._tests.values())

    @property
    def _record(self) -> DType:
        return SERIES_VERDICT if self._ordered else VERDICT

    @property
    def _grouped(self) -> bool:
        return None not in self._tests

    def _rows(self, X: Data, groups: PerRow | None) -> Rows:
        if groups is None and not isinstance(X, np.ndarray):
            groups = self._group_column
        if groups is not None and not self._grouped:
            raise DataError("This model was fitted without groups, so it cannot use any.")
        return as_rows_like(X, self.columns, self._width, self._schema, labels=groups)

    def _judge(
        self,
        rows: Rows,
        fitted: bool,
        off_support: str = "infinity",
        threshold: float | None = None,
        explain: bool = True,
        start: "OutlierModel | None" = None,
    ) -> "Outliers":
        """Judge rows as `fitted` or new, at a `threshold` that was found from more than these.

        `start` is this model as earlier rows of the series have left it.
        """
        serial = False

        def compute(model: OutlierModel, table: Table) -> Verdicts:
            nonlocal serial
            if fitted and explain and not table.start and not model._ordered:
                serial = looks_serial(table)
            return model._verdicts(table, fitted, off_support, explain)

        verdicts, end = (start or self)._map(rows, compute, self._record)
        if threshold is None:
            threshold = self._threshold([verdicts["p_value"]])
        found = Outliers(self, verdicts, threshold, fitted)
        found._next, found._serial = end, serial
        return found

    def _map(
        self, rows: Rows, compute: Callable[["OutlierModel", Table], Array], dtype: DType
    ) -> tuple[Array, "OutlierModel"]:
        """Compute each part with the model as the parts before leave it; and as the last does."""
        if not self._ordered:
            return rows.map(functools.partial(compute, self), None, dtype), self
        walk = Walk(rows, self, self._stretches, OutlierModel._after)
        return rows.map(lambda table: compute(walk.before(table), table), None, dtype), walk.state

    def _stretches(self, table: Table) -> dict[Label, Stretch]:
        return {
            label: test.stretch(own)
            for label, _, own in self._parts(table)
            if isinstance(test := self._tests.get(label), SeriesTest)
        }

    def _after(self, stretches: dict[Label, Stretch]) -> "OutlierModel":
        model = object.__new__(OutlierModel)
        vars(model).update(vars(self))
        model._tests = {
            label: test.after(stretches.get(label, Stretch()))
            for label, test in self._tests.items()
            if isinstance(test, SeriesTest)
        }
        return model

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

    def _finding_log(self, threshold: float) -> FindingLog:
        return FindingLog([each for own in self._findings.values() for each in own], threshold)

    @functools.cached_property
    def _findings(self) -> dict[Label, list[Finding]]:
        """Each group's, without their rows."""
        names = self.columns or range(self._width)
        return {
            label: [each._of_group(label) for each in test.findings(names)]
            for label, test in self._tests.items()
        }

    @functools.cached_property
    def _places(self) -> dict[Label, tuple[int, int]]:
        """Each group's place among the tests, and the number of findings before its own."""
        before = itertools.accumulate(map(len, self._findings.values()), initial=0)
        return dict(zip(self._tests, enumerate(before), strict=False))

    def _remarks(
        self, tally: Tally, findings: list[Finding], threshold: float, fitted: bool
    ) -> str:
        """What the number of flags that no finding explains says about the data, if anything."""
        explained = sum(each.count for each in findings if each.kind != "population")
        # Alarms in a series come in runs, so their number says little.
        rest = replace(tally, flagged=tally.flagged - explained)
        if self._ordered or not rest.exceeds_chance(threshold):
            return ""
        if not fitted:
            return "That is far more than chance: the data may have shifted since the fit."
        if any(test.adapted for test in self._tests.values()):
            return "That is far more than chance."
        return (
            "That is far more than chance. Unless you expect this many bad rows, one Gaussian may "
            "not fit this data. The default test allows for skew, heavy tails and groups."
        )

    def _describe(
        self, tally: Tally, findings: list[Finding], threshold: float, fitted: bool
    ) -> str:
        remarks = self._remarks(tally, findings, threshold, fitted)
        return f"{tally.headline(threshold)} {remarks}".strip()

    def _summary(self) -> Summary:
        return Summary("Outlier model", closing=self._methods(fitted=False))

    def _episode_log(self) -> EpisodeLog:
        return EpisodeLog(self.columns or range(self._width), list(self._tests))

    def _parts(self, table: Table) -> Iterator[tuple[Label, Indices | slice, Table]]:
        """Each group's label, where its rows are, and those rows."""
        if not self._grouped:
            yield None, slice(None), table
            return
        if table.labels is None:
            raise DataError(
                "This model judges each row within its group.",
                Remedy("give the rows' {}", groups=...),
            )
        if (
            table.count == 1
            and table.labels.dtype.kind not in "mM"
            and (label := plain_label(table.labels[0])) in self._tests
        ):
            yield label, slice(None), table
            return
        table.refuse_infinity()
        for label, rows in group_rows(table.labels):
            yield label, rows, table.take(rows)

    def _verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        if not self._grouped:
            out = self._tests[None].verdicts(table, fitted, off_support, explain)
            return in_series(out) if self._ordered else out
        out, strangers = unjudged(table.count), table.count
        out = in_series(out, -1) if self._ordered else out
        for label, rows, own in self._parts(table):
            if test := self._tests.get(label):
                part = test.verdicts(own, fitted, off_support, explain)
                series, before = self._places[label]
                if before:
                    part["finding"][part["finding"] > 0] += before
                part = in_series(part, series) if self._ordered else part
                if own is table:
                    return part
                out[rows] = part
                strangers -= own.count
        if strangers:
            warn(
                f"Could not judge {counted(strangers, 'row')} whose group is missing or has no fit."
            )
        return out

    def _wrong_cells(self, table: Table) -> list[list[tuple[int, float, float]]]:
        cells: list[list[tuple[int, float, float]]] = [[] for _ in range(table.count)]
        for label, rows, own in self._parts(table):
            if own.count and (test := self._tests.get(label)):
                for row, wrong in zip(
                    np.arange(table.count)[rows], test.wrong_cells(own), strict=True
                ):
                    cells[row] = wrong
        return cells

    def _contributions(self, table: Table, fitted: bool) -> Floats:
        out = np.full((table.count, table.width), np.nan)
        for label, rows, own in self._parts(table):
            if test := self._tests.get(label):
                out[rows] = test.contributions(own, fitted)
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
    model : OutlierModel
    """

    def __init__(
        self, model: OutlierModel, verdicts: Array, threshold: float, fitted: bool
    ) -> None:
        self.model, self.threshold = model, threshold
        self._found, self._fitted = verdicts, fitted
        self._next, self._serial = model, False
        # What judges the rows again, if their drivers have yet to be found.
        self._explain: Callable[[], Verdicts] | None = None
        self.squared_distance: Array = verdicts["squared"]
        self.distance: Array = self.squared_distance**0.5
        self.df: Array = verdicts["df"]
        self.p_value: Array = verdicts["p_value"]
        self.log_p_value: Array = verdicts["log_p_value"]
        self.outlier: Array = self.p_value <= threshold

    @property
    def _verdicts(self) -> Array:
        if explain := self._explain:
            with quietly():
                explained = explain()
            for name in ("driver", "observed", "expected"):
                self._found[name] = explained[name]
            self._explain = None
        return self._found

    @property
    def observed(self) -> Array:
        """The driver's value."""
        return self._verdicts["observed"]

    @property
    def expected(self) -> Array:
        """What the row's sound cells predict for the driver or, if its error can be undone, what
        it had."""
        return self._verdicts["expected"]

    @property
    def driver(self) -> Array:
        """The name, or else the position, of the column without which D² drops most."""
        names = [*(self.model.columns or range(self.model._width)), None]
        return _looked_up(np.array(names, object), self._verdicts["driver"])

    @property
    def reason(self) -> Array:
        """For a flagged row, any cause that the model can name beyond the driver; else None."""
        codes = self._found["reason"] * self.outlier
        return _looked_up(np.array(REASONS, object), codes)

    @functools.cached_property
    def findings(self) -> list[Finding]:
        """What flagged rows have in common, the largest first, and then any populations."""
        log, verdicts = self.model._finding_log(self.threshold), np.asarray(self._verdicts)
        log.add(verdicts)
        return log.findings(verdicts)

    @property
    def episodes(self) -> list[Episode]:
        """For rows in time order: the alarms, each with its start, length and columns."""
        if not self.model._ordered:
            raise DataError("Episodes are of rows in time order.", Remedy("pass {}", ordered=True))
        log = self.model._episode_log()
        log.add(np.asarray(self._verdicts), self.threshold)
        return log.episodes()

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

    def _listing(self) -> dict[str, Array]:
        """The columns of a list of the worst rows."""
        return {
            "distance": self.distance,
            "p-value": self.p_value,
            "driver": self.driver,
            "observed": self.observed,
            "expected": self.expected,
            **({"reason": self.reason} if self.model._is_wide else {}),
        }

    def _tally(self) -> Tally:
        p_values = np.asarray(self.p_value)
        return Tally(
            len(p_values), int((p_values >= 0).sum()), int((p_values <= self.threshold).sum())
        )

    def _summary(self) -> Summary:
        if not isinstance(self._verdicts, np.ndarray):
            return Summary("Outliers, not yet computed", closing=self.methods)
        tally = self._tally()
        heading = self.model._describe(tally, self.findings, self.threshold, self._fitted)
        if self.model._ordered:
            episodes, header = self.episodes, Episode._fields[: 6 + self.model._grouped]
            shown = [
                (*one[:5], ", ".join(map(str, one.columns)), one.group)[: len(header)]
                for one in longest(episodes, _LISTED)
            ]
            heading = f"{heading} {headline(episodes, len(shown))}".strip()
            return Summary(heading, header, shown, self.methods)
        rows = self.worst(min(tally.flagged, _LISTED) if tally.tested else _LISTED)
        worst = Outliers(self.model, self._verdicts[rows], self.threshold, self._fitted)
        fields = worst._listing()
        return Summary(
            f"{heading} {SERIAL}" if self._serial else heading,
            ("row", *fields),
            list(zip(rows, *fields.values(), strict=True)),
            self.methods,
            findings=self.findings[:_LISTED],
        )


def _looked_up(words: AnyArray, codes: Array) -> Array:
    if hasattr(codes, "map_blocks"):
        return codes.map_blocks(words.__getitem__, dtype=object, meta=np.empty(0, object))
    return words[codes]
