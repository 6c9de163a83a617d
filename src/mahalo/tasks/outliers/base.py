"""What every outlier test of one group of rows can do."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mahalo.errors import quietly
from mahalo.fitting.errors.base import Names
from mahalo.model.findings import Finding
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import CHI_SQUARED
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.outliers.verdicts import Verdicts


class Repair(NamedTuple):
    """Some cells of `rows` that have an error with these `probabilities`, and their `values`
    without it: NaN if it cannot be undone."""

    rows: Indices
    columns: Indices
    probabilities: Floats
    values: Floats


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
    ordered = False  # Whether it judges rows in time order.
    held_out_rows = 0  # If its p-values are ranks, those among how many rows.
    set_aside = 0.0  # The share of the rows that were taken for errors, and not fitted.
    has_reasons = False  # Whether its verdicts say which of two tests a row failed.
    categories: Indices = np.empty(0, np.intp)  # The columns that it judges the numbers given.

    @abstractmethod
    def verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        """Judge rows that the fit was given (`fitted`), or new ones.

        Only with `explain` are the drivers found, which takes longer than all the rest.
        """

    def findings(self, names: Names) -> tuple[Finding, ...]:
        """What a verdict's `finding` refers to, without the rows."""
        return ()

    def wrong_cells(self, table: Table) -> list[list[tuple[int, float, float]]]:
        """For each odd row: the column, value and expected value of its wrong cells, if known."""
        return [[] for _ in range(table.count)]

    def repairs(self, table: Table, causes: Indices) -> Iterator[Repair]:
        """For the errors that name their cells. `causes` are the rows' findings, or else 0."""
        return iter(())

    def distance_tail(self, squared: Floats, rank: float, fitted: bool) -> Floats | None:
        """The share of Gaussian rows that would lie beyond these D², or None if no law gives it."""
        return CHI_SQUARED.p_value(squared, rank)

    @property
    def of_numbers(self) -> "OutlierTest":
        """The part of this test that judges the numeric columns alone."""
        return self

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
