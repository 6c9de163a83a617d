"""The cell map: which cells of the worst rows seem wrong, and in which direction."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch

from mahalo import checks
from mahalo.display import counted
from mahalo.errors import DataError
from mahalo.plots import canvas
from mahalo.rows.arrays import AnyArray
from mahalo.tasks.cells import Check
from mahalo.tasks.cells.fitted import FittedCells
from mahalo.tasks.cells.judging import WRONG

_MOST_COLUMNS = 24
_KINDS = (
    ("▲", "too high", canvas.RED),
    ("▼", "too low", canvas.BLUE),
    ("×", "other level", canvas.PINK),
)
_RIGHT, _MISSING = "#F1F3F5", "#FFFFFF"


def cell_map(checked: Check, count: int = 25, *, ax: Axes | None = None) -> Axes:
    """Draw the rows that are likeliest to have wrong cells, with those cells marked.

    The deeper a cell's colour, the likelier it is to be wrong. Of many columns, the 24 with most
    such cells are drawn.

    Parameters
    ----------
    checked : Check
    count : int
        How many rows, at most.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(50, 5, size=(300, 4))
    >>> X[7, 2] *= 10
    >>> ax = mahalo.plots.cell_map(mahalo.check(X))
    """
    if not isinstance(checked, Check):
        raise DataError(f"Pass the result of `check`, not a {type(checked).__name__}.")
    count = checks.whole_number(count, "count", 1)
    return draw_cells(checked.model, np.asarray(checked._records), count, ax)


def draw_cells(model: FittedCells, records: AnyArray, count: int, ax: Axes | None) -> Axes:
    chances = records["probability"]
    flagged = int((chances > WRONG).any(axis=1).sum())
    rows = np.sort(np.argsort(-chances.max(axis=1), kind="stable")[: min(flagged or count, count)])
    columns = np.sort(np.argsort(-chances[rows].sum(axis=0), kind="stable")[:_MOST_COLUMNS])
    chances, values, suggestions = (
        records[name][np.ix_(rows, columns)] for name in ("probability", "value", "suggestion")
    )
    kinds = np.where(np.isin(columns, model._schema.categories), 2, values < suggestions)
    colours = np.array([to_rgb(colour) for *_, colour in _KINDS])[kinds]
    colours = to_rgb(_RIGHT) + chances[..., None] * (colours - to_rgb(_RIGHT))
    colours[np.isnan(values)] = to_rgb(_MISSING)

    ax = canvas.single(ax)
    edges = (np.arange(size + 1) - 0.5 for size in chances.shape[::-1])
    ax.pcolormesh(*edges, colours.clip(0, 1), edgecolors="white", linewidth=1)
    for row, column in np.argwhere(chances > WRONG).tolist():
        ink = "white" if chances[row, column] > 0.7 else canvas.INK
        ax.text(
            column, row, _KINDS[kinds[row, column]][0], ha="center", va="center", color=ink, size=7
        )
    names = [canvas.short(model._names[column], 18) for column in columns]
    ax.set_xticks(
        range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", **canvas.PLAIN
    )
    every = -(-len(rows) // 40) or 1
    ax.set_yticks(range(0, len(rows), every), map(str, rows[::every]))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(labelsize="x-small", length=0)
    ax.spines[:].set_visible(False)
    ax.set_ylabel(
        f"row ({len(rows)} of {counted(flagged, 'row')} with a doubtful cell)"
        if flagged > len(rows)
        else "row"
    )
    entries = [(Patch(color=colour), f"{mark} {words}") for mark, words, colour in _KINDS]
    missing = Patch(facecolor=_MISSING, edgecolor=canvas.GREY)
    canvas.legend(ax, [*entries, (missing, "missing")], columns=4)
    return ax
