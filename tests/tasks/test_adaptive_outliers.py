"""The default test on tables that are not one Gaussian."""

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_wine

import mahalo
from mahalo import DataWarning
from mahalo.fitting.normality import shape_statistics
from mahalo.model.laws.fitted_tail import FittedTail


def grouped(rng, rows):
    labels = rng.choice(3, rows, p=[0.45, 0.3, 0.25])
    return rng.normal(size=(rows, 5)) * np.array([1, 2, 0.5])[labels, None] + 7 * np.eye(5)[labels]


KINDS = {
    "log-normal": lambda rng, rows: rng.lognormal(size=(rows, 5)),
    "Student": lambda rng, rows: rng.normal(size=(rows, 5)) / rng.gamma(2, 0.5, (rows, 1)) ** 0.5,
    "rounded": lambda rng, rows: (2 * rng.normal(size=(rows, 5))).round(),
    "grouped": grouped,
}


@pytest.mark.parametrize("kind", KINDS)
def test_false_alarms_on_clean_rows_that_are_not_gaussian(rng, kind):
    fitted, new = [], []
    for _ in range(12):
        found = mahalo.outliers(KINDS[kind](rng, 3000))
        fitted.append(found.p_value)
        new.append(found.model.score(KINDS[kind](rng, 6000)).p_value)
    for p_values in (np.array(fitted), np.array(new)):
        for alpha in (0.01, 0.001):
            assert 0.33 <= (p_values <= alpha).mean() / alpha <= 2


def test_two_of_three_groups_in_a_small_table_are_not_taken_for_errors(rng):
    assert max(mahalo.outliers(grouped(rng, 100)).outlier.sum() for _ in range(150)) < 10


def test_gaussian_rows_get_the_exact_laws(rng):
    X = naive.correlated(rng, 500, 4)
    X[:5] += 20
    clean, found = mahalo.outliers(X[5:], robust=False), mahalo.outliers(X)
    assert_allclose(found.p_value[5:], clean.p_value)
    assert_allclose(found.squared_distance[:5], clean.model.score(X[:5]).squared_distance)


def test_the_wines_are_ordinary_and_a_slip_among_them_is_not():
    frame = load_wine(as_frame=True).data
    assert mahalo.outliers(frame).outlier.sum() <= 2
    usual, frame.loc[30, "ash"] = frame["ash"].mean(), 27.0
    found = mahalo.outliers(frame)
    assert (found.worst(1)[0], found.outlier[30], found.driver[30]) == (30, True, "ash")
    assert (found.observed[30], found.expected[30]) == (27, pytest.approx(usual, rel=0.2))
    assert "Student" in found.methods


@pytest.mark.parametrize("kind", KINDS)
def test_units_and_order_change_nothing(rng, kind):
    X = KINDS[kind](rng, 600)
    X[:4, 1] *= 30
    order, units = [3, 0, 4, 1, 2], np.array([1e-9, -1, 1e9, 3, 0.1])
    found, moved = mahalo.outliers(X), mahalo.outliers((X * units)[:, order])
    assert_allclose(moved.log_p_value, found.log_p_value, rtol=1e-4, atol=1e-4)
    flagged = np.flatnonzero(found.outlier)
    drivers = found.driver[flagged].astype(int)
    assert_array_equal(np.take(order, moved.driver[flagged].astype(int)), drivers)
    assert_allclose(moved.expected[flagged], found.expected[flagged] * units[drivers])


@pytest.mark.parametrize(("width", "size"), [(10, 100), (10, 200), (30, 100), (2, 30)])
def test_a_far_group_is_flagged_whole_and_named(rng, width, size):
    X = rng.normal(size=(1000, width))
    X[:size] = 10 + 0.1 * X[:size]
    found = mahalo.outliers(X)
    assert found.outlier[:size].all()
    assert found.outlier[size:].sum() <= 5
    assert f"A group of {size} rows ({size / 10:g}%) lies far from the rest" in str(found)


def test_a_large_group_is_a_population_and_costs_no_clean_row(rng):
    X = rng.normal(size=(1000, 10))
    X[:300] = 10 + 0.1 * X[:300]
    found = mahalo.outliers(X)
    assert found.outlier.sum() <= 5
    (smaller,) = found.findings
    assert smaller.kind == "population"
    assert set(smaller.rows) == set(np.flatnonzero(~found.outlier[:300]))
    assert smaller.traits[0].inside == pytest.approx(10, abs=0.1)


def test_wrong_codes_in_a_rating_column_are_all_flagged(rng):
    X = np.column_stack([rng.normal(size=(1000, 3)), rng.integers(1, 6, 1000)])
    X[:80, 3] = 500
    found = mahalo.outliers(X)
    assert found.outlier[:80].all() and found.outlier[80:].sum() <= 5
    assert set(found.driver[:80]) == {3}


@pytest.mark.parametrize("stuck", [240, 260, 400])
def test_a_stuck_sensor_is_flagged_however_long_it_stuck(rng, stuck):
    X = rng.normal(size=(1000, 4))
    X[:stuck, 2] = 50
    found = mahalo.outliers(X)
    assert found.outlier[:stuck].all() and found.outlier[stuck:].sum() <= 5


@pytest.mark.filterwarnings("ignore:Left column")
@pytest.mark.parametrize("options", [{}, {"adapt": False}, {"calibration": "held-out"}])
def test_a_relation_in_half_of_the_rows_puts_none_at_infinity(rng, options):
    def people():
        X = rng.normal(size=(1000, 4))
        X[:, 2] = rng.random(1000) < 0.6
        X[:, 3] = X[:, 2] * rng.gamma(3, size=1000)
        X[:, 1] = np.where(rng.random(1000) < 0.6, X[:, 0], X[:, 1])
        return X

    found = mahalo.outliers(people(), 0.01, **options)
    new = found.model.score(people())
    assert np.isfinite(found.distance).all() and np.isfinite(new.distance).all()
    assert options == {"adapt": False} or new.outlier.mean() < 0.03


