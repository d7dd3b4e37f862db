"""Fit a two-class model for each column of a code, and read classes back from their outputs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from steelyard._support.frames import take_rows
from steelyard._support.state import require, require_array
from steelyard.calibration import Calibrator
from steelyard.decisions.costs import label_position
from steelyard.estimator.base import Classifier, Training
from steelyard.estimator.folds import make_splits
from steelyard.estimator.inputs import seeds
from steelyard.estimator.wrapping import (
    class_proba,
    class_scores,
    fit_or_constant,
    has_probabilities,
    held_out_margins,
    last_step,
    require_members,
    with_member_inputs,
)
from steelyard.multiclass.coupling import couple
from steelyard.multiclass.default_member import member_template
from steelyard.numerics.threads import thread_map, workers_for


class CodeClassifier(Classifier):
    """Base of the reductions. A subclass gives the code and turns margins into class scores."""

    estimator: Any
    cv: int | None
    n_jobs: int | None
    random_state: Any

    def _make_code(self, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError

    def _decode(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        training = self._start_fit(X, y, sample_weight)
        template = member_template(self.estimator, training.features)
        code_seed, seed = seeds(self.random_state, 2)
        self.code_ = self._make_code(np.random.default_rng(code_seed))
        needs_sigmoid = not has_probabilities(template) and self.cv is not None
        weighted = training
        if (np.count_nonzero(self.code_, axis=0) > 2).any():
            template, weighted = _weigh_by_label(template, training)

        def fit_column(column: np.ndarray) -> tuple[Any, Calibrator | None]:
            part = _two_class_problem(weighted, column)
            member = fit_or_constant(template, part.features, part.y, part.weights, seed)
            if not needs_sigmoid or has_probabilities(member):
                return member, None
            splits = make_splits(self.cv, part.features, part.codes, None, seed)
            held, scores = held_out_margins(template, member, part, splits, seed)
            real = training.weights[column[training.codes] != 0]
            return member, Calibrator.fit(scores, part.codes[held], real[held])

        fitted = thread_map(fit_column, self.code_.T, workers_for(self.n_jobs))
        self.estimators_ = [member for member, _ in fitted]
        self.calibrators_ = [calibrator for _, calibrator in fitted]
        return self

    def _by_column(self, output: Any, X: Any) -> np.ndarray:
        def one(column: int) -> np.ndarray:
            labels, plus = _sides(self.code_[:, column], self.classes_)
            return output(column, self.estimators_[column], X, labels, plus)

        columns = range(len(self.estimators_))
        return np.column_stack(thread_map(one, columns, workers_for(self.n_jobs)))

    def margins(self, X: Any) -> np.ndarray:
        """Each member's margin (else log odds) for the +1 side of its column: (rows, columns)."""

        def margin(_: int, member: Any, X: Any, labels: np.ndarray, plus: int) -> np.ndarray:
            if hasattr(member, "decision_function"):
                return np.ravel(member.decision_function(X)) * (2 * plus - 1)
            scores = class_scores(member, X, labels)
            return scores[:, plus] - scores[:, 1 - plus]

        return self._by_column(margin, self._features(X))

    def _votes(self, X: Any, margins: np.ndarray) -> np.ndarray:
        """A member without margins is asked for its label: under costs it is not the likelier."""

        def vote(column: int, member: Any, X: Any, labels: np.ndarray, plus: int) -> np.ndarray:
            if hasattr(member, "decision_function"):
                return margins[:, column]
            return np.where(member.predict(X) == labels[plus], 1.0, -1.0)

        return self._by_column(vote, self._features(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class, highest for the predicted one; one vector for two classes."""
        scores = self._decode(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """The class whose row of the code is nearest to the members' outputs."""
        best = self._decode(X).argmax(axis=1)
        return self.classes_[best]

    @available_if(lambda self: has_probabilities(self.estimator) or self.cv is not None)
    def predict_proba(self, X: Any) -> np.ndarray:
        """The class probabilities that agree best with the members' own."""

        def chance(column: int, member: Any, X: Any, labels: np.ndarray, plus: int) -> np.ndarray:
            if calibrator := self.calibrators_[column]:
                return calibrator.probabilities(class_scores(member, X, labels))[:, plus]
            return class_proba(member, X, labels)[:, plus]

        positive = self._by_column(chance, self._features(X))
        return couple(self.code_, positive)

    def __sklearn_tags__(self) -> Tags:
        return with_member_inputs(super().__sklearn_tags__(), self.estimator)

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.code_, "code_", kind="i", shape=(len(self.classes_), None))
        require_members(self.estimators_, self.code_.shape[1])
        require(
            len(self.calibrators_) == len(self.estimators_)
            and all(isinstance(each, Calibrator | None) for each in self.calibrators_),
            "each column of the code has its calibrator, or none",
        )


def _sides(column: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, int]:
    """The two sorted labels that a column's member sees, and which of them is the +1 side."""
    present = np.flatnonzero(column)
    if len(present) == 2:
        return classes[present], int(column[present[1]] > 0)
    return np.array([0, 1]), 1


def _two_class_problem(training: Training, column: np.ndarray) -> Training:
    labels, plus = _sides(column, training.classes)
    signs = column[training.codes]
    rows = np.flatnonzero(signs)
    features = training.features if column.all() else take_rows(training.features, rows)
    codes = np.where(signs[rows] > 0, plus, 1 - plus)
    return Training(features, labels, codes, training.weights[rows], 1 - np.eye(2)[None])


def _weigh_by_label(template: Any, training: Training) -> tuple[Any, Training]:
    """Move a `class_weight` that names the user's labels from the member to the rows.

    A member that faces groups of classes sees 0 and 1, for which those names do not stand.
    """
    given = getattr(last_step(template), "class_weight", None)
    if not isinstance(given, Mapping) or set(given) <= {0, 1}:
        return template, training
    by_class = np.ones(len(training.classes))
    for label, weight in given.items():
        by_class[label_position(label, training.classes.tolist(), "weighted class")] = weight
    template = clone(template)
    last_step(template).set_params(class_weight=None)
    return template, replace(training, weights=training.weights * by_class[training.codes])
