"""What each family of rescalings costs on some data: Table 2 of Spurek and Tabor."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mahalo import checks
from mahalo.covariance import (
    DIAGONAL,
    EVERY_FAMILY,
    FAMILIES,
    FULL,
    LOW_RANK,
    Covariance,
    Family,
    Full,
    LowRankFamily,
)
from mahalo.display import Printable, Summary, counted, listed
from mahalo.errors import DataError, Remedy, warn
from mahalo.fitting.estimate import Estimate, estimate, estimator_for
from mahalo.fitting.estimate.adequacy import check_determined
from mahalo.fitting.warping import Choice, choose_warps, rows_to_warp
from mahalo.moments.moments import Moments
from mahalo.moments.scatter import Scatter
from mahalo.rows.arrays import Floats
from mahalo.rows.types import Data, Origin, PerRow
from mahalo.tasks import origins as origin_points

MEANING = {
    "full": "whitening, which also removes correlations",
    "diagonal": "a scale for each column",
    "spherical": "one scale for all columns",
}


class Match(NamedTuple):
    """One cell of the table. `bic` is counted from the best cell, which has 0."""

    family: str
    origin: Origin
    match: float
    bic: float


class Costs:
    """Each family's cost on the independent columns, from one factor of their covariance.

    Where the rows do not determine that, the full family's cost is infinite.
    """

    def __init__(self, found: Estimate) -> None:
        statistics, sums = found.statistics, found.sums
        self._found, self.own = found, None
        self.kept = np.flatnonzero(statistics.varying(sums))
        if sums.count - found.means >= len(self.kept):
            self.own = Full.of_sums(sums, statistics)
            self.kept = self.own.kept
        self._known: dict[tuple[Family, bytes | None], float] = {}

    def match(self, family: Family, origin: Floats | None) -> float:
        return max(0.5 * (self._log_det(family, origin) - self._log_det(FULL, None)), 0.0)

    def bic(self, family: Family, origin: Floats | None) -> float:
        """Up to a constant."""
        count, width = self._found.sums.rows, len(self.kept)
        parameters = family.parameters(width) + (width if origin is None else 0)
        return count * self._log_det(family, origin) + parameters * math.log(count)

    def fitted(self, family: Family, offset: Floats | None = None) -> Covariance:
        """The family's best covariance of the independent columns."""
        kept, found = self.kept, self._found
        sums = (found.sums if family.sums.outer else found.sums.by_column()).take(kept)
        offset = None if offset is None else offset[kept]
        scatter = Scatter(sums.second, found.scatter.freedom)
        return family.fit_scatter(scatter, np.zeros(len(kept)), offset)

    def _log_det(self, family: Family, origin: Floats | None) -> float:
        key = (family, None if origin is None else origin.tobytes())
        if key not in self._known:
            offset = None if origin is None else self._found.offset(origin)
            self._known[key] = self._fitted_log_det(family, offset)
        return self._known[key]

    def _fitted_log_det(self, family: Family, offset: Floats | None) -> float:
        if family is not FULL:
            return self.fitted(family, offset).log_det
        if self.own is None:
            return math.inf
        # det(S + δδᵀ) = det S · (1 + δᵀS⁻¹δ), which needs no second factor.
        squared = 0.0 if offset is None else float(self.own.squared_norms(offset))
        return self.own.log_det_of_kept + math.log1p(squared)


def best_family(found: Estimate, origin: Floats | None) -> Family:
    """The family of least BIC. A full covariance competes only where the rows determine it."""
    costs = Costs(found)
    if not len(costs.kept):
        return DIAGONAL
    # Rounded, so that with one column, where all are the same, the simplest is named.
    return min(reversed(FAMILIES.values()), key=lambda family: round(costs.bic(family, origin), 6))


