"""A few axes that outliers cannot pull, and the laws of the distances along and off them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from mahalo.covariance import LowRank
from mahalo.covariance.low_rank import best_rank
from mahalo.covariance.stack import THINNEST
from mahalo.linalg.krylov import leading_eigenpairs
from mahalo.model.laws import NewRow
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, Mask
from mahalo.sketch import Profile

MOST_AXES, _SCALINGS = 30, 3
# Where the axes' lengths fall off slowly, few rows cannot tell which belong. An axis that stands
# clear of the next, by this ratio of their variances, takes fewer rows.
_ROWS_PER_AXIS, _ROWS_PER_CLEAR_AXIS, _CLEAR = 10, 3, 4.0
# Rows beyond this p-value take no part in the axes or the laws. It is small, as every clean row
# that is left out makes the next one look farther.
TRIMMED = 1e-5
_DEVIATIONS_PER_MAD = 1.4826
# Cells are far together beyond a gap of so many extents, and in up to this share of a column.
_GAP, _MOST_TOGETHER = 1.25, 0.2
# Fewer rows have such gaps by chance, and need one that is as many times wider.
_FEW_ROWS = 24


class Parts(NamedTuple):
    """For each row: T², Q, and the share of Q's dimensions that its observed cells have."""

    along: Floats
    off: Floats
    seen: Floats


@dataclass(frozen=True, eq=False)
class Subspace:
    """A mean and a few axes, with the variance that they leave in each column."""

    mean: Floats
    covariance: LowRank

    @classmethod
    def of(
        cls, values: Floats, weights: Floats, precision: Floats, like: "Subspace | None" = None
    ) -> "Subspace":
        """From complete rows. A fit `like` this one gives the rank, and the columns' scales.

        Columns are scaled first by their deviations, and then by what the axes leave of those.
        Otherwise the noise of an empty baseline would blur the axes of the peaks.
        """
        shares = weights / weights.sum()
        mean = values[0] + shares @ (values - values[0])
        centred = (values - mean) * np.sqrt(shares)[:, None]
        variances = np.einsum("ij,ij->j", centred, centred)
        rounding = precision * (np.abs(mean) + np.sqrt(variances))
        varying = variances > rounding**2
        least = np.maximum(THINNEST * variances, rounding**2)
        remainder = like.covariance.remainder if like else variances
        for _ in range(1 if like else _SCALINGS):
            scale = np.sqrt(np.where(remainder > 0, remainder, variances))
            scores = _scores(centred[:, varying] / scale[varying], like.rank if like else None)
            loadings = centred.T @ scores * varying[:, None]
            explained = np.einsum("jk,jk->j", loadings, loadings)
            remainder = np.maximum(variances - explained, least) * varying
        return cls(mean, LowRank(remainder, loadings, rounding))

    @property
    def rank(self) -> int:
        return int(self.covariance.loadings.shape[1])

    def deviations(self, values: Floats) -> Floats:
        """From the mean, with what the axes expect in each missing cell."""
        deviations = values - self.mean
        if (incomplete := np.isnan(deviations).any(axis=1)).any():
            deviations[incomplete] = self.covariance.observed(deviations[incomplete]).filled
        return deviations

    def filled(self, values: Floats) -> Floats:
        return np.where(np.isnan(values), self.mean + self.deviations(values), values)

    def parts(self, values: Floats) -> Parts:
        along, off = self.covariance.split(self.deviations(values))
        lacking = np.isnan(values)[:, self.covariance.kept].sum(axis=1)
        seen = 1 - lacking / max(self.covariance.rank - self.rank, 1)
        return Parts(along, off, np.where(seen > 0, seen, np.nan))

    def shift(self, values: Floats) -> float:
        """What to add to Q, in units of its mean, for its logarithm to be nearly Gaussian.

        Q is a weighted sum of squares, whose skew follows from the first three moments of the
        weights (Jackson and Mudholkar, 1979). The rows' residuals give those without bias.
        """
        residuals = self.covariance.scores_and_residuals(values - self.mean)[1]
        products, f = residuals @ residuals.T, len(values) - 1 - self.rank
        if not (trace := np.trace(products)):
            return 0.0
        products /= trace
        squares, cubes = np.vdot(products, products), np.vdot(products @ products, products)
        second = (squares - 1 / f) * f**2 / ((f - 1) * (f + 2))
        third = (f**2 * cubes - 3 * f * squares + 2) * f**2 / ((f**2 - 4) * (f - 1) * (f + 4))
        second = max(second, 1 / residuals.shape[1])
        return float(1.5 * second**2 / max(third, second**2) - 1)


