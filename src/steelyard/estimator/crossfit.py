"""Cross-validation: the one loop that fits on some rows and scores the others, out of fold."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from steelyard.estimator.folds import Split
from steelyard.estimator.runner import Runner
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.threads import serial_blas, thread_map, workers_for


class Folded(Protocol):
    """Rows that know their splits, so that a runner sends both to a worker once."""

    @property
    def splits(self) -> Sequence[Split]: ...


Shared = TypeVar("Shared", bound=Folded)
Result = TypeVar("Result")


def cross_fit(
    work: Callable[[Shared, Any, Ints, Ints], Result],
    rows: Shared,
    methods: Sequence[Any],
    runner: Runner,
    stage: str = "Cross-fitting",
    only: slice = slice(None),
) -> list[list[Result]]:
    """For each method, `work(rows, method, training rows, held-out rows)` on each split."""
    splits = range(len(rows.splits))[only]
    count, tasks = len(splits), [(method, split) for method in methods for split in splits]
    results = runner.run(stage, partial(_on_split, work), rows, tasks) if tasks else []
    return [results[start : start + count] for start in range(0, len(results), count)]


def _on_split(work: Callable[..., Any], rows: Folded, task: tuple[Any, int]) -> Any:
    method, split = task
    return work(rows, method, *rows.splits[split])


def held_rows(splits: Sequence[Split]) -> Ints:
    """The held-out rows, split after split."""
    return np.concatenate([held for _, held in splits])


def cross_predict(
    score: Callable[[Ints, Ints], Floats], splits: Sequence[Split], n_jobs: int | None = None
) -> tuple[Ints, Floats]:
    """The held-out rows in order, and `score(training rows, held-out rows)` for each."""
    with serial_blas:
        by_split = thread_map(lambda split: score(*split), splits, workers_for(n_jobs))
    rows, scores = held_rows(splits), np.concatenate(by_split)
    order = np.argsort(rows, kind="stable")
    return rows[order], scores[order]
