"""Classes, each of one or more Gaussian or Student components."""

from mahalo.errors import DataError
from mahalo.model.mixture import Mixture
from mahalo.rows import Rows
from mahalo.rows.sources import selected_rows
from mahalo.rows.sources.cells import densified
from mahalo.rows.sources.selection import Selection
from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.classify.fitting import ClassifierOptions, Priors

__all__ = ["ClassifierOptions", "Priors", "fit_classifier", "labelled_rows"]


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
    categories: ColumnChoice | None = None,
) -> Mixture:
    """Fit a classifier, in one pass over the rows.

    Each class gets one or more Gaussians. Their shrinkage and tails, warps for skewed columns, and
    any correction of the odds are chosen on held-out rows. Text, boolean and categorical columns
    are categories. Training rows with a wild cell are left out, with a warning.

    Parameters
    ----------
    X : array of shape (n, d), sparse matrix, data frame, Dask collection or iterator of chunks
    y : array of shape (n,), or a column's name
    family : {"full", "diagonal", "spherical"}
    pooled : bool
        Give all classes one covariance, as linear discriminant analysis does.
    priors : "equal", a mapping from label to share, or shares in the labels' sorted order
        By default, the classes' shares of the rows.
    shrinkage : number or pair of numbers from 0 to 1, optional
        How far each covariance moves toward the pooled one, and then toward the pooled
        variances alone. By default both are chosen from the data. If they are given, each class
        has one component, and nothing is warped or corrected. 0 is plain QDA or LDA.
    weights, ddof
        As in `fit`.
    missing : "drop", optional
        Leave out incomplete rows. By default only plain QDA and LDA do that.
    categories : names or positions, optional
        Columns of numbers that are codes.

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
    options = ClassifierOptions(family, pooled, priors, shrinkage, ddof, missing, categories)
    return options.solve(options.gather(labelled_rows(X, y, weights))).model


def labelled_rows(
    X: Data, y: PerRow | None, weights: PerRow | None, columns: tuple[str, ...] | None = None
) -> Rows:
    """Each chunk has its own levels, so that one pass is enough."""
    if y is None:
        raise DataError("A classifier requires y to be passed, but the target y is None.")
    return selected_rows(densified(X), Selection(columns, None, weights, y, mixed=True))
