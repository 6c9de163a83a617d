"""The constants and exact relations of a sample, which a mixture's components all share."""

import numpy as np

from mahalo.covariance import DIAGONAL, Covariance, Full
from mahalo.moments.sums import dead_rounding
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices

# Each row is compared with so many others, in case some are in another group.
_NEIGHBOURS = 3
# Most tables show in so many rows for each column that they have no relation: their least variance
# is many times what rounding to six digits could add.
_ROWS_PER_COLUMN, _MARGIN, _COARSEST_WRITTEN = 4, 100, 1e-5
# A column's rounding is taken at this quantile of its sizes, which a wild value does not set.
_LARGE = 0.95


def shared_support(
    values: Floats, precision: Floats, correlated: bool = True, order: Indices | None = None
) -> Covariance:
    """A covariance of which only the support counts: see `covariance.extension.extended`.

    A wild row, or a gap between groups, can swamp a covariance until columns seem dependent. So
    this is one of steps between rows, each cut to an ordinary length. Rows may be incomplete.
    Without `correlated`, or with too few rows to tell, only constant columns are left out. Of
    the columns in a relation, the last in some `order` is given up.
    """
    if order is not None:
        found, back = (
            shared_support(values[:, order], precision[order], correlated),
            order.argsort(),
        )
        if not isinstance(found, Full):
            return DIAGONAL.fit(found.variances[back], found.rounding[back])
        matrix, kept = found.dense()[np.ix_(back, back)], np.sort(order[found.kept])
        return Full(matrix, found.noise[back], independent=kept)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    dead = dead_rounding(np.fmax(high, -low), precision)
    rounding = np.maximum(precision * np.abs(middles(values)), dead)
    constants = DIAGONAL.fit(np.minimum((high - low) / 4, 1e140) ** 2, rounding)
    complete = values[~np.isnan(values).any(axis=1)]
    if not correlated or len(complete) < 2 * constants.rank or constants.rank < 2:
        return constants
    if _plainly_unrelated(complete[: _ROWS_PER_COLUMN * len(low)], constants.kept, precision):
        return constants
    steps = np.vstack([complete - np.roll(complete, -k, axis=0) for k in range(1, _NEIGHBOURS + 1)])
    steps *= (high - low) / 4 > rounding
    steps = steps[steps.any(axis=1)]
    sizes = np.sort(np.where(steps == 0, np.inf, np.abs(steps)), axis=0)
    # The first quartile, since most steps may be between groups.
    usual = np.take_along_axis(sizes, (sizes < np.inf).sum(axis=0)[None] // 4, axis=0)[0]
    lengths = np.abs(steps / usual).max(axis=1, keepdims=True)
    steps /= np.maximum(lengths / np.quantile(lengths, 0.25), 1.0) if len(steps) else 1.0
    largest = np.nanquantile(np.abs(values), _LARGE, axis=0)
    found = Full(steps.T @ steps / max(len(steps), 1), np.maximum(precision * largest, dead))
    if found.support is None:
        return found
    # A relation counts only if every row keeps it, the incomplete ones too.
    table = Table(values, precision=precision)
    breaches = found.support.breaches(table, ordinary_row(values), len(values))
    if not breaches.any():
        return found
    matrix, broken = found.dense().copy(), found.support.lost[breaches.any(axis=0)]
    matrix[broken, broken] += np.maximum(found.variances, constants.variances)[broken]
    return Full(matrix, found.rounding)


def _plainly_unrelated(rows: Floats, columns: Indices, precision: Floats) -> bool:
    """Whether a few rows vary in every direction by far more than any rounding of their cells."""
    rows = rows[:, columns] / (np.abs(rows[:, columns]).max(axis=0) + 1e-300)
    rows -= rows.mean(axis=0)
    rounding = len(columns) * np.maximum(precision[columns], _COARSEST_WRITTEN) ** 2
    try:
        np.linalg.cholesky(rows.T @ rows / len(rows) - np.diag(_MARGIN * rounding))
    except np.linalg.LinAlgError:
        return False
    return True


def middles(values: Floats) -> Floats:
    """Each column's middle observed value."""
    ordered, count = np.sort(values.T, axis=1), (~np.isnan(values)).sum(axis=0)
    return np.asarray(ordered[np.arange(len(count)), count // 2])


def ordinary_row(values: Floats) -> Floats:
    """A point on the support and amid the rows: a complete one of them, if there is any."""
    centre, complete = middles(values), values[~np.isnan(values).any(axis=1)]
    if not len(complete):
        return centre
    sizes = np.abs(complete - centre)
    return np.asarray(complete[(sizes / (sizes.mean(axis=0) + 1e-300)).sum(axis=1).argmin()])
