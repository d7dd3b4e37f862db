"""The one tree grower: a binned table with weights in, a one-tree `Forest` out."""

import math
from dataclasses import dataclass

import numpy as np

from steelyard.numerics.bits import index, inner, integer, prefetch
from steelyard.numerics.compiled import compiled
from steelyard.trees.binning import GAP, N_BINS, BinnedTable
from steelyard.trees.forest import Forest
from steelyard.trees.histograms import (
    BATCH,
    MANY_ROWS,
    STRIDE,
    WORDS,
    pool_size,
    write_all_histograms,
)
from steelyard.trees.screening import MOST_ROWS, MOST_UNEQUAL, make_workspace
from steelyard.trees.sparse_histograms import SparseBins, close_node, open_node, sparse_bins
from steelyard.trees.splitting import ENTROPY, EVEN, GINI, find_split
from steelyard.trees.walking import FEATURE, FIRST_SET, GAPS_LEFT, GAPS_RIGHT, LEFT, RULE

# A node's stretch of the rows, its depth, the field that links to it, its best split, and its
# place in the pool of histograms, or -1.
_START, _STOP, _DEPTH, _LINK, _MIDDLE, _FEATURE, _RULE, _PLACE = range(8)
_ROWS_AHEAD = 24


@dataclass(frozen=True)
class Growth:
    """How a tree is grown. None sets no limit."""

    max_features: int | None = None
    #: A count, or as a float a share of the rows; so is `min_samples_split`.
    min_samples_leaf: float = 1
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    random_thresholds: bool = False
    #: Score each split as if its sides weighed the same, where Gini favours a small, pure side.
    #: Between two classes of equal weight, that picks the split of least error.
    even_sides: bool = False
    entropy: bool = False
    min_samples_split: float = 2
    #: Shares of the whole weight: the least that a leaf holds, and the least that a split gains.
    min_weight: float = 0.0
    min_gain: float = 0.0


