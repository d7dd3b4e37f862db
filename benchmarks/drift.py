"""Drift warnings

A warning should be rare while a model does what its estimate said, and sure when an export breaks.
Each table of the real suite is fitted on its earlier rows, with its time, entities and label delay.
Its later rows are cut into eight periods (at random if it has no time), and each is evaluated with
all earlier rows as its history. The rules were developed with these tables in view, by one rule for
all, so they are no independent test.
"""

import warnings

import numpy as np

from benchmarks.harness import at_least, at_most
from benchmarks.harness.field import field_tasks
from benchmarks.real import QUICK_ROWS, told_settings

PERIODS = 8
FAULTS = {
    "times 100": lambda values: 100 * values,
    "negated": lambda values: -values,
    "stuck": lambda values: values.median(),
    "empty": lambda values: np.nan,
}


def periods_of(model, test):
    from steelyard.features.time_column import time_column_in

    column = time_column_in(test, model.clock_)
    times = np.random.default_rng(0).random(len(test)) if column is None else column.instants
    return np.searchsorted(np.quantile(times, np.arange(1, PERIODS) / PERIODS), times)


def drift_of(model, rows, history):
    """What a user is warned of, on the rows or on their history."""
    from steelyard.errors import held_warnings

    with held_warnings() as held:
        found = model.drift(rows, history=history)
    return found + [str(warning) for warning in held if warning.code == "history"]


def strongest_number(model, train):
    """The feature that matters most among the mostly filled ones with ten values or more."""
    numbers = [name for name, kind in model.schema_.kinds.items() if kind == "number"]
    ranked = (name for name in model.column_importances_ if name in numbers and name in train)
    filled = (x for x in ranked if train[x].dtype.kind in "if" and train[x].notna().mean() > 0.5)
    return next((x for x in filled if train[x].nunique() >= 10), None)


def watch(model, train, earlier, test):
    """For each period its verdict, its warnings, and whether each planted fault was named."""
    import pandas as pd

    from steelyard.report import as_dict, evaluate

    numbers, column, found = periods_of(model, test), strongest_number(model, train), []
    cold = "none" if model.recipe_ else None
    for number in np.unique(numbers):
        rows = test[numbers == number]
        history = pd.concat([earlier, test[numbers < number]]) if model.recipe_ else None
        verdict = as_dict(evaluate(model, rows, rows["label"], history=history))["verdict"]
        broken = [rows.assign(**{column: x(rows[column])}) for x in FAULTS.values() if column]
        named = [f"Column {column!r}" in " ".join(model.drift(x, history=cold)) for x in broken]
        found.append((verdict, drift_of(model, rows, history), named))
    return {"periods": found, "own": drift_of(model, train, cold)}


def fit_and_watch(data, clock, task, most_rows):
    from steelyard import AutoCostClassifier

    def read(*splits):
        rows = task.read(*splits).drop(columns=list(task.leaks))
        return rows[:: -(-len(rows) // (most_rows or len(rows)))]

    train = read("train")
    model = AutoCostClassifier(task.steelyard_costs(), random_state=0, **told_settings(task))
    with clock("all"), warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(train.drop(columns="label"), train["label"])
        return watch(model, train, read("train", "gap"), read("test"))


def table_row(name, found):
    kept = [bool(texts) for verdict, texts, _ in found["periods"] if verdict == "kept"]
    others = [bool(texts) for verdict, texts, _ in found["periods"] if verdict != "kept"]
    named = [is_named for *_, faults in found["periods"] for is_named in faults]
    return {
        "Table": name,
        "Kept": len(kept),
        "Kept, warned": sum(kept),
        "Others": len(others),
        "Others, warned": sum(others),
        "Warnings on training rows": len(found["own"]),
        "Faults": len(named),
        "Named": sum(named),
    }


def add_table(bench, rows):
    total = {key: sum(row[key] for row in rows) for key in rows[0] if key != "Table"}
    warned = total["Kept, warned"] / max(1, total["Kept"])
    named = total["Named"] / max(1, total["Faults"])
    bench.table(
        "Periods",
        [*rows, {"Table": "All", **total}],
        "Periods by whether their verdict is `kept`. Faults are planted, one at a time, in each "
        f"period's strongest number: {', '.join(FAULTS)}.",
    )
    bench.table(
        "Targets",
        [
            {"Share": "of kept periods with a warning", **at_most(warned, 0.1, "")},
            {"Share": "of faults that are named", **at_least(named, 0.9, "")},
        ],
    )


def run(bench):
    tasks = field_tasks(bench.data_folder, None, "real")
    if not tasks:
        bench.text("This benchmark needs `--data`, with the folder `real` in it.")
        return
    tasks, most = (tasks[:1], QUICK_ROWS) if bench.quick else (tasks, None)
    options = {"repeat": False, "warm_up": False, "most_rows": most}
    found = {x.name: bench.measure(fit_and_watch, task=x, **options).value for x in tasks}
    add_table(bench, [table_row(name, result) for name, result in found.items()])
