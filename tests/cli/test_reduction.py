import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA

import mahalo


@pytest.mark.parametrize("components", [2, 0.5])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_reduction_is_saved_applied_and_undone(run, values, components, suffix):
    run(f"rescale t.csv -o few.{suffix} --components {components} --power 0 --save m.npz")
    run(f"apply m.npz t.csv -o again.{suffix}")
    run(f"apply m.npz few.{suffix} --inverse -o back.csv")
    read, peer = getattr(pl, f"read_{suffix}"), PCA(components).fit(values)
    few, names = read(f"few.{suffix}"), [f"pc{i + 1}" for i in range(peer.n_components_)]
    assert few.columns == ["id", *names, "kind"]
    assert few.equals(read(f"again.{suffix}"))
    assert_allclose(np.abs(few[names].to_numpy()), np.abs(peer.transform(values)))
    expected = peer.inverse_transform(peer.transform(values))
    assert_allclose(pl.read_csv("back.csv")["a", "b", "c"], expected)


def test_a_matrix_and_a_column_of_vectors_are_reduced(run, values):
    np.save("x.npy", values)
    pl.DataFrame({"text": ["t"] * 200, "vector": values}).write_parquet("x.parquet")
    run("rescale x.npy -o few.npy --components 2")
    run("rescale x.parquet -o few.parquet --components 2")
    expected = mahalo.Rescaler(n_components=2).fit_transform(values)
    assert_allclose(np.load("few.npy"), expected)
    assert_allclose(pl.read_parquet("few.parquet")["vector"].to_numpy(), expected)


def test_a_reduction_never_replaces_its_input(run, values, tmp_path):
    before = (tmp_path / "t.csv").read_bytes()
    assert "cannot be undone" in run("rescale t.csv -o t.csv --components 2", 1).stderr
    run("rescale t.csv -o few.csv --components 2 --save m.npz")
    run("apply m.npz t.csv -o t.csv", 1)
    assert (tmp_path / "t.csv").read_bytes() == before


def test_commands_take_a_rank_and_a_ridge(run, values):
    g = mahalo.fit(values, "low-rank", rank=1, ridge=0.5)
    flags = "--family low-rank --rank 1 --ridge 0.5"
    assert_allclose(
        json.loads(run(f"describe t.csv {flags} --json").stdout)["loadings"], g.loadings.T
    )
    assert "Axes: 1" in run(f"describe t.csv {flags}").stdout
    run(f"rescale t.csv -o z.csv {flags}")
    assert_allclose(pl.read_csv("z.csv")["a", "b", "c"], g.transform(values))
    run("neighbors t.csv -o near.csv --family low-rank --rank 1")
    expected = mahalo.fit(values, "low-rank", rank=1).neighbors(values, 1)[0][:, 0]
    assert_allclose(pl.read_csv("near.csv")["distance_1"], expected)
    assert "--family low-rank" in run("describe t.csv --rank 1", 1).stderr
