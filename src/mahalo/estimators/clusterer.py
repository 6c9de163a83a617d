"""`cluster` as a clusterer."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from mahalo import checks
from mahalo.estimators.base import Adapter
from mahalo.methods.cluster import cluster
from mahalo.rows import Table
from mahalo.rows.arrays import Array, namespace

# A score for density 0 that is finite, and stays so in a sum of float32.
_LOWEST = -1e25


class CrossEntropyClustering(ClusterMixin, Adapter):  # type: ignore[misc]
    """Divide rows into the Gaussian clusters that describe them most cheaply.

    Parameters
    ----------
    n_clusters : int, optional
        By default, the number with the least penalised cost.
    family : {"auto", "full", "diagonal", "spherical"}
    covariance, radius, eigenvalues, min_size, missing
        As in `mahalo.cluster`.
    n_init : int
        How many starts to try.
    random_state : int, NumPy generator, RandomState or None
        None gives other starts each time.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Numbered from 0, with the largest cluster first. It is lazy for a Dask collection.
    n_clusters_ : int
    cost_ : float
        The cross-entropy in nats per row, with no penalty.
    mixture_ : Mixture
    clustering_ : Clustering
    n_features_in_ : int
    feature_names_in_ : array of shape (d,), if the columns had names
    """

    _fitted_attribute = "mixture_"

    def __init__(
        self,
        n_clusters: int | None = None,
        family: str = "auto",
        *,
        covariance: Any = None,
        radius: float | None = None,
        eigenvalues: Any = None,
        min_size: int | None = None,
        missing: str | None = None,
        n_init: int = 10,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.family = family
        self.covariance = covariance
        self.radius = radius
        self.eigenvalues = eigenvalues
        self.min_size = min_size
        self.missing = missing
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X`. Weights are frequencies: weight 3 equals three copies of the row."""
        X = self._training(X, sample_weight)
        options = self._parameters(
            "n_clusters", "family", "covariance", "radius", "eigenvalues", "min_size", "missing"
        )
        starts, seed = checks.whole_number(self.n_init, "n_init", 1), self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(np.iinfo(np.int32).max)
        found = cluster(X, weights=sample_weight, starts=starts, seed=seed, **options)
        self.labels_, self.n_clusters_, self.cost_ = found.labels, found.n_clusters, found.cost
        self.clustering_, self.mixture_ = found, found.model
        return self

    def predict(self, X: Any) -> Array:
        """Each row's most probable cluster."""
        X = self._new(X)
        return self.mixture_.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each cluster, of shape (n, n_clusters_)."""
        X = self._new(X)
        return self.mixture_.posterior(X)

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the density: always finite, and lowest for rows off the support."""
        X = self._new(X)
        mixture = self.mixture_

        def finite_scores(table: Table) -> Array:
            scores = mixture.logpdf(table)
            xp = namespace(scores)
            # An empty row is certain, as nothing was observed.
            return xp.clip(xp.where(xp.isnan(scores), xp.zeros_like(scores), scores), _LOWEST, None)

        return mixture._first._rows(X).map(finite_scores)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`, for model selection."""
        scores = self.score_samples(X)
        return float(namespace(scores).mean(scores))
