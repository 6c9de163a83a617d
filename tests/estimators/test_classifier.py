import pickle

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from mahalo import DataError, GaussianClassifier, Rescaler


def classes(rng, each=60):
    X = np.vstack([naive.correlated(rng, each, 3) for _ in range(3)])
    return X, np.repeat(["a", "b", "c"], each)


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({"family": "diagonal"}, GaussianNB(var_smoothing=0)),
        ({"pooled": True}, LinearDiscriminantAnalysis(solver="lsqr")),
    ],
)
def test_equals_its_peer(rng, options, peer):
    X, y = classes(rng)
    ours = GaussianClassifier(shrinkage=0, **options).fit(X, y)
    assert_allclose(ours.predict_proba(X), peer.fit(X, y).predict_proba(X), atol=1e-10)
    assert_array_equal(ours.predict(X), peer.predict(X))


def test_log_probabilities_and_distances_by_formula(rng):
    X, y = classes(rng)
    rows, fitted = np.vstack([X, X * 300]), GaussianClassifier(shrinkage=0).fit(X, y)
    parts = [(X[y == c].mean(axis=0), naive.covariance(X[y == c])) for c in "abc"]
    logs = np.array([stats.multivariate_normal(*part).logpdf(rows) for part in parts]).T
    assert fitted.predict_proba(rows).min() == 0
    assert_allclose(fitted.predict_log_proba(rows), special.log_softmax(logs, 1), atol=1e-9)
    squared = np.array([naive.squared_distances(rows, *part) for part in parts]).T
    assert_allclose(fitted.distance(rows) ** 2, squared)
    two = GaussianClassifier(shrinkage=0).fit(X[y != "c"], y[y != "c"])
    assert_allclose(two.decision_function(rows), logs[:, 1] - logs[:, 0], atol=1e-9)


@pytest.mark.parametrize("each", [12, 2000])
@pytest.mark.parametrize("family", ["full", "diagonal"])
def test_partial_fit_equals_fit_from_one_row_of_one_class_on(rng, each, family):
    X, y = classes(rng, each)
    weights, model = np.ones(len(X)), GaussianClassifier(family)
    weights[3:20] = 2
    for rows in np.split(np.arange(len(X)), [1, 3, 20, len(X) - 5]):
        model.partial_fit(X[rows], y[rows], sample_weight=weights[rows] if rows[0] == 3 else None)
    whole = GaussianClassifier(family).fit(X, y, weights)
    assert_array_equal(model.evidence_.sample.values, whole.evidence_.sample.values)
    assert model.mixture_.shrinkage == whole.mixture_.shrinkage
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-10)


def test_partial_fit_aligns_numbered_columns(rng):
    X, y = classes(rng)
    frame, model = pd.DataFrame(X), GaussianClassifier()
    model.partial_fit(frame[:90], y[:90]).partial_fit(frame[90:][[2, 0, 1]], y[90:])
    assert_allclose(model.predict_proba(X), GaussianClassifier().fit(X, y).predict_proba(X))


def test_a_declared_class_without_rows_keeps_its_column(rng):
    X, y = classes(rng)
    model = GaussianClassifier().partial_fit(X[y != "b"], y[y != "b"], classes=["c", "b", "a"])
    expected = GaussianClassifier().fit(X[y != "b"], y[y != "b"]).predict_proba(X)
    assert model.classes_.tolist() == ["a", "b", "c"]
    assert_allclose(model.predict_proba(X), np.insert(expected, 1, 0, axis=1))
    assert_array_equal(model.classes_[model.decision_function(X).argmax(axis=1)], model.predict(X))
    with pytest.raises(DataError, match="y holds \\['z'\\]"):
        model.partial_fit(X[:1], ["z"])
    assert model.partial_fit(X[y == "b"], y[y == "b"]).mixture_.shares == pytest.approx([1 / 3] * 3)