def grow_tree(table: BinnedTable, growth: Growth, seed: int) -> tuple[Forest, np.ndarray]:
    """A tree whose leaves hold class shares, and the impurity that each feature removed."""
    rows = np.flatnonzero(table.weights > 0).astype(np.uint32)
    n_features = table.bins.shape[1]
    max_depth = min(growth.max_depth or len(rows), len(rows))
    min_leaf, min_split = (
        math.ceil(least * len(rows)) if isinstance(least, float) else int(least)
        for least in (growth.min_samples_leaf, growth.min_samples_split)
    )
    most_leaves = min(max(len(rows) // min_leaf, 1), 2 ** min(max_depth, 31))
    # A power of two changes no comparison, and keeps the squares of any weights in range.
    scale = 2.0 ** -math.frexp(table.weights.max())[1]
    weights, cells = table.weights * scale, n_features * STRIDE * table.n_classes
    max_features = min(growth.max_features or n_features, n_features)
    subtracts = max_features == n_features and min_leaf == 1 and max_depth > 1
    screens = weights.max() <= MOST_UNEQUAL * weights.take(rows).min()
    subtracts &= not screens or table.n_classes > 2 or len(rows) > MOST_ROWS
    bins, stored = table.bins, None
    if table.zero_bins is not None:
        stored = sparse_bins(bins, table.zero_bins, table.n_classes)
        bins, screens, subtracts = np.empty((len(weights), 1), np.uint8), False, False
    pool = np.empty((pool_size(weights, rows, cells) if subtracts else 0, cells))
    total = float(weights.sum())
    root, fields, thresholds, left_bins, values, gains = _grow(
        bins,
        stored,
        table.codes,
        weights,
        table.level_counts,
        table.first_bins,
        table.edges.reshape(-1),
        table.ranges.reshape(2, -1),
        rows,
        pool,
        make_workspace() if screens else np.empty(0, np.float32),
        table.n_classes,
        max_features,
        min_leaf,
        max(min_split, 2 * min_leaf),
        growth.min_weight * total,
        growth.min_gain * total,
        max_depth,
        min(growth.max_leaf_nodes or most_leaves, most_leaves),
        growth.max_leaf_nodes is not None,
        growth.random_thresholds,
        EVEN if growth.even_sides else ENTROPY if growth.entropy else GINI,
        np.array([seed], np.uint64),
    )
    splits = fields.reshape(-1, 4).copy()
    sets = _category_sets(table, splits, left_bins)
    tree = Forest(
        n_features=n_features,
        n_outputs=table.n_classes,
        roots=np.array([root], np.int32),
        columns=np.zeros(1, np.int32),
        sizes=np.array([[len(splits), len(values), len(sets)]], np.int32),
        splits=splits,
        thresholds=thresholds.copy(),
        category_sets=sets,
        values=values.copy(),
    )
    return tree, gains / scale


def _category_sets(table: BinnedTable, splits: np.ndarray, left_bins: np.ndarray) -> np.ndarray:
    """Turn sets of bins into sets of category codes."""
    sets = np.zeros((len(left_bins), -(-table.level_counts.max() // 8)), np.uint8)
    if len(sets):
        owners, bins = np.nonzero(np.unpackbits(left_bins, axis=1, bitorder="little"))
        features = splits[splits[:, RULE] >= FIRST_SET, FEATURE]
        levels = table.edges[features[owners], bins].astype(np.intp)
        np.bitwise_or.at(sets, (owners, levels >> 3), (1 << (levels & 7)).astype(np.uint8))
    return sets


@inner
def _partition(
    bins: np.ndarray, feature: int, goes_left: np.ndarray, rows: np.ndarray, spare: np.ndarray
) -> int:
    """Put the left rows first, keeping their order so that memory is read forwards."""
    n_left = 0
    for position in range(len(rows)):
        if position + _ROWS_AHEAD < len(rows):
            prefetch(bins, integer(rows[index(position + _ROWS_AHEAD)]) * bins.shape[1] + feature)
        row = rows[position]
        rows[index(n_left)] = spare[index(position - n_left)] = row
        n_left += integer(goes_left[bins[row, index(feature)]])
    for position in range(len(rows) - n_left):
        rows[index(n_left + position)] = spare[position]
    return n_left


@inner
def _add_up(codes: np.ndarray, weights: np.ndarray, rows: np.ndarray, totals: np.ndarray) -> float:
    if len(totals) == 2:  # In registers, no sum waits for the one before to be stored.
        first = second = 0.0
        for row in rows:
            first, second = (
                first + weights[row] * (1 - codes[row]),
                second + weights[row] * codes[row],
            )
        totals[0], totals[1] = first, second
        return first + second
    for k in range(len(totals)):
        totals[k] = 0.0
    for row in rows:
        totals[index(codes[row])] += weights[row]
    total = 0.0
    for weight in totals:
        total += weight
    return total


@inner
def _add_up_bins(kept: np.ndarray, totals: np.ndarray) -> float:
    total = 0.0
    for k in range(len(totals)):
        totals[k] = 0.0
        for at in range(N_BINS):
            totals[k] += kept[at * len(totals) + k]
        total += totals[k]
    return total


@inner
def _hand_down(
    bins: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    n_classes: int,
    nodes: np.ndarray,
    parent: int,
    left: int,
    pool: np.ndarray,
    holders: np.ndarray,
) -> None:
    """Divide a node's histograms between its children, if the pool has a free place."""
    place, free = nodes[parent, _PLACE], 0
    while free < len(pool) and nodes[holders[free], _PLACE] == free:
        free += 1
    nodes[parent, _PLACE] = -1
    if free == len(pool):
        return
    left_is_larger = 2 * nodes[parent, _MIDDLE] > nodes[parent, _START] + nodes[parent, _STOP]
    smaller, larger = left + left_is_larger, left + 1 - left_is_larger
    own = rows[nodes[smaller, _START] : nodes[smaller, _STOP]]
    write_all_histograms(bins, codes, weights, own, n_classes, pool[free])
    for cell in range(pool.shape[1]):
        pool[place, cell] -= pool[free, cell]
    nodes[smaller, _PLACE], nodes[larger, _PLACE] = free, place
    holders[free], holders[place] = smaller, larger


@compiled
def _grow(
    bins: np.ndarray,
    stored: SparseBins | None,
    codes: np.ndarray,
    weights: np.ndarray,
    level_counts: np.ndarray,
    first_bins: np.ndarray,
    edges: np.ndarray,
    ranges: np.ndarray,
    rows: np.ndarray,
    pool: np.ndarray,
    workspace: np.ndarray,
    n_classes: int,
    max_features: int,
    min_leaf: int,
    min_split: int,
    lightest: float,
    min_gain: float,
    max_depth: int,
    max_leaves: int,
    best_first: bool,
    at_random: bool,
    measure: int,
    state: np.ndarray,
) -> tuple[int, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Examine each new node, then split a waiting one: the newest, or the one that gains most.

    A sparse table is `stored`, and `bins` then has one column, for the feature that is split.
    """
    n_features = len(level_counts)
    # These are sized for the largest possible tree, but only written pages take up memory.
    nodes = np.empty((2 * max_leaves, 8), np.int64)
    node_gains, node_thresholds = np.empty(2 * max_leaves), np.empty(2 * max_leaves)
    node_bins = np.empty((2 * max_leaves, N_BINS // 8), np.uint8)
    waiting = np.empty(max_leaves, np.int64)
    splits = np.empty(4 * max_leaves, np.int32)
    thresholds = np.empty(max_leaves)
    left_bins = np.empty((max_leaves, N_BINS // 8), np.uint8)
    gains = np.zeros(n_features)

    features, spare = np.empty(n_features, np.uint32), np.empty(len(rows), np.uint32)
    for feature in range(n_features):
        features[feature] = feature
    histograms = np.zeros(min(BATCH, max_features) * STRIDE * (n_classes + 1))
    marks, slots = np.zeros(BATCH * WORDS, np.int64), np.empty(n_classes, np.int64)
    totals, shares, scratch = np.empty(n_classes), np.empty(n_classes), np.empty(N_BINS + n_classes)
    order, best_order = np.empty(N_BINS, np.int64), np.empty(N_BINS, np.int64)
    goes_left = np.zeros(N_BINS, np.uint8)

    root_link = len(splits) - 1
    nodes[0, _START], nodes[0, _STOP], nodes[0, _DEPTH], nodes[0, _LINK] = (
        0,
        len(rows),
        0,
        root_link,
    )
    nodes[0, _PLACE] = -1
    holders, nothing = np.zeros(len(pool), np.int64), np.empty(0)
    if len(pool):
        nodes[0, _PLACE] = 0
        write_all_histograms(bins, codes, weights, rows, n_classes, pool[0])
    n_nodes, n_examined, n_waiting, n_splits, n_sets = 1, 0, 0, 0, 0
    while n_splits + 1 < max_leaves:
        for node in range(n_examined, n_nodes):
            own = rows[nodes[node, _START] : nodes[node, _STOP]]
            # A node holds on to its place only if it will be split, and is large.
            place, nodes[node, _PLACE] = nodes[node, _PLACE], -1
            if nodes[node, _DEPTH] >= max_depth or len(own) < min_split:
                continue
            kept = pool[place] if place >= 0 else nothing
            total = (
                _add_up_bins(kept, totals) if place >= 0 else _add_up(codes, weights, own, totals)
            )
            if len(totals) == 2 and not (totals[0] and totals[1]):
                continue
            if stored is not None:
                open_node(stored, own, max_features)
            gain, feature, threshold, n_left, n_bins, left_weight = find_split(
                bins, stored, codes, weights, level_counts, first_bins, edges, ranges, own, kept,
                totals, total, max_features, min_leaf, at_random, measure, lightest, state,
                features, histograms, marks, slots, shares, scratch, order, best_order, workspace,
            )  # fmt: skip
            column = feature
            if stored is not None:
                close_node(stored, own, feature, bins)
                column = integer(0)
            if gain < min_gain:
                continue
            if len(own) >= MANY_ROWS:
                nodes[node, _PLACE] = place
            # Gaps that this node has not seen will follow the heavier side.
            gaps_left = 2 * left_weight > total
            for i in range(n_bins):
                if best_order[i] == GAP:
                    gaps_left = i < n_left
            # A set lists the side without the gaps, so that unseen categories go with them.
            is_category = level_counts[feature] > 0
            below = best_order[n_left - 1]
            for at in range(N_BINS):
                goes_left[at] = np.uint8(at) <= np.uint8(below)
            goes_left[GAP] = gaps_left
            for i in range(n_bins if is_category else 0):
                goes_left[best_order[i]] = (i < n_left) != gaps_left
            rule = GAPS_LEFT if gaps_left else GAPS_RIGHT
            if is_category:
                rule, threshold = FIRST_SET, 0.0
                for byte in range(N_BINS // 8):
                    node_bins[node, byte] = 0
                for at in best_order[:n_bins]:
                    node_bins[node, at >> 3] |= goes_left[at] << (at & 7)
            middle = nodes[node, _START] + _partition(bins, column, goes_left, own, spare)
            nodes[node, _MIDDLE], nodes[node, _FEATURE], nodes[node, _RULE] = middle, feature, rule
            node_gains[node], node_thresholds[node] = gain, threshold
            waiting[n_waiting] = node
            n_waiting += 1
        n_examined = n_nodes
        if not n_waiting:
            break

        n_waiting -= 1
        node = waiting[n_waiting]
        for i in range(n_waiting if best_first else 0):
            if node_gains[waiting[i]] > node_gains[node]:
                node, waiting[i] = waiting[i], node
        rule = nodes[node, _RULE]
        if rule == FIRST_SET:
            for byte in range(N_BINS // 8):
                left_bins[n_sets, byte] = node_bins[node, byte]
            rule += n_sets
            n_sets += 1
        splits[4 * n_splits + FEATURE], splits[4 * n_splits + RULE] = nodes[node, _FEATURE], rule
        splits[nodes[node, _LINK]], thresholds[n_splits] = n_splits, node_thresholds[node]
        gains[nodes[node, _FEATURE]] += node_gains[node]
        nodes[node, _LINK] = -1
        for side in range(2):
            nodes[n_nodes, _START] = nodes[node, _MIDDLE if side else _START]
            nodes[n_nodes, _STOP] = nodes[node, _STOP if side else _MIDDLE]
            nodes[n_nodes, _DEPTH] = nodes[node, _DEPTH] + 1
            nodes[n_nodes, _LINK] = 4 * n_splits + LEFT + side
            nodes[n_nodes, _PLACE] = -1
            n_nodes += 1
        if nodes[node, _PLACE] >= 0:
            _hand_down(
                bins, codes, weights, rows, n_classes, nodes, node, n_nodes - 2, pool, holders
            )
        n_splits += 1

    values = _link_leaves(codes, weights, rows, nodes[:n_nodes], totals, splits)
    fields = splits[: 4 * n_splits]
    return splits[root_link], fields, thresholds[:n_splits], left_bins[:n_sets], values, gains


@compiled
def _link_leaves(
    codes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    totals: np.ndarray,
    splits: np.ndarray,
) -> np.ndarray:
    """The class shares in the nodes left unsplit. The pure leaves of a class share one row."""
    values = np.empty((len(nodes) // 2 + 1, len(totals)))
    pure_links = np.zeros(len(totals), np.int64)
    n_values = 0
    for node in range(len(nodes)):
        if nodes[node, _LINK] < 0:
            continue
        total = _add_up(codes, weights, rows[nodes[node, _START] : nodes[node, _STOP]], totals)
        link = ~n_values
        for k in range(len(totals)):
            values[n_values, k] = totals[k] / total
            if totals[k] == total:
                link = pure_links[k] = pure_links[k] or link
        n_values += link == ~n_values
        splits[nodes[node, _LINK]] = link
    return values[:n_values]
