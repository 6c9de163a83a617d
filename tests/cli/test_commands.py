"""`describe`, `compare`, `rescale` and `apply` give what NumPy gives."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import mahalo


def covariance(values, ddof=0):
    return np.cov(values.T, ddof=ddof)


def test_describe_as_json(run, values):
    result = run("describe t.csv --json --ddof 1")
    found = json.loads(result.stdout)
    assert (found["rows"], found["columns"], found["rank"]) == (200, ["a", "b", "c"], 3)
    assert_allclose(found["mean"], values.mean(axis=0), rtol=1e-12)
    assert_allclose(found["covariance"], covariance(values, 1), rtol=1e-12)
    axes = np.array(found["axes"])
    assert_allclose(axes.T * found["eigenvalues"] @ axes, covariance(values, 1), rtol=1e-10)
    assert "'id' (identifier)" in result.stderr
    assert "'kind' (text)" in result.stderr


def test_describe_as_text(run, values):
    text = run("describe -", stdin=Path("t.csv").read_bytes()).stdout
    assert "rank 3" in text
    assert "19.9% of its mass" in text
    assert f"{values[:, 1].mean():.6g}" in text
    assert f"{covariance(values)[0, 2]:.6g}" in text
    marks = [f"{values[:, 1].min():.6g}", f"{values[:, 1].max():.6g}"]
    marks += [f"{np.corrcoef(values.T)[1, 2]:.3f}", "\naxis"]
    assert sorted(marks, key=text.index) == marks


def test_compare(run, values):
    line = "compare t.csv --origin mean --origin 0 --origin 10,20,30"
    matches = json.loads(run(line + " --json").stdout)["matches"]
    found = {(match["family"], str(match["origin"])): match["match"] for match in matches}
    spread, mean = covariance(values), values.mean(axis=0)
    assert len(found) == 9
    assert_allclose(found["diagonal", "mean"], -np.log(np.linalg.det(np.corrcoef(values.T))) / 2)
    assert_allclose(found["full", "0.0"], np.log1p(mean @ np.linalg.solve(spread, mean)) / 2)
    assert run(line).stdout.strip() == str(
        mahalo.compare(values, ["mean", 0, [10, 20, 30]], warp=True)
    )


@pytest.mark.parametrize("rotation", ["zca", "zca-cor", "pca", "pca-cor", "cholesky"])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "npy"])
def test_rescale_whitens_and_apply_undoes_it(run, values, rotation, suffix):
    run(f"rescale t.csv -o z.{suffix} --rotation {rotation} --save m.npz")
    white = json.loads(run(f"describe z.{suffix} --json").stdout)
    assert_allclose(white["covariance"], np.eye(3), atol=1e-12)
    if suffix != "npy":
        assert white["columns"] == (["pc1", "pc2", "pc3"] if "pca" in rotation else list("abc"))
    run(f"apply m.npz z.{suffix} -o back.npy --inverse")
    assert_allclose(np.load("back.npy"), values, rtol=1e-12)


def test_rescale_in_place_and_in_blocks(run, values, monkeypatch):
    monkeypatch.setattr("mahalo.files.read.text.BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr("mahalo.files.read.table.CACHE_BYTES", 0)
    before = pl.read_csv("t.csv", infer_schema=False)
    run("rescale t.csv -o t.csv --family diagonal --origin 1 --exclude b")
    after = pl.read_csv("t.csv", infer_schema=False)
    assert after.columns == before.columns
    assert after.drop("a", "c").equals(before.drop("a", "c"))
    moved = values[:, [0, 2]] - 1
    expected = moved / np.sqrt((moved**2).mean(axis=0))
    assert_allclose(after["a", "c"].cast(pl.Float64), expected, rtol=1e-12)


def test_apply_matches_columns_by_name(run, values):
    run("rescale t.csv -o z.csv --save m.npz")
    pl.read_csv("t.csv").select("c", extra=1.5, A="a", b="b").head(1).write_csv("new.csv")
    run("apply m.npz new.csv -o out.csv")
    out = pl.read_csv("out.csv")
    assert out.columns == ["c", "extra", "A", "b"]
    assert_allclose(out["A", "b", "c"], pl.read_csv("z.csv")["a", "b", "c"].head(1), rtol=1e-12)
    assert out["extra"][0] == 1.5
    Path("short.csv").write_text("a,b,d\n1,2,3\n")
    assert "no column 'c'" in run("apply m.npz short.csv -o out.csv", 1).stderr


def test_apply_a_model_without_names(run, values):
    mahalo.save(gaussian := mahalo.fit(values[:, :2]), "m.npz")
    assert "--columns" in run("apply m.npz t.csv -o z.npy", 1).stderr
    run("apply m.npz t.csv -o z.npy --columns a,b")
    assert_allclose(np.load("z.npy"), gaussian.transform(values[:, :2]), atol=1e-12)


def test_model_remembers_codes_for_missing(run, values):
    values[::10, 0] = -200
    pl.DataFrame(values, list("abc")).write_csv("coded.csv")
    assert "--na -200" in run("describe coded.csv", 1).stderr
    notes = run("rescale coded.csv -o z.npy --na -200 --save m.npz").stderr
    assert "rows with a missing cell (20)" in notes
    run("apply m.npz coded.csv -o again.npy")
    assert_allclose(np.load("again.npy"), np.load("z.npy"), atol=1e-12)
    assert np.isnan(np.load("again.npy")[::10]).all()


def test_losing_most_rows_is_refused_with_flags(run, values):
    values[:150, 1] = np.nan
    pl.DataFrame(values, list("abc")).write_csv("gaps.csv")
    message = run("describe gaps.csv", 1).stderr
    assert "'b'" in message.partition("Error")[2]
    assert "--missing drop" in message
    assert "missing=" not in message
    found = json.loads(run("describe gaps.csv --missing drop --json").stdout)
    assert (found["rows"], found["rows_fitted"]) == (200, 50)


def test_model_remembers_the_patch(run):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 41), dtype=np.uint8)
    Image.fromarray(pixels).save("p.png")
    run("describe p.png --patch 2 --save m.npz")
    run("apply m.npz p.png -o z.npy")
    assert_allclose(covariance(np.load("z.npy")), np.eye(4), atol=1e-12)
    run("apply m.npz z.npy -o back.npy --inverse")
    assert_allclose(np.load("back.npy")[0], pixels[:2, :2].ravel() / 255, atol=1e-12)
    assert "--patch 2" in run("apply m.npz p.png -o z.npy --patch 4", 1).stderr


@pytest.mark.parametrize("saved", [{"patch": "8"}, {"patch": 0}, {"na": "x"}, {"na": [1]}])
def test_damaged_reading_settings(run, values, saved):
    from mahalo.files.saved import write

    write(mahalo.fit(values), "m.npz", saved)
    assert "damaged" in run("apply m.npz t.csv -o z.csv", 1).stderr


def test_wide_table_needs_a_diagonal_family(run):
    np.save("wide.npy", np.random.default_rng(0).normal(size=(4, 20_000)))
    message = run("rescale wide.npy -o z.npy", 1).stderr
    assert "limit" in message
    assert "--family diagonal" in message
    run("rescale wide.npy -o z.npy --family diagonal")
    assert_allclose(np.load("z.npy").std(axis=0), 1, rtol=1e-12)


def test_rescale_in_place_never_loses_an_observed_cell(run):
    Path("t.csv").write_text(before := "a,b\n1,2\n2,7\n4,1\n3,5\n9,\n")
    assert "another name" in run("rescale t.csv -o t.csv", 1).stderr
    assert Path("t.csv").read_text() == before
