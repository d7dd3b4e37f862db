"""Unlike members under one combiner, which learns from their out-of-fold scores."""

from collections import Counter
from copy import copy, deepcopy
from dataclasses import KW_ONLY, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from steelyard._support.lazy import DeferredAttribute
from steelyard._support.state import require
from steelyard.calibration import Calibrator, log_scores
from steelyard.decisions.costs import Costs
from steelyard.ensemble.draws import reseeded
from steelyard.ensemble.members import on_users_columns, spread_importances
from steelyard.errors import InputError, listed
from steelyard.estimator.base import CostClassifier, Training
from steelyard.estimator.folds import Split, make_splits
from steelyard.estimator.inputs import check_weights
from steelyard.estimator.parameters import check_option, parameters, seeds
from steelyard.estimator.wrapping import (
    class_proba,
    class_scores,
    class_votes,
    defer,
    fit_member,
    out_of_fold,
    with_member_inputs,
)
from steelyard.linear import NewtonLogisticRegression
from steelyard.numerics.threads import thread_map, workers_for
from steelyard.sampling.base import resample_with

_PLAIN = {"vote": class_votes, "mean": class_proba}
# A member's probability of 0 is read as this share of the rarest class's prior.
_FLOOR = 0.02


@parameters
class _Resampled(BaseEstimator):
    """A template whose `fit` resamples and returns the fitted member itself."""

    sampler: Any
    member: Any
    seed: int

    def fit(self, X: Any, y: np.ndarray, sample_weight: Any = None) -> Any:
        weights = check_weights(sample_weight, len(y))
        X, y, weights = resample_with(reseeded(self.sampler, self.seed), X, y, weights)
        return fit_member(self.member, X, y, weights, self.seed)


