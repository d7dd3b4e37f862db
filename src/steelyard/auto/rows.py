"""Training rows as the search sees them: encoded, distinct and weighted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from steelyard.estimator.folds import Split
from steelyard.features.derived import LARGEST_VALUE, Arithmetic, Crosses
from steelyard.numerics.arrays import Flags, Floats, Ints

_FADED = 0.01


@dataclass(frozen=True, eq=False)
class SplitFeatures:
    """Features that were learnt from labels, so that each split has its own values of them."""

    features: Ints
    #: (splits, rows, features)
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class DerivedFeatures:
    """What the search for features found on one split's training rows."""

    arithmetic: Arithmetic | None
    crosses: Crosses | None
    #: What the crosses give each row of the table. A training row's are from other inner folds.
    rates: np.ndarray
    #: The monotone constraint on each formula.
    signs: Ints

    @property
    def steps(self) -> tuple[Arithmetic | Crosses, ...]:
        return tuple(step for step in (self.arithmetic, self.crosses) if step is not None)

    def added_to(self, rows: "Rows") -> "Rows":
        matrix = rows.matrix if self.arithmetic is None else self.arithmetic.transform(rows.matrix)
        matrix, signs = np.hstack([matrix, self.rates]), np.r_[rows.signs, self.signs]
        n_derived = matrix.shape[1] - rows.matrix.shape[1]
        rows = replace(rows, derived=(), n_derived=n_derived)
        return rows.with_features(matrix, rows.level_counts, signs)


@dataclass(frozen=True, eq=False)
class Rows:
    """A schema's matrix with its labels.

    `units` numbers the rows that must stay together (a group, or equal features), and `stakes` is
    what getting each row wrong costs. `times` is each row's rank in time, if rows have times.
    `places` has each given row's position here, or -1; it and `splits` are of the whole table only.
    `signs` is 1 for a feature with which the second class's score may only rise, -1 or 0.
    """

    matrix: Floats
    level_counts: Ints
    codes: Ints
    n_classes: int
    weights: Floats
    units: Ints
    stakes: Floats
    times: Ints | None = None
    places: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    splits: Sequence[Split] = ()
    signs: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    #: The last rank in time at which each row's label had not arrived, if labels come late.
    arrivals: Ints | None = None
    #: What each row counts for in learning, against the latest, if old rows should fade.
    recency: Floats | None = None
    by_split: SplitFeatures | None = None
    #: For each of the last features, the last rank in time whose labels helped to select it.
    selected_after: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    #: For each split and then for all rows, if any of them found a derived feature.
    derived: tuple[DerivedFeatures, ...] = ()
    #: How many of the matrix's last features are derived.
    n_derived: int = 0
    #: What the folds inside a split keep together, if not `units`.
    inner_units: Ints | None = None
    #: Whether class shares leap up and down in time, with nothing in the features to foretell it.
    in_bursts: bool = False
    #: The schema's features whose levels the user said will return, so that each one is learnt.
    recurring: tuple[int, ...] = ()
    #: The schema's features that are ids of entities. No member sees them.
    ids: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "signs", _padded(self.signs, self.matrix.shape[1]))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Ints) -> "Rows":
        return replace(
            self,
            matrix=self.matrix[rows],
            codes=self.codes[rows],
            weights=self.weights[rows],
            units=self.units[rows],
            inner_units=None if self.inner_units is None else self.inner_units[rows],
            stakes=self.stakes[rows],
            times=None if self.times is None else self.times[rows],
            splits=(),
            by_split=None,
            derived=(),
            arrivals=None,
            recency=None,
        )

    def faded(self, train: Ints) -> tuple[Ints, Floats]:
        """Those of these rows that still count after the last of them, and by what factor."""
        factors = np.ones(len(train)) if self.recency is None else self.recency[train]
        factors = factors / factors.max()
        return train[factors > _FADED], factors[factors > _FADED]

    def seen_by(self, held: Ints) -> "Rows":
        """With features that know no label of the split that holds out these rows."""
        is_early = self.times is not None and self.selected_after >= self.times[held].min()
        unselected = np.flatnonzero(is_early) - len(self.selected_after)
        if self.by_split is None and not self.derived and not len(unselected):
            return self
        split = [np.array_equal(own, held) for _, own in self.splits].index(True)
        rows = self
        if self.by_split is not None or len(unselected):
            rows = replace(self, matrix=self.matrix.copy())
            rows.matrix[:, unselected] = np.nan
        if self.by_split is not None:
            rows.matrix[:, self.by_split.features] = self.by_split.values[split]
        return self.derived[split].added_to(rows) if self.derived else rows

    def without_ids(self) -> "Rows":
        """As members see them: the ids are always missing, and so never used."""
        if not self.ids:
            return self
        rows = replace(self, matrix=self.matrix.copy(), level_counts=self.level_counts.copy())
        rows.matrix[:, self.ids], rows.level_counts[list(self.ids)] = np.nan, 0
        return rows

    def with_features(
        self, matrix: Floats, level_counts: Ints | None = None, signs: Ints | None = None
    ) -> "Rows":
        """The same rows with other features; any beyond those described are free numbers."""
        counts, signs = _padded(level_counts, matrix.shape[1]), _padded(signs, matrix.shape[1])
        return replace(self, matrix=matrix, level_counts=counts, signs=signs)

    @property
    def originals(self) -> Ints:
        """For each row, the position of a given row that it stands for."""
        given = np.zeros(len(self), np.intp)
        given[self.places[self.places >= 0]] = np.flatnonzero(self.places >= 0)
        return given

    @property
    def class_counts(self) -> Ints:
        return np.bincount(self.codes, minlength=self.n_classes)

    @property
    def class_weights(self) -> Floats:
        return np.bincount(self.codes, self.weights, self.n_classes).astype(np.float64)

    @property
    def one_row(self) -> float:
        """What a row of the least sampled class weighs: the unit of evidence."""
        counts = self.class_counts
        return float((self.class_weights[counts > 0] / counts[counts > 0]).min())


def _padded(values: Ints | None, length: int) -> Ints:
    padded = np.zeros(length, dtype=np.intp)
    if values is not None:
        padded[: len(values)] = values
    return padded


def is_rare(codes: Ints) -> Flags:
    """Whether each row is of any class but the commonest."""
    return np.asarray(codes != np.bincount(codes).argmax())


def bounded(matrix: Floats) -> Floats:
    matrix = np.asarray(matrix, dtype=np.float64)
    most, least = (x.reduce(matrix, axis=None, initial=0.0) for x in (np.fmax, np.fmin))
    if max(most, -least) <= LARGEST_VALUE:
        return matrix
    return np.clip(matrix, -LARGEST_VALUE, LARGEST_VALUE)
