"""How a column has changed, in its own units. The test has decided that it has."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mahalo.model.findings import Finding
from mahalo.rows.arrays import Floats
from mahalo.rows.schema import Levels
from mahalo.tasks.difference.blame import Change
from mahalo.tasks.difference.samples import Samples
from mahalo.tasks.difference.scores import GIVEN_OTHERS, OF_TIES

Facts = tuple[str, dict[str, Any]]

# A second way of changing is mentioned from this t on.
_PLAIN = 3.5
# A change of a column's relation is described by so many of the columns that it is closest to.
_PARTNERS = 10
# Spreads within this ratio are not worth a sentence of their own.
_SAME_SPREAD = 1.25


def findings_of(change: Change, samples: Samples, grouped: bool) -> Iterator[Finding]:
    """Of two tables, figures are the first's "before" and the second's "after". Of more groups,
    they are the others' and the group's.
    """
    column, names, several = change.column, samples.names, len(samples.labels) > 2
    group = change.group if several else 1
    subject = {"group": samples.labels[group]} if several else {}
    if change.causes:
        yield Finding("follower", (names[column], *(names[j] for j in change.causes)), 0, subject)
        return
    others = [part for index, part in enumerate(samples.values) if index != group]
    tables = np.concatenate(others) if several else others[0], samples.values[group]
    before, after = (cells[~np.isnan(cells)] for cells in (table[:, column] for table in tables))
    t = dict(change.t)
    found: list[Facts] = []
    if (missing := t.pop("missing", 0)) >= min(_PLAIN, max(t.values(), default=0)) and missing:
        shares = 1 - len(before) / len(tables[0]), 1 - len(after) / len(tables[1])
        found.append(("missing", {"before": shares[0], "after": shares[1]}))
    alone = {kind: size for kind, size in t.items() if kind not in GIVEN_OTHERS}
    if t and len(before) and len(after) and not (found and max(t.values()) < _PLAIN):
        # A column that changes alone also changes given the others, and alone is easier to read.
        if max(alone.values(), default=0) < min(_PLAIN, max(t.values())):
            found += [] if found else [_relation(tables, column, t, samples)]
        elif column in samples.schema.levels:
            found += _shares(before, after, samples.schema.levels[column], grouped)
        else:
            means = None
            if samples.statistics and not several:
                means = [float(part.observed.mean[column]) for part in samples.statistics]
            found += _of_numbers(np.sort(before), np.sort(after), alone, means)
    for kind, figures in found:
        partner = (names[figures.pop("partner")],) if "partner" in figures else ()
        yield Finding(kind, (names[column], *partner), 0, figures | subject)


def _of_numbers(
    before: Floats, after: Floats, t: dict[str, float], means: list[float] | None
) -> list[Facts]:
    """The sorted cells' plainest change: a stuck value, a lost tail, or else level and spread."""
    strongest, stuck = max(t, key=t.__getitem__), _stuck(before, after)
    if after[0] == after[-1]:
        return [stuck]
    values = _values(before, after) if strongest in OF_TIES else None
    if values == stuck and stuck[1]["after"] > 2 * stuck[1]["before"]:
        return [stuck]
    if lost := _lost_tail(before, after):
        return [lost]
    moved, spreads = max(t.get("rank", 0), t.get("value", 0)), _spread(before, after)
    sizes = sorted(spreads[1][side] for side in ("before", "after"))
    # The logarithm of a spread's ratio has about this standard error, for ordinary tails.
    error = 1.5 * np.sqrt(1 / len(before) + 1 / len(after))
    rescaled = sizes[1] > sizes[0] * max(_SAME_SPREAD, np.exp(_PLAIN * error))
    found = [_level(before, after, means)] * (moved >= min(_PLAIN, 0.8 * max(t.values())))
    if rescaled or (not found and t.get("spread", 0) >= 0.8 * max(t.values())):
        found.append(spreads)
    return found or [values or _range(before, after, strongest.split()[0])]


