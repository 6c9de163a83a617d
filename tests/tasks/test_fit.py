import contextlib

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import mahalo
from mahalo import DataError, DataWarning, Moments


@pytest.mark.parametrize("family", naive.FAMILIES)
@pytest.mark.parametrize("origin", ["mean", [1.0, -2.0, 0.0]])
def test_closed_forms_are_what_an_optimiser_finds(rng, family, origin):
    X = naive.correlated(rng, 40, 3)

    def unpack(numbers):
        root = np.diag(np.exp(numbers[[0, 0, 0]] if family == "spherical" else numbers[:3]))
        if family == "full":
            root[np.tril_indices(3, -1)] = numbers[3:6]
        return numbers[6:] if origin == "mean" else origin, root @ root.T

    def cost(numbers):
        mean, matrix = unpack(numbers)
        squared = naive.squared_distances(X, mean, matrix).mean()
        return 0.5 * (squared + np.linalg.slogdet(2 * np.pi * matrix)[1])

    best = optimize.minimize(cost, np.zeros(9), method="BFGS", jac="3-point", tol=1e-10)
    g = mahalo.fit(X, family, origin)
    assert g.cross_entropy(X) == pytest.approx(best.fun, abs=1e-10)
    assert_allclose(g.covariance, unpack(best.x)[1], atol=1e-4)
    assert_allclose(g.mean, unpack(best.x)[0], atol=1e-5)


def test_fixed_origin_equals_the_papers_printed_form(rng):
    X = naive.correlated(rng, 40, 3)
    S, delta = naive.covariance(X), 1 - X.mean(axis=0)
    inner = S - np.outer(delta, delta) / (1 + delta @ np.linalg.solve(S, delta))
    assert_allclose(mahalo.fit(X, origin=1).covariance, S @ np.linalg.inv(inner) @ S)


@pytest.mark.parametrize("family", naive.FAMILIES)
def test_weights_are_copies(rng, family):
    X, weights = naive.correlated(rng, 30, 3), rng.integers(0, 4, 30)
    weighted = mahalo.fit(X, family, weights=weights, ddof=1)
    copied = mahalo.fit(np.repeat(X, weights, axis=0), family, ddof=1)
    assert_allclose(weighted.distance(X), copied.distance(X))


@pytest.mark.parametrize("weights", [[0] * 4, [1, 1, 1, -1], [1, 1, np.nan, 1], [1, 1]])
def test_bad_weights(rng, weights):
    with pytest.raises(DataError, match=r"[wW]eight"):
        mahalo.fit(rng.normal(size=(4, 1)), weights=weights)


@pytest.mark.parametrize("family", naive.FAMILIES)
def test_auto_finds_the_family_that_made_the_data(rng, family):
    X = rng.normal(size=(2000, 5))
    X = {"full": naive.correlated(rng, 2000, 5), "diagonal": X * [1, 2, 3, 4, 5], "spherical": X}
    assert mahalo.fit(X[family], "auto").family == mahalo.compare(X[family]).recommended == family


def test_few_rows_are_shrunk_and_stay_usable(rng):
    X = rng.normal(size=(601, 100)) * np.logspace(-9, 9, 100)
    with pytest.warns(DataWarning, match="shrunk"):
        g = mahalo.fit(X[:101])
    assert 80 < np.median(g.squared_distance(X[101:])) < 125
    assert_allclose(g.covariance.diagonal(), X[:101].var(axis=0))
    assert mahalo.fit(X[:200]).shrinkage == 0
    assert_allclose(mahalo.fit(X[:101], shrinkage=0).covariance, naive.covariance(X[:101]), 1e-9)
    with pytest.raises(DataError, match="takes 1 more"):
        mahalo.fit(X[:100], shrinkage=0)


def test_incomplete_rows_are_reported_then_refused(rng):
    X = naive.correlated(rng, 100, 3)
    X[:10, 0] = np.nan
    with pytest.warns(DataWarning, match="10 of 100 rows"):
        assert mahalo.fit(X).dropped == 10
    X[5:70, 2] = np.nan
    with pytest.raises(
        DataError, match=r'column 2: 30 complete rows with it, 90 without.*"em".*"drop"'
    ):
        mahalo.fit(X)
    assert_allclose(mahalo.fit(X, missing="drop").covariance, naive.covariance(X[70:]))
    assert_allclose(mahalo.fit(X, "diagonal", missing="drop").mean, X[70:].mean(axis=0))
    X[:, 1] = np.nan
    with pytest.raises(DataError, match="Every cell is missing in column 1"):
        mahalo.fit(X, "diagonal")


def test_em_matches_the_closed_form_for_one_incomplete_column(rng):
    """With only y missing, the likelihood factors into that of x and a regression of y on x."""
    x, y = naive.correlated(rng, 500, 2).T
    y = np.where(x > np.quantile(x, 0.3), np.nan, x + y)
    seen = ~np.isnan(y)
    slope, intercept = np.polyfit(x[seen], y[seen], 1)
    residual = np.var(y[seen] - slope * x[seen])
    g = mahalo.fit(np.column_stack([x, y]), missing="em")
    assert_allclose(g.mean, [x.mean(), intercept + slope * x.mean()], atol=1e-6)
    expected = x.var() * np.outer([1, slope], [1, slope]) + np.diag([0, residual])
    assert_allclose(g.covariance, expected, atol=1e-6)


