"""One variance for all columns."""

import numpy as np

from mahalo.covariance.base import Covariance
from mahalo.covariance.diagonal import Diagonal, DiagonalFamily
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats


@saved_as("spherical: covariance[d]", variances="float[d]", rounding="float[d]")
class Spherical(Diagonal):
    """Σ = s I: a diagonal whose entries are equal."""

    family = "spherical"


class SphericalFamily(DiagonalFamily):
    name, unit_free = "spherical", False

    def parameters(self, width: int) -> int:
        return 1

    def fit(
        self, second: Floats, rounding: Floats, offset: Floats | None = None, accuracy: float = 0.0
    ) -> Covariance:
        each = second if offset is None else second + offset**2
        variances = self.constrained(each * (each > rounding**2))
        # If any column varies, all share its variance, and none counts as constant.
        return Spherical(variances, rounding * (variances == 0))

    def constrained(self, variances: Floats) -> Floats:
        return np.full_like(variances, variances.mean(axis=-1, keepdims=True))


SPHERICAL = SphericalFamily()
