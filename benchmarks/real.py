"""Real logs, dated tables and text

Public tables as they were published, with their own names, ids, date formats and order. Each is
fitted on its earlier rows and judged on its later ones (a random split if it has no time), with one
seed. A *relative cost* is that of the decisions over that of the cheaper constant decision. A
*ratio* is Steelyard's relative cost plus 0.05 over the best peer's plus 0.05, and a *score* is the
geometric mean of ratios. The costs, label delays and lists of leaks are a model's choices.

The checks before the search were developed with these tables in view, by one rule for all, so they
are no independent test of them.
"""

import time
import warnings
from dataclasses import replace

import numpy as np

from benchmarks.harness import at_most
from benchmarks.harness.field import field_score, field_tasks

QUICK_ROWS = 4000
#: How far the realised saving may lie under the estimate's interval.
MOST_SHORTFALL = 0.05


def told_settings(task):
    if not task.entities:
        return {"time": task.time}
    return {"time": task.time, "entities": list(task.entities), "label_delay": task.label_delay}


def try_task(task, run, most_rows=None, **settings):
    """Fit on the training rows and decide the test rows. `run` is `told`, `unaided` or `leaky`."""
    from steelyard import AutoCostClassifier

    def read(*splits):
        rows = task.read(*splits).drop(columns=[] if run == "leaky" else list(task.leaks))
        return rows[:: -(-len(rows) // (most_rows or len(rows)))]

    train, test = read("train"), read("test")
    settings |= told_settings(task) if run == "told" else {}
    model = AutoCostClassifier(task.steelyard_costs(), random_state=0, **settings)
    started = time.process_time()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(train.drop(columns="label"), train["label"])
        seconds = time.process_time() - started
        history = read("train", "gap") if "entities" in settings else None
        decided = model.predict(test, history=history)
    return {
        "relative": task.relative_cost(test, decided),
        "estimate": model.promise_.savings,
        "interval": model.promise_.savings_interval,
        "returning": model.returning_ and model.returning_.savings,
        "validation": model.validation_,
        "without": {x: found.savings for x, found in model.without_.items()},
        "seconds": seconds,
    }


def decide(data, clock, task, run, most_rows):
    with clock("all"):
        return try_task(task, run, most_rows, n_jobs=-1)


def without_windows(task):
    return replace(task, peers={x: cost for x, cost in task.peers.items() if "windows" not in x})


def _estimate(found):
    low, high = found["interval"]
    return f"{found['estimate']:.0%} ({low:.0%} to {high:.0%})"


def cost_rows(tasks, results, most_score):
    rows = [
        {
            "Table": task.name,
            "Held out": found["validation"]["kind"],
            "Fit, CPU s": found["seconds"],
            "Estimated saving": _estimate(found),
            "For known ids": None if found["returning"] is None else f"{found['returning']:.0%}",
            "Realised": f"{1 - found['relative']:.0%}",
            "Holds": 1 - found["relative"] >= found["interval"][0] - MOST_SHORTFALL,
            "Ratio": task.ratio(found["relative"]),
        }
        for task, found in zip(tasks, results, strict=True)
    ]
    score = field_score(row["Ratio"] for row in rows)
    return [*rows, {"Table": "Score", **at_most(score, most_score, "")}]


def leak_row(task, found):
    left_out = [name for name in task.leaks if name in found["validation"]["left_out"]]
    kept = [name for name in task.leaks if name not in (*left_out, *found["without"])]
    return {
        "Table": task.name,
        "Estimated saving": _estimate(found),
        "Left out": ", ".join(left_out),
        "Saving without": ", ".join(f"{x}: {saving:.0%}" for x, saving in found["without"].items()),
        "Kept with no word": ", ".join(kept),
    }


def run(bench):
    tasks = field_tasks(bench.data_folder, None, "real")
    if not tasks:
        bench.text("This benchmark needs `--data`, with the folder `real` in it.")
        return
    tasks, most = (tasks[:1], QUICK_ROWS) if bench.quick else (tasks, None)

    def results(run, tasks):
        options = {"repeat": False, "warm_up": False, "run": run, "most_rows": most}
        return [bench.measure(decide, task=task, **options).value for task in tasks]

    unaided = results("unaided", tasks)
    width = np.median([np.ptp(found["interval"]) for found in unaided])
    bench.table(
        "Unaided",
        cost_rows(list(map(without_windows, tasks)), unaided, 0.92),
        "Steelyard is given the costs, and no column that leaks. The peers have no windows. An "
        "estimate *holds* if the realised saving is at most 5 points under its interval. The "
        f"intervals' median width is {100 * width:.0f} points.",
    )
    bench.table(
        "Told",
        cost_rows(tasks, results("told", tasks), 1.0),
        "It is also given the time, the entities and the label delay. The peers include LightGBM "
        "and logistic regression on SQL windows over each entity's past.",
    )
    leaky = [task for task in tasks if task.leaks]
    bench.table(
        "Leaky",
        list(map(leak_row, leaky, results("leaky", leaky))),
        "It is given the costs and every column, also those that are known only after the outcome.",
    )
