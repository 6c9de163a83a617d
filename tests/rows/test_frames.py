"""Tables of every library give what their numbers give as a plain array."""

from decimal import Decimal

import dask.dataframe as dd
import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo
from mahalo import DataError, DataWarning
from mahalo.rows import as_rows

NAMES = ("a", "b", "c")
FRAMES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "arrow-backed": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda columns: pl.DataFrame(columns, nan_to_null=True),
    "pyarrow": lambda columns: pa.Table.from_pandas(pd.DataFrame(columns)),
    "chunked": lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(50)),
}


@pytest.fixture(params=FRAMES)
def make(request):
    return FRAMES[request.param]


@pytest.fixture
def y():
    return np.repeat([1, 2], [70, 50])


@pytest.fixture
def X(rng, y):
    return naive.correlated(rng, 120, 3) + 20 * y[:, None]


def named(X, names=NAMES):
    return dict(zip(names, X.T, strict=True))


def cells(table):
    return table if isinstance(table, np.ndarray) else np.array(pa.table(table))[:, :3]


def answers(data, new, y):
    """Every public call that takes rows: fitted to `data`, and applied to `new`."""
    g, mixture = mahalo.fit(data), mahalo.fit_classifier(data, y)
    found, clustering = mahalo.outliers(data), mahalo.cluster(data, 2, starts=1)
    tables = (g.transform, g.inverse_transform, g.contributions)
    arrays = (g.distance, g.logpdf, g.pairwise, g.match, g.cross_entropy, clustering.model.logpdf)
    return [
        *(cells(call(new)) for call in tables),
        *(call(new) for call in (*arrays, mixture.predict, mixture.posterior, mixture.distance)),
        *g.neighbors(new, 2, among=data),
        mahalo.compare(data).match("diagonal"),
        mahalo.fit(data, groups=y, weights=y).covariance,
        mahalo.fit(data, missing="em").covariance,
        found.p_value,
        found.model.score(new).distance,
        clustering.labels,
    ]


def assert_same_answers(found, expected, tolerance=1e-8):
    for index, (one, other) in enumerate(zip(found, expected, strict=True)):
        assert_allclose(one, other, rtol=tolerance, atol=tolerance, err_msg=f"answer {index}")


@pytest.mark.filterwarnings("ignore:.*missing cells:mahalo.DataWarning")
@pytest.mark.filterwarnings("ignore:.*incomplete:mahalo.DataWarning")
def test_every_call_matches_columns_by_name(rng, make, X, y):
    X[:, 1] = np.round(X[:, 1] * 100)
    X = naive.with_holes(rng, X, 0.02)
    shuffled = make({**named(X[:, ::-1], NAMES[::-1]), "note": ["text"] * len(X)})
    assert_same_answers(answers(make(named(X)), shuffled, y), answers(X, X, y))


@pytest.mark.parametrize("keys", [[0, 1, 2], [7, 2, 1], ["a", 1, 2.5], [("a", 1), ("a", 2), "b"]])
def test_keys_that_are_not_text_are_names_too(X, y, keys):
    frame = pd.DataFrame(X, columns=keys)
    gaussian, shuffled = mahalo.fit(frame), frame.iloc[:, [2, 0, 1]]
    expected = naive.squared_distances(X, X.mean(axis=0), naive.covariance(X))
    assert_allclose(gaussian.squared_distance(shuffled), expected)
    assert gaussian.squared_distance(shuffled.iloc[4]) == pytest.approx(expected[4])
    pd.testing.assert_frame_equal(gaussian.inverse_transform(gaussian.transform(shuffled)), frame)
    assert_allclose(mahalo.fit(frame, origin=shuffled.median()).mean, np.median(X, axis=0))
    assert_allclose(mahalo.Moments.of([frame[:50], shuffled[50:]]).mean, X.mean(axis=0))
    lazy = gaussian.distance(dd.from_pandas(shuffled, npartitions=2))
    assert_allclose(lazy.compute() ** 2, expected)


def test_default_numbers_stand_for_no_names_beside_words(X):
    gaussian = mahalo.fit(pd.DataFrame(named(X)))
    assert_allclose(gaussian.distance(pd.DataFrame(X)), gaussian.distance(X))
    with pytest.raises(DataError, match="lacks columns 'a', 'b', 'c'"):
        gaussian.distance(pd.DataFrame(X)[[2, 1, 0]])
    with pytest.raises(DataError, match="lacks column '3'"):
        mahalo.fit(pd.DataFrame(X, columns=[1, 2, 3])).distance(pd.DataFrame(X))


@pytest.mark.parametrize(("rotation", "names"), [("zca", NAMES), ("pca", ("pc1", "pc2", "pc3"))])
def test_transform_returns_the_kind_of_table_given(make, X, rotation, names):
    frame = make(named(X.astype(np.float32)))
    gaussian = mahalo.fit(frame, rotation=rotation)
    Z = gaussian.transform(frame)
    assert type(Z) is type(frame)
    assert pa.table(Z).column_names == list(names)
    assert cells(Z).dtype == np.float32
    assert_allclose(cells(gaussian.inverse_transform(Z)), X, rtol=1e-5)
    assert gaussian.transform(frame[:0]).shape == (0, 3)


