"""`mahalo classify` and `mahalo apply` on files with categories."""

import json

import numpy as np
import polars as pl


def test_levels_and_codes_decide_and_are_applied_to_another_file(run, rng):
    shop, kind = rng.choice([10, 20, 30], 300), rng.choice(["cash", "card"], 300)
    label = np.where((shop == 20) | (kind == "cash"), "yes", "no")
    columns = {"amount": rng.normal(size=300), "shop": shop, "kind": kind, "label": label}
    pl.DataFrame(columns).write_csv("t.csv")
    found = json.loads(
        run("classify t.csv --label label --categories shop --save m.npz --json").stdout
    )
    assert found["accuracy"] == 1
    assert found["levels"] == {"shop": [10, 20, 30], "kind": ["card", "cash"]}

    new = {
        "kind": ["card", "card", "cheque", "cash"],
        "shop": [30, 20, 20, 99],
        "amount": [0.1] * 4,
    }
    pl.DataFrame(new).write_csv("new.csv")
    run("apply m.npz new.csv -o out.csv")
    assert pl.read_csv("out.csv")["predicted"].to_list() == ["no", "yes", "yes", "yes"]
