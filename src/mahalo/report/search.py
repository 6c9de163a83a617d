"""A quick search for clusters, and the test of whether groups are plainly separate."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mahalo.errors import DataError, quietly
from mahalo.methods.cluster import Clustering, cluster
from mahalo.methods.fitting import fit
from mahalo.model.gaussian import Gaussian
from mahalo.model.mixture import Mixture
from mahalo.plots.cloud import Cloud
from mahalo.report.page import Attempt
from mahalo.rows import Table

# A search among full covariances of hundreds of columns takes minutes.
_MOST_COLUMNS, _AXES, _MOST_ROTATED = 24, 10, 2048
_QUICK = 1 << 19  # Rows × columns² beyond which the search gets fewer starts.
# Smaller groups could be clumps of bad rows, which would then be judged among themselves. A cluster
# needs the first share of the rows, and the second to be a reason for judging within groups.
LEAST_SHARE, _TELLING_SHARE = 0.05, 0.1
# Cutting one flat or skewed lump in two leaves the centres at most about 3.5 deviations apart.
PLAINLY_APART = 4.0
_MOST_COMPARED = 20


@dataclass(frozen=True)
class ClusterView:
    """Clustering on the `chosen` columns of some rows, or of their coordinates in `axes`."""

    source: Table
    missing: str | None
    chosen: list[int]
    axes: Gaussian | None = None

    def seen(self, table: Table) -> Table:
        if self.axes is not None:
            table = Table(self.axes.transform(table), self.axes._coordinates.names)
        return table.select(self.chosen)

    @cached_property
    def rows(self) -> Table:
        return self.seen(self.source)

    @cached_property
    def options(self) -> dict[str, Any]:
        rows, options = self.rows, dict[str, Any](missing=self.missing)
        least = math.ceil(LEAST_SHARE * int((~rows.incomplete()).sum()))
        if least > 2 * (rows.width + 1):
            options["min_size"] = least
        if rows.count * rows.width**2 > _QUICK:
            options["starts"] = 2
        return options

    @cached_property
    def attempt(self) -> Attempt[Clustering]:
        return Attempt.of(lambda: cluster(self.rows, **self.options))

    @property
    def gap(self) -> float:
        return widest_gap(self.attempt.result.model) if self.attempt.result else 0.0

    def labels(self, table: Table, is_source: bool) -> Any:
        """Each row's cluster, or None where nothing of it is seen."""
        seen, clustering = self.seen(table), self.attempt.result
        assert clustering is not None
        labels = clustering.labels if is_source else clustering.model.predict(seen)
        if self.rows.width == table.width or not seen.incomplete().any():
            return labels
        return np.where(seen.missing().all(axis=1), None, labels)


def search_clusters(rows: Table, missing: str | None) -> ClusterView:
    """Search all columns or, of many, two narrow views. One finds groups that a few columns show
    clearly, and the other those that many show faintly."""
    views = []
    if rows.width > _MOST_COLUMNS:
        # Where no view can be made, the search of all columns explains why.
        with suppress(DataError), quietly():
            cloud, half = Cloud.of(rows), _MOST_COLUMNS // 2
            chosen = {*cloud.most_humped(half).tolist(), *cloud.most_correlated(half).tolist()}
            views.append(ClusterView(rows, missing, sorted(chosen)))
            if rows.width <= _MOST_ROTATED:
                axes = fit(rows, rotation="pca-cor", missing=missing)
                views.append(ClusterView(rows, missing, list(range(_AXES)), axes))
    everything = ClusterView(rows, missing, list(range(rows.width)))
    return max(views, key=lambda view: view.gap, default=everything)


def is_plain(mixture: Mixture) -> bool:
    """Whether rows are better judged within these groups."""
    return widest_gap(mixture, _TELLING_SHARE) >= PLAINLY_APART


def widest_gap(mixture: Mixture, least: float = 0.0) -> float:
    """How far apart the groups' centres are, in deviations, across the clearest split of them.

    Groups count if they have the `least` share, or half of an equal one, and rows enough to fit.
    """
    large = [
        gaussian
        for gaussian, share in zip(mixture.gaussians, mixture.shares, strict=True)
        if share >= min(least, 0.5 / len(mixture.shares))
        and (gaussian.count or 0) > gaussian.rank + 1
    ][:_MOST_COMPARED]
    if not large:
        return 0.0
    # Grow one set by its nearest outsider each time; the longest step is the widest gap.
    reach, widest, latest = dict.fromkeys(large[1:], math.inf), 0.0, large[0]
    while reach:
        for other in reach:
            between = Gaussian(latest.mean, (latest.covariance + other.covariance) / 2)
            gap = between.distance(other.mean[None], off_support="ignore")[0]
            reach[other] = min(reach[other], float(gap))
        latest = min(reach, key=reach.__getitem__)
        widest = max(widest, reach.pop(latest))
    return widest
