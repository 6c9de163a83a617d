"""What each family of rescalings costs on some data: Table 2 of Spurek and Tabor."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mahalo.errors import DataError, warn
from mahalo.methods import origins as origin_points
from mahalo.methods import usable
from mahalo.model import checks
from mahalo.model.display import Printable, Summary, counted
from mahalo.model.moments import Moments
from mahalo.model.shapes import SHAPES, Full
from mahalo.model.sums import Sums
from mahalo.rows import as_rows
from mahalo.rows.arrays import Floats, Indices

MEANING = {
    "full": "whitening, which also removes correlations",
    "diagonal": "a scale for each column",
    "spherical": "one scale for all columns",
}


class Match(NamedTuple):
    """One cell of the table. `bic` is counted from the best cell, which has 0."""

    family: str
    origin: Any
    match: float
    bic: float


class Costs:
    """Each family's log-determinant on some columns, from one factor of their covariance."""

    def __init__(self, sums: Sums, kept: Indices, own: Full | None) -> None:
        self.sums, self.kept, self.own = sums, kept, own
        self._known: dict[tuple[str, bytes | None], float] = {}

    def log_det(self, family: str, offset: Floats | None) -> float:
        key = (family, None if offset is None else offset.tobytes())
        if key not in self._known:
            self._known[key] = self._log_det(family, offset)
        return self._known[key]

    def _log_det(self, family: str, offset: Floats | None) -> float:
        kind, kept = SHAPES[family], self.kept
        if not kind.needs_covariances:
            offset = None if offset is None else offset[kept]
            return kind.best(self.sums.variances[kept], np.zeros(len(kept)), offset).log_det
        if self.own is None:
            return math.inf
        squared = 0.0 if offset is None else float(np.sum((self.own.whitener @ offset) ** 2))
        pivots = self.own.root[kept, np.arange(len(kept))]
        return 2 * float(np.log(pivots).sum()) + math.log1p(squared)

    def match(self, family: str, offset: Floats | None) -> float:
        return max(0.5 * (self.log_det(family, offset) - self.log_det("full", None)), 0.0)

    def bic(self, family: str, offset: Floats | None) -> float:
        """Up to a constant."""
        count, width = float(self.sums.count), len(self.kept)
        parameters = SHAPES[family].parameters(width) + (width if offset is None else 0)
        return count * self.log_det(family, offset) + parameters * math.log(count)


def best_family(moments: Moments, sums: Sums, offset: Floats | None, means: float) -> str:
    """The family of least BIC. A full covariance competes only where the rows determine it."""
    kept, own = np.flatnonzero(usable.varying(moments, sums)), None
    if not len(kept):
        return "diagonal"
    if sums.count - means >= len(kept):
        own = Full(sums.spread, moments.rounding(sums), accuracy=moments.accuracy)
        kept = own.kept
    costs = Costs(sums, kept, own)
    # Rounded, so that with one column, where all are the same, the simplest is named.
    return min(reversed(SHAPES), key=lambda family: round(costs.bic(family, offset), 6))


