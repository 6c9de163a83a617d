"""A Gaussian, seen as a coordinate system."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mahalo.errors import DataError
from mahalo.model import checks, display, entropy, neighbors, pairwise
from mahalo.model.coordinates import Coordinates
from mahalo.model.given import basis_shape, given_shape
from mahalo.model.moments import Moments
from mahalo.model.sampler import Sampler
from mahalo.model.scoring import Scorer
from mahalo.model.shapes import Shape
from mahalo.model.support import off_support_rows
from mahalo.rows import Rows, Table, as_rows
from mahalo.rows.arrays import Array, Floats, Indices, frozen, put
from mahalo.rows.inputs import map_rows


class Gaussian(display.Printable):
    """N(mean, covariance), and the map `z = W (y - mean)` that makes it standard.

    Methods that take rows `X` accept an array of shape (n, d), one row of shape (d,), a data
    frame (whose columns are matched by name), a Dask collection or an iterator of chunks.
    A row that breaks a relation which held in the fitted rows is infinitely far away, unless
    `off_support="ignore"`.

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
    """

    def __init__(
        self,
        mean: Any,
        covariance: Any,
        rotation: str = "zca",
        columns: Sequence[str] | None = None,
    ) -> None:
        origin, shape = given_shape(mean, covariance)
        names = checks.column_names(columns, len(origin), mean, covariance)
        self._set(Coordinates(origin, shape, rotation, names))

    @classmethod
    def from_basis(
        cls, origin: Any, vectors: Any, columns: Sequence[str] | None = None
    ) -> "Gaussian":
        """The Gaussian whose coordinates are those in the basis `vectors` (columns) at `origin`."""
        origin, shape, vectors = basis_shape(origin, vectors)
        names = checks.column_names(columns, len(origin))
        return cls.assemble(Coordinates(origin, shape, "basis", names, vectors))

    @classmethod
    def assemble(
        cls,
        coordinates: Coordinates,
        count: float | None = None,
        dropped: float = 0.0,
        shrinkage: float = 0.0,
    ) -> "Gaussian":
        """Put together parts that are known to be sound."""
        gaussian = object.__new__(cls)
        gaussian._set(coordinates)
        gaussian.count, gaussian.dropped, gaussian.shrinkage = count, dropped, shrinkage
        return gaussian

    def _set(self, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        self.scorer = Scorer(frozen(coordinates.origin), coordinates.shape)
        self.count: float | None = None
        self.dropped = self.shrinkage = 0.0

    @property
    def shape(self) -> Shape:
        return self.coordinates.shape

    @property
    def mean(self) -> Floats:
        """The origin of the coordinate system."""
        return self.coordinates.origin

    @property
    def covariance(self) -> Floats:
        return frozen(self.shape.dense())

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self.coordinates.columns

    @property
    def family(self) -> str:
        return self.shape.family

    @property
    def rotation(self) -> str:
        return self.coordinates.rotation

    @property
    def rank(self) -> int:
        return self.shape.rank

    @property
    def eigenvalues(self) -> Floats:
        """The variances along the principal axes, descending."""
        return self.shape.eigenvalues()

    @property
    def eigenvectors(self) -> Floats:
        """The principal axes, as the columns of a rotation (determinant +1)."""
        vectors = self.shape.eigenvectors().copy()
        vectors[:, -1] *= np.linalg.slogdet(vectors)[0]
        return vectors

    @property
    def whitening(self) -> Floats:
        """W, such that `transform(y)` is `W @ (y - mean)`."""
        return self.coordinates.matrix(inverse=False)

    @property
    def basis(self) -> Floats:
        """The unit vectors of the coordinate system, as columns."""
        return self.coordinates.matrix(inverse=True)

    def sqrt(self) -> Floats:
        """The symmetric square root of the covariance."""
        vectors = self.shape.eigenvectors() * self.eigenvalues**0.25
        return vectors @ vectors.T

    def with_rotation(self, rotation: str) -> "Gaussian":
        """The same Gaussian, with its coordinates turned another way."""
        return self._with(Coordinates(self.mean, self.shape, rotation, self.columns))

    def marginal(self, columns: Any) -> "Gaussian":
        """The Gaussian of some columns alone, given by name or position."""
        indices = checks.column_indices(columns, self.columns, len(self.mean))
        return self._with(self.coordinates.marginal(indices))

    def transform(self, X: Any) -> Any:
        """The rows' coordinates, of shape (n, d), in the kind of table that `X` is."""
        return self.coordinates.apply(X, inverse=False)

    def inverse_transform(self, Z: Any) -> Any:
        """The rows that have these coordinates."""
        return self.coordinates.apply(Z, inverse=True)

    def distance(self, X: Any, *, off_support: str = "infinity") -> Array:
        """The Mahalanobis distance D of each row from the mean, on its observed columns."""
        return self._score(X, self.scorer.distances, np.inf, off_support)

    def squared_distance(self, X: Any, *, off_support: str = "infinity") -> Array:
        """D²."""
        return self._score(X, self.scorer.squared_distances, np.inf, off_support)

    def logpdf(self, X: Any, *, off_support: str = "infinity") -> Array:
        """The logarithm of the density; for a degenerate Gaussian, of that on its support."""
        return self._score(X, self.scorer.log_densities, -np.inf, off_support)

    def pdf(self, X: Any, *, off_support: str = "infinity") -> Array:
        return self._score(X, self.scorer.densities, 0.0, off_support)

    def contributions(self, X: Any) -> Any:
        """Each column's share of D², of shape (n, d): the squared `zca-cor` coordinates."""

        def compute(table: Table) -> Array:
            out = self._by_column.squares(table)
            if (broken := self.off_support(table)) is not None:
                for column in np.unique(broken[broken >= 0]):
                    cells = table.xp.asarray(out[:, int(column)], copy=True)
                    put(cells, broken == column, np.inf)
                    out[:, int(column)] = cells
            return out

        return self._map(X, compute, len(self.mean), self.columns or ())

    def pairwise(self, A: Any, B: Any = None, *, off_support: str = "infinity") -> Array:
        """The distance from each row of `A` to each row of `B` (or of `A`), of shape (n, m)."""
        return pairwise.pairwise(self, A, B, off_support)

    def neighbors(
        self, X: Any, k: int, among: Any = None, *, off_support: str = "infinity"
    ) -> tuple[Array, Array]:
        """Each row's `k` nearest rows of `among`: distances and indices, both of shape (n, k).

        Without `among`, rows are sought in `X`, and a row skips itself. The search is exact.
        An index of -1 means that there is no such neighbour.
        """
        return neighbors.neighbors(self, X, k, among, off_support)

    def sample(self, n: int, rng: Any = None) -> Floats:
        """Draw `n` rows. `rng` is a NumPy generator or a seed."""
        return self._sampler.draw(checks.whole_number(n, "n", 0), np.random.default_rng(rng))

    def cross_entropy(self, X: Any) -> float:
        """The mean of `-logpdf` over rows or their `Moments`, in nats."""
        X = X if isinstance(X, Moments) else self.rows(X)
        if isinstance(X, Table) and (direct := entropy.of_few_rows(self.scorer, X)) is not None:
            return direct
        moments = self._moments(X, self.shape.needs_covariances)
        return entropy.cross_entropy(self.mean, self.shape, moments)

    def match(self, X: Any) -> float:
        """What these coordinates cost against the rows' own Mahalanobis ones, in nats per row."""
        return entropy.match(self.mean, self.shape, self._moments(X, cross=True))

    def mass(self, radius: Any) -> Any:
        """The probability of lying within this distance of the mean."""
        from scipy.special import gammainc

        radius = np.asarray(radius, dtype=float)
        if not (radius >= 0).all():
            raise DataError(f"A radius must be 0 or more, not {radius.min()}.")
        return gammainc(self.rank / 2, radius**2 / 2) if self.rank else np.ones_like(radius)[()]

    def radius(self, mass: Any) -> Any:
        """The distance from the mean within which this probability lies."""
        from scipy.special import gammaincinv

        mass = np.asarray(mass, dtype=float)
        for extreme in (mass.min(), mass.max()):
            checks.fraction(float(extreme), "A mass", ends=True)
        return np.sqrt(2 * gammaincinv(self.rank / 2, mass)) if self.rank else 0 * mass[()]

    def rows(self, X: Any) -> Rows:
        """`X`, with its columns matched to this Gaussian's."""
        return as_rows(X, self.columns, len(self.mean))

    def off_support(self, table: Table, off_support: str = "infinity") -> Indices | None:
        return off_support_rows(self.shape.support, table, self.mean, self.columns, off_support)

    def on_support(
        self, compute: Callable[[Table], Array], beyond: float, off_support: str
    ) -> Callable[[Table], Array]:
        """`compute`, but with the result `beyond` for rows off the support."""

        def checked(table: Table) -> Array:
            out = compute(table)
            if (broken := self.off_support(table, off_support)) is not None:
                put(out, broken >= 0, beyond)
            return out

        return checked

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.mean, self.shape)

    @cached_property
    def _by_column(self) -> Coordinates:
        return Coordinates(self.mean, self.shape, "zca-cor", self.columns)

    def _with(self, coordinates: Coordinates) -> "Gaussian":
        return self.assemble(coordinates, self.count, self.dropped, self.shrinkage)

    def _moments(self, X: Any, cross: bool) -> Moments:
        if isinstance(X, Moments):
            return X.aligned(self.columns, len(self.mean))
        return Moments.of(self.rows(X), variances_only=not cross)

    def _map(
        self,
        X: Any,
        compute: Callable[[Table], Array],
        width: int | None = None,
        names: Sequence[str] | None = None,
    ) -> Array:
        return map_rows(X, self.columns, len(self.mean), compute, width, names=names)

    def _score(
        self, X: Any, score: Callable[[Table, Array], object], beyond: float, off_support: str
    ) -> Array:
        return self._map(X, self.on_support(lambda table: table.fill(score), beyond, off_support))

    def summary(self) -> display.Summary:
        return display.gaussian(self)
