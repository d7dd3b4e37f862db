"""Real probabilities from a model that was trained on weighted or resampled rows."""

from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from steelyard._support.frames import take_rows
from steelyard._support.lazy import DeferredAttribute
from steelyard._support.names import locate
from steelyard._support.state import require
from steelyard.calibration import RULED_OUT, Calibrator
from steelyard.estimator.base import Training
from steelyard.estimator.crossfit import cross_predict
from steelyard.estimator.folds import Split, make_splits
from steelyard.estimator.parameters import check_option, seeds
from steelyard.estimator.wrapping import defer, has_probabilities
from steelyard.meta.base import CostWrapper
from steelyard.numerics.pooling import fit_pool, softmax

# Few learners follow a row's cost all the way down to 0, so dividing by it would overshoot.
_LEAST_ROW_FACTOR = 0.05


class ShiftedClassifier(CostWrapper):
    """Base of the wrappers that multiply each class's mass by a factor before training.

    Dividing the probabilities by the factors undoes that only for a learner that responded in
    full. A deep tree hardly responds, so the result is calibrated out of fold as well. Where the
    factors differ by row, `row_share_` says how far the learner followed them beyond their means.
    """

    calibrate: bool
    cv: Any
    calibrator_ = DeferredAttribute()
    row_share_ = DeferredAttribute()

    def _fit_rows(self, template: Any, training: Training, rows: np.ndarray, seed: int) -> None:
        """Fit the members on these rows."""
        raise NotImplementedError

    def _unshifted(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Class scores less the log factors of the classes, and less those of the rows."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        check_option("calibrate", self.calibrate, (True, False))
        training = self._start_fit(X, y, sample_weight)
        template = self._template_to_refit(training)
        (seed,) = seeds(self.random_state, 1)
        self._fit_rows(template, training, np.arange(len(training.codes)), seed)
        self.calibrator_, self.row_share_ = None, 1.0
        if not self.calibrate:
            return self
        cv = self.cv
        if groups is not None or not (isinstance(cv, int) and cv > 1):  # They may change.
            cv = make_splits(cv, training.features, training.codes, groups, seed)
        # The folds must see the parameters as they are now, whatever is set later.
        given = self.get_params(deep=False) | {"cv": None, "estimator": template}
        snapshot = copy(self).set_params(**clone(given, safe=False))
        both = defer(partial(snapshot._calibrate, cv, seed), training)
        self.calibrator_, self.row_share_ = both.split()
        if self._predict_needs_probabilities():
            both.result()
        return self

    def _predict_needs_probabilities(self) -> bool:
        return False

    def _calibrate(
        self, cv: int | list[Split], seed: int, training: Training
    ) -> tuple[Calibrator, float]:
        """`calibrator_` and `row_share_`, from out-of-fold scores."""

        def score_fold(train: np.ndarray, held: np.ndarray) -> np.ndarray:
            seen = np.unique(training.codes[train][training.weights[train] > 0])
            if len(seen) < 2:
                return np.zeros((len(held), len(self.classes_), 2))
            # Costs and samplers name every class, so one that the fold lacks is lent to it.
            train = np.append(train, np.flatnonzero(~np.isin(training.codes, seen)))
            fold = copy(self)
            fold._fit_rows(self.estimator, training, train, seed)
            return np.stack(fold._unshifted(take_rows(training.table, held)), axis=2)

        splits = make_splits(cv, training.features, training.codes, None, seed)
        held, scores = cross_predict(score_fold, splits, self.n_jobs)
        by_class, by_row = np.moveaxis(scores, 2, 0)
        codes, weights = training.codes[held], training.weights[held]
        if not np.array_equal(by_class, by_row):
            least = scores[scores > RULED_OUT].min() - np.log(2)
            slopes, _ = fit_pool(np.maximum(scores, least), codes, weights)
            self.row_share_ = float(slopes[1] / slopes.sum()) if slopes.any() else 0.0
        return Calibrator.fit(self._mix(by_class, by_row), codes, weights), self.row_share_

    def _mix(self, by_class: np.ndarray, by_row: np.ndarray) -> np.ndarray:
        if by_row is by_class:
            return by_class
        return by_class + self.row_share_ * (by_row - by_class)

    @available_if(lambda self: self.calibrate or has_probabilities(self.estimator))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class in the real population, not in the shifted one."""
        scores = self._mix(*self._unshifted(X))
        if self.calibrator_ is None:
            return softmax(scores)
        return self.calibrator_.probabilities(scores)

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.calibrator_, Calibrator | None), "calibrator_ is a calibrator")
        require(isinstance(self.row_share_, float), "row_share_ is a number")


def unshift(
    scores: np.ndarray, factors: np.ndarray, by_row: np.ndarray | None = None
) -> np.ndarray:
    """Scores less the log of the classes' factors, or of the rows' if they are given."""
    if by_row is not None:
        factors = np.maximum(by_row, _LEAST_ROW_FACTOR * factors)
    moved = np.asfortranarray(scores) - np.log(np.where(factors > 0, factors, 1.0))
    if scores.min() <= RULED_OUT:
        moved[scores == RULED_OUT] = RULED_OUT
    return moved


def sees_cost_columns(fitted: Any) -> bool:
    """Whether a column that a fitted estimator's or sampler's costs read survives its `drop`."""
    names = getattr(fitted, "feature_names_in_", [f"x{i}" for i in range(fitted.n_features_in_)])
    positions = locate(fitted.pricing_.costs.columns, [names[i] for i in fitted.used_columns_])
    return any(position is not None for position in positions)
