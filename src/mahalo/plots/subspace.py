"""How the rows of a wide table lie along its few axes, and off them."""

import numpy as np
from matplotlib.axes import Axes

from mahalo.errors import DataError
from mahalo.plots import canvas
from mahalo.rows import as_rows
from mahalo.rows.types import Data
from mahalo.tasks.outliers import OutlierModel, Outliers
from mahalo.tasks.outliers.subspace_test import SubspaceTest, fit_subspace_test

_ALPHA = 0.001
_MOST_NAMED = 12


def subspace_distances(X: Data, found: Outliers | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each row's distance off the leading axes (Q) against that along them (T²).

    A row right of the upright limit has a usual shape but is extreme. One above the level limit
    has a shape that the other rows lack. The worst rows are named by number, from 0.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
    found : Outliers, optional
        The verdicts on these rows, from `outliers` or `OutlierModel.score`, where the fitted rows
        were too few for a full covariance. By default that test is fitted to `X`.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = np.outer(rng.normal(size=30), np.arange(80)) + rng.normal(size=(30, 80))
    >>> mahalo.plots.subspace_distances(X).get_ylabel()
    'Q: off the axes'
    """
    rows = (as_rows(X) if found is None else found.model._rows(X, None)).repeatable()
    if found is None:
        model = OutlierModel(
            {None: fit_subspace_test(rows)}, rows.columns, rows.width, _ALPHA, False
        )
        found = model._judge(rows, True, explain=False)
    whole = found.model._tests.get(None)
    if not whole or not isinstance(test := whole.of_numbers, SubspaceTest):
        raise DataError(
            "These verdicts come from no single set of axes. Pass the rows alone, to fit one."
        )
    numbers = rows.schema.numbers(rows.width)
    fitted, flagged = found._fitted, np.asarray(found.outlier)
    parts = rows.reduce(lambda table: [test.measures(table.select(numbers), fitted)], list.__add__)
    points = np.concatenate([np.column_stack([part["along"], part["off"]]) for part in parts])
    if len(points) != len(flagged):
        raise DataError(f"There are {len(points):,} rows, but verdicts on {len(flagged):,}.")
    ax, (along, off) = canvas.single(ax), test.limits(found.threshold)
    style = {"color": canvas.INK, "linewidth": 0.9, "linestyle": "dashed"}
    entries = [
        (canvas.dots(ax, points[~flagged], canvas.BLUE), "usual"),
        (canvas.dots(ax, points[flagged], canvas.RED, "^"), "flagged"),
        (ax.axhline(off, **style), f"limits at p = {found.threshold:.2g}"),  # type: ignore[arg-type]
    ]
    if test.subspace.rank:
        ax.axvline(along, **style)  # type: ignore[arg-type]
        # So that a few wild rows do not flatten the rest.
        ax.set_xscale("log" if np.nanmax(points[:, 0]) > 5 * along else "linear")
    ax.set_yscale("log" if np.nanmax(points[:, 1]) > 5 * off else "linear")
    for row in found.worst(min(int(flagged.sum()), _MOST_NAMED)):
        ax.annotate(str(row), points[row], (4, 3), textcoords="offset points", fontsize="x-small")
    canvas.legend(ax, entries)
    canvas.label_axes(ax, [f"T²: along the axes ({test.subspace.rank})", "Q: off the axes"])
    return ax
