import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import mahalo
from mahalo import DataError, DataWarning, match_pairs
from mahalo.tasks.pairs import assignment


def study(treated=40, controls=150, shift=0.7, seed=0):
    rng = np.random.default_rng(seed)
    marks = rng.permutation(treated + controls) < treated
    return (rng.normal(size=(len(marks), 3)) + shift * marks[:, None]) @ (np.eye(3) + 0.3), marks


def distances(X, marks):
    within = np.vstack([X[rows] - X[rows].mean(axis=0) for rows in (marks, ~marks)])
    inverse = np.linalg.pinv(within.T @ within / (len(X) - 2), 1e-12)
    return cdist(X, X, "mahalanobis", VI=inverse)


def optimum(costs, caliper=np.inf):
    chosen = costs[linear_sum_assignment(np.where(costs <= caliper, costs, 1e6))]
    return chosen[chosen <= caliper]


@pytest.fixture(params=["dense", "paths"])
def solver(request, monkeypatch):
    if request.param == "paths":
        monkeypatch.setattr(assignment, "_DENSE_CELLS", 0)


@pytest.fixture
def people():
    X, marks = study()
    frame = pd.DataFrame(X, columns=list("abc")).assign(treat=marks)
    return frame.assign(town=np.random.default_rng(1).choice(["x", "y", "z"], len(X)))


@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "k", "caliper"),
    [((40, 150), 1, None), ((40, 150), 3, None), ((60, 70), 1, 0.8), ((70, 40), 1, None)],
)
def test_pairs_equal_a_dense_optimal_assignment(sizes, k, caliper, seed):
    X, marks = study(*sizes, seed=seed)
    pairs, every = match_pairs(X, marks, k=k, caliper=caliper), distances(X, marks)
    best = optimum(every[marks][:, ~marks].repeat(k, axis=0), caliper or np.inf)
    assert_allclose(np.sort(pairs.distance), np.sort(best))
    assert_allclose(pairs.distance, every[pairs.treated, pairs.control])
    assert len(set(pairs.control)) == len(best)
    assert marks[pairs.treated].all() and not marks[pairs.control].any()
    assert set(pairs.unmatched) == set(np.flatnonzero(marks)) - set(pairs.treated)
    assert pairs.optimal and not len(pairs.tied)


def test_no_permutation_does_better():
    X, marks = study(4, 7)
    costs = distances(X, marks)[marks][:, ~marks]
    best = min(costs[range(4), order].sum() for order in itertools.permutations(range(7), 4))
    assert_allclose(match_pairs(X, marks).distance.sum(), best)


@pytest.mark.usefixtures("solver")
def test_scarce_controls_are_shared_out_evenly():
    pairs = match_pairs(*study(40, 60), k=3)
    assert np.bincount(np.unique(pairs.treated, return_counts=True)[1]).tolist() == [0, 20, 20]
    assert_allclose(pairs.weights.sum(), 80)


@pytest.mark.usefixtures("solver")
def test_crowds_of_equal_rows():
    X, marks = study(200, 500)
    X = np.sign(X)
    pairs = match_pairs(X, marks)
    assert_allclose(pairs.distance.sum(), optimum(distances(X, marks)[marks][:, ~marks]).sum())
    assert pairs.optimal and len(pairs.tied)


def test_a_search_that_takes_too_long_still_matches_every_row_and_say_so(monkeypatch):
    monkeypatch.setattr(assignment, "_DENSE_CELLS", 0)
    monkeypatch.setattr(assignment, "_MOST_WORK", 100)
    with pytest.warns(DataWarning, match="not proven"):
        pairs = match_pairs(*study(100, 150, shift=2))
    assert len(set(pairs.control)) == 100
    assert not pairs.optimal and "not proven" in str(pairs)


def test_a_large_and_crowded_problem_is_solved_exactly():
    X, marks = study(1500, 3000, shift=0.5)
    white = mahalo.fit(X, groups=marks, ddof=1).transform(X)
    pairs = match_pairs(X, marks)
    assert_allclose(pairs.distance.sum(), optimum(cdist(white[marks], white[~marks])).sum(), 1e-10)
    assert len(match_pairs(*study(1000, 1000), k=100).control) == 1000


