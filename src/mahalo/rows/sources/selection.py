"""Which of the caller's columns a job wants, and in which role."""

from collections.abc import Sequence
from typing import NamedTuple

from mahalo.errors import DataError, name_columns
from mahalo.rows.types import PerRow


class Selection(NamedTuple):
    """The columns to measure, and each row's weight and label (or their column's name).

    A frame's columns that are named in `categories` are read as codes. With `mixed`, so are all
    that hold no numbers.
    """

    columns: tuple[str, ...] | None = None
    width: int | None = None
    weights: PerRow | None = None
    labels: PerRow | None = None
    categories: frozenset[str] = frozenset()
    mixed: bool = False

    @property
    def extra_columns(self) -> list[str]:
        """The names of the columns that hold weights and labels."""
        return [name for name in (self.weights, self.labels) if isinstance(name, str)]

    def require(self, available: Sequence[str]) -> None:
        """Raise an error that names the wanted columns which are not available."""
        wanted, present = [*self.extra_columns, *(self.columns or ())], set(available)
        if absent := [index for index, name in enumerate(wanted) if name not in present]:
            raise DataError(
                f"The data lacks {name_columns(absent, wanted)}. It has "
                f"{name_columns(range(len(available)), available)}. Columns are matched by name."
            )

    def choose(self, available: Sequence[str]) -> list[int]:
        """Which of the named columns to use, in order."""
        self.require(available)
        if self.columns:
            position = {name: index for index, name in enumerate(available)}
            return [position[name] for name in self.columns]
        extras = self.extra_columns
        return [index for index, name in enumerate(available) if name not in extras]
