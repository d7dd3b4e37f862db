"""Scoring by walking down the trees, which suits any forest and any number of rows."""

import numpy as np

from steelyard.numerics.compiled import compiled
from steelyard.trees.bits import index, integer, lowest_bit
from steelyard.trees.layout import FEATURE, FIRST_SET, LEFT, RIGHT, RULE

_WALKS = 256


@compiled
def add_walked(
    X: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    category_sets: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Walk many (row, tree) pairs a level at a time, then add their leaves in the trees' order.

    One walk at a time would stall on each unpredictable branch.
    """
    links, offsets = np.empty(_WALKS, np.int64), np.empty(_WALKS, np.int64)
    walking = np.zeros(_WALKS // 64, np.int64)
    for first_row in range(0, len(X), _WALKS):
        n_rows = min(_WALKS, len(X) - first_row)
        cells = X[first_row : first_row + n_rows].reshape(-1)
        together = _WALKS // n_rows
        for tree in range(together):
            for row in range(n_rows):
                offsets[index(tree * n_rows + row)] = row * X.shape[1]
        for first_tree in range(0, len(roots), together):
            n_trees = min(together, len(roots) - first_tree)
            for tree in range(n_trees):
                root = roots[first_tree + tree]
                for walk in range(tree * n_rows, (tree + 1) * n_rows):
                    links[index(walk)] = root
            for word in range(len(walking)):
                bits = 0
                for bit in range(min(64, n_trees * n_rows - 64 * word)):
                    bits |= integer(links[index(64 * word + bit)] >= 0) << bit
                walking[word] = bits
            while _step(cells, offsets, splits, thresholds, category_sets, links, walking):
                pass
            for tree in range(n_trees):
                for output in range(values.shape[1]):
                    column = index(columns[first_tree + tree] + output)
                    for row in range(n_rows):
                        leaf = index(~links[index(tree * n_rows + row)])
                        sums[index(first_row + row), column] += values[leaf, index(output)]


@compiled
def _step(
    cells: np.ndarray,
    offsets: np.ndarray,
    splits: np.ndarray,
    thresholds: np.ndarray,
    category_sets: np.ndarray,
    links: np.ndarray,
    walking: np.ndarray,
) -> bool:
    """Move each walk whose bit is set one level down, and say whether any goes on."""
    n_codes = 8 * category_sets.shape[1]
    any_left = 0
    for word in range(len(walking)):
        to_move = left = walking[word]
        while to_move:
            bit = lowest_bit(to_move)
            to_move &= to_move - 1
            walk = index(64 * word + bit)
            split = index(links[walk])
            value = cells[index(offsets[walk] + splits[split, FEATURE])]
            side = LEFT + integer(value > thresholds[split])
            if n_codes and splits[split, RULE] >= FIRST_SET:
                side = RIGHT
                if 0 <= value < n_codes:
                    code = integer(value)
                    byte = category_sets[index(splits[split, RULE] - FIRST_SET), index(code >> 3)]
                    side -= (byte >> (code & 7)) & 1
            elif value != value:
                side = LEFT + splits[split, RULE]
            link = links[walk] = splits[split, index(side)]
            left ^= integer(link < 0) << bit
        walking[word] = left
        any_left |= left
    return any_left != 0
