"""Whether two tables differ, by how much, and in which columns."""

import numpy as np

from mahalo import checks
from mahalo.errors import DataError
from mahalo.model.gaussian import Gaussian
from mahalo.moments.moments import Moments
from mahalo.moments.sums import PairSums
from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.difference.gaussians import Separation
from mahalo.tasks.difference.result import Difference
from mahalo.tasks.difference.samples import Samples

__all__ = ["Difference", "difference"]


def difference(
    A: Data | Moments | Gaussian,
    B: Data | Moments | Gaussian | None = None,
    *,
    by: PerRow | None = None,
    categories: ColumnChoice | None = None,
    alpha: float = 0.05,
    ddof: float = 0,
) -> Difference:
    """Test whether two tables come from the same source, and say which columns have changed.

    The test permutes rows, so it holds for any numbers, categories and missing cells, provided
    that the rows are independent. It gives the same answer on every run.

    Parameters
    ----------
    A, B : array of shape (n, d), data frame, Dask collection or iterator of chunks
        The old rows and the new. Columns are matched by name. `Moments` and `Gaussian`s give the
        textbook figures, and no test.
    by : array of shape (n,), or a column's name
        In place of `B`: each row's group. There may be up to 100.
    categories : names or positions, optional
        Columns of numbers that are codes. Text is always a category.
    alpha : number between 0 and 1
        The chance that any column is called changed, if none is.
    ddof : number
        `kl`, `bhattacharyya` and `frechet` take covariances with divisor n - ddof. The Fréchet
        inception distance is `frechet ** 2` with 1.

    Returns
    -------
    Difference

    Examples
    --------
    >>> A, B = np.random.default_rng(0).normal(size=(2, 300, 3))
    >>> B[:, 1] += 0.8
    >>> found = mahalo.difference(A, B)
    >>> found.changed, found.p_value < 1e-6
    ([1], True)
    """
    alpha, ddof = checks.fraction(alpha, "alpha", ends=False), checks.not_negative(ddof, "ddof")
    if (B is None) == (by is None):
        raise DataError("Pass two tables to compare, or one table and `by` to name its groups.")
    if isinstance(A, Moments | Gaussian) or isinstance(B, Moments | Gaussian):
        if B is None:
            raise DataError("Groups need the rows, not their Moments or a Gaussian.")
        return _of_summaries(A, B, alpha, ddof)
    if B is None:
        assert by is not None
        return Difference._of_samples(Samples.of_groups(A, by, categories), alpha, ddof, True)
    return Difference._of_samples(Samples.of_tables(A, B, categories), alpha, ddof, False)


def _of_summaries(
    A: Data | Moments | Gaussian, B: Data | Moments | Gaussian, alpha: float, ddof: float
) -> Difference:
    first, second = (_moments(side)._statistics for side in (A, B))
    statistics = [
        first.as_frequencies(),
        second.aligned(first.columns, first.width).as_frequencies(),
    ]
    separation = Separation.of_sums([part.sums(PairSums) for part in statistics], statistics, ddof)
    if not separation.counts.all():
        raise DataError("One side has no complete rows to compare.")
    separation.counts[[getattr(side, "count", 1) is None for side in (A, B)]] = np.nan
    names = first.columns or second.columns or range(first.width)
    return Difference._of_separation(separation, names, alpha)


def _moments(side: Data | Moments | Gaussian) -> Moments:
    if not isinstance(side, Gaussian):
        return side if isinstance(side, Moments) else Moments.of(side)
    if side.warps:
        raise DataError("A warped Gaussian has coordinates of its own. Compare the rows instead.")
    return Moments(side.count or 1, side.mean, side.covariance, side.columns)