class Comparison(Printable):
    """The match M of every family at every origin, as `compare` returns it.

    It prints as a table with a verdict.

    Attributes
    ----------
    matches : list of (family, origin, match, bic)
        For the full, diagonal and spherical families.
    recommended : str
        Which of those describes the data best by BIC.
    recommended_origin : "mean", a number or a vector
        The origin at which it does.
    count : float
        The rows compared.
    columns : tuple of str, or None
        The columns compared: all but the constant and dependent ones.
    warps : dict or None
        With `warp=True`: each column that it pays to warp, with its warp in words.
    warp_saving : float or None
        What those warps save on top of full whitening, in nats per row.
    """

    def __init__(self, found: Estimate, origins: Sequence[Origin], bent: Choice | None) -> None:
        statistics, sums = found.statistics, found.sums
        if not (width := int(statistics.varying(sums).sum())):
            raise DataError("Every column is constant, so there is nothing to rescale.")
        check_determined(
            sums.rows - 1,
            width,
            Remedy("compare fewer columns"),
            Remedy("fit the low-rank family, which needs no more"),
        )
        self._statistics, self._costs, self._origins = statistics, Costs(found), list(origins)
        if (own := self._costs.own) and own.support:
            warn(
                f"Compared {own.rank:,} of {counted(statistics.width, 'column')}, as "
                f"{own.support.describe(statistics.columns)}."
            )
        self.count, names = sums.rows, statistics.columns
        self.warps: dict[str | int, str] | None = None
        self.warp_saving = None if bent is None else bent.saving
        if bent is not None:
            self.warps = bent.warps.descriptions(names) if bent.warps else {}
        self.columns = names and tuple(names[index] for index in self._costs.kept)
        points = [(origin, self._point(origin)) for origin in origins]
        cells = [(family, *place) for place in points for family in FAMILIES.values()]
        bics = [self._costs.bic(family, point) for family, _, point in cells]
        self.matches = [
            Match(family.name, origin, self._costs.match(family, point), bic - min(bics))
            for (family, origin, point), bic in zip(cells, bics, strict=True)
        ]
        self._least_bic = min(bics)
        best = min(reversed(self.matches), key=lambda cell: round(cell.bic, 6))
        self.recommended, self.recommended_origin = best.family, best.origin

    def match(self, family: str, origin: Origin = "mean") -> float:
        """What the best rescaling of one kind costs against full whitening.

        Parameters
        ----------
        family : {"full", "diagonal", "spherical", "low-rank"}
        origin : "mean", a number, or a vector of shape (d,)

        Returns
        -------
        float
            The match M, in nats per row.
        """
        checks.choice(family, EVERY_FAMILY, "family")
        return self._costs.match(EVERY_FAMILY[family], self._point(origin))

    @cached_property
    def axes(self) -> int:
        """How many axes the low-rank family takes, about the mean."""
        loadings = self._costs.fitted(LOW_RANK).loadings
        return 0 if loadings is None else loadings.shape[1]

    @property
    def verdict(self) -> str:
        """Which family describes the data best, and what the simpler ones cost, in plain words."""
        best, origin = self.recommended, self.recommended_origin
        place = "the mean" if origin_points.is_free(origin) else origin_label(origin)
        sentence = (
            f"By BIC, the {best} family ({MEANING[best]}) about {place} describes this data best"
        )
        sentence += " of the three basic families" * self._low_rank_is_best
        simpler = list(FAMILIES)[list(FAMILIES).index(best) + 1 :]
        if not simpler:
            return f"{sentence}; the richer families gain too little to pay for their parameters."
        base = self.match(best, origin)
        first, *rest = ((name, self.match(name, origin) - base) for name in simpler)
        costs = f"{first[0]} ({MEANING[first[0]]}) costs {first[1]:.4g} nats per row more"
        costs += "".join(f", and {name} ({MEANING[name]}) {cost:.4g}" for name, cost in rest)
        return f"{sentence}; {costs}."

    @property
    def _low_rank(self) -> LowRankFamily | None:
        """None where that family comes down to the diagonal or the full one."""
        return LowRankFamily(self.axes) if 0 < self.axes < len(self._costs.kept) - 1 else None

    @property
    def _low_rank_is_best(self) -> bool:
        family = self._low_rank
        return family is not None and self._costs.bic(family, None) < self._least_bic

    @property
    def _low_rank_verdict(self) -> str:
        if (family := self._low_rank) is None:
            return ""
        better = self._low_rank_is_best
        return (
            f"The low-rank family ({self.axes:,} {'axis' if self.axes == 1 else 'axes'} and a "
            f"remainder) costs {self._costs.match(family, None):.4g} nats per row"
            + (". It has fewer parameters, and the least BIC of all four." if better else ".")
        )

    @property
    def _warp_verdict(self) -> str:
        if not self.warps:
            return "" if self.warps is None else "No column needs a logarithm or a similar warp."
        return (
            f"Warping {counted(len(self.warps), 'column')} first would save a further "
            f"{self.warp_saving:.3g} nats per row."
        )

    def _summary(self) -> Summary:
        size = f"{counted(self.count, 'row')}, {counted(len(self._costs.kept), 'column')}"
        return Summary(
            f"What each rescaling costs against full whitening, in nats per row ({size})",
            ("origin", *FAMILIES),
            [
                (origin_label(origin), *(self.match(family, origin) for family in FAMILIES))
                for origin in self._origins
            ],
            f"{self.verdict} {self._low_rank_verdict}".strip(),
            (self._warp_verdict, *listed(self.warps or {})),
        )

    def _point(self, origin: Origin) -> Floats | None:
        return origin_points.fixed_point(origin, self._statistics.columns, self._statistics.width)


def origin_label(origin: Origin) -> str:
    if isinstance(origin, str):
        return origin
    given = list(origin.values()) if isinstance(origin, Mapping) else origin
    numbers = checks.finite_array(given, "origin").ravel()
    text = ", ".join(f"{number:g}" for number in numbers[:3]) + ", …" * (len(numbers) > 3)
    return text if len(numbers) == 1 else f"({text})"


def compare(
    X: Data | Moments,
    origins: str | float | Iterable[Origin] = ("mean", 0),
    *,
    weights: PerRow | None = None,
    missing: str | None = None,
    warp: bool = False,
) -> Comparison:
    """Price every family of rescalings at each origin, from one pass over the rows.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection, iterator of chunks, or Moments
    origins : sequence
        Each is "mean", a number, or a vector of shape (d,).
    weights, missing
        As in `fit`.
    warp : bool
        Also find which columns it pays to warp, from a sample that takes a second pass.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> moments = mahalo.Moments(1000, [3, 4], [[1, 0.3], [0.3, 0.6]])
    >>> comparison = mahalo.compare(moments)
    >>> comparison.recommended, round(comparison.match("diagonal"), 4)
    ('full', 0.0813)
    """
    points: list[Origin] = (
        [origins] if isinstance(origins, str | int | float | np.number) else list(origins)
    )
    if not points:
        raise DataError('There is no origin to compare at. Pass one or more, such as ["mean", 0].')
    estimator = estimator_for(FULL.sums, missing)
    if not warp:
        return Comparison(estimate(X, estimator, weights), points, None)
    rows = rows_to_warp(X, weights, None)
    return Comparison(estimator.estimate(rows), points, choose_warps(rows))
