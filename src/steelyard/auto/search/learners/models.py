"""What a fitted member is made of. Each part is plain data, and scores without LightGBM."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.numerics.arrays import Floats
from steelyard.numerics.compiled import compiled
from steelyard.numerics.network import Layers, fast_scores, network_scores, padded_layers
from steelyard.trees.forest import Forest

_HALVES = np.array([-0.5, 0.5])


def by_class(scores: Floats) -> Floats:
    """A column for each class, where two classes share one logit."""
    return scores * _HALVES if scores.shape[1] == 1 else scores


@dataclass(frozen=True, eq=False)
class TransformedModel:
    """A step that transforms the matrix, then a model of the result."""

    step: Any
    model: Any

    def scores(self, matrix: Floats) -> Floats:
        return self.model.scores(self.step.transform(matrix))

    def _check_state(self) -> None:
        require(
            hasattr(self.step, "transform") and hasattr(self.model, "scores"),
            "a chain has a step and a model",
        )


@dataclass(frozen=True, eq=False)
class Linear:
    coef: Floats
    intercept: Floats

    def scores(self, matrix: Floats) -> Floats:
        if len(self.coef) > 1:
            return matrix @ self.coef.T + self.intercept
        require(matrix.shape[1] == self.coef.shape[1], "each feature has a coefficient")
        return _two_scores(matrix, self.coef, self.intercept)

    def _check_state(self) -> None:
        require_array(self.intercept, "the intercepts")
        require_array(self.coef, "the coefficients", shape=(len(self.intercept), None))


@compiled
def _two_scores(matrix: Floats, coef: Floats, intercept: Floats) -> Floats:
    """BLAS rounds a row by its place in the batch, which could turn a monotone tie round."""
    scores = np.empty((len(matrix), 2))
    for row in range(len(matrix)):
        logit = intercept[0]
        for j in range(matrix.shape[1]):
            logit += matrix[row, j] * coef[0, j]
        scores[row, 0], scores[row, 1] = -logit / 2, logit / 2
    return scores


@dataclass(frozen=True, eq=False)
class Prior:
    """The same scores for every row."""

    logits: Floats

    def scores(self, matrix: Floats) -> Floats:
        return np.tile(self.logits, (len(matrix), 1))

    def _check_state(self) -> None:
        require_array(self.logits, "the prior")


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    forest: Forest

    def scores(self, matrix: Floats) -> Floats:
        return by_class(self.forest.scores(matrix))


@dataclass(frozen=True, eq=False)
class Voting:
    """The log of a forest's mean class shares, each raised a little so that 0 is not impossible."""

    forest: Forest
    floors: Floats

    @classmethod
    def of(cls, forest: Forest, class_weights: Floats) -> "Voting":
        return cls(forest, 0.003 + 0.02 * class_weights / class_weights.sum())

    def scores(self, matrix: Floats) -> Floats:
        return np.log(self.forest.scores(matrix) / self.forest.n_trees + self.floors)

    def _check_state(self) -> None:
        require(self.forest.n_trees, "a vote needs trees")
        require_array(self.floors, "the votes' floors", shape=(self.forest.n_outputs,))


@dataclass(frozen=True, eq=False)
class Network:
    layers: Layers
    #: Whether it scores in single precision. One that was saved in format 1 or 2 does not.
    in_float32: bool = True

    def scores(self, matrix: Floats) -> Floats:
        require(matrix.shape[1] == len(self.layers[0]), "each feature has its weights")
        if not self.in_float32:
            return network_scores(self.layers, matrix)
        return fast_scores(self._padded, matrix)[:, : len(self.layers[-1])].astype(np.float64)

    @cached_property
    def _padded(self) -> Layers:
        return padded_layers(self.layers)

    def _check_state(self) -> None:
        require(len(self.layers) > 0 and len(self.layers) % 2 == 0, "layers come with biases")
        for weights, biases in zip(self.layers[::2], self.layers[1::2], strict=True):
            require_array(biases, "a layer's biases")
            require_array(weights, "a layer's weights", shape=(None, len(biases)))
        links = zip(self.layers[1::2], self.layers[2::2], strict=False)
        require(all(len(biases) == len(weights) for biases, weights in links), "layers connect")
