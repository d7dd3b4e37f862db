"""What follows from `coef_` and `intercept_`, however they were found."""

from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.utils import Tags

from steelyard._support.state import require_array
from steelyard.estimator.base import Classifier, Training, best_class
from steelyard.estimator.inputs import as_numbers, check_extremes, linear_scores
from steelyard.numerics.pooling import softmax


class LinearClassifier(Classifier):
    """Base of the models whose log probabilities are linear in the features."""

    coef_: np.ndarray
    intercept_: np.ndarray
    _takes_sparse = False

    def _numbers(self, X: Any) -> Any:
        return as_numbers(X, sparse=self._takes_sparse, keep_float32=True)

    def _training_numbers(self, training: Training) -> Any:
        rows = self._numbers(training.features)
        check_extremes(rows, training.features)
        return rows

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of the second class, or with more classes a column of scores for each."""
        X = self._features(X)
        scores = linear_scores(X, self.coef_, self.intercept_, sparse=self._takes_sparse)
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return softmax(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        scores = self.decision_function(X)
        return self.classes_[best_class(scores)]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        scores = self.decision_function(X)
        return log_expit(np.outer(scores, [-1, 1])) if scores.ndim == 1 else log_softmax(scores, 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _check_state(self) -> None:
        super()._check_state()
        n_scores = 1 if len(self.classes_) == 2 else len(self.classes_)
        require_array(self.coef_, "coef_", shape=(n_scores, self.n_features_in_))
        require_array(self.intercept_, "intercept_", shape=(n_scores,))
