"""Threads for loops that release the GIL, within the limits that threadpoolctl sets."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads both BLAS libraries before they are looked up)
import sklearn
from joblib import cpu_count, effective_n_jobs
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_FIRST_PROCESS = os.getpid()
_cores = cache(cpu_count)


class _ThreadState(threading.local):
    #: How many threads this one's loops may use; None leaves it to the machine and threadpoolctl.
    limit: int | None = None
    is_worker = False


_this_thread = _ThreadState()


class _BlasHold:
    """Holds BLAS to one thread. The limit is process-wide, so holders are counted."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limits_before: list[int] = []

    def threads_allowed(self) -> int:
        with self._lock:
            return min([_cores(), *(self._limits_before if self._holders else _blas_limits())])

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._limits_before = _blas_limits()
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


def _blas_limits() -> list[int]:
    return [library.num_threads for library in _blas().lib_controllers]


def _set_blas(limits: list[int]) -> None:
    """Set limits that another thread may lift: the last holder is often not the first."""
    if limits == _blas_limits():
        return
    for library, limit in zip(_blas().lib_controllers, limits, strict=True):
        library.set_num_threads(limit)
    # threadpoolctl lets only this thread change them again, until it leaves a block of limits.
    with _blas().limit(limits=None):
        pass


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="steelyard")


def _after_fork() -> None:
    """A forked child has none of its parent's other threads, so nobody would free their locks."""
    _pool.cache_clear()
    serial_blas._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep everything that this thread starts, BLAS included, on this thread."""
    before = _this_thread.is_worker
    _this_thread.is_worker = True
    try:
        with serial_blas:
            yield
    finally:
        _this_thread.is_worker = before


@contextmanager
def limited_to(n_jobs: int | None) -> Iterator[None]:
    """Give this thread's loops `n_jobs` threads, whatever other threads are doing."""
    before = _this_thread.limit
    _this_thread.limit = before if n_jobs is None else workers_for(n_jobs)
    try:
        with nullcontext() if n_jobs is None else serial_blas:
            yield
    finally:
        _this_thread.limit = before


def thread_count() -> int:
    """How many threads a compiled loop may use here: one inside a worker."""
    if _this_thread.is_worker:
        return 1
    return _this_thread.limit or serial_blas.threads_allowed()


def openmp_thread_count() -> int:
    """The same for LightGBM. In a forked child, OpenMP would wait for its parent's threads."""
    return thread_count() if os.getpid() == _FIRST_PROCESS else 1


def workers_for(n_jobs: int | None) -> int:
    """The workers that scikit-learn's `n_jobs` stands for."""
    return int(effective_n_jobs(n_jobs))


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> list[Result]:
    """Apply the function to each item, on `thread_count()` threads unless told how many.

    Each thread has this one's settings: scikit-learn's, NumPy's, and where warnings go.
    """
    items = list(items)
    if workers is None:
        workers = thread_count() if len(items) > 1 else 1
    if workers == 1 or len(items) < 2 or _this_thread.is_worker:
        return [function(item) for item in items]
    waiting, settings = iter(range(len(items))), sklearn.get_config()
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def work() -> None:
        with one_thread():
            while not errors and (at := next(waiting, None)) is not None:
                try:
                    results[at] = function(items[at])
                except BaseException as error:
                    errors[at] = error

    def help_out() -> None:
        with sklearn.config_context(**settings):
            work()

    pool, helpers = _pool(workers), []
    # Once the main thread has ended, a pool takes no work, and this thread does it all.
    with suppress(RuntimeError):
        for _ in range(min(workers, len(items)) - 1):
            helpers.append(pool.submit(copy_context().run, help_out))
    work()  # Waking a thread can take as long as a short item.
    wait([helper for helper in helpers if not helper.cancel()])
    if errors:
        raise errors[min(errors)]
    return [results[at] for at in range(len(items))]


def thread_imap(
    function: Callable[[Item], Result], items: Sequence[Item], workers: int
) -> Iterator[Result]:
    """`thread_map` a few items at a time, so that memory does not grow with their number."""
    for start in range(0, len(items), 4 * workers):
        yield from thread_map(function, items[start : start + 4 * workers], workers)


@contextmanager
def background() -> Iterator[Callable[..., Future[Any]]]:
    """Gives `submit(function, *arguments)`, for work that goes on, in turn, beside this thread's.

    With no second thread to be had, it is done at once.
    """
    limit, settings = thread_count(), sklearn.get_config()

    def work(function: Callable[..., Any], *arguments: Any) -> Any:
        _this_thread.limit = limit
        with sklearn.config_context(**settings):
            return function(*arguments)

    def submit(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        if limit > 1:
            with suppress(RuntimeError):  # The main thread has ended.
                return helper.submit(copy_context().run, work, function, *arguments)
        done: Future[Any] = Future()
        done.set_result(function(*arguments))
        return done

    with ThreadPoolExecutor(1, thread_name_prefix="steelyard") as helper:
        yield submit


def run_blocks(function: Callable[[int, int], Result], n_rows: int, block: int) -> list[Result]:
    """Call `function(start, stop)` on blocks whose bounds do not depend on the thread count."""
    starts = range(0, n_rows, block)
    return thread_map(lambda start: function(start, min(start + block, n_rows)), starts)
