"""What clustering returns."""

import math
from dataclasses import dataclass

from mahalo.display import MOST_ROWS, Printable, Summary, counted
from mahalo.model.mixture import Mixture
from mahalo.rows.arrays import Array, Floats


@dataclass(frozen=True, repr=False, eq=False)
class Clustering(Printable):
    """A partition of rows into clusters, numbered from 0 with the largest first.

    Attributes
    ----------
    labels : array of shape (n,)
        Each row's cluster. It is lazy for a Dask collection.
    wild : array of shape (n,)
        True for a row that lies very far from every cluster, as a typing error does. It has the
        likeliest label, but shaped no cluster.
    cost : float
        The mean of -ln(share × density) in each row's own cluster, in nats, with no penalty. Wild
        and incomplete rows are left out. For "low-rank", it is the density on the leading axes.
    model : Mixture
        The clusters' shares and distributions, which label new rows.
    family : str
        "auto", "low-rank", "full", "pooled", "diagonal", "spherical", "fixed covariance",
        "fixed radius" or "fixed eigenvalues".
    sizes : array of shape (k,)
        The complete rows in each cluster, or their weight.
    history : array
        The cost after each step of the last descent. It never rises, and ends at `cost`. For
        Student clusters, which minimise another cost, it holds `cost` alone.
    parameters : int
        How many numbers were estimated. A prior makes those of Student clusters less than free.
    dropped : float
        The incomplete rows, which are labelled but shaped no cluster.
    """

    labels: Array
    wild: Array
    cost: float
    model: Mixture
    family: str
    sizes: Floats
    history: Floats
    parameters: int
    dropped: float
    _wild_count: float

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return len(self.sizes)

    @property
    def penalised_cost(self) -> float:
        """cost + parameters · ln n / 2n, which is BIC / 2n."""
        count = float(self.sizes.sum())
        return self.cost + self.parameters * math.log(count) / (2 * count)

    def _summary(self) -> Summary:
        count = float(self.sizes.sum())
        rows = [
            (label, f"{size:,.10g}", f"{size / count:.1%}")
            for label, size in enumerate(self.sizes[:MOST_ROWS])
        ]
        closing = f"The cost is {self.cost:.6g} nats per row."
        if self.n_clusters > len(rows):
            closing = f"And {counted(self.n_clusters - len(rows), 'more cluster')}. {closing}"
        if self.dropped:
            closing += f" It leaves out {counted(self.dropped, 'incomplete row')}."
        if self._wild_count:
            wild = counted(self._wild_count, "wild row")
            closing += f" No cluster was shaped by the {wild}, far from them all."
        heading = (
            f"{counted(self.n_clusters, 'cluster')} ({self.family}) in {counted(count, 'row')}"
        )
        return Summary(heading, ("cluster", "rows", "share"), rows, closing)
