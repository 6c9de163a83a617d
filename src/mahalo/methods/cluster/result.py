"""What clustering returns."""

import math
from dataclasses import dataclass

from mahalo.display import MOST_ROWS, Printable, Summary, counted
from mahalo.model.mixture import Mixture
from mahalo.rows.arrays import Array, Floats


@dataclass(frozen=True, repr=False, eq=False)
class Clustering(Printable):
    """A partition of rows into Gaussian clusters, numbered from 0 with the largest first.

    Attributes
    ----------
    labels : array of shape (n,)
        Each row's cluster. It is lazy for a Dask collection.
    cost : float
        Σ p (-ln p + H×) over the clusters, in nats per complete row, with no penalty.
    model : Mixture
        The clusters' shares and Gaussians, which label new rows.
    family : str
        "full", "diagonal", "spherical", "fixed covariance", "fixed radius" or "fixed eigenvalues".
    sizes : array of shape (k,)
        The complete rows in each cluster, or their weight.
    history : array
        The cost after each step of the last descent. It never rises, and ends at `cost`.
    parameters : int
        How many numbers were estimated.
    dropped : float
        The incomplete rows, which are labelled but shaped no cluster.
    """

    labels: Array
    cost: float
    model: Mixture
    family: str
    sizes: Floats
    history: Floats
    parameters: int
    dropped: float

    @property
    def n_clusters(self) -> int:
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
        heading = (
            f"{counted(self.n_clusters, 'cluster')} ({self.family}) in {counted(count, 'row')}"
        )
        return Summary(heading, ("cluster", "rows", "share"), rows, closing)
