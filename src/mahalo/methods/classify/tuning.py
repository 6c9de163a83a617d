"""Choose the shrinkage by leaving out one row at a time.

Leaving a row out changes every class's covariance by a matrix of rank one (Friedman, 1989). So
one eigendecomposition scores all rows at every amount of shrinkage toward the diagonal.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from mahalo.methods.classify.classes import Classes
from mahalo.rows import threads
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.labels import group_rows
from mahalo.rows.sampling import Sample

_TOWARD_POOLED = np.array([0, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
_TOWARD_DIAGONAL = np.array([0, 0.001, 0.01, 0.03, 0.1, 0.2, 0.35, 0.6, 1])
# The least amounts that are not 0.
LEAST_SHRINKAGE = (float(_TOWARD_POOLED[1]), float(_TOWARD_DIAGONAL[1]))
# Beyond this many classes × columns³, fewer amounts are tried, and beyond this many classes,
# only some of them.
_FINE_GRID_BUDGET = 3e7
_MOST_CLASSES = 24
# Brier scores this close are equal, and the likelihood decides.
_EQUAL = 5e-4
_FLAT = 1e-9


@dataclass(frozen=True)
class _Trial:
    """Sampled rows as steps from their own class's mean, in units of the pooled deviations."""

    classes: Classes
    steps: Floats
    own: Indices
    scale: Floats
    toward_pooled: Floats
    toward_diagonal: Floats

    def costs(self, index: int) -> Floats:
        """-2 ln density of each row, when left out, in one class: shape (pooled, diagonal, row).

        NaN throughout where the class's covariance would be flat.
        """
        classes, scale = self.classes, self.scale
        counts, mine = classes.counts[self.own], self.own == index
        shares = classes.pooled_shares(self.toward_pooled)[:, index, None]
        # A row is this much farther from the mean of the other rows of its class.
        stretch = counts / (counts - 1)
        # What the row added to the class's covariance, in units of its step's outer product.
        added = stretch * ((1 - shares) * mine / counts + shares / classes.counts.sum())
        apart = (classes.means - classes.means[index])[:, classes.whole.kept] / scale
        offsets = self.steps * np.where(mine, stretch, 1.0)[:, None] + apart[self.own]
        blends = shares.reshape(-1, *[1] * classes.pooled.ndim)
        spreads = (1 - blends) * classes.spreads[index] + blends * classes.pooled
        with np.errstate(all="ignore"):
            if classes.family.sums.outer:
                return self._full(spreads, offsets, added)
            return np.array(
                [self._by_column(s, offsets, a) for s, a in zip(spreads, added, strict=True)]
            )

    def _full(self, spreads: Floats, offsets: Floats, added: Floats) -> Floats:
        values, vectors = np.linalg.eigh(spreads / self.scale / self.scale[:, None])
        rest = 1 - self.toward_diagonal[:, None]
        values = rest * values[:, None] + self.toward_diagonal[:, None]
        inverse: Floats = 1 / np.where(values[..., :1] > _FLAT, values, np.nan)
        log_dets = -np.log(inverse).sum(axis=2, keepdims=True)
        vectors, inverse, offsets, rest, added, log_dets = (
            part.astype(self.steps.dtype)
            for part in (vectors.mT, inverse, offsets.T, rest, added[:, None], log_dets)
        )
        steps, offsets, removed = vectors @ self.steps.T, vectors @ offsets, rest * added
        left, costs = inverse @ (steps * steps), inverse @ (steps * offsets)
        left *= removed
        np.maximum(np.subtract(1, left, out=left), _FLAT, out=left)
        removed *= costs
        removed /= left
        costs *= removed
        costs += np.matmul(inverse, offsets * offsets, out=removed)
        costs += np.log(left, out=left)
        costs += log_dets
        return np.asarray(costs)

    def _by_column(self, spread: Floats, offsets: Floats, added: Floats) -> Floats:
        units = self.scale**2
        without = spread - added[:, None] * np.nan_to_num(self.steps) ** 2 * units
        scores = []
        for amount in self.toward_diagonal:
            whole, variances = (
                self.classes.family.constrained((1 - amount) * part + amount * units) / units
                for part in (spread, without)
            )
            variances = np.maximum(variances, _FLAT)
            total = np.nansum(offsets**2 / variances + np.log(variances), axis=1)
            scores.append(total if whole.min() > _FLAT else total * np.nan)
        return np.array(scores)


