"""Matched pairs, and how alike they make the two groups."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mahalo import checks
from mahalo.display import Printable, Summary, counted
from mahalo.errors import DataError, Remedy
from mahalo.model.findings import Finding, rounded
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.tasks.pairs.covariates import Numbers
from mahalo.tasks.pairs.effect import Effect

# The customary limit for a standardised difference.
BALANCED = 0.1
# That for a ratio of variances, either way (Rubin, 2001).
_ALIKE_IN_VARIANCE = 2


class Balance(NamedTuple):
    """One covariate's means in the two groups, and their standardised difference.

    `before` and `after` share one unit: the root of the groups' mean variance before matching.
    The ratios are the treated rows' variance over the controls', and NaN for two values.
    """

    covariate: str
    treated_mean: float
    control_mean: float
    matched_treated_mean: float
    matched_control_mean: float
    before: float
    after: float
    variance_ratio_before: float
    variance_ratio_after: float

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
        ratios = [math.nan] * 2
        if ((values != values.min()) & (values != values.max())).any():
            with np.errstate(all="ignore"):
                old, new = ([_variance(cells, w**power) for cells, w in groups] for power in (0, 1))
                ratios = [float(old[0] / old[1]), float(new[0] / new[1])]
        return cls(name, *map(float, [*(mean + origin for mean in means), *differences, *ratios]))


def _variance(cells: Floats, weights: Floats) -> np.floating:
    """Unbiased for the effective number of rows."""
    shares = weights / weights.sum()
    return np.float64(shares @ (cells - shares @ cells) ** 2 / (1 - shares @ shares))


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
        `matched_control_mean`, and the standardised difference `before` and `after` matching,
        `variance_ratio_before` and `variance_ratio_after`.
    columns : tuple of str
        The columns that the distance is measured on.
    unmatched, tied : arrays of row numbers
        The treated rows with no control, and those for which a spare control was just as near.
    incomplete : array of row numbers
        The rows, of either group, that a missing or wild cell kept out.
    optimal : bool
        Whether it is proven that no other pairing has a smaller total distance.
    findings : tuple of Finding
        The wild cells, with their rows.
    outcome : str or None
        The name of the outcome, if one was given.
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
    findings: tuple[Finding, ...] = ()
    outcome: str | None = None
    _effect: Effect | None = None

    @property
    def effective_controls(self) -> float:
        """How many controls, used equally, would be as informative as these: (Σw)² / Σw²."""
        weights = self.weights[np.unique(self.control)]
        return float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0

    @property
    def effect(self) -> float:
        """The mean effect on the matched treated rows, corrected for the imbalance that remains.

        It is the treatment's only if nothing but the matched columns affects both who is treated
        and the outcome.
        """
        return self._estimated.estimate

    @property
    def standard_error(self) -> float:
        """That of `effect`. It allows for controls that are used more than once."""
        return self._estimated.standard_error

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A confidence interval for `effect`.

        Parameters
        ----------
        level : number between 0 and 1

        Returns
        -------
        low, high : float
        """
        return self._estimated.interval(checks.fraction(level, "level", ends=False))

    @property
    def _estimated(self) -> Effect:
        if self._effect is None:
            raise DataError("No outcome was given.", Remedy("name one with {}", outcome=...))
        return self._effect

    def _conclusion(self) -> list[str]:
        if self._effect is None or not len(self.treated):
            return []
        error, (low, high) = self.standard_error, self.interval()
        span = f"{rounded(low, high)} to {rounded(high, low)}"
        sure = f" (standard error {rounded(error)}; 95% interval {span})" * math.isfinite(error)
        size = rounded(self.effect, low if sure else 0.0)
        return [
            f"Effect on `{self.outcome}`, for the matched treated rows: {size}{sure}.",
            "It is corrected for the imbalance that remains, by a regression.",
            "It assumes that no other column, seen or not, affects both treatment and outcome.",
        ]

    def _summary(self) -> Summary:
        counts = np.unique(self.treated, return_counts=True)[1]
        everyone = counted(len(counts) + len(self.unmatched), "treated row")
        controls, effective = len(np.unique(self.control)), round(self.effective_controls)
        heading = (
            f"Matched {len(counts):,} of {everyone} with {counted(controls, 'control')}"
            + f" (in effect {effective:,})" * (effective < controls)
            + f", at a total distance of {self.distance.sum():,.6g}."
        )
        rows = [
            (
                row.covariate,
                *map(_rounded, (row.treated_mean, row.control_mean)),
                *(f"{difference:z.3f}" for difference in (row.before, row.after)),
                f"{row.variance_ratio_after:.2f}".replace("nan", ""),
            )
            for row in self.balance
        ]
        apart = [row.covariate for row in self.balance if abs(row.after) > BALANCED]
        closing = ["Before and after are treated minus control, in standard deviations."]
        if len(counts):
            closing.append(
                f"Still over {BALANCED}: {', '.join(apart)}."
                if apart
                else f"All are now within {BALANCED}."
            )
        limit = _ALIKE_IN_VARIANCE
        if unlike := [
            row.covariate
            for row in self.balance
            if row.variance_ratio_after > limit or row.variance_ratio_after < 1 / limit
        ]:
            closing.append(f"Variances still differ over {limit}-fold: {', '.join(unlike)}.")
        for count, what in (
            (len(self.unmatched), "Unmatched treated rows"),
            (
                (counts < counts.max(initial=0)).sum(),
                "Treated rows with fewer controls than others",
            ),
            (len(self.tied), "Treated rows tied between equally near controls"),
            (len(self.incomplete), "Rows left out for a missing or wild cell"),
        ):
            closing += [f"{what}: {count:,}."] if count else []
        closing += [] if self.optimal else ["The total distance is not proven to be the least."]
        header = ("covariate", "treated mean", "control mean", "before", "after", "variance ratio")
        closing += map(str, self.findings)
        return Summary(heading, header, rows, " ".join(closing), self._conclusion())


def _rounded(mean: float) -> str:
    return f"{mean:,.0f}" if abs(mean) >= 1e3 else f"{mean:.4g}"
