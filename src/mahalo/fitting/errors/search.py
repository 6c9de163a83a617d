"""Find the errors that a sample holds, so that they shape neither its density nor its tail.

Errors are proposed against the rows' core, which they cannot have pulled. A proposal is tried
against a density of all other rows, and stands if its rows lie far enough from those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mahalo.fitting.densities import CORE_SHARE, RobustFits, fit_core
from mahalo.fitting.errors.base import Error, ErrorModel, Suspects, gains_of, log_ratios
from mahalo.fitting.errors.evidence import MOST_IN_GROUPS, Case
from mahalo.fitting.errors.mechanisms import Exchange, RandomRows, Reversible, WrongFactor
from mahalo.fitting.errors.naming import is_vague, named
from mahalo.fitting.errors.odd_cells import Code, Displaced, FarGroup, WildCells, spread_of
from mahalo.model.density import Density, Likelihoods
from mahalo.model.near_zero import USUAL_SQUARE
from mahalo.rows.arrays import Floats, Indices, Mask, any_in_row
from mahalo.sketch.profile import FEW_WILD, MOST_UNEXPLAINED, Profile

KINDS: tuple[type[Error], ...] = (
    WrongFactor,
    Exchange,
    RandomRows,
    Code,
    Displaced,
    WildCells,
    FarGroup,
)
# An error that is too rare to show among so many rows hides nothing.
_SEARCHED_ROWS = 1500
_MOST_ERRORS, _MOST_REFUSALS = 4, 2
# The nats that an error must gain, beyond the price of its parameters.
_LEAST_GAIN = 1
# Proposals are rivals for the same rows if they have this share of their rows in common.
_SAME_ROWS = 0.4
# The rows of a trial and the density of the others are found in turn, until they settle.
_MOST_FITS, _SETTLED = 3, 0.9
# The core is fitted afresh once this share of its rows has changed.
_STALE = 0.04
# A true subgroup with this share of the rows can crowd errors out of the suspects.
_CROWDING = 0.04
# The share of the rows in a core that errors in bulk stay out of, and the least that those have.
_MAJORITY, _BULK_COPY = 0.55, 0.18


@dataclass(frozen=True)
class Explanation:
    """The `errors` and their `shares`, and each row's cause: the place of its error, or -1.

    `kept` marks the rows to fit. Those of them that lie apart have one of the `groups` above 0.
    """

    errors: tuple[Error, ...]
    shares: Floats
    causes: Indices
    kept: Mask
    groups: Indices
    fits: RobustFits

    @classmethod
    def none(cls, cells: Floats, steps: Floats) -> "Explanation":
        """That of rows which are all clean."""
        groups = np.zeros(len(cells), np.intp)
        return cls((), np.empty(0), groups - 1, groups == 0, groups, RobustFits(cells, steps))

    @property
    def density(self) -> Density:
        """That of the rows that are kept."""
        return self.fits.density(self.kept, self.groups)


class _Trial(NamedTuple):
    """An error with the nats that it gains, and the rows that it takes."""

    gain: float
    error: Error
    rows: Mask


def explain(
    cells: Floats,
    profile: Profile,
    steps: Floats,
    codes: Floats,
    kinds: tuple[type[Error], ...] = KINDS,
) -> Explanation:
    """The first few rows must be a fair sample. `codes` are their categories, if they have any."""
    first, wild = slice(_SEARCHED_ROWS), any_in_row(wild_cells := profile.wild(cells))
    search = _ErrorSearch(cells[first], profile, steps, codes[first], wild[first], kinds)
    search.find_copy()
    while len(search.errors) < _MOST_ERRORS and (search.find_one() or search.look_past_refused()):
        pass
    errors, causes, groups = tuple(search.errors), search.causes, search.groups
    shares = np.bincount(causes + 1, minlength=len(errors) + 1)[1:] / len(causes)
    if len(later := cells[_SEARCHED_ROWS:]):
        causes, groups = (
            np.append(each, np.full(len(later), n)) for each, n in ((causes, -1), (groups, 0))
        )
        if search.density and errors:
            causes[_SEARCHED_ROWS:] = ErrorModel(search.density, errors, shares).causes(later)[0]
    if search.density and WrongFactor in kinds and any(map(is_vague, errors)):
        errors, causes = named(errors, causes, cells, profile, search.core, search.density)
        shares = np.bincount(causes + 1, minlength=len(errors) + 1)[1:] / len(causes)
    wild_cells &= (causes < 0)[:, None]
    wild, most = any_in_row(wild_cells), max(MOST_UNEXPLAINED * len(cells), FEW_WILD)
    if wild.sum() > most or (wild & (groups > 0)).any():
        # They are a population, which cannot vouch for a value that is alone in another column.
        alone = any_in_row(wild_cells[:, wild_cells.sum(axis=0) == 1]) & (groups == 0)
        alone &= alone.sum() <= FEW_WILD
        groups, wild = np.where(wild & (groups == 0), groups.max() + 1, groups), alone
    kept = (causes < 0) & ~wild
    fits = search.fits if len(cells) <= _SEARCHED_ROWS else RobustFits(cells, steps)
    return Explanation(errors, shares, causes, kept, groups, fits)


class _ErrorSearch:
    """`core` made the last proposals, and `density` tried the last error that was accepted."""

    core: Density

    def __init__(
        self,
        cells: Floats,
        profile: Profile,
        steps: Floats,
        codes: Floats,
        wild: Mask,
        kinds: tuple[type[Error], ...],
    ) -> None:
        self._cells, self._profile, self._steps, self._codes = cells, profile, steps, codes
        self._kinds = kinds
        self._tame = ~wild if wild.mean() < 0.5 else np.ones(len(cells), bool)
        self._refused: list[Mask] = []
        self._cleared = self._in_core = np.zeros(len(cells), bool)
        self.fits = RobustFits(cells, steps)
        self.errors: list[Error] = []
        self.causes, self.groups = np.full(len(cells), -1), np.zeros(len(cells), np.intp)
        self.density: Density | None = None

    def find_copy(self) -> None:
        """Errors in bulk would be a part of the usual core. Only those that copy the other rows can
        be told from a population, and they are sought against a core of the bare majority."""
        if kinds := [kind for kind in self._kinds if issubclass(kind, Reversible)]:
            core = fit_core(self._cells[self._tame], self._profile, self._steps, True, _MAJORITY)
            for gain, case in self._proposals(core, _MAJORITY, kinds, _BULK_COPY)[:1]:
                if case.has_a_chance(gain):
                    self._accept(case.taken, [case.error])

    def find_one(self) -> bool:
        """Try the proposals that gain most, until one stands or too many have been refused."""
        others = self._open & ~self._cleared & self._tame
        if np.mean(others != self._in_core) > _STALE:
            self.core = fit_core(self._cells[others], self._profile, self._steps, True)
            self._in_core = others
        cases = self._proposals(self.core, CORE_SHARE, self._kinds)
        # One that has no chance is refused last, as it would take its rivals with it.
        hopes = [(case.has_a_chance(gain), case) for gain, case in cases]
        for hopeful, case in sorted(hopes, key=lambda each: not each[0]):
            # One that is glaring gets a trial even after others have used up theirs.
            if len(self._refused) >= _MOST_REFUSALS + case.is_glaring:
                continue
            if not any(_overlap(case.taken, rows) > 1 - _SAME_ROWS for rows in self._refused):
                rivals = [c.error for _, c in cases if _overlap(c.taken, case.taken) > _SAME_ROWS]
                if hopeful and self._accept(case.taken, rivals):
                    return True
                self._refused.append(case.taken)
        return False

    def look_past_refused(self) -> bool:
        """Once, clear the rows of the first proposal that was refused, if they are many."""
        if self._cleared.any() or not self._refused:
            return False
        if (rows := self._refused[0] & self._open).mean() < _CROWDING:
            return False
        self._cleared, self._refused = rows, self._refused[:1]
        return True

    @property
    def _open(self) -> Mask:
        """The rows that no error has taken."""
        return self.causes < 0

    @property
    def _in_groups(self) -> Mask:
        """The rows that errors have taken which might yet be a population."""
        grouped: Mask = np.array([*(not each.diffuse for each in self.errors), False])
        return np.asarray(grouped[self.causes])

    def _proposals(
        self, core: Density, share: float, kinds: Sequence[type[Error]], least: float = 0.0
    ) -> list[tuple[float, Case]]:
        """The best of each kind that parts at `least` this share from the others, best first.

        The `core` is that of this `share` of the rows.
        """
        doubted = self._open & ~self._cleared
        others, count = doubted & self._tame, int(doubted.sum())
        scores = np.maximum(
            core.scores(self._cells), 2 * (core.smallness(self._cells) - USUAL_SQUARE)
        )
        scores *= doubted
        farthest = np.argsort(-scores, kind="stable")
        top = farthest[: max(int((1 - share) * count), count - others.sum() + 2)]
        outer = Likelihoods(core, self._cells[top])
        suspects, trials = Suspects(outer, self._cells[doubted], self._profile, least), []
        every = Likelihoods(core, self._cells)
        for kind in kinds:
            errors = list(kind.proposals(suspects))
            if errors and kind is not Code:
                ratios = np.fmax(kind.log_densities(errors, outer) - outer.of_rows, -np.inf)
                gains, taken = gains_of(ratios, count)
                sizes, width = np.maximum(taken.sum(axis=1), 1), len(self._steps)
                gains -= [each.price(size, width) for each, size in zip(errors, sizes, strict=True)]
                gains[sizes < least * count] = 0.0
                errors = [errors[gains.argmax()]] if gains.max() > 0 else []
            refit = kind in (FarGroup, Displaced)
            trials += [self._tried(error, every, doubted, refit) for error in errors]
        trials = sorted((each for each in trials if each.gain > 0), key=lambda each: -each.gain)
        cases = []
        for gain, error, taken in trials:
            # Two sets of far rows would each make the other seem a part of the tail.
            apart = (each.rows for each in trials if not (each.rows & taken).any())
            rest = others & ~taken & ~next(apart, taken)
            cases.append((gain, Case(error, every, taken, rest, scores, self._profile)))
        return [(gain, case) for gain, case in cases if case.stands_out]

    def _tried(self, error: Error, rows: Likelihoods, among: Mask, refit: bool) -> _Trial:
        count = int(among.sum())
        gain, taken = gains_of(np.where(among, log_ratios(error, rows), -np.inf), count)
        if not 0 < taken.sum() < count / 2:
            return _Trial(-np.inf, error, taken)
        if refit and (better := error.refitted(rows.density, rows.cells[taken])) is not error:
            return self._tried(better, rows, among, False)
        return _Trial(float(gain) - error.price(taken.sum(), len(self._steps)), error, taken)

    def _accept(self, taken: Mask, rivals: list[Error]) -> bool:
        """Fit the other rows, and take the best of some rival errors that the evidence allows."""
        for _ in range(_MOST_FITS):
            fitted = self._open & self._tame & ~taken
            density = self.fits.density(fitted, self.groups)
            rows = Likelihoods(density, self._cells)
            trials = sorted(
                (self._tried(each, rows, self._open, True) for each in rivals),
                key=lambda t: -t.gain,
            )
            rivals = [trial.error for trial in trials]
            if trials[0].gain < _LEAST_GAIN or _overlap(trials[0].rows, taken) > _SETTLED:
                break
            taken = trials[0].rows
        scores = density.scores(self._cells, 1.0 * fitted)
        for gain, error, taken in trials:
            if gain < _LEAST_GAIN:
                break
            case = Case(error, rows, taken, fitted & ~taken, scores, self._profile)
            if not case.is_convincing(float((taken | self._in_groups).mean())):
                continue
            if case.is_a_level(self._codes):
                self.groups[taken] = self.groups.max() + 1
                return False
            if not case.deserves_its_name:
                error = FarGroup.of(self._cells[taken], spread_of(density))
                # Its broad law would also take the rest of a population.
                if (log_ratios(error, rows)[self._open] > 0).sum() > MOST_IN_GROUPS * len(taken):
                    continue
            self.causes[case.evident if case.evident.any() else taken] = len(self.errors)
            self.errors.append(error)
            self.density = density
            return True
        return False


def _overlap(first: Mask, second: Mask) -> float:
    return float(np.count_nonzero(first & second) / (np.count_nonzero(first | second) or 1))
