"""The law of held-out scores, and the loop over folds that gives those."""

import numpy as np
import pytest

from mahalo.fitting.cross_fitting import cross_fit
from mahalo.model.laws import CHI_SQUARED, EmpiricalLaw

DRAWS = {
    "gaussian": lambda rng, n: rng.chisquare(5, n),
    "heavy": lambda rng, n: 5 * rng.f(5, 3, n),
    "light": lambda rng, n: (rng.uniform(-2, 2, (n, 5)) ** 2).sum(axis=1),
    "tied": lambda rng, n: rng.chisquare(5, n).round(),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_level_holds_on_average_over_fits(draw):
    levels, rates = np.array([0.002, 0.01, 0.2]), []
    for rng in map(np.random.default_rng, range(100)):
        p_values = EmpiricalLaw.of(draw(rng, 500), 5).p_value(draw(rng, 2000), 5)
        rates.append((p_values[:, None] < levels).mean(axis=0))
    ratios = np.mean(rates, axis=0) / levels
    assert (ratios < 1.35).all() and ratios[2] > 0.7
    # No guide is lighter than a Gaussian, so beyond the ranks a light tail errs on the safe side.
    assert ratios[1] > 0.7 or draw is DRAWS["light"]


@pytest.mark.parametrize("edge", [None, 0.05])
def test_p_values_fall_for_ever_and_the_radius_undoes_them(edge):
    law = EmpiricalLaw.of(DRAWS["heavy"](np.random.default_rng(0), 300), 5, edge=edge)
    logs = law.log_p_value(np.geomspace(1e-3, 1e200, 2000), 5)
    assert np.isfinite(logs).all() and (np.diff(logs) <= 0).all() and logs[-1] < logs[-2]
    masses = np.array([0.5, 0.9, 0.999, 1 - 1e-6])
    np.testing.assert_allclose(law.p_value(law.radius(masses, 5) ** 2, 5), 1 - masses, rtol=1e-5)


def test_errors_beyond_the_edge_do_not_shape_the_tail():
    squared = np.random.default_rng(0).chisquare(5, 5000)
    squared[:50] = 1e4
    law = EmpiricalLaw.of(squared, 5, guide=CHI_SQUARED, edge=0.1)
    far = np.array([20.0, 60.0])
    np.testing.assert_allclose(law.p_value(far, 5), CHI_SQUARED.p_value(far, 5), rtol=0.25)


def test_each_row_is_measured_without_its_fold():
    values, folds = np.arange(7.0), np.array([2, 0, 0, 5, 2, 5, 0])
    found = cross_fit(lambda _, held_out: values[held_out] - values[~held_out].mean(), folds)
    expected = [v - values[folds != fold].mean() for v, fold in zip(values, folds, strict=True)]
    np.testing.assert_allclose(found, expected)
