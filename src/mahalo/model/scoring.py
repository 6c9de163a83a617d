"""Apply a Gaussian to blocks of rows: the fast kernel first, then care for the odd rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from mahalo import checks
from mahalo.covariance import Covariance
from mahalo.covariance.marginals import Measured
from mahalo.errors import Remedy, name_columns, warn
from mahalo.model.laws import CHI_SQUARED, Law
from mahalo.model.warps import Warps
from mahalo.rows import Table
from mahalo.rows.arrays import DOUBLE, Array, Floats, Indices, Mask, put, to_host

OFF_SUPPORT = ("infinity", "ignore")
# A score, from the squared distance and the logarithm of the density at distance 0.
Formula: TypeAlias = Callable[[Array, Array], Array]
# The rows that were measured on their observed cells, and what was found for them.
OddRows: TypeAlias = tuple[Mask | slice, Measured]


def remedies_off_support(with_ridge: bool) -> list[Remedy]:
    ignore = Remedy("pass {} to measure the other columns alone", off_support="ignore")
    ridge = Remedy("fit with a {} to let such columns vary a little", ridge=...)
    return [ignore, ridge] if with_ridge else [ignore]


def checked(found: Measured, values: Floats, block: Table) -> Measured:
    """Refuse infinity in these `values` of a block. D² is NaN for an empty row, and else no NaN."""
    if not found.sound:
        odd = np.flatnonzero(~np.isfinite(found.squared.sum(axis=0)) | (found.ranks == 0))
        if np.count_nonzero(np.isinf(values[odd])):
            block.refuse_infinity()
        found.squared[np.isnan(found.squared)] = np.inf
        found.squared[:, odd[np.isnan(values[odd]).all(axis=1)]] = np.nan
    return found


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

    def squared_distances(
        self, block: Table, out: Array, densities: bool = False
    ) -> OddRows | None:
        """Fill `out`. Return the rows that may be incomplete or overflowed, with their scores."""
        block, covariance = self._seen(block), self.covariance
        odd: Mask | slice = slice(None)
        if not (covariance.prefers_marginals and block.looks_gappy()):
            if self.whitening.squared_norms(block, out):
                return None
            if block.count > 1 or block.xp is not np:
                odd = to_host(~block.xp.isfinite(out))
        values = (block if isinstance(odd, slice) else block.take(odd)).to_host()
        if covariance.prefers_marginals:
            found = covariance.marginals.measure(values, self.origin[None], densities)
        else:
            squared, ranks, log_dets, _ = covariance.observed(values - self.origin)
            found = Measured(ranks, squared[None], log_dets[None], False)
        put(out, odd, checked(found, values, block).squared[0])
        return odd, found

    def _seen(self, block: Table) -> Table:
        """The rows as the covariance describes them."""
        return block

    def with_ranks(self, table: Table) -> tuple[Floats, Floats]:
        """On the host: squared distances, and how many dimensions each was measured in."""
        if table.is_few and self.covariance.prefers_marginals:
            values = self._seen(table).to_host()
            found = self.covariance.marginals.measure(values, self.origin[None])
            return checked(found, values, table).squared[0], found.ranks
        ranks = np.full(table.count, float(self.covariance.rank))

        def fill(block: Table, out: Array) -> None:
            if odd := self.squared_distances(block, out):
                ranks[block.start - table.start :][: block.count][odd[0]] = odd[1].ranks

        return to_host(table.fill(fill, dtype=DOUBLE)), ranks

    def distances(self, block: Table, out: Array) -> None:
        odd = self.squared_distances(block, out)
        out **= 0.5
        if odd and block.dtype != DOUBLE:
            # A square may overflow float32 where its root does not.
            put(out, odd[0], np.sqrt(odd[1].squared[0]))

    def log_densities(
        self, block: Table, out: Array, log_share: float = 0.0, law: Law = CHI_SQUARED
    ) -> None:
        odd, covariance = self.squared_distances(block, out, True), self.covariance
        law.log_density(out, covariance.rank, log_share - 0.5 * covariance.log_det)
        if odd:
            rows, (ranks, squared, log_dets, _) = odd
            put(out, rows, law.log_density(squared[0], ranks, log_share - 0.5 * log_dets[0]))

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

        def supported(table: Table) -> Array:
            out, table = compute(table), seen(table) if seen else table
            if (broken := self.off_support(table, rule, refittable)) is not None:
                put(out, broken >= 0, beyond)
            return out

        return supported if self.covariance.support else compute


class WarpedScorer(Scorer):
    """Measures the warped rows. Its densities are those of the rows as they are given."""

    def __init__(self, linear: Scorer, warps: Warps) -> None:
        super().__init__(linear.origin, linear.covariance, linear.columns, linear.count)
        self._warps = warps

    def of_one_row(self, row: Floats, formula: Formula) -> None:
        return None

    def _seen(self, block: Table) -> Table:
        return self._warps.apply(block)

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
