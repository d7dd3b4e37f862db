"""Features made from others: a subset, arithmetic, and the class rates of feature crosses."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from steelyard._support.state import require, require_array
from steelyard.estimator.folds import splits_of
from steelyard.features.target_encoding import class_rates, rare_classes
from steelyard.numerics.arrays import Floats, Ints, plain_doubles
from steelyard.numerics.bits import count_below
from steelyard.numerics.compiled import compiled
from steelyard.numerics.privacy import FEWEST_ROWS, coarsened

MOST_VALUES = 64
_BANDS = 8
_LEAST_COVERED = 0.1
#: A cross adds a feature for each class.
MOST_CLASSES_TO_CROSS = 8
MOST_CROSSES = 36
OPERATORS = {"-": np.subtract, "/": np.divide, "*": np.multiply, "+": np.add}
LARGEST_VALUE = 1e30  # Stands in for infinity, and leaves room to square it.


@dataclass(frozen=True, eq=False)
class Subset:
    """Takes some of the features, such as the few of a wide matrix that a learner is given."""

    #: -1 gives a feature that is always missing, in the place of one that was withheld.
    features: Ints

    def transform(self, matrix: Floats) -> Floats:
        taken = matrix.take(self.features, axis=1)
        taken[:, self.features < 0] = np.nan
        return taken

    def _check_state(self) -> None:
        require_array(self.features, "the chosen features", kind="i")


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """Appends formulas, each of two features or earlier formulas.

    Attributes
    ----------
    formulas : (formulas, 3) the operator's position in `OPERATORS`, and its two operands.
    typical : each formula's rounded median in the commonest class, against which it is explained.
    """

    formulas: Ints
    typical: Floats

    @staticmethod
    def combine(operator: int, left: Floats, right: Floats) -> Floats:
        """0 / 0 is missing."""
        with np.errstate(all="ignore"):
            values = list(OPERATORS.values())[operator](left, right)
        return np.asarray(np.minimum(np.maximum(values, -LARGEST_VALUE), LARGEST_VALUE))

    def transform(self, matrix: Floats) -> Floats:
        width = matrix.shape[1]
        extended = np.hstack([matrix, np.zeros((len(matrix), len(self.formulas)))])
        for at, (operator, left, right) in enumerate(self.formulas.tolist(), width):
            extended[:, at] = self.combine(operator, extended[:, left], extended[:, right])
        return extended

    def names(self, features: list[str]) -> list[str]:
        """Such as `(sales - costs) / assets`, given the name of each feature before them."""
        names = list(features)
        for operator, *operands in self.formulas.tolist():
            left, right = (names[x] if x < len(features) else f"({names[x]})" for x in operands)
            names.append(f"{left} {list(OPERATORS)[operator]} {right}")
        return names[len(features) :]

    def _check_state(self) -> None:
        require_array(self.typical, "the formulas' typical values")
        require_array(self.formulas, "the formulas", kind="i", shape=(len(self.typical), 3))
        require(
            (self.formulas >= 0).all() and (self.formulas[:, 0] < len(OPERATORS)).all(),
            "formulas have operators and operands",
        )


def bin_edges(column: Floats, n_levels: int) -> Floats:
    """Where to divide a number into bins: between its values if they are few, else at quantiles."""
    known = column[:0] if n_levels else column[~np.isnan(column)]
    values, counts = np.unique(known, return_counts=True)
    if len(values) <= MOST_VALUES:
        return values[:-1][counts[:-1] >= FEWEST_ROWS]
    quantiles = np.quantile(known, np.arange(1, _BANDS) / _BANDS, method="lower")
    return np.unique(coarsened(quantiles, np.sort(known)))


def count_bins(edges: Floats, n_levels: int) -> int:
    """The last bin is for missing values."""
    return int(n_levels or len(edges) + 1) + 1


@compiled
def find_bins(column: Floats, edges: Floats, n_bins: int) -> Ints:
    """How many edges lie below each value; with no edges, the value is a category's code."""
    bins = np.empty(len(column), np.int64)
    count_below(edges, column, len(column), bins)
    for row in range(len(column)):
        at = bins[row] if len(edges) else column[row]
        bins[row] = at if column[row] == column[row] and 0 <= at < n_bins - 1 else n_bins - 1
    return bins


def is_sparse_pair(left: Floats, right: Floats, fewest: int = FEWEST_ROWS) -> bool:
    """Whether two categories of many levels are worth crossing, by their codes alone.

    Neither may settle the other, and combinations of `fewest` rows must cover enough of the rows.
    """
    firsts, seconds = (pd.factorize(codes, use_na_sentinel=False)[0] for codes in (left, right))
    sizes = np.bincount(pd.factorize(firsts * (seconds.max() + 1) + seconds)[0])
    is_nested = len(sizes) == max(firsts.max(), seconds.max()) + 1
    return not is_nested and bool(sizes[sizes >= fewest].sum() >= _LEAST_COVERED * len(left))


