"""Whether rows look like a series."""

import numpy as np
import scipy

from mahalo.errors import DataWarning, Remedy
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask

_ROWS, _COLUMNS, _LAG = 2000, 32, 8
# The excess of cells that are nearer to the last row. An autocorrelation of 0.5 gives this much.
_NOTICEABLE, _ERRORS = 0.2, 5
# A step between groups is rarer than this among Gaussian steps, and is at least this part of a step
# between random rows. Where a column that marks the groups changes, steps are this much larger.
_RARE, _FAR, _LARGER = 1e-3, 0.2, 1.5
# In a series, at most this share of the stretches of `_LAG` rows hold such a step.
_MOST_BROKEN = 0.25

SERIAL = DataWarning(
    "Neighbouring rows are alike, which makes false alarms on later rows more frequent.",
    Remedy("if the rows are in time order, and not just sorted, pass {}", ordered=True),
)


def looks_serial(table: Table) -> bool:
    """A sign test, on the first rows, of whether a cell is nearer to the last than to an older one.

    Sorting by a column or by large groups makes both equally near, except in the sorted columns,
    which are known by moving one way. Small groups are known by the jumps between them.
    """
    if table.count < 4 * _LAG:
        return False
    first = table.block(slice(0, min(table.count, _ROWS)))
    columns = range(0, table.width, -(-table.width // _COLUMNS))
    cells = first.select(columns).to_host()
    with np.errstate(all="ignore"):
        last, older = cells[_LAG:] - cells[_LAG - 1 : -1], cells[_LAG:] - cells[:-_LAG]
        rises, falls = (np.stack([last, older]) > 0).sum(1), (np.stack([last, older]) < 0).sum(1)
        wanders = (3 * np.minimum(rises, falls) > rises + falls).all(axis=0)
        wanders &= [column not in table.schema.levels for column in columns]
        signs = np.nan_to_num(np.sign(np.abs(older) - np.abs(last))[:, wanders])
    votes = signs.sum(axis=1) / max(signs.shape[1], 1)
    least = max(_NOTICEABLE, _ERRORS * votes.std() / len(votes) ** 0.5)
    if votes.mean() <= least:
        return False
    broken = np.convolve(_jumps(cells), np.ones(_LAG), "valid") > 0
    return bool(broken.mean() <= _MOST_BROKEN and votes[~broken].mean() > least)


def _jumps(cells: Floats) -> Mask:
    """Which steps from one row to the next seem to lead into another group."""
    known, counts = np.nan_to_num(cells, nan=np.inf).T, (~np.isnan(cells)).sum(axis=0)
    ranks = [np.sort(x).searchsorted(x) + np.sort(x).searchsorted(x, "right") for x in known]
    shares = np.where(np.isnan(cells), np.nan, np.transpose(ranks) / (2 * counts + 1))
    steps = np.nan_to_num(np.diff(scipy.special.ndtri(shares), axis=0))
    moves, jumps = steps != 0, np.zeros(len(steps), bool)
    if not (graded := moves.mean(axis=0) > 0.5).any():
        return jumps
    steps = steps[:, graded]
    # Two random normal scores differ by 2 in mean square.
    sizes = (steps**2).mean(axis=1) / 2
    for marks in moves[:, ~graded].T:
        if marks.any() and not marks.all():
            usual = sizes[~marks].mean()
            jumps |= marks & (np.mean(sizes[marks]) > max(_LARGER * usual, _FAR))
    axes, lengths, _ = np.linalg.svd(steps, full_matrices=False)
    axes = axes[:, lengths > 1e-6 * lengths[0]]
    squared = (axes**2).sum(axis=1)
    rare, middle = scipy.special.chdtri(axes.shape[1], [_RARE, 0.5])
    return np.asarray(jumps | ((squared > np.median(squared) * rare / middle) & (sizes > _FAR)))
