"""What one pass over labelled rows leaves for a classifier."""

from dataclasses import dataclass

from mahalo.moments.groups import Groups
from mahalo.moments.sums import Sums
from mahalo.rows import Table
from mahalo.rows.sampling import Sample

_SAMPLE_ROWS = 4000
_SAMPLE_CELLS = 1 << 18


@dataclass(frozen=True)
class Evidence:
    """Each class's moments, and some rows of each to choose the shrinkage on. These add."""

    groups: Groups
    sample: Sample

    @classmethod
    def of_table(cls, kind: type[Sums], table: Table) -> "Evidence":
        return cls(Groups.of_table(kind, table), draw_sample(table))

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.groups + other.groups, self.sample + other.sample)


def draw_sample(table: Table) -> Sample:
    return Sample.draw(table, min(_SAMPLE_ROWS, _SAMPLE_CELLS // table.width), by_label=True)
