"""A script's only call, in a fresh process, against a few lines of NumPy; and numba's own cost."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import close, header, milliseconds, row, size, table, wanted

TARGET, REPEATS = 1.2, 7
# Each side has imported its library and holds the rows when the clock starts.
SCRIPT = """
import sys, time
import numpy as np
{imports}
X = np.load(sys.argv[1])
start = time.perf_counter()
{job}
print(time.perf_counter() - start)
np.save(sys.argv[2], distances)
"""
OURS = SCRIPT.format(imports="import mahalo", job="distances = mahalo.fit(X).distance(X)")
NUMPY = SCRIPT.format(
    imports="",
    job="""
centred = X - X.mean(axis=0)
inverse = np.linalg.inv(centred.T @ centred / len(X))
distances = np.sqrt(np.einsum("ij,ij->i", centred @ inverse, centred))
""",
)
LOADING = SCRIPT.format(
    imports="import mahalo",
    job="mahalo.rows.kernels.dispatch.load(); distances = mahalo.fit(X).distance(X)",
)


def seconds(script, folder, result, **environment):
    command = [sys.executable, "-c", script, folder / "rows.npy", folder / result]
    return float(subprocess.check_output(command, env={**os.environ, **environment}))


def only_call(folder, rows, width, dtype):
    X = table(rows, width, dtype)
    np.save(folder / "rows.npy", X)
    times = [
        (seconds(OURS, folder, "ours.npy"), seconds(NUMPY, folder, "theirs.npy"))
        for _ in range(REPEATS)
    ]
    # In float32, the peer adds up a million rows in float32.
    agree = close(1e-9 if dtype == "float64" else 2e-2)
    if not agree(np.load(folder / "ours.npy"), np.load(folder / "theirs.npy")):
        raise AssertionError(f"the distances on {size(X)} disagree with NumPy's")
    ours, theirs = np.min(times, axis=0)
    verdict = f"{TARGET}× {'met' if theirs >= TARGET * ours else '**missed**'}"
    row(size(X), milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.2f}×", verdict)


def loading(folder):
    np.save(folder / "rows.npy", table(10_000, 16))
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    first, later = (seconds(LOADING, folder, "ours.npy", **cache) for _ in range(2))
    print(f"\nLoading the compiled form takes {later:.2f} s, or {first:.1f} s the first time ever.")


def run():
    header("fit and distances", "mahalo, ms", "NumPy, ms", "ratio", "target")
    with tempfile.TemporaryDirectory() as folder:
        for cells in (4_000_000, 12_000_000, 40_000_000):
            for width in (4, 16, 32, 192, 768):
                for dtype in ("float64", "float32"):
                    if wanted(f"{cells // width:,}×{width} {dtype}"):
                        only_call(Path(folder), cells // width, width, dtype)
        if wanted("loading"):
            loading(Path(folder))
