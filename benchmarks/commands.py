"""Whole commands, start-up included, beside scripts that do the same job."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.core import same_lengths
from benchmarks.harness import classes, header, race, table

COMMAND = Path(sys.executable).with_name("mahalo")
PANDAS = "import pandas as pd; from sklearn.{}; f = pd.read_csv('in.csv'); y = f.pop('kind'); {}"
WHITEN = PANDAS.format(
    "decomposition import PCA",
    "Z = PCA(whiten=True).fit_transform(f); "
    "pd.DataFrame(Z).assign(kind=y).to_csv('peer.csv', index=False)",
)
POLARS = (
    "import polars as pl, numpy as np; f = pl.read_csv('in.csv'); X = f.drop('kind').to_numpy(); "
    "X = X - X.mean(0); Z = X @ np.linalg.inv(np.linalg.cholesky(X.T @ X / len(X))).T; "
    "pl.DataFrame(Z).with_columns(f['kind']).write_csv('peer.csv')"
)
SCRIPTS = {
    "describe in.csv": PANDAS.format("decomposition import PCA", "print(PCA().fit(f).components_)"),
    "compare in.csv": PANDAS.format(
        "covariance import EmpiricalCovariance", "print(EmpiricalCovariance().fit(f).score(f))"
    ),
    "rescale in.csv -o out.csv --save model.npz": WHITEN,
    "apply model.npz in.csv -o out.csv": WHITEN,
    "outliers in.csv": PANDAS.format(
        "covariance import EllipticEnvelope", "print(EllipticEnvelope().fit_predict(f))"
    ),
    "neighbors in.csv -k 3 -o out.csv": PANDAS.format(
        "neighbors import NearestNeighbors",
        "from sklearn.decomposition import PCA; Z = PCA(whiten=True).fit_transform(f); "
        "pd.DataFrame(NearestNeighbors(n_neighbors=3).fit(Z).kneighbors()[1]).to_csv('peer.csv')",
    ),
    "classify in.csv --label kind": PANDAS.format(
        "discriminant_analysis import QuadraticDiscriminantAnalysis as Q",
        "from sklearn.model_selection import cross_val_score; print(cross_val_score(Q(), f, y))",
    ),
    "cluster in.csv": PANDAS.format(
        "mixture import GaussianMixture",
        "print(min((GaussianMixture(k).fit(f).bic(f), k) for k in range(1, 10)))",
    ),
}


def launcher(folder):
    # Installed packages have their bytecode on disk, and so must an editable one.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}

    def launch(*arguments):
        options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
        return lambda: subprocess.run(arguments, **options)

    return launch


def write(folder, values, labels):
    kinds = pl.Series("kind", list("abc")).gather(labels)
    pl.DataFrame(values).with_columns(kinds).write_csv(folder / "in.csv")


def large_rescale():
    with tempfile.TemporaryDirectory() as name:
        folder, launch = Path(name), launcher(name)

        def same_rows(*_):
            files = (
                pl.read_csv(folder / name).drop("kind").to_numpy()
                for name in ("out.csv", "peer.csv")
            )
            return same_lengths(1e-5)(*files)

        write(folder, table(215_000, 16), [0] * 215_000)
        given = f"{(folder / 'in.csv').stat().st_size / 1e6:.0f} MB CSV"
        rescale = launch(COMMAND, "rescale", "in.csv", "-o", "out.csv")
        for peer, script, target in (("pandas script", WHITEN, 6), ("polars script", POLARS, 1)):
            peers = {peer: launch(sys.executable, "-c", script)}
            race("mahalo rescale", given, rescale, peers, same_rows, target, budget=4)


def every_command(rows, width, target):
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), *classes(rows, width, 3, apart=3))
        launch, given = launcher(name), f"{rows:,}×{width:,}"
        for line, script in SCRIPTS.items():
            job, ours = f"mahalo {line.split()[0]}", launch(COMMAND, *line.split())
            peers = {"pandas script": launch(sys.executable, "-c", script)}
            # These print different things, so only success is compared; the tests check results.
            race(job, given, ours, peers, lambda *_: True, target, budget=1.5 * target)


def run():
    header()
    large_rescale()
    every_command(150, 4, 2)
