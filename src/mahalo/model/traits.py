"""What sets a group of rows apart from the others."""

from typing import NamedTuple

import numpy as np

from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Mask
from mahalo.rows.labels import Label

# A column counts if one cut in it, or one level, parts these shares of the group and the others
# by this much, and by more than chance would.
_LEAST_CONTRAST, _SURE_DEVIATIONS = 0.3, 2.0
_MOST_TRAITS = 3
# A contrast of this much counts even in a handful of rows.
_PLAIN_CONTRAST = 0.9


class Trait(NamedTuple):
    """A column's median `inside` a group and `outside` it or, with a `level`, its share."""

    column: str | int
    level: Label | None
    inside: float
    outside: float


def traits(table: Table, members: Mask) -> tuple[Trait, ...]:
    """The few columns that best tell these rows from the others, the clearest first."""
    values, found = table.to_host(), []
    weights = np.ones(table.count) if table.weights is None else np.asarray(table.weights)
    for column, cells in enumerate(values.T):
        seen, levels = ~np.isnan(cells), table.schema.levels.get(column)
        distinct, places = np.unique(cells[seen], return_inverse=True)
        sides = [weights[seen] * side for side in (members[seen], ~members[seen])]
        if len(distinct) < 2 or not all(side.any() for side in sides):
            continue
        inside, outside = (np.bincount(places, side) / side.sum() for side in sides)
        name = table.columns[column] if table.columns else column
        if levels is None:
            contrast, trait = _of_numbers(name, distinct, inside, outside)
        else:
            best = ((inside - outside) * (distinct < len(levels))).argmax()
            level = (*levels, "other")[int(distinct[best])]
            contrast = inside[best] - outside[best]
            trait = Trait(name, level, float(inside[best]), float(outside[best]))
        chance = np.sqrt(sum(1 / np.count_nonzero(side) for side in sides))
        if contrast > max(_LEAST_CONTRAST, min(_SURE_DEVIATIONS * chance, _PLAIN_CONTRAST)):
            found.append((-round(contrast, 9), str(name), trait))
    return tuple(trait for *_, trait in sorted(found, key=lambda each: each[:2])[:_MOST_TRAITS])


def _of_numbers(
    name: str | int, distinct: Floats, inside: Floats, outside: Floats
) -> tuple[float, Trait]:
    """The Kolmogorov-Smirnov distance, and the medians or, if those tie, the means."""
    below = np.cumsum([inside, outside], axis=1)
    usual = distinct[(below < 0.5 - 1e-9).sum(axis=1)]
    if usual[0] == usual[1]:
        usual = np.array([inside, outside]) @ distinct
    return float(np.abs(below[0] - below[1]).max()), Trait(name, None, *usual.tolist())
