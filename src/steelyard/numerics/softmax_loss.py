"""The weighted log loss of a linear model, with its derivatives, summed over blocks of rows.

Parameters have one row per score and one column per feature, the intercept last. Two classes
have one score, the log odds; more have one each. Per-row arrays are class-major, (scores, rows).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from steelyard.numerics.spread import dense
from steelyard.numerics.threads import run_blocks, thread_map

_CELLS_PER_BLOCK = 2**18  # Stays in the cache between the two products of a pass.


@dataclass(frozen=True)
class Iterate:
    """The loss at one set of parameters, and what its second derivatives are made from."""

    parameters: np.ndarray
    loss: float
    gradient: np.ndarray
    proba: list[np.ndarray]


@dataclass(frozen=True)
class _Block:
    rows: Any
    codes: np.ndarray
    weights: np.ndarray


class SoftmaxLoss:
    """`sum(weight * -log p(class)) + alpha / 2 * |coef|^2`, on centred copies of dense rows."""

    def __init__(
        self,
        X: Any,
        codes: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        alpha: float,
        fit_intercept: bool,
    ) -> None:
        self.n_rows, n_features = X.shape
        self.shape = (1 if n_classes == 2 else n_classes, n_features + fit_intercept)
        self.penalty = np.zeros(self.shape[1])
        self.penalty[:n_features] = alpha
        self.least_weight = weights.min()
        is_sparse = sparse.issparse(X)
        self.centre = np.zeros(n_features)
        if fit_intercept and not is_sparse:
            # A median is exact for a constant column, and no outlier drags it off the rest.
            self.centre = np.median(X[:: max(1, self.n_rows // 256)].astype(float), axis=0)

        centred = np.empty((0 if is_sparse else self.n_rows, self.shape[1]))

        def block(start: int, stop: int) -> _Block:
            if is_sparse:
                ones = sparse.csr_array(np.ones((stop - start, int(fit_intercept))))
                rows = sparse.hstack([sparse.csr_array(X[start:stop]), ones], format="csr")
            else:
                rows = centred[start:stop]
                np.subtract(X[start:stop], self.centre, out=rows[:, :n_features])
                rows[:, n_features:] = 1.0
            return _Block(rows, codes[start:stop], weights[start:stop])

        size = 2**14 if is_sparse else max(1024, _CELLS_PER_BLOCK // max(self.shape))
        self._blocks = run_blocks(block, self.n_rows, size)

    def at(self, parameters: np.ndarray) -> Iterate:
        def evaluate(block: _Block) -> tuple[float, np.ndarray, np.ndarray]:
            link = _two_classes if len(parameters) == 1 else _many_classes
            losses, proba, residuals = link(_scores(parameters, block.rows), block.codes)
            residuals *= block.weights
            return losses @ block.weights, residuals @ block.rows, proba

        losses, gradients, proba = zip(*thread_map(evaluate, self._blocks), strict=True)
        pull = self.penalty * parameters
        loss = sum(losses) + np.vdot(pull, parameters) / 2
        return Iterate(parameters, float(loss), sum(gradients) + pull, list(proba))

    def softened(self, point: Iterate, share: float) -> Iterate:
        """The point with `share` of each row's probability handed to its actual class.

        A row deep on the wrong side has a full gradient and no curvature, so it would throw a
        Newton step far away. Here it has curvature, and rows on the right side hardly change.
        """
        softened = [(1 - share) * proba for proba in point.proba]
        if self.shape[0] > 1:
            for block, proba in zip(self._blocks, softened, strict=True):
                proba[block.codes, np.arange(len(block.codes))] += share
        return replace(point, proba=softened)

    def hessian(self, point: Iterate) -> np.ndarray:
        """The whole matrix of second derivatives, over the flattened parameters."""
        n_scores, width = self.shape

        def part(block: _Block, proba: np.ndarray) -> np.ndarray:
            rows = dense(block.rows)
            if n_scores == 1:
                return _gram(rows, _curvature(block, proba)[0])
            spread = np.einsum("ki,ij->ikj", proba * np.sqrt(block.weights), rows, order="C")
            spread = spread.reshape(len(rows), -1)
            matrix = -(spread.T @ spread)
            for score, curvature in enumerate(_curvature(block, proba)):
                own = slice(score * width, (score + 1) * width)
                matrix[own, own] = _gram(rows, curvature)
            return matrix

        return self._total(part, point) + np.diag(np.tile(self.penalty, n_scores))

    def hessian_times(self, point: Iterate, direction: np.ndarray) -> np.ndarray:
        def part(block: _Block, proba: np.ndarray) -> np.ndarray:
            change = _scores(direction, block.rows)
            if len(direction) == 1:
                change *= _curvature(block, proba)
            else:
                change -= np.einsum("ki,ki->i", proba, change)
                change *= proba
                change *= block.weights
            return change @ block.rows

        return self._total(part, point) + self.penalty * direction

    def hessian_diagonal(self, point: Iterate) -> np.ndarray:
        data = self._total(lambda block, proba: _curvature(block, proba) @ block.rows**2, point)
        return data + self.penalty

    def sketched_hessians(self, point: Iterate, n_rows: int) -> list[np.ndarray]:
        """Each score's own part of the Hessian, from about `n_rows` rows that shape it most."""
        diagonal = self.hessian_diagonal(point)
        units = np.divide(1, diagonal, out=np.zeros(self.shape), where=diagonal > 1e-300)
        pairs = list(zip(self._blocks, point.proba, strict=True))
        curvatures = np.hstack([_curvature(*pair) for pair in pairs])
        lengths = np.hstack(thread_map(lambda block: _scores(units, block.rows**2), self._blocks))
        starts = np.cumsum([len(block.codes) for block in self._blocks])

        def sketch(score: int) -> np.ndarray:
            chosen, chance = importance_sample(curvatures[score] * lengths[score], n_rows)
            by_block = np.split(chosen, np.searchsorted(chosen, starts[:-1]))
            rows = [
                dense(block.rows[mine - (stop - len(block.codes))])
                for block, mine, stop in zip(self._blocks, by_block, starts, strict=True)
            ]
            matrix = _gram(np.vstack(rows), curvatures[score, chosen] / chance)
            # Top up only the columns that the sample missed: any more would hide collinearity.
            sampled = matrix.diagonal() + self.penalty
            np.fill_diagonal(matrix, np.maximum(sampled, diagonal[score] / 2))
            return matrix

        return thread_map(sketch, range(self.shape[0]))

    def typical_change(self, point: Iterate, step: np.ndarray) -> float:
        """How far a step moves the scores of the rows that its gain comes from."""

        def moments(block: _Block, proba: np.ndarray) -> np.ndarray:
            change = _scores(step, block.rows)
            if len(step) > 1:
                change -= np.einsum("ki,ki->i", proba, change)
            squares = change**2
            gains = _curvature(block, proba) * squares
            return np.array([gains.sum(), np.vdot(gains, squares)])

        second, fourth = self._total(moments, point)
        return float(np.sqrt(fourth / second)) if second else 0.0

    def _total(
        self, part: Callable[[_Block, np.ndarray], np.ndarray], point: Iterate
    ) -> np.ndarray:
        pairs = zip(self._blocks, point.proba, strict=True)
        return np.sum(thread_map(lambda pair: part(*pair), pairs), axis=0)


