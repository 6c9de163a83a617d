"""The public face of a table's sufficient statistics."""

import numbers
from collections.abc import Sequence

import numpy as np

from mahalo import checks
from mahalo.errors import DataError
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import ColumnSums, PairSums, Sums
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, frozen
from mahalo.rows.sources import as_one_row
from mahalo.rows.types import ArrayLike, Data, PerRow


@saved_as("moments", statistics="statistics")
class Moments:
    """The count, mean and covariance of some rows: all that a fit needs to know about them.

    `a + b` gives the moments of both sets of rows together. `m * 0.9` scales every weight, so
    `m * 0.9 + batch` forgets old rows gradually.

    Parameters
    ----------
    count : float
        The number of rows, or their total weight.
    mean : array of shape (d,)
    covariance : array of shape (d, d), or (d,) for variances only
        With divisor n.
    columns : sequence of str, optional

    Examples
    --------
    >>> total = mahalo.Moments(2, [0.0], [1.0]) * 3 + mahalo.Moments.of([[4.0], [4.0]])
    >>> total.count, total.mean
    (8.0, array([1.]))
    """

    def __init__(
        self,
        count: float,
        mean: ArrayLike,
        covariance: ArrayLike,
        columns: Sequence[str] | None = None,
    ) -> None:
        centre, second, precision = checks.mean_and_covariance(mean, covariance)
        total, width = checks.finite_array(count, "count"), len(centre)
        if total.ndim or total < 0:
            raise DataError(f"The count must be one number, 0 or more, not {count!r}.")
        kind = PairSums if second.ndim == 2 else ColumnSums
        second = second if second.ndim else np.full(width, second)
        self._statistics = Statistics(
            kind(float(total), centre, np.zeros(width), second),
            None,
            checks.column_names(columns, width, mean, covariance),
            np.full(width, precision),
            squared_weight=float(total),
            # A matrix that was rounded to float32 shows dependence only to that accuracy.
            accuracy=precision,
        )

    @classmethod
    def of(
        cls, X: Data, weights: PerRow | None = None, *, variances_only: bool = False
    ) -> "Moments":
        """Take one pass over some rows.

        NaN is a missing cell. Covariances leave incomplete rows out, while variances alone use
        every observed cell.

        Parameters
        ----------
        X : array of shape (n, d), data frame, Dask collection or iterator of chunks
        weights : array of shape (n,), or a column's name
            Frequencies: weight 3 equals three copies of the row.
        variances_only : bool
            Skip the d×d matrix. `X` may then be sparse.

        Returns
        -------
        Moments
        """
        X, weights = as_one_row(X, weights)
        return cls._restore(statistics_of(X, ColumnSums if variances_only else PairSums, weights))

    @classmethod
    def _restore(cls, statistics: Statistics) -> "Moments":
        moments = object.__new__(cls)
        moments._statistics = statistics
        return moments

    @property
    def count(self) -> float:
        """The rows that the mean and covariance stand for, or their total weight."""
        complete = self._statistics.complete
        return complete.rows if complete.outer else self._statistics.total

    @property
    def dropped(self) -> float:
        """The rows left out because a cell is missing, or their total weight."""
        incomplete = self._statistics.incomplete
        return incomplete.count if incomplete and self._statistics.complete.outer else 0.0

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns' names, if they have any."""
        return self._statistics.columns

    @property
    def mean(self) -> Floats:
        """Each column's mean, of shape (d,)."""
        return self._sums.mean

    @property
    def variances(self) -> Floats:
        """Each column's variance with divisor n, of shape (d,)."""
        return self._sums.variances.copy()

    @property
    def covariance(self) -> Floats:
        """The covariance with divisor n, of shape (d, d)."""
        return frozen(self._statistics.sums(PairSums).second)

    @property
    def _sums(self) -> Sums:
        return self._statistics.sums(type(self._statistics.complete))

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        return self._restore(self._statistics + other._statistics)

    def __radd__(self, other: int) -> "Moments":
        """Let `sum` start from 0."""
        return self if other == 0 else NotImplemented

    def __mul__(self, factor: float) -> "Moments":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        return self._restore(self._statistics.scaled(checks.not_negative(factor, "The factor")))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        form = "" if self._statistics.complete.outer else ", variances only"
        dropped = f", {self.dropped:,.10g} incomplete rows left out" if self.dropped else ""
        width = self._statistics.width
        return f"<Moments of {self.count:,.10g} rows and {width:,} columns{form}{dropped}>"
