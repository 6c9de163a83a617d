"""What every covariance shape can do."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from mahalo.model.support import Support
from mahalo.rows.arrays import Floats, Indices

ROTATIONS = ("zca", "zca-cor", "pca", "pca-cor", "cholesky")


class Rotated(NamedTuple):
    """`matrix @ x[order]`, where a 1-D matrix is a diagonal and no order is the identity."""

    matrix: Floats
    order: Indices | None = None


class Shape(ABC):
    """An immutable covariance Σ. A 1-D matrix always stands for a diagonal one."""

    family: ClassVar[str]
    needs_covariances: ClassVar[bool]

    variances: Floats
    rounding: Floats  # The size of a rounding error in each column.
    kept: Indices  # The columns that are neither constant nor determined by earlier ones.
    whitener: Floats  # W, with |W x| the Mahalanobis length of x, in the cheapest rotation.
    root: Floats  # F, with Σ = F Fᵀ.
    cancellation: float  # How many times larger than a whitened cell its terms can be.

    @classmethod
    @abstractmethod
    def best(
        cls, spread: Floats, rounding: Floats, offset: Floats | None = None, accuracy: float = 0.0
    ) -> "Shape":
        """The Σ of this shape that best describes rows whose mean is `offset` from the origin.

        `spread` is their covariance, known to a relative `accuracy` if that is worse than
        float64's, and `rounding` the size of a rounding error in each column.
        """

    @staticmethod
    @abstractmethod
    def parameters(width: int) -> int:
        """How many free numbers Σ has."""

    @staticmethod
    def constrained(variances: Floats) -> Floats:
        """The nearest variances that this shape allows, along the last axis."""
        return variances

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
    def dense(self) -> Floats:
        """Σ as a d×d matrix."""

    @abstractmethod
    def eigenvalues(self) -> Floats:
        """All d, descending."""

    @abstractmethod
    def eigenvectors(self) -> Floats:
        """All d, as orthonormal columns."""

    @abstractmethod
    def forward(self, rotation: str) -> Rotated:
        """From deviations to whitened coordinates."""

    @abstractmethod
    def backward(self, rotation: str) -> Rotated:
        """From whitened coordinates to deviations."""

    @abstractmethod
    def marginal(self, columns: Indices) -> "Shape":
        """The covariance of these columns alone."""

    @abstractmethod
    def mean_square(self, spread: Floats) -> float:
        """tr Σ⁻¹S: the mean squared length of centred rows with covariance S."""

    @abstractmethod
    def arrays(self) -> dict[str, Any]:
        """The constructor's arguments."""
