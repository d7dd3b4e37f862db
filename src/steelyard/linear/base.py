"""What follows from `coef_` and `intercept_`, however they were found."""

from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.utils import get_tags

from steelyard._support.state import require_array
from steelyard.estimator.base import Classifier, Training
from steelyard.estimator.inputs import as_numbers, check_extremes


class LinearClassifier(Classifier):
    """Base of the models whose log probabilities are linear in the features."""

    coef_: np.ndarray
    intercept_: np.ndarray

    def _numbers(self, X: Any) -> Any:
        return as_numbers(X, sparse=get_tags(self).input_tags.sparse)

    def _training_numbers(self, training: Training) -> Any:
        rows = self._numbers(training.features)
        check_extremes(rows, training.features)
        return rows

    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of the second class, or with more classes a column of scores for each."""
        scores = self._numbers(self._features(X)) @ self.coef_.T + self.intercept_
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        scores = self.decision_function(X)
        return expit(np.outer(scores, [-1, 1])) if scores.ndim == 1 else softmax(scores, axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that rounds to 0."""
        scores = self.decision_function(X)
        return log_expit(np.outer(scores, [-1, 1])) if scores.ndim == 1 else log_softmax(scores, 1)

    def _check_state(self) -> None:
        super()._check_state()
        n_scores = 1 if len(self.classes_) == 2 else len(self.classes_)
        require_array(self.coef_, "coef_", shape=(n_scores, self.n_features_in_))
        require_array(self.intercept_, "intercept_", shape=(n_scores,))
