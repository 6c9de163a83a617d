"""The record that an outlier test gives each row, and counts of them."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from mahalo.display import counted

REASONS = (
    None,
    "far along the axes (T²)",
    "far off the axes (Q)",
    "far along and off the axes (T², Q)",
    "far too near 0",
    "off the curve that ties two columns",
    "breaks an exact relation of the other rows",
)
ALONG_AXES, OFF_AXES, ALONG_AND_OFF_AXES, TOO_SMALL, OFF_A_CURVE, OFF_A_RELATION = range(1, 7)

# `driver` is a column's position, or -1. `reason` is a place in REASONS. `finding` counts from 1
# among the findings of the test or, once that is done, of the model; 0 is none.
VERDICT = np.dtype(
    [(name, float) for name in ("squared", "df", "p_value", "log_p_value", "observed", "expected")]
    + [("driver", np.int32), ("reason", np.int16), ("finding", np.uint16)]
)
# For rows in time order: the place of the row's group among the model's tests, or -1.
SERIES_VERDICT = np.dtype([*VERDICT.descr, ("series", np.int64)])
_LEADING = np.dtype([("verdict", VERDICT), ("series", np.int64)])
Verdicts: TypeAlias = NDArray[np.void]
_UNJUDGED = np.array((*[np.nan] * 6, -1, 0, 0), VERDICT)
# Flags are worth a remark from so many times chance, this share of the rows and this count on.
_TIMES_CHANCE, _SHARE, _COUNT = 5, 0.02, 4


def unjudged(count: int) -> Verdicts:
    return _UNJUDGED.repeat(count)


def in_series(verdicts: Verdicts, series: int = 0) -> Verdicts:
    out = np.empty(len(verdicts), SERIES_VERDICT)
    out.view(_LEADING)["verdict"], out["series"] = verdicts, series
    return out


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

    def headline(self, threshold: float) -> str:
        if not self.tested:
            return f"Ranked {counted(self.rows, 'row')} by distance. None could be tested."
        untested = self.rows - self.tested
        return (
            f"Flagged {self.flagged:,} of {counted(self.tested, 'row')}; chance alone would flag "
            f"about {float(f'{self.tested * threshold:.2g}'):,.10g}."
        ) + (f" {counted(untested, 'more row')} could not be tested." if untested else "")

    def exceeds_chance(self, threshold: float) -> bool:
        """Whether flags are far more than chance would give, and enough to matter."""
        chance = self.tested * threshold
        many = self.flagged > max(_TIMES_CHANCE * chance, _SHARE * self.tested, _COUNT)
        return many and scipy.special.pdtrc(self.flagged - 1, chance) <= 1e-6
