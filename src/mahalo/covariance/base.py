"""What every covariance can do, and every family of them."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from mahalo.covariance.marginals import Marginals
from mahalo.covariance.stack import Stack
from mahalo.covariance.support import Support
from mahalo.moments.scatter import Scatter
from mahalo.moments.sums import PairSums, Sums
from mahalo.rows.arrays import Floats, Indices
from mahalo.rows.kernels.maps import LinearMap, RowMap

ROTATIONS = ("zca", "zca-cor", "pca", "pca-cor", "cholesky")


class Observed(NamedTuple):
    """For each row: its squared distance, and its marginal's rank and log-determinant.

    `filled` holds the deviations, with the expected value in each missing cell.
    """

    squared: Floats
    rank: Floats
    log_det: Floats
    filled: Floats


class Covariance(ABC):
    """An immutable covariance Σ, known to its callers only by what it does to rows.

    The verbs take float64 host rows that are already centred. The maps do the same work on the
    kernels, for any table.
    """

    family: ClassVar[str]

    variances: Floats
    rounding: Floats  # The size of a rounding error in each column.
    kept: Indices  # The columns that are neither constant nor determined by earlier ones.
    cancellation: float  # How many times larger than a whitened cell its terms can be.
    loadings: Floats | None = None  # d × k, where Σ is a few axes and a remainder.

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    @abstractmethod
    def log_det(self) -> float:
        """The logarithm of the product of the non-zero eigenvalues."""

    @property
    @abstractmethod
    def support(self) -> Support | None:
        """The test of whether a row lies where Σ has any mass, if it does not fill the space."""

    @abstractmethod
    def whiten(self, deviations: Floats) -> Floats:
        """Each row's `rank` coordinates, in the rotation that is cheapest."""

    @abstractmethod
    def colour(self, coordinates: Floats) -> Floats:
        """The inverse of `whiten`."""

    @abstractmethod
    def solve(self, deviations: Floats) -> Floats:
        """Σ⁻¹x for each row x, with 0 in the columns that are not kept."""

    def squared_norms(self, deviations: Floats) -> Floats:
        """xᵀΣ⁻¹x for each row x."""
        whitened = self.whiten(deviations)
        return np.asarray(np.einsum("...j,...j->...", whitened, whitened))

    @abstractmethod
    def observed(self, deviations: Floats) -> Observed:
        """Measure each row on the cells that are not NaN."""

    @abstractmethod
    def mean_square(self, sums: Sums) -> float:
        """tr Σ⁻¹S: the mean squared length of centred rows that have these sums."""

    @abstractmethod
    def whitening(self, origin: Floats) -> LinearMap:
        """A map to coordinates of the same length as `whiten` gives, for rows about an origin."""

    @abstractmethod
    def colouring(self, origin: Floats) -> tuple[RowMap, int]:
        """A map from standard normal rows to rows of N(origin, Σ), and the width that it takes."""

    @abstractmethod
    def forward(
        self, origin: Floats, rotation: str, leading: int | None, power: float = 1.0
    ) -> RowMap:
        """The map from rows to all d coordinates of a named rotation, or to the `leading` ones.

        Each axis is divided by its deviation to this `power`.
        """

    @abstractmethod
    def backward(
        self, origin: Floats, rotation: str, leading: int | None, power: float = 1.0
    ) -> RowMap:
        """The inverse of `forward`, with 0 for any coordinates that it left out."""

    @abstractmethod
    def axis_variances(self, rotation: str) -> Floats:
        """The variances, up to a factor, that a PCA rotation finds along its `rank` axes."""

    @abstractmethod
    def marginal(self, columns: Indices) -> "Covariance":
        """The covariance of these columns alone."""

    @abstractmethod
    def given(self, known: Indices, others: Indices, factors: Floats) -> "Covariance":
        """The covariance of some `others`, each times its factor, given the `known` columns."""

    @abstractmethod
    def projected(self, matrix: Floats) -> Floats:
        """AΣAᵀ: the covariance of a few linear combinations of the columns."""

    @abstractmethod
    def padded(self, places: Indices, rounding: Floats) -> "Covariance":
        """This covariance at some `places` among more columns, of which the rest are constant."""

    @abstractmethod
    def dense(self) -> Floats:
        """Σ as a d×d matrix."""

    @abstractmethod
    def eigenvalues(self) -> Floats:
        """All d, descending."""

    @abstractmethod
    def eigenvectors(self) -> Floats:
        """All d, as orthonormal columns."""

    @property
    def noise(self) -> Floats:
        """The deviation in each column that may be rounding, or that was given up as such."""
        return self.rounding

    @cached_property
    def deviations(self) -> Floats:
        """Each column's standard deviation, or 1 where it has none, to standardise by."""
        return np.sqrt(np.where(self.variances > 0, self.variances, 1.0))

    @property
    def conditional_variances(self) -> Floats:
        """Each column's variance, given all the others."""
        precisions = self.inverse_correlation.diagonal()
        return self.variances / np.where(precisions > 0, precisions, np.inf)

    def precision(self) -> Floats:
        """Σ⁻¹ as a d×d matrix; or the pseudo-inverse, if there is none."""
        PairSums.refuse_too_wide(width := len(self.variances))
        if self.rank == width:
            root = self.whiten(np.eye(width))
        else:
            root = self.eigenvectors()[:, : self.rank] / np.sqrt(self.eigenvalues()[: self.rank])
        return root @ root.T

    @cached_property
    def inverse_correlation(self) -> Floats:
        """Σ⁻¹ for the standardised columns, as a d×d matrix."""
        whitened = self.whiten(np.diag(self.deviations))
        return whitened @ whitened.T

    @cached_property
    def marginals(self) -> Marginals:
        """For rows with missing cells. It holds d×d matrices."""
        kept = np.zeros(len(self.variances), bool)
        kept[self.kept] = True
        whitener = self.whiten(np.diag(self.deviations))
        return Marginals(whitener[None], self.deviations[None], np.array([self.log_det]), kept)

    @property
    def prefers_marginals(self) -> bool:
        """Whether `marginals` can measure any row, and is the quickest way to."""
        return False


