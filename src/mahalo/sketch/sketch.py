"""The bounded sample that models are fitted to, in an order that its values decide."""

import functools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mahalo.covariance import Covariance
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import EPSILON, Floats, Indices, Labels, Mask
from mahalo.rows.labels import group_rows
from mahalo.rows.sampling import Sample, spread_evenly
from mahalo.rows.schema import Schema
from mahalo.sketch.profile import Profile
from mahalo.sketch.support import shared_support

FOLDS = 5
# So many rows place a column's quantiles, or a tail at 2%, closely enough.
PROFILED_ROWS = 5000
_MANY_COPIES = 10


@dataclass(frozen=True, eq=False)
class Sketch:
    """Distinct rows that have some weight and some cell, on the host.

    The order of the rows depends on neither the order, the units nor the offsets of the input's
    rows and columns, and the first few are a fair sample. With labels, they are dealt from each
    label in turn. Columns keep their places, and `order` ranks them just as canonically.

    Attributes
    ----------
    weights : how many of the sampled rows each stands for, copies included
    copies : the same, without the caller's weights
    coverage : the share of the table's rows that were sampled
    """

    values: Floats
    weights: Floats
    copies: Indices
    labels: Labels | None
    order: Indices
    precision: Floats
    schema: Schema
    coverage: float

    @classmethod
    def of(cls, rows: Rows, size: int, by_label: bool = False) -> "Sketch":
        """From at most `size` rows. With `by_label`, each label gets an equal part of them."""
        draw = functools.partial(Sample.draw, size=size, by_label=by_label)
        return cls.of_sample(rows.reduce(draw, add, numbered=True))

    @classmethod
    def of_sample(cls, sample: Sample) -> "Sketch":
        count, width = sample.values.shape
        weights = np.ones(count) if sample.weights is None else _as_frequencies(sample.weights)
        coverage, copies = count / max(sample.total, 1), np.ones(count, np.intp)
        rest = (np.arange(width), sample.precision, sample.schema, coverage)
        return cls(sample.values, weights, copies, sample.labels, *rest)._arranged()

    def __len__(self) -> int:
        return len(self.values)

    @property
    def total(self) -> float:
        """How many rows of the whole table these stand for."""
        return float(self.weights.sum()) / self.coverage

    def take(self, chosen: Mask | Indices | slice) -> "Sketch":
        """Some of the rows, in the order chosen."""
        return replace(
            self,
            values=self.values[chosen],
            weights=self.weights[chosen],
            copies=self.copies[chosen],
            labels=None if self.labels is None else self.labels[chosen],
        )

    def without(self, dropped: Mask) -> "Sketch":
        """The sketch that the table would have if these rows were not in it."""
        return self.take(~dropped)._arranged() if dropped.any() else self

    def select(self, columns: Indices) -> "Sketch":
        """The sketch of these columns alone."""
        if np.array_equal(columns, np.arange(self.values.shape[1])):
            return self
        values, precision = self.values[:, columns], self.precision[columns]
        schema = self.schema.select(columns)
        return replace(self, values=values, precision=precision, schema=schema)._arranged()

    def including(self, strays: Sample) -> "Sketch":
        """With some rows that sampling missed, each as light as a drawn one."""
        both = replace(
            self,
            values=np.vstack([self.values, strays.values]),
            weights=np.append(self.weights, np.full(len(strays.values), self.weights.min())),
            copies=np.append(self.copies, np.ones(len(strays.values), np.intp)),
        )
        return both._arranged()

    def table(self, columns: tuple[str, ...] | None = None) -> Table:
        table = Table(self.values, columns, weights=self.weights, precision=self.precision)
        return table.with_labels(self.labels).with_schema(self.schema)

    def folds(self, count: int = FOLDS) -> Indices:
        """Each row's fold. Copies share one, and each label is spread over all."""
        return _turns(self.labels, len(self)) % count

    def repeated(self, most: int = PROFILED_ROWS) -> Indices:
        """At most so many rows, each listed about as often as its weight says."""
        count, reached = min(round(self.weights.sum()), most), self.weights.cumsum()
        listed = np.asarray(reached.searchsorted((np.arange(count) + 0.5) * (reached[-1] / count)))
        # The first must be a fair sample, also where one row has hundreds of copies.
        is_lumpy = np.bincount(listed).max() > _MANY_COPIES
        return np.random.default_rng(0).permutation(listed) if is_lumpy else listed

    @cached_property
    def profile(self) -> Profile:
        return Profile.of(self.values[self.repeated()], self.precision)

    def support(self, correlated: bool = True) -> Covariance:
        """The constants and exact relations of a sketch of numbers: see `shared_support`."""
        return shared_support(self.values, self.precision, correlated, self.order)

    def _arranged(self) -> "Sketch":
        rows = self.take((self.weights > 0) & ~np.isnan(self.values).all(axis=1))
        if not len(rows):
            return replace(rows, order=np.arange(rows.values.shape[1]))
        ranks, groups = _ranks(rows.values), np.zeros(len(rows), np.intp)
        labelled = [] if rows.labels is None else group_rows(rows.labels)
        # Rows that differ only in their label are ordered by it.
        for place, (_, members) in enumerate(sorted(labelled, key=lambda pair: str(pair[0]))):
            groups[members] = place
        # Rows are told apart by their ranks, which no unit, offset or rounding changes.
        if ranks.max() < len(rows) - 1:  # Otherwise one column does that alone.
            keys = np.column_stack([ranks.T, groups]).astype(np.int32, order="C")
            keys = keys.view(f"V{keys.shape[1] * keys.itemsize}").ravel()
            _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
            weights, copies = np.bincount(which, rows.weights), np.bincount(which, rows.copies)
            rows = replace(rows.take(firsts), weights=1.0 * weights, copies=copies.astype(np.intp))
            ranks = ranks[:, firsts]
        depths = (ranks * ranks).sum(axis=0)
        order = _column_order(rows.values, ranks, depths)
        ranked = depths.argsort()
        if (np.diff(depths[ranked]) == 0).any():
            # Only the rows that tie need the other keys.
            ties = np.diff(depths[ranked], prepend=-1, append=-1) == 0
            tied = np.sort(ranked[places := ties[1:] | ties[:-1]])
            by = [rows.weights[tied], *ranks[:, tied][order], depths[tied]]
            ranked[places] = tied[np.lexsort(by)]
        ranked = ranked[spread_evenly(np.arange(len(rows))).argsort()]
        labels = None if rows.labels is None else rows.labels[ranked]
        rows = rows.take(ranked[_turns(labels, len(rows)).argsort(kind="stable")])
        return replace(rows, order=order)


