"""Any number of trees as a few flat arrays, which can be scored, sliced, joined and saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from steelyard._support.state import require, require_array
from steelyard.errors import InputError
from steelyard.numerics.threads import run_blocks
from steelyard.trees.bitvector_scoring import (
    BLOCK,
    BitvectorIndex,
    add_by_bitvectors,
    add_sparse_by_bitvectors,
    bitvector_cycles,
    make_bitvectors,
    start_pass,
)
from steelyard.trees.walking import (
    FEATURE,
    FIRST_SET,
    LEFT,
    RIGHT,
    RULE,
    add_walked,
    walking_cycles,
)

_FEWEST_ROWS_FOR_BITVECTORS = 160
# Making the bitvector index takes about this many walks down a tree for each split, and to begin.
_WALKS_A_SPLIT, _WALKS_TO_BEGIN = 2, 4096
_ROWS_PER_TASK = 4096


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees whose leaf values are summed.

    A link to a node is the index of a split, or `~i` for row i of `values`. A number goes left
    if it is at most the threshold. A category code goes left if it is in the split's set; other
    codes and missing values go right.
    """

    n_features: int
    n_outputs: int
    #: (trees,) the link to each tree's first node
    roots: np.ndarray
    #: (trees,) the first output that each tree's leaves add to
    columns: np.ndarray
    #: (trees, 3) how many splits, rows of values and category sets belong to each tree
    sizes: np.ndarray
    #: (splits, 4) feature, rule, left link, right link; a child comes after its parent
    splits: np.ndarray
    #: (splits,)
    thresholds: np.ndarray
    #: (sets, bytes) one bit for each category code, lowest first
    category_sets: np.ndarray
    #: (leaves, width)
    values: np.ndarray

    _not_saved = ("_rows_seen",)

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    def scores(self, X: Any) -> np.ndarray:
        """The sum of each row's leaf values, as (rows, outputs). NaN marks a missing value."""
        if X.ndim != 2 or X.shape[1] != self.n_features:
            raise InputError(f"The trees take rows of {self.n_features} features, not {X.shape}.")
        sums = np.zeros((X.shape[0], self.n_outputs))
        if not isinstance(X, np.ndarray):
            self._add_sparse(X, sums)
            return sums
        # A task must outweigh handing it to a thread, however few the trees.
        task = _ROWS_PER_TASK * max(1, 4 // max(1, self.n_trees))
        index = self._index_for(len(X)) if len(X) >= _FEWEST_ROWS_FOR_BITVECTORS else None
        if len(X) <= task:  # One row should cost little.
            self._add(X, index, sums)
        else:
            run_blocks(lambda at, end: self._add(X[at:end], index, sums[at:end]), len(X), task)
        return sums

    def _add(self, X: np.ndarray, index: BitvectorIndex | None, sums: np.ndarray) -> None:
        if index:
            trees = start_pass(self, index.steps, index.levels[-1])
            scratch = np.zeros(BLOCK), np.empty(BLOCK, np.int64)
            add_by_bitvectors(float_block(X), index, trees, sums, *scratch)
        else:
            add_walked(self, float_block(X), sums)

    def _add_sparse(self, X: sparse.csr_array, sums: np.ndarray) -> None:
        slots, index = self._index_of_used

        def add(start: int, stop: int) -> None:
            rows = X.indptr[start : stop + 1], X.indices, X.data
            trees = start_pass(self, index.steps, index.levels[-1])
            add_sparse_by_bitvectors(*rows, slots, index, trees, sums[start:stop])

        run_blocks(add, len(sums), _ROWS_PER_TASK)

    @cached_property
    def _index_of_used(self) -> tuple[np.ndarray, BitvectorIndex]:
        """An index of only the features that have a split, and each feature's place in it."""
        used, splits = np.unique(self.splits[:, FEATURE]), self.splits.copy()
        slots = np.full(self.n_features, -1, np.int32)
        slots[used] = np.arange(len(used))
        splits[:, FEATURE] = slots[splits[:, FEATURE]]
        return slots, make_bitvectors(splits, self.thresholds, self.category_sets, len(used))

    def _index_for(self, n_rows: int) -> BitvectorIndex | None:
        """None until walking has cost as much as the index does: a fold's forest is used once."""
        state = vars(self)
        state["_rows_seen"] = seen = state.get("_rows_seen", 0) + n_rows
        cost = _WALKS_TO_BEGIN + _WALKS_A_SPLIT * len(self.splits)
        return self._index if seen * self.n_trees >= cost else None

    @cached_property
    def _index(self) -> BitvectorIndex | None:
        """For many rows at once, where it pays. It gives the same sums to the last bit."""
        if bitvector_cycles(self.sizes, self.n_features) >= walking_cycles(self.sizes):
            return None
        return make_bitvectors(self.splits, self.thresholds, self.category_sets, self.n_features)

    def depth(self) -> int:
        """The most splits on the way to any leaf."""
        depth, links = 0, self.roots
        while (links >= 0).any():
            depth, links = depth + 1, np.unique(self.splits[links[links >= 0], LEFT:])
        return depth

    def part(self, start: int, stop: int) -> "Forest":
        """The trees from `start` up to `stop`. A LightGBM round of K > 2 classes is K trees."""
        before, end = self.sizes[:start].sum(axis=0), self.sizes[:stop].sum(axis=0)
        splits, values, sets = map(slice, before, end)
        roots, moved = _renumbered(self.roots[start:stop], self.splits[splits], -before)
        return replace(
            self,
            roots=roots,
            columns=self.columns[start:stop],
            sizes=self.sizes[start:stop],
            splits=moved,
            thresholds=self.thresholds[splits],
            category_sets=self.category_sets[sets],
            values=self.values[values],
        )

    @classmethod
    def join(cls, forests: Sequence["Forest"]) -> "Forest":
        """One forest that scores the sum of several with the same features and outputs."""
        totals = np.array([forest.sizes.sum(axis=0) for forest in forests])
        starts = np.cumsum(totals, axis=0) - totals
        width = max(forest.category_sets.shape[1] for forest in forests)
        sets = np.zeros((totals[:, 2].sum(), width), np.uint8)
        links = []
        for forest, start in zip(forests, starts, strict=True):
            links.append(_renumbered(forest.roots, forest.splits, start))
            count, used = forest.category_sets.shape
            sets[start[2] : start[2] + count, :used] = forest.category_sets
        return replace(
            forests[0],
            roots=np.concatenate([roots for roots, _ in links]),
            columns=np.concatenate([forest.columns for forest in forests]),
            sizes=np.concatenate([forest.sizes for forest in forests]),
            splits=np.concatenate([splits for _, splits in links]),
            thresholds=np.concatenate([forest.thresholds for forest in forests]),
            category_sets=sets,
            values=np.concatenate([forest.values for forest in forests]),
        )

    def _check_state(self) -> None:
        for count in (self.n_features, self.n_outputs):
            require(isinstance(count, int) and count > 0, "a forest has features and outputs")
        require_array(self.roots, "roots", kind="i")
        require_array(self.columns, "columns", kind="i", shape=(self.n_trees,))
        require_array(self.sizes, "sizes", kind="i", shape=(self.n_trees, 3))
        require_array(self.splits, "splits", kind="i", shape=(None, 4))
        require_array(self.thresholds, "thresholds", shape=(len(self.splits),))
        require_array(self.category_sets, "category_sets", kind="u", shape=(None, None))
        require(self.category_sets.shape[1] or not len(self.category_sets), "sets have bits")
        require_array(self.values, "values", shape=(None, None))
        require(
            all(a.dtype == np.int32 for a in (self.roots, self.columns, self.sizes, self.splits))
            and self.thresholds.dtype == self.values.dtype == np.float64
            and self.category_sets.dtype == np.uint8,
            "a forest's arrays have their proper types",
        )
        require(np.isfinite(self.values).all(), "leaf values are finite")
        require(not np.isnan(self.thresholds).any(), "thresholds are numbers")
        width = self.values.shape[1]
        require(
            width > 0 and _within(self.columns, 0, self.n_outputs - width + 1).all(),
            "leaves add to existing outputs",
        )
        require(_within(self.splits[:, FEATURE], 0, self.n_features).all(), "features exist")
        self._check_links()

    def _check_links(self) -> None:
        lengths = [len(self.splits), len(self.values), len(self.category_sets)]
        require(
            (self.sizes >= 0).all() and self.sizes.sum(axis=0).tolist() == lengths,
            "the trees' sizes add up",
        )
        ends = np.cumsum(self.sizes, axis=0)
        starts = ends - self.sizes

        def lead_on(links: np.ndarray, tree: np.ndarray, earliest: np.ndarray) -> bool:
            to_split = _within(links, earliest, ends[tree, 0])
            return bool((to_split | _within(~links, starts[tree, 1], ends[tree, 1])).all())

        trees = np.arange(self.n_trees)
        owner = np.repeat(trees, self.sizes[:, 0])
        following = np.arange(1, len(owner) + 1)
        require(
            lead_on(self.roots, trees, starts[:, 0])
            and all(lead_on(self.splits[:, side], owner, following) for side in (LEFT, RIGHT)),
            "every link leads down its own tree",
        )
        rules = self.splits[:, RULE]
        names_set = _within(rules, starts[owner, 2] + FIRST_SET, ends[owner, 2] + FIRST_SET)
        require((_within(rules, 0, FIRST_SET) | names_set).all(), "category sets exist")


def float_block(X: np.ndarray) -> np.ndarray:
    """Rows in the one form that the loops are compiled for; a view where they have it already."""
    block = np.ascontiguousarray(X, dtype=np.float64).view()
    block.flags.writeable = False
    return block


def bit_sets(owners: np.ndarray, codes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`category_sets`, from each member's set and code."""
    sets = np.zeros(shape, np.uint8)
    np.bitwise_or.at(sets, (owners, codes >> 3), (1 << (codes & 7)).astype(np.uint8))
    return sets


def _within(values: np.ndarray, low: np.ndarray | int, high: np.ndarray | int) -> np.ndarray:
    return (values >= low) & (values < high)


def _renumbered(
    roots: np.ndarray, splits: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Roots and splits after the splits, values and category sets have moved by `shift`."""
    by_splits, by_values, by_sets = shift.astype(np.int32)
    moved = splits.copy()
    moved[:, LEFT:] += np.where(splits[:, LEFT:] < 0, -by_values, by_splits)
    moved[:, RULE] += (splits[:, RULE] >= FIRST_SET) * by_sets
    return roots + np.where(roots < 0, -by_values, by_splits), moved
