"""Groups of rows, each with a share and one or more Gaussians."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from operator import methodcaller

import numpy as np
from numpy.typing import ArrayLike

from mahalo import checks
from mahalo.covariance import FULL
from mahalo.covariance.extension import extended
from mahalo.display import MOST_ROWS, Printable, Summary, counted
from mahalo.errors import DataError
from mahalo.model.components import Components
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import CHI_SQUARED, Law, NewRow
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import (
    Array,
    DType,
    Floats,
    Indices,
    Labels,
    Mask,
    first_largest,
    to_device,
    to_host,
)
from mahalo.rows.labels import Label
from mahalo.rows.sources import map_rows
from mahalo.rows.types import Data


@saved_as("mixture")
class Mixture(Printable):
    """Groups with labels, shares and Gaussians. A row belongs to the largest share × density.

    Methods take rows as those of `Gaussian` do. Rows with missing cells are judged on the cells
    that they have.

    Parameters
    ----------
    labels : sequence
        One for each Gaussian. Gaussians with the same label are components of one group.
    shares : array
        One for each Gaussian. They are scaled to add up to 1.
    gaussians : sequence of Gaussian
        With the same columns and the same support.
    shrinkage : mapping, optional

    Attributes
    ----------
    labels : array of shape (k,)
        Each group's label, once. Results with a column for each group follow this order.
    shares : array of shape (k,)
    shrinkage : dict
        For a classifier, how far each covariance was moved toward the "pooled" one and then
        toward the pooled variances alone ("diagonal").

    Examples
    --------
    >>> low, middle, high = (mahalo.Gaussian([centre], 1) for centre in (-5, 0, 5))
    >>> mixture = mahalo.Mixture(["outer", "inner", "outer"], [1, 2, 1], [low, middle, high])
    >>> mixture.predict([[-4], [1], [6]]).tolist()
    ['outer', 'inner', 'outer']
    """

    labels: Labels
    shares: Floats
    shrinkage: dict[str, float]

    def __init__(
        self,
        labels: ArrayLike | Sequence[Label],
        shares: ArrayLike,
        gaussians: Sequence[Gaussian],
        shrinkage: Mapping[str, float] | None = None,
    ) -> None:
        names, parts = np.array(labels), checks.finite_array(shares, "shares")
        if not names.shape == parts.shape == (len(gaussians),) or not parts.any() or min(parts) < 0:
            raise DataError("A mixture needs one label and one share, 0 or more, per Gaussian.")
        if len({(g.columns, len(g.mean), g._covariance.kept.tobytes()) for g in gaussians}) > 1:
            raise DataError("The Gaussians of a mixture must have the same columns and support.")
        # Shares that add up are left alone, so that a saved mixture loads to the last bit.
        parts = parts if math.isclose(parts.sum(), 1, rel_tol=1e-14) else parts / parts.sum()
        firsts: dict[Label, int] = {}
        places = [firsts.setdefault(label, place) for place, label in enumerate(names.tolist())]
        distinct, owners = np.unique(places, return_inverse=True)
        components = Components(tuple(gaussians), parts, (CHI_SQUARED,) * len(parts))
        self._set(names[distinct], owners, components, dict(shrinkage or {}))

    @classmethod
    def _restore(
        cls, labels: Labels, owners: Indices, components: Components, shrinkage: dict[str, float]
    ) -> "Mixture":
        """Put together parts that are known to be sound. `owners` has each component's group."""
        mixture = object.__new__(cls)
        mixture._set(labels, owners, components, shrinkage)
        return mixture

    def _set(
        self, labels: Labels, owners: Indices, components: Components, shrinkage: dict[str, float]
    ) -> None:
        self.labels, self.shrinkage = labels, shrinkage
        self._owners, self._components = owners, components
        self.shares = np.asarray(np.bincount(owners, components.shares, len(labels)), float)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns' names, if they have any."""
        return self._first.columns

    @functools.cached_property
    def gaussians(self) -> tuple[Gaussian, ...]:
        """One for each group. For a group of several components, it has their joint moments."""
        parts = self._components
        return tuple(
            _merged([parts.gaussians[index] for index in members], parts.shares[members])
            for members in self._members
        )

    @property
    def components(self) -> list[tuple[Label, float, Gaussian]]:
        """The label, share and Gaussian of every component."""
        labels, parts = self.labels[self._owners].tolist(), self._components
        return list(zip(labels, parts.shares.tolist(), parts.gaussians, strict=True))

    def predict(self, X: Data, *, reject: float | None = None) -> Array:
        """Name each row's most probable group.

        Parameters
        ----------
        X : rows of d columns
        reject : float, optional
            A row whose p-value is below this in every group belongs to none.

        Returns
        -------
        array of shape (n,)
            The labels. With `reject`, it is an array of objects, with None for no group.
        """
        if reject is None:
            return self._map(X, self._predict, None, self.labels.dtype)

        def predict_or_reject(table: Table) -> Array:
            labels = self.labels.astype(object)[to_host(self._assign(table))]
            labels[self._rejects(table, reject)] = None
            return labels

        return self._map(X, predict_or_reject, None, np.dtype(object))

    def posterior(self, X: Data) -> Array:
        """The probability of each group.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        array of shape (n, k)
            An empty row gets the shares.
        """

        def fill(block: Table, out: Array) -> None:
            xp, scores = block.xp, self._log_odds(block)
            scores -= xp.max(scores, axis=0)
            odds = xp.exp(scores)
            out[...] = xp.astype((odds / xp.sum(odds, axis=0)).T, out.dtype)

        return self._filled(X, fill, len(self.labels))

    def log_posterior(self, X: Data) -> Array:
        """The logarithm of `posterior`, which is finite also where that underflows.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        array of shape (n, k)
        """

        def fill(block: Table, out: Array) -> None:
            xp, scores = block.xp, self._log_odds(block)
            scores -= xp.max(scores, axis=0)
            scores -= xp.log(xp.astype(xp.sum(xp.exp(scores), axis=0), out.dtype))
            lowest = float(xp.finfo(out.dtype).min)
            out[...] = xp.astype(xp.clip(scores, lowest, None).T, out.dtype)

        return self._filled(X, fill, len(self.labels))

    def logpdf(self, X: Data, *, off_support: str = "infinity") -> Array:
        """The logarithm of the mixture's density.

        Parameters
        ----------
        X, off_support
            As in `Gaussian.distance`.

        Returns
        -------
        array of shape (n,)
        """

        def fill(block: Table, out: Array) -> None:
            xp, scores = block.xp, self._components.log_densities(block)
            best = xp.max(scores, axis=0)
            scores -= best
            total = xp.log(xp.sum(xp.exp(scores), axis=0)) + best
            out[...] = xp.astype(xp.where(best == -math.inf, best, total), out.dtype)

        return self._filled(X, fill, None, -np.inf, off_support)

    def distance(self, X: Data, *, off_support: str = "infinity") -> Array:
        """The Mahalanobis distance to each group, or to the nearest of its components.

        Parameters
        ----------
        X, off_support
            As in `Gaussian.distance`.

        Returns
        -------
        array of shape (n, k)
        """

        def fill(block: Table, out: Array) -> None:
            column = block.empty()
            for group, members in enumerate(self._members):
                for index in members:
                    self._components.gaussians[index]._scorer.distances(block, column)
                    first = index == members[0]
                    out[:, group] = column if first else block.xp.minimum(column, out[:, group])

        return self._filled(X, fill, len(self.labels), np.inf, off_support)

    @property
    def _first(self) -> Gaussian:
        """Any component stands for the columns and support of all."""
        return self._components.gaussians[0]

    @functools.cached_property
    def _members(self) -> list[list[int]]:
        """Each group's components."""
        members: list[list[int]] = [[] for _ in self.labels]
        for index, owner in enumerate(self._owners):
            members[owner].append(index)
        return members

    def _log_odds(self, block: Table) -> Array:
        """ln(share × density) up to a constant for each table row, with a row for each group."""
        xp, scores = block.xp, self._components.log_odds(block)
        if len(self._components) == len(self.labels):
            return scores
        rows = ([scores[index, ...] for index in members] for members in self._members)
        return xp.stack([functools.reduce(xp.logaddexp, parts) for parts in rows])

    def _assign(self, table: Table) -> Array:
        """The position of each row's most probable group."""

        def fill(block: Table, out: Array) -> None:
            out[...] = first_largest(self._log_odds(block))

        return table.fill(fill, None, np.dtype(np.int64), len(self._components))

    def _predict(self, table: Table) -> Array:
        chosen = self._assign(table)
        if table.xp is np or self.labels.dtype.kind not in "biuf":
            return self.labels.take(to_host(chosen))
        return table.xp.take(to_device(self.labels, chosen), chosen)

    def _rejects(self, table: Table, alpha: float) -> Mask:
        """Which rows lie farther out in every group than all but `alpha` of its new members."""
        alpha = checks.fraction(alpha, "reject", ends=False)
        rejected = np.ones(table.count, bool)
        for gaussian in self._components.gaussians:
            rejected &= self._law(gaussian).p_value(*gaussian._scorer.with_ranks(table)) < alpha
        broken = self._first._scorer.off_support(table)
        return rejected if broken is None else rejected | (broken >= 0)

    def _law(self, gaussian: Gaussian) -> Law:
        # A shrunk covariance has no exact law, but is far steadier than its rows suggest.
        if any(self.shrinkage.values()) or not gaussian.count or gaussian.count <= gaussian.rank:
            return CHI_SQUARED
        return NewRow.of(gaussian.count)

    def _filled(
        self,
        X: Data,
        fill: Callable[[Table, Array], None],
        width: int | None,
        beyond: float = math.nan,
        off_support: str = "ignore",
    ) -> Array:
        """The results that `fill` writes for each block, or `beyond` for rows off the support."""
        compute = methodcaller("fill", fill, width, cells_per_row=4 * len(self._components))
        return self._map(X, self._first._scorer.on_support(compute, beyond, off_support), width)

    def _map(
        self,
        X: Data,
        compute: Callable[[Table], Array],
        width: int | None = None,
        dtype: DType | None = None,
    ) -> Array:
        return map_rows(X, self.columns, len(self._first.mean), compute, width, dtype)

    def _summary(self) -> Summary:
        count = len(self.labels)
        rows = list(zip(self.labels[:MOST_ROWS].tolist(), self.shares, strict=False))
        closing = [f"And {counted(count - len(rows), 'more group')}."] * (count > len(rows))
        if self.shrinkage:
            moves = [f"{value:.3g} toward {name}" for name, value in self.shrinkage.items()]
            closing.append(f"Shrinkage: {', '.join(moves)}.")
        heading = f"Mixture of {counted(len(self._components), self._first.family + ' Gaussian')}"
        heading += f" on {counted(len(self._first.mean), 'column')}"
        return Summary(heading, ("label", "share"), rows, " ".join(closing))


def _merged(gaussians: list[Gaussian], shares: Floats) -> Gaussian:
    """The Gaussian with the mean and covariance of a mixture of these."""
    first = gaussians[0]
    if len(gaussians) == 1:
        return first
    shares = shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))
    means, kept = np.array([gaussian.mean for gaussian in gaussians]), first._covariance.kept
    mean = means[0] + shares @ (means - means[0])
    steps = (means - mean)[:, kept]
    matrix = steps.T * shares @ steps
    for share, gaussian in zip(shares, gaussians, strict=True):
        matrix += share * gaussian.covariance[np.ix_(kept, kept)]
    covariance = extended(FULL.fit(matrix, np.zeros(len(kept))), first._covariance)
    count = sum(gaussian.count or 0.0 for gaussian in gaussians) or None
    return Gaussian._restore(Coordinates(mean, covariance, "zca", first.columns), count)
