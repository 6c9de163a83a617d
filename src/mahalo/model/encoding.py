"""How the components of a mixture see a table that has categories."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.model.indicators import Indicators
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.schema import Schema


@saved_as(
    "encoding: encoding[k]",
    columns="tuple[str, d] | None",
    width="size[d]",
    schema="schema[d]",
    indicators="indicators[d, m]",
    joint="bool",
    level_logs="float[k, m] | None",
)
@dataclass(frozen=True, eq=False)
class Encoding:
    """The Gaussians describe the table's numbers and then, if `joint`, its `indicators`.

    `level_logs` has a term for each component and indicator, which a row with that level adds
    to the component's ln density. In a latent class model it is ln P(level). There, the Gaussians
    of a table without numbers are `joint`, but serve only for distances.
    """

    columns: tuple[str, ...] | None
    width: int
    schema: Schema
    indicators: Indicators
    joint: bool = True
    level_logs: Floats | None = None

    @cached_property
    def numbers(self) -> Indices:
        return self.schema.numbers(self.width)

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """Those of the Gaussians' columns. An indicator's is like "island=Dream"."""
        if (columns := self.columns) is None:
            return None
        pairs = zip(self.indicators.columns.tolist(), self.indicators.codes.tolist(), strict=True)
        levels = [f"{columns[j]}={self.schema.levels[j][code]}" for j, code in pairs]
        return (*(columns[j] for j in self.numbers), *levels * self.joint)

    @property
    def only_levels(self) -> bool:
        """Whether the `level_logs` are the whole density."""
        return self.level_logs is not None and not len(self.numbers)

    def apply(self, block: Table) -> Table:
        """The rows in the Gaussians' columns, on the host."""
        block.refuse_infinity()
        count, extra = len(self.numbers), len(self.indicators) * self.joint
        cells = np.empty((block.count, count + extra), order="F")
        cells[:, :count] = block.to_host()[:, self.numbers]
        if extra:
            cells[:, count:] = self.indicators.of_rows(block)
        precision = np.append(block.precision[self.numbers], np.full(extra, block.precision.min()))
        rest = {"weights": block.weights, "labels": block.labels, "start": block.start}
        return Table(cells, self.names, precision=precision, **rest)  # type: ignore[arg-type]

    def level_terms(self, block: Table) -> Floats:
        """For each component and row. A missing, new or rare level adds nothing."""
        assert self.level_logs is not None
        return np.asarray(self.level_logs @ np.nan_to_num(self.indicators.of_rows(block)).T)