def _level(before: Floats, after: Floats, means: list[float] | None) -> Facts:
    """By means, unless a few far cells decide those."""
    centres, measure = means or [float(before.mean()), float(after.mean())], "mean"
    deviation = float(before.std() or after.std())
    (low, old, high), new = _quantiles(before, 0.16, 0.5, 0.84), _quantiles(after, 0.5)[0]
    if old != new and (after.std() > 3 * np.ptp(_quantiles(after, 0.16, 0.84)) > 0):
        centres, measure = [old, new], "median"
    if measure == "median" or deviation > 3 * (high - low) > 0:
        deviation = (high - low) / 2 or deviation
    shift = (centres[1] - centres[0]) / deviation if deviation else np.inf
    return "level", {"measure": measure, "before": centres[0], "after": centres[1], "shift": shift}


def _spread(before: Floats, after: Floats) -> Facts:
    """The deviation of cells that are clipped at the 1st and 99th percentiles."""

    def deviation(cells: Floats) -> float:
        low, high = _quantiles(cells, 0.01, 0.99)
        return float(np.clip(cells, low, high).std())

    return "spread", {"before": deviation(before), "after": deviation(after)}


def _quantiles(ordered: Floats, *shares: float) -> list[float]:
    return [float(ordered[round(share * (len(ordered) - 1))]) for share in shares]


def _share_between(ordered: Floats, low: Floats | float, high: Floats | float) -> Floats:
    inside = np.searchsorted(ordered, high, "right") - np.searchsorted(ordered, low)
    return np.asarray(inside / len(ordered))


def _stuck(before: Floats, after: Floats) -> Facts:
    values = np.unique(after)
    old, new = (_share_between(cells, values, values) for cells in (before, after))
    at = (np.sqrt(new) - np.sqrt(old)).argmax()
    return "stuck", {"value": float(values[at]), "before": float(old[at]), "after": float(new[at])}


def _lost_tail(before: Floats, after: Floats) -> Facts | None:
    """If the second's cells are like the first's with one end cut off."""
    for side, edge in (("above", after[-1]), ("below", after[0])):
        rest = before[before <= edge] if side == "above" else before[before >= edge]
        lost, error = 1 - len(rest) / len(before), np.sqrt(1 / len(before) + 1 / len(after))
        if 2 * _PLAIN * error**2 < lost < 2 / 3:
            gap = np.abs(
                _share_between(rest, -np.inf, after) - _share_between(after, -np.inf, after)
            )
            left, whole = (abs(cells.mean() - after.mean()) for cells in (rest, before))
            if gap.max() < 2 * error / (1 - lost) ** 0.5 and left < whole / 2:
                return "lost tail", {"side": side, "value": float(edge), "before": lost}
    return None


def _values(before: Floats, after: Floats) -> Facts:
    """Where ties have changed: how many values differ among equally many cells."""
    count = min(len(before), len(after))
    shuffled = (np.random.default_rng(0).permutation(cells)[:count] for cells in (before, after))
    old, new = (len(np.unique(cells)) for cells in shuffled)
    gained, lost = _stuck(before, after)[1], _stuck(after, before)[1]
    by_one_value = count * (gained["after"] - gained["before"])
    coarser = new < 0.9 * old and (old - new > 2 * by_one_value or by_one_value < 3 * count / new)
    if coarser or new > 1.1 * old:
        return "distinct values", {"cells": count, "before": old, "after": new}
    if lost["after"] - lost["before"] > gained["after"] - gained["before"]:
        return "stuck", {"value": lost["value"], "before": lost["after"], "after": lost["before"]}
    return "stuck", gained


