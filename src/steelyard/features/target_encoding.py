"""Target encoding (mean encoding): shrunk, out-of-fold class rates for a category's levels."""

from dataclasses import dataclass

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.estimator.folds import splits_of
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.privacy import FEWEST_ROWS

MANY_LEVELS = 40
_PRIOR_ROWS = 10.0
_MOST_COMPARED = 6
_GRAIN = 2.0**-24


@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """Appends a level's class rates and size, and how far a row's numbers are from its level's.

    The category itself keeps only its commonest levels.

    Attributes
    ----------
    feature : the category.
    compared : the numbers that are compared with their level's mean, on a log scale.
    table : a row for each level and a last one for missing and unseen: a log rate for each
        class but the commonest, the log of the level's size, and the means.
    grain : the step to which a distance from the mean is rounded; 0 for none. Where a number never
        varies within a level, the distance is rounding error, which must not be learnt from.
    """

    feature: int
    compared: Ints
    table: Floats
    grain: float = _GRAIN

    @classmethod
    def fit_transform(
        cls,
        matrix: Floats,
        feature: int,
        n_levels: int,
        numbers: Ints,
        codes: Ints,
        folds: Ints,
        fewest: int = FEWEST_ROWS,
    ) -> tuple["TargetEncoding", Floats]:
        """The encoding, and the training rows with each one's figures taken from the other folds.

        A row's own label is thus never part of its features. `numbers` are compared if few. A level
        with under `fewest` rows counts as unseen.
        """
        compared = numbers if len(numbers) <= _MOST_COMPARED else numbers[:0]
        levels = _level_rows(matrix[:, feature], n_levels)
        levels = np.where(np.bincount(levels)[levels] >= fewest, levels, n_levels)
        classes = rare_classes(codes)
        logs = np.arcsinh(matrix[:, compared])
        for values in logs.T:  # The mean of one row would be that row's number.
            values[np.bincount(levels, np.isfinite(values))[levels] < FEWEST_ROWS] = np.nan

        whole = cls(feature, compared, _table(levels, n_levels + 1, classes, logs))
        transformed = whole.transform(matrix)
        for train, held in splits_of(folds):
            table = _table(levels[train], n_levels + 1, classes[train], logs[train])
            transformed[held] = cls(feature, compared, table).transform(matrix[held])
        return whole, transformed

    def transform(self, matrix: Floats) -> Floats:
        levels = matrix[:, self.feature]
        figures = self.table[_level_rows(levels, len(self.table) - 1)]
        means = figures[:, figures.shape[1] - len(self.compared) :]
        means[:] = np.arcsinh(matrix[:, self.compared]) - means
        if self.grain:
            means[:] = np.round(means / self.grain) * self.grain
        extended = np.hstack([matrix, figures])
        extended[levels >= MANY_LEVELS, self.feature] = np.nan
        return extended

    def _check_state(self) -> None:
        require_array(self.compared, "the compared features", kind="i")
        require_array(self.table, "a target encoding", shape=(None, None))
        require(
            isinstance(self.feature, int) and len(self.table) > 0 and 0 <= self.grain < 1,
            "a target encoding has a feature, rows and a grain",
        )


def _level_rows(levels: Floats, n_levels: int) -> Ints:
    return np.where((levels >= 0) & (levels < n_levels), levels, n_levels).astype(np.intp)


def rare_classes(codes: Ints) -> Flags:
    """(rows, classes) whether each row is of each class but the commonest."""
    return codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[1:]


def class_rates(levels: Ints, size: int, classes: Flags) -> Floats:
    """For each level, the log of each class's rate over its prior, then the log of its size.

    The last level stands for none, and has zeros, as has any level that these rows lack.
    """
    named = levels < size - 1
    counts = np.bincount(levels[named], minlength=size)
    priors = (classes.sum(axis=0) + 0.5) / (len(levels) + 1)
    columns = []
    for own, prior in zip(classes.T, priors, strict=True):
        over_prior = np.bincount(levels[named], own[named], size) / prior
        columns.append(np.log((over_prior + _PRIOR_ROWS) / (counts + _PRIOR_ROWS)))
    return np.column_stack([*columns, np.log1p(1000 * counts / max(1, len(levels)))])


def _table(levels: Ints, size: int, classes: Flags, logs: Floats) -> Floats:
    columns = [class_rates(levels, size, classes)]
    for values in logs.T:
        known = (levels < size - 1) & np.isfinite(values)
        seen = np.bincount(levels[known], minlength=size)
        sums = np.bincount(levels[known], values[known], size)
        columns.append(np.divide(sums, seen, out=np.full(size, np.nan), where=seen > 0))
    return np.column_stack(columns)