@pytest.mark.usefixtures("solver")
@pytest.mark.parametrize(("sizes", "k"), [((60, 150), 1), ((60, 150), 2), ((90, 70), 1)])
@pytest.mark.parametrize("longest", [None, 1.2])
def test_a_caliper_on_one_column(sizes, k, longest):
    X, marks = study(*sizes)
    X[:, 1] = X[:, 1].round(1)
    apart = np.abs(np.subtract.outer(X[:, 1], X[:, 1])).round(6) > 0.1
    costs = np.where(apart, np.inf, distances(X, marks))[marks][:, ~marks]
    costs[costs > (longest or np.inf)] = np.inf
    # A second control is worth less than a first.
    worths = np.tile(1e4 * np.arange(k, 0, -1), sizes[0])[:, None]
    best = costs.repeat(k, axis=0)
    best = best[linear_sum_assignment(np.minimum(best - worths, 0))]
    pairs = match_pairs(X, marks, k=k, caliper={1: 0.1, None: longest})
    assert_allclose(np.sort(pairs.distance), np.sort(best[best < np.inf]))
    assert not apart[pairs.treated, pairs.control].any()
    nearest = np.sort(costs)[:, :k].ravel()
    reused = match_pairs(X, marks, k=k, caliper={1: 0.1, None: longest}, replace=True)
    assert_allclose(reused.distance, nearest[nearest < np.inf])


@pytest.mark.parametrize("treated", [False, True])
def test_a_wild_cell_sets_neither_the_metric_nor_the_balance(people, treated):
    row = int((people.treat == treated).argmax())
    expected = match_pairs(people.drop(index=row), "treat")
    people.loc[row, "b"] = 99999
    with pytest.warns(DataWarning, match="1 row with a missing or wild cell"):
        pairs = match_pairs(people, "treat")
    assert_allclose(pairs.distance, expected.distance)
    assert_allclose([b.after for b in pairs.balance], [b.after for b in expected.balance])
    (finding,) = pairs.findings
    assert (finding.columns, finding.rows.tolist()) == (("b",), [row])
    assert "1 value of `b` is wild (99,999)" in str(pairs)


def test_a_treated_group_that_lies_far_away_is_not_wild():
    X, marks = study(20, 150, shift=40)
    pairs = match_pairs(X, marks)
    assert len(pairs.treated) == 20 and min(row.after for row in pairs.balance) > 20


def test_variance_ratios_and_effective_controls():
    X, marks = study()
    pairs = match_pairs(X, marks, replace=True)
    weights = pairs.weights[~marks]
    assert_allclose(pairs.effective_controls, weights.sum() ** 2 / (weights**2).sum())
    own, table = X[marks].var(axis=0, ddof=1), pd.DataFrame(pairs.balance)
    assert_allclose(table.variance_ratio_before, own / X[~marks].var(axis=0, ddof=1))
    assert_allclose(
        table.variance_ratio_after, own / np.cov(X[~marks].T, aweights=weights).diagonal()
    )


def test_the_effect_allows_for_the_imbalance_that_remains(people):
    people["y"] = 2 * people.treat + 5 * people.a - people.c + 3 * (people.town == "x")
    for options in ({}, {"k": 2, "replace": True}, {"exact": "town"}):
        pairs = match_pairs(people, "treat", outcome="y", **options)
        assert "y" not in pairs.columns
        assert_allclose([pairs.effect, pairs.standard_error], [2, 0], atol=1e-9)
    people["y"] = np.where(people.a > 1, "yes", "no")
    beside = match_pairs(people.drop(columns="y"), "treat", outcome=(people.a > 1).to_numpy())
    assert match_pairs(people, "treat", outcome="y").interval() == beside.interval()
    with pytest.raises(DataError, match="No outcome"):
        _ = match_pairs(people, "treat").effect


@pytest.mark.parametrize("options", [{}, {"k": 3}, {"replace": True}, {"replace": True, "k": 4}])
def test_the_interval_covers(options):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(150):
        X, marks = rng.normal(size=(220, 3)), np.arange(220) < 50
        X[marks] += 0.6
        noise = rng.normal(size=220) * np.exp(0.3 * X[:, 0])
        y = X @ [2, 1, -1] + 0.3 * X[:, 1] ** 2 + marks * (0.4 + X[:, 2]) + noise
        low, high = match_pairs(X, marks, outcome=y, **options).interval(0.8)
        covered += low < 1 < high
    assert stats.binomtest(covered, 150, 0.8).pvalue > 0.002


def test_lazy_frames_and_datasets(people):
    numbers = people.drop(columns="town")
    expected = match_pairs(numbers, "treat").control
    for data in (pl.from_pandas(numbers).lazy(), xr.Dataset.from_dataframe(numbers)):
        assert_array_equal(match_pairs(data, "treat").control, expected)


def test_replacement_takes_the_nearest_and_leaves_the_input_alone():
    X, marks = study()
    pairs = match_pairs(X, marks, k=2, replace=True)
    assert_allclose(pairs.distance, np.sort(distances(X, marks)[marks][:, ~marks])[:, :2].ravel())
    assert_allclose(pairs.weights[~marks], np.bincount(pairs.control, minlength=190)[~marks] / 2)
    match_pairs(X, marks)
    assert_array_equal(X, study()[0])


@pytest.mark.parametrize("replace", [False, True])
def test_ties(replace):
    pairs = match_pairs([[1], [10], [0], [2], [11], [15]], [1, 1, 0, 0, 0, 0], replace=replace)
    assert pairs.tied.tolist() == [0]


