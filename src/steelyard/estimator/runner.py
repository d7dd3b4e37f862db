"""Who runs tasks: threads on this machine, unless a subclass sends them elsewhere."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from steelyard.numerics.threads import serial_blas, thread_map, workers_for

#: Called with a stage's name, the tasks done and the tasks in it; from any thread.
Progress = Callable[[str, int, int], None]


class Runner:
    """Runs tasks on `n_jobs` threads."""

    #: Whether tasks run in other processes.
    is_remote = False

    def __init__(self, n_jobs: int | None = None, progress: Progress | None = None) -> None:
        self._workers = workers_for(n_jobs)
        self.progress = progress or (lambda stage, done, total: None)

    def run(
        self, stage: str, function: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any]
    ) -> list[Any]:
        """`function(shared, task)` for each task, in order.

        The function is importable and pure, so a task may be run again. `shared` is the large
        part, and the same object in every stage of a fit.
        """
        done = []

        def work(task: Any) -> Any:
            result = function(shared, task)
            done.append(True)
            self.progress(stage, len(done), len(tasks))
            return result

        self.progress(stage, 0, len(tasks))
        with serial_blas:
            return thread_map(work, tasks, self._workers)

    def stream(
        self, function: Callable[..., Iterable[Any]], shared: Any, tasks: Iterable[Sequence[Any]]
    ) -> Iterator[Iterable[Any]]:
        """What `function(shared, *task)` yields for each task, in order and in bounded memory."""
        return (function(shared, *task) for task in tasks)
