"""The count, mean and second moments of some rows, and how two such summaries merge."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np

from mahalo.errors import DataError, Remedy
from mahalo.linalg.factor import SUMMING_ERROR
from mahalo.moments.roots import SWAMPING, Root
from mahalo.persistence import saved_as
from mahalo.rows.arrays import EPSILON, Floats, Indices

# A 10,000 × 10,000 matrix takes 800 MB, and a fit holds several.
MOST_FULL_COLUMNS = 10_000
# In float32 or less, a column this much smaller than the usual one is dead. The usual size is
# capped, so that columns which hold a code such as 1e30 do not kill the others.
_DEAD, _LARGEST_USUAL = 1e-19, 1e3
_HALF = float(np.finfo(np.float16).eps)

# One number or, where columns are observed in different rows, one for each column.
Counts: TypeAlias = float | Floats


@dataclass(frozen=True, eq=False)
class Sums(ABC):
    """`count` is the rows' total weight, and `second` their central second moments (divisor n).

    The mean is kept as `anchor + offset`, so that merging rows far from zero loses no digits.
    Where `second` is swamped by far rows, its `root` still holds what the others add to it.
    """

    # Whether every pair of columns is multiplied. Only complete rows can then take part.
    outer: ClassVar[bool]

    count: Counts
    anchor: Floats
    offset: Floats
    second: Floats
    root: Root | None = None

    @staticmethod
    @abstractmethod
    def products(step: Floats) -> Floats:
        """The second moments of one row, about a point that is this `step` away."""

    @staticmethod
    @abstractmethod
    def uncorrelated(variances: Floats) -> Floats:
        """The second moments of columns that have these variances and no correlation."""

    @classmethod
    @abstractmethod
    def refuse_too_wide(cls, width: int) -> None:
        """Raise an error if such sums of so many columns would not fit in memory."""

    @property
    @abstractmethod
    def variances(self) -> Floats: ...

    @abstractmethod
    def take(self, columns: Indices) -> Self: ...

    @classmethod
    def empty(cls, width: int) -> Self:
        zeros = np.zeros(width)
        return cls(0.0, zeros, zeros, cls.products(zeros))

    @property
    def mean(self) -> Floats:
        return self.anchor + self.offset

    @property
    def rows(self) -> float:
        """The count of the column that is observed most."""
        return self.count if isinstance(self.count, float) else float(self.count.max())

    def rounding(self, precision: Floats) -> Floats:
        """The size of a rounding error in each column, for cells of this relative precision."""
        sizes: Floats = np.abs(self.anchor + self.offset) + np.sqrt(np.abs(self.variances))
        if self.root:
            return precision * self.root.sizes + self.root.blur + SUMMING_ERROR * EPSILON * sizes
        if sizes.min() > _DEAD * _LARGEST_USUAL or precision.max() <= EPSILON:
            return precision * sizes
        return np.maximum(precision * sizes, dead_rounding(sizes, precision))

    def by_column(self) -> "ColumnSums":
        return ColumnSums(self.count, self.anchor, self.offset, self.variances)

    def with_second(self, second: Floats) -> Self:
        return type(self)(self.count, self.anchor, self.offset, second)

    def __mul__(self, factor: float) -> Self:
        return type(self)(self.count * factor, self.anchor, self.offset, self.second, self.root)

    def __add__(self, other: "Sums") -> "Sums":
        if type(self) is not type(other):
            return self.by_column() + other.by_column()
        count = self.count + other.count
        share = other.count / np.where(count == 0, 1.0, count)
        own_share = self.count / np.where(count == 0, 1.0, count)
        # The heavier side's anchor is the nearer to the joint mean, and an empty side has none.
        anchor = np.where(share > own_share, other.anchor, self.anchor)
        mine, theirs = self.anchor - anchor + self.offset, other.anchor - anchor + other.offset
        step = np.where(own_share * share == 0, 0.0, theirs - mine)
        second = self.products(step)
        second *= own_share * share
        second += own_share * self.second
        second += share * other.second
        root = joint_root([(self, own_share), (other, share)], step * np.sqrt(own_share * share))
        return type(self)(count, anchor, own_share * mine + share * theirs, second, root)


def joint_root(parts: Sequence[tuple[Sums, Counts]], *steps: Floats) -> Root | None:
    """The root of a sum of covariances times their shares, and of steps, if it needs one."""
    if not parts[0][0].outer:
        return None
    if not any(sums.root for sums, _ in parts):
        each = np.array([*(sums.variances * share for sums, share in parts), *np.square(steps)])
        ordinary = each[np.array([share for _, share in parts]).argmax()]
        if np.count_nonzero((each.max(axis=0) > SWAMPING**2 * ordinary) & (ordinary > 0)) < 2:
            return None
    roots = [(s.root or Root.of_covariance(s.second, s.mean), float(share)) for s, share in parts]
    return Root.of_sum(roots, *steps)


def dead_rounding(sizes: Floats, precision: Floats) -> Floats:
    """Networks leave some outputs at 1e-33, where any later noise would outweigh all the rest.

    Such a column counts as rounding, up to the others' size. float16 stores it as 0, like any
    column that happens to be 0, so there the others' rounding is all that it is allowed. Other
    columns get 0.
    """
    live = np.sort(sizes[sizes > 0])
    usual = min(live[len(live) // 2], _LARGEST_USUAL) if len(live) else 0.0
    dead = (precision > EPSILON) & (sizes > 0) & (sizes < _DEAD * usual)
    flushed = (precision == _HALF) & (sizes == 0)
    return np.where(dead, usual, precision * usual * flushed)


@saved_as(
    "column sums: sums[d]",
    count="float | float[d]",
    anchor="float[d]",
    offset="float[d]",
    second="float[d]",
)
class ColumnSums(Sums):
    """`second` holds each column's variance, over the cells that are observed in it."""

    outer = False

    @staticmethod
    def products(step: Floats) -> Floats:
        return step * step

    @staticmethod
    def uncorrelated(variances: Floats) -> Floats:
        return variances

    @classmethod
    def refuse_too_wide(cls, width: int) -> None:
        pass

    @property
    def variances(self) -> Floats:
        return self.second

    def take(self, columns: Indices) -> Self:
        count = self.count if isinstance(self.count, float) else self.count[columns]
        return type(self)(count, self.anchor[columns], self.offset[columns], self.second[columns])


