"""The scikit-learn transformer that fills missing cells."""

from typing import Self

from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from mahalo.errors import DataError
from mahalo.estimators.base import Adapter
from mahalo.rows.sources.categories import as_mixed_rows
from mahalo.rows.sources.cells import is_sparse
from mahalo.rows.types import ColumnChoice, Data, Native
from mahalo.tasks.cells import CellModel
from mahalo.tasks.cells.model import fit_model


class Imputer(OneToOneFeatureMixin, TransformerMixin, Adapter):  # type: ignore[misc]
    """Fill each missing number or category from its row's other cells, as `impute` does.

    Parameters
    ----------
    categories : names or positions, optional
        Columns of numbers that are codes. Text and booleans are categories anyway.

    Attributes
    ----------
    model_ : CellModel

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 1)) * [1, 2]
    >>> mahalo.Imputer().fit(X).transform([[1, np.nan]]).round(2)
    array([[1., 2.]])
    """

    _fitted_attribute = "model_"
    model_: CellModel

    def __init__(self, categories: ColumnChoice | None = None) -> None:
        self.categories = categories

    def fit(self, X: Data, y: object = None) -> Self:
        """Learn the law of each cell.

        Parameters
        ----------
        X : rows of d columns
        y : ignored

        Returns
        -------
        self
        """
        if is_sparse(X):
            raise DataError("A sparse matrix has zeros, and no missing cells. Pass a dense table.")
        rows = as_mixed_rows(self._training(X), self.categories).repeatable()
        self.model_ = fit_model(rows, check=False)[0]
        return self

    def transform(self, X: Data) -> Native:
        """Fill the missing cells. A column that was empty in the fit stays as it is.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        a table of the same kind
        """
        rows = self._new(X)
        return self.model_.impute(rows).filled

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
