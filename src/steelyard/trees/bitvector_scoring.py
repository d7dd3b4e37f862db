"""Scoring many rows at once, by passing sets of rows down the trees as bits.

For a block of rows, a table holds the rows above each distinct threshold, and those in each
distinct set of categories. A split then costs a few operations on words for the whole block, where
a walk pays for every row at every level. Sets are handled whole, as vectors: Numba would go word
by word, as it cannot know that two sets never overlap. Nothing checks a set's number.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from steelyard.numerics.bits import (
    aligned_zeros,
    count_below,
    either,
    index,
    integer,
    intrinsic,
    lowest_bit,
)
from steelyard.numerics.compiled import compiled, inner
from steelyard.trees.walking import FEATURE, FIRST_SET, LEFT, MISSING_RIGHT, RULE

#: Words in a set: one cache line.
WORDS = 8

_SET = ir.VectorType(ir.IntType(64), WORDS)
_ARRAY = types.int64[::1]


def _pointers(context: Any, builder: Any, array: Any, *numbers: Any) -> list[Any]:
    words = context.make_array(_ARRAY)(context, builder, array).data
    sets = builder.bitcast(words, _SET.as_pointer())
    return [builder.gep(sets, [number]) for number in numbers]


def _add(builder: Any, rows: Any, target: Any) -> None:
    builder.store(builder.or_(builder.load(target, align=8), rows), target, align=8)


@intrinsic
def unite(_: Any, sets: Any, source: Any, target: Any) -> Any:
    """Add the rows of one set to another."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = _pointers(context, builder, *arguments)
        _add(builder, builder.load(source, align=8), target)

    return types.void(_ARRAY, types.int64, types.int64), emit


@intrinsic
def divide(
    _: Any, nodes: Any, node: Any, left: Any, right: Any, table: Any, above: Any, missing: Any
) -> Any:
    """Move a node's rows right if they are in either of two sets of the table, else left."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        node, left, right = _pointers(context, builder, *arguments[:4])
        above, missing = (
            builder.load(x, align=8) for x in _pointers(context, builder, *arguments[4:])
        )
        rows = builder.load(node, align=8)
        going_right = builder.and_(rows, builder.or_(above, missing))
        builder.store(ir.Constant(_SET, None), node, align=8)
        _add(builder, builder.xor(rows, going_right), left)
        _add(builder, going_right, right)

    number = types.int64
    return types.void(_ARRAY, number, number, number, _ARRAY, number, number), emit


BLOCK = 64 * WORDS


class BitvectorIndex(NamedTuple):
    """Its table has, in order, the rows above each threshold, missing each feature, in
    each category set, and at each level.
    """

    #: Each feature's distinct thresholds in ascending order, one feature after another.
    thresholds: np.ndarray
    #: (features + 1,) where each feature's thresholds begin
    starts: np.ndarray
    #: (features + 1,) where each feature's levels begin in the table, which ends with them
    levels: np.ndarray
    #: (members, 2) the places in the table of a level, and of a category set that holds it
    members: np.ndarray
    #: (splits, 4) two places in the table, the link for the rows in neither, and that for the rest
    steps: np.ndarray


class BitvectorPass(NamedTuple):
    """A forest's arrays, and the sets of rows for one block."""

    roots: np.ndarray
    columns: np.ndarray
    sizes: np.ndarray
    values: np.ndarray
    steps: np.ndarray
    table: np.ndarray
    #: The rows at each node of one tree: its leaves backwards, then its splits. A node is emptied
    #: when it is read, ready for the next tree.
    reached: np.ndarray


def start_pass(forest: Any, steps: np.ndarray, n_sets: int) -> BitvectorPass:
    n_nodes = int((forest.sizes[:, 0] + forest.sizes[:, 1]).max())
    sets = (aligned_zeros(count * WORDS, np.int64) for count in (n_sets, n_nodes))
    return BitvectorPass(forest.roots, forest.columns, forest.sizes, forest.values, steps, *sets)


