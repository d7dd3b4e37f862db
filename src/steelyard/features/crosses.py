"""Counts and class rates for combinations of columns, such as a carrier on a day."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.features.target_encoding import class_rates, rare_classes
from steelyard.numerics.arrays import Floats, Ints, plain_doubles
from steelyard.numerics.bits import count_below
from steelyard.numerics.compiled import compiled
from steelyard.numerics.privacy import FEWEST_ROWS, coarsened

MOST_VALUES = 64
_BANDS = 8


def cuts_of(column: Floats, n_levels: int) -> Floats:
    """Where to divide a number into bins: between its values if they are few, else at quantiles."""
    known = column[:0] if n_levels else column[~np.isnan(column)]
    values, counts = np.unique(known, return_counts=True)
    if len(values) <= MOST_VALUES:
        return values[:-1][counts[:-1] >= FEWEST_ROWS]
    quantiles = np.quantile(known, np.arange(1, _BANDS) / _BANDS, method="lower")
    return np.unique(coarsened(quantiles, np.sort(known)))


def count_bins(cuts: Floats, n_levels: int) -> int:
    """The last bin is for gaps."""
    return int(n_levels or len(cuts) + 1) + 1


@compiled
def find_bins(column: Floats, cuts: Floats, n_bins: int) -> Ints:
    """How many cuts lie below each value; with no cuts, the value is a category's code."""
    bins = np.empty(len(column), np.int64)
    count_below(cuts, column, len(column), bins)
    for row in range(len(column)):
        at = bins[row] if len(cuts) else column[row]
        bins[row] = at if column[row] == column[row] and 0 <= at < n_bins - 1 else n_bins - 1
    return bins


@dataclass(frozen=True, eq=False)
class Crosses:
    """Appends, for each cross of features, the class rates and the size of the row's combination.

    Attributes
    ----------
    features, cuts, n_bins : the features that take part, and how `find_bins` divides each.
    strides : (features, crosses). A row's bins times these are its key in each cross.
    keys : for each cross, the ascending keys of the combinations that training saw.
    tables : for each cross, a row of figures for each key, and a last one for any other.
    """

    features: Ints
    cuts: tuple[Floats, ...]
    n_bins: Ints
    strides: Ints
    keys: tuple[Ints, ...]
    tables: tuple[Floats, ...]

    @classmethod
    def fit_transform(
        cls,
        matrix: Floats,
        crosses: Sequence[Sequence[int]],
        level_counts: Ints,
        codes: Ints,
        folds: Ints,
    ) -> tuple["Crosses", Floats]:
        """The step, and the training rows with each one's figures taken from the other folds."""
        features = np.unique(np.concatenate(crosses))
        cuts = tuple(cuts_of(matrix[:, f], level_counts[f]) for f in features.tolist())
        n_bins = np.array(list(map(count_bins, cuts, level_counts[features])))
        strides = np.zeros((len(features), len(crosses)), np.int64)
        for number, cross in enumerate(crosses):
            parts = np.searchsorted(features, cross)
            strides[parts, number] = np.cumprod(np.r_[1, n_bins[parts][:-1]])

        classes = rare_classes(codes)
        keys, tables, appended = [], [], []
        bins = list(map(find_bins, np.ascontiguousarray(matrix.T[features]), cuts, n_bins))
        for row_keys in strides.T @ bins:
            seen, cells, counts = np.unique(row_keys, return_inverse=True, return_counts=True)
            common = counts >= FEWEST_ROWS
            keys.append(seen[common])
            tables.append(_figures(cells, len(seen), classes)[np.r_[common, True]])
            figures = np.empty((len(matrix), tables[-1].shape[1]))
            for fold in np.unique(folds):
                own = folds == fold
                figures[own] = _figures(cells[~own], len(seen), classes[~own])[cells[own]]
            appended.append(figures)
        step = cls(features, cuts, n_bins, strides, tuple(keys), tuple(tables))
        return step, np.hstack([matrix, *appended])

    def transform(self, matrix: Floats) -> Floats:
        require(self.features.max() < matrix.shape[1], "the crossed features exist")
        rows = plain_doubles(matrix)
        return _extend(rows, self.features, self.n_bins, self.strides, *self._joined)

    @cached_property
    def _joined(self) -> tuple[np.ndarray, ...]:
        """Cuts, keys and tables end to end, then where each one's cuts and keys start."""
        starts = (np.cumsum([0, *map(len, parts)]) for parts in (self.cuts, self.keys))
        return *map(np.concatenate, (self.cuts, self.keys, self.tables)), *starts

    def _check_state(self) -> None:
        require_array(self.features, "the crossed features", kind="i")
        require(len(self.features) and self.features.min() >= 0, "some features are crossed")
        require_array(self.n_bins, "the counts of bins", kind="i", shape=self.features.shape)
        shape = len(self.features), len(self.keys)
        require_array(self.strides, "the crosses' strides", kind="i", shape=shape)
        require(
            (len(self.cuts), len(self.tables)) == shape and len(self.keys),
            "each crossed feature has cuts, and each cross a table",
        )
        for cuts in self.cuts:
            require_array(cuts, "a crossed feature's cuts")
        for keys, table in zip(self.keys, self.tables, strict=True):
            require_array(keys, "a cross's keys", kind="i")
            require_array(table, "a cross's figures", shape=(len(keys) + 1, None))
            require(table.shape[1] == self.tables[0].shape[1], "crosses have the same figures")


def _figures(cells: Ints, n_cells: int, classes: np.ndarray) -> Floats:
    """A row for each cell and one for none, whose figures the cells with too few rows share."""
    common = np.bincount(cells)[cells] >= FEWEST_ROWS
    return class_rates(np.where(common, cells, n_cells), n_cells + 1, classes)


@compiled
def _extend(
    matrix: Floats,
    features: Ints,
    n_bins: Ints,
    strides: Ints,
    cuts: Floats,
    keys: Ints,
    tables: Floats,
    cut_starts: Ints,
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
        bins = find_bins(column, cuts[cut_starts[j] : cut_starts[j + 1]], n_bins[j])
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
