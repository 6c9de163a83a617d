import itertools

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mahalo
from mahalo import DataError, DataWarning
from mahalo.fitting.estimate.robust import search


def test_classical_p_values_follow_the_beta_and_f_laws(rng):
    X, new = naive.correlated(rng, 40, 5), naive.correlated(rng, 20, 5)
    found = mahalo.outliers(X, robust=False, ddof=1)
    squared = naive.squared_distances(X, X.mean(axis=0), naive.covariance(X, 1))
    assert_allclose(found.squared_distance, squared)
    assert_allclose(found.p_value, stats.beta(2.5, 17).sf(40 * squared / 39**2))
    assert_allclose(mahalo.outliers(X, robust=False).p_value, found.p_value)
    squared = naive.squared_distances(new, X.mean(axis=0), naive.covariance(X, 1))
    expected = stats.f(5, 35).sf(squared * 40 * 35 / (5 * 39 * 41))
    assert_allclose(found.model.score(new).p_value, expected)


@pytest.mark.parametrize(("robust", "low", "high"), [(False, 0.8, 1.25), (True, 0.33, 2)])
@pytest.mark.parametrize(("rows", "width", "repeats"), [(50, 5, 300), (2000, 50, 8)])
def test_false_alarms_on_clean_data(rng, robust, low, high, rows, width, repeats):
    fitted, new = [], []
    for _ in range(repeats):
        found = mahalo.outliers(rng.normal(size=(rows, width)), robust=robust)
        fitted.append(found.p_value)
        new.append(found.model.score(rng.normal(size=(4 * rows, width))).p_value)
    for p_values in (np.array(fitted), np.array(new)):
        assert low <= (p_values <= 0.01).mean() / 0.01 <= high
        assert (p_values <= 0.001).mean() <= 0.003


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_true_minimum(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, size=(14, 2))
    subsets = np.array(list(itertools.combinations(range(14), search.half(14, 2))))
    best = min(subsets, key=lambda rows: np.linalg.det(np.cov(X[rows].T)))
    assert_array_equal(np.sort(search.best_subset(search.standardise(X)).members[0]), best)


@pytest.mark.parametrize(("rows", "width"), [(1000, 10), (30_000, 3), (3000, 120)])
def test_a_large_group_cannot_hide_itself(rng, rows, width):
    X, bad = rng.normal(size=(rows, width)), rng.random(rows) < 0.3
    X[bad] += 10 / np.sqrt(min(width, 10))
    found = mahalo.outliers(X, adapt=False)
    assert found.outlier[bad].mean() >= 0.99
    assert found.outlier[~bad].mean() < 0.01
    assert mahalo.outliers(X, robust=False).outlier[bad].mean() < 0.05
    assert "may not fit" in str(found)
    assert_allclose(mahalo.fit(X, robust=True).covariance, found.model.gaussian.covariance)
    assert_allclose(found.model.gaussian.covariance.diagonal().mean(), 1, atol=0.05)


def test_results_repeat_and_ignore_units_and_offsets(rng):
    X = naive.correlated(rng, 300, 4)
    X[:20] += 8
    found = mahalo.outliers(X)
    assert_array_equal(mahalo.outliers(X).p_value, found.p_value)
    moved = mahalo.outliers((X + 1e6) * [1e-9, 1, 1e9, 3])
    assert_allclose(moved.p_value, found.p_value, rtol=1e-6)
    assert_array_equal(moved.driver, found.driver)


def test_wild_values_are_flagged_and_harm_nothing(rng):
    X = naive.correlated(rng, 200, 3)
    X[0], X[1, 1] = 1e30, -1e100
    found = mahalo.outliers(X)
    assert_array_equal(found.worst(2), [1, 0])
    assert found.outlier.sum() <= 4


@pytest.mark.parametrize("minority", [0.05, 0.3])
def test_a_binary_column_stays_out(rng, minority):
    frame = pd.DataFrame(naive.correlated(rng, 1000, 4), columns=list("abcd"))
    frame["smoker"] = rng.random(1000) < minority
    with pytest.warns(DataWarning, match="'smoker' .* groups"):
        textbook = mahalo.outliers(frame, adapt=False)
    for found in (textbook, mahalo.outliers(frame), mahalo.outliers(frame.astype(float))):
        assert pd.Series(found.outlier).groupby(frame["smoker"]).mean().max() < 0.02
    assert mahalo.fit(frame, robust=True).rank == 5


