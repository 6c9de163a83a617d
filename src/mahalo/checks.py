"""Check the parameters that a caller passes by hand."""

import numbers
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from mahalo.errors import DataError, name_columns
from mahalo.rows.arrays import DOUBLE, EPSILON, Floats, Indices, precision_of, to_host
from mahalo.rows.types import ColumnChoice


def finite_array(values: object, what: str) -> Floats:
    """A float64 copy."""
    try:
        array = to_host(values).astype(DOUBLE, casting="same_kind")
    except (TypeError, ValueError):
        raise DataError(f"The {what} must be real numbers, not {values!r:.80}.") from None
    if not np.isfinite(array).all():
        raise DataError(f"The {what} must be finite, but holds NaN or infinity.")
    return array


def mean_and_covariance(mean: object, covariance: object) -> tuple[Floats, Floats, float]:
    """A mean, its covariance matrix or variances, and the precision that those were given in."""
    centre = np.atleast_1d(finite_array(mean, "mean"))
    matrix = finite_array(covariance, "covariance")
    width = len(centre)
    if centre.ndim != 1 or not width or matrix.shape not in ((), (width,), (width, width)):
        raise DataError(
            f"A mean of shape {centre.shape} does not go with a covariance of shape "
            f"{matrix.shape}. Pass d numbers and a d×d matrix, d variances or one variance."
        )
    precision = precision_of(covariance) if hasattr(covariance, "device") else EPSILON
    variances = matrix.diagonal() if matrix.ndim == 2 else matrix
    if (variances < 0).any():
        raise DataError(f"A variance cannot be negative, but one is {variances.min():g}.")
    if matrix.ndim == 2:
        deviations = np.sqrt(variances)
        if (np.abs(matrix - matrix.T) > precision**0.5 * np.outer(deviations, deviations)).any():
            raise DataError("A covariance matrix must be symmetric, and this one is not.")
        matrix = (matrix + matrix.T) / 2
    return centre, matrix, precision


def column_names(names: Sequence[str] | None, width: int, *given: object) -> tuple[str, ...] | None:
    """The `names`, or else those on any `given` pandas parameters, such as `frame.cov()`."""
    keys = {tuple(map(str, part.keys())) for part in given if hasattr(part, "keys")}
    keys.discard(tuple(map(str, range(width))))
    if len(keys) > 1:
        raise DataError("The mean and the covariance must name the same columns in the same order.")
    names = keys.pop() if names is None and keys else names
    if names is None:
        return None
    names = tuple(names)
    if (
        len(set(names)) != len(names)
        or len(names) != width
        or not all(isinstance(n, str) for n in names)
    ):
        raise DataError(f"Expected {width} different column names, but received {names!r:.200}.")
    return tuple(map(str, names))


def column_indices(given: ColumnChoice, names: tuple[str, ...] | None, width: int) -> Indices:
    """The positions of columns given by name, by position or as a mask."""
    several = isinstance(given, Iterable) and not isinstance(given, str)
    chosen: list[object] = list(given) if several else [given]  # type: ignore[arg-type]
    if len(chosen) == width and all(isinstance(item, bool | np.bool_) for item in chosen):
        chosen = [index for index, wanted in enumerate(chosen) if wanted]
    known: dict[object, int] = {index: index % width for index in range(-width, width)}
    known |= {name: index for index, name in enumerate(names or ())}
    indices = [known.get(item, -1) for item in chosen]
    if not indices or -1 in indices or len(set(indices)) < len(indices):
        raise DataError(
            f"Cannot select {chosen!r:.200}. Choose one or more of "
            f"{name_columns(range(width), names)}, each at most once."
        )
    return np.array(indices)


def choice(value: object, options: Collection[object], what: str) -> None:
    if not isinstance(value, (str, type(None))) or value not in options:
        raise DataError(f"{what}={value!r} is not known. Use {', '.join(map(repr, options))}.")


def whole_number(value: object, what: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise DataError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def not_negative(value: object, what: str) -> float:
    if not isinstance(value, (int, float, numbers.Real)) or not 0 <= float(value) < np.inf:
        raise DataError(f"{what} must be a number, 0 or more, not {value!r}.")
    return float(value)


def fraction(value: object, what: str, ends: bool) -> float:
    """A number between 0 and 1, which may be one of the `ends` or not."""
    number = float(value) if isinstance(value, numbers.Real) else np.nan
    if not (0 <= number <= 1 if ends else 0 < number < 1):
        raise DataError(f"{what} must be a number between 0 and 1, not {value!r}.")
    return number
