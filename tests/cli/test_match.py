import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import mahalo


@pytest.fixture
def people(tmp_path):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "id": range(100),
            "arm": rng.choice(["yes", "no"], 100, p=[0.25, 0.75]),
            "age": rng.normal(40, 9, 100).round(2),
            "town": rng.choice(["x", "y", "z"], 100),
            "sex": rng.choice(["f", "m"], 100),
            "outcome": rng.normal(size=100).round(2),
        }
    )
    frame.write_csv(tmp_path / "p.csv", float_precision=2)
    return frame.drop("id", "outcome")


@pytest.mark.parametrize("choice", ["--exclude outcome", "--columns age,Town,sex"])
def test_writes_every_row_with_its_pair(run, people, choice):
    result = run(f"match p.csv --treated arm {choice} -k 2 -o out.csv --plot b.svg")
    assert "Matched on 'age', 'town', 'sex'. Left out: 'id', 'outcome'." in result.stderr
    pairs, out = mahalo.match_pairs(people, "arm", k=2), pl.read_csv("out.csv")
    assert result.stdout.strip() == str(pairs)
    assert out["pair"][pairs.treated].equals(out["pair"][pairs.control])
    assert out["pair"].drop_nulls().unique_counts().unique().to_list() == [3]
    assert_allclose(out["weight"], pairs.weights)
    assert_allclose(out["distance"][pairs.control], pairs.distance)
    kept = [line.rsplit(",", 3)[0] for line in Path("out.csv").read_text().splitlines()]
    assert kept == Path("p.csv").read_text().splitlines()
    assert "town: x" in Path("b.svg").read_text("utf-8")


def test_json_with_replacement_and_strata(run, people):
    line = "match p.csv --treated arm --exclude outcome,town --exact sex --replace --json -o o.csv"
    found = json.loads(run(line).stdout)
    pairs = mahalo.match_pairs(people, "arm", exclude="town", exact="sex", replace=True)
    assert (found["columns"], found["control"]) == (["age"], pairs.control.tolist())
    written = pl.read_csv("o.csv", infer_schema=False)["pair"]
    for number, control in enumerate(pairs.control.tolist(), 1):
        assert str(number) in written[control].split("|")


@pytest.mark.usefixtures("people")
def test_advice(run):
    assert "is an outcome" in run("match p.csv --treated arm").stderr
    assert "--treated-value" in run("match p.csv --treated town", status=1).stderr
    assert "Matched" in run("match p.csv --treated town --treated-value x").stdout
    assert "--plot takes" in run("match p.csv --treated arm --plot b.doc", status=1).stderr
    assert "`mahalo match`" in run("neighbors p.csv -o n.csv").stderr


def test_the_outcome_a_caliper_and_a_wild_cell(run, people):
    frame = pl.read_csv("p.csv")
    frame[7, "age"] = 4000.0
    frame.write_csv("p.csv")
    result = run("match p.csv --treated arm --outcome Outcome --caliper age=1 --caliper 2 --json")
    found = json.loads(result.stdout)
    assert "Column 'age' is wild in p.csv, line 9." in result.stderr
    assert found["columns"] == ["age", "town", "sex"]
    assert (frame["age"][found["treated"]] - frame["age"][found["control"]]).abs().max() <= 1
    assert max(found["distance"]) <= 2
    assert found["interval"][0] < found["effect"] < found["interval"][1]
    assert "It assumes" in run("match p.csv --treated arm --outcome outcome").stdout
    run("match p.csv --treated arm --caliper age=x", status=2)


def test_controls_in_a_file_of_their_own(run):
    Path("t.csv").write_text("id,age\nt1,30\nt2,33\n")
    Path("c.csv").write_text("id,age\nc1,32\nc2,26\nc3,60\n")
    run("match t.csv --controls c.csv -o o.csv")
    out = pl.read_csv("o.csv")
    assert out["treated"].to_list() == [1, 1, 0, 0, 0]
    assert out["pair"].to_list() == [1, 2, 2, 1, None]
    assert "either --treated or --controls" in run("match t.csv", status=1).stderr


def test_text_covariates_alone_suffice(run, people):
    people.drop("age").write_csv("text.csv")
    result = run("match text.csv --treated arm -o out.csv")
    assert result.stdout.strip() == str(mahalo.match_pairs(people.drop("age"), "arm"))
    assert pl.read_csv("out.csv").height == 100
