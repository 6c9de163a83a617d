"""`cluster` as a clusterer."""

from typing import Self

import numpy as np
from sklearn.base import ClusterMixin

from mahalo import checks
from mahalo.estimators.base import Adapter
from mahalo.rows import Table
from mahalo.rows.arrays import Array, namespace
from mahalo.rows.types import ArrayLike, ColumnChoice, Data, PerRow, Seed
from mahalo.tasks.cluster import cluster

# A score for density 0 that is finite, and stays so in a sum of float32.
_LOWEST = -1e25


class CrossEntropyClustering(ClusterMixin, Adapter):  # type: ignore[misc]
    """Divide rows into clusters, and choose how many.

    Parameters
    ----------
    n_clusters : int, optional
        By default, the data decides.
    family : {"auto", "low-rank", "full", "pooled", "diagonal", "spherical"}
        "auto" fits heavy-tailed clusters. The last four are plain cross-entropy clustering.
    categories, covariance, radius, eigenvalues, min_size, missing
        As in `mahalo.cluster`. A frame's text, boolean and categorical columns are categories.
    n_init : int, optional
        How many starts to try: by default 3 for heavy-tailed clusters, and else 10.
    random_state : int, NumPy generator, RandomState or None
        For the starts after the third. None gives other ones each time.

    Attributes
    ----------
    labels_ : array of shape (n,)
        Numbered from 0, with the largest cluster first. It is lazy for a Dask collection.
    wild_ : array of shape (n,)
        True for a row with a value so far beyond the others that it shaped no cluster.
    n_clusters_ : int
    cost_ : float
        As `Clustering.cost`.
    mixture_ : Mixture
    clustering_ : Clustering
        It has each cluster's `means`, and in `findings` what sets it apart.
    n_features_in_ : int
    feature_names_in_ : array of shape (d,), if the columns had names

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> X[:100] += 10
    >>> clusterer = mahalo.CrossEntropyClustering().fit(X)
    >>> clusterer.n_clusters_, clusterer.predict([[0, 1], [9, 9]]).tolist()
    (2, [0, 1])
    """

    _fitted_attribute = "mixture_"

    def __init__(
        self,
        n_clusters: int | None = None,
        family: str = "auto",
        *,
        categories: ColumnChoice | None = None,
        covariance: ArrayLike | None = None,
        radius: float | None = None,
        eigenvalues: ArrayLike | None = None,
        min_size: int | None = None,
        missing: str | None = None,
        n_init: int | None = None,
        random_state: Seed | np.random.RandomState = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.family = family
        self.categories = categories
        self.covariance = covariance
        self.radius = radius
        self.eigenvalues = eigenvalues
        self.min_size = min_size
        self.missing = missing
        self.n_init = n_init
        self.random_state = random_state

    def fit(self, X: Data, y: object = None, sample_weight: PerRow | None = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection
        y : ignored
        sample_weight : array of shape (n,), optional
            Frequencies: weight 3 equals three copies of the row.

        Returns
        -------
        self
        """
        X = self._training(X, sample_weight)
        options = self._parameters("n_clusters", "family", "categories", "min_size", "missing")
        options |= self._parameters("covariance", "radius", "eigenvalues")
        starts = None if self.n_init is None else checks.whole_number(self.n_init, "n_init", 1)
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(np.iinfo(np.int32).max)
        found = cluster(X, weights=sample_weight, starts=starts, seed=seed, **options)
        self.labels_, self.n_clusters_, self.cost_ = found.labels, found.n_clusters, found.cost
        self.clustering_, self.mixture_, self.wild_ = found, found.model, found.wild
        return self

    def predict(self, X: Data) -> Array:
        """Name each row's most probable cluster.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection

        Returns
        -------
        array of shape (n,)
        """
        X = self._new(X)
        return self.mixture_.predict(X)

    def predict_proba(self, X: Data) -> Array:
        """The probability of each cluster.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection

        Returns
        -------
        array of shape (n, n_clusters_)
        """
        X = self._new(X)
        return self.mixture_.posterior(X)

    def score_samples(self, X: Data) -> Array:
        """The logarithm of the density.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection

        Returns
        -------
        array of shape (n,)
            Always finite, and lowest for rows off the support.
        """
        X = self._new(X)
        mixture = self.mixture_

        def finite_scores(table: Table) -> Array:
            scores = mixture.logpdf(table)
            xp = namespace(scores)
            # An empty row is certain, as nothing was observed.
            return xp.clip(xp.where(xp.isnan(scores), xp.zeros_like(scores), scores), _LOWEST, None)

        return mixture._rows(X).map(finite_scores)

    def score(self, X: Data, y: object = None) -> float:
        """The mean of `score_samples`, for model selection.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection
        y : ignored

        Returns
        -------
        float
        """
        scores = self.score_samples(X)
        return float(namespace(scores).mean(scores))
