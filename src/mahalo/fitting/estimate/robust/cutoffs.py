"""How far from the best half a clean row can lie.

The search picks the half that fits most tightly, so in small samples the other rows look much
farther out than any formula allows for. `cutoffs.json` holds that excess, as simulated by
`tools/tabulate_cutoffs.py`.
"""

import functools
import json
import math
from importlib import resources
from typing import Any

import numpy as np
import scipy

from mahalo.fitting.estimate.robust.search import half

# Reweighting gives up a share in this range. Few rows cannot spare the usual 2.5%.
_TRIMMED, _ROWS_FOR_MOST = (0.01, 0.025), 35


def trimmed_share(rows: int) -> float:
    """The share of clean rows that reweighting gives up."""
    return min(max(_TRIMMED[1] * rows / _ROWS_FOR_MOST, _TRIMMED[0]), _TRIMMED[1])


def truncation_factor(kept: float, width: int) -> float:
    """What restores the covariance of a Gaussian cut down to its central share `kept`."""
    return float(kept / scipy.special.chdtr(width + 2, scipy.special.chdtri(width, 1 - kept)))


def large_sample_cutoff(rows: int, width: int) -> float:
    quantile = float(scipy.special.chdtri(width, trimmed_share(rows)))
    return quantile * truncation_factor(half(rows, width) / rows, width)


def cutoff(rows: int, width: int) -> float:
    """The squared distance, by the best half's own covariance, that `trimmed_share` exceed."""
    table = _table()
    ratio, ratios = rows / (width + 1), table["rows_per_parameter"]
    by_width = [np.interp(math.log(ratio), np.log(ratios), row) for row in table["log_excess"]]
    excess = float(np.interp(math.log(width), np.log(table["widths"]), by_width))
    return large_sample_cutoff(rows, width) * math.exp(excess * min(ratios[-1] / ratio, 1.0))


@functools.cache
def _table() -> dict[str, Any]:
    return dict(json.loads(resources.files(__package__).joinpath("cutoffs.json").read_bytes()))
