"""Partitions worth a descent: fresh starts, and a partition with clusters split or merged."""

import numpy as np

from mahalo.methods.cluster.descent import TIE, Partition, assign, first_least
from mahalo.methods.cluster.points import Points
from mahalo.rows.arrays import Floats, Mask

_MEANS_STEPS = 3
_SEED_TRIES = 3
_MOST_AXES = 12
_CUT_ROWS = 1024
# The least part of a cluster on either side of an even cut.
_EVEN = 0.25


def start(points: Points, count: int, removing: bool, rng: np.random.Generator) -> Mask | None:
    """A few steps of k-means from greedy k-means++ centres."""
    values = points.values
    if points.family.unit_free:
        # No scaling of the columns suits all data, so each start has its own.
        values = values * np.exp(rng.normal(0, 0.3, points.width))
    lengths = np.einsum("ij,ij->i", values, values)
    nearest, odds = np.full(points.count, np.inf), points.shares
    seeds: list[int] = []
    for draws in rng.random((count, _SEED_TRIES)):
        totals = odds.cumsum()
        rows = np.minimum(totals.searchsorted(draws * totals[-1]), points.count - 1)
        distances = lengths[rows, None] - 2 * values[rows] @ values.T + lengths
        distances = np.minimum(np.maximum(distances, 0.0), nearest)
        best = first_least(distances @ points.shares) if seeds else 0
        nearest = distances[best]
        odds = nearest * points.shares
        seeds.append(rows[best])
    # On a grid, many rows would be exactly as far from two centres.
    centres = values[seeds] * (1 + rng.normal(0, 1e-7, (count, points.width)))
    for _ in range(_MEANS_STEPS):
        scores = centres @ values.T - (centres**2).sum(axis=1, keepdims=True) / 2
        weights = (scores == scores.max(axis=0)) * points.shares
        shares = weights.sum(axis=1, keepdims=True)
        np.divide(weights @ values, shares, out=centres, where=shares > 0)
    return assign(points, scores, removing)


