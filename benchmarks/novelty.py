"""Attacks that training never saw

The official training and test files of two intrusion tables, under the KDD Cup 1999 costs. The test
files hold kinds of attack that the training files lack. `novelty="normal"` has an alarm budget of
2%; the plain figure is the same model without diversions.

The one-class model and its settings were chosen on training files only. One variant was scored on
the test files: the one shown here.
"""

import warnings

import numpy as np

from benchmarks.harness import at_most

TARGETS = {"nsl_kdd": 0.55, "kdd99": 0.2331}


def fit_and_decide(_, clock, task):
    from steelyard import AutoCostClassifier, decide

    warnings.simplefilter("ignore")
    (split,), costs = task.splits(), task.steelyard_costs()
    with clock("fit"):
        model = AutoCostClassifier(costs, novelty="normal", n_jobs=-1, random_state=0)
        model.fit(split["X"], split["y"])
    found, prices = model.decisions(split["X_test"]), task.prices(split)
    plain = decide(found.probabilities, costs, model.classes_)
    rows = np.arange(len(prices))
    return (
        [float(prices[rows, task.codes(decided)].mean()) for decided in (plain, found.decision)],
        float(found.novel.mean()),
        float(found.novel[split["y_test"] == "normal"].mean()),
    )


def run(bench):
    rows = []
    for task in [task for task in bench.tasks() if task.name in TARGETS][: 1 if bench.quick else 2]:
        found = bench.measure(fit_and_decide, repeat=False, task=task)
        (plain, with_novelty), diverted, normal_diverted = found.value
        rows.append(
            {
                "Table": task.name,
                "Fit, CPU s": found.cpu_seconds["fit"],
                "Rows diverted": f"{diverted:.1%}",
                "Normal rows diverted": f"{normal_diverted:.1%}",
                "Plain": f"{plain:.4f}",
                **at_most(with_novelty, TARGETS[task.name], ""),
                "Measured": f"{with_novelty:.4f}",
            }
        )
    bench.table("Cost per test row", rows)