def _range(before: Floats, after: Floats, part: str) -> Facts:
    """The "low", "middle" or "high" range whose share differs most."""
    both = np.sort(np.concatenate([before, after]))
    if part == "middle":
        edges = np.array(_quantiles(both, *np.linspace(0.1, 0.9, 17)))
        lows, highs = edges[:-3], edges[3:]
    elif part == "low":
        lows, highs = np.full(4, -np.inf), np.array(_quantiles(both, 0.01, 0.025, 0.05, 0.12))
    else:
        lows, highs = np.array(_quantiles(both, 0.99, 0.975, 0.95, 0.88)), np.full(4, np.inf)
    old, new = (_share_between(cells, lows, highs) for cells in (before, after))
    at = np.abs(np.sqrt(new) - np.sqrt(old)).argmax()
    figures = {"low": lows[at], "high": highs[at], "before": old[at], "after": new[at]}
    return "range", {name: float(figure) for name, figure in figures.items()}


def _shares(before: Floats, after: Floats, levels: Levels, grouped: bool) -> list[Facts]:
    old, new = (
        np.bincount(x.astype(np.intp), minlength=len(levels)) / len(x) for x in (before, after)
    )
    fresh, found = np.flatnonzero((old == 0) & (new > 0)), []
    # By chance, a sample has about as many new levels as the other has levels that occur once.
    expected = (np.count_nonzero(np.rint(old * len(before)) == 1) + 1) / len(before)
    if new[fresh].sum() > 2 * expected and not grouped:
        chosen = [levels[code] for code in fresh[np.argsort(-new[fresh], kind="stable")]]
        found.append(("new level", {"levels": chosen, "after": float(new[fresh].sum())}))
    steps = np.abs(np.sqrt(new) - np.sqrt(old))
    if not found or steps.argmax() not in fresh:
        chosen = [c for c in np.argsort(-steps, kind="stable")[:3] if steps[c] >= steps.max() / 2]
        shares = {"before": old[chosen].tolist(), "after": new[chosen].tolist()}
        found.append(("shares", {"levels": [levels[code] for code in chosen], **shares}))
    return found


def _relation(
    tables: tuple[Floats, Floats], column: int, t: dict[str, float], samples: Samples
) -> Facts:
    """By a regression on its closest columns of numbers, with a step between the tables."""
    numbers = samples.schema.numbers(tables[0].shape[1])
    if column not in numbers or len(numbers) < 2:
        return "relation", {}
    both = np.concatenate(tables)
    second = np.repeat([False, True], [len(table) for table in tables])[~np.isnan(both[:, column])]
    both, own = both[~np.isnan(both[:, column])][:, numbers], int(numbers.searchsorted(column))
    known = ~np.isnan(both)
    both = np.where(known, both - np.nansum(both, axis=0) / np.maximum(known.sum(axis=0), 1), 0)
    old, new = (_correlations(both[rows], own) for rows in (~second, second))
    partners = np.argsort(-np.maximum(np.abs(old), np.abs(new)), kind="stable")
    partners = partners[partners != own][:_PARTNERS]
    design = np.column_stack([np.ones(len(both)), second, both[:, partners]])
    design[:, 2:] /= np.abs(design[:, 2:]).max(axis=0) + 1e-300
    slopes = np.linalg.lstsq(design, both[:, own])[0]
    if max(t, key=t.__getitem__).endswith("residual"):
        return "offset", {"offset": float(slopes[1])}
    residuals = both[:, own] - design @ slopes
    partner = partners[np.abs(np.arctanh(0.999 * new) - np.arctanh(0.999 * old))[partners].argmax()]
    return "relation", {
        "partner": int(numbers[partner]),
        "before": float(old[partner]),
        "after": float(new[partner]),
        "scatter_before": float(residuals[~second].std()),
        "scatter_after": float(residuals[second].std()),
    }


def _correlations(rows: Floats, column: int) -> Floats:
    rows = rows - rows.mean(axis=0)
    rows /= np.sqrt(np.square(rows).sum(axis=0)) + 1e-300
    return np.asarray(rows[:, column] @ rows)
