"""What the caller asks of the clusters, and whether the rows can give it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mahalo.display import counted
from mahalo.errors import DataError, Remedy, warn

# Fewer rows than this, however far out, are taken for errors and not for a cluster.
SMALLEST_GROUP = 5


@dataclass(frozen=True)
class Request:
    """For a table of `total` rows. `count` is that of the clusters, if it is given.

    `tick` is called after each step of the work.
    """

    total: float
    count: int | None
    min_size: int | None
    starts: int
    rng: np.random.Generator
    tick: Callable[[], None]

    def check(self, fewest: int, distinct: int) -> None:
        """Refuse what so few rows cannot give. `fewest` is the default smallest size."""
        rows, least, count = counted(self.total, "row"), self.min_size or fewest, self.count or 1
        if count > 1 and self.total < count * least:
            raise self.refusal(f"{rows} are too few for", fewest)
        if distinct < count:
            opening = f"The rows, of which {distinct:,} differ, cannot be divided into"
            raise self.refusal(opening, fewest)
        if not self.count and self.total < 2 * least:
            warn(
                f"{rows} are too few for two clusters of at least {least:,}, so all are in one.",
                Remedy("lower {} to allow smaller clusters", min_size=...),
            )

    def refusal(self, opening: str, fewest: int) -> DataError:
        number = f"{self.count:,} " if self.count else ""
        return DataError(
            f"{opening} {number}clusters of at least {self.min_size or fewest:,}.",
            Remedy("ask for fewer clusters"),
            Remedy("lower {}", min_size=...),
        )
