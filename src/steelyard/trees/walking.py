"""A forest's splits, and scoring by walking down them, which suits any number of rows."""

from typing import Any

import numpy as np

from steelyard.numerics.bits import either, index, integer, prefetch
from steelyard.numerics.compiled import compiled, inner

#: The columns of `Forest.splits`.
FEATURE, RULE, LEFT, RIGHT = range(4)
# From FIRST_SET on, a rule names a row of `Forest.category_sets`.
MISSING_LEFT, MISSING_RIGHT, FIRST_SET = range(3)


_WALKS = 256
# A block of rows is read by every tree, so it must stay in the cache.
_CELLS_A_BLOCK = 2**15
#: Cells in a cache line.
_LINE = 8


def walking_cycles(sizes: np.ndarray) -> float:
    """A rough count of processor cycles for a row. A large tree is seldom in the cache."""
    splits = sizes[:, 0]
    return float((10 + 10 * np.log2(splits + 1) + splits / 10).sum())


def add_walked(forest: Any, X: np.ndarray, sums: np.ndarray) -> None:
    """Add a `Forest`'s leaf values to the sums of the rows that reach them."""
    nodes = forest.splits.ravel(), forest.thresholds, forest.category_sets, forest.values
    scratch = np.empty((4, _WALKS), np.int64)
    _walk(X.ravel(), X.shape[1], forest.roots, forest.columns, *nodes, sums, scratch)


@compiled(_nrt=False)
def _walk(
    table: np.ndarray,
    width: int,
    roots: np.ndarray,
    columns: np.ndarray,
    fields: np.ndarray,
    thresholds: np.ndarray,
    category_sets: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Walk many (row, tree) pairs a level at a time, then add their leaves in the trees' order.

    One walk at a time would stall on each unpredictable branch.
    """
    links, offsets, walks, leaves = scratch[0], scratch[1], scratch[2], scratch[3]
    # Walks read a row in no order that the processor could foresee.
    reads_most_cells = width < min(len(thresholds), 64 * len(roots))
    block = min(_WALKS, 1 + _CELLS_A_BLOCK // width)
    for first_row in range(0, len(sums), block):
        n_rows = min(block, len(sums) - first_row)
        cells = table[first_row * width : (first_row + n_rows) * width]
        together = _WALKS // n_rows
        ahead = len(cells) if reads_most_cells else 2 * len(cells)
        for first_tree in range(0, len(roots), together):
            n_trees = min(together, len(roots) - first_tree)
            for tree in range(n_trees):
                root = roots[first_tree + tree]
                for row in range(n_rows):
                    walk = index(tree * n_rows + row)
                    links[walk], offsets[walk], walks[walk] = root, row * width, walk
            n = n_trees * n_rows
            while n:
                n_finished = 0 if len(thresholds) else n
                # Setting the finished walks aside costs about as much as a step.
                while 3 * n_finished < n:
                    n_finished = _step(
                        cells, offsets, fields, thresholds, category_sets, links, n, ahead
                    )
                    ahead += _LINE * n
                n = _set_aside(links, offsets, walks, n, leaves)
            for tree in range(n_trees):
                for output in range(values.shape[1]):
                    column = index(columns[first_tree + tree] + output)
                    for row in range(n_rows):
                        leaf = index(leaves[index(tree * n_rows + row)])
                        sums[index(first_row + row), column] += values[leaf, index(output)]


@inner
def _step(
    cells: np.ndarray,
    offsets: np.ndarray,
    fields: np.ndarray,
    thresholds: np.ndarray,
    category_sets: np.ndarray,
    links: np.ndarray,
    n: int,
    ahead: int,
) -> int:
    """Move the first n walks one level down, and count those at a leaf, which stay there.

    Meanwhile the next block of rows is fetched, from the position `ahead` on.
    """
    n_codes = 8 * category_sets.shape[1]
    n_finished = 0
    for walk in range(n):
        if ahead + _LINE * walk < 2 * len(cells):
            prefetch(cells, ahead + _LINE * walk)
        link = links[walk]
        split = either(link < 0, 0, link)
        value = cells[index(offsets[walk] + fields[index(4 * split + FEATURE)])]
        side = LEFT + integer(value > thresholds[index(split)])
        if n_codes and fields[index(4 * split + RULE)] >= FIRST_SET:
            side = RIGHT
            if 0 <= value < n_codes:
                code, members = integer(value), fields[index(4 * split + RULE)] - FIRST_SET
                side -= (category_sets[index(members), index(code >> 3)] >> (code & 7)) & 1
        elif value != value:
            side = LEFT + fields[index(4 * split + RULE)]
        link = links[walk] = either(link < 0, link, fields[index(4 * split + side)])
        n_finished -= link >> 63
    return n_finished


@inner
def _set_aside(
    links: np.ndarray, offsets: np.ndarray, walks: np.ndarray, n: int, leaves: np.ndarray
) -> int:
    """Note the leaves of the finished walks, move the others to the front, and count them."""
    kept = 0
    for at in range(n):
        link, walk = links[at], walks[at]
        leaves[index(walk)] = ~link
        links[index(kept)], offsets[index(kept)], walks[index(kept)] = link, offsets[at], walk
        kept += link >= 0
    return kept
