"""Real logs, dated tables and text

Public tables as they were published, with their own names, ids, date formats and order. Each is
fitted on its earlier rows and judged on its later ones (a random split if it has no time), with one
seed. The costs, label delays and lists of leaks are a model's choices. An estimate *holds* if the
realised saving is at most 5 points under its interval.

The checks and the history features were developed with these tables in view, by one rule for all,
so this is no independent test of them.
"""

from dataclasses import replace

import numpy as np

from benchmarks._real_models import measure, real_tasks
from benchmarks.harness import at_least, at_most
from benchmarks.harness.field import field_score

#: How far the realised saving may lie under the estimate's interval.
MOST_SHORTFALL = 0.05


def decide(clock, task, read, model):
    test, history = read("test"), read("train", "gap") if model.recipe_ else None
    return {
        "relative": task.relative_cost(test, model.predict(test, history=history)),
        "estimate": model.promise_.savings,
        "interval": model.promise_.savings_interval,
        "left_out": list(model.validation_["left_out"]),
        "without": {name: found.savings for name, found in model.without_.items()},
    }


def without_windows(task):
    return replace(task, peers={x: cost for x, cost in task.peers.items() if "windows" not in x})


def cost_row(task, measured):
    found = measured.value
    (low, high), realised = found["interval"], 1 - found["relative"]
    return {
        "Table": task.name,
        "Fit, CPU s": measured.cpu_seconds.get("fit"),
        "Estimated saving": f"{found['estimate']:.0%} ({low:.0%} to {high:.0%})",
        "Realised": f"{realised:.0%}",
        "Holds": realised >= low - MOST_SHORTFALL,
        "Ratio": task.ratio(found["relative"]),
    }


def leak_row(task, found):
    left_out = [name for name in task.leaks if name in found["left_out"]]
    kept = [name for name in task.leaks if name not in (*left_out, *found["without"])]
    return {
        "Table": task.name,
        "Estimated saving": f"{found['estimate']:.0%}",
        "Left out": ", ".join(left_out),
        "Saving without": ", ".join(f"{x}: {saving:.0%}" for x, saving in found["without"].items()),
        "Other leaks that stay": ", ".join(kept),
    }


def run(bench):
    if not (tasks := real_tasks(bench)):
        return
    fits = [measure(bench, decide, task, "unaided") for task in tasks]
    unaided = list(map(cost_row, map(without_windows, tasks), fits))
    told = [cost_row(task, measure(bench, decide, task, "told")) for task in tasks]
    holding = sum(row["Holds"] for row in unaided + told)
    bench.table(
        "Summary",
        [
            {"Figure": "Score, unaided", **at_most(score_of(unaided), 0.92, "")},
            {"Figure": "Score, told", **at_most(score_of(told), 0.95, "")},
            {"Figure": "Worst ratio, told", **at_most(max(x["Ratio"] for x in told), 1.02, "")},
            {"Figure": "Estimates that hold", **at_least(holding, 2 * len(tasks), "")},
        ],
    )
    width = np.median([np.ptp(fit.value["interval"]) for fit in fits])
    bench.table(
        "Unaided",
        unaided,
        "Steelyard is given the costs, and no column that leaks. The peers are LightGBM, and "
        f"TF-IDF for text. The intervals' median width is {100 * width:.0f} points.",
    )
    bench.table(
        "Told",
        told,
        "It is also given the time, the entities and the label delay. The peers include LightGBM "
        "and logistic regression on SQL windows over each entity's past.",
    )
    bench.table(
        "Leaky",
        [leak_row(x, measure(bench, decide, x, "leaky").value) for x in tasks if x.leaks],
        "It is given the costs and every column, also those that are known only after the outcome.",
    )


def score_of(rows):
    return field_score(row["Ratio"] for row in rows)
