"""Costs as row weights."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy.special import expit

from steelyard._support.frames import take_rows
from steelyard._support.state import require, require_array
from steelyard.calibration import log_scores
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import regrets
from steelyard.estimator.base import Training
from steelyard.estimator.parameters import parameters
from steelyard.estimator.wrapping import (
    class_scores,
    class_votes,
    fit_or_constant,
    predicted_labels,
    require_members,
)
from steelyard.meta.shifted import ShiftedClassifier, sees_cost_columns, unshift
from steelyard.multiclass.codes import couple, one_vs_one_code, vote_scores
from steelyard.numerics.threads import thread_map, workers_for


@parameters
class CostWeightedClassifier(ShiftedClassifier):
    """Trains on rows weighted by what getting them wrong costs, and takes the model's decision.

    Two classes get Elkan's weights, row by row if the costs read a column. More get Zhou and Liu's
    if the costs are consistent; otherwise each pair of classes gets its own weights and model,
    and the models vote.

    Parameters
    ----------
    estimator : classifier, optional
        By default logistic regression. If it takes no weights, rows are drawn in proportion.
    costs : Costs, optional
        By default balanced.
    drop : column name or position, or a list of them, optional
        Columns that the estimator does not see. The costs can still read them.
    calibrate : bool, default=True
        Whether to calibrate `predict_proba` out of fold, when it is first needed. False only
        divides by the weights, which suits a well-specified model and not a deep tree.
    cv, n_jobs, random_state
        As for `LeastCostClassifier`.

    Attributes
    ----------
    class_weight_ : ndarray of shape (n_classes,) or None
        The mean weight of each class, the least being 1. None if the pairs vote.
    estimators_ : list
        The fitted model, or one for each pair of classes (0, 1), (0, 2), ..., (1, 2), ...
    estimator_ : classifier
        The fitted model, if there is only one.

    Examples
    --------
    >>> from steelyard import Costs
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> costs = Costs.binary(positive=0, fn=10, fp=1)
    >>> model = CostWeightedClassifier(costs=costs, random_state=0).fit(X[:, :2], y)
    >>> model.predict([[20, 25], [10, 15]]).tolist()
    [0, 1]
    """

    estimator: Any = None
    costs: Costs | None = None
    _: KW_ONLY
    drop: Any = None
    calibrate: bool = True
    cv: Any = 5
    n_jobs: int | None = None
    random_state: Any = None

    @property
    def estimator_(self) -> Any:
        if len(self.estimators_) > 1:
            raise AttributeError("There is a model for each pair of classes: see estimators_.")
        return self.estimators_[0]

    def _class_groups(self) -> list[np.ndarray]:
        """The classes that each member tells apart."""
        if self.class_weight_ is not None:
            return [np.arange(len(self.classes_))]
        return [np.flatnonzero(column) for column in one_vs_one_code(len(self.classes_)).T]

    def _mean_regrets(self) -> np.ndarray:
        # An error that costs nothing keeps a trace of weight, so that its class stays known.
        means = regrets(self.pricing_.mean_cells[None])[0]
        return np.maximum(means, 1e-9 * (means.max() or 1.0)) * (1 - np.eye(len(means)))

    def _factors(self, group: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """(rows or 1, group): the weight that a row gets if it is of each class."""
        if self.class_weight_ is not None and len(group) > 2:
            return self.class_weight_[None]
        floor = 1e-9 * self._mean_regrets().max()
        return np.maximum(regrets(cells[:, group][:, :, group])[:, [0, 1], [1, 0]], floor)

    def _fit_rows(self, template: Any, training: Training, rows: np.ndarray, seed: int) -> None:
        self._refuse_costs_twice()
        self.class_weight_: np.ndarray | None = None
        if len(self.classes_) == 2:
            self.class_weight_ = rescaling_weights(self._mean_regrets())
        elif not self.pricing_.costs.columns:
            # A class without weight has no say in whether the costs are consistent.
            present = np.outer(self.pricing_.priors, self.pricing_.priors) > 0
            self.class_weight_ = rescaling_weights(regrets(training.cells)[0] * present)

        def fit_group(group: np.ndarray) -> Any:
            mine = rows[np.isin(training.codes[rows], group)]
            codes, given = training.codes[mine], training.weights[mine]
            shape = len(training.codes), len(group)
            factors = np.broadcast_to(self._factors(group, training.cells), shape)
            weights = given * factors[mine, np.searchsorted(group, codes)]
            # The total stays as it was, so that a penalty means the same in any currency.
            weights *= given.sum() / (weights.sum() or 1.0)
            is_whole = np.array_equal(mine, np.arange(len(training.codes)))
            features = training.features if is_whole else take_rows(training.features, mine)
            return fit_or_constant(template, features, self.classes_[codes], weights, seed)

        self.estimators_ = thread_map(fit_group, self._class_groups(), workers_for(self.n_jobs))

    def _unshifted(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        features = self._features(X)
        cells = self.pricing_.cells(X) if sees_cost_columns(self) else None
        by_class, by_row = [], []
        for member, group in zip(self.estimators_, self._class_groups(), strict=True):
            scores = class_scores(member, features, self.classes_[group])
            factors = self._factors(group, self.pricing_.mean_cells[None])
            by_class.append(unshift(scores, factors))
            if cells is not None:
                by_row.append(unshift(scores, factors, self._factors(group, cells)))
        joined = self._joined(by_class)
        return joined, self._joined(by_row) if by_row else joined

    def _joined(self, group_scores: list[np.ndarray]) -> np.ndarray:
        if len(group_scores) == 1:
            return group_scores[0]
        positive = expit(np.hstack([np.diff(scores) for scores in group_scores]))
        return log_scores(couple(one_vs_one_code(len(self.classes_)), positive))

    def _decide(self, features: Any) -> np.ndarray:
        if len(self.estimators_) == 1:
            return predicted_labels(self.estimator_, features, self.classes_)
        pairs = list(zip(self.estimators_, self._class_groups(), strict=True))
        margins, votes = (
            np.hstack([np.diff(output(one, features, self.classes_[two])) for one, two in pairs])
            for output in (class_scores, class_votes)
        )
        scores = vote_scores(one_vs_one_code(len(self.classes_)), margins, votes)
        return self.classes_[scores.argmax(axis=1)]

    def predict(self, X: Any) -> np.ndarray:
        """The weighted model's decision, unless a row's costs make one best whatever the truth."""
        decided = self._decide(self._features(X))
        if self.pricing_.costs.columns:
            cells = self.pricing_.cells(X)
            never_worse = (cells <= cells.min(axis=2, keepdims=True)).all(axis=1)
            best = self.classes_[never_worse.argmax(axis=1)]
            decided = np.where(never_worse.sum(axis=1) == 1, best, decided)
        return decided

    def _check_state(self) -> None:
        super()._check_state()
        if self.class_weight_ is not None:
            require_array(self.class_weight_, "class_weight_", shape=self.classes_.shape)
            require((self.class_weight_ > 0).all(), "class weights are positive")
        require_members(self.estimators_, len(self._class_groups()))


def rescaling_weights(regrets: np.ndarray) -> np.ndarray | None:
    """Weights with `w[i] / w[j] == regrets[i, j] / regrets[j, i]`, the least being 1.

    `regrets` is actual by decided, with a zero diagonal. The result is None if no such weights
    exist: the costs are inconsistent. Two classes that cost nothing to confuse set no ratio.
    """
    priced = regrets > 0
    if (priced != priced.T).any():
        return None
    logs = np.log(np.where(priced, regrets, 1.0))
    ratios = logs - logs.T
    laplacian = np.diag(priced.sum(axis=1)) - priced
    log_weights = np.linalg.lstsq(laplacian, ratios.sum(axis=1))[0]
    if not np.allclose((log_weights[:, None] - log_weights)[priced], ratios[priced], atol=1e-6):
        return None
    return np.exp(log_weights - log_weights.min())
