"""Against published models, and the search for derived features

Nine two-class tables of TabArena, each fitted with the defaults on folds 1 and 2 and scored by ROC
AUC on fold 0. Settings were chosen on folds 1 and 2. The other columns are TabArena's published
figures for that fold, not rerun here: TabPFN-3 and TabICLv2 ran on a GPU, and AutoGluon had four
hours. One fold is noisy, by 0.01 or more on the smaller tables. The checks before the search were
developed with these tables in view, so this is no independent test of them.
"""

import json
import time
import warnings

import numpy as np
import pandas as pd

from benchmarks.harness import at_least, at_most

PUBLISHED = {
    "lightgbm": "LightGBM",
    "tabpfn-3": "TabPFN-3",
    "tabicl-v2": "TabICLv2",
    "autogluon-extreme": "AutoGluon",
}


def _timed_search(seconds):
    """The search for features, adding its CPU time to a list."""
    from steelyard.auto.search.feature_search import with_derived_features

    def search(*arguments):
        started = time.process_time()
        found = with_derived_features(*arguments)
        seconds.append(time.process_time() - started)
        return found

    return search


def fit_tables(_, clock, paths):
    from sklearn.metrics import roc_auc_score

    from steelyard import AutoCostClassifier
    from steelyard.auto import fitting

    warnings.simplefilter("ignore")
    searches, results = [], {}
    fitting.with_derived_features = _timed_search(searches)
    AutoCostClassifier().fit(*_ratio_in_noise(600, 4))
    for path in paths:
        table = pd.read_parquet(path)
        held, labels = table.pop("fold") == 0, table.pop("label")
        with clock(path.stem):
            model = AutoCostClassifier(random_state=0).fit(table[~held], labels[~held])
        auc = roc_auc_score(labels[held], model.predict_proba(table[held])[:, 1])
        results[path.stem] = auc, len(model.derived_features_), searches[-1]
    return results


def _ratio_in_noise(rows, columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.lognormal(size=(rows, columns))).add_prefix("x")
    return table, np.log(table["x0"] / table["x1"]) + rng.logistic(size=rows) / 4 > 2


def screen(_, clock, rows, widths):
    from steelyard import AutoCostClassifier
    from steelyard.auto import fitting

    warnings.simplefilter("ignore")
    searches, found = [], []
    fitting.with_derived_features = _timed_search(searches)
    for columns in (4, *widths):
        with clock(str(columns)):
            model = AutoCostClassifier(method="shallow-boosting", random_state=0)
            found.append(model.fit(*_ratio_in_noise(rows, columns)).derived_features_)
    return list(zip(searches, found, strict=True))[1:]


def _report_tables(bench, folder):
    tasks = json.loads((folder / "tasks.json").read_text(encoding="utf-8"))
    tasks = sorted(tasks, key=lambda task: task["rows"])[: 1 if bench.quick else None]
    paths = [folder / f"{task['name']}.parquet" for task in tasks]
    run = bench.measure(fit_tables, repeat=False, warm_up=False, paths=paths)
    published = pd.read_csv(folder / "published.csv", index_col=0).loc[list(run.value)]
    aucs = published[list(PUBLISHED)].rename(columns=PUBLISHED)
    aucs.insert(0, "Steelyard", [auc for auc, _, _ in run.value.values()])
    rows = [
        {"Table": name, **aucs.loc[name].map("{:.4f}".format)}
        | {"Derived features": count, "Fit, CPU s": run.cpu_seconds[name]}
        for name, (_, count, _) in run.value.items()
    ]
    bench.table("ROC AUC", [*rows, {"Table": "Mean", **aucs.mean().map("{:.4f}".format)}])
    searching = sum(seconds for _, _, seconds in run.value.values())
    added = 100 * searching / (sum(run.cpu_seconds.values()) - searching)
    bench.table(
        "Targets",
        [
            {
                "Figure": "Mean AUC, in percent",
                **at_least(100 * aucs["Steelyard"].mean(), 87.7, ""),
            },
            {"Figure": "Time that the search adds to the rest of a fit", **at_most(added, 30, "%")},
        ],
    )


def run(bench):
    if bench.data_folder and (bench.data_folder / "arena").is_dir():
        _report_tables(bench, bench.data_folder / "arena")
    else:
        bench.text("The published tables need `--data`, with the folder `arena` in it.")
    rows, widths = (600, (10, 30)) if bench.quick else (5000, (100, 1000))
    found = bench.measure(screen, repeat=False, warm_up=False, rows=rows, widths=widths).value
    bench.table(
        "Screening",
        [
            {"Columns": columns, "Search, CPU s": seconds, "First found": next(iter(names), "")}
            for columns, (seconds, names) in zip(widths, found, strict=True)
        ],
        f"{rows:,} simulated rows, in which only `x0 / x1` matters. The time is that of all the "
        "searches of a fit: one for each fold, and the last.",
    )
