"""What every estimator here does alike: reading its inputs, and pricing its decisions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from steelyard._support.frames import column_names, select_columns
from steelyard._support.state import require, require_array
from steelyard.decisions.costs import Costs
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import Pricing
from steelyard.decisions.results import Scored
from steelyard.errors import InputError
from steelyard.estimator.inputs import (
    align_columns,
    as_labels,
    check_target,
    check_weights,
    remember_columns,
    require_columns,
)
from steelyard.estimator.parameters import undropped_columns
from steelyard.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Training:
    """Training rows as they were given, checked. `features` lacks any dropped columns."""

    features: Any
    classes: NDArray[Any]
    codes: Ints
    weights: Floats
    #: (rows or 1, actual, decided) costs; 1 for every error if the classifier takes no costs.
    cells: Floats
    #: The user's whole table, with its cost columns.
    table: Any = None
    #: The costs of the real decisions. Under actions, `cells` has each class's right one.
    offered: Any = None
    #: A value a row, if the user gave any: rows to hold out together, and their order in time.
    groups: Any = None
    times: Any = None

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any) -> "Training":
        """From a `training_table` and its labels, with every error costing 1."""
        classes, codes = check_target(y, X.shape[0])
        weights = check_weights(sample_weight, len(codes))
        if sample_weight is not None and np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise InputError("Only one class has a sample weight above zero; two are needed.")
        return cls(X, classes, codes, weights, 1 - np.eye(len(classes))[None], table=X)

    def priced(
        self, costs: Costs | None, used_columns: Ints, takes_actions: bool = False
    ) -> tuple["Training", Pricing]:
        """With the costs of each row, and only these columns as features."""
        X = self.features
        pricing = Pricing.fit(costs, X, self.classes, self.codes, self.weights, takes_actions)
        offered = pricing.cells(X)
        cells = offered[:, :, pricing.right_decisions] if pricing.costs.actions else offered
        features = select_columns(X, used_columns)
        return replace(self, features=features, cells=cells, offered=offered), pricing

    @property
    def y(self) -> NDArray[Any]:
        return self.classes[self.codes]

    @property
    def class_weights(self) -> Floats:
        """The total weight of each class."""
        return np.bincount(self.codes, self.weights, len(self.classes)).astype(np.float64)


class Classifier(ClassifierMixin, BaseEstimator):
    """Base of the classifiers that take no costs."""

    classes_: NDArray[Any]
    n_features_in_: int

    def _start_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Training:
        training = Training.of(remember_columns(self, X), y, sample_weight)
        self.classes_ = training.classes
        return training

    def _check_fitted(self) -> None:
        if "classes_" not in vars(self):  # scikit-learn's check takes as long as scoring a row.
            check_is_fitted(self)

    def _features(self, X: Any) -> Any:
        """The columns of X that it learnt from: all, unless `fit` set `used_columns_`."""
        self._check_fitted()
        return align_columns(self, X, getattr(self, "used_columns_", None))

    def predict(self, X: Any) -> NDArray[Any]:
        """The most probable class of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose label `predict` gives. It takes the labels that `fit` takes."""
        decided = self.predict(X)
        return share_right(self._right_decisions(X, y), decided, sample_weight)

    def _right_decisions(self, X: Any, y: Any) -> Any:
        return y

    def _check_state(self) -> None:
        require_array(self.classes_, "classes_", kind="biufUO")
        require(len(self.classes_) > 1, "a classifier has two classes or more")
        require_columns(self)


class CostClassifier(Classifier):
    """Base of the classifiers with the parameters `costs` and `drop`."""

    costs: Costs | None
    drop: Any
    pricing_: Pricing
    used_columns_: Ints
    #: Whether it only decides from probabilities, so that any actions will do.
    _takes_actions = False

    def _start_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Training:
        given = super()._start_fit(X, y, sample_weight)
        self.used_columns_ = np.arange(self.n_features_in_)
        if self.drop is not None:  # Naming the columns of a sparse table can outlast the fit.
            self.used_columns_ = undropped_columns(column_names(given.features), self.drop)
        costs = self._stated_costs()
        training, self.pricing_ = given.priced(costs, self.used_columns_, self._takes_actions)
        return training

    def _stated_costs(self) -> Costs | None:
        return self.costs

    def cheapest_decisions(self, X: Any, proba: Floats) -> NDArray[Any]:
        """Under `costs` as they are now: deciding from probabilities needs no refit."""
        pricing = self.pricing_.with_costs(self._stated_costs(), X)
        scored = Scored(probabilities=proba, cells=pricing.cells(X))
        return self._decision_names(pricing.costs, Policy.of(pricing).choose(scored))

    def _right_decisions(self, X: Any, y: Any) -> Any:
        """Where decisions are actions, the one that suits each label."""
        if not (self._takes_actions and self.costs and self.costs.actions):
            return y
        pricing = self.pricing_.with_costs(self.costs, X)
        suited = pricing.costs.names(np.array(pricing.right_decisions))
        return pd.Series(as_labels(y)).map(dict(zip(self.classes_.tolist(), suited, strict=True)))

    def _decision_names(self, costs: Costs, decided: Ints) -> NDArray[Any]:
        return costs.names(decided) if costs.actions else self.classes_[decided]

    def predict(self, X: Any) -> NDArray[Any]:
        """The decision of least expected cost for each row."""
        return self.cheapest_decisions(X, self.predict_proba(X))

    def _check_state(self) -> None:
        super()._check_state()
        require(len(self.pricing_.priors) == len(self.classes_), "the costs cover the classes")


def best_class(scores: Floats) -> Ints:
    """Positions among the classes, from what a `decision_function` gives."""
    return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


def share_right(y: Any, decided: NDArray[Any], sample_weight: Any) -> float:
    labels = pd.Series(as_labels(y)).infer_objects()
    return float(sklearn.metrics.accuracy_score(labels, decided, sample_weight=sample_weight))
