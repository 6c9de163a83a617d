"""Search a k-d tree, which in few dimensions skips nearly all pairs."""

import numpy as np

from mahalo.rows.arrays import Array
from mahalo.rows.kernels.nearest.best import Nearest


class Tree:
    queries_at_once = 4096

    def __init__(self, points: Array, rows: Array) -> None:
        from scipy.spatial import KDTree

        self.tree, self.rows = KDTree(points, balanced_tree=False), np.append(rows, -1)

    def search(self, queries: Array, best: Nearest, own_rows: Array | None) -> None:
        distances, found = self.tree.query(queries, range(1, best.rows.shape[1] + 2))
        rows = self.rows[found]
        if own_rows is not None:
            distances[rows == own_rows[:, None]] = np.inf
        best.absorb(Nearest((distances**2).astype(queries.dtype), rows))
