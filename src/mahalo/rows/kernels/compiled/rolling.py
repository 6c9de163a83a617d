"""The compiled form of `rolling_distance`, for full windows."""

import numpy as np

from mahalo.rows.arrays import Floats
from mahalo.rows.kernels.account import NotCompiled
from mahalo.rows.kernels.compiled.loop import Loop

_slide = Loop("rolling.slide")


def slide_window(series: Floats, window: int, doubts: Floats, least: float) -> Floats | None:
    """The D² of the rows after the first `window`, and their fits' counts. `series` is d × rows.

    Give up, with None, until the loop is compiled, and where a column may be dependent: where the
    share of its variance that is unexplained is under `least` plus the sum of the columns' `doubts`
    × mean square ÷ variance.
    """
    size, out = len(series) + 1, np.empty((2, series.shape[1] - window))
    # A first row of ones makes the first step of the elimination centre the sums.
    steps, sums = np.ones((size, 2 * window)), np.empty((size, size + 1, window))
    room = np.empty((size + 5, window))
    try:
        return out if _slide(series, doubts, least, steps, sums, room, out) else None
    except NotCompiled:
        return None
