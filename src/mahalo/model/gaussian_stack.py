"""Many separate Gaussians, each of which scores rows of its own."""

import math
import operator
from collections.abc import Callable

import numpy as np

from mahalo import checks
from mahalo.covariance import FAMILIES
from mahalo.covariance.stack import THINNEST
from mahalo.display import Printable, Summary, counted
from mahalo.errors import DataError, about, quietly, warn
from mahalo.model.coordinates import Coordinates
from mahalo.model.gaussian import Gaussian
from mahalo.model.laws import CHI_SQUARED
from mahalo.model.scoring import OFF_SUPPORT, remedies_off_support
from mahalo.moments.scatter import Scatter
from mahalo.moments.stacked import as_stacked, centred, each_run
from mahalo.persistence import saved_as
from mahalo.rows.arrays import (
    DOUBLE,
    EPSILON,
    SINGLE,
    Array,
    Floats,
    any_in_row,
    frozen,
    namespace,
    precision_of,
    to_device,
    to_host,
    type_on_device,
)
from mahalo.rows.types import Data

# A column of less variance may be dead, which takes the other columns to decide.
_FAINT = 1e-30


@saved_as(
    "gaussian stack",
    family="str",
    means="float[k, d]",
    seconds="float[k, d, d] | float[k, d]",
    counts="float[k]",
    shrinkage="float[k]",
    precision="float",
    ridge="float",
)
class GaussianStack(Printable):
    """k Gaussians of the same d columns, as `fit_stack` returns them.

    `len(stack)` is k, and `stack[i]` is one `Gaussian`. Methods take an array of shape (k, m, d),
    with m rows for each Gaussian, or (k, d) with one. Results are on that array's device.

    Attributes
    ----------
    means : array of shape (k, d)
    family : str
    counts, shrinkage : arrays of shape (k,)
        The rows that each was fitted to, and how far its correlations were moved toward 0.
    """

    def __init__(
        self,
        family: str,
        means: Floats,
        seconds: Floats,
        counts: Floats,
        shrinkage: Floats,
        precision: float,
        ridge: float,
    ) -> None:
        self.family, self.means, self.counts, self.shrinkage = (
            family,
            frozen(means),
            counts,
            shrinkage,
        )
        self._seconds, self._precision, self._ridge = seconds, precision, ridge
        self._members: dict[int, Gaussian] = {}
        self._on_device: dict[str, tuple[Array, Array]] = {}
        kind, ones = FAMILIES[family].sums, np.ones(means.shape[1])
        seconds = seconds + kind.uncorrelated(ridge * ones) if ridge else seconds
        variances = seconds.diagonal(axis1=1, axis2=2) if kind.outer else seconds
        variances = np.ascontiguousarray(variances)
        floors = precision**2 * 2 * (means**2 + variances) + THINNEST * variances + _FAINT
        if (flat := any_in_row(variances <= floors)).any():
            seconds = seconds.copy()
            seconds[flat], floors[flat] = kind.uncorrelated(ones), THINNEST
        self._stack = FAMILIES[family].stack(means, seconds, floors)
        # One that touches its floor may be degenerate, so it is left to a Gaussian of its own.
        self._alone = flat | (self._stack.traces(floors) > 0.5)

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, index: int) -> Gaussian:
        index = range(len(self))[operator.index(index)]
        if index not in self._members:
            family, mean, second = FAMILIES[self.family], self.means[index], self._seconds[index]
            rounding = family.sums(1.0, mean, 0 * mean, second).rounding(
                np.full_like(mean, self._precision)
            )
            covariance = family.fit_scatter(Scatter(second), rounding, ridge=self._ridge)
            count, shrinkage = float(self.counts[index]), float(self.shrinkage[index])
            self._members[index] = Gaussian._restore(
                Coordinates(mean, covariance), count, 0.0, shrinkage
            )
        return self._members[index]

    def squared_distance(self, Y: Data, *, off_support: str = "infinity") -> Array:
        """Each row's squared Mahalanobis distance D² from the mean of its own Gaussian.

        Parameters
        ----------
        Y : array of shape (k, m, d) or (k, d)
            A row with missing cells is measured on the rest.
        off_support
            As in `Gaussian.distance`.

        Returns
        -------
        array of shape (k, m) or (k,)
        """
        return self._score(Y, off_support, Gaussian.squared_distance, lambda squared: squared)

    def distance(self, Y: Data, *, off_support: str = "infinity") -> Array:
        """Each row's Mahalanobis distance D from the mean of its own Gaussian.

        Parameters
        ----------
        Y, off_support
            As in `squared_distance`.

        Returns
        -------
        array of shape (k, m) or (k,)
        """
        return self._score(Y, off_support, Gaussian.distance, lambda squared: squared**0.5)

    def logpdf(self, Y: Data, *, off_support: str = "infinity") -> Array:
        """The logarithm of each row's density under its own Gaussian.

        Parameters
        ----------
        Y, off_support
            As in `squared_distance`.

        Returns
        -------
        array of shape (k, m) or (k,)
        """

        def densities(squared: Array) -> Array:
            plus = to_device(-0.5 * self._stack.log_dets[:, None], squared)
            return CHI_SQUARED.log_density(squared, self.means.shape[1], plus)

        return self._score(Y, off_support, Gaussian.logpdf, densities)

    def _score(
        self,
        Y: Data,
        off_support: str,
        alone: Callable[..., Array],
        of_squares: Callable[[Array], Array],
    ) -> Array:
        checks.choice(off_support, OFF_SUPPORT, "off_support")
        given = as_stacked(Y)
        xp, (count, width) = namespace(given), self.means.shape
        rows = given[:, None, :] if given.ndim == 2 else given
        if rows.ndim != 3 or (rows.shape[0], rows.shape[2]) != (count, width):
            raise DataError(
                f"This stack takes an array of shape ({count}, rows, {width}) or "
                f"({count}, {width}), not {tuple(given.shape)}."
            )
        out, far = of_squares(self._squares(rows)), 0
        odd = self._alone | ~np.isfinite(to_host(xp.sum(out, axis=1)))
        for index in np.flatnonzero(odd).tolist():
            with quietly(), about(f"In member {index:,}"):
                scores = alone(self[index], rows[index, ...], off_support=off_support)
            out[index, :] = xp.astype(scores, out.dtype)
            far += int(np.isinf(to_host(scores)).sum()) if self[index].rank < width else 0
        if far:
            warn(
                f"{far:,} of {math.prod(out.shape):,} rows are at distance infinity: they differ "
                "in columns that never varied or followed from others in their Gaussian's rows.",
                *remedies_off_support(with_ridge=not self._ridge),
            )
        dtype = type_on_device(SINGLE if precision_of(rows) > EPSILON else DOUBLE, rows)
        return xp.astype(out[:, 0] if given.ndim == 2 else out, dtype, copy=False)

    def _squares(self, rows: Array) -> Array:
        xp = namespace(rows)
        if (key := f"{xp.__name__} {rows.device}") not in self._on_device:
            whiteners = self._stack.whiteners
            factors = whiteners.mT if whiteners.ndim == 3 else whiteners[:, None]
            self._on_device[key] = to_device(self.means[:, None], rows), to_device(factors, rows)
        means, factors = self._on_device[key]
        ones = xp.ones_like(means[0, 0, :])

        def of_run(span: slice) -> Array:
            steps, own = centred(rows[span, ...], means[span, ...]), factors[span, ...]
            whitened = steps @ own if self._seconds.ndim == 3 else steps * own
            whitened *= whitened
            return xp.reshape(
                xp.reshape(whitened, (-1, len(self.means[0]))) @ ones, steps.shape[:2]
            )

        return xp.concat(each_run(of_run, rows))

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_on_device": {}}

    def _summary(self) -> Summary:
        width = counted(self.means.shape[1], "column")
        return Summary(f"Stack of {counted(len(self), f'{self.family} Gaussian')} of {width}")