@saved_as(
    "pair sums: sums[d]",
    count="float",
    anchor="float[d]",
    offset="float[d]",
    second="float[d, d]",
    root="root[d] | None",
)
class PairSums(Sums):
    """`second` is the covariance matrix."""

    outer = True

    @staticmethod
    def products(step: Floats) -> Floats:
        return step[:, None] * step

    @staticmethod
    def uncorrelated(variances: Floats) -> Floats:
        return np.diag(variances)

    @classmethod
    def refuse_too_wide(cls, width: int) -> None:
        if width > MOST_FULL_COLUMNS:
            raise DataError(
                f"A full covariance of {width:,} columns would take {width**2 * 8 / 1e9:,.2g} GB "
                f"for each copy; the limit is {MOST_FULL_COLUMNS:,} columns.",
                Remedy("use {}", family="diagonal"),
                Remedy("use {}", family="low-rank"),
                Remedy("use fewer columns"),
            )

    @property
    def variances(self) -> Floats:
        return self.second.diagonal()

    def take(self, columns: Indices) -> Self:
        second = self.second[np.ix_(columns, columns)]
        root = self.root and self.root.take(columns)
        return type(self)(self.count, self.anchor[columns], self.offset[columns], second, root)


@saved_as(
    "incomplete rows: incomplete_rows[d]", count="float", observed="sums[d]", only_gap="float[d]"
)
@dataclass(frozen=True, eq=False)
class IncompleteRows:
    """The weight of the rows with a missing cell, and the sums of the cells that they have.

    `only_gap` holds, for each column, the weight of the rows that lack that cell and no other.
    """

    count: float
    observed: Sums
    only_gap: Floats

    def take(self, columns: Indices) -> "IncompleteRows":
        return IncompleteRows(self.count, self.observed.take(columns), self.only_gap[columns])

    def __mul__(self, factor: float) -> "IncompleteRows":
        return IncompleteRows(self.count * factor, self.observed * factor, self.only_gap * factor)

    def __add__(self, other: "IncompleteRows") -> "IncompleteRows":
        return IncompleteRows(
            self.count + other.count, self.observed + other.observed, self.only_gap + other.only_gap
        )
