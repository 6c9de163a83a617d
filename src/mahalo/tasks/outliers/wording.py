"""The sentence that tells a paper's readers how rows were judged."""

from collections.abc import Iterable

from mahalo.display import counted
from mahalo.rows.labels import Label
from mahalo.tasks.outliers.base import OutlierTest


def methods_sentence(
    by_label: dict[Label, OutlierTest], fitted: bool, alpha: float, fdr: bool
) -> str:
    """The model, the rows, the law and the level."""
    tests = sorted(by_label.values(), key=lambda test: -test.rows)
    columns = counted(max(test.gaussian.rank for test in tests), "variable")
    within = "" if None in by_label else f" within each of {counted(len(tests), 'group')}"
    start = (
        f"Mahalanobis distances on {columns} were computed from "
        f"{_either(test.description for test in tests)} of "
        f"{counted(sum(test.rows for test in tests), 'row')}{within}"
    )
    if left_out := max(len(test.used) - test.gaussian.rank for test in tests):
        start += f", without {counted(left_out, 'constant or dependent variable')}"
    if categories := max(len(test.categories) for test in tests):
        start += f", after removing the effects of {counted(categories, 'categorical variable')}"
    if any(test.set_aside for test in tests):
        start += "; rows with recognised errors took no part in the fit"
    if not (law := _either(test.calibration(fitted) for test in tests)):
        return f"{start}; these were too few for p-values, so rows were ranked and not tested."
    level = f"a false discovery rate of {alpha:g} (Benjamini-Hochberg)" if fdr else f"p ≤ {alpha:g}"
    return f"{start}; p-values came from {law}, and rows were flagged at {level}."


def _either(phrases: Iterable[str | None]) -> str:
    return " or, in other groups, ".join(dict.fromkeys(filter(None, phrases)))
