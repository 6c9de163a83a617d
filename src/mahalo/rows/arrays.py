"""What differs between NumPy arrays and arrays on other devices."""

import functools
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    AnyArray: TypeAlias = NDArray[Any]
    Floats: TypeAlias = NDArray[np.floating[Any]]
    Indices: TypeAlias = NDArray[np.intp]
    Mask: TypeAlias = NDArray[np.bool_]
else:
    AnyArray = Floats = Indices = Mask = np.ndarray  # As `help()` shows them.
Labels: TypeAlias = AnyArray
DType: TypeAlias = np.dtype[Any]
# An array of any library that follows the array API standard, which has no static type yet.
Array: TypeAlias = Any
# Such a library's functions.
Namespace: TypeAlias = Any
# Its name for a type of number.
DeviceType: TypeAlias = Any

SINGLE: DType = np.dtype(np.float32)
DOUBLE: DType = np.dtype(np.float64)
_NUMPY_TYPES = (np.ndarray, np.generic)
EPSILON = float(np.finfo(np.float64).eps)
_FEWEST_SQUARED = 256
_STEPS = {DOUBLE: EPSILON, SINGLE: float(np.finfo(SINGLE).eps)}


def is_foreign(values: object) -> bool:
    """Whether this is an array of another library, which can be worked on where it lies."""
    if isinstance(values, _NUMPY_TYPES) or not hasattr(values, "__dlpack_device__"):
        return False
    from array_api_compat import is_array_api_obj, is_writeable_array

    return bool(is_array_api_obj(values) and is_writeable_array(values))


def namespace(values: object) -> Namespace:
    """The array API functions for these values."""
    if type(values) is np.ndarray or not is_foreign(values):
        return np
    from array_api_compat import array_namespace

    return array_namespace(values)


def on_same_device(first: Array, second: Array) -> bool:
    xp = namespace(first)
    return xp is namespace(second) and (xp is np or first.device == second.device)


def finest_type(values: Array) -> DType:
    """float64, or float32 on a device that has nothing finer, such as Apple's MPS."""
    xp = namespace(values)
    return DOUBLE if xp is np or _has_double(xp, values.device) else SINGLE


_doubles: dict[tuple[Namespace, str], bool] = {}


def _has_double(xp: Namespace, device: object) -> bool:
    if (key := (xp, str(device))) not in _doubles:
        _doubles[key] = "float64" in xp.__array_namespace_info__().dtypes(device=device)
    return _doubles[key]


def type_on_device(dtype: DType, like: Array) -> DeviceType:
    """The name that `like`'s library has for a NumPy type, or for the nearest that it has."""
    xp = namespace(like)
    return (
        dtype if xp is np else getattr(xp, (finest_type(like) if dtype == DOUBLE else dtype).name)
    )


def to_device(values: AnyArray, like: Array, dtype: DeviceType = None) -> Array:
    """Put a host array where `like` is."""
    xp = namespace(like)
    if xp is np:
        return np.asarray(values, dtype=dtype)
    if dtype is None:
        dtype = type_on_device(values.dtype, like)
    return xp.asarray(np.array(values, order="C"), dtype=dtype, device=like.device)


def to_host(values: Array) -> AnyArray:
    """Bring an array to NumPy."""
    if type(values) is np.ndarray or not is_foreign(values):
        return np.asarray(values)
    from array_api_compat import is_cupy_array, is_torch_array

    if is_cupy_array(values):
        return np.asarray(values.get())
    if is_torch_array(values):
        # NumPy has no bfloat16.
        half = values.is_floating_point() and values.element_size() < 4
        return np.asarray((values.float() if half else values).numpy(force=True))
    xp = namespace(values)
    host = xp.__array_namespace_info__().default_device()
    return np.from_dlpack(values.to_device(host)).copy()


def like(values: AnyArray, given: object) -> Array:
    """Host results, on the device of the argument that they came from. A scalar stays one."""
    return to_device(values, given) if is_foreign(given) else np.asarray(values)[()]


def observed_means(values: Floats) -> Floats:
    """Those of columns with missing cells, or 0 for an empty one, of which NumPy would warn."""
    return np.asarray(np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1))


