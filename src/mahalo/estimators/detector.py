"""`outliers` as an outlier detector."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from mahalo import checks
from mahalo.estimators.base import Adapter
from mahalo.methods.outliers import OutlierModel, Outliers, fit_outlier_model
from mahalo.rows import Rows, Table, as_rows
from mahalo.rows.arrays import DOUBLE, Array, Floats, to_device

_INTEGER = np.dtype(np.int64)
# Below the logarithm of every positive float64, and above that of every finite one.
_LOG_RANGE = 745.0


class OutlierDetector(OutlierMixin, Adapter):  # type: ignore[misc]
    """Flag the rows that one Gaussian would hardly produce.

    `fit_predict` judges rows by the law for those that took part in the fit. Every other method
    judges them as new.

    Parameters
    ----------
    alpha : float
        The share of clean rows that get flagged.
    robust, calibration, ddof, missing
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
    """

    _fitted_attribute = "model_"

    def __init__(
        self,
        alpha: float = 0.001,
        robust: bool = True,
        *,
        calibration: str = "gaussian",
        ddof: float = 0,
        missing: str | None = None,
        off_support: str = "infinity",
    ) -> None:
        self.alpha = alpha
        self.robust = robust
        self.calibration = calibration
        self.ddof = ddof
        self.missing = missing
        self.off_support = off_support

    def fit(self, X: Any, y: Any = None) -> Self:
        rows = as_rows(self._training(X))
        checks.choice(self.off_support, ("infinity", "ignore"), "off_support")
        options = self._parameters("calibration", "ddof", "missing")
        model = fit_outlier_model(rows, self.alpha, self.robust, **options)
        self.pvalues_ = self._judge(model, rows, _p_values, fitted=True)
        # A p-value of exactly alpha is flagged, and scikit-learn flags only below the offset.
        self.offset_ = math.nextafter(float(np.log(model.alpha)), math.inf)
        if not model._tests[None].calibration(fitted=False):
            self.offset_ = -2 * _LOG_RANGE
        self.gaussian_, self.model_ = model.gaussian, model
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Fit, and give -1 to the outliers among these rows and 1 to the rest."""
        flagged = self.fit(X).pvalues_ <= self.model_.alpha
        xp = array_namespace(flagged)
        return 1 - 2 * xp.astype(flagged, xp.int64)

    def predict(self, X: Any) -> Array:
        """-1 for each outlier among new rows, and 1 for the rest."""
        check_is_fitted(self)
        offset = self.offset_
        return self._judge_new(X, lambda found: np.where(_scores(found) < offset, -1, 1), _INTEGER)

    def pvalue(self, X: Any) -> Array:
        """The chance that a new clean row lies as far out; NaN where a row cannot be tested."""
        return self._judge_new(X, _p_values)

    def distance(self, X: Any) -> Array:
        """The Mahalanobis distance D, on each row's observed columns."""
        return self._judge_new(X, lambda found: found.distance)

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the p-value: always finite, and lowest for rows off the support.

        Rows whose p-value is too small for float64, or that have none, are ordered by distance.
        """
        return self._judge_new(X, _scores)

    def decision_function(self, X: Any) -> Array:
        """`score_samples(X) - offset_`, which is negative for outliers."""
        return self.score_samples(X) - self.offset_

    def _judge_new(
        self, X: Any, read: Callable[[Outliers], Any], dtype: np.dtype[Any] = DOUBLE
    ) -> Array:
        X = self._new(X)
        return self._judge(self.model_, self.model_._rows(X, None), read, False, dtype)

    def _judge(
        self,
        model: OutlierModel,
        rows: Rows,
        read: Callable[[Outliers], Any],
        fitted: bool,
        dtype: np.dtype[Any] = DOUBLE,
    ) -> Array:
        judge = functools.partial(
            model._judge, fitted=fitted, off_support=self.off_support, explain=False
        )
        return rows.map(functools.partial(_read_table, judge, read), None, dtype)


def _read_table(
    judge: Callable[[Table], Outliers], read: Callable[[Outliers], Any], table: Table
) -> Array:
    return to_device(read(judge(table)), table.values)


def _p_values(found: Outliers) -> Floats:
    # A copy, as a view would keep every other field of the verdicts alive.
    return np.array(found.p_value)


def _scores(found: Outliers) -> Floats:
    with np.errstate(divide="ignore"):
        scores: Floats = np.log(found.p_value)
    odd = np.flatnonzero(~np.isfinite(scores))
    # An empty row has no distance, and nothing speaks against it.
    far = np.nan_to_num(np.log1p(found.squared_distance[odd]), posinf=_LOG_RANGE)
    scores[odd] = np.where(np.isnan(scores[odd]), 0.0, -_LOG_RANGE) - far
    return scores
