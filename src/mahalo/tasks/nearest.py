"""Match rows to their nearest, in coordinates fitted to the rows themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mahalo import checks
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices
from mahalo.tasks.fit import fit


@dataclass(frozen=True)
class Matches:
    """As from `Gaussian.neighbors`: an index of -1 is no neighbour."""

    gaussian: Gaussian
    distances: Floats
    indices: Indices

    @property
    def matched(self) -> int:
        return int((self.indices[:, 0] >= 0).sum())

    @property
    def distinct(self) -> int:
        return len(np.unique(self.indices[self.indices >= 0]))


def match_rows(
    table: Table, among: Table | None, k: int, max_distance: float | None, **options: Any
) -> Matches:
    """`options` go to `fit`, which takes both tables together."""
    if among is not None:
        among = among.with_columns(table.columns)
    gaussian = fit([table] if among is None else [table, among], **options)
    distances, indices = gaussian.neighbors(table, k, among)
    if max_distance is not None:
        indices[distances > checks.not_negative(max_distance, "The greatest distance")] = -1
    return Matches(gaussian, distances, indices)
