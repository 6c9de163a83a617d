"""Mixtures of numbers and categories, against densities worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mahalo
from mahalo.model.components import Components
from mahalo.model.encoding import Encoding
from mahalo.model.indicators import Indicators
from mahalo.model.laws import CHI_SQUARED
from mahalo.rows.schema import Schema

LEVELS = Indicators(np.array([0, 0]), np.array([0, 1]), np.array([0.5, 0.5]))
CHANCES = np.array([[0.9, 0.1], [0.2, 0.8]])
SHARES = np.array([0.3, 0.7])
ROWS = pd.DataFrame({"x": [0.5, 1.0, 2.0, -1.0, np.nan], "kind": ["a", "b", "new", None, "b"]})
LEVEL_CHANCES = np.array([[0.9, 0.2], [0.1, 0.8], [1, 1], [1, 1], [0.1, 0.8]])


def mixture(means, columns, joint, level_logs):
    encoding = Encoding(columns, len(columns), Schema({0: ("a", "b")}), LEVELS, joint, level_logs)
    gaussians = tuple(mahalo.Gaussian(mean, 1, columns=encoding.names) for mean in means)
    parts = Components(gaussians, SHARES, (CHI_SQUARED,) * 2)
    return mahalo.Mixture._restore(np.arange(2), np.arange(2), parts, {}, None, encoding)


def latent_classes():
    joint = SHARES * np.nan_to_num(stats.norm([0, 2]).pdf(ROWS[["x"]]), nan=1) * LEVEL_CHANCES
    return mixture([[0], [2]], ("kind", "x"), False, np.log(CHANCES)), joint


def categories_alone():
    return mixture(CHANCES, ("kind",), True, np.log(CHANCES)), SHARES * LEVEL_CHANCES


def indicators():
    means = np.column_stack([[0, 2], CHANCES])
    cells = np.column_stack([ROWS.x, [[1, 0], [0, 1], [np.nan] * 2, [np.nan] * 2, [0, 1]]])
    joint = SHARES * np.nanprod(stats.norm(means).pdf(cells[:, None]), axis=2)
    return mixture(means, ("kind", "x"), True, None), joint


@pytest.mark.parametrize("case", [latent_classes, categories_alone, indicators])
def test_answers_follow_the_density_also_after_saving(case, tmp_path):
    made, joint = case()
    mahalo.save(made, tmp_path / "model.npz")
    for model in (made, mahalo.load(tmp_path / "model.npz")):
        assert model.levels == {"kind": ("a", "b")}
        np.testing.assert_allclose(model.logpdf(ROWS), np.log(joint.sum(axis=1)), atol=1e-12)
        np.testing.assert_allclose(model.posterior(ROWS), joint / joint.sum(axis=1, keepdims=True))
        np.testing.assert_allclose(np.exp(model.log_posterior(ROWS)), model.posterior(ROWS))
        assert model.predict(ROWS).tolist() == joint.argmax(axis=1).tolist()
        assert model.predict(ROWS[:2], reject=1e-6).tolist() == joint[:2].argmax(axis=1).tolist()
        assert model.distance(ROWS).shape == (5, 2)
        assert np.isfinite(model.transform(ROWS[:4])).all(axis=None)
