"""A quick model with which a suspicion is tried on the data. It is never part of the result."""

import numpy as np
from scipy.special import softmax

from steelyard.auto.search.learners.models import by_class
from steelyard.auto.validation.fields import Field
from steelyard.features.scaling import Scaling
from steelyard.features.target_encoding import MANY_LEVELS
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.logistic import fit_logistic
from steelyard.trees.binning import bin_table
from steelyard.trees.random_forests import extra_trees

_TREES = 20
_MOST_COLUMNS = 200


class Probe:
    """The mean of a logistic regression and a small forest."""

    def __init__(self, matrix: Floats, level_counts: Ints, codes: Ints) -> None:
        some = np.sort(np.random.default_rng(0).permutation(matrix.shape[1])[:_MOST_COLUMNS])
        matrix, level_counts = matrix[:, some], level_counts[some]
        self._matrix = np.where((level_counts > 0) & (matrix >= MANY_LEVELS), np.nan, matrix)
        self._levels, self._codes = np.minimum(level_counts, MANY_LEVELS), codes
        self._scaled = Scaling.fit(self._matrix, self._levels, "log").transform(self._matrix)

    @classmethod
    def of(cls, fields: list[Field], rows: Ints, codes: Ints) -> "Probe":
        matrix = np.column_stack([field.values[rows] for field in fields])
        return cls(matrix, np.array([len(field.levels) for field in fields]), codes)

    def probabilities(self, train: Ints, weights: Floats, held: Ints) -> Floats:
        """For the rows `held`, from the rows `train` with these weights."""
        codes, n_classes = self._codes[train], int(self._codes.max()) + 1
        shares = np.bincount(codes, weights, n_classes) + 0.5
        proba = np.tile(shares / shares.sum(), (len(held), 1))
        if np.ptp(codes) == 0:
            return proba
        line = fit_logistic(self._scaled[train], codes, weights, n_classes, alpha=3.0, tol=1e-4)
        linear = softmax(by_class(self._scaled[held] @ line.coef.T + line.intercept), axis=1)
        table = bin_table(self._matrix[train], self._levels, codes, weights)
        leaf = int(np.clip(len(train) // 200, 2, 50))
        votes = extra_trees(table, _TREES, min_samples_leaf=leaf).scores(self._matrix[held])
        proba = 0.02 * proba + 0.49 * linear
        proba[:, : votes.shape[1]] += 0.49 * votes / _TREES
        return proba
