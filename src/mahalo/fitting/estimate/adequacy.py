"""Decide whether some rows can carry a fit, and say why not."""

import numpy as np

from mahalo.display import counted
from mahalo.errors import DataError, Remedy, name_columns, warn
from mahalo.moments.statistics import Statistics


def check_cells(statistics: Statistics) -> None:
    """Refuse a single row, and columns with no observed cell. The weights must count rows."""
    if statistics.total <= 1 + 1e-9:
        raise DataError(
            f"A fit needs more than one sample, but the rows or their weights add up to "
            f"{statistics.total:g}. A row whose weight is zero does not count."
        )
    if statistics.incomplete and len(empty := np.flatnonzero(statistics.observed.count == 0)):
        raise DataError(
            f"Every cell is missing in {name_columns(empty, statistics.columns)}. "
            "Leave such columns out."
        )


def check_determined(freedom: float, width: int, *remedies: Remedy) -> None:
    """`freedom` is the number of rows, less the number of means taken from them."""
    if freedom < width:
        raise DataError(
            f"There are too few rows to determine a full covariance of {counted(width, 'column')}: "
            f"it takes {np.ceil(width - freedom):,.0f} more.",
            *remedies,
        )


def check_loss(statistics: Statistics, asked: bool, has_em: bool = False) -> None:
    """Warn that incomplete rows are left out, or refuse if that is most of them unasked."""
    if (incomplete := statistics.incomplete) is None:
        return
    complete = statistics.complete.rows
    loss = f"{incomplete.count:,.10g} of {counted(statistics.total, 'row')}"
    if complete > 1 and (asked or incomplete.count <= complete):
        if incomplete.count and not asked:
            warn(f"The fit left out {loss} with missing cells.")
        return
    # Most rows regained by leaving it out; and of equals, the one with the most holes.
    costliest = int(np.lexsort((np.negative(incomplete.observed.count), incomplete.only_gap))[-1])
    gain = incomplete.only_gap[costliest]
    raise DataError(
        f"Missing cells would cost this fit {loss}. The costliest is "
        f"{name_columns([costliest], statistics.columns)}: {complete:,.10g} complete rows with it, "
        f"{complete + gain:,.10g} without.",
        Remedy("leave it out" if gain else "leave it out with others like it"),
        *[Remedy("pass {} to use every observed cell", missing="em")] * has_em,
        *[Remedy("pass {} to fit the complete rows", missing="drop")] * (complete > 1),
    )
