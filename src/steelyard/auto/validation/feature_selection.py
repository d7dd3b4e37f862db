"""Which of many candidate features earn their place going forward."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.boosting import start_booster
from steelyard.estimator.folds import out_of_time_splits
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.threads import thread_map

_STARTS = (0.4, 0.6, 0.8)
_MOST_ROUNDS, _PATIENCE = 120, 12
_NATS_BY_CHANCE = 3.0
_MOST_KEPT = 40
_LEAST_SHARE = 0.0005


def earning(rows: Rows, first: int, topics: Sequence[Ints], seed: int) -> Ints:
    """Positions among the candidates, which are the features from `first` on.

    `rows` have two classes, times and arrivals. A topic's features stand in for each other, so a
    topic is judged as a whole before any of its features is.
    """
    assert rows.times is not None and rows.arrivals is not None
    starts = np.quantile(rows.times, _STARTS, method="lower")
    splits = out_of_time_splits(rows.times, starts, rows.arrivals)
    splits = [split for split in splits if len(np.unique(rows.codes[split[0]])) == 2]
    found = thread_map(lambda split: _gains(rows, *split, seed), splits)
    gains = sum(found, np.zeros(rows.matrix.shape[1]))[first:]
    for topic in topics:
        if gains[topic].sum() < _NATS_BY_CHANCE:
            gains[topic] = 0
    best = np.argsort(-gains, kind="stable")[:_MOST_KEPT]
    return np.sort(best[gains[best] > _LEAST_SHARE * np.maximum(gains, 0).sum()])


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
