"""A sampler and a classifier, joined so that only training rows are ever resampled."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from sklearn.base import clone

from steelyard._support.frames import column_names, take_rows
from steelyard._support.names import locate
from steelyard._support.state import require, require_array
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError
from steelyard.estimator.base import CostClassifier, Training
from steelyard.estimator.parameters import parameters
from steelyard.estimator.wrapping import class_scores, fit_or_constant, last_step, predicted_labels
from steelyard.meta.shifted import ShiftedClassifier, sees_cost_columns, unshift
from steelyard.sampling import RandomOverSampler, Sampler, is_sampler
from steelyard.sampling.base import resample_with


@parameters
class ResampledClassifier(ShiftedClassifier):
    """Resamples in `fit` only, so it is safe in any cross-validation. Weights follow the rows.

    Parameters
    ----------
    sampler : sampler, optional
        One of `steelyard.sampling`, or anything with `fit_resample`. By default
        `RandomOverSampler`.
    estimator : classifier, optional
        By default logistic regression.
    costs : Costs, optional
        If given, here or to the estimator, decisions are those of least expected cost under the
        real probabilities. If not, they are the resampled model's own.
    drop : column name or position, or a list of them, optional
        Columns that neither the sampler nor the estimator sees. The costs can still read them.
    calibrate : bool, default=True
        Whether to calibrate `predict_proba` out of fold, when it is first needed. False only
        corrects for the class shares, which suits random sampling under a well-specified model.
    cv, n_jobs, random_state
        As for `LeastCostClassifier`. The seed also reaches a sampler that has none.

    Attributes
    ----------
    sampler_ : sampler
        Its `plan_` says where each training row came from.
    estimator_ : classifier
        The model fitted on the resampled rows.
    class_factors_ : ndarray of shape (n_classes,)
        Each class's total weight after sampling, over its total weight before.

    Examples
    --------
    >>> from steelyard.sampling import SMOTE
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = ResampledClassifier(SMOTE(), random_state=0).fit(X[:, :2], y)
    >>> model.predict([[20, 25], [10, 15]]).tolist()
    [0, 1]
    """

    sampler: Any = None
    estimator: Any = None
    costs: Costs | None = None
    _: KW_ONLY
    drop: Any = None
    calibrate: bool = True
    cv: Any = 5
    n_jobs: int | None = None
    random_state: Any = None

    def _fit_rows(self, template: Any, training: Training, rows: np.ndarray, seed: int) -> None:
        self.sampler_ = self._sampler_for(training, rows, seed)
        given = training.weights[rows]
        X, y, weights = resample_with(
            self.sampler_, take_rows(training.features, rows), training.y[rows], given
        )
        before = np.bincount(training.codes[rows], given, len(self.classes_))
        after = np.bincount(np.searchsorted(self.classes_, y), weights, len(self.classes_))
        self.class_factors_ = np.divide(after, before, out=np.ones_like(before), where=before > 0)
        self.estimator_ = fit_or_constant(template, X, y, weights, seed)

    def _sampler_for(self, training: Training, rows: np.ndarray, seed: int) -> Any:
        sampler = RandomOverSampler() if self.sampler is None else self.sampler
        if not is_sampler(sampler):
            raise InputError(
                f"sampler must be an object with fit_resample, such as SMOTE(), not {sampler!r}. "
                "The sampler comes first: ResampledClassifier(sampler, estimator)."
            )
        costs = getattr(sampler, "costs", None)
        if self.drop is not None and isinstance(costs, Costs):
            names = column_names(training.features)
            if None in locate(costs.for_columns(names).columns, names):
                raise InputError(
                    "The sampler's costs read a column that it does not get. Name that column in "
                    "the sampler's own drop, not in that of ResampledClassifier."
                )
        sampler = clone(sampler, safe=False)
        if getattr(sampler, "random_state", 0) is None:
            sampler.random_state = seed
        counts = getattr(sampler, "sampling_strategy", None)
        if isinstance(counts, Mapping) and len(rows) < len(training.codes):
            sampler.sampling_strategy = _counts_for_fold(counts, training, rows)
        return sampler

    def _predict_needs_probabilities(self) -> bool:
        own = getattr(last_step(self.estimator), "costs", None)
        return self.costs is not None or own is not None

    def _member_features(self, features: Any) -> Any:
        is_ours = isinstance(self.sampler_, Sampler)
        return self.sampler_.kept_columns(features) if is_ours else features

    def _unshifted(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        features = self._features(X)
        scores = class_scores(self.estimator_, self._member_features(features), self.classes_)
        by_class = by_row = unshift(scores, self.class_factors_)
        if hasattr(self.sampler_, "pricing_") and sees_cost_columns(self.sampler_):
            by_row = unshift(scores, self.class_factors_, self.sampler_.class_factors(features))
        return by_class, by_row

    def predict(self, X: Any) -> np.ndarray:
        """The decision of least expected cost if there are costs, else the resampled model's."""
        if self.costs is not None:
            return super().predict(X)
        features, learner = self._member_features(self._features(X)), last_step(self.estimator_)
        # Left to itself, the member would apply its costs on top of the sampler's shift.
        if isinstance(learner, CostClassifier) and learner.costs is not None:
            proba = self.predict_proba(X)[:, np.isin(self.classes_, learner.classes_)]
            return learner.cheapest_decisions(features, proba)
        return predicted_labels(self.estimator_, features, self.classes_)

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.sampler_, Sampler), "sampler_ is a sampler")
        require_array(self.class_factors_, "class_factors_", shape=self.classes_.shape)


def _counts_for_fold(counts: Mapping, training: Training, rows: np.ndarray) -> dict:
    """Counts meant for all rows, scaled to the part of each class that a fold holds."""
    counted = training.weights > 0
    whole = np.bincount(training.codes, counted)
    part = np.bincount(training.codes[rows], counted[rows], len(whole))
    codes = locate(list(counts), training.classes.tolist())
    return {
        label: math.ceil(count * part[code] / max(whole[code], 1))
        for (label, count), code in zip(counts.items(), codes, strict=True)
    }