def test_em_is_a_maximum_of_the_observed_likelihood(rng):
    X = naive.with_holes(rng, naive.correlated(rng, 150, 4), 0.3)
    weights = rng.integers(1, 3, 150)
    g = mahalo.fit(X * [1e-9, 1, 1, 1e9], weights=weights, missing="em")
    mean = g.mean / [1e-9, 1, 1, 1e9]
    root = np.linalg.cholesky(g.covariance / np.outer([1e-9, 1, 1, 1e9], [1e-9, 1, 1, 1e9]))

    def likelihood(mean, root):
        matrix = root @ root.T
        return sum(
            weight * stats.multivariate_normal.logpdf(row[s], mean[s], matrix[np.ix_(s, s)])
            for row, weight in zip(X, weights, strict=True)
            if (s := ~np.isnan(row)).any()
        )

    best = likelihood(mean, root)
    for _ in range(5):
        step = rng.normal(size=(5, 4)) * 1e-4
        assert likelihood(mean + step[0], root + step[1:]) < best
        assert likelihood(mean - step[0], root - step[1:]) < best


@pytest.mark.parametrize("family", ["full", "diagonal"])
def test_groups_give_the_pooled_covariance(rng, family):
    X, labels = naive.correlated(rng, 90, 3), np.repeat(["a", "b", "c"], [20, 30, 40])
    X[labels == "b"] += 50
    scatter = sum(naive.covariance(X[labels == name]) * (labels == name).sum() for name in "abc")
    expected = scatter / 87 * (np.eye(3) if family == "diagonal" else 1)
    g = mahalo.fit(X, family, groups=labels, ddof=1)
    assert_allclose(g.covariance, expected)
    assert_allclose(g.mean, X.mean(axis=0))


@pytest.mark.parametrize(
    "options",
    [
        {"family": "round"},
        {"rotation": "varimax"},
        {"origin": "median"},
        {"origin": [1, 2, 3]},
        {"origin": 0, "ddof": 1},
        {"family": "diagonal", "shrinkage": 0.5},
        {"shrinkage": 2},
        {"ddof": 20},
        {"groups": np.arange(20)},
    ],
)
def test_senseless_options_are_refused(rng, options):
    with pytest.raises(DataError):
        mahalo.fit(rng.normal(size=(20, 2)), **options)


def test_moments_cannot_be_reweighted(rng):
    with pytest.raises(DataError, match="not their Moments"):
        mahalo.fit(Moments.of(rng.normal(size=(20, 2))), weights=np.ones(20))


@pytest.mark.parametrize(
    "options", [{}, {"robust": True}, {"missing": "em"}, {"family": "diagonal"}]
)
def test_weights_may_be_shares(rng, options):
    X = naive.correlated(rng, 80, 3)
    X[0, 0] = np.nan if "missing" in options else 1
    shares = mahalo.fit(X, weights=np.full(80, 1 / 80), **options)
    plain = mahalo.fit(X, **options)
    assert_allclose(shares.covariance, plain.covariance)
    assert shares.count == pytest.approx(plain.count)


def test_shares_stand_for_their_effective_number_of_rows(rng):
    X, weights = naive.correlated(rng, 80, 3), rng.dirichlet(np.ones(80))
    count = 1 / (weights @ weights)
    g = mahalo.fit([X[:30], X[30:]], weights=weights, ddof=1)
    assert g.count == pytest.approx(count)
    assert_allclose(g.covariance, np.cov(X.T, aweights=weights))
    labels = np.arange(80) % 2
    for job in (mahalo.fit_classifier, lambda X, y, **more: mahalo.cluster(X, **more).model):
        model = job(X, labels, weights=weights)
        assert sum(part.count for part in model.gaussians) == pytest.approx(count)


def test_scaled_moments_are_those_of_scaled_weights(rng):
    X = naive.with_holes(rng, naive.correlated(rng, 60, 3), 0.05)
    faded = Moments.of(X[:40]) * 0.25 + 2 * Moments.of(X[40:])
    weighted = Moments.of(X, np.repeat([0.25, 2], [40, 20]))
    for name in ("count", "dropped", "mean", "covariance"):
        assert_allclose(getattr(faded, name), getattr(weighted, name))
    with pytest.raises(DataError, match="0 or more"):
        faded * -1


