"""The record that an outlier test gives each row, and counts of them."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from mahalo.display import counted

REASONS = (
    None,
    "in a far group",
    "far along the axes (T²)",
    "far off the axes (Q)",
    "far along and off the axes (T², Q)",
)
FAR_GROUP, ALONG_AXES, OFF_AXES, ALONG_AND_OFF_AXES = range(1, 5)

# `driver` is a column's position, or -1. `reason` is a place in REASONS.
VERDICT = np.dtype(
    [(name, float) for name in ("squared", "df", "p_value", "log_p_value", "observed", "expected")]
    + [("driver", np.int32), ("reason", np.int32)]
)
Verdicts: TypeAlias = NDArray[np.void]


def unjudged(count: int) -> Verdicts:
    return np.full(count, np.array((*[np.nan] * 6, -1, 0), VERDICT))


def mark_impossible(verdicts: Verdicts, rows: NDArray[np.intp]) -> None:
    """These rows lie where the model has no mass at all."""
    verdicts["squared"][rows], verdicts["p_value"][rows] = np.inf, 0.0
    verdicts["log_p_value"][rows] = -np.inf


@dataclass(frozen=True)
class Tally:
    """How many rows were seen, tested and flagged. Tallies add."""

    rows: int = 0
    tested: int = 0
    flagged: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.rows + other.rows, self.tested + other.tested, self.flagged + other.flagged
        )

    def describe(self, threshold: float, fitted: bool) -> str:
        return f"{self.headline(threshold)} {self.caution(threshold, fitted)}".strip()

    def headline(self, threshold: float) -> str:
        if not self.tested:
            return f"Ranked {counted(self.rows, 'row')} by distance. None could be tested."
        untested = self.rows - self.tested
        return (
            f"Flagged {self.flagged:,} of {counted(self.tested, 'row')}; chance alone would flag "
            f"about {float(f'{self.tested * threshold:.2g}'):,.10g}."
        ) + (f" {counted(untested, 'more row')} could not be tested." if untested else "")

    def caution(self, threshold: float, fitted: bool) -> str:
        """A sentence if flags far exceed chance, else nothing."""
        chance = self.tested * threshold
        many = self.flagged > max(5 * chance, 0.02 * self.tested, 4)
        if not many or scipy.special.pdtrc(self.flagged - 1, chance) > 1e-6:
            return ""
        if fitted:
            return (
                "That is far more than chance. Unless you expect this many bad rows, one Gaussian "
                "may not fit this data: it may be skewed, heavy-tailed or several groups."
            )
        return "That is far more than chance: the data may have shifted since the model was fitted."
