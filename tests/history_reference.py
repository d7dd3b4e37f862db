"""History features by their definitions in the guide, a row at a time; and awkward logs."""

import statistics
from math import nan

import numpy as np
import pandas as pd

START = pd.Timestamp("2025-03-01")


def awkward_log(seed, rows=70):
    """Unsorted, with ties, gaps in every column, and labels that are unknown or late."""
    rng = np.random.default_rng(seed)

    def with_gaps(values, share=0.12):
        return pd.Series(values).mask(rng.random(rows) < share)

    time = pd.Series(START + pd.to_timedelta(rng.integers(0, 40, rows), unit="h"))
    return pd.DataFrame(
        {
            "time": time,
            "card": with_gaps(rng.integers(0, 4, rows)),
            "shop": with_gaps(rng.choice(["north", "south", "east"], rows)),
            "channel": with_gaps(rng.choice(["chip", "web"], rows)),
            "amount": with_gaps(rng.lognormal(3, 1, rows).round(2)),
            "reported": with_gaps(time + pd.to_timedelta(rng.integers(0, 9, rows), unit="h")),
            "fraud": with_gaps((rng.permutation(rows) < 0.3 * rows).astype(int)),
        }
    )


def reference(log, recipe, delay=None):
    """(rows, features). `delay` is in seconds; without it, labels arrive at `reported`."""
    rows = log.astype(object).where(log.notna(), None).to_dict("records")
    for row in rows:
        row["time"] = (row["time"] - START).total_seconds()
        reported = row["reported"] and (row["reported"] - START).total_seconds()
        row["known"] = reported if delay is None else row["time"] + delay
    least_spread = 2048 * recipe.log.scales[0, 1]
    return np.array(
        [
            [_value(x, row, rows, recipe.prior, least_spread) for x in recipe.features]
            for row in rows
        ]
    )


def _value(feature, row, rows, prior, least_spread):
    if feature.entity and row[feature.entity] is None:
        return nan
    now, window, baseline = row["time"], feature.window / 1e6, feature.baseline / 1e6
    past = [x for x in rows if x["time"] < now]
    past = [x for x in past if not feature.entity or x[feature.entity] == row[feature.entity]]
    recent, longer = ([x for x in past if now - x["time"] <= w] for w in (window, baseline))
    kind, column = feature.kind, feature.column
    if kind == "count":
        return len(recent)
    if kind == "since":
        return min((now - x["time"] for x in recent), default=window)
    if kind == "pace":
        return (len(recent) + 1) / (len(longer) * window / baseline + 1)
    if not column:
        return _of_labels(kind, past, now, window, prior)
    if column == "amount":
        return _of_numbers(kind, row["amount"], recent, longer, least_spread)
    if row[column] is None:
        return nan
    if kind == "joint":
        return _of_labels("rate", [x for x in past if x[column] == row[column]], now, window, prior)
    alike = [x for x in recent if x[column] == row[column]]
    return {
        "seen": len(alike),
        "new": not alike,
        "share": len(alike) / len(recent) if recent else nan,
        "acquainted": max((now - x["time"] for x in alike), default=0),
    }[kind]


def _of_labels(kind, past, now, window, prior):
    labelled = [x for x in past if x["fraud"] is not None and x["known"] is not None]
    # A label that comes at once is first of use to the next instant, so it lasts as an event does.
    known = [x for x in labelled if 0 <= now - x["known"] < window + (x["known"] == x["time"])]
    ages = [now - x["known"] for x in known if x["fraud"] == 1]
    return {
        "positives": len(ages),
        "rate": (len(ages) + 2 * prior) / (len(known) + 2),
        "latest": min(ages, default=window),
        "earliest": max(ages, default=window),
        "cleared": min(ages) - min(now - x["known"] for x in known) if ages else window,
    }[kind]


def _of_numbers(kind, own, recent, longer, least_spread):
    def summary(rows):
        values = [x["amount"] for x in rows if x["amount"] is not None]
        mean = statistics.fmean(values) if values else nan
        return mean, statistics.stdev(values) if len(values) > 1 else nan

    own = nan if own is None else own
    (mean, spread), (usual, usual_spread) = summary(recent), summary(longer)
    latest = max((x["time"] for x in recent if x["amount"] is not None), default=None)
    return {
        "mean": mean,
        "spread": spread,
        "ratio": own / mean,
        "score": (own - mean) / (spread + least_spread),
        "change": own - summary([x for x in recent if x["time"] == latest])[0],
        "trend": (mean - usual) / (usual_spread + least_spread),
    }[kind]
