"""One Gaussian per group, each with its share of the rows."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mahalo.errors import DataError
from mahalo.model import checks
from mahalo.model.display import MOST_ROWS, Printable, Summary, counted
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import new_row_p_values
from mahalo.model.linear import linear_scores
from mahalo.rows import Table, kernels
from mahalo.rows.affine import Affine
from mahalo.rows.arrays import DOUBLE, Array, Mask, first_largest, put, to_device, to_host
from mahalo.rows.inputs import map_rows

# Past this many deviations, only a row's direction decides which group is least unlikely.
_HORIZON = 1e15


class Mixture(Printable):
    """Groups with labels, shares and Gaussians. A row belongs to the largest share × density.

    The Gaussians have the same columns and the same support. Rows with missing cells are judged
    on the cells they have.

    Attributes
    ----------
    labels : array of shape (k,)
    shares : array of shape (k,)
    gaussians : tuple of k Gaussians
    shrinkage : dict
        For a classifier, how far each covariance was moved toward the "pooled" one and then
        toward the pooled variances alone ("diagonal").
    """

    def __init__(
        self,
        labels: Any,
        shares: Any,
        gaussians: Sequence[Gaussian],
        shrinkage: Mapping[str, float] | None = None,
    ) -> None:
        self.labels: NDArray[Any] = np.array(labels)
        self.gaussians = tuple(gaussians)
        self.shrinkage = dict(shrinkage or {})
        shares = checks.finite_array(shares, "shares")
        if (
            not (self.labels.shape == shares.shape == (len(gaussians),) and shares.sum() > 0)
            or shares.min() < 0
        ):
            raise DataError("A mixture needs one label and one share, 0 or more, per Gaussian.")
        # Shares that add up are left alone, so that a saved mixture loads to the last bit.
        self.shares = (
            shares if math.isclose(shares.sum(), 1, rel_tol=1e-14) else shares / shares.sum()
        )
        if len({(g.columns, len(g.mean), g.shape.kept.tobytes()) for g in gaussians}) > 1:
            raise DataError("The Gaussians of a mixture must have the same columns and support.")

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.gaussians[0].columns

    def predict(self, X: Any, *, reject: float | None = None) -> Array:
        """Each row's most probable label.

        With `reject`, a row whose p-value is below it in every group belongs to none. Its label
        is None, in an array of objects.
        """
        if reject is None:
            return self._map(X, self._predict, None, self.labels.dtype)

        def predict_or_reject(table: Table) -> Array:
            labels = self.labels.astype(object)[to_host(self.assign(table))]
            labels[self.rejects(table, reject)] = None
            return labels

        return self._map(X, predict_or_reject, None, np.dtype(object))

    def posterior(self, X: Any) -> Array:
        """The probability of each group, of shape (n, k). An empty row gets the shares."""

        def fill(block: Table, out: Array) -> None:
            scores = self._relative_densities(self._finite_scores(block), block.xp)[0]
            out[...] = block.xp.astype((scores / block.xp.sum(scores, axis=0)).T, out.dtype)

        return self._map(X, self._filler(fill, len(self.labels)), len(self.labels))

    def log_posterior(self, X: Any) -> Array:
        """The logarithm of `posterior`, which is finite also where that underflows."""

        def fill(block: Table, out: Array) -> None:
            xp, scores = block.xp, self._finite_scores(block)
            scores -= xp.max(scores, axis=0)
            scores -= xp.log(xp.astype(xp.sum(xp.exp(scores), axis=0), out.dtype))
            lowest = float(xp.finfo(out.dtype).min)
            out[...] = xp.astype(xp.clip(scores, lowest, None).T, out.dtype)

        return self._map(X, self._filler(fill, len(self.labels)), len(self.labels))

    def logpdf(self, X: Any, *, off_support: str = "infinity") -> Array:
        """The logarithm of the mixture's density."""

        def fill(block: Table, out: Array) -> None:
            scores, best = self._relative_densities(self._scores(block), block.xp)
            total = block.xp.log(block.xp.sum(scores, axis=0)) + best
            out[...] = block.xp.astype(block.xp.where(best == -math.inf, best, total), out.dtype)

        return self._map(X, self._on_support(self._filler(fill), -np.inf, off_support))

    def distance(self, X: Any, *, off_support: str = "infinity") -> Array:
        """The Mahalanobis distance to each group, of shape (n, k)."""

        def fill(block: Table, out: Array) -> None:
            column = block.empty()
            for index, gaussian in enumerate(self.gaussians):
                gaussian.scorer.distances(block, column)
                out[:, index] = column

        compute = self._on_support(self._filler(fill, len(self.labels)), np.inf, off_support)
        return self._map(X, compute, len(self.labels))

    def assign(self, table: Table) -> Array:
        """The position of each row's most probable group."""

        def fill(block: Table, out: Array) -> None:
            out[...] = first_largest(self._finite_scores(block))

        return table.fill(fill, None, np.dtype(np.int64), len(self.labels))

    def rejects(self, table: Table, alpha: float) -> Mask:
        """Which rows lie farther out in every group than all but `alpha` of its new members."""
        alpha = checks.fraction(alpha, "reject", ends=False)
        rejected = np.ones(table.count, bool)
        for gaussian in self.gaussians:
            squared, rank = gaussian.scorer.with_ranks(table)
            # A shrunk covariance has no exact law, but is far steadier than its rows suggest.
            count = None if any(self.shrinkage.values()) else gaussian.count
            rejected &= new_row_p_values(squared, rank, count) < alpha
        broken = self.gaussians[0].off_support(table)
        return rejected if broken is None else rejected | (broken >= 0)

    def summary(self) -> Summary:
        first, count = self.gaussians[0], len(self.labels)
        rows = list(zip(self.labels[:MOST_ROWS].tolist(), self.shares, strict=False))
        closing = [f"And {counted(count - len(rows), 'more group')}."] * (count > len(rows))
        if self.shrinkage:
            moves = [f"{value:.3g} toward {name}" for name, value in self.shrinkage.items()]
            closing.append(f"Shrinkage: {', '.join(moves)}.")
        heading = f"Mixture of {counted(count, first.family + ' Gaussian')}"
        heading += f" on {counted(len(first.mean), 'column')}"
        return Summary(heading, ("label", "share"), rows, " ".join(closing))

    def _predict(self, table: Table) -> Array:
        chosen = self.assign(table)
        if table.xp is np or self.labels.dtype.kind not in "biuf":
            return self.labels.take(to_host(chosen))
        return table.xp.take(to_device(self.labels, chosen), chosen)

    def _scores(self, block: Table) -> Array:
        """log(share × density), a row for each group."""
        scores = self._room_for_scores(block)
        for index, (share, gaussian) in enumerate(
            zip(np.log(self.shares), self.gaussians, strict=True)
        ):
            gaussian.scorer.log_densities(block, scores[index, ...], float(share))
        return scores

    def _room_for_scores(self, block: Table) -> Array:
        like = block.block(slice(0, 0)).empty(dtype=DOUBLE)
        return block.xp.empty((len(self.labels), block.count), dtype=like.dtype, device=like.device)

    @functools.cached_property
    def _linear(self) -> Affine | None:
        return linear_scores([gaussian.scorer for gaussian in self.gaussians], self.shares)

    def _finite_scores(self, block: Table) -> Array:
        """Scores up to a constant for each row. Its best is finite, even if it is empty or far."""
        if self._linear:
            scores = self._room_for_scores(block)
            if kernels.project(self._linear, block, scores.T):
                return scores
        scores = self._scores(block)
        likeliest = int(self.shares.argmax())
        if math.isfinite(block.xp.sum(scores[likeliest, ...])):
            return scores
        odd = to_host(~block.xp.isfinite(block.xp.max(scores, axis=0)))
        centre = self.gaussians[likeliest]
        steps = block.take(odd).to_host() - centre.mean
        deviations = np.sqrt(centre.shape.variances)
        steps *= deviations > 0
        steps /= np.fmax.reduce(np.abs(steps), axis=1, keepdims=True)
        steps *= _HORIZON / np.fmax.reduce(np.abs(steps) / deviations, axis=1, keepdims=True)
        pulled = self._scores(Table(centre.mean + steps)).T
        put(scores.T, odd, np.where(np.isnan(pulled), np.log(self.shares), pulled))
        return scores

    @staticmethod
    def _relative_densities(scores: Array, xp: Any) -> tuple[Array, Array]:
        best = xp.max(scores, axis=0)
        scores -= best
        return xp.exp(scores), best

    def _filler(
        self, fill: Callable[[Table, Array], None], width: int | None = None
    ) -> Callable[[Table], Array]:
        room = 4 * len(self.labels)
        return functools.partial(Table.fill, compute=fill, width=width, cells_per_row=room)

    def _on_support(
        self, compute: Callable[[Table], Array], beyond: float, off_support: str
    ) -> Callable[[Table], Array]:
        return self.gaussians[0].on_support(compute, beyond, off_support)

    def _map(
        self,
        X: Any,
        compute: Callable[[Table], Array],
        width: int | None = None,
        dtype: np.dtype[Any] | None = None,
    ) -> Array:
        return map_rows(X, self.columns, len(self.gaussians[0].mean), compute, width, dtype)