@parameters
class StackingClassifier(CostClassifier):
    """A final model on the members' out-of-fold scores, with the costs applied on top.

    Wolpert (1992). The members are then refitted on all rows.

    Parameters
    ----------
    estimators : list of (name, classifier)
        Their parameters can be set as `name__parameter`.
    final_estimator : classifier, "vote", "mean" or None, default=None
        None is logistic regression. "vote" counts the members' predictions and "mean" averages
        their probabilities; without `costs`, the largest count or mean then wins.
    sampler : a sampler from `steelyard.sampling`, or None, default=None
        Resamples the members' training rows inside each fold. Held-out rows are never resampled.
    cv : int, splitter or pairs of positions, default=5
        A number gives stratified folds that keep `groups`, or else copies of a row, together.
    costs : Costs or None, default=None
        `predict` gives the decision of least expected cost. None means balanced costs.
    drop : column names or None, default=None
    n_jobs : int or None, default=None
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    estimators_ : list of classifiers
    named_estimators_ : Bunch
    final_estimator_ : classifier, "vote" or "mean"
        A classifier's inputs are each member's log-odds (or margins): one column a member for two
        classes, and one for each class otherwise.
    feature_importances_ : ndarray of shape (n_features,)
        The mean over the members that have them.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from steelyard.linear import NewtonLogisticRegression
    >>> X, y = np.arange(60.0)[:, None], [0] * 48 + [1] * 12
    >>> members = [("bayes", GaussianNB()), ("logistic", NewtonLogisticRegression())]
    >>> StackingClassifier(members, random_state=0).fit(X, y).predict([[3], [58]]).tolist()
    [0, 1]
    """

    calibrator_ = DeferredAttribute()

    estimators: Any
    final_estimator: Any = None
    _: KW_ONLY
    sampler: Any = None
    cv: Any = 5
    costs: Costs | None = None
    drop: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows of one group are never on both sides of a fold."""
        self._check_options()
        for name in ("estimators_", "calibrator_"):
            self.__dict__.pop(name, None)
        training = self._start_fit(X, y, sample_weight)
        named = self._named()
        seed, *member_seeds = seeds(self.random_state, 1 + len(named))
        self.final_estimator_ = self.final_estimator
        templates = [
            (member if self.sampler is None else _Resampled(self.sampler, member, own), own)
            for member, own in zip(named.values(), member_seeds, strict=True)
        ]

        def refit(seeded: tuple[Any, int]) -> Any:
            template, own = seeded
            return fit_member(template, training.features, training.y, training.weights, own)

        members = thread_map(refit, templates, workers_for(self.n_jobs))
        self.members_ = dict(zip(named, members, strict=True))
        splits = make_splits(self.cv, training.features, training.codes, groups, seed)
        cross_validate = partial(copy(self)._held_out, deepcopy(templates), splits)
        if not isinstance(self.final_estimator, str):
            stacked, rows = cross_validate(training)
            self._fit_final(stacked, None if groups is None else np.asarray(groups)[rows], seed)
            return self

        def calibrate(rows: Training) -> Calibrator:
            stacked = cross_validate(rows)[0]
            return Calibrator.fit(log_scores(stacked.features), stacked.codes, stacked.weights)

        # Without costs a vote needs no probabilities, so its folds wait until they are asked for.
        is_needed = self.costs is not None
        self.calibrator_ = calibrate(training) if is_needed else defer(calibrate, training)
        return self

    def _held_out(
        self, templates: list[tuple[Any, int]], splits: list[Split], training: Training
    ) -> tuple[Training, np.ndarray]:
        """The combiner's training rows, and their positions among the members'."""
        held_out = [
            out_of_fold(member, training, splits, own, self.n_jobs, self._outputs)
            for member, own in templates
        ]
        rows, inputs = held_out[0][0], self._combined([outputs for _, outputs in held_out])
        codes, weights = training.codes[rows], training.weights[rows]
        return replace(training, features=inputs, codes=codes, weights=weights), rows

    def _fit_final(self, stacked: Training, groups: Any, seed: int) -> None:
        final = self.final_estimator
        X, codes, weights = stacked.features, stacked.codes, stacked.weights
        self.calibrator_ = Calibrator(1.0, np.zeros(len(stacked.classes)))
        if final is None:
            final = NewtonLogisticRegression()
        else:  # It may be weighted by class, or have no probabilities at all.
            units = np.arange(len(codes)) if groups is None else groups
            splits = make_splits(3, X, codes, units, seed)
            rows, scores = out_of_fold(final, stacked, splits, seed, self.n_jobs)
            self.calibrator_ = Calibrator.fit(scores, codes[rows], weights[rows])
        self.final_estimator_ = fit_member(final, X, stacked.y, weights, seed)

    def _outputs(self, member: Any, X: Any, classes: np.ndarray) -> np.ndarray:
        if isinstance(self.final_estimator_, str):
            return _PLAIN[self.final_estimator_](member, X, classes)
        if hasattr(member, "predict_proba") or not hasattr(member, "decision_function"):
            priors = self.pricing_.priors
            scores = np.log(class_proba(member, X, classes) + _FLOOR * priors[priors > 0].min())
        else:
            scores = class_scores(member, X, classes)
        return scores[:, 1:] - scores[:, :1] if len(classes) == 2 else scores

    def _combined(self, outputs: list[np.ndarray]) -> np.ndarray:
        is_plain = isinstance(self.final_estimator_, str)
        return np.mean(outputs, axis=0) if is_plain else np.hstack(outputs)

    def _final_inputs(self, X: Any) -> np.ndarray:
        outputs = partial(self._outputs, X=self._features(X), classes=self.classes_)
        return self._combined(thread_map(outputs, self.members_.values(), workers_for(self.n_jobs)))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class in the real population."""
        inputs, final = self._final_inputs(X), self.final_estimator_
        if isinstance(final, str):
            return self.calibrator_.probabilities(log_scores(inputs))
        return self.calibrator_.probabilities(class_scores(final, inputs, self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        """The decision of least expected cost; without `costs`, a plain combiner's winner."""
        check_is_fitted(self, "members_")
        if not (self.costs is None and isinstance(self.final_estimator_, str)):
            return super().predict(X)
        rarest_first = np.argsort(self.pricing_.priors)
        return self.classes_[rarest_first[self._final_inputs(X)[:, rarest_first].argmax(axis=1)]]

    @cached_property
    def estimators_(self) -> list[Any]:
        check_is_fitted(self, "members_")
        return on_users_columns(self, list(self.members_.values()))

    @property
    def named_estimators_(self) -> Bunch:
        members = self.estimators_
        return Bunch(**dict(zip(self.members_, members, strict=True)))

    @property
    def feature_importances_(self) -> np.ndarray:
        found = (getattr(member, "feature_importances_", None) for member in self.estimators_)
        known = [shares for shares in found if shares is not None]
        if not known:
            raise AttributeError("No member has feature_importances_; use permutation_importance.")
        total = np.sum([shares / (shares.sum() or 1.0) for shares in known], axis=0)
        return spread_importances(self, total[self.used_columns_])

    def _named(self) -> dict[str, Any]:
        """The members by name; none if `estimators` is malformed, which `fit` reports."""
        entries = self.estimators if isinstance(self.estimators, list | tuple) else []
        is_named = all(
            isinstance(entry, list | tuple)
            and len(entry) == 2
            and isinstance(entry[0], str)
            and hasattr(entry[1], "get_params")
            for entry in entries
        )
        return dict(entries) if is_named else {}

    def _check_options(self) -> None:
        if not self._named():
            raise InputError(
                "estimators must be a list of (name, classifier) pairs, such as "
                "[('forest', BalancedRandomForestClassifier()), ('tree', TreeClassifier())]."
            )
        names = Counter([*(name for name, _ in self.estimators), *self.get_params(deep=False)])
        if unusable := [name for name, count in names.items() if count > 1 or "__" in name]:
            raise InputError(
                f"Rename the member {listed(unusable)}: a name must differ from the other names "
                "and from the parameters, and have no double underscore."
            )
        if isinstance(self.final_estimator, str):
            check_option("final_estimator", self.final_estimator, _PLAIN)
        if getattr(self.sampler, "drop", None) is not None:
            raise InputError("Give drop to the StackingClassifier, not to its sampler.")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters = super().get_params(deep)
        for name, member in self._named().items() if deep else ():
            parameters[name] = member
            parameters.update({f"{name}__{key}": x for key, x in member.get_params().items()})
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        self.estimators = parameters.pop("estimators", self.estimators)
        named = self._named()
        if named.keys() & parameters.keys():
            self.estimators = [(name, parameters.pop(name, old)) for name, old in named.items()]
        return super().set_params(**parameters)

    def __sklearn_tags__(self) -> Tags:
        return with_member_inputs(super().__sklearn_tags__(), *self._named().values())

    def _check_state(self) -> None:
        super()._check_state()
        final = self.final_estimator_
        require(
            isinstance(self.members_, dict)
            and self.members_
            and all(np.isin(m.classes_, self.classes_).all() for m in self.members_.values())
            and (final in _PLAIN if isinstance(final, str) else hasattr(final, "classes_"))
            and isinstance(self.calibrator_, Calibrator)
            and self.calibrator_.intercepts.shape == self.classes_.shape,
            "a stack has members, a combiner and a calibrator",
        )
