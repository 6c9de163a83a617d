"""Turn an array or nested sequences into real numbers, or say why that cannot be done."""

import math
import sys
from os import PathLike

import numpy as np

from mahalo.errors import DataError, Remedy, warn
from mahalo.rows.arrays import DOUBLE, AnyArray, Array, is_foreign, namespace

# A gigabyte of float64.
MOST_DENSE_CELLS = 1 << 27


def is_sparse(data: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def sparse_refusal() -> DataError:
    return DataError(
        "Sparse data can only be fitted and rescaled, and only in a way that keeps it sparse.",
        Remedy("use {} or the spherical one with {}", family="diagonal", origin=0),
        Remedy("pass X.toarray()"),
    )


def wants_gradient(data: object) -> bool:
    """Whether PyTorch is recording what is done to this tensor."""
    return getattr(data, "requires_grad", None) is True and sys.modules["torch"].is_grad_enabled()


def detached(values: Array) -> Array:
    """The numbers alone, with a warning if the caller may be counting on their gradient."""
    if wants_gradient(values):
        warn(
            "This call cannot carry a gradient, so none will reach the tensor. Only a Gaussian's "
            "transform, its inverse, and its distances and densities do.",
            Remedy("pass X.detach() if you need none"),
        )
    return values.detach() if hasattr(values, "detach") else values


def densified(data: Array) -> Array:
    """A sparse matrix as an array, if that is small enough. Other data as it is."""
    if not is_sparse(data):
        return data
    if (cells := math.prod(data.shape)) > MOST_DENSE_CELLS:
        raise DataError(
            f"This job needs dense rows, and this sparse matrix has {cells:,} cells; the limit "
            f"is {MOST_DENSE_CELLS:,}.",
            Remedy("pass the categories themselves, and not their indicators"),
            Remedy("pass chunks of X.toarray()"),
        )
    return data.toarray()


def as_matrix(data: Array, width: int | None) -> Array:
    values = data if is_foreign(data) else as_numbers(data)
    xp = namespace(values)
    if xp is not np:
        if xp.isdtype(values.dtype, "complex floating"):
            raise DataError("Complex data is not supported. Pass real and imaginary columns.")
        values = detached(values)
    if values.ndim == 1:
        return xp.reshape(values, (-1, 1) if width in (None, 1) else (1, -1))
    if values.ndim == 0 and width == 1:
        return xp.reshape(values, (1, 1))
    if values.ndim != 2:
        raise DataError(
            f"Expected rows and columns, but the data has shape {tuple(values.shape)}. "
            "Reshape it to (rows, columns)."
        )
    return values


def as_numbers(data: object) -> AnyArray:
    if type(data) is np.ndarray and data.dtype.kind in "fiu" and data.dtype.itemsize <= 8:
        return data
    if isinstance(data, str | PathLike):
        raise DataError(f"Received the path {str(data)!r}. Read it into an array or data frame.")
    if is_sparse(data):
        raise sparse_refusal()
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        return np.where(np.ma.getmaskarray(data), np.nan, as_numbers(data.data))
    try:
        values = np.asarray(data)
        if values.dtype.kind == "O" or (values.dtype.kind == "f" and values.dtype.itemsize > 8):
            values = values.astype(DOUBLE)
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"The data must be equally long rows of numbers: {error}.") from None
    if values.dtype.kind not in "fiub":
        kind = "Complex data" if values.dtype.kind == "c" else f"Data of type {values.dtype}"
        raise DataError(f"{kind} is not supported. Pass real numbers, with NaN for missing cells.")
    return values.view(np.uint8) if values.dtype.kind == "b" else values