@pytest.mark.parametrize("share", [0.3, 0.6])
@pytest.mark.parametrize("rows", [500, 30_000])
def test_identical_rows(rng, share, rows):
    X, same = naive.correlated(rng, rows, 5), rng.random(rows) < share
    X[same] = X[0]
    assert mahalo.outliers(X).outlier[~same].mean() < 0.02


@pytest.mark.parametrize("spread", [1.0, 1.6])
def test_attentive_survey_answers(rng, spread):
    latent = 0.7 * rng.normal(size=(1500, 5)).repeat(5, axis=1) + 0.7 * rng.normal(size=(1500, 25))
    answers = np.clip((3.5 + rng.uniform(-1, 1, 25) + spread * latent).round(), 1, 6)
    assert mahalo.outliers(answers).outlier.mean() < 0.01


@pytest.mark.parametrize("share", [0.45, 0.7])
def test_many_rows_on_one_plane(rng, share):
    X = naive.correlated(rng, 600, 3)
    X[:, 2] = X[:, 0] + 0.3 * rng.normal(size=600) * (rng.random(600) > share)
    X[:10, 1] += 100
    found = mahalo.outliers(X)
    assert found.outlier[:10].all()
    assert found.outlier[10:].mean() < 0.05


def test_one_rounded_column_keeps_its_distribution(rng):
    heights = np.append(rng.normal(170, 7, 2000).round(), np.arange(215, 255))
    found = mahalo.outliers(heights)
    assert found.outlier[2000:].all()
    assert found.model.gaussian.covariance[0, 0] == pytest.approx(49, rel=0.1)


def test_robust_weights_are_copies(rng):
    X, weights = naive.correlated(rng, 150, 2), rng.integers(0, 4, 150)
    X[:10] += 30
    copied = mahalo.fit(np.repeat(X, weights, axis=0), robust=True)
    assert_allclose(mahalo.fit(X, weights=weights, robust=True).covariance, copied.covariance)


def test_the_driver_is_the_column_whose_absence_helps_most(rng):
    X = naive.correlated(rng, 200, 5)
    model = mahalo.outliers(X, robust=False).model
    new = naive.with_holes(rng, X[:40] + rng.normal(size=(40, 5)), 0.15)
    found, mean, matrix = model.score(new), X.mean(axis=0), naive.covariance(X)
    for row, driver, expected, df in zip(new, found.driver, found.expected, found.df, strict=True):
        seen = np.flatnonzero(~np.isnan(row))
        rests = [np.setdiff1d(seen, [column]) for column in seen]
        left = [naive.squared_distances(row[None, r], mean[r], matrix[np.ix_(r, r)]) for r in rests]
        assert (driver, df) == (seen[np.argmin(left)], len(seen))
        rest = rests[np.argmin(left)]
        slopes = np.linalg.solve(matrix[np.ix_(rest, rest)], matrix[rest, driver])
        assert expected == pytest.approx(mean[driver] + slopes @ (row - mean)[rest])


@pytest.mark.parametrize(
    "options", [{"missing": "drop"}, {"missing": "em"}, {"robust": False, "missing": "em"}]
)
def test_incomplete_rows_have_uniform_p_values(rng, options):
    X = naive.with_holes(rng, naive.correlated(rng, 3000, 4), 0.2)
    X[0] = np.nan
    found = mahalo.outliers(X, **options)
    assert np.isnan(found.p_value[0])
    assert (found.outlier[0], found.driver[0]) == (False, None)
    assert stats.kstest(found.p_value[(found.df > 0) & (found.df < 4)], "uniform").pvalue > 0.01


def test_a_new_row_off_the_support(rng):
    frame = pd.DataFrame(naive.correlated(rng, 100, 2), columns=["a", "b"])
    frame["total"] = frame["a"] + frame["b"]
    with pytest.warns(DataWarning, match="rank 2"):
        model = mahalo.outliers(frame).model
    with pytest.warns(DataWarning, match="infinity"):
        found = model.score(pd.DataFrame({"a": [1.0], "b": [2.0], "total": [4.0]}))
    assert (found.distance[0], found.p_value[0], found.driver[0]) == (np.inf, 0, "total")
    assert found.expected[0] == pytest.approx(3)


