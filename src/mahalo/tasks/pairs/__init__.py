"""Pair treated rows with controls that are like them."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from mahalo import checks
from mahalo.display import counted
from mahalo.errors import DataError, Remedy, quietly, warn
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table
from mahalo.rows.arrays import Floats, Indices, Mask, precision_of
from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.fit import fit
from mahalo.tasks.pairs import covariates
from mahalo.tasks.pairs.assignment import Assignment, Side
from mahalo.tasks.pairs.covariates import Categories, Column, Numbers
from mahalo.tasks.pairs.effect import effect_on_treated
from mahalo.tasks.pairs.result import Balance, Pairs

__all__ = ["Pairs", "match_pairs"]


def match_pairs(
    X: Data,
    treated: PerRow,
    *,
    outcome: PerRow | None = None,
    k: int = 1,
    replace: bool = False,
    caliper: float | Mapping[str | int | None, float] | None = None,
    exact: ColumnChoice | None = None,
    columns: ColumnChoice | None = None,
    exclude: ColumnChoice | None = None,
    treated_value: object = None,
    missing: str | None = None,
) -> Pairs:
    """Pair treated rows with controls, so that the total Mahalanobis distance is least.

    The distance uses the pooled covariance within the two groups. Match only on what was known
    before the treatment: name the outcome, and leave out all else that came later.

    Parameters
    ----------
    X : array of shape (n, d), or data frame
        Text and categorical columns count as indicators. Identifiers are left out.
    treated : array of shape (n,), or a column's name
        True, 1 or "yes" for a treated row, and False, 0 or "no" for a control.
    outcome : array of shape (n,), or a column's name, optional
        It is no part of the match. The result then has the `effect` of the treatment on it.
    k : int
        How many controls each treated row gets, if there are enough.
    replace : bool
        Let a control serve several treated rows. Each then gets its nearest.
    caliper : number or dict, optional
        The greatest distance in a pair; or, as in `{"age": 5}`, the greatest difference in some
        columns, in their own units. In a dict, the key None stands for the distance.
    exact : names or positions, optional
        Columns in which the rows of a pair must be equal. They are no part of the distance.
    columns, exclude : names or positions, optional
        Match on these columns alone, or on all but these.
    treated_value : optional
        The value of `treated` that marks a treated row. Any other marks a control.
    missing : {"drop", "indicator"}, optional
        Leave out incomplete rows however many they are, or match on which cells are missing too.
        By default they are left out, unless they are over half of either group. A wild cell, such
        as an income of 99999 among tens, counts as missing and is named in `findings`.

    Returns
    -------
    Pairs

    Examples
    --------
    >>> ages = [[30], [33], [32], [26], [60]]
    >>> pairs = mahalo.match_pairs(ages, [1, 1, 0, 0, 0])
    >>> pairs.treated, pairs.control
    (array([0, 1]), array([3, 2]))
    """
    k = checks.whole_number(k, "k", 1)
    checks.choice(missing, (None, "drop", "indicator"), "missing")
    table = covariates.read_columns(X)

    def named(choice: ColumnChoice | None) -> dict[str, Column]:
        names = tuple(table)
        if choice is None or (isinstance(choice, list | tuple) and not choice):
            return {}
        return {names[i]: table[names[i]] for i in checks.column_indices(choice, names, len(names))}

    strata, barred = named(exact), named(exclude)

    def role(given: PerRow) -> Column:
        if isinstance(given, str):
            barred.update(named(given))
            return table[given]
        return covariates.of_vector(
            given, len(covariates.missing_cells(next(iter(table.values()))))
        )

    is_treated, is_control = covariates.treatment(role(treated), treated_value)
    outcome_name = outcome if isinstance(outcome, str) else "outcome"
    measured = {} if outcome is None else {outcome_name: covariates.outcomes(role(outcome))}
    limits = dict(caliper) if isinstance(caliper, Mapping) else {None: caliper}
    longest = limits.pop(None, None)
    gates = named([key for key in limits if key is not None])
    chosen = named(columns) or table
    chosen = {name: chosen[name] for name in chosen if name not in barred | strata}
    chosen = covariates.without_identifiers(chosen) if columns is None else chosen
    covariates.refuse_infinity(chosen | gates | measured, is_treated | is_control)
    chosen, findings = covariates.without_wild_cells(chosen, is_treated, is_control)
    needed = strata | gates | measured | ({} if missing == "indicator" else chosen)
    complete = _complete(needed, is_treated, is_control, refuse=missing is None)

    # Sorted, each stratum's treated rows and its controls are two slices, and need no copies.
    rows = np.flatnonzero(complete)
    keys = np.array(
        [is_control[rows], *(covariates.categories(c).codes[rows] for c in strata.values())]
    )
    order = np.lexsort(keys)
    rows, starts = rows[order], np.flatnonzero(np.diff(keys[1:, order]).any(axis=0)) + 1
    group = is_treated[rows]
    covariates.refuse_copies_of_treatment(chosen, rows[group], rows[~group])
    gaussian, values = _pooled(*covariates.encode(chosen, rows), group)
    gated, calipers = _calipers(gates, rows, [*limits.values()], longest)
    found, distances, tied, proven = _assign(
        gaussian, Side(values, gated), group, starts, k, calipers, replace
    )
    del values
    if not proven:
        warn(
            "So many treated rows compete for the same controls that the total distance is not "
            "proven to be the least.",
            Remedy("set a {}", caliper=...),
            Remedy("split the rows with {}", exact=...),
        )

    at, slot = np.nonzero(found >= 0)
    order = np.lexsort((distances[at, slot], rows[group][at]))
    at, slot = at[order], slot[order]
    pairs = np.flatnonzero(group)[at], found[at, slot]
    weights = np.bincount(rows[pairs[1]], 1 / np.bincount(at)[at], len(complete)).astype(float)
    weights[rows[pairs[0]]] = 1.0
    # They are encoded again, as keeping them would double the memory.
    encoded, names = covariates.encode(chosen, rows)
    balance = tuple(
        Balance.of(name, cells, group, weights[rows]) for name, cells in encoded.items()
    )
    effect = None
    for name, outcomes in measured.items():
        stratum = starts.searchsorted(np.arange(len(rows)), "right")
        values = _stacked(encoded, names)
        effect = effect_on_treated(gaussian, values, outcomes[rows], stratum, group, pairs)
        wild = covariates.wild_rows(outcomes, is_treated, is_control)
        if len(wild := wild[weights[wild] > 0]):
            findings.append(covariates.wild_finding("wild outcome", name, outcomes, wild))
    return Pairs(
        rows[pairs[0]],
        rows[pairs[1]],
        distances[at, slot],
        weights,
        balance,
        tuple(chosen),
        unmatched=np.flatnonzero(is_treated & (weights == 0)),
        tied=np.sort(rows[group][tied]),
        incomplete=np.flatnonzero(~complete),
        optimal=proven,
        findings=tuple(findings),
        outcome=next(iter(measured), None),
        _effect=effect,
    )


def _calipers(
    gates: Mapping[str, Column], rows: Indices, widths: list[float | None], longest: float | None
) -> tuple[Floats, Floats]:
    """The cells of the columns that have calipers; and those, followed by the distance's."""
    cells, calipers = np.empty((len(rows), len(gates))), []
    for place, ((name, column), width) in enumerate(zip(gates.items(), widths, strict=True)):
        if isinstance(column, Categories):
            raise DataError(
                f"A caliper needs numbers, and column {name!r} holds text.",
                Remedy("match within its labels with {}", exact=...),
            )
        cells[:, place], width = column[rows], checks.not_negative(width, "A caliper")
        # 0.4 - 0.1 is a little over 0.3.
        calipers.append(width + 2 * precision_of(column) * np.abs(cells[:, place]).max())
    longest = np.inf if longest is None else checks.not_negative(longest, "The caliper")
    return cells, np.array([*calipers, longest])


