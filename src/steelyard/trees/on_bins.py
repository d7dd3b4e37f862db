"""Scoring a tree's own training table from its bins, 64 rows to an instruction.

It is for the loops that score every row after each member.
"""

import math

import numpy as np

from steelyard.numerics.bits import aligned_zeros, bytes_above, index
from steelyard.numerics.compiled import compiled
from steelyard.numerics.threads import run_blocks
from steelyard.trees.binning import MISSING, BinnedTable
from steelyard.trees.bitvector_scoring import BLOCK, WORDS, BitvectorPass, pass_down, start_pass
from steelyard.trees.forest import Forest
from steelyard.trees.walking import FEATURE, LEFT, MISSING_LEFT, RULE

_MOST_SPLITS, _FEWEST_ROWS = 2500, 2048  # Beyond these, a walk is quicker.
_STEPS_A_TASK = 2**15


def suits_bins(tree: Forest, n_rows: int) -> bool:
    return (
        n_rows >= _FEWEST_ROWS and len(tree.splits) <= _MOST_SPLITS and not len(tree.category_sets)
    )


def by_feature(bins: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The bins of these rows as (blocks, features, rows of a block)."""
    shape = -(-len(rows) // BLOCK), bins.shape[1], BLOCK
    blocks = aligned_zeros(math.prod(shape), np.uint8).reshape(shape)
    for block, start in zip(blocks, range(0, len(rows), BLOCK), strict=True):
        own = bins.take(rows[start : start + BLOCK], axis=0)
        block[:, : len(own)] = own.T
    return blocks


def add_scores(tree: Forest, table: BinnedTable, blocks: np.ndarray, sums: np.ndarray) -> None:
    """Add one tree's leaf values to the sums of rows that shaped the bins.

    No threshold may lie among the values of one bin, as a random one can.
    """
    limits = _first_bins_right(tree, table)
    steps = tree.splits.copy()
    steps[:, :LEFT] = np.arange(len(steps))[:, None]  # Each split has its own set in the table.

    def add(start: int, stop: int) -> None:
        own = sums[start * BLOCK : stop * BLOCK]
        _add(blocks[start:stop], tree.splits, limits, start_pass(tree, steps, len(steps)), own)

    run_blocks(add, len(blocks), _STEPS_A_TASK // (len(tree.splits) + 128))


def _first_bins_right(tree: Forest, table: BinnedTable) -> np.ndarray:
    features, thresholds = tree.splits[:, FEATURE], tree.thresholds
    coarse = 16 * (table.edges[features, 15::16] >= thresholds[:, None]).argmax(axis=1)
    edges = table.edges.reshape(-1, 16, 16)[features, coarse // 16]
    within = coarse + (edges >= thresholds[:, None]).argmax(axis=1)
    firsts = within + (table.ranges[0, features, within] <= thresholds)
    return np.where(thresholds == np.inf, MISSING, firsts)


@compiled(_nrt=False)
def _add(
    blocks: np.ndarray,
    splits: np.ndarray,
    firsts: np.ndarray,
    trees: BitvectorPass,
    sums: np.ndarray,
) -> None:
    table = trees.table
    for block in range(len(blocks)):
        for split in range(len(splits)):
            start = (block * blocks.shape[1] + splits[split, FEATURE]) * BLOCK
            # Missing values have the last bin, so adding 1 makes it the first.
            shift = splits[split, RULE] == MISSING_LEFT
            limit = firsts[split] - 1 + shift
            for word in range(WORDS):
                table[index(split * WORDS + word)] = bytes_above(
                    blocks, start + 64 * word, shift, limit
                )
        pass_down(trees, sums[block * BLOCK : (block + 1) * BLOCK])
