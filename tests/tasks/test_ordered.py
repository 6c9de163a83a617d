"""Rows in time order: calibration, smoothing, episodes and the hint."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import signal

import mahalo
from mahalo import DataError, DataWarning
from mahalo.covariance import conditionals
from mahalo.rows import Table
from mahalo.tasks.outliers.ordered.hint import looks_serial


def series(rng, rows, width, correlation=0.8):
    noise = rng.normal(size=(rows + 200, width)) * np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise, axis=0)[200:]


def squared(X, fitted):
    steps = X - fitted.mean(axis=0)
    return (steps * np.linalg.solve(np.cov(fitted.T, ddof=0), steps.T).T).sum(axis=1)


@pytest.mark.parametrize(("width", "smoothing"), [(4, 1), (20, 1), (6, 0.3)])
def test_false_alarms_keep_near_alpha(rng, width, smoothing):
    shares = []
    for _ in range(12):
        X = series(rng, 4800, width, 0.85)
        found = mahalo.outliers(X[:800], 0.01, ordered=True, smoothing=smoothing)
        later = found.model.score(X[800:])
        shares.append([found.outlier.mean(), later.outlier.mean(), np.mean(later.p_value < 0.3)])
    fitted, later, bulk = np.mean(shares, axis=0)
    assert 0.0033 < fitted < 0.02
    assert 0.0033 < later < 0.02
    assert bulk == pytest.approx(0.3, abs=0.05)


def test_new_rows_meet_the_whole_fit_and_fitted_rows_a_fit_to_other_times(rng):
    X, Y = series(rng, 800, 3), series(rng, 50, 3)
    found = mahalo.outliers(X, ordered=True, novelty=True)
    assert found.model.score(Y).squared_distance == pytest.approx(squared(Y, X))
    gaps = [
        gap
        for gap in range(40)
        if np.allclose(
            found.squared_distance[400:420],
            squared(X[400:420], np.delete(X, slice(400 - gap, 420 + gap), axis=0)),
        )
    ]
    # Three times ρ / (1 - ρ) is 12.
    assert len(gaps) == 1
    assert 8 <= gaps[0] <= 16


def test_smoothing_is_a_moving_average_and_finds_a_small_shift(rng):
    X, Y = rng.normal(size=(2000, 4)), rng.normal(size=(300, 4))
    Y[:, 2] += 1.8

    def averages(rows):
        start = np.vstack([np.zeros(4), rows - X.mean(axis=0)])
        return (
            X.mean(axis=0) + 3 * pd.DataFrame(start).ewm(alpha=0.2, adjust=False).mean().values[1:]
        )

    both = np.vstack([X - X.mean(axis=0) + averages(X).mean(axis=0), averages(X)])
    plain, smooth = (
        mahalo.outliers(X, ordered=True, novelty=True, smoothing=weight).model.score(Y)
        for weight in (1, 0.2)
    )
    assert smooth.squared_distance == pytest.approx(squared(averages(Y), both))
    assert plain.outlier.mean() < 0.05 < 0.5 < smooth.outlier.mean()
    assert max(smooth.episodes, key=lambda one: one.length).columns == (2,)
    assert smooth.observed == pytest.approx(Y[np.arange(300), smooth.driver.astype(int)])


@pytest.mark.parametrize("spike", [1e4, 1e200])
def test_a_spike_is_flagged_and_soon_forgotten(rng, spike):
    X = rng.normal(size=(1300, 3))
    model = mahalo.outliers(X[:1000], ordered=True, smoothing=0.2).model
    X[1100, 1] = spike
    (episode,) = model.score(X[1000:]).episodes
    assert (episode.start, episode.columns) == (100, (1,))
    assert episode.length < 5


@pytest.mark.parametrize("smoothing", [1, 0.3])
def test_a_long_fault_among_the_fitted_rows_cannot_hide(rng, smoothing):
    X = series(rng, 3000, 5)
    X[1000:1600, 3] += 12
    X[2500, 0] = 1e200
    found = mahalo.outliers(X, ordered=True, smoothing=smoothing)
    fault = max(found.episodes, key=lambda one: one.length)
    assert (fault.start, fault.end, fault.columns) == (1000, pytest.approx(1599, abs=5), (3,))
    assert found.outlier[2500]
    assert found.outlier.sum() < 630
    assert "episode" in repr(found)


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize("smoothing", [1, 0.02])
@pytest.mark.parametrize("grouped", [False, True])
def test_chunks_dask_and_saved_models_agree(rng, tmp_path, smoothing, grouped):
    X = series(rng, 900, 3) + 1e6
    X[300:340, 0] += 15
    X[50, 1] = X[60] = np.nan
    groups = rng.integers(2, size=900) if grouped else None
    options = {"ordered": True, "smoothing": smoothing, "groups": groups}
    found = mahalo.outliers(X, **options)
    later = found.model.score(X, groups)
    assert np.flatnonzero(np.isnan(found.p_value)).tolist() == [60]
    mahalo.save(found.model, tmp_path / "m.npz")
    model = mahalo.load(tmp_path / "m.npz")
    for form in (np.split(X, [1, 1, 310, 700]), da.from_array(X, (310, 3))):
        pairs = (mahalo.outliers(form, **options), found), (model.score(form, groups), later)
        for ours, whole in pairs:
            assert np.asarray(ours.p_value) == pytest.approx(whole.p_value, 1e-5, nan_ok=True)
            assert [one[:4] for one in ours.episodes] == [one[:4] for one in whole.episodes]


def test_scoring_goes_on_after_earlier_rows(rng):
    X = series(rng, 600, 3)
    model = mahalo.outliers(X, ordered=True, smoothing=0.1).model
    whole = model.score(X).distance
    assert model.score(iter(np.split(X, 6))).distance == pytest.approx(whole)
    assert model.score(X[100:], after=model.score(X[:100])).distance == pytest.approx(whole[100:])
    with pytest.raises(DataError, match="same model"):
        model.score(X, after=mahalo.outliers(X))


def test_each_group_is_a_series_of_its_own(rng):
    A, B = series(rng, 600, 3), series(rng, 600, 3) * 5 + 40
    A[200:230, 1] += 12
    both = np.stack([A, B], axis=1).reshape(-1, 3)
    found = mahalo.outliers(both, ordered=True, smoothing=0.5, groups=["a", "b"] * 600)
    alone = mahalo.outliers(A, ordered=True, smoothing=0.5)
    assert found.p_value[::2] == pytest.approx(alone.p_value)
    assert [(one.start, one.length) for one in found.episodes if one.group == "a"] == [
        (2 * one.start, one.length) for one in alone.episodes
    ]


def test_five_quiet_rows_end_an_episode(rng):
    model = mahalo.outliers(rng.normal(size=(500, 2)), ordered=True).model
    Y = np.zeros((40, 2))
    Y[[3, 4, 9], 0], Y[15, 1] = 30, 60
    first, second = model.score(Y).episodes
    assert (*first[:4], first.columns) == (3, 9, 7, 3, (0,))
    assert (*second[:4], second.columns) == (15, 15, 1, 1, (1,))
    assert second.peak == pytest.approx(model.gaussian.distance(Y[15]))


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize("smoothing", [1, 0.2])
@pytest.mark.parametrize(("rows", "width", "holes"), [(100, 150, 0), (100, 60, 0), (600, 8, 0.15)])
def test_few_rows_or_many_holes_raise_no_more_alarms(rng, rows, width, holes, smoothing):
    X = series(rng, rows + 2000, width, 0.5)
    X[rng.random(X.shape) < holes] = np.nan
    X[-1] = 30
    later = mahalo.outliers(X[:rows], 0.01, ordered=True, smoothing=smoothing).model.score(X[rows:])
    assert later.outlier.mean() < 0.03
    assert later.outlier[-1]


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize(("rows", "width", "holes"), [(60, 25, 0.1), (100, 30, 0.2)])
def test_holes_in_few_correlated_rows_raise_no_more_alarms(rng, rows, width, holes):
    shares = []
    for _ in range(8):
        mixing = np.eye(width) + 0.3 * rng.normal(size=(width, width))
        X = series(rng, rows + 1000, width, 0.5) @ mixing
        X[rng.random(X.shape) < holes] = np.nan
        model = mahalo.outliers(X[:rows], 0.01, ordered=True).model
        shares.append(model.score(X[rows:]).outlier.mean())
    assert np.mean(shares) < 0.02


def test_a_run_too_short_for_its_memory_gets_a_warning(rng):
    with pytest.warns(DataWarning, match="change too slowly"):
        mahalo.outliers(np.sin(np.arange(200)[:, None] / [30, 45]), ordered=True)


def test_a_clock_stays_out_of_the_distance(rng):
    X = series(rng, 1000, 2)
    X[900, 1] = 20
    timed = np.column_stack([np.arange(1000) // 10, X])
    with pytest.warns(DataWarning, match="column 0: a clock"):
        later = mahalo.outliers(timed[:500], ordered=True).model.score(timed[500:])
    plain = mahalo.outliers(X[:500], ordered=True).model.score(X[500:])
    assert later.p_value == pytest.approx(plain.p_value)
    assert later.driver[400] == 2


def test_a_clock_may_step_back_or_count_down(rng):
    clock = 600.0 * np.arange(1000) - 3600 * (np.arange(1000) > 200)
    X = np.column_stack([clock, -clock, np.arange(1000) % 24, series(rng, 1000, 2)])
    X[50, 0] = 9e9
    with pytest.warns(DataWarning, match="columns 0, 1: a clock"):
        model = mahalo.outliers(X[:500], ordered=True).model
    assert model.score(X[500:]).outlier.mean() < 0.01


def station(rng, kind, rows):
    X = series(rng, rows, 4, 0.6)
    if kind == "skewed":
        X[:, 2:] = np.exp(X[:, 2:])
    elif kind == "rain":
        X[:, 3] = np.where(X[:, 3] > 1.28, rng.exponential(3, rows).round(1), 0)
    else:
        X[:, 3] = series(rng, rows, 1, 0.9)[:, 0] > {"pump": 0.9, "seldom on": 1.7}[kind]
        X[:, 2] += 10 * X[:, 3]
    return X


@pytest.mark.parametrize("kind", ["skewed", "rain", "pump", "seldom on"])
def test_columns_that_are_not_gaussian_raise_no_alarms_and_hide_none(rng, kind):
    shares = []
    for _ in range(5):
        X = station(rng, kind, 7500)
        found = mahalo.outliers(X[:1500], ordered=True)
        X[-500:, 0] += 5.5
        later = found.model.score(X[1500:]).outlier
        shares.append([found.outlier.mean(), later[:-500].mean(), later[-500:].mean()])
    fitted, later, caught = np.mean(shares, axis=0)
    assert max(fitted, later) < 0.0025
    assert caught > 0.8


@pytest.mark.parametrize("smoothing", [1, 0.3])
def test_warped_columns_are_reported_and_saved_in_their_own_units(rng, tmp_path, smoothing):
    X = station(rng, "skewed", 1500)
    model = mahalo.outliers(X, ordered=True, smoothing=smoothing).model
    assert set(model.gaussian.warps) == {2, 3}
    X[700, 3] = 500
    mahalo.save(model, tmp_path / "m.npz")
    found = mahalo.load(tmp_path / "m.npz").score(X)
    assert (found.outlier[700], found.driver[700], found.observed[700]) == (True, 3, 500)
    assert 0.5 < found.expected[700] < 2
    assert found.p_value == pytest.approx(model.score(X).p_value)


@pytest.mark.parametrize("smoothing", [1, 0.3])
@pytest.mark.parametrize("end", [1300, 1450])
def test_a_sensor_at_a_code_for_much_of_the_run_is_an_episode(rng, smoothing, end):
    X = series(rng, 1500, 4)
    X[850:end, 2] = -9999
    found = mahalo.outliers(X, ordered=True, smoothing=smoothing)
    fault = max(found.episodes, key=lambda one: one.length)
    assert (fault.start, fault.end, fault.columns) == (850, pytest.approx(end, abs=6), (2,))
    assert found.outlier[:850].mean() < 0.01


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
def test_few_rows_with_holes_take_few_steps(rng, monkeypatch):
    calls, observed = [], conditionals.observed
    monkeypatch.setattr(conditionals, "observed", lambda *a: calls.append(1) or observed(*a))
    X = series(rng, 60, 25, 0.3)
    X[rng.random(X.shape) < 0.1] = np.nan
    assert mahalo.outliers(X, ordered=True).outlier.sum() <= 1
    assert 0 < len(calls) < 200


def test_a_broken_relation_is_infinite_for_its_own_row_alone(rng):
    X = series(rng, 700, 2)
    X = np.column_stack([X, X.sum(axis=1)])
    with pytest.warns(DataWarning, match="rank 2"):
        model = mahalo.outliers(X[:500], ordered=True, smoothing=0.2).model
    X[600, 2] += 1
    with pytest.warns(DataWarning, match="infinity"):
        assert np.flatnonzero(np.isinf(model.score(X).distance)).tolist() == [600]


def test_the_detector_gives_the_same_p_values(rng):
    X = series(rng, 600, 3)
    found = mahalo.outliers(X, ordered=True, smoothing=0.3)
    detector = mahalo.OutlierDetector(ordered=True, smoothing=0.3).fit(X)
    assert detector.pvalues_ == pytest.approx(found.p_value)
    later = detector.pvalue(da.from_array(X, (100, 3))).compute()
    assert later == pytest.approx(found.model.score(X).p_value)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (30, {"ordered": True}, "50 rows or more"),
        (99, {"smoothing": 0.2}, "pass ordered=True|Pass ordered=True"),
        (99, {"ordered": True, "smoothing": 0}, "above 0"),
        (99, {"ordered": True, "weights": np.ones(99)}, "weight"),
    ],
)
def test_refusals(rng, rows, options, cause):
    with pytest.raises(DataError, match=cause):
        mahalo.outliers(series(rng, rows, 2), **options)


def test_only_a_series_gets_the_hint(rng):
    X = series(rng, 600, 4, 0.6)
    assert "ordered=True" in repr(mahalo.outliers(X))
    assert "ordered=True" in repr(mahalo.outliers(np.split(X, 2)))
    assert "ordered=True" not in repr(mahalo.outliers(X, ordered=True))
    assert "ordered=True" not in repr(mahalo.outliers(rng.permutation(X)))
    for rows in (40, 150, 2000) * 20:
        alike = rng.normal(size=(rows, 1)) + 0.3 * rng.normal(size=(rows, 3))
        assert not looks_serial(Table(alike))
        assert not looks_serial(Table(alike[np.argsort(alike[:, 0])]))
        assert not looks_serial(Table(alike + 9 * (np.arange(rows) * 3 // rows)[:, None]))


@pytest.mark.parametrize("size", [3, 10, 25])
def test_a_table_that_is_sorted_by_group_gets_no_hint(rng, size):
    for _ in range(5):
        levels, noise = (
            rng.normal(size=(40, 4)).repeat(size, axis=0),
            rng.normal(size=(40 * size, 4)),
        )
        assert not looks_serial(Table(3 * levels + noise))
        keyed = pd.DataFrame(levels + noise).assign(
            group=[f"g{i // size}" for i in range(40 * size)]
        )
    assert "ordered=True" not in repr(mahalo.outliers(keyed))


def test_smoothing_copes_with_a_sensor_that_was_added_late(rng):
    shares = []
    for _ in range(5):
        X = series(rng, 5000, 4, 0.0)
        X[:1800, 0] = np.nan
        model = mahalo.outliers(X[:2000], 0.01, ordered=True, smoothing=0.2).model
        shares.append(model.score(X[2000:]).outlier.mean())
    assert 0.0033 < np.mean(shares) < 0.02


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
def test_the_only_spike_of_a_steady_sensor_is_flagged(rng):
    X = np.column_stack([series(rng, 300, 2), np.full(300, 5.0)])
    X[100, 2] = 5000
    found = mahalo.outliers(X, ordered=True)
    assert (found.outlier[100], found.driver[100], found.expected[100]) == (True, 2, 5)
