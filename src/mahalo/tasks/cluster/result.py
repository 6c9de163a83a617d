"""What clustering returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahalo.display import MOST_ROWS, Printable, Summary, counted
from mahalo.model.findings import Finding, worded_traits
from mahalo.model.mixture import Mixture
from mahalo.model.traits import traits
from mahalo.rows import Table
from mahalo.rows.arrays import Array, Floats, Indices
from mahalo.tasks.cluster.labelling import Labeller


def portrait(table: Table, chosen: Indices, rule: Labeller, sizes: Floats) -> tuple[Finding, ...]:
    """From a sample of all the columns, and the `rule` that labels it by the `chosen` ones.

    Columns that were left out get their own say, since they explain what the others made.
    """
    others = np.setdiff1d(np.arange(table.width), chosen)
    labels, found = rule(table.select(chosen)), []
    sides = [side for side in (chosen, others) if len(side)]
    for label, size in enumerate(sizes.tolist()):
        apart = tuple(
            trait if table.columns else trait._replace(column=int(side[int(trait.column)]))
            for side in sides
            for trait in traits(table.select(side), labels == label)
        )
        figures = {"label": label, "share": size / float(sizes.sum())}
        columns = tuple(trait.column for trait in apart)
        found.append(Finding("cluster", columns, round(size), figures, traits=apart))
    return tuple(found)


@dataclass(frozen=True, repr=False, eq=False)
class Clustering(Printable):
    """A partition of rows into clusters, numbered from 0 with the largest first.

    Attributes
    ----------
    labels : array of shape (n,)
        Each row's cluster. It is lazy for a Dask collection.
    wild : array of shape (n,)
        True for a row with a value far beyond nearly all others, as a typing error is. It has the
        likeliest label, but shaped no cluster.
    cost : float
        The mean of -ln(share × density) in each row's own cluster, in nats, with no penalty. Wild
        rows are left out. For "low-rank", it is the density on the leading axes.
    model : Mixture
        The clusters' shares and distributions, which label new rows.
    family : str
        "auto", "low-rank", "full", "pooled", "diagonal", "spherical", "fixed covariance",
        "fixed radius" or "fixed eigenvalues".
    sizes : array of shape (k,)
        The rows in each cluster, or their weight.
    columns : tuple
        The names, or else the positions, of the columns of numbers that were used.
    means : array of shape (k, len(columns))
        The mean of each cluster's observed cells, without its wild rows.
    history : array
        The cost after each step of the last descent. It never rises, and ends at `cost`. For
        Student clusters, which minimise another cost, it holds `cost` alone.
    parameters : int
        How many numbers were estimated. A prior makes those of Student clusters less than free.
    dropped : float
        With `missing="drop"`, the incomplete rows. They are labelled, but count nowhere else.
    """

    labels: Array
    wild: Array
    cost: float
    model: Mixture
    family: str
    sizes: Floats
    columns: tuple[str | int, ...]
    means: Floats
    history: Floats
    parameters: int
    dropped: float
    _wild_count: float
    _portrait: Callable[[Floats], tuple[Finding, ...]] | None

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """For each cluster, the `traits` that set it apart. Each prints as a sentence."""
        assert self._portrait
        return self._portrait(self.sizes)

    def __getstate__(self) -> dict[str, object]:
        """The portrait holds rows of the table, which a pickle must not."""
        return {**vars(self), "findings": self.findings, "_portrait": None}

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
        apart = [
            f"{label}: {worded_traits(finding.traits) or 'no one column'}"
            for label, finding in enumerate(self.findings[:MOST_ROWS])
        ]
        postscript = ("What sets each apart:", *apart) if self.n_clusters > 1 else ()
        return Summary(heading, ("cluster", "rows", "share"), rows, closing, postscript)