class Comparison(Printable):
    """The match M of every family at every origin. It prints as a table with a verdict.

    Attributes
    ----------
    matches : list of (family, origin, match, bic)
    recommended : str
        The family that describes the data best by BIC, at `recommended_origin`.
    count : float
        The rows compared.
    columns : tuple of str, or None
        The columns compared: all but the constant and dependent ones.
    """

    def __init__(self, moments: Moments, sums: Sums, origins: Sequence[Any]) -> None:
        width = int(usable.varying(moments, sums).sum())
        if not width:
            raise DataError("Every column is constant, so there is nothing to rescale.")
        usable.refuse_undetermined(sums.count - 1, width, "Compare fewer columns.")
        own = Full(sums.spread, moments.rounding(sums), accuracy=moments.accuracy)
        if own.support:
            warn(
                f"Compared {own.rank:,} of {counted(moments.width, 'column')}, as "
                f"{own.support.describe(moments.columns)}."
            )
        self._moments, self._costs = moments, Costs(sums, own.kept, own)
        self.count = float(sums.count)
        self.columns = moments.columns and tuple(moments.columns[index] for index in own.kept)
        self.origins = list(origins)
        offsets = [(origin, self._offset(origin)) for origin in origins]
        cells = [(family, origin, offset) for origin, offset in offsets for family in SHAPES]
        bics = [self._costs.bic(family, offset) for family, _, offset in cells]
        self.matches = [
            Match(family, origin, self._costs.match(family, offset), bic - min(bics))
            for (family, origin, offset), bic in zip(cells, bics, strict=True)
        ]
        best = min(reversed(self.matches), key=lambda cell: round(cell.bic, 6))
        self.recommended, self.recommended_origin = best.family, best.origin

    def match(self, family: str, origin: Any = "mean") -> float:
        """What the best rescaling of this kind costs against full whitening, in nats per row."""
        checks.choice(family, SHAPES, "family")
        return self._costs.match(family, self._offset(origin))

    @property
    def verdict(self) -> str:
        """Which family describes the data best, and what the simpler ones cost, in plain words."""
        best, origin = self.recommended, self.recommended_origin
        place = "the mean" if origin_points.is_free(origin) else origin_label(origin)
        sentence = (
            f"By BIC, the {best} family ({MEANING[best]}) about {place} describes this data best"
        )
        simpler = list(SHAPES)[list(SHAPES).index(best) + 1 :]
        if not simpler:
            return f"{sentence}; the richer families gain too little to pay for their parameters."
        base = self.match(best, origin)
        first, *rest = ((name, self.match(name, origin) - base) for name in simpler)
        costs = f"{first[0]} ({MEANING[first[0]]}) costs {first[1]:.4g} nats per row more"
        costs += "".join(f", and {name} ({MEANING[name]}) {cost:.4g}" for name, cost in rest)
        return f"{sentence}; {costs}."

    def summary(self) -> Summary:
        size = f"{counted(self.count, 'row')}, {counted(len(self._costs.kept), 'column')}"
        return Summary(
            f"What each rescaling costs against full whitening, in nats per row ({size})",
            ("origin", *SHAPES),
            [
                (origin_label(origin), *(self.match(family, origin) for family in SHAPES))
                for origin in self.origins
            ],
            self.verdict,
        )

    def _offset(self, origin: Any) -> Floats | None:
        point = origin_points.fixed_point(origin, self._moments.columns, self._moments.width)
        return origin_points.offset_from(self._costs.sums, point)


def origin_label(origin: Any) -> str:
    if isinstance(origin, str):
        return origin
    numbers = np.ravel(list(origin.values()) if isinstance(origin, dict) else origin)
    text = ", ".join(f"{number:g}" for number in numbers[:3]) + ", …" * (len(numbers) > 3)
    return text if len(numbers) == 1 else f"({text})"


def compare(
    X: Any, origins: Any = ("mean", 0), *, weights: Any = None, missing: str | None = None
) -> Comparison:
    """Price every family of rescalings at each origin, from one pass over rows or from `Moments`.

    Each origin is "mean", a number or a vector. `weights` and `missing` are as in `fit`.
    """
    checks.choice(missing, (None, "drop", "em"), "missing")
    origins = [origins] if isinstance(origins, str | int | float | np.number) else list(origins)
    if not origins:
        raise DataError('There is no origin to compare at. Pass one or more, such as ["mean", 0].')
    if isinstance(X, Moments):
        if weights is not None or missing == "em":
            raise DataError('weights and missing="em" need the rows themselves, not Moments.')
        moments = X
    elif missing == "em":
        from mahalo.methods.em import expected_moments

        moments = expected_moments(as_rows(X, weights=weights))
    else:
        moments = Moments.of(X, weights)
    return Comparison(moments, usable.usable_sums(moments, True, missing), origins)
