"""One Gaussian per class."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from mahalo import checks
from mahalo.covariance import FAMILIES
from mahalo.errors import DataError
from mahalo.methods.classify.classes import Classes
from mahalo.methods.classify.evidence import Evidence
from mahalo.methods.classify.tuning import choose_shrinkage
from mahalo.model.mixture import Mixture
from mahalo.moments.sums import Sums
from mahalo.rows import Rows, add, as_rows
from mahalo.rows.arrays import Floats
from mahalo.rows.labels import Label
from mahalo.rows.types import Data, PerRow, Shaped

Priors: TypeAlias = ArrayLike | Mapping[Label, float] | Shaped | None


def fit_classifier(
    X: Data,
    y: PerRow,
    family: str = "full",
    *,
    pooled: bool = False,
    priors: Priors = None,
    weights: PerRow | None = None,
    shrinkage: float | tuple[float, float] | None = None,
    ddof: float = 0,
    missing: str | None = None,
) -> Mixture:
    """Fit a Gaussian to each class, in one pass over the rows.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or iterator of chunks
    y : array of shape (n,), or a column's name
    family : {"full", "diagonal", "spherical"}
    pooled : bool
        Give all classes one covariance, as linear discriminant analysis does.
    priors : "equal", a mapping from label to share, or shares in the labels' sorted order
        By default, the classes' shares of the rows.
    shrinkage : number or pair of numbers from 0 to 1, optional
        How far each covariance moves toward the pooled one, and then toward the pooled
        variances alone. By default both are chosen from the data. 0 is plain QDA or LDA.
    weights, ddof, missing
        As in `fit`, except that `missing` can only be "drop".

    Returns
    -------
    Mixture

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> X[:100] += 6
    >>> model = mahalo.fit_classifier(X, ["high"] * 100 + ["low"] * 100)
    >>> model.predict([[0, 1], [5, 7], [40, -40]], reject=0.001).tolist()
    ['low', 'high', None]
    """
    options = ClassifierOptions(family, pooled, priors, shrinkage, ddof, missing)
    rows = labelled_rows(X, y, weights)
    gather = functools.partial(Evidence.of_table, options.sums)
    return options.fit(rows.reduce(gather, add, numbered=True))


def labelled_rows(
    X: Data, y: PerRow | None, weights: PerRow | None, columns: tuple[str, ...] | None = None
) -> Rows:
    if y is None:
        raise DataError("A classifier requires y to be passed, but the target y is None.")
    return as_rows(X, columns, weights=weights, labels=y)


@dataclass(frozen=True)
class ClassifierOptions:
    """The options of `fit_classifier`, checked before any row is read."""

    family: str = "full"
    pooled: bool = False
    priors: Priors = None
    shrinkage: float | tuple[float, float] | None = None
    ddof: float = 0
    missing: str | None = None

    def __post_init__(self) -> None:
        checks.choice(self.family, FAMILIES, "family")
        checks.choice(self.missing, (None, "drop"), "missing")
        checks.not_negative(self.ddof, "ddof")
        for amount in self._given_shrinkage() or ():
            checks.fraction(amount, "shrinkage", ends=True)

    @property
    def sums(self) -> type[Sums]:
        return FAMILIES[self.family].sums

    def fit(self, evidence: Evidence) -> Mixture:
        groups = evidence.groups.labelled()
        classes = Classes.of(groups, FAMILIES[self.family], self.ddof, self.missing)
        if len(classes.labels) < 2:
            raise DataError(
                f"The rows hold only one class, {classes.labels[0]!r}. It takes two or more."
            )
        shares = self._shares(classes)
        amounts = self._given_shrinkage() or choose_shrinkage(
            classes, evidence.sample, shares, self.pooled
        )
        shrinkage = dict(zip(("pooled", "diagonal"), map(float, amounts), strict=True))
        labels = np.array(classes.labels)
        if labels.tolist() != classes.labels:  # NumPy's strings lose trailing NULs.
            labels = np.array(classes.labels, object)
        return Mixture(labels, shares, classes.gaussians(*amounts), shrinkage)

    def _given_shrinkage(self) -> tuple[float, float] | None:
        if self.shrinkage is None:
            return None
        given = self.shrinkage
        first, second = (
            given if isinstance(given, tuple | list) and len(given) == 2 else (given, given)
        )
        return 1.0 if self.pooled else first, second

    def _shares(self, classes: Classes) -> Floats:
        priors: Any = self.priors
        labels = classes.labels
        if priors is None:
            priors = classes.sizes
        elif isinstance(priors, str):
            checks.choice(priors, ("equal",), "priors")
            priors = np.ones(len(labels))
        elif hasattr(priors, "keys"):  # A mapping, or a pandas series such as `value_counts()`.
            priors = [priors[label] for label in labels if label in priors]
        shares = checks.finite_array(priors, "priors")
        if shares.shape != (len(labels),) or shares.min() < 0 or not shares.any():
            raise DataError(
                f"priors must give a share, 0 or more, to each of the classes {labels!r:.200}."
            )
        return shares / float(shares.sum())
