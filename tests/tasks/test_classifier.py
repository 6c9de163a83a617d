import datetime
import pickle

import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB

import mahalo
from mahalo import DataError, DataWarning
from mahalo.covariance import FAMILIES
from mahalo.rows import as_rows
from mahalo.rows.kernels import account
from mahalo.tasks.classify import ClassifierOptions
from mahalo.tasks.classify.left_out import LeftOut
from mahalo.tasks.classify.training import prepare
from mahalo.tasks.classify.validation import cross_validate, neighbour_accuracies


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


@pytest.mark.parametrize(
    ("family", "shrinkage"), [("full", None), ("full", 0.1), ("diagonal", None)]
)
def test_units_offsets_and_dependent_columns_change_nothing(iris, family, shrinkage):
    X, y = iris
    plain = mahalo.fit_classifier(X, y, family, shrinkage=shrinkage)
    # A dependent column would keep the default from warping those that it depends on.
    extra = [np.full(150, 0.3)] + [2 - X[:, 3]] * bool(shrinkage)
    moved = (np.column_stack([X, *extra]) + 1e4) * np.logspace(-9, 9, 4 + len(extra))
    with pytest.warns(DataWarning, match="column 4 is constant"):
        model = mahalo.fit_classifier(moved, y, family, shrinkage=shrinkage)
    assert model.shrinkage == plain.shrinkage
    assert_allclose(model.posterior(moved), plain.posterior(X), atol=1e-8)
    assert_allclose(model.distance(moved), plain.distance(X), rtol=1e-8)


@pytest.mark.parametrize("family", naive.FAMILIES)
@pytest.mark.parametrize("toward_pooled", [0.4, 1.0])
@pytest.mark.parametrize("toward_diagonal", [[0.2], [0.0, 0.2]])
def test_leaving_one_out_matches_a_refit(rng, family, toward_pooled, toward_diagonal):
    X, y = naive.correlated(rng, 24, 3), np.arange(24) % 2
    evidence = ClassifierOptions(family).gather(as_rows(X, labels=y))
    classes = prepare(evidence, FAMILIES[family], 0, None, None, None)
    X, y, target = classes.points().values, classes.points().labels, classes.parts.target
    found = LeftOut(classes.parts, classes.points()).distances(
        toward_pooled, np.array(toward_diagonal), np.arange(2)
    )
    lean = toward_diagonal[0]
    for row in range(24):
        rest, labels = np.delete(X, row, axis=0), np.delete(y, row)
        own = rest[labels == 0]
        scatters = [naive.covariance(rest[labels == k]) * (labels == k).sum() for k in (0, 1)]
        blend = (1 - toward_pooled) * scatters[0] / 12 + toward_pooled * sum(scatters) / 24
        fullness = (1 - toward_pooled) * (len(own) - 1) / 12 + toward_pooled * 21 / 24
        matrix = (1 - lean) * blend + lean * np.diag(target)
        matrix *= (1 + 1 / len(own)) / ((1 - lean) * fullness + lean * (22 - (y[row] == 0)) / 24)
        if family != "full":
            matrix = (
                np.diag(np.diag(matrix)) if family == "diagonal" else np.eye(3) * matrix.trace() / 3
            )
        assert found.log_dets[0, 0, row] == pytest.approx(np.linalg.slogdet(matrix)[1])
        if y[row] or not lean:  # The rest are corrected for their part in the diagonal.
            squared = naive.squared_distances(X[[row]], own.mean(axis=0), matrix)[0]
            assert found.squared[0, 0, row] == pytest.approx(squared)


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
    far = model.posterior(X[0] * np.array([[1e3], [1e10], [-1e160], [1e300]]))
    assert_allclose(far.sum(axis=1), 1)
    assert_allclose(far[1], far[3], atol=1e-6)
    smaller = model._with(model._components.marginal(np.array([0, 3])))
    assert_allclose(
        model.posterior(X * [1, np.nan, np.nan, 1]), smaller.posterior(X[:, [0, 3]]), atol=1e-12
    )
    assert_allclose(model.posterior([np.nan] * 4), model.shares)
    assert np.isnan(model.pvalue([np.nan] * 4))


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


