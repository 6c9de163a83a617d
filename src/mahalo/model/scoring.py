"""Apply a Gaussian to blocks of rows: the fast kernel first, then care for the odd rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mahalo import checks
from mahalo.covariance import Covariance
from mahalo.covariance.base import Observed
from mahalo.errors import Remedy, name_columns, warn
from mahalo.model.laws import CHI_SQUARED, Law
from mahalo.model.warps import Warps
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, Array, Floats, Indices, Mask, put, to_host

OFF_SUPPORT = ("infinity", "ignore")
# A score, from the squared distance and the logarithm of the density at distance 0.
Formula: TypeAlias = Callable[[Array, Array], Array]


def remedies_off_support(with_ridge: bool) -> list[Remedy]:
    ignore = Remedy("pass {} to measure the other columns alone", off_support="ignore")
    ridge = Remedy("fit with a {} to let such columns vary a little", ridge=...)
    return [ignore, ridge] if with_ridge else [ignore]


class Scorer:
    """Distances from an origin, and densities, within the covariance's support."""

    def __init__(
        self,
        origin: Floats,
        covariance: Covariance,
        columns: tuple[str, ...] | None = None,
        count: float | None = None,
    ) -> None:
        self.origin, self.covariance, self.columns = origin, covariance, columns
        self.count = count
        self.whitening = covariance.whitening(origin)

    @cached_property
    def log_peak(self) -> float:
        """The logarithm of the density at the origin."""
        rank, log_det = self.covariance.rank, self.covariance.log_det
        return float(CHI_SQUARED.log_density(0.0, rank, -0.5 * log_det))

    @np.errstate(all="ignore")
    def of_one_row(self, row: Floats, formula: Formula) -> Array | None:
        """The score of a row that needs no care, without the cost of a table; or else None."""
        whitened = self.covariance.whiten(row.ravel() - self.origin)
        if not (squared := whitened.dot(whitened)) < np.inf or self.covariance.support:
            return None
        score = formula(squared, self.log_peak)
        return row.dtype.type(score) if row.ndim == 1 < row.size else np.array([score], row.dtype)

    def squared_distances(self, block: Table, out: Array) -> tuple[Mask, Observed] | None:
        """Fill `out`. Return the rows that are incomplete or overflowed, with their scores."""
        if self.whitening.squared_norms(block, out):
            return None
        odd = to_host(~block.xp.isfinite(out))
        values = (block if block.count == 1 and odd[0] else block.take(odd)).to_host()
        if np.count_nonzero(np.isinf(values)):
            block.refuse_infinity()
        observed = self.covariance.observed(values - self.origin)
        observed.squared[~np.isfinite(observed.squared)] = np.inf
        observed.squared[np.isnan(values).all(axis=1)] = np.nan
        put(out, odd, observed.squared)
        return odd, observed

    def with_ranks(self, table: Table) -> tuple[Floats, Floats]:
        """On the host: squared distances, and how many dimensions each was measured in."""
        ranks = np.full(table.count, float(self.covariance.rank))

        def fill(block: Table, out: Array) -> None:
            if odd := self.squared_distances(block, out):
                ranks[block.start - table.start + np.flatnonzero(odd[0])] = odd[1].rank

        return to_host(table.fill(fill, dtype=DOUBLE)), ranks

    def distances(self, block: Table, out: Array) -> None:
        odd = self.squared_distances(block, out)
        out **= 0.5
        if odd:
            # A square may overflow float32 where its root does not.
            put(out, odd[0], np.sqrt(odd[1].squared))

    def log_densities(
        self, block: Table, out: Array, log_share: float = 0.0, law: Law = CHI_SQUARED
    ) -> None:
        odd, covariance = self.squared_distances(block, out), self.covariance
        law.log_density(out, covariance.rank, log_share - 0.5 * covariance.log_det)
        if odd:
            rows, observed = odd
            plus = log_share - 0.5 * observed.log_det
            put(out, rows, law.log_density(observed.squared, observed.rank, plus))

    def densities(self, block: Table, out: Array) -> None:
        self.log_densities(block, out)
        out[...] = block.xp.exp(out)

    def off_support(
        self,
        table: Table,
        rule: str = "infinity",
        refittable: bool = False,
        names: Sequence[str | int] | None = None,
    ) -> Indices | None:
        """For each row, the first column in which it leaves the support, or -1; with a warning.

        None if no row does, or if the `rule` is to ignore that. `refittable` says that the
        caller could fit again with a ridge. `names` are for unnamed columns.
        """
        checks.choice(rule, OFF_SUPPORT, "off_support")
        if rule == "ignore" or (support := self.covariance.support) is None:
            return None
        columns = support.broken(table, self.origin, self.count)
        if not len(wrong := columns[columns >= 0]):
            return None
        # A column may be constant by chance. A row that breaks a relation would stay far out.
        by_chance = refittable and (self.covariance.variances[wrong] == 0).any()
        warn(
            f"{len(wrong):,} of {table.count:,} rows are at distance infinity: in the fitted rows, "
            f"{name_columns(np.unique(wrong), self.columns or names)} never varied or "
            "followed from other columns, and these rows differ.",
            *remedies_off_support(bool(by_chance)),
        )
        return columns

    def on_support(
        self,
        compute: Callable[[Table], Array],
        beyond: float,
        rule: str,
        refittable: bool = False,
        seen: Callable[[Table], Table] | None = None,
    ) -> Callable[[Table], Array]:
        """`compute`, but with the result `beyond` for the rows that are off the support.

        `seen` gives the rows in this scorer's columns, if they come in others.
        """
        checks.choice(rule, OFF_SUPPORT, "off_support")

        def checked(table: Table) -> Array:
            out, table = compute(table), seen(table) if seen else table
            if (broken := self.off_support(table, rule, refittable)) is not None:
                put(out, broken >= 0, beyond)
            return out

        return checked if self.covariance.support else compute


class WarpedScorer(Scorer):
    """Measures the warped rows. Its densities are those of the rows as they are given."""

    def __init__(self, linear: Scorer, warps: Warps) -> None:
        super().__init__(linear.origin, linear.covariance, linear.columns, linear.count)
        self._warps = warps

    def of_one_row(self, row: Floats, formula: Formula) -> None:
        return None

    def squared_distances(self, block: Table, out: Array) -> tuple[Mask, Observed] | None:
        return super().squared_distances(self._warps.apply(block), out)

    def log_densities(
        self, block: Table, out: Array, log_share: float = 0.0, law: Law = CHI_SQUARED
    ) -> None:
        super().log_densities(block, out, log_share, law)
        out += block.xp.astype(self._warps.log_jacobians(block), out.dtype, copy=False)

    def off_support(
        self,
        table: Table,
        rule: str = "infinity",
        refittable: bool = False,
        names: Sequence[str | int] | None = None,
    ) -> Indices | None:
        return super().off_support(
            self._warps.apply(table) if self.covariance.support else table, rule, refittable, names
        )
