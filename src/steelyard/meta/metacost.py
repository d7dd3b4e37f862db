"""MetaCost: relabel the training rows with their cheapest decisions, then refit."""

import math
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from steelyard._support.frames import take_rows
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import expected_costs
from steelyard.errors import listed, warn
from steelyard.estimator.base import Training
from steelyard.estimator.parameters import check_count, check_option, is_share, parameters, seeds
from steelyard.estimator.wrapping import (
    class_proba,
    class_votes,
    fit_or_constant,
    has_probabilities,
    predicted_labels,
)
from steelyard.meta.base import CostWrapper
from steelyard.numerics.threads import thread_imap, workers_for
from steelyard.trees import TreeClassifier


@parameters
class MetaCostClassifier(CostWrapper):
    """Domingos's MetaCost: one ordinary model that has the costs built into its labels.

    Models fitted on bootstrap resamples estimate each training row's class probabilities. The
    row is relabelled with its decision of least expected cost, and the estimator is fitted once
    more. `predict_proba` describes those labels, so do not apply costs to it again.

    Parameters
    ----------
    estimator : classifier, optional
        By default a `TreeClassifier` whose leaves hold at least the square root of the rarest
        class's row count.
    costs : Costs, optional
        By default balanced.
    drop : column name or position, or a list of them, optional
        Columns that the estimator does not see. The costs can still read them.
    n_estimators : int, default=50
        The number of resamples.
    max_samples : int or float, default=1.0
        The size of each: a count, or a share of the training rows.
    voting : {"soft", "hard"}, default="soft"
        Whether to average the models' probabilities (if they have any) or their predicted labels.
        A stable learner casts the same vote on every resample, which leaves costs little say.
    judges : {"all", "out-of-bag", "in-bag"}, default="all"
        Which models judge a row: all, those whose resample left it out, or those whose resample
        held it. A row that has no such model is judged by all.
    n_jobs : int, optional
        Threads that fit the resamples.
    random_state : int, optional
        Seeds the resamples, and an estimator that has no seed.

    Attributes
    ----------
    estimator_ : classifier
        The model fitted on the new labels.
    training_labels_ : ndarray of shape (n_rows,)
        The new label of each training row. Like the next two, it is not saved.
    training_proba_ : ndarray of shape (n_rows, n_classes)
        The averaged votes or probabilities.
    relabelled_ : pandas.DataFrame
        The rows that changed, by position: `label`, `new_label` and `expected_saving`.

    Examples
    --------
    >>> from steelyard import Costs
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> costs = Costs.binary(positive=0, fn=10, fp=1)
    >>> model = MetaCostClassifier(costs=costs, random_state=0).fit(X[:, :2], y)
    >>> model.predict([[20, 25], [10, 15]]).tolist()
    [0, 1]
    """

    _not_saved = ("training_labels_", "training_proba_", "relabelled_")

    estimator: Any = None
    costs: Costs | None = None
    _: KW_ONLY
    drop: Any = None
    n_estimators: int = 50
    max_samples: float = 1.0
    voting: str = "soft"
    judges: str = "all"
    n_jobs: int | None = None
    random_state: Any = None

    def _template_to_refit(self, training: Training) -> Any:
        if self.estimator is not None:
            return super()._template_to_refit(training)
        # A tree grown to single rows would hand every training label back unchanged.
        counts = np.bincount(training.codes[training.weights > 0])
        return TreeClassifier(min_samples_leaf=math.isqrt(counts[counts > 0].min()))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_count("n_estimators", self.n_estimators)
        check_option("voting", self.voting, ("hard", "soft"))
        check_option("judges", self.judges, ("all", "out-of-bag", "in-bag"))
        self._refuse_costs_twice()
        training = self._start_fit(X, y, sample_weight)
        template = self._template_to_refit(training)
        final_seed, *bag_seeds = seeds(self.random_state, self.n_estimators + 1)
        self.training_proba_ = self._bagged_proba(template, training, bag_seeds)
        self._relabel(training)
        self.estimator_ = fit_or_constant(
            template, training.features, self.training_labels_, training.weights, final_seed
        )
        if lost := [label for label in self.classes_ if label not in self.estimator_.classes_]:
            warn(
                f"After relabelling, no training row is {listed(lost)}, so the model will never "
                "decide that. Check the costs, or try a learner that finds the class."
            )
        return self

    def _resample_size(self, n_rows: int) -> int:
        if is_share(self.max_samples):
            return max(1, round(self.max_samples * n_rows))
        return check_count("max_samples", self.max_samples, otherwise="a share of the rows or ")

    def _bagged_proba(self, template: Any, training: Training, bag_seeds: list[int]) -> np.ndarray:
        """Each row's class probabilities, averaged over its judges."""
        X, y, weights = training.features, training.y, training.weights
        counted = np.flatnonzero(weights)
        size = self._resample_size(len(counted))
        output = class_proba if self.voting == "soft" else class_votes

        def bag_proba(seed: int) -> tuple[np.ndarray, np.ndarray]:
            rows = np.sort(np.random.default_rng(seed).choice(counted, size))
            model = fit_or_constant(template, take_rows(X, rows), y[rows], weights[rows], seed)
            in_bag = np.bincount(rows, minlength=len(y)) > 0
            may_judge = (in_bag == (self.judges == "in-bag")) | (self.judges == "all")
            return output(model, X, self.classes_), may_judge

        everyone, judges = np.zeros((2, len(y), len(self.classes_)))
        for proba, may_judge in thread_imap(bag_proba, bag_seeds, workers_for(self.n_jobs)):
            everyone += proba
            judges += proba * may_judge[:, None]
        totals = np.where(judges.any(axis=1, keepdims=True), judges, everyone)
        return totals / totals.sum(axis=1, keepdims=True)

    def _relabel(self, training: Training) -> None:
        """A row keeps its label unless another is cheaper."""
        risks = expected_costs(self.training_proba_, training.cells)
        saving = risks[np.arange(len(risks)), training.codes] - risks.min(axis=1)
        changed = np.flatnonzero((saving > 1e-12 * np.ptp(risks)) & (training.weights > 0))
        self.training_labels_ = training.y
        self.training_labels_[changed] = self.classes_[risks[changed].argmin(axis=1)]
        self.relabelled_ = pd.DataFrame(
            {
                "label": training.y[changed],
                "new_label": self.training_labels_[changed],
                "expected_saving": saving[changed],
            },
            index=pd.Index(changed, name="row"),
        )

    def predict(self, X: Any) -> np.ndarray:
        """The refitted model's label, which already allows for the costs."""
        features = self._features(X)
        return predicted_labels(self.estimator_, features, self.classes_)

    @available_if(lambda self: has_probabilities(self.estimator))
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each *new* label: not that of the class in the real population."""
        features = self._features(X)
        return class_proba(self.estimator_, features, self.classes_)
