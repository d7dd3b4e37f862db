"""Feature selection for a log: which of its history's many candidates help out of time.

Features are selected period by period, and a split sees only those that were selected before the
rows that it holds out. So no feature is judged on the labels for which it was selected.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from steelyard.auto.rows import Rows, bounded
from steelyard.auto.search.learners.boosting import start_booster
from steelyard.history.rolling import Values
from steelyard.history.spec import HistorySpec
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.threads import thread_map

_MOST_ROUNDS, _ROUNDS_AT_ONCE, _ROWS_FOR_BINS = 120, 12, 3000
_NATS_BY_CHANCE = 3.0
_MOST_SELECTED = 30
_LEAST_SHARE = 0.002
#: A model that reads the whole past needs all of it as history, so that must bring this share.
_LEAST_SHARE_OF_THE_WHOLE_PAST = 0.05
#: With fewer events than this in the longest window, only the whole past has a rate to speak of.
_FEW_EVENTS = 3
_PERIODS, _MOST_TOLD_BY_THE_PERIOD, _ROWS_RANKED = 6, 0.2, 3000
_MOST_CORRELATED = 0.98


def select_features(
    spec: HistorySpec, whole_past: Flags, candidates: Values, rows: Rows, seed: int
) -> Floats:
    """The time after which each candidate is selected: -inf for the core, and inf for never.

    `rows` have the table's own features, two classes, times and out-of-time splits. `whole_past`
    marks the candidates whose window is the whole log.
    """
    times = np.asarray(rows.times)
    some = np.argsort(times, kind="stable")[:: max(1, len(rows) // _ROWS_RANKED)]
    own, ranks = _ranks(rows.matrix[some]), _ranks(candidates[some])
    stationary = _are_stationary(ranks)
    core = _core(spec, whole_past, candidates, stationary)
    tried = np.flatnonzero(stationary)[np.argsort(~core[stationary], kind="stable")]
    # Features of rare labels are all alike in the many rows that have none, and differ in the rest.
    of_labels = np.array([x.measures[0].aggregate.counts_labels for x in spec.features])
    tried = tried[_are_distinct(np.c_[own, ranks[:, tried]])[own.shape[1] :] | of_labels[tried]]
    rows = rows.with_features(bounded(np.c_[rows.matrix, candidates[:, tried]]), rows.level_counts)

    splits = [split for split in rows.splits if len(tried) and np.ptp(rows.codes[split[0]])]
    found = thread_map(lambda split: _gains(rows, *split, seed), splits)
    selected, gains = np.where(core, -np.inf, np.inf), np.zeros(len(core))
    for (_, held), more in zip(splits, found, strict=True):
        gains[tried] += more[own.shape[1] :]
        best = _best(spec, whole_past, core, gains.copy())
        selected[best] = np.minimum(selected[best], times[held].max())
    return selected


def _ranks(matrix: Floats | Values) -> Floats:
    """Each column's, centred and of length 1. A missing value lies in the middle."""
    ranks = pd.DataFrame(matrix).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    return np.asarray(centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9))


def _are_stationary(ranks: Floats) -> Flags:
    """Not those whose ranks, in order of time, mostly tell the period: a model would learn that."""
    periods = np.array_split(ranks, min(_PERIODS, len(ranks)))
    between = sum(x.sum(axis=0) ** 2 / np.maximum((x != 0).sum(axis=0), 1) for x in periods)
    return np.asarray(between <= _MOST_TOLD_BY_THE_PERIOD)


def _are_distinct(ranks: Floats) -> Flags:
    """Not near-copies of an earlier column, which would share its credit and fill the places."""
    alike, kept = np.abs(ranks.T @ ranks) > _MOST_CORRELATED, np.zeros(ranks.shape[1], bool)
    for at in range(len(kept)):
        kept[at] = not alike[at, kept].any()
    return kept


def _core(spec: HistorySpec, whole_past: Flags, candidates: Values, stationary: Flags) -> Flags:
    """Each entity's rate, count and recency. A linear member gains from them on a short log too."""
    kinds = np.array([feature.kind for feature in spec.features])
    windows = np.array([feature.window for feature in spec.features])
    core = np.zeros(len(kinds), bool)
    for entity in spec.log.entities:
        own = np.array([feature.subject == entity for feature in spec.features])
        windowed = own & ~whole_past
        longest = windowed & (windows == windows[windowed & (kinds == "since")].max())
        core |= longest & ((kinds == "rate") | (np.isin(kinds, ["count", "since"]) & stationary))
        if np.nanmedian(np.append(candidates[:, longest & (kinds == "count")], 0)) < _FEW_EVENTS:
            core |= own & whole_past & (kinds == "rate")
    return core


def _best(spec: HistorySpec, whole_past: Flags, core: Flags, gains: Floats) -> Flags:
    # A topic's features stand in for each other, so it is judged as a whole before any of them is.
    for topic in spec.topics:
        if gains[topic].sum() < _NATS_BY_CHANCE:
            gains[topic] = 0
    total, best = np.maximum(gains, 0).sum(), np.zeros(len(gains), bool)
    is_rate = np.array([feature.kind == "rate" for feature in spec.features])
    for entity in spec.log.entities:
        whole = whole_past & [feature.entity == entity for feature in spec.features]
        if gains[whole].sum() > max(_NATS_BY_CHANCE, _LEAST_SHARE_OF_THE_WHOLE_PAST * total):
            best |= whole & is_rate
        elif not core[whole].any():
            gains[whole] = 0
    top = np.argsort(-gains, kind="stable")[:_MOST_SELECTED]
    best[top] |= gains[top] > _LEAST_SHARE * total
    return best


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
        bin_construct_sample_cnt=_ROWS_FOR_BINS,
        feature_fraction=min(0.35, 60 / width),
    )
    matrix, codes, share = rows.matrix[held], rows.codes[held], rows.codes[train].mean()
    prior = np.log(share / (1 - share))
    scores, gains = np.full(len(held), prior), [np.zeros(width)]
    for start in range(0, _MOST_ROUNDS, _ROUNDS_AT_ONCE):
        if any(booster.update() for _ in range(_ROUNDS_AT_ONCE)) and booster.num_trees() <= start:
            break
        reached = booster.predict(matrix, start, pred_leaf=True, num_threads=1)
        trees = booster.dump_model(start_iteration=start)["tree_info"]
        for tree, leaves in zip(trees, reached.reshape(len(held), -1).T, strict=True):
            number, proba, size = len(gains) - 1, expit(scores), tree["num_leaves"]
            slopes = np.bincount(leaves, codes - proba, size)
            curves = np.bincount(leaves, proba * (1 - proba), size)
            gains.append(gains[-1].copy())
            bias = 0 if number else prior  # The first tree holds the prior too.
            _credit(tree["tree_structure"], np.c_[slopes, curves], bias, gains[-1])
            values = np.array([booster.get_leaf_output(number, leaf) for leaf in range(size)])
            scores += values[leaves] - bias
        if np.sum(gains, axis=1).argmax() <= start:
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
