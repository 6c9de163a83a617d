"""The outlier test of rows in time order, which knows how far along them it is."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy

from mahalo.model.gaussian import Gaussian
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch import Profile
from mahalo.tasks.outliers.base import OutlierTest
from mahalo.tasks.outliers.explanation import record_breaches
from mahalo.tasks.outliers.gaussian_test import GaussianTest
from mahalo.tasks.outliers.verdicts import VERDICT, Verdicts

_BLOCK_CELLS = 1 << 20
# After this many rows, divided by the smoothing, a row's weight is under float64's precision.
_FORGOTTEN = 40


class Stretch(NamedTuple):
    """Consecutive rows: how many, and the moving average of deviations that they alone leave."""

    rows: int = 0
    average: Floats | float = 0.0


@saved_as(
    "series test: test[d]",
    gaussian="gaussian[u]",
    used="index[d][u]",
    whole="gaussian_test[d]",
    smoothing="float",
    reach="float",
    profile="profile[d] | None",
)
@dataclass(frozen=True, eq=False)
class SeriesTest(OutlierTest):
    """New rows get the `whole` test. Each block of fitted rows gets that of the other blocks.

    `gaussian` is of the rows themselves, and may warp them. The tests are of the warped rows or
    of their moving averages. The blocks begin at the rows `starts`. A row has the weight
    `smoothing` in a moving average (MEWMA), where it is remembered with a distance of at most
    `reach`. `past` is all that came before the next row.
    """

    gaussian: Gaussian
    used: Indices
    whole: GaussianTest
    smoothing: float
    reach: float
    profile: Profile | None = None
    _: KW_ONLY
    held_out: tuple[GaussianTest, ...] = ()
    starts: tuple[int, ...] = ()
    past: Stretch = Stretch()  # noqa: RUF009

    # The classical test is no rival to this one, as it takes the rows to be independent.
    robust = False
    ordered = True

    def __post_init__(self) -> None:
        whole = self.whole
        vars(self).update(rows=whole.rows, description=whole.description)

    def calibration(self, fitted: bool) -> str:
        smoothed = f", smoothed with weight {self.smoothing:g} (MEWMA)," * (self.smoothing < 1)
        return f"the distances{smoothed} of blocks of time that were held out in turn"

    def limit(self, threshold: float) -> float:
        """The distance at which a complete row has this p-value."""
        assert self.whole.law is not None
        return float(self.whole.law.radius(np.array(1 - threshold), self.gaussian.rank))

    def stretch(self, table: Table) -> Stretch:
        """What these rows would leave behind if none came before them."""
        if self.smoothing == 1 or not table.count:
            return Stretch(table.count)
        first = max(table.count - int(_FORGOTTEN / self.smoothing), 0)
        remembered = self._deviations(self._warped(table.block(slice(first, table.count))))[1]
        weights = self.smoothing * (1 - self.smoothing) ** np.arange(len(remembered))[::-1]
        return Stretch(table.count, weights @ remembered)

    def after(self, stretch: Stretch) -> "SeriesTest":
        """The test of the rows that follow."""
        faded = self.past.average * (1 - self.smoothing) ** stretch.rows
        # `replace` would take as long as judging a row does.
        later = object.__new__(SeriesTest)
        past = Stretch(self.past.rows + stretch.rows, faded + stretch.average)
        vars(later).update(vars(self), past=past)
        return later

    def smoothed(self, table: Table) -> Table:
        """The moving averages, stretched so that independent rows would keep their covariance."""
        table = self._warped(table)
        if (weight := self.smoothing) == 1 or not table.count:
            return table
        deviations, remembered = self._deviations(table)
        start = np.broadcast_to(self.past.average, (1, table.width))
        earlier = scipy.signal.lfilter([0, weight], [1, weight - 1], remembered, 0, start)[0]
        averages = weight * deviations + (1 - weight) * earlier
        cells = self.gaussian.mean + averages * np.sqrt(2 / weight - 1)
        # An average of predicted cells varies too little, so it is neither fitted nor judged.
        cells[np.isnan(table.to_host())] = np.nan
        return Table(cells, table.columns, start=table.start, precision=table.precision)

    def verdicts(self, table: Table, fitted: bool, off_support: str, explain: bool) -> Verdicts:
        out, cells = np.empty(table.count, VERDICT), table.select(self.used)
        plain, warps = self.gaussian._without_warps, self.gaussian._warps
        for span, test, smoothed in self._pieces(table, fitted):
            out[span] = test.verdicts(smoothed, False, "ignore", explain)
            if explain and self.smoothing < 1:
                _show_own_cells(plain, self._warped(table.block(span)).to_host(), out[span])
        if explain and warps:
            drivers = out["driver"].astype(np.intp)
            out["expected"] = warps.undo_cells(drivers, out["expected"], cells.width)
            own = cells.to_host()[np.arange(cells.count), drivers]
            out["observed"] = np.where(drivers < 0, np.nan, own)
        if cells.width < table.width:
            out["driver"] = np.append(self.used, -1)[out["driver"]]
        # The columns of a relation are never warped.
        if plain._covariance.support:
            broken = plain._scorer.off_support(cells, off_support, names=self.used.tolist())
            if broken is not None:
                record_breaches(plain, self.used, cells, broken, out)
        return out

    def contributions(self, table: Table, fitted: bool) -> Floats:
        out = np.zeros((table.count, table.width))
        for span, test, smoothed in self._pieces(table, fitted):
            out[span, self.used] = test.contributions(smoothed, False)
        return out

    def _pieces(self, table: Table, fitted: bool) -> Iterator[tuple[slice, GaussianTest, Table]]:
        """Spans of bounded size, each with the test that it gets and the rows that this sees."""
        if not (fitted and self.starts) and 0 < table.count * table.width <= _BLOCK_CELLS:
            yield slice(0, table.count), self.whole, self.smoothed(table)
            return
        starts: Indices = np.array(self.starts if fitted else (), np.intp) - self.past.rows
        cuts = [*range(0, table.count, max(_BLOCK_CELLS // table.width, 1)), table.count, *starts]
        series = self
        for first, stop in pairwise(np.unique(np.clip(cuts, 0, table.count)).tolist()):
            block = table.block(slice(first, stop))
            test = self.held_out[(starts <= first).sum() - 1] if len(starts) else self.whole
            yield slice(first, stop), test, series.smoothed(block)
            series = series.after(series.stretch(block))

    def _warped(self, table: Table) -> Table:
        cells, warps = table.select(self.used), self.gaussian._warps
        cells = cells if cells.labels is None else cells.with_labels(None)
        return warps.apply(cells) if warps else cells

    def _deviations(self, table: Table) -> tuple[Floats, Floats]:
        """The rows' deviations, with missing cells predicted, and what is remembered of them.

        A spike counts in full for its own row. Were it remembered so, it would raise a long alarm.
        """
        covariance, incomplete = self.gaussian._covariance, table.incomplete()
        deviations = table.to_host() - self.gaussian.mean
        empty = np.flatnonzero(incomplete)[np.isnan(deviations[incomplete]).all(axis=1)]
        with np.errstate(all="ignore"):
            if incomplete.any():
                deviations[incomplete] = covariance.observed(deviations[incomplete]).filled
            whitened = covariance.whiten(deviations)
            lengths = np.sqrt(np.einsum("ij,ij->i", whitened, whitened))
            remembered = covariance.colour(whitened) if covariance.support else deviations
            remembered = remembered * np.fmin(self.reach / lengths, 1)[:, None]
        remembered[~np.isfinite(lengths)] = 0.0
        deviations[empty] = np.nan
        return deviations, remembered


def _show_own_cells(gaussian: Gaussian, cells: Floats, out: Verdicts) -> None:
    """The average names the driver, but the values shown are those that the row itself has."""
    covariance, drivers = gaussian._covariance, (np.arange(len(cells)), out["driver"])
    others = cells - gaussian.mean
    others[drivers] = np.nan
    with np.errstate(all="ignore"):
        expected = (gaussian.mean + covariance.observed(others).filled)[drivers]
    out["observed"], out["expected"] = cells[drivers], np.where(out["driver"] < 0, np.nan, expected)
