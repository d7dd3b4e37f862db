"""Contributions

The default blend on simulated rows of 12 columns. Both explainers get the same blend and the same
ordinary rows, and are judged against the exact Shapley values, from all 4,096 coalitions. SHAP's
permutation explainer runs in an environment of its own, with Steelyard beside it to score the rows.
Times are CPU seconds.
"""

import tempfile
import warnings
from math import comb
from pathlib import Path

import numpy as np

from benchmarks.harness import Peer, at_least, simulated

SHAP = Peer("shap", ("shap", "--editable", str(Path(__file__).parents[1])))
COLUMNS, JUDGED = 12, 20


def fit(data, clock, path):
    from steelyard import AutoCostClassifier, save

    warnings.simplefilter("ignore")
    save(AutoCostClassifier(random_state=0).fit(data["X"], data["y"]), path)


def opened(path):
    from steelyard import load

    model = load(path)

    def log_odds(rows):
        proba = model.blend_.probabilities(np.asarray(rows, float))
        return np.log(proba[:, 1] / proba[:, 0])

    return model, log_odds


def exact(data, clock, path):
    model, log_odds = opened(path)
    coalitions = np.arange(2**COLUMNS)
    members = (coalitions[:, None] >> np.arange(COLUMNS) & 1).astype(bool)
    weights = np.array([1 / (COLUMNS * comb(COLUMNS - 1, size)) for size in range(COLUMNS)])
    found = np.zeros((JUDGED, COLUMNS))
    for row, values in zip(data["X_test"], found, strict=False):
        mixed = (np.where(members, row, other) for other in model.explainer_.ordinary)
        worth = np.mean([log_odds(rows) for rows in mixed], axis=0)
        for column in range(COLUMNS):
            lacking = coalitions[~members[:, column]]
            added = worth[lacking + 2**column] - worth[lacking]
            values[column] = weights[members[lacking].sum(axis=1)] @ added
    return found


def ours(data, clock, path):
    model, _ = opened(path)
    with clock("explain"):
        return model.contributions(data["X_test"]).to_numpy()[:JUDGED, 1:]


def by_shap(data, clock, path, permutations):
    import shap

    model, log_odds = opened(path)
    explainer = shap.PermutationExplainer(log_odds, model.explainer_.ordinary, seed=0)
    options = {"max_evals": permutations * (2 * COLUMNS + 1), "silent": True}
    explainer(data["X_test"][:2], **options)
    with clock("explain"):
        return explainer(data["X_test"], **options).values[:JUDGED]


def run(bench):
    rows = simulated(1000 if bench.quick else 5000, 0.1, test_rows=JUDGED if bench.quick else 500)
    data = bench.save(**{k: x[:, :COLUMNS] if x.ndim == 2 else x for k, x in rows.items()})
    with tempfile.TemporaryDirectory() as folder:
        once = {"path": f"{folder}/model", "warm_up": False, "repeat": False}
        bench.measure(fit, data, **once)
        truth = bench.measure(exact, data, **once).value
        own = bench.measure(ours, data, path=once["path"])

        def line(name, found):
            error = np.sqrt(np.mean((found.value - truth) ** 2) / np.mean(truth**2))
            seconds = found.cpu_seconds["explain"]
            return {"Explainer": name, "Relative error": error, "Seconds": seconds}

        lines = [line("`contributions`", own)]
        for permutations in (1, 2, 4, 8):
            peer = bench.measure(by_shap, data, peer=SHAP, permutations=permutations, **once)
            lines.append(line(f"SHAP, permutations: {permutations}", peer))
            if lines[-1]["Relative error"] <= 1.05 * lines[0]["Relative error"]:
                break
    lines[-1] |= at_least(lines[-1]["Seconds"] / lines[0]["Seconds"], 2)
    bench.table(
        f"{len(rows['X_test'])} rows", lines, "Measured is SHAP's time over ours, at equal error."
    )
