"""The one tree grower: a binned table with weights in, a one-tree `Forest` out."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steelyard.numerics.bits import aligned_zeros, index, integer, prefetch
from steelyard.numerics.compiled import compiled, inner
from steelyard.trees.binning import MISSING, N_BINS, BinnedTable
from steelyard.trees.forest import Forest, bit_sets
from steelyard.trees.histograms import (
    BATCH,
    MANY_ROWS,
    STRIDE,
    WORDS,
    BinnedRows,
    Histograms,
    pool_size,
    write_pooled,
)
from steelyard.trees.screening import MOST_ROWS, MOST_UNEQUAL, WORKSPACE
from steelyard.trees.sparse_histograms import SparseBins, close_node, open_node, sparse_bins
from steelyard.trees.splitting import ENTROPY, EVEN, GINI, SplitSearch, find_split
from steelyard.trees.walking import FEATURE, FIRST_SET, LEFT, MISSING_LEFT, MISSING_RIGHT, RULE

# A node's stretch of the rows and where its best split divides them; the field of the splits that
# links to it, or -1 once it is split itself; and its place in the pool of histograms, or -1.
_COUNTS = "start", "stop", "middle", "link", "place", "depth", "feature", "rule"
_NODE = np.dtype([*((x, "i8") for x in _COUNTS), ("gain", "f8"), ("threshold", "f8")], align=True)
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


class GrowingTree(NamedTuple):
    """Its arrays are sized for the largest possible tree, but only written pages take up memory."""

    min_split: int
    min_gain: float
    max_depth: int
    best_first: bool
    nodes: np.ndarray
    #: For each node, a bit for each bin of categories that goes left.
    left_bins: np.ndarray
    #: The nodes whose split is known, and not yet made.
    waiting: np.ndarray
    #: The rows, in the order of the nodes, and as many spare places.
    rows: np.ndarray
    spare: np.ndarray
    goes_left: np.ndarray
    #: Histograms of every feature, and the node that last held each.
    pool: np.ndarray
    holders: np.ndarray
    #: As in `Forest`, but flat. The last field is the link to the root.
    splits: np.ndarray
    thresholds: np.ndarray
    values: np.ndarray
    #: By feature.
    gains: np.ndarray


def grow_tree(table: BinnedTable, growth: Growth, seed: int) -> tuple[Forest, np.ndarray]:
    """A tree whose leaves hold class shares, and the impurity that each feature removed."""
    rows = np.flatnonzero(table.weights > 0).astype(np.uint32)
    n_features, n_classes = table.bins.shape[1], table.n_classes
    max_depth = min(growth.max_depth or len(rows), len(rows))
    min_leaf, min_split = (
        math.ceil(least * len(rows)) if isinstance(least, float) else int(least)
        for least in (growth.min_samples_leaf, growth.min_samples_split)
    )
    most_leaves = min(max(len(rows) // min_leaf, 1), 2 ** min(max_depth, 31))
    n_leaves = min(growth.max_leaf_nodes or most_leaves, most_leaves)
    # A power of two changes no comparison, and keeps the squares of any weights in range.
    heaviest, exponent = math.frexp(table.weights.max())
    weights, cells = table.weights * 2.0**-exponent, n_features * STRIDE * n_classes
    max_features = min(growth.max_features or n_features, n_features)
    subtracts = max_features == n_features and min_leaf == 1 and max_depth > 1
    screens = heaviest <= MOST_UNEQUAL * weights.take(rows).min()
    subtracts &= not screens or n_classes > 2 or len(rows) > MOST_ROWS
    bins, stored = table.bins, None
    if table.zero_bins is not None:
        stored = sparse_bins(bins, table.zero_bins, n_classes)
        bins, screens, subtracts = np.empty((len(weights), 1), np.uint8), False, False
    n_places = pool_size(weights, rows, cells) if subtracts else 0
    total = float(weights.sum())
    histograms = Histograms(
        cells=np.zeros(min(BATCH, max_features) * STRIDE * (n_classes + 1)),
        marks=np.zeros(BATCH * WORDS, np.int64),
        slots=np.empty(n_classes, np.int64),
        totals=np.empty(n_classes),
    )
    search = SplitSearch(
        max_features=max_features,
        min_leaf=min_leaf,
        min_weight=growth.min_weight * total,
        at_random=growth.random_thresholds,
        criterion=EVEN if growth.even_sides else ENTROPY if growth.entropy else GINI,
        level_counts=table.level_counts,
        first_bins=table.first_bins,
        edges=table.edges.reshape(-1),
        ranges=table.ranges.reshape(2, -1),
        random_state=np.array([seed], np.uint64),
        features=np.arange(n_features, dtype=np.uint32),
        shares=np.empty(n_classes),
        scratch=np.empty(N_BINS + n_classes),
        order=np.empty(N_BINS, np.int64),
        best_order=np.empty(N_BINS, np.int64),
        screening=aligned_zeros(WORKSPACE if screens else 0, np.float32),
    )
    n_bytes = -(-table.level_counts.max() // 8)
    tree = GrowingTree(
        min_split=max(min_split, 2 * min_leaf),
        min_gain=growth.min_gain * total,
        max_depth=max_depth,
        best_first=growth.max_leaf_nodes is not None,
        nodes=np.empty(2 * n_leaves, _NODE),
        left_bins=np.zeros((2 * n_leaves if n_bytes else 0, N_BINS // 8), np.uint8),
        waiting=np.empty(n_leaves, np.int64),
        rows=rows,
        spare=np.empty_like(rows),
        goes_left=np.empty(N_BINS, np.uint8),
        pool=np.empty((n_places, cells)),
        holders=np.zeros(n_places, np.int64),
        splits=np.empty(4 * n_leaves, np.int32),
        thresholds=np.empty(n_leaves),
        values=np.empty((n_leaves, n_classes)),
        gains=np.zeros(n_features),
    )
    n_splits, n_values = _grow(
        BinnedRows(bins, table.codes, weights), stored, histograms, search, tree
    )
    splits = tree.splits[: 4 * n_splits].reshape(-1, 4).copy()
    sets = _category_sets(table, splits, tree.left_bins, n_bytes)
    forest = Forest(
        n_features=n_features,
        n_outputs=n_classes,
        roots=tree.splits[-1:].copy(),
        columns=np.zeros(1, np.int32),
        sizes=np.array([[n_splits, n_values, len(sets)]], np.int32),
        splits=splits,
        thresholds=tree.thresholds[:n_splits].copy(),
        category_sets=sets,
        values=tree.values[:n_values].copy(),
    )
    return forest, tree.gains / 2.0**-exponent


def _category_sets(
    table: BinnedTable, splits: np.ndarray, left_bins: np.ndarray, n_bytes: int
) -> np.ndarray:
    """Turn the nodes' sets of bins into sets of category codes, and renumber the rules to suit."""
    if not n_bytes:
        return np.zeros((0, 0), np.uint8)
    by_set = np.flatnonzero(splits[:, RULE] >= FIRST_SET)
    bits = left_bins[splits[by_set, RULE] - FIRST_SET]
    owners, bins = np.nonzero(np.unpackbits(bits, axis=1, bitorder="little"))
    splits[by_set, RULE] = FIRST_SET + np.arange(len(by_set))
    levels = table.edges[splits[by_set[owners], FEATURE], bins].astype(np.intp)
    return bit_sets(owners, levels, (len(by_set), n_bytes))


