"""Ways to estimate a mean and covariance. Each is one `Estimator`."""

from mahalo import checks
from mahalo.errors import DataError, Remedy
from mahalo.fitting.estimate.base import Estimate, Estimator
from mahalo.fitting.estimate.classical import Classical
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.moments import Moments
from mahalo.moments.sums import Sums
from mahalo.rows import as_rows
from mahalo.rows.sources.cells import is_sparse
from mahalo.rows.types import Data, PerRow

__all__ = ["MISSING", "Classical", "Estimate", "Estimator", "estimate", "estimator_for"]

MISSING = (None, "drop", "em")


def estimator_for(kind: type[Sums], missing: str | None = None, robust: bool = False) -> Estimator:
    """The estimator that the caller's options name, for a family that needs this kind of sums."""
    checks.choice(missing, MISSING, "missing")
    if robust:
        from mahalo.fitting.estimate.robust import Robust

        return Robust(missing)
    # Without correlations, each column's observed cells give the most likely fit already.
    if missing == "em" and kind.outer:
        from mahalo.fitting.estimate.em import ExpectationMaximisation

        return ExpectationMaximisation()
    return Classical(kind, missing)


def estimate(
    data: Data | Moments,
    estimator: Estimator,
    weights: PerRow | None = None,
    groups: PerRow | None = None,
) -> Estimate:
    """Apply an estimator to any input. With `groups`, it gives the covariance within them."""
    if isinstance(data, Moments):
        if weights is not None or groups is not None or not isinstance(estimator, Classical):
            raise DataError(
                "Weights, groups, EM and the robust fit need the rows, not their Moments.",
                Remedy("pass the rows themselves"),
                Remedy("give the weights to Moments.of"),
            )
        return estimator.of_statistics(data._statistics)
    if isinstance(estimator, Classical) and groups is None and is_sparse(data):
        return estimator.of_statistics(statistics_of(data, estimator.kind, weights))
    rows = as_rows(data, weights=weights, labels=groups)
    return estimator.estimate(rows) if groups is None else estimator.within_groups(rows)
