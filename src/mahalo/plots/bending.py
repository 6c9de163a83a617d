"""What the warps do to each column."""

import numpy as np

from mahalo import checks
from mahalo.errors import DataError, quietly
from mahalo.model.gaussian import Gaussian
from mahalo.plots import canvas
from mahalo.plots.cloud import Cloud, draw_rows
from mahalo.plots.ellipsoids import draw_density
from mahalo.rows import Table, as_rows
from mahalo.rows.arrays import AnyArray
from mahalo.rows.types import ColumnChoice, Data
from mahalo.tasks.fit import fit

MOST_WARPS = 4


def warps(
    X: Data,
    gaussian: Gaussian | None = None,
    *,
    columns: ColumnChoice | None = None,
    ax: AnyArray | None = None,
) -> AnyArray:
    """Draw each column before its warp and, below, after it, with the fitted density.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
    gaussian : Gaussian, optional
        By default, `fit(X, warp=True)`.
    columns : names or positions, optional
        By default, the warped ones or, of more than four, those that are bent most.
    ax : array of axes of shape (2, k), optional

    Returns
    -------
    array of axes of shape (2, k)

    Examples
    --------
    >>> X = np.random.default_rng(0).lognormal(size=(500, 3))
    >>> mahalo.plots.warps(X).shape
    (2, 3)
    """
    rows = (as_rows(X) if gaussian is None else gaussian._rows(X)).repeatable()
    with quietly():
        gaussian = gaussian or fit(rows, missing="drop", warp=True)
    if columns is not None:
        chosen = checks.column_indices(columns, gaussian.columns, rows.width)
    elif gaussian._warps is None:
        raise DataError("No column is warped, so there is nothing to draw.")
    else:
        chosen = np.sort(gaussian._warps.strongest(gaussian._covariance.deviations)[:MOST_WARPS])
    axes = canvas.grid(ax, 2, len(chosen), 2.6)
    for (before, after), column in zip(axes.T, chosen.tolist(), strict=True):
        cloud, own = Cloud.of(rows, column, gaussian.columns), gaussian.marginal(column)
        draw_rows(before, cloud.values)
        top = before.get_ylim()[1]  # The density's peak at the pole can dwarf the histogram.
        draw_density(before, own, canvas.RED)
        before.set_ylim(0, min(before.get_ylim()[1], 1.5 * top))
        before.set_xlim(*np.quantile(cloud.values, [0, 1]))
        draw_rows(after, own.transform(Table(cloud.values)))
        draw_density(after, Gaussian(0.0, 1.0), canvas.RED)
        after.set_ylim(0, min(after.get_ylim()[1], 1))  # A heap of zeros would flatten the rest.
        words = next(iter(own.warps.values()), "straight").rpartition(", ")[2]
        for panel, name in ((before, cloud.names[0]), (after, words)):
            canvas.label_axes(panel, [name], 26)
            canvas.few_ticks(panel, 3)
            panel.set_yticks([])
    axes[0, 0].set_ylabel("before")
    axes[1, 0].set_ylabel("after, in deviations")
    return axes
