"""One exact test from many scores.

Each score's standardised difference t gives a Bayes factor, exp(0.425 t²) up to a constant. A
column's evidence is the weighted sum of its scores' factors, and the table's is the sum of all.
Their laws come from the same permutations (Westfall and Young, 1993), so the weights and the
factors' form need not be right for the p-value to be.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from mahalo.rows.arrays import AnyArray, Floats, Indices, Mask
from mahalo.tasks.difference.scores import Pooled, Scores, Singles

# Of the Bayes factor for a true t whose prior deviation is 2.4: a change that can just be seen.
_SHARPNESS = 0.85 / 2
_LARGEST_EXPONENT = 70
# The prior weights of changes to the whole table, beside those of a score in every column.
_JOINT_SHIFT, _DIFFUSE, _COPIES = 3.0, 0.5, 0.3
# So many permutations are expected beyond the critical value.
_BEYOND, _MOST_DRAWS = 25, 10_000
_SCORES_AT_ONCE = 512
# A mean of all rows counts for this much less than its t. By chance it then matters less than once
# in a million, so that it may join a test whose permutations hold only a sample.
_HANDICAP = 2.5


class Permutations:
    """The true grouping of some units, and then random ones.

    Each group is `compared` with the rest. Of two groups, only the smaller need be.
    """

    def __init__(self, groups: Indices, draws: int) -> None:
        sizes, self.groups, self.draws = np.bincount(groups), groups, draws
        self.compared = np.arange(len(sizes)) if len(sizes) > 2 else np.array([sizes.argmin()])
        self._sizes = sizes[self.compared].tolist()
        self.shares = sizes[self.compared] / len(groups)
        self.true = _contrast(groups[:, None] == self.compared, self.shares)

    def differences(self, scores: Singles, contrast: int) -> Singles:
        """The t of each score under each grouping."""
        t, first = np.empty((len(scores), self.draws + 1), np.float32), sum(self._sizes[:contrast])
        t[:, 0] = scores @ self.true[:, contrast]
        if self.draws:
            random = _random_contrast(len(self.groups), first, self._sizes[contrast], self.draws)
            np.matmul(scores, random, out=t[:, 1:])
        return t

    def squares(self, scores: Singles, contrast: int) -> Singles:
        """t², or for a skewed t the deviance of a Poisson count that is as skewed.

        Where the groups' sizes differ, rare values would otherwise drown all other scores.
        """
        t, share = self.differences(scores, contrast), float(self.shares[contrast])
        if abs(lean := 1 - 2 * share) < 0.2:
            return np.square(t, out=t)
        skewness = (scores * scores * scores).mean(axis=1, keepdims=True)
        skewness *= lean / (len(self.groups) * share * (1 - share)) ** 0.5
        excess = np.maximum(t * skewness, -0.999)
        excess[np.abs(excess) < 0.01] = 0.01
        return np.asarray(2 * ((1 + excess) * np.log1p(excess) - excess) * (t / excess) ** 2)


def _contrast(members: Mask, share: Floats | float) -> Singles:
    """Its product with a standardised score is that score's t."""
    scale = np.sqrt(len(members) * share * (1 - share))
    return np.where(members, np.float32((1 - share) / scale), np.float32(-share / scale))


@functools.lru_cache(2)
def _random_places(units: int, draws: int) -> AnyArray:
    places = np.tile(np.arange(units, dtype=np.int16), (draws, 1))
    return np.random.default_rng(0).permuted(places, axis=1).T


@functools.lru_cache(2)
def _random_contrast(units: int, first: int, size: int, draws: int) -> Singles:
    places = _random_places(units, draws)
    return _contrast((places >= first) & (places < first + size), size / units)


class ScoreEvidence:
    """What some scores say. `by_column`, and `squares`, the sum of all t², hold every grouping.

    `seen` is the true grouping's t², for each score and each group that is compared.
    """

    def __init__(
        self, scores: Scores, permutations: Permutations, width: int, means: Floats | None = None
    ) -> None:
        self.scores, count = scores, len(scores.values)
        self.by_column = np.zeros((width, permutations.draws + 1), np.float32)
        self.squares = np.zeros(permutations.draws + 1, np.float32)
        self.seen = np.zeros((count, len(permutations.compared)))
        if means is not None:
            values = scores.of_kind("value")
            plain = np.abs(means[scores.columns[values]][:, permutations.compared]) - _HANDICAP
            self.seen[values] = np.clip(plain, 0, len(permutations.groups) ** 0.5) ** 2
        for contrast in range(len(permutations.compared)):
            for first in range(0, count, _SCORES_AT_ONCE):
                some = slice(first, first + _SCORES_AT_ONCE)
                squares = permutations.squares(scores.values[some], contrast)
                self.squares += squares.sum(axis=0)
                seen = self.seen[some, contrast]
                squares[:, 0] = np.maximum(seen, squares[:, 0], out=seen)
                columns = scores.columns[some]
                present = np.flatnonzero(np.bincount(columns))
                weights = (present[:, None] == columns) * scores.weights[some].astype(np.float32)
                self.by_column[present] += weights @ _factors(squares)
        self.logs = self.logs_of(True)

    def logs_of(self, counted: Mask | bool) -> Floats:
        """The logarithm of each column's true evidence, from some of its scores."""
        factors = (np.exp(np.minimum(_SHARPNESS * self.seen, 690)) * counted).sum(axis=1)
        sums = np.bincount(self.scores.columns, factors * self.scores.weights, len(self.by_column))
        return np.asarray(np.log(sums + 1e-300))


