"""The columns that changed, in each table."""

import numpy as np
from matplotlib.axes import Axes

from mahalo.errors import DataError
from mahalo.plots import canvas
from mahalo.rows.arrays import AnyArray, Floats
from mahalo.rows.schema import Levels
from mahalo.sketch import Profile
from mahalo.tasks.difference import Difference

_MOST_PANELS, _ACROSS, _MOST_LEVELS, _BINS, _MOST_POINTS = 6, 3, 8, 30, 1000


def changes(found: Difference, *, ax: AnyArray | None = None) -> AnyArray:
    """Draw each changed column in both tables, or in each group.

    Numbers get histograms, and categories bars. A column whose relation to another has changed is
    drawn against that one.

    Parameters
    ----------
    found : Difference
        From `difference`, of rows. Up to six columns are drawn or, if none changed, the likeliest.
        Of many groups, the first seven are.
    ax : array of matplotlib axes, optional
        In rows of three, with one for each column.

    Returns
    -------
    array of matplotlib axes

    Examples
    --------
    >>> A, B = np.random.default_rng(0).normal(size=(2, 300, 3))
    >>> axes = mahalo.plots.changes(mahalo.difference(A, B + [0, 1, 0]))
    """
    if not isinstance(found, Difference) or (samples := found._samples) is None:
        raise DataError("Pass the result of `difference`, on rows.")
    shown = (found.changed or found.ranking[:1])[:_MOST_PANELS]
    across = min(len(shown), _ACROSS)
    axes = canvas.grid(ax, -(-len(shown) // across), across, 3.6)
    labels = [canvas.short(label, 14) for label in found.groups] if found._grouped else None
    tables = samples.values[: len(canvas.COLOURS)]
    partners = {f.columns[0]: f.columns[-1] for f in found.findings if f.kind == "relation"}
    for panel, name in zip(axes.flat, shown, strict=False):
        column, partner = (samples.names.index(each) for each in (name, partners.get(name, name)))
        if partner != column:
            _scatter(panel, [table[:, [partner, column]] for table in tables])
            canvas.label_axes(panel, [_title(samples.names[partner]), _title(name)])
        elif column in samples.schema.levels:
            _bars(panel, [table[:, column] for table in tables], samples.schema.levels[column])
            canvas.label_axes(panel, ["share of the rows", _title(name)])
        else:
            _histograms(panel, [table[:, column] for table in tables])
            canvas.label_axes(panel, [_title(name), "share of the rows"])
        handles = [*panel.containers, *panel.lines] or list(panel.patches)
        canvas.legend(panel, list(zip(handles, labels or ["first", "second"], strict=False)))
    for panel in axes.flat[len(shown) :]:
        panel.set_axis_off()
    return axes


def _title(name: str | int) -> str:
    return name if isinstance(name, str) else f"column {name}"


def _histograms(ax: Axes, columns: list[Floats]) -> None:
    """Each table's wild cells are drawn at the ends."""
    profiles = [Profile.of(cells[:, None]) for cells in columns if not np.isnan(cells).all()]
    edges = np.histogram_bin_edges([each.quantiles[[0, -1], 0] for each in profiles] or [0], _BINS)
    if (step := min((each.steps[0] for each in profiles), default=0)) > np.ptp(edges) / 1e4:
        # Bins that hold equally many of the column's steps.
        width = step * np.ceil((edges[1] - edges[0]) / step)
        edges = np.arange(edges[0] - step / 2, edges[-1] + width, width)
    for cells, colour, dashes in zip(columns, canvas.COLOURS, canvas.DASHES * 2, strict=False):
        counts = np.histogram(np.clip(cells[~np.isnan(cells)], edges[0], edges[-1]), edges)[0]
        ax.stairs(counts / len(cells), edges, color=colour, linestyle=dashes, linewidth=1.6)
    canvas.few_ticks(ax, 5)
    if any(missing := [float(np.isnan(cells).mean()) for cells in columns]):
        canvas.remark(ax, f"missing: {', '.join(map(canvas.percent, missing))}")


def _bars(ax: Axes, columns: list[Floats], levels: Levels) -> None:
    """The levels whose shares differ most, taken in turn from those that each table has most of."""
    names = [*(canvas.short(level, 18) for level in levels), "(missing)"]
    codes = (np.nan_to_num(cells, nan=len(levels)).astype(np.intp) for cells in columns)
    shares = np.array([np.bincount(own, minlength=len(names)) / len(own) for own in codes])
    order = np.argsort(-np.ptp(np.sqrt(shares), axis=0), kind="stable")
    is_leader = shares[:, order].argmax(axis=0) == np.arange(len(columns))[:, None]
    turns = is_leader.cumsum(axis=1).T[is_leader.T]
    chosen = np.sort(order[np.argsort(turns, kind="stable")[:_MOST_LEVELS]])
    chosen, height = chosen[shares[:, chosen].any(axis=0)], 0.8 / len(columns)
    for place, own in enumerate(shares[:, chosen]):
        heights = np.arange(len(chosen)) - 0.4 + height * (place + 0.5)
        ax.barh(heights, own, height, color=canvas.COLOURS[place], hatch="//" * (place % 2))
    ax.set_yticks(range(len(chosen)), [names[code] for code in chosen], **canvas.PLAIN)
    ax.invert_yaxis()


def _scatter(ax: Axes, tables: list[Floats]) -> None:
    for rows, colour, marker in zip(tables, canvas.COLOURS, canvas.MARKERS, strict=False):
        canvas.dots(ax, rows[:: -(-len(rows) // _MOST_POINTS)], colour, marker)
    canvas.few_ticks(ax, 5)
    if max(map(len, tables)) > _MOST_POINTS:
        canvas.remark(ax, "a sample of the rows")
