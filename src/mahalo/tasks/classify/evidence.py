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

    They are sorted, shuffled and then dealt from each class in turn. So the first few are a fair
    sample, and the same one in whatever order the rows came.

    Each stands for so many `copies`. Its subgroup is 0, unless it lies far from most of its class.
    """

    values: Floats
    weights: Floats
    classes: Indices
    components: Indices
    copies: Indices
    subgroups: Indices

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
        ones = np.ones_like(classes)
        points = cls(sample.values, weights * factor, classes, classes, ones, 0 * ones)
        points = points.take((classes >= 0) & (weights > 0) & ~lacking)._distinct()
        if not len(points):
            return points
        order = np.random.default_rng(0).permutation(_by_size(points.values))
        turns = np.empty(len(points), np.intp)
        for _, rows in group_rows(points.classes[order]):
            turns[rows] = np.arange(len(rows))
        return points.take(order[np.argsort(turns, kind="stable")])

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
        if len(np.unique(self.values[:, 0])) == len(self):
            return self
        cells = np.column_stack([self.values, self.classes])
        cells += 0.0  # This makes -0 a copy of 0.
        keys = cells.view(f"V{cells.shape[1] * cells.itemsize}").ravel()
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.asarray(np.bincount(which, self.weights), float)
        return replace(self.take(firsts), weights=weights, copies=np.bincount(which))


def _by_size(values: Floats) -> Indices:
    """An order of the rows that no change of units or offsets alters: by their squared z-scores."""
    with np.errstate(all="ignore"):
        # Starting from a cell keeps a constant column at exactly 0.
        steps = values - np.fmin.reduce(values, axis=0)
        steps[missing := np.isnan(steps)] = 0
        steps -= steps.sum(axis=0) / (len(steps) - (missing.sum(axis=0) if missing.any() else 0))
        steps[missing] = 0
        units = np.nan_to_num(len(steps) / np.einsum("ij,ij->j", steps, steps), posinf=0)
        # Mirror images are of one size, so a slanted direction tells them apart.
        slants = steps @ (np.sqrt(units) * np.sin(np.cumsum(units > 0)))
        sizes = np.square(steps, out=steps) @ units
    return np.lexsort([slants.round(7), sizes.round(7)])
