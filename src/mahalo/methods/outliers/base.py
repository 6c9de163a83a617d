"""What every outlier test of one group of rows can do."""

from abc import ABC, abstractmethod

from mahalo.methods.outliers.populations import Populations
from mahalo.methods.outliers.verdicts import Verdicts
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table
from mahalo.rows.arrays import Indices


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

    @abstractmethod
    def calibration(self, fitted: bool) -> str | None:
        """Where such rows' p-values come from, in words; None if they get none."""
