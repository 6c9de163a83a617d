"""One row gives what it gives in a batch, in whatever form it comes."""

import pickle

import naive
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mahalo
from mahalo.rows.sources.categories import as_mixed_rows, as_rows_like

METHODS = ["distance", "squared_distance", "logpdf", "pdf", "transform"]


@pytest.fixture
def frame(rng):
    return pd.DataFrame(np.exp(naive.correlated(rng, 200, 4) / 9), columns=list("abcd"))


@pytest.mark.filterwarnings("ignore::mahalo.DataWarning")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["full", "diagonal", "low-rank", "warped", "degenerate"])
def test_a_row_in_any_form_scores_as_in_a_batch(frame, kind, method):
    if kind == "degenerate":
        frame["d"] = frame["a"] - frame["b"]
    family = "full" if kind in ("warped", "degenerate") else kind
    score = getattr(mahalo.fit(frame, family, warp=kind == "warped"), method)
    frame.iloc[1, 2], frame.iloc[2, 0], frame.iloc[3] = np.nan, 1e200, np.nan
    batch = np.asarray(score(frame))
    for place, (_, row) in enumerate(frame[:5].iterrows()):
        record = {"id": "x", **row[::-1].replace({np.nan: None}).to_dict()}
        for flat in (row.to_numpy(), row.tolist(), row, record):
            assert_allclose(score(flat), batch[place], rtol=1e-9, strict=True)
        for table in (row.to_numpy()[None], frame[place : place + 1].assign(id="x"), [record]):
            assert_allclose(np.asarray(score(table)), batch[[place]], rtol=1e-9, strict=True)


def test_one_row_keeps_its_type_and_its_checks(frame):
    g, row = mahalo.fit(frame), frame.to_numpy()[0].copy()
    assert g.distance(row.astype("float32")).dtype == np.float32
    assert mahalo.Gaussian([0], 4).distance(np.array([6.0])).tolist() == [3]
    with pytest.raises(mahalo.DataError, match="off_support"):
        g.distance(row, off_support="never")
    row[1] = np.inf
    with pytest.raises(mahalo.DataError, match="infinity"):
        g.distance(row)


@pytest.mark.parametrize("orient", ["records", "list", "series"])
def test_records_are_fitted_like_their_frame(frame, rng, orient):
    frame = frame.assign(w=rng.integers(1, 4, len(frame)))
    g, expected = mahalo.fit(frame.to_dict(orient), weights="w"), mahalo.fit(frame, weights="w")
    assert g.columns == expected.columns
    assert_allclose(g.covariance, expected.covariance)


def test_records_hold_categories_and_lack_cells():
    records = [{"x": 1, "kind": "p", "ok": True}, {"kind": "q", "ok": False}, {"x": 2.5}] * 3
    table, expected = as_mixed_rows(records), as_mixed_rows(pd.DataFrame(records))
    assert table.schema == expected.schema
    assert_array_equal(table.to_host(), expected.to_host())
    new = as_rows_like({"ok": True, "kind": "new", "x": None}, table.columns, 3, table.schema)
    assert_array_equal(new.to_host(), [[np.nan, 2, 1]])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"a": 1, "b": 1, "c": 1, "D": 1}, "lacks column 'd'"),
        ({"a": 1, "b": "1", "c": 1, "d": 1}, "column 'b' is not numeric"),
        ({"a": 1, "b": [1, 2], "c": 1, "d": 1}, "column 'b' is not numeric"),
        ({"a": [1], "b": [1, 2], "c": [1], "d": [1]}, "equally long"),
        ([dict.fromkeys("abcd", 1), [1, 1, 1, 1]], "row 1 is not"),
        (dict.fromkeys("abcd", 10**400), "too large"),
        ({}, "lacks"),
    ],
)
def test_bad_records_are_refused(frame, given, cause):
    with pytest.raises(mahalo.DataError, match=cause):
        mahalo.fit(frame).distance(given)


def test_a_model_without_names_takes_only_positions_for_keys():
    g = mahalo.Gaussian([0, 0], [1, 4])
    assert g.distance({1: 8, 0: 3}) == 5
    with pytest.raises(mahalo.DataError, match="without names"):
        g.distance({"b": 8, "a": 3})


def test_estimators_take_records(frame):
    rescaler, record = mahalo.Rescaler().fit(frame), frame.iloc[0][::-1].to_dict()
    assert_allclose(rescaler.transform(record), rescaler.transform(frame)[:1])
    assert_allclose(
        rescaler.fit(frame.to_dict("records")).transform([record]), rescaler.transform(frame)[:1]
    )


OUTLIER_MODELS = {
    "skewed": {},
    "novelty": {"novelty": True},
    "classical": {"robust": False},
    "ordered": {"ordered": True},
    "categories": {"categories": ["kind"]},
    "groups": {"groups": "kind"},
}
FIELDS = ("squared_distance", "df", "log_p_value", "observed", "expected")


@pytest.mark.parametrize("kind", OUTLIER_MODELS)
def test_a_row_gets_the_verdict_that_it_has_in_a_batch(rng, kind):
    frame = pd.DataFrame(np.exp(naive.correlated(rng, 640, 4) / 3), columns=list("abcd"))
    if kind in ("categories", "groups"):
        kinds = rng.integers(0, 2, len(frame))
        frame = frame.mul(3.0**kinds, axis=0).assign(kind=kinds)
    frame.iloc[::40, 1] *= 100
    model, new = mahalo.outliers(frame[40:], **OUTLIER_MODELS[kind]).model, frame[:40].copy()
    new.iloc[1, 2], new.iloc[2, 0], new.iloc[3, :4], new.iloc[4, 3] = np.nan, 1e9, np.nan, 1e-9
    batch = model.score(new)
    for place in range(8):
        alone = model.score(new[place : place + 1])
        assert alone.driver[0] == batch.driver[place]
        assert alone.reason[0] == batch.reason[place]
        for field in FIELDS:
            assert_allclose(getattr(alone, field), getattr(batch, field)[[place]], rtol=1e-7)


def test_a_drivers_values_are_those_of_the_row_as_it_was_scored(frame):
    model, row = mahalo.outliers(frame).model, frame.to_numpy()[:1] * [1, 1, 50, 1]
    value, found = row[0, 2], model.score(row)
    row[...] = 0.0
    for each in (pickle.loads(pickle.dumps(found)), found):
        assert (each.driver[0], each.observed[0]) == ("c", value)
