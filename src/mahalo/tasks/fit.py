"""Fit one Gaussian."""

from collections.abc import Iterator

from mahalo import checks
from mahalo.covariance import EVERY_FAMILY, FULL, LOW_RANK, ROTATIONS, Family, LowRankFamily
from mahalo.errors import DataError, Remedy
from mahalo.fitting.estimate import estimate, estimator_for
from mahalo.fitting.estimate.rereading import Rereading
from mahalo.fitting.warping import choose_warps, rows_to_warp
from mahalo.model.gaussian import Gaussian
from mahalo.moments.moments import Moments
from mahalo.rows.types import Data, Origin, PerRow
from mahalo.tasks import origins
from mahalo.tasks.comparison import best_family


def fit(
    X: Data | Moments,
    family: str = "full",
    origin: Origin = "mean",
    rotation: str = "zca",
    *,
    weights: PerRow | None = None,
    groups: PerRow | None = None,
    ddof: float = 0,
    shrinkage: float | None = None,
    missing: str | None = None,
    robust: bool = False,
    warp: bool = False,
    rank: int | None = None,
    ridge: float = 0.0,
) -> Gaussian:
    """Find the Gaussian of a family that describes the rows best.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection, iterator of chunks, or Moments
    family : {"full", "diagonal", "spherical", "low-rank", "auto"}
        The covariance's shape. "auto" chooses among the first three by BIC. "low-rank" is a few
        axes of the scaled columns and a remainder. It reads the rows several times, and needs no
        d×d matrix unless it is `robust`, or is given Moments or an iterator.
    origin : "mean", a number, or a vector of shape (d,)
    rotation : {"zca", "zca-cor", "pca", "pca-cor", "cholesky"}
    weights : array of shape (n,), or a column's name
        Frequencies: weight 3 equals three copies of the row. Shares, such as weights that add
        up to 1, work too.
    groups : array of shape (n,), or a column's name
        Labels. The covariance is then the pooled one within their groups.
    ddof : number
        The covariance's divisor is n - ddof. R and MATLAB use 1.
    shrinkage : number from 0 to 1, optional
        How far correlations move toward 0. By default they stay as they are, unless n < 2d.
    missing : {"drop", "em"}, optional
        Fit the complete rows however few they are, or every observed cell. By default a full
        fit takes the complete rows if they are at least half, and other fits every cell.
    robust : bool
        Use the reweighted minimum covariance determinant, which outliers cannot pull.
    warp : bool
        First bend each column toward a logarithm of either skew, as far as that lowers the cost
        of describing all columns together. The rows are read twice.
    rank : int, optional
        How many axes a low-rank fit has. By default the data says, up to 100.
    ridge : number
        Added to each variance, in the data's units. It keeps a new row at a finite distance where
        a column happened not to vary.

    Returns
    -------
    Gaussian

    Examples
    --------
    >>> g = mahalo.fit([[1, 20], [3, 20], [1, 60], [3, 60]])
    >>> g.mean
    array([ 2., 40.])
    >>> g.distance([[5, 120]])
    array([5.])
    """
    checks.choice(rotation, ROTATIONS, "rotation")
    chosen, ddof = family_named(family, rank), checks.not_negative(ddof, "ddof")
    ridge = checks.not_negative(ridge, "ridge")
    shrinkage = checked_shrinkage(shrinkage, chosen)
    free = origins.is_free(origin)
    if not free and (ddof or groups is not None):
        raise DataError(
            "Groups, and a divisor less than n, are for a mean that comes from the rows. "
            "They do not go with a fixed origin."
        )
    estimator, warps = estimator_for(chosen.sums, missing, robust), None
    if chosen.rereads and not (robust or isinstance(X, Moments | Iterator)):
        estimator = Rereading(chosen, missing)
    if warp:
        rows = rows_to_warp(X, weights, groups)
        if warps := choose_warps(rows, chosen.sums.outer).warps:
            rows = warps.rows(rows)
        found = estimator.estimate(rows) if groups is None else estimator.within_groups(rows)
    else:
        found = estimate(X, estimator, weights, groups)
    seen = found.statistics
    point = None if free else origins.fixed_point(origin, seen.columns, seen.width)
    found = found.through(warps, point) if warps else found
    if family == "auto":
        chosen = best_family(found, point)
    if robust and shrinkage is None:
        shrinkage = 0.0  # It has rows enough, however many it has trimmed.
    return found.gaussian(chosen, point, rotation, ddof, shrinkage, ridge)


def family_named(name: str, rank: int | None) -> Family:
    """For "auto", the richest family, whose sums serve all that it chooses from."""
    checks.choice(name, (*EVERY_FAMILY, "auto"), "family")
    if rank is None:
        return EVERY_FAMILY.get(name, FULL)
    if name != LOW_RANK.name:
        raise DataError(
            "Only the low-rank family takes a rank.",
            Remedy("use {}", family=LOW_RANK.name),
            Remedy("leave {} out", rank=...),
        )
    return LowRankFamily(checks.whole_number(rank, "rank", 0))


def checked_shrinkage(shrinkage: float | None, family: Family) -> float | None:
    if shrinkage is not None:
        shrinkage = checks.fraction(shrinkage, "shrinkage", ends=True)
    if shrinkage and not family.shrinks:
        raise DataError(
            f"The {family.name} family has no free correlations to shrink.",
            Remedy("leave {} out", shrinkage=...),
        )
    return shrinkage
