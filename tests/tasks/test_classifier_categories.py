"""Classes with categories, gaps and thresholds, and the invariances of the default fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import mahalo
from mahalo import DataError, DataWarning, GaussianClassifier

EFFECTS = {"north": -2.0, "east": 0.0, "south": 0.5, "west": 2.0}


def customers(rng, count):
    """A frame, its labels, and the true chance of "yes"."""
    frame = pd.DataFrame(
        {
            "age": rng.normal(size=count),
            "region": rng.choice(list(EFFECTS), count),
            "member": rng.random(count) < 0.3,
            "spend": rng.lognormal(size=count),
        }
    )
    chance = special.expit(frame.age + frame.region.map(EFFECTS).astype(float) - 1.5 * frame.member)
    return frame, np.where(rng.random(count) < chance, "yes", "no"), chance.to_numpy()


def test_categories_bring_the_loss_near_the_truth():
    excess = []
    for rng in map(np.random.default_rng, range(8)):
        frame, y, chance = customers(rng, 2600)
        found = (
            mahalo.fit_classifier(part[:600], y[:600]).posterior(part[600:])
            for part in (frame, frame[["age", "spend"]])
        )
        excess.append([log_loss(y[600:], p) - log_loss(y[600:], chance[600:]) for p in found])
    with_them, without = np.mean(excess, axis=0)
    assert with_them < 0.02 < 0.1 < without


def test_a_table_of_categories_alone_gives_its_frequencies():
    errors = []
    for rng in map(np.random.default_rng, range(8)):
        frame = customers(rng, 1500)[0][["region", "member"]]
        chance = special.expit(frame.region.map(EFFECTS).astype(float) - 1.5 * frame.member)
        model = mahalo.fit_classifier(frame, rng.random(1500) < chance)
        errors.append(np.abs(model.posterior(frame)[:, 1] - chance).mean())
    assert np.mean(errors) < 0.035


@pytest.mark.parametrize("options", [{}, {"shrinkage": 0}, {"family": "diagonal"}], ids=str)
def test_levels_are_saved_and_a_new_one_is_a_missing_cell(rng, options, tmp_path):
    frame, y, _ = customers(rng, 300)
    mahalo.save(model := mahalo.fit_classifier(frame, y, **options), tmp_path / "model")
    loaded, shuffled = mahalo.load(tmp_path / "model"), frame.iloc[:, ::-1]
    assert loaded.levels == {"region": tuple(sorted(EFFECTS)), "member": (False, True)}
    assert_array_equal(loaded.posterior(shuffled), model.posterior(frame))
    assert_allclose(loaded.posterior(frame.iloc[3].to_dict()), model.posterior(frame)[3])
    new, missing = frame.assign(region="moon"), frame.assign(region=None)
    assert_array_equal(loaded.posterior(new), loaded.posterior(missing))
    assert (loaded.pvalue(new) > 0).all() and loaded.transform(new).notna().all(axis=None)


def test_codes_that_are_named_and_identifiers_that_are_not(rng):
    frame, y, _ = customers(rng, 300)
    expected = mahalo.fit_classifier(frame, y).posterior(frame)
    codes = frame.assign(region=pd.factorize(frame.region, sort=True)[0] * 7).to_numpy(float)
    assert_allclose(mahalo.fit_classifier(codes, y, categories=[1, 2]).posterior(codes), expected)
    with pytest.warns(DataWarning, match="Left out column 'name'"):
        model = mahalo.fit_classifier(frame.assign(name=[f"n{i}" for i in range(300)]), y)
    assert_allclose(model.posterior(frame), expected)


def test_chunks_batches_and_dask_agree_though_levels_come_late(rng):
    frame, y, _ = customers(rng, 400)
    order = frame.region.to_numpy().argsort()
    frame, y = frame.iloc[order].reset_index(drop=True), y[order]
    spans = [slice(0, 1), slice(1, 5), slice(5, 200), slice(200, 400)]
    estimator = GaussianClassifier()
    for span in spans:
        estimator.partial_fit(frame[span], y[span])
    lazy = pytest.importorskip("dask.dataframe").from_pandas(frame.assign(y=y), 3)
    expected = mahalo.fit_classifier(frame, y).posterior(frame)
    chunked = mahalo.fit_classifier((frame[span] for span in spans), y)
    for model in (estimator.mixture_, chunked, mahalo.fit_classifier(lazy, "y")):
        assert_allclose(model.posterior(frame), expected, atol=1e-9)
    assert_allclose(chunked.posterior(lazy).compute(), expected, atol=1e-9)
    copy = pickle.loads(pickle.dumps(estimator)).partial_fit(frame[:9].assign(region="moon"), y[:9])
    assert_allclose(copy.predict_proba(frame), expected, atol=0.05)


@pytest.mark.filterwarnings("ignore:Classes are told apart")
def test_a_sparse_matrix_is_its_array(rng):
    frame, y, _ = customers(rng, 300)
    steps = make_column_transformer(
        (OneHotEncoder(), ["region", "member"]), remainder="passthrough", sparse_threshold=1
    )
    found = make_pipeline(steps, GaussianClassifier()).fit(frame, y).predict_proba(frame)
    dense = (matrix := steps.transform(frame)).toarray()
    assert_allclose(found, GaussianClassifier().fit(dense, y).predict_proba(dense))
    matrix.resize(300, 10**6)
    with pytest.raises(DataError, match="limit"):
        mahalo.fit_classifier(matrix, y)


def test_incomplete_rows_take_part_and_keep_the_level():
    gaps, rejected = [], []
    for rng in map(np.random.default_rng, range(12)):
        y = np.arange(1300) % 2
        X = rng.normal(size=(1300, 8)) + rng.normal(size=(1300, 1)) + y[:, None] * np.eye(8)[0] * 2
        holed = np.where(rng.random((300, 8)) < 0.25, np.nan, X[:300])  # A tenth stay complete.
        models = [mahalo.fit_classifier(rows, y[:300]) for rows in (holed, X[:300])]
        gaps.append(np.subtract(*(log_loss(y[300:], m.posterior(X[300:])) for m in models)))
        rejected.append((models[0].pvalue(X[300:]) < 0.05).mean())
    assert np.mean(gaps) < 0.03
    assert 0.03 < np.mean(rejected) < 0.07


def test_values_that_recur_within_a_class_are_learnt(rng):
    sites, kinds = rng.normal(size=60), rng.integers(3, size=60)
    site = rng.integers(60, size=2000)
    X, y = np.column_stack([sites[site], rng.normal(size=2000)]), kinds[site]
    model = mahalo.fit_classifier(X[:1000], y[:1000])
    assert (model.predict(X[1000:]) == y[1000:]).mean() > 0.9
    assert_allclose(np.exp(model.log_posterior(X)), model.posterior(X))
    assert_allclose(model.posterior([np.nan, np.nan]), model.shares)
    assert "in steps along column 0" in str(model)


def test_gaussian_classes_are_seldom_corrected():
    y, corrected = np.arange(300) % 3, []
    for rng in map(np.random.default_rng, range(40)):
        model = mahalo.fit_classifier(rng.normal(size=(300, 5)) + np.eye(5)[y], y)
        corrected.append(model._correction is not None)
    assert np.mean(corrected) <= 0.15


@pytest.mark.filterwarnings("ignore:Classes are told apart", "ignore:Left out 1 training row")
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("seed", range(4))
def test_no_order_of_rows_or_columns_matters(seed, missing):
    rng = np.random.default_rng(seed)
    frame, y, _ = customers(rng, 300)
    frame = frame.assign(visits=rng.poisson(2, 300), calls=rng.poisson(frame.spend))
    frame = frame.assign(total=frame.visits + frame.calls, net=frame.age - 2 * frame.calls)
    frame = frame.mask(rng.random(frame.shape) < missing).astype({"member": "boolean"})
    rows = rng.permutation(300)
    for table in (frame, frame.drop(columns=["region", "member"])):
        other = table.iloc[rows, rng.permutation(table.shape[1])]
        first, second = mahalo.fit_classifier(table, y), mahalo.fit_classifier(other, y[rows])
        assert_allclose(second.posterior(table), first.posterior(table), atol=1e-6)


def test_reject_keeps_its_level_among_many_small_far_classes():
    y, rates = np.arange(1400) % 40, []
    for rng in map(np.random.default_rng, range(20)):
        X = rng.normal(size=(1400, 100)) + 5 * rng.normal(size=(40, 100))[y]
        model = mahalo.fit_classifier(X[:400], y[:400], pooled=True, shrinkage=0)
        rates.append((model.pvalue(X[400:]) < 0.05).mean())
    assert 0.035 < np.mean(rates) < 0.06


@pytest.mark.parametrize("options", [{}, {"pooled": True}, {"shrinkage": 0}], ids=str)
def test_one_row_gets_what_it_gets_in_a_batch(rng, options):
    y = np.arange(300) % 3
    X = np.exp(rng.normal(size=(300, 4)) + np.eye(4)[y])
    estimator = GaussianClassifier(**options).fit(X, y)
    X[1, 2], X[2] = np.nan, 1e200
    alone = np.vstack([estimator.predict_proba(X[[row]]) for row in range(9)])
    assert_allclose(alone, estimator.predict_proba(X[:9]), atol=1e-12)


def test_a_pooled_pickle_holds_few_matrices_and_goes_on_exactly(rng):
    y = np.arange(2000) % 40
    X = rng.normal(size=(2000, 60)) + rng.normal(size=(40, 60))[y]
    saved = pickle.dumps(GaussianClassifier(pooled=True, shrinkage=0).fit(X[:1900], y[:1900]))
    assert len(saved) < 20 * 8 * 60 * 60
    expected = GaussianClassifier(pooled=True, shrinkage=0).fit(X, y).distance(X)
    assert_allclose(pickle.loads(saved).partial_fit(X[1900:], y[1900:]).distance(X), expected)


def test_choices_stay_until_the_rows_have_grown_by_a_quarter(rng):
    y = np.arange(500) % 2
    X = rng.lognormal(y[:, None], size=(500, 3))
    model = GaussianClassifier().partial_fit(X[:400], y[:400])
    warps = model.mixture_.warps
    assert model.partial_fit(X[400:450], y[400:450]).mixture_.warps == warps != {}
    assert sum(g.count for g in model.mixture_.gaussians) == pytest.approx(450)
    expected = GaussianClassifier().fit(X, y).predict_proba(X)
    assert_allclose(model.partial_fit(X[450:], y[450:]).predict_proba(X), expected, atol=1e-9)


def test_common_patterns_of_categories_are_not_rejected():
    rates = []
    for rng in map(np.random.default_rng, range(10)):
        X = rng.random((3000, 3)) < [0.05, 0.2, 0.3]
        y = rng.random(3000) < 0.3 + 0.4 * X[:, 1]
        model = mahalo.fit_classifier(X[:1500] * 1.0, y[:1500])
        rates.append((model.pvalue(X[1500:] * 1.0) < 0.01).mean())
    assert max(rates) < 0.04 and np.mean(rates) < 0.015
