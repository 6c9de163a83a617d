"""`outliers` as an outlier detector."""

import functools
import math
from collections.abc import Callable
from typing import Self

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from mahalo import checks
from mahalo.estimators.base import Adapter
from mahalo.model.scoring import OFF_SUPPORT
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import DOUBLE, AnyArray, Array, DType, Floats, to_device
from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.outliers import OutlierModel, OutlierOptions, Outliers

_INTEGER = np.dtype(np.int64)
# Above the logarithm of every finite float64.
_LOG_RANGE = 745.0
# Scores are finite, and stay so in a sum of float32.
_LOWEST = -1e25


class OutlierDetector(OutlierMixin, Adapter):  # type: ignore[misc]
    """Flag the rows that the rest of a table would hardly produce.

    `fit_predict` judges rows by the law for those that took part in the fit. Every other method
    judges them as new.

    Parameters
    ----------
    alpha : float
        The share of clean rows that get flagged.
    robust, adapt, novelty, ordered, smoothing, categories, calibration, ddof, missing
        As in `mahalo.outliers`.
    off_support : {"infinity", "ignore"}
        Whether a row that breaks a relation of the fitted rows is infinitely far away.

    Attributes
    ----------
    model_ : OutlierModel
    gaussian_ : Gaussian
    pvalues_ : array of shape (n,)
        Of the fitted rows. It is lazy for a Dask collection.
    offset_ : float
        The lowest score of an inlier, which is just above ln `alpha`.
    n_features_in_ : int
    feature_names_in_ : array of shape (d,), if the columns had names

    Examples
    --------
    >>> X = np.random.default_rng(0).lognormal(size=(500, 2))
    >>> mahalo.OutlierDetector(novelty=True).fit(X).predict([[1, 2], [500, 1]])
    array([ 1, -1])
    """

    _fitted_attribute = "model_"

    def __init__(
        self,
        alpha: float = 0.001,
        robust: bool = True,
        *,
        adapt: bool = True,
        novelty: bool = False,
        ordered: bool = False,
        smoothing: float = 1.0,
        categories: ColumnChoice | None = None,
        calibration: str | None = None,
        ddof: float = 0,
        missing: str | None = None,
        off_support: str = "infinity",
    ) -> None:
        self.alpha = alpha
        self.robust = robust
        self.adapt = adapt
        self.novelty = novelty
        self.ordered = ordered
        self.smoothing = smoothing
        self.categories = categories
        self.calibration = calibration
        self.ddof = ddof
        self.missing = missing
        self.off_support = off_support

    def fit(self, X: Data, y: object = None, sample_weight: PerRow | None = None) -> Self:
        """Fit the test.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection
        y : ignored
        sample_weight : array of shape (n,), optional
            Frequencies or shares.

        Returns
        -------
        self
        """
        X = self._training(X, sample_weight)
        checks.choice(self.off_support, OFF_SUPPORT, "off_support")
        names = ("alpha", "robust", "adapt", "novelty", "calibration", "ddof", "missing")
        options = OutlierOptions(**self._parameters(*names, "ordered", "smoothing"))
        model = options.fit(rows := options.rows(X, self.categories, sample_weight))
        self.pvalues_ = self._judge(model, rows, _p_values, fitted=True)
        # A p-value of exactly alpha is flagged, and scikit-learn flags only below the offset.
        self.offset_ = math.nextafter(float(np.log(model.alpha)), math.inf)
        if not model._tests[None].calibration(fitted=False):
            self.offset_ = -2 * _LOG_RANGE
        self.gaussian_, self.model_ = model.gaussian, model
        return self

    def fit_predict(self, X: Data, y: object = None, sample_weight: PerRow | None = None) -> Array:
        """Fit the test, and judge the same rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        array of shape (n,)
            -1 for each outlier, and 1 for the rest.
        """
        flagged = self.fit(X, y, sample_weight).pvalues_ <= self.model_.alpha
        xp = array_namespace(flagged)
        return 1 - 2 * xp.astype(flagged, xp.int64)

    def predict(self, X: Data) -> Array:
        """Judge new rows.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection

        Returns
        -------
        array of shape (n,)
            -1 for each outlier, and 1 for the rest.
        """
        check_is_fitted(self)
        offset = self.offset_
        return self._judge_new(X, lambda found: np.where(_scores(found) < offset, -1, 1), _INTEGER)

    def pvalue(self, X: Data) -> Array:
        """The chance that a new clean row lies as far out.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection

        Returns
        -------
        array of shape (n,)
            NaN where a row cannot be tested.
        """
        return self._judge_new(X, _p_values)

    def distance(self, X: Data) -> Array:
        """The Mahalanobis distance D, on each row's observed columns.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection

        Returns
        -------
        array of shape (n,)
        """
        return self._judge_new(X, lambda found: np.array(found.distance))

    def score_samples(self, X: Data) -> Array:
        """The logarithm of the p-value: always finite, and lowest for rows off the support.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection

        Returns
        -------
        array of shape (n,)
            Rows that have no p-value are ordered by distance.
        """
        return self._judge_new(X, _scores)

    def decision_function(self, X: Data) -> Array:
        """`score_samples(X) - offset_`.

        Parameters
        ----------
        X : array of shape (n, d), data frame or Dask collection

        Returns
        -------
        array of shape (n,)
            Negative for outliers.
        """
        return self.score_samples(X) - self.offset_

    def _judge_new(
        self, X: Data, read: Callable[[Outliers], AnyArray], dtype: DType = DOUBLE
    ) -> Array:
        X = self._new(X)
        return self._judge(self.model_, self.model_._rows(X, None), read, False, dtype)

    def _judge(
        self,
        model: OutlierModel,
        rows: Rows,
        read: Callable[[Outliers], AnyArray],
        fitted: bool,
        dtype: DType = DOUBLE,
    ) -> Array:
        compute = functools.partial(_read_table, read, fitted, self.off_support)
        return model._map(rows, compute, dtype)[0]


def _read_table(
    read: Callable[[Outliers], AnyArray],
    fitted: bool,
    off_support: str,
    model: OutlierModel,
    table: Table,
) -> Array:
    return to_device(read(model._judge(table, fitted, off_support, explain=False)), table.values)


def _p_values(found: Outliers) -> Floats:
    # A copy, as a view would keep every other field of the verdicts alive.
    return np.array(found.p_value)


def _scores(found: Outliers) -> Floats:
    scores: Floats = np.maximum(found.log_p_value, _LOWEST)
    untested = np.flatnonzero(np.isnan(scores))
    # An empty row has no distance, and nothing speaks against it.
    scores[untested] = -np.nan_to_num(np.log1p(found.squared_distance[untested]), posinf=_LOG_RANGE)
    return scores