def test_groups_are_judged_by_themselves(rng, tmp_path):
    frame = pd.DataFrame(naive.correlated(rng, 400, 3), columns=list("abc"))
    frame["site"] = np.repeat(["north", "south"], 200)
    frame.loc[frame["site"] == "south", "a"] += 100
    frame.loc[0, "a"] += 100
    found = mahalo.outliers(frame, groups="site")
    assert found.worst(1) == [0]
    assert_allclose(found.p_value[200:], mahalo.outliers(frame[200:][list("abc")]).p_value)
    assert_allclose(
        mahalo.outliers([frame[:150], frame[150:]], groups="site").p_value, found.p_value
    )
    mahalo.save(found.model, tmp_path / "model.npz")
    frame.loc[1, "site"] = "west"
    with pytest.warns(DataWarning, match="1 row whose group"):
        scores = [
            m.score(frame).p_value for m in (found.model, mahalo.load(tmp_path / "model.npz"))
        ]
    assert_array_equal(*scores)
    assert np.isnan(scores[0][1])


def test_false_discovery_control_agrees_with_scipy(rng):
    X = rng.normal(size=(2000, 3))
    X[:60] *= 4
    found = mahalo.outliers(X, 0.05, fdr=True)
    assert_array_equal(found.outlier, stats.false_discovery_control(found.p_value) <= 0.05)
    assert 10 < found.outlier.sum() < 60


@pytest.mark.parametrize("robust", [False, True])
def test_held_out_calibration_holds_for_heavy_tails(rng, robust, tmp_path):
    X, new = rng.standard_t(3, size=(2, 20_000, 8))
    assert mahalo.outliers(X, 0.01, robust, adapt=False).model.score(new).outlier.mean() > 0.03
    mahalo.save(mahalo.outliers(X, 0.01, robust, calibration="held-out").model, tmp_path / "m.npz")
    assert 0.007 < mahalo.load(tmp_path / "m.npz").score(new).outlier.mean() < 0.013


def test_held_out_distances_are_those_from_a_fit_without_the_row(rng):
    X = naive.correlated(rng, 30, 3)
    law = mahalo.outliers(X, 0.1, False, calibration="held-out", ddof=1).model._tests[None].law
    rests = [np.delete(X, row, axis=0) for row in range(30)]
    expected = [
        naive.squared_distances(row[None], rest.mean(axis=0), naive.covariance(rest))[0] * 29 / 30
        for row, rest in zip(X, rests, strict=True)
    ]
    assert_allclose(law.reference, np.sort(expected))


def test_too_few_rows_are_ranked_and_never_cleared(rng):
    X = rng.normal(size=(20, 50))
    X[7] *= 5
    assert_array_equal(np.flatnonzero(mahalo.outliers(X).outlier), [7])
    with pytest.warns(DataWarning) as caught:
        found = mahalo.outliers(X, adapt=False)
    assert any("only ranked" in str(warning.message) for warning in caught)
    assert np.isnan(found.p_value).all()
    assert found.worst(1) == [7]
    assert "None could be tested" in str(found)


@pytest.mark.parametrize("options", [{"alpha": 0}, {"alpha": 5}, {"ddof": 1}, {"calibration": "x"}])
def test_bad_options(rng, options):
    with pytest.raises(DataError):
        mahalo.outliers(rng.normal(size=(30, 2)), **options)


def test_a_spent_iterator_is_not_mistaken_for_no_rows(rng):
    with pytest.raises(DataError, match="only once"):
        mahalo.outliers(iter([rng.normal(size=(30, 2))]))


