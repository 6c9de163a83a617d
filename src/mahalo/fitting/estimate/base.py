"""What every way of estimating gives, and how a Gaussian is made of that."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mahalo.covariance import FULL, Covariance, Family
from mahalo.errors import DataError, Remedy, warn
from mahalo.fitting.estimate.adequacy import check_cells
from mahalo.fitting.estimate.shrinkage import shrunk_where_needed
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.warps import Warps
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.scatter import Scatter
from mahalo.moments.statistics import Statistics, rows_per_weight
from mahalo.moments.sums import ColumnSums, Counts, Sums
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Floats, Mask
from mahalo.rows.labels import Label, group_rows
from mahalo.rows.sources.view import View


def complete_rows(table: Table) -> Mask:
    return ~table.incomplete()


@dataclass(frozen=True)
class Estimate:
    """`sums` hold the mean and covariance, and `statistics` describe the rows that they are of.

    `description` names the method for a paper. The covariance is about this many `means`.
    `took_part` tells which rows of a table are in the sums. With `warps`, the sums are of warped
    rows. Where the sums hold only variances, `products` may give the covariance times a matrix.
    """

    description: str
    statistics: Statistics
    sums: Sums
    means: Counts = 1.0
    took_part: Callable[[Table], Mask] = complete_rows
    warps: Warps | None = None
    products: Callable[[Floats], Floats] | None = field(default=None, kw_only=True)

    @property
    def scatter(self) -> Scatter:
        means = self.means if isinstance(self.means, float) else float(np.max(self.means))
        root = self.sums.root.matrix if self.sums.root else None
        return Scatter(self.sums.second, self.sums.rows - means, self.products, root)

    def through(self, warps: Warps, origin: Floats | None) -> "Estimate":
        """This estimate of warped rows, rescaled so that the warps leave its origin in place."""
        mean = warps.undo(self.sums.mean[None])[0]
        moved, factors = warps.about(mean if origin is None else origin)
        centre = mean if origin is None else moved.apply(Table(mean[None])).values[0]
        anchor, offset = self.sums.anchor.copy(), self.sums.offset.copy()
        anchor[warps.columns], offset[warps.columns] = centre[warps.columns], 0.0
        second = self.sums.second * self.sums.products(factors)
        sums = type(self.sums)(self.sums.count, anchor, offset, second)
        times, scale = self.products, factors[:, None]
        products = (lambda matrix: scale * times(scale * matrix)) if times else None
        return replace(self, sums=sums, warps=moved, products=products)

    def offset(self, origin: Floats) -> Floats:
        """How far the rows' mean lies from a fixed origin."""
        return self.sums.anchor - origin + self.sums.offset

    def gaussian(
        self,
        family: Family = FULL,
        origin: Floats | None = None,
        rotation: str = "zca",
        ddof: float = 0,
        shrinkage: float | None = None,
        ridge: float = 0.0,
    ) -> Gaussian:
        """The best Gaussian of a family, about the mean or a fixed `origin`."""
        statistics, sums, scatter, intensity = self.statistics, self.sums, self.scatter, 0.0
        if ddof:
            if np.min(sums.count - ddof * self.means) <= 0:
                raise DataError(
                    f"There are too few rows to divide by their number less {ddof:g}.",
                    Remedy("lower {}", ddof=...),
                )
            scatter *= sums.count / (sums.count - ddof * self.means)
        # A ridge determines any covariance, so with one, no shrinkage is no fault.
        shrinks = family.shrinks and not (ridge and shrinkage == 0)
        if shrinks and (shrinkage or scatter.freedom + 1 < 2 * statistics.width):
            varying, means = statistics.varying(sums), float(self.means)
            second, intensity = shrunk_where_needed(
                scatter.second, varying, sums.rows, means, origin is None, shrinkage
            )
            scatter = replace(scatter, second=second, root=None) if intensity else scatter
        rounding = sums.rounding(statistics.precision)
        offset = None if origin is None else self.offset(origin)
        covariance = family.fit_scatter(scatter, rounding, offset, statistics.accuracy, ridge)
        warn_of_rank(covariance, statistics.columns)
        centre, total = sums.mean if origin is None else origin, statistics.total
        count = sums.count if isinstance(sums.count, float) else total
        coordinates = Coordinates(
            centre, covariance, rotation, statistics.columns, None, self.warps
        )
        return Gaussian._restore(coordinates, count, max(total - count, 0.0), intensity)


def warn_of_rank(covariance: Covariance, names: Sequence[str | int] | None) -> None:
    if covariance.support:
        warn(
            f"The Gaussian has rank {covariance.rank:,}, not {len(covariance.variances):,}: "
            f"{covariance.support.describe(names)}. Distances use the other columns."
        )


class Estimator(ABC):
    """A way to estimate a mean and a covariance from rows."""

    @abstractmethod
    def estimate(self, rows: Rows) -> Estimate:
        """From all the rows as one group."""

    @abstractmethod
    def within_groups(self, rows: Rows) -> Estimate:
        """From labelled rows: their mean, and the covariance that their groups share."""


def group_members(rows: Rows) -> Callable[[Label], Rows]:
    """A function that gives one label's rows, with as few passes over the rest as can be."""
    if isinstance(rows, Table) and rows.labels is not None:
        rows.refuse_infinity()
        members = dict(group_rows(rows.labels))
        return lambda label: rows.take(members[label]).with_start(0)
    # A group's rows are numbered among themselves, so that no chunking changes a sample of them.
    chunks = sorted(rows.reduce(_chunk_sizes, add, numbered=True), key=lambda chunk: chunk[0])

    def members_of(label: Label) -> Rows:
        before = itertools.accumulate((sizes[label] for _, sizes in chunks), initial=0)
        firsts = dict(zip((start for start, _ in chunks), before, strict=False))
        return View(rows, functools.partial(_members, label, firsts))

    return members_of


def own_centres(centres: dict[Label, Floats], table: Table, otherwise: float) -> Floats:
    """The centre of each row's group. Rows that are not grouped have that of the label None."""
    if None in centres or table.labels is None:
        return centres[None]
    found = np.empty((table.count, table.width))
    for label, members in group_rows(table.labels):
        found[members] = centres.get(label, otherwise)
    return found


def label_sizes(table: Table) -> Counter[Label]:
    assert table.labels is not None
    return Counter({label: len(rows) for label, rows in group_rows(table.labels)})


def _chunk_sizes(table: Table) -> list[tuple[int, Counter[Label]]]:
    table.refuse_infinity()
    return [(table.start, label_sizes(table))] if table.count else []


def _members(label: Label, firsts: dict[int, int], table: Table) -> Table:
    assert table.labels is not None
    own = table.take(dict(group_rows(table.labels)).get(label, np.empty(0, np.intp)))
    return own.with_start(firsts.get(table.start, 0))


def surveyed(rows: Rows, kind: type[Sums] = ColumnSums) -> tuple[Rows, Statistics]:
    """The rows and their statistics, with weights that count rows. Too few cells are refused."""
    given = statistics_of(rows, kind)
    check_cells(statistics := given.as_frequencies())
    factor = rows_per_weight(given.total, given.squared_weight)
    return rows if factor == 1 else View(rows, functools.partial(_scaled, factor)), statistics


def _scaled(factor: float, table: Table) -> Table:
    return table if table.weights is None else table.with_weights(table.weights * factor)
