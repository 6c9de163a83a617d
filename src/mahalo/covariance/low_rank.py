"""A few axes and a remainder, on scaled columns (Tipping and Bishop, 1999)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.covariance.base import Covariance, Family, Observed
from mahalo.covariance.conditionals import fragile_columns
from mahalo.covariance.diagonal import Diagonal
from mahalo.covariance.full import Full
from mahalo.covariance.stack import THINNEST, FullStack, Stack
from mahalo.covariance.support import Support
from mahalo.errors import DataError, Remedy
from mahalo.linalg.krylov import leading_eigenpairs
from mahalo.moments.scatter import Scatter
from mahalo.moments.sums import PairSums, Sums
from mahalo.persistence import saved_as
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.kernels.maps import AffineMap, LinearMap, RowMap, UpdatedMap

MOST_CHOSEN_RANK = 100
_BATCH_CELLS = 1 << 21
# Up to this width, the d×d inverse measures rows with missing cells sooner than the axes do.
_WIDEST_MARGINALS = 128


@saved_as(
    "low-rank: covariance[d]", remainder="float[d]", loadings="float[d, _]", rounding="float[d]"
)
class LowRank(Covariance):
    """Σ = diag(remainder) + loadings loadingsᵀ, where `loadings` is d × k.

    In units of the remainder's deviations, Σ is the identity but along k axes. The `zca` and
    `pca` rotations are those of these units, so each equals its `-cor` form. The `cholesky`
    rotation and the eigenvalues have no such short cut, and take a d×d matrix.
    """

    family = "low-rank"
    loadings: Floats

    def __init__(self, remainder: Floats, loadings: Floats, rounding: Floats) -> None:
        self.remainder, self.loadings, self.rounding = remainder, loadings, rounding
        self._rest = Diagonal(remainder, rounding * (remainder == 0))
        self.kept = self._rest.kept
        self.variances = remainder + np.einsum("jk,jk->j", loadings, loadings)
        axes, self._lengths, _ = np.linalg.svd(self._rest.whiten(loadings.T).T, full_matrices=False)
        largest = np.abs(axes).argmax(axis=0) if self.rank else []
        self._axes = axes * np.sign(axes[largest, range(axes.shape[1])])
        self._stretch = np.hypot(1.0, self._lengths)
        self.cancellation = float(self._stretch.max(initial=1.0))

    @cached_property
    def log_det(self) -> float:
        return self._rest.log_det + 2 * float(np.log(self._stretch).sum())

    @property
    def support(self) -> Support | None:
        return self._rest.support

    def whiten(self, deviations: Floats) -> Floats:
        return self._stretched(self._rest.whiten(deviations), -1)

    def colour(self, coordinates: Floats) -> Floats:
        return self._rest.colour(self._stretched(coordinates, 1))

    def solve(self, deviations: Floats) -> Floats:
        solved = self._stretched(self._rest.whiten(deviations), -2)
        return self._rest.solve(self._rest.colour(solved))

    def split(self, deviations: Floats) -> tuple[Floats, Floats]:
        """The two parts of each row's squared distance: along the axes (T²), and off them (Q)."""
        scores, residuals = self.scores_and_residuals(deviations)
        return np.einsum("ij,ij->i", scores, scores), np.einsum("ij,ij->i", residuals, residuals)

    def scores_and_residuals(self, deviations: Floats) -> tuple[Floats, Floats]:
        """Each row's whitened coordinates along the axes, and what is left of it in each column."""
        scaled = self._rest.whiten(deviations)
        scores = scaled @ self._axes
        scaled -= scores @ self._axes.T
        return scores / self._stretch, scaled

    @property
    def conditional_variances(self) -> Floats:
        explained = np.zeros(len(self.remainder))
        explained[self.kept] = self._axes**2 @ (self._lengths / self._stretch) ** 2
        return self.remainder / np.maximum(1 - explained, self.cancellation**-2)

    @cached_property
    def prefers_marginals(self) -> bool:
        narrow = len(self.remainder) <= _WIDEST_MARGINALS
        return narrow and not self.support and not fragile_columns(self).any()

    def observed(self, deviations: Floats) -> Observed:
        alone, factors = self._rest.observed(deviations), self._axes * self._lengths
        seen, scaled = ~np.isnan(deviations[:, self.kept]), self._rest.whiten(alone.filled)
        scores, log_det = scaled @ factors, alone.log_det
        for span in threads.spans(len(seen), _BATCH_CELLS // max(factors.size, 1)):
            # The precision of each row's scores, given the cells that it has.
            inner = (seen[span, None, :] * factors.T) @ factors + np.eye(factors.shape[1])
            scores[span] = np.linalg.solve(inner, scores[span, :, None])[..., 0]
            log_det[span] += np.linalg.slogdet(inner)[1]
        expected = scores @ factors.T
        squared = ((scaled - expected * seen) ** 2).sum(axis=1) + (scores**2).sum(axis=1)
        filled = np.where(np.isnan(deviations), self._rest.colour(expected), deviations)
        return Observed(squared, alone.rank, log_det, filled)

    def mean_square(self, sums: Sums) -> float:
        return float(np.trace(self.solve(sums.second)))

    def whitening(self, origin: Floats) -> LinearMap:
        return self._map(origin, "zca", 1.0, inverse=False)

    def colouring(self, origin: Floats) -> tuple[RowMap, int]:
        return self._map(origin, "zca", 1.0, inverse=True), len(origin)

    def forward(
        self, origin: Floats, rotation: str, leading: int | None, power: float = 1.0
    ) -> RowMap:
        if rotation == "cholesky":
            return self._full.forward(origin, rotation, leading)
        whole = self._map(origin, rotation, power, inverse=False)
        return AffineMap(origin, whole.dense(leading), None, np.inf) if leading else whole

    def backward(
        self, origin: Floats, rotation: str, leading: int | None, power: float = 1.0
    ) -> RowMap:
        if rotation == "cholesky":
            return self._full.backward(origin, rotation, leading)
        whole = self._map(origin, rotation, power, inverse=True)
        return AffineMap(np.zeros(leading), whole.dense(leading), origin) if leading else whole

    def axis_variances(self, rotation: str) -> Floats:
        return np.pad(self._stretch**2, (0, self.rank - len(self._stretch)), constant_values=1)

    def marginal(self, columns: Indices) -> Covariance:
        return LowRank(self.remainder[columns], self.loadings[columns], self.rounding[columns])

    def given(self, known: Indices, others: Indices, factors: Floats) -> Covariance:
        seen = self._rest.marginal(known).whiten(self.loadings[known].T)
        # The known cells add this to the precision of the scores along the axes.
        lower = np.linalg.cholesky(np.eye(len(seen)) + seen @ seen.T)
        loadings = np.linalg.solve(lower, self.loadings[others].T).T * factors[:, None]
        return LowRank(
            self.remainder[others] * factors**2, loadings, self.rounding[others] * factors
        )

    def projected(self, matrix: Floats) -> Floats:
        root = matrix @ self.loadings
        return np.asarray(self._rest.projected(matrix) + root @ root.T)

    def padded(self, places: Indices, rounding: Floats) -> Covariance:
        both = np.zeros((len(rounding), 1 + self.loadings.shape[1]))
        both[places] = np.column_stack([self.remainder, self.loadings])
        return LowRank(both[:, 0], both[:, 1:], rounding)

    def dense(self) -> Floats:
        PairSums.refuse_too_wide(len(self.remainder))
        return self._rest.dense() + self.loadings @ self.loadings.T

    def eigenvalues(self) -> Floats:
        return self._full.eigenvalues()

    def eigenvectors(self) -> Floats:
        return self._full.eigenvectors()

    @cached_property
    def _full(self) -> Full:
        return Full(self.dense(), self.rounding, independent=self.kept)

    def _stretched(self, scaled: Floats, power: float) -> Floats:
        change: Floats = (scaled @ self._axes * (self._stretch**power - 1)) @ self._axes.T
        return scaled + change

    def _map(self, origin: Floats, rotation: str, power: float, inverse: bool) -> UpdatedMap:
        """Scale the columns, and then change only the few directions that need it."""
        principal, count = rotation.startswith("pca"), len(self._stretch)
        places = np.arange(self.rank) if principal else self.kept
        source = target = self._axes
        if principal:
            # Turn the axes onto the first coordinates, within the space that the two sets span.
            extra = np.linalg.qr(np.hstack([source, np.eye(self.rank, count)]))[0][:, count:]
            source = np.hstack([source, extra])
            others = np.linalg.qr(source[:count].T, "complete")[0][:, count:]
            target = np.hstack([np.eye(self.rank, count), source @ others])
        gains = np.pad(self._stretch**power, (0, source.shape[1] - count), constant_values=1)
        reads, writes = np.zeros((2, len(origin), source.shape[1]))
        reads[places] = target if inverse else source
        writes[places] = source * gains - target if inverse else target / gains - source
        # Less than full whitening leaves the remainder some of its share of the variance.
        share = self.rank / self.axis_variances(rotation).sum() if self.rank else 1.0
        rest = Diagonal(self.remainder * share ** (power - 1), self._rest.rounding)
        build = rest.backward if inverse else rest.forward
        scaling = build(origin, "pca-cor" if principal else "zca", None)
        return UpdatedMap(scaling, reads, writes, scales_last=inverse)


@dataclass(frozen=True)
class LowRankFamily(Family):
    """The leading axes of the correlations. Without a `rank`, the data says how many."""

    rank: int | None = None

    name, sums, unit_free, rereads = "low-rank", PairSums, True, True

    def parameters(self, width: int) -> int:
        rank = width - 1 if self.rank is None else self.rank
        return min(width + _axis_parameters(width, rank), width * (width + 1) // 2)

    def fit(
        self, second: Floats, rounding: Floats, offset: Floats | None = None, accuracy: float = 0.0
    ) -> LowRank:
        return self.fit_scatter(Scatter(second), rounding, offset, accuracy)

    def fit_scatter(
        self,
        scatter: Scatter,
        rounding: Floats,
        offset: Floats | None = None,
        accuracy: float = 0.0,
        ridge: float = 0.0,
    ) -> LowRank:
        step = np.zeros(len(rounding)) if offset is None else offset
        variances, freedom = scatter.variances + step**2, scatter.freedom + (offset is not None)
        columns = Diagonal(variances, rounding)
        width, given = columns.rank, self.rank
        if given and given > (most := max(math.ceil(min(width, freedom) - 1e-9) - 1, 0)):
            raise DataError(
                f"{given:,} axes leave no remainder: these rows and columns allow {most:,}.",
                Remedy("lower {}", rank=...),
            )
        errors = columns.whiten(rounding) ** 2
        floor = max(THINNEST, accuracy, errors.mean() if width else 0.0)

        def times(vectors: Floats) -> Floats:
            matrix = columns.solve(columns.colour(vectors.T)).T
            return columns.whiten(scatter.times(matrix).T + np.outer(step @ matrix, step)).T

        def wanted(values: Floats, axes: Floats) -> int:
            return (
                best_rank(values, axes, np.ones(width), freedom, floor) if given is None else given
            )

        values, axes = leading_eigenpairs(times, width, wanted)
        rest = max((width - values.sum()) / max(width - len(values), 1), floor)
        loadings = columns.colour((axes * np.sqrt(np.maximum(values - rest, 0.0))).T).T
        return LowRank(rest * columns.colour(np.ones(width)) ** 2 + ridge, loadings, rounding)

    def stack(self, means: Floats, seconds: Floats, floor: Floats) -> Stack:
        fits = [self.fit(second, np.zeros(len(second))).dense() for second in seconds]
        return FullStack.of(means, np.array(fits), floor)


def best_rank(values: Floats, axes: Floats, variances: Floats, freedom: float, floor: float) -> int:
    """How many leading axes stand for a correlation among these columns, and pay by BIC."""
    width, count = len(axes), min(freedom, 1e15)
    most = min(len(values), MOST_CHOSEN_RANK, width - 1, int(count / 3))
    left, room = variances, np.ones(width)
    best, least, log_det = 0, count * width * math.log(variances.mean()) if width else 0.0, 0.0
    for rank, (value, axis) in enumerate(zip(values[: max(most, 0)], axes.T, strict=False), 1):
        # Uncorrelated columns with what variance is left give an axis up to this long (Gordon's
        # inequality). BIC alone would spend axes on the columns that are noisier than others.
        noisiest = max((left / np.maximum(room, 1e-6)).max(), floor)
        if value <= (noisiest**0.5 + (max(left.sum(), 0.0) / count) ** 0.5) ** 2:
            break
        left, room, log_det = left - value * axis**2, room - axis**2, log_det + math.log(value)
        # Each axis takes a degree of freedom, or few rows would seem to need them all.
        rest = max(left.sum() / (width - rank) / (1 - rank / count), floor)
        cost = count * (log_det + (width - rank) * math.log(rest))
        cost += _axis_parameters(width, rank) * math.log(count + 1)
        best, least = (rank, cost) if cost < least else (best, least)
    return best


def _axis_parameters(width: int, rank: int) -> int:
    return width * rank - rank * (rank - 1) // 2


LOW_RANK = LowRankFamily()
