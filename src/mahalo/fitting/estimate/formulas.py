"""EM beside columns that are a formula of others, exactly or to their last few digits.

EM closes in on such a relation ever more slowly, and loses its digits as it does. So no direction
may get thinner than a floor. Each formula is then taken from the rows that hold all its terms.
"""

from collections.abc import Callable

import numpy as np

from mahalo.covariance import Full
from mahalo.linalg.triangles import cholesky
from mahalo.moments.groups import Groups, pooled
from mahalo.moments.sums import PairSums, Sums
from mahalo.rows.arrays import Floats, Indices, Mask
from mahalo.rows.labels import Label

# The least eigenvalue of the correlations. Their inverse then keeps ten digits.
_THINNEST = 1e-6


def thickened(matrix: Floats, varying: Mask) -> Floats:
    """A covariance of standardised columns, with its thinnest directions raised to the floor."""
    cells = np.ix_(varying, varying)
    if cholesky(matrix[cells] - _THINNEST * np.eye(varying.sum())) is not None:
        return matrix
    values, vectors = np.linalg.eigh(matrix[cells])
    raised = matrix.copy()
    raised[cells] += vectors * np.maximum(_THINNEST - values, 0) @ vectors.T
    return raised


def with_formulas(
    members: dict[Label, Sums],
    scale: Floats,
    varying: Mask,
    of_columns: Callable[[Indices], Groups],
) -> list[Sums]:
    """Each group's sums, with the columns that lie under the floor regressed anew.

    `of_columns` takes a pass over some columns of the rows.
    """
    second = pooled(members.values())[0].second
    kept = Full(second, scale * np.sqrt(2 * _THINNEST)).kept
    lost = np.setdiff1d(np.flatnonzero(varying), kept)
    for column, slopes, rest in zip(lost, *_regression(second, lost, kept), strict=True):
        # A term that is smaller than what is left unexplained cannot be told from none.
        terms = kept[np.abs(slopes) * scale[kept] > np.sqrt(rest)]
        groups = of_columns(np.append(terms, column)).members
        seen = {label: groups[label].complete for label in members if label in groups}
        within, means = pooled(seen.values())
        if not len(terms) or within.rows - means < 2 * len(terms):
            continue
        (slopes,), (rest,) = _regression(within.second, np.array([-1]), np.arange(len(terms)))
        members = {
            label: _with_formula(sums, seen.get(label), column, terms, slopes, rest)
            for label, sums in members.items()
        }
    return list(members.values())


def _regression(second: Floats, targets: Indices, terms: Indices) -> tuple[Floats, Floats]:
    """Each target's slopes on the terms, and the variance that those leave."""
    links = second[np.ix_(targets, terms)]
    slopes = Full(second[np.ix_(terms, terms)], np.zeros(len(terms))).solve(links)
    return slopes, np.maximum(second[targets, targets] - np.vecdot(slopes, links), 0.0)


def _with_formula(
    sums: Sums, seen: Sums | None, column: int, terms: Indices, slopes: Floats, rest: float
) -> Sums:
    second, anchor, offset = sums.second.copy(), sums.anchor.copy(), sums.offset.copy()
    second[column] = second[:, column] = slopes @ second[terms]
    second[column, column] = slopes @ second[terms, column] + rest
    if seen and seen.count:
        steps = anchor[terms] - seen.anchor[:-1] + offset[terms] - seen.offset[:-1]
        anchor[column], offset[column] = seen.anchor[-1], seen.offset[-1] + slopes @ steps
    return PairSums(sums.count, anchor, offset, second)