@compiled(_nrt=False)
def _grow(
    table: BinnedRows,
    stored: SparseBins | None,
    histograms: Histograms,
    search: SplitSearch,
    tree: GrowingTree,
) -> tuple[int, int]:
    """Examine each new node, then split a waiting one: the newest, or the one that gains most.

    A sparse table is `stored`, and its bins then have one column, for the feature that is split.
    The result is the number of splits, and of rows of values.
    """
    (min_split, min_gain, max_depth, best_first, nodes, left_bins, waiting, rows, spare, goes_left,
     pool, holders, splits, thresholds, values, gains) = tree  # fmt: skip
    totals = histograms.totals
    _start_node(nodes[0], integer(0), len(rows), integer(0), len(splits) - 1)
    if len(pool):
        nodes[0].place = 0
        write_pooled(table, rows, len(totals), pool[0])
    n_nodes = integer(1)
    n_examined = n_waiting = n_splits = integer(0)
    while n_splits + 1 < len(waiting):
        for number in range(n_examined, n_nodes):
            node = nodes[number]
            own = rows[node.start : node.stop]
            # A node holds on to its place only if it will be split, and is large.
            place, node.place = node.place, -1
            if node.depth >= max_depth or len(own) < min_split:
                continue
            pooled = pool[place] if place >= 0 else totals[:0]
            total = _add_up_bins(pooled, totals) if place >= 0 else _add_up(table, own, totals)
            if len(totals) == 2 and not (totals[0] and totals[1]):
                continue
            if stored is not None:
                open_node(stored, own, search.max_features)
            gain, feature, threshold, n_left, n_bins, left_weight = find_split(
                table, stored, histograms, search, own, pooled, total
            )
            column = feature
            if stored is not None:
                close_node(stored, own, feature, table.bins)
                column = integer(0)
            if gain < min_gain:
                continue
            node.place = place if len(own) >= MANY_ROWS else -1
            node.feature, node.gain, node.threshold = feature, gain, threshold
            order, is_category = search.best_order[:n_bins], search.level_counts[feature] > 0
            node.rule = _route_bins(order, n_left, 2 * left_weight > total, is_category, goes_left)
            if is_category:
                node.rule, node.threshold = FIRST_SET + number, 0.0
                for at in order:
                    left_bins[number, at >> 3] |= goes_left[at] << (at & 7)
            node.middle = node.start + _partition(table.bins, column, goes_left, own, spare)
            waiting[n_waiting] = number
            n_waiting += 1
        n_examined = n_nodes
        if not n_waiting:
            break

        n_waiting -= 1
        number = waiting[n_waiting]
        for i in range(n_waiting if best_first else 0):
            if nodes[waiting[i]].gain > nodes[number].gain:
                number, waiting[i] = waiting[i], number
        node, fields = nodes[number], 4 * n_splits
        splits[fields + FEATURE], splits[fields + RULE] = node.feature, node.rule
        splits[node.link], thresholds[n_splits], node.link = n_splits, node.threshold, -1
        gains[node.feature] += node.gain
        _start_node(nodes[n_nodes], node.start, node.middle, node.depth + 1, fields + LEFT)
        _start_node(nodes[n_nodes + 1], node.middle, node.stop, node.depth + 1, fields + LEFT + 1)
        if node.place >= 0:
            _hand_down(table, rows, len(totals), nodes, number, n_nodes, pool, holders)
        n_nodes, n_splits = n_nodes + 2, n_splits + 1
    return n_splits, _link_leaves(table, rows, nodes[:n_nodes], histograms, splits, values)


