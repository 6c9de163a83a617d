"""Groups of rows, each with a share and one or more Gaussians."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from operator import methodcaller

import numpy as np

from mahalo import checks
from mahalo.display import MOST_ROWS, Printable, Summary, counted, listed
from mahalo.errors import DataError, name_columns
from mahalo.model.components import Components
from mahalo.model.corrections import Correction
from mahalo.model.discriminants import discriminant_axes, merged, within_groups
from mahalo.model.encoding import Encoding
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import CHI_SQUARED, Law, NewRow, Student
from mahalo.model.membership import Membership
from mahalo.model.warps import Warping
from mahalo.persistence import saved_as
from mahalo.rows import Rows, Table
from mahalo.rows.arrays import (
    DOUBLE,
    Array,
    DType,
    Floats,
    Indices,
    Labels,
    Mask,
    first_largest,
    namespace,
    to_device,
    to_host,
)
from mahalo.rows.kernels.maps import AffineMap, RowMap
from mahalo.rows.labels import Label, group_rows
from mahalo.rows.schema import NUMBERS, Levels, Schema
from mahalo.rows.sources import map_rows
from mahalo.rows.sources.categories import as_rows_like
from mahalo.rows.sources.cells import densified
from mahalo.rows.types import ArrayLike, Data, PerRow


@saved_as(
    "mixture",
    labels="label[groups]",
    owners="index[groups][k]",
    components="components[k, d]",
    shrinkage="dict[str, float]",
    membership="membership[k, d] | None",
    encoding="encoding[k] | None",
    correction="correction[groups] | None",
)
class Mixture(Printable):
    """Groups with labels, shares and Gaussians. A row belongs to the largest share × density.

    Methods take rows as those of `Gaussian` do. Rows with missing cells are judged on the cells
    that they have. A fitted mixture may also use categories, where a new level counts as a
    missing cell. A classifier may correct its odds, where held-out rows showed a gain.

    Parameters
    ----------
    labels : sequence
        One for each Gaussian. Gaussians with the same label are components of one group.
    shares : array
        One for each Gaussian. They are scaled to add up to 1.
    gaussians : sequence of Gaussian
        With the same columns and the same support.
    shrinkage : mapping, optional
        A record of how the covariances were shrunk.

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
    >>> mixture.pvalue([[1], [8]]).round(3)
    array([0.317, 0.003])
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
        self._set(names[distinct], owners, components, dict(shrinkage or {}), None)

    @classmethod
    def _restore(
        cls,
        labels: Labels,
        owners: Indices,
        components: Components,
        shrinkage: dict[str, float],
        membership: Membership | None = None,
        encoding: Encoding | None = None,
        correction: Correction | None = None,
    ) -> "Mixture":
        """Put together parts that are known to be sound. `owners` has each component's group."""
        mixture = object.__new__(cls)
        mixture._set(labels, owners, components, shrinkage, membership, encoding, correction)
        return mixture

    def _set(
        self,
        labels: Labels,
        owners: Indices,
        components: Components,
        shrinkage: dict[str, float],
        membership: Membership | None,
        encoding: Encoding | None = None,
        correction: Correction | None = None,
    ) -> None:
        self.labels, self.shrinkage = labels, shrinkage
        self._encoding, self._correction = encoding, correction
        self._owners, self._components = owners, components
        # A fit may leave a function here, which calibrates the p-values when they are first needed.
        self._calibration: Membership | Callable[[], Membership | None] | None = membership
        self.shares = np.asarray(np.bincount(owners, components.shares, len(labels)), float)

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns' names, if they have any."""
        return self._encoding.columns if self._encoding else self._first.columns

    @property
    def levels(self) -> dict[str | int, Levels]:
        """The levels of each category, by its name or position."""
        names = self.columns
        return {names[j] if names else j: own for j, own in sorted(self._schema.levels.items())}

    @functools.cached_property
    def gaussians(self) -> tuple[Gaussian, ...]:
        """One for each group. For a group of several components, it has their joint moments.

        With categories, their columns are the numbers, and then any indicators of levels.
        """
        parts = self._components
        return tuple(
            parts.unwarped(merged([parts.gaussians[index] for index in own], parts.shares[own]))
            for own in self._members
        )

    @property
    def components(self) -> list[tuple[Label, float, Gaussian]]:
        """The label, share and Gaussian of every component."""
        labels, parts = self.labels[self._owners].tolist(), self._components
        gaussians = map(parts.unwarped, parts.gaussians)
        return list(zip(labels, parts.shares.tolist(), gaussians, strict=True))

    @property
    def warps(self) -> dict[str | int, str]:
        """The name or position of each column that all groups warp, with its warp in words."""
        warps = self._components.warps
        if warps and self._encoding:
            warps = replace(warps, columns=self._encoding.numbers[warps.columns])
        return warps.descriptions(self.columns) if warps else {}

    def predict(self, X: Data, *, reject: float | None = None) -> Array:
        """Name each row's most probable group.

        Parameters
        ----------
        X : rows of d columns
        reject : float, optional
            A row whose `pvalue` is below this belongs to no group.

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
            xp, odds = block.xp, self._odds(block)
            odds /= xp.sum(odds, axis=0)
            out[...] = xp.astype(odds.T, out.dtype, copy=False)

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
            xp, scores = block.xp, self._group_log_odds(block)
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
            xp, scores = block.xp, self._log_densities(block)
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
            xp, parts = block.xp, self._components
            squared = self._by_group(
                parts.squared_distances(parts.warped(self._seen(block)))[0], xp.minimum
            )
            squared **= 0.5
            out[...] = xp.astype(squared.T, out.dtype, copy=False)

        return self._filled(X, fill, len(self.labels), np.inf, off_support)

    def conditional(self, X: Data) -> Array:
        """What each cell is expected to be, given its row's other observed cells.

        Parameters
        ----------
        X : rows of d columns
            They may have missing cells, which are predicted like the others.

        Returns
        -------
        array of shape (n, d)
            For a warped column, the expectation is taken on the warped scale.
        """
        if self._schema or any(each._warps for each in self._components.gaussians):
            raise DataError(
                "This mixture has categories, or Gaussians with warps of their own. To predict "
                "such cells, use `mahalo.impute` or `mahalo.check`."
            )

        def fill(block: Table, out: Array) -> None:
            block.refuse_infinity()
            out[...] = to_device(self._components.conditional(block), out, out.dtype)

        cells = 8 * self._width * len(self._components)
        return self._map(X, methodcaller("fill", fill, self._width, None, cells), self._width)

    def pvalue(self, X: Data, *, off_support: str = "infinity") -> Array:
        """The chance that a row from one of the groups would fit them all as badly as this one.

        A classifier, and Student clusters of 30 rows or more, rank the row among fitted rows that
        were held out. Any other mixture gives the largest p-value that the row has in a component.

        Parameters
        ----------
        X, off_support
            As in `Gaussian.distance`. A row at distance infinity gets 0.

        Returns
        -------
        float64 array of shape (n,)
            An empty row gets NaN.
        """
        compute = self._on_support(self._p_values, 0.0, off_support)
        return self._map(X, compute, None, DOUBLE)

    def transform(self, X: Data) -> Array:
        """The rows' coordinates along the discriminant axes, which best separate the groups.

        The most telling axis is first. Within groups, each coordinate has a variance of about 1.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        array of shape (n, min(k - 1, rank))
            For a data frame, one with the columns "ld1", "ld2" and so on. An incomplete row is NaN.
        """
        names = self._axis_names
        return self._map(X, self._coordinates, len(names), names=names)

    def __getstate__(self) -> dict[str, object]:
        """A calibration that is still to be done holds training rows, so it is done now."""
        return {**vars(self), "_calibration": self._membership}

    @property
    def _membership(self) -> Membership | None:
        if callable(calibration := self._calibration):
            self._calibration = calibration = calibration()
        return calibration

    @property
    def _first(self) -> Gaussian:
        """Any component stands for the columns and support of all, which no warp changes."""
        return self._components.gaussians[0]

    @property
    def _width(self) -> int:
        return self._encoding.width if self._encoding else len(self._first.mean)

    @property
    def _extra_cells(self) -> int:
        """The room that a row's indicators take."""
        return len(self._encoding.indicators) if self._encoding else 0

    @property
    def _schema(self) -> Schema:
        return self._encoding.schema if self._encoding else NUMBERS

    def _rows(self, X: Data, labels: PerRow | None = None) -> Rows:
        """`X`, with its columns and levels matched to this mixture's."""
        return as_rows_like(densified(X), self.columns, self._width, self._schema, labels=labels)

    def _seen(self, block: Table) -> Table:
        """The rows in the components' columns."""
        return self._encoding.apply(block) if self._encoding else block

    def _log_odds(self, block: Table) -> Array:
        return self._with_levels(self._components.log_odds, block)

    def _log_densities(self, block: Table) -> Array:
        return self._with_levels(self._components.log_densities, block)

    def _with_levels(self, scores: Callable[[Table], Array], block: Table) -> Array:
        if (encoding := self._encoding) is None or encoding.level_logs is None:
            return scores(self._seen(block))
        if encoding.only_levels:
            return encoding.level_terms(block) + np.log(self._components.shares)[:, None]
        seen = self._seen(block)
        known = scores(seen)
        # A row without numbers has no Gaussian density, but still has its levels.
        known[:, np.isnan(seen.values).all(axis=1)] = np.log(self._components.shares)[:, None]
        return known + encoding.level_terms(block)

    def _coordinates(self, table: Table) -> Array:
        def fill(block: Table, out: Array) -> None:
            seen = self._seen(block)
            if self._encoding and self._encoding.joint:
                # An unknown level counts as the average one.
                levels = seen.values[:, len(self._encoding.numbers) :]
                np.copyto(levels, self._encoding.indicators.shares, where=np.isnan(levels))
            self._axes.apply(seen, out)

        return table.fill(fill, self._axes.outputs, cells_per_row=1 + self._extra_cells)

    def _on_support(
        self, compute: Callable[[Table], Array], beyond: float, rule: str
    ) -> Callable[[Table], Array]:
        return self._first._scorer.on_support(compute, beyond, rule, seen=self._seen)

    @functools.cached_property
    def _members(self) -> list[Indices]:
        """Each group's components."""
        return [members for _, members in group_rows(self._owners)]

    @functools.cached_property
    def _axes(self) -> RowMap:
        if len(self.labels) < 2:
            raise DataError("Discriminant axes separate groups, and this mixture has only one.")
        centres, within = within_groups(self._components, self._members)
        origin, matrix = discriminant_axes(centres, self.shares, within)
        axes, warps = AffineMap(origin, matrix, None, within.cancellation), self._components.warps
        return Warping(warps, axes) if warps else axes

    @property
    def _axis_names(self) -> list[str]:
        return [f"ld{index + 1}" for index in range(self._axes.outputs)]

    def _with(self, components: Components) -> "Mixture":
        """The same groups, with each component replaced by another, and without categories."""
        return self._restore(self.labels, self._owners, components, {})

    def _by_group(self, scores: Array, join: Callable[[Array, Array], Array]) -> Array:
        """The components' rows of scores, joined into one for each group."""
        if scores.shape[0] == len(self.labels):
            return scores
        rows = ([scores[index, ...] for index in own.tolist()] for own in self._members)
        return namespace(scores).stack([functools.reduce(join, parts) for parts in rows])

    def _group_log_odds(self, block: Table) -> Array:
        """ln posterior up to a constant for each table row, with a row for each group."""
        scores = self._by_group(self._log_odds(block), block.xp.logaddexp)
        return self._correction.apply(scores, self.shares, block) if self._correction else scores

    def _odds(self, block: Table) -> Array:
        """The posterior up to a factor, in the same shape."""
        scores = self._group_log_odds(block) if self._correction else self._log_odds(block)
        scores -= block.xp.max(scores, axis=0)
        return self._by_group(block.xp.exp(scores), block.xp.add)

    def _assign(self, table: Table) -> Array:
        """The position of each row's most probable group."""
        parts = self._components
        plain = len(parts) == len(self.labels) and not (self._encoding or self._correction)

        def fill(block: Table, out: Array) -> None:
            out[...] = parts.likeliest(block) if plain else first_largest(self._odds(block))

        return table.fill(fill, None, np.dtype(np.int64), len(parts) + self._extra_cells)

    def _predict(self, table: Table) -> Array:
        chosen = self._assign(table)
        if table.xp is np or self.labels.dtype.kind not in "biuf":
            return self.labels.take(to_host(chosen))
        return table.xp.take(to_device(self.labels, chosen), chosen)

    def _rejects(self, table: Table, alpha: float) -> Mask:
        alpha = checks.fraction(alpha, "reject", ends=False)
        return to_host(self.pvalue(table)) < alpha

    def _p_values(self, table: Table) -> Array:
        parts = self._components
        membership = self._membership or Membership(
            parts, tuple(map(self._law, parts.gaussians, parts.laws)), np.ones(len(parts))
        )

        def fill(block: Table, out: Array) -> None:
            out[...] = to_device(membership.p_values(self._seen(block)), out, out.dtype)

        return table.fill(fill, None, DOUBLE, 2 * len(parts) + self._extra_cells)

    def _law(self, gaussian: Gaussian, law: Law) -> Law:
        """The law of a new row's distance from a component whose density has the given `law`."""
        if law != CHI_SQUARED:
            return law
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
        cells = 4 * len(self._components) + self._extra_cells
        compute = methodcaller("fill", fill, width, cells_per_row=cells)
        return self._map(X, self._on_support(compute, beyond, off_support), width)

    def _map(
        self,
        X: Data,
        compute: Callable[[Table], Array],
        width: int | None = None,
        dtype: DType | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        return map_rows(X, self.columns, self._width, compute, width, dtype, names, self._rows)

    def _choices(self) -> list[str]:
        """What the fit chose, apart from the warps, in sentences."""
        law, sentences = self._components.laws[0], []
        if several := sum(len(own) > 1 for own in self._members):
            most = max(map(len, self._members))
            sentences.append(
                f"Several components (at most {most}) describe {several:,} of the "
                f"{len(self.labels):,} groups."
            )
        if isinstance(law, Student):
            sentences.append(f"Tails: Student's t with {law.freedom:g} degrees of freedom.")
        if self.shrinkage:
            moves = [f"{value:.3g} toward {name}" for name, value in self.shrinkage.items()]
            sentences.append(f"Shrinkage: {', '.join(moves)}.")
        if self._encoding:
            sentences.append(f"Categories: {self._named(self._schema.categories.tolist())}.")
        if correction := self._correction:
            columns = sorted({steps.column for steps in correction.steps})
            sentences.append(
                f"The log odds are multiplied by {correction.sharpness:.2f}"
                + f", and corrected in steps along {self._named(columns)}" * bool(columns)
                + "."
            )
        return sentences

    def _named(self, columns: list[int]) -> str:
        return name_columns(columns, self.columns) if columns else ""

    def _summary(self) -> Summary:
        count = len(self.labels)
        rows = list(zip(self.labels[:MOST_ROWS].tolist(), self.shares, strict=False))
        closing = [f"And {counted(count - len(rows), 'more group')}."] * (count > len(rows))
        heading = f"Mixture of {counted(len(self._components), self._first.family + ' Gaussian')}"
        heading += f" on {counted(self._width, 'column')}"
        warps = ("Warped first:", *listed(self.warps)) if self.warps else ()
        return Summary(
            heading, ("label", "share"), rows, " ".join(closing + self._choices()), warps
        )
