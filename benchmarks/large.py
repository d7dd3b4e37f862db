"""Large tables

The default model on public tables of 50,000 to 337,000 rows, fitted on two thirds and judged on the
rest. The peers' costs are from the data folder's `field/peers.csv`: CatBoost with its defaults, and
`lightgbm`, which is up to 1,500 trees, the better of 15 and 127 leaves, stopped and calibrated on a
random 15%. For its time, that recipe is run again here.

The search's settings were chosen with these tables among others, under another seed and by one
rule for all, so expect a somewhat smaller lead on yours.
"""

import warnings

import numpy as np

from benchmarks.harness import at_most
from benchmarks.harness.field import field_score, field_tasks

BUDGET = 150


def _rows(task, most):
    train = task.read("train")
    train = train if most is None else train.sample(most, random_state=0)
    return train.drop(columns="label"), train["label"].to_numpy(), task.read("test")


def ours(_, clock, task, most, budget=None):
    from steelyard import AutoCostClassifier

    warnings.simplefilter("ignore")
    X, y, test = _rows(task, most)
    AutoCostClassifier(random_state=0).fit(X.iloc[:: len(X) // 1000], y[:: len(X) // 1000])
    model = AutoCostClassifier(task.steelyard_costs(), budget=budget, n_jobs=-1, random_state=0)
    with clock("fit"):
        model.fit(X, y)
    return {
        "Relative cost": task.relative_cost(test, model.predict(test)),
        "Estimated": 1 - model.promise_.savings,
    }


def tuned_lightgbm(_, clock, task, most):
    import lightgbm

    X, y, _ = _rows(task, most)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number").columns, "category"))
    stop = np.random.default_rng(0).random(len(y)) < 0.15
    settings = {"objective": "binary", "learning_rate": 0.05, "verbosity": -1}
    with clock("fit"):
        for leaves in (15, 127):
            lightgbm.train(
                settings | {"num_leaves": leaves},
                lightgbm.Dataset(X[~stop], y[~stop]),
                1500,
                [lightgbm.Dataset(X[stop], y[stop])],
                callbacks=[lightgbm.early_stopping(50, verbose=False)],
            )


def run(bench):
    tasks, most = field_tasks(bench.data_folder, "large"), 3000 if bench.quick else None
    if not tasks:
        bench.text("This benchmark needs `--data`, with the folder `field`.")
        return
    tasks = sorted(tasks, key=lambda task: -task.rows)[: 1 if bench.quick else None]

    def once(case, task, **options):
        return bench.measure(case, repeat=False, task=task, most=most, **options)

    costs, times, ratios = [], [], {}
    for task in tasks:
        own, peer = once(ours, task), once(tuned_lightgbm, task).cpu_seconds["fit"]
        ratios[task.name] = task.ratio(own.value["Relative cost"])
        best = {"Best peer": task.best_peer}
        ratio = {"Ratio": f"{ratios[task.name]:.3f}"}
        costs.append({"Task": task.name, "Rows": task.rows} | own.value | best | ratio)
        seconds = at_most(own.cpu_seconds["fit"], round(max(60, 5 * peer)), " s")
        times.append({"Task": task.name, "`lightgbm`, s": peer, **seconds})
    worst = max(ratios, key=ratios.get)
    figures = [
        {"Figure": "Score", **at_most(field_score(ratios.values()), 0.95, "")},
        {"Figure": f"Worst ratio (`{worst}`)", **at_most(ratios[worst], 1.01, "")},
    ]
    bench.table("Cost", figures)
    bench.table("By task", costs)
    bench.table("CPU time to fit", times, "The target is five times the peer's, or a minute.")

    longer = once(ours, tasks[0], budget=5 if bench.quick else BUDGET)
    change = 100 * (longer.value["Relative cost"] / costs[0]["Relative cost"] - 1)
    row = {"Task": tasks[0].name, "CPU seconds": longer.cpu_seconds["fit"]} | longer.value
    note = "The largest table. Measured is the change in cost from the default's."
    bench.table(f"With `--budget {BUDGET}`", [row | at_most(change, 0, "%")], note)