@dataclass(frozen=True, eq=False)
class Crosses:
    """Appends, for each cross of features, the class rates and the size of the row's combination.

    Attributes
    ----------
    features, edges, n_bins : the features that take part, and how `find_bins` divides each.
    strides : (features, crosses). A row's bins times these are its key in each cross.
    keys : for each cross, the ascending keys of the combinations that training saw.
    tables : for each cross, a row of figures for each key, and a last one for any other.
    """

    features: Ints
    edges: tuple[Floats, ...]
    n_bins: Ints
    strides: Ints
    keys: tuple[Ints, ...]
    tables: tuple[Floats, ...]

    @classmethod
    def fit(
        cls,
        matrix: Floats,
        crosses: Mapping[tuple[int, ...], int],
        level_counts: Ints,
        codes: Ints,
        folds: Ints,
    ) -> tuple["Crosses", Floats]:
        """The step, and each training row's figures as taken from the other folds.

        `crosses` has the features of each, and the rows that a combination needs to be kept.
        """
        features = np.unique(np.concatenate(list(crosses)))
        columns = np.ascontiguousarray(matrix.T[features])
        edges = tuple(map(bin_edges, columns, level_counts[features]))
        n_bins = np.array(list(map(count_bins, edges, level_counts[features])))
        strides = np.zeros((len(features), len(crosses)), np.int64)
        for number, cross in enumerate(crosses):
            parts = np.searchsorted(features, cross)
            strides[parts, number] = np.cumprod(np.r_[1, n_bins[parts][:-1]])
        bins, classes = np.array(list(map(find_bins, columns, edges, n_bins))), rare_classes(codes)

        keys, tables, appended = [], [], []
        for row_keys, fewest in zip(strides.T @ bins, crosses.values(), strict=True):
            seen, counts = np.unique(row_keys, return_counts=True)
            keys.append(seen[counts >= fewest])
            size = len(keys[-1]) + 1
            cells = pd.Index(keys[-1]).get_indexer(row_keys) % size
            tables.append(class_rates(cells, size, classes))
            figures = np.empty((len(matrix), tables[-1].shape[1]))
            for train, held in splits_of(folds):
                figures[held] = class_rates(cells[train], size, classes[train])[cells[held]]
            appended.append(figures)
        step = cls(features, edges, n_bins, strides, tuple(keys), tuple(tables))
        return step, np.hstack(appended)

    def names(self, features: list[str]) -> list[str]:
        return [" & ".join(features[x] for x in self.features[own > 0]) for own in self.strides.T]

    def transform(self, matrix: Floats) -> Floats:
        require(self.features.max() < matrix.shape[1], "the crossed features exist")
        rows = plain_doubles(matrix)
        return _extend(rows, self.features, self.n_bins, self.strides, *self._joined)

    @cached_property
    def _joined(self) -> tuple[np.ndarray, ...]:
        """Edges, keys and tables end to end, then where each one's edges and keys start."""
        starts = (np.cumsum([0, *map(len, parts)]) for parts in (self.edges, self.keys))
        return *map(np.concatenate, (self.edges, self.keys, self.tables)), *starts

    def _check_state(self) -> None:
        require_array(self.features, "the crossed features", kind="i")
        require(len(self.features) and self.features.min() >= 0, "some features are crossed")
        require_array(self.n_bins, "the counts of bins", kind="i", shape=self.features.shape)
        shape = len(self.features), len(self.keys)
        require_array(self.strides, "the crosses' strides", kind="i", shape=shape)
        require(
            (len(self.edges), len(self.tables)) == shape and len(self.keys),
            "each crossed feature has bin edges, and each cross a table",
        )
        for edges in self.edges:
            require_array(edges, "a crossed feature's bin edges")
        for keys, table in zip(self.keys, self.tables, strict=True):
            require_array(keys, "a cross's keys", kind="i")
            require_array(table, "a cross's figures", shape=(len(keys) + 1, None))
            require(table.shape[1] == self.tables[0].shape[1], "crosses have the same figures")


@compiled
def _extend(
    matrix: Floats,
    features: Ints,
    n_bins: Ints,
    strides: Ints,
    edges: Floats,
    keys: Ints,
    tables: Floats,
    edge_starts: Ints,
    key_starts: Ints,
) -> Floats:
    (n_rows, width), n_crosses, n_figures = matrix.shape, strides.shape[1], tables.shape[1]
    extended = np.empty((n_rows, width + n_crosses * n_figures))
    row_keys = np.zeros((n_crosses, n_rows), np.int64)
    column, places = np.empty(n_rows), np.empty(n_rows, np.int64)
    for row in range(n_rows):
        for j in range(width):
            extended[row, j] = matrix[row, j]
    for j in range(len(features)):
        for row in range(n_rows):
            column[row] = matrix[row, features[j]]
        bins = find_bins(column, edges[edge_starts[j] : edge_starts[j + 1]], n_bins[j])
        for cross in range(n_crosses):
            for row in range(n_rows):
                row_keys[cross, row] += strides[j, cross] * bins[row]
    for cross in range(n_crosses):
        own_keys = keys[key_starts[cross] : key_starts[cross + 1]]
        count_below(own_keys, row_keys[cross], n_rows, places)
        for row in range(n_rows):
            at = places[row]
            if at < len(own_keys) and own_keys[at] != row_keys[cross, row]:
                at = len(own_keys)
            for k in range(n_figures):
                figure = tables[key_starts[cross] + cross + at, k]
                extended[row, width + cross * n_figures + k] = figure
    return extended
