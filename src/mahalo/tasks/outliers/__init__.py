"""Find the rows that the rest of a table would hardly produce."""

from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.outliers.model import OutlierModel, Outliers
from mahalo.tasks.outliers.ordered.episodes import Episode
from mahalo.tasks.outliers.training import OutlierOptions

__all__ = ["Episode", "OutlierModel", "OutlierOptions", "Outliers", "outliers"]


def outliers(
    X: Data,
    alpha: float = 0.001,
    robust: bool = True,
    *,
    adapt: bool = True,
    novelty: bool = False,
    ordered: bool = False,
    smoothing: float = 1.0,
    weights: PerRow | None = None,
    groups: PerRow | None = None,
    categories: ColumnChoice | None = None,
    fdr: bool = False,
    calibration: str | None = None,
    ddof: float = 0,
    missing: str | None = None,
) -> Outliers:
    """Give each row a distance, a p-value, a flag and the column that drives it.

    By default the test adapts to the table: it allows for skew, heavy tails and groups, and uses
    every observed cell. Errors that repeat are part of its model, and its `findings` name them.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
    alpha : float
        The share of clean rows that get flagged.
    robust : bool
        False gives the textbook classical test, by the plain mean and covariance.
    adapt : bool
        False gives the textbook robust test, by the minimum covariance determinant.
    novelty : bool
        Say that these rows are clean. The model then follows them closely, and is calibrated on
        rows that it held out. Judge new rows by its `score`.
    ordered : bool
        Say that the rows are in time order, oldest first. The test is then calibrated on blocks of
        time that it held out, and alarms are listed as episodes.
    smoothing : float
        With `ordered`, judge a moving average in which the newest row has this weight (MEWMA).
        About 0.2 finds small shifts that last.
    weights : array of shape (n,), or a column's name
        Frequencies: weight 3 equals three copies of the row. Shares work too.
    groups : array of shape (n,), or a column's name
        Judge each row against its own group.
    categories : names or positions of columns, optional
        Numbers that are codes. Text and booleans are categories anyway. A row's numbers are judged
        given its categories.
    fdr : bool
        Make `alpha` the expected share of false alarms among the flagged rows.
    calibration : {"held-out"}, optional
        By default, p-values come from the law that suits the model. "held-out" keeps to one
        Gaussian, and makes each a rank among the rows' own held-out distances. That holds for new
        rows of any distribution. "gaussian" means the default.
    ddof : number
        The divisor of the classical test is n - ddof.
    missing : {"drop", "em"}, optional
        Fit the complete rows alone, or every observed cell. The textbook tests take the complete
        rows by default, if those are at least half.

    Returns
    -------
    Outliers

    Examples
    --------
    >>> X = np.random.default_rng(0).lognormal(size=(500, 3))
    >>> X[7, 2] = 9999
    >>> found = mahalo.outliers(X)
    >>> found.worst(1), found.outlier[7], found.driver[7]
    (array([7]), np.True_, 2)
    """
    options = OutlierOptions(
        alpha, robust, adapt, novelty, fdr, calibration, ddof, missing, ordered, smoothing
    )
    rows = options.rows(X, categories, weights, groups)
    model = options.fit(rows, groups is not None, groups if isinstance(groups, str) else None)
    return model._judge(rows, True)
