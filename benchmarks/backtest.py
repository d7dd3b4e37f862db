"""Refitting in a backtest

Each dated table of [the real suite](real.md) is fitted on its training rows, with its time,
entities and label delay. `backtest` replays the test rows with three refits at equal distances.
Ratios and scores are to the best peer, which is fitted once.
"""

import warnings

import numpy as np

from benchmarks.harness import at_most
from benchmarks.harness.field import field_score, field_tasks
from benchmarks.real import QUICK_ROWS, told_settings

PERIODS = 4


def replay(data, clock, task, most_rows):
    import pandas as pd

    from steelyard import AutoCostClassifier, backtest
    from steelyard.features.time_column import time_column_in

    parts = [task.read(split).drop(columns=list(task.leaks)) for split in ("train", "gap", "test")]
    train, gap, test = (x[:: -(-len(parts[0]) // (most_rows or len(parts[0])))] for x in parts)
    X = pd.concat([train, gap, test], ignore_index=True)
    y, first = X.pop("label"), len(train) + len(gap)
    model = AutoCostClassifier(task.steelyard_costs(), random_state=0, **told_settings(task))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(X[: len(train)], y[: len(train)])
        times = time_column_in(X[first:], model.clock_)
        every = 1.001 * np.ptp(times.instants) / PERIODS
        with clock("backtest"):
            found = backtest(
                model,
                X,
                y,
                every=pd.Timedelta(seconds=every) if times.dated else every,
                start=X[task.time].iloc[first + times.instants.argmin()],
                label_delay=None if task.entities else task.label_delay,
            )
    decided = found.replayed.loc[range(first, len(X))]
    return [task.relative_cost(test, decided[name]) for name in ("never_refitted", "decision")]


def run(bench):
    tasks = [task for task in field_tasks(bench.data_folder, None, "real") if task.time]
    if not tasks:
        bench.text("This benchmark needs `--data`, with the folder `real` in it.")
        return
    tasks, most = (tasks[:1], QUICK_ROWS) if bench.quick else (tasks, None)
    rows = []
    for task in tasks:
        found = bench.measure(replay, task=task, most_rows=most, repeat=False, warm_up=False)
        never, refitted = map(task.ratio, found.value)
        seconds = found.cpu_seconds["backtest"]
        rows.append({"Table": task.name, "CPU s": seconds, "No refits": never, "Refits": refitted})
    never, refitted = (field_score(row[name] for row in rows) for name in ("No refits", "Refits"))
    score = {"Table": "Score", "No refits": never, **at_most(refitted, 0.92, "")}
    bench.table("Ratios to the best peer", [*rows, score])
