"""Who runs the search's tasks: threads on this machine, unless another runner is handed in."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from steelyard.numerics.threads import serial_blas, thread_map, workers_for

#: Called with a stage's name, the tasks done and the tasks in it; from any thread.
Progress = Callable[[str, int, int], None]


class Runner(Protocol):
    def run(
        self, stage: str, function: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any]
    ) -> list[Any]:
        """`function(shared, task)` for each task, in order.

        The function is importable and pure, so a task may be run again. `shared` is the large
        part, and the same object in every stage of a fit.
        """
        ...


class LocalRunner:
    """Runs tasks on `n_jobs` threads."""

    def __init__(self, n_jobs: int | None = None, progress: Progress | None = None) -> None:
        self._workers = workers_for(n_jobs)
        self._progress = progress or (lambda stage, done, total: None)

    def run(
        self, stage: str, function: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any]
    ) -> list[Any]:
        done = []

        def work(task: Any) -> Any:
            result = function(shared, task)
            done.append(True)
            self._progress(stage, len(done), len(tasks))
            return result

        self._progress(stage, 0, len(tasks))
        with serial_blas:
            return thread_map(work, tasks, self._workers)
