"""Run blocks on all the cores that the caller allows, with BLAS on one thread in each."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from queue import SimpleQueue
from typing import TypeVar

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

from mahalo.rows.arrays import Floats

T = TypeVar("T")
R = TypeVar("R")
_SHARED_PRODUCT_CELLS = 1 << 19


class _BlasFinder(ThreadpoolController):  # type: ignore[misc]
    """Looking into every loaded library takes longer than a fit of a million cells."""

    def _make_controller_from_path(self, filepath: str) -> None:
        if any(word in filepath.lower() for word in ("blas", "blis", "mkl", "armpl")):
            super()._make_controller_from_path(filepath)


class _Cores:
    """Process-wide state. BLAS has one thread setting, so concurrent callers share one hold."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.libraries: list[LibController] | None = None
        self.settings: list[int] = []
        self.holders, self.with_scipy = 0, False
        self.jobs: SimpleQueue[tuple[Future[None], Callable[[], None]]] = SimpleQueue()
        self.helpers = 0

    def ask_for_help(self, work: Callable[[], None], helpers: int) -> list[Future[None]]:
        """Offer work to other threads. The caller does it too, so none need ever take it up.

        Python's own pools refuse all work once the main thread has ended.
        """
        with self.lock, suppress(RuntimeError):  # No more threads can be started.
            while self.helpers < helpers:
                threading.Thread(target=self._serve, name="mahalo", daemon=True).start()
                self.helpers += 1
        offers: list[Future[None]] = [Future() for _ in range(min(helpers, self.helpers))]
        for offer in offers:
            self.jobs.put((offer, work))
        return offers

    def _serve(self) -> None:
        while True:
            offer, work = self.jobs.get()
            if offer.set_running_or_notify_cancel():
                try:
                    work()
                finally:
                    offer.set_result(None)
            del work  # It refers to the caller's rows.

    def hold(self) -> int:
        """Put BLAS on one thread, and return how many threads the caller had allowed it."""
        with self.lock:
            # SciPy brings a BLAS of its own, perhaps long after our first job.
            with_scipy = "scipy.linalg" in sys.modules
            if self.libraries is None or (with_scipy != self.with_scipy and not self.holders):
                self.with_scipy = with_scipy
                self.libraries = _BlasFinder().select(user_api="blas").lib_controllers
            if not self.holders:
                self.settings = [library.get_num_threads() or 1 for library in self.libraries]
                for library in self.libraries:
                    _set_threads(library, 1)
            self.holders += 1
            return min(self.settings, default=0) or _threads_without_blas()

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.restore()

    def restore(self) -> None:
        for library, setting in zip(self.libraries or [], self.settings, strict=False):
            _set_threads(library, setting)


def _set_threads(library: LibController, count: int) -> None:
    # threadpoolctl lets one thread own OpenBLAS's setting and ignores the others, but the thread
    # that ends our hold need not be the one that began it.
    disown = getattr(library, "clear_controlling_thread", lambda force: None)
    disown(force=True)
    library.set_num_threads(count)
    disown(force=True)


_cores = _Cores()
_local = threading.local()


def _start_afresh() -> None:
    """A forked child has none of its parent's threads, so none of their holds or locks."""
    global _cores
    if _cores.holders:
        _cores.restore()
    _cores = _Cores()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def _threads_without_blas() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(limit), 1) if limit.isdigit() else os.cpu_count() or 1


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number of threads that mahalo may use instead."""
    cores = _cores
    allowed = cores.hold()
    try:
        yield 1 if getattr(_local, "alone", False) else allowed
    finally:
        cores.release()


@contextmanager
def one_core() -> Iterator[None]:
    """Keep all work started in this thread on it, as something else is filling the other cores."""
    before = getattr(_local, "alone", False)
    _local.alone = True
    try:
        with single_threaded_blas():
            yield
    finally:
        _local.alone = before


def run(job: Callable[[T], R], items: Sequence[T], threaded: bool = True) -> list[R]:
    """Return `[job(item) for item in items]`, with free threads taking the next item."""
    if len(items) < 2 or not threaded:
        return [job(item) for item in items]
    results: dict[int, R] = {}
    failures: dict[int, BaseException] = {}
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        with one_core():
            while not failures:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                try:
                    results[index] = job(items[index])
                except BaseException as error:
                    failures[index] = error

    with single_threaded_blas() as threads:
        helpers = _cores.ask_for_help(work, min(threads, len(items)) - 1)
        try:
            work()
        finally:
            waiting.clear()
            wait([helper for helper in helpers if not helper.cancel()])
    if failures:
        raise failures[min(failures)]
    return [results[index] for index in range(len(items))]


def spans(length: int, most: int) -> list[slice]:
    """Cut `range(length)` into the fewest equal slices of at most `most` items."""
    if 0 < length <= most:
        return [slice(0, length)]
    return equal_spans(length, -(-length // max(most, 1)))


def balanced_spans(length: int, most: int, workers: int) -> list[slice]:
    """Like `spans`, but as many for each thread, so that none is left to finish alone."""
    return equal_spans(length, min(workers * -(-length // (workers * most)), length))


def equal_spans(length: int, count: int) -> list[slice]:
    """Cut `range(length)` into `count` slices of nearly the same size."""
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def thread_count() -> int:
    """How many threads `run` would use here and now."""
    with single_threaded_blas() as threads:
        return threads


def matmul(left: Floats, right: Floats) -> Floats:
    """`left @ right`, with the columns of a large `right` shared among the threads."""
    if right.size < _SHARED_PRODUCT_CELLS:
        return left @ right
    out = np.empty((len(left), right.shape[1]))
    columns = equal_spans(right.shape[1], thread_count())
    run(lambda span: np.matmul(left, right[:, span], out=out[:, span]), columns)
    return out


def algebra(width: int, with_rows: bool = False) -> AbstractContextManager[object]:
    """A context for work on d×d matrices between two passes over rows.

    BLAS threads spin for a while after their work, on the cores that the next pass needs. So
    they are used only for matrices large enough to repay that. The smallest never wake them,
    unless the work is `with_rows`, such as those of a sample.
    """
    wakes = with_rows or width > 32
    return single_threaded_blas() if wakes and width <= 1024 else nullcontext()
