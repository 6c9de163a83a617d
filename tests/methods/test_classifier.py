import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import datasets
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB

import mahalo
from mahalo import DataError, DataWarning
from mahalo.covariance import FAMILIES
from mahalo.methods.classify import ClassifierOptions, tuning
from mahalo.methods.classify.classes import Classes
from mahalo.methods.classify.validation import cross_validate, neighbour_accuracies
from mahalo.moments.groups import Groups
from mahalo.rows import as_rows


@pytest.fixture
def iris():
    return datasets.load_iris(return_X_y=True)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("ddof", [0, 1])
def test_no_shrinkage_is_the_textbook_rule(iris, pooled, ddof):
    X, y = iris[0][20:], iris[1][20:]
    parts = [X[y == label] for label in range(3)]
    within = sum(naive.covariance(part) * len(part) for part in parts) / (len(X) - 3 * ddof)
    scores = [
        np.log(len(part))
        + stats.multivariate_normal.logpdf(
            X, part.mean(axis=0), within if pooled else naive.covariance(part, ddof)
        )
        for part in parts
    ]
    model = mahalo.fit_classifier(X, y, pooled=pooled, shrinkage=0, ddof=ddof)
    assert_allclose(model.posterior(X), special.softmax(scores, axis=0).T, atol=1e-12)


def test_diagonal_is_naive_bayes(iris):
    model = mahalo.fit_classifier(*iris, "diagonal", shrinkage=0, priors={0: 1, 1: 1, 2: 8})
    peer = GaussianNB(priors=[0.1, 0.1, 0.8], var_smoothing=0).fit(*iris)
    assert_allclose(model.posterior(iris[0]), peer.predict_proba(iris[0]), atol=1e-12)


@pytest.mark.filterwarnings("ignore:Classes are told apart")
@pytest.mark.parametrize(
    ("name", "least"), [("iris", 0.96), ("wine", 0.98), ("breast_cancer", 0.96), ("digits", 0.975)]
)
def test_default_accuracy(name, least):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    scores = [(mahalo.fit_classifier(X[a], y[a]).predict(X[b]) == y[b]).mean() for a, b in folds]
    assert np.mean(scores) >= least


@pytest.mark.parametrize("family", ["full", "diagonal"])
def test_units_offsets_and_dependent_columns_change_nothing(iris, family):
    X, y = iris
    plain = mahalo.fit_classifier(X, y, family)
    extra = [np.full(150, 0.3)] + [X[:, 0] - X[:, 3]] * (family == "full")
    moved = (np.column_stack([X, *extra]) + 1e4) * np.logspace(-9, 9, 4 + len(extra))
    with pytest.warns(DataWarning, match="column 4 is constant"):
        model = mahalo.fit_classifier(moved, y, family)
    assert model.shrinkage == plain.shrinkage
    assert_allclose(model.posterior(moved), plain.posterior(X), atol=1e-8)
    assert_allclose(model.distance(moved), plain.distance(X), rtol=1e-8)


@pytest.mark.parametrize("family", naive.FAMILIES)
def test_leaving_one_out_matches_a_refit(rng, family):
    X, y = naive.correlated(rng, 24, 3), np.arange(24) % 2
    classes = Classes.of(
        Groups.of(FAMILIES[family].sums, as_rows(X, labels=y)), FAMILIES[family], 0, None
    )
    scale = np.sqrt(classes.target)
    steps = (X - classes.means[y]) / scale
    trial = tuning._Trial(classes, steps, y, scale, np.array([0.4]), np.array([0.2]))
    expected = []
    for row in range(24):
        rest, labels = np.delete(X, row, axis=0), np.delete(y, row)
        scatters = [naive.covariance(rest[labels == k]) * (labels == k).sum() for k in (0, 1)]
        matrix = 0.8 * (0.6 * scatters[0] / 12 + 0.4 * sum(scatters) / 24) + 0.2 * np.diag(scale**2)
        if family != "full":
            matrix = np.diag(matrix) if family == "diagonal" else np.trace(matrix) / 3
        expected.append(stats.multivariate_normal.logpdf(X[row], rest[labels == 0].mean(0), matrix))
    assert np.ptp(-trial.costs(0)[0, 0] / 2 - expected) < 1e-10


@pytest.mark.parametrize("family", naive.FAMILIES)
def test_tiny_classes_wide_data_and_perfect_separators(rng, family):
    y = np.repeat([0, 1, 2, 3], [20, 4, 2, 1])
    X, new = rng.normal(size=(2, 27, 40)) + 3 * rng.normal(size=(4, 40))[y]
    X[:, 0] = new[:, 0] = y
    model = mahalo.fit_classifier(X, y, family)
    assert_array_equal(model.predict(new), y)
    assert np.isfinite(model.distance(new)).all()
    with pytest.raises(DataError, match="no spread"):
        mahalo.fit_classifier(X, y, family, shrinkage=0)