def _complete(columns: Mapping[str, Column], treated: Mask, control: Mask, refuse: bool) -> Mask:
    """The rows that have a group and all of these cells."""
    complete = treated | control
    for column in columns.values():
        complete &= ~covariates.missing_cells(column)
    keep = Remedy("pass {} to match on which cells are missing too", missing="indicator")
    for group, kind in ((treated, "treated rows"), (control, "controls")):
        if (left := complete[group].sum()) < (group.sum() / 2 if refuse else 1):
            worst = max(columns, key=lambda n: covariates.missing_cells(columns[n])[group].sum())
            raise DataError(
                f"Only {left:,} of {group.sum():,} {kind} are complete. Column {worst!r} lacks "
                "the most cells.",
                Remedy("leave it out with {}", exclude=...),
                keep,
                *[Remedy("pass {} to match the complete rows", missing="drop")] * bool(left),
            )
    if lost := len(complete) - complete.sum():
        warn(
            f"Left out {counted(lost, 'row')} with a missing or wild cell "
            f"({(treated & ~complete).sum():,} treated).",
            *[keep] * bool(refuse and (~complete & (treated | control)).any()),
        )
    return complete


def _pooled(
    encoded: dict[str, Numbers], names: list[str], treated: Mask
) -> tuple[Gaussian, Floats]:
    """The Gaussian within the two groups, and the named covariates, moved into one array."""
    if not names:
        raise DataError("No column is left to match on, or none that varies.")
    precision = np.array([precision_of(encoded[name]) for name in names])
    values = _stacked(encoded, names)
    return fit(Table(values, names, precision=precision), groups=treated, ddof=1), values


def _stacked(encoded: dict[str, Numbers], names: list[str]) -> Floats:
    """This takes the columns out of `encoded`, so that their memory is not doubled."""
    values = np.empty((len(encoded[names[0]]), len(names)), order="F")
    for column, name in zip(values.T, names, strict=True):
        column[:] = encoded.pop(name)
    return values


def _assign(
    gaussian: Gaussian,
    rows: Side,
    treated: Mask,
    starts: Indices,
    k: int,
    calipers: Floats,
    replace: bool,
) -> tuple[Indices, Floats, Mask, bool]:
    """Each treated row's controls (or -1), distances and tie; and whether all is optimal."""
    if k > (controls := (~treated).sum()):
        raise DataError(f"k is {k:,}, but there are only {counted(controls, 'control')}.")
    parts, proven = [], True
    for start, stop in pairwise([0, *starts, len(treated)]):
        middle = start + treated[start:stop].sum()
        sides = rows.take(slice(start, middle)), rows.take(slice(middle, stop))
        pairs = Assignment(gaussian, *sides, k, calipers)
        tied = np.zeros(middle - start, bool)
        if start < middle < stop:
            with quietly():
                tied = pairs.with_replacement() if replace else pairs.without_replacement()
        parts.append((np.where(pairs.chosen < 0, -1, pairs.chosen + middle), pairs.distances, tied))
        proven &= pairs.proven
    found, distances, tied = map(np.concatenate, zip(*parts, strict=True))
    return found, distances, tied, bool(proven)
