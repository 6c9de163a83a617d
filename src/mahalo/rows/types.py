"""The static types of what callers pass."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar, Union

import numpy as np
from numpy.typing import ArrayLike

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

# Rows whose results are NumPy arrays.
HostData: TypeAlias = AnyArray | Sequence[float] | Sequence[Sequence[float]] | float
Data: TypeAlias = ArrayLike | Shaped | Rows | Iterable[ArrayLike | Shaped | Rows]
# One weight or label for each row, or the name of the column that holds them.
PerRow: TypeAlias = ArrayLike | Shaped | Sequence[object]
Origin: TypeAlias = ArrayLike | Shaped | Mapping[str, float]
# Columns by name, by position or as a mask.
ColumnChoice: TypeAlias = str | int | Iterable[str | int | np.integer | np.bool_]
Seed: TypeAlias = Union[int, "np.random.Generator", None]  # Quoted, as it is slow to import.