def test_posteriors_allow_for_heavy_tails(rng):
    y = np.arange(3000) % 2
    X = rng.normal(size=(3000, 4)) / np.sqrt(rng.chisquare(3, (3000, 1)) / 3) + y[:, None] * 1.5
    truth = special.softmax([stats.multivariate_t([c] * 4, df=3).logpdf(X) for c in (0, 1.5)], 0).T
    model, plain = (mahalo.fit_classifier(X[:400], y[:400], shrinkage=s) for s in (None, 0))
    best, ours, gaussian = (
        log_loss(y[400:], p[400:]) for p in (truth, model.posterior(X), plain.posterior(X))
    )
    assert ours < 1.1 * best < 0.8 * gaussian


def test_posteriors_allow_for_estimated_parameters(rng):
    y, losses = np.arange(2024) % 2, []
    for _ in range(10):
        X = rng.normal(size=(2024, 10)) + y[:, None] * 0.6
        models = (
            mahalo.fit_classifier(X[:24], y[:24], pooled=True, shrinkage=s) for s in (None, 0)
        )
        losses.append([log_loss(y[24:], model.posterior(X[24:])) for model in models])
    ours, plain = np.mean(losses, axis=0)
    assert ours < np.log(2) < plain


def test_the_density_is_a_mixture_of_student_laws_of_the_warped_rows(rng):
    y = np.arange(300) % 2
    X = np.column_stack([rng.lognormal(y), rng.normal(size=300)])
    model = mahalo.fit_classifier(X, y)
    parts, warped = model._components, model._components.warps.apply(as_rows(X)).values
    joint = [
        share * stats.multivariate_t(g.mean, g.covariance * law.inflation, law.freedom).pdf(warped)
        for share, g, law in zip(parts.shares, parts.gaussians, parts.laws, strict=True)
    ]
    slopes = (parts.warps.apply(as_rows(X + 1e-7)).values - warped)[:, 0] / 1e-7
    assert list(model.warps) == [0]
    assert_allclose(np.exp(model.logpdf(X)), np.sum(joint, axis=0) * slopes, rtol=1e-5)
    assert_array_equal(model.predict(X), np.argmax(joint, axis=0))
    assert_allclose(model.distance(X).T, [g.distance(X) for g in model.gaussians], rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"pooled": True}, {"family": "diagonal"}])
def test_a_class_of_several_groups_gets_several_components(rng, options, tmp_path):
    corners = rng.integers(0, 2, (1000, 2))
    X, y = 6 * corners + rng.normal(size=(1000, 2)), corners.sum(axis=1) % 2
    mahalo.save(mahalo.fit_classifier(X[:300], y[:300], **options), tmp_path / "model")
    model = mahalo.load(tmp_path / "model")
    assert [label for label, _, _ in model.components] == [0, 0, 1, 1]
    assert (model.predict(X) == y).mean() > 0.98
    assert model.predict([[3, 3]], reject=0.05).tolist() == [None]


@pytest.mark.parametrize(("rows", "width"), [(90, 2), (300, 10), (6000, 4)])
def test_gaussian_classes_keep_one_component(rng, rows, width):
    y = np.arange(rows) % 3
    for _ in range(3):
        X = rng.normal(size=(rows, width)) * (1 + y[:, None] / 3) + np.eye(3, width)[y] * 2
        assert len(mahalo.fit_classifier(X, y).components) == 3


def test_many_gaussian_rows_keep_the_linear_rule(rng):
    y = np.arange(6000) % 3
    model = mahalo.fit_classifier(rng.normal(size=(6000, 8)) + np.eye(8)[y], y, pooled=True)
    assert model._components._linear is not None


