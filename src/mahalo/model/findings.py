"""Facts that a task found about some rows or columns, and the one place that words them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mahalo.display import counted, percent, printable
from mahalo.model.traits import Trait
from mahalo.rows.arrays import Indices

# What a factor may be. The factor itself is estimated, and these only suggest a cause.
_FAMILIAR_FACTORS = {
    1 / 0.45359237: ("pounds", "kilograms"),
    2.54: ("centimetres", "inches"),
    1 / 0.3048: ("feet", "metres"),
    1.609344: ("kilometres", "miles"),
    12.0: ("months", "years"),
    60.0: ("minutes", "hours"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """Something that some rows or columns have in common. It prints as a sentence.

    Attributes
    ----------
    kind : str
        Such as "factor", "exchange", "code" or "population". The reference lists them.
    columns : tuple
        The names, or else the positions, of the columns that it concerns.
    count : int
        How many rows it concerns.
    figures : dict
        The numbers that describe this kind, such as its "factor".
    rows : array of row numbers
        Empty where they are not kept, as for a file that is streamed.
    traits : tuple
        For a group, the columns that set it apart. Each has a `column`, and its median `inside`
        and `outside` the group or, for a category, the shares of a `level`.
    """

    kind: str
    columns: tuple[str | int, ...] = ()
    count: int = 0
    figures: Mapping[str, Any] = field(default_factory=dict)
    rows: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    traits: tuple[Trait, ...] = ()

    def __repr__(self) -> str:
        group = f"In group {self.figures['group']}: " if "group" in self.figures else ""
        return printable(group + _WORDS[self.kind](self))

    def _of_group(self, label: object) -> "Finding":
        """The same finding, about the rows with a label. None stands for all rows."""
        return self if label is None else replace(self, figures={**self.figures, "group": label})

    def _json(self) -> dict[str, object]:
        facts = {"kind": self.kind, "columns": list(self.columns), "count": self.count}
        traits = {"traits": [trait._asdict() for trait in self.traits]} if self.traits else {}
        return {**facts, **self.figures, **traits, "sentence": str(self)}


def named(column: str | int) -> str:
    return f"`{column}`" if isinstance(column, str) else f"column {column}"


def joined(parts: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def rounded(value: float, beside: float = 0.0) -> str:
    """To three digits, or as many as tell it from a value `beside` it."""
    if not math.isfinite(value) or not value:
        return f"{value:g}"
    extra = math.log10(abs(value / (value - beside))) if value != beside else 0
    digits = int(np.clip(extra + 2, 3, 12))
    return f"{float(f'{value:.{digits}g}'):,.12g}"


def worded_traits(traits: Sequence[Trait]) -> str:
    """Such as "`student` is always yes (others 12%); `income` about 20,000 (others 41,000)"."""

    def words(trait: Trait) -> str:
        column, inside, outside = named(trait.column), trait.inside, trait.outside
        if trait.level is None:
            return f"{column} about {rounded(inside, outside)} (others {rounded(outside, inside)})"
        share = "always" if inside > 1 - 1e-9 else percent(inside)
        return f"{column} {share} {trait.level} (others {percent(outside)})"

    return "; ".join(map(words, traits))


def _values(finding: Finding) -> str:
    """Such as "45 values of `weight` are"."""
    columns, verb = joined(list(map(named, finding.columns))), "is" if finding.count == 1 else "are"
    return f"{counted(finding.count, 'value')} of {columns} {verb}"


def familiar_factor(factor: float) -> float:
    """The nearest power of ten or ratio of two units, or a change of sign."""
    if factor < 0:
        return -1.0
    known = [*_FAMILIAR_FACTORS, *(1 / each for each in _FAMILIAR_FACTORS)]
    known.append(10.0 ** round(math.log10(factor)))
    return min(known, key=lambda each: abs(math.log(factor / each)))


def _factor(finding: Finding) -> str:
    factor, guess = finding.figures["factor"], finding.figures["guess"]
    if factor < 0:
        return f"{_values(finding)} of the wrong sign{_shared(finding)}."
    large, size = factor > 1, max(factor, 1 / factor)
    amount = rounded(float(f"{size:.{2 if size > 1.5 else 4}g}"), 1)
    words = f"{_values(finding)} about {amount} times too {'large' if large else 'small'}"
    if guess and guess != 1:
        ratio = max(guess, 1 / guess)
        units = [each for size, each in _FAMILIAR_FACTORS.items() if math.isclose(size, ratio)]
        cause = (
            " for ".join(units[0][:: 1 if large else -1]) if units else "a slipped decimal point"
        )
        words += f" ({cause}?)"
    return f"{words}{_shared(finding)}."


def _displaced(finding: Finding) -> str:
    centre, expected = finding.figures["centre"], finding.figures["expected"]
    return (
        f"{_values(finding)} near {rounded(centre, expected)}, where about "
        f"{rounded(expected, centre)} would be expected{_shared(finding)}."
    )


def _shared(finding: Finding) -> str:
    return f"; in these rows, {worded_traits(finding.traits)}" if finding.traits else ""


def _rows(finding: Finding, singular: str, plural: str) -> str:
    return f"{counted(finding.count, 'row')} {singular if finding.count == 1 else plural}"


def _wild_cells(finding: Finding) -> str:
    names = list(map(named, finding.columns))
    names = names if len(names) < 5 else [*names[:3], f"{len(names) - 3:,} more columns"]
    where = f", in {joined(names)}" if names else ""
    return f"{_rows(finding, 'has', 'have')} a wild cell{where}{_shared(finding)}."


def _broken_relation(finding: Finding) -> str:
    (lead, *others), figures, formula = map(named, finding.columns), finding.figures, ""
    for factor, column in zip(
        [*figures["factors"], figures["constant"]], [*others, ""], strict=True
    ):
        size = f"{abs(factor):.4g}"
        term = column if column and size == "1" else f"{size} × {column}" if column else size
        formula += f" {'+' if factor > 0 else '-'} {term}" * bool(factor)
    return (
        f"{_rows(finding, 'breaks', 'break')} the rule {lead} ={formula.removeprefix(' +')}, "
        "which the others keep."
    )


def _group(noun: str, verdict: str) -> Callable[[Finding], str]:
    def words(finding: Finding) -> str:
        size = f"{counted(finding.count, 'row')} ({percent(finding.figures['share'])})"
        marks = worded_traits(finding.traits)
        return f"{noun} of {size} {verdict}{': ' * bool(marks)}{marks}."

    return words


def _cluster(finding: Finding) -> str:
    label, share = finding.figures["label"], finding.figures["share"]
    apart = worded_traits(finding.traits) or "no one column sets it apart"
    return f"Cluster {label} has {counted(finding.count, 'row')} ({percent(share)}): {apart}."


def _change(words: Callable[..., str]) -> Callable[[Finding], str]:
    """A sentence on a column, of which `words` gets the figures and any other columns."""

    def sentence(finding: Finding) -> str:
        figures, (column, *others) = dict(finding.figures), map(named, finding.columns)
        where = f" in {str(figures.pop('group'))!r}" if "group" in figures else ""
        text = f"{column}{where}: {words(*others, **figures)}."
        return text.replace("(was ", "(others ") if where else text

    return sentence


def _was(after: float, before: float) -> str:
    return f"{rounded(after, before)} (was {rounded(before, after)})"


def _of_rows(after: float, before: float | None, noun: str = "rows") -> str:
    digits = before is not None and before != after and percent(before) == percent(after)
    shown = (lambda share: f"{share:.1%}") if digits else percent
    return f"{shown(after)} of the {noun}" + ("" if before is None else f" (was {shown(before)})")


def _level(measure: str, before: float, after: float, shift: float) -> str:
    size = f", {float(f'{abs(shift):.2g}'):,.12g} deviations {'up' if shift > 0 else 'down'}"
    return f"its {measure} is {_was(after, before)}{size * math.isfinite(shift)}"


def _range(low: float, high: float, before: float, after: float) -> str:
    if math.isfinite(high - low):
        place = f"from {rounded(low, high)} to {rounded(high, low)}"
    else:
        place = f"at {_value(low)} or more" if math.isfinite(low) else f"at {_value(high)} or less"
    return f"{_of_rows(after, before, 'cells')} lie {place}"


def _new_level(levels: Sequence[object], after: float) -> str:
    shown = [repr(level) for level in levels[:3]] + [f"{len(levels) - 3} more"] * (len(levels) > 3)
    which = "a new level" if len(levels) == 1 else "new levels"
    return f"{percent(after)} of the cells have {which}{', ' * bool(shown)}{joined(shown)}"


def _shares(levels: Sequence[object], before: Sequence[float], after: Sequence[float]) -> str:
    parts = zip(levels, after, before, strict=True)
    return "; ".join(f"{level!r} is {_of_rows(new, old, 'cells')}" for level, new, old in parts)


def _relation(partner: str = "", **figures: float) -> str:
    if not partner:
        return "its relation to the other columns has changed"
    return (
        f"its correlation with {partner} is {figures['after']:.2f} (was {figures['before']:.2f}), "
        "and it strays from what the others predict by "
        f"{_was(figures['scatter_after'], figures['scatter_before'])}"
    )


def _value(value: object) -> str:
    return f"{value:,.10g}" if isinstance(value, float) else repr(value)


def _copies(finding: Finding) -> str:
    shares = joined(list(map(percent, finding.figures["shares"])))
    return f"The shares of the rows that repeat another differ: {shares}."


def _wild(verdict: str) -> Callable[[Finding], str]:
    def words(finding: Finding) -> str:
        values = finding.figures["values"]
        shown = joined([_value(float(v)) for v in values[:3]] + ["more"] * (len(values) > 3))
        return f"{_values(finding)} wild ({shown}), and {verdict}."

    return words


_CHANGES: dict[str, Callable[..., str]] = {
    "level": _level,
    "spread": lambda before, after: f"its deviation is {_was(after, before)}",
    "missing": lambda before, after: f"it is missing in {_of_rows(after, before)}",
    "stuck": lambda value, before, after: (
        f"it is {'stuck at ' * (after > 0.9)}{_value(value)} in {_of_rows(after, before, 'cells')}"
    ),
    "lost tail": lambda side, value, before: (
        f"nothing is left {side} {_value(value)} (was {percent(before)} of the cells)"
    ),
    "range": _range,
    "distinct values": lambda cells, before, after: (
        f"{cells:,} cells hold {after:,} different values (was {before:,})"
    ),
    "new level": _new_level,
    "shares": _shares,
    "offset": lambda offset: (
        f"it is {rounded(abs(offset))} {'higher' if offset > 0 else 'lower'} than before, for the "
        "same values of the other columns"
    ),
    "relation": _relation,
    "follower": lambda *causes: f"it only follows {joined(causes)}",
    "lost column": lambda: "the second table lacks it",
    "new column": lambda: "only the second table has it",
    "type": lambda before: f"it held {before}, and no longer does",
}


def why_wrong(
    reason: str,
    column: str | int,
    value: float,
    suggestion: float,
    partner: str | int | None,
    cause: Finding | None,
) -> str:
    """A few words on one cell. `cause` is the error that it shares with other rows, if any."""
    if cause is not None:
        reason = {"factor": "slipped", "exchange": "exchanged", "code": "coded"}.get(cause.kind, "")
        partner = next((other for other in cause.columns if other != column), None)
    if reason == "slipped" and suggestion:
        factor = cause.figures["guess"] or cause.figures["factor"] if cause else value / suggestion
        size = float(f"{max(abs(factor), 1 / abs(factor)):.{3 if cause else 1}g}")
        amount = f"{size:,g} times too {'large' if abs(factor) > 1 else 'small'}"
        return ", ".join([amount] * (size != 1) + ["wrong sign"] * (factor < 0))
    if reason == "exchanged" and partner is not None:
        return f"exchanged with {named(partner)}"
    return {
        "coded": "a code for missing?",
        "misspelt": "spelling",
        "new_level": "a new level",
        "out_of_range": "outside the usual range",
        "rule": "its row breaks a rule",
    }.get(reason, "does not fit its row")


_WORDS: dict[str, Callable[[Finding], str]] = {
    "cluster": _cluster,
    **{kind: _change(words) for kind, words in _CHANGES.items()},
    "copies": _copies,
    "wild covariate": _wild("taken as missing"),
    "wild outcome": _wild("part of the effect: correct any that are errors"),
    "spelling": lambda finding: (
        f"{_values(finding)} {finding.figures['level']!r}, where the usual spelling is "
        f"{finding.figures['intended']!r}."
    ),
    "unseen level": lambda finding: (
        f"{_values(finding)} {finding.figures['level']!r}, which no fitted row had."
    ),
    "duplicates": lambda finding: (
        f"{_rows(finding, 'repeats', 'repeat')} an earlier row in every column that was checked."
    ),
    "factor": _factor,
    "exchange": lambda finding: (
        f"{_rows(finding, 'has', 'have')} {joined(list(map(named, finding.columns)))} exchanged"
        f"{_shared(finding)}."
    ),
    "code": lambda finding: (
        f"{_values(finding)} exactly {finding.figures['value']:.12g} (a code for a missing value, "
        f"or a stuck reading?){_shared(finding)}."
    ),
    "displaced": _displaced,
    "random rows": lambda finding: (
        f"{_rows(finding, 'has', 'have')} ordinary cells that do not go together (answered at "
        f"random, or badly joined?){_shared(finding)}."
    ),
    "wild cells": _wild_cells,
    "broken relation": _broken_relation,
    "broken curve": lambda finding: (
        f"{_rows(finding, 'is', 'are')} off the curve that ties "
        f"{' to '.join(map(named, finding.columns))} in the others."
    ),
    "population": _group("A population", "lies apart, and is judged by itself"),
    "far group": _group("A group", "lies far from the rest"),
}
