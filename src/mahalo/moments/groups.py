"""The statistics of each labelled group of rows, from one pass."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mahalo.display import counted
from mahalo.errors import DataError, Remedy, warn
from mahalo.moments.accumulation import accumulate
from mahalo.moments.statistics import Statistics, rows_per_weight
from mahalo.moments.sums import Counts, Sums, joint_root
from mahalo.rows import Rows, Table, add
from mahalo.rows.labels import Label, group_rows, in_order

# Each group holds its own covariance, and all must fit in memory several times over.
MOST_GROUP_CELLS = 1 << 28
MOST_GROUPS = 100_000


@dataclass(frozen=True)
class Groups:
    """Statistics by label. The label None holds the rows that have none. Groups add with `+`."""

    members: dict[Label, Statistics]

    @classmethod
    def of(cls, kind: type[Sums], rows: Rows) -> "Groups":
        return rows.reduce(functools.partial(cls.of_table, kind), add).labelled()

    @classmethod
    def of_table(cls, kind: type[Sums], table: Table) -> "Groups":
        def of_block(block: Table) -> Groups:
            assert block.labels is not None
            groups = group_rows(block.labels)
            refuse_too_many(len(groups), block.width, kind)
            try:
                return cls({label: accumulate(kind, block.take(rows)) for label, rows in groups})
            except DataError:
                block.refuse_infinity()
                raise

        return table.fold(of_block, add, (1 << 23) // table.width)

    def __add__(self, other: "Groups") -> "Groups":
        members = dict(self.members)
        for label, group in other.members.items():
            members[label] = members[label] + group if label in members else group
            refuse_too_many(len(members), group.width, type(group.complete))
        return Groups(members)

    def labelled(self) -> "Groups":
        """The groups that have a label, in its order, with weights that count rows."""
        groups = {
            label: group
            for label, group in self.members.items()
            if label is not None and group.total
        }
        if not groups:
            raise DataError("No row has a label and a weight above zero. Pass a label for each.")
        if None in self.members:
            warn(f"Left out {counted(self.members[None].total, 'row')} with no label.")
        factor = rows_per_weight(
            sum(group.total for group in groups.values()),
            sum(group.squared_weight for group in groups.values()),
        )
        return Groups({label: groups[label].scaled(factor) for label in in_order(groups)})

    def total(self) -> Statistics:
        return functools.reduce(add, self.members.values())


def pooled(groups: Iterable[Sums], ddof: float = 0) -> tuple[Sums, Counts]:
    """The mean of all rows with the covariance within groups, and how many groups have rows."""
    groups = list(groups)
    whole = functools.reduce(add, (sums.by_column() for sums in groups))
    present = np.sum([np.greater(sums.count, 0) * np.ones_like(whole.count) for sums in groups], 0)
    freedom = whole.count - ddof * present
    scatter = functools.reduce(add, (sums.count * sums.second for sums in groups))
    divisor = np.where(freedom > 0, freedom, np.inf)
    root = joint_root([(sums, sums.count / divisor) for sums in groups])
    return type(groups[0])(
        whole.count, whole.anchor, whole.offset, scatter / divisor, root
    ), present


def refuse_too_many(groups: int, width: int, kind: type[Sums]) -> None:
    most = min(MOST_GROUPS, MOST_GROUP_CELLS // (width**2 if kind.outer else width))
    if groups > max(most, 2):
        raise DataError(
            f"There are over {most:,} different labels, which is the limit for {width:,} columns.",
            Remedy("check that the labels name groups and not measurements"),
            Remedy("use {}", family="diagonal"),
        )
