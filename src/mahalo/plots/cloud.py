"""The rows that a figure draws: a bounded sample, complete in the columns shown."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes

from mahalo import checks
from mahalo.errors import DataError
from mahalo.model.gaussian import Gaussian
from mahalo.plots import canvas
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import Floats, Indices, Labels
from mahalo.rows.sampling import Sample
from mahalo.rows.sources.view import selected
from mahalo.rows.types import ColumnChoice

MOST_POINTS = 10_000
_MOST_CELLS = 1 << 20


@dataclass(frozen=True)
class Cloud:
    """`values` holds the columns `chosen` from the data, for some of its `total` rows."""

    values: Floats
    labels: Labels | None
    chosen: Indices
    names: list[str]
    total: int

    @classmethod
    def of(
        cls,
        rows: Rows,
        columns: ColumnChoice | None = None,
        names: tuple[str, ...] | None = None,
        most: int = MOST_POINTS,
        predict: Callable[[Floats], Labels] | None = None,
    ) -> "Cloud":
        """`names` are for rows that have none, and `predict` labels rows that have no labels."""
        names = rows.columns or names
        chosen = np.arange(rows.width)
        if columns is not None:
            chosen = checks.column_indices(columns, names, rows.width)
        source = rows if predict else selected(rows, chosen)
        sample = Sample.of(source, min(most, max(_MOST_CELLS // source.width, 200)))
        if predict:
            labels = predict(sample.values) if sample.labels is None else sample.labels
            sample = replace(sample, values=sample.values[:, chosen], labels=labels)
        complete = sample.take(np.flatnonzero(~np.isnan(sample.values).any(axis=1)))
        if not len(complete.values):
            raise DataError("There is no complete row to draw. Choose columns with fewer gaps.")
        shown = [names[index] if names else f"column {index}" for index in chosen]
        return cls(complete.values, complete.labels, chosen, shown, sample.total)

    def warped(self, gaussian: Gaussian) -> "Cloud":
        """These rows after the warps that a Gaussian of all the data's columns may have."""
        warps = gaussian._warps and gaussian._warps.take(self.chosen)
        return replace(self, values=warps.apply(Table(self.values)).values) if warps else self

    @property
    def remark(self) -> str:
        drawn = len(self.values)
        return f"{drawn:,} of {self.total:,} rows drawn" if drawn < self.total else ""

    @property
    def deviations(self) -> Floats:
        """Each column's, or infinity where it is constant, so that dividing by it gives 0."""
        return np.where(np.ptp(self.values, axis=0) > 0, self.values.std(axis=0), np.inf)

    @property
    def standardised(self) -> Floats:
        return np.asarray((self.values - self.values.mean(axis=0)) / self.deviations)

    def most_correlated(self, count: int) -> Indices:
        """Columns that show the most: the closest pair, then those closest to the ones taken."""
        if len(self.chosen) <= count:
            return self.chosen
        standard = self.standardised[:, :2000]
        links = np.abs(standard.T @ standard) / len(standard)
        # A column says nothing about itself or its copy.
        links[links > 1 - 1e-9] = 0
        np.fill_diagonal(links, -np.inf)
        taken = [int(index) for index in np.unravel_index(links.argmax(), links.shape)]
        while len(taken) < count:
            taken.append(int(links[taken].sum(axis=0).argmax()))
        return self.chosen[sorted(taken)]


def draw_rows(
    ax: Axes, points: Floats, colour: str = canvas.GREY, among: Floats | None = None
) -> None:
    """Points or, for one column, a histogram: of area 1, or their part of that of `among`."""
    if points.shape[1] > 1:
        canvas.dots(ax, points, colour)
        return
    everything = points if among is None else among
    counts, edges = np.histogram(points[:, 0], _bins(everything[:, 0]))
    ax.stairs(counts / np.diff(edges) / len(everything), edges, fill=True, color=colour, alpha=0.35)


def _bins(values: Floats) -> Floats:
    """Edges that rounded values, such as whole numbers, fill evenly."""
    distinct = np.unique(values)
    step = np.diff(distinct).min() if len(distinct) > 1 else max(abs(distinct[0]) * 1e-3, 1)
    step = max(step, 4 * np.spacing(np.abs(distinct).max()))
    span = distinct[-1] - distinct[0] + step
    width = step * np.ceil(span / step / min(2 * len(values) ** 0.4, 60))
    return np.asarray(distinct[0] - step / 2 + width * np.arange(np.ceil(span / width) + 1))