def test_a_survey_with_holes_needs_no_option(rng):
    latent = rng.normal(size=(1500, 1)) + 0.5 * rng.normal(size=(1500, 25))
    answers = np.clip((3.5 + latent).round(), 1, 6)
    answers[:40, 7] = 66
    answers[40:] = naive.with_holes(rng, answers[40:], 0.04)
    found = mahalo.outliers(answers)
    assert found.outlier[:40].all() and found.outlier[40:].mean() < 0.005
    assert_array_equal(found.df, (~np.isnan(answers)).sum(axis=1))


def test_a_model_of_clean_rows_follows_their_curve(rng, tmp_path):
    def ring(rows):
        angles = rng.uniform(0, 2 * np.pi, rows)
        return np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.03, (rows, 2))

    mahalo.save(mahalo.outliers(ring(3000), 0.01, novelty=True).model, tmp_path / "m.npz")
    model = mahalo.load(tmp_path / "m.npz")
    assert 0.0033 < model.score(ring(10_000)).outlier.mean() < 0.02
    assert model.score(0.5 * ring(100)).outlier.all()


def test_logarithms_rank_rows_whose_p_values_underflow(rng):
    X = rng.normal(size=(2000, 3))
    found = mahalo.outliers(X).model.score([[1e30, 0, 0], [1e60, 0, 0]])
    assert_array_equal(found.p_value, 0)
    assert -np.inf < found.log_p_value[1] < found.log_p_value[0]


@pytest.mark.parametrize("kind", ["log-normal", "rounded"])
def test_weights_are_copies_and_may_be_shares(rng, kind):
    X, weights = KINDS[kind](rng, 300), rng.integers(0, 4, 300)
    copied = mahalo.outliers(np.repeat(X, weights, axis=0)).model.score(X)
    assert_allclose(mahalo.outliers(X, weights=weights).model.score(X).p_value, copied.p_value)
    shares = mahalo.outliers(X, weights=np.full(300, 1 / 300))
    assert_allclose(shares.p_value, mahalo.outliers(X).p_value)


def test_warnings_name_the_right_column_after_one_is_left_out(rng):
    X = np.column_stack([rng.random(200) < 0.4, rng.normal(size=(200, 2)), np.full(200, 5.0)])
    with pytest.warns(DataWarning) as caught:
        mahalo.outliers(X, adapt=False).model.score([[0, 0, 0, 6.0]])
    left_out, *others = (str(warning.message) for warning in caught)
    assert "column 0" in left_out
    assert len(others) == 2 and all("column 3" in message for message in others)


def test_many_groups_share_their_warnings(rng):
    X = np.column_stack([rng.normal(size=(4500, 2)), np.ones(4500)])
    with pytest.warns(DataWarning, match="and 1.. more") as caught:
        mahalo.outliers(X, groups=np.arange(4500) % 150)
    assert len(caught) <= 3


def test_the_shape_statistic_is_that_of_scipy(rng):
    X = rng.gamma(20, size=(300, 4))
    assert_allclose(shape_statistics(X - X.mean(axis=0)), stats.normaltest(X).statistic)


def test_a_fitted_tail_finds_a_known_law_in_spite_of_errors(rng):
    law = stats.f(20, 6, scale=40)
    squared = np.append(law.rvs(50_000, random_state=rng), np.full(1000, 1e9))
    tail = FittedTail.of(squared, clean=False)
    assert_allclose(tail.p_value(law.isf([0.01, 0.001]), 3), [0.01, 0.001], rtol=0.25)


@pytest.mark.parametrize("rows", [20, 30, 50])
@pytest.mark.parametrize("typo", [100, 500])
def test_one_typo_in_a_small_gaussian_table_is_not_taken_for_a_tail(rng, rows, typo):
    tables = rng.normal(50, 5, (20, rows, 2))
    tables[:, 0, 0] = typo
    assert sum(mahalo.outliers(X).outlier[0] for X in tables) >= 18


# Log temperature, and then log light, of the star cluster CYG OB1 (Rousseeuw and Leroy, 1987).
STARS = """
    4.37 4.56 4.26 4.56 4.30 4.46 3.84 4.57 4.26 4.37 3.49 4.43 4.48 4.01 4.29 4.42 4.23 4.42
    4.23 3.49 4.29 4.29 4.42 4.49 4.38 4.42 4.29 4.38 4.22 3.48 4.38 4.56 4.45 3.49 4.23 4.62
    4.53 4.45 4.53 4.43 4.38 4.45 4.50 4.45 4.55 4.45 4.42
    5.23 5.74 4.93 5.74 5.19 5.46 4.65 5.27 5.57 5.12 5.73 5.45 5.42 4.05 4.26 4.58 3.94 4.18
    4.18 5.89 4.38 4.22 4.42 4.85 5.02 4.66 4.66 4.90 4.39 6.05 4.42 5.10 5.22 6.29 4.34 5.62
    5.10 5.22 5.18 5.57 4.62 5.06 5.34 5.34 5.54 4.98 4.50
"""


def test_the_four_giant_stars_are_flagged_and_the_main_sequence_is_not():
    found = mahalo.outliers(np.array(STARS.split(), float).reshape(2, 47).T)
    assert {10, 19, 29, 33} <= set(np.flatnonzero(found.outlier)) <= {6, 10, 13, 19, 29, 33}
