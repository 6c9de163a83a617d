"""Give every row a cluster, through passes that any input allows, and leave none too small."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mahalo.model.components import Components
from mahalo.model.membership import Membership
from mahalo.model.mixture import Mixture
from mahalo.moments.groups import Groups
from mahalo.moments.sums import Sums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import AnyArray, Array, Floats, Indices, put, to_host
from mahalo.tasks.cluster.request import Request
from mahalo.tasks.cluster.sampled import Sampled, wild_rows

# Each repair takes a pass over the rows, and asks for this much of a sampled row more.
_MOST_REPAIRS, _PUSH = 40, 0.25
# The exponential of this is still a positive float64.
_LEAST_LOG_SHARE = -700


@dataclass(frozen=True)
class Labeller:
    """A mixture's choice for each row, except that rows with these sorted `keys` have `labels`."""

    model: Mixture
    keys: AnyArray | None = None
    labels: Indices | None = None

    @classmethod
    def giving(cls, model: Mixture, table: Table, labels: Indices) -> "Labeller":
        """One that gives some distinct rows these labels."""
        if not (odd := model._assign(table) != labels).any():
            return cls(model)
        keys = _keys(table.take(odd))
        return cls(model, np.sort(keys), labels[odd][keys.argsort()])

    def __call__(self, table: Table) -> Array:
        chosen = self.model._assign(table)
        if self.keys is not None and self.labels is not None:
            places = self.keys.searchsorted(keys := _keys(table)) % len(self.keys)
            put(chosen, known := self.keys[places] == keys, self.labels[places[known]])
        return chosen

    def renumbered(self, order: Indices) -> "Labeller":
        """With the clusters in this order."""
        numbers = order.argsort()
        model = regrouped(self.model, numbers[self.model._owners])
        return Labeller(model, self.keys, None if self.labels is None else numbers[self.labels])


def _keys(table: Table) -> AnyArray:
    cells = np.ascontiguousarray(np.nan_to_num(table.to_host() + 0.0, nan=np.inf))
    return cells.view(f"V{table.width * cells.itemsize}").ravel()


def regrouped(model: Mixture, owners: Indices) -> Mixture:
    """With each component given to one of these clusters, and listed in their order."""
    parts, encoding, moved = model._components, model._encoding, np.argsort(owners, kind="stable")
    gaussians = tuple(parts.gaussians[index] for index in moved)
    parts = replace(parts, gaussians=gaussians, shares=parts.shares[moved])
    if encoding and encoding.level_logs is not None:
        encoding = replace(encoding, level_logs=encoding.level_logs[moved])
    return Mixture._restore(np.arange(owners.max() + 1), owners[moved], parts, {}, None, encoding)


@dataclass(frozen=True)
class Census:
    """What a `rule` makes of all the rows.

    `sizes` count the `wild` ones. Each cluster's `sums` are those of its other rows. Rows in
    memory keep their `labels`.
    """

    rule: Labeller
    sizes: Floats
    sums: list[Sums]
    wild: float
    labels: Array | None

    @classmethod
    def of(cls, rows: Rows, sampled: Sampled, rule: Labeller, kind: type[Sums]) -> "Census":
        count, none = len(rule.model.labels), kind.empty(rows.width)
        labels = rule(rows) if isinstance(rows, Table) else None
        of_table = functools.partial(_groups, rule, labels, sampled.fences, kind)
        groups = rows.reduce(of_table, add).members
        totals = [groups[key].total if key in groups else 0.0 for key in range(2 * count)]
        sums = [groups[key].sums(kind) if key in groups else none for key in range(count)]
        return cls(rule, np.add(totals[:count], totals[count:]), sums, sum(totals[count:]), labels)


def _groups(
    rule: Labeller, known: Array | None, fences: Floats | None, kind: type[Sums], table: Table
) -> Groups:
    labels = to_host(rule(table) if known is None else known)
    labels = labels + len(rule.model.labels) * to_host(wild_rows(fences, table))
    return Groups.of_table(kind, table.with_labels(labels))


class Fitted(NamedTuple):
    """The clusters of some `sampled` rows, and their `census` of all. The rest is as in a
    `Clustering`. `calibration` gives the p-values of the model's components."""

    sampled: Sampled
    census: Census
    model: Mixture
    family: str
    history: list[float]
    parameters: int
    calibration: Callable[[Components], Membership | None] | None = None


def labelled(
    rows: Rows, sampled: Sampled, request: Request, model: Mixture, kind: type[Sums], fewest: int
) -> Census:
    """Label all rows by the model, amended until no cluster is under the smallest size."""
    rule, least = Labeller(model), min(request.min_size or fewest, request.total) * (1 - 1e-12)
    for attempt in range(_MOST_REPAIRS):
        census = Census.of(rows, sampled, rule, kind)
        if census.sizes.min() >= least:
            return census
        table = sampled.sketch.table()
        scores = model._by_group(rule.model._log_odds(table), np.logaddexp)
        if not sampled.whole:
            lacking = (least - census.sizes) * table.count / request.total
            lacking += attempt * _PUSH * (lacking > 0)
            rule = Labeller(_favouring(rule.model, scores, lacking))
        elif (labels := topped_up(scores, sampled.sketch.weights, least)) is not None:
            rule = Labeller.giving(model, table, labels)
        else:
            break
    raise request.refusal("The rows cannot be divided into", fewest)


def _favouring(model: Mixture, scores: Floats, lacking: Floats) -> Mixture:
    """Raise clusters' shares until they win as many more sampled rows as they are `lacking`."""
    raises = np.zeros(len(scores))
    for label in np.flatnonzero(lacking > 0):
        losses = np.unique(scores.max(axis=0) - scores[label])
        raises[label] = np.interp(lacking[label] + 0.5, range(len(losses)), losses)
    logs = np.log(model._components.shares) + raises[model._owners]
    shares = np.exp(np.maximum(logs - logs.max(), _LEAST_LOG_SHARE))
    parts = replace(model._components, shares=shares / shares.sum())
    return Mixture._restore(model.labels, model._owners, parts, {}, None, model._encoding)


def topped_up(scores: Floats, counts: Floats, least: float) -> Indices | None:
    """Give each row to its best cluster. One that is then too small takes, and keeps, the rows
    that lose least by joining it. None if the rows do not suffice."""
    labels, best = scores.argmax(axis=0), scores.max(axis=0)
    free = np.ones(len(labels), bool)
    for _ in range(len(scores) + 1):
        sizes = np.bincount(labels, counts, len(scores))
        if sizes[small := sizes.argmin()] >= least:
            return np.asarray(labels)
        rows = np.flatnonzero(free)
        rows = rows[np.argsort(best[rows] - scores[small, rows], kind="stable")]
        rows = rows[: np.searchsorted(np.cumsum(counts[rows]), least) + 1]
        labels[rows], free[rows] = small, False
    return None
