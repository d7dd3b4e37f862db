"""Costs from a 2% audit, when labels follow the decisions

Each real table of two classes and 7,000 rows or more gets one fit, on at most 8,000 rows and with a
budget of 5 seconds, and decides at most 20,000 test rows, whose true cost is known. Each run then
draws a 2% audit and hides the other labels on one side: of the passed rows, as at a fraud desk, or
of the flagged ones, as at a lender. In every other run the hidden labels are recorded as negative,
and in the rest they are left empty. The estimate is not told which side was hidden, or how. Where a
flag costs the same for both classes, the lender's cost is known without any audit.

*Bias* is the mean estimate over the true cost, less 1, with its standard error. *Naive* is the
same for the labels as they stand. *Covered* is how often the 95% interval holds the true cost.
"""

import warnings
from dataclasses import replace

import numpy as np

from benchmarks.harness import Task, at_least, at_most
from benchmarks.harness.field import field_tasks

AUDIT, MOST_TRAINING_ROWS, MOST_TEST_ROWS, FEWEST_ROWS = 0.02, 8000, 20_000, 7000


def split(task):
    if isinstance(task, Task):
        found = next(task.splits())
        train = found["X"].copy().assign(label=found["y"] == task.positive)
        test = found["X_test"].copy().assign(label=found["y_test"] == task.positive)
    else:
        train, test = (task.read(x).drop(columns=list(task.leaks)) for x in ("train", "test"))
    return [
        x.sample(min(len(x), most), random_state=0).sort_index().astype({"label": int})
        for x, most in ((train, MOST_TRAINING_ROWS), (test, MOST_TEST_ROWS))
    ]


def decided(model, table):
    from steelyard.auto.predictor import Predictor
    from steelyard.evaluation.rows import LabelledRows

    scored = Predictor(model, like=table).score(table.drop(columns="label"))
    return LabelledRows.of(
        scored,
        codes=table["label"].to_numpy(),
        decided=model.policy_.choose(scored),
        groups=np.arange(len(table)) % 251,  # Pooled, so that a run takes milliseconds.
    )


def fitted(task):
    from steelyard import AutoCostClassifier, Costs

    train, test = split(task)
    model = AutoCostClassifier(Costs.binary(1, **task.costs), budget=5, random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(train.drop(columns="label"), train["label"])
        return model, decided(model, test)


def hidings(policy, rows, side, runs):
    """For each run: the estimate, the naive one and the interval's ends, over the true cost."""
    from steelyard.evaluation.partial_labels import LabelCoverage
    from steelyard.evaluation.totals import CostTotals

    prices = np.broadcast_to(rows.cells, (len(rows), 2, 2))[np.arange(len(rows)), :, rows.decided]
    true = prices[np.arange(len(rows)), rows.codes].mean()
    for run in range(runs):
        audit = np.random.default_rng(run).random(len(rows)) < AUDIT
        codes = np.where((rows.decided == side) & ~audit, -(run % 2), rows.codes)
        seen = replace(rows, codes=codes, audit=audit)
        found = CostTotals(policy, [LabelCoverage.of(policy, [seen]).weigh(seen)]).assessment()
        naive = prices[np.arange(len(rows)), codes][codes >= 0].mean()
        yield np.array([found.cost_per_row, naive, *found.cost_interval]) / true


def simulate(_, clock, task, runs):
    with clock("all"):
        model, rows = fitted(task)
        return np.array([list(hidings(model.policy_, rows, side, runs)) for side in (0, 1)])


def summary(runs):
    estimate, naive, low, high = runs.T
    return {
        "Bias": f"{estimate.mean() - 1:+.1%} ± {estimate.std() / len(runs) ** 0.5:.1%}",
        "Naive": f"{naive.mean() - 1:+.0%}",
        "Covered": f"{np.mean((low <= 1) & (high >= 1)):.0%}",
    }


def tables(bench):
    suite = [x for x in bench.tasks() if x.positive is not None and x.rows >= FEWEST_ROWS]
    return [*suite, *field_tasks(bench.data_folder, None, "real")]


def run(bench):
    runs, tasks = (10, tables(bench)[:1]) if bench.quick else (100, tables(bench))
    if not tasks:
        bench.text("This benchmark needs `--data`.")
        return
    found = np.array(
        [bench.measure(simulate, repeat=False, task=x, runs=runs).value for x in tasks]
    )
    rows = [
        {"Table": task.name}
        | {f"{side}: {k}": v for side, x in sides for k, v in summary(x).items()}
        for task, own in zip(tasks, found, strict=True)
        for sides in [zip(("Desk", "Lender"), own, strict=True)]
    ]
    bench.table(f"By table, over {runs} runs on each side", rows)
    totals = []
    for side, own in zip(("Desk", "Lender"), found.swapaxes(0, 1), strict=True):
        estimate, _, low, high = own.reshape(-1, 4).T
        covered = 100 * np.mean((low <= 1) & (high >= 1))
        totals += [
            {
                "Figure": f"{side}: size of the bias",
                **at_most(100 * abs(estimate.mean() - 1), 2, "%"),
            },
            {"Figure": f"{side}: covered", **at_least(covered, 90, "%")},
        ]
    bench.table("Over all tables", totals)
