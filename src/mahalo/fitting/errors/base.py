"""What every way of being wrong can do, and a density of clean rows with its errors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self, TypeAlias

import numpy as np

from mahalo.model.density import LAW, Density, Likelihoods
from mahalo.model.findings import Finding
from mahalo.model.laws import Student
from mahalo.model.near_zero import USUAL_SQUARE
from mahalo.persistence import saved_as
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.sketch.profile import FEW_VALUES, Profile

Names: TypeAlias = Sequence[str | int]

# The law of a wrong value about its centre.
BROAD = Student(4.0)
# Errors of these sizes, as shares of the rows, seed the proposals. So does a single row.
SEED_SHARES = (0.01, 0.03, 0.08)
# A cell is suspect if it lies this many squared deviations from what the others predict.
_SUSPECT_SQUARE = 6
_MOST_SUSPECT_COLUMNS = 4
# EM takes an error's share from a usual one, and keeps it under the clean rows'.
_SHARE_STEPS, _USUAL_SHARE, _MOST_SHARE = 8, 0.03, 0.45
# Beyond these, a row surely lacks an error or has it.
_LOG_RATIOS = -50, 200


class Suspects:
    """Of all the `cells`, the `rows` that lie outside the core, the farthest first.

    Errors in under the `least` share of the rows are not sought.
    """

    def __init__(
        self, rows: Likelihoods, cells: Floats, profile: Profile, least: float = 0.0
    ) -> None:
        self.rows, self.cells, self.profile = rows, cells, profile
        self.sizes = sorted({1, *(max(round(share * len(cells)), 2) for share in SEED_SHARES)})
        self.sizes = [round(least * len(cells))] if least else self.sizes
        # Errors in a scale or a design cannot be told from its levels.
        self.fine = profile.levels > FEW_VALUES

    @cached_property
    def blame(self) -> Floats:
        """How many squared deviations each cell lies from what its row's others predict."""
        given = self.rows.given
        pulls = LAW.pull(given.squared_without(), given.ranks[:, None, None] - 1)
        blame: Floats = (given.steps * given.residuals * pulls)[..., 0]
        if near := self.rows.density.near_zero:
            blame[:, near.columns] = np.maximum(
                blame[:, near.columns], near.squares(self.rows.cells) - USUAL_SQUARE
            )
        return blame

    @cached_property
    def by_column(self) -> list[tuple[int, Floats, Floats]]:
        """Some groups of suspect cells: their column, their values and the values expected."""
        rows, groups = self.rows, []
        steps = rows.given.steps[..., 0]
        expected = rows.density.cells(rows.given.points - steps)
        for column in self.worst_columns(self.blame):
            order = np.argsort(-self.blame[:, column], kind="stable")
            order = order[self.blame[order, column] > _SUSPECT_SQUARE]
            for side in (order[steps[order, column] > 0], order[steps[order, column] < 0]):
                for size in {min(size, len(side)) for size in self.sizes} - {0}:
                    cells = side[:size], column
                    groups.append((column, rows.cells[cells], expected[cells]))
        return groups

    def worst_columns(self, squares: Floats) -> list[int]:
        """The few fine columns in which the largest of these squared deviations lie."""
        excess = np.log(np.fmax(squares / (2 * _SUSPECT_SQUARE), 1)).sum(axis=0) * self.fine
        order = np.argsort(-excess, kind="stable")[:_MOST_SUSPECT_COLUMNS]
        return [column for column in order.tolist() if excess[column] > 0]


