"""Training rows from which members are fitted by plan: our trees on one binned table, or any."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import RegressorMixin, clone

from steelyard._support.frames import take_rows
from steelyard.ensemble.committees import (
    Committee,
    ModelCommittee,
    OnColumns,
    TreeCommittee,
    as_votes,
    drawn_columns,
)
from steelyard.errors import InputError
from steelyard.estimator.base import Training
from steelyard.estimator.folds import copy_groups
from steelyard.estimator.wrapping import class_proba, class_votes, fit_member
from steelyard.features import TableSchema
from steelyard.numerics.threads import run_blocks
from steelyard.sampling import Plan
from steelyard.trees import Forest, TreeClassifier
from steelyard.trees.binning import BinnedTable, bin_table
from steelyard.trees.classifier import column_importances, tree_matrix
from steelyard.trees.forest import float_block
from steelyard.trees.growing import Growth, grow_tree
from steelyard.trees.on_bins import add_scores, by_feature, suits_bins

_SYNTHETIC_CELLS_PER_TASK = 2**16


class MemberRows(NamedTuple):
    """Where a member's rows came from, as positions among its trainer's."""

    drawn: np.ndarray
    #: The under-sample that they were drawn from, if they are not that themselves.
    kept: np.ndarray | None = None
    #: The fitted sampler that they went through next.
    sampler: Any = None


class Bag(NamedTuple):
    """What one member is trained on: a plan, and a weight for each of its rows."""

    plan: Plan
    weights: np.ndarray
    #: A table and its codes, if a sampler built them. The plan then has the rows that it saw.
    built: tuple[Any, np.ndarray] | None = None
    #: The columns to learn from, if not all.
    columns: np.ndarray | None = None
    #: Only for a method that shows it to the user.
    origin: MemberRows | None = None


@dataclass(frozen=True, eq=False)
class FittedMembers:
    """What a method's loop hands back."""

    members: list[Any]
    weights: np.ndarray
    #: The weight of each class in the members' samples; None if it changed from round to round.
    trained: np.ndarray | None = None
    #: For each member or stage, where its rows came from, if the method shows that.
    origins: list[MemberRows | None] = field(default_factory=list)
    #: Fitted attributes of the method's own.
    attributes: dict[str, Any] = field(default_factory=dict)
    warning: str = ""
    #: For each member, the rows that it was trained on, as packed bits.
    in_bag: list[np.ndarray] = field(default_factory=list)
    #: Of the rows that were added to the samples, the share that are copies.
    copied: float = 0.0


