"""Choose each column's warp by the joint cost of encoding the rows.

The cost is ½ ln det of the warped rows' covariance, less their mean log-Jacobian. With a column
scaled to v in [0, 1], its warp is ln(1 + (eᵇ - 1) v) / b. The *bend* b is the logarithm of the
ratio of its slopes at the two ends: 0 is straight, and a positive bend pulls in high values.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mahalo.covariance import Covariance
from mahalo.errors import DataError
from mahalo.model.warps import Warps
from mahalo.moments.moments import Moments
from mahalo.rows import Rows, as_rows, threads
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.labels import group_rows
from mahalo.rows.sampling import Sample
from mahalo.rows.types import Data, PerRow
from mahalo.sketch.support import shared_support

_SAMPLE_ROWS, _SAMPLE_CELLS, _ROWS_PER_COLUMN = (2000, 10_000), 1 << 16, 4
# A column with fewer values is a scale of categories, whose spacing the data cannot judge.
_FEWEST_VALUES = 10
# A value is wild beyond this many times the step from the median to the 5% or 95% point, both as
# it is and on the logarithmic scale that makes those steps equal. That is 5.8 Gaussian deviations.
_WILD = 3.5
# The logarithm of the ratio of those steps has this standard error, over √n.
_SKEW_ERROR = 2.5
_TRIED = np.array([0.3, 0.7, 1.3, 2, 3, 4, 5.5, 7.5, 10, 14])
_MOST_BEND = 25.0
# The formula is 0 / 0 for a straight column, so this bend stands in for none.
_FLAT = 1e-7
# Keeps a relation that the warps could make exact, such as x beside log x, from paying endlessly.
_RIDGE = 1e-6
_MOST_ROUNDS, _MOST_STEPS, _QUICK_STEPS = 3, 60, 5
_STEP_BUDGET = 4e9  # In multiply-adds, for all the steps of one descent.
# The logarithm goes on for this part of the rows' warped range, beyond either end of it.
_MARGIN = 0.5
# The pole stays so many rounding steps clear of that.
_CLEAR_STEPS = 4
# A bend under this changes no slope by over a hundredth, and is dropped.
_LEAST_BEND = 0.01


class Choice(NamedTuple):
    """The warps that pay, if any, and what they save in nats per row."""

    warps: Warps | None
    saving: float


def rows_to_warp(data: Data | Moments, weights: PerRow | None, groups: PerRow | None) -> Rows:
    if isinstance(data, Moments):
        raise DataError("Warps need the rows themselves, not their Moments.")
    return as_rows(data, weights=weights, labels=groups).repeatable()


def choose_warps(rows: Rows, joint: bool = True, quick: bool = False) -> Choice:
    """From a sample of the rows, for a covariance with correlations (`joint`) or without.

    Where the rows have labels, the covariance is that within their groups. A `quick` choice takes
    one start and a few steps, for a caller that will test it.
    """
    size = np.clip(_SAMPLE_CELLS // rows.width, *_SAMPLE_ROWS)
    sample = Sample.of(rows, max(int(size), _ROWS_PER_COLUMN * rows.width))
    weights = np.ones(len(sample.values)) if sample.weights is None else sample.weights
    groups = np.zeros(len(weights), np.intp)
    if sample.labels is not None:
        for code, (label, members) in enumerate(group_rows(sample.labels)):
            groups[members] = -1 if label is None else code
    counted = (weights > 0) & (groups >= 0)
    cells, weights, groups = sample.values[counted].T.copy(), weights[counted], groups[counted]
    if not len(weights):
        return Choice(None, 0.0)
    # Weights count rows as they do in a fit, but a sample is no more evidence than its own rows.
    weights = weights * max(weights.sum() / (weights @ weights), 1.0)
    if sample.total > len(sample.values):
        weights = weights / weights.mean()
    extremes = np.array([np.fmin.reduce(cells, axis=1), np.fmax.reduce(cells, axis=1)])
    free = np.array([_blank_wild_values(column) for column in cells])
    if not free.any():
        return Choice(None, 0.0)
    observed = ~np.isnan(cells)
    complete = np.asarray(observed.all(axis=0))
    if joint and complete.sum() >= max(len(weights) / 4, 2 * len(cells) + 2):
        with threads.algebra(len(cells), with_rows=True):
            support = shared_support(cells.T[complete], sample.precision)
        free &= unrelated(support)
        parts = [(support.kept, complete)]
    else:
        parts = [(np.array([column]), observed[column]) for column in np.flatnonzero(free)]
    poles, saving = np.full(len(cells), np.nan), 0.0
    with threads.single_threaded_blas(), np.errstate(all="ignore"):
        for columns, seen in parts:
            if free[columns].any():
                cost = _Cost.of(cells[columns], seen, weights[seen], groups[seen], free[columns])
                price = math.log(cost.count * free.sum() ** 2) / cost.count / 2
                bends = _quick_bends(cost, price) if quick else _cheapest_bends(cost, price)
                poles[columns], saving = cost.poles(bends), saving + cost(0 * bends) - cost(bends)
    return Choice(_with_poles(poles, cells, extremes), saving)


def unrelated(covariance: Covariance) -> Mask:
    """Which columns are in no exact relation, which any warp would break."""
    if covariance.support and covariance.support.relations is not None:
        return np.asarray(~covariance.support.involved.any(axis=0))
    return np.ones(len(covariance.variances), bool)


def _blank_wild_values(column: Floats) -> bool:
    """Make a column's wild values NaN. Return whether it has enough values to be warped."""
    levels = np.unique(column[~np.isnan(column)])
    if len(levels) < _FEWEST_VALUES:
        return False
    trimmed = max(len(levels) // 20, 2)
    middle = float(np.median(levels))
    down, up = middle - levels[trimmed], levels[-1 - trimmed] - middle
    # On a logarithmic scale, each further step along the long side is this many times longer.
    # That is taken less two standard errors, or chance skew would excuse a wild value.
    growth = max(up / down, down / up) * math.exp(-2 * _SKEW_ERROR / math.sqrt(len(levels)))
    far = min((growth**_WILD - 1) / (growth - 1), 1e30) if growth > 1 + 1e-6 else _WILD
    below, above = (_WILD, far) if up > down else (far, _WILD)
    column[(column < middle - below * down) | (column > middle + above * up)] = np.nan
    return True


def _with_poles(poles: Floats, cells: Floats, extremes: Floats) -> Warps | None:
    if not len(columns := np.flatnonzero(~np.isnan(poles))):
        return None
    ordered, last = np.sort(cells[columns]), (~np.isnan(cells[columns])).sum(axis=1) - 1
    places = [0 * last, last // 2, (last + 1) // 2, last]
    least, below, above, most = ordered[np.arange(len(columns)), places]
    pole, centre = poles[columns], (below + above) / 2
    # On the long side, the logarithm also covers the wild values.
    near = np.where(pole < centre, least, most)
    far = np.where(pole < centre, extremes[1, columns], extremes[0, columns])
    # Values may crowd up to a ceiling in their last digits, where no end may round onto the pole.
    side, clearance = np.sign(far - near), _CLEAR_STEPS * np.spacing(np.abs(near))
    pole = near - side * np.maximum(np.abs(near - pole), clearance)
    margin = ((far - pole) / (near - pole)) ** _MARGIN
    inner = side * np.maximum(np.abs(near - pole) / margin, clearance)
    ends = np.sort([pole + inner, pole + (far - pole) * margin], axis=0)
    return Warps(columns, pole, ends[0], ends[1], centre - pole, centre)


@dataclass(frozen=True)
class _Cost:
    """The cost of complete rows as a function of the bends. Arrays have a row for each column.

    `rising` is v and `falling` is 1 - v, each to its own precision. `limits` bounds the bends.
    The rows are sorted into groups of these `sizes`.
    """

    rising: Floats
    falling: Floats
    ends: Floats
    limits: Floats
    shares: Floats
    sizes: Indices
    count: float

    @classmethod
    def of(cls, cells: Floats, rows: Mask, weights: Floats, groups: Indices, free: Mask) -> "_Cost":
        """The cost of some `rows`. The poles keep clear of the other rows' cells too."""
        low, high = np.nanmin(cells, axis=1)[:, None], np.nanmax(cells, axis=1)[:, None]
        rising, falling = (cells - low) / (high - low), (high - cells) / (high - low)
        # The pole stays as far from the last value as that is from the next. Nearer, it would
        # make a spike of that value, whose density has no bound.
        gaps = [np.where(side > 0, side, 1).min(axis=1) for side in (falling, rising)]
        limits = np.minimum(np.log1p(1 / np.array(gaps)), _MOST_BEND) * [[-1], [1]] * free
        count, sizes = float(weights.sum()), np.bincount(groups)
        order = groups.argsort(kind="stable")
        rising, falling = (side.take(rows.nonzero()[0][order], 1) for side in (rising, falling))
        ends, shares = np.hstack([low, high]).T, weights[order] / count
        return cls(rising, falling, ends, limits, shares, sizes[sizes > 0], count)

    def __call__(self, bends: Floats) -> float:
        logs, jacobians, _ = self._warped(bends)
        return self._inverse(self._centred(logs))[1] / 2 - float(jacobians.sum())

    def with_gradient(self, bends: Floats) -> tuple[float, Floats]:
        logs, jacobians, steps = self._warped(bends)
        # The gradients in |b|, of the warped cells and of the log-Jacobian's constant.
        rises = -1 / np.expm1(-np.maximum(np.abs(bends), _FLAT))
        ratios = steps / (steps + 1) * rises[:, None]
        centred = self._centred(logs)
        precision, log_det = self._inverse(centred)
        # The ridge is a share of each variance, so it moves with the column too.
        pulls = (precision + _RIDGE * np.diag(precision.diagonal())) @ centred + 1
        slopes = (pulls * ratios) @ self.shares - rises
        return log_det / 2 - float(jacobians.sum()), slopes * np.where(bends < 0, -1, 1)

    def single_moves(self, bends: Floats, joint: bool) -> tuple[Floats, Floats]:
        """Each column's best bend if the others stay, and what that saves over being straight."""
        others = self._centred(self._warped(bends)[0])
        precision = self._inverse(others)[0]
        tried = np.vstack([0 * bends, bends, np.outer(np.append(_TRIED, -_TRIED), 1 + 0 * bends)])
        tried = np.clip(tried, *self.limits)
        costs = np.empty(tried.shape)
        for cost, trial in zip(costs, tried, strict=True):
            logs, jacobians, _ = self._warped(trial)
            weighted = (centred := self._centred(logs)) * self.shares
            residual = np.einsum("ij,ij->i", weighted, centred)
            if joint:
                # What the other columns leave unexplained: regress on all, and put its own back.
                links, floor = weighted @ others.T, _RIDGE * residual
                slopes = links @ precision
                residual += slopes.diagonal() ** 2 / precision.diagonal()
                residual = np.maximum(residual - np.einsum("ij,ij->i", slopes, links), 0) + floor
            cost[...] = np.log(residual) / 2 - jacobians
        best = np.nan_to_num(costs, nan=np.inf).round(10).argmin(axis=0), np.arange(len(bends))
        return tried[best], costs[0] - costs[best]

    def poles(self, bends: Floats) -> Floats:
        """NaN for a straight column."""
        (low, high), gaps = self.ends, np.diff(self.ends, axis=0)[0] / np.expm1(np.abs(bends))
        return np.where(bends == 0, np.nan, np.where(bends > 0, low - gaps, high + gaps))

    def _warped(self, bends: Floats) -> tuple[Floats, Floats, Floats]:
        """The warped cells up to scale and sign, their mean log-Jacobian, and (eᵇ - 1) v."""
        factors, down = np.expm1(np.maximum(np.abs(bends), _FLAT)), bends < 0
        steps = self.rising * factors[:, None]
        steps[down] = self.falling[down] * factors[down, None]
        logs = np.log1p(steps)
        return logs, np.log(factors) - logs @ self.shares, steps

    def _centred(self, cells: Floats) -> Floats:
        """The cells are used up."""
        if len(self.sizes) == 1:
            cells -= (cells @ self.shares)[:, None]
        else:
            firsts = self.sizes.cumsum() - self.sizes
            sums = np.add.reduceat(cells * self.shares, firsts, axis=1)
            cells -= (sums / np.add.reduceat(self.shares, firsts)).repeat(self.sizes, axis=1)
        return cells

    def _inverse(self, centred: Floats) -> tuple[Floats, float]:
        """The inverse and log-determinant of the covariance."""
        matrix = (centred * self.shares) @ centred.T
        scale = np.sqrt(np.maximum(matrix.diagonal(), 1e-60))
        correlation = matrix / scale / scale[:, None] + _RIDGE * np.eye(len(scale))
        log_det = np.linalg.slogdet(correlation)[1] + 2 * np.log(scale).sum()
        return np.linalg.inv(correlation) / scale / scale[:, None], float(log_det)


def _cheapest_bends(cost: _Cost, price: float) -> Floats:
    """The bends of least cost, where each that is not 0 has a `price`.

    Columns that are related only once both are warped stay straight if moved one at a time, so
    the search also starts from each column's own best warp.
    """

    def priced(bends: Floats) -> float:
        return cost(bends) + price * np.count_nonzero(bends)

    straight: Floats = np.zeros(len(cost.rising))
    found = [straight]
    for joint in (False, True)[: len(straight)]:
        bends, least = straight, math.inf
        for turn in range(_MOST_ROUNDS):
            proposed, savings = cost.single_moves(bends, joint or turn > 0)
            proposed = proposed * (savings > price)
            if any(np.array_equal(np.sign(proposed), np.sign(each)) for each in found):
                break
            found.append(bends := _descended(cost, proposed))
            if (total := priced(bends)) >= least:
                break
            least = total
    return min(found, key=priced)


def _quick_bends(cost: _Cost, price: float) -> Floats:
    bends: Floats = np.zeros(len(cost.rising))
    for joint in (False, True):
        proposed, savings = cost.single_moves(bends, joint)
        if (bends := proposed * (savings > price)).any():
            bends = _descended(cost, bends, _QUICK_STEPS)
    return bends * (cost(0 * bends) - cost(bends) > price * np.count_nonzero(bends))


def _descended(cost: _Cost, bends: Floats, most: int = _MOST_STEPS) -> Floats:
    """Move all the bends that are not 0 together, to the nearest minimum."""
    from scipy.optimize import minimize

    limits = cost.limits * [bends < 0, bends > 0]
    steps = int(np.clip(_STEP_BUDGET / (2 * cost.rising.size * len(bends)), 1, most))
    options = {"maxiter": steps, "ftol": 1e-9, "gtol": 1e-6}
    found = minimize(
        cost.with_gradient, bends, jac=True, method="L-BFGS-B", bounds=limits.T, options=options
    )
    return np.where(np.abs(found.x) > _LEAST_BEND, found.x, 0.0)
