"""A job's first call in a process: with nothing compiled, with numba's cache, and without numba."""

import os
import subprocess
import sys
import tempfile

from benchmarks.harness import header, row

SCRIPT = """
import time, mahalo
from benchmarks.harness import table
X = table(*{shape})
if {portable}:
    mahalo.rows.kernels.dispatch.LARGE_CELLS = float("inf")
start = time.perf_counter()
{job}
print(time.perf_counter() - start)
"""
JOBS = {
    "fit and distances": ((1_100_000, 4), "mahalo.fit(X).distance(X)"),
    "fit and whiten": ((12_000, 384, "float32"), "mahalo.fit(X).transform(X)"),
    "outliers": ((300_000, 16), "mahalo.outliers(X)"),
    "neighbours": ((70_000, 64, "float32"), "mahalo.fit(X).neighbors(X[:9000], 5, X)"),
}


def run():
    header("job", "input", "first ever, s", "later processes, s", "without numba, s")
    for name, (shape, job) in JOBS.items():
        with tempfile.TemporaryDirectory() as cache:
            environment, times = {**os.environ, "NUMBA_CACHE_DIR": cache}, []
            for portable in (False, False, True):
                script = SCRIPT.format(shape=shape, job=job, portable=portable)
                printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
                times.append(f"{float(printed):.2f}")
        row(name, " ".join([f"{shape[0]:,}×{shape[1]}", *shape[2:]]), *times)
