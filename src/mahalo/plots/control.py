"""The control chart: each row's distance in time order, against the limit."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import FuncFormatter

from mahalo.errors import DataError, Remedy
from mahalo.plots import canvas
from mahalo.rows.arrays import AnyArray, Floats
from mahalo.rows.types import ArrayLike
from mahalo.tasks.outliers import Episode, Outliers
from mahalo.tasks.outliers.ordered.series_test import SeriesTest

MOST_POINTS = 3000
# With rows this many times the limit, a straight axis would flatten all the others.
_TALL = 5


def control(found: Outliers, times: ArrayLike | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a control chart: the distances in time order, their limit, and the episodes.

    Parameters
    ----------
    found : Outliers
        From `outliers(X, ordered=True)`, or from its model's `score`. With groups, each distance
        is divided by its own group's limit.
    times : array of shape (n,), optional
        Each row's time. By default, its number.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 3))
    >>> ax = mahalo.plots.control(mahalo.outliers(X, ordered=True))
    """
    if not isinstance(found, Outliers) or not found.model._ordered:
        raise DataError(
            "A control chart shows the outliers among rows in time order.",
            Remedy("pass the result of outliers with {}", ordered=True),
        )
    found = Outliers(found.model, np.asarray(found._verdicts), found.threshold, found._fitted)
    count, clock = len(found.distance), None if times is None else np.asarray(times)
    if clock is not None and (clock.shape != (count,) or clock.dtype.kind in "SU"):
        raise DataError(f"times must hold a number or a date for each of the {count:,} rows.")
    step = max(-(-count // MOST_POINTS), 1)
    return draw_control(found, peaks(found, step), found.episodes, step, clock, ax)


def peaks(found: Outliers, step: int, start: int = 0) -> Floats:
    """The number and the height of the farthest in every `step` rows, so that no spike is lost."""
    heights = found.distance
    if found.model._grouped:
        heights = heights / _limits(found)[found._verdicts["series"]]
    padded = np.append(np.fmax(heights, -1.0), np.full(-len(heights) % step, -1.0))
    rows = padded.reshape(-1, step).argmax(axis=1) + np.arange(0, len(heights), step)
    return np.array([start + rows, heights[rows]])


def draw_control(
    found: Outliers,
    points: Floats,
    episodes: Sequence[Episode],
    step: int,
    times: AnyArray | None,
    ax: Axes | None,
) -> Axes:
    """`found` gives only the model and the threshold, and `points` are from `peaks`."""
    ax, grouped, heights = canvas.single(ax), found.model._grouped, points[1]
    limit = 1.0 if grouped else float(_limits(found)[0])

    def place(rows: ArrayLike) -> AnyArray:
        return np.asarray(rows, int) if times is None else times[np.asarray(rows, int)]

    # Rows that are all but infinitely far are drawn at the top.
    top = heights[heights < 1e4 * limit].max(initial=limit) * 1.2
    x, y, over = place(points[0]), np.minimum(heights, top), heights >= limit
    (line,) = ax.plot(x, y, color=canvas.BLUE, linewidth=0.6)
    (marks,) = ax.plot(x[over], y[over], ".", color=canvas.RED, markersize=3.5)
    bar = ax.axhline(limit, color=canvas.INK, linestyle="dashed", linewidth=0.9)
    entries = [(line, "distance"), (bar, f"limit at p = {found.threshold:.2g}"), (marks, "flagged")]
    for one in sorted(episodes, key=lambda one: -one.length)[:100]:
        ax.axvspan(*place([one.start, one.end]), color=canvas.RED, alpha=0.12, linewidth=0)
    if top > _TALL * limit:
        ax.set_yscale("log")
        ax.set_ylim(max(np.nanmin(y), limit / 10), 1.3 * top)
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.set_ylabel("distance ÷ its group's limit" if grouped else "distance")
    ax.set_xlabel("row" if times is None else "")
    if x.dtype.kind in "MO":
        dates = ConciseDateFormatter(ax.xaxis.get_major_locator())  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(dates)
    canvas.legend(ax, entries[: 2 + bool(over.any())])
    canvas.remark(ax, f"the farthest of every {step:,} rows" * (step > 1))
    return ax


def _limits(found: Outliers) -> Floats:
    tests = found.model._tests.values()
    return np.array([test.limit(found.threshold) for test in tests if isinstance(test, SeriesTest)])
