"""Carry a partition of the sample over to all rows, through passes that any input allows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mahalo.errors import DataError, Remedy
from mahalo.methods.cluster.fitter import Fitted, Fitter
from mahalo.model.mixture import Mixture
from mahalo.moments.groups import Groups
from mahalo.moments.sums import Sums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Array, Floats, Indices, put, to_host

_MOST_PASSES = 100
_MOST_REPAIRS = 20
# A pass that gains fewer nats per row than this is the last.
_SETTLED = 1e-6
_LEAST_LOG_SHARE = -700


@dataclass(frozen=True)
class Labeller:
    """A mixture's choice for each row, except that the rows at `positions` have `labels`."""

    model: Mixture
    positions: Indices
    labels: Indices

    def __call__(self, table: Table) -> Array:
        chosen = self.model._assign(table)
        first, end = self.positions.searchsorted([table.start, table.start + table.count])
        if first < end:
            known = np.zeros(table.count, bool)
            known[self.positions[first:end] - table.start] = True
            put(chosen, known, self.labels[first:end])
        return chosen

    def groups(self, table: Table, kind: type[Sums]) -> Groups:
        return Groups.of_table(kind, table.with_labels(to_host(self(table))))

    def holding(self, clusters: Indices) -> "Labeller":
        """Only the rows of these clusters keep their labels."""
        held = np.isin(self.labels, clusters)
        return Labeller(self.model, self.positions[held], self.labels[held])


class Refinement:
    """Lloyd's steps on all rows, from the labels that the search gave to the `sample`."""

    def __init__(self, rows: Rows, fitter: Fitter, searched: Labeller, sample: Table) -> None:
        self.rows, self.fitter, self.searched, self.sample = rows, fitter, searched, sample
        self.least = min(fitter.plan.least(fitter.family), fitter.plan.count)
        # The clusters that keep their rows of the sample, as they would otherwise be too small.
        self.held = np.empty(0, np.intp)

    def run(self, tick: Callable[[], None]) -> tuple[Labeller, Fitted, list[float]]:
        """The last step's rule, its result, and the cost after each step."""
        model, history = self.searched.model, list[float]()
        best: tuple[Labeller, Fitted] | None = None
        for _ in range(_MOST_PASSES):
            tick()
            if (step := self._step(model)) is None:
                break
            rule, fitted = step
            gain = history[-1] - fitted.cost if history else np.inf
            if gain < -1e-12:
                break
            # Once the steps have settled, the rule stands as the model: it predicts the labels.
            settled = gain < _SETTLED and rule.model is model
            best = rule, replace(fitted, model=model) if settled else fitted
            history = [cost for cost in history if cost > fitted.cost] + [fitted.cost]
            if gain < _SETTLED:
                break
            model = fitted.model
        if best is None:
            raise DataError(
                f"No {len(model.labels):,} clusters of at least {self.least:,.10g} rows were "
                "found.",
                Remedy("lower {}", min_size=...),
            )
        return *best, history

    def _step(self, model: Mixture) -> tuple[Labeller, Fitted] | None:
        """Group the rows by the model, amended until no cluster is too small."""
        for attempt in range(_MOST_REPAIRS):
            rule = replace(self.searched.holding(self.held), model=model)
            summarise = functools.partial(rule.groups, kind=self.fitter.family.sums)
            groups = self.rows.reduce(summarise, add, numbered=True)
            lacking = np.full(len(model.labels), float(self.least))
            for label, group in groups.members.items():
                lacking[label] -= group.complete.rows
            if not len(small := np.flatnonzero(lacking > 1e-12 * self.least)):
                return rule, self.fitter.fit(groups)
            if np.isin(small, self.held).all():
                rows = lacking * self.sample.count / self.fitter.plan.count + attempt
                model = self._favouring(model, small, rows)
            self.held = np.union1d(self.held, small)
        return None

    def _favouring(self, model: Mixture, small: Indices, rows: Floats) -> Mixture:
        """Raise the small clusters' shares until they win this many more `rows` of the sample."""
        logs = np.log(model.shares)
        scores = np.array([g.logpdf(self.sample, off_support="ignore") for g in model.gaussians])
        scores += logs[:, None]
        for label in small:
            losses = np.unique(scores.max(axis=0) - scores[label])
            logs[label] += np.interp(int(rows[label]) + 0.5, range(len(losses)), losses)
        shares = np.exp(np.maximum(logs - logs.max(), _LEAST_LOG_SHARE))
        return Mixture(model.labels, shares, model.gaussians)