class Error(ABC):
    """A way of being wrong, whose density follows from that of clean rows.

    A `mechanism` claims to know how the cells came about, and must fit its rows as well as a group
    of their own would. Any other kind only says which cells are odd.
    """

    mechanism: ClassVar[bool] = False
    # Whether it spoils rows in every direction, so that it cannot be taken for a population.
    diffuse: ClassVar[bool] = False
    # Whether its density tells more about a row than that the row is far.
    telling: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def proposals(cls, suspects: Suspects) -> Iterator[Self]:
        """The errors of this kind that are worth a trial."""

    @abstractmethod
    def log_density(self, rows: Likelihoods) -> Floats:
        """That of rows that have this error. NaN where a missing cell leaves it open."""

    @classmethod
    def log_densities(cls, errors: Sequence[Self], rows: Likelihoods) -> Floats:
        """A row for each of several errors of this kind."""
        return np.array([error.log_density(rows) for error in errors])

    @abstractmethod
    def price(self, count: int, width: int) -> float:
        """The nats that its parameters gain by chance, if fitted to so many rows."""

    @abstractmethod
    def finding(self, names: Names) -> Finding:
        """Without its rows."""

    @property
    def columns(self) -> tuple[int, ...]:
        """Those whose cells are wrong, if they are the same in all its rows."""
        return ()

    @property
    def is_familiar(self) -> bool:
        """Whether it is a mechanism with no parameter that could be bent to suit any rows."""
        return self.mechanism

    def refitted(self, density: Density, cells: Floats) -> Self:
        """With the parameters that suit these rows, which all have it."""
        return self

    def undo(self, cells: Floats) -> Floats | None:
        """The rows as they were, if the error tells that."""
        return None

    def may_be_true(self, profile: Profile) -> bool:
        """Whether the columns could well hold its values, so that each is judged by itself."""
        return False

    def marks(self, table: Table) -> Mask | bool:
        """The rows that may have it although they lie among the others."""
        return False


@saved_as(
    "error model: error_model[d]",
    density="density[d]",
    errors="tuple[error[d], e]",
    shares="float[e]",
)
@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The `density` of clean rows, and the `errors` that these `shares` of all rows have."""

    density: Density
    errors: tuple[Error, ...]
    shares: Floats

    def causes(self, cells: Floats) -> tuple[Indices, Floats]:
        """Each row's likeliest error, or -1 if it is likelier clean; and ln P(clean)."""
        if not self.errors:
            return np.full(len(cells), -1), np.zeros(len(cells))
        rows = Likelihoods(self.density, cells)
        odds = np.zeros((len(self.errors) + 1, len(cells)))
        priors = np.log(self.shares / (1 - self.shares.sum()))
        for error, prior, out in zip(self.errors, priors, odds[1:], strict=True):
            out[:] = log_ratios(error, rows) + prior
        telling = [True, *(error.telling for error in self.errors)]
        return odds.argmax(axis=0) - 1, -np.logaddexp.reduce(odds[telling], axis=0)


def log_ratios(error: Error, rows: Likelihoods) -> Floats:
    """How much likelier each row is with the error than clean."""
    with np.errstate(all="ignore"):
        return np.asarray(np.fmax(error.log_density(rows) - rows.of_rows, -np.inf))


def gains_of(ratios: Floats, count: int) -> tuple[Floats, Mask]:
    """What errors add to the log-likelihood of `count` rows, each at its likeliest share; and the
    rows that then likelier have it. Rows without a log-ratio cannot have it."""
    capped = ratios.clip(*_LOG_RATIOS)
    odds, share = np.exp(capped), np.full((*ratios.shape[:-1], 1), _USUAL_SHARE)
    for _ in range(_SHARE_STEPS):
        chances = odds / (odds + (1 / share - 1))
        share = np.minimum(chances.sum(axis=-1, keepdims=True) / count + 1e-9, _MOST_SHARE)
    gains = np.log1p(odds * (share / (1 - share))) + np.maximum(ratios - capped, 0)
    return gains.sum(axis=-1) + count * np.log1p(-share[..., 0]), chances > 0.5


def broad_log_density(cells: Floats, centre: Floats | float, scale: Floats | float) -> Floats:
    return np.asarray(BROAD.log_density(((cells - centre) / scale) ** 2, 1.0, -np.log(scale)))
