"""A script's first calls, in a fresh process, against NumPy; and a service's longest request."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import close, header, milliseconds, row, size, table, wanted

REPEATS, REQUESTS, LONGEST_REQUEST = 7, 60_000, 0.06
# Each side has imported its library and holds the rows when the clock starts.
SCRIPT = """
import sys, time
import numpy as np
{imports}
X = np.load(sys.argv[1])
start = time.perf_counter()
for _ in range(int(sys.argv[3])):
    {job}
print(time.perf_counter() - start)
np.save(sys.argv[2], distances)
"""
OURS = SCRIPT.format(imports="import mahalo", job="distances = mahalo.fit(X).distance(X)")
NUMPY = SCRIPT.format(
    imports="",
    job="""centred = X - X.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred / len(X))
    distances = np.sqrt(np.einsum("ij,ij->i", centred @ inverse, centred))
""",
)
LOADING = SCRIPT.format(
    imports="import mahalo",
    job="mahalo.rows.kernels.dispatch.load(); distances = mahalo.fit(X).distance(X)",
)
SERVICE = """
import sys, time
import numpy as np
import mahalo
X = np.load(sys.argv[1])
g, longest = mahalo.fit(X[1:]), 0
for _ in range(int(sys.argv[3])):
    start = time.perf_counter()
    g.distance(X)
    longest = max(longest, time.perf_counter() - start)
print(longest)
"""


def seconds(script, folder, result, calls=1, **environment):
    command = [sys.executable, "-c", script, folder / "rows.npy", folder / result, str(calls)]
    # Installed packages have their bytecode on disk, and so must an editable one.
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    return float(subprocess.check_output(command, env=inherited | environment))


def verdict(target, met):
    return f"{target} {'met' if met else '**missed**'}"


def first_calls(folder, X, target, calls=1):
    np.save(folder / "rows.npy", X)
    seconds(LOADING, folder, "ours.npy")  # The loops are compiled once for each machine.
    times = [
        (seconds(OURS, folder, "ours.npy", calls), seconds(NUMPY, folder, "theirs.npy", calls))
        for _ in range(REPEATS)
    ]
    # In float32, the peer adds up a million rows in float32.
    agree = close(1e-9 if X.dtype == "float64" else 2e-2)
    if not agree(np.load(folder / "ours.npy"), np.load(folder / "theirs.npy")):
        raise AssertionError(f"the distances on {size(X)} disagree with NumPy's")
    ours, theirs = np.min(times, axis=0)
    given, ratio = size(X) + f", {calls} calls" * (calls > 1), theirs / ours
    outcome = verdict(f"{target}×", ratio >= target)
    row(given, milliseconds(ours), milliseconds(theirs), f"{ratio:.2f}×", outcome)


def loading(folder):
    np.save(folder / "rows.npy", table(10_000, 16))
    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    first, later = (seconds(LOADING, folder, "ours.npy", **cache) for _ in range(2))
    print(
        f"\nLoading the compiled form takes {milliseconds(later)} ms, and compiling {first:.1f} s."
    )


def stalls(folder):
    X = table(1000, 20)
    X[0, 0] = np.nan  # So the requests need two loops.
    np.save(folder / "rows.npy", X)
    cache = {"NUMBA_CACHE_DIR": str(folder / "service")}
    print()
    header(f"{REQUESTS:,} requests of 1,000×20", "the longest, ms", "target")
    for state in ("nothing compiled yet", "compiled earlier"):
        longest = seconds(SERVICE, folder, "ours.npy", REQUESTS, **cache)
        target = f"under {milliseconds(LONGEST_REQUEST)} ms"
        row(state, milliseconds(longest), verdict(target, longest < LONGEST_REQUEST))


def run():
    header("fit and distances", "mahalo, ms", "NumPy, ms", "ratio", "target")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for cells in (4_000_000, 12_000_000, 30_000_000):
            for width in (4, 16, 32, 192, 768):
                target = 2 if cells >= 30_000_000 and width <= 200 else 1.2
                for dtype in ("float64", "float32"):
                    if wanted(f"{cells // width:,}×{width} {dtype}"):
                        first_calls(folder, table(cells // width, width, dtype), target)
        if wanted("ten calls"):
            first_calls(folder, table(800_000, 40), 4, calls=10)
        if wanted("loading"):
            loading(folder)
        if wanted("stalls"):
            stalls(folder)