def bitvector_cycles(sizes: np.ndarray, n_features: int) -> float:
    """A rough count of processor cycles for a row."""
    splits, leaves, sets = sizes.T
    ranking = min(n_features, splits.sum()) * (10 + 3 * np.log2(splits.sum() / n_features + 1))
    return float(ranking + (10 + splits / 30 + leaves / 16 + sets / 25).sum())


def make_bitvectors(
    splits: np.ndarray, thresholds: np.ndarray, category_sets: np.ndarray, n_features: int
) -> BitvectorIndex:
    steps = splits.copy()
    by_set = splits[:, RULE] >= FIRST_SET

    features = splits[~by_set, FEATURE].astype(np.int64)
    distinct, ranks = np.unique(thresholds[~by_set], return_inverse=True)
    keys, above = np.unique(features * len(distinct) + ranks, return_inverse=True)
    starts = np.searchsorted(keys, np.arange(n_features + 1) * len(distinct))
    missing = np.where(splits[~by_set, RULE] == MISSING_RIGHT, len(keys) + features, above)
    steps[~by_set, :LEFT] = np.column_stack([above, missing])

    features = splits[by_set, FEATURE]
    bits = category_sets[splits[by_set, RULE] - FIRST_SET]
    texts = np.hstack([features[:, None].view(np.uint8), bits])
    _, firsts, within = np.unique(
        texts.view(f"V{texts.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    first_set = len(keys) + n_features
    steps[by_set, :LEFT] = first_set + within[:, None]
    steps[by_set, LEFT:] = splits[by_set, LEFT:][:, ::-1]  # A set's members go left.
    sets, codes = np.nonzero(np.unpackbits(bits[firsts], axis=1, bitorder="little"))
    n_levels = np.zeros(n_features + 1, np.int64)
    np.maximum.at(n_levels, features[firsts][sets] + 1, codes + 1)
    levels = first_set + len(firsts) + np.cumsum(n_levels)
    members = np.column_stack([levels[features[firsts][sets]] + codes, first_set + sets])
    return BitvectorIndex(
        distinct[keys % len(distinct)], starts, levels, members.astype(np.int32), steps
    )


@inner
def _note_numbers(
    X: np.ndarray,
    thresholds: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    column: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Put into an empty table the rows above each threshold, and those missing each feature."""
    for feature in range(X.shape[1]):
        start, stop = starts[feature], starts[feature + 1]
        if start == stop:
            continue
        missing = (len(thresholds) + feature) * WORDS
        for row in range(len(X)):
            column[row] = X[row, feature]
        count_below(thresholds[start:stop], column, len(X), ranks)
        for row in range(len(X)):
            if ranks[row]:
                table[index((start + ranks[row] - 1) * WORDS + (row >> 6))] |= 1 << (row & 63)
            elif column[row] != column[row]:
                table[missing + (row >> 6)] |= 1 << (row & 63)
        for rank in range(stop - 1, start, -1):
            unite(table, rank, rank - 1)


@inner
def _note_categories(
    X: np.ndarray, levels: np.ndarray, members: np.ndarray, table: np.ndarray
) -> None:
    """Put into an empty table the rows at each level, and those in each category set."""
    for feature in range(X.shape[1]):
        start, stop = levels[feature], levels[feature + 1]
        for row in range(len(X) if start < stop else 0):
            code = X[row, feature]
            if 0 <= code < stop - start:
                table[index((start + integer(code)) * WORDS + (row >> 6))] |= 1 << (row & 63)
    for member in range(len(members)):
        unite(table, members[member, 0], members[member, 1])


@inner
def _note_stored(
    row_starts: np.ndarray,
    features: np.ndarray,
    cells: np.ndarray,
    slots: np.ndarray,
    thresholds: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
) -> None:
    """As `_note_numbers` for sparse rows: all start out at 0, and stored cells move from there."""
    for feature in range(len(starts) - 1):
        if thresholds[starts[feature]] < 0:
            rank = _last_below(thresholds, starts[feature], starts[feature + 1], 0.0)
            for word in range(WORDS):
                table[rank * WORDS + word] = -1
    for row in range(len(row_starts) - 1):
        word, bit = row >> 6, 1 << (row & 63)
        for at in range(row_starts[row], row_starts[row + 1]):
            feature = slots[index(features[index(at)])]
            if feature < 0:
                continue
            start, stop, value = starts[feature], starts[feature + 1], cells[at]
            if thresholds[start] < 0:
                table[_last_below(thresholds, start, stop, 0.0) * WORDS + word] &= ~bit
            if thresholds[start] < value:
                table[_last_below(thresholds, start, stop, value) * WORDS + word] |= bit
            elif value != value:
                table[(len(thresholds) + feature) * WORDS + word] |= bit
    for feature in range(len(starts) - 1):
        for rank in range(starts[feature + 1] - 1, starts[feature], -1):
            unite(table, rank, rank - 1)


@inner
def _last_below(thresholds: np.ndarray, start: int, stop: int, value: float) -> int:
    """Of ascending thresholds, the first of which is below the value."""
    while stop - start > 1:
        middle = (start + stop) >> 1
        is_below = thresholds[index(middle)] < value
        start, stop = either(is_below, middle, start), either(is_below, stop, middle)
    return start


@compiled(_nrt=False)
def add_by_bitvectors(
    X: np.ndarray,
    lookup: BitvectorIndex,
    trees: BitvectorPass,
    sums: np.ndarray,
    column: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Add each tree's leaf values to the sums of the rows that reach them.

    The last two are space for a block of floats and one of integers.
    """
    table = trees.table
    for first in range(0, len(X), BLOCK):
        for at in range(len(table) if first else 0):
            table[at] = 0
        block = X[first : first + BLOCK]
        _note_numbers(block, lookup.thresholds, lookup.starts, table, column, ranks)
        _note_categories(block, lookup.levels, lookup.members, table)
        pass_down(trees, sums[first : first + BLOCK])


@compiled(_nrt=False)
def add_sparse_by_bitvectors(
    row_starts: np.ndarray,
    features: np.ndarray,
    cells: np.ndarray,
    slots: np.ndarray,
    lookup: BitvectorIndex,
    trees: BitvectorPass,
    sums: np.ndarray,
) -> None:
    """The same for compressed sparse rows. `slots` has each feature's place in the index, or -1."""
    table = trees.table
    for first in range(0, len(sums), BLOCK):
        for at in range(len(table) if first else 0):
            table[at] = 0
        block = row_starts[first : first + BLOCK + 1]
        _note_stored(block, features, cells, slots, lookup.thresholds, lookup.starts, table)
        pass_down(trees, sums[first : first + BLOCK])


@inner
def pass_down(trees: BitvectorPass, sums: np.ndarray) -> None:
    """Score one block of rows, given its table."""
    roots, columns, sizes, values, steps, table, reached = trees
    first_split, first_leaf = 0, 0
    for tree in range(len(roots)):
        n_splits, n_leaves = sizes[tree, 0], sizes[tree, 1]
        to_split, to_leaf = n_leaves - first_split, n_leaves + first_leaf
        root = roots[tree] + (to_leaf if roots[tree] < 0 else to_split)
        for word in range(WORDS):
            n_bits = min(64, len(sums) - 64 * word)
            reached[root * WORDS + word] = ~(-2 << (n_bits - 1)) if n_bits > 0 else 0
        for split in range(first_split, first_split + n_splits):
            above, missing = steps[index(split), 0], steps[index(split), 1]
            left, right = steps[index(split), 2], steps[index(split), 3]
            left += either(left < 0, to_leaf, to_split)
            right += either(right < 0, to_leaf, to_split)
            divide(reached, split + to_split, left, right, table, above, missing)
        for leaf in range(first_leaf, first_leaf + n_leaves):
            node = (~leaf + to_leaf) * WORDS
            for output in range(values.shape[1]):
                value, column = values[leaf, output], index(columns[tree] + output)
                for word in range(WORDS if value else 0):
                    rows = reached[index(node + word)]
                    while rows:
                        sums[index(64 * word + lowest_bit(rows)), column] += value
                        rows &= rows - 1
            for word in range(WORDS):
                reached[index(node + word)] = 0
        first_split, first_leaf = first_split + n_splits, first_leaf + n_leaves
