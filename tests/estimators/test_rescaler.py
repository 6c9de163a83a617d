import pickle

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler

from mahalo import DataError, Rescaler


@pytest.fixture
def X(rng):
    return naive.correlated(rng, 200, 4)


def test_diagonal_is_the_standard_scaler(rng, X):
    X, weights = naive.with_holes(rng, X, 0.1), rng.integers(0, 4, len(X))
    ours = Rescaler("diagonal").fit(X, sample_weight=weights)
    assert_allclose(ours.transform(X), StandardScaler().fit(X, None, weights).transform(X))


def test_default_is_zca(X):
    values, vectors = np.linalg.eigh(naive.covariance(X))
    expected = (X - X.mean(axis=0)) @ (vectors / np.sqrt(values)) @ vectors.T
    assert_allclose(Rescaler().fit_transform(X), expected, atol=1e-10)


def test_components_are_those_of_whitened_pca(X):
    ours, peer = Rescaler(n_components=2, ddof=1).fit(X), PCA(2, whiten=True).fit(X)
    Z, expected = ours.transform(X), peer.transform(X)
    assert_allclose(Z * np.sign(Z[0] * expected[0]), expected, atol=1e-10)
    assert_allclose(ours.inverse_transform(Z), peer.inverse_transform(expected), atol=1e-10)
    assert list(ours.get_feature_names_out()) == ["pc1", "pc2"]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_diagonal_components_are_the_widest_columns(rng, container):
    X = rng.normal(size=(300, 3)) * [1, 100, 10]
    rescaler = Rescaler("diagonal", 0, n_components=2).fit(container(X))
    Z = rescaler.transform(container(X))
    assert type(Z) is type(container(X))
    assert_allclose(sparse.csr_array(Z).toarray(), (X / np.sqrt((X**2).mean(axis=0)))[:, 1:])
    assert_allclose(sparse.csr_array(rescaler.inverse_transform(Z)).toarray(), X * [0, 1, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rotation": "zca", "n_components": 2}, 'rotation="pca"'),
        ({"n_components": 5}, "more than the 4"),
        ({"n_components": 1.5}, "whole number"),
        ({"family": "round"}, "not known"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_bad_options_are_refused(X, options, message, method):
    with pytest.raises(DataError, match=message):
        getattr(Rescaler(**options), method)(X)


@pytest.mark.parametrize("family", [*naive.FAMILIES, "auto"])
def test_partial_fit_equals_fit_from_one_row_on(rng, X, family):
    weights, rescaler = rng.integers(1, 4, len(X)), Rescaler(family)
    for rows in np.split(np.arange(len(X)), [1, 2, 5, 90]):
        rescaler.partial_fit(X[rows], sample_weight=weights[rows])
        rescaler = pickle.loads(pickle.dumps(rescaler))
    expected = Rescaler(family).fit(np.repeat(X, weights, axis=0))
    assert_allclose(rescaler.transform(X), expected.transform(X), atol=1e-10)


def test_partial_fit_goes_on_after_use_and_after_a_bad_batch(X):
    rescaler = Rescaler().partial_fit(X[:1])
    assert "Rescaler" in rescaler._repr_html_()
    with pytest.raises(DataError, match="more than one sample"):
        rescaler.transform(X)
    assert_allclose(rescaler.partial_fit(X[1:50]).gaussian_.mean, X[:50].mean(axis=0))
    with pytest.raises(DataError, match="infinity"):
        rescaler.partial_fit(X * np.inf)
    assert_allclose(rescaler.partial_fit(X[50:]).gaussian_.covariance, naive.covariance(X))


def test_fit_starts_again_and_partial_fit_goes_on_from_it(X):
    rescaler = Rescaler().partial_fit(X + 9).fit(X[:80]).partial_fit(X[80:])
    assert_allclose(rescaler.gaussian_.mean, X.mean(axis=0))


def test_robust_fit_has_no_partial_fit(X):
    spoiled = np.vstack([X, X[:20] + 100])
    rescaler = Rescaler(robust=True).fit(spoiled)
    assert not hasattr(rescaler, "partial_fit")
    assert_allclose(rescaler.gaussian_.mean, X.mean(axis=0), atol=0.3)


def test_sparse_input_that_would_turn_dense_is_refused(X):
    rescaler = Rescaler("diagonal")
    with pytest.raises(DataError, match="origin=0"):
        rescaler.fit(sparse.csr_array(X))
    with pytest.raises(NotFittedError):
        rescaler.transform(X)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("names", [None, list("abcd"), [3, 1, 0, 2]])
@pytest.mark.parametrize("rotation", ["zca", "pca"])
def test_inverse_matches_its_own_output_by_name(X, library, names, rotation):
    data = pd.DataFrame(X, columns=names) if names else X
    rescaler = Rescaler(rotation=rotation).set_output(transform=library)
    Z = rescaler.fit_transform(data)
    assert_allclose(rescaler.inverse_transform(Z[list(Z.columns)[::-1]]), X)


def test_in_a_column_transformer(X):
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X))[::-1]).assign(tag="t")
    steps = [("z", Rescaler("diagonal"), ["b", "a"]), ("p", Rescaler(n_components=1), ["c", "d"])]
    out = ColumnTransformer(steps).set_output(transform="pandas").fit_transform(frame)
    assert list(out.columns) == ["z__b", "z__a", "p__pc1"]
    assert out.index.equals(frame.index)
    assert_allclose(out["z__b"], (X[:, 1] - X[:, 1].mean()) / X[:, 1].std())
