"""What one pass over labelled rows leaves for a classifier."""

from dataclasses import dataclass, replace

import numpy as np

from mahalo.moments.groups import Groups, pooled
from mahalo.moments.sums import Sums
from mahalo.rows import Table
from mahalo.rows.arrays import Indices
from mahalo.rows.sampling import Sample

# More rows than these would hardly sharpen a fit that needs the rows themselves.
_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 1 << 20


@dataclass(frozen=True)
class Evidence:
    """Each class's moments in the columns that hold `numbers`, and some whole rows. These add."""

    groups: Groups
    sample: Sample
    columns: tuple[str, ...] | None
    numbers: Indices

    @classmethod
    def of_table(cls, kind: type[Sums], numbers: Indices, seen: int, table: Table) -> "Evidence":
        """Rows are sampled by their positions, which follow those of the rows `seen` before."""
        sample = draw_sample(table.with_start(table.start + seen))
        return cls(class_moments(kind, numbers, table), sample, table.columns, numbers)

    def __add__(self, other: "Evidence") -> "Evidence":
        return replace(self, groups=self.groups + other.groups, sample=self.sample + other.sample)

    def without_rows(self, shares_covariance: bool) -> "Evidence":
        """What a pickle keeps. If the classes share a covariance, it is held once."""
        members = self.groups.members
        if shares_covariance:
            second = pooled(m.complete for key, m in members.items() if key is not None)[0].second
            members = {
                key: replace(m, complete=m.complete.with_second(second))
                for key, m in members.items()
            }
        return replace(self, groups=Groups(members), sample=self.sample.take(np.empty(0, np.intp)))


def class_moments(kind: type[Sums], numbers: Indices, table: Table) -> Groups:
    # Without numbers, any column serves to count the classes.
    return Groups.of_table(kind, table.select(numbers if len(numbers) else [0]))


def draw_sample(table: Table) -> Sample:
    sample = Sample.draw(table, min(_SAMPLE_ROWS, _SAMPLE_CELLS // table.width), by_label=True)
    # Another batch may come with weights.
    return replace(sample, weights=np.ones(len(sample.values))) if table.weights is None else sample