OPTIONS = [
    {},
    {"shrinkage": 0},
    {"shrinkage": 0, "ddof": 1, "priors": "equal"},
    {"shrinkage": (0.5, 0.2)},
    {"pooled": True},
    {"pooled": True, "shrinkage": 0},
    {"family": "diagonal"},
    {"family": "diagonal", "shrinkage": 0},
    {"family": "spherical"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_reject_keeps_its_level_with_twenty_rows_in_ten_columns(rng, options):
    y, levels, shares = np.arange(3060) % 3, np.array([0.05, 0.01]), []
    for _ in range(40):
        mixes = np.eye(10) + 0.25 * rng.normal(size=(3, 10, 10))
        X = np.einsum("ni,nij->nj", rng.normal(size=(3060, 10)), mixes[y])
        X += 2 * rng.normal(size=(3, 10))[y]
        p = mahalo.fit_classifier(X[:60], y[:60], **options).pvalue(X[60:])
        shares.append((p[:, None] < levels).mean(axis=0))
    ratios = np.mean(shares, axis=0) / levels
    assert ((ratios > 0.33) & (ratios < 2)).all(), ratios


@pytest.mark.parametrize("options", [{}, {"pooled": True, "shrinkage": 0}], ids=str)
def test_many_small_classes_in_many_columns(rng, options, tmp_path, monkeypatch):
    # The last digits would change if the compiled loops came into use between the two answers.
    monkeypatch.setattr(account, "_foreseen", np.inf)
    y = np.arange(6600) % 60
    X = rng.normal(size=(6600, 150)) @ (np.eye(150) + 0.05 * rng.normal(size=(150, 150)))
    centres = 0.5 * rng.normal(size=(60, 150))
    X += centres[y]
    model = mahalo.fit_classifier(X[:600], y[:600], **options)
    mahalo.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 2 * 8 * 150 * 150
    p = mahalo.load(tmp_path / "model").pvalue(X[600:])
    assert_array_equal(p, model.pvalue(X[600:]))
    assert 0.0033 < (p < 0.01).mean() < 0.02
    assert_array_equal(np.equal(model.predict(X[600:], reject=0.01), None), p < 0.01)
    assert model.pvalue(X[0] + 10) < 1e-6


def test_a_row_between_the_classes_is_noticed_among_many_noisy_columns(rng):
    y = np.arange(3000) % 10
    X = rng.normal(size=(3300, 200)) * np.exp(0.2 * rng.normal(size=(3300, 1)))
    X[:3000] += 6 * np.eye(200)[y]
    model = mahalo.fit_classifier(X[:2000], y[:2000], pooled=True)
    by_distance = model.distance(X[3000:]).min(1) > np.quantile(
        model.distance(X[2000:3000]).min(1), 0.95
    )
    assert by_distance.mean() < 0.2 < 0.7 < (model.pvalue(X[3000:]) < 0.05).mean()


def test_rows_with_missing_cells_keep_the_level(rng):
    y = np.arange(6000) % 3
    X = naive.correlated(rng, 6000, 6) + 3 * rng.normal(size=(3, 6))[y]
    model = mahalo.fit_classifier(X[:900], y[:900])
    X[rng.random(X.shape) < 0.3] = np.nan
    assert 0.025 < (model.pvalue(X[900:]) < 0.05).mean() < 0.075


def test_the_p_value_of_a_mixture_made_by_hand(rng):
    X, parts = rng.normal(size=(50, 2)), [mahalo.Gaussian([c, 0], [1 + c, 1]) for c in (0, 2)]
    expected = np.max([stats.chi2.sf(g.squared_distance(X), 2) for g in parts], axis=0)
    assert_allclose(mahalo.Mixture(["a", "b"], [1, 9], parts).pvalue(X), expected)


@pytest.mark.parametrize("typo", [100, 1234567, -1e20])
@pytest.mark.parametrize("rows", [600, 60_000])
def test_a_typo_costs_nothing(rng, typo, rows):
    y = np.arange(rows) % 3
    X, new = rng.normal(size=(2, rows, 3)) + np.eye(3)[y] * 8 / 2**0.5
    clean = mahalo.fit_classifier(X, y)
    X[7, 1] = typo * (10 if rows > 600 else 1)
    with pytest.warns(DataWarning, match="1 training row with a wild value in column 1"):
        model = mahalo.fit_classifier(iter(np.array_split(X, 4)), y)
    assert (model.predict(new) == y).mean() > 0.999
    assert_allclose(model.distance(new[:99]), clean.distance(new[:99]), rtol=0.1, atol=0.1)


def test_a_far_part_of_a_class_is_no_slip(rng):
    y = np.arange(600) % 2
    X = rng.normal(size=(600, 2)) + 8 * y[:, None]
    X[:60:2] += 500
    assert (mahalo.fit_classifier(X, y).predict(X) == y).all()


@pytest.mark.parametrize("options", [{}, {"pooled": True}, {"family": "diagonal"}], ids=str)
@pytest.mark.parametrize("size", [12, 250])
def test_a_small_far_subgroup_becomes_a_component(rng, options, size):
    y = np.repeat([0, 1], 10_000)
    X, new = rng.normal(size=(2, 20_000, 2)) + 5 * y[:, None]
    X[:size] += 50
    X[-3:, 0] = [1234567, -5000, 300]
    with pytest.warns(DataWarning, match="Left out 3 training rows"):
        model = mahalo.fit_classifier(X, y, **options)
    assert [label for label, _, _ in model.components] == [0, 0, 1]
    assert (model.predict(new[:250] + 50) == 0).all()
    assert model.distance([[0, 4], [5, 9]]).diagonal() == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize(
    ("rows", "code", "count"),
    [(4000, False, "40"), (4000, True, "40"), (200_000, False, "at least 200")],
)
def test_many_slips_are_no_subgroup_and_all_are_counted(rng, rows, code, count):
    y = np.repeat([0, 1], rows // 2)
    X = rng.normal(size=(rows, 2)) + 5 * y[:, None]
    X[: rows // 100, 0] = 9999 if code else rng.uniform(1e3, 1e6, rows // 100)
    X[1] = X[0]
    with pytest.warns(DataWarning, match=f"Left out {count} training rows"):
        model = mahalo.fit_classifier(X, y)
    assert model.distance([4, 0])[0] == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("apart", [1, 1e7])
def test_a_pooled_model_measures_as_each_of_its_gaussians_does(rng, apart):
    y = np.arange(900) % 9
    X = naive.correlated(rng, 900, 12) + apart * rng.normal(size=(9, 12))[y]
    model = mahalo.fit_classifier(X, y, pooled=True)
    X[0], X[1, 3] = model.gaussians[4].mean, np.nan
    assert len({id(g._covariance) for g in model.gaussians}) == 1
    assert_allclose(model.distance(X).T, [g.distance(X) for g in model.gaussians], rtol=1e-9)
    assert_array_equal(model.predict(X), model.posterior(X).argmax(axis=1))


def test_transform_gives_the_axes_of_linear_discriminant_analysis(iris):
    X, y = iris[0][20:], iris[1][20:]
    found = mahalo.fit_classifier(X, y, shrinkage=0).transform(X)
    expected = LinearDiscriminantAnalysis(solver="eigen").fit(X, y).transform(X)
    expected -= expected.mean(axis=0)
    assert_allclose(found, expected * np.sign(expected[0] / found[0]), atol=1e-9)


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_dates_come_back_as_dates(iris, unit, tmp_path):
    X, y = iris
    days = np.array(["2020-01-01", "2021-05-06", "2022-03-04"], f"M8[{unit}]")
    mahalo.save(mahalo.fit_classifier(X, days[y]), tmp_path / "model")
    model = mahalo.load(tmp_path / "model")
    assert_array_equal(model.predict(X), days[mahalo.fit_classifier(X, y).predict(X)])
    assert isinstance(model.predict(X[0], reject=0.001), datetime.date)


@pytest.mark.parametrize("shrinkage", [0, 0.1])
def test_giving_up_hopeless_classes_changes_no_prediction(rng, shrinkage):
    y, centres = np.arange(1500) % 5, 2 * rng.normal(size=(5, 100))
    model = mahalo.fit_classifier(rng.normal(size=(1500, 100)) + centres[y], y, shrinkage=shrinkage)
    between = rng.dirichlet(np.full(5, 0.3), 1000) @ centres + rng.normal(size=(1000, 100))
    assert model._components._screen is not None
    assert_array_equal(model.predict(between), model.log_posterior(between).argmax(axis=1))
    between[3, -1] = np.nan
    assert_array_equal(model.predict(between), model.log_posterior(between).argmax(axis=1))


@pytest.mark.parametrize("shrinkage", [0, 0.1])
def test_a_draft_in_float32_changes_no_prediction_even_at_a_boundary(rng, shrinkage):
    y, units = np.arange(900) % 3, np.geomspace(1e-20, 1e20, 50)
    X = (naive.correlated(rng, 900, 50) + 0.1 * rng.normal(size=(3, 50))[y] + 1e4) * units
    model = mahalo.fit_classifier(X, y, shrinkage=shrinkage)
    assert model._components._draft is not None
    near, far = X[:300].copy(), X[1:301].copy()
    for _ in range(24):
        middle = (near + far) / 2
        same = model.log_posterior(middle).argmax(1) == model.log_posterior(near).argmax(1)
        near[same], far[~same] = middle[same], middle[~same]
    for rows in (X, near, far, X[:9] * 1e30):
        assert_array_equal(model.predict(rows), model.log_posterior(rows).argmax(axis=1))
    assert (model.predict(near) != model.predict(far)).mean() > 0.5


@pytest.mark.parametrize(("rows", "width"), [(150, 10), (900, 2), (30_000, 10)])
def test_classes_far_apart_keep_their_correlations(rng, rows, width):
    y, centres = np.arange(rows) % 3, 20 * rng.normal(size=(3, width))
    X = rng.multivariate_normal(np.zeros(width), 0.98 + 0.02 * np.eye(width), rows) + centres[y]
    model, across = mahalo.fit_classifier(X, y), centres[0] + np.resize([1, -1], width)
    assert model.distance(across)[0] == pytest.approx(np.sqrt(width / 0.02), rel=0.15)
    assert model.predict(across, reject=0.001) is None


def test_a_plain_fit_pickles_no_row(rng):
    X = rng.normal(size=(60, 3))
    model = mahalo.fit_classifier(X, np.arange(60) % 2, shrinkage=0)
    saved = pickle.dumps(model)
    assert not any(cell.tobytes() in saved for cell in X.ravel())
    assert_array_equal(pickle.loads(saved).pvalue(X), model.pvalue(X))


@pytest.mark.parametrize("decimals", [0, 9])
def test_the_order_of_rows_changes_nothing(decimals):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=3000)
    X = rng.normal(size=(3000, 4)) * (1 + y[:, None] / 2) + 2 * y[:, None]
    X[:, 0] = np.exp(X[:, 0] / 2)
    X, order = X.round(decimals), np.argsort(y)
    expected = mahalo.fit_classifier(X, y).posterior(X)
    for rows in (X, (X + 100) * [1e-3, 7, 1, 1e5]):
        found = mahalo.fit_classifier(rows[order], y[order]).posterior(rows)
        assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("family", ["full", "diagonal"])
@pytest.mark.parametrize(
    ("rows", "spreads"),
    [(50, [0.01] * 3), (2000, [0.001] * 3), (200, [0.001, 1, 1]), (200, [0.01, 0.01, 0])],
)
def test_a_tight_class_keeps_its_own_spread(rng, family, rows, spreads):
    # The two wide classes overlap, and so gain by sharing a covariance.
    y = np.repeat([0, 1, 2], rows)
    X = rng.normal(size=(3 * rows, 3)) + np.array([0, 30, 31])[y, None]
    X[:rows] *= spreads
    model = mahalo.fit_classifier(X, y, family)
    row = X[:rows].mean(axis=0) + 10 * X[:rows].std(axis=0) * [1, 0, 0]
    assert model.distance(row)[0] == pytest.approx(10, rel=0.15)
    assert model.predict(row, reject=0.001) is None


@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_far_beyond_a_warped_scale_is_rejected(rng, sign):
    y = np.arange(6000) % 2
    logs = 0.3 * rng.standard_t(2, (6000, 6)).clip(-9, 9) + 1.7 * y[:, None]
    X = sign * np.exp(logs).round().clip(1, 10)
    model = mahalo.fit_classifier(X[:700], y[:700])
    assert 2 in model.warps
    assert 0.33 < (model.pvalue(X[700:]) < 0.05).mean() / 0.05 < 2
    X[:, 2] = sign * 100
    assert (model.pvalue(X) < 0.001).mean() > 0.99
