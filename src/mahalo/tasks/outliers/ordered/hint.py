"""Whether rows look like a series."""

import numpy as np

from mahalo.errors import DataWarning, Remedy
from mahalo.rows import Table

_ROWS, _COLUMNS, _LAG = 2000, 32, 8
# The excess of cells that are nearer to the last row. An autocorrelation of 0.3 gives this much.
_NOTICEABLE, _ERRORS = 0.1, 5

SERIAL = DataWarning(
    "Neighbouring rows are alike, which makes false alarms on later rows more frequent.",
    Remedy("if the rows are in time order, and not just sorted, pass {}", ordered=True),
)


def looks_serial(table: Table) -> bool:
    """A sign test, on the first rows, of whether a cell is nearer to the last than to an older one.

    Sorting by a column or by large groups makes both equally near, except in the sorted columns,
    which are known by moving one way.
    """
    if table.count < 4 * _LAG:
        return False
    first = table.block(slice(0, min(table.count, _ROWS)))
    cells = first.select(range(0, table.width, -(-table.width // _COLUMNS))).to_host()
    with np.errstate(all="ignore"):
        last, older = cells[_LAG:] - cells[_LAG - 1 : -1], cells[_LAG:] - cells[:-_LAG]
        rises, falls = (np.stack([last, older]) > 0).sum(1), (np.stack([last, older]) < 0).sum(1)
        wanders = (3 * np.minimum(rises, falls) > rises + falls).all(axis=0)
        signs = np.nan_to_num(np.sign(np.abs(older) - np.abs(last))[:, wanders])
    votes = signs.sum(axis=1) / max(signs.shape[1], 1)
    return bool(votes.mean() > max(_NOTICEABLE, _ERRORS * votes.std() / len(votes) ** 0.5))