def observed_deviations(values: Floats) -> Floats:
    return np.sqrt(observed_means((values - observed_means(values)) ** 2))


def median(values: Floats) -> Floats:
    """Along the first axis, without NaN. For a few values, NumPy's takes ten times as long."""
    ordered, middle = np.sort(values, axis=0), len(values) // 2
    return np.asarray(ordered[middle] / 2 + ordered[~middle] / 2)


def precision_of(values: Array) -> float:
    """The relative rounding step of the values' type. Integers count as exact in float64."""
    if type(values) is np.ndarray and values.dtype in _STEPS:
        return _STEPS[values.dtype]
    xp = namespace(values)
    floating = values.dtype.kind == "f" if xp is np else xp.isdtype(values.dtype, "real floating")
    return max(float(xp.finfo(values.dtype).eps), EPSILON) if floating else EPSILON


def any_in_row(mask: Array) -> Array:
    """`any(axis=1)`, which NumPy is slow at when the rows are short."""
    if not isinstance(mask, np.ndarray):
        return namespace(mask).any(mask, axis=1)
    if 0 < mask.shape[1] < min(24, len(mask) // 64):
        return functools.reduce(np.logical_or, mask.T)
    return np.logical_or.reduce(mask, axis=1)


def one_in_each_row(values: AnyArray, columns: Indices) -> AnyArray:
    """`values[arange(n), columns]`, which NumPy takes twice as long for as with one index."""
    if values.flags.f_contiguous:
        return values.T.take(columns * len(values) + np.arange(len(values)))
    return values[np.arange(len(values)), columns]


def first_largest(scores: Array) -> Array:
    """`argmax(axis=0)`, which NumPy is slow at over few scores. With NaN, it is any position."""
    xp = namespace(scores)
    if xp is not np:
        return xp.argmax(scores, axis=0)
    if scores.shape[1] < 512 or len(scores) > np.iinfo(np.uint8).max:
        return scores.argmax(axis=0)
    # Number the positions backwards: of those with the top score, the highest number is the first.
    marks = np.arange(len(scores), dtype=np.uint8)[::-1, None]
    largest = ((scores == scores.max(axis=0)).view(np.uint8) * marks).max(axis=0)
    return len(scores) - 1 - largest.astype(np.intp)


def half_power(bases: Floats, twice: int) -> Floats:
    """`bases ** (twice / 2)`, many times quicker by repeated squaring. The bases are used up."""
    if bases.size < _FEWEST_SQUARED:
        return bases ** (twice / 2)
    result = np.sqrt(bases) if twice % 2 else np.ones_like(bases)
    while twice := twice // 2:
        if twice % 2:
            result *= bases
        bases *= bases
    return result


def row_hashes(values: Floats) -> AnyArray:
    """64 bits for each row of float64 cells, which are equal if the cells are, or are missing."""
    bits = np.fmax(values + 0.0, -np.inf).view(np.uint64)  # Adding 0 makes -0.0 plain 0.0.
    # Round numbers differ only in their high bits, which a product alone would shift out.
    bits ^= bits >> np.uint64(32)
    bits *= 2 * np.random.default_rng(0).integers(1 << 63, size=bits.shape[1], dtype=np.uint64) + 1
    bits ^= bits >> np.uint64(29)
    return np.asarray(np.einsum("ij->i", bits))


def frozen(values: AnyArray) -> AnyArray:
    """Mark an array read-only, so that what was derived from it cannot go stale."""
    values.setflags(write=False)
    return values


def put(out: Array, rows: Mask | slice, values: AnyArray | float) -> None:
    """Write host values to the rows of `out` that a host mask picks; or in NumPy, a slice."""
    if isinstance(out, np.ndarray):
        out[rows] = values
        return
    assert not isinstance(rows, slice)
    # The standard has no assignment by index, and by mask only cell by cell.
    cells = np.broadcast_to(values, (int(rows.sum()), *out.shape[1:])).ravel()
    mask = to_device(rows.reshape(-1, *[1] * (out.ndim - 1)), out)
    out[namespace(out).broadcast_to(mask, out.shape)] = to_device(cells, out, out.dtype)
