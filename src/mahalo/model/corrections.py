"""What a classifier adds to its components' odds, where held-out rows show that they fall short."""

from dataclasses import dataclass

import numpy as np

from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Array, Floats, to_device


@saved_as("steps: steps[g]", column="int", edges="float[_]", terms="float[g, _]")
@dataclass(frozen=True, eq=False)
class Steps:
    """A term for each group and each bin between the `edges` of one column of the table."""

    column: int
    edges: Floats
    terms: Floats

    def __post_init__(self) -> None:
        if self.terms.shape[1] != len(self.edges) + 1:
            raise ValueError("the terms do not fit the edges")

    def of_rows(self, block: Table) -> Floats:
        """For each group and row. A missing cell adds nothing."""
        cells = block.column(self.column)
        return np.asarray(self.terms[:, self.edges.searchsorted(cells)] * (cells == cells))


@saved_as("correction: correction[g]", sharpness="float", steps="tuple[steps[g]]")
@dataclass(frozen=True, eq=False)
class Correction:
    """A group's log odds are ln share + `sharpness` × ln density + the terms of the `steps`."""

    sharpness: float
    steps: tuple[Steps, ...]

    def apply(self, log_odds: Array, shares: Floats, block: Table) -> Array:
        """From ln(share × density), with a row for each group. That is written over."""
        terms = (1 - self.sharpness) * np.log(shares + 1e-300)[:, None]
        for steps in self.steps:
            terms = terms + steps.of_rows(block)
        log_odds *= self.sharpness
        log_odds += to_device(terms, log_odds, log_odds.dtype)
        return log_odds
