"""A folder gives exactly its current rows, or a refusal that says why it cannot."""

import datetime
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from mahalo import DataError
from mahalo.files.read.table import open_table
from mahalo.files.write.table import Result, write_rows

VALUES = np.random.default_rng(0).normal(size=(60, 2))
FRAME = pl.DataFrame(VALUES, ["alpha", "b"])
WRITERS = {"parquet": "write_parquet", "feather": "write_ipc", "arrow": "write_ipc_stream"}


def save(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    getattr(frame, WRITERS.get(path.suffix[1:], "write_parquet"))(path)


def written(folder, tmp_path):
    write_rows(tmp_path / "o.parquet", open_table([folder]), lambda batch: Result())
    return pl.read_parquet(tmp_path / "o.parquet")


@pytest.mark.parametrize("suffix", WRITERS)
def test_only_keys_below_the_input_give_columns(tmp_path, small_blocks, suffix):
    folder = tmp_path / "alpha=0.1" / "run=3"
    for number in range(12):
        site = ["a%2Fb", "__HIVE_DEFAULT_PARTITION__"][number // 11]
        save(
            FRAME[5 * number : 5 * number + 5],
            folder / f"_site={number // 11}" / f"s={site}" / f"part.{number}.{suffix}",
        )
    (folder / "_SUCCESS").touch()
    sites = {"_site": [0] * 55 + [1] * 5, "s": ["a/b"] * 55 + [None] * 5}
    assert written(folder, tmp_path).equals(FRAME.hstack(pl.DataFrame(sites)))
    assert_array_equal(open_table([folder]).in_memory()[0][:, :2], VALUES)
    with pytest.raises(DataError, match="would become a part"):
        write_rows(folder / "new.parquet", open_table([folder]), lambda batch: Result())


def test_keys_keep_their_spelling_and_yield_to_a_stored_column(tmp_path):
    save(FRAME, tmp_path / "all/alpha=0.1/zip=007/day=2024-01-05/ok=true/rate=0.5/p.parquet")
    keys = {"zip": "007", "day": datetime.date(2024, 1, 5), "ok": True, "rate": 0.5}
    assert written(tmp_path / "all", tmp_path).row(0, named=True) == FRAME.row(0, named=True) | keys


def test_parts_in_plain_subfolders(tmp_path):
    for number, name in enumerate(["0.parquet", "late/1.parquet", "late/more/000002_0"]):
        save(FRAME[20 * number : 20 * number + 20], tmp_path / "all" / name)
    save(FRAME, tmp_path / "all/_temporary/3.parquet")
    (tmp_path / "all/late/again").symlink_to(tmp_path / "all")
    FRAME.write_csv(tmp_path / "all/other.csv")
    table = open_table([tmp_path / "all"])
    assert_array_equal(table.in_memory()[0], VALUES)
    assert "other.csv" in table.notes[0]


@pytest.mark.parametrize("suffix", WRITERS)
def test_parts_whose_types_differ_harmlessly(tmp_path, suffix):
    day = datetime.datetime(2024, 1, 5)
    first = pl.DataFrame({"n": [1, 7], "k": [None, None], "t": [day] * 2, "f": np.float32([1, 5])})
    second = pl.DataFrame({"f": [0.1], "n": [2.5], "k": ["x"], "t": np.array([day], "M8[ms]")})
    save(first, tmp_path / f"all/0.{suffix}")
    save(second, tmp_path / f"all/1.{suffix}")
    expected = [(1, None, day, 1), (7, None, day, 5), (2.5, "x", day, 0.1)]
    assert written(tmp_path / "all", tmp_path).rows() == expected


@pytest.mark.parametrize(
    ("first", "message"),
    [
        ({"a": [2**60 + 1]}, "would lose digits"),
        ({"a": [datetime.date(2024, 1, 5)]}, r"Float64 in .*1\.parquet, and Date"),
        ({"a": [1.5], "b": [2]}, "same columns.*'b'"),
    ],
)
def test_parts_that_do_not_fit_together(tmp_path, first, message):
    save(pl.DataFrame(first), tmp_path / "0.parquet")
    save(pl.DataFrame({"a": [0.5, 4]}), tmp_path / "1.parquet")
    with pytest.raises(DataError, match=message):
        open_table([tmp_path])


def save_to_disk(frame, folder, shards):
    """As Hugging Face does, which leaves the shards of an earlier save in place."""
    names = [f"data-{shard:05}-of-{shards:05}.arrow" for shard in range(shards)]
    for name, part in zip(names, frame.iter_slices(len(frame) // shards), strict=True):
        save(part, folder / name)
    (folder / "state.json").write_text(
        json.dumps({"_data_files": [{"filename": n} for n in names]})
    )


def test_stale_shards(tmp_path):
    save_to_disk(FRAME, tmp_path, 3)
    save_to_disk(FRAME[:20], tmp_path, 2)
    assert_array_equal(open_table([tmp_path]).in_memory()[0], VALUES[:20])
    (tmp_path / "data-00001-of-00002.arrow").unlink()
    with pytest.raises(DataError, match=r"data-00001-of-00002\.arrow cannot be read"):
        open_table([tmp_path])
    (tmp_path / "state.json").unlink()
    with pytest.raises(DataError, match="saved twice"):
        open_table([tmp_path])


def test_dataset_dict_names_its_splits(tmp_path):
    for split in ("train", "test"):
        save_to_disk(FRAME, tmp_path / split, 1)
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    with pytest.raises(DataError, match=r"DatasetDict.*test, .*train\."):
        open_table([tmp_path])


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta"),
        ("metadata/00001-9c12.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark"),
    ],
)
@pytest.mark.parametrize("named", ["", "t", "t/data/k=1"])
def test_table_with_a_log_is_refused(tmp_path, log, kind, named):
    save(FRAME, tmp_path / "t/data/k=1/part.parquet")
    (tmp_path / "t" / log).parent.mkdir()
    (tmp_path / "t" / log).touch()
    with pytest.raises(DataError, match=f"{kind}.* deleted"):
        open_table([tmp_path / named])


def test_one_table_in_two_formats_is_not_read_twice(tmp_path):
    save(FRAME, tmp_path / "t.parquet")
    save(FRAME, tmp_path / "t.feather")
    with pytest.raises(DataError, match="both Parquet and Arrow"):
        open_table([tmp_path])
