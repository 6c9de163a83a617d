"""First partitions for EM, which depend on no seed and on no order of the columns."""

import numpy as np

from mahalo.rows.arrays import Floats, Indices

_SMALL_COUNTS = (2, 3, 4, 6, 9)


class Tree:
    """Ward's tree of two or more rows, read from the top. Its time is quadratic in the rows.

    A branch of under `smallest` rows stays with its sibling, so that a few wild rows use up no cut.

    Attributes
    ----------
    branches : where the smaller side of each fork lies among the leaves, highest fork first
    heights : Ward's distance at each of those forks
    positions : each row's place among the leaves
    """

    def __init__(self, points: Floats, smallest: float) -> None:
        from scipy.cluster.hierarchy import ward

        n = len(points)
        # Ties are broken by the row, not by rounding, which varies with the columns' order.
        links = ward(points * (1 + 1e-7 * np.sin(np.arange(n)))[:, None])
        size, first = [1] * n + links[:, 3].astype(int).tolist(), [0] * (2 * n - 1)
        self.branches: list[slice] = []
        self.heights: list[float] = []
        for fork, sides in reversed(list(enumerate(links[:, :2].astype(int).tolist()))):
            larger, smaller = sides if size[sides[0]] >= size[sides[1]] else sides[::-1]
            first[larger], first[smaller] = first[n + fork], first[n + fork] + size[larger]
            if size[smaller] >= smallest:
                self.branches.append(slice(first[smaller], first[smaller] + size[smaller]))
                self.heights.append(links[fork, 2])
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