def _scores(scaled: Floats, rank: int | None) -> Floats:
    """The rows' orthonormal scores on the leading axes, from the rows' own products."""
    (count, width), variances = scaled.shape, np.einsum("ij,ij->j", scaled, scaled)
    most = min(MOST_AXES, count // _ROWS_PER_CLEAR_AXIS, width // 2)

    def wanted(lengths: Floats, scores: Floats) -> int:
        if rank is not None:
            return min(rank, width // 2)
        axes = scaled.T @ scores[:, :most] / np.sqrt(np.maximum(lengths[:most], THINNEST))
        kept = best_rank(lengths[:most], axes, variances, count - 1, THINNEST)
        while kept > max(count // _ROWS_PER_AXIS, 1) and lengths[kept - 1] < _CLEAR * lengths[kept]:
            kept -= 1
        return kept

    return leading_eigenpairs(lambda matrix: scaled @ (scaled.T @ matrix), count, wanted)[1]


def outlyingness(values: Floats, weights: Floats, precision: Floats) -> Floats:
    """How far each row stands out in any other row's direction (after Stahel and Donoho).

    A group of outliers makes an axis of its own, so directions are sought in the whitened scores.
    """
    profile = Profile.of(values, precision)
    tamed = values.clip(*profile.quantiles[[0, -1]])
    plain = Subspace.of(tamed, weights, precision)
    scores = plain.covariance.scores_and_residuals(tamed - plain.mean)[0]
    scores -= np.median(scores, axis=0)
    projections = scores @ np.vstack([scores, np.eye(plain.rank)]).T
    gaps = np.abs(projections - np.median(projections, axis=0))
    gaps /= np.maximum(np.median(gaps, axis=0), THINNEST)
    np.fill_diagonal(gaps, 0.0)
    # A few wild cells in one column would vouch for each other, so their rows stand out most.
    wildest = (np.abs(values - tamed) / profile.scale).max(axis=1)
    return np.asarray(gaps.max(axis=1) + np.where(wildest > 0, gaps.max() + wildest, 0.0))


def far_together(values: Floats) -> Mask:
    """The rows whose cells lie with a few others beyond a gap, where they would hide each other.

    They are at most a quarter of the rows: those with the widest gaps.
    """
    count, ordered, widest = len(values), np.sort(values, axis=0), np.zeros(len(values))
    most = max(int(_MOST_TOGETHER * count), 2)
    for cells, own in (values, ordered), (-values, -ordered[::-1]):
        first, middle = own[count // 20], own[count // 2]
        before, after = own[-most - 1 : -2], own[-most:-1]
        # Values beside a mass of ties, such as zeros, say nothing of the column's extent.
        varied = (first < middle) & (middle < before)
        gaps = np.where(varied, (after - before) / (before - first), 0)
        places = gaps.argmax(axis=0), np.arange(values.shape[1])
        widest = np.maximum(widest, ((cells >= after[places]) * gaps[places]).max(axis=1))
    return widest > max(_GAP, _GAP * _FEW_ROWS / count, np.quantile(widest, 0.75))


def score_law(along: Floats, weights: Floats, rank: int, count: float) -> NewRow:
    """Hotelling's law for a fit of `count` rows, scaled if these held-out T² ask for it.

    They are smaller than it says where an axis is mostly the fitted rows' own noise.
    """
    law = NewRow.of(count)
    if not rank:
        return law
    middle, far = law.radius(np.array([0.5, 1 - TRIMMED]), rank) ** 2
    inside = along <= far * max(np.median(along) / middle, 1.0)
    mean = max(np.average(along[inside], weights=weights[inside]), THINNEST)
    scale = mean * (law.freedom - rank - 1) / rank
    error = np.sqrt(2 * (law.freedom - 1) / (rank * max(law.freedom - rank - 3, 1) * count))
    return NewRow(law.freedom, scale) if abs(np.log(scale / law.scale)) > 3 * error else law


@saved_as("residual law", shift="float", centre="float", spread="float", count="float")
@dataclass(frozen=True)
class ResidualLaw:
    """The law of a held-out Q, where ln(Q + `shift`) is Gaussian.

    Its `centre` and `spread` come from `count` rows, so that a new row follows Student's law.
    """

    shift: float
    centre: float
    spread: float
    count: float

    @classmethod
    def of(cls, distances: Floats, weights: Floats, shift: float) -> tuple["ResidualLaw", Mask]:
        """From the rows that agree with the bulk, and which those are."""
        logs = _logs(distances, shift)
        gaps = logs - np.median(logs)
        inside = gaps <= 3 * _DEVIATIONS_PER_MAD * np.median(np.abs(gaps))
        while True:
            shares = weights[inside] / weights[inside].sum()
            centre, count = shares @ logs[inside], max(1 / (shares @ shares), 3.0)
            spread = np.sqrt(shares @ (logs[inside] - centre) ** 2 * count / (count - 1))
            law = cls(shift, float(centre), max(float(spread), 1e-9), float(count))
            wider = inside | (distances <= law.at(TRIMMED))
            if (wider == inside).all():
                return law, inside
            inside = wider

    def log_p_values(self, distances: Floats, trust: Floats, among: bool = False) -> Floats:
        """`trust` scales the steps of noisier rows. Rows `among` the fitted are first taken out."""
        steps = (_logs(distances, self.shift) - self.centre) / self.spread * trust
        count = self.count
        if among:
            room = np.maximum((count - 1) ** 2 - count * steps**2, 1e-9)
            squared, freedom = steps**2 * count * (count - 2) / room, count - 2
        else:
            squared, freedom = steps**2 * count / (count + 1), count - 1
        upper = NewRow(freedom, freedom).log_p_value(squared, 1.0) - np.log(2)
        return np.asarray(np.where(steps > 0, upper, np.log1p(-np.exp(upper))))

    def at(self, p_value: float) -> float:
        """The distance that a new row passes with this chance."""
        steps = -scipy.special.stdtrit(self.count - 1, p_value) * np.sqrt(1 + 1 / self.count)
        return float(np.exp(min(self.centre + self.spread * steps, 700)) - self.shift)


def _logs(distances: Floats, shift: float) -> Floats:
    return np.asarray(np.log(np.maximum(distances + shift, THINNEST)))
