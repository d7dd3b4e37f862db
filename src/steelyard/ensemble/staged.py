"""Ensembles that work through the common rows in stages, a balanced sample at a time."""

from dataclasses import KW_ONLY
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.base import clone

from steelyard._support.state import require, require_array
from steelyard.decisions.costs import Costs
from steelyard.ensemble.base import RareEnsemble
from steelyard.ensemble.boosting import AdaBoostClassifier, Boosted
from steelyard.ensemble.committees import Committee
from steelyard.ensemble.draws import class_sizes, smallest
from steelyard.ensemble.extending import Extensible
from steelyard.ensemble.members import input_attributes
from steelyard.ensemble.recorded import Undersampled
from steelyard.ensemble.stages import Stage, cascade, pooled, self_paced
from steelyard.ensemble.trainers import FittedMembers, Trainer
from steelyard.estimator.parameters import check_count, check_positive, parameters
from steelyard.numerics.threads import thread_map, workers_for
from steelyard.sampling.strategy import UNDER
from steelyard.trees import TreeClassifier


class _BoostedStages(Boosted, RareEnsemble):
    """Stages of AdaBoost, whose weak learners are pooled in one sum."""

    n_rounds: int

    def _booster(self) -> AdaBoostClassifier:
        """One stage's settings."""
        given = self.estimator
        if isinstance(given, AdaBoostClassifier | ensemble.AdaBoostClassifier):
            rate = given.learning_rate
            return AdaBoostClassifier(given.estimator, given.n_estimators, learning_rate=rate)
        return AdaBoostClassifier(given, self.n_rounds)

    def _member(self) -> Any:
        return self._booster()._member()

    @property
    def estimator_(self) -> AdaBoostClassifier:
        """An unfitted stage."""
        self._check_fitted()
        return clone(self._booster())

    def _stage(self, sizes: Any, replacement: Any = False) -> Stage:
        booster = self._booster()
        rate = check_positive("learning_rate", booster.learning_rate)
        return Stage(check_count("n_rounds", booster.n_estimators), rate, sizes, replacement)

    def _scores(self, committee: Committee, inputs: Any) -> np.ndarray:
        return super()._scores(committee, inputs) / self.n_estimators

    def _estimators(self) -> list[Any]:
        inputs = input_attributes(self, self.used_columns_)
        bounds = pairwise(accumulate(self.stage_sizes_, initial=0))
        parts = (self.committee_.part(start, stop) for start, stop in bounds)
        return [self._booster()._as_stage(inputs, part, self.priors_) for part in parts]

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.stage_sizes_, "stage_sizes_", kind="i")
        require(
            (self.stage_sizes_ > 0).all()
            and self.stage_sizes_.sum() == len(self.committee_.weights),
            "the stages hold the members",
        )


