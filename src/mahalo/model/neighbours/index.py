"""Rows that are whitened once, to answer many searches."""

from collections.abc import Callable

import numpy as np

from mahalo.display import counted
from mahalo.model.neighbours.metric import in_memory
from mahalo.model.neighbours.search import KeptCorpus, shaped_like
from mahalo.model.scoring import Scorer
from mahalo.rows import Table
from mahalo.rows.arrays import Array
from mahalo.rows.types import Data


class NeighborIndex:
    """A corpus of rows, ready for exact searches by Mahalanobis distance.

    Get one from `Gaussian.index`. It keeps its own copy of the rows, beside their whitened form.

    Parameters
    ----------
    scorer : Scorer
        The Gaussian that measures the distances.
    corpus : rows of d columns in memory
    off_support : {"infinity", "ignore"}
        As in `Gaussian.distance`, for the corpus and for the queries.
    prepare : callable, optional
        A change of the columns, made to the corpus and to the queries before they are whitened.

    Examples
    --------
    >>> len(mahalo.Gaussian([0, 0], [100, 1]).index([[0, 2], [10, 0], [50, 0]]))
    3
    """

    def __init__(
        self,
        scorer: Scorer,
        corpus: Data,
        off_support: str = "infinity",
        prepare: Callable[[Table], Table] | None = None,
    ) -> None:
        self._scorer, self._prepare = scorer, prepare
        rows = self._read(corpus)
        # Close pairs are measured again from the rows, which the caller may change meanwhile.
        values = rows.values
        copy = np.array(values, order="C") if rows.xp is np else rows.xp.asarray(values, copy=True)
        rows = Table(copy, rows.columns, precision=rows.precision)
        self._count, self._corpus = rows.count, KeptCorpus(scorer, rows, off_support)

    def query(self, X: Data, k: int) -> tuple[Array, Array]:
        """Find the rows of the corpus that are nearest to each query.

        Parameters
        ----------
        X : n rows of d columns in memory, or one row of shape (d,)
            Give float32 queries to a float32 corpus: others make it whiten a float64 copy.
        k : int
            How many neighbours to find.

        Returns
        -------
        distances, indices : arrays of shape (n, k), or (k,) for one flat row
            As from `Gaussian.neighbors(X, k, among=corpus)`. The nearest comes first, and an
            index of -1 means that there is no such neighbour. Rounding decides between rows
            that are equally near.

        Examples
        --------
        >>> index = mahalo.Gaussian([0, 0], [100, 1]).index([[0, 2], [10, 0], [50, 0]])
        >>> index.query([0, 0], 2)
        (array([1., 2.]), array([1, 0]))
        """
        table = self._read(X)
        return shaped_like(X, table, self._corpus.nearest(table, k))

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        width = len(self._scorer.origin)
        return f"NeighborIndex of {counted(self._count, 'row')} and {counted(width, 'column')}"

    def _read(self, data: Data) -> Table:
        table = in_memory(self._scorer, data)
        return table if self._prepare is None else self._prepare(table)
