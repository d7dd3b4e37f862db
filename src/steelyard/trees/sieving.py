"""Scoring many rows at once, by passing sets of rows down the trees as bits.

For a block of rows, a table holds the set above each distinct threshold. A split then costs a few
operations on words for the whole block, where a walk pays for every row at every level.
"""

from typing import NamedTuple

import numpy as np

from steelyard.numerics.compiled import compiled
from steelyard.trees.bits import count_below, either, index, lowest_bit
from steelyard.trees.layout import FEATURE, GAPS_RIGHT, LEFT, RULE
from steelyard.trees.row_sets import WORDS, divide, unite

_BLOCK = 64 * WORDS


class Sieve(NamedTuple):
    #: Each feature's distinct thresholds in ascending order, one feature after another.
    cuts: np.ndarray
    #: (features + 1,) where each feature's cuts begin
    starts: np.ndarray
    #: (splits, 4) the two sets in the table whose rows go right, and the left and right links
    steps: np.ndarray


def sieve_pays(sizes: np.ndarray, n_features: int) -> bool:
    """Compare rough counts of processor cycles for a row."""
    splits, leaves = sizes[:, 0], sizes[:, 1]
    walking = (10 + 10 * np.log2(splits + 1)).sum()
    ranking = min(n_features, splits.sum()) * (10 + 3 * np.log2(splits.sum() / n_features + 1))
    return bool(ranking + (4 + splits / 25 + leaves / 4).sum() < walking)


def make_sieve(splits: np.ndarray, thresholds: np.ndarray, n_features: int) -> Sieve:
    features = splits[:, FEATURE].astype(np.int64)
    distinct, ranks = np.unique(thresholds, return_inverse=True)
    keys, above = np.unique(features * len(distinct) + ranks, return_inverse=True)
    starts = np.searchsorted(keys, np.arange(n_features + 1) * len(distinct))
    gaps = np.where(splits[:, RULE] == GAPS_RIGHT, len(keys) + features, above)
    steps = np.column_stack([above, gaps, splits[:, LEFT:]]).astype(np.int32)
    return Sieve(distinct[keys % len(distinct)], starts, steps)


@compiled
def _empty_sets(count: int) -> np.ndarray:
    """Each in one cache line."""
    words = np.zeros((count + 1) * WORDS, np.int64)
    return words[-np.int64(words.ctypes.data) // 8 % WORDS :]


@compiled
def _fill_table(X: np.ndarray, cuts: np.ndarray, starts: np.ndarray, table: np.ndarray) -> None:
    """The rows above each cut, and after those the rows with a gap in each feature."""
    column, ranks = np.zeros(_BLOCK), np.empty(_BLOCK, np.int64)
    for feature in range(X.shape[1]):
        start, stop = starts[feature], starts[feature + 1]
        if start == stop:
            continue
        gaps = (len(cuts) + feature) * WORDS
        for at in range(start * WORDS, stop * WORDS):
            table[index(at)] = 0
        for word in range(WORDS):
            table[gaps + word] = 0
        for row in range(len(X)):
            column[row] = X[row, feature]
        count_below(cuts[start:stop], column, len(X), ranks)
        for row in range(len(X)):
            if ranks[row]:
                table[index((start + ranks[row] - 1) * WORDS + (row >> 6))] |= 1 << (row & 63)
            elif column[row] != column[row]:
                table[gaps + (row >> 6)] |= 1 << (row & 63)
        for cut in range(stop - 1, start, -1):
            unite(table, cut, cut - 1)


@compiled
def add_sieved(
    X: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
    cuts: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each tree's leaf values to the sums of the rows that reach them."""
    table = _empty_sets(len(cuts) + X.shape[1])
    n_nodes = 0
    for tree in range(len(roots)):
        n_nodes = max(n_nodes, sizes[tree, 0] + sizes[tree, 1])
    # The rows at each node of one tree: its leaves backwards, then its splits. A node is emptied
    # when it is read, ready for the next tree.
    reached = _empty_sets(n_nodes)
    for first_row in range(0, len(X), _BLOCK):
        block = X[first_row : first_row + _BLOCK]
        _fill_table(block, cuts, starts, table)
        first_split, first_leaf = 0, 0
        for tree in range(len(roots)):
            n_splits, n_leaves = sizes[tree, 0], sizes[tree, 1]
            to_split, to_leaf = n_leaves - first_split, n_leaves + first_leaf
            root = roots[tree] + (to_leaf if roots[tree] < 0 else to_split)
            for word in range(WORDS):
                n_bits = min(64, len(block) - 64 * word)
                reached[root * WORDS + word] = ~(-2 << (n_bits - 1)) if n_bits > 0 else 0
            for split in range(first_split, first_split + n_splits):
                above, gaps = steps[index(split), 0], steps[index(split), 1]
                left, right = steps[index(split), 2], steps[index(split), 3]
                left += either(left < 0, to_leaf, to_split)
                right += either(right < 0, to_leaf, to_split)
                divide(reached, split + to_split, left, right, table, above, gaps)
            for leaf in range(first_leaf, first_leaf + n_leaves):
                node = (~leaf + to_leaf) * WORDS
                for output in range(values.shape[1]):
                    value, column = values[leaf, output], index(columns[tree] + output)
                    for word in range(WORDS if value else 0):
                        rows = reached[index(node + word)]
                        while rows:
                            sums[index(first_row + 64 * word + lowest_bit(rows)), column] += value
                            rows &= rows - 1
                for word in range(WORDS):
                    reached[index(node + word)] = 0
            first_split, first_leaf = first_split + n_splits, first_leaf + n_leaves
