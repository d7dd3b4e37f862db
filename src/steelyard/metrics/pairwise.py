"""Distances between rows of categories."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from steelyard.errors import InputError
from steelyard.estimator.inputs import align_columns, as_numbers, check_target, remember_columns
from steelyard.estimator.parameters import check_positive, parameters
from steelyard.numerics.points import class_shares, value_differences


@parameters
class ValueDifferenceMetric(BaseEstimator):
    """Two categories are near if the classes have the same shares in both.

    Stanfill and Waltz (1986). The table holds codes from 0, as `OrdinalEncoder` gives them.

    Parameters
    ----------
    n_categories : "auto" or list of int, default="auto"
        How many codes each column has. "auto" goes by the largest.
    k : float, default=1
        The order of the norm between two categories' class shares.
    r : float, default=2
        The power of each column's distance in their sum.

    Attributes
    ----------
    n_categories_ : ndarray of shape (n_features,)
    proba_per_class_ : list of ndarray of shape (n_categories, n_classes)

    Examples
    --------
    >>> metric = ValueDifferenceMetric().fit([[0], [0], [1], [2]], [0, 1, 1, 1])
    >>> metric.pairwise([[1]], [[0], [2]]).tolist()
    [[1.0, 0.0]]
    """

    _: KW_ONLY
    n_categories: Any = "auto"
    k: float = 1
    r: float = 2

    def fit(self, X: Any, y: Any) -> Self:
        """Learn each category's class shares."""
        levels = _codes(remember_columns(self, X))
        classes, codes = check_target(y, len(levels))
        least, given = levels.max(axis=0) + 1, self.n_categories
        counts = least if isinstance(given, str) and given == "auto" else np.asarray(given)
        if counts.shape != least.shape or counts.dtype.kind not in "iu" or (counts < least).any():
            raise InputError(f"n_categories must be 'auto', or at least {least.tolist()}.")
        self.n_categories_ = counts
        self.proba_per_class_ = [
            class_shares(column, codes, len(classes), int(count))
            for column, count in zip(levels.T, counts, strict=True)
        ]
        return self

    def pairwise(self, X: Any, Y: Any = None) -> np.ndarray:
        """The distance from each row of `X` to each row of `Y`, which is `X` by default."""
        check_is_fitted(self)
        k, r = check_positive("k", self.k), check_positive("r", self.r)
        return value_differences(self._shares(X), self._shares(X if Y is None else Y), k, r)

    def _shares(self, X: Any) -> np.ndarray:
        levels = _codes(align_columns(self, X))
        beyond = np.flatnonzero(levels.max(axis=0) >= self.n_categories_)
        if len(beyond):
            raise InputError(f"Column {beyond[0]} has a code that n_categories does not cover.")
        return np.array([x[own] for x, own in zip(self.proba_per_class_, levels.T, strict=True)])


def _codes(X: Any) -> np.ndarray:
    numbers = as_numbers(X)
    if (numbers < 0).any() or (numbers % 1).any():
        raise InputError("Categories must be codes from 0. Put OrdinalEncoder before this metric.")
    return numbers.astype(np.intp)
