"""Measure each row by a fit that it took no part in, as a new row would be measured."""

from collections.abc import Callable

import numpy as np

from mahalo.model.components import Components
from mahalo.model.laws import EmpiricalLaw
from mahalo.model.laws.base import Ranks
from mahalo.model.membership import Membership
from mahalo.rows import threads
from mahalo.rows.arrays import AnyArray, Floats, Indices, Mask


def cross_fit(
    measure: Callable[[int, Mask], AnyArray], folds: Indices, threaded: bool = False
) -> AnyArray:
    """The measures of all rows, in their order. `folds` has a whole number for each row.

    `measure(fold, held_out)` fits without the rows `held_out`, and returns an entry for each of
    those, along its first axis.
    """
    masks = {fold: folds == fold for fold in np.unique(folds).tolist()}
    parts = threads.run(lambda fold: measure(fold, masks[fold]), list(masks), threaded)
    return np.asarray(np.concatenate(parts)[folds.argsort(kind="stable").argsort()])


def held_out_membership(
    components: Components, squared: Floats, ranks: Ranks, weights: Floats | None = None
) -> Membership:
    """From the D² of held-out rows to their nearest component, in so many dimensions."""
    count = len(components)
    return Membership(
        components, (EmpiricalLaw.of(squared, ranks, weights),) * count, np.ones(count)
    )
