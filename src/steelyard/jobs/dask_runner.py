"""Run a job's tasks on a Dask cluster."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, cast

import cloudpickle
from dask.delayed import Delayed, delayed
from distributed import Client, Future, KilledWorker, SchedulerPlugin, WorkerPlugin, get_worker

from steelyard._support.version import __version__
from steelyard.errors import InputError
from steelyard.estimator.runner import Progress, Runner
from steelyard.numerics.threads import one_thread

_SECONDS_WITHOUT_WORKERS = 15.0
_SECONDS_FOR_REQUESTED_WORKERS = 1800.0
_SECONDS_PAUSED = 30.0


class DaskRunner(Runner):
    """Runs the folds and members of a fit or a comparison as tasks on a Dask cluster.

    Pass it as `runner`, inside a `with` block, whose end frees the workers' copies of the rows.

    Parameters
    ----------
    client : distributed.Client
        Of a cluster that you trust, whose workers have this version of Steelyard.
    progress : callable, optional
        Called with a stage's name, the tasks done and the tasks in it.
    """

    is_remote = True

    def __init__(self, client: Client, progress: Progress | None = None) -> None:
        super().__init__(progress=progress)
        self._client = client
        self._plugins: dict[str, Any] = {}
        with self._cluster_errors():
            if not client.nthreads():
                # An adaptive cluster starts its first worker only when a task is waiting.
                self._result(deque([client.submit(int, pure=False)]))
            self._check_versions()
            client.register_plugin(_Sweeper())

    def __enter__(self) -> "DaskRunner":
        return self

    def __exit__(self, *_: object) -> None:
        while self._plugins and self._client.status == "running":
            with suppress(OSError, KeyError):  # A lost worker has let go of it already.
                self._client.unregister_worker_plugin(self._plugins.popitem()[0])

    def run(
        self, stage: str, function: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any]
    ) -> list[Any]:
        results: list[Any] = []
        self.progress(stage, 0, len(tasks))
        for result in self._in_order(function, shared, zip(tasks), ahead=len(tasks)):
            results.append(result)
            self.progress(stage, len(results), len(tasks))
        return results

    def stream(
        self, function: Callable[..., Iterable[Any]], shared: Any, tasks: Iterable[Sequence[Any]]
    ) -> Iterator[Iterable[Any]]:
        return self._in_order(_listed, shared, ((function, *task) for task in tasks), ahead=None)

    def _in_order(
        self, function: Callable[..., Any], shared: Any, tasks: Iterable[Any], ahead: int | None
    ) -> Iterator[Any]:
        """Results in order, each once. Only `ahead` tasks are out, so results cannot pile up."""
        running: deque[Future] = deque()
        try:
            with self._cluster_errors():
                plugin = self._send(shared)
            for task in tasks:
                with self._cluster_errors():
                    running.append(self._submit(function, plugin, task))
                    # Asked anew each time, since an adaptive cluster grows with the tasks out.
                    most = ahead or 2 * max(sum(self._client.nthreads().values()), 1)
                if len(running) > most:
                    yield self._result(running)
            while running:
                yield self._result(running)
        finally:
            for future in running:
                future.release()

    def _submit(self, function: Callable[..., Any], plugin: str, task: Any) -> Future:
        # Dask would take dataclasses and lists apart in search of its own collections.
        pickled = [x if isinstance(x, Delayed) else _Pickled(x) for x in task]
        key = f"steelyard-task-{uuid.uuid4().hex}"
        call = delayed(_run_task)(__version__, function, plugin, *pickled, dask_key_name=key)
        return self._client.compute(call)

    def _result(self, running: deque[Future]) -> Any:
        future, last_moving = running[0], time.monotonic()
        with self._cluster_errors():
            while not future.done():
                with suppress(TimeoutError):
                    future.exception(timeout=1)  # Waits without fetching.
                if future.done():
                    break
                self._await_workers(future)
                if not (paused := self._paused_before(future)):
                    last_moving = time.monotonic()
                elif time.monotonic() - last_moving > _SECONDS_PAUSED:
                    raise InputError(
                        f"The Dask worker at {paused[0]} has paused for want of memory, and held "
                        f"up the work for {_SECONDS_PAUSED:g} seconds. Give the workers more "
                        "(--memory-limit), or start fewer of them."
                    )
            if future.status != "error" or isinstance(future.exception(), KilledWorker):
                return running.popleft().result()
        return running.popleft().result()  # Raises the task's own error, whatever its type.

    def _paused_before(self, future: Future) -> list[str]:
        """The paused workers that keep this task from running."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        busy = {at for at, w in workers.items() if w["metrics"]["task_counts"].get("executing")}
        paused = [at for at, w in workers.items() if w["status"] == "paused" and at not in busy]
        if not (paused and busy):
            return paused
        return [at for at, keys in self._client.processing(paused).items() if future.key in keys]

    def _send(self, shared: Any) -> str:
        """As a plugin, data goes once to each worker, also to one that joins or restarts later."""
        for name, sent in self._plugins.items():
            if sent is shared:
                return name
        name = f"steelyard-{self._client.id}-{uuid.uuid4().hex}"
        self._plugins[name] = shared
        self._client.register_plugin(_Pickled(shared), name=name)
        return name

    def _await_workers(self, future: Future) -> None:
        start = time.monotonic()
        while not (future.done() or self._client.nthreads()):
            # Workers that the cluster has asked for may wait long in a batch system's queue.
            are_requested = getattr(self._client.cluster, "plan", None)
            patience = _SECONDS_FOR_REQUESTED_WORKERS if are_requested else _SECONDS_WITHOUT_WORKERS
            if time.monotonic() - start > patience:
                raise InputError(
                    f"The cluster has had no worker for {patience:g} seconds. "
                    f"Start some with `dask worker {self._client.scheduler.address}`."
                )
            time.sleep(0.2)

    def _check_versions(self) -> None:
        def installed() -> str | None:  # Nested, so that it travels whole and needs no Steelyard.
            try:
                from steelyard._support.version import __version__ as found
            except ImportError:
                return None
            return found

        for address, found in self._client.run(installed, on_error="ignore").items():
            _check_version(address, found, __version__)

    @contextmanager
    def _cluster_errors(self) -> Iterator[None]:
        """Turn the ways in which a cluster can fail into our error."""
        try:
            yield
        except KilledWorker:
            raise InputError(
                "One task ended every worker that tried it, most likely for want of memory. Give "
                "the workers more, or fewer threads each."
            ) from None
        except (CancelledError, OSError):
            raise InputError(
                "Lost the Dask scheduler. Start it again, and repeat the command."
            ) from None


