"""One Gaussian with the law of its distances: what turns a row into a p-value and a driver."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mahalo.model import laws
from mahalo.model.drivers import Predictor
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask, to_host

# The columns of a verdict.
SQUARED, DF, P_VALUE, DRIVER, OBSERVED, EXPECTED = range(6)
FIELDS = 6

ESTIMATORS = {
    "robust": "the reweighted minimum covariance determinant estimate",
    "classical": "the sample mean and covariance",
    "fenced": "the sample mean and covariance (without rows that hold a wild value)",
    "em": "the maximum-likelihood mean and covariance of the observed cells (EM)",
    "shrunk": "the sample mean and a shrunk covariance (OAS)",
}


@dataclass(frozen=True, eq=False)
class Judge:
    """`gaussian` describes the table's `used` columns, from so many `rows` with this `ddof`.

    `reference` holds held-out squared distances, ascending, if those take the place of a law.
    `two_valued` gives the values of columns that stay out of the distance for having only two.
    `screen` tells which of the fitted rows a robust estimate used; it is not saved.
    """

    gaussian: Gaussian
    used: Indices
    estimator: str
    rows: float
    ddof: float = 0.0
    reference: Floats | None = None
    two_valued: dict[int, list[float]] = field(default_factory=dict)
    screen: Callable[[Table], Mask] | None = None

    @property
    def has_p_values(self) -> bool:
        return self.estimator != "shrunk" or self.reference is not None

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.gaussian.mean, self.gaussian.shape)

    def verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Floats:
        """The fields for each row, which either took part in the fit (`fitted`) or is new.

        Only with `explain` are the drivers found, which takes longer than all the rest.
        """
        if self.two_valued:
            table.incomplete()  # Refuses infinity in the columns that are not measured, too.
        measured = table.select(self.used)
        out = np.empty((table.count, FIELDS), order="F")
        broken = self.gaussian.off_support(measured, off_support)

        def fill(block: Table, _: object) -> None:
            rows = slice(block.start - table.start, block.start - table.start + block.count)
            part, cells = out[rows], block.select(self.used)
            part[:, SQUARED], part[:, DF] = self.gaussian.scorer.with_ranks(cells)
            if broken is not None:
                part[broken[rows] >= 0, SQUARED] = np.inf
            part[:, P_VALUE] = self._p_values(block, part[:, SQUARED], part[:, DF], fitted)
            if explain:
                self._name_drivers(cells, part, None if broken is None else broken[rows])
            else:
                part[:, DRIVER:] = np.nan

        table.fill(fill, 0, cells_per_row=max(2 * table.width, 32))
        if off_support != "ignore":
            self._flag_third_values(table, out)
        return out

    def held_out(self, table: Table, squared: Floats) -> Floats:
        """The squared distance that each fitted row would have from a fit without it."""
        count, scale = self._count, self._to_plain
        inside = self._inside(table)
        rest = np.maximum(count - 1 - squared * scale, 0.0)
        with np.errstate(divide="ignore"):
            return np.where(inside, squared * count / rest, squared)

    @property
    def _count(self) -> float:
        return self.gaussian.count or 0.0

    @property
    def _to_plain(self) -> float:
        """From our squared distances to those by the covariance of divisor n."""
        return self._count / (self._count - self.ddof)

    def _inside(self, table: Table) -> Mask:
        inside = np.ones(table.count, bool) if self.estimator == "em" else ~table.incomplete()
        return inside & self.screen(table) if self.screen else inside

    def _p_values(self, table: Table, squared: Floats, ranks: Floats, fitted: bool) -> Floats:
        if not self.has_p_values or (fitted and self.estimator == "shrunk"):
            return np.full(table.count, np.nan)
        if self.reference is not None:
            squared = self.held_out(table, squared) if fitted else squared
            squared = squared * (self.gaussian.rank / np.maximum(ranks, 1))
            # A fitted row is among the reference already, and must not be missed by rounding.
            beyond = len(self.reference) - np.searchsorted(self.reference, squared * (1 - 1e-6))
            own = 0 if fitted else 1
            values = np.maximum(beyond + own, 1) / (len(self.reference) + own)
        else:
            plain = squared * self._to_plain
            inside = self._inside(table) if fitted else np.zeros(table.count, bool)
            values = np.empty(table.count)
            for rows, law in ((inside, laws.fitted_row_p_values), (~inside, laws.new_row_p_values)):
                if rows.any():
                    values[rows] = law(plain[rows], ranks[rows], self._count)
        values[ranks == 0] = 1.0
        return np.where(np.isfinite(squared), values, np.where(np.isnan(squared), np.nan, 0.0))

    def _flag_third_values(self, table: Table, out: Floats) -> None:
        """Any other value in a two-valued column is off the support."""
        for column, levels in self.two_valued.items():
            cells = table.select([column]).to_host()
            gaps = np.abs(cells - levels)
            rows = np.flatnonzero(gaps.min(axis=1) > 1e-6 * np.abs(levels).max())
            out[rows, SQUARED], out[rows, P_VALUE], out[rows, DRIVER] = np.inf, 0.0, column
            out[rows, OBSERVED] = cells[rows, 0]
            out[rows, EXPECTED] = np.take(levels, gaps[rows].argmin(axis=1))

    def _name_drivers(self, cells: Table, out: Floats, broken: Indices | None) -> None:
        values = to_host(cells.values)
        drivers, gaps = self.predictor.drivers(cells if cells.xp is np else Table(values))
        support = self.gaussian.shape.support
        if broken is not None and support is not None:
            off = np.flatnonzero(broken >= 0)
            drivers[off] = broken[off]
            deviations = np.nan_to_num(values[off] - self.gaussian.mean)
            gaps[off] = support.residuals(deviations, broken[off])
        out[:, OBSERVED] = values[np.arange(len(values)), drivers]
        out[:, EXPECTED] = out[:, OBSERVED] - gaps
        out[:, DRIVER] = np.where(np.isnan(out[:, OBSERVED]), np.nan, self.used[drivers])
