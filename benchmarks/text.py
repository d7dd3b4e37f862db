"""Text

The default model on the SMS Spam Collection (Almeida and Gomez Hidalgo; UCI) and on customers'
reviews of a smart speaker (Siddhartha; Kaggle). The peers' costs are from `peers.csv`: TF-IDF of
word and character n-grams with calibrated logistic regression, skrub's pipeline, and CatBoost.

The test rows hold 299 and 83 positives, so a few rows move a ratio by 0.05. The settings were
chosen on these tasks' training rows and on three other tables.
"""

import warnings

import numpy as np

from benchmarks.harness import at_most
from benchmarks.harness.field import field_score, field_tasks

_WORDS = 30_000


def fit_and_decide(_, clock, task, seed):
    from steelyard import AutoCostClassifier

    warnings.simplefilter("ignore")
    train, test = task.read("train"), task.read("test")
    model = AutoCostClassifier(task.steelyard_costs(), random_state=seed)
    with clock("fit"):
        model.fit(train.drop(columns="label"), train["label"])
    return task.relative_cost(test, model.predict(test)), 1 - model.promise_.savings


def write_messages(path, rows, words_each):
    """Made-up words with Zipf's frequencies. The rare class has a few of its own, more often."""
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    words = np.array(["".join(rng.choice(letters, n)) for n in rng.integers(2, 9, _WORDS)], object)
    with path.open("w", encoding="utf-8") as file:
        file.write("message,label\n")
        for label in rng.random(rows) < (0.02 if rows > 5000 else 0.2):
            drawn = (_WORDS ** rng.random(words_each)).astype(int) - 1
            if label:
                drawn[: 1 + words_each // 10] = rng.integers(1000, 1100, 1 + words_each // 10)
            file.write(f"{' '.join(words[rng.permutation(drawn)])},{label:d}\n")


def fit_and_predict(_, clock, path):
    from steelyard import AutoCostClassifier, Costs
    from steelyard.jobs.large import fit_large, predict_large

    warnings.simplefilter("ignore")
    model = AutoCostClassifier(Costs.binary(1, fn=20, fp=1), random_state=0)
    with clock("fit"):
        fit_large(model, path, "label")
    with clock("predict"):
        predict_large(model, path, path.with_suffix(".parquet"))
    return model.promise_.savings


def hash_messages(_, clock, path):
    import pandas as pd
    from sklearn.feature_extraction.text import HashingVectorizer

    from steelyard.features.text.characters import in_blocks

    texts = pd.read_csv(path, nrows=10_000)["message"].tolist()
    with clock("ours"):
        for block in in_blocks(texts):
            block.bags()
    with clock("peer"):
        HashingVectorizer(ngram_range=(1, 2)).transform(texts)
        HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5)).transform(texts)


def run(bench):
    _field(bench)
    _size(bench)


def _field(bench):
    rows, ratios = [], []
    for task in field_tasks(bench.data_folder, "text"):
        runs = [
            bench.measure(fit_and_decide, warm_up=False, repeat=False, task=task, seed=seed)
            for seed in bench.seeds
        ]
        cost, estimated = np.mean([found.value for found in runs], axis=0)
        ratios.append(task.ratio(cost))
        rows.append(
            {
                "Task": task.name,
                "Relative cost": cost,
                "Estimated": estimated,
                "Best peer": f"{task.peers[task.best_peer]:.3f}, {task.best_peer}",
                "Fit, CPU seconds": np.median([found.cpu_seconds["fit"] for found in runs]),
                **at_most(ratios[-1], 1.05, ""),
            }
        )
    if ratios:
        rows.append({"Task": "Score", **at_most(field_score(ratios), 0.98, "")})
    bench.table("Cost against the best peer", rows, "Costs are means over the seeds.")


def _size(bench):
    rows, path = [], bench.scratch / "messages.csv"
    sizes = [(100, 1000), (5000, 15)] if bench.quick else [(400, 140_000), (1_000_000, 15)]
    for count, words_each in sizes:
        write_messages(path, count, words_each)
        found = bench.measure(fit_and_predict, warm_up=False, repeat=False, path=path)
        row = {"Messages": count, "File, MB": path.stat().st_size / 1e6}
        for part in ("fit", "predict"):
            row[f"`{part}`, CPU seconds"] = found.cpu_seconds[part]
            row[f"`{part}`, peak MB"] = found.peak_mb[part]
        rows.append(row | {"Estimated saving": f"{found.value:.0%}"})
    note = "Simulated, in a CSV file. The peak of `predict` includes what the fit left in memory."
    bench.table("Long messages, and many", rows, note)
    seconds = bench.measure(hash_messages, path=path).cpu_seconds
    bench.text(
        f"Hashing the short messages is {seconds['peer'] / seconds['ours']:.0f} times as fast as "
        "with scikit-learn's `HashingVectorizer`, for words, pairs and runs of 2 to 5 characters."
    )