class _Pickled(WorkerPlugin):
    """A value that a worker unpickles on first use, in a task and not in its event loop."""

    def __init__(self, value: Any) -> None:
        self._pickled = cloudpickle.dumps(value)

    @cached_property
    def value(self) -> Any:
        return cloudpickle.loads(self._pickled)


class _Sweeper(SchedulerPlugin):
    """Frees the rows of a client that is gone, since one that was killed could not."""

    name, idempotent = "steelyard-sweeper", True

    def __init__(self) -> None:
        self._sweeps: set[asyncio.Task[Any]] = set()  # The event loop holds its tasks only weakly.

    def remove_client(self, scheduler: Any, client: str) -> None:
        for name in scheduler.worker_plugins:
            if name.startswith(f"steelyard-{client}-"):
                sweep = asyncio.create_task(scheduler.unregister_worker_plugin(None, name))
                self._sweeps.add(sweep)
                sweep.add_done_callback(self._sweeps.discard)


def _check_version(address: str, found: str | None, needed: str) -> None:
    if found != needed:
        has = f"Steelyard {found}" if found else "no Steelyard"
        raise InputError(
            f"The Dask worker at {address} has {has}, and this is {needed}. Install "
            f"'steelyard[dask]=={needed}' on every worker, and restart them."
        )


def _run_task(version: str, function: Callable[..., Any], plugin: str, *fields: Any) -> Any:
    worker = get_worker()
    _check_version(worker.address, __version__, version)
    shared = cast(_Pickled, worker.plugins[plugin]).value
    with one_thread():
        return function(shared, *(x.value if isinstance(x, _Pickled) else x for x in fields))


def _listed(shared: Any, function: Callable[..., Iterable[Any]], *task: Any) -> list[Any]:
    return list(function(shared, *task))
