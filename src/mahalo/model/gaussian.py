"""A Gaussian, seen as a coordinate system."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from operator import methodcaller
from typing import overload

import numpy as np
import scipy

from mahalo import checks
from mahalo.covariance import EVERY_FAMILY, ROTATIONS, Covariance, parameters
from mahalo.display import MOST_ROWS, Printable, Summary, counted, listed
from mahalo.errors import DataError
from mahalo.model import entropy, gradients
from mahalo.model.conditioning import conditioned
from mahalo.model.coordinates import Coordinates
from mahalo.model.laws import CHI_SQUARED
from mahalo.model.neighbours.index import NeighborIndex
from mahalo.model.neighbours.pairwise import all_distances
from mahalo.model.neighbours.search import nearest_rows
from mahalo.model.sampler import Sampler
from mahalo.model.scoring import OFF_SUPPORT, Formula, Scorer, WarpedScorer
from mahalo.model.warps import Warps
from mahalo.moments.accumulation import statistics_of
from mahalo.moments.moments import Moments
from mahalo.moments.statistics import Statistics
from mahalo.moments.sums import PairSums, Sums
from mahalo.persistence import saved_as
from mahalo.rows import Rows, Table, as_rows
from mahalo.rows.arrays import Array, Floats, frozen, like, put, to_host
from mahalo.rows.sources import is_one_row, is_plain, map_rows
from mahalo.rows.sources.cells import wants_gradient
from mahalo.rows.sources.view import View
from mahalo.rows.types import ArrayLike, ColumnChoice, Data, HostData, Known, Seed, ShapedT


@saved_as(
    "gaussian: gaussian[d]",
    coordinates="coordinates[d]",
    count="float | None",
    dropped="float",
    shrinkage="float",
)
class Gaussian(Printable):
    """N(mean, covariance), and the map `z = W (y - mean)` that makes it standard.

    Methods that take rows accept an array of shape (n, d), one row of shape (d,), a Dask collection
    or an iterator of chunks; and a data frame, a dict or a list of dicts, whose columns are matched
    by name. Results are on the rows' device, and lazy for Dask. A row with missing cells is
    measured on the rest. Coordinates, distances and densities carry a PyTorch tensor's gradient.

    One that was fitted with `warp=True` bends some columns first. Its `mean` is still the row whose
    coordinates are 0. Its covariance, axes and `whitening` are those that hold near that row.

    Parameters
    ----------
    mean : array of shape (d,)
    covariance : array of shape (d, d); or (d,) for a diagonal one; or a number, for a spherical one
    rotation : {"zca", "zca-cor", "pca", "pca-cor", "cholesky"}
    columns : sequence of str, optional

    Attributes
    ----------
    count : float or None
        The rows that it was fitted to.
    dropped : float
        The incomplete rows that the fit left out.
    shrinkage : float
        How far the fit moved the correlations toward 0.

    Examples
    --------
    >>> g = mahalo.Gaussian([0, 0], [4, 1])
    >>> g.transform([6, 4]), g.distance([[6, 4]])
    (array([3., 4.]), array([5.]))
    """

    count: float | None = None
    dropped: float = 0.0
    shrinkage: float = 0.0

    def __init__(
        self,
        mean: ArrayLike,
        covariance: ArrayLike,
        rotation: str = "zca",
        columns: Sequence[str] | None = None,
    ) -> None:
        origin, shape = parameters.from_numbers(mean, covariance)
        names = checks.column_names(columns, len(origin), mean, covariance)
        checks.choice(rotation, ROTATIONS, "rotation")
        self._coordinates = Coordinates(frozen(origin), shape, rotation, names)

    @classmethod
    def from_basis(
        cls, origin: ArrayLike, vectors: ArrayLike, columns: Sequence[str] | None = None
    ) -> "Gaussian":
        """The Gaussian whose coordinates are those in a given basis.

        Parameters
        ----------
        origin : a number, or an array of shape (d,)
        vectors : array of shape (d, d)
            The unit vectors, as columns.
        columns : sequence of str, optional

        Returns
        -------
        Gaussian
        """
        point, covariance, basis = parameters.from_basis(origin, vectors)
        names = checks.column_names(columns, len(point))
        return cls._restore(Coordinates(point, covariance, "basis", names, basis))

    @classmethod
    def _restore(
        cls,
        coordinates: Coordinates,
        count: float | None = None,
        dropped: float = 0.0,
        shrinkage: float = 0.0,
    ) -> "Gaussian":
        """Put together parts that are known to be sound."""
        gaussian = object.__new__(cls)
        coordinates.origin.setflags(write=False)
        gaussian._coordinates = coordinates
        gaussian.count, gaussian.dropped, gaussian.shrinkage = count, dropped, shrinkage
        return gaussian

    @property
    def mean(self) -> Floats:
        """The origin of the coordinate system, of shape (d,)."""
        return self._coordinates.origin

    @property
    def covariance(self) -> Floats:
        """Σ, of shape (d, d)."""
        return frozen(self._covariance.dense())

    @property
    def precision(self) -> Floats:
        """Σ⁻¹, of shape (d, d); for a degenerate Gaussian, the pseudo-inverse."""
        return frozen(self._covariance.precision())

    @property
    def columns(self) -> tuple[str, ...] | None:
        """The columns' names, if they have any."""
        return self._coordinates.columns

    @property
    def family(self) -> str:
        """The covariance's shape, such as "full"."""
        return self._covariance.family

    @property
    def rotation(self) -> str:
        """Which of the equally white coordinate systems this is, such as "zca"."""
        return self._coordinates.rotation

    @property
    def rank(self) -> int:
        """How many columns are neither constant nor determined by others."""
        return self._covariance.rank

    @property
    def n_components(self) -> int:
        """How many coordinates `transform` gives: d, unless `with_rotation` kept fewer."""
        return self._coordinates.count

    @property
    def loadings(self) -> Floats | None:
        """For the low-rank family, L of shape (d, axes), where Σ is LLᵀ plus a diagonal."""
        loadings = self._covariance.loadings
        return None if loadings is None else frozen(loadings)

    @property
    def warps(self) -> dict[str | int, str]:
        """The name or position of each column that is warped, with its warp in words."""
        return self._warps.descriptions(self.columns) if self._warps else {}

    @property
    def eigenvalues(self) -> Floats:
        """The variances along the principal axes, descending."""
        return self._covariance.eigenvalues()

    @property
    def eigenvectors(self) -> Floats:
        """The principal axes, as the columns of a rotation (determinant +1)."""
        vectors = self._covariance.eigenvectors().copy()
        vectors[:, -1] *= np.linalg.slogdet(vectors)[0]
        return vectors

    @property
    def whitening(self) -> Floats:
        """W, such that `transform(y)` is `W @ (y - mean)`."""
        return self._coordinates.map(inverse=False).dense()

    @property
    def basis(self) -> Floats:
        """The unit vectors of the coordinate system, as columns."""
        return self._coordinates.map(inverse=True).dense()

    def sqrt(self) -> Floats:
        """The symmetric square root of the covariance.

        Returns
        -------
        array of shape (d, d)
        """
        vectors = self._covariance.eigenvectors() * self.eigenvalues**0.25
        return vectors @ vectors.T

    def with_rotation(
        self, rotation: str, *, n_components: float | None = None, power: float = 1.0
    ) -> "Gaussian":
        """The same Gaussian, with its coordinates turned another way, and perhaps fewer of them.

        This changes `transform`, its inverse, `whitening` and `basis`, and no distance or density.

        Parameters
        ----------
        rotation : {"zca", "zca-cor", "pca", "pca-cor", "cholesky"}
        n_components : int or float, optional
            How many leading coordinates of a PCA rotation to keep. A share between 0 and 1 keeps
            the fewest that hold that much of the variance.
        power : number from 0 to 1
            Each principal axis is divided by its deviation to this power: 1 whitens, and 0 only
            centres and turns the rows.

        Returns
        -------
        Gaussian

        Examples
        --------
        >>> g = mahalo.Gaussian([0, 0], [1, 16])
        >>> g.with_rotation("pca", n_components=0.9, power=0.5).transform([[1, 8]])
        array([[4.]])
        """
        return self._with(self._coordinates.turned(rotation, n_components, power))

    def condition(self, given: Known) -> "Gaussian":
        """The Gaussian of the other columns, once some are known.

        Parameters
        ----------
        given : mapping from a column's name or position to its value
            A value of NaN or None tells nothing, and that column is left out too.

        Returns
        -------
        Gaussian

        Examples
        --------
        >>> g = mahalo.Gaussian([170, 70], [[100, 80], [80, 100]], columns=["height", "weight"])
        >>> weight = g.condition({"height": 180})
        >>> weight.mean, weight.covariance
        (array([78.]), array([[36.]]))
        """
        return self._with(conditioned(self._coordinates, given, self.count))

    def marginal(self, columns: ColumnChoice) -> "Gaussian":
        """The Gaussian of some columns alone.

        Parameters
        ----------
        columns : names, positions or a mask

        Returns
        -------
        Gaussian
        """
        indices = checks.column_indices(columns, self.columns, len(self.mean))
        return self._with(self._coordinates.marginal(indices))

    @overload
    def transform(self, X: HostData) -> Floats: ...
    @overload
    def transform(self, X: ShapedT) -> ShapedT: ...
    @overload
    def transform(self, X: Data) -> Array: ...
    def transform(self, X: Data) -> Array:
        """Give rows their whitened coordinates.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        table of shape (n, n_components)
            Of the same kind as `X`. A missing cell makes NaN of all that it is mixed into.
        """
        return self._map(X, inverse=False)

    @overload
    def inverse_transform(self, Z: HostData) -> Floats: ...
    @overload
    def inverse_transform(self, Z: ShapedT) -> ShapedT: ...
    @overload
    def inverse_transform(self, Z: Data) -> Array: ...
    def inverse_transform(self, Z: Data) -> Array:
        """Find the rows that have these coordinates.

        Parameters
        ----------
        Z : rows of `n_components` coordinates
            Any that were left out are taken to be 0.

        Returns
        -------
        table of shape (n, d)
            Of the same kind as `Z`.
        """
        return self._map(Z, inverse=True)

    def distance(self, X: Data, *, off_support: str = "infinity") -> Array:
        """Each row's Mahalanobis distance D from the mean.

        Parameters
        ----------
        X : rows of d columns
        off_support : {"infinity", "ignore"}
            Whether a row that breaks a relation which held in the fitted rows is infinitely far
            away, or is measured on the other columns.

        Returns
        -------
        array of shape (n,)
        """
        return self._score(X, off_support, self._scorer.distances, lambda squared, _: squared**0.5)

    def squared_distance(self, X: Data, *, off_support: str = "infinity") -> Array:
        """Each row's squared Mahalanobis distance D² from the mean.

        Parameters
        ----------
        X, off_support
            As in `distance`.

        Returns
        -------
        array of shape (n,)
        """
        return self._score(
            X, off_support, self._scorer.squared_distances, lambda squared, _: squared
        )

    def logpdf(self, X: Data, *, off_support: str = "infinity") -> Array:
        """The logarithm of the density; for a degenerate Gaussian, of that on its support.

        Parameters
        ----------
        X, off_support
            As in `distance`.

        Returns
        -------
        array of shape (n,)
        """
        return self._score(X, off_support, self._scorer.log_densities, _log_density)

    def pdf(self, X: Data, *, off_support: str = "infinity") -> Array:
        """The density at each row.

        Parameters
        ----------
        X, off_support
            As in `distance`.

        Returns
        -------
        array of shape (n,)
        """
        return self._score(X, off_support, self._scorer.densities, _density)

    def contributions(self, X: Data) -> Array:
        """Each column's share of D²: the squared `zca-cor` coordinates, which ignore units.

        Parameters
        ----------
        X : rows of d columns

        Returns
        -------
        table of shape (n, d)
            Of the same kind as `X`. Each row adds up to its D².
        """
        width, by_column = len(self.mean), self._by_column.map(inverse=False)

        def fill(block: Table, out: Array) -> None:
            by_column.apply(block, out)
            out *= out

        def compute(table: Table) -> Array:
            out = table.fill(fill, width)
            if (broken := self._scorer.off_support(table)) is not None:
                for column in np.unique(broken[broken >= 0]):
                    cells = table.xp.asarray(out[:, int(column)], copy=True)
                    put(cells, broken == column, np.inf)
                    out[:, int(column)] = cells
            return out

        return map_rows(X, self.columns, width, compute, width, names=self.columns or ())

    def pairwise(self, A: Data, B: Data | None = None, *, off_support: str = "infinity") -> Array:
        """The distance from each row of one table to each row of another.

        Parameters
        ----------
        A : n rows of d columns
        B : m rows of d columns in memory, optional
            By default, `A`.
        off_support
            As in `distance`.

        Returns
        -------
        array of shape (n, m)
        """
        others = None if B is None else self._warped(B)
        return all_distances(self._without_warps._scorer, self._warped(A), others, off_support)

    def neighbors(
        self, X: Data, k: int, among: Data | None = None, *, off_support: str = "infinity"
    ) -> tuple[Array, Array]:
        """Find each row's nearest rows, by an exact search.

        Parameters
        ----------
        X : rows of d columns in memory
        k : int
        among : rows of d columns in memory, optional
            Where to seek. By default in `X`, and a row then skips itself.
        off_support
            As in `distance`.

        Returns
        -------
        distances, indices : arrays of shape (n, k)
            The nearest comes first. An index of -1 means that there is no such neighbour.
        """
        others = None if among is None else self._warped(among)
        return nearest_rows(self._without_warps._scorer, self._warped(X), k, others, off_support)

    def index(self, corpus: Data, *, off_support: str = "infinity") -> NeighborIndex:
        """Whiten some rows once, to answer many searches for the nearest of them.

        Parameters
        ----------
        corpus : rows of d columns in memory
            The index keeps its own copy.
        off_support
            As in `distance`.

        Returns
        -------
        NeighborIndex
        """
        warp = self._warps.apply if self._warps else None
        return NeighborIndex(self._without_warps._scorer, corpus, off_support, warp)

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """Draw random rows.

        Parameters
        ----------
        n : int
        rng : NumPy generator or seed, optional

        Returns
        -------
        array of shape (n, d)
        """
        return self._sampler.draw(checks.whole_number(n, "n", 0), np.random.default_rng(rng))

    def cross_entropy(self, X: Data | Moments) -> float:
        """The mean of `-logpdf` over some rows.

        Parameters
        ----------
        X : rows of d columns, or their Moments

        Returns
        -------
        float
            In nats per row.
        """
        X = X if isinstance(X, Moments) else self._rows(X)
        family = EVERY_FAMILY[self.family]
        if self._warps or (family.rereads and not isinstance(X, Moments)):
            return entropy.of_each_row(self._scorer, X)
        if isinstance(X, Table) and (direct := entropy.of_few_rows(self._scorer, X)) is not None:
            return direct
        return entropy.cross_entropy(self._scorer, self._statistics(X, family.sums))

    def match(self, X: Data | Moments) -> float:
        """What these coordinates cost, against the rows' own Mahalanobis ones.

        Parameters
        ----------
        X : rows of d columns, or their Moments

        Returns
        -------
        float
            The match M, in nats per row. It is negative only where warps save something.
        """
        if self._warps:
            X = X if isinstance(X, Moments) else self._rows(X).repeatable()
            return entropy.of_each_row(self._scorer, X) - entropy.own(self._statistics(X, PairSums))
        return entropy.match(self._scorer, self._statistics(X, PairSums))

    def mass(self, radius: ArrayLike) -> Array:
        """The probability of lying within a distance of the mean.

        Parameters
        ----------
        radius : number or array

        Returns
        -------
        number or array, like `radius`
        """
        radii = np.asarray(to_host(radius), dtype=float)
        if not (radii >= 0).all():
            raise DataError(f"A radius must be 0 or more, not {radii.min()}.")
        masses = scipy.special.gammainc(self.rank / 2, radii**2 / 2) if self.rank else radii**0
        return like(masses, radius)

    def radius(self, mass: ArrayLike) -> Array:
        """The distance from the mean within which a probability lies.

        Parameters
        ----------
        mass : number or array, from 0 to 1

        Returns
        -------
        number or array, like `mass`
        """
        masses = np.asarray(to_host(mass), dtype=float)
        for extreme in (masses.min(), masses.max()):
            checks.fraction(float(extreme), "A mass", ends=True)
        return like(CHI_SQUARED.radius(masses, self.rank) if self.rank else 0 * masses, mass)

    @property
    def _covariance(self) -> Covariance:
        return self._coordinates.covariance

    @property
    def _warps(self) -> Warps | None:
        return self._coordinates.warps

    @cached_property
    def _scorer(self) -> Scorer:
        parts = self._coordinates
        scorer = Scorer(parts.origin, parts.covariance, parts.columns, self.count)
        return WarpedScorer(scorer, parts.warps) if parts.warps else scorer

    @cached_property
    def _without_warps(self) -> "Gaussian":
        """The Gaussian of rows that are `_warped` already."""
        return self._with(replace(self._coordinates, warps=None))

    def _warped(self, X: Data) -> Data:
        if self._warps is None:
            return X
        if not isinstance(rows := self._rows(X), Table):
            return View(rows, self._warps.apply)
        warped = self._warps.apply(rows)
        return warped.values[0, :] if is_one_row(X, rows.width) else warped

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.mean, self._covariance, self._warps)

    @cached_property
    def _by_column(self) -> Coordinates:
        return self._coordinates.turned("zca-cor")

    def _with(self, coordinates: Coordinates) -> "Gaussian":
        return self._restore(coordinates, self.count, self.dropped, self.shrinkage)

    def _rows(self, X: Data) -> Rows:
        """`X`, with its columns matched to this Gaussian's."""
        return as_rows(X, self.columns, len(self.mean))

    def _statistics(self, X: Data | Moments, kind: type[Sums]) -> Statistics:
        if isinstance(X, Moments):
            return X._statistics.aligned(self.columns, len(self.mean))
        return statistics_of(self._rows(X), kind)

    def _map(self, X: Data, inverse: bool) -> Array:
        if wants_gradient(X):
            return gradients.of_coordinates(self._coordinates, X, inverse)
        return self._coordinates.apply(X, inverse)

    def _score(
        self, X: Array, off_support: str, score: Callable[[Table, Array], object], formula: Formula
    ) -> Array:
        """`score` fills in a block's results, and `formula` states the same for a single row."""
        scorer = self._scorer
        is_one = type(X) is np.ndarray and is_plain(X, len(scorer.origin))
        if (
            is_one
            and off_support in OFF_SUPPORT
            and (one := scorer.of_one_row(X, formula)) is not None
        ):
            return one
        if wants_gradient(X):
            scores = self._score(X.detach(), off_support, score, formula)
            return gradients.of_scores(scores, X, scorer, self._warps, formula)
        fill, refittable = methodcaller("fill", score), self.count is not None
        compute = scorer.on_support(fill, formula(np.inf, 0.0), off_support, refittable)
        return map_rows(X, scorer.columns, len(scorer.origin), compute)

    def _summary(self) -> Summary:
        width, deviations = len(self.mean), np.sqrt(self._covariance.variances)
        fitted = "" if self.count is None else f", fitted to {counted(self.count, 'row')}"
        names, loadings = self.columns or range(width), self.loadings
        axes = "" if loadings is None else f" {loadings.shape[1]:,} axes,"
        rows = list(zip(names[:MOST_ROWS], self.mean, deviations, strict=False))
        return Summary(
            f"Gaussian ({self.family},{axes} {self.rotation}) of {counted(width, 'column')}, "
            f"rank {self.rank:,}{fitted}",
            ("column", "origin", "deviation"),
            rows,
            f"and {counted(width - len(rows), 'more column')}" if width > len(rows) else "",
            ("Warped first:", *listed(self.warps)) if self._warps else (),
        )


def _log_density(squared: Array, log_peak: Array) -> Array:
    return log_peak - squared / 2


def _density(squared: Array, log_peak: Array) -> Array:
    return np.e ** _log_density(squared, log_peak)
