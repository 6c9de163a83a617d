"""The textbook figures of how far apart some Gaussians are."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from mahalo.covariance import Full
from mahalo.errors import quietly
from mahalo.fitting.estimate import estimator_for
from mahalo.moments.accumulation import accumulate
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import PairSums, Sums
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.difference.samples import Samples

# Beyond this T², its root is as good as normal, and the noncentral F law is slow.
_LARGE = 1e5


class Statistic(NamedTuple):
    """A classical test, which assumes Gaussian rows. Both are NaN where the rows are too few."""

    statistic: float
    p_value: float


_UNDETERMINED = Statistic(math.nan, math.nan)


@dataclass(frozen=True, eq=False)
class Separation:
    """Each group's count (NaN if not known), mean, and covariance with divisor n.

    `precision` and `accuracy` are as in `Statistics`. `ddof` concerns only the three distances
    between distributions.
    """

    counts: Floats
    means: Floats
    covariances: list[Floats]
    precision: Floats
    accuracy: float
    ddof: float = 0

    @classmethod
    def of_sums(cls, sums: list[Sums], statistics: list[Statistics], ddof: float) -> "Separation":
        return cls(
            np.array([part.rows for part in sums]),
            np.array([part.mean for part in sums]),
            [part.second for part in sums],
            np.max([part.precision for part in statistics], axis=0),
            max(part.accuracy for part in statistics),
            ddof,
        )

    @classmethod
    def of_samples(cls, samples: Samples, ddof: float) -> "Separation | None":
        """Of the complete rows' numbers. If those are under half, by EM from the samples.

        A column that some group has left empty plays no part.
        """
        numbers = samples.schema.numbers(len(samples.precision))
        seen = np.min([(~np.isnan(part)).sum(axis=0) for part in samples.values], axis=0)
        if not len(usable := numbers[seen[numbers] > 0]):
            return None
        tables = [
            Table(part[:, usable], precision=samples.precision[usable]) for part in samples.values
        ]
        if samples.statistics and len(usable) == len(numbers):
            statistics = [part.take(usable) for part in samples.statistics]
        else:
            statistics = [accumulate(PairSums, table) for table in tables]
        if all(2 * part.complete.rows >= part.total for part in statistics):
            return cls.of_sums([part.complete for part in statistics], statistics, ddof)
        with quietly():
            sums = [estimator_for(PairSums, "em").estimate(table).sums for table in tables]
        return cls.of_sums(sums, statistics, ddof)

    @cached_property
    def distances(self) -> Floats:
        """Mahalanobis's D between each two means, by the covariance within all groups."""
        first, second = np.triu_indices(len(self.counts), 1)
        lengths = np.full(len(first), np.nan if len(self._kept) else 0.0)
        if self._determined:
            steps, within = (self.means[first] - self.means[second])[:, self._kept], self._within
            lengths = np.sqrt(within.squared_norms(steps))
            if within.support:
                # The means differ where nothing varies within the groups.
                off = (steps - within.colour(within.whiten(steps)))[:, within.support.lost]
                lengths[(np.abs(off) > within.support.slack).any(axis=1)] = np.inf
        distances = np.zeros((len(self.counts),) * 2)
        distances[first, second] = distances[second, first] = lengths
        return distances

    @cached_property
    def hotelling(self) -> Statistic:
        rank, freedom = len(self._kept), self._freedom
        squared = float(self.distances[0, 1] ** 2 / (1 / self.counts).sum())
        if math.isnan(squared) or not rank:
            return Statistic(squared, 1.0 if squared == 0 else math.nan)
        ratio = squared * (freedom - rank + 1) / (freedom * rank)
        return Statistic(squared, float(special.fdtrc(rank, freedom - rank + 1, ratio)))

    def interval(self, level: float) -> tuple[float, float]:
        """For D, by inverting the noncentral F law of T² (Reiser, 2001)."""
        from scipy.optimize import brentq

        squared, rank, freedom = self.hotelling.statistic, len(self._kept), self._freedom
        if not 0 < squared < math.inf:
            return squared, squared
        rest = freedom - rank + 1
        ratio, scale = squared * rest / (freedom * rank), float((1 / self.counts).sum()) ** 0.5

        def end(below: float) -> float:
            if squared > _LARGE:
                spread = math.sqrt(1 + squared / (2 * rest))
                return max(math.sqrt(squared * rest / freedom) - special.ndtri(below) * spread, 0)

            def excess(root: float) -> float:
                return float(np.nan_to_num(special.ncfdtr(rank, rest, root * root, ratio))) - below

            return brentq(excess, 0, 10 * math.sqrt(squared) + 20) if excess(0) > 0 else 0.0

        return scale * end((1 + level) / 2), scale * end((1 - level) / 2)

    @cached_property
    def box_m(self) -> Statistic:
        """M, and the p-value of its chi-squared approximation (Box, 1949)."""
        freedoms, rank = self.counts - 1, len(self._kept)
        if not rank or not (freedoms >= rank).all() or self._within.rank < rank:
            return _UNDETERMINED
        unbiased = self._log_dets + rank * np.log(self.counts / freedoms)
        statistic = max(float(freedoms @ (self._within.log_det - unbiased)), 0.0)
        others = len(freedoms) - 1
        excess = (1 / freedoms).sum() - 1 / self._freedom
        factor = 1 - excess * (2 * rank**2 + 3 * rank - 1) / (6 * (rank + 1) * others)
        p_value = special.chdtrc(others * rank * (rank + 1) / 2, statistic * factor)
        return Statistic(statistic, float(p_value))

    @cached_property
    def kl(self) -> float:
        if (unusable := self._unusable) is not None:
            return unusable
        (old, new), scales = self._each, self._scales
        squares = old.squared_norms(new.colour(np.eye(new.rank))).sum() * scales[1] / scales[0]
        logs = self._log_dets + old.rank * np.log(scales)
        shift = old.squared_norms(self._step) / scales[0]
        return max(float(squares - old.rank + shift + logs[0] - logs[1]) / 2, 0.0)

    @cached_property
    def bhattacharyya(self) -> float:
        if (unusable := self._unusable) is not None:
            return unusable
        middle = self._full(self._mixed(self._scales / 2), self._kept)
        logs = self._log_dets + middle.rank * np.log(self._scales)
        shift = middle.squared_norms(self._step)
        return max(float(shift / 8 + (middle.log_det - logs.mean()) / 2), 0.0)

    @cached_property
    def frechet(self) -> float:
        """It needs no matrix root: for any factors, tr (AB)^½ is the nuclear norm of L_Aᵀ L_B."""
        old, new = (_root(self.covariances[i] * self._scales[i]) for i in range(2))
        total, links = float(np.vdot(old, old) + np.vdot(new, new)), old.T @ new
        spread = total - 2 * np.linalg.svd(links, compute_uv=False).sum()
        if spread < 1e-6 * total:
            # The difference has lost its digits. It is also the gap between the aligned factors.
            size = max(links.shape)
            old, new = (np.pad(root, ((0, 0), (0, size - root.shape[1]))) for root in (old, new))
            left, _, right = np.linalg.svd(old.T @ new)
            spread = np.square(old @ left - new @ right.T).sum()
        return math.sqrt(spread + np.square(self.means[1] - self.means[0]).sum())

    @property
    def _freedom(self) -> float:
        return float(self.counts.sum() - len(self.counts))

    @property
    def _scales(self) -> Floats:
        """What turns divisor n into n - ddof."""
        with np.errstate(divide="ignore"):
            return np.where(self.counts > self.ddof, self.counts / (self.counts - self.ddof), 1.0)

    @property
    def _step(self) -> Floats:
        return np.asarray((self.means[1] - self.means[0])[self._kept])

    @cached_property
    def _kept(self) -> Indices:
        """The columns that no relation determines which holds in all groups."""
        offsets, count = self.means - self.means.mean(axis=0), len(self.counts)
        total = self._mixed(np.full(count, 1 / count)) + offsets.T @ offsets / count
        return self._full(total, np.arange(len(total))).kept

    @property
    def _determined(self) -> bool:
        return len(self._kept) > 0 and not self._freedom < len(self._kept)

    @cached_property
    def _within(self) -> Full:
        weights = self.counts / self._freedom
        if np.isnan(weights).any():
            weights = np.full(len(weights), 1 / len(weights))
        return self._full(self._mixed(weights), self._kept)

    @cached_property
    def _each(self) -> list[Full]:
        return [self._full(covariance, self._kept) for covariance in self.covariances]

    @property
    def _log_dets(self) -> Floats:
        return np.array([-np.inf if each.support else each.log_det for each in self._each])

    @property
    def _unusable(self) -> float | None:
        """What a divergence is, where the densities are not there to compute it from."""
        if not len(self._kept):
            return 0.0
        if (self.counts <= len(self._kept)).any():
            return math.nan
        return math.inf if any(each.support for each in self._each) else None

    def _mixed(self, weights: Floats) -> Floats:
        return np.asarray(sum(w * part for w, part in zip(weights, self.covariances, strict=True)))

    def _full(self, matrix: Floats, columns: Indices) -> Full:
        sizes = np.abs(self.means).max(axis=0) + np.sqrt(np.abs(matrix.diagonal()))
        rounding = (self.precision * sizes)[columns]
        return Full(matrix[np.ix_(columns, columns)], rounding, accuracy=self.accuracy)


def _root(covariance: Floats) -> Floats:
    """L with L Lᵀ = Σ, of any rank, by a pivoted Cholesky factor of the correlations."""
    from scipy.linalg.lapack import dpstrf

    deviations = np.sqrt(np.maximum(covariance.diagonal(), 0))
    scale = np.where(deviations > 0, deviations, 1.0)
    lower, order, rank, _ = dpstrf(covariance / scale / scale[:, None], lower=True)
    return np.asarray(np.tril(lower)[np.argsort(order), :rank] * deviations[:, None])
