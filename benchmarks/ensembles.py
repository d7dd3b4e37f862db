"""Ensembles: their AUC on real tables, and their growth

Default members, no costs, and equal numbers of members. imbalanced-ensemble's cascade is given
the same member as ours, ten boosted stumps a stage. Their speed is in
[the benchmark of many shapes](breadth.md).
"""

import warnings
from contextlib import nullcontext
from importlib import import_module

import numpy as np

from benchmarks.harness import IMBALANCED_ENSEMBLE, at_least, at_most, simulated

OURS, IMBENS = "steelyard", "imbens"
MEMBERS = {
    "SMOTEBagging": 10,
    "OverBagging": 10,
    "SMOTEBoost": 20,
    "UnderBagging": 50,
    "EasyEnsemble": 10,
    "BalancedRandomForest": 50,
    "SelfPacedEnsemble": 50,
    "BalanceCascade": 10,
}
# The peers take minutes on more than this many cells of a real table.
MOST_TRAINING_CELLS = 300_000


def build(library, method, n_jobs):
    from sklearn.ensemble import AdaBoostClassifier

    model = getattr(import_module(f"{library}.ensemble"), f"{method}Classifier")()
    if library != OURS and method in ("EasyEnsemble", "BalanceCascade"):
        rounds = 50 if method == "EasyEnsemble" else 10  # The first is imbalanced-learn's default.
        model.set_params(estimator=AdaBoostClassifier(n_estimators=rounds))
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=n_jobs)
    return model.set_params(n_estimators=MEMBERS[method], random_state=0)


def fit_and_predict(data, clock, library, method, n_jobs=-1):
    """The test AUC."""
    from sklearn.metrics import roc_auc_score

    warnings.simplefilter("ignore")
    model = build(library, method, n_jobs)
    with clock("fit"):
        model.fit(data["X"], data["y"])
    with clock("predict"):
        proba = model.predict_proba(data["X_test"])
    return float(roc_auc_score(data["y_test"], proba[:, 1]))


def real_aucs(_, clock, library, tasks):
    """(tables, methods) AUCs. Nothing is timed, so the tables run side by side."""
    from joblib import Parallel, delayed

    return np.array(Parallel(n_jobs=-1)(delayed(first_fold_aucs)(x, library) for x in tasks))


def first_fold_aucs(task, library):
    data = next(task.numeric_splits())
    rows = np.random.default_rng(0).permutation(len(data["y"]))
    rows = rows[: MOST_TRAINING_CELLS // data["X"].shape[1]]
    data |= {"X": data["X"][rows], "y": data["y"][rows]}
    return [fit_and_predict(data, nullcontext, library, method, 1) for method in MEMBERS]


def run(bench):
    rows = 3_000 if bench.quick else 100_000
    data = bench.save(**simulated(rows, rare=0.02, test_rows=1000))
    larger = simulated(10 * rows, rare=0.02, test_rows=1000)
    input_mb, larger = larger["X"].nbytes / 1e6, bench.save(**larger)
    # Large enough to compile the loops that only many rows reach.
    own = {"library": OURS, "warm_up": bench.save(**simulated(10_000, rare=0.02, test_rows=1000))}
    table = []
    for method, members in MEMBERS.items():
        small, large = (
            bench.measure(fit_and_predict, x, method=method, **own) for x in (data, larger)
        )
        seconds = large.cpu_seconds["fit"]
        row = {"Method": method, "Members": members, "CPU seconds": seconds}
        row["Over a tenth of the rows"] = seconds / small.cpu_seconds["fit"]
        table.append(row | at_most(large.extra_mb["fit"] / input_mb, 2))
    note = "`Measured` is the memory beyond the input, as a multiple of it."
    bench.table(f"Fitting {10 * rows:,} x 30, 2% rare", table, note)
    on_real_tables(bench)


def on_real_tables(bench):
    tasks = [task for task in bench.tasks() if task.positive is not None]
    if not (tasks := sorted(tasks, key=lambda task: task.rows)[: 1 if bench.quick else None]):
        return
    tasks.reverse()  # The longest first, so that no core is left with one at the end.
    once = {"warm_up": False, "repeat": False, "tasks": tasks}
    ours = bench.measure(real_aucs, library=OURS, **once).value
    peer = bench.measure(real_aucs, peer=IMBALANCED_ENSEMBLE, library=IMBENS, **once).value
    bench.table(
        f"Mean test AUC on {len(tasks)} real tables",
        [
            {"Method": method} | auc_cells(own, other)
            for method, own, other in zip(
                MEMBERS, ours.mean(axis=0), peer.mean(axis=0), strict=True
            )
        ],
        "Against imbalanced-ensemble, on the first of three folds of every table with two classes. "
        f"Training rows are sampled down to {MOST_TRAINING_CELLS:,} cells. SMOTEBoost's weights "
        "for classes and new rows were picked by AUC on these same tables. "
        "EasyEnsemble's default stage was picked on the second fold of these tables.",
    )


def auc_cells(own, other):
    cells = {"AUC": f"{own:.4f}", "Peer's AUC": f"{other:.4f}"}
    return cells | at_least(round(own - other, 4), -0.01, unit="")
