"""The nearest rows found so far."""

import math
from dataclasses import dataclass

from mahalo.rows.arrays import Array, DType, namespace, type_on_device


@dataclass(frozen=True)
class Nearest:
    """Each query's best squared distances, ascending, and their rows; or infinity and -1."""

    squared: Array
    rows: Array

    @classmethod
    def none(cls, count: int, k: int, dtype: DType, like: Array) -> "Nearest":
        """No rows yet, on the device of `like`."""
        xp, device = namespace(like), getattr(like, "device", None)
        squared = xp.empty((count, k), dtype=type_on_device(dtype, like), device=device)
        rows = xp.empty((count, k), dtype=xp.int64, device=device)
        squared[...], rows[...] = math.inf, -1
        return cls(squared, rows)

    def __getitem__(self, span: slice) -> "Nearest":
        if span.stop - span.start == self.rows.shape[0]:
            return self
        return Nearest(self.squared[span, ...], self.rows[span, ...])

    def admit(self, queries: Array, rows: Array, squared: Array) -> None:
        """Keep the best of these candidates, which come in order of their `queries`."""
        xp = namespace(squared)
        count = self.rows.shape[0]
        device = squared.device
        bounds = xp.searchsorted(queries, xp.arange(count + 1, device=device))
        first, last = bounds[:-1][:, None], bounds[1:][:, None]
        places = first + xp.arange(int(xp.max(last - first)), device=device)
        present = places < last
        places = xp.reshape(xp.where(present, places, 0), (-1,))
        squared = xp.where(present, xp.reshape(xp.take(squared, places), present.shape), math.inf)
        self.absorb(Nearest(squared, xp.reshape(xp.take(rows, places), present.shape)))

    def absorb(self, other: "Nearest") -> None:
        """Keep the best of both. Of equally near rows, those already here come first."""
        xp = namespace(self.squared)
        squared = xp.concat([self.squared, other.squared], axis=1)
        rows = xp.concat([self.rows, other.rows], axis=1)
        order = xp.argsort(squared, axis=1, stable=True)[:, : self.rows.shape[1]]
        self.squared[...] = xp.take_along_axis(squared, order, axis=1)
        self.rows[...] = xp.take_along_axis(rows, order, axis=1)