def test_a_third_value_in_a_binary_column_is_flagged(rng, tmp_path):
    X = np.column_stack([rng.normal(size=(200, 3)), rng.random(200) < 0.3])
    X[7] = [np.nan, 0, 0, 11]
    assert mahalo.outliers(X).outlier[7]
    with pytest.warns(DataWarning):
        found = mahalo.outliers(X, adapt=False)
    assert (found.p_value[7], found.driver[7], found.expected[7]) == (0, 3, 1)
    assert "of 199 rows" in found.methods
    mahalo.save(found.model, tmp_path / "model.npz")
    new = [[0, 0, 0, 999], [0, 0, 0, 1], [0, 0, 0, np.nan]]
    assert mahalo.load(tmp_path / "model.npz").score(new).outlier.tolist() == [True, False, False]


def test_a_typo_in_a_constant_column_is_no_category(rng):
    X = np.column_stack([rng.normal(size=(200, 3)), np.full(200, 5.0)])
    X[7, 3] = 500
    assert mahalo.outliers(X).outlier[7]


def test_a_group_that_cannot_be_fitted_stops_no_other(rng):
    X = rng.normal(size=(102, 2))
    X[-1, 0] = np.nan
    with pytest.warns(DataWarning) as caught:
        found = mahalo.outliers(X, groups=["big"] * 100 + ["tiny"] * 2)
    assert any("'tiny'" in str(warning.message) for warning in caught)
    assert_array_equal(np.isnan(found.p_value), np.arange(102) >= 100)


def test_a_typo_in_a_tied_column_hides_no_other(rng):
    answers = rng.choice([1.0, 2, 3, 4, 5], (300, 4), p=[0.1, 0.2, 0.4, 0.2, 0.1])
    clean = answers[2:].var(axis=0)
    answers[:2, 0] = 999, 33
    found = mahalo.outliers(answers)
    assert_array_equal(np.flatnonzero(found.outlier), [0, 1])
    with pytest.warns(DataWarning, match="nothing to go by"):
        textbook = mahalo.outliers(answers, adapt=False)
    assert_allclose(textbook.model.gaussian.covariance.diagonal(), clean, rtol=0.1)


def test_a_typo_that_breaks_an_exact_relation_stays_out_of_the_fit(rng):
    X = rng.normal(size=(200, 2)) @ [[1, 2, 0], [0, 0, 1]]
    X[0, 1] = 50
    g = mahalo.fit(X, robust=True)
    assert g.covariance[1, 1] == pytest.approx(4 * g.covariance[0, 0], rel=0.01)
    assert 100 < g.distance(X[0]) < np.inf


@pytest.mark.parametrize("rows", [8, 9, 40, 41])
def test_in_one_column_the_best_half_is_the_tightest_run(rng, rows):
    values = np.append(rng.normal(size=rows - 2), [-1e6, 1e6])
    size = search.half(rows, 1)
    runs = np.lib.stride_tricks.sliding_window_view(np.sort(values), size)
    found = np.sort(values[search.best_subset(values[:, None]).members[0]])
    assert np.array_equal(found, runs[runs.var(axis=1).argmin()])


def test_a_copy_of_a_missing_cell_stands_in_for_it(rng):
    X = naive.correlated(rng, 500, 3)
    rows = X[:20] + rng.normal(0, 5, (20, 3))
    with pytest.warns(mahalo.DataWarning, match="rank 3"):
        model = mahalo.outliers(np.column_stack([X, X[:, 0]]), robust=False).model
    found = model.score(np.column_stack([np.full(20, np.nan), rows[:, [1, 2, 0]]]))
    plain = mahalo.outliers(X, robust=False).model.score(rows)
    assert np.array_equal(found.driver % 3, plain.driver)
    assert np.allclose(found.expected, plain.expected)


@pytest.mark.parametrize("wild", [1e9, -1e17, 1e60])
@pytest.mark.parametrize("options", [{"robust": False}, {"adapt": False}])
def test_what_is_expected_of_a_wild_cell_keeps_its_digits(rng, wild, options):
    X = naive.correlated(rng, 300, 4)
    model, rows = mahalo.outliers(X, **options).model, X[:3].copy()
    mean, covariance = model.gaussian.mean, model.gaussian.covariance
    slopes = np.linalg.solve(covariance[1:, 1:], covariance[1:, 0])
    rows[:, 0] = wild
    assert_allclose(model.score(rows).expected, mean[0] + (rows - mean)[:, 1:] @ slopes, 1e-9)
