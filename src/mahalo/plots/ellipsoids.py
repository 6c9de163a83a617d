"""Rows with the intervals, ellipses or ellipsoids of their Gaussian."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mahalo import checks
from mahalo.errors import DataError, quietly
from mahalo.model.gaussian import Gaussian
from mahalo.plots import canvas
from mahalo.plots.cloud import Cloud, draw_rows
from mahalo.plots.planes import Plane, outline, placed
from mahalo.rows import Rows, as_rows
from mahalo.rows.arrays import AnyArray, Floats
from mahalo.rows.sources.view import View, selected
from mahalo.rows.types import ArrayLike, ColumnChoice, Data
from mahalo.tasks.fit import fit

_PAIRED, _MOST_PAIRED = 5, 12


def ellipses(
    X: Data,
    gaussian: Gaussian | None = None,
    *,
    columns: ColumnChoice | None = None,
    radii: ArrayLike | None = None,
    masses: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw rows with their Gaussian's contours, labelled by the mass and the points they hold.

    One column gives a density with intervals, two give ellipses, and three give ellipsoids (unless
    `ax` is flat). More are seen in the principal plane of the standardised columns.
    A Gaussian with warps has bent contours, in the columns' own units.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
    gaussian : Gaussian, optional
        By default, the one fitted to `X`.
    columns : names or positions, optional
    radii, masses : numbers, optional
        The contours' distances, or the probabilities within them. By default, radii 1, 2 and 3.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> ax = mahalo.plots.ellipses(X, columns=[0, 1], masses=[0.5, 0.95])
    """
    rows = _rows(X, gaussian)
    cloud = Cloud.of(rows, columns, gaussian.columns if gaussian else None)
    width = len(cloud.chosen)
    solid = width == 3 and (ax is None or getattr(ax, "name", "") == "3d")
    flattened = width >= 3 and not solid
    if flattened and gaussian is not None:
        # A mix of columns has no units to keep, and is Gaussian only if they are warped first.
        cloud, gaussian = cloud.warped(gaussian), gaussian._without_warps
    plane = Plane.principal(cloud) if flattened else Plane(cloud.names)
    points, seen = plane.rows(cloud.values), _seen(rows, gaussian, cloud, plane)
    levels = _radii(seen, radii, masses)
    ax = canvas.single(ax, solid)
    draw_rows(ax, points)
    distances = seen.distance(points, off_support="ignore")
    entries = []
    for line, radius in zip(_contours(ax, seen, levels), levels, strict=True):
        mass, inside = canvas.percent(seen.mass(radius)), float(np.mean(distances <= radius))
        entries.append((line, f"D ≤ {radius:.3g}: {mass}\n{canvas.percent(inside)} of points"))
    canvas.legend(ax, entries)
    canvas.label_axes(ax, [*plane.names, "density"] if width == 1 else plane.names)
    canvas.remark(ax, cloud.remark)
    return ax


def pairs(
    X: Data,
    gaussian: Gaussian | None = None,
    *,
    columns: ColumnChoice | None = None,
    masses: ArrayLike = (0.5, 0.95),
    ax: AnyArray | None = None,
) -> AnyArray:
    """Draw each pair of columns with its ellipses, and each column with its density.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
    gaussian : Gaussian, optional
        By default, the one fitted to `X`.
    columns : names or positions, optional
        By default all or, of more than five, five that correlate most.
    masses : numbers
        The probabilities within the ellipses.
    ax : array of axes of shape (k, k), optional

    Returns
    -------
    array of axes of shape (k, k)

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> mahalo.plots.pairs(X).shape
    (3, 3)
    """
    rows = _rows(X, gaussian)
    if columns is None:
        columns = Cloud.of(rows).most_correlated(_PAIRED)
    cloud = Cloud.of(rows, columns, gaussian.columns if gaussian else None, most=3000)
    count = len(cloud.chosen)
    if count > _MOST_PAIRED:
        raise DataError(f"A grid of {count:,} columns is unreadable. Choose up to {_MOST_PAIRED}.")
    gaussian = _seen(rows, gaussian, cloud, Plane(cloud.names))
    axes = canvas.grid(ax, count, count, 1.7)
    for (down, across), panel in np.ndenumerate(axes):
        if across > down:
            panel.set_axis_off()
            continue
        shown = [across] if across == down else [across, down]
        seen = gaussian.marginal(shown)
        draw_rows(panel, cloud.values[:, shown])
        lines = _contours(panel, seen, _radii(seen, None, masses))
        canvas.few_ticks(panel, 3)
        if across == down:
            panel.set_yticks([])
        else:
            panel.sharex(axes[across, across])
            if across:
                panel.sharey(axes[down, 0])
        below, beside = down == count - 1, across == 0 and down > 0
        panel.tick_params(labelbottom=below, labelleft=beside)
        canvas.label_axes(panel, [cloud.names[across] * below, cloud.names[down] * beside], 20)
    labels = [f"holds {canvas.percent(mass)}" for mass in np.asarray(masses).ravel()]
    axes[0, -1].legend(lines, labels, frameon=False, loc="upper right")
    canvas.remark(axes[0, -1], cloud.remark)
    return axes


