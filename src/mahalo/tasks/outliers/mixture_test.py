"""The outlier test of rows that are not one Gaussian."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from mahalo.model.density import Density
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws.fitted_tail import FittedTail
from mahalo.model.laws.lookup import Lookup
from mahalo.model.scoring import Scorer
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.columns import Columns
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.explanation import record_breaches, record_drivers
from mahalo.tasks.outliers.verdicts import VERDICT, Verdicts

# P-values under this come from the tail's law, and larger ones are ranks.
EDGE = 0.02
_QUANTILES = 200


@saved_as(
    "mixture test: test[d]",
    gaussian="gaussian[d]",
    measured="index[d][m]",
    density="density[m]",
    tail="fitted_tail",
    edge="float",
    depths="float[_]",
    description="str",
    rows="float",
    drawn="float",
    clean="bool",
    strict="bool",
)
@dataclass(frozen=True, eq=False)
class MixtureTest(OutlierTest):
    """Scores rows by the `density` of the `measured` columns.

    `gaussian` describes the rows' core, and has their support. Scores over the `edge` follow the
    `tail`, and `depths` are the quantiles of `_depth` within it. `drawn` is the share of the fitted
    rows that shaped the density. Without `strict`, rows off the support are judged on the other
    columns. `populations` has one for each component, or -1.
    """

    gaussian: Gaussian
    measured: Indices
    density: Density
    tail: FittedTail
    edge: float
    depths: Floats
    description: str
    rows: float
    drawn: float
    clean: bool
    strict: bool = True
    _: KW_ONLY
    populations: Indices | None = None

    @property
    def used(self) -> Indices:  # type: ignore[override]
        return np.arange(len(self.gaussian.mean))

    def ranked_among(self, cells: Table, scores: Floats) -> "MixtureTest":
        """This test, with the quantiles of some rows that have these scores."""
        depths = self._depth(cells, scores)
        shares = np.linspace(0, 1, _QUANTILES)
        return replace(self, depths=np.quantile(np.append(0, depths[depths > 0]), shares))

    def verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        out = np.zeros(table.count, VERDICT)  # Its memory is first touched by the threads.
        if len(self.measured) < table.width:
            table.refuse_infinity()  # The kernels would miss it in the columns left out.

        def fill(block: Table, part: Verdicts) -> None:
            cells = block.on_host().select(self.measured)
            if isinstance(cells.values, Columns):  # They are gathered once for several passes.
                cells = cells.with_values(np.asarray(cells.values))
            self._judge(cells, self.drawn * fitted, explain, part)

        table.visit(fill, out, 2 * table.width + len(self.density.components))
        broken = self.gaussian._scorer.off_support(table, off_support if self.strict else "ignore")
        if broken is not None:
            record_breaches(self.gaussian, self.used, table, broken, out)
        return out

    def calibration(self, fitted: bool) -> str:
        return f"an F distribution fitted to the tail of the {'held-out ' * self.clean}distances"

    def _judge(self, cells: Table, own: float, explain: bool, out: Verdicts) -> None:
        warped = self.density.components.warped(cells)
        scores, nearest, squared, ranks = self.density.score(warped, own)
        depths = self._depth(cells, scores)
        p_values = self._ranks(depths)
        logs = np.log(p_values)
        if np.count_nonzero(depths) < len(depths):
            far = np.flatnonzero(depths == 0)
            logs[far] = np.minimum(self.tail.log_p_value(scores[far], cells.width), np.log(EDGE))
            p_values[far] = np.exp(logs[far])
            # An empty row has the largest score.
            empty = far[np.isnan(squared[far])]
            p_values[empty] = logs[empty] = np.nan
        out["squared"], out["df"], out["p_value"], out["log_p_value"] = (
            squared,
            ranks,
            p_values,
            logs,
        )
        if self.populations is not None:
            out["finding"] = self.populations[nearest] + 1
        if explain:
            explained = self.density.drivers(warped, nearest)
            record_drivers(np.asarray(cells.values), *explained, self.measured, out)
        else:
            out["observed"], out["expected"], out["driver"] = np.nan, np.nan, -1

    def _depth(self, cells: Table, scores: Floats) -> Floats:
        """How ordinary each row is: 0 at the edge and beyond, and larger within it.

        A group of anomalies can have a component of its own, and still lie far from the core. So
        the core helps to rank these rows, though it flags none.
        """
        room: Floats = np.log(self.edge / np.minimum(np.maximum(scores, 1e-12), self.edge))
        if self.clean:
            return room
        squared, ranks = self._core.with_ranks(cells)
        squared = np.minimum(np.fmax(squared + (cells.width - ranks), 1e-9), 1e70)
        squared *= squared
        return np.asarray(room / (squared * squared))

    @cached_property
    def _ranks(self) -> Lookup:
        return Lookup(self.depths, np.linspace(EDGE, 1, len(self.depths)))

    @cached_property
    def _core(self) -> Scorer:
        return self.gaussian.marginal(self.measured.tolist())._scorer
