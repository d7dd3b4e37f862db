"""What bagged and boosted ensembles do alike: fit members, correct their scores, and decide."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steelyard._support.frames import as_table
from steelyard._support.lazy import DeferredAttribute
from steelyard._support.state import require, require_array
from steelyard.calibration import Calibrator, log_scores
from steelyard.ensemble.committees import Committee, on_users_columns, spread_importances
from steelyard.ensemble.priors import (
    enough_to_calibrate,
    measured_shift,
    prior_shift,
    restore_shares,
    shift_after_copying,
)
from steelyard.ensemble.trainers import MemberRows, Trainer, TreeTrainer, make_trainer
from steelyard.errors import warn
from steelyard.estimator.base import Classifier, CostClassifier, Training
from steelyard.estimator.crossfit import each_split, held_rows
from steelyard.estimator.folds import make_splits
from steelyard.estimator.inputs import align_columns, check_count, seeds
from steelyard.estimator.wrapping import defer, with_member_inputs
from steelyard.numerics.threads import workers_for
from steelyard.trees import TreeClassifier

_CALIBRATION_FOLDS = 3
_LEAST_VOTE = 0.05


@dataclass(frozen=True, eq=False)
class FittedMembers:
    """What a method's loop hands back."""

    committee: Committee
    #: The weight of each class in the members' samples; None if it changed from round to round.
    trained: np.ndarray | None
    #: Of the rows that were added to the samples, the share that are copies.
    copied: float = 0.0
    #: For each member, the rows that it was trained on, as packed bits.
    seen: list[np.ndarray] = field(default_factory=list)
    members: list[Any] = field(default_factory=list)
    #: For each member or stage, where its rows came from, if the method shows that.
    origins: list[MemberRows | None] = field(default_factory=list)
    #: Fitted attributes of the method's own.
    attributes: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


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

    def _fit_members(self, trainer: Trainer, seed: int, numbers: range) -> FittedMembers:
        """The members or stages with these numbers, which begin at 0 except in a warm start."""
        raise NotImplementedError

    def _member(self) -> Any:
        default = TreeClassifier(max_depth=1 if self._boosted else None)
        return default if self.estimator is None else self.estimator

    def _trainer(self, training: Training, source: Any) -> Trainer:
        return make_trainer(self._member(), training, source)

    def _train(self, trainer: Trainer, seed: int) -> FittedMembers:
        """The members that the model keeps, where `_fit_members` also serves folds."""
        return self._fit_members(trainer, seed, range(self.n_estimators))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_count("n_estimators", self.n_estimators)
        for name in (*self._not_saved, "oob_score_", "used_columns_"):
            self.__dict__.pop(name, None)
        training = self._start_fit(X, y, sample_weight)
        self.__dict__.setdefault("used_columns_", np.arange(self.n_features_in_))
        trainer = self._trainer(training, as_table(X))
        seed = seeds(self.random_state, 1)[0]
        fitted = self._train(trainer, seed)
        self.committee_ = fitted.committee
        self.priors_ = trainer.class_weights / trainer.class_weights.sum()
        self.__dict__.update(fitted.attributes)
        if self._calibrates_at_once(trainer):
            self.calibration_, self.calibrator_ = self._calibrate(trainer, fitted, seed)
        else:
            self._defer_calibration(trainer, fitted, seed)
        for message in fitted.warnings:
            warn(message)
        return self

    def _calibrates_at_once(self, trainer: Trainer) -> bool:
        """Our trees score their rows in no time. Other members may take longer than they fit."""
        return isinstance(trainer, TreeTrainer) or getattr(self, "costs", None) is not None

    def _defer_calibration(self, trainer: Trainer, fitted: FittedMembers, seed: int) -> None:
        as_fitted, rows = copy(self), trainer.rows
        as_fitted.calibration_ = as_fitted.calibrator_ = None  # An earlier fit's may hold its rows.

        def calibrate(training: Training) -> tuple[str, Calibrator]:
            own = Trainer(None, training, training.features, rows)
            return as_fitted._calibrate(own, fitted, seed)

        self.calibration_, self.calibrator_ = defer(calibrate, trainer.training).split()

    def _calibrate(
        self, trainer: Trainer, fitted: FittedMembers, seed: int
    ) -> tuple[str, Calibrator]:
        held = None if getattr(self, "costs", None) is None else self._held_out(trainer, seed)
        if held is None:
            shift = self._shift(trainer, fitted, seed)
            if isinstance(trainer, TreeTrainer) and not self._boosted:
                # Trees that all agree are not certain: the other classes keep part of a vote.
                shift = replace(shift, floor=float(np.log(_LEAST_VOTE / self.n_estimators)))
            return "prior shift", shift
        calibrator = Calibrator.fit(*held)
        if fitted.trained is None:
            slope, shift = calibrator.slope, self._shift(trainer, fitted, seed)
            calibrator = Calibrator(
                slope * shift.slope, slope * shift.intercepts + calibrator.intercepts
            )
        return "held-out", calibrator

    def _shift(self, trainer: Trainer, fitted: FittedMembers, seed: int) -> Calibrator:
        real = trainer.class_weights
        if fitted.trained is not None and not fitted.copied:
            return prior_shift(fitted.trained, real)
        part = trainer.subset(trainer.judged_rows(seed))
        scores = self._scores(fitted.committee, part.inputs)
        weights = restore_shares(part.codes, part.weights, real)
        if fitted.trained is None:
            return measured_shift(scores, np.eye(len(real))[part.codes], weights)
        shares = (part.outputs(member, voting=False) for member in fitted.members)
        return shift_after_copying(scores, shares, weights, fitted.trained, real, fitted.copied)

    def _held_out(self, trainer: Trainer, seed: int) -> tuple[np.ndarray, ...] | None:
        """Scores, codes and weights of rows, each from the same method fitted without it."""
        if not enough_to_calibrate(trainer.codes, trainer.counts):
            return None
        splits = make_splits(_CALIBRATION_FOLDS, trainer.table, trainer.codes, None, seed)

        def score(*split: np.ndarray) -> np.ndarray | None:
            train, held = map(trainer.subset, split)
            if np.count_nonzero(train.counts) < np.count_nonzero(trainer.counts):
                return None  # All rows of a class are copies of one.
            fitted = self._fit_members(train, seed, range(self.n_estimators))
            scores = self._scores(fitted.committee, held.inputs)
            # A measured shift differs from fit to fit, so each fit is first given its own.
            if fitted.trained is None:
                scores = self._shift(train, fitted, seed).logits(scores)
            return scores

        scores = [part for part in each_split(score, splits, self.n_jobs) if part is not None]
        if len(scores) < len(splits):
            return None
        rows = held_rows(splits)
        return np.concatenate(scores), trainer.codes[rows], trainer.weights[rows]

    def _scores(self, committee: Committee, inputs: Any) -> np.ndarray:
        """A column a class, on the scale of log probabilities."""
        total = committee.total(inputs, self._voting, workers_for(self.n_jobs))
        return total if self._boosted else log_scores(total / len(committee.weights))

    def _features(self, X: Any) -> Any:
        check_is_fitted(self, "committee_")
        return align_columns(self, X, self.used_columns_.tolist())

    def _inputs(self, X: Any) -> Any:
        features = self._features(X)
        return self.committee_.inputs(features)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class in the real population."""
        inputs = self._inputs(X)
        return self._probabilities(self._shift_by_row(self._scores(self.committee_, inputs), X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        # NumPy sums across a few columns far faster when each column is contiguous.
        return np.ascontiguousarray(self.calibrator_.probabilities(np.asfortranarray(scores)))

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
        check_is_fitted(self, "committee_")
        return clone(self._member())

    @cached_property
    def estimators_(self) -> list[Any]:
        """The members, which take the same tables as the ensemble and give the same labels."""
        check_is_fitted(self, "committee_")
        return on_users_columns(self, self._estimators)

    def _estimators(self, inputs: dict[str, Any]) -> list[Any]:
        return self.committee_.estimators(inputs)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' importances, averaged by their weights. A dropped column has 0."""
        check_is_fitted(self, "committee_")
        return spread_importances(self, self.committee_.weights @ self.committee_.importances)

    def __sklearn_tags__(self) -> Tags:
        return with_member_inputs(super().__sklearn_tags__(), self._member())

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.used_columns_, "used_columns_", kind="i")
        require_array(self.priors_, "priors_", shape=self.classes_.shape)
        require(
            np.isin(self.used_columns_, np.arange(self.n_features_in_)).all()
            and (self.priors_ > 0).any()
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
        check_is_fitted(self, "committee_")
        if self.costs is None:
            return super().predict(X)
        return self._cheapest(X, self.predict_proba(X))
