"""What mahalo does to, and needs from, the process around it."""

import itertools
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
from mahalo.rows.kernels import dispatch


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
print(sorted({"numba", "sklearn", "polars", "pandas", "matplotlib"} & set(sys.modules)))
"""
    assert python(code) == "[]"


def test_jobs_are_compiled_even_where_no_cache_can_be_written():
    code = """
import sys, numpy, mahalo
from numba.core import caching
def unwritable(self):
    raise PermissionError
caching._CacheLocator.ensure_cache_path = unwritable
mahalo.rows.kernels.dispatch.load()
X = numpy.random.default_rng(0).normal(size=(10_000, 4))
error = abs(mahalo.fit(X).covariance - numpy.cov(X.T, ddof=0)).max()
print(error < 1e-13, "mahalo.rows.kernels.compiled" in sys.modules)
"""
    assert python(code) == "True True"


def test_a_single_large_call_loads_neither_numba_nor_scipy():
    code = """
import sys, numpy, mahalo
for shape in ((2_000_000, 4), (6000, 768)):
    X = numpy.random.default_rng(0).standard_normal(shape, "float32")
    mahalo.fit(X).distance(X)
print(sorted({"numba", "scipy.linalg"} & set(sys.modules)))
"""
    assert python(code) == "[]"


@pytest.fixture
def account(monkeypatch, tmp_path):
    """An empty account, and an empty cache."""
    monkeypatch.setattr(dispatch, "_lost", 0.0)
    monkeypatch.setattr(dispatch, "_foreseen", 0.0)
    monkeypatch.setattr(dispatch, "_price", dispatch._price.__wrapped__)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))


def calls_until_compiled():
    return next(calls for calls in itertools.count() if dispatch.is_repaid("apply", 1 / 64))


@pytest.mark.usefixtures("account")
def test_work_that_is_done_or_in_sight_repays_compiling():
    assert calls_until_compiled() == 64 * dispatch._COMPILE_SECONDS
    dispatch._lost = 0.0
    for _ in range(100):
        dispatch.expect(1e8, 4)
    assert not dispatch.is_repaid("apply", 0)
    dispatch.expect(1e11, 4)
    assert dispatch.is_repaid("apply", 0)


def test_the_cache_that_numba_writes_makes_loading_cheap(tmp_path):
    price = "import mahalo; print(mahalo.rows.kernels.dispatch._price('accumulate'))"
    job = "import mahalo, numpy; mahalo.rows.kernels.dispatch.load(); "
    job += "mahalo.Moments.of(numpy.ones((9000, 2)))"
    assert float(python(price, NUMBA_CACHE_DIR=str(tmp_path))) == dispatch._COMPILE_SECONDS
    python(job, NUMBA_CACHE_DIR=str(tmp_path))
    assert float(python(price, NUMBA_CACHE_DIR=str(tmp_path))) == dispatch._LOAD_SECONDS


def test_blas_is_found_wherever_threadpoolctl_finds_it():
    ours, theirs = (
        {library.filepath for library in finder().select(user_api="blas").lib_controllers}
        for finder in (threads._BlasFinder, threadpoolctl.ThreadpoolController)
    )
    assert ours == theirs


def test_numba_can_be_switched_off():
    code = """
import numpy, mahalo
mahalo.rows.kernels.dispatch.load()
X = numpy.random.default_rng(0).normal(size=(9000, 8))
g = mahalo.fit(X)
print(abs(g.squared_distance(X).mean() - 8) < 1e-9, (g.neighbors(X, 1, X)[0] == 0).all())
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
