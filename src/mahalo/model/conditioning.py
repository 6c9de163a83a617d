"""The Gaussian of some columns, given the values of the others."""

from dataclasses import replace

import numpy as np

from mahalo import checks
from mahalo.errors import DataError, name_columns
from mahalo.model.coordinates import Coordinates
from mahalo.rows import Table
from mahalo.rows.sources.cells import as_numbers
from mahalo.rows.types import Known


def conditioned(whole: Coordinates, given: Known, count: float | None) -> Coordinates:
    """`count` is the number of rows that the `whole` was fitted to."""
    if not hasattr(given, "keys"):
        raise DataError(f"Expected a dict from columns to their values, not {given!r:.80}.")
    width, covariance = len(whole.origin), whole.covariance
    if not (cells := dict[object, object](given)):
        return whole
    named = checks.column_indices(list(given.keys()), whole.columns, width)
    if (values := as_numbers(list(cells.values()))).ndim > 1 or np.isinf(values).any():
        raise DataError("Give one finite number for each known column.")
    if not len(others := np.setdiff1d(np.arange(width), named)):
        raise DataError("Every column is given, so none is left to describe.")
    row = np.full((1, width), np.nan)
    row[0, named] = values
    row = whole.warps.apply(Table(row)).values if whole.warps else row
    known = np.flatnonzero(~np.isnan(row))
    if len(known) and (support := covariance.marginal(known).support):
        (wrong,) = support.broken(Table(row[:, known]), whole.origin[known], count)
        if wrong >= 0:
            raise DataError(
                f"These values cannot occur: {name_columns([known[wrong]], whole.columns)} is "
                "constant, or follows from the other given columns, and differs here."
            )
    mean = (whole.origin + covariance.observed(row - whole.origin).filled[0])[others]
    part, factors = whole.marginal(others), np.ones(len(others))
    if warps := part.warps:
        mean = warps.undo(mean[None])[0]
        warps, factors[:] = warps.about(mean)
    rest = covariance.given(known, others, factors) if len(known) else part.covariance
    return replace(part, origin=mean, covariance=rest, warps=warps)
