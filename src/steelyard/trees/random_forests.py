"""Whole forests from a binned table, for callers that have arrays and want no estimator."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from steelyard.numerics.threads import thread_map
from steelyard.trees.binning import MISSING, BinnedTable
from steelyard.trees.forest import Forest
from steelyard.trees.growing import Growth, grow_tree
from steelyard.trees.walking import FEATURE

_GRID = 256


def extra_trees(
    table: BinnedTable,
    n_trees: int,
    *,
    max_features: int | None = None,
    min_samples_leaf: int = 1,
    seed: int = 0,
) -> Forest:
    """Trees with random thresholds on all rows. The scores are sums of class shares.

    `max_features` is by default the square root of the number of features.
    """
    growth = Growth(max_features or _root(table), min_samples_leaf, random_thresholds=True)
    return _with_few_thresholds(_grow_all(lambda _: table, growth, n_trees, seed), table)


def _with_few_thresholds(forest: Forest, table: BinnedTable) -> Forest:
    """Round each threshold to a grid within its bin, or the space between bins.

    No training row changes sides, and the bitvectors of all thresholds fit the processor's cache.
    """
    thresholds, features = forest.thresholds.copy(), forest.splits[:, FEATURE]
    order = np.argsort(features, kind="stable")
    groups = np.split(order, np.searchsorted(features[order], range(1, forest.n_features)))
    for feature in np.flatnonzero(table.level_counts == 0):
        lows, highs = table.ranges[:, feature, :MISSING]
        ends, own = np.unique([lows[lows <= highs], highs[lows <= highs]]), groups[feature]
        if len(ends) > 1:
            own = own[(thresholds[own] >= ends[0]) & (thresholds[own] < ends[-1])]
            after = np.searchsorted(ends, thresholds[own], side="right")
            low, high, steps = ends[after - 1], ends[after], max(1, _GRID // len(ends))
            along = (np.floor((thresholds[own] - low) / (high - low) * steps) + 0.5) / steps
            rounded = low + along * (high - low)
            thresholds[own] = np.where(rounded < high, rounded, low)
    return replace(forest, thresholds=thresholds)


def random_forest(table: BinnedTable, rows: np.ndarray, n_trees: int, seed: int = 0) -> Forest:
    """Breiman's forest on some of the rows. The scores are sums of class shares."""

    def draw(rng: np.random.Generator) -> BinnedTable:
        copies = np.bincount(rng.choice(rows, len(rows)), minlength=len(table.codes))
        return replace(table, weights=table.weights * copies)

    return _grow_all(draw, Growth(_root(table)), n_trees, seed)


def balanced_forest(table: BinnedTable, n_trees: int, rows_per_class: int, seed: int = 0) -> Forest:
    """Trees on equal draws from every class.

    Rows are drawn with replacement and keep their weights, scaled so that the classes weigh the
    same. The scores are sums of class shares under equal priors.
    """
    counted = table.weights > 0
    pools = [np.flatnonzero(counted & (table.codes == k)) for k in range(table.n_classes)]
    pools = [pool for pool in pools if len(pool)]

    def draw(rng: np.random.Generator) -> BinnedTable:
        drawn = np.concatenate([rng.choice(pool, rows_per_class) for pool in pools])
        rows, copies = np.unique(drawn, return_counts=True)
        codes, weights = table.codes[rows], table.weights[rows] * copies
        weights /= np.bincount(codes, weights)[codes]
        return replace(table, bins=table.bins.take(rows, axis=0), codes=codes, weights=weights)

    return _grow_all(draw, Growth(_root(table)), n_trees, seed)


def _root(table: BinnedTable) -> int:
    return math.isqrt(table.bins.shape[1])


def _grow_all(
    sample: Callable[[np.random.Generator], BinnedTable], growth: Growth, n_trees: int, seed: int
) -> Forest:
    def grow(number: int) -> Forest:
        rng = np.random.default_rng([seed, number])
        return grow_tree(sample(rng), growth, int(rng.integers(2**63)))[0]

    return Forest.join(thread_map(grow, range(n_trees)))
