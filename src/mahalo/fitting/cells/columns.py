"""Which columns of a sample are numbers and which are choices, and how numbers are gauged."""

from typing import NamedTuple

import numpy as np

from mahalo.fitting.warping import marginal_warps
from mahalo.model.cells.choices import Choices
from mahalo.model.cells.committee import Gauge
from mahalo.model.cells.margins import Margins
from mahalo.model.indicators import Indicators
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch import Sketch
from mahalo.sketch.profile import FEW_VALUES, SHARES

# A column of few values is a scale only if its values have this many rows each, on average.
_ROWS_PER_LEVEL = 4


class Arrangement(NamedTuple):
    """The sketch's `columns` that vary: first the numbers and then the `choices`, canonically.

    Attributes
    ----------
    novelty : for each of the choices, the share of its values that are none of its levels
    values : the rows in those columns, each as often as it occurs
    tame : the same, without wild and stray values
    """

    columns: Indices
    choices: Choices
    novelty: Floats
    margins: Margins
    values: Floats
    tame: Floats

    @classmethod
    def of(cls, sketch: Sketch) -> "Arrangement":
        values, profile = sketch.values[sketch.repeated()], sketch.profile
        numeric = ~np.isin(np.arange(values.shape[1]), sketch.schema.categories)
        tame = np.where(profile.wild(values) & numeric, np.nan, values)
        steps = np.where(profile.steps > 0, profile.steps, profile.scale)
        tame[0, np.isnan(tame).all(axis=0)] = 0.0
        margins = Margins.of(tame, profile.scale, steps, sketch.precision)
        margins.ends[:, ~numeric] = [[0], [np.iinfo(np.int32).max]]
        tame[margins.beyond(tame)] = np.nan
        indicators = Indicators.of(sketch.table(), sketch.order)
        numbers, found = [], {}
        for column in sketch.order.tolist():
            levels, counts = np.unique(tame[~np.isnan(tame[:, column]), column], return_counts=True)
            common = counts > 1
            if not numeric[column]:
                common = np.isin(levels, indicators.codes[indicators.columns == column])
            elif len(levels) > 1 and len(levels) > min(FEW_VALUES, counts.sum() / _ROWS_PER_LEVEL):
                numbers.append(column)
                continue
            if common.sum() > 1:
                # Good and Turing's estimate, which is never quite 0.
                novelty = ((~common).sum() + 0.5) / counts.sum()
                found[column] = levels[common], counts[common] / counts[common].sum(), [novelty]
        levels, shares, novelty = (
            np.concatenate([[], *(parts[at] for parts in found.values())]) for at in range(3)
        )
        owners = np.arange(len(found)).repeat([len(parts[0]) for parts in found.values()])
        columns = np.array([*numbers, *found], np.intp)
        choices = Choices(numeric[list(found)], owners, levels, shares)
        rest = margins.select(columns), values[:, columns], tame[:, columns]
        return cls(columns, choices, novelty, *rest)

    @property
    def numbers(self) -> int:
        return len(self.columns) - len(self.choices.ordered)


def gauges(numbers: Floats, margins: Margins) -> list[Gauge]:
    """One for the plain numbers and, if any column is skewed, one for the warped ones."""
    ordered, counts = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
    quantiles = np.take_along_axis(ordered, np.rint(np.outer(SHARES, counts - 1)).astype(int), 0)
    low, high = quantiles[[1, -2]]
    usual = quantiles.clip(*np.where(high > low, (low, high), quantiles[[0, -1]]))
    scale = np.where(
        quantiles[-1] > quantiles[0], usual.std(axis=0), margins.deviations[: len(low)]
    )
    found = [Gauge(None, usual.mean(axis=0), scale)]
    ends = margins.ends[:, : len(counts)]
    # Many values at one end, such as zeros, count as censored: a warp would make a spike of them.
    tied = quantiles == quantiles[[0, -1], None]
    below, above = tied[0][::-1].cumsum(axis=0)[::-1], tied[1].cumsum(axis=0)
    spread = quantiles + (above.clip(1) - below.clip(1)) / len(SHARES) * found[0].scale
    if len(counts) and (warps := marginal_warps(spread.T.copy(), ends, len(numbers))):
        warped = Gauge(warps, 0 * low, 1 + 0 * low)(usual)
        found.append(Gauge(warps, warped.mean(axis=0), np.where(high > low, warped.std(0), scale)))
    return found
