"""Errors that say how the cells came about: a factor, an exchange, and answers at random."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mahalo.fitting.errors.base import Error, Names, Suspects
from mahalo.model.density import Density, Likelihoods
from mahalo.model.findings import Finding, familiar_factor
from mahalo.persistence import saved_as
from mahalo.rows.arrays import Floats, median

# A factor is refined on this grid of its logarithm, and then on one as much finer.
_GRID, _FINER, _REFINEMENTS = np.linspace(-0.4, 0.4, 9), 5, 3
_MOST_REFITTED_ROWS = 200
# Some factor fits any fewer rows than this, so for those only a slipped decimal point is tried.
_FEWEST_ROWS = 3
# A familiar factor is taken for the true one if it costs its rows fewer nats than this, which is
# three standard errors.
_FAMILIAR_NATS = 4.5
# An answer whose density is so many nats under the even one lies off its scale.
_OFF_SCALE = 5


class Reversible(Error):
    """A mechanism that maps clean rows one to one, so that its density is theirs."""

    mechanism = True

    @abstractmethod
    def reversed(self, cells: Floats) -> tuple[Floats, Floats]:
        """The rows as they would have been, and ln of the rate at which volumes shrink on the way.
        That is NaN for a row that cannot show the error."""

    def log_density(self, rows: Likelihoods) -> Floats:
        return np.asarray(self.log_densities([self], rows)[0])

    @classmethod
    def log_densities(cls, errors: Sequence[Self], rows: Likelihoods) -> Floats:
        cells, logs = zip(*(error.reversed(rows.cells) for error in errors), strict=True)
        clean = Likelihoods(rows.density, np.concatenate(cells)).of_rows
        return np.asarray(clean.reshape(len(errors), -1) + logs)


@saved_as("factor: error[d]", column="index[d]", factor="float", exact="float")
@dataclass(frozen=True)
class WrongFactor(Reversible):
    """A column is `factor` times too large. `exact` is a familiar one that fits as well, or it."""

    column: int
    factor: float
    exact: float

    @classmethod
    def proposals(cls, suspects: Suspects) -> Iterator[Self]:
        seen = set()
        for column, values, expected in suspects.by_column:
            with np.errstate(all="ignore"):
                factor = float(median(values / expected))
            if not (factor and math.isfinite(factor)):
                continue
            # A lost sign is one mistake, and one with a factor too would be two.
            if factor < 0 or len(values) < _FEWEST_ROWS:
                factor = _slip(factor)
            if factor != 1 and (key := (column, f"{factor:.2g}")) not in seen:
                seen.add(key)
                yield cls(column, factor, factor)

    def reversed(self, cells: Floats) -> tuple[Floats, Floats]:
        # A missing cell or a 0 shows no factor.
        logs = np.where(np.abs(cells[:, self.column]) > 0, -math.log(abs(self.factor)), np.nan)
        return self._divided(cells, self.factor), logs

    def price(self, count: int, width: int) -> float:
        if self.exact == _slip(self.exact) != 1:
            return 1 + math.log(width)
        free = count >= _FEWEST_ROWS and self.factor > 0
        return 3 + math.log(count * width) / 2 if free else math.inf

    def finding(self, names: Names) -> Finding:
        figures = {
            "factor": self.factor,
            "guess": self.exact if self.exact != self.factor else None,
        }
        return Finding("factor", (names[self.column],), figures=figures)

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def is_familiar(self) -> bool:
        return self.exact != self.factor

    def refitted(self, density: Density, cells: Floats) -> Self:
        cells, factor = cells[:_MOST_REFITTED_ROWS], self.factor

        def likelihoods(factors: Floats) -> Floats:
            rows = self._divided(np.tile(cells, (len(factors), 1)), factors.repeat(len(cells)))
            logs = Likelihoods(density, rows).of_rows.reshape(len(factors), -1)
            return np.asarray(logs.sum(axis=1) - len(cells) * np.log(np.abs(factors)))

        for turn in range(_REFINEMENTS):
            factors = factor * np.exp(_GRID / _FINER**turn)
            factor = float(factors[likelihoods(factors).argmax()])
        guess = familiar_factor(factor)
        own, familiar = likelihoods(np.array([factor, guess]))
        exact = guess if own - familiar < _FAMILIAR_NATS else factor
        return replace(self, factor=factor, exact=exact)

    def undo(self, cells: Floats) -> Floats:
        return self._divided(cells, self.exact)

    def _divided(self, cells: Floats, factor: Floats | float) -> Floats:
        cells = cells.copy()
        cells[:, self.column] /= factor
        return cells


def _slip(factor: float) -> float:
    """The nearest power of ten, or a change of sign."""
    return 10.0 ** round(math.log10(factor)) if factor > 0 else -1.0


@saved_as("exchange: error[d]", first="index[d]", second="index[d]")
@dataclass(frozen=True)
class Exchange(Reversible):
    """Two columns have changed places."""

    first: int
    second: int

    @classmethod
    def proposals(cls, suspects: Suspects) -> Iterator[Self]:
        columns = suspects.worst_columns(suspects.blame + suspects.rows.points**2)
        pairs, profile = set(itertools.combinations(sorted(columns), 2)), suspects.profile
        # Or the partner is the column that the worst cell suits, and whose own cell suits this one.
        for column in columns[:2]:
            row = suspects.rows.cells[suspects.blame[:, column].argmax()]
            here = np.abs(row - profile.centre[column]) / profile.scale[column]
            steps = here + np.abs(row[column] - profile.centre) / profile.scale
            partner = int(
                np.where(suspects.fine, np.nan_to_num(steps, nan=np.inf), np.inf).argmin()
            )
            pairs |= {(min(column, partner), max(column, partner))} - {(column, column)}
        return itertools.starmap(cls, sorted(pairs))

    def reversed(self, cells: Floats) -> tuple[Floats, Floats]:
        return self.undo(cells), 0 * cells[:, self.first] * cells[:, self.second]

    def price(self, count: int, width: int) -> float:
        return math.log(math.comb(width, 2))

    def finding(self, names: Names) -> Finding:
        return Finding("exchange", (names[self.first], names[self.second]))

    @property
    def columns(self) -> tuple[int, ...]:
        return self.first, self.second

    def undo(self, cells: Floats) -> Floats:
        cells = cells.copy()
        cells[:, self.columns] = cells[:, self.columns[::-1]]
        return cells


@saved_as("random rows: error[d]", widths="float[d] | None")
@dataclass(frozen=True, eq=False)
class RandomRows(Error):
    """Each cell has nothing to do with its row's others. It is drawn from its column or, with the
    columns' `widths`, evenly from its range, as a careless answer is."""

    widths: Floats | None
    mechanism = diffuse = True

    @classmethod
    def proposals(cls, suspects: Suspects) -> Iterator[Self]:
        if suspects.cells.shape[1] > 1:
            yield cls(None)
            if not suspects.fine.all():
                profile = suspects.profile
                yield cls(
                    np.where(suspects.fine, 0, np.ptp(profile.quantiles, axis=0) + profile.steps)
                )

    def log_density(self, rows: Likelihoods) -> Floats:
        logs = rows.of_each_cell
        if self.widths is not None:
            # Beyond its scale, an answer is as unlikely as ever.
            even = (self.widths > 0) & (logs > -np.log(self.widths + 1e-300) - _OFF_SCALE)
            logs = np.where(even & ~np.isnan(rows.cells), -np.log(self.widths + 1e-300), logs)
        return np.asarray(logs.sum(axis=1))

    def price(self, count: int, width: int) -> float:
        return 0.0

    def finding(self, names: Names) -> Finding:
        return Finding("random rows")
