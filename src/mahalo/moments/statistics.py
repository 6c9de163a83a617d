"""The sufficient statistics of a table: all that a Gaussian needs to know about it."""

from dataclasses import dataclass, replace

import numpy as np

from mahalo import checks
from mahalo.errors import DataError, Remedy
from mahalo.moments.sums import IncompleteRows, Sums
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Indices, Mask


@saved_as(
    "statistics",
    complete="sums[d]",
    incomplete="incomplete_rows[d] | None",
    columns="tuple[str, d] | None",
    precision="float[d]",
    squared_weight="float",
    accuracy="float",
)
@dataclass(frozen=True, eq=False)
class Statistics:
    """The sums of the `complete` rows, and of any others.

    `precision` is the relative rounding step of each column's type, and `squared_weight` is Σw²
    over all rows. `accuracy` is the relative error of the sums, if that is worse than float64's.
    """

    complete: Sums
    incomplete: IncompleteRows | None
    columns: tuple[str, ...] | None
    precision: Floats
    squared_weight: float
    accuracy: float = 0.0

    @property
    def width(self) -> int:
        return len(self.precision)

    @property
    def total(self) -> float:
        """The weight of all rows, complete or not."""
        return self.complete.rows + (self.incomplete.count if self.incomplete else 0.0)

    @property
    def observed(self) -> Sums:
        """Each column's sums over all the cells that are observed in it."""
        complete = self.complete.by_column()
        return complete + self.incomplete.observed if self.incomplete else complete

    def sums(self, kind: type[Sums]) -> Sums:
        """Sums of this kind, from all the cells that it can use."""
        if not kind.outer:
            return self.observed
        if not self.complete.outer:
            raise DataError(
                "These moments hold variances only, and this needs covariances.",
                Remedy("compute them with {}", variances_only=False),
            )
        return self.complete

    def rounding(self, sums: Sums) -> Floats:
        """The size of a rounding error in each column of these rows."""
        return sums.rounding(self.precision)

    def varying(self, sums: Sums) -> Mask:
        """Which columns vary by more than their rounding."""
        return sums.variances > sums.rounding(self.precision) ** 2

    def as_frequencies(self) -> "Statistics":
        """With the weights scaled so that they count rows."""
        if self.squared_weight >= self.total:
            return self
        return self.scaled(rows_per_weight(self.total, self.squared_weight))

    def scaled(self, factor: float) -> "Statistics":
        """With every weight multiplied by a factor."""
        return replace(
            self,
            complete=self.complete * factor,
            incomplete=self.incomplete and self.incomplete * factor,
            squared_weight=self.squared_weight * factor * factor,
        )

    def take(self, indices: Indices) -> "Statistics":
        """Those of some columns, over the rows that are complete in all."""
        return replace(
            self,
            complete=self.complete.take(indices),
            incomplete=self.incomplete and self.incomplete.take(indices),
            columns=self.columns and tuple(self.columns[index] for index in indices),
            precision=self.precision[indices],
        )

    def aligned(self, columns: tuple[str, ...] | None, width: int) -> "Statistics":
        """With the columns in another order, where both sides have names."""
        named = self.columns is not None and columns is not None
        if width != self.width or (named and set(columns or ()) != set(self.columns or ())):
            raise DataError(
                f"The columns differ: {self.columns or self.width!r:.300} on one side and "
                f"{columns or width!r:.300} on the other. Both must have the same ones."
            )
        if columns is None or self.columns in (None, columns):
            return self
        return self.take(checks.column_indices(columns, self.columns, width))

    def __add__(self, other: "Statistics") -> "Statistics":
        other = other.aligned(self.columns, self.width)
        first, second = self.incomplete, other.incomplete
        return Statistics(
            self.complete + other.complete,
            first + second if first and second else first or second,
            self.columns or other.columns,
            np.maximum(self.precision, other.precision),
            self.squared_weight + other.squared_weight,
            max(self.accuracy, other.accuracy),
        )


def rows_per_weight(total: float, squared_weight: float) -> float:
    """How many rows one unit of weight stands for.

    Frequencies count rows as they are. Shares, such as weights that sum to 1, stand for Kish's
    effective number of rows, (Σw)² / Σw². The rows are taken to be the larger of the two.
    """
    return max(total / squared_weight, 1.0) if squared_weight else 1.0