def _rows(X: Data, gaussian: Gaussian | None) -> Rows:
    if not isinstance(gaussian, Gaussian | None):
        raise DataError(
            f"Expected one Gaussian, not a {type(gaussian).__name__}. "
            "Classes and clusters are drawn by plots.groups."
        )
    return (as_rows(X) if gaussian is None else gaussian._rows(X)).repeatable()


def _seen(rows: Rows, gaussian: Gaussian | None, cloud: Cloud, plane: Plane) -> Gaussian:
    """The Gaussian of a view. Fitted there, it needs no d×d matrix and no more than a few rows."""
    if gaussian is not None:
        return plane.gaussian(gaussian.marginal(cloud.chosen))
    view = selected(rows, cloud.chosen)
    if plane.matrix is not None:
        view = View(view, plane.table, 2)
    with quietly():  # The figure itself shows a lost rank and the rows left out.
        return fit(view, missing="drop")


def _radii(gaussian: Gaussian, radii: ArrayLike | None, masses: ArrayLike | None) -> Floats:
    if radii is not None and masses is not None:
        raise DataError("Pass radii or masses, not both.")
    if masses is not None:
        shares = [
            checks.fraction(mass, "A mass", ends=False)
            for mass in checks.finite_array(masses, "masses").flat
        ]
        radii = [gaussian.radius(share) for share in shares]
    levels = checks.finite_array((1, 2, 3) if radii is None else radii, "radii").ravel()
    if not len(levels) or levels.min() < 0:
        raise DataError("Pass one or more radii or masses, none of them negative.")
    return levels


def draw_density(ax: Axes, gaussian: Gaussian, colour: str, share: float = 1.0) -> None:
    """The curve of one column's Gaussian, with the area `share`."""
    if gaussian.rank:
        along = placed(gaussian, np.linspace(-3.6, 3.6, 181)[:, None])
        ax.plot(along[:, 0], share * gaussian.pdf(along), color=colour)


def _contours(ax: Axes, gaussian: Gaussian, radii: Floats) -> list[Line2D]:
    width, lines = len(gaussian.mean), []
    if width == 1:
        draw_density(ax, gaussian, canvas.INK)
    for index, radius in enumerate(radii):
        style: dict[str, Any] = {
            "color": (canvas.RED, canvas.BLUE, canvas.GREEN)[index % 3],
            "linestyle": canvas.DASHES[index % 4],
        }
        if width == 1:
            ends = placed(gaussian, np.array([[-radius], [radius]]))
            heights = gaussian.pdf(ends) if gaussian.rank else np.zeros(2)
            points = np.column_stack([ends.repeat(2), [0, *heights, 0]])
        elif width == 2:
            points = outline(gaussian, radius)
            if gaussian.rank < 2:  # Segments overlap, so their ends are marked.
                style.update(marker=canvas.MARKERS[index % 3], linewidth=max(3 - index, 1.5))
        else:
            points = placed(gaussian, radius * _globe())
            style.update(linewidth=0.9 if index else 1.1, alpha=0.9 / (1 + index / 2))
        lines += ax.plot(*points.T, zorder=3 - index / 100, **style)
    return lines


def _globe() -> Floats:
    """The unit sphere's parallels and meridians, as one line with breaks."""
    turn = np.append(np.linspace(0, 2 * np.pi, 61), np.nan)
    cos, sin = np.cos(turn), np.sin(turn)
    parallels = [(np.cos(a) * cos, np.cos(a) * sin, np.sin(a) + 0 * turn) for a in (-0.7, 0, 0.7)]
    meridians = [(np.cos(a) * cos, np.sin(a) * cos, sin) for a in np.arange(4) * np.pi / 4]
    return np.hstack([np.array(circle) for circle in parallels + meridians]).T
