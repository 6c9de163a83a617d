"""Classes or clusters, with their ellipses and the regions that they win."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from mahalo import checks
from mahalo.display import counted
from mahalo.errors import DataError, quietly
from mahalo.model.gaussian import Gaussian
from mahalo.model.mixture import Mixture
from mahalo.plots import canvas
from mahalo.plots.cloud import Cloud, draw_rows
from mahalo.plots.ellipsoids import draw_density
from mahalo.plots.planes import Plane, outline
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask
from mahalo.rows.labels import group_rows
from mahalo.rows.sources.view import View
from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.cluster import Clustering

_MOST_NAMED, _PIXELS = 20, 300
# The frame holds every Gaussian to this distance, and all but this share of rows at each side.
_FARTHEST, _MOST_CUT = 5.0, 0.02


def groups(
    X: Data,
    model: Mixture | Clustering,
    labels: PerRow | None = None,
    *,
    columns: ColumnChoice | None = None,
    mass: float = 0.9,
    regions: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's rows, an ellipse for each of its components, and the region that it wins.

    More than two columns are seen along the first two discriminant axes (`Mixture.transform`). The
    regions are those of the columns or axes shown, which are the model's own only if it has no
    others.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
    model : Mixture or Clustering
    labels : array of shape (n,), or a column's name
        The rows' true groups. By default, those that the model gives them.
    columns : names or positions, optional
    mass : float
        The share of a Gaussian that its ellipse holds.
    regions : bool
        Tint each place by its most probable group.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> y = np.arange(150) % 3
    >>> X = np.random.default_rng(0).normal(size=(150, 4)) + 4 * np.eye(4)[y]
    >>> mahalo.plots.groups(X, mahalo.fit_classifier(X, y), y).get_xlabel()
    'discriminant axis 1'
    """
    mixture = getattr(model, "model", model)
    if not isinstance(mixture, Mixture):
        raise DataError(f"Expected a Mixture or a Clustering, not a {type(model).__name__}.")
    mass = checks.fraction(mass, "mass", ends=False)
    rows = mixture._rows(X, labels).repeatable()
    if mixture._encoding:
        seen_by = functools.partial(_labelled_and_seen, mixture)
        rows = View(rows, seen_by, len(mixture._first.mean), mixture._first.columns)
        mixture = mixture._with(mixture._components)
    cloud = Cloud.of(rows, columns, mixture.columns, predict=mixture.predict)
    plane, points, seen = _view(cloud, mixture)
    shares, gaussians = zip(*(component[1:] for component in seen.components), strict=True)
    assert cloud.labels is not None
    framed = _framed(points, gaussians)
    points, outside = points[framed], int((~framed).sum())
    members, ax, entries = dict(group_rows(cloud.labels[framed])), canvas.single(ax), []
    for index, label in enumerate(mixture.labels.tolist()):
        colour = canvas.COLOURS[index % len(canvas.COLOURS)]
        marker = canvas.MARKERS[index % len(canvas.MARKERS)]
        own = points[members.pop(label, [])]
        if points.shape[1] == 1:
            draw_rows(ax, own, colour, points)
        else:
            canvas.dots(ax, own, colour, marker, len(points))
        for part in seen._members[index]:
            gaussian = gaussians[part]
            if points.shape[1] == 1:
                draw_density(ax, gaussian, colour, shares[part])
                ax.plot(gaussian.mean, 0, marker, color=colour, clip_on=False)
            else:
                ax.plot(*outline(gaussian, gaussian.radius(mass)).T, color=colour, zorder=2)
                ax.plot(*gaussian.mean, marker, color=colour, markeredgecolor="black", zorder=3)
        entries.append((Line2D([], [], color=colour, marker=marker), canvas.short(label, 24)))
    if members and points.shape[1] > 1:
        others = points[np.concatenate(list(members.values()))]
        entries.append((canvas.dots(ax, others, canvas.GREY, "*", len(points)), "no known group"))
    if regions:
        _shade(ax, seen)
    if len(entries) > _MOST_NAMED:
        rest = f"{len(entries) - _MOST_NAMED + 1:,} more"
        entries[_MOST_NAMED - 1 :] = [(Line2D([], [], linestyle="none"), rest)]
    longest = max(len(label) for _, label in entries)
    canvas.legend(ax, entries, min(max(56 // (longest + 6), 2), 7))
    canvas.label_axes(ax, [*plane.names, "density"][:2])
    held = f"ellipses hold {canvas.percent(mass)}" * (points.shape[1] > 1)
    beyond = f"{counted(outside, 'row')} beyond the frame" * bool(outside)
    canvas.remark(ax, "; ".join(filter(None, [held, cloud.remark, beyond])))
    return ax


def _framed(points: Floats, gaussians: Sequence[Gaussian]) -> Mask:
    """All but the few far rows that would squeeze the groups into a corner."""
    if points.shape[1] == 1:
        return np.ones(len(points), bool)
    bulk = np.quantile(points, [_MOST_CUT, 1 - _MOST_CUT], axis=0)
    reach = np.vstack([bulk, *(outline(each, _FARTHEST) for each in gaussians)])
    margin = 0.1 * np.ptp(reach, axis=0)
    inside = (points >= reach.min(axis=0) - margin) & (points <= reach.max(axis=0) + margin)
    return np.asarray(inside.all(axis=1))


def _labelled_and_seen(mixture: Mixture, table: Table) -> Table:
    """Rows with categories are drawn in the Gaussians' columns, but labelled by all of theirs."""
    labels = mixture.predict(table) if table.labels is None else table.labels
    return mixture._seen(table).with_labels(labels)


def _view(cloud: Cloud, mixture: Mixture) -> tuple[Plane, Floats, Mixture]:
    """The plane to draw, and the rows and the mixture as they are seen in it."""
    parts = mixture._components
    if not np.array_equal(cloud.chosen, np.arange(len(mixture._first.mean))):
        parts = parts.marginal(cloud.chosen)
    if len(cloud.chosen) < 3:
        return Plane(cloud.names), cloud.values, mixture._with(parts)
    cloud = replace(cloud, values=parts.warped(Table(cloud.values)).values)
    parts = replace(parts, warps=None)
    plane = Plane.separating(cloud, mixture._with(parts))
    parts = replace(parts, gaussians=tuple(map(plane.gaussian, parts.gaussians)))
    return plane, plane.rows(cloud.values), mixture._with(parts)


def _shade(ax: Axes, seen: Mixture) -> None:
    """Tint each place by the group with the largest share × density there."""
    width = len(seen._first.mean)
    if any(gaussian.rank < width for gaussian in seen._components.gaussians):
        return  # The groups lie on a line, and no place beside it belongs to any.
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    middles = (np.arange(_PIXELS) + 0.5) / _PIXELS
    steps = [left + (right - left) * middles, bottom + (top - bottom) * middles][:width]
    places = np.column_stack([axis.ravel() for axis in np.meshgrid(*steps)])
    with quietly():
        winners = seen._assign(Table(places))
    tints = to_rgba_array(list(canvas.COLOURS), alpha=0.12)[winners % len(canvas.COLOURS)]
    ax.imshow(
        tints.reshape(-1, _PIXELS, 4),
        extent=(left, right, bottom, top),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        zorder=0,
    )
