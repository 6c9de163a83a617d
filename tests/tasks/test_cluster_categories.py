import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import multivariate_t
from sklearn.metrics import adjusted_rand_score

import mahalo
from mahalo.tasks.cluster import driver


def noise(rng, count, levels=(2, 3, 5)):
    return {f"n{size}": rng.choice(list("abcdefgh")[:size], count) for size in levels}


def answers(rng, truth, columns=6, sure=0.8):
    """Each is the row's group, or else one of four at random."""
    codes = np.where(
        rng.random((columns, len(truth))) < sure, truth, rng.integers(4, size=(columns, len(truth)))
    )
    return {f"q{index}": np.array(list("wxyz"))[own] for index, own in enumerate(codes)}


@pytest.fixture
def customers(rng):
    """Students earn less, but too little less for the numbers alone to show two groups."""
    student = np.arange(600) < 180
    numbers = {"income": rng.normal(40 - 18 * student, 9), "age": rng.normal(40, 5, 600)}
    return pd.DataFrame({"student": student, **numbers, **noise(rng, 600, [3])})


@pytest.mark.parametrize(("count", "width"), [(80, 2), (1000, 2), (300, 0)])
def test_unrelated_categories_make_no_clusters(count, width):
    def clusters(rng):
        numbers = {f"x{index}": rng.normal(size=count) for index in range(width)}
        return mahalo.cluster(pd.DataFrame(numbers | noise(rng, count))).n_clusters

    assert [clusters(np.random.default_rng(seed)) for seed in range(10)].count(1) >= 9


@pytest.mark.parametrize("count", [None, 3])
def test_unrelated_categories_hide_no_clusters(rng, count):
    truth = np.arange(300) % 3
    numbers = pd.DataFrame(rng.normal(size=(300, 3)) + 7 * np.eye(3)[truth], columns=list("xyz"))
    found = mahalo.cluster(numbers.assign(**noise(rng, 300)), count)
    assert adjusted_rand_score(truth, found.labels) == 1


@pytest.mark.parametrize("family", ["auto", "spherical"])
@pytest.mark.parametrize("rows", [300, 3000])
def test_categories_alone(rng, rows, family, tmp_path):
    truth = np.arange(rows) % 3
    frame = pl.DataFrame(answers(rng, truth) | noise(rng, rows, [2]))
    found = mahalo.cluster(frame, None if family == "auto" else 3, family)
    assert adjusted_rand_score(truth, found.labels) > 0.93
    assert (found.columns, found.means.shape, found.parameters) == ((), (3, 0), 2 + 3 * 19)
    own = found.model.logpdf(frame) + found.model.log_posterior(frame).max(axis=1)
    assert found.cost == pytest.approx(-own.mean(), abs=1e-3)
    mahalo.save(found.model, tmp_path / "model.npz")
    loaded = mahalo.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(frame), found.labels)
    assert 0 < loaded.pvalue(frame).min() < 0.05


def test_a_few_patterns_count_as_often_as_they_occur():
    frame = pd.DataFrame({"a": list("xxyy"), "b": list("ppqq"), "c": list("uvuv")})
    assert list(mahalo.cluster(frame.loc[np.repeat(range(4), [60, 60, 40, 40])]).sizes) == [120, 80]


def test_a_category_that_goes_with_the_numbers_makes_clusters(customers):
    assert mahalo.cluster(customers[["income", "age"]]).n_clusters == 1
    found = mahalo.cluster(customers)
    np.testing.assert_array_equal(found.labels, customers.student)
    students = customers[customers.student]
    np.testing.assert_allclose(found.means[1], students[["income", "age"]].mean())
    level, income = found.findings[1].traits
    assert level == ("student", True, 1, 0)
    assert income[:3] == ("income", None, pytest.approx(students.income.median(), abs=0.2))
    assert str(found.findings[1]).startswith("Cluster 1 has 180 rows (30%): `student` always True")
    assert "1: `student` always True (others 0%); `income` about 2" in repr(found)


def test_the_density_is_that_of_latent_classes(customers):
    found = mahalo.cluster(customers[["student", "income", "age"]])
    densities = 0
    for label, share, gaussian in found.model.components:
        chance = np.where(customers.student == label, 1, 0)
        law = multivariate_t(gaussian.mean, gaussian.covariance, 6)
        densities += share * chance * law.pdf(customers[["income", "age"]])
    assert np.median(abs(found.model.logpdf(customers) - np.log(densities))) < 0.02


def test_columns_that_are_left_out_still_describe(rng):
    truth = np.repeat([0, 1], [120, 80])
    X = np.column_stack([truth + 5, rng.normal(10 * truth), rng.normal(size=200)])
    frame = pd.DataFrame({"site": np.array(["north", "south"])[truth], "x": X[:, 1], "y": X[:, 2]})
    found = mahalo.cluster(frame, columns=["x", "y"])
    assert found.model.columns == ("x", "y")
    assert found.findings[1].columns == ("x", "site")
    assert found.findings[1].traits[1].level == "south"
    nameless = mahalo.cluster(X, columns=[1, 2], categories=[0])
    assert (nameless.columns, nameless.findings[1].columns) == ((1, 2), (1, 0))
    assert nameless.findings[1].traits[1].level == 6
    assert X[3, 1].tobytes() not in (pickled := pickle.dumps(nameless))
    assert str(pickle.loads(pickled)) == str(nameless)


def test_saved_models_keep_their_levels_and_take_new_ones(customers, tmp_path):
    customers.loc[::7, "n3"] = None
    clusterer = mahalo.CrossEntropyClustering().fit(customers)
    mahalo.save(clusterer, tmp_path / "model.npz")
    model = mahalo.load(tmp_path / "model.npz")
    assert model.levels == {"student": (False, True), "n3": ("a", "b", "c")}
    np.testing.assert_array_equal(
        model.predict(customers[::-1].iloc[:, ::-1]), clusterer.labels_[::-1]
    )
    new = customers[:1].assign(n3="never seen")
    np.testing.assert_array_equal(model.posterior(new), model.posterior(customers[:1]))
    assert clusterer.score(new) == pytest.approx(model.logpdf(new)[0])
    assert np.mean(model.pvalue(customers) < 0.1) == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("sampled", [10_000, 250])
def test_chunks_dask_and_any_order_agree(rng, customers, sampled, monkeypatch):
    import dask.dataframe as dd

    monkeypatch.setattr(driver, "SAMPLE_ROWS", sampled)
    frame = customers.assign(student=np.where(customers.student, "yes", "no"))
    frame.loc[::9, "age"] = np.nan
    expected = mahalo.cluster(frame)
    cases = [[frame[:100], frame[100:]], dd.from_pandas(frame, npartitions=3), pl.DataFrame(frame)]
    for data in cases:
        found = mahalo.cluster(data)
        np.testing.assert_array_equal(np.asarray(found.labels), expected.labels)
        assert found.cost == pytest.approx(expected.cost, abs=1e-10)
        assert str(found.findings) == str(expected.findings)
    if sampled > len(frame):
        mixed = mahalo.cluster(frame.iloc[rng.permutation(600), ::-1])
        assert mixed.cost == pytest.approx(expected.cost, abs=1e-10)


def test_a_constant_number_beside_categories(rng):
    truth = np.arange(300) % 3
    frame = pd.DataFrame({"year": 2020, **answers(rng, truth)})
    with pytest.warns(mahalo.DataWarning, match="'year' is constant"):
        found = mahalo.cluster(frame)
    assert adjusted_rand_score(truth, found.labels) > 0.93
