"""The cost suite

The default model against nine peers on public tables with costs, each cut into three stratified
folds. Cost columns are not features. Scoring is timed on the last fold's test rows.

The members and their settings were chosen on these tables, under other fold seeds and by one rule
for all. The tables are the same ones, so expect a somewhat smaller lead on yours.
"""

import timeit
import warnings

import numpy as np
import pandas as pd

from benchmarks._suite_peers import PEERS
from benchmarks.harness import at_most

TIMED_PEER = "calibrated-lightgbm+least-cost"
AUTOGLUON_OVER_TIMED_PEER = 13


def _totals(task, split, decided):
    """The cost of the decisions, then of each constant decision."""
    prices = task.prices(split)
    return np.r_[prices[np.arange(len(prices)), decided].sum(), prices.sum(axis=0)]


def _scoring_ratio(model, task, split):
    """The time of `predict_proba` on the test rows, over that of a default LightGBM."""
    from lightgbm import LGBMClassifier

    table = pd.concat([split["X"], split["X_test"]]).drop(columns=task.cost_columns)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number").columns, "category"))
    table.columns, n = [f"x{at}" for at in range(table.shape[1])], len(split["y"])
    lightgbm = LGBMClassifier(verbose=-1, n_jobs=-1).fit(table[:n], task.codes(split["y"]))

    def seconds(scorer, rows):
        return min(timeit.repeat(lambda: scorer.predict_proba(rows), number=1, repeat=7))

    return seconds(model, split["X_test"]) / seconds(lightgbm, table[n:])


def ours(_, clock, tasks, seed):
    from steelyard import AutoCostClassifier

    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    warm = rng.normal(size=(300, 3))
    AutoCostClassifier().fit(warm, warm[:, 0] > rng.random(300)).predict(warm)
    results = {}
    for task in tasks:
        totals, estimated, splits = 0, 0, list(task.splits(seed))
        with clock(task.name):
            for split in splits:
                model = AutoCostClassifier(
                    task.steelyard_costs(), drop=task.cost_columns, n_jobs=-1, random_state=0
                ).fit(split["X"], split["y"])
                totals += _totals(task, split, task.codes(model.predict(split["X_test"])))
                estimated += model.promise_.cost_per_row * len(split["y_test"])
        relative = np.array([totals[0], estimated]) / totals[1:].min()
        results[task.name] = relative, _scoring_ratio(model, task, split)
    return results


def peer(_, clock, tasks, seed, name):
    warnings.simplefilter("ignore")
    recipe, _, takes_many_classes = PEERS[name]
    results = {}
    for task in tasks:
        if task.positive is None and not takes_many_classes:
            continue
        totals, splits = 0, list(zip(task.splits(seed), task.numeric_splits(seed), strict=True))
        with clock(task.name):
            for split, data in splits:
                for part in ("", "_test"):
                    data[f"cells{part}"] = task.cells(split[f"X{part}"])
                    data[f"frame{part}"] = split[f"X{part}"].drop(columns=task.cost_columns)
                totals += _totals(task, split, np.asarray(recipe(data), dtype=int))
        results[task.name] = totals[0] / totals[1:].min()
    return results


def _score(relative, best):
    return float(np.exp(np.log((relative + 0.05) / (best + 0.05)).mean()))


def _report(bench, tasks, seed):
    names = [task.name for task in tasks]
    runs = {
        name: bench.measure(peer, peer=home, repeat=False, tasks=tasks, seed=seed, name=name)
        for name, (_, home, _) in PEERS.items()
        if bench.rerun_peers or name == TIMED_PEER
    }
    rerun = pd.DataFrame({name: run.value for name, run in runs.items()})
    peers = (
        rerun if bench.rerun_peers else pd.read_csv(bench.data_folder / "peers.csv", index_col=0)
    )
    peers = peers.loc[names]
    run = bench.measure(ours, repeat=False, tasks=tasks, seed=seed)
    relative, estimated = (pd.Series({n: run.value[n][0][i] for n in names}) for i in (0, 1))
    best = peers.min(axis=1)
    ratios = (relative + 0.05) / (best + 0.05)

    seconds = {name: sum(found.cpu_seconds.values()) for name, found in runs.items()}
    autogluon = seconds.get("autogluon+least-cost", AUTOGLUON_OVER_TIMED_PEER * seconds[TIMED_PEER])
    our_seconds = sum(run.cpu_seconds.values())
    scoring = [run.value[name][1] for name in names]
    note = (
        f"Steelyard took {our_seconds:.0f} CPU seconds and calibrated LightGBM "
        f"{seconds[TIMED_PEER]:.0f}."
    )
    if not bench.rerun_peers:
        note += (
            " The other peers' costs are from `peers.csv`, measured on fold seed 0, where "
            f"AutoGluon took {AUTOGLUON_OVER_TIMED_PEER} times as long as calibrated LightGBM."
        )
    bench.table(
        f"Fold seed {seed}",
        [
            {"Figure": "Score", **at_most(_score(relative, best), 0.955, "")},
            {"Figure": f"Worst ratio (`{ratios.idxmax()}`)", **at_most(ratios.max(), 1.1, "")},
            {
                "Figure": "Score against calibrated LightGBM alone, rerun on these folds",
                "Measured": _score(relative, rerun[TIMED_PEER]),
            },
            {
                "Figure": "Estimated against realised cost: mean gap, signed",
                "Measured": f"{100 * (estimated / relative - 1).mean():+.1f}%",
                "Target": "within 5%",
                "Met": "yes" if abs((estimated / relative - 1).mean()) <= 0.05 else "**no**",
            },
            {
                "Figure": "The same, unsigned (it includes the test rows' own noise)",
                "Measured": f"{100 * (estimated / relative - 1).abs().mean():.1f}%",
            },
            {
                "Figure": f"Scoring time over LightGBM's, median (worst {max(scoring):.1f}x)",
                **at_most(np.median(scoring), 1.5),
            },
            {"Figure": "CPU time over AutoGluon's", **at_most(our_seconds / autogluon, 0.5)},
        ],
        note,
    )
    bench.table(
        f"By task, fold seed {seed}",
        [
            {
                "Task": task.name,
                "Rows": task.rows,
                "Relative cost": relative[task.name],
                "Estimated": estimated[task.name],
                "Best peer": peers.loc[task.name].idxmin(),
                "Ratio": f"{ratios[task.name]:.3f}",
            }
            for task in tasks
        ],
    )
    return peers


def run(bench):
    tasks = [task for task in bench.tasks() if task.suite == "folds"]
    tasks = sorted(tasks, key=lambda task: task.rows)[:1] if bench.quick else tasks
    if not tasks:
        bench.text("This benchmark needs `--data`.")
        return
    peers, *_ = [_report(bench, tasks, seed) for seed in bench.seeds]
    scores = {name: _score(costs.dropna(), peers.min(axis=1)) for name, costs in peers.items()}
    bench.table(
        "The peers' scores",
        [
            {"Peer": name, "Tasks": int(peers[name].count()), "Score": scores[name]}
            for name in sorted(scores, key=scores.get)
        ],
        "Peers have default settings, one-hot text and median-filled numbers. `+least-cost` is the "
        "least-expected-cost rule on their probabilities. AutoGluon 1.6 has the raw frame, its "
        "default preset without neural networks, log loss and 30 s a fit.",
    )
