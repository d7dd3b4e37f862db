"""A classifier that learns one class, and uses the other rows only to place its threshold."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils import Tags, get_tags

from steelyard._support.frames import take_rows
from steelyard._support.state import require
from steelyard.decisions.costs import Costs, label_position
from steelyard.decisions.curves import ThresholdCurve
from steelyard.decisions.pricing import costs_of_truth
from steelyard.errors import InputError
from steelyard.estimator.base import CostClassifier, Training
from steelyard.estimator.crossfit import cross_predict
from steelyard.estimator.folds import make_splits
from steelyard.estimator.inputs import as_labels
from steelyard.estimator.parameters import parameters, seeds
from steelyard.estimator.wrapping import fit_member, last_step, with_member_inputs
from steelyard.oneclass.density import DensityDescription
from steelyard.oneclass.support import OneClassSVM


@parameters
class OneClassClassifier(CostClassifier):
    """Describes one class, and moves the boundary to where the labelled rows cost least.

    Parameters
    ----------
    estimator : outlier detector, optional
        Anything with a `decision_function` that is high for typical rows, or a pipeline that
        ends in one. By default a Parzen `DensityDescription`, or for sparse rows a `OneClassSVM`.
    costs : Costs, optional
        Balanced by default.
    target_class : "common", "rare" or a label, default="common"
        The class to describe.
    cv : int or splitter, default=5
        The threshold is chosen on scores of rows that the description did not train on.
    drop : column names or positions, optional
    random_state : int, optional

    Attributes
    ----------
    estimator_ : the description, fitted on all rows of the class.
    target_class_ : the label for rows inside the boundary.
    other_class_ : the label for rows outside: of several, the one that costs least.
    threshold_ : rows whose `estimator_.decision_function` is below this are outside.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = OneClassClassifier(random_state=0).fit(X[:, :2], y)
    >>> model.predict([[25, 30], [12, 17]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    costs: Costs | None = None
    _: KW_ONLY
    target_class: Any = "common"
    cv: Any = 5
    drop: Any = None
    random_state: Any = None

    def _description(self, X: Any) -> Any:
        if self.estimator is None:
            # The threshold often falls inside the class, where an SVM with a small nu scores flat.
            svm = OneClassSVM(nu=0.2, gamma="scale")
            return svm if sparse.issparse(X) else DensityDescription(method="parzen")
        description = clone(self.estimator)
        if getattr(last_step(description), "gamma", None) == "adaptive":
            # Labelled rows place the threshold, and every fold must score on one scale.
            last_step(description).set_params(gamma="scale")
        return description

    def __sklearn_tags__(self) -> Tags:
        description = OneClassSVM() if self.estimator is None else self.estimator
        tags = with_member_inputs(super().__sklearn_tags__(), description)
        tags.classifier_tags.poor_score = True  # it never gives more than two labels
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if self.estimator is not None:
            _check_description(self.estimator)
        if len(pd.unique(as_labels(y))) == 1:
            raise InputError(
                "y has only one class, so no threshold can be chosen by cost. Fit the description "
                "by itself, such as OneClassSVM(nu=0.05), where nu is the share to reject."
            )
        training = self._start_fit(X, y, sample_weight)
        (seed,) = seeds(self.random_state, 1)
        target, template = self._target(training), self._description(training.features)
        describe = partial(self._describe, training, target, template, seed)
        self.estimator_ = describe(np.arange(len(training.codes)))

        def score_fold(train: np.ndarray, held: np.ndarray) -> np.ndarray:
            return describe(train).decision_function(take_rows(training.features, held))

        splits = make_splits(self.cv, training.features, training.codes, None, seed)
        held, scores = cross_predict(score_fold, splits)
        counted = training.weights[held] > 0
        self._choose_threshold(training, target, held[counted], scores[counted])
        return self

    def _target(self, training: Training) -> int:
        labels, sizes = self.classes_.tolist(), training.class_weights
        if self.target_class in labels or self.target_class not in ("common", "rare"):
            return label_position(self.target_class, labels, "target_class")
        return int(sizes.argmax()) if self.target_class == "common" else self.pricing_.rarest

    def _describe(
        self, training: Training, target: int, template: Any, seed: int, among: np.ndarray
    ) -> Any:
        rows = among[(training.codes[among] == target) & (training.weights[among] > 0)]
        if len(rows) < 2:
            raise InputError(
                f"Class {str(self.classes_[target])!r} has too few different rows to describe it "
                "and test the description. Choose another target_class."
            )
        X = take_rows(training.features, rows)
        weights, is_fold = training.weights[rows], len(among) < len(training.codes)
        final = self.estimator_ if is_fold and (weights == 1).all() else None
        if isinstance(final, DensityDescription) and final.method == "parzen":
            # Choosing a bandwidth and an offset again would take longer than the scoring.
            return final._with_windows_on(X)
        return fit_member(template, X, training.y[rows], weights, seed)

    def _choose_threshold(
        self, training: Training, target: int, rows: np.ndarray, scores: np.ndarray
    ) -> None:
        """Choose the threshold, and the label for rows beyond it, that cost these rows least."""
        prices = costs_of_truth(training.cells, training.codes)[rows]
        is_other, weights = training.codes[rows] != target, training.weights[rows]
        choices = []
        for other in np.delete(np.arange(len(self.classes_)), target):
            curve = ThresholdCurve.measure(
                -scores, is_other, weights, prices[:, other], prices[:, target]
            )
            best = curve.cheapest(np.arange(len(curve.cost)))
            choices.append((curve.cost[best], other, -curve.threshold[best]))
        _, other, threshold = min(choices)
        # A threshold that rejects no row, or all, lies beyond the scores but stays finite.
        reach = float(np.ptp(scores)) or 1.0
        self.threshold_ = float(np.clip(threshold, scores.min() - reach, scores.max() + reach))
        self.target_class_, self.other_class_ = self.classes_[[target, int(other)]].tolist()

    def _inside(self, X: Any) -> np.ndarray:
        features = self._features(X)
        return self.estimator_.decision_function(features) - self.threshold_

    def decision_function(self, X: Any) -> np.ndarray:
        """The score past the threshold towards `classes_[1]`; with more classes, towards each."""
        inside = self._inside(X)
        if len(self.classes_) == 2:
            return inside if self.target_class_ == self.classes_[1] else -inside
        scores = np.repeat(-np.abs(inside)[:, None] - 1, len(self.classes_), axis=1)
        scores[:, self.classes_ == self.target_class_] = inside[:, None]
        scores[:, self.classes_ == self.other_class_] = -inside[:, None]
        return scores

    def predict(self, X: Any) -> np.ndarray:
        """`target_class_` inside the boundary, `other_class_` outside."""
        inside = self._inside(X) >= 0
        outcomes = np.searchsorted(self.classes_, [self.other_class_, self.target_class_])
        return self.classes_[outcomes[inside.astype(int)]]

    def _check_state(self) -> None:
        super()._check_state()
        labels = self.classes_.tolist()
        require(
            self.target_class_ in labels and self.other_class_ in labels,
            "both outcomes are classes",
        )
        require(isinstance(self.threshold_, float), "threshold_ is a number")
        require(hasattr(self.estimator_, "decision_function"), "the description gives scores")


def _check_description(description: Any) -> None:
    if not hasattr(description, "decision_function") or is_classifier(description):
        raise InputError(
            f"estimator must describe one class, as SVDD does; {description!r} does not."
        )
    if get_tags(description).input_tags.pairwise:
        raise InputError("OneClassClassifier needs rows, so give the kernel as a function.")
