"""`fit_classifier` as a classifier."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, column_or_1d

from mahalo.errors import DataError, quietly
from mahalo.estimators.base import Adapter, NotYetFitted
from mahalo.model.mixture import Mixture
from mahalo.rows import Table
from mahalo.rows.arrays import AnyArray, Array, Labels
from mahalo.rows.labels import Label, group_rows, in_order, label_array
from mahalo.rows.sampling import Sample
from mahalo.rows.sources.tables import as_vector
from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.classify import ClassifierOptions, Priors, labelled_rows
from mahalo.tasks.classify.evidence import Evidence
from mahalo.tasks.classify.fitting import Solution
from mahalo.tasks.classify.updating import updated

# The logarithm of the probability of a class that has no rows yet. It is finite in float32.
_IMPOSSIBLE = -1e38


class GaussianClassifier(ClassifierMixin, TransformerMixin, Adapter):  # type: ignore[misc]
    """Discriminant analysis that chooses its shrinkage, tails, warps and components from the data.

    A data frame's text, boolean and categorical columns are categories. Rows with missing cells
    are classified by the cells that they have.

    Parameters
    ----------
    family : {"full", "diagonal", "spherical"}
    shrinkage : number or pair of numbers from 0 to 1, optional
        How far each covariance moves toward the pooled one, and then toward the pooled
        variances alone. By default both are chosen from the data. 0 is plain QDA or LDA.
    pooled, priors, ddof, missing, categories
        As in `mahalo.fit_classifier`.

    Attributes
    ----------
    classes_ : array of shape (k,)
    evidence_ : object
        What `partial_fit` goes on from: each class's moments, and a sample of the rows, which
        is never pickled.
    n_features_in_ : int
    feature_names_in_ : array of shape (d,), if the columns had names

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> X[:100] += 6
    >>> classifier = mahalo.GaussianClassifier().fit(X, ["high"] * 100 + ["low"] * 100)
    >>> classifier.predict([[0, 1], [5, 7]]).tolist()
    ['low', 'high']
    >>> classifier.transform(X).shape
    (200, 1)
    """

    _fitted_attribute = "_solution"
    # The last solution, the rows since, and each class's sampled rows that a pickle lost.
    _earlier: Solution | None
    _later: Sample | None
    _lost: Counter[Label]

    def __init__(
        self,
        family: str = "full",
        shrinkage: float | tuple[float, float] | None = None,
        *,
        pooled: bool = False,
        priors: Priors = None,
        ddof: float = 0,
        missing: str | None = None,
        categories: ColumnChoice | None = None,
    ) -> None:
        self.family = family
        self.shrinkage = shrinkage
        self.pooled = pooled
        self.priors = priors
        self.ddof = ddof
        self.missing = missing
        self.categories = categories

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow | None = None) -> Self:
        """Fit to labelled rows.

        Parameters
        ----------
        X : array of shape (n, d), sparse matrix, data frame or Dask collection
        y : array of shape (n,)
            Rows with a missing label are left out.
        sample_weight : array of shape (n,), optional
            Copies of each row, or shares.

        Returns
        -------
        self
        """
        evidence = self._learn(X, y, None, sample_weight, first=True)
        self._solution: Solution | Callable[[], Solution] = self._options().solve(evidence)
        return self

    def partial_fit(
        self,
        X: Data,
        y: PerRow,
        classes: PerRow | None = None,
        sample_weight: PerRow | None = None,
    ) -> Self:
        """Add rows, however few, to those seen so far. The mixture is solved on first use.

        It is then the one that `fit` gives. From there on, rows update it at once, and its choices
        are made anew each time that the rows have grown by a quarter.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : array of shape (k,), optional
            This fixes `classes_`. A class without rows has probability 0.

        Returns
        -------
        self
        """
        first = not self.__sklearn_is_fitted__()
        added = self._learn(X, y, classes, sample_weight, first).sample
        if not first and isinstance(self._solution, Solution):
            self._earlier, self._later = self._solution, None
        self._later = added if self._later is None or not self._earlier else self._later + added
        has_rows = not self._lost or self._lost <= _sampled_rows(self.evidence_)
        rest = (self._earlier, self.evidence_, self._later, has_rows)
        self._solution = functools.partial(updated, self._options(), *rest)
        return self

    @property
    def mixture_(self) -> Mixture:
        """The fitted model."""
        solution: Solution = self._solved()
        return solution.model

    def predict(self, X: Data) -> Array:
        """Name each row's most probable class.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        array of shape (n,)
        """
        X = self._new(X)
        return self.mixture_.predict(X)

    def predict_proba(self, X: Data) -> Array:
        """The probability of each of `classes_`.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        array of shape (n, k)
        """
        return self._by_class(X, Mixture.posterior, 0.0)

    def predict_log_proba(self, X: Data) -> Array:
        """The logarithm of `predict_proba`, which is finite also where that is 0.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        array of shape (n, k)
        """
        return self._by_class(X, Mixture.log_posterior, _IMPOSSIBLE)

    def decision_function(self, X: Data) -> Array:
        """`predict_log_proba` or, for two classes, the log odds of the second.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        array of shape (n, k), or (n,) for two classes
        """
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def distance(self, X: Data, *, off_support: str = "infinity") -> Array:
        """The Mahalanobis distance D to each of `classes_`.

        Parameters
        ----------
        X, off_support
            As in `mahalo.Gaussian.distance`.

        Returns
        -------
        array of shape (n, k)
        """
        measure = functools.partial(Mixture.distance, off_support=off_support)
        return self._by_class(X, measure, np.inf)

    def transform(self, X: Data) -> Array:
        """The rows' coordinates along the discriminant axes, as in `mahalo.Mixture.transform`.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        array of shape (n, min(k - 1, rank))
        """
        X, mixture = self._new(X), self.mixture_
        return mixture._rows(X).map(mixture._coordinates, mixture._axes.outputs)

    def get_feature_names_out(self, input_features: PerRow | None = None) -> AnyArray:
        """The names of the columns that `transform` gives.

        Parameters
        ----------
        input_features : array of str, optional
            The input's names, which are only checked.

        Returns
        -------
        array of str
        """
        names = self.mixture_._axis_names
        _check_feature_names_in(self, input_features)
        return np.array(names, object)

    def score(self, X: Data, y: PerRow, sample_weight: PerRow | None = None) -> float:
        """The accuracy. Only labels and weights leave a Dask cluster or a device for this.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        truth, predicted = as_vector(y), as_vector(self.predict(X))
        if truth.shape != predicted.shape:
            raise DataError(f"There are {len(predicted):,} rows but {len(truth):,} labels.")
        weights = None if sample_weight is None else as_vector(sample_weight)
        return float(np.average(truth == predicted, weights=weights))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Leave the sampled rows out, and keep what was chosen on them."""
        state = dict(super().__getstate__())
        if "evidence_" in state and self.__sklearn_is_fitted__():
            state |= {"_earlier": None, "_later": None}
            try:
                with quietly():
                    state["_solution"] = solution = self._solved()
                state["evidence_"] = self.evidence_.without_rows(solution.shrinkage.pooled == 1)
                state["_lost"] = self._lost | _sampled_rows(self.evidence_)
            except NotYetFitted:
                state["evidence_"] = self.evidence_.without_rows(self.pooled)
                state["_solution"] = functools.partial(self._options().solve, state["evidence_"])
        return state

    def _options(self) -> ClassifierOptions:
        names = ("family", "pooled", "priors", "shrinkage", "ddof", "missing", "categories")
        return ClassifierOptions(**self._parameters(*names))

    def _learn(
        self, X: Data, y: PerRow, classes: PerRow | None, weights: PerRow | None, first: bool
    ) -> Evidence:
        """Add to the evidence, and return that of these rows alone."""
        X, options = self._training(X, y, weights, reset=first), self._options()
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        earlier = None if first else self.evidence_
        columns = earlier.columns if earlier else None
        added = options.gather(labelled_rows(X, y, weights, columns), earlier)
        evidence = added if earlier is None else earlier + added
        declared = None if first else self._declared
        if classes is not None:
            declared = in_order(label for label, _ in group_rows(as_vector(classes)))
        self.classes_ = _classes(evidence, declared)
        self.evidence_: Evidence = evidence
        self._declared: list[Label] | None = declared
        if first:
            self._earlier, self._later, self._lost = None, None, Counter()
        return added

    def _by_class(self, X: Data, method: Callable[[Mixture, Data], Array], absent: float) -> Array:
        X = self._new(X)
        mixture, count = self.mixture_, len(self.classes_)
        if len(mixture.labels) == count:
            return method(mixture, X)
        places = np.searchsorted(self.classes_, mixture.labels).tolist()

        def with_absent_classes(table: Table) -> Array:
            known, out = method(mixture, table), table.empty(count)
            out[...] = absent
            for index, place in enumerate(places):
                out[:, place] = known[:, index]
            return out

        return mixture._rows(X).map(with_absent_classes, count)


def _sampled_rows(evidence: Evidence) -> Counter[Label]:
    assert evidence.sample.labels is not None
    groups = group_rows(evidence.sample.labels)
    return Counter({label: len(rows) for label, rows in groups if label is not None})


def _classes(evidence: Evidence, declared: list[Label] | None) -> Labels:
    members = evidence.groups.members
    seen = in_order(label for label in members if label is not None and members[label].total)
    if odd := [label for label in seen if isinstance(label, float) and not label.is_integer()]:
        raise DataError(
            f"Unknown label type: continuous. y holds {odd[0]}, which is a measurement and not "
            "a class. Pass whole numbers or names."
        )
    if declared is not None and (others := set(seen) - set(declared)):
        raise DataError(f"y holds {in_order(others)!r:.200}, but classes is {declared!r:.200}.")
    assert evidence.sample.labels is not None
    return label_array(seen if declared is None else declared, evidence.sample.labels.dtype)