class Moves:
    """The ways to split each cluster and to merge it with a neighbour, the cheapest first."""

    def __init__(self, points: Points, partition: Partition, rng: np.random.Generator) -> None:
        self.points, self.members, self.rng = points, partition.members, rng
        members = self.members
        clusters = points.describe(members)
        costs = clusters.costs

        self.splits = [
            (index, halves)
            for index, rows in enumerate(members)
            for halves in _cuts(points, rows, clusters.means[index], clusters.spreads[index], rng)
        ]
        self.pairs: list[tuple[int, int]] = []
        if len(members) > 1:
            closeness = (members * points.shares) @ points.scores(clusters).T
            np.fill_diagonal(closeness, -np.inf)
            nearest = enumerate(closeness.argmax(axis=1).tolist())
            self.pairs = sorted({(min(pair), max(pair)) for pair in nearest})
        parts = [halves for _, halves in self.splits]
        parts += [members[[first]] | members[second] for first, second in self.pairs]
        new = points.describe(np.concatenate(parts)).costs if parts else costs[:0]
        halves, merged = np.split(new, [2 * len(self.splits)])
        split = halves[::2] + halves[1::2] - costs[[index for index, _ in self.splits]]
        merged = merged - [costs[first] + costs[second] for first, second in self.pairs]
        # A split that does not pay yet is judged by its loss on each row of its smaller half.
        smaller = [(halves @ points.shares).min() for _, halves in self.splits]
        pays = split < -points.penalty
        promise = np.where(pays, split, (split + points.penalty) / smaller)
        self.splits = [self.splits[index] for index in _ranked(promise)]
        self.pairs = [self.pairs[index] for index in _ranked(merged)]
        self.paying_splits = np.count_nonzero(pays)
        self.paying_merges = np.count_nonzero(merged < points.penalty)
        self.shares = clusters.shares

    def resized(self, most: int) -> list[Mask]:
        """Partitions with more or fewer clusters: `most` of each, and all that pay at once."""
        trials = [self._with([index], halves) for index, halves in self.splits[:most]]
        for pair in self.pairs[: (most + 1) // 2]:
            trials += [self._with(pair, self._union(pair)), self._with([self._smaller(pair)])]
        changes = [([index], halves) for index, halves in self.splits[: self.paying_splits]]
        changes += [(list(pair), self._union(pair)) for pair in self.pairs[: self.paying_merges]]
        gone: list[int] = []
        parts = []
        for old, new in changes:
            if not set(old).intersection(gone):
                gone += old
                parts.append(new)
        return [*trials, self._with(gone, *parts)] if len(parts) > 1 else trials

    def exchanged(self, count: int) -> list[Mask]:
        """Partitions with as many clusters: one is split, and another makes way."""
        trials = []
        for turn in range(count if self.splits and self.pairs else 0):
            # The first is the most promising, and later ones stray ever further from it.
            split, merge = self.rng.integers(0, 1 + 2 * turn, 2)
            index, halves = self.splits[split % len(self.splits)]
            pair = self.pairs[merge % len(self.pairs)]
            if index in pair:
                trials.append(self._with(pair, halves))
            elif turn % 2:
                trials.append(self._with([index, pair[self.rng.integers(2)]], halves))
            else:
                trials.append(self._with([index, *pair], halves, self._union(pair)))
        return list({trial.tobytes(): trial for trial in trials}.values())

    def _union(self, pair: tuple[int, int]) -> Mask:
        return np.asarray(self.members[[pair[0]]] | self.members[pair[1]])

    def _smaller(self, pair: tuple[int, int]) -> int:
        return pair[first_least(self.shares[list(pair)])]

    def _with(self, gone: list[int] | tuple[int, int], *new: Mask) -> Mask:
        kept = [index for index in range(len(self.members)) if index not in gone]
        return np.concatenate([self.members[kept], *new])


def _ranked(changes: Floats) -> list[int]:
    return list(np.argsort(np.round(changes / TIE), kind="stable"))


def _cuts(
    points: Points, members: Mask, mean: Floats, spread: Floats, rng: np.random.Generator
) -> list[Mask]:
    """Halves of a cluster: at its clearest gaps, across a random long axis, and core from halo."""
    rows = np.flatnonzero(members)
    evidence = points.evidence[rows]
    if evidence.sum() < 2 * points.least or len(rows) < 2:
        return []
    deviations = np.sqrt(
        np.abs(spread.diagonal() if points.family.sums.outer else spread) + points.floor + 1e-300
    )
    scale = deviations if points.family.unit_free else np.full(points.width, deviations.max())
    centred = (points.values[rows] - mean) / scale
    shares = points.shares[rows]
    # Powers of the covariance turn random directions toward the long axes.
    axes = [rng.normal(size=(points.width, 2))]
    for _ in range(3):
        turned = centred.T @ (centred @ axes[-1] * shares[:, None])
        axes.append(turned / (np.abs(turned).max(axis=0) + 1e-300))
    directions = list(axes)
    if points.family.sums.outer:
        # Groups that lie side by side are apart along a short axis.
        short = np.linalg.eigh(spread / scale / scale[:, None])[1][:, :_MOST_AXES]
        directions.append(short * np.sign(axes[0][:, 0] @ short))
    lines = np.vstack([(centred @ np.hstack(directions)).T, centred.T])
    gaps = _clearest_gaps(points, lines, shares, evidence)
    across = lines[2] > rng.normal(0, 0.3) * np.sqrt(lines[2] ** 2 @ shares / shares.sum())
    radii = np.einsum("ij,ij->i", centred, centred)
    halo = radii > (1 + 1e-6) * (radii @ shares) / shares.sum()
    cuts = []
    for side in (*gaps, across, halo):
        if side.any() and not side.all():
            halves = np.zeros((2, points.count), bool)
            halves[0, rows], halves[1, rows] = side, ~side
            cuts.append(halves)
    return cuts


def _clearest_gaps(points: Points, lines: Floats, shares: Floats, evidence: Floats) -> list[Mask]:
    """The cheapest cut of any of these projections into two Gaussians, and the cheapest even one.

    Trimming a tail costs next to nothing, and would hide the dip between two close groups.
    """
    stride = -(-lines.shape[1] // _CUT_ROWS)
    order = np.argsort(lines[:, ::stride], axis=1) * stride
    ordered, weights = np.take_along_axis(lines, order, axis=1), shares[order]
    sums = np.cumsum([weights, weights * ordered, weights * ordered**2], axis=2)
    sums /= sums[0, :, -1:]
    whole = sums[2, :, -1:] - sums[1, :, -1:] ** 2 + 1e-300
    steps = np.diff(ordered, axis=1)
    apart = steps > 1e-6 * np.sqrt(np.abs(whole))
    # The smallest step keeps a run of tied values from looking like a perfect cluster.
    blur = np.where(apart, steps, np.sqrt(np.abs(whole))).min(axis=1, keepdims=True) ** 2 / 12
    costs = np.zeros(steps.shape)
    for share, first, second in (sums[:, :, :-1], sums[:, :, -1:] - sums[:, :, :-1]):
        share = np.maximum(share, 1e-30)
        variance = np.abs(second / share - (first / share) ** 2) + blur
        costs += share * np.log(variance / (np.abs(whole) + blur) / share**2 + 1e-300)
    sizes = np.cumsum(evidence[order], axis=1) * stride
    smaller = np.minimum(sizes, sizes[:, -1:] - sizes)[:, :-1]
    cuts = {
        divmod(
            first_least(np.where(apart & (smaller >= least), costs, 1e300).ravel()), steps.shape[1]
        )
        for least in (points.least, max(points.least, sizes[0, -1] * _EVEN))
    }
    return [lines[at[0]] > ordered[at] + steps[at] / 2 for at in sorted(cuts)]
