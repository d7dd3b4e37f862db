"""Ensembles for rare classes

Default members, no costs, equal numbers of members and `n_jobs=-1`. Each time is set against
that of the faster peer. imbalanced-ensemble's cascade is given the same member as ours, ten
boosted stumps a stage, so that both grow the same number of trees.
"""

import warnings
from contextlib import nullcontext
from importlib import import_module

import numpy as np

from benchmarks.harness import IMBALANCED_ENSEMBLE, IMBALANCED_LEARN, at_least, at_most, simulated

OURS, IMBENS, IMBLEARN = "steelyard", "imbens", "imblearn"
PEERS = {IMBENS: IMBALANCED_ENSEMBLE, IMBLEARN: IMBALANCED_LEARN}

# Members, the target for fitting, and the peers that have the method.
METHODS = {
    "SMOTEBagging": (10, 20, [IMBENS, IMBLEARN]),
    "OverBagging": (10, 20, [IMBENS, IMBLEARN]),
    "SMOTEBoost": (20, 40, [IMBENS]),
    "UnderBagging": (50, 8, [IMBENS, IMBLEARN]),
    "EasyEnsemble": (50, 8, [IMBENS, IMBLEARN]),
    "BalancedRandomForest": (50, 10, [IMBENS, IMBLEARN]),
    "SelfPacedEnsemble": (50, 20, [IMBENS]),
    "BalanceCascade": (50, 8, [IMBENS]),
}
IMBLEARN_SAMPLERS = {
    "SMOTEBagging": ("over_sampling", "SMOTE"),
    "OverBagging": ("over_sampling", "RandomOverSampler"),
    "UnderBagging": ("under_sampling", "RandomUnderSampler"),
}
CLOSE_AUC = {"OverBagging": -0.003, "SelfPacedEnsemble": -0.003}
SEEDS_FOR_CLOSE_AUC = 5  # One seed moves the mean by more than that target.
# The peers take minutes on more than this many cells of a real table.
MOST_TRAINING_CELLS = 300_000


def build(library, method, n_jobs, seed=0):
    from sklearn.ensemble import AdaBoostClassifier

    module = import_module(f"{library}.ensemble")
    if library == IMBLEARN and method in IMBLEARN_SAMPLERS:
        package, sampler = IMBLEARN_SAMPLERS[method]
        sampler = getattr(import_module(f"imblearn.{package}"), sampler)()
        model = module.BalancedBaggingClassifier(sampler=sampler)
    else:
        model = getattr(module, f"{method}Classifier")()
    if library != OURS and method in ("EasyEnsemble", "BalanceCascade"):
        model.set_params(estimator=AdaBoostClassifier(n_estimators=10))
    if "n_jobs" in model.get_params():
        model.set_params(n_jobs=n_jobs)
    return model.set_params(n_estimators=METHODS[method][0], random_state=seed)


def fit_and_predict(data, clock, library, method, n_jobs=-1, seed=0):
    """The test AUC."""
    from sklearn.metrics import roc_auc_score

    warnings.simplefilter("ignore")
    model = build(library, method, n_jobs, seed)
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

    def mean_auc(method):
        seeds = range(SEEDS_FOR_CLOSE_AUC if method in CLOSE_AUC else 1)
        return np.mean([fit_and_predict(data, nullcontext, library, method, 1, x) for x in seeds])

    return [mean_auc(method) for method in METHODS]


def run(bench):
    rows = 3_000 if bench.quick else 100_000
    data = bench.save(**simulated(rows, rare=0.02, test_rows=rows))
    larger = simulated(10 * rows, rare=0.02, test_rows=1000)
    input_mb, larger = larger["X"].nbytes / 1e6, bench.save(**larger)
    # Large enough to compile the loops that only many rows reach.
    warm_up = bench.save(**simulated(10_000, rare=0.02, test_rows=10_000))
    own = {"library": OURS, "warm_up": warm_up}
    fits, predictions, aucs, times, memory = [], [], [], [], []
    for method, (members, target, libraries) in METHODS.items():
        ours = bench.measure(fit_and_predict, data, method=method, **own)
        peers = {
            PEERS[x].name: bench.measure(
                fit_and_predict, data, peer=PEERS[x], library=x, method=method
            )
            for x in libraries
        }
        row = {"Method": method, "Members": members}
        fits.append(row | speed_cells(ours, peers, "fit", target))
        predictions.append(row | speed_cells(ours, peers, "predict", 3))
        aucs.append(row | auc_cells(ours.value, max(peer.value for peer in peers.values())))

        large = bench.measure(fit_and_predict, larger, method=method, **own)
        seconds, extra_mb = large.seconds["fit"], large.extra_mb["fit"]
        times.append(row | {"Seconds": seconds} | at_most(seconds / ours.seconds["fit"], 12))
        memory.append(row | {"MB": extra_mb} | at_most(extra_mb / input_mb, 2))

    bench.table(f"Fitting {rows:,} x 30, 2% rare", fits)
    bench.table(f"Probabilities for {rows:,} rows", predictions)
    bench.table("Test AUC on the same table", aucs, "The peer's figure is the better of the two.")
    bench.table(f"Fitting {10 * rows:,} rows", times, f"As a multiple of the time for {rows:,}.")
    bench.table(f"Memory at {10 * rows:,} rows", memory, "Beyond the input, as a multiple of it.")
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
            {"Method": method} | auc_cells(own, other, CLOSE_AUC.get(method, -0.01))
            for method, own, other in zip(
                METHODS, ours.mean(axis=0), peer.mean(axis=0), strict=True
            )
        ],
        "Against imbalanced-ensemble, on the first of three folds of every table with two classes. "
        f"Training rows are sampled down to {MOST_TRAINING_CELLS:,} cells. SMOTEBoost's weight for "
        "new rows was picked from four rules by AUC on these same rows, where it added 0.002. "
        f"The two with the closer target are means over {SEEDS_FOR_CLOSE_AUC} seeds on both sides.",
    )


def speed_cells(ours, peers, part, target):
    name = min(peers, key=lambda name: peers[name].seconds[part])
    own, other = ours.seconds[part], peers[name].seconds[part]
    return {"Seconds": own, "Peer": name, "Peer's seconds": other} | at_least(other / own, target)


def auc_cells(own, other, least=-0.01):
    cells = {"AUC": f"{own:.4f}", "Peer's AUC": f"{other:.4f}"}
    return cells | at_least(round(own - other, 4), least, unit="")
