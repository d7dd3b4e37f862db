"""The ONNX export

Each task of the cost suite is fitted on its first fold and exported; those of over 20,000 rows with
`budget=10`, and every second one with a capacity of 10%. ONNX Runtime then decides up to 10,000
test rows twice: as they are, and with a tenth of the cells emptied and a tenth of the levels
unseen. The reference is `predict_proba` and `predict(in_order=True)`.
"""

import timeit
import warnings

import numpy as np
import pandas as pd

from benchmarks.harness import at_most

MOST_TEST_ROWS, MOST_ROWS_AT_DEFAULTS, SMALL_BUDGET = 10_000, 20_000, 10


def fitted(task, split, capacity):
    from steelyard import AutoCostClassifier

    budget = SMALL_BUDGET if task.rows > MOST_ROWS_AT_DEFAULTS else None
    settings = {"drop": task.cost_columns, "capacity": capacity, "budget": budget}
    model = AutoCostClassifier(task.steelyard_costs(), random_state=0, **settings)
    return model.fit(split["X"], split["y"])


def spoiled(table, rng):
    table = table.copy()
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].astype(object).mask(rng.random(len(table)) < 0.1, "never seen")
    return table.mask(rng.random(table.shape) < 0.1)


def exported(_, clock, task, capacity):
    from steelyard.auto.predictor import Predictor
    from steelyard.export import to_onnx
    from steelyard.export.checking import feeds, open_session

    warnings.simplefilter("ignore")
    split, rng = next(task.splits()), np.random.default_rng(0)
    model = fitted(task, split, capacity)
    with clock("export"):
        graph = to_onnx(model)
    test = split["X_test"].iloc[rng.permutation(len(split["X_test"]))[:MOST_TEST_ROWS]]
    table, session = pd.concat([test, spoiled(test, rng)]), open_session(graph)
    inputs = feeds(Predictor(model), table)
    decided, proba, _ = session.run(None, inputs)
    one_row = {name: values[:1] for name, values in inputs.items()}
    seconds = timeit.repeat(lambda: session.run(None, one_row), number=1, repeat=100)
    return {
        "MB": graph.ByteSize() / 1e6,
        "One row, ms": 1000 * min(seconds),
        "Rows": len(table),
        "Largest difference": float(np.abs(proba - model.predict_proba(table)).max()),
        "Other decisions": int((decided != model.predict(table, in_order=True).astype(str)).sum()),
    }


def run(bench):
    tasks = sorted(bench.tasks(), key=lambda task: task.rows)[: 1 if bench.quick else None]
    if not tasks:
        bench.text("This benchmark needs `--data`.")
        return
    rows = [
        bench.measure(exported, warm_up=False, repeat=False, task=task, capacity=capacity).value
        for task, capacity in zip(tasks, [None, 0.1] * len(tasks), strict=False)
    ]
    largest = max(row["Largest difference"] for row in rows)
    others = sum(row["Other decisions"] for row in rows)
    gap = at_most(largest, 1e-5, "") | {"Measured": f"{largest:.1e}"}
    bench.table(
        "Agreement",
        [
            {"Figure": "Largest difference in a probability", **gap},
            {"Figure": "Rows decided otherwise", **at_most(others, 0, ""), "Measured": others},
        ],
    )
    sizes, times = ([row[key] for row in rows] for key in ("MB", "One row, ms"))
    bench.text(
        f"That is over {sum(row['Rows'] for row in rows):,} rows of {len(rows)} tables. A graph "
        f"has {min(sizes):.1f} to {max(sizes):.1f} MB, and decides one row in {min(times):.2f} to "
        f"{max(times):.2f} ms: the least of 100 calls, on one thread."
    )
