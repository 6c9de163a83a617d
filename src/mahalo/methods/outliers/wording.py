"""The sentence that tells a paper's readers how rows were judged."""

from mahalo.display import counted
from mahalo.methods.outliers.gaussian_test import GaussianTest
from mahalo.model.laws import HeldOut
from mahalo.rows.labels import Label


def methods_sentence(
    by_label: dict[Label, GaussianTest], fitted: bool, alpha: float, fdr: bool
) -> str:
    """The estimator, the rows, the law and the level."""
    tests = list(by_label.values())
    descriptions = dict.fromkeys(t.description for t in sorted(tests, key=lambda t: -t.rows))
    estimator = " or, where that was not possible, ".join(descriptions)
    columns = counted(max(len(test.used) for test in tests), "variable")
    within = "" if None in by_label else f" within each of {counted(len(tests), 'group')}"
    divisor = f" (divisor n - {tests[0].ddof:g})" if tests[0].ddof else ""
    start = (
        f"Mahalanobis distances on {columns} were computed from {estimator}{divisor} of "
        f"{counted(sum(test.rows for test in tests), 'row')}{within}"
    )
    if not any(test.tests(fitted) for test in tests):
        return f"{start}; these were too few for p-values, so rows were ranked and not tested."
    law = "the F distribution for new rows"
    if isinstance(tests[0].law, HeldOut):
        law = "the distribution of held-out distances"
    elif fitted:
        law = "the Beta distribution for rows in the fit and the F distribution for the rest"
    level = f"a false discovery rate of {alpha:g} (Benjamini-Hochberg)" if fdr else f"p ≤ {alpha:g}"
    return f"{start}; p-values came from {law}, and rows were flagged at {level}."
