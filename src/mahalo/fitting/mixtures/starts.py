"""First partitions for EM, which depend on no seed and on no order of the columns."""

import numpy as np

from mahalo.fitting.mixtures.profiles import longest_axis
from mahalo.rows.arrays import Floats, Indices

# Merges and splits reach the counts between these.
_SMALL_COUNTS = (2, 3, 4, 6, 9)
_CACHED_CELLS = 1 << 16
# Standardised rows with less scatter than this are equal but for rounding.
_NO_SCATTER = 1e-9


def bisect(
    points: Floats, count: int, labels: Indices | None = None, smallest: int | None = None
) -> Floats:
    """Memberships of up to `count` parts. The part of most scatter is cut across its longest axis.

    The parts begin as those of any `labels`. A cut is at the mean, which a few far rows cannot
    claim a part by; or, with the `smallest` size of a part, where it leaves the least scatter.
    """

    def part(rows: Indices, columns: Floats) -> tuple[float, Indices, Floats]:
        columns -= columns.sum(axis=1, keepdims=True) / len(rows)
        return float(np.vdot(columns, columns)) * (len(rows) >= 2 * (smallest or 1)), rows, columns

    labels = np.zeros(len(points), np.intp) if labels is None else labels
    groups = (np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels)))
    parts = [part(rows, points.T.take(rows, axis=1)) for rows in groups]
    while len(parts) < count:
        parts.sort(key=lambda each: each[0])
        scatter, rows, columns = parts[-1]
        if scatter <= _NO_SCATTER:
            break
        along = longest_axis(columns.T) @ columns
        side = along > (best_cut(along, smallest) if smallest else 0)
        if not 0 < np.count_nonzero(side) < len(side):
            break
        halves = side.nonzero()[0], (~side).nonzero()[0]
        parts[-1:] = (part(rows[half], columns.take(half, axis=1)) for half in halves)
    memberships = np.zeros((len(parts), len(points)))
    for own, (_, rows, _) in zip(memberships, parts, strict=True):
        own[rows] = 1
    return memberships


def best_cut(values: Floats, smallest: int) -> float:
    """The value that parts these into two groups of least scatter.

    Fewer than the `smallest` number of values at either end count as no farther out than the next.
    """
    ranked = np.sort(values)
    tame, left = np.clip(ranked, ranked[smallest - 1], ranked[-smallest]), np.arange(1, len(ranked))
    between = (tame - tame.mean()).cumsum()[:-1] ** 2 / (left * (len(tame) - left))
    return float(ranked[between.argmax() :][:2].mean())


class WardTree:
    """Ward's tree of two or more rows, read from the top. Its time is quadratic in the rows.

    A branch of under `smallest` rows stays with its sibling, so that a few wild rows use up no cut.

    Attributes
    ----------
    branches : where the smaller side of each fork lies among the leaves, highest fork first
    heights : Ward's distance at each of those forks
    positions : each row's place among the leaves
    """

    def __init__(self, points: Floats, smallest: float) -> None:
        n = len(points)
        # Ties are broken by the row, not by rounding, which varies with the columns' order.
        pairs, heights = _ward(points * (1 + 1e-7 * np.sin(np.arange(n)))[:, None])
        size, first = [1] * n, [0] * (2 * n - 1)
        for one, other in pairs:
            size.append(size[one] + size[other])
        self.branches: list[slice] = []
        self.heights: list[float] = []
        for fork in np.argsort(heights, kind="stable")[::-1].tolist():
            sides = pairs[fork]
            larger, smaller = sides if size[sides[0]] >= size[sides[1]] else sides[::-1]
            first[larger], first[smaller] = first[n + fork], first[n + fork] + size[larger]
            if size[smaller] >= smallest:
                self.branches.append(slice(first[smaller], first[smaller] + size[smaller]))
                self.heights.append(heights[fork])
        self.positions = np.array(first[:n])

    def cut(self, count: int) -> Indices:
        """Each row's group, of `count` groups or as many as the tree has."""
        labels = np.zeros(len(self.positions), np.intp)
        for label, branch in enumerate(self.branches[: count - 1], 1):
            labels[branch] = label
        return np.asarray(labels[self.positions])

    def likely_counts(self, most: int) -> list[int]:
        """A ladder of small counts, and the two larger ones after which the tree drops most."""
        heights, top = np.array(self.heights[:most]) + 1e-300, _SMALL_COUNTS[-1]
        larger = top + 1 + np.argsort(heights[top:] / heights[top - 1 : -1])[:2]
        return [k for k in (*_SMALL_COUNTS, *larger.tolist()) if k <= min(most, len(heights) + 1)]

    def drop(self, count: int) -> float:
        """The height of the next fork, as a part of that of the last one that gives `count`."""
        last, following = [*self.heights, 0.0][count - 2 : count]
        return following / last if last else 1.0


def _ward(points: Floats) -> tuple[list[list[int]], list[float]]:
    """The two groups that each merge joins, and its height. Merge i makes group n + i.

    Groups that are each other's nearest can all merge at once, and leave every other group's
    nearest as it was. That is as quick as SciPy, whose import takes longer than most searches.
    """
    count = len(points)
    centres, sizes = points - np.sort(points, axis=0)[count // 2], np.ones(count)
    names, levels = np.arange(count), np.zeros(count)
    nearest, stale = np.zeros(count, np.intp), np.arange(count)
    pairs: list[list[int]] = []
    heights: list[float] = []
    while len(names) > 1:
        lengths, each = np.einsum("ij,ij->i", centres, centres), np.arange(len(names))
        right = np.vstack([-2 * centres.T, lengths, np.ones(len(names))])
        for rows in np.array_split(stale, 1 + len(stale) * len(names) // _CACHED_CELLS):
            costs = np.column_stack([centres[rows], np.ones(len(rows)), lengths[rows]]) @ right
            if pairs:
                costs /= 1 / sizes + 1 / sizes[rows, None]
            costs[np.arange(len(rows)), rows] = np.inf
            nearest[rows] = costs.argmin(axis=1)
        one = np.flatnonzero((nearest[nearest] == each) & (nearest > each))
        # Rounding can leave a ring of nearest groups among equal rows, and no pair.
        if not len(one):
            one = np.square(centres - centres[nearest]).sum(axis=1).argmin(keepdims=True)
        other = nearest[one]
        steps, part = centres[other] - centres[one], sizes[other] / (sizes[one] + sizes[other])
        rises = np.sqrt(2 * sizes[one] * part * np.square(steps).sum(axis=1))
        levels[one] = np.maximum(rises, np.maximum(levels[one], levels[other]))
        pairs += np.column_stack([names[one], names[other]]).tolist()
        names[one] = count + len(heights) + np.arange(len(one))
        heights += levels[one].tolist()
        centres[one] += part[:, None] * steps
        sizes[one] += sizes[other]
        merged, kept = np.zeros(len(names), bool), np.ones(len(names), bool)
        merged[one], merged[other], kept[other] = True, True, False
        stale, nearest = np.flatnonzero(merged[nearest][kept]), (kept.cumsum() - 1)[nearest[kept]]
        centres, sizes, names, levels = centres[kept], sizes[kept], names[kept], levels[kept]
    return pairs, heights
