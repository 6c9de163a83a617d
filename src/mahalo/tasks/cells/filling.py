"""Values for missing cells: expected ones, quantiles and draws."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from mahalo.fitting.cells import SURE, CellFit
from mahalo.model.cells.faults import Faults
from mahalo.model.cells.panel import Outlook, drawn
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, any_in_row
from mahalo.rows.sources.replacing import Replacements
from mahalo.tasks.cells import judging
from mahalo.tasks.cells.fitted import FittedCells, by_blocks


class Filler:
    """Gives values for the missing cells of chunks. With the `fit`, draws carry its uncertainty."""

    def __init__(self, model: FittedCells, fit: CellFit | None = None) -> None:
        self.model, self._fit = model, fit

    def expected(self, table: Table) -> Replacements:
        return self._filled(table, lambda faults, values, _: expected(faults, values))

    def quantiles(self, share: float, table: Table) -> Replacements:
        return self._filled(table, lambda faults, values, _: quantiles(faults, values, share))

    def drawer(self, rng: np.random.Generator) -> Callable[[Table], Replacements]:
        """What fills every chunk of one completed table."""
        with np.errstate(all="ignore"):
            faults = self._fit.resampled(rng) if self._fit else None
        fill = functools.partial(_draws, faults, int(rng.integers(2**63)))
        return functools.partial(self._filled, fill=fill)

    def rounded(self, new: Replacements) -> Replacements:
        """With the digits of their columns, and a scale's own levels."""
        values, used = new.values.copy(), self.model._used
        if faults := self.model._faults:
            values[:, used] = faults.margins.rounded(faults.panel.choices.snapped(values[:, used]))
        return new._replace(values=values)

    def _filled(self, table: Table, fill: Callable[[Faults, Floats, int], Floats]) -> Replacements:
        model = self.model

        def of_block(block: Table, out: Floats) -> None:
            values = model._respelt(np.array(block.to_host(), order="C"))
            out[...] = np.where(np.isnan(values), model._usual, values)
            if model._faults:
                out[:, model._used] = fill(model._faults, values[:, model._used], block.start)

        table = table.on_host()
        values = by_blocks(table, of_block, np.empty((table.count, table.width)))
        chosen = np.isnan(table.to_host()) & ~np.isnan(model._usual)
        return Replacements(values, chosen, model.columns, model._schema)


def _draws(refit: Faults | None, seed: int, faults: Faults, values: Floats, start: int) -> Floats:
    # A partition need not know where it starts, so its cells help to give it a stream of its own.
    rng = np.random.default_rng([seed, start, int(judging.keys(values).sum())])
    return draws(refit or faults, values, rng)


def expected(faults: Faults, values: Floats, doubt: float = SURE) -> Floats:
    """The rows with a number's mean, or a category's likeliest level, in each hole.

    Here and below, they have the columns of a `Panel`.
    """
    panel, choices = faults.panel, faults.panel.choices

    def fill(outlook: Outlook) -> tuple[Floats, Floats]:
        means = outlook.chances * choices.values @ choices.belongs
        levels = np.where(
            choices.ordered, means, choices.values[choices.likeliest(outlook.chances)]
        )
        return panel.means(outlook.columns, outlook.centres, outlook.variances), levels

    return _filled(faults, values, fill, doubt)


def quantiles(faults: Faults, values: Floats, share: float) -> Floats:
    """The rows with a number's quantile, or a category's likeliest level, in each hole."""
    panel, choices = faults.panel, faults.panel.choices

    def fill(outlook: Outlook) -> tuple[Floats, Floats]:
        reached = np.hstack(
            [outlook.chances[:, span].cumsum(axis=1) for span in choices.spans] or [outlook.chances]
        )
        chances = np.where(choices.ordered[choices.owners], reached >= share, outlook.chances)
        numbers = panel.quantiles(outlook, share, faults.margins.bounds[:, : panel.numbers])
        return numbers, choices.values[choices.likeliest(chances)]

    return _filled(faults, values, fill, SURE)


def draws(faults: Faults, values: Floats, rng: np.random.Generator) -> Floats:
    """The rows with their holes drawn together: each in turn, given those before it."""
    panel, choices = faults.panel, faults.panel.choices

    def fill(outlook: Outlook) -> tuple[Floats, Floats]:
        levels = [
            choices.values[span][drawn(outlook.chances[:, span], rng)] for span in choices.spans
        ]
        numbers = panel.draws(outlook, rng).clip(*faults.margins.bounds[:, outlook.columns])
        return numbers, np.array(levels).reshape(-1, len(outlook.chances)).T

    known, lacking = values.copy(), np.isnan(values)
    for rows, rest, _ in _outlooks(faults, values, SURE):
        known[rows] = rest
    while len(rows := np.flatnonzero(any_in_row(lacking))):
        first, each = lacking[rows].argmax(axis=1), np.arange(len(rows))
        known[rows, first] = _filled(faults, known[rows], fill, 1.0)[each, first]
        lacking[rows, first] = False
    return np.where(np.isnan(values), faults.margins.rounded(known), values)


def _filled(
    faults: Faults, values: Floats, fill: Callable[[Outlook], tuple[Floats, Floats]], doubt: float
) -> Floats:
    """`fill` gives an outlook's missing numbers, and all of its rows' choices."""
    filled = values.copy()
    for rows, rest, outlook in _outlooks(faults, values, doubt):
        fresh = np.empty(rest.shape)
        fresh[outlook.rows, outlook.columns], fresh[:, faults.panel.numbers :] = fill(outlook)
        filled[rows] = np.where(np.isnan(own := values[rows]), fresh, own)
    return filled


def _outlooks(
    faults: Faults, values: Floats, doubt: float
) -> Iterator[tuple[Indices, Floats, Outlook]]:
    """Incomplete rows, and the cells that their outlook is from. Odd rows come a second time,
    without the cells that are wrong with a probability over `doubt`."""
    incomplete, odd = np.flatnonzero(any_in_row(np.isnan(values))), [np.empty(0, np.intp)]
    for rows, outlook in faults.panel.outlooks(values[incomplete]):
        yield incomplete[rows], values[incomplete[rows]], outlook
        odd.append(incomplete[rows[outlook.odd]])
    if doubt < 1 and len(again := np.concatenate(odd)):
        rest = faults.without_wrong_cells(values[again], doubt)
        for rows, outlook in faults.panel.outlooks(rest):
            yield again[rows], rest[rows], outlook