@dataclass(frozen=True, eq=False)
class Trainer:
    """Some of the training rows, all of positive weight. Plans count from its own first row."""

    estimator: Any
    training: Training
    #: The positions of its rows in `training`, ascending.
    rows: np.ndarray
    seed: int
    #: How many rows of a large class its members score for calibration, at least.
    least_calibration_rows: ClassVar[int] = 2000

    def subset(self, rows: np.ndarray) -> Self:
        return replace(self, rows=self.rows[rows])

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_classes(self) -> int:
        return len(self.training.classes)

    @cached_property
    def codes(self) -> np.ndarray:
        return self._take(self.training.codes)

    @cached_property
    def weights(self) -> np.ndarray:
        return self._take(self.training.weights)

    @cached_property
    def table(self) -> Any:
        """Its rows as the user gave them."""
        return self._take(self.training.features)

    @cached_property
    def pools(self) -> list[np.ndarray]:
        """The rows of each class."""
        return [np.flatnonzero(self.codes == code) for code in range(self.n_classes)]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=self.n_classes)

    @cached_property
    def class_weights(self) -> np.ndarray:
        return np.bincount(self.codes, self.weights, self.n_classes)

    def _take(self, values: Any) -> Any:
        return values if values.shape[0] == len(self) else take_rows(values, self.rows)

    @property
    def inputs(self) -> Any:
        """Its rows as a committee takes them."""
        return self.table

    def calibration_rows(self) -> np.ndarray:
        """Enough rows to calibrate on: all of a small class, and a sample of a large one."""
        chances = max(self.least_calibration_rows, len(self) / 40) / np.maximum(self.counts, 1)
        draws = np.random.default_rng(self.seed).random(len(self))
        return np.flatnonzero(draws < chances[self.codes])

    def copies(self) -> np.ndarray | None:
        """A number for each row that its copies share; None if no row has any."""
        groups = copy_groups(self.table)
        return groups if groups.max() + 1 < len(groups) else None

    def fit(self, bag: Bag, seed: int) -> Any:
        table, codes = bag.built or (bag.plan.apply(self.table), bag.plan.take(self.codes))
        rows = self.training.classes[codes], bag.weights, seed
        if bag.columns is None:
            return fit_member(self.estimator, table, *rows)
        model = fit_member(self.estimator, drawn_columns(table, bag.columns), *rows)
        return OnColumns(model, bag.columns, table.shape[1])

    def outputs(self, member: Any, voting: bool = False) -> np.ndarray:
        """A member's votes or class shares on these rows."""
        return (class_votes if voting else class_proba)(member, self.table, self.training.classes)

    def shares_where(self, member: Any, wanted: np.ndarray) -> np.ndarray:
        """(classes, rows): a member's class shares on the wanted rows, and 0 on the others."""
        shares, rows = np.zeros((self.n_classes, len(self))), np.flatnonzero(wanted)
        if len(rows):
            shares[:, rows] = self.subset(rows).outputs(member).T
        return shares

    def add_shares(self, member: Any, sums: np.ndarray) -> None:
        sums += self.outputs(member)

    def committee(self, fitted: FittedMembers) -> Committee:
        return ModelCommittee(fitted.members, self.training.classes, fitted.weights)