@parameters
class EasyEnsembleClassifier(_BoostedStages, Extensible, Undersampled):
    """AdaBoost on each of several balanced samples, with all weak learners pooled in one vote.

    Liu, Wu and Zhou (2009). A sample has the smallest class whole and as many of each other class.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The weak learner; None is a tree of depth 2. An `AdaBoostClassifier` stands for a stage, and
        gives its weak learner, its rounds and its learning rate.
    n_estimators : int, default=10
        The number of stages.
    n_rounds : int, default=25
        The boosting rounds in each stage.
    sampling_strategy : str, float, dict or callable, default="auto"
        The rows to draw of each class, as in `RandomUnderSampler`.
    replacement : bool, default=False
    warm_start, verbose : as in `BalancedRandomForestClassifier`
    costs, drop, n_jobs, random_state : as in `UnderBaggingClassifier`

    Attributes
    ----------
    estimators_ : list of AdaBoostClassifier
        The stages. The sum of their `decision_function` is the ensemble's.
    stage_sizes_ : ndarray of shape (n_estimators,)
        The weak learners in each stage.
    feature_importances_, calibration_ : as in `UnderBaggingClassifier`
    estimators_samples_, estimators_features_ : list of ndarray
        Each stage's balanced sample, which is not saved to a model file, and its columns.
    samplers_, pipelines_, base_sampler_, estimator_, n_classes_
        As in `BalancedRandomForestClassifier`, with stages for trees.

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = EasyEnsembleClassifier(n_rounds=1, random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    n_rounds: int = 25
    sampling_strategy: Any = "auto"
    replacement: bool = False
    warm_start: bool = False
    verbose: int = 0
    costs: Costs | None = None
    drop: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    def _booster(self) -> AdaBoostClassifier:
        if self.estimator is not None:
            return super()._booster()
        # 25 of these do better than the 50 stumps of other libraries, in less time.
        return AdaBoostClassifier(TreeClassifier(max_depth=2), self.n_rounds)

    def _fit_members(self, trainer: Trainer, numbers: range) -> FittedMembers:
        stage = self._stage(*class_sizes(trainer, self.sampling_strategy, UNDER, self.replacement))
        generators = np.random.default_rng(trainer.seed).spawn(numbers.stop)[numbers.start :]
        fit = partial(stage.fit, trainer, trainer.pools)
        runs = thread_map(fit, generators, workers_for(self.n_jobs))
        # Boosted scores follow a shift in priors only loosely, so any shift is measured.
        present = trainer.counts > 0
        is_shifted = np.ptp(trainer.class_weights[present]) or np.ptp(stage.sizes[present])
        return pooled(runs, None if is_shifted else 1.0 * present)

    def _size(self) -> int:
        return len(self.stage_sizes_)


@parameters
class BalanceCascadeClassifier(_BoostedStages):
    """EasyEnsemble in sequence: each stage drops the common rows that it gets right.

    Liu, Wu and Zhou (2009). A stage's threshold is moved to call a fixed share of the pool rare,
    such that the last stage's pool is as small as the rare class. `predict` compares the sum of
    all stages' scores with the sum of their thresholds.

    Parameters
    ----------
    estimator, n_rounds, costs, drop, n_jobs, random_state
        As in `EasyEnsembleClassifier`, whose attributes it also has. By default a stage
        has 10 stumps.
    n_estimators : int, default=4
        The number of stages. With more, each drops less, so the thresholds are lower and the
        published rule flags more rows: give `costs` then.

    Attributes
    ----------
    pool_sizes_ : ndarray of shape (n_estimators, n_classes)
        The rows of each class that each stage drew from.
    thresholds_ : ndarray of shape (n_estimators, n_classes)
        The lead over each class that the smallest needs for the stage to pick it.

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = BalanceCascadeClassifier(n_estimators=3, n_rounds=1, random_state=0).fit(X, y)
    >>> model.pool_sizes_[:, 0].tolist()
    [48, 24, 12]
    """

    estimator: Any = None
    n_estimators: int = 4
    _: KW_ONLY
    n_rounds: int = 10
    costs: Costs | None = None
    drop: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    def _fit_members(self, trainer: Trainer, numbers: range) -> FittedMembers:
        return cascade(trainer, self._stage(smallest(trainer)), len(numbers))

    def _totals(self, inputs: Any) -> np.ndarray:
        return super()._totals(inputs) + self.thresholds_.sum(axis=0)

    def _check_state(self) -> None:
        super()._check_state()
        require_array(self.thresholds_, "thresholds_", shape=(None, len(self.classes_)))


@parameters
class SelfPacedEnsembleClassifier(RareEnsemble):
    """Members on balanced samples whose common rows move from the easy to the hard.

    Liu et al. (2020). Common rows are binned by the error of the members so far, and each bin is
    drawn from in proportion to 1 / (its mean error + a), where a rises from 0. All draws are
    with replacement. `predict` picks the class with the largest mean share.

    Parameters
    ----------
    estimator, n_estimators, costs, drop, n_jobs, random_state
        As in `UnderBaggingClassifier`.
    k_bins : int, default=5
        How many bins of equal width the errors are put in.

    Attributes
    ----------
    estimators_, feature_importances_, calibration_ : as in `UnderBaggingClassifier`

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = SelfPacedEnsembleClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    k_bins: int = 5
    costs: Costs | None = None
    drop: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    def _fit_members(self, trainer: Trainer, numbers: range) -> FittedMembers:
        return self_paced(trainer, len(numbers), check_count("k_bins", self.k_bins))
