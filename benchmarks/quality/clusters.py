"""How well `mahalo.cluster` recovers known groups, beside R's mclust.

The folder holds `groups/peers.csv`, which names the tables and gives mclust's adjusted Rand index
on the first `cluster_rows` rows of each. Rows labelled `noise` are clustered but not scored.
`reference/cec.json` has the costs that R's CEC reached on tables in `classic/`.
"""

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import adjusted_rand_score

import mahalo

# Takes the rows and the number of clusters, or None, and returns each row's cluster.
Clusterer = Callable[[np.ndarray, int | None], np.ndarray]

# (real tables, count given) -> the lead over mclust that is aimed at
LEADS = {(True, False): 0.10, (True, True): 0.09, (False, False): 0.05, (False, True): 0.02}
# mclust's two textbook examples, and the index that is aimed at with the count unknown.
TEXTBOOK = {"thyroid": 0.80, "diabetes": 0.60}


@dataclass(frozen=True)
class LabelledTable:
    """A table whose groups are known, with mclust's scores for an unknown and a given count."""

    name: str
    real: bool
    X: np.ndarray
    labels: np.ndarray
    cluster_rows: int
    mclust: tuple[float, float]


def labelled_tables(folder: Path) -> list[LabelledTable]:
    """Read every table that `groups/peers.csv` names."""
    groups = Path(folder) / "groups"
    tables = []
    for entry in pl.read_csv(groups / "peers.csv").iter_rows(named=True):
        frame = pl.read_csv(groups / f"{entry['name']}.csv.gz", infer_schema_length=None)
        X = frame.drop("label").to_numpy().astype(float)
        labels = frame["label"].to_numpy().astype(str)
        mclust = entry["mclust_unknown"], entry["mclust_given"]
        real = bool(entry["real"])
        tables.append(LabelledTable(entry["name"], real, X, labels, entry["cluster_rows"], mclust))
    return tables


def rand_index(clusterer: Clusterer, table: LabelledTable, given: bool) -> float:
    """The adjusted Rand index of a clusterer on one table, with or without the true count."""
    X, labels = table.X[: table.cluster_rows], table.labels[: table.cluster_rows]
    scored = labels != "noise"
    found = clusterer(X, len(set(labels[scored])) if given else None)
    return float(adjusted_rand_score(labels[scored], found[scored]))


def default_clusters(X: np.ndarray | pl.DataFrame, count: int | None) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(mahalo.cluster(X, count).labels)


def shuffled(X: np.ndarray, rng: np.random.Generator) -> float:
    """With two dependent columns added, the agreement of two orders of the rows and columns."""
    X, order = (
        np.column_stack([X, X[:, 0] + X[:, 1], 2 * X[:, -1] - X[:, 0]]),
        rng.permutation(len(X)),
    )
    mixed = default_clusters(X[order][:, rng.permutation(X.shape[1])], None)
    return float(adjusted_rand_score(default_clusters(X, None)[order], mixed))


def rescaled(X: np.ndarray, rng: np.random.Generator) -> float:
    other = X * 10 ** rng.uniform(-9, 9, X.shape[1])
    return float(adjusted_rand_score(default_clusters(X, None), default_clusters(other, None)))


def with_a_wild_row(X: np.ndarray, rng: np.random.Generator) -> float:
    """One more row has a cell that is 100 times too large."""
    row = X[rng.integers(len(X))].copy()
    row[rng.choice(np.flatnonzero(row))] *= 100
    other = default_clusters(np.vstack([X, row]), None)[:-1]
    return float(adjusted_rand_score(default_clusters(X, None), other))


def with_unrelated_categories(X: np.ndarray, rng: np.random.Generator) -> float:
    noise = {f"noise{size}": rng.integers(size, size=len(X)).astype(str) for size in (2, 3, 6)}
    frame = pl.DataFrame(X).with_columns(**noise)
    return float(adjusted_rand_score(default_clusters(X, None), default_clusters(frame, None)))


def with_gaps(X: np.ndarray, rng: np.random.Generator) -> float:
    holed = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    return float(adjusted_rand_score(default_clusters(X, None), default_clusters(holed, None)))


CHANGES = {
    "another order, with dependent columns": shuffled,
    "other units": rescaled,
    "one more row, with a cell times 100": with_a_wild_row,
    "three unrelated categories": with_unrelated_categories,
    "10% of the cells missing": with_gaps,
}


def cost_excesses(folder: Path) -> dict[bool, list[float]]:
    """How far plain clusters cost more than R's, by whether R kept all that it began with."""
    excesses: dict[bool, list[float]] = {True: [], False: []}
    for name, families in json.loads((folder / "reference" / "cec.json").read_text()).items():
        if isinstance(families, dict):
            frame = pl.read_csv(folder / "classic" / f"{name}.csv", infer_schema_length=None)
            X = frame.select(pl.selectors.numeric()).to_numpy()
            for family, runs in families.items():
                for r in runs.values():
                    found = mahalo.cluster(
                        X, r["clusters"], family.replace("all", "full"), starts=100
                    )
                    excesses[r["k0"] == r["clusters"]].append(found.cost - r["cost"])
    return excesses


def run(folder: Path, clusterer: Clusterer = default_clusters) -> None:
    """Print the mean Rand indices, and how far changes that should not matter move them."""
    tables = labelled_tables(folder)
    print("| adjusted Rand index, mean | mahalo | mclust | target | met |")
    print("| --- | --- | --- | --- | --- |")
    for (real, given), lead in LEADS.items():
        chosen = [table for table in tables if table.real == real]
        ours = np.mean([rand_index(clusterer, table, given) for table in chosen])
        peer = np.mean([table.mclust[given] for table in chosen])
        kind, count = "real" if real else "simulated", "given" if given else "unknown"
        print(
            f"| {len(chosen)} {kind} tables, count {count} | {ours:.3f} | {peer:.3f} "
            f"| ≥ {peer + lead:.3f} | {'yes' if ours >= peer + lead else 'no'} |"
        )
    for table in tables:
        if target := TEXTBOOK.get(table.name):
            ours = rand_index(clusterer, table, False)
            print(
                f"| `{table.name}`, count unknown | {ours:.3f} | {table.mclust[0]:.3f} "
                f"| ≥ {target:.3f} | {'yes' if ours >= target else 'no'} |"
            )
    real = [table.X[: table.cluster_rows] for table in tables if table.real]
    print(f"\n| change to {len(real)} real tables | same partition | mean agreement |")
    print("| --- | --- | --- |")
    for name, change in CHANGES.items():
        scores = np.array([change(X, np.random.default_rng(0)) for X in real])
        print(f"| {name} | {np.sum(scores == 1)} | {scores.mean():.2f} |")
    if (Path(folder) / "reference" / "cec.json").exists():
        print()
        for kept, excesses in cost_excesses(Path(folder)).items():
            reached, did = sum(each < 1e-3 for each in excesses), "kept" if kept else "removed"
            print(f"Where R {did} clusters, {reached} of {len(excesses)} costs are within 0.001.")
