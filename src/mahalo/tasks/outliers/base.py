"""What every outlier test of one group of rows can do."""

from abc import ABC, abstractmethod

import numpy as np

from mahalo.errors import quietly
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.outliers.populations import Populations
from mahalo.tasks.outliers.verdicts import Verdicts


class OutlierTest(ABC):
    """A model of the table's `used` columns, fitted to so many `rows` as the `description` says.

    `gaussian` is the one Gaussian that stands for the model.
    """

    gaussian: Gaussian
    used: Indices
    description: str
    rows: float
    robust = True
    adapted = True  # Whether the model was chosen to suit the rows.
    populations = Populations()

    @abstractmethod
    def verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        """Judge rows that the fit was given (`fitted`), or new ones.

        Only with `explain` are the drivers found, which takes longer than all the rest.
        """

    def contributions(self, table: Table, fitted: bool) -> Floats:
        """Each column's part of the rows' D², in the shares that `gaussian` gives them."""
        with quietly(), np.errstate(all="ignore"):
            squared = self.verdicts(table, fitted, "infinity", False)["squared"]
            # A missing cell gets the value that the others predict, which adds no distance.
            mean, cells = self.gaussian.mean, table.select(self.used).to_host()
            filled = self.gaussian._covariance.observed(cells - mean).filled
            parts = self.gaussian.contributions(np.where(np.isnan(cells), mean + filled, cells))
            parts[np.isnan(cells)] = 0.0
            scales = squared / np.nansum(parts, axis=1)
        out = np.zeros((table.count, table.width))
        out[:, self.used] = parts * np.where(np.isfinite(scales), scales, 1.0)[:, None]
        out[np.isnan(squared)] = np.nan
        return out

    @abstractmethod
    def calibration(self, fitted: bool) -> str | None:
        """Where such rows' p-values come from, in words; None if they get none."""