def _as_frequencies(weights: Floats) -> Floats:
    """Weights that are shares count for as many rows as they are worth."""
    if not (total := weights.sum()):
        return weights
    shares = weights / total
    return np.asarray(shares * max(total, 1 / float(shares @ shares)))


def _ranks(values: Floats) -> Indices:
    """For each column, its cells' places among its distinct values, from the middle one.

    They are doubled, so that they are whole. A missing cell ranks below all. Values that differ
    by float64's rounding alone are equal.
    """
    columns = np.nan_to_num(np.ascontiguousarray(values.T), nan=-np.inf)
    order = columns.argsort(axis=1)
    ordered, ranks = np.take_along_axis(columns, order, 1), np.zeros(columns.shape, np.intp)
    slack = 2 * EPSILON * np.abs(ordered[:, 1:])
    with np.errstate(invalid="ignore"):
        places = (ordered[:, 1:] - slack > ordered[:, :-1]).cumsum(axis=1)
    np.put_along_axis(ranks, order[:, 1:], places, 1)
    return np.asarray(2 * ranks - ranks.max(axis=1, keepdims=True))


def _column_order(values: Floats, ranks: Indices, depths: Indices) -> Indices:
    """Those of fewest values come first, so that a total is given up before its parts."""
    with np.errstate(all="ignore"):
        steps = values - np.fmin.reduce(values)
        # This tells a column from its logarithm, whose ranks are the same.
        lean = np.nan_to_num(np.nansum(steps / np.fmax.reduce(steps), axis=0)).round(6)
    return np.lexsort([lean, ranks @ depths, ranks.max(axis=1)])


def _turns(labels: Labels | None, count: int) -> Indices:
    """Each row's place among those with its label."""
    turns = np.arange(count)
    for _, members in [] if labels is None else group_rows(labels):
        turns[members] = np.arange(len(members))
    return turns