class Family(ABC):
    """A kind of covariance: which sums it needs, and how it is fitted to them."""

    name: str
    sums: type[Sums]
    # Whether a change of one column's units changes nothing but that column's scale in the fit.
    unit_free = False
    # Whether products with the covariance, each a pass over the rows, can stand in for the sums.
    rereads = False
    # Whether it has so many correlations that few rows need them shrunk.
    shrinks = False

    @abstractmethod
    def parameters(self, width: int) -> int:
        """How many free numbers Σ has."""

    @abstractmethod
    def fit(
        self, second: Floats, rounding: Floats, offset: Floats | None = None, accuracy: float = 0.0
    ) -> Covariance:
        """The Σ that best describes rows whose mean is `offset` from the origin.

        `second` is their second moments, of the kind that `sums` holds. `rounding` is the size of
        a rounding error in each column, and `accuracy` that of `second` if worse than float64's.
        """

    def fit_scatter(
        self,
        scatter: Scatter,
        rounding: Floats,
        offset: Floats | None = None,
        accuracy: float = 0.0,
        ridge: float = 0.0,
    ) -> Covariance:
        """`fit`, from all that is known of the rows, with a `ridge` added to each variance."""
        second = scatter.second if self.sums.outer else scatter.variances
        if ridge:
            second = second + self.sums.uncorrelated(np.full(len(second), ridge))
            # What was added is exact, so a column that has nothing else is not lost in rounding.
            rounding = np.minimum(rounding, ridge**0.5 / 4)
        return self.fit(second, rounding, offset, accuracy)

    @abstractmethod
    def stack(self, means: Floats, seconds: Floats, floor: Floats) -> Stack:
        """`fit` for many sets of rows at once. No Σ that is estimated is under diag(floor)."""

    def constrained(self, variances: Floats) -> Floats:
        """The nearest variances that this family allows, along the last axis."""
        return variances
