"""Threads for loops that release the GIL, within the limits that threadpoolctl sets."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads both BLAS libraries before they are looked up)
from joblib import cpu_count, effective_n_jobs
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


class _BlasHold:
    """Holds BLAS to one thread. The limit is process-wide, so holders are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._threads_before = 1
        self._limits_before: list[int] = []

    def threads_allowed(self) -> int:
        with self._lock:
            return self._threads_before if self._holders else _blas_threads()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._threads_before = _blas_threads()
                self._limits_before = [library.num_threads for library in _blas().lib_controllers]
                _set_blas([1] * len(self._limits_before))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                _set_blas(self._limits_before)


#: Inside `with serial_blas:` a product rounds the same way on any number of cores.
serial_blas = _BlasHold()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _set_blas(limits: list[int]) -> None:
    """Set limits that another thread may lift: the last holder is often not the first."""
    for library, limit in zip(_blas().lib_controllers, limits, strict=True):
        library.set_num_threads(limit)
    # threadpoolctl lets only this thread change them again, until it leaves a block of limits.
    with _blas().limit(limits=None):
        pass


@cache
def _cores() -> int:
    return int(cpu_count())


def _blas_threads() -> int:
    return min([_cores(), *(library.num_threads for library in _blas().lib_controllers)])


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="steelyard")


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep everything that this thread starts, BLAS included, on this thread."""
    before = _is_worker()
    _this_thread.is_worker = True
    try:
        with serial_blas:
            yield
    finally:
        _this_thread.is_worker = before


@contextmanager
def limited_to(n_jobs: int | None) -> Iterator[None]:
    """Give this thread's loops `n_jobs` threads, whatever other threads are doing."""
    before = getattr(_this_thread, "limit", None)
    _this_thread.limit = before if n_jobs is None else workers_for(n_jobs)
    try:
        with nullcontext() if n_jobs is None else serial_blas:
            yield
    finally:
        _this_thread.limit = before


def _is_worker() -> bool:
    return getattr(_this_thread, "is_worker", False)


def thread_count() -> int:
    """How many threads a compiled loop may use here: one inside a worker."""
    if _is_worker():
        return 1
    return getattr(_this_thread, "limit", None) or serial_blas.threads_allowed()


def workers_for(n_jobs: int | None) -> int:
    """The workers that scikit-learn's `n_jobs` stands for."""
    return int(effective_n_jobs(n_jobs))


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> list[Result]:
    """Apply the function to each item, on `thread_count()` threads unless told how many."""
    items = list(items)
    if workers is None:
        workers = thread_count() if len(items) > 1 else 1
    if workers == 1 or len(items) < 2 or _is_worker():
        return [function(item) for item in items]

    def work(item: Item) -> Result:
        _this_thread.is_worker = True
        return function(item)

    with serial_blas:
        futures = [_pool(workers, os.getpid()).submit(work, item) for item in items]
        try:
            return [future.result() for future in futures]
        except BaseException:
            wait([future for future in futures if not future.cancel()])
            raise


def run_blocks(function: Callable[[int, int], Result], n_rows: int, block: int) -> list[Result]:
    """Call `function(start, stop)` on blocks whose bounds do not depend on the thread count."""
    starts = range(0, n_rows, block)
    workers = thread_count() if len(starts) > 1 else 1
    if workers == 1:
        return [function(start, min(start + block, n_rows)) for start in starts]
    waiting = iter(starts)
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def work() -> None:
        with one_thread():
            while not errors and (start := next(waiting, None)) is not None:
                try:
                    results[start] = function(start, min(start + block, n_rows))
                except BaseException as error:
                    errors[start] = error

    # This thread works too: blocks are short, and waking a thread can take as long as one.
    helpers = [_pool(workers, os.getpid()).submit(work) for _ in range(workers - 1)]
    work()
    wait([helper for helper in helpers if not helper.cancel()])
    if errors:
        raise errors[min(errors)]
    return [results[start] for start in starts]
