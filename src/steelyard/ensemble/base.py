"""What bagged and boosted ensembles do alike: fit members, correct their scores, and decide."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steelyard._support.lazy import DeferredAttribute
from steelyard._support.state import require, require_array
from steelyard.calibration import Calibrator, log_scores
from steelyard.ensemble.committees import Committee
from steelyard.ensemble.members import input_attributes, on_users_columns, spread_importances
from steelyard.ensemble.priors import (
    enough_to_calibrate,
    measured_shift,
    prior_shift,
    restore_shares,
    shift_after_copying,
)
from steelyard.ensemble.trainers import FittedMembers, Trainer, TreeTrainer, make_trainer
from steelyard.errors import warn
from steelyard.estimator.base import Classifier, CostClassifier, Training
from steelyard.estimator.crossfit import cross_predict, held_rows
from steelyard.estimator.folds import make_splits
from steelyard.estimator.parameters import check_count, seeds
from steelyard.estimator.wrapping import defer, with_member_inputs
from steelyard.numerics.threads import workers_for
from steelyard.trees import TreeClassifier

_CALIBRATION_FOLDS = 3
_LEAST_VOTE = 0.05


class Ensemble(Classifier):
    """Base of the ensembles of one kind of member. A method supplies `_fit_members`."""

    #: Whether members add up weighted margins, or average their class shares.
    _boosted: ClassVar[bool] = False
    #: Whether a member's output is its vote, or its class shares.
    _voting: ClassVar[bool] = False
    _not_saved: ClassVar[tuple[str, ...]] = ("estimators_", "oob_decision_function_")
    calibration_ = DeferredAttribute()
    calibrator_ = DeferredAttribute()

    estimator: Any
    n_estimators: int
    n_jobs: int | None
    random_state: Any

    def _fit_members(self, trainer: Trainer, numbers: range) -> FittedMembers:
        """The members or stages with these numbers, which begin at 0 except in a warm start."""
        raise NotImplementedError

    def _member(self) -> Any:
        default = TreeClassifier(max_depth=1 if self._boosted else None)
        return default if self.estimator is None else self.estimator

    def _train(self, training: Training, seed: int) -> tuple[Trainer, FittedMembers]:
        """The members that the model keeps, where `_fit_members` also serves folds."""
        trainer = make_trainer(self._member(), training, seed)
        return trainer, self._fit_members(trainer, range(self.n_estimators))

    def _keep(self, trainer: Trainer, fitted: FittedMembers) -> None:
        self.committee_ = trainer.committee(fitted)
        self.priors_ = trainer.class_weights / trainer.class_weights.sum()
        self.__dict__.update(fitted.attributes)

    def _as_stage(self, inputs: dict[str, Any], committee: Committee, priors: np.ndarray) -> Self:
        """Take, uncalibrated, members that a larger ensemble has fitted."""
        self.__dict__.update(inputs, used_columns_=np.arange(inputs["n_features_in_"]))
        self.committee_, self.priors_ = committee, priors
        self.calibration_, self.calibrator_ = "none", Calibrator(1.0, np.zeros(len(priors)))
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_count("n_estimators", self.n_estimators)
        for name in (*self._not_saved, "oob_score_", "used_columns_"):
            self.__dict__.pop(name, None)
        training = self._start_fit(X, y, sample_weight)
        self.__dict__.setdefault("used_columns_", np.arange(self.n_features_in_))
        trainer, fitted = self._train(training, seeds(self.random_state, 1)[0])
        self._keep(trainer, fitted)
        if self._calibrates_at_once(trainer):
            self.calibration_, self.calibrator_ = self._calibrate(trainer, fitted)
        else:
            self._defer_calibration(trainer, fitted)
        if fitted.warning:
            warn(fitted.warning)
        return self

    def _calibrates_at_once(self, trainer: Trainer) -> bool:
        """Our trees score their rows in no time. Other members may take longer than they fit."""
        return isinstance(trainer, TreeTrainer) or getattr(self, "costs", None) is not None

    def _defer_calibration(self, trainer: Trainer, fitted: FittedMembers) -> None:
        as_fitted, rows, seed = copy(self), trainer.rows, trainer.seed
        as_fitted.calibration_ = as_fitted.calibrator_ = None  # An earlier fit's may hold its rows.

        def calibrate(training: Training) -> tuple[str, Calibrator]:
            return as_fitted._calibrate(Trainer(None, training, rows, seed), fitted)

        self.calibration_, self.calibrator_ = defer(calibrate, trainer.training).split()

    def _calibrate(self, trainer: Trainer, fitted: FittedMembers) -> tuple[str, Calibrator]:
        calibrator = None if getattr(self, "costs", None) is None else self._cross_fit(trainer)
        if calibrator and fitted.trained is not None:
            return "held-out", calibrator
        shift = self._shift(trainer, fitted, self.committee_)
        if calibrator:  # It takes shifted scores.
            intercepts = calibrator.slope * shift.intercepts + calibrator.intercepts
            return "held-out", Calibrator(calibrator.slope * shift.slope, intercepts)
        if isinstance(trainer, TreeTrainer) and not self._boosted:
            # Trees that all agree are not certain: the other classes keep part of a vote.
            shift = replace(shift, floor=float(np.log(_LEAST_VOTE / self.n_estimators)))
        return "prior shift", shift

    def _shift(self, trainer: Trainer, fitted: FittedMembers, committee: Committee) -> Calibrator:
        real = trainer.class_weights
        if fitted.trained is not None and not fitted.copied:
            return prior_shift(fitted.trained, real)
        part = trainer.subset(trainer.calibration_rows())
        scores = self._scores(committee, part.inputs)
        weights = restore_shares(part.codes, part.weights, real)
        if fitted.trained is None:
            return measured_shift(scores, np.eye(len(real))[part.codes], weights)
        shares = map(part.outputs, fitted.members)
        return shift_after_copying(scores, shares, weights, fitted.trained, real, fitted.copied)

    def _cross_fit(self, trainer: Trainer) -> Calibrator | None:
        """From each row's scores by the same method fitted without it; None if rows are too few."""
        if not enough_to_calibrate(trainer.codes, trainer.counts):
            return None
        splits = make_splits(_CALIBRATION_FOLDS, trainer.table, trainer.codes, None, trainer.seed)
        if not all(trainer.subset(train).counts[trainer.counts > 0].all() for train, _ in splits):
            return None  # All rows of a class are copies of one.

        def score(*split: np.ndarray) -> np.ndarray:
            train, held = map(trainer.subset, split)
            fitted = self._fit_members(train, range(self.n_estimators))
            committee = train.committee(fitted)
            scores = self._scores(committee, held.inputs)
            # A measured shift differs from fit to fit, so each fit is first given its own.
            if fitted.trained is None:
                scores = self._shift(train, fitted, committee).logits(scores)
            return scores

        _, scores = cross_predict(score, splits, self.n_jobs)
        rows = held_rows(splits)
        return Calibrator.fit(scores[rows], trainer.codes[rows], trainer.weights[rows])

    def _scores(self, committee: Committee, inputs: Any) -> np.ndarray:
        """A column a class, on the scale of log probabilities."""
        total = committee.total(inputs, self._voting, workers_for(self.n_jobs))
        return total if self._boosted else log_scores(total / len(committee.weights))

    def _check_fitted(self) -> None:
        check_is_fitted(self, "committee_")

    def _inputs(self, X: Any) -> Any:
        features = self._features(X)
        return self.committee_.inputs(features)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class in the real population."""
        inputs = self._inputs(X)
        scores = self._shift_by_row(self._scores(self.committee_, inputs), X)
        return self.calibrator_.probabilities(scores)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _shift_by_row(self, scores: np.ndarray, X: Any) -> np.ndarray:
        """Undo the part of the sampling that depended on the row, not only on its class."""
        return scores

    def _totals(self, inputs: Any) -> np.ndarray:
        """The published rule picks the class with the largest total."""
        return self.committee_.total(inputs, self._voting, workers_for(self.n_jobs))

    def predict(self, X: Any) -> np.ndarray:
        """The class that the method's published rule picks."""
        return self._winners(self._totals(self._inputs(X)))

    def _winners(self, totals: np.ndarray) -> np.ndarray:
        # A tie goes to the rarer class, unless there is no member with a vote.
        order = np.argsort(self.priors_ if self.committee_.weights.any() else -self.priors_)
        order = order[self.priors_[order] > 0]
        return self.classes_[order[totals[:, order].argmax(axis=1)]]

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    @property
    def estimator_(self) -> Any:
        """The unfitted member."""
        self._check_fitted()
        return clone(self._member())

    @cached_property
    def estimators_(self) -> list[Any]:
        """The members, which take the same tables as the ensemble and give the same labels."""
        self._check_fitted()
        return on_users_columns(self, self._estimators())

    def _estimators(self) -> list[Any]:
        return self.committee_.estimators(input_attributes(self, self.used_columns_))

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' importances, averaged by their weights. A dropped column has 0."""
        self._check_fitted()
        return spread_importances(self, self.committee_.weights @ self.committee_.importances)

    def __sklearn_tags__(self) -> Tags:
        return with_member_inputs(super().__sklearn_tags__(), self._member())

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.priors_, "priors_", shape=self.classes_.shape)
        require(
            (self.priors_ > 0).any()
            and isinstance(self.committee_, Committee)
            and isinstance(self.calibrator_, Calibrator)
            and self.calibrator_.intercepts.shape == self.classes_.shape,
            "an ensemble has columns, members and a calibrator",
        )
        self.committee_.check_fits(len(self.used_columns_), self.classes_)


class RareEnsemble(Ensemble, CostClassifier):
    """Base of the ensembles for rare classes, which take `costs` and `drop`."""

    def predict(self, X: Any) -> np.ndarray:
        """The decision of least expected cost; without `costs`, that of the published rule."""
        if self.costs is None:
            return super().predict(X)
        return self.cheapest_decisions(X, self.predict_proba(X))