def test_a_column_name_is_not_taken_for_labels(rng):
    X, y = classes(rng)
    with pytest.raises(DataError, match="not the name 'y'"):
        GaussianClassifier().fit(pd.DataFrame(X, columns=list("pqr")).assign(y=y), "y")


def test_grid_search_finds_the_family_that_the_data_needs(rng):
    # The classes differ only in the sign of their correlation.
    first, y = rng.normal(size=300), np.arange(300) % 2
    X = np.column_stack([first, first * (2 * y - 1) + rng.normal(size=300) * 0.1])
    pipeline = make_pipeline(Rescaler("diagonal"), GaussianClassifier())
    grid = {"gaussianclassifier__family": ["diagonal", "full"]}
    search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {"gaussianclassifier__family": "full"}
    assert search.best_score_ > 0.95


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_pickle_holds_no_row_and_goes_on_learning(rng, method):
    y = np.arange(300) % 2
    X = rng.normal(size=(300, 3)) + y[:, None]
    model = getattr(GaussianClassifier(), method)(X[:290], y[:290])
    saved = pickle.dumps(model)
    assert not any(cell.tobytes() in saved for cell in X.ravel())
    copy = pickle.loads(saved)
    assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    mixture = copy.partial_fit(X[290:], y[290:]).mixture_
    assert mixture.shrinkage == model.mixture_.shrinkage
    assert_allclose([g.mean for g in mixture.gaussians], [X[y == c].mean(axis=0) for c in (0, 1)])
    assert_allclose(mixture.pvalue(X), model.mixture_.pvalue(X), atol=0.15)


def test_a_copy_keeps_its_components_and_warps_until_it_has_seen_as_many_rows(rng):
    corners = rng.integers(0, 2, (1300, 2))
    X, y = np.exp(corners + 0.15 * rng.normal(size=(1300, 2))) ** 2, corners.sum(axis=1) % 2
    model = GaussianClassifier().fit(X[:400], y[:400])
    copy = pickle.loads(pickle.dumps(model)).partial_fit(X[400:420], y[400:420])
    assert copy.mixture_.warps == model.mixture_.warps != {}
    assert sum(g.count for _, _, g in copy.mixture_.components) == pytest.approx(420)
    assert copy.score(X, y) > 0.99
    assert copy.partial_fit(X[420:], y[420:]).mixture_.warps != model.mixture_.warps
    assert copy.score(X, y) > 0.99


def test_boosting(rng):
    X = rng.normal(size=(300, 3))
    y = X[:, 0] + X[:, 1] ** 2 + rng.normal(size=300) > 1
    boosted = AdaBoostClassifier(GaussianClassifier(), n_estimators=6, random_state=0).fit(X, y)
    assert len(boosted.estimators_) > 1
    assert boosted.score(X, y) > 0.75


def test_transform_in_a_pipeline(rng):
    X, y = classes(rng)
    found = GaussianClassifier().set_output(transform="pandas").fit_transform(X, y)
    assert list(found.columns) == ["ld1", "ld2"]
    assert_allclose(found, GaussianClassifier().fit(X, y).mixture_.transform(X))


def test_dates_as_classes(rng):
    X, y = classes(rng)
    days = np.repeat(np.array(["2020-01-01", "2021-05-06", "2022-03-04"], "M8[ns]"), 60)
    model = GaussianClassifier().partial_fit(X, days, classes=np.unique(days))
    assert_array_equal(model.classes_, np.unique(days))
    assert model.score(X, days) == GaussianClassifier().fit(X, y).score(X, y)


def test_a_copy_takes_a_small_new_class(rng):
    y = np.arange(6000) % 2
    X = rng.normal(size=(6000, 3)) * np.where(y[:, None], [1, 0.01, 5], 1)
    copy = pickle.loads(pickle.dumps(GaussianClassifier().fit(X, y)))
    assert copy.partial_fit(X[:2] + 9, [2, 2]).predict(X[:2] + 9).tolist() == [2, 2]
