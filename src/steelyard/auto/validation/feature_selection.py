"""Feature selection for a log: which of its history's many candidates help out of time."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from steelyard.auto.rows import Rows, bounded
from steelyard.auto.search.learners.boosting import start_booster
from steelyard.estimator.folds import out_of_time_splits
from steelyard.history.rolling import Values
from steelyard.history.spec import HistorySpec
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.threads import thread_map

_STARTS = (0.4, 0.6, 0.8)
_MOST_ROUNDS, _PATIENCE = 120, 12
_NATS_BY_CHANCE = 3.0
_MOST_KEPT = 40
_LEAST_SHARE = 0.0005
#: A model that reads the whole past needs all of it as history, so that must bring this share.
_LEAST_SHARE_OF_THE_WHOLE_PAST = 0.05
#: With fewer events than this in the longest window, only the whole past has a rate to speak of.
_FEW_EVENTS = 3
_PERIODS, _MOST_TOLD_BY_THE_PERIOD, _ROWS_RANKED = 6, 0.2, 4000


def select_features(
    spec: HistorySpec, whole_past: Flags, candidates: Values, rows: Rows, seed: int
) -> tuple[Flags, Flags]:
    """The candidates that helped on held-out rows, and the core that is kept in any case.

    `rows` have the table's own features, two classes, times and arrivals. `whole_past` marks the
    candidates whose window is the whole log.
    """
    assert rows.times is not None
    stationary, gains = _are_stationary(candidates, rows.times), np.zeros(len(spec.features))
    if stationary.any():
        matrix = bounded(np.c_[rows.matrix, candidates[:, stationary]])
        found = _held_out_gains(rows.with_features(matrix, rows.level_counts), seed)
        gains[stationary] = found[len(rows.level_counts) :]
    # A topic's features stand in for each other, so it is judged as a whole before any of them is.
    for topic in spec.topics:
        if gains[topic].sum() < _NATS_BY_CHANCE:
            gains[topic] = 0
    total, core = np.maximum(gains, 0).sum(), np.zeros(len(gains), bool)

    kinds = np.array([feature.kind for feature in spec.features])
    windows = np.array([feature.window for feature in spec.features])
    for entity in spec.log.entities:
        own = np.array([feature.entity == entity for feature in spec.features])
        windowed, whole = own & ~whole_past, own & whole_past
        # Trees find little on a short log, where a linear member still gains from these three.
        longest = windowed & (windows == windows[windowed & (kinds == "since")].max())
        core |= longest & ((kinds == "rate") | (np.isin(kinds, ["count", "since"]) & stationary))
        usual_count = np.nanmedian(np.append(candidates[:, longest & (kinds == "count")], 0))
        pays = gains[whole].sum() > max(_NATS_BY_CHANCE, _LEAST_SHARE_OF_THE_WHOLE_PAST * total)
        if pays or usual_count < _FEW_EVENTS:
            core |= whole & (kinds == "rate")
        else:
            gains[whole] = 0

    helped = np.zeros(len(gains), bool)
    helped[np.argsort(-gains, kind="stable")[:_MOST_KEPT]] = True
    return helped & (gains > _LEAST_SHARE * total), core


def _are_stationary(candidates: Values, times: Ints) -> Flags:
    """Not those whose ranks mostly tell the period, which a model would learn by heart."""
    some = np.argsort(times, kind="stable")[:: max(1, len(times) // _ROWS_RANKED)]
    ranks = pd.DataFrame(candidates[some]).rank()
    ranks -= ranks.mean()
    by_period = ranks.groupby(np.arange(len(some)) * _PERIODS // len(some))
    between = (by_period.sum() ** 2 / by_period.count()).sum()
    return np.asarray(between <= _MOST_TOLD_BY_THE_PERIOD * (ranks**2).sum())


def _held_out_gains(rows: Rows, seed: int) -> Floats:
    assert rows.times is not None
    starts = np.quantile(rows.times, _STARTS, method="lower")
    splits = out_of_time_splits(rows.times, starts, rows.arrivals)
    splits = [split for split in splits if len(np.unique(rows.codes[split[0]])) == 2]
    found = thread_map(lambda split: _gains(rows, *split, seed), splits)
    return sum(found, np.zeros(rows.matrix.shape[1]))


def _gains(rows: Rows, train: Ints, held: Ints, seed: int) -> Floats:
    """The log likelihood of the held rows that boosting gains by splitting on each feature."""
    width = rows.matrix.shape[1]
    booster = start_booster(
        rows.take(train),
        seed,
        num_leaves=int(np.clip(np.bincount(rows.codes[train]).min() // 40, 4, 16)),
        learning_rate=0.12,
        lambda_l2=10,
        max_bin=63,
        feature_fraction=min(0.35, 60 / width),
    )
    matrix, codes, share = rows.matrix[held], rows.codes[held], rows.codes[train].mean()
    prior = np.log(share / (1 - share))
    scores, gains = np.full(len(held), prior), [np.zeros(width)]
    for number in range(_MOST_ROUNDS):
        if booster.update():
            break
        [tree] = booster.dump_model(1, number)["tree_info"]
        leaves = booster.predict(matrix, number, 1, pred_leaf=True, num_threads=1).ravel()
        chances, size = expit(scores), tree["num_leaves"]
        slopes = np.bincount(leaves, codes - chances, size)
        curves = np.bincount(leaves, chances * (1 - chances), size)
        gains.append(gains[-1].copy())
        bias = 0 if number else prior  # The first tree holds the prior too.
        _credit(tree["tree_structure"], np.c_[slopes, curves], bias, gains[-1])
        values = np.array([booster.get_leaf_output(number, leaf) for leaf in range(size)])
        scores += values[leaves] - bias
        if len(gains) - np.sum(gains, axis=1).argmax() > _PATIENCE:
            break
    return max(gains, key=np.sum)


def _credit(node: Any, by_leaf: Floats, bias: float, gains: Floats) -> tuple[Floats, float]:
    """A node's slope and curvature of the likelihood, and what its value alone would gain."""
    if "split_feature" not in node:
        sums = by_leaf[node.get("leaf_index", 0)]
        return sums, _gain(node["leaf_value"] - bias, *sums)
    left, right = (_credit(node[x], by_leaf, bias, gains) for x in ("left_child", "right_child"))
    sums = left[0] + right[0]
    gain = _gain(node["internal_value"] - bias, *sums)
    gains[node["split_feature"]] += left[1] + right[1] - gain
    return sums, gain


def _gain(step: float, slope: float, curve: float) -> float:
    return step * slope - step**2 * curve / 2
