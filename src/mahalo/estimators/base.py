"""What the estimators share: checks by scikit-learn's rules that neither copy nor compute rows."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from mahalo.errors import DataError
from mahalo.rows.sources import with_plain_columns
from mahalo.rows.sources.records import by_name, is_records
from mahalo.rows.sources.wrapped import is_instance
from mahalo.rows.types import Data, Native, PerRow


class NotYetFitted(DataError, NotFittedError):  # type: ignore[misc]
    """The batches so far cannot carry a fit."""


class Adapter(BaseEstimator):  # type: ignore[misc]
    """An estimator that is fitted once it has the attribute named by `_fitted_attribute`."""

    _fitted_attribute: ClassVar[str]

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_attribute in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _solved(self) -> Any:
        """The fitted model, for which `partial_fit` leaves a function to call on first use."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if isinstance(model := getattr(self, self._fitted_attribute), functools.partial):
            try:
                model = model()
            except DataError as error:
                raise NotYetFitted(str(error)) from None
            setattr(self, self._fitted_attribute, model)
        return model

    def _to_save(self) -> Any:
        """The model that does this estimator's work."""
        self._solved()
        names = ("model_", "mixture_", "gaussian_")
        return next(getattr(self, name) for name in names if hasattr(self, name))

    def _parameters(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def _training(self, X: Data, *per_row: PerRow | None, reset: bool = True) -> Native:
        """Check rows to learn from. With `reset`, forget the last fit, even if this one fails."""
        if reset:
            for name in list(vars(self)):
                if name == self._fitted_attribute or (name[-1] == "_" and name[0] != "_"):
                    delattr(self, name)
        for values in per_row:
            if isinstance(values, str):
                raise DataError(
                    f"An estimator takes the labels or weights themselves, not the name {values!r}."
                )
        return self._checked(X, reset)

    def _new(self, X: Data) -> Native:
        """Check rows to apply the fit to."""
        if self.__sklearn_is_fitted__() and self._is_one_plain_row(X):
            return X
        check_is_fitted(self)
        return self._checked(X, reset=False)

    def _is_one_plain_row(self, X: Native) -> bool:
        """scikit-learn's checks take far longer than one row, and would find nothing in these."""
        names, shape = vars(self).get("feature_names_in_"), (1, vars(self).get("n_features_in_"))
        if type(X) is np.ndarray:
            return names is None and X.dtype.char in "df" and X.shape == shape
        if names is None or not is_instance(X, "pandas", "DataFrame") or X.shape != shape:
            return False
        return bool(X.columns.tolist() == names.tolist())

    def _checked(self, X: Data, reset: bool) -> Native:
        if is_records(X):
            X = _as_frame(by_name(X), () if reset else getattr(self, "feature_names_in_", ()))
        X = two_dimensional(X)
        try:
            # A Dask frame's columns are those of its empty example.
            validate_data(self, _example_of(X), "no_validation", reset, skip_check_array=True)
        except (TypeError, ValueError) as error:
            raise DataError(str(error)) from None
        return X


def _as_frame(columns: Mapping[str, Sequence[object]], order: Iterable[str]) -> Native:
    """Records' keys come in any order, and scikit-learn wants the fitted one."""
    import polars as pl

    names = dict.fromkeys([*(name for name in order if name in columns), *columns])
    return pl.DataFrame({name: columns[name] for name in names}, strict=False)


def two_dimensional(X: Native) -> Native:
    """`X` itself if it is an array or a table, or else a NumPy array of it."""
    X = with_plain_columns(X)
    if not hasattr(X, "shape") and not (isinstance(X, list | tuple) or hasattr(X, "__array__")):
        raise DataError(
            f"Expected an array or a data frame, not {type(X).__name__}. "
            "Pass chunks to partial_fit one at a time."
        )
    if type(X) is np.ndarray or not hasattr(X, "shape"):
        try:
            return check_array(X, ensure_all_finite=False, input_name="X")
        except ValueError as error:
            raise DataError(str(error)) from None
    if len(shape := _example_of(X).shape) != 2:
        raise DataError(
            f"Expected rows and columns, but X has {len(shape)} dimension(s). "
            "Reshape your data to (rows, columns)."
        )
    return X


def _example_of(X: Native) -> Native:
    is_lazy_frame = hasattr(X, "__dask_graph__") and not hasattr(X, "chunks")
    return X._meta if is_lazy_frame else X
