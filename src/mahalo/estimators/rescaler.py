"""`fit` and `Gaussian.transform` as a transformer."""

import functools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mahalo import checks
from mahalo.covariance import FAMILIES, ROTATIONS
from mahalo.errors import DataError
from mahalo.estimators.base import Adapter, two_dimensional
from mahalo.methods.fitting import fit
from mahalo.model.gaussian import Gaussian
from mahalo.moments.moments import Moments
from mahalo.rows import as_rows
from mahalo.rows.arrays import to_host
from mahalo.rows.sources.cells import is_sparse, sparse_refusal
from mahalo.rows.sources.frames import names_of


class Rescaler(OneToOneFeatureMixin, TransformerMixin, Adapter):  # type: ignore[misc]
    """Map rows to the coordinates in which their Gaussian is standard.

    Parameters
    ----------
    family : {"full", "diagonal", "spherical", "auto"}
    origin : "mean", a number, or a vector of shape (d,)
        With origin 0, the diagonal and spherical families take sparse input and keep it sparse.
    rotation : {"auto", "zca", "zca-cor", "pca", "pca-cor", "cholesky"}
        "auto" is "zca", or "pca" with `n_components`.
    n_components : int, optional
        How many leading coordinates of a PCA rotation to keep.
    ddof, shrinkage, missing, robust, warp
        As in `mahalo.fit`. There is no `partial_fit` with `robust`, `warp` or `missing="em"`.

    Attributes
    ----------
    gaussian_ : Gaussian
    n_components_ : int
    n_features_in_ : int
    feature_names_in_ : array of shape (d,), if the columns had names
    """

    _fitted_attribute = "_solution"

    def __init__(
        self,
        family: str = "full",
        origin: Any = "mean",
        rotation: str = "auto",
        *,
        n_components: int | None = None,
        ddof: float = 0,
        shrinkage: float | None = None,
        missing: str | None = None,
        robust: bool = False,
        warp: bool = False,
    ) -> None:
        self.family = family
        self.origin = origin
        self.rotation = rotation
        self.n_components = n_components
        self.ddof = ddof
        self.shrinkage = shrinkage
        self.missing = missing
        self.robust = robust
        self.warp = warp

    def _adds_up(self) -> bool:
        return not (self.robust or self.warp) and self.missing != "em"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to `X`. Weights are frequencies: weight 3 equals three copies of the row."""
        X = self._prepare(X, sample_weight, reset=True)
        if self._adds_up():
            self.moments_ = self._moments(X, sample_weight)
            self._solution: Any = fit(self.moments_, **self._options())
        else:
            self._solution = fit(X, weights=sample_weight, **self._options())
        return self

    @available_if(_adds_up)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, however few, to those seen so far. The Gaussian is solved on first use."""
        first = not (self.__sklearn_is_fitted__() and hasattr(self, "moments_"))
        moments = self._moments(self._prepare(X, sample_weight, reset=first), sample_weight)
        self.moments_ = moments if first else self.moments_ + moments
        self._solution = functools.partial(fit, self.moments_, **self._options())
        return self

    @property
    def gaussian_(self) -> Gaussian:
        gaussian: Gaussian = self._solved()
        return gaussian

    def transform(self, X: Any) -> Any:
        """The rows' coordinates, of shape (n, n_components_)."""
        X = self._new(X)
        return self._apply(X, self.gaussian_.columns, inverse=False)

    def inverse_transform(self, X: Any) -> Any:
        """The rows that have these coordinates, and 0 for any that were not kept."""
        X, names = two_dimensional(X), self.gaussian_._coordinates.names
        # set_output makes up names where the Gaussian has none, or other ones.
        if (given := set(names_of(X))) and given == set(made := self.get_feature_names_out()):
            names = tuple(made)
        return self._apply(X, names and names[: self.n_components_], inverse=True)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """The input's names, or "pc1", "pc2", … for a PCA rotation."""
        check_is_fitted(self)
        names: NDArray[Any] = super().get_feature_names_out(input_features)
        if not self._options()["rotation"].startswith("pca"):
            return names
        return np.array([f"pc{index + 1}" for index in range(self.n_components_)], dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._keeps_sparse()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _keeps_sparse(self) -> bool:
        at_zero = not isinstance(self.origin, str) and not np.any(to_host(self.origin))
        return at_zero and self.family in ("diagonal", "spherical") and self._adds_up()

    def _prepare(self, X: Any, weights: Any, reset: bool) -> Any:
        X = self._training(X, weights, reset=reset)
        checks.choice(self.family, (*FAMILIES, "auto"), "family")
        checks.choice(self.rotation, ("auto", *ROTATIONS), "rotation")
        if is_sparse(X) and not self._keeps_sparse():
            raise sparse_refusal()
        width = kept = self.n_features_in_
        if self.n_components is not None:
            kept = checks.whole_number(self.n_components, "n_components", 1)
            if not self.rotation.startswith(("auto", "pca")):
                raise DataError(
                    f'n_components needs rotation="pca" or "pca-cor": no {self.rotation} '
                    "coordinate matters more than another."
                )
            if kept > width:
                raise DataError(f"n_components={kept} is more than the {width} feature(s) of X.")
        self.n_components_: int = kept
        return X

    def _moments(self, X: Any, weights: Any) -> Moments:
        outer = self.family == "auto" or FAMILIES[self.family].sums.outer
        return Moments.of(X, weights, variances_only=not outer)

    def _options(self) -> dict[str, Any]:
        options = self._parameters(
            "family", "origin", "ddof", "shrinkage", "missing", "robust", "warp"
        )
        usual = "zca" if self.n_components is None else "pca"
        options["rotation"] = usual if self.rotation == "auto" else self.rotation
        return options

    def _apply(self, X: Any, names: tuple[str, ...] | None, inverse: bool) -> Any:
        coordinates, widths = self.gaussian_._coordinates, (self.n_features_in_, self.n_components_)
        leading = None if widths[0] == widths[1] else self.n_components_
        if is_sparse(X):
            return coordinates.apply(X, inverse, leading)
        # An array even for a frame, as scikit-learn leaves that choice to set_output.
        source, target = reversed(widths) if inverse else widths
        compute = functools.partial(coordinates.of_table, inverse=inverse, leading=leading)
        return as_rows(X, names, source).map(compute, target)
