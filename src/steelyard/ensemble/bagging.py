"""Plain bagging, alone or around any sampler."""

from dataclasses import KW_ONLY, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if

from steelyard._support.frames import take_rows
from steelyard._support.state import require
from steelyard.calibration import RULED_OUT, Calibrator
from steelyard.decisions.costs import Costs
from steelyard.ensemble.bagged import Bagged, Draw
from steelyard.ensemble.base import Ensemble, RareEnsemble
from steelyard.ensemble.committees import OnColumns
from steelyard.ensemble.draws import apportion, bag_size, count_of, draw_rows, reseeded
from steelyard.ensemble.extending import Extensible
from steelyard.ensemble.members import on_users_columns
from steelyard.ensemble.trainers import Bag, FittedMembers, MemberRows, Trainer
from steelyard.errors import InputError
from steelyard.estimator.base import Training
from steelyard.estimator.parameters import parameters
from steelyard.pipeline import Pipeline
from steelyard.sampling import BaseSampler, FunctionSampler, Plan, RandomUnderSampler, Sampler
from steelyard.sampling.base import resample_with


@parameters
class BaggingClassifier(Bagged):
    """Members trained on bootstrap samples, whose probabilities are averaged.

    Rows are drawn within each class, so no bag lacks one. With a `sampler`, each bootstrap sample
    is resampled, the members vote, and `predict_proba` is corrected for the resampling.

    Parameters
    ----------
    estimator, n_estimators, oob_score, n_jobs, random_state
        As in `UnderBaggingClassifier`, whose attributes it also has.
    sampler : anything with `fit_resample`, or None, default=None
    max_samples : int or float, default=1.0
        The rows to draw for each bag: a count, or a share of the table.
    bootstrap : bool, default=True
        Whether they are drawn with replacement.

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = BaggingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    n_estimators: int = 50
    _: KW_ONLY
    sampler: Any = None
    max_samples: float = 1.0
    bootstrap: bool = True
    oob_score: Any = False
    n_jobs: int | None = None
    random_state: Any = None

    def _sampler(self) -> Any:
        return None if self.sampler is None else reseeded(self.sampler, 0)

    def _start_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Training:
        training = super()._start_fit(X, y, sample_weight)
        self.sampler_ = self._sampler()
        if not isinstance(self.sampler_, Sampler):
            return training
        self.sampler_.fit(training.features, training.y, training.weights)
        self.sampler_.forget_plan()
        if hasattr(self.sampler_, "used_columns_"):
            self.used_columns_ = self.sampler_.used_columns_
        return replace(training, features=self.sampler_.kept_columns(training.features))

    def _draw(self, trainer: Trainer) -> Draw:
        sizes = apportion(bag_size(trainer, self.max_samples), trainer.counts)

        def draw(_: int, rng: Generator) -> Bag:
            rows = draw_rows(trainer.pools, sizes, self.bootstrap, rng)
            if self.sampler_ is None:
                return Bag(Plan.of_rows(rows), trainer.weights[rows])
            return self._resampled(trainer, rows, reseeded(self.sampler_, int(rng.integers(2**31))))

        return draw

    def _resampled(self, trainer: Trainer, rows: np.ndarray, sampler: Any) -> Bag:
        source = trainer.training.table if hasattr(sampler, "costs") else trainer.training.features
        if type(sampler) is RandomUnderSampler:  # It reads only the labels.
            table = np.broadcast_to(0.0, (len(rows), source.shape[1]))
        else:
            table = take_rows(source, trainer.rows[rows])
        labels, weights = self.classes_[trainer.codes[rows]], trainer.weights[rows]
        if _rows_follow_from_plan(sampler):
            plan = sampler.fit(table, labels, weights).plan_
            if type(plan) is Plan:
                return Bag(plan.renumbered(rows), plan.take(weights))
            table, labels, weights = plan.apply(table), plan.take(labels), plan.take(weights)
        else:
            table, labels, weights = resample_with(sampler, table, labels, weights)
        return Bag(Plan.of_rows(rows), weights, (table, np.searchsorted(self.classes_, labels)))

    def _calibrates_at_once(self, trainer: Trainer) -> bool:
        reads_costs = hasattr(self.sampler_, "pricing_")
        return self.sampler_ is None or reads_costs or super()._calibrates_at_once(trainer)

    def _calibrate(self, trainer: Trainer, fitted: FittedMembers) -> tuple[str, Calibrator]:
        if self.sampler_ is not None:
            return super()._calibrate(trainer, fitted)
        if self.oob_score:
            self._score_out_of_bag(trainer, fitted)
        return "none", Calibrator(1.0, np.zeros(trainer.n_classes))

    def _shift_by_row(self, scores: np.ndarray, X: Any) -> np.ndarray:
        if not hasattr(self.sampler_, "pricing_"):
            return scores
        by_row, by_class = self.sampler_.class_factors(X), self.sampler_.class_factors_
        known = (by_row > 0) & (by_class > 0)
        excess = np.log(np.divide(by_row, by_class, out=np.ones(by_row.shape), where=known))
        return np.where(scores > RULED_OUT, scores - excess, scores)

    def _totals(self, inputs: Any) -> np.ndarray:
        return Ensemble._totals(self, inputs) if self.sampler_ is None else super()._totals(inputs)

    def _check_state(self) -> None:
        super()._check_state()
        if self.sampler_ is not None:
            classes = self.sampler_.classes_ if isinstance(self.sampler_, Sampler) else ()
            require(len(classes) == self.n_classes_, "the sampler has the ensemble's classes")


def _rows_follow_from_plan(sampler: Any) -> bool:
    is_planned = isinstance(sampler, Sampler) and not isinstance(sampler, BaseSampler)
    return is_planned and not getattr(sampler, "shrinkage", None)


@parameters
class BalancedBaggingClassifier(BaggingClassifier, Extensible, RareEnsemble):
    """Bagging in which each bootstrap sample is balanced by a sampler.

    `predict` picks the class with the largest mean probability among the members.

    Parameters
    ----------
    estimator, costs, drop, oob_score, n_jobs, random_state
        As in `UnderBaggingClassifier`, whose attributes it also has.
    n_estimators : int, default=10
    sampler : anything with `fit_resample`, or None, default=None
        None is `RandomUnderSampler`. It gets all columns, whatever `max_features` is.
    sampling_strategy : str, float, dict or callable, default="auto"
    replacement : bool, default=False
        These two are handed to the sampler, unless they are left at their defaults.
    max_samples, bootstrap : as in `BaggingClassifier`
    max_features : int or float, default=1.0
        The columns to draw for each member: a count, or a share.
    bootstrap_features : bool, default=False
        Whether they are drawn with replacement.
    warm_start, verbose : as in `BalancedRandomForestClassifier`

    Attributes
    ----------
    estimators_ : list of Pipeline
        The steps "sampler" and "classifier". Each takes only its own columns, if it lacks any.
    estimators_samples_, estimators_features_ : list of ndarray
        Each member's rows before resampling, which are not saved to a model file, and columns.
    estimator_ : Pipeline
        The unfitted member.
    sampler_ : sampler
    n_classes_ : int

    Examples
    --------
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> model = BalancedBaggingClassifier(random_state=0).fit(X, y)
    >>> model.predict([[3], [58]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_samples: float = 1.0
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    oob_score: Any = False
    warm_start: bool = False
    sampling_strategy: Any = "auto"
    replacement: bool = False
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0
    sampler: Any = None
    costs: Costs | None = None
    drop: Any = None

    def _sampler(self) -> Any:
        sampler = reseeded(RandomUnderSampler() if self.sampler is None else self.sampler, 0)
        for name, default in {"sampling_strategy": "auto", "replacement": False}.items():
            value = getattr(self, name)
            if value == default:
                continue
            if not hasattr(sampler, name) or isinstance(sampler, FunctionSampler):
                raise InputError(f"{name} is set, but {type(sampler).__name__} has no use for it.")
            if getattr(sampler, name) not in (default, value):
                raise InputError(f"{name} is set both here and in the sampler. Keep one.")
            setattr(sampler, name, value)
        if self.drop is not None and hasattr(sampler, "costs"):
            raise InputError(
                "A sampler that reads costs gets every column. Give drop to it instead."
            )
        return sampler

    def _n_columns(self) -> int:
        return count_of("max_features", self.max_features, len(self.used_columns_), "columns")

    def _shares_bins(self) -> bool:
        return self._n_columns() == len(self.used_columns_) and not self.bootstrap_features

    def _draw(self, trainer: Trainer) -> Draw:
        of_rows, count = super()._draw(trainer), self._n_columns()
        if self._shares_bins():
            return of_rows

        def draw(number: int, rng: Generator) -> Bag:
            columns = rng.choice(len(self.used_columns_), count, replace=self.bootstrap_features)
            return of_rows(number, rng)._replace(columns=np.sort(columns))

        return draw

    def _resampled(self, trainer: Trainer, rows: np.ndarray, sampler: Any) -> Bag:
        bag = super()._resampled(trainer, rows, sampler)
        return bag._replace(origin=MemberRows(rows, sampler=sampler))

    def _totals(self, inputs: Any) -> np.ndarray:
        return Ensemble._totals(self, inputs)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))
    def decision_function(self, X: Any) -> np.ndarray:
        """The mean of the members' decision functions."""
        inputs = self._inputs(X)
        return np.mean([x.decision_function(inputs) for x in self.committee_.members()], axis=0)

    @property
    def estimator_(self) -> Pipeline:
        return _with_sampler(clone(self.sampler_, safe=False), super().estimator_)

    @cached_property
    def estimators_(self) -> list[Any]:
        self._check_fitted()
        members = self._estimators()
        if not isinstance(self.committee_.members()[0], OnColumns):
            members = on_users_columns(self, members)
        origins = self._record.origins if hasattr(self, "_record") else [None] * len(members)
        samplers = [origin.sampler if origin else self.sampler_ for origin in origins]
        return list(map(_with_sampler, samplers, members))

    @property
    def estimators_features_(self) -> list[np.ndarray]:
        used = self.used_columns_
        return [
            used[x.columns] if isinstance(x, OnColumns) else used for x in self.committee_.members()
        ]


def _with_sampler(sampler: Any, member: Any) -> Pipeline:
    """A member takes the columns that a sampler drops, so that one is left out."""
    step = sampler if getattr(sampler, "drop", None) is None else "passthrough"
    return Pipeline([("sampler", step), ("classifier", member)])
