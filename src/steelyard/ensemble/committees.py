"""An ensemble's fitted members with their weights: our own trees, or any classifiers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from steelyard._support.frames import is_frame, select_columns, to_pandas
from steelyard._support.state import require, require_array
from steelyard.estimator.wrapping import class_proba, class_votes, require_members
from steelyard.features import TableSchema
from steelyard.numerics.threads import thread_imap
from steelyard.trees import Forest, TreeClassifier
from steelyard.trees.classifier import require_forest, tree_matrix


@dataclass(frozen=True, eq=False)
class TreeCommittee:
    """Trees in one forest. `importances` has a row for each, by column."""

    template: TreeClassifier
    schema: TableSchema
    forest: Forest
    importances: np.ndarray
    weights: np.ndarray

    def inputs(self, X: Any) -> Any:
        return tree_matrix(self.schema, X)

    def total(self, inputs: Any, voting: bool, workers: int = 1) -> np.ndarray:
        """The weighted sum of the members' votes, or of their class shares."""
        return (self._votes if voting else self._shares).scores(inputs)

    def part(self, start: int, stop: int) -> Self:
        return replace(
            self,
            forest=self.forest.part(start, stop),
            importances=self.importances[start:stop],
            weights=self.weights[start:stop],
        )

    def members(self) -> list[Any]:
        """As a trainer gives them."""
        return [(self.forest.part(at, at + 1), own) for at, own in enumerate(self.importances)]

    def estimators(self, inputs: dict[str, Any]) -> list[Any]:
        """The members as classifiers, given the attributes that describe their inputs."""
        return [self.template.with_tree(inputs, self.schema, *x) for x in self.members()]

    @cached_property
    def _shares(self) -> Forest:
        return self._weighted(self.forest)

    @cached_property
    def _votes(self) -> Forest:
        return self._weighted(as_votes(self.forest))

    def _weighted(self, forest: Forest) -> Forest:
        by_leaf = np.repeat(self.weights, forest.sizes[:, 1])
        return replace(forest, values=forest.values * by_leaf[:, None])

    def check_fits(self, n_columns: int, classes: np.ndarray) -> None:
        require_forest(self.forest, self.schema, n_columns, len(classes))
        require_array(self.importances, "importances", shape=(len(self.weights), n_columns))

    def _check_state(self) -> None:
        _require_weights(self.weights, self.forest.n_trees)


@dataclass(frozen=True, eq=False)
class ModelCommittee:
    """Classifiers that were fitted on the user's table and labels."""

    models: list[Any]
    classes: np.ndarray
    weights: np.ndarray

    def inputs(self, X: Any) -> Any:
        return X

    def total(self, inputs: Any, voting: bool, workers: int = 1) -> np.ndarray:
        """The weighted sum of the members' votes, or of their probabilities."""
        output = class_votes if voting else class_proba

        def weighted(member: int) -> np.ndarray:
            return self.weights[member] * output(self.models[member], inputs, self.classes)

        total = np.zeros((inputs.shape[0], len(self.classes)))
        for outputs in thread_imap(weighted, range(len(self.models)), workers):
            total += outputs
        return total

    def part(self, start: int, stop: int) -> Self:
        return replace(self, models=self.models[start:stop], weights=self.weights[start:stop])

    def members(self) -> list[Any]:
        return list(self.models)

    def estimators(self, inputs: dict[str, Any]) -> list[Any]:
        return [x.model if isinstance(x, OnColumns) else x for x in self.models]

    @property
    def importances(self) -> np.ndarray:
        return np.array([model.feature_importances_ for model in self.models])

    def check_fits(self, n_columns: int, classes: np.ndarray) -> None:
        require(np.array_equal(self.classes, classes), "the members have the ensemble's classes")
        for model in self.models:
            fits = model.n_features_in_ == n_columns and np.isin(model.classes_, classes).all()
            require(fits, "the members fit the columns and the classes")

    def _check_state(self) -> None:
        _require_weights(self.weights, len(self.models))


Committee = TreeCommittee | ModelCommittee


@dataclass(frozen=True, eq=False)
class OnColumns:
    """A member that learnt from some of the columns, taking tables that have them all."""

    model: Any
    columns: np.ndarray
    n_features_in_: int

    @property
    def classes_(self) -> np.ndarray:
        return self.model.classes_

    @property
    def feature_importances_(self) -> np.ndarray:
        return np.bincount(self.columns, self.model.feature_importances_, self.n_features_in_)

    def predict(self, X: Any) -> np.ndarray:
        return self.model.predict(drawn_columns(X, self.columns))

    def predict_proba(self, X: Any) -> np.ndarray:
        return class_proba(self.model, drawn_columns(X, self.columns), self.classes_)

    def decision_function(self, X: Any) -> np.ndarray:
        return self.model.decision_function(drawn_columns(X, self.columns))

    def _check_state(self) -> None:
        require_members([self.model], 1)
        require_array(self.columns, "columns", kind="i", shape=(self.model.n_features_in_,))
        require(((self.columns >= 0) & (self.columns < self.n_features_in_)).all(), "columns exist")


def drawn_columns(X: Any, columns: np.ndarray) -> Any:
    """A frame is renamed if a column comes twice."""
    if not is_frame(X) or len(set(columns)) == len(columns):
        return select_columns(X, columns.tolist())
    return to_pandas(X).iloc[:, columns].set_axis(range(len(columns)), axis=1)


def as_votes(forest: Forest) -> Forest:
    """The same trees, with each leaf giving 1 to its largest class."""
    return replace(forest, values=np.eye(forest.n_outputs)[forest.values.argmax(axis=1)])


def _require_weights(weights: np.ndarray, n_members: int) -> None:
    require_array(weights, "member weights", shape=(n_members,))
    require(n_members and (weights >= 0).all(), "members have weights")
