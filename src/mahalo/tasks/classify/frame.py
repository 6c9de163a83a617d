"""The columns in which classes are fitted: the independent ones among numbers and indicators."""

from dataclasses import dataclass, replace

import numpy as np

from mahalo.covariance import DIAGONAL, Covariance, Full
from mahalo.covariance.extension import extended, lifted
from mahalo.errors import DataError, warn
from mahalo.model.encoding import Encoding
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch import Sketch
from mahalo.tasks.classify.parts import ClassParts

# When relations are sought, the variance between classes counts as at most so many times that
# within them, so that it cannot hide a direction.
_MOST_APART = 1e8


@dataclass(frozen=True)
class Frame:
    """The Gaussians' `columns`, of which `support` keeps some. `anchor` is a point on it."""

    columns: tuple[str, ...] | None
    support: Covariance
    anchor: Floats

    @classmethod
    def of(
        cls, parts: ClassParts, columns: tuple[str, ...] | None, order: Indices | None
    ) -> "Frame":
        """Of the columns in a relation, the last in some `order` is given up."""
        total = sum((sums.by_column() for sums in parts.members[1:]), parts.members[0].by_column())
        rounding, variances = total.rounding(parts.precision), total.variances + parts.floor
        if not parts.family.sums.outer:
            support = parts.family.fit(variances, rounding)
        elif total.rows < 2 * np.sum(variances > rounding**2):
            # With so few rows, dependent columns are an accident that new rows will not repeat.
            support = DIAGONAL.fit(variances, rounding)
        else:
            steps = (parts.means - total.mean) * np.sqrt(parts.counts / total.rows)[:, None]
            within = parts.pooled.diagonal()
            damping = (_MOST_APART * within / variances).min(initial=1, where=within > rounding**2)
            support = Full(second := parts.pooled + damping * steps.T @ steps, rounding)
            if order is not None and support.support and support.support.relations is not None:
                kept = order[Full(second[np.ix_(order, order)], rounding[order]).kept]
                support = Full(second, rounding, independent=np.sort(kept))
        if not support.rank:
            raise DataError("Every column is constant, so nothing tells the classes apart.")
        if not support.support:
            support = DIAGONAL.fit(np.ones(support.rank), 0 * rounding)  # This takes no room.
        else:
            warn(
                f"Classes are told apart by {support.rank:,} of {len(variances):,} columns, as "
                f"{support.support.describe(columns)}."
            )
        return cls(columns, support, total.mean)

    def kept(self, rows: Sketch) -> Sketch:
        if not self.support.support:
            return rows
        kept = self.support.kept
        order = rows.order.argsort()[kept].argsort()
        return replace(
            rows, values=rows.values[:, kept], order=order, precision=rows.precision[kept]
        )

    def lifted(self, kept: Floats) -> Floats:
        """Points in all columns, from their kept ones."""
        return lifted(kept, self.support, self.anchor)

    def covariance(
        self, parts: ClassParts, index: int, move: float, lean: float
    ) -> Covariance | None:
        """A component's, as `ClassParts.blend` gives it, in all columns; unless it is flat."""
        shape = parts.family.fit(parts.blend(index, move, lean), np.zeros(self.support.rank))
        shape = shape if shape.support else extended(shape, self.support)
        return shape if shape.rank == self.support.rank else None


def encoded(rows: Sketch, encoding: Encoding | None) -> Sketch:
    """The rows in the Gaussians' columns. Indicators are in a canonical order already."""
    if encoding is None:
        return rows
    table, levels = encoding.apply(rows.table()), np.arange(len(encoding.indicators))
    order = np.append(
        rows.order.argsort()[encoding.numbers].argsort(), len(encoding.numbers) + levels
    )
    return replace(
        rows, values=table.values, order=order, precision=table.precision, schema=table.schema
    )
