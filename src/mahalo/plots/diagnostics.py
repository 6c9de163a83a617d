"""Whether a Gaussian suits the rows, which rows it does not, and why."""

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mahalo import checks
from mahalo.display import counted
from mahalo.errors import DataError, quietly
from mahalo.model.gaussian import Gaussian
from mahalo.plots import canvas
from mahalo.rows import as_rows
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.sampling import Sample
from mahalo.rows.types import Data, PerRow
from mahalo.tasks.outliers import Outliers, outliers

_EVEN, _TAIL = 2000, 300
_ROUND = (1, 2, 5, 10, 20, 50, 100, 200, 500)


def quantiles(X: Data | Outliers, *, ax: Axes | None = None) -> Axes:
    """Draw the sorted distances against those expected of as many Gaussian rows.

    Gaussian rows follow the line, and each stays within the band 99% of the time.

    Parameters
    ----------
    X : rows, or an Outliers
        Rows get the classical fit. An `Outliers` may be robust, by group or of new rows.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> ax = mahalo.plots.quantiles(X)
    """
    result = X if isinstance(X, Outliers) else outliers(X, robust=False)
    tested = (np.asarray(result.p_value) >= 0) & (np.asarray(result.df) > 0)
    if not tested.any():
        raise DataError("No row has a p-value: the rows are too few for their columns, or equal.")
    distances = np.sort(np.asarray(result.distance)[tested])
    count, finite = len(distances), int(np.isfinite(distances).sum())
    ranks = _thinned(finite)
    # The share of the law beyond each sorted distance has a Beta distribution.
    beyond = scipy.special.betaincinv(count - ranks, ranks + 1, [[0.995], [0.5], [0.005]])
    low, expected, high = _distances_at(beyond, result, np.asarray(result.df)[tested])
    ax = canvas.single(ax)
    band = ax.fill_between(expected, low, high, color=canvas.SKY, alpha=0.3, linewidth=0)
    (line,) = ax.plot(expected, expected, color=canvas.INK, linewidth=1)
    rows = canvas.dots(ax, np.column_stack([expected, distances[ranks]]), canvas.RED, crowd=401)
    if finite and (farthest := distances[finite - 1]) > 4 * high[-1]:
        # So that a few wild rows do not flatten the rest.
        ax.set_yscale("symlog", linthresh=1, linscale=0.3)
        if farthest < 1000:
            ax.set_yticks([0, *(t for t in _ROUND if t <= farthest)])
            ax.yaxis.set_major_formatter("{x:g}")
    canvas.legend(ax, [(rows, "rows"), (line, "if Gaussian"), (band, "99% band")])
    canvas.label_axes(ax, ["expected distance", "distance"])
    canvas.remark(ax, _beyond_drawing(count - finite))
    return ax


def _thinned(count: int) -> Indices:
    """Places in a sorted list: all of the top, and fewer and fewer below it."""
    if count <= _EVEN:
        return np.arange(count)
    from_top = [
        np.arange(1, _TAIL),
        np.geomspace(_TAIL, count, _TAIL),
        np.linspace(1, count, _EVEN),
    ]
    return np.unique(count - np.concatenate(from_top).round().astype(np.intp))


def _distances_at(beyond: Floats, result: Outliers, ranks: Floats) -> Floats:
    """Invert the law of the distances, which is a blend where groups or missing cells differ."""
    grid = np.geomspace(1e-4, 1e4, 4000)
    blend, total = np.zeros(len(grid)), 0.0
    for rank, rows in zip(*np.unique(ranks, return_counts=True), strict=True):
        for test in result.model._tests.values():
            if (tail := test.distance_tail(grid**2, rank, result._fitted)) is not None:
                blend, total = blend + rows * test.rows * tail, total + rows * test.rows
    if not total:
        raise DataError("The rows are too few for their columns, so their distances have no law.")
    return np.asarray(np.interp(-np.log(beyond), -np.log(np.fmax(blend / total, 1e-300)), grid))


