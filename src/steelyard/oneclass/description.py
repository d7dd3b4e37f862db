"""What all novelty detectors share: scikit-learn's outlier conventions, and the threshold."""

from itertools import islice
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from steelyard.errors import InputError
from steelyard.estimator.folds import Split, copy_groups, splits_of, stratified_folds
from steelyard.estimator.inputs import (
    align_columns,
    as_numbers,
    check_extremes,
    remember_columns,
    require_columns,
)
from steelyard.estimator.parameters import check_positive
from steelyard.numerics.extremes import column_ranges

#: This many held-out scores fix the rejected share to within about a third of a per cent.
ENOUGH_SCORES = 5000
_FOLDS = 10
_MAX_OUTLIER_SHARE = 0.02


class Description(OutlierMixin, BaseEstimator):
    """Base of the estimators that draw a boundary around one class."""

    nu: float
    offset_: float
    n_features_in_: int

    def _numbers(self, X: Any) -> Any:
        return as_numbers(X)

    @property
    def _robust_to_extremes(self) -> bool:
        return True

    def _start_fit(self, X: Any) -> Any:
        check_positive("nu", self.nu, most=1)
        table = remember_columns(self, X)
        rows = self._numbers(table)
        check_extremes(rows, table, are_harmless=self._robust_to_extremes)
        return rows

    def _check_fitted(self) -> None:
        if "offset_" not in vars(self):  # scikit-learn's check takes as long as scoring a row.
            check_is_fitted(self)

    def _features(self, X: Any) -> Any:
        self._check_fitted()
        return self._numbers(align_columns(self, X))

    def _scores(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def score_samples(self, X: Any) -> np.ndarray:
        """How typical each row is: the lower, the more abnormal."""
        return self._scores(self._features(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """`score_samples` less `offset_`: negative outside the boundary."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """+1 for rows inside the boundary or on it, -1 for the others."""
        return np.where(self.decision_function(X) >= 0, 1, -1)

    def _set_offset(self, held_out: np.ndarray, outlier_share: float) -> None:
        """Set `offset_` so that a new row scores below it with probability `nu`.

        `outlier_share` is the share of rows that were left out, whose like will be rejected anyway.
        """
        share = max((self.nu - outlier_share) / (1 - outlier_share), self.nu / 2)
        threshold = float(np.quantile(held_out, share, method="weibull"))
        # Rows that tie with the threshold are inside, however their scores happen to round.
        self.offset_ = threshold - 1e-9 * abs(threshold)

    def _check_state(self) -> None:
        require_columns(self)


def without_outliers(X: np.ndarray) -> tuple[np.ndarray, float]:
    """The rows without an extreme cell, and the share that had one.

    A few such rows would set every mean and scale. Many are a part of the class, and stay.
    """
    whole, (low, high) = column_ranges(X)
    if (whole == (low, high)).all():
        return X, 0.0
    is_outlier = ((low > X) | (high < X)).any(axis=1)
    if not 0 < is_outlier.sum() <= min(max(3, _MAX_OUTLIER_SHARE * len(X)), len(X) / 10):
        return X, 0.0
    return X[~is_outlier], float(is_outlier.mean())


def holdout_groups(X: Any) -> np.ndarray:
    """The groups in which rows are held out: copies of a row go together."""
    if X.shape[0] < 2:
        raise InputError("A description needs two rows or more, and got 1 sample.")
    groups = copy_groups(X)
    return groups if groups.any() else np.arange(len(groups))


def sample_rows(n_rows: int, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(n_rows)[:most])


def holdout_splits(X: Any, seed: int) -> list[Split]:
    """As many of ten folds as hold enough rows between them."""
    folds = stratified_folds(np.zeros(X.shape[0], np.intp), _FOLDS, holdout_groups(X), seed)
    n_folds = 1 + int(np.bincount(folds).cumsum().searchsorted(ENOUGH_SCORES))
    return list(islice(splits_of(folds), n_folds))


def at_most_distinct(count: int, X: np.ndarray) -> int:
    """No more groups than there are different rows to fill them."""
    if count == 1 or len(set(map(bytes, X[: 10 * count] + 0.0))) >= count:
        return count
    return min(count, len(np.unique(X, axis=0)))
