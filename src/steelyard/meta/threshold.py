"""A threshold on one class's score, found by trying every one."""

from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from steelyard._support.state import require
from steelyard.decisions.costs import Costs, label_position
from steelyard.decisions.curves import ThresholdCurve
from steelyard.decisions.pricing import costs_of_truth, expected_costs, take_cells
from steelyard.decisions.requirements import Requirements, ThresholdTests
from steelyard.errors import InputError, warn
from steelyard.estimator.folds import group_codes
from steelyard.estimator.parameters import check_number, parameters
from steelyard.estimator.wrapping import class_proba, class_scores, has_probabilities
from steelyard.meta.base import DecisionWrapper


@parameters
class ThresholdClassifier(DecisionWrapper):
    """Flags the rows whose score is above a threshold chosen on out-of-fold scores.

    The score is the estimator's probability of the positive class, or else its margin. With many
    classes, a row that is not flagged gets the best of the other decisions.

    Parameters
    ----------
    estimator : classifier, optional
        By default logistic regression. A fitted model in scikit-learn's `FrozenEstimator` has its
        threshold chosen on the rows given to `fit`, which it must not have trained on.
    costs : Costs, optional
        The cheapest threshold that meets the requirements is chosen. With neither, costs are
        balanced. With requirements alone, it has the highest recall that they allow, or given
        `min_recall`, the fewest false positives.
    drop : column name or position, or a list of them, optional
        Columns that the estimator does not see. The costs can still read them.
    positive : label, optional
        The class to flag: by default that of binary costs, else the rarest.
    min_precision, min_recall, max_false_alarm_rate : float from 0 to 1, optional
        Requirements on new rows. The last is the false positive rate.
    confidence : float or None, default=0.9
        How sure it must be that they all hold. None asks that only of the out-of-fold rows.
    cv, n_jobs, random_state
        As for `LeastCostClassifier`.

    Attributes
    ----------
    estimator_ : classifier
        The model, fitted on all rows.
    positive_ : label
    threshold_ : float
        Infinite if it is best to flag no row, or every row.
    cuts_ : ThresholdCurve
        Arrays `threshold`, `cost`, `precision`, `recall` and `false_alarm_rate`. Not saved.
    best_index_ : int
        The position of the chosen threshold in them.

    Examples
    --------
    >>> from steelyard import Costs
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> costs = Costs.binary(positive=0, fn=10, fp=1)
    >>> model = ThresholdClassifier(costs=costs, random_state=0).fit(X[:, :2], y)
    >>> model.predict([[20, 25], [10, 15]]).tolist()
    [0, 1]
    """

    _not_saved = ("cuts_", "best_index_")

    estimator: Any = None
    costs: Costs | None = None
    _: KW_ONLY
    drop: Any = None
    positive: Any = None
    min_precision: float | None = None
    min_recall: float | None = None
    max_false_alarm_rate: float | None = None
    confidence: float | None = 0.9
    cv: Any = 5
    n_jobs: int | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        if self.max_false_alarm_rate is not None:
            check_number("max_false_alarm_rate", self.max_false_alarm_rate, 0, 1)
        wanted = Requirements.of(
            self.min_recall, self.min_precision, self.max_false_alarm_rate, self.confidence
        )
        training = self._start_fit(X, y, sample_weight)
        positive = self._find_positive()
        self.positive_ = self.classes_[positive]
        rows, outputs = self._held_out(training, groups, self._fit_model(training), self._outputs)
        counted = training.weights[rows] > 0
        rows, outputs = rows[counted], outputs[counted]
        codes, cells = training.codes[rows], take_cells(training.cells, rows)
        is_positive = codes == positive
        if is_positive.all() or not is_positive.any():
            raise InputError(
                f"A threshold needs held-out rows both of {str(self.positive_)!r} and of another "
                "class. Check cv and the sample weights."
            )
        prices = costs_of_truth(cells, codes)
        otherwise = self._other_merits(outputs, cells).argmax(axis=1)
        scores, weights = self._positive_score(outputs), training.weights[rows]
        if_flagged, if_not = prices[:, positive], prices[np.arange(len(rows)), otherwise]
        self.cuts_ = ThresholdCurve.measure(scores, is_positive, weights, if_flagged, if_not)
        if wanted is None:
            self.best_index_ = self.cuts_.cheapest(np.arange(len(self.cuts_.cost)))
        else:
            units = None if groups is None else group_codes(groups, len(training.codes))[rows]
            tests = ThresholdTests(scores, is_positive, weights, units)
            if self.costs is None:
                self.best_index_ = tests.best_without_costs(wanted)
            else:
                self.best_index_ = self.cuts_.cheapest(tests.needed(wanted))
        self.threshold_ = float(self.cuts_.threshold[self.best_index_])
        if self.best_index_ == 0:
            warn(
                f"No row will be flagged as {str(self.positive_)!r}: on held-out rows, no "
                "threshold does better under these costs and requirements."
            )
        return self

    def _find_positive(self) -> int:
        label = self.pricing_.costs.positive if self.positive is None else self.positive
        if label is not None:
            return label_position(label, self.classes_.tolist(), "positive label")
        return self.pricing_.rarest

    @property
    def _positive_code(self) -> int:
        return int(np.argmax(self.classes_ == self.positive_))

    def _outputs(self, model: Any, X: Any, classes: np.ndarray) -> np.ndarray:
        output = class_proba if has_probabilities(self.estimator_) else class_scores
        return output(model, X, classes)

    def _positive_score(self, outputs: np.ndarray) -> np.ndarray:
        # `class_scores` splits a two-class margin between the two columns.
        is_half = len(self.classes_) == 2 and not has_probabilities(self.estimator_)
        return outputs[:, self._positive_code] * (2 if is_half else 1)

    def _other_merits(self, outputs: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """0 for the best decision other than flagging, and less for the rest."""
        if len(self.classes_) == 2:
            return np.where(self.classes_ == self.positive_, -np.inf, 0.0)[None]
        merits = -expected_costs(outputs, cells) if has_probabilities(self.estimator_) else outputs
        merits = np.where(self.classes_ == self.positive_, -np.inf, merits)
        return merits - merits.max(axis=1, keepdims=True)

    def _decisions(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """How far each row's score is above the threshold, and the merits of not flagging it."""
        features = self._features(X)
        outputs = self._outputs(self.estimator_, features, self.classes_)
        cells = self.pricing_.cells(X) if len(self.classes_) > 2 else np.zeros((1, 2, 2))
        excess = self._positive_score(outputs) - np.clip(self.threshold_, -1e30, 1e30)
        return excess, self._other_merits(outputs, cells)

    def decision_function(self, X: Any) -> np.ndarray:
        """The score less the threshold, signed for the second class or in the positive's column."""
        excess, merits = self._decisions(X)
        if len(self.classes_) == 2:
            return excess if self._positive_code else -excess
        merits[:, self._positive_code] = excess
        return merits

    def predict(self, X: Any) -> np.ndarray:
        """The positive class where the score is above `threshold_`, else the best other class."""
        excess, merits = self._decisions(X)
        return self.classes_[np.where(excess > 0, self._positive_code, merits.argmax(axis=1))]

    @available_if(lambda self: has_probabilities(self.estimator))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The estimator's own probabilities, to which `threshold_` applies."""
        features = self._features(X)
        return class_proba(self.estimator_, features, self.classes_)

    def _check_state(self) -> None:
        super()._check_state()
        require(self.positive_ in self.classes_.tolist(), "the positive label is a class")
        require(isinstance(self.threshold_, float), "the threshold is a number")
