"""`fit_classifier` as a classifier."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import column_or_1d

from mahalo.errors import DataError, quietly
from mahalo.estimators.base import Adapter, NotYetFitted
from mahalo.methods.classify import ClassifierOptions, labelled_rows
from mahalo.methods.classify.evidence import Evidence
from mahalo.methods.classify.tuning import LEAST_SHRINKAGE
from mahalo.model.mixture import Mixture
from mahalo.moments.sums import Sums
from mahalo.rows import Table, add
from mahalo.rows.arrays import Array
from mahalo.rows.labels import in_order
from mahalo.rows.sources.tables import as_vector

# The logarithm of the probability of a class that has no rows yet. It is finite in float32.
_IMPOSSIBLE = -1e38


class GaussianClassifier(ClassifierMixin, Adapter):  # type: ignore[misc]
    """One Gaussian per class: quadratic or linear discriminant analysis, or naive Bayes.

    Rows with missing cells are classified by the cells that they have.

    Parameters
    ----------
    family : {"full", "diagonal", "spherical"}
    shrinkage : number or pair of numbers from 0 to 1, optional
        How far each covariance moves toward the pooled one, and then toward the pooled
        variances alone. By default both are chosen from the data. 0 is plain QDA or LDA.
    pooled, priors, ddof, missing
        As in `mahalo.fit_classifier`.

    Attributes
    ----------
    mixture_ : Mixture
    classes_ : array of shape (k,)
    evidence_ : object
        What `partial_fit` goes on from: each class's moments, and a sample of the rows, which
        is never pickled.
    n_features_in_ : int
    feature_names_in_ : array of shape (d,), if the columns had names
    """

    _fitted_attribute = "_solution"

    def __init__(
        self,
        family: str = "full",
        shrinkage: float | tuple[float, float] | None = None,
        *,
        pooled: bool = False,
        priors: Any = None,
        ddof: float = 0,
        missing: str | None = None,
    ) -> None:
        self.family = family
        self.shrinkage = shrinkage
        self.pooled = pooled
        self.priors = priors
        self.ddof = ddof
        self.missing = missing

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to `X`. Weights are frequencies, and rows with a missing label are left out."""
        self._solution: Any = self._learn(X, y, None, sample_weight, first=True)()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, however few, to those seen so far. The mixture is solved on first use.

        `classes` is optional. It fixes `classes_`, and one without rows has probability 0.
        """
        self._solution = self._learn(X, y, classes, sample_weight, not self.__sklearn_is_fitted__())
        return self

    @property
    def mixture_(self) -> Mixture:
        mixture: Mixture = self._solved()
        return mixture

    def predict(self, X: Any) -> Array:
        X = self._new(X)
        return self.mixture_.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, of shape (n, k)."""
        return self._by_class(X, Mixture.posterior, 0.0)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, which is finite also where that is 0."""
        return self._by_class(X, Mixture.log_posterior, _IMPOSSIBLE)

    def decision_function(self, X: Any) -> Array:
        """`predict_log_proba` or, for two classes, the log odds of the second."""
        logs = self.predict_log_proba(X)
        return logs[:, 1] - logs[:, 0] if len(self.classes_) == 2 else logs

    def distance(self, X: Any, *, off_support: str = "infinity") -> Array:
        """The Mahalanobis distance D to each of `classes_`, of shape (n, k)."""
        measure = functools.partial(Mixture.distance, off_support=off_support)
        return self._by_class(X, measure, np.inf)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Only labels and weights leave a Dask cluster or a device for this."""
        weights = None if sample_weight is None else as_vector(sample_weight)
        return float(
            accuracy_score(as_vector(y), as_vector(self.predict(X)), sample_weight=weights)
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave the sampled rows out, and keep the shrinkage that was chosen on so many."""
        state = dict(super().__getstate__())
        if "evidence_" in state and self.__sklearn_is_fitted__():
            sample = self.evidence_.sample
            state["evidence_"] = replace(self.evidence_, sample=sample.take(np.empty(0, np.intp)))
            try:
                with quietly():
                    state["_solution"] = self.mixture_
                rows = max(len(sample.values), self._tuned[0])
                state["_tuned"] = (rows, tuple(self.mixture_.shrinkage.values()))
            except NotYetFitted:
                state["_solution"] = functools.partial(
                    self._solution.func, *self._solution.args[:-1], state["evidence_"]
                )
        return state

    def _learn(
        self, X: Any, y: Any, classes: Any, weights: Any, first: bool
    ) -> Callable[[], Mixture]:
        X = self._training(X, y, weights, reset=first)
        options = ClassifierOptions(
            self.family, self.pooled, self.priors, self.shrinkage, self.ddof, self.missing
        )
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        earlier = None if first else self.evidence_
        columns = None if earlier is None else earlier.groups.total().columns
        gather = functools.partial(_gather, options.sums, earlier.sample.total if earlier else 0)
        evidence = labelled_rows(X, y, weights, columns).reduce(gather, add, numbered=True)
        evidence = evidence if earlier is None else earlier + evidence
        declared = None if first else self._declared
        if classes is not None:
            declared = in_order(set(as_vector(classes).tolist()))
        self.classes_ = _classes(evidence, declared)
        self.evidence_: Evidence = evidence
        self._declared: list[Any] | None = declared
        if first:
            self._tuned: tuple[int, Any] = (0, None)
        if self.shrinkage is None and len(evidence.sample.values) < self._tuned[0]:
            return functools.partial(_fit_as_before, options, self._tuned[1], evidence)
        return functools.partial(options.fit, evidence)

    def _by_class(self, X: Any, method: Callable[[Mixture, Any], Array], absent: float) -> Array:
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

        return mixture._first._rows(X).map(with_absent_classes, count)


def _fit_as_before(
    options: ClassifierOptions, shrinkage: tuple[float, float], evidence: Evidence
) -> Mixture:
    try:
        return replace(options, shrinkage=shrinkage).fit(evidence)
    except DataError:  # A new class may be too small for so little shrinkage.
        pooled, diagonal = map(max, shrinkage, LEAST_SHRINKAGE)
        return replace(options, shrinkage=(pooled, diagonal)).fit(evidence)


def _gather(kind: type[Sums], seen: int, table: Table) -> Evidence:
    # Rows are sampled by their numbers, which must be those that they have in the concatenation.
    evidence = Evidence.of_table(kind, table.with_start(table.start + seen))
    if (sample := evidence.sample).weights is None:  # Another batch may come with weights.
        sample = replace(sample, weights=np.ones(len(sample.values)))
    return replace(evidence, sample=sample)


def _classes(evidence: Evidence, declared: list[Any] | None) -> NDArray[Any]:
    members = evidence.groups.members
    seen = in_order(label for label in members if label is not None and members[label].total)
    if odd := [label for label in seen if isinstance(label, float) and not label.is_integer()]:
        raise DataError(
            f"Unknown label type: continuous. y holds {odd[0]}, which is a measurement and not "
            "a class. Pass whole numbers or names."
        )
    if declared is not None and (others := set(seen) - set(declared)):
        raise DataError(f"y holds {in_order(others)!r:.200}, but classes is {declared!r:.200}.")
    return np.array(seen if declared is None else declared)
