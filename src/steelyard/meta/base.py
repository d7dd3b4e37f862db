"""What the cost wrappers share."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from steelyard.errors import InputError, listed
from steelyard.estimator.base import CostClassifier, Training
from steelyard.estimator.folds import make_splits
from steelyard.estimator.parameters import seeds
from steelyard.estimator.wrapping import (
    ScoreFunction,
    fit_member,
    last_step,
    out_of_fold,
    require_members,
    with_member_inputs,
)
from steelyard.multiclass.default_member import member_template


class CostWrapper(CostClassifier):
    """Base of the classifiers that bring costs to an `estimator`."""

    estimator: Any
    n_jobs: int | None
    random_state: Any

    def _template_to_refit(self, training: Training) -> Any:
        if isinstance(self.estimator, FrozenEstimator):
            raise InputError(
                f"{type(self).__name__} works by refitting, which a frozen model ignores. "
                "Pass it unfrozen, or use LeastCostClassifier."
            )
        return member_template(self.estimator, training.features)

    def _refuse_costs_twice(self) -> None:
        learner = last_step(self.estimator)
        if isinstance(learner, CostClassifier):
            raise InputError(
                f"{type(learner).__name__} applies costs itself, so inside {type(self).__name__} "
                "they would count twice. Give it the costs directly, or wrap a plain learner."
            )

    def __sklearn_tags__(self) -> Tags:
        return with_member_inputs(super().__sklearn_tags__(), self.estimator)

    def _check_state(self) -> None:
        super()._check_state()
        if hasattr(self, "estimator_"):  # Else there is one for each pair of classes.
            require_members([self.estimator_], 1)


class DecisionWrapper(CostWrapper):
    """Base of the wrappers that leave the model as it is, and so also take a fitted one."""

    cv: Any

    def _fit_model(self, training: Training) -> int:
        """Set `estimator_`, and return the seed that it was given."""
        (seed,) = seeds(self.random_state, 1)
        template = member_template(self.estimator, training.features)
        if not isinstance(template, FrozenEstimator):
            y = training.y
            self.estimator_ = fit_member(template, training.features, y, training.weights, seed)
            return seed
        self.estimator_ = template.estimator
        known = getattr(self.estimator_, "classes_", None)
        if known is None:
            raise InputError("The frozen model is not fitted. Fit it first, or pass it unfrozen.")
        if not np.array_equal(known, self.classes_):
            raise InputError(
                f"The fitted model knows the classes {listed(known)}, but y has "
                f"{listed(self.classes_)}. Pass rows of the same classes."
            )
        return seed

    def _held_out(
        self, training: Training, groups: Any, seed: int, score: ScoreFunction
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and their scores from models that did not train on them."""
        X = training.features
        if isinstance(self.estimator, FrozenEstimator):
            return np.arange(len(training.codes)), score(self.estimator_, X, self.classes_)
        splits = make_splits(self.cv, X, training.codes, groups, seed)
        template = member_template(self.estimator, X)
        return out_of_fold(template, training, splits, seed, self.n_jobs, score, self.estimator_)
