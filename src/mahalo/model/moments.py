"""All that a Gaussian needs to know about a table."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mahalo.errors import DataError
from mahalo.model import checks, summing
from mahalo.model.sums import Gaps, Sums
from mahalo.rows import Table, add, as_rows
from mahalo.rows.arrays import Floats, Indices, frozen
from mahalo.rows.cells import is_sparse

# A 10,000 × 10,000 matrix takes 800 MB, and a fit holds several.
MOST_FULL_COLUMNS = 10_000


def refuse_too_wide(width: int, most: int = MOST_FULL_COLUMNS) -> None:
    if width > most:
        raise DataError(
            f"A full covariance of {width:,} columns would take {width**2 * 8 / 1e9:,.2g} GB for "
            f'each copy; the limit is {most:,} columns. Use family="diagonal", or fewer columns.'
        )


class Moments:
    """The count, mean and covariance (divisor n) of some rows. Moments add with `+`.

    Parameters
    ----------
    count : float
        The number of rows, or their total weight.
    mean : array of shape (d,)
    covariance : array of shape (d, d), or (d,) for variances only
    columns : sequence of str, optional

    Attributes
    ----------
    precision : array of shape (d,)
        The relative rounding step of each column's type.
    """

    sums: Sums
    gaps: Gaps | None
    columns: tuple[str, ...] | None
    precision: Floats

    def __init__(
        self, count: float, mean: Any, covariance: Any, columns: Sequence[str] | None = None
    ) -> None:
        given = (mean, covariance)
        mean, spread, precision = checks.mean_and_spread(*given)
        total = checks.finite_array(count, "count")
        if total.ndim or total < 0:
            raise DataError(f"The count must be one number, 0 or more, not {count!r}.")
        spread = spread if spread.ndim else np.full(len(mean), spread)
        self.sums, self.gaps = Sums(float(total), mean, np.zeros_like(mean), spread), None
        self.columns = checks.column_names(columns, len(mean), *given)
        self.precision = np.full(len(mean), precision)
        # A matrix that was rounded to float32 shows dependence only to that accuracy.
        self.accuracy = precision

    @classmethod
    def of(cls, X: Any, weights: Any = None, *, variances_only: bool = False) -> "Moments":
        """Take one pass over an array, a data frame, a Dask collection or an iterator of chunks.

        `weights` are frequencies: one for each row, or the name of a column. `variances_only`
        skips the d×d matrix. NaN is a missing cell: covariances leave incomplete rows out,
        while variances alone use every observed cell.
        """
        if variances_only and is_sparse(X):
            from mahalo.model.sparse import summarise_sparse

            return cls.assemble(*summarise_sparse(X, weights))
        rows = as_rows(X, weights=weights)
        return rows.reduce(functools.partial(cls.of_table, cross=not variances_only), add)

    @classmethod
    def of_table(cls, table: Table, cross: bool) -> "Moments":
        if cross:
            refuse_too_wide(table.width)
        return cls.assemble(*summing.summarise(table, cross), table.columns, table.precision)

    @classmethod
    def assemble(
        cls, sums: Sums, gaps: Gaps | None, columns: tuple[str, ...] | None, precision: Floats
    ) -> "Moments":
        """Put together parts that are known to be sound."""
        moments = object.__new__(cls)
        moments.sums, moments.gaps = sums, gaps
        moments.columns, moments.precision, moments.accuracy = columns, precision, 0.0
        return moments

    @property
    def variances_only(self) -> bool:
        return self.sums.spread.ndim == 1

    @property
    def width(self) -> int:
        return len(self.precision)

    @property
    def total(self) -> float:
        """The rows seen, complete or not."""
        count = self.sums.count
        return float(
            (count if isinstance(count, float) else np.max(count))
            + (self.gaps.count if self.gaps else 0.0)
        )

    @property
    def count(self) -> float:
        """The rows that the mean and covariance stand for."""
        return self.total if self.variances_only else float(self.sums.count)

    @property
    def dropped(self) -> float:
        """The rows left out because a cell is missing."""
        return self.gaps.count if self.gaps and not self.variances_only else 0.0

    @property
    def mean(self) -> Floats:
        return self.used(cross=not self.variances_only).mean

    @property
    def variances(self) -> Floats:
        return self.used(cross=not self.variances_only).variances.copy()

    @property
    def covariance(self) -> Floats:
        return frozen(self.used(cross=True).spread)

    def used(self, cross: bool) -> Sums:
        """The complete rows' sums with covariances (`cross`), or else every observed cell's."""
        if not cross:
            return self.sums.diagonal() + self.gaps.observed if self.gaps else self.sums.diagonal()
        if self.variances_only:
            raise DataError(
                "These moments hold variances only, and this needs covariances. "
                "Compute them with variances_only=False."
            )
        return self.sums

    def rounding(self, sums: Sums) -> Floats:
        """The size of a rounding error in each column of these rows."""
        return sums.rounding(self.precision)

    def take(self, indices: Indices) -> "Moments":
        """The moments of some columns, over the rows that are complete in all."""
        columns = self.columns and tuple(self.columns[index] for index in indices)
        gaps = self.gaps and self.gaps.take(indices)
        moments = self.assemble(self.sums.take(indices), gaps, columns, self.precision[indices])
        moments.accuracy = self.accuracy
        return moments

    def aligned(self, columns: tuple[str, ...] | None, width: int) -> "Moments":
        """These moments with their columns in another order, where both sides have names."""
        named = self.columns is not None and columns is not None
        if width != self.width or (named and set(columns or ()) != set(self.columns or ())):
            raise DataError(
                f"The columns differ: {self.columns or self.width!r:.300} on one side and "
                f"{columns or width!r:.300} on the other. Both must have the same ones."
            )
        if not named or columns == self.columns:
            return self
        return self.take(checks.column_indices(columns, self.columns, width))

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        other = other.aligned(self.columns, self.width)
        moments = self.assemble(
            *summing.merge((self.sums, self.gaps), (other.sums, other.gaps)),
            self.columns or other.columns,
            np.maximum(self.precision, other.precision),
        )
        moments.accuracy = max(self.accuracy, other.accuracy)
        return moments

    def __radd__(self, other: int) -> "Moments":
        """Let `sum` start from 0."""
        return self if other == 0 else NotImplemented

    def __repr__(self) -> str:
        form = ", variances only" if self.variances_only else ""
        dropped = f", {self.dropped:,.10g} incomplete rows left out" if self.dropped else ""
        return f"<Moments of {self.count:,.10g} rows and {self.width:,} columns{form}{dropped}>"
