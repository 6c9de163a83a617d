"""Name the cell that is behind each row's distance, and the value that was expected there."""

import numpy as np

from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table
from mahalo.rows.arrays import AnyArray, Floats, Indices, one_in_each_row
from mahalo.tasks.outliers.verdicts import Verdicts


def record_drivers(
    cells: AnyArray, drivers: Indices, expected: Floats, used: Indices, out: Verdicts
) -> None:
    """`cells` are of the table's `used` columns, and `drivers` count among those."""
    out["observed"] = observed = one_in_each_row(cells, drivers)
    out["expected"] = expected
    out["driver"] = np.where(np.isnan(observed), -1, used[drivers])


def record_breaches(
    gaussian: Gaussian, used: Indices, cells: Table, broken: Indices, out: Verdicts
) -> None:
    """Rows that leave the support are impossible, and are driven by the column that is `broken`."""
    support, rows = gaussian._covariance.support, np.flatnonzero(broken >= 0)
    assert support is not None
    values, part = cells.take(rows).to_host(), out[rows]
    residuals = support.residuals(np.nan_to_num(values - gaussian.mean), broken[rows])
    expected = values[np.arange(len(rows)), broken[rows]] - residuals
    record_drivers(values, broken[rows], expected, used, part)
    out[rows] = part
    mark_impossible(out, rows)


def mark_impossible(out: Verdicts, rows: Indices) -> None:
    """These rows lie where the model has no mass at all."""
    out["squared"][rows], out["p_value"][rows], out["log_p_value"][rows] = np.inf, 0.0, -np.inf