def choose_shrinkage(
    classes: Classes, sample: Sample, shares: Floats, pooled: bool
) -> tuple[float, float]:
    """The amounts, toward the pooled and the diagonal covariance, that predict labels best."""
    kept, scale = classes.whole.kept, np.sqrt(classes.target)
    chosen = np.unique(np.linspace(0, len(shares) - 1, _MOST_CLASSES).round().astype(int))
    rows, own, weights = _usable_rows(classes, sample, chosen, shares)
    if not len(rows):
        return 1.0, 1.0
    toward_pooled, toward_diagonal = _TOWARD_POOLED, _TOWARD_DIAGONAL
    if not classes.family.sums.outer or len(kept) == 1:
        toward_diagonal = _TOWARD_DIAGONAL[:2]
    elif len(chosen) * len(kept) ** 3 > _FINE_GRID_BUDGET:
        toward_pooled = _TOWARD_POOLED[[1, 4, -1]]
    toward_pooled = toward_pooled[-1:] if pooled else toward_pooled

    steps = (sample.values[rows] - classes.means[own])[:, kept] / scale
    if classes.family.sums.outer:
        # A choice needs few digits, and this is most of a small fit's time.
        steps = steps.astype(np.float32)
    trial = _Trial(classes, steps, own, scale, toward_pooled, toward_diagonal)
    costs = threads.run(trial.costs, list(chosen), steps.size > 1 << 12)
    sizes = np.bincount(own, minlength=len(shares))[chosen]
    brier, likelihood = _judge(costs, np.cumsum([0, *sizes]), shares[chosen], weights)
    # A class that was not tried may be flat too.
    if len(chosen) < len(shares):
        brier[toward_pooled < 1, 0] = np.inf
    best = np.where(brier <= brier.min() + _EQUAL, likelihood, -np.inf).argmax()
    first, second = np.unravel_index(best, brier.shape)
    return float(toward_pooled[first]), float(toward_diagonal[second])


def _usable_rows(
    classes: Classes, sample: Sample, chosen: Indices, shares: Floats
) -> tuple[Indices, Indices, Floats]:
    """The rows that can be left out, by class; their classes; weights that restore the shares."""
    assert sample.labels is not None
    given = np.ones(len(sample.values)) if sample.weights is None else sample.weights
    missing = np.isnan(sample.values)
    usable = (given > 0) & ~(missing.any if classes.family.sums.outer else missing.all)(axis=1)
    members = dict(group_rows(sample.labels))
    own, weights = np.full(len(given), -1), np.zeros(len(given))
    for index in chosen[classes.counts[chosen] >= 2]:
        rows = members.get(classes.labels[index], np.empty(0, int))
        rows = rows[usable[rows]]
        own[rows], weights[rows] = index, shares[index] * given[rows] / given[rows].sum()
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(own[rows], kind="stable")]
    return rows, own[rows], weights[rows] / weights.sum()


def _judge(
    costs: list[Floats], starts: Indices, shares: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Each candidate's Brier score, which no single row can ruin, and its log-likelihood.

    Each class's own rows begin at its entry in `starts`. The `costs` are used up.
    """
    spans = list(itertools.starmap(slice, itertools.pairwise(starts)))
    likelihood = -sum(part[..., own] @ weights[own] for part, own in zip(costs, spans, strict=True))
    with np.errstate(all="ignore"):
        for part, share in zip(costs, shares, strict=True):
            part *= -0.5
            part += float(np.log(share))
        best = functools.reduce(np.maximum, costs)
        total, misses = np.zeros_like(best), np.zeros_like(best)
        for part in costs:
            part -= best
            total += np.exp(np.maximum(part, -30.0, out=part), out=part)
        for part, own in zip(costs, spans, strict=True):
            part[..., own] -= total[..., own]
            misses += np.square(part, out=part)
        misses /= np.square(total, out=total)
    return np.nan_to_num(misses @ weights, nan=np.inf), np.asarray(likelihood)
