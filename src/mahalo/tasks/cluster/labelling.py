"""Give every row a cluster, through passes that any input allows, and leave none too small."""

import functools
from dataclasses import dataclass, field, replace

import numpy as np

from mahalo.model.mixture import Mixture
from mahalo.moments.groups import Groups
from mahalo.moments.sums import Sums
from mahalo.rows import Table, add
from mahalo.rows.arrays import Array, Floats, Indices, Mask, put, to_host
from mahalo.tasks.cluster.plan import Plan
from mahalo.tasks.cluster.points import topped_up
from mahalo.tasks.cluster.pool import Pool

FREEDOM = 6
_MOST_REPAIRS = 40
_LEAST_LOG_SHARE = -700


def wild_square(width: float | Floats) -> float | Floats:
    """The squared distance that about one row in a million of a Student cluster exceeds."""
    return 165 * (width + 1.5)


def wild_rows(model: Mixture, table: Table) -> Mask:
    """Which rows lie beyond that distance from every one of these Student components."""
    wild = np.ones(table.count, bool)
    for gaussian in model._components.gaussians:
        if wild.any():
            squared, ranks = gaussian._scorer.with_ranks(table if wild.all() else table.take(wild))
            wild[wild] = squared > wild_square(ranks)
    return wild


@dataclass(frozen=True)
class Labeller:
    """A mixture's choice for each row, except that the rows at `positions` have `labels`."""

    model: Mixture
    positions: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    labels: Indices = field(default_factory=lambda: np.empty(0, np.intp))

    def __call__(self, table: Table) -> Array:
        chosen = self.model._assign(table)
        first, end = self.positions.searchsorted([table.start, table.start + table.count])
        if first < end:
            known = np.zeros(table.count, bool)
            known[self.positions[first:end] - table.start] = True
            put(chosen, known, self.labels[first:end])
        return chosen

    def renumbered(self, order: Indices) -> "Labeller":
        """With the clusters in this order."""
        return Labeller(renumbered(self.model, order), self.positions, order.argsort()[self.labels])


def renumbered(model: Mixture, order: Indices) -> Mixture:
    owners, parts = order.argsort()[model._owners], model._components
    moved = np.argsort(owners, kind="stable")
    gaussians = tuple(parts.gaussians[index] for index in moved)
    parts = replace(parts, gaussians=gaussians, shares=parts.shares[moved])
    return Mixture._restore(model.labels, owners[moved], parts, {})


@dataclass(frozen=True)
class Census:
    """What a `rule` makes of all the complete rows. `sizes` count the wild ones, and `sums` not."""

    rule: Labeller
    sizes: Floats
    sums: list[Sums]
    wild: float

    @classmethod
    def of(cls, plan: Plan, rule: Labeller, screen: Mixture, kind: type[Sums]) -> "Census":
        """`screen` is the Student mixture that tells which rows are wild."""
        count = len(rule.model.labels)
        summarise = functools.partial(_groups, rule, screen, kind)
        groups = plan.rows.reduce(summarise, add, numbered=True).members
        none = kind.empty(plan.rows.width)
        sums = [groups[key].complete if key in groups else none for key in range(2 * count)]
        tame, wild = np.reshape([each.rows for each in sums], (2, count))
        return cls(rule, tame + wild, sums[:count], float(wild.sum()))


def _groups(rule: Labeller, screen: Mixture, kind: type[Sums], table: Table) -> Groups:
    labels = to_host(rule(table)) + len(rule.model.labels) * wild_rows(screen, table)
    return Groups.of_table(kind, table.with_labels(labels))


def labelled(
    plan: Plan, pool: Pool, model: Mixture, screen: Mixture, kind: type[Sums], least: float
) -> Census:
    """Label all rows by the model, amended until no cluster has under `least` of them."""
    rule, least = Labeller(model), min(least, plan.count) * (1 - 1e-12)
    for attempt in range(_MOST_REPAIRS):
        census = Census.of(plan, rule, screen, kind)
        if census.sizes.min() >= least:
            return census
        scores = rule.model._by_group(
            rule.model._components.log_odds(Table(pool.values)), np.logaddexp
        )
        if not pool.is_whole:
            lacking = (least - census.sizes) * len(pool.values) / plan.count
            rule = Labeller(_favouring(rule.model, scores, lacking + attempt / 4 * (lacking > 0)))
        elif (labels := topped_up(scores, pool.weights, least)) is not None:
            rule = Labeller(model, pool.sample.positions, labels[pool.places])
        else:
            break
    raise plan.refusal("The rows cannot be divided into", least)


def _favouring(model: Mixture, scores: Floats, lacking: Floats) -> Mixture:
    """Raise clusters' shares until they win as many more rows of the pool as they are `lacking`."""
    raises = np.zeros(len(scores))
    for label in np.flatnonzero(lacking > 0):
        losses = np.unique(scores.max(axis=0) - scores[label])
        raises[label] = np.interp(lacking[label] + 0.5, range(len(losses)), losses)
    logs = np.log(model._components.shares) + raises[model._owners]
    shares = np.exp(np.maximum(logs - logs.max(), _LEAST_LOG_SHARE))
    parts = replace(model._components, shares=shares / shares.sum())
    return Mixture._restore(model.labels, model._owners, parts, {})