@dataclass(frozen=True, eq=False)
class TreeTrainer(Trainer):
    """Its members are pairs of a tree and its importances by column."""

    schema: TableSchema
    growth: Growth
    matrix: Any
    binned: BinnedTable
    #: Whether every member that it will score was grown on these bins.
    grew_all: bool
    rescales_leaves: bool = False
    least_calibration_rows = 3000

    @cached_property
    def inputs(self) -> Any:
        return self._take(self.matrix)

    @cached_property
    def _floats(self) -> np.ndarray:
        return float_block(self.inputs)

    @property
    def _is_sparse(self) -> bool:
        return self.binned.zero_bins is not None

    def copies(self) -> np.ndarray | None:
        if self._is_sparse:
            return super().copies()
        first = np.sort(self._take(self.matrix[:, 0]))  # One column often settles it, and fast.
        return None if (first[1:] > first[:-1]).all() else super().copies()

    def fit(self, bag: Bag, seed: int) -> tuple[Forest, np.ndarray]:
        tree, gains = grow_tree(self._table_of(bag), self.growth, seed)
        importances = column_importances(gains, self.schema)
        return _rescaled(tree) if self.rescales_leaves else tree, importances

    def _table_of(self, bag: Bag) -> BinnedTable:
        plan, weights = bag.plan, bag.weights
        if self._is_sparse and (bag.built or plan.synthetic.any()):
            table, codes = bag.built or (plan.apply(self.inputs), plan.take(self.codes))
            matrix = tree_matrix(self.schema, table)
            return bin_table(matrix, self.binned.level_counts, codes, weights, self.n_classes)
        if bag.built:
            table, codes = bag.built
            bins = self.binned.bins_of(self.schema.encode(table))
            return replace(self.binned, bins=bins, codes=codes.astype(np.int32), weights=weights)
        mixed = np.flatnonzero(plan.synthetic)
        rows, merged = _merge_copies(plan, weights, len(self))
        positions = rows if len(self) == self.matrix.shape[0] else self.rows.take(rows)
        codes = self.binned.codes.take(positions)
        if self._is_sparse:
            bins = self.binned.bins[positions]
            return replace(self.binned, bins=bins, codes=codes, weights=merged)
        bins = np.empty((len(rows) + len(mixed), self.matrix.shape[1]), np.uint8)
        self.binned.bins.take(positions, axis=0, out=bins[: len(rows)], mode="clip")
        if len(mixed):
            self._bin_synthetic(plan[mixed], bins[len(rows) :])
            codes = np.concatenate([codes, self.codes.take(plan.source[mixed])], dtype=np.int32)
            merged = np.concatenate([merged, weights[mixed]])
        return replace(self.binned, bins=bins, codes=codes, weights=merged)

    def _bin_synthetic(self, plan: Plan, bins: np.ndarray) -> None:
        inputs, categories = self._floats, np.flatnonzero(self.binned.level_counts)

        def fill(start: int, stop: int) -> None:  # The rows never exist as a whole table of floats.
            bins[start:stop] = self.binned.bins_of(plan[start:stop].apply(inputs, categories))

        run_blocks(fill, len(plan), max(512, _SYNTHETIC_CELLS_PER_TASK // bins.shape[1]))

    def outputs(self, member: tuple[Forest, np.ndarray], voting: bool = False) -> np.ndarray:
        sums = np.zeros((len(self), self.n_classes))
        self.add_shares((as_votes(member[0]), member[1]) if voting else member, sums)
        return sums

    def shares_where(self, member: tuple[Forest, np.ndarray], wanted: np.ndarray) -> np.ndarray:
        return self.outputs(member).T * wanted  # Picking rows out would take longer.

    def add_shares(self, member: tuple[Forest, np.ndarray], sums: np.ndarray) -> None:
        between_bins = self.grew_all and not self.growth.random_thresholds
        if between_bins and not self._is_sparse and suits_bins(member[0], len(self)):
            add_scores(member[0], self.binned, self._blocks, sums)
        else:
            sums += member[0].scores(self.inputs)

    @cached_property
    def _blocks(self) -> np.ndarray:
        return by_feature(self.binned.bins, self.rows)

    def committee(self, fitted: FittedMembers) -> Committee:
        trees, importances = zip(*fitted.members, strict=True)
        template, forest = clone(self.estimator), Forest.join(trees)
        return TreeCommittee(template, self.schema, forest, np.array(importances), fitted.weights)


def _rescaled(tree: Forest) -> Forest:
    """The same tree, with its class shares spread from 0 to 1 as AdaBoost.M2's plausibilities."""
    low, span = tree.values.min(), np.ptp(tree.values)
    return tree if span < 1e-9 else replace(tree, values=(tree.values - low) / span)


def _merge_copies(plan: Plan, weights: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A plan's distinct real rows, ascending, each with the total weight of its copies."""
    weights = np.where(plan.synthetic, 0.0, weights)
    if 8 * len(plan) < n_rows:  # Sorting a small bag beats a pass over all rows.
        rows, places = np.unique(plan.source, return_inverse=True)
        return rows, np.bincount(places, weights)
    totals = np.bincount(plan.source, weights)
    rows = np.flatnonzero(totals > 0)
    return rows, totals.take(rows)


def make_trainer(
    estimator: Any,
    training: Training,
    seed: int,
    shared: bool = True,
    schema: TableSchema | None = None,
) -> Trainer:
    """Our trees share one binned table, if `shared`. Trees that join others get their `schema`."""
    predicts = hasattr(estimator, "predict") and not isinstance(estimator, type)
    if not predicts or isinstance(estimator, RegressorMixin):
        is_count = isinstance(estimator, int)
        advice = f" For so many members, write n_estimators={estimator}." if is_count else ""
        raise InputError(
            f"estimator must be a classifier, such as TreeClassifier(), not {estimator!r}.{advice}"
        )
    rows = np.flatnonzero(training.weights > 0)
    if type(estimator) is not TreeClassifier or not shared:  # A subclass may fit in its own way.
        return Trainer(estimator, training, rows, seed)
    grew_all = schema is None
    schema = schema or TableSchema.fit(training.features, training.codes, to_be_saved=True)
    growth = estimator.growth(len(schema.sources))
    matrix = tree_matrix(schema, training.features)
    binned = bin_table(matrix, schema.level_counts, training.codes, training.weights)
    return TreeTrainer(estimator, training, rows, seed, schema, growth, matrix, binned, grew_all)
