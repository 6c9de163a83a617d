"""What one pass over labelled rows leaves for a classifier."""

from dataclasses import dataclass, replace

import numpy as np

from mahalo.moments.groups import Groups
from mahalo.moments.sums import Sums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.labels import Label, group_rows
from mahalo.rows.sampling import Sample

_SAMPLE_ROWS = 20_000
_SAMPLE_CELLS = 1 << 20


@dataclass(frozen=True)
class Evidence:
    """Each class's moments, and some rows of each. These add."""

    groups: Groups
    sample: Sample

    @classmethod
    def of_table(cls, kind: type[Sums], table: Table) -> "Evidence":
        return cls(Groups.of_table(kind, table), draw_sample(table))

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.groups + other.groups, self.sample + other.sample)


def draw_sample(table: Table) -> Sample:
    return Sample.draw(table, min(_SAMPLE_ROWS, _SAMPLE_CELLS // table.width), by_label=True)


@dataclass(frozen=True)
class ClassRows:
    """Distinct sampled rows, with their weights and the numbers of their classes and components.

    They are shuffled and then dealt from each class in turn, so the first few are a fair sample.
    """

    values: Floats
    weights: Floats
    classes: Indices
    components: Indices

    @classmethod
    def of(cls, sample: Sample, labels: list[Label], factor: float, complete: bool) -> "ClassRows":
        """The rows that have one of the `labels`, some weight, and all their cells or any.

        Their weights are multiplied by the `factor` that makes them count rows.
        """
        assert sample.labels is not None
        places, classes = (
            {label: i for i, label in enumerate(labels)},
            np.full(len(sample.values), -1),
        )
        for label, rows in group_rows(sample.labels):
            classes[rows] = places.get(label, -1)
        weights = np.ones(len(classes)) if sample.weights is None else sample.weights
        lacking = (np.any if complete else np.all)(np.isnan(sample.values), axis=1)
        points = cls(sample.values, weights * factor, classes, classes)
        points = points.take((classes >= 0) & (weights > 0) & ~lacking)._distinct()
        points = points.take(np.random.default_rng(0).permutation(len(points)))
        turns = np.empty(len(points), np.intp)
        for _, rows in group_rows(points.classes):
            turns[rows] = np.arange(len(rows))
        return points.take(np.argsort(turns, kind="stable"))

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, chosen: Mask | Indices | slice) -> "ClassRows":
        return ClassRows(*(each[chosen] for each in vars(self).values()))

    def weights_for(self, shares: Floats) -> Floats:
        """Weights of mean 1, under which the classes have these shares."""
        totals = np.bincount(self.classes, self.weights, len(shares))
        weights = self.weights * (shares + 1e-12)[self.classes] / totals[self.classes]
        return np.asarray(weights / weights.mean())

    def _distinct(self) -> "ClassRows":
        """Copies become one row, so that none is held out while its twin stays in."""
        cells = np.column_stack([self.values, self.classes])
        keys = cells.view(f"V{cells.shape[1] * cells.itemsize}").ravel()
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        weights = np.asarray(np.bincount(which, self.weights), float)
        return replace(self.take(firsts[order]), weights=weights[order])