def test_pandas_keeps_its_row_and_column_index(X):
    index = pd.MultiIndex.from_arrays([np.arange(120) // 7, ["x", "y"] * 60], names=["i", "j"])
    columns = pd.MultiIndex.from_tuples([("p", 1), ("p", 2), ("q", 1)], names=["kind", "number"])
    frame = pd.DataFrame(X, index, columns)
    Z = mahalo.fit(frame, "diagonal").transform(frame)
    pd.testing.assert_frame_equal(Z, (frame - frame.mean()) / frame.std(ddof=0))


def test_arrow_batches_keep_their_names(X):
    table = pa.table(named(X))
    gaussian = mahalo.fit(table.to_reader(max_chunksize=50))
    assert gaussian.columns == NAMES
    assert_allclose(
        gaussian.distance(table.select([2, 0, 1]).to_batches()[0]), gaussian.distance(X)
    )


@pytest.mark.parametrize(
    "series", [pd.Series, pl.Series, pa.array, lambda x: pa.chunked_array([x])]
)
def test_a_series_is_one_column(X, series):
    column, expected = series(X[:, 0]), np.abs(X[:, 0] - X[:, 0].mean()) / X[:, 0].std()
    assert_allclose(mahalo.fit(column).distance(pd.Series(X[:, 0], name="a")), expected)
    assert_allclose(mahalo.fit(pd.DataFrame({"a": X[:, 0]})).distance(column), expected)


@pytest.mark.parametrize("used", [["a"], ["c", "a"]])
def test_a_pandas_row_is_one_row(X, used):
    frame = pd.DataFrame(named(X)).assign(note="text")
    gaussian = mahalo.fit(frame[used])
    assert_allclose(gaussian.distance(frame.iloc[5]), gaussian.distance(frame)[5])


@pytest.mark.parametrize(
    "column",
    [
        *(
            pd.Series([1, 0, None], dtype=dtype)
            for dtype in ("Int8", "boolean", "bool[pyarrow]", object, "Sparse[float]", ">f8")
        ),
        pd.Series([Decimal(1), 0, pd.NA]),
        *(pl.Series([1, 0, None]).cast(t) for t in (pl.Int8, pl.Int128, pl.Boolean, pl.Decimal(5))),
        *(pa.array([1, 0, None]).cast(t) for t in (pa.uint8(), pa.bool_(), pa.decimal128(25, 2))),
    ],
    ids=lambda column: str(getattr(column, "dtype", None) or column.type),
)
def test_every_kind_of_number_and_null(column):
    assert_array_equal(as_rows(column).to_host()[:, 0], [1, 0, np.nan])
    assert as_rows(column).dtype == np.float64


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_untyped_nulls_is_missing(X, library):
    row = library({"a": [X[0, 0]], "b": [None], "c": [None]})
    distance = mahalo.fit(pd.DataFrame(named(X))).distance(row)
    assert_allclose(distance, abs(X[0, 0] - X[:, 0].mean()) / X[:, 0].std())


@pytest.mark.parametrize("backend", ["portable", "compiled"], indirect=True)
@pytest.mark.parametrize("last", [np.int16, np.int64, np.float64, bool])
def test_mixed_types_give_float64_answers(X, last, backend):
    columns = named(X.astype(np.float32))
    columns["c"] = (X[:, 2] > X[:, 2].mean() if last is bool else X[:, 2] * 100).astype(last)
    exact = np.column_stack([column.astype(float) for column in columns.values()])
    frame = pd.DataFrame(columns)
    expected = naive.squared_distances(exact, exact.mean(axis=0), naive.covariance(exact))
    assert_allclose(mahalo.fit(frame).squared_distance(frame), expected, rtol=1e-9)


@pytest.mark.parametrize(
    "column",
    [
        lambda labels: pd.Series(labels, dtype="category"),
        lambda labels: pd.Series(pd.array(labels)),
        lambda labels: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(labels))),
        pl.Series,
        lambda labels: pa.chunked_array([pa.array(labels).dictionary_encode()]),
    ],
)
@pytest.mark.parametrize("pair", [("p", "q"), (2**60, 2**60 + 1)])
def test_labels_keep_their_values_and_nulls(X, column, pair):
    labels = column([pair[0]] * 70 + [pair[1]] * 47 + [None] * 3)
    library = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
    frame = library[type(labels).__module__.split(".")[0]]({**named(X), "y": labels})
    for arguments in ((X, labels), (frame, "y")):
        with pytest.warns(DataWarning, match="3 rows with no label"):
            mixture = mahalo.fit_classifier(*arguments)
        assert mixture.labels.tolist() == list(pair)
        assert_allclose(mixture.gaussians[1].mean, X[70:117].mean(axis=0))


