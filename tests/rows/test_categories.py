"""Frames of any library, whole or in chunks, give the same codes and levels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mahalo
from mahalo.rows.sources.categories import as_mixed_rows, as_rows_like

FRAME = pd.DataFrame(
    {
        "size": np.arange(12.0),
        "colour": ["red", "blue", None, "red"] * 3,
        "ripe": [True, False] * 6,
        "site": [7, 7, 7, 7, 3, 3, 3, 3, 12, 12, 12, 12],
        "name": list("abcdefghijkl"),
    }
)
KINDS = {
    "pandas": lambda frame: frame,
    "categorical": lambda frame: frame.astype({"colour": "category"}),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "chunks": lambda frame: [frame[:1], frame[1:3], frame[3:]],
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


def cells(rows):
    return np.asarray(rows.map(lambda table: table.to_host(), rows.width, np.dtype(float)))


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_levels_are_found_and_kept(kind):
    with pytest.warns(mahalo.DataWarning, match="Left out column 'name'"):
        rows = as_mixed_rows(kind(FRAME), "site")
    assert rows.schema.levels == {1: ("blue", "red"), 2: (False, True), 3: (3, 7, 12)}
    expected = [np.arange(12), [1, 0, np.nan, 1] * 3, [1, 0] * 6, np.repeat([1, 0, 2], 4)]
    np.testing.assert_array_equal(cells(rows).T, expected)

    new = FRAME.assign(colour="green", site=FRAME["site"].astype(str)).iloc[:, ::-1]
    expected[1] = [2] * 12
    np.testing.assert_array_equal(
        cells(as_rows_like(kind(new), rows.columns, 4, rows.schema)).T, expected
    )


def test_an_array_names_its_categories_by_position():
    rows = as_mixed_rows(np.array([[0.5, 9], [1.5, 4], [2.5, np.nan]]), [1])
    assert rows.schema.levels == {1: (4, 9)}
    np.testing.assert_array_equal(cells(rows)[:, 1], [1, 0, np.nan])
    with pytest.raises(mahalo.DataError, match="categories names 'age'"):
        as_mixed_rows(np.eye(3), "age")
