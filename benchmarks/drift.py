"""Drift warnings

A warning should be rare while a model does what its estimate said, and sure when an export breaks.
The later rows of each table of [the real suite](real.md) are cut into eight periods (at random if
it has no time), and each is evaluated with all earlier rows as its history. Faults are planted, one
at a time, in each period's strongest number: times 100, negated, stuck or empty. The rules were
developed with these tables in view, so this is no independent test.
"""

import numpy as np
import pandas as pd

from benchmarks._real_models import measure, real_tasks
from benchmarks.harness import at_least, at_most

PERIODS = 8
FAULTS = (
    lambda values: 100 * values,
    lambda values: -values,
    lambda values: values.median(),
    lambda values: np.nan,
)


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


def watch(clock, task, read, model):
    """For each kept period whether it warned, and for each planted fault whether it was named."""
    from steelyard.report import as_dict, evaluate

    train, earlier, test = read("train"), read("train", "gap"), read("test")
    numbers, column = periods_of(model, test), strongest_number(model, train)
    cold = "none" if model.recipe_ else None
    warned, named = [], []
    for number in np.unique(numbers):
        rows = test[numbers == number]
        history = pd.concat([earlier, test[numbers < number]]) if model.recipe_ else None
        if as_dict(evaluate(model, rows, rows["label"], history=history))["verdict"] == "kept":
            warned.append(bool(drift_of(model, rows, history)))
        broken = [rows.assign(**{column: fault(rows[column])}) for fault in FAULTS if column]
        named += [f"Column {column!r}" in " ".join(model.drift(x, history=cold)) for x in broken]
    return {"warned": warned, "named": named, "own": [bool(drift_of(model, train, cold))]}


def run(bench):
    tasks, rows = real_tasks(bench), []
    for name in ("unaided", "told") if tasks else ():
        found = [measure(bench, watch, task, name).value for task in tasks]
        for key, what, verdict, target in (
            ("warned", "periods with the verdict `kept` that warn", at_most, 10),
            ("own", "tables that warn on their training rows", at_most, 0),
            ("named", "faults that are named", at_least, 90),
        ):
            flags = [flag for table in found for flag in table[key]]
            row = {"Run": name, "Share of": what, "Out of": len(flags)}
            rows.append(row | verdict(100 * np.mean(flags), target, "%"))
    bench.table("Warnings", rows)
