import json

import numpy as np
import polars as pl


def test_the_wild_rows_are_marked(run, rng, tmp_path):
    values = rng.normal(size=(200, 2)) + 10 * (np.arange(200) < 80)[:, None]
    values[5, 1] = 1e6
    source, output = tmp_path / "t.csv", tmp_path / "out.csv"
    pl.DataFrame(values, schema=["a", "b"], orient="row").write_csv(source)
    result = json.loads(run(f"cluster {source} -o {output} --json").stdout)
    assert (result["clusters"], result["family"], result["wild"]) == (2, "auto", 1)
    written = pl.read_csv(output)
    assert written["wild"].arg_true().to_list() == [5]
    assert written["cluster"][6:].to_list() == [1] * 74 + [0] * 120


def test_only_named_categories_make_clusters_and_all_describe_them(run, rng, tmp_path):
    far, kind = np.arange(300) < 100, rng.integers(2, size=300)
    frame = pl.DataFrame(
        {
            "site": np.where(far, "south", "north"),
            "size": rng.lognormal(0, 0.3, 300) + 10 * far,
            "kind": np.array(["a", "b"])[kind],
            "load": rng.normal(2.0 * kind),
        }
    )
    source, model, output = (tmp_path / name for name in ("t.csv", "model.npz", "out.csv"))
    frame.write_csv(source)
    result = json.loads(run(f"cluster {source} --json").stdout)
    assert (result["columns"], result["sizes"]) == (["size", "load"], [200, 100])
    np.testing.assert_allclose(result["means"][1], frame.filter(far)["size", "load"].mean().row(0))
    assert result["findings"][1]["columns"] == ["size", "site"]
    assert "`site` always south (others 0%)" in run(f"cluster {source}").stdout

    result = json.loads(run(f"cluster {source} --columns kind,load --save {model} --json").stdout)
    assert (result["numbers"], sorted(result["sizes"])) == (["load"], sorted(np.bincount(kind)))
    run(f"apply {model} {source} -o {output}")
    assert pl.read_csv(output).select("kind", "cluster").n_unique() == 2