@pytest.mark.parametrize("sizes", [[300, 500, 400], [8] * 150])
def test_a_robust_fit_within_groups(rng, sizes):
    labels, truth = np.repeat(np.arange(len(sizes)), sizes), np.array([[2, 1.2], [1.2, 1]])
    X = rng.multivariate_normal([0, 0], truth, len(labels)) + 100 * labels[:, None]
    X[::25] += [40, -40]
    assert mahalo.fit(X, groups=labels).covariance[1, 1] > 40
    robust = mahalo.fit(X, groups=labels, robust=True, ddof=1)
    assert_allclose(robust.covariance, truth, rtol=0.15)
    chunked = mahalo.fit([X[:450], X[450:]], groups=labels, robust=True, ddof=1)
    assert_allclose(chunked.covariance, robust.covariance)


def test_em_within_groups_matches_the_regression_with_an_intercept_for_each(rng):
    labels = np.arange(600) % 3
    x, y = (naive.correlated(rng, 600, 2) + 20 * labels[:, None]).T
    centred = x - (np.bincount(labels, x) / 200)[labels]
    seen = centred < np.quantile(centred, 0.6)
    design = np.column_stack([x, np.eye(3)[labels]])[seen]
    (slope, *_), (residual,) = np.linalg.lstsq(design, y[seen])[:2]
    expected = centred.var() * np.outer([1, slope], [1, slope]) + np.diag(
        [0, residual / seen.sum()]
    )
    g = mahalo.fit(np.column_stack([x, np.where(seen, y, np.nan)]), groups=labels, missing="em")
    assert_allclose(g.covariance, expected, atol=1e-6)


def test_a_robust_fit_of_every_observed_cell(rng):
    X = naive.correlated(rng, 3000, 4)
    truth = naive.covariance(X)
    X[:150] += 50 * X.std(axis=0)
    g = mahalo.fit(naive.with_holes(rng, X, 0.25), robust=True, missing="em")
    assert_allclose(np.linalg.eigvals(np.linalg.solve(truth, g.covariance)), 1, atol=0.1)
    assert g.count > 2700


@pytest.mark.filterwarnings("ignore:.*were shrunk")
@pytest.mark.parametrize("noise", [1e-4, 1e-2, 10])
def test_shrinkage_fades_out(rng, noise):
    X = rng.normal(size=(2000, 5)) @ rng.normal(size=(5, 60)) + noise * rng.normal(size=(2000, 60))
    fits = [mahalo.fit(X[:rows]) for rows in range(55, 123)]
    medians = np.array([np.median(g.squared_distance(X[1000:])) for g in fits])
    assert np.abs(np.diff(medians)).max() < 0.1 * medians[-1]
    assert medians.max() < 3 * 60


@pytest.mark.parametrize("family", [*naive.FAMILIES, "low-rank"])
def test_a_ridge_is_added_to_each_variance(rng, family):
    X = naive.correlated(rng, 50, 4)
    expected = mahalo.fit(X, family).covariance + 0.3 * np.eye(4)
    assert_allclose(mahalo.fit(X, family, ridge=0.3).covariance, expected)


def test_a_ridge_determines_a_covariance_of_few_rows(rng):
    X = naive.correlated(rng, 3, 8)
    g = mahalo.fit(X, shrinkage=0, ridge=0.01)
    assert_allclose(g.covariance, naive.covariance(X) + 0.01 * np.eye(8))


@pytest.mark.filterwarnings("ignore:The Gaussian has rank")
def test_a_ridge_is_advised_only_where_it_would_help(rng):
    X = np.maximum(rng.normal(size=(200, 3)) - [0, 0, 9], 0)
    with pytest.warns(DataWarning, match="fit with a ridge"):
        assert mahalo.fit(X).distance([1, 1, 0.1]) == np.inf
    assert mahalo.fit(X, ridge=0.01).distance([1, 1, 0.1]) < 3
    total = np.column_stack([X[:, :2], X.sum(axis=1)])
    by_hand = mahalo.Gaussian([0, 0, 0], [1, 1, 0])
    for score in (mahalo.fit(total).distance, by_hand.distance):
        with pytest.warns(DataWarning, match="infinity") as caught:
            score([[1, 1, 0.1]])
        assert "ridge" not in str(caught[0].message)


@pytest.mark.parametrize("groups", [None, np.arange(400) % 3])
@pytest.mark.parametrize("noise", [0, 1e-6, 1e-4])
def test_em_beside_a_formula_settles_and_keeps_it(rng, monkeypatch, noise, groups):
    monkeypatch.setattr("mahalo.fitting.estimate.em._MOST_PASSES", 60)
    X = naive.correlated(rng, 400, 5)
    whole = np.column_stack([X[:, 0] - 2 * X[:, 3] + noise * rng.normal(size=400), X])
    holed = naive.with_holes(rng, whole, 0.15)
    with contextlib.nullcontext() if noise else pytest.warns(DataWarning, match="rank 5, not 6"):
        g = mahalo.fit(holed, missing="em", groups=groups)
    formula = np.array([1, -1, 0, 0, 2, 0])
    assert (formula @ g.covariance @ formula) == pytest.approx(noise**2, rel=0.3, abs=1e-13)
    assert g.squared_distance(whole).mean() == pytest.approx(g.rank, rel=0.1)
    assert not np.isinf(g.distance(holed)).any()