def test_units_and_offsets_change_nothing():
    X, marks = study()
    moved = match_pairs(X * [1e-9, 1, 1e9] + [0, 1e8, 0], marks)
    assert_array_equal(moved.control, match_pairs(X, marks).control)


@pytest.mark.parametrize(
    "kind", [lambda f: f, pl.from_pandas, lambda f: f.astype({"town": "category", "a": object})]
)
def test_text_counts_and_identifiers_do_not(people, kind):
    marks, numbers = people.treat.to_numpy(), pd.get_dummies(people.drop(columns="treat"))
    named = people.assign(name=[f"p{row}" for row in range(190)], user_id=range(190))
    with pytest.warns(DataWarning, match="'name', 'user_id'"):
        pairs = match_pairs(kind(named), "treat")
    every = distances(numbers.to_numpy(float), marks)
    assert_allclose(pairs.distance.sum(), optimum(every[marks][:, ~marks]).sum())
    assert pairs.columns == ("a", "b", "c", "town")
    unit = np.sqrt((numbers[marks].var() + numbers[~marks].var()) / 2)
    table = pd.DataFrame(pairs.balance)
    assert_allclose(table.before, (numbers[marks].mean() - numbers[~marks].mean()) / unit)
    after = (numbers.iloc[pairs.treated].mean() - numbers.iloc[pairs.control].mean()) / unit
    assert_allclose(table.after, after, atol=1e-12)
    ax = mahalo.plots.balance(pairs, ax=Figure().subplots())
    drawn = dict(zip(ax.get_yticklabels(), ax.lines[-1].get_xdata(), strict=True))
    assert {k.get_text(): v for k, v in drawn.items()} == dict(table[["covariate", "after"]].values)


def test_dates_and_durations_count_as_days(people):
    days = people.a.mul(100).round()
    expected = match_pairs(people.assign(a=days), "treat")
    for column in (pd.to_timedelta(days, "D"), pd.to_datetime(days, unit="D")):
        assert_allclose(match_pairs(people.assign(a=column), "treat").distance, expected.distance)


def test_exact_strata(people):
    marks = people.treat.to_numpy()
    people.loc[marks.argmax(), "town"] = "alone"
    pairs, town = match_pairs(people, "treat", exact="town"), people.town.to_numpy()
    costs = distances(people[list("abc")].to_numpy(), marks) + 1e3 * (town[:, None] != town)
    assert_allclose(pairs.distance.sum(), optimum(costs[marks][:, ~marks], 100).sum())
    assert_array_equal(town[pairs.treated], town[pairs.control])
    assert pairs.unmatched.tolist() == [marks.argmax()]


def test_missing_cells(people):
    gone = [int(people.treat.argmax()), 100, 101]
    people.loc[gone[:2], "a"], people.loc[101, "town"] = np.nan, None
    with pytest.warns(DataWarning, match="Left out 3 rows"):
        pairs = match_pairs(people, "treat")
    assert pairs.incomplete.tolist() == gone
    assert_allclose(pairs.distance, match_pairs(people.dropna(), "treat").distance)
    people.loc[:130, "b"] = np.nan
    with pytest.raises(DataError, match="Column 'b' lacks"):
        match_pairs(people, "treat")
    pairs = match_pairs(people, "treat", missing="indicator")
    assert len(pairs.treated) == 40
    assert {"b: (missing)", "town: (missing)"} <= {row.covariate for row in pairs.balance}


def test_nothing_within_the_caliper():
    pairs = match_pairs(*study(), caliper=0)
    assert len(pairs.unmatched) == 40 and not pairs.weights.any()
    assert "Matched 0 of 40" in str(pairs)


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: match_pairs(f, f.treat), "'treat', which gives the treatment away"),
        (lambda f: match_pairs(f.assign(arm=f.town.where(f.treat, "w")), "treat"), "'arm', which"),
        (lambda f: match_pairs(f, "town"), "holds 'x', 'y', 'z'"),
        (lambda f: match_pairs(f, f.treat + 1), "holds '1', '2'"),
        (lambda f: match_pairs(f, f.treat[:5]), "190"),
        (lambda f: match_pairs(f, "treat", caliper={"town": 1}), "'town' holds text"),
        (lambda f: match_pairs(f, "treat", caliper={"a": -1}), "0 or more"),
        (lambda f: match_pairs(f, "treat", outcome="town"), "outcome must be numbers"),
        (lambda f: match_pairs(f, "nope"), "Cannot select"),
        (lambda f: match_pairs(f, "treat", k=151), "150 controls"),
        (lambda f: match_pairs(f[["treat"]], "treat"), "No column"),
        (lambda f: match_pairs(f.replace(f.a[7], np.inf), "treat"), "Row 7 .*'a'"),
    ],
)
def test_refusals(people, call, message):
    with pytest.raises(DataError, match=message):
        call(people)
