"""Matched pairs, and how alike they make the two groups."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mahalo.display import Printable, Summary, counted
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.tasks.pairs.covariates import Numbers

# The customary limit for a standardised difference.
BALANCED = 0.1


class Balance(NamedTuple):
    """One covariate's means in the two groups, and their standardised difference.

    `before` and `after` share one unit: the root of the groups' mean variance before matching.
    """

    covariate: str
    treated_mean: float
    control_mean: float
    matched_treated_mean: float
    matched_control_mean: float
    before: float
    after: float

    @classmethod
    def of(cls, name: str, values: Numbers, treated: Mask, weights: Floats) -> "Balance":
        origin = float(values[0])
        groups = [
            (values[rows].astype(float) - origin, weights[rows]) for rows in (treated, ~treated)
        ]
        unit = np.sqrt(np.mean([cells.var(ddof=int(len(cells) > 1)) for cells, _ in groups])) or 1.0
        means = [cells.mean() for cells, _ in groups]
        means += [cells @ shares / (shares.sum() or np.nan) for cells, shares in groups]
        differences = (means[0] - means[1]) / unit, (means[2] - means[3]) / unit
        return cls(name, *(float(mean + origin) for mean in means), *map(float, differences))


@dataclass(frozen=True, repr=False, eq=False)
class Pairs(Printable):
    """The result of `match_pairs`. It prints as a balance table.

    Attributes
    ----------
    treated, control : arrays with an entry for each pair
        Row numbers in X. A treated row with several controls is repeated, the nearest first.
    distance : array with an entry for each pair
    weights : array of shape (n,)
        1 for a matched treated row, whose controls share another 1. Other rows have 0.
    balance : tuple of named tuples
        For each `covariate`: `treated_mean`, `control_mean`, `matched_treated_mean`,
        `matched_control_mean`, and the standardised difference `before` and `after` matching.
    columns : tuple of str
        The columns that the distance is measured on.
    unmatched, tied : arrays of row numbers
        The treated rows with no control, and those for which a spare control was just as near.
    incomplete : array of row numbers
        The rows, of either group, that a missing cell kept out.
    optimal : bool
        Whether it is proven that no other pairing has a smaller total distance.
    """

    treated: Indices
    control: Indices
    distance: Floats
    weights: Floats
    balance: tuple[Balance, ...]
    columns: tuple[str, ...]
    unmatched: Indices
    tied: Indices
    incomplete: Indices
    optimal: bool

    def _summary(self) -> Summary:
        counts = np.unique(self.treated, return_counts=True)[1]
        everyone = counted(len(counts) + len(self.unmatched), "treated row")
        heading = (
            f"Matched {len(counts):,} of {everyone} with "
            f"{counted(len(np.unique(self.control)), 'control')}, at a total distance of "
            f"{self.distance.sum():,.6g}."
        )
        rows = [
            (name, *map(_rounded, means[:2]), f"{before:z.3f}", f"{after:z.3f}")
            for name, *means, before, after in self.balance
        ]
        apart = [row.covariate for row in self.balance if abs(row.after) > BALANCED]
        closing = ["Before and after are treated minus control, in standard deviations."]
        if len(counts):
            closing.append(
                f"Still over {BALANCED}: {', '.join(apart)}."
                if apart
                else f"All are now within {BALANCED}."
            )
        for count, what in (
            (len(self.unmatched), "Unmatched treated rows"),
            (
                (counts < counts.max(initial=0)).sum(),
                "Treated rows with fewer controls than others",
            ),
            (len(self.tied), "Treated rows tied between equally near controls"),
            (len(self.incomplete), "Rows left out for a missing cell"),
        ):
            closing += [f"{what}: {count:,}."] if count else []
        closing += [] if self.optimal else ["The total distance is not proven to be the least."]
        header = ("covariate", "treated mean", "control mean", "before", "after")
        return Summary(heading, header, rows, " ".join(closing))


def _rounded(mean: float) -> str:
    return f"{mean:,.0f}" if abs(mean) >= 1e3 else f"{mean:.4g}"
