"""The calls that the manual gives as equivalents of other tools' give the same numbers."""

import numpy as np
import polars as pl
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import distance
from sklearn import covariance, decomposition, discriminant_analysis, naive_bayes, preprocessing
from sklearn.datasets import load_iris

import mahalo

X, y = load_iris(return_X_y=True)


def test_scikit_learn():
    g, g1 = mahalo.fit(X), mahalo.fit(X, ddof=1)
    assert_allclose(g1.squared_distance(X), g.squared_distance(X) * 149 / 150)
    assert_allclose(g.squared_distance(X), covariance.EmpiricalCovariance().fit(X).mahalanobis(X))

    for ours, theirs in [
        (mahalo.Rescaler("diagonal"), preprocessing.StandardScaler()),
        (mahalo.Rescaler(n_components=2, ddof=1), decomposition.PCA(2, whiten=True)),
    ]:
        assert_allclose(abs(ours.fit_transform(X)), abs(theirs.fit_transform(X)), atol=1e-9)

    for options, theirs in [
        ({"pooled": True}, discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr")),
        ({"family": "diagonal"}, naive_bayes.GaussianNB(var_smoothing=0)),
    ]:
        ours = mahalo.GaussianClassifier(shrinkage=0, **options).fit(X, y)
        assert_allclose(ours.predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-9)

    qda = discriminant_analysis.QuadraticDiscriminantAnalysis(store_covariance=True).fit(X, y)
    ddof = 0 if np.allclose(qda.covariance_[0], np.cov(X[y == 0].T, ddof=0)) else 1
    ours = mahalo.GaussianClassifier(shrinkage=0, ddof=ddof).fit(X, y)
    assert_allclose(ours.predict_proba(X), qda.predict_proba(X), atol=1e-9)


def test_numpy_and_scipy():
    g, g1 = mahalo.fit(X), mahalo.fit(X, ddof=1)
    m, S, A, B = X.mean(axis=0), np.cov(X, rowvar=False), X[:40], X[40:]
    assert_allclose(g1.covariance, S)
    assert_allclose(mahalo.fit(X, "diagonal").transform(X), stats.zscore(X), atol=1e-12)
    assert_allclose(
        mahalo.Gaussian(m, S).distance(X[0]), distance.mahalanobis(X[0], m, np.linalg.inv(S))
    )
    assert_allclose(mahalo.fit([A, B], ddof=1).pairwise(A, B), distance.cdist(A, B, "mahalanobis"))
    assert_allclose(g1.pairwise(X), distance.squareform(distance.pdist(X, "mahalanobis")))
    assert_allclose(mahalo.Gaussian(m, S).logpdf(X), stats.multivariate_normal(m, S).logpdf(X))
    assert_allclose(g.radius(0.975), stats.chi2.ppf(0.975, 4) ** 0.5)


def test_published_figures_of_r_and_matlab():
    """From the reference pages of heplots::Mahalanobis, and of a MATLAB classifier's mahal."""
    g1, m = mahalo.fit(X, ddof=1), X.mean(axis=0)
    assert_allclose(
        np.quantile(g1.squared_distance(X), [0, 0.5, 1]), [0.3195, 3.0628, 13.1011], atol=5e-5
    )

    mixture = mahalo.fit_classifier(X, y, shrinkage=0, ddof=1)
    assert_allclose(mixture.distance(m) ** 2, [220.0667, 5.0254, 30.5804], atol=5e-5)


def test_frames_of_two_libraries():
    frame = load_iris(as_frame=True).data
    g = mahalo.fit(frame)
    reordered = pl.DataFrame({name: frame[name].to_numpy() for name in frame.columns[::-1]})
    assert g.transform(reordered).columns == list(frame.columns)
    assert_allclose(g.distance(reordered), g.distance(X))
