"""The static types of what callers pass."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NewType, Protocol, TypeAlias, TypeVar, Union

import numpy as np

from mahalo.rows.arrays import AnyArray
from mahalo.rows.table import Rows

if TYPE_CHECKING:
    import narwhals as nw

# A frame, series or array of an optional library, which is used without being imported.
Native: TypeAlias = Any
# The same, behind narwhals' common interface.
Frame: TypeAlias = "nw.DataFrame[Native]"
Column: TypeAlias = "nw.Series[Native]"


class Shaped(Protocol):
    """An array, a data frame, a series or a Dask collection, of any library."""

    @property
    def shape(self) -> object: ...


ShapedT = TypeVar("ShapedT", bound=Shaped)


class Convertible(Protocol):
    """Anything else that NumPy can make an array of."""

    def __array__(self) -> AnyArray: ...


# NumPy's own type of this name fills a screen in an editor's hints.
ArrayLike: TypeAlias = Shaped | Convertible | Sequence[object] | float
# Rows whose results are NumPy arrays.
HostData: TypeAlias = AnyArray | Sequence[float] | Sequence[Sequence[float]] | float
Data: TypeAlias = Shaped | Convertible | Iterable[object] | Rows | float
# One weight or label for each row, or the name of the column that holds them.
PerRow: TypeAlias = Shaped | Convertible | Sequence[object]
Origin: TypeAlias = ArrayLike | Mapping[str, float]
# The values of some columns, by name or by position.
Known: TypeAlias = Mapping[Any, float | None]
# Columns by name, by position or as a mask.
ColumnChoice: TypeAlias = str | int | Iterable[str | int | np.integer | np.bool_]
Seed: TypeAlias = Union[int, "np.random.Generator", None]  # Quoted, as it is slow to import.

if not TYPE_CHECKING:
    # `help()` would spell out each union, where its name says more.
    for _name in ("ArrayLike", "Data", "PerRow", "Origin", "Known", "ColumnChoice"):
        globals()[_name] = NewType(_name, object)
