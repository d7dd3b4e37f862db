"""Decisions of least expected cost, from calibrated probabilities."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator

from steelyard._support.state import require, require_array
from steelyard.calibration import Calibrator, correct_priors
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError
from steelyard.estimator.parameters import check_option, check_priors, parameters
from steelyard.estimator.wrapping import class_proba, class_scores, has_probabilities
from steelyard.meta.base import DecisionWrapper


@parameters
class LeastCostClassifier(DecisionWrapper):
    """Trains on the data as given, calibrates, and decides by least expected cost.

    Parameters
    ----------
    estimator : classifier, optional
        By default logistic regression. Pass a fitted model in scikit-learn's `FrozenEstimator`.
    costs : Costs, optional
        By default balanced, which for two classes multiplies the odds by `m- / m+`.
    drop : column name or position, or a list of them, optional
        Columns that the estimator does not see. The costs can still read them.
    calibrate : bool or "auto", default="auto"
        "auto" calibrates out of fold, but takes a frozen model's probabilities as they are. True
        calibrates that too, on the rows given to `fit`, which it must not have trained on.
    priors : "uniform", dict by label or sequence, optional
        The class shares where the model will be used, if not those of the rows given to `fit`.
    cv : int, splitter or iterable of splits, default=5
        With a number, folds are stratified, and copies of a row or rows of a group share one.
    n_jobs : int, optional
        Threads that fit the folds.
    random_state : int, optional
        Seeds the folds, and an estimator that has no seed.

    Attributes
    ----------
    estimator_ : classifier
        The model, fitted on all rows.
    calibrator_ : Calibrator or None
    priors_ : ndarray of shape (n_classes,)
        The class shares that `predict_proba` speaks of.

    Examples
    --------
    >>> from steelyard import Costs
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> costs = Costs.binary(positive=0, fn=10, fp=1)
    >>> model = LeastCostClassifier(costs=costs, random_state=0).fit(X[:, :2], y)
    >>> model.predict([[20, 25], [10, 15]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    costs: Costs | None = None
    _: KW_ONLY
    drop: Any = None
    calibrate: bool | str = "auto"
    priors: Any = None
    cv: Any = 5
    n_jobs: int | None = None
    random_state: Any = None

    _takes_actions = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        check_option("calibrate", self.calibrate, ("auto", True, False))
        training = self._start_fit(X, y, sample_weight)
        self.priors_ = self.pricing_.priors
        if self.priors is not None:
            self.priors_ = check_priors(self.priors, self.classes_)
        seed = self._fit_model(training)
        self.calibrator_ = None
        if self._calibrates():
            rows, scores = self._held_out(training, groups, seed, class_scores)
            self.calibrator_ = Calibrator.fit(scores, training.codes[rows], training.weights[rows])
        return self

    def _calibrates(self) -> bool:
        if has_probabilities(self.estimator_):
            is_frozen = isinstance(self.estimator, FrozenEstimator)
            return not is_frozen if self.calibrate == "auto" else bool(self.calibrate)
        if not self.calibrate:
            raise InputError(
                f"{type(self.estimator_).__name__} gives no probabilities, so it has to be "
                "calibrated. Leave calibrate at its default."
            )
        return True

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class where the model is used. Costs play no part in it."""
        X = self._features(X)
        if self.calibrator_ is None:
            proba = class_proba(self.estimator_, X, self.classes_)
        else:
            proba = self.calibrator_.probabilities(class_scores(self.estimator_, X, self.classes_))
        if self.priors_.all() and (self.priors_ == self.pricing_.priors).all():
            return proba
        return correct_priors(proba, self.pricing_.priors, self.priors_)

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.calibrator_, Calibrator | None), "calibrator_ is a calibrator")
        require_array(self.priors_, "priors_", shape=self.classes_.shape)