def test_parameters_from_pandas_keep_their_names(X, y):
    frame = pd.DataFrame(named(X))
    expected = naive.squared_distances(X, X.mean(axis=0), naive.covariance(X, 1))
    moments = mahalo.Moments(len(X), frame.mean(), frame.cov())
    for gaussian in (mahalo.Gaussian(frame.mean(), frame.cov()), mahalo.fit(moments)):
        assert_allclose(gaussian.squared_distance(frame[["c", "a", "b"]]), expected)
    with pytest.raises(DataError, match="same order"):
        mahalo.Gaussian(frame.mean()[::-1], frame.cov())
    priors = pd.Series({2: 0.9, 1: 0.1})
    assert_allclose(mahalo.fit_classifier(frame, y, priors=priors).shares, [0.1, 0.9])


def test_weights_by_name(make, X, y):
    gaussian = mahalo.fit(make({"w": y, **named(X)}), weights="w")
    assert gaussian.columns == NAMES
    assert_allclose(gaussian.covariance, np.cov(X.T, fweights=y, ddof=0))
    with pytest.raises(DataError, match="Row 70 has the weight nan"):
        mahalo.fit(make({"w": np.where(y == 1, 1, np.nan), **named(X)}), weights="w")


def test_errors_name_the_column(make, X):
    with pytest.raises(DataError, match="column 'note' is not numeric"):
        mahalo.fit(make({**named(X), "note": ["1"] * len(X)}))
    with pytest.raises(DataError, match="lacks column 'c'"):
        mahalo.fit(make(named(X))).transform(make(named(X, "abd")))
    with pytest.warns(DataWarning, match="column 'd' is constant"):
        mahalo.fit(make({**named(X), "d": np.ones(len(X))}))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1, np.inf]}), "Row 1 .* column 'b'"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "Several columns are named '1'"),
        (pd.DataFrame({"a": [1, "2"]}), "not numeric"),
        (pd.DataFrame({"a": [1j, 2]}), "not numeric"),
        (pd.DataFrame({"a": pd.Categorical([1, 2])}), "not numeric"),
        (pd.DataFrame({"a": pd.to_datetime([1, 2])}), "not numeric"),
        (pd.DataFrame(), "no columns"),
        (pl.DataFrame({"a": [[1.0, 2], [3.0]]}), "column 'a' must hold equally many .* 1 to 2"),
        (pa.table({"a": [[1.0, 2], []]}), "column 'a' must hold equally many .* 0 to 2"),
        (pd.DataFrame({"a": [[1, 2], ["x", "y"]]}), "column 'a' must hold equally many numbers"),
        (pl.DataFrame({"a": [[1.0]], "b": [[2.0]]}), "lists of numbers in columns 'a', 'b'"),
        (pl.DataFrame({"a": [["x"], ["y"]]}), "not numeric"),
    ],
)
def test_bad_tables_are_refused(data, message):
    with pytest.raises(DataError, match=message):
        mahalo.fit(data)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_plain_columns_are_not_copied(X, library):
    frame = library(named(X))
    for name, view in zip(NAMES, as_rows(frame).values.views(), strict=True):
        assert np.shares_memory(view, frame[name].to_numpy())


@pytest.mark.parametrize("used", ["abc", "bc", "ac", "cba"])
def test_a_frame_over_a_row_major_array_is_read_in_place(X, used):
    frame = pd.DataFrame(X, columns=NAMES, copy=False)[::-2]
    values = as_rows(frame, tuple(used)).values
    assert_array_equal(values, X[::-2, [NAMES.index(name) for name in used]])
    assert np.shares_memory(values if used in "abc" else values.views()[0], X)


@pytest.mark.parametrize("backend", ["portable", "compiled"], indirect=True)
@pytest.mark.parametrize(("order", "dtype"), [("C", "f8"), ("F", "f8"), ("C", ">f8"), ("F", "i2")])
def test_a_read_only_memory_map(tmp_path, X, y, order, dtype, backend):
    X = np.round(X * 100)
    np.save(tmp_path / "rows.npy", X.astype(dtype, order=order))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert np.shares_memory(as_rows(mapped).values, mapped)
    assert_same_answers(answers(mapped, mapped[::-2], y), answers(X, X[::-2].copy(), y))


def test_results_print_names_and_labels_as_text(make, X):
    hostile = "<b>\x1b[2J"
    X[0, 0] += 500
    frame = make(named(X, (hostile, "b", "c")))
    found = mahalo.outliers(frame)
    classifier = mahalo.fit_classifier(frame, [hostile, "z"] * 60, shrinkage=0)
    for result in (mahalo.fit(frame), found, classifier):
        assert "<b>\\x1b[2J" in repr(result)
        assert "<td>&lt;b&gt;\\x1b[2J</td>" in result._repr_html_()
    for result in (mahalo.compare(frame), mahalo.cluster(frame, 2, starts=1), found.model):
        assert "120 rows" in repr(result)
        assert "120 rows" in result._repr_html_()
