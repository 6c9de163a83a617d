"""Lower the cost of trial partitions by moving rows: all at once (Lloyd), or singly (Hartigan)."""

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from mahalo.methods.cluster.points import Clusters, Points
from mahalo.rows.arrays import Floats, Indices, Mask

# Costs closer than this are equal, so that rounding, and with it units, decide nothing.
TIE = 1e-9
_MOST_STEPS = 200
# A trial is given up once this many more steps like its last would not make it the best.
_HOPE = 12
_BATCH_CELLS = 1 << 21
_BORDER_ROWS = 24


@dataclass
class Partition:
    """`members` has a mask for each cluster. `history` has the costs since the last removal."""

    members: Mask
    history: list[float] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return self.history[-1] if self.history else np.inf

    def __len__(self) -> int:
        return len(self.members)


def descend(
    points: Points, trials: list[Mask], removing: bool, rival: float | None = None
) -> list[Partition]:
    """Take Lloyd's steps from each trial. Its first masks need not cover the rows.

    With a `rival`, which is a cost with penalties, trials that lag behind it or each other stop.
    """
    results: list[Partition] = []
    room = points.count + 4 * points.width ** (1 + points.family.sums.outer)
    cells = np.cumsum([len(trial) for trial in trials]) * room // _BATCH_CELLS
    for _, batch in itertools.groupby(zip(cells, trials, strict=True), lambda pair: pair[0]):
        results += _descend(points, [trial for _, trial in batch], removing, rival)
        if rival is not None:
            rival = min(rival, *(each.cost + points.penalty * len(each) for each in results))
    return [partition for partition in results if partition.history]


def _descend(
    points: Points, trials: list[Mask], removing: bool, rival: float | None
) -> list[Partition]:
    results = [Partition(trial) for trial in trials]
    moving = [(partition, partition.members) for partition in results]
    for step in range(_MOST_STEPS):
        if not moving:
            break
        stacked = np.concatenate([members for _, members in moving])
        clusters = points.describe(stacked)
        scores = points.scores(clusters)
        # An exact tie goes to the earlier cluster.
        scores -= TIE * np.arange(len(scores))[:, None]
        costs, end, following = clusters.costs.tolist(), 0, []
        for partition, members in moving:
            start, end = end, end + len(members)
            if step or _is_partition(points, members):
                cost = sum(costs[start:end])
                if len(members) < len(partition):
                    partition.history = []
                if (gain := partition.cost - cost) <= TIE:
                    continue
                partition.members = members
                partition.history.append(cost)
                if rival is not None:
                    penalised = cost + points.penalty * len(members)
                    rival = min(rival, penalised)
                    if penalised - _HOPE * gain > rival:
                        continue
            moved = assign(points, scores[start:end], removing)
            if moved is not None and not (partition.history and np.array_equal(moved, members)):
                following.append((partition, moved))
        moving = following
    return results


def _is_partition(points: Points, members: Mask) -> bool:
    covered = np.count_nonzero(members) == points.count
    return bool(
        covered and (len(members) == 1 or (members @ points.evidence).min() >= points.least)
    )


def assign(points: Points, scores: Floats, removing: bool) -> Mask | None:
    """Give each row to its best cluster, and leave none too small. None if that cannot be done."""
    members: Mask = scores == scores.max(axis=0)
    if np.count_nonzero(members) != points.count:
        members = _masks(scores.argmax(axis=0), len(scores))
    small = members @ points.evidence < points.least
    if len(scores) == 1 or not small.any():
        return members
    if removing and not small.all():
        # A few far rows keep their cluster, or they would inflate one real cluster after another.
        rows = np.flatnonzero(members[small].any(axis=0))
        losses = scores[:, rows].max(axis=0) - scores[:, rows][~small].max(axis=0)
        kept = ~small | (members[:, rows] @ (losses * points.shares[rows]) > 4 * points.penalty)
        if not kept.all():
            return assign(points, scores[kept], removing)
    return _topped_up(points, scores)


def _topped_up(points: Points, scores: Floats) -> Mask | None:
    """Each cluster that is too small takes, and then keeps, the rows that lose least by joining."""
    labels, best = scores.argmax(axis=0), scores.max(axis=0)
    free = np.ones(points.count, bool)
    for _ in range(len(scores) + 1):
        sizes = np.bincount(labels, points.evidence, len(scores))
        if sizes[small := sizes.argmin()] >= points.least:
            return _masks(labels, len(scores))
        rows = np.flatnonzero(free)
        rows = rows[np.argsort(best[rows] - scores[small, rows], kind="stable")]
        rows = rows[: np.searchsorted(np.cumsum(points.evidence[rows]), points.least) + 1]
        labels[rows], free[rows] = small, False
    return None


def polish(points: Points, partition: Partition) -> Partition:
    """Move rows on the borders, pricing what each does to the two clusters' own parameters."""
    members, history = partition.members, list(partition.history)
    clusters = points.describe(members)
    for _ in range(_MOST_STEPS if len(members) > 1 else 0):
        labels = members.argmax(axis=0)
        scores = points.scores(clusters)
        lloyd = assign(points, scores, removing=False)
        trials = [] if lloyd is None or np.array_equal(lloyd, members) else [lloyd]
        rows, targets = _paying_moves(points, clusters, labels, scores)
        # Moves that each pay may not pay together, so the best one is also tried alone.
        for count in sorted({len(rows), len(rows) // 2, min(len(rows), 1)} - {0}):
            moved = labels.copy()
            moved[rows[:count]] = targets[:count]
            trials.append(_masks(moved, len(members)))
        if not (trials := [trial for trial in trials if _is_partition(points, trial)]):
            break
        tried = points.describe(np.concatenate(trials))
        costs = tried.costs.reshape(len(trials), -1).sum(axis=1)
        if costs[best := first_least(costs)] >= history[-1] - TIE:
            break
        members, clusters = trials[best], tried.take(np.arange(len(members)) + best * len(members))
        history.append(float(costs[best]))
    return Partition(members, history)


def _paying_moves(
    points: Points, clusters: Clusters, labels: Indices, scores: Floats
) -> tuple[Indices, Indices]:
    """Rows that would lower the cost by moving alone, the best first, and where to."""
    every = np.arange(points.count)
    own = scores[labels, every]
    scores[labels, every] = -np.inf
    sizes = np.bincount(labels, points.evidence)
    rows = np.flatnonzero(sizes[labels] - points.evidence >= points.least)
    margins = (own - scores.max(axis=0))[rows]
    rows = rows[np.argsort(margins)[: math.ceil(_BORDER_ROWS * points.breadth**2)]]
    targets = scores[:, rows].argmax(axis=0)
    if not len(rows):
        return rows, targets
    changes = points.with_rows(clusters.take(labels[rows]), rows, -1)
    changes += points.with_rows(clusters.take(targets), rows, 1)
    changes -= clusters.costs[labels[rows]] + clusters.costs[targets]
    order = np.argsort(changes)[: np.count_nonzero(changes < -TIE)]
    return rows[order], targets[order]


def first_least(costs: Floats | list[float]) -> int:
    return int(np.argmax(np.asarray(costs) <= np.min(costs) + TIE))


def _masks(labels: Indices, count: int) -> Mask:
    return np.asarray(labels == np.arange(count)[:, None])
