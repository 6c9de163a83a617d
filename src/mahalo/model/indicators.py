"""How categories enter a Gaussian: as a column of zeros and ones for each level."""

from dataclasses import dataclass

import numpy as np

from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.schema import Schema

# The variance that is added to each indicator. It makes their covariance regular, and draws the
# effect of a level with under this share of the rows toward none: rare levels share strength.
INDICATOR_RIDGE = 0.05
# More indicators than this cost more time than their levels are likely to repay.
_MOST_INDICATORS = 128


@saved_as("indicators: indicators[d, m]", columns="index[d][m]", codes="int[m]", shares="float[m]")
@dataclass(frozen=True, eq=False)
class Indicators:
    """Each says whether one of the table's `columns` holds one of the `codes`.

    Those of one category lie together. `shares` are their means.
    """

    columns: Indices
    codes: Indices
    shares: Floats

    @classmethod
    def of(cls, table: Table, order: Indices | None = None, fewest: float = 2) -> "Indicators":
        """One for each level with so many rows, unless its category has no other such level.

        The categories come in some `order` of the table's columns.
        """
        schema: Schema = table.schema
        found: list[tuple[int, int, float, float]] = []
        for column in range(table.width) if order is None else order.tolist():
            if column in schema.levels:
                cells, count = table.column(column), len(schema.levels[column])
                known = cells < count
                weights = None if table.weights is None else table.weights[known]
                sizes = np.bincount(cells[known].astype(np.intp), weights, count)
                if len(common := np.flatnonzero(sizes >= fewest)) > 1:
                    found += [
                        (column, code, sizes[code] / sizes.sum(), sizes[code])
                        for code in common.tolist()
                    ]
        columns, codes, shares, sizes = np.array(found).reshape(-1, 4).T
        kept = (
            sizes > np.sort(np.append(np.zeros(_MOST_INDICATORS + 1), sizes))[-_MOST_INDICATORS - 1]
        )
        return cls(columns[kept].astype(np.intp), codes[kept].astype(np.intp), shares[kept])

    def __len__(self) -> int:
        return len(self.columns)

    def of_rows(self, table: Table) -> Floats:
        """The rows' indicators, on the host. A missing, new or rare level says nothing: NaN."""
        out = np.empty((table.count, len(self)), order="F")
        for column in np.unique(self.columns).tolist():
            own = np.flatnonzero(self.columns == column)
            hits = table.select([column]).to_host() == self.codes[own]
            out[:, own] = np.where(hits.any(axis=1, keepdims=True), hits, np.nan)
        return out
