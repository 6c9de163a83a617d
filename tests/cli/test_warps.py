import json

import numpy as np
import polars as pl
from numpy.testing import assert_allclose


def test_compare_names_the_warp_and_rescale_applies_it(run, rng):
    frame = pl.DataFrame({"income": 3e4 * rng.lognormal(size=800), "age": rng.normal(40, 9, 800)})
    frame.write_csv("t.csv")
    assert "income: about a logarithm" in run("compare t.csv").stdout
    assert list(json.loads(run("compare t.csv --json").stdout)["warps"]) == ["income"]
    assert "income: about a logarithm" in run("rescale t.csv --warp -o z.csv --save m.npz").stderr
    assert np.corrcoef(pl.read_csv("z.csv")["income"], np.log(frame["income"]))[0, 1] > 0.999
    run("apply m.npz z.csv --inverse -o back.csv")
    assert_allclose(pl.read_csv("back.csv"), frame, rtol=1e-9)
    assert "log(x" in run("report t.csv -o -").stdout
