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
