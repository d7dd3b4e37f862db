"""Refitting in a backtest

Each dated table of [the real suite](real.md) is fitted on its training rows, with its time,
entities and label delay. `backtest` replays the test rows with three refits at equal distances.
Ratios and scores are to the best peer, which is fitted once.
"""

import numpy as np
import pandas as pd

from benchmarks._real_models import measure, real_tasks
from benchmarks.harness import at_most
from benchmarks.harness.field import field_score

PERIODS = 4


def replay(clock, task, read, model):
    from steelyard import backtest
    from steelyard.features.time_column import time_column_in

    test = read("test")
    X = pd.concat([read("train"), read("gap"), test], ignore_index=True)
    y, first = X.pop("label"), len(X) - len(test)
    times = time_column_in(test, model.clock_)
    every = 1.001 * np.ptp(times.instants) / PERIODS
    with clock("backtest"):
        found = backtest(
            model,
            X,
            y,
            every=pd.Timedelta(seconds=every) if times.dated else every,
            start=test[task.time].iloc[times.instants.argmin()],
            label_delay=None if task.entities else task.label_delay,
        )
    decided = found.replayed.loc[range(first, len(X))]
    return [task.relative_cost(test, decided[name]) for name in ("never_refitted", "decision")]


def run(bench):
    rows = []
    for task in (task for task in real_tasks(bench) if task.time):
        found = measure(bench, replay, task, "told")
        never, refitted = map(task.ratio, found.value)
        seconds = found.cpu_seconds["backtest"]
        rows.append({"Table": task.name, "CPU s": seconds, "No refits": never, "Refits": refitted})
    if not rows:
        return
    bench.table("Ratios to the best peer", rows)
    never, refitted = (field_score(row[name] for row in rows) for name in ("No refits", "Refits"))
    bench.table("Score", [{"No refits": never, **at_most(refitted, 0.92, "")}])