def test_posteriors_far_away_and_with_missing_cells(iris):
    X, y = iris
    model = mahalo.fit_classifier(X, y)
    far = model.posterior(X[:4] * np.array([[1e3], [1e10], [-1e160], [1e300]]))
    assert_allclose(far.sum(axis=1), 1)
    assert_array_equal(far[1], far[3])
    smaller = mahalo.Mixture(
        model.labels, model.shares, [g.marginal([0, 3]) for g in model.gaussians]
    )
    assert_allclose(
        model.posterior(X * [1, np.nan, np.nan, 1]), smaller.posterior(X[:, [0, 3]]), atol=1e-12
    )


def test_rejection(iris):
    model = mahalo.fit_classifier(*iris)
    assert model.predict([iris[0][0], [9, 1, 1, 9]], reject=0.001).tolist() == [0, None]


def test_weights_are_copies(iris, rng):
    weights = rng.integers(0, 4, 150)
    copies = [np.repeat(part, weights, axis=0) for part in iris]
    weighted, copied = mahalo.fit_classifier(*iris, weights=weights), mahalo.fit_classifier(*copies)
    assert_allclose(weighted.posterior(iris[0]), copied.posterior(iris[0]), atol=1e-12)


def test_chunks_give_the_same_model_in_one_pass(rng, tmp_path):
    y = np.sort(rng.choice(["ant", "bee", "cat"], 9000, p=[0.8, 0.19, 0.01]))
    X = naive.correlated(rng, 9000, 3) + (y == "bee")[:, None]
    whole = mahalo.fit_classifier(X, y)
    mahalo.save(mahalo.fit_classifier(iter(np.array_split(X, 7)), y), tmp_path / "model.npz")
    loaded = mahalo.load(tmp_path / "model.npz")
    assert loaded.shrinkage == whole.shrinkage
    assert_allclose(loaded.posterior(X), whole.posterior(X), atol=1e-12)
    assert_array_equal(loaded.predict(X), whole.predict(X))


def test_labels(iris):
    X, y = iris
    with pytest.warns(DataWarning, match="2 rows with no label"):
        model = mahalo.fit_classifier(X, [None, np.nan, *np.array(["c", "b", "a"])[y[2:]]])
    assert model.labels.tolist() == ["a", "b", "c"]
    for labels, message in [(y * 0, "only one class"), (y[1:], "150 rows"), (["a", *y[1:]], "mix")]:
        with pytest.raises(DataError, match=message):
            mahalo.fit_classifier(X, labels)


def test_cross_validation_does_not_reward_memory(rng):
    X, y = rng.normal(size=(200, 45)), rng.integers(0, 2, 200)
    validation = cross_validate(as_rows(X, labels=y), ClassifierOptions(shrinkage=0))
    assert_array_equal(validation.confusion.sum(axis=1), np.bincount(y))
    assert validation.accuracy < 0.65 < 0.95 < (validation.model.predict(X) == y).mean()


def test_neighbour_accuracy_on_wine():
    X, y = datasets.load_wine(return_X_y=True)
    accuracies = neighbour_accuracies(as_rows(X, labels=y))
    assert_allclose(list(accuracies.values()), [0.93, 0.96, 0.71, 0.99], atol=0.02)


def test_a_spherical_classifier_takes_a_constant_column(rng):
    y = np.arange(200) % 2
    X = np.column_stack([rng.normal(size=200) + 9 * y, np.ones(200)])
    assert (mahalo.fit_classifier(X, y, "spherical").predict(X) == y).all()


@pytest.mark.parametrize("apart", [1e3, 1e8, 1e11])
def test_classes_far_apart_keep_every_column(rng, apart):
    y = np.arange(400) % 2
    X = naive.correlated(rng, 400, 3) + apart * y[:, None]
    near = X[y == 0]
    expected = naive.squared_distances(near, near.mean(axis=0), naive.covariance(near))
    model = mahalo.fit_classifier(X, y, shrinkage=0)
    np.testing.assert_allclose(model.distance(near)[:, 0] ** 2, expected, rtol=1e-9)


def test_components_with_one_label_are_one_group(tmp_path):
    standard, far = mahalo.Gaussian([0.0], 1), mahalo.Gaussian([10.0], 4)
    equal = mahalo.Mixture(["a", "a", "b"], [0.3, 0.3, 0.4], [standard] * 3)
    assert equal.predict([[0.5]]).tolist() == ["a"]
    assert_allclose(equal.posterior([[0.5]]), [[0.6, 0.4]])
    mahalo.save(
        mahalo.Mixture(["a", "b", "a"], [1, 2, 1], [standard, standard, far]), tmp_path / "m"
    )
    mixture = mahalo.load(tmp_path / "m")
    assert (mixture.labels.tolist(), mixture.shares.tolist()) == (["a", "b"], [0.5, 0.5])
    assert_allclose(mixture.distance([[8.0]]), [[1, 8]])
    assert_allclose(mixture.gaussians[0].covariance, [[25 + 2.5]])
    assert [label for label, _, _ in mixture.components] == ["a", "b", "a"]
