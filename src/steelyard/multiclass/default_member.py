"""The `estimator` that a wrapper clones: the user's, or a default that suits the table."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import get_tags

from steelyard._support.frames import is_frame, to_pandas
from steelyard._support.state import require, require_array
from steelyard.errors import InputError
from steelyard.estimator.base import Classifier
from steelyard.estimator.inputs import as_numbers, check_weights
from steelyard.estimator.wrapping import require_members
from steelyard.features import TableEncoder
from steelyard.linear import NewtonLogisticRegression
from steelyard.numerics.extremes import LARGEST_NUMBER, column_ranges


class FilledLogistic(NewtonLogisticRegression):
    """The default member for numbers. A missing value in a new row is imputed by the mean."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        super().fit(X, y, sample_weight)
        rows = as_numbers(X, sparse=True)
        weights = check_weights(sample_weight, rows.shape[0])
        self.fills_ = rows.T @ (weights / weights.sum())
        return self

    def _features(self, X: Any) -> Any:
        rows = as_numbers(super()._features(X), sparse=True, allow_nan=True)
        if not np.isnan(rows.data if sparse.issparse(rows) else rows).any():
            return rows
        if not sparse.issparse(rows):
            return np.where(np.isnan(rows), self.fills_, rows)
        filled = np.where(np.isnan(rows.data), self.fills_[rows.indices], rows.data)
        return sparse.csr_array((filled, rows.indices, rows.indptr), shape=rows.shape)

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.fills_, "fills_", shape=(self.n_features_in_,))


class EncodedLogistic(Classifier):
    """`TableEncoder`, then logistic regression: the default for all but plain, complete numbers."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table = self._start_fit(X, y, sample_weight).features
        self.encoder_ = TableEncoder().fit(table)
        rows = self.encoder_.transform(table)
        self.model_ = NewtonLogisticRegression().fit(rows, y, sample_weight)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.model_.predict_proba(self.encoder_.transform(X))

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.encoder_, TableEncoder), "a member has its encoder")
        require_members([self.model_], 1)


def member_template(estimator: Any, X: Any) -> Any:
    """The estimator to clone for this table: the user's, or else logistic regression."""
    if estimator is None:
        return FilledLogistic() if _is_plain_numbers(X) else EncodedLogistic()
    if not isinstance(estimator, BaseEstimator) or not is_classifier(estimator):
        raise InputError(
            f"estimator must be an instance of a scikit-learn classifier, not {estimator!r}."
        )
    if get_tags(estimator).input_tags.pairwise:
        raise InputError(
            "The estimator takes a precomputed kernel or distance matrix, which cannot be split "
            "or resampled by rows. Pass the features, and give it the kernel as a name or function."
        )
    return estimator


def _is_plain_numbers(X: Any) -> bool:
    """Whether logistic regression can take the table as it stands."""
    kinds = to_pandas(X).dtypes if is_frame(X) else [X.dtype]
    if not all(kind.kind in "biuf" for kind in kinds):
        return False
    rows = as_numbers(X, sparse=True, allow_nan=True)
    if sparse.issparse(rows):  # Encoding makes it dense, which only a missing value is worth.
        return not np.isnan(rows.data).any()
    if np.isnan(rows).any():
        return False
    whole, inliers = column_ranges(rows)
    return bool((whole == inliers).all() and np.abs(whole).max() < LARGEST_NUMBER)
