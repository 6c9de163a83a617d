"""Name the cell that is behind each row's distance, and the value that was expected there."""

from functools import cached_property

import numpy as np

from mahalo.methods.outliers.verdicts import Verdicts
from mahalo.model.drivers import Predictor
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table
from mahalo.rows.arrays import Indices, to_host


class Explainer:
    """For a Gaussian of the table's `used` columns."""

    def __init__(self, gaussian: Gaussian, used: Indices) -> None:
        self._gaussian, self._used = gaussian, used

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self._gaussian.mean, self._gaussian._covariance)

    def explain(self, cells: Table, broken: Indices | None, out: Verdicts) -> None:
        """`broken` is the column in which each row leaves the support, or -1."""
        values = to_host(cells.values)
        drivers, residuals = self._predictor.drivers(cells if cells.xp is np else Table(values))
        support = self._gaussian._covariance.support
        if broken is not None and support is not None:
            off = np.flatnonzero(broken >= 0)
            drivers[off] = broken[off]
            deviations = np.nan_to_num(values[off] - self._gaussian.mean)
            residuals[off] = support.residuals(deviations, broken[off])
        out["observed"] = observed = values[np.arange(len(values)), drivers]
        out["expected"] = observed - residuals
        out["driver"] = np.where(np.isnan(observed), -1, self._used[drivers])
