"""The outlier test of rows that are not one Gaussian."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mahalo.model.gaussian import Gaussian
from mahalo.model.laws.fitted_tail import FittedTail
from mahalo.model.scoring import Scorer
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, to_host
from mahalo.tasks.outliers.adaptive.scores import SoftMinimum
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.explanation import record_breaches, record_drivers, record_no_drivers
from mahalo.tasks.outliers.populations import Populations
from mahalo.tasks.outliers.verdicts import VERDICT, Verdicts

# P-values under this come from the tail's law, and larger ones are ranks.
EDGE = 0.02
_QUANTILES = 200


@saved_as(
    "mixture test: test[d]",
    gaussian="gaussian[d]",
    components="soft_minimum",
    tail="fitted_tail",
    description="str",
    rows="float",
    drawn="float",
    clean="bool",
    strict="bool",
    depths="float[_]",
    populations="populations",
)
@dataclass(frozen=True, eq=False)
class MixtureTest(OutlierTest):
    """Scores rows by the `components`, on the columns that `gaussian` keeps.

    `gaussian` describes the rows' core, and has their support. `drawn` is the share of the
    fitted rows that shaped the components. `depths` are the quantiles of `_depth` in the sample.
    Without `strict`, rows off the support are judged on the other columns.
    """

    gaussian: Gaussian
    components: SoftMinimum
    tail: FittedTail
    description: str
    rows: float
    drawn: float
    clean: bool
    strict: bool = True
    depths: Floats = field(default_factory=lambda: np.zeros(2))
    populations: Populations = field(default_factory=Populations)

    @property
    def used(self) -> Indices:  # type: ignore[override]
        return np.arange(len(self.gaussian.mean))

    def ranked_among(self, cells: Table, scores: Floats) -> "MixtureTest":
        """This test, with the quantiles of some rows that have these scores."""
        depths = self._depth(cells, scores)
        shares = np.linspace(0, 1, _QUANTILES)
        return replace(self, depths=np.quantile(np.append(0, depths[depths > 0]), shares))

    def verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        kept, out = self.gaussian._covariance.kept, np.zeros(table.count, VERDICT)
        if len(kept) < table.width:
            table.refuse_infinity()  # The kernels would miss it in the columns left out.

        def fill(block: Table, _: object) -> None:
            block = (
                block
                if block.xp is np
                else Table(to_host(block.values), block.columns, start=block.start)
            )
            part = out[block.start - table.start :][: block.count]
            self._judge(block.select(kept), self.drawn * fitted, explain, part)

        table.fill(fill, 0, cells_per_row=2 * table.width + len(self.components.sizes))
        broken = self.gaussian._scorer.off_support(table, off_support if self.strict else "ignore")
        if broken is not None:
            record_breaches(self.gaussian, self.used, table, broken, out)
        return out

    def calibration(self, fitted: bool) -> str:
        return f"an F distribution fitted to the tail of the {'held-out ' * self.clean}distances"

    def _judge(self, cells: Table, own: float, explain: bool, out: Verdicts) -> None:
        warped = self.components.warped(cells)
        scores, nearest, out["squared"], out["df"] = self.components.score(warped, own)
        depths = self._depth(cells, scores)
        p_values = np.interp(depths, self.depths, np.linspace(EDGE, 1, len(self.depths)))
        logs, far = np.log(p_values), np.flatnonzero(depths == 0)
        logs[far] = self.tail.log_p_value(scores[far], cells.width)
        p_values[far] = np.exp(logs[far])
        empty = np.isnan(out["squared"])
        p_values[empty] = logs[empty] = np.nan
        out["p_value"], out["log_p_value"] = p_values, logs
        if explain:
            kept, explained = (
                self.gaussian._covariance.kept,
                self.components.drivers(warped, nearest),
            )
            record_drivers(np.asarray(cells.values), *explained, kept, out)
        else:
            record_no_drivers(out)

    def _depth(self, cells: Table, scores: Floats) -> Floats:
        """How ordinary each row is: 0 at the edge and beyond, and larger within it.

        A group of anomalies can have a component of its own, and still lie far from the core. So
        the core helps to rank these rows, though it flags none.
        """
        room: Floats = np.log(self._edge / np.clip(scores, 1e-12, self._edge))
        if self.clean:
            return room
        squared, ranks = self._core.with_ranks(cells)
        squared = np.clip(np.nan_to_num(squared) + cells.width - ranks, 1e-9, 1e70)
        squared *= squared
        return np.asarray(room / (squared * squared))

    @cached_property
    def _edge(self) -> float:
        return float(self.tail.fitted_radius(np.array(1 - EDGE))) ** 2

    @cached_property
    def _core(self) -> Scorer:
        return self.gaussian.marginal(self.gaussian._covariance.kept.tolist())._scorer
