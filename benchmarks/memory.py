"""Peak memory: of calls beyond their input and output, and of commands that stream a file."""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

import mahalo
from benchmarks.commands import COMMAND
from benchmarks.harness import bounded, header, peak_megabytes, size, table, wanted

# A process that this one starts would count this one's peak as its own, so a small one starts it.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
UNIT = 1 if sys.platform == "darwin" else 1024
# As float64, the file's cells take more than the bound.
BLOCK, REPEATS = (100_000, 16), 100


def calls():
    for shape in ((10_000_000, 4), (1_000_000, 32), (100_000, 768, "float32")):
        if wanted("fit, distances", size(X := table(*shape))):
            fit = peak_megabytes(lambda X=X: mahalo.fit(X))
            distances = peak_megabytes(lambda X=X: mahalo.fit(X).distance(X))
            bounded("fit", size(X), fit, 128, "MB")
            bounded("distances", size(X), distances - len(X) * X.itemsize / 1e6, 128, "MB")


def streams():
    if not wanted("streamed file"):
        return
    with tempfile.TemporaryDirectory() as folder:
        frame, path = pl.DataFrame(table(*BLOCK).round(3)), Path(folder, "in.csv")
        with path.open("w") as file:
            file.writelines(frame.write_csv(include_header=not turn) for turn in range(REPEATS))
        given = f"{path.stat().st_size / 1e9:.1f} GB CSV"
        for line in ("describe in.csv", "rescale in.csv -o out.npy", "outliers in.csv"):
            command = [sys.executable, "-c", PEAK, COMMAND, *line.split()]
            peak = int(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
            bounded(f"mahalo {line.split()[0]}, streamed", given, peak * UNIT / 1e6, 1000, "MB")


def run():
    header("job", "input", "peak", "", "", "target", "")
    calls()
    streams()
