"""How alike matching has made the two groups."""

import numpy as np
from matplotlib.axes import Axes

from mahalo.errors import DataError
from mahalo.plots import canvas
from mahalo.tasks.pairs.result import BALANCED, Pairs

_MOST_COVARIATES = 25


def balance(pairs: Pairs, *, ax: Axes | None = None) -> Axes:
    """Draw each covariate's standardised difference before and after matching (a Love plot).

    Parameters
    ----------
    pairs : Pairs
        From `match_pairs`. Of many covariates, those that differ most after matching are drawn.
    ax : matplotlib axes, optional

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> pairs = mahalo.match_pairs([[30], [33], [32], [26], [60]], [1, 1, 0, 0, 0])
    >>> ax = mahalo.plots.balance(pairs)
    """
    if not isinstance(pairs, Pairs):
        raise DataError(f"Pass the result of match_pairs, not {type(pairs).__name__}.")
    rows = sorted(pairs.balance, key=lambda row: abs(row.after))[-_MOST_COVARIATES:]
    rows.sort(key=lambda row: abs(row.before))
    before, after = np.array([(row.before, row.after) for row in rows]).T
    ax, heights = canvas.single(ax), np.arange(len(rows))
    band = ax.axvspan(-BALANCED, BALANCED, color=canvas.GREY, alpha=0.2, linewidth=0)
    ax.axvline(0, color=canvas.GREY, linewidth=0.8)
    ax.hlines(heights, before, after, color=canvas.GREY, linewidth=0.8)
    (old,) = ax.plot(before, heights, "o", color=canvas.ORANGE, markerfacecolor="white")
    (new,) = ax.plot(after, heights, "o", color=canvas.BLUE)
    ax.set_yticks(heights, [canvas.short(row.covariate) for row in rows], **canvas.PLAIN)
    ax.set_xlabel("treated minus control, in standard deviations")
    canvas.legend(ax, [(old, "before"), (new, "after"), (band, f"within {BALANCED}")])
    if len(rows) < len(pairs.balance):
        canvas.remark(ax, f"the {len(rows)} least balanced of {len(pairs.balance):,} covariates")
    return ax
