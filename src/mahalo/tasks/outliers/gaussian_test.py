"""The outlier test of one Gaussian: a distance, and the law that turns it into a p-value."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo.model.drivers import Predictor
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import FittedRow, HeldOut, Law, NewRow
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask, to_host
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.explanation import mark_impossible, record_breaches, record_drivers
from mahalo.tasks.outliers.verdicts import Verdicts, unjudged

_MOST_LEFT_OUT = 0.05  # Of Gaussian rows; a fit that leaves out more has met outliers.


class FittedLaws(NamedTuple):
    """The laws of the rows that a fit was given: those that `took_part`, and those left out."""

    took_part: Callable[[Table], Mask]
    inside: Law
    outside: Law


@saved_as(
    "gaussian test: test[d]",
    gaussian="gaussian[u]",
    used="index[d][u]",
    description="str",
    rows="float",
    law="law | None",
    ddof="float",
    two_valued="dict[index[d], tuple[float]]",
)
@dataclass(frozen=True, eq=False)
class GaussianTest(OutlierTest):
    """`law` is that of new rows. Without a law, rows are only ranked.

    `two_valued` gives the values of columns that stay out of the distance for having only two.
    """

    gaussian: Gaussian
    used: Indices
    description: str
    rows: float
    law: Law | None
    ddof: float = 0.0
    two_valued: dict[int, tuple[float, ...]] = field(default_factory=dict)
    _: KW_ONLY
    fitted_laws: FittedLaws | None = None
    robust: bool = False
    adapted = False

    def verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        if self.two_valued:
            table.refuse_infinity()  # The kernels would miss it in the columns left out.
        scorer, out = self.gaussian._scorer, unjudged(table.count)

        def fill(block: Table, part: Verdicts) -> None:
            cells = block.select(self.used)
            part["squared"], part["df"] = squared, ranks = scorer.with_ranks(cells)
            part["p_value"], part["log_p_value"] = self._tails(block, squared, ranks, fitted)
            if explain:
                values = to_host(cells.values)
                drivers, expected = self._predictor.drivers(
                    cells if cells.xp is np else Table(values)
                )
                record_drivers(values, drivers, expected, self.used, part)

        table.visit(fill, out, max(2 * table.width, 32))
        measured = table.select(self.used)
        if (broken := scorer.off_support(measured, off_support, names=self._names)) is not None:
            record_breaches(self.gaussian, self.used, measured, broken, out)
        if off_support != "ignore":
            self._flag_third_values(table, out)
        if not self.calibration(fitted):
            out["p_value"] = out["log_p_value"] = np.nan
        return out

    def calibration(self, fitted: bool) -> str | None:
        if (self.fitted_laws if fitted else self.law) is None:
            return None
        if isinstance(self.law, HeldOut):
            return "the distribution of held-out distances"
        if fitted:
            return "the Beta distribution for rows in the fit and the F distribution for the rest"
        return "the F distribution for new rows"

    @property
    def held_out_rows(self) -> int:  # type: ignore[override]
        return len(self.law.reference) if isinstance(self.law, HeldOut) else 0

    def distance_tail(self, squared: Floats, rank: float, fitted: bool) -> Floats | None:
        count = self.gaussian.count
        if self.gaussian.shrinkage or not count or rank > self.gaussian.rank:
            return None
        tail = NewRow.of(count, self.ddof).p_value(squared, rank)
        if not fitted:
            return tail
        # The farthest rows stay out of a robust fit, and so lie as far out as new rows do.
        left_out = np.clip(1 - count / self.rows, 0, _MOST_LEFT_OUT)
        inside = FittedRow(count, self.ddof).p_value(squared, rank)
        return np.asarray(np.maximum(inside, tail.clip(0, left_out)))

    @cached_property
    def _names(self) -> list[int]:
        return list(self.used.tolist())

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.gaussian.mean, self.gaussian._covariance)

    def _tails(
        self, block: Table, squared: Floats, ranks: Floats, fitted: bool
    ) -> tuple[Floats, Floats]:
        """The p-values, and their logarithms."""
        if self.law and not (fitted and self.fitted_laws):
            p_values = self.law.p_value(squared, ranks)
            logs = self.law.log_p_value(squared, ranks, p_values)
        else:
            p_values, logs = np.full((2, block.count), np.nan)
        if fitted and (laws := self.fitted_laws):
            inside = laws.took_part(block)
            for rows, law in ((inside, laws.inside), (~inside, laws.outside)):
                own, own_ranks = squared[rows], ranks[rows]
                p_values[rows] = found = law.p_value(own, own_ranks)
                logs[rows] = law.log_p_value(own, own_ranks, found)
        # The ratio is not finite also for a row that was measured in no dimension.
        if len(odd := (~np.isfinite(squared / ranks)).nonzero()[0]):
            p_values[odd] = np.where(np.isnan(squared[odd]), np.nan, np.isfinite(squared[odd]))
            logs[odd] = np.log(p_values[odd])
        return p_values, logs

    def _flag_third_values(self, table: Table, out: Verdicts) -> None:
        """Any other value in a two-valued column is off the support."""
        for column, levels in self.two_valued.items():
            cells = table.select([column]).to_host()
            gaps = np.abs(cells - levels)
            rows = np.flatnonzero(gaps.min(axis=1) > 1e-6 * np.abs(levels).max())
            mark_impossible(out, rows)
            out["driver"][rows], out["observed"][rows] = column, cells[rows, 0]
            out["expected"][rows] = np.take(levels, gaps[rows].argmin(axis=1))


def described(estimator: str, ddof: float) -> str:
    return f"{estimator} (divisor n - {ddof:g})" if ddof else estimator
