"""`fit` and `Gaussian.transform` as a transformer."""

import functools
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mahalo import checks
from mahalo.covariance import LOW_RANK, ROTATIONS
from mahalo.estimators.base import Adapter, two_dimensional
from mahalo.model.coordinates import check_reduction, usual_rotation
from mahalo.model.gaussian import Gaussian
from mahalo.moments.moments import Moments
from mahalo.rows import as_rows
from mahalo.rows.arrays import AnyArray, Array, to_host
from mahalo.rows.sources.cells import is_sparse, sparse_refusal
from mahalo.rows.sources.frames import names_of
from mahalo.rows.types import Data, Origin, PerRow
from mahalo.tasks.fit import family_named, fit

_FIT_OPTIONS = (
    "family",
    "origin",
    "ddof",
    "shrinkage",
    "missing",
    "robust",
    "warp",
    "rank",
    "ridge",
)


class Rescaler(OneToOneFeatureMixin, TransformerMixin, Adapter):  # type: ignore[misc]
    """Map rows to the coordinates in which their Gaussian is standard, or to the leading ones.

    Parameters
    ----------
    family : {"full", "diagonal", "spherical", "low-rank", "auto"}
    origin : "mean", a number, or a vector of shape (d,)
        With origin 0, the diagonal and spherical families take sparse input and keep it sparse.
    rotation : {"auto", "zca", "zca-cor", "pca", "pca-cor", "cholesky"}
        "auto" is "zca", or "pca" with `n_components`.
    n_components : int or float, optional
        How many leading coordinates of a PCA rotation to keep. A share between 0 and 1 keeps the
        fewest that hold that much of the variance.
    power : number from 0 to 1
        Each principal axis is divided by its deviation to this power: 1 whitens, and 0 only
        centres and turns the rows.
    ddof, shrinkage, missing, robust, warp, rank, ridge
        As in `mahalo.fit`. There is no `partial_fit` with `robust`, `warp`, `missing="em"` or
        the low-rank family.

    Attributes
    ----------
    gaussian_ : Gaussian
        It transforms rows as this does, and is what `mahalo.save` writes.
    n_components_ : int
    n_features_in_ : int
    feature_names_in_ : array of shape (d,), if the columns had names

    Examples
    --------
    >>> X = [[1, 20], [3, 20], [1, 60], [3, 60]]
    >>> mahalo.Rescaler(n_components=0.9).fit_transform(X).ravel()
    array([-1., -1.,  1.,  1.])
    """

    _fitted_attribute = "_solution"

    def __init__(
        self,
        family: str = "full",
        origin: Origin = "mean",
        rotation: str = "auto",
        *,
        n_components: float | None = None,
        power: float = 1.0,
        ddof: float = 0,
        shrinkage: float | None = None,
        missing: str | None = None,
        robust: bool = False,
        warp: bool = False,
        rank: int | None = None,
        ridge: float = 0.0,
    ) -> None:
        self.family = family
        self.origin = origin
        self.rotation = rotation
        self.n_components = n_components
        self.power = power
        self.ddof = ddof
        self.shrinkage = shrinkage
        self.missing = missing
        self.robust = robust
        self.warp = warp
        self.rank = rank
        self.ridge = ridge

    def _adds_up(self) -> bool:
        return not (
            self.robust or self.warp or self.missing == "em" or self.family == LOW_RANK.name
        )

    def fit(self, X: Data, y: object = None, sample_weight: PerRow | None = None) -> Self:
        """Fit the Gaussian of some rows.

        Parameters
        ----------
        X : array or data frame of shape (n, d)
        y : ignored
        sample_weight : array of shape (n,), optional
            Frequencies: weight 3 equals three copies of the row.

        Returns
        -------
        self
        """
        X = self._prepare(X, sample_weight, reset=True)
        self._solution: Gaussian | Callable[[], Gaussian]
        if self._adds_up():
            self.moments_ = self._moments(X, sample_weight)
            self._solution = self._solver(self.moments_, None)()
        else:
            self._solution = self._solver(X, sample_weight)()
        return self

    @available_if(_adds_up)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: object = None, sample_weight: PerRow | None = None) -> Self:
        """Add rows, however few, to those seen so far. The Gaussian is solved on first use.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        self
        """
        first = not (self.__sklearn_is_fitted__() and hasattr(self, "moments_"))
        moments = self._moments(self._prepare(X, sample_weight, reset=first), sample_weight)
        self.moments_ = moments if first else self.moments_ + moments
        self._solution = self._solver(self.moments_, None)
        return self

    @property
    def gaussian_(self) -> Gaussian:
        gaussian: Gaussian = self._solved()
        return gaussian

    @property
    def n_components_(self) -> int:
        return self.gaussian_.n_components

    def transform(self, X: Data) -> Array:
        """Give rows their coordinates.

        Parameters
        ----------
        X : array or data frame of shape (n, d)

        Returns
        -------
        array of shape (n, n_components_)
        """
        X = self._new(X)
        return self._apply(X, self.gaussian_.columns, inverse=False)

    def inverse_transform(self, X: Data) -> Array:
        """Find the rows that have these coordinates, and 0 for any that were not kept.

        Parameters
        ----------
        X : array or data frame of shape (n, n_components_)

        Returns
        -------
        array of shape (n, d)
        """
        X, names = two_dimensional(X), self.gaussian_._coordinates.names
        # set_output makes up names where the Gaussian has none, or other ones.
        if (given := set(names_of(X))) and given == set(made := self.get_feature_names_out()):
            names = tuple(made)
        return self._apply(X, names, inverse=True)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> AnyArray:
        """Name the coordinates.

        Parameters
        ----------
        input_features : sequence of str, optional
            The columns' names, where the fitted rows had none.

        Returns
        -------
        array of str, of shape (n_components_,)
            The columns' names, or "pc1", "pc2", … for a PCA rotation.
        """
        check_is_fitted(self)
        names: AnyArray = super().get_feature_names_out(input_features)
        if not self._rotation().startswith("pca"):
            return names
        return np.array(self.gaussian_._coordinates.names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._keeps_sparse()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _keeps_sparse(self) -> bool:
        at_zero = not isinstance(self.origin, str) and not np.any(to_host(self.origin))
        return at_zero and self.family in ("diagonal", "spherical") and self._adds_up()

    def _rotation(self) -> str:
        return usual_rotation(self.n_components) if self.rotation == "auto" else self.rotation

    def _prepare(self, X: Data, weights: PerRow | None, reset: bool) -> Data:
        rows: Data = self._training(X, weights, reset=reset)
        family_named(self.family, self.rank)
        checks.choice(self.rotation, ("auto", *ROTATIONS), "rotation")
        if is_sparse(rows) and not self._keeps_sparse():
            raise sparse_refusal()
        check_reduction(self._rotation(), self.n_components, self.power, self.n_features_in_)
        return rows

    def _moments(self, X: Data, weights: PerRow | None) -> Moments:
        outer = family_named(self.family, self.rank).sums.outer
        return Moments.of(X, weights, variances_only=not outer)

    def _solver(self, X: Data | Moments, weights: PerRow | None) -> Callable[[], Gaussian]:
        """The fit with the options as they are now, in a form that can be pickled."""
        fitting = functools.partial(fit, X, weights=weights, **self._parameters(*_FIT_OPTIONS))
        return functools.partial(_turned, fitting, self._rotation(), self.n_components, self.power)

    def _apply(self, X: Data, names: tuple[str, ...] | None, inverse: bool) -> Array:
        coordinates, widths = self.gaussian_._coordinates, (self.n_features_in_, self.n_components_)
        if is_sparse(X):
            return coordinates.apply(X, inverse)
        # An array even for a frame, as scikit-learn leaves that choice to set_output.
        source, target = reversed(widths) if inverse else widths
        compute = functools.partial(coordinates.of_table, inverse=inverse)
        return as_rows(X, names, source).map(compute, target)


def _turned(
    fitting: Callable[[], Gaussian], rotation: str, components: float | None, power: float
) -> Gaussian:
    return fitting().with_rotation(rotation, n_components=components, power=power)
