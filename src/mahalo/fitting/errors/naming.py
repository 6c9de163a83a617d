"""Find the mechanisms within errors that say only which rows are odd.

Where a table has several errors, one broad law gains more than any of them, and so takes all their
rows. Once those are out of the density, each mechanism can claim its own.
"""

from collections.abc import Iterator

import numpy as np

from mahalo.fitting.errors.base import Error, Suspects, gains_of
from mahalo.fitting.errors.evidence import SLACK, loss, restores
from mahalo.fitting.errors.mechanisms import Exchange, WrongFactor
from mahalo.fitting.errors.odd_cells import Code, Displaced
from mahalo.model.density import Density, Likelihoods
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.sketch.profile import Profile

_EXACT_KINDS: tuple[type[Error], ...] = (WrongFactor, Exchange, Code)
_MOST_NAMED, _MOST_TRIALS = 6, 3
# The nats that a mechanism must gain over the broad law, beyond its price. Many are tried.
_LEAST_GAIN = 3


def is_vague(error: Error) -> bool:
    return not (error.mechanism or isinstance(error, _EXACT_KINDS))


def named(
    errors: tuple[Error, ...],
    causes: Indices,
    cells: Floats,
    profile: Profile,
    core: Density,
    density: Density,
) -> tuple[tuple[Error, ...], Indices]:
    """The errors and each row's cause, with the same rows explained.

    The clean rows' `core` makes the proposals, and their `density` tries them.
    """
    found, causes, logs = list(errors), causes.copy(), np.full(len(cells), np.nan)
    for place, error in enumerate(errors):
        count = int((own := causes == place).sum())
        if isinstance(error, Displaced) and count > 1 and not np.ptp(cells[own, error.column]):
            found[place] = Code.of(error.column, cells[own, error.column][0], profile)
        elif is_vague(error) and count:
            # A law that was fitted to these rows flatters them, by its price.
            price = error.price(count, cells.shape[1]) / count
            logs[own] = error.log_density(Likelihoods(density, cells[own])) - price
    while len(found) < len(errors) + _MOST_NAMED and len(left := np.flatnonzero(logs > -np.inf)):
        suspects = Suspects(Likelihoods(core, cells[left]), cells, profile)
        rows = Likelihoods(density, cells[left])
        if not (best := _best(suspects, rows, logs[left], cells[causes < 0])):
            break
        causes[left[best[1]]], logs[left[best[1]]] = len(found), np.nan
        found.append(best[0])
    if len(found) == len(errors):
        return tuple(found), causes
    used = np.unique(causes[causes >= 0]).tolist()
    refitted = (
        error.refitted(density, cells[causes == place]) if is_vague(error) else error
        for place, error in enumerate(found)
        if place in used
    )
    return tuple(refitted), np.where(causes < 0, -1, np.searchsorted(used, causes))


def _best(
    suspects: Suspects, rows: Likelihoods, logs: Floats, clean: Floats
) -> tuple[Error, Mask] | None:
    """Of the mechanisms that fit their rows, the one that gains most over these `logs`."""

    def tried(errors: list[Error]) -> Iterator[tuple[float, Error, Mask]]:
        ratios = np.fmax(errors[0].log_densities(errors, rows) - logs, -np.inf)
        for error, total, gain, taken in zip(
            errors, ratios.sum(axis=1), *gains_of(ratios, len(logs)), strict=True
        ):
            if total > gain:  # It explains them all.
                gain, taken = total, np.ones_like(taken)
            yield float(gain) - error.price(max(taken.sum(), 1), rows.cells.shape[1]), error, taken

    proposals = (list(kind.proposals(suspects)) for kind in _EXACT_KINDS)
    trials = [each for errors in proposals if errors for each in tried(errors) if each[2].any()]
    for _, proposal, taken in sorted(trials, key=lambda each: -each[0])[:_MOST_TRIALS]:
        gain, error, taken = next(tried([proposal.refitted(rows.density, rows.cells[taken])]))
        stands = gain > _LEAST_GAIN and len(own := rows.cells[taken])
        fits = stands and loss(error, rows.density, own, suspects.profile) < SLACK
        if fits and restores(error, own, clean):
            return error, taken
    return None
