"""Categories in a mixture. Each component has its own shares of their levels (latent classes)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.model.indicators import Indicators
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask

# What the table's own shares are worth to each component, so that no level is impossible in any.
_PRIOR_ROWS = 2.0


@dataclass(frozen=True, eq=False)
class Levels:
    """The rows' `indicators`, in which a missing or rare level is all zeros."""

    indicators: Indicators
    cells: Floats

    @classmethod
    def of(cls, indicators: Indicators, table: Table) -> "Levels":
        return cls(indicators, np.nan_to_num(indicators.of_rows(table)))

    def take(self, rows: Indices | Mask | slice) -> "Levels":
        return Levels(self.indicators, self.cells[rows])

    @cached_property
    def categories(self) -> Floats:
        """For each indicator and category, 1 if it belongs to that."""
        columns = self.indicators.columns
        return np.asarray(columns[:, None] == np.unique(columns), float)

    @property
    def freedoms(self) -> Floats:
        """For each category, how many of its shares are free."""
        return np.asarray(self.categories.sum(axis=0) - 1)

    @cached_property
    def standardised(self) -> Floats:
        """As in correspondence analysis: an unrelated category has variance 1 along each axis."""
        shares = self.indicators.shares
        return np.asarray((self.cells - self._totals(self.cells) * shares) / np.sqrt(shares))

    def logs(self, parts: Floats) -> Floats:
        """ln P(level) in each component, from the weight that each row has in it."""
        return self.fitted(parts)[0]

    def fitted(self, parts: Floats) -> tuple[Floats, Floats]:
        """Also, for each category, the nats that the components save by having their own shares.

        Where that is less than those cost by BIC, all have the same, and the category has no say.
        """
        counts = parts @ self.cells
        own, common = (self._logs(each) for each in (counts, counts.sum(axis=0)))
        gains = (counts * (own - common)).sum(axis=0) @ self.categories
        pays = gains > (len(parts) - 1) * self.freedoms * np.log(parts.sum()) / 2
        return np.where(self.categories @ pays, own, common), gains * pays

    def _logs(self, counts: Floats) -> Floats:
        counts = counts + _PRIOR_ROWS * self.indicators.shares
        return np.asarray(np.log(counts / self._totals(counts)))

    def _totals(self, counts: Floats) -> Floats:
        """For each indicator, the sum over its category."""
        return np.asarray(counts @ self.categories @ self.categories.T)
