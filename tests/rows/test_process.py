"""What mahalo does to, and needs from, the process around it."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose

import mahalo
from mahalo.rows import threads
from mahalo.rows.kernels import account, dispatch


def python(code, **environment):
    options = {"capture_output": True, "text": True, "env": {**os.environ, **environment}}
    result = subprocess.run([sys.executable, "-c", code], **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def blas_threads():
    return [library["num_threads"] for library in threadpoolctl.threadpool_info()]


def test_small_jobs_load_no_heavy_library():
    code = """
import sys, numpy, mahalo
X = numpy.random.default_rng(0).normal(size=(500, 4))
g = mahalo.fit(X)
g.transform(X), g.neighbors(X, 2), mahalo.compare(X), mahalo.outliers(X), mahalo.cluster(X)
mahalo.fit_classifier(X, X[:, 0] > 0).predict(X)
print(sorted({"llvmlite", "sklearn", "polars", "pandas", "matplotlib"} & set(sys.modules)))
"""
    assert python(code) == "[]"


SERVICE = """
import sys, threading, numpy, mahalo
from mahalo.rows.kernels import account, portable
account.foresee({foreseen})
X, form, calls = numpy.random.default_rng(0).normal(size=(12_000, 4)), portable.accumulate, []
portable.accumulate = lambda *arguments: calls.append(1) or form(*arguments)
def request():
    calls.clear()
    assert abs(mahalo.fit(X).covariance - numpy.cov(X.T, ddof=0)).max() < 1e-13
    print("portable" if calls else "compiled")
request()
for thread in threading.enumerate():
    if thread.daemon:
        thread.join()
request()
assert "numba" not in sys.modules
"""


def forms(cache, foreseen):
    """The form that answers a first request, and one after any compiling has ended."""
    return python(SERVICE.format(foreseen=foreseen), NUMBA_CACHE_DIR=str(cache)).split()


def test_no_request_waits_for_the_compiler_and_later_processes_need_none(tmp_path):
    assert forms(tmp_path, 0.1) == ["portable", "compiled"]
    assert forms(tmp_path, 0.1) == ["compiled", "compiled"]
    (kept,) = tmp_path.rglob("*.o")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert forms(tmp_path, 0.1) == ["portable", "compiled"]


def test_without_a_cache_only_long_work_is_compiled(tmp_path):
    (file := tmp_path / "file").touch()
    assert forms(file / "cache", 0.1) == ["portable", "portable"]
    assert forms(file / "cache", 10) == ["portable", "compiled"]


def test_a_single_large_call_loads_neither_numba_nor_scipy():
    code = """
import sys, numpy, mahalo
for shape in ((2_000_000, 4), (6000, 768)):
    X = numpy.random.default_rng(0).standard_normal(shape, "float32")
    mahalo.fit(X).distance(X)
print(sorted({"numba", "scipy.linalg"} & set(sys.modules)))
"""
    assert python(code) == "[]"


def test_work_that_is_done_or_in_sight_repays_loading(monkeypatch):
    monkeypatch.setattr(account, "_saved", 0.0)
    monkeypatch.setattr(account, "_foreseen", 0.0)
    step = account._LOAD_SECONDS / 4.75
    assert [account.is_repaid(step) for _ in range(10)] == [False] * 9 + [True]
    account._saved = 0.0
    for _ in range(100):
        dispatch.expect(1e6, 4)
    assert not account.is_repaid(0)
    dispatch.expect(1e8, 4)
    assert account.is_repaid(0)


def test_blas_is_found_wherever_threadpoolctl_finds_it():
    ours, theirs = (
        {library.filepath for library in finder().select(user_api="blas").lib_controllers}
        for finder in (threads._BlasFinder, threadpoolctl.ThreadpoolController)
    )
    assert ours == theirs


def test_numba_can_be_switched_off():
    code = """
import sys, numpy, mahalo
mahalo.rows.kernels.dispatch.load()
X = numpy.random.default_rng(0).normal(size=(9000, 8))
g = mahalo.fit(X)
print(abs(g.squared_distance(X).mean() - 8) < 1e-9, (g.neighbors(X, 1, X)[0] == 0).all())
assert "llvmlite" not in sys.modules
"""
    assert python(code, NUMBA_DISABLE_JIT="1") == "True True"


@pytest.mark.parametrize("backend", ["portable", "compiled"], indirect=True)
def test_many_threads_at_once(backend, rng):
    tables = [naive.correlated(rng, 4000, width) for width in (3, 40) * 6]
    before = blas_threads()
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda X: mahalo.fit(X).squared_distance(X), tables))
    for X, result in zip(tables, results, strict=True):
        assert_allclose(result, naive.squared_distances(X, X.mean(axis=0), naive.covariance(X)))
    assert blas_threads() == before


def test_an_error_leaves_the_blas_setting_alone(rng):
    X, before = rng.normal(size=(100_000, 4)), blas_threads()
    X[-1] = np.inf
    with pytest.raises(mahalo.DataError):
        mahalo.fit(X)
    assert blas_threads() == before


def test_thread_limits_are_obeyed():
    with threadpoolctl.threadpool_limits(1):
        assert set(threads.run(lambda _: threading.get_ident(), range(50))) == {
            threading.get_ident()
        }
    code = "from mahalo.rows import threads; print(threads.thread_count())"
    assert python(code, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="") == "1"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_in_the_middle_of_a_job(rng):
    X, before = naive.correlated(rng, 100_000, 4), blas_threads()
    expected = mahalo.fit(X).covariance

    def child():
        assert blas_threads() == before
        assert_allclose(mahalo.fit(X).covariance, expected)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    with threads.single_threaded_blas():
        process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize("before", ["", "job()"])
def test_a_thread_can_fit_after_the_main_thread_has_ended(before):
    code = f"""
import threading, numpy
def job():
    import mahalo
    return mahalo.fit(numpy.random.default_rng(0).normal(size=(100_000, 8))).count
{before}
threading.Thread(target=lambda: threading.main_thread().join() or print(job())).start()
"""
    assert python(code, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2") == "100000.0"
