"""Check that the rows can be clustered as asked, and settle which columns count."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mahalo.covariance import DIAGONAL, FULL, Covariance, Family, Full
from mahalo.covariance.extension import extended
from mahalo.display import counted
from mahalo.errors import DataError, Remedy, warn
from mahalo.fitting.estimate import Estimate
from mahalo.model.components import Components
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import Law
from mahalo.model.mixture import Mixture
from mahalo.rows import Rows, Table, add
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch.support import shared_support
from mahalo.tasks.cluster.pool import Pool
from mahalo.tasks.cluster.shapes import FixedFamily, Shape

_SUPPORT_ROWS = 1000


@dataclass(frozen=True)
class Plan:
    """The caller's rows and options.

    Attributes
    ----------
    overall : the column sums of all the complete rows
    wanted : the number of clusters, if it is given
    tick : called after each step of the work
    whole : a covariance whose support all clusters share, unless they keep every column
    """

    rows: Rows
    overall: Estimate
    wanted: int | None
    min_size: int | None
    starts: int
    rng: np.random.Generator
    tick: Callable[[], None]
    whole: Covariance | None = None

    @property
    def count(self) -> float:
        return self.overall.sums.rows

    @functools.cached_property
    def rounding(self) -> Floats:
        return self.overall.statistics.rounding(self.overall.sums)

    @functools.cached_property
    def varying(self) -> Indices:
        return np.flatnonzero(self.overall.statistics.varying(self.overall.sums))

    @property
    def kept(self) -> Indices:
        return self.whole.kept if self.whole else np.arange(self.rows.width)

    def support(self, pool: Pool, family: Family) -> Covariance | None:
        """The constant columns and, if the family has correlations, the dependent ones."""
        if isinstance(family, FixedFamily):
            return None
        constants = DIAGONAL.fit(self.overall.sums.variances, self.rounding)
        if family is not FULL:
            return constants
        values = pool.values[: max(_SUPPORT_ROWS, 4 * self.rows.width)]
        # Of related columns the last is left out. So that their order decides nothing, those that
        # agree most with the others, as a total does, go last.
        steps = values - np.sort(values, axis=0)[len(values) // 2]
        signs = np.sign(steps)
        order = np.argsort(np.square(signs.T @ signs).sum(axis=0), kind="stable")
        found = shared_support(values[:, order], pool.sample.precision[order])
        if not found.support or found.support.relations is None:
            return constants
        back, kept = order.argsort(), np.sort(order[found.kept])
        found = Full(found.dense()[np.ix_(back, back)], found.rounding[back], independent=kept)
        origin = values[np.abs(found.whiten(steps)).max(axis=1).argmin()]
        broken = self.rows.reduce(functools.partial(_broken, found, origin, len(values)), add)
        return constants if broken else found

    def check(self, shape: Shape | None, fewest: int) -> None:
        """Refuse what so few rows cannot give, and warn of what is left out."""
        rows, least = counted(self.count, "row"), self.min_size or fewest
        if shape and shape.family is FULL and self.count <= len(self.varying) + 1:
            raise DataError(
                f"{rows} are too few for a full covariance of "
                f"{counted(len(self.varying), 'column')}.",
                Remedy("use {}", family="auto"),
                Remedy("use fewer columns"),
            )
        if (self.wanted or 1) > 1 and self.count < (self.wanted or 1) * least:
            raise self.refusal(f"{rows} are too few for", least)
        if self.whole and self.whole.support:
            warn(
                f"The clusters have rank {self.whole.rank:,}, not {self.rows.width:,}: "
                f"{self.whole.support.describe(self.rows.columns)}. They use the other columns."
            )
        if not self.wanted and self.count < 2 * least:
            warn(
                f"{rows} are too few for two clusters of at least {least:,}, so all are in one.",
                Remedy("lower {} to allow smaller clusters", min_size=...),
            )

    def refusal(self, opening: str, least: float) -> DataError:
        number = f"{self.wanted:,} " if self.wanted else ""
        return DataError(
            f"{opening} {number}clusters of at least {least:,.10g}.",
            Remedy("ask for fewer clusters"),
            Remedy("lower {}", min_size=...),
        )

    def mixture(
        self,
        means: Floats,
        covariances: list[Covariance],
        sizes: Floats,
        shares: Floats,
        law: Law,
        owners: Indices,
    ) -> Mixture:
        """From means of all columns, and covariances of the kept ones, for each component.

        `owners` are the components' clusters.
        """
        if self.whole:
            widened = {id(each): extended(each, self.whole) for each in covariances}
            covariances = [widened[id(each)] for each in covariances]
        gaussians = tuple(
            Gaussian._restore(Coordinates(mean, covariance, "zca", self.rows.columns), float(size))
            for mean, covariance, size in zip(means, covariances, sizes, strict=True)
        )
        parts = Components(gaussians, shares / shares.sum(), (law,) * len(means))
        return Mixture._restore(np.arange(owners.max() + 1), owners, parts, {})


def _broken(whole: Covariance, origin: Floats, count: int, table: Table) -> int:
    assert whole.support
    wrong = whole.support.broken(table, origin, count) >= 0
    return int(np.sum(wrong & table.complete_and_weighted())) if wrong.any() else 0
