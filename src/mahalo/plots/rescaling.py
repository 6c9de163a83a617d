"""What each rescaling does to the rows, and what it costs."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from mahalo.covariance import FAMILIES
from mahalo.errors import DataError, quietly
from mahalo.model.gaussian import Gaussian
from mahalo.moments.moments import Moments
from mahalo.plots import canvas
from mahalo.plots.cloud import Cloud, draw_rows
from mahalo.plots.planes import outline
from mahalo.rows import as_rows
from mahalo.rows.arrays import AnyArray, Floats
from mahalo.rows.sources.view import selected
from mahalo.rows.types import ColumnChoice, Data, Origin
from mahalo.tasks import origins
from mahalo.tasks.comparison import Comparison, compare, origin_label
from mahalo.tasks.fit import fit

_HATCHES = ("", "////", "....", "xxxx")


def rescalings(
    X: Data,
    systems: Sequence[str | tuple[str, Origin]] = tuple(FAMILIES),
    *,
    columns: ColumnChoice | None = None,
    ax: AnyArray | None = None,
) -> AnyArray:
    """Draw each coordinate system's basis over the rows and, below it, the rows in that basis.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
    systems : sequence of families, or of (family, origin)
    columns : one or two names or positions, optional
        By default, the two that correlate most. Each fit and its M are of these columns alone.
    ax : array of axes of shape (2, len(systems)), optional

    Returns
    -------
    array of axes of shape (2, len(systems))

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) @ [[3, 1], [0, 1]]
    >>> mahalo.plots.rescalings(X, ["full", ("diagonal", 0)]).shape
    (2, 2)
    """
    rows = as_rows(X).repeatable()
    cloud = Cloud.of(rows, Cloud.of(rows).most_correlated(2) if columns is None else columns)
    width = len(cloud.chosen)
    systems = [systems] if isinstance(systems, str) else systems
    if width > 2 or not systems:
        raise DataError("Choose one or two columns, and one or more coordinate systems.")
    moments, fits = Moments.of(selected(rows, cloud.chosen)), []
    for system in systems:
        family, origin = (system, "mean") if isinstance(system, str) else system
        point = origins.fixed_point(origin, rows.columns, rows.width)
        centre = "mean" if point is None else point[cloud.chosen]
        with quietly():  # The figure itself shows a lost rank and the rows left out.
            gaussian = fit(moments, family, centre, missing="drop")
            match = gaussian.match(moments)
        place = "" if point is None else f", origin {origin_label(origin)}"
        fits.append((gaussian, f"{gaussian.family}{place}\nM = {round(match, 9):.3g}"))
    axes = canvas.grid(ax, 2, len(fits), 2.9)
    for (before, after), (gaussian, title) in zip(axes.T, fits, strict=True):
        _draw_system(before, cloud.values, gaussian)
        before.set_title(title, fontsize="medium", **canvas.PLAIN)
        canvas.label_axes(before, [*cloud.names, "density"][:2], 26)
        # Where the columns' spreads are alike, a circle should look like one.
        if width > 1 and cloud.deviations.max() < 2 * cloud.deviations.min():
            before.set_aspect("equal", adjustable="datalim")
        coordinates = gaussian.transform(cloud.values)
        _draw_system(after, coordinates, Gaussian(np.zeros(width), 1.0))
        canvas.label_axes(after, ["coordinate 1", "coordinate 2" if width > 1 else "density"])
        if width > 1:
            after.set_aspect("equal", adjustable="datalim")
    canvas.remark(axes[0, -1], cloud.remark)
    return axes


def _draw_system(ax: Axes, points: Floats, gaussian: Gaussian) -> None:
    draw_rows(ax, points)
    canvas.few_ticks(ax, 4)
    origin, basis = gaussian.mean, gaussian.basis
    if len(origin) == 1:
        origin, basis = np.append(origin, ax.get_ylim()[1] / 8), np.vstack([basis, [0]])
        ax.update_datalim([origin, origin + basis[:, 0]])
    else:
        ax.plot(*outline(gaussian, 1).T, color=canvas.INK, linewidth=0.9)
    ax.plot(*origin, "o", color=canvas.INK, markersize=3, zorder=4)
    for vector, colour in zip(basis.T, (canvas.RED, canvas.BLUE), strict=False):
        arrow = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.8, "shrinkA": 0, "shrinkB": 0}
        ax.annotate("", tuple(origin + vector), tuple(origin), arrowprops=arrow)


def comparison(result: Comparison | Data, *, ax: Axes | None = None) -> Axes:
    """Draw what each family costs at each origin.

    Parameters
    ----------
    result : Comparison, or rows to compare
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 2)) @ [[3, 1], [0, 1]]
    >>> ax = mahalo.plots.comparison(mahalo.compare(X))
    """
    table = result if isinstance(result, Comparison) else compare(result)
    ax = canvas.single(ax)
    places, height, entries = np.arange(len(FAMILIES)), 0.8 / len(table._origins), []
    for index, origin in enumerate(table._origins):
        costs = [table.match(family, origin) for family in FAMILIES]
        bars = ax.barh(
            places - 0.4 + height * (index + 0.5),
            costs,
            height,
            color=canvas.COLOURS[index % len(canvas.COLOURS)],
            hatch=_HATCHES[index % len(_HATCHES)],
            edgecolor="white",
        )
        labels = [f"{round(cost, 9):.4g}" for cost in costs]
        if origin is table.recommended_origin:
            labels[list(FAMILIES).index(table.recommended)] += "  (best by BIC)"
        ax.bar_label(bars, labels, padding=3, fontsize="small")
        entries.append((bars, "origin: " * (not index) + origin_label(origin)))
    ax.set_yticks(places, list(FAMILIES))
    ax.set_ylim(len(FAMILIES) - 0.5, -0.5)
    ax.set_xlim(0, 1.15 * max(cell.match for cell in table.matches) or 1)
    ax.set_xlabel("cost M, in nats per row")
    canvas.legend(ax, entries)
    return ax
