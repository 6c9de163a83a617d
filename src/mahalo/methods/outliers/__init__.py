"""Find the rows that one Gaussian, or their group's, would hardly produce."""

from collections import Counter

from mahalo import checks
from mahalo.errors import DataError, Remedy, about, prefixed, warn
from mahalo.methods.estimate import MISSING
from mahalo.methods.outliers.base import OutlierTest
from mahalo.methods.outliers.gaussian_test import GaussianTest
from mahalo.methods.outliers.model import OutlierModel, Outliers
from mahalo.methods.outliers.training import Trainer
from mahalo.model.laws import HeldOut
from mahalo.moments.groups import refuse_too_many
from mahalo.moments.sums import PairSums
from mahalo.rows import Rows, Table, add, as_rows
from mahalo.rows.labels import Label, group_rows, in_order
from mahalo.rows.types import Data, PerRow

__all__ = ["OutlierModel", "Outliers", "fit_outlier_model", "outliers"]


def outliers(
    X: Data,
    alpha: float = 0.001,
    robust: bool = True,
    *,
    groups: PerRow | None = None,
    fdr: bool = False,
    calibration: str = "gaussian",
    ddof: float = 0,
    missing: str | None = None,
) -> Outliers:
    """Give each row a distance, a p-value, a flag and the column that drives it.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
    alpha : float
        The share of clean rows that get flagged.
    robust : bool
        Fit so that outliers cannot hide each other. False uses the plain mean and covariance.
    groups : array of shape (n,), or a column's name
        Judge each row against its own group.
    fdr : bool
        Make `alpha` the expected share of false alarms among the flagged rows.
    calibration : {"gaussian", "held-out"}
        Take p-values from the Gaussian laws, or from the rows' own held-out distances. The
        latter holds for new rows of any distribution.
    ddof, missing
        As in `fit`. `ddof` needs `robust=False`.

    Returns
    -------
    Outliers

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> X[7, 2] = 9
    >>> found = mahalo.outliers(X)
    >>> np.flatnonzero(found.outlier), found.driver[7]
    (array([7]), 2)
    """
    rows = as_rows(X, labels=groups).repeatable()
    name = groups if isinstance(groups, str) else None
    model = fit_outlier_model(
        rows,
        alpha,
        robust,
        group_column=name,
        fdr=fdr,
        calibration=calibration,
        ddof=ddof,
        missing=missing,
    )
    return model._judge(rows, True)


def fit_outlier_model(
    rows: Rows,
    alpha: float = 0.001,
    robust: bool = True,
    *,
    group_column: str | None = None,
    fdr: bool = False,
    calibration: str = "gaussian",
    ddof: float = 0,
    missing: str | None = None,
) -> OutlierModel:
    """The fit that `outliers` makes. Rows that have labels are judged by group."""
    alpha = checks.fraction(alpha, "alpha", ends=False)
    checks.choice(calibration, ("gaussian", "held-out"), "calibration")
    checks.choice(missing, MISSING, "missing")
    trainer = Trainer(robust, checks.not_negative(ddof, "ddof"), missing, calibration == "held-out")
    labelled, sizes = rows.reduce(_census, lambda a, b: (a[0] or b[0], add(a[1], b[1])))
    tests: dict[Label, OutlierTest] = (
        _group_tests(rows, trainer, sizes) if labelled else {None: trainer.fit(rows)}
    )
    laws = (test.law for test in tests.values() if isinstance(test, GaussianTest))
    counts = [len(law.reference) for law in laws if isinstance(law, HeldOut)]
    if counts and ((fewest := min(counts)) + 1) * alpha < 1:
        warn(
            f"With {fewest:,} held-out distances, no p-value can be below {1 / (fewest + 1):.2g}, "
            f"so a level of {alpha:g} cannot flag a row.",
            Remedy("raise {}", alpha=...),
            Remedy("fit more rows"),
        )
    if fdr and trainer.held_out:
        warn(
            "Held-out p-values of the fitted rows are their own ranks, so false discovery control "
            "flags none of them. It applies to new rows."
        )
    return OutlierModel(tests, rows.columns, rows.width, alpha, bool(fdr), group_column)


def _census(table: Table) -> tuple[bool, Counter[Label]]:
    if table.labels is None:
        return False, Counter({None: table.count})
    return True, Counter({label: len(rows) for label, rows in group_rows(table.labels)})


def _group_tests(rows: Rows, trainer: Trainer, sizes: Counter[Label]) -> dict[Label, OutlierTest]:
    labels = in_order(label for label, size in sizes.items() if label is not None and size > 1)
    if not labels:
        raise DataError("No two rows share a label, so no group can be fitted.")
    refuse_too_many(len(labels), rows.width, PairSums)
    fit_group = trainer.group_fitter(rows)
    tests: dict[Label, OutlierTest] = {}
    refusals = []
    for label in labels:
        try:
            with about(f"In group {label!r}"):
                tests[label] = fit_group(label)
        except DataError as refusal:
            refusals.append(refusal)
    if not tests:
        raise refusals[0]
    for reason in refusals:
        warn(prefixed("One group's rows are not judged. ", reason))
    return tests