def robust_distances(
    X: Data, alpha: float = 0.001, *, groups: PerRow | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each row's robust distance against its classical one.

    Rows far above the line pull the classical fit toward themselves, and so hide from it.

    Parameters
    ----------
    X : array of shape (n, d), data frame, Dask collection or list of chunks
    alpha, groups
        As in `outliers`.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> ax = mahalo.plots.robust_distances(X)
    """
    rows = as_rows(X, labels=groups).repeatable()
    robust = outliers(rows, alpha, groups=groups)
    with quietly():
        return draw_distances(robust, outliers(rows, alpha, robust=False, groups=groups), ax)


def draw_distances(robust: Outliers, classical: Outliers, ax: Axes | None) -> Axes:
    points = np.column_stack([classical.distance, robust.distance])
    finite, infinite = np.isfinite(points).all(axis=1), np.isinf(points).any(axis=1)
    flagged, evident = np.asarray(robust.outlier), np.asarray(classical.outlier)
    kinds = (
        ("not flagged", ~flagged & ~evident, canvas.GREY, "o"),
        ("flagged by both fits", flagged & evident, canvas.BLUE, "s"),
        ("robust fit only", flagged & ~evident, canvas.RED, "^"),
        ("classical fit only", ~flagged & evident, canvas.GREEN, "D"),
    )
    shown = np.flatnonzero(finite)
    if len(shown) > _EVEN:
        farthest = np.argpartition(points[shown], -_TAIL, axis=0)[-_TAIL:]
        shown = shown[np.union1d(np.random.default_rng(0).integers(0, len(shown), _EVEN), farthest)]
    ax, entries, drawn = canvas.single(ax), [], len(shown)
    for name, members, colour, marker in kinds:
        if members.any():
            canvas.dots(ax, points[shown[members[shown]]], colour, marker)
            handle = Line2D([], [], color=colour, marker=marker, markersize=4, linestyle="none")
            entries.append((handle, f"{name} ({members.sum():,})"))
    nearest = points[shown].min() if drawn else 0.0
    ax.axline((nearest, nearest), slope=1, color=canvas.INK, linewidth=1)
    canvas.legend(ax, entries, 2)
    canvas.label_axes(ax, ["classical distance", "robust distance"])
    thinned = f"{drawn:,} of {len(points):,} rows drawn, with the farthest. "
    canvas.remark(ax, thinned * (drawn < int(finite.sum())) + _beyond_drawing(int(infinite.sum())))
    return ax


def _beyond_drawing(count: int) -> str:
    return f"{counted(count, 'row')} at infinity not drawn" if count else ""


def contributions(gaussian: Gaussian, row: Data, *, most: int = 10, ax: Axes | None = None) -> Axes:
    """Draw the columns' parts of one row's squared distance.

    Parameters
    ----------
    gaussian : Gaussian
    row : one row of its columns
    most : int
        How many of the largest parts to draw.
    ax : matplotlib Axes, optional

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 3))
    >>> ax = mahalo.plots.contributions(mahalo.fit(X), X[7])
    """
    most = checks.whole_number(most, "most", 1)
    if not isinstance(gaussian, Gaussian):
        raise DataError(f"Expected a Gaussian and then a row, not a {type(gaussian).__name__}.")
    width = len(gaussian.mean)
    is_series = getattr(row, "ndim", 2) == 1 and hasattr(row, "infer_objects")
    if gaussian.columns and is_series and hasattr(row, "to_frame"):
        row = row.to_frame().T.infer_objects()  # A row of pandas, to be matched by its names.
    sample = Sample.of(gaussian._rows(row), 1)
    observed = np.flatnonzero(~np.isnan(sample.values).all(axis=0))
    if sample.total != 1 or not len(observed):
        raise DataError(f"Expected one row that is not empty, but there are {sample.total:,}.")
    cells = sample.table().select(observed)
    with quietly():
        parts = gaussian.marginal(observed).contributions(cells)[0]
    order = np.argsort(-parts, kind="stable")
    names = [gaussian.columns[i] if gaussian.columns else f"column {i}" for i in observed[order]]
    sizes = parts[order]
    remarks = [f"{len(sizes) - most:,} other columns add {canvas.amount(sizes[most:].sum())}"]
    remarks = remarks if len(sizes) > most + 1 else []
    if remarks:
        names, sizes = names[:most], sizes[:most]
    if len(observed) < width:
        remarks.append(f"{width - len(observed):,} missing")
    longest = sizes[np.isfinite(sizes)].max(initial=0) or 1
    ax = canvas.single(ax)
    colours = [canvas.BLUE if np.isfinite(size) else canvas.RED for size in sizes]
    bars = ax.barh(np.arange(len(sizes)), np.minimum(sizes, 1.2 * longest), color=colours)
    labels = [canvas.amount(size) for size in sizes]
    ax.bar_label(bars, labels, padding=3, fontsize="small")
    ax.set_yticks(range(len(sizes)), [canvas.short(name, 22) for name in names], **canvas.PLAIN)
    ax.set_ylim(len(sizes) - 0.4 + 0.6 * bool(remarks), -0.6)
    ax.margins(x=0.25)
    ax.set_xlabel(f"part of D² = {canvas.amount(parts.sum())}")
    canvas.remark(ax, "; ".join(remarks))
    return ax