def _factors(squares: Singles) -> Singles:
    """This overwrites the `squares`."""
    squares *= _SHARPNESS
    return np.exp(np.minimum(squares, _LARGEST_EXPONENT, out=squares), out=squares)


@dataclass(frozen=True)
class PermutationTest:
    """`critical` is the logarithm of the evidence that any column exceeds with chance alpha."""

    p_value: float
    critical: float
    own: ScoreEvidence
    related: ScoreEvidence
    permutations: Permutations
    changed_copies: Singles  # The score of rows' copies, or no score if they are as they were.

    @classmethod
    def of(cls, pooled: Pooled, alpha: float, means: Floats | None = None) -> "PermutationTest":
        """`means` holds a t for each column and group, where the pooled rows are a sample."""
        draws = min(math.ceil(_BEYOND / min(alpha, 0.05)), _MOST_DRAWS) - 1
        permutations, width, copies = (
            Permutations(pooled.groups, draws),
            pooled.width,
            pooled.copies(),
        )
        own = ScoreEvidence(pooled.own(), permutations, width, means)
        related = ScoreEvidence(pooled.given_others(np.arange(width)), permutations, width)
        white = _whitened(own.scores.values[own.scores.of_kind("rank", "level")])
        joint, of_copies = np.zeros((2, draws + 1), np.float32)
        for contrast in range(len(permutations.compared)):
            joint += np.square(permutations.differences(white, contrast)).sum(axis=0)
            of_copies += _factors(permutations.squares(copies, contrast)).sum(axis=0)
        by_column = np.vstack([own.by_column + related.by_column, width * _COPIES * of_copies])
        whole = _JOINT_SHIFT * _large(joint) + _DIFFUSE * _large(own.squares + related.squares)
        total = by_column.sum(axis=0) + width * whole
        # Equal sums, which ties among the rows make common, may differ by rounding.
        p_value = float(np.count_nonzero(total >= total[0] * (1 - 1e-4)) / len(total))
        if p_value * len(total) < 1.5:
            logs = _log_bounds((own, related), float(joint[0]), len(white), permutations)
            if means is not None:
                logs.append(special.log_ndtr(-np.abs(means).max()) + math.log(2 * means.size))
            p_value = min(p_value, max(4 * math.exp(min(logs)), float(np.finfo(float).tiny)))
        largest = np.sort(by_column.max(axis=0))[-max(int(alpha * len(total)), 1) - 1]
        critical = largest * (1 + 1e-4) + 1e-30 if p_value <= alpha else np.inf
        copies = copies[: int(by_column[-1, 0] > critical)]
        return cls(p_value, math.log(critical), own, related, permutations, copies)


def _whitened(scores: Singles) -> Singles:
    """Scores whose t² add up to Hotelling's statistic, and whose covariance is at most I."""
    (count, units), rows = scores.shape, scores.astype(float)
    variances, axes = np.linalg.eigh((rows @ rows.T if count <= units else rows.T @ rows) / units)
    axes /= np.sqrt(variances + 0.02 + count / units)
    white = axes.T @ rows if count <= units else (axes * np.sqrt(units * np.abs(variances))).T
    return np.asarray(white, np.float32)


def _large(sums: Singles) -> Singles:
    """The Bayes factor of a sum of squares, whose cube root is nearly normal."""
    roots = np.cbrt(sums)
    middle, high = np.sort(roots)[[len(roots) // 2, len(roots) * 84 // 100]]
    if high - middle <= 1e-3 * high:
        return np.zeros_like(sums)
    return _factors(np.maximum((roots - middle) / (high - middle), 0) ** 2)


def _log_bounds(
    evidences: tuple[ScoreEvidence, ...], joint: float, rank: int, permutations: Permutations
) -> list[float]:
    """P-values beyond the permutations' reach: Chernoff's bounds on the largest t of each set of
    scores, and on Hotelling's sum.

    A random grouping is a coin for each unit, given the number of heads. So a bound for coins,
    divided by the chance of that number, is a true one.
    """
    units, logs = len(permutations.groups), [0.0]
    for contrast, share in enumerate(permutations.shares.tolist()):
        heads = round(share * units)
        chance = -math.log(units + 1) - special.betaln(heads + 1, units - heads + 1)
        chance += heads * math.log(share) + (units - heads) * math.log1p(-share)
        for evidence in (each for each in evidences if len(each.seen)):
            score = evidence.scores.values[evidence.seen[:, contrast].argmax()].astype(float)
            total = score[permutations.groups == permutations.compared[contrast]].sum()
            tilts = total / (units * share * (1 - share)) * np.array([0.1, 0.3, 0.6, 1, 1.5, 4])
            tilted = np.logaddexp(math.log1p(-share), math.log(share) + np.outer(tilts, score))
            log = (tilted.sum(axis=1) - tilts * total).min() - chance
            logs.append(log + math.log(2 * evidence.seen.size))
        if len(permutations.shares) == 1:
            # Kearns and Saul's sub-Gaussian variance of a coin.
            variance = 0.25 if share > 0.49 else (1 - 2 * share) / (2 * math.log(1 / share - 1))
            if (size := joint * share * (1 - share) / variance) > rank > 0:
                logs.append(rank / 2 * (math.log(size / rank) + 1) - size / 2 - chance)
    return logs
