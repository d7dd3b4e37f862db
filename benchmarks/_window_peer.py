"""What a practitioner builds by hand: SQL windows in DuckDB, then LightGBM."""

import numpy as np
import pandas as pd

from benchmarks.harness import Peer

WINDOWS = Peer("windows", ("duckdb", "lightgbm", "pyarrow"))


def _microseconds(duration):
    return int(pd.Timedelta(duration.replace("d", "D")) / pd.Timedelta("1us"))


def window_features(log, entities, numbers, windows, label_delay, threads):
    """By entity and window: a count, each number's mean, and the count and rate of positives."""
    import duckdb

    delay, columns, frames = _microseconds(label_delay), [], []
    prior = log["label"].mean()
    for entity in entities:
        for window in windows:
            name, length = f"{entity}_{window}", _microseconds(window)
            frames += [
                f"{name}_{of} AS (PARTITION BY {entity} ORDER BY tick RANGE BETWEEN "
                f"{lag + length - 1} PRECEDING AND {lag} PRECEDING)"
                for of, lag in (("rows", 1), ("labels", delay))
            ]
            positives = f"coalesce(sum(label) OVER {name}_labels, 0)"
            known = f"count(label) OVER {name}_labels"
            columns += [
                f"(count(*) OVER {name}_rows)::FLOAT AS count_{name}",
                *(f"(avg({x}) OVER {name}_rows)::FLOAT AS {x}_{name}" for x in numbers),
                f"{positives}::FLOAT AS positives_{name}",
                f"(({positives} + {2 * prior}) / ({known} + 2))::FLOAT AS rate_{name}",
            ]
    events = log[[*entities, *numbers, "label"]].assign(
        tick=log["time"].to_numpy("datetime64[us]").view(np.int64), place=np.arange(len(log))
    )
    with duckdb.connect(config={"threads": threads}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.register("events", events)
        query = f"SELECT {', '.join(columns)} FROM events WINDOW {', '.join(frames)} ORDER BY place"
        return connection.sql(query).df()


def probabilities(features, labels, train, test):
    """The better of 15 and 127 leaves, stopped and calibrated on the last 15% of training."""
    import lightgbm
    from sklearn.linear_model import LogisticRegression

    early, late = np.split(np.flatnonzero(train), [int(0.85 * train.sum())])
    boosters = [
        lightgbm.train(
            {"objective": "binary", "num_leaves": leaves, "learning_rate": 0.05, "verbosity": -1},
            lightgbm.Dataset(features.iloc[early], labels[early]),
            1500,
            [lightgbm.Dataset(features.iloc[late], labels[late])],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        for leaves in (15, 127)
    ]
    best = min(boosters, key=lambda booster: booster.best_score["valid_0"]["binary_logloss"])
    late_scores, scores = (
        best.predict(rows, raw_score=True)[:, None]
        for rows in (features.iloc[late], features[test])
    )
    return LogisticRegression(C=1e6).fit(late_scores, labels[late]).predict_proba(scores)[:, 1]
