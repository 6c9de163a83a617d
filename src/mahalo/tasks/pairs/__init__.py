"""Pair treated rows with controls that are like them."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from mahalo import checks
from mahalo.display import counted
from mahalo.errors import DataError, Remedy, quietly, warn
from mahalo.model.gaussian import Gaussian
from mahalo.rows import Table, as_rows
from mahalo.rows.arrays import Floats, Indices, Mask, precision_of
from mahalo.rows.types import ColumnChoice, Data, PerRow
from mahalo.tasks.fit import fit
from mahalo.tasks.pairs import covariates
from mahalo.tasks.pairs.covariates import Categories, Column, Numbers
from mahalo.tasks.pairs.result import Balance, Pairs

__all__ = ["Pairs", "match_pairs"]


def match_pairs(
    X: Data,
    treated: PerRow,
    *,
    k: int = 1,
    replace: bool = False,
    caliper: float | None = None,
    exact: ColumnChoice | None = None,
    columns: ColumnChoice | None = None,
    exclude: ColumnChoice | None = None,
    treated_value: object = None,
    missing: str | None = None,
) -> Pairs:
    """Pair treated rows with controls, so that the total Mahalanobis distance is least.

    The distance uses the pooled covariance within the two groups. Match only on what was known
    before the treatment: leave the outcome out.

    Parameters
    ----------
    X : array of shape (n, d), or data frame
        Text and categorical columns count as indicators. Identifiers are left out.
    treated : array of shape (n,), or a column's name
        True, 1 or "yes" for a treated row, and False, 0 or "no" for a control.
    k : int
        How many controls each treated row gets, if there are enough.
    replace : bool
        Let a control serve several treated rows. Each then gets its nearest.
    caliper : number, optional
        The greatest distance in a pair.
    exact : names or positions, optional
        Columns in which the rows of a pair must be equal. They are no part of the distance.
    columns, exclude : names or positions, optional
        Match on these columns alone, or on all but these.
    treated_value : optional
        The value of `treated` that marks a treated row. Any other marks a control.
    missing : {"drop", "indicator"}, optional
        Leave out incomplete rows however many they are, or match on which cells are missing too.
        By default they are left out, unless they are over half of either group.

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
    limit = np.inf if caliper is None else checks.not_negative(caliper, "The caliper")
    checks.choice(missing, (None, "drop", "indicator"), "missing")
    table = covariates.read_columns(X)

    def named(choice: ColumnChoice | None) -> dict[str, Column]:
        names = tuple(table)
        if choice is None or (isinstance(choice, list | tuple) and not choice):
            return {}
        return {names[i]: table[names[i]] for i in checks.column_indices(choice, names, len(names))}

    strata, barred = named(exact), named(exclude)
    if isinstance(treated, str):
        barred |= named(treated)
        marks: Column = table[treated]
    else:
        count = len(covariates.missing_cells(next(iter(table.values()))))
        labelled = as_rows(np.empty((count, 1)), labels=treated)
        assert isinstance(labelled, Table) and labelled.labels is not None
        marks = Categories.of(labelled.labels)
    is_treated, is_control = covariates.treatment(marks, treated_value)
    chosen = named(columns) or table
    chosen = {name: chosen[name] for name in chosen if name not in barred | strata}
    chosen = covariates.without_identifiers(chosen) if columns is None else chosen
    needed = strata if missing == "indicator" else chosen | strata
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
    found, distances, tied, proven = _assign(gaussian, values, group, starts, k, limit, replace)
    del values
    if not proven:
        warn(
            "So many treated rows compete for the same controls that the total distance is not "
            "proven to be the least.",
            Remedy("set a {}", caliper=...),
            Remedy("split the rows with {}", exact=...),
        )

    at, slot = np.nonzero(found >= 0)
    treated_rows, control_rows = rows[group][at], rows[found[at, slot]]
    weights = np.bincount(control_rows, 1 / np.bincount(at)[at], len(complete)).astype(float)
    weights[treated_rows] = 1.0
    encoded = covariates.encode(chosen, rows)[0]  # Again, as keeping it would double the memory.
    order = np.lexsort((distances[at, slot], treated_rows))
    return Pairs(
        treated_rows[order],
        control_rows[order],
        distances[at, slot][order],
        weights,
        tuple(Balance.of(name, cells, group, weights[rows]) for name, cells in encoded.items()),
        tuple(chosen),
        unmatched=np.flatnonzero(is_treated & (weights == 0)),
        tied=np.sort(rows[group][tied]),
        incomplete=np.flatnonzero(~complete),
        optimal=proven,
    )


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
            f"Left out {counted(lost, 'row')} with a missing cell ({(treated & ~complete).sum():,} "
            "treated).",
            *[keep] * bool(refuse and (~complete & (treated | control)).any()),
        )
    return complete


def _pooled(
    encoded: dict[str, Numbers], names: list[str], treated: Mask
) -> tuple[Gaussian, Floats]:
    """The Gaussian within the two groups, and the named covariates, moved into one array."""
    if not names:
        raise DataError("No column is left to match on, or none that varies.")
    values = np.empty((len(treated), len(names)), order="F")
    precision = np.array([precision_of(encoded[name]) for name in names])
    for column, name in zip(values.T, names, strict=True):
        column[:] = encoded.pop(name)
    return fit(Table(values, names, precision=precision), groups=treated, ddof=1), values


def _assign(
    gaussian: Gaussian,
    values: Floats,
    treated: Mask,
    starts: Indices,
    k: int,
    caliper: float,
    replace: bool,
) -> tuple[Indices, Floats, Mask, bool]:
    """Each treated row's controls (or -1), distances and tie; and whether all is optimal."""
    from mahalo.tasks.pairs.assignment import Assignment

    if k > (controls := (~treated).sum()):
        raise DataError(f"k is {k:,}, but there are only {counted(controls, 'control')}.")
    parts, proven = [], True
    for start, stop in pairwise([0, *starts, len(values)]):
        middle = start + treated[start:stop].sum()
        pairs = Assignment(gaussian, values[start:middle], values[middle:stop], k, caliper)
        tied = np.zeros(middle - start, bool)
        if start < middle < stop:
            with quietly():
                tied = pairs.with_replacement() if replace else pairs.without_replacement()
        parts.append((np.where(pairs.chosen < 0, -1, pairs.chosen + middle), pairs.distances, tied))
        proven &= pairs.proven
    found, distances, tied = map(np.concatenate, zip(*parts, strict=True))
    return found, distances, tied, bool(proven)
