"""Mend the odds that Gaussians get wrong: too sure, or blind to a threshold or a telling value.

Each column is cut into bins, and the classes' counts in a row's bin give rival odds. Those and the
components' own are weighed by a logistic regression on held-out rows (stacking; Wolpert, 1992).
"""

from collections.abc import Iterator

import numpy as np

from mahalo.model.corrections import Correction, Steps
from mahalo.rows.arrays import Floats, Indices
from mahalo.sketch import Sketch
from mahalo.tasks.classify.tuning import weights_for

# Coarse bins follow a bend, and fine ones a threshold or a value that recurs within a class.
_BINS = (8, 128)
# A bin's shares of the classes are drawn toward those of all rows, by a prior worth so many rows.
_PRIOR_ROWS = 4
# The nats that a term must save. By chance, about one candidate in a thousand does.
_PRICE = 5
# Bounds on time, which real tables seldom reach.
_MOST_TERMS, _MOST_STEPS = 8, 8
# The steps of more columns × classes × rows would take longer than the rest of the fit.
_MOST_CELLS = 1 << 19
# No factor is quite 0, which would make NaN of a class that is impossible.
_LEAST_FACTOR = 1e-3
# An edge lies not quite midway, where a new value on the same grid could fall to either side.
_EDGE = 0.4999
# Newton's step is tried at these lengths, unless it promises under so many nats.
_LENGTHS, _SETTLED = (1, 0.5, 0.2, 0.05), 0.05


def corrected(
    log_odds: Floats, rows: Sketch, classes: Indices, shares: Floats
) -> Correction | None:
    """From the held-out `log_odds` of these rows, with a row for each class. None if none pays."""
    if len(log_odds) < len(shares):  # Some classes were not tested.
        return None
    prior = np.log(shares + 1e-12)[:, None]
    regression = _Regression(prior, classes, weights_for(shares, classes, rows.weights))
    features, factors = (log_odds - prior)[None], np.asarray([1.0])
    if (plain := regression.loss(features, factors)[0]) < _PRICE:
        return None
    factors, loss, posterior = regression.fit(features, factors)
    wanted = rows.values.size * len(shares) <= _MOST_CELLS
    rivals = list(_rivals(rows, classes, len(shares))) if wanted else []
    candidates, chosen = np.array([feature for _, feature in rivals]), list[int]()
    while rivals and len(chosen) < _MOST_TERMS:
        gains = regression.gains(features, candidates, posterior)
        gains[chosen] = 0
        if gains[best := int(gains.round(6).argmax())] < _PRICE / 2:
            break
        wider = np.concatenate([features, candidates[[best]]])
        if (fit := regression.fit(wider, np.append(factors, 0)))[1] > loss - _PRICE:
            break
        features, (factors, loss, posterior) = wider, fit
        chosen.append(best)
    if not chosen and loss > plain - _PRICE / 2:
        return None
    pairs = zip((rivals[index][0] for index in chosen), factors[1:], strict=True)
    return Correction(
        float(factors[0]), tuple(Steps(s.column, s.edges, f * s.terms) for s, f in pairs)
    )


def _rivals(rows: Sketch, classes: Indices, count: int) -> Iterator[tuple[Steps, Floats]]:
    """Each way to bin a column, with the terms that the rows get without their own count."""
    prior = _PRIOR_ROWS * np.bincount(classes, rows.weights)[:, None] / rows.weights.sum()
    own = classes, np.arange(len(classes))
    for column in rows.order.tolist():
        cells = rows.values[:, column]
        weights = rows.weights * (known := cells == cells)
        for edges in _edges(cells[known], rows.schema.levels.get(column)):
            bins, size = edges.searchsorted(cells), len(edges) + 1
            counts = np.bincount(classes * size + bins, weights, count * size).reshape(count, size)
            terms = np.log1p(counts / prior)
            held_out = terms.take(bins, axis=1)
            others = np.maximum(counts[classes, bins] - weights, 0)
            held_out[own] = np.log1p(others / prior[classes, 0])
            yield Steps(column, edges, terms), held_out * known


def _edges(cells: Floats, levels: tuple[object, ...] | None) -> Iterator[Floats]:
    """Between levels; or on both sides of some quantiles, so that a common value has a bin."""
    if levels:
        yield np.arange(len(levels)) + 0.5
        return
    cells, fewest = np.sort(cells), 1
    for count in _BINS if len(cells) else ():
        values = cells[np.arange(1, count) * len(cells) // count]
        cuts = np.union1d(cells.searchsorted(values), cells.searchsorted(values, "right"))
        if len(cuts := cuts[(cuts > 0) & (cuts < len(cells))]) >= fewest:
            yield cells[cuts - 1] + (cells[cuts] - cells[cuts - 1]) * _EDGE
            fewest = len(cuts) + 1


class _Regression:
    """Log odds of the `prior` plus Σ factor × feature. Features are (features, classes, rows).

    No factor is negative: a row's own absence from its bin would then give its class away. Each
    has a normal prior of variance 1, about 1 for the first and 0 for the others.
    """

    def __init__(self, prior: Floats, classes: Indices, weights: Floats) -> None:
        self._prior, self._weights = prior, weights
        self._own = classes * len(classes) + np.arange(len(classes))

    def loss(self, features: Floats, factors: Floats) -> tuple[float, Floats]:
        """And the posteriors."""
        scores = np.einsum("f,fkn->kn", factors, features) + self._prior
        scores -= scores.max(axis=0)
        totals = (odds := np.exp(scores)).sum(axis=0)
        return float(self._weights @ (np.log(totals) - scores.take(self._own))), odds / totals

    def fit(self, features: Floats, factors: Floats) -> tuple[Floats, float, Floats]:
        """By Newton's steps, each shortened until it helps. Also the loss, and the posteriors."""
        (loss, posterior), unit = self.loss(features, factors), np.eye(len(factors))
        for _ in range(_MOST_STEPS):
            slopes, roots = self._derivatives(features, posterior)
            slopes -= factors - unit[0]
            step = np.linalg.solve(roots @ roots.T + unit, slopes)
            for length in _LENGTHS if step @ slopes / 2 > _SETTLED else ():
                moved = np.maximum(factors + length * step, _LEAST_FACTOR)
                if (tried := self.loss(features, moved))[0] < loss:
                    factors, (loss, posterior) = moved, tried
                    break
            else:
                break
        return factors, loss, posterior

    def gains(self, features: Floats, candidates: Floats, posterior: Floats) -> Floats:
        """What each candidate would save beside the features, by the score test."""
        known = self._derivatives(features, posterior)[1]
        slopes, roots = self._derivatives(candidates, posterior)
        links = known @ roots.T
        shared = links * np.linalg.solve(known @ known.T + np.eye(len(known)), links)
        curvatures = np.einsum("fi,fi->f", roots, roots) - shared.sum(axis=0) + 1
        return np.asarray(np.maximum(slopes, 0) ** 2 / curvatures / 2)

    def _derivatives(self, features: Floats, posterior: Floats) -> tuple[Floats, Floats]:
        """The log-likelihood's slopes, and rows whose products are its curvatures."""
        centred = features - np.einsum("fkn,kn->fn", features, posterior)[:, None]
        slopes = centred.reshape(len(features), -1).take(self._own, axis=1) @ self._weights
        centred *= np.sqrt(posterior * self._weights)
        return slopes, centred.reshape(len(features), -1)