@inner
def _start_node(node: Any, start: int, stop: int, depth: int, link: int) -> None:
    node.start, node.stop, node.depth, node.link, node.place = start, stop, depth, link, -1


@inner
def _route_bins(
    order: np.ndarray, n_left: int, is_heavier: bool, is_category: bool, goes_left: np.ndarray
) -> int:
    """Write the side of each bin, and give the rule for missing values.

    If the node has none, they will follow the heavier side. A set of categories lists the side
    without them, so that unseen categories go with them.
    """
    missing_left, last = is_heavier, np.uint8(order[n_left - 1])
    for i, at in enumerate(order):
        if at == MISSING:
            missing_left = i < n_left
    for at in range(N_BINS):
        goes_left[at] = np.uint8(at) <= last
    goes_left[MISSING] = missing_left
    for i in range(len(order) if is_category else 0):
        goes_left[order[i]] = (i < n_left) != missing_left
    return MISSING_LEFT if missing_left else MISSING_RIGHT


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
def _add_up(table: BinnedRows, rows: np.ndarray, totals: np.ndarray) -> float:
    _, codes, weights = table
    if len(totals) == 2:  # In registers, no sum waits for the one before to be stored.
        first = second = 0.0
        for row in rows:
            first += weights[row] * (1 - codes[row])
            second += weights[row] * codes[row]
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
def _add_up_bins(pooled: np.ndarray, totals: np.ndarray) -> float:
    total = 0.0
    for k in range(len(totals)):
        totals[k] = 0.0
        for at in range(N_BINS):
            totals[k] += pooled[at * len(totals) + k]
        total += totals[k]
    return total


@inner
def _hand_down(
    table: BinnedRows,
    rows: np.ndarray,
    n_classes: int,
    nodes: np.ndarray,
    number: int,
    left: int,
    pool: np.ndarray,
    holders: np.ndarray,
) -> None:
    """Divide a node's histograms between its children, if the pool has a free place."""
    parent, free = nodes[number], 0
    while free < len(pool) and nodes[holders[free]].place == free:
        free += 1
    place, parent.place = parent.place, -1
    if free == len(pool):
        return
    left_is_larger = 2 * parent.middle > parent.start + parent.stop
    smaller, larger = left + left_is_larger, left + 1 - left_is_larger
    write_pooled(table, rows[nodes[smaller].start : nodes[smaller].stop], n_classes, pool[free])
    for cell in range(pool.shape[1]):
        pool[place, cell] -= pool[free, cell]
    nodes[smaller].place, nodes[larger].place = free, place
    holders[free], holders[place] = smaller, larger


@inner
def _link_leaves(
    table: BinnedRows,
    rows: np.ndarray,
    nodes: np.ndarray,
    histograms: Histograms,
    splits: np.ndarray,
    values: np.ndarray,
) -> int:
    """Write the class shares of the nodes left unsplit. The pure leaves of a class share a row."""
    _, _, pure_links, totals = histograms
    for k in range(len(totals)):
        pure_links[k] = 0
    n_values = 0
    for node in nodes:
        if node.link < 0:
            continue
        total, link = _add_up(table, rows[node.start : node.stop], totals), ~n_values
        for k, weight in enumerate(totals):
            values[n_values, k] = weight / total
            if weight == total:
                link = pure_links[k] = pure_links[k] or link
        n_values += link == ~n_values
        splits[node.link] = link
    return n_values
