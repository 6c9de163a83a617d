"""What all figures share: axes, colours, and text that stays text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from mahalo.display import percent as percent
from mahalo.display import printable
from mahalo.errors import DataError
from mahalo.rows.arrays import AnyArray, Floats

# Okabe and Ito's palette. Nothing is told by colour alone: markers and dashes differ too.
BLUE, ORANGE, GREEN = "#0072B2", "#E69F00", "#009E73"
RED, PINK, SKY = "#D55E00", "#CC79A7", "#56B4E9"
INK, GREY = "#222222", "#929AA3"
COLOURS = (BLUE, ORANGE, GREEN, RED, PINK, SKY, INK)
MARKERS = "o^sDvP<X"
DASHES = ("solid", "dashed", "dotted", "dashdot")
# Without these, a name such as "$x^$" would be typeset, or stop the drawing.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def single(ax: Axes | None, solid: bool = False) -> Axes:
    """The caller's axes, or those of a new figure. `solid` asks for three dimensions."""
    if ax is None:
        options = {"projection": "3d"} if solid else None
        ax = _subplots(1, 1, (6.0, 4.6), options)[0, 0]
    if not isinstance(ax, Axes):
        raise DataError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    if (ax.name == "3d") != solid:
        raise DataError("Axes with projection='3d' suit only the ellipsoids of three columns.")
    if not solid:
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def grid(ax: AnyArray | None, rows: int, columns: int, inches: float) -> AnyArray:
    """The caller's array of axes in this shape, or a new one with panels of this size."""
    if ax is None:
        ax = _subplots(rows, columns, (max(inches * columns, 4), max(inches * rows, 4)))
    if np.size(ax) != rows * columns:
        raise DataError(f"This figure needs {rows}×{columns} axes, but ax holds {np.size(ax)}.")
    axes = np.asarray(ax, dtype=object).reshape(rows, columns)
    for panel in axes.flat:
        single(panel)
    return axes


def _subplots(
    rows: int, columns: int, size: tuple[float, float], options: dict[str, str] | None = None
) -> AnyArray:
    from matplotlib import pyplot

    return pyplot.subplots(
        rows, columns, figsize=size, squeeze=False, layout="constrained", subplot_kw=options
    )[1]


def short(name: object, most: int = 36) -> str:
    """A name on one line, with its middle cut if it is long."""
    text, half = printable(str(name)), most // 2
    return text if len(text) <= most else f"{text[:half]}…{text[half + 1 - most :]}"


def amount(size: float) -> str:
    """A distance or its square, to one decimal unless it is huge."""
    return f"{size:,.1f}" if size < 1e6 else f"{size:.2g}".replace("inf", "∞")


def label_axes(ax: Axes, names: Sequence[str], most: int = 44) -> None:
    for axis, name in zip("xyz", names, strict=False):
        getattr(ax, f"set_{axis}label")(short(name, most), **PLAIN)


def few_ticks(ax: Axes, most: int) -> None:
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 4, 5, 10]))
    ax.tick_params(labelsize="small")


def legend(ax: Axes, entries: Sequence[tuple[Artist | Container, str]], columns: int = 3) -> None:
    """Above the axes, where it hides no data."""
    drawn = ax.legend(
        [handle for handle, _ in entries],
        ["entry"] * len(entries),  # Matplotlib would drop a label that begins with "_".
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=columns,
        frameon=False,
        fontsize="small",
        borderaxespad=0.1,
        columnspacing=1.0,
        handlelength=1.6,
        handletextpad=0.4,
    )
    for text, (_, label) in zip(drawn.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)


def remark(ax: Axes, text: str) -> None:
    """A small note in the lower right corner."""
    if text:
        box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}
        style: dict[str, Any] = {"fontsize": "x-small", "color": INK, "bbox": box, **PLAIN}
        ax.annotate(text, (0.99, 0.015), xycoords="axes fraction", ha="right", va="bottom", **style)


def dots(
    ax: Axes, points: Floats, colour: str, marker: str = "o", crowd: int | None = None
) -> Line2D:
    """Points that get smaller and fainter as the `crowd` of them grows."""
    crowd = max(crowd or len(points), 1)
    return ax.plot(
        *points.T,
        linestyle="none",
        marker=marker,
        color=colour,
        markersize=float(np.clip(16 / crowd**0.25, 1.8, 5)),
        markeredgewidth=0,
        alpha=float(np.clip(25 / crowd**0.5, 0.3, 0.75)),
        rasterized=crowd > 400,
        zorder=1.5,
    )[0]