def importance_sample(importance: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Pick about `count` rows by importance, with no randomness; also give each one's chance."""
    useful = np.flatnonzero(importance > 1e-300)
    if len(useful) <= count:
        return useful, np.ones(len(useful))
    chance = np.minimum(importance * (count / importance.sum()), 1.0)
    chosen = np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0.0))
    return chosen, chance[chosen]


def _two_classes(scores: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, ...]:
    """Row losses, probabilities and residuals. The probability is that of the wrong class."""
    signs = 1.0 - 2.0 * codes
    against = scores[0] * signs
    odds = np.exp(-np.abs(against))
    wrong = np.where(against > 0, 1.0, odds) / (1.0 + odds)
    return np.maximum(against, 0.0) + np.log1p(odds), wrong[None], (wrong * signs)[None]


def _many_classes(scores: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, ...]:
    actual = codes, np.arange(len(codes))
    scores -= scores.max(axis=0)
    proba = np.exp(np.maximum(scores, -100.0))  # Subnormal numbers would slow every product.
    totals = proba.sum(axis=0)
    proba /= totals
    residuals = proba.copy()
    residuals[actual] -= 1.0
    return np.log(totals) - scores[actual], proba, residuals


def _scores(parameters: np.ndarray, rows: Any) -> np.ndarray:
    return np.ascontiguousarray((rows @ parameters.T).T)


def _curvature(block: _Block, proba: np.ndarray) -> np.ndarray:
    return block.weights * proba * (1.0 - proba)


def _gram(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = rows * np.sqrt(weights)[:, None]
    return scaled.T @ scaled
