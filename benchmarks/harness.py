"""Inputs, timing, the machine's limits, and the table that is printed."""

import functools
import os
import platform
import re
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import numpy as np
import threadpoolctl

selection = ""
CORES = os.cpu_count()
# The first touch of new memory can stall one call in two, on either side.
TURNS = 6


def table(rows, width, dtype="float64", seed=0):
    """Correlated Gaussian rows with unequal scales, away from 0."""
    rng = np.random.default_rng(seed)
    mixing = np.eye(width) + rng.normal(size=(width, width)) * 0.5 / np.sqrt(width)
    mixing *= rng.uniform(0.5, 2, width)
    values = rng.standard_normal((rows, width), dtype) @ mixing.astype(dtype)
    values += rng.normal(size=width).astype(dtype)
    return values


def classes(rows, width, count, dtype="float64", apart=1.0):
    rng = np.random.default_rng(1)
    labels = rng.integers(0, count, rows)
    values = table(rows, width, dtype)
    values += (apart * rng.normal(size=(count, width))).astype(dtype)[labels]
    return values, labels


def size(values):
    rows, width = values.shape
    return f"{rows:,}×{width:,}" + ("" if values.dtype == "float64" else f" {values.dtype}")


def timed(job, budget=1.5):
    """The result of a warm-up call, and the best time of the calls after it."""
    return timed_in_turn([job], budget)[0]


def timed_in_turn(jobs, budget):
    """Likewise for each of some jobs. They take turns, as a shared machine's speed drifts."""

    def calls(job, seconds):
        # BLAS threads spin for a while after the previous contestant's work.
        time.sleep(0.12)
        times = []
        while not times or (sum(times) < seconds and len(times) < 200 / TURNS):
            result = None  # Its memory is then free for the next.
            start = time.perf_counter()
            result = job()
            times.append(time.perf_counter() - start)
        return result, min(times)

    warm, best = [calls(job, 0) for job in jobs], [np.inf] * len(jobs)
    for turn in range(TURNS):
        for place, job in enumerate(jobs):
            if not turn or warm[place][1] < 1.5 * budget:
                best[place] = min(best[place], calls(job, budget / TURNS)[1])
    return [(result, seconds) for (result, _), seconds in zip(warm, best, strict=True)]


def peak_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@functools.cache
def machine():
    """Multiply-adds per second for each type, and bytes per second read and newly written."""
    rates = {}
    for dtype in ("float64", "float32"):
        square = np.ones((2048, 2048), dtype)
        rates[dtype] = 2048**3 / timed(lambda square=square: square @ square, 1)[1]
    parts = np.ones((CORES, 64_000_000 // CORES))
    with ThreadPoolExecutor(CORES) as pool:
        rates["read"] = parts.nbytes / timed(lambda: list(pool.map(np.max, parts)), 0.5)[1]
        fresh = timed(lambda: list(pool.map(np.ones, [8_000_000] * CORES)), 1)[1]
    return {**rates, "write": 64e6 * CORES / fresh}


def limit(values, multiply_adds, reads=1, writes=0):
    """The seconds that the arithmetic alone or the memory traffic alone would take."""
    rates = machine()
    traffic = values.nbytes * (reads / rates["read"] + writes / rates["write"])
    return max(multiply_adds / rates[values.dtype.name], traffic)


def describe_machine():
    rates, blas = machine(), threadpoolctl.threadpool_info()[0]
    packages = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn", "numba")
    )
    return (
        f"{CORES} cores, {platform.machine()}, {blas['internal_api']} "
        f"{blas.get('architecture', '')}; {2e-9 * rates['float64']:.0f} GFLOP/s in float64 and "
        f"{2e-9 * rates['float32']:.0f} in float32; {rates['read'] / 1e9:.0f} GB/s read, "
        f"{rates['write'] / 1e9:.0f} GB/s newly written. "
        f"Python {platform.python_version()}, {packages}."
    )


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    names = names or (
        "job",
        "input",
        "mahalo, ms",
        "fastest peer, ms",
        "ratio",
        "target",
        "limit, ms",
    )
    row(*names)
    row(*["---"] * len(names))


def milliseconds(seconds):
    return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:.3g}"


def close(tolerance):
    """Arrays agree in shape, in where they are not finite, and to a part of the largest entry."""

    def check(ours, theirs):
        ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
        scale = np.abs(theirs[np.isfinite(theirs)]).max()
        return ours.shape == theirs.shape and np.allclose(
            ours, theirs, 0, tolerance * scale, equal_nan=True
        )

    return check


def close_in_ratio(tolerance):
    """For p-values and densities, whose smallest entries matter most."""
    return lambda ours, theirs: np.allclose(ours, theirs, tolerance, 1e-300, equal_nan=True)


def wanted(*names):
    return re.search(selection, " ".join(names))


def bounded(job, given, amount, most, unit):
    """Print a figure whose target is a bound, and not a peer."""
    met = "met" if amount <= most else "**missed**"
    row(job, given, f"{amount:,.0f} {unit}", "", "", f"{most:,.0f} {unit} {met}", "")


def race(job, given, ours, peers, agree, target=1.0, floor=None, budget=1.5):
    """Print our time beside the fastest peer's. A time counts only if the results `agree`."""
    if not wanted(job, given):
        return None
    (result, seconds), *others = timed_in_turn([ours, *peers.values()], budget)
    times = {}
    for name, (theirs, taken) in zip(peers, others, strict=True):
        times[name] = taken
        if not agree(result, theirs):
            raise AssertionError(f"{job} on {given} disagrees with {name}")
    name = min(times, key=times.get)
    ratio = times[name] / seconds
    row(
        job,
        given,
        milliseconds(seconds),
        f"{milliseconds(times[name])} ({name})",
        f"{ratio:.2f}×" if ratio < 10 else f"{ratio:.0f}×",
        "" if target is None else f"{target:.3g}× {'met' if ratio >= target else '**missed**'}",
        "" if floor is None else milliseconds(floor),
    )
    return seconds, times[name]
