"""Values for missing cells: expected ones, quantiles and draws."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from mahalo.fitting.cells import SURE, CellFit
from mahalo.model.cells.committee import Laws
from mahalo.model.cells.faults import Faults
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, any_in_row, row_hashes
from mahalo.rows.sources.replacing import Replacements
from mahalo.tasks.cells.fitted import FittedCells, by_blocks

# A row is searched for wrong cells if one is this many times less likely than it might be.
_ODD = 100


class Filler:
    """Gives values for the missing cells of chunks. With the `fits`, draws carry their doubt."""

    def __init__(self, model: FittedCells, fits: Sequence[CellFit] = ()) -> None:
        self.model, self._fits = model, fits

    def expected(self, table: Table) -> Replacements:
        return self._filled(expected, self.model._faults, table)

    def quantiles(self, share: float, table: Table) -> Replacements:
        return self._filled(functools.partial(quantiles, share), self.model._faults, table)

    def drawer(self, rng: np.random.Generator) -> Callable[[Table], Replacements]:
        """What fills every chunk of one completed table."""
        with np.errstate(all="ignore"):
            refits = [fit.resampled(rng) for fit in self._fits] or self.model._faults
        return functools.partial(
            self._filled, functools.partial(draws, int(rng.integers(2**63))), refits
        )

    def rounded(self, new: Replacements) -> Replacements:
        """With the digits of their columns, and a scale's own levels."""
        values = new.values.copy()
        for used, faults in zip(self.model._used, self.model._faults, strict=True):
            values[:, used] = faults.margins.rounded(
                faults.committee.choices.snapped(values[:, used])
            )
        return new._replace(values=values)

    def _filled(
        self, fill: Callable[[Faults, Floats], Floats], parts: Sequence[Faults], table: Table
    ) -> Replacements:
        model = self.model

        def of_block(block: Table, out: Floats) -> None:
            values = model._respelt(np.array(block.to_host(), order="C"))
            out[...] = np.where(missing := np.isnan(values), model._usual, values)
            for used, faults in zip(model._used, parts, strict=True):
                if len(rows := np.flatnonzero(any_in_row(missing[:, used]))):
                    own = values[rows][:, used]
                    out[rows[:, None], used] = np.where(np.isnan(own), fill(faults, own), own)

        table = table.on_host()
        values = by_blocks(table, of_block, np.empty((table.count, table.width)))
        chosen = np.isnan(table.to_host()) & ~np.isnan(model._usual)
        return Replacements(values, chosen, model.columns, model._schema)


def expected(faults: Faults, values: Floats) -> Floats:
    """The rows with a number's mean, or a category's likeliest level, in each hole.

    Here and below, they have the columns of a `Committee`, and their other cells are undefined.
    """
    committee, choices, laws = faults.committee, faults.committee.choices, _laws(faults, values)[1]
    filled, cells = np.zeros(values.shape), np.nonzero(np.isnan(values[:, : committee.numbers]))
    filled[cells] = committee.expected(cells[1], *laws.moments(*cells), faults.margins.ends)
    means, likeliest = (
        laws.chances * choices.values @ choices.belongs,
        choices.likeliest(laws.chances),
    )
    filled[:, committee.numbers :] = np.where(choices.ordered, means, choices.values[likeliest])
    return filled


def quantiles(share: float, faults: Faults, values: Floats) -> Floats:
    """The rows with a number's quantile, or a category's likeliest level, in each hole."""
    committee, choices, laws = faults.committee, faults.committee.choices, _laws(faults, values)[1]
    filled, cells = np.zeros(values.shape), np.nonzero(np.isnan(values[:, : committee.numbers]))
    filled[cells] = committee.quantiles(
        share, cells[1], *laws.moments(*cells), faults.margins.bounds
    )
    # Each earlier column's chances add up to 1.
    reached = laws.chances.cumsum(axis=1) - choices.owners
    chances = np.where(choices.ordered[choices.owners], reached >= share, laws.chances)
    filled[:, committee.numbers :] = choices.values[choices.likeliest(chances)]
    return filled


def draws(seed: int, faults: Faults, values: Floats) -> Floats:
    """The rows with their holes drawn together: each in turn, given those before it."""
    # A partition need not know where it starts, so its cells give it a stream of its own.
    rng = np.random.default_rng([seed, int(row_hashes(values).sum())])
    known, lacking = _laws(faults, values)[0], np.isnan(values)
    while len(rows := np.flatnonzero(any_in_row(lacking))):
        first = lacking[rows].argmax(axis=1)
        found = faults.committee.draws(known[rows], first, rng)
        known[rows, first], lacking[rows, first] = (
            found.clip(*faults.margins.bounds[:, first]),
            False,
        )
    return faults.margins.rounded(known)


def _laws(faults: Faults, values: Floats) -> tuple[Floats, Laws]:
    """The rows without the cells that are surely wrong, and the laws that those rows give."""
    committee, fits, rest = faults.committee, np.zeros(len(values), np.intp), values.copy()
    laws, cells = committee.laws(values, fits), values[:, committee.numbers :]
    odd = laws.densities * faults.margins.deviations[: committee.numbers] < 1 / _ODD
    rare = np.take_along_axis(laws.chances, committee.choices.nearest(cells), 1) < 1 / _ODD
    rare |= faults.margins.beyond(cells, slice(committee.numbers, None))
    if len(rows := np.flatnonzero(any_in_row(np.hstack([odd, rare]) & ~np.isnan(values)))):
        wrong = faults.judge(values[rows], fits[rows]).wrong(SURE)
        rest[rows], rows = np.where(wrong, np.nan, values[rows]), rows[wrong.any(axis=1)]
        for whole, part in (
            zip(laws, committee.laws(rest[rows], fits[rows]), strict=True) if len(rows) else ()
        ):
            whole[..., rows, :] = part
    return rest, laws
