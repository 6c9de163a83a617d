"""The outlier test for wide tables."""

import naive
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import mahalo
from mahalo.fitting.estimate.robust import TooFewRows
from mahalo.plots.subspace import subspace_distances
from mahalo.rows import as_rows
from mahalo.rows.arrays import to_host
from mahalo.tasks.outliers import OutlierModel
from mahalo.tasks.outliers.subspace_test import fit_subspace_test

BANDS = np.linspace(0, 1, 150)


def peak(centre, width=0.06):
    return np.exp(-(((BANDS - centre) / width) ** 2))


def spectra(rng, count):
    peaks = np.array([peak(0.2), peak(0.5), peak(0.75)])
    return rng.normal(1, 0.2, (count, 3)) @ peaks + rng.normal(0, 0.003, (count, len(BANDS)))


def judged(X, alpha=0.001, **options):
    rows = as_rows(X, **options)
    model = OutlierModel({None: fit_subspace_test(rows)}, rows.columns, rows.width, alpha, False)
    return model._judge(rows, True)


def test_it_says_which_distance_failed_and_where(rng):
    X = spectra(rng, 40)
    expected = X[3, 75]
    X[3, 75] += 0.05  # A fourth of that band's deviation.
    X[8] += 3 * peak(0.2)
    X[9] += 3 * peak(0.5) + peak(0.9)
    found = judged(X)
    assert np.flatnonzero(found.outlier).tolist() == [3, 8, 9]
    assert [reason[reason.index("(") :] for reason in found.reason[[3, 8, 9]]] == [
        "(Q)",
        "(T²)",
        "(T², Q)",
    ]
    assert (found.driver[3], found.observed[3]) == (75, X[3, 75])
    assert found.expected[3] == pytest.approx(expected, abs=0.01)
    assert "3 principal components of 40 rows" in found.methods


@pytest.mark.parametrize("size", [0.05, 1, 1e6])
@pytest.mark.parametrize("holes", [0, 0.1])
def test_a_group_of_outliers_cannot_hide_itself(rng, size, holes):
    X = spectra(rng, 50)
    X[:10] += size * peak(0.4)
    assert np.flatnonzero(judged(naive.with_holes(rng, X, holes)).outlier).tolist() == [*range(10)]


def table(rng, kind, rows, width):
    signal, noise = (
        rng.normal(size=(rows, 3)) @ rng.normal(size=(3, width)),
        rng.normal(size=(rows, width)),
    )
    if kind == "decaying":
        return noise / np.arange(1, width + 1) @ rng.normal(size=(width, width))
    return signal + 0.3 * (lfilter([1], [1, -0.9], noise) if kind == "correlated" else noise)


@pytest.mark.parametrize(
    ("kind", "rows", "width"),
    [("white", 25, 500), ("white", 120, 60), ("decaying", 60, 100), ("correlated", 80, 150)],
)
def test_false_alarms_keep_to_alpha(rng, kind, rows, width):
    fitted, new = [], []
    for _ in range(2000 // rows):
        X = table(rng, kind, rows + 200, width)
        found = judged(X[:rows], 0.01)
        fitted.append(found.outlier)
        new.append(found.model.score(X[rows:]).outlier)
    assert 0.0033 < np.mean(fitted) < 0.02
    assert 0.0033 < np.mean(new) < 0.02


def test_units_order_and_chunks_change_nothing(rng):
    X, order = spectra(rng, 60), rng.permutation(60)
    expected = judged(X).log_p_value
    assert_allclose(judged((X + 1e3) * np.logspace(-9, 9, 150)).log_p_value, expected, atol=1e-5)
    assert_allclose(judged(X[order]).log_p_value, expected[order], atol=1e-7)
    assert_allclose(judged(np.split(X, 3)).log_p_value, expected, atol=1e-7)


def test_every_back_end_agrees(rng, backend):
    X = spectra(rng, 60)
    assert_allclose(to_host(judged(backend(X)).p_value), judged(X).p_value, 1e-6)


def test_weights_are_frequencies(rng):
    X, weights = spectra(rng, 40), rng.integers(0, 4, 40)
    copies = judged(X.repeat(weights, axis=0)).p_value
    assert_allclose(judged(X, weights=weights).p_value.repeat(weights), copies, 1e-6)


def test_constant_and_empty_columns_and_empty_rows_are_passed_over(rng):
    X = spectra(rng, 30)
    wider = np.insert(np.insert(X, [0, 0], [5.0, np.nan], axis=1), 30, np.nan, axis=0)
    with pytest.warns(mahalo.DataWarning, match="Left out columns 0, 1: constant"):
        found, expected = judged(wider), judged(X)
    assert_allclose(found.p_value, [*expected.p_value, np.nan], 1e-6)
    assert found.driver.tolist() == [*(expected.driver + 2), None]


def test_a_saved_test_answers_alike_and_holds_no_rows(rng, tmp_path):
    X = spectra(rng, 120)
    model = judged(X[:100]).model
    mahalo.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < X.nbytes / 8
    loaded, expected = mahalo.load(tmp_path / "model").score(X[100:]), model.score(X[100:])
    assert_array_equal(loaded.p_value, expected.p_value)
    assert_allclose(loaded.squared_distance, model.gaussian.squared_distance(X[100:]))


def test_too_few_different_rows_are_refused(rng):
    with pytest.raises(TooFewRows, match="there are 9"):
        judged(spectra(rng, 9).repeat(3, axis=0))


def test_the_figure_puts_flagged_rows_beyond_the_limits(rng):
    X = spectra(rng, 40)
    X[3] += 0.1 * peak(0.9)
    found = judged(X[10:]).model.score(X[:10])
    for verdicts, rows in ((found, X[:10]), (None, X)):
        ax = subspace_distances(rows, verdicts, ax=Figure().subplots())
        usual, flagged, off, along = ax.lines
        assert usual.get_ydata().max() < off.get_ydata()[0] < flagged.get_ydata().min()
        assert usual.get_xdata().max() < along.get_xdata()[0]
        assert [text.get_text() for text in ax.texts] == ["3"]
    with pytest.raises(mahalo.DataError, match="verdicts on 10"):
        subspace_distances(X, found)


@pytest.mark.parametrize(("rows", "width", "typos"), [(30, 20, 3), (40, 100, 2), (60, 400, 5)])
def test_typos_in_one_column_do_not_hide_each_other(rng, rows, width, typos):
    X = rng.normal(50, 5, (rows, width))
    X[:typos, 0] *= 10
    found = mahalo.outliers(X)
    assert np.flatnonzero(found.outlier).tolist() == list(range(typos))
    undone = found.expected[:typos] == pytest.approx(X[:typos, 0] / 10)
    assert undone if rows > 30 else found.expected[:typos] == pytest.approx(50, abs=5)
