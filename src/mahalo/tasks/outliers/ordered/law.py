"""The law of distances that were measured with their block of time held out."""

import numpy as np
import scipy

from mahalo.model.laws import EmpiricalLaw
from mahalo.model.laws.fitted_tail import upper_tail
from mahalo.model.laws.predictive import Predictive
from mahalo.rows.arrays import Floats

# P-values over this are ranks. Beyond it there may be errors, so a fitted tail takes over.
_EDGE = 0.05
# The columns of a series stray together, in ways that a short run need not show. So however many
# there are, the tail is no lighter than that of about so many.
_MOST_DIMENSIONS = 20


def held_out_law(squared: Floats, ranks: Floats, clean: bool) -> EmpiricalLaw:
    """Its guide is the Student law, of the rows' own rank, that fits their upper tail."""
    rank, full = max(float(ranks.max()), 1.0), completed(squared, ranks)
    order = np.argsort(-full)
    scale, freedom, errors = upper_tail(full[order].clip(1e-12, 1e280), clean, rank)
    if rank > _MOST_DIMENSIONS:
        fitted, freedom = freedom, min(freedom, 2 / (1 / _MOST_DIMENSIONS - 1 / rank))
        scale *= np.divide(*scipy.special.fdtri(rank, [fitted, freedom], 1 - _EDGE))
    usual, guide = order[errors * (not clean) :], Predictive(freedom, scale / rank)
    return EmpiricalLaw.of(squared[usual], np.maximum(ranks[usual], 1), guide=guide, edge=_EDGE)


def completed(squared: Floats, ranks: Floats) -> Floats:
    """D² as it would be on average, had the row's missing cells been observed."""
    return np.asarray(squared + (ranks.max() - ranks))
