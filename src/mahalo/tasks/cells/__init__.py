"""Check every cell of a table, and fill the missing ones."""

from mahalo.rows.sources.categories import as_mixed_rows
from mahalo.rows.types import ColumnChoice, Data
from mahalo.tasks.cells.filling import Filler
from mahalo.tasks.cells.judge import Judge
from mahalo.tasks.cells.model import CellModel, Check, Imputation, fit_model

__all__ = ["CellModel", "Check", "Imputation", "check", "impute"]


def check(X: Data, *, categories: ColumnChoice | None = None) -> Check:
    """Give each cell a probability of being wrong, and a suggested value.

    A cell is judged by its row's other cells, and by a fit that left its row out. Errors that
    repeat, such as a wrong unit, are found as `outliers` finds them, and undone.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
        Text and booleans are categories. Identifiers, dates and free text are passed over.
    categories : names or positions, optional
        Columns of numbers that are codes.

    Returns
    -------
    Check

    Examples
    --------
    >>> X = (np.random.default_rng(0).normal(size=(300, 3)) + [20, 50, 70]).round(1)
    >>> X[7, 1] = 493
    >>> checked = mahalo.check(X)
    >>> checked.wrong[7], checked.repaired[7, 1]
    (array([False,  True, False]), np.float64(49.3))
    """
    model, fits = fit_model(as_mixed_rows(X, categories).repeatable(), check=True)
    return Check(model, X, Judge(model, fits, fitted=True))


def impute(X: Data, *, categories: ColumnChoice | None = None) -> Imputation:
    """Fill each missing cell from its row's other cells, with intervals and random draws.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
        Text and booleans are categories. Identifiers, dates, free text and empty columns are
        passed over.
    categories : names or positions, optional
        Columns of numbers that are codes.

    Returns
    -------
    Imputation

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(300, 3))
    >>> X[:, 2] = X[:, 0] + X[:, 1]
    >>> X[0] = 0.5, 1, np.nan
    >>> mahalo.impute(X).filled[0].round(2)
    array([0.5, 1. , 1.5])
    """
    model, fits = fit_model(as_mixed_rows(X, categories).repeatable(), check=False)
    return Imputation(model, X, Filler(model, fits))
