"""The weighted log loss of a linear model, with its derivatives, summed over blocks of rows.

Parameters have one row per score and one column per feature, the intercept last. Two classes
have one score, the log odds; more have one each. Per-row arrays are class-major, (scores, rows).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from steelyard.numerics.distances import dense
from steelyard.numerics.dual_descent import RowArrays, add_gram_product
from steelyard.numerics.threads import run_blocks, thread_map

_CELLS_PER_BLOCK = 2**18  # Stays in the cache between the two products of a pass.
_FEWEST_FLOAT32_CELLS = 2**17
# Products in float32 resolve a Hessian whose largest curvature is up to this times its least.
_FLOAT32_CONDITION = 1e9


@dataclass(frozen=True)
class Iterate:
    """The loss at one set of parameters, and for each block its scores and probabilities."""

    parameters: np.ndarray
    loss: float
    #: Of all but the L1 penalty.
    gradient: np.ndarray
    scores: list[np.ndarray]
    proba: list[np.ndarray]


@dataclass(frozen=True)
class _Block:
    rows: Any
    codes: np.ndarray
    weights: np.ndarray

    def scores(self, parameters: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray((self.rows @ parameters.T).T)

    def combine(self, factors: np.ndarray) -> np.ndarray:
        return factors.astype(self.rows.dtype, copy=False) @ self.rows

    @cached_property
    def arrays(self) -> RowArrays:
        return RowArrays.of(self.rows)

    @property
    def squares(self) -> Any:
        """The squared cells. Dense ones are made again sooner than they are read from memory."""
        return self._sparse_squares if sparse.issparse(self.rows) else np.square(self.rows)

    @cached_property
    def _sparse_squares(self) -> Any:
        return self.rows**2


def working_type(X: Any, weights: np.ndarray, alpha: float, tol: float) -> type[np.floating]:
    """float32, which halves the memory that a pass reads, where the penalty makes that safe."""
    cells = X.data if sparse.issparse(X) else X.ravel("K")
    if len(cells) < _FEWEST_FLOAT32_CELLS or tol < 1e-9 or not 1e-9 < alpha < 1e9:
        return np.float64
    curvature = float(np.vdot(cells, cells)) * weights.mean() / 4
    return np.float32 if curvature < _FLOAT32_CONDITION * alpha else np.float64


class SoftmaxLoss:
    """`sum(weight * -log p(class)) + l2 / 2 * |coef|^2 + l1 * |coef|`, on a copy of the rows.

    No coefficient may have the other sign than its column's in `signs`. Dense rows are centred.
    Products with the rows are in `dtype`, and all else in float64.
    """

    def __init__(
        self,
        X: Any,
        codes: np.ndarray,
        weights: np.ndarray,
        n_classes: int,
        l2: float,
        l1: float,
        signs: np.ndarray,
        fit_intercept: bool,
        dtype: type[np.floating],
    ) -> None:
        self.n_rows, n_features = X.shape
        self.shape = (1 if n_classes == 2 else n_classes, n_features + fit_intercept)
        self.l2, self.l1 = np.outer([l2, l1], np.arange(self.shape[1]) < n_features)
        self.signs = np.append(signs, 0).astype(np.intp)
        self.dtype, self.weights = dtype, weights
        self.is_sparse = sparse.issparse(X)
        self.n_cells = self.n_rows + (X.nnz if self.is_sparse else X.size)
        self.centre = np.zeros(n_features)
        if fit_intercept and not self.is_sparse:
            # A median is exact for a constant column, and no outlier drags it off the rest.
            sample = np.sort(X[:: max(1, self.n_rows // 32)].T)
            self.centre[:] = sample[:, sample.shape[1] // 2]

        centred = np.empty((0 if self.is_sparse else self.n_rows, self.shape[1]), dtype)

        def block(start: int, stop: int) -> _Block:
            if self.is_sparse:
                ones = sparse.csr_array(np.ones((stop - start, int(fit_intercept)), dtype))
                own = sparse.csr_array(X if stop - start == self.n_rows else X[start:stop])
                rows = sparse.hstack([own, ones], format="csr")
                rows.data = rows.data.astype(dtype, copy=False)
            else:
                rows = centred[start:stop]
                centre = self.centre.astype(np.result_type(X, dtype))
                np.subtract(X[start:stop], centre, out=rows[:, :n_features])
                rows[:, n_features:] = 1.0
            return _Block(rows, codes[start:stop], weights[start:stop])

        size = 2**15 if self.is_sparse else max(512, _CELLS_PER_BLOCK // max(self.shape))
        self._blocks = run_blocks(block, self.n_rows, size)

    def at(self, parameters: np.ndarray, near: Iterate | None = None) -> Iterate:
        """Scores are updated from those at `near`, so that rounding shrinks with the step."""
        step = (parameters if near is None else parameters - near.parameters).astype(self.dtype)
        link = _two_classes if len(parameters) == 1 else _many_classes

        def evaluate(at: int) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
            block = self._blocks[at]
            scores = np.add(block.scores(step), near.scores[at] if near else 0.0, dtype=np.float64)
            losses, proba, residuals = link(scores, block.codes)
            residuals *= block.weights
            return losses @ block.weights, block.combine(residuals), scores, proba

        parts = thread_map(evaluate, range(len(self._blocks)))
        losses, gradients, scores, proba = zip(*parts, strict=True)
        pull = self.l2 * parameters
        loss = sum(losses) + inner(pull, parameters) / 2 + self.l1_penalty(parameters)
        return Iterate(parameters, float(loss), sum(gradients, pull), list(scores), list(proba))

    def l1_penalty(self, parameters: np.ndarray) -> float:
        return float(np.sum(np.abs(parameters) @ self.l1)) if self.l1[0] else 0.0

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
            roots = (proba * np.sqrt(block.weights)).astype(self.dtype)
            spread = np.einsum("ki,ij->ikj", roots, rows, order="C")
            spread = spread.reshape(len(rows), -1)
            matrix = -(spread.T @ spread).astype(np.float64)
            for score, curvature in enumerate(_curvature(block, proba)):
                own = slice(score * width, (score + 1) * width)
                matrix[own, own] = _gram(rows, curvature)
            return matrix

        return self._total(part, point) + np.diag(np.tile(self.l2, n_scores))

    def hessian_factors(self, point: Iterate) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """For each block, in `dtype`, the probabilities and what a change of score is weighed by.

        With many classes, that change is first centred under the probabilities.
        """
        factors = [
            _curvature(block, proba) if len(proba) == 1 else proba * block.weights
            for block, proba in zip(self._blocks, point.proba, strict=True)
        ]
        return [x.astype(self.dtype) for x in point.proba], [x.astype(self.dtype) for x in factors]

    def hessian_operator(self, point: Iterate) -> Callable[[np.ndarray], np.ndarray]:
        """A function that multiplies by the Hessian, in `dtype`."""
        l2, is_binary = self.l2.astype(self.dtype), self.shape[0] == 1
        terms = list(zip(self._blocks, *self.hessian_factors(point), strict=True))

        def times(direction: np.ndarray) -> np.ndarray:
            def part(term: tuple[_Block, np.ndarray, np.ndarray]) -> np.ndarray:
                block, proba, factors = term
                if is_binary and self.dtype == np.float32:  # Large enough to be worth compiling.
                    out = np.zeros(direction.shape, self.dtype)
                    add_gram_product(*block.arrays, factors[0], direction[0], out[0])
                    return out
                change = block.scores(direction)
                if not is_binary:
                    change -= np.einsum("ki,ki->i", proba, change)
                change *= factors
                return block.combine(change)

            product = l2 * direction
            for each in thread_map(part, terms):
                product += each
            return product

        return times

    def data_diagonal(self, point: Iterate) -> np.ndarray:
        """The Hessian's diagonal, less the penalty."""

        def part(block: _Block, proba: np.ndarray) -> np.ndarray:
            return _curvature(block, proba).astype(self.dtype) @ block.squares

        return self._total(part, point)

    @cached_property
    def _leverage(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's weighted mean square, and each row's squared length in those units."""
        sums = thread_map(lambda x: x.weights.astype(self.dtype) @ x.squares, self._blocks)
        scales = np.sum(sums, axis=0, dtype=np.float64) / self.weights.sum()
        least = max(self.l2[0] / self.weights.sum(), np.sqrt(np.finfo(self.dtype).tiny))
        units = (1 / (scales + least)).astype(self.dtype)
        return scales, np.hstack(thread_map(lambda block: block.squares @ units, self._blocks))

    def sketched_hessians(self, point: Iterate, n_rows: int) -> list[np.ndarray]:
        """Each score's own part of the Hessian, from about `n_rows` rows that shape it most."""
        scales, lengths = self._leverage
        curvatures = np.hstack(list(map(_curvature, self._blocks, point.proba)))
        starts = np.cumsum([len(block.codes) for block in self._blocks])

        def sketch(score: int) -> np.ndarray:
            chosen, chance = importance_sample(curvatures[score] * lengths, n_rows)
            by_block = np.split(chosen, np.searchsorted(chosen, starts[:-1]))
            rows = [
                dense(block.rows[mine - (stop - len(block.codes))])
                for block, mine, stop in zip(self._blocks, by_block, starts, strict=True)
            ]
            matrix = _gram(np.vstack(rows), curvatures[score, chosen] / chance)
            # Top up only the columns that the sample missed: any more would hide collinearity.
            missed = (matrix.diagonal() == 0) * scales * curvatures[score].sum()
            matrix.flat[:: len(matrix) + 1] += self.l2 + missed
            return matrix

        return thread_map(sketch, range(self.shape[0]))

    @cached_property
    def columns(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """The three arrays of the rows' CSC form. Dense columns need no row numbers."""
        parts = [block.rows for block in self._blocks]
        if self.is_sparse:
            matrix = sparse.vstack(parts, format="csr").tocsc()
            matrix.sum_duplicates()
            return matrix.indptr.astype(np.intp), matrix.indices, matrix.data
        cells = np.empty((self.shape[1], self.n_rows), self.dtype)
        np.concatenate([part.T for part in parts], axis=1, out=cells)
        return np.arange(self.shape[1] + 1) * self.n_rows, None, cells.ravel()

    def typical_change(self, point: Iterate, step: np.ndarray) -> float:
        """How far a step moves the scores of the rows that its gain comes from."""

        def moments(block: _Block, proba: np.ndarray) -> np.ndarray:
            change = block.scores(step.astype(self.dtype)).astype(np.float64)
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
        first, *others = thread_map(lambda pair: part(*pair), pairs)
        return sum(others, first.astype(np.float64, copy=False))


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
    scores = scores - scores.max(axis=0)
    proba = np.exp(np.maximum(scores, -100.0))  # Subnormal numbers would slow every product.
    totals = proba.sum(axis=0)
    proba /= totals
    residuals = proba.copy()
    residuals[actual] -= 1.0
    return np.log(totals) - scores[actual], proba, residuals


def inner(a: np.ndarray, b: np.ndarray) -> float:
    """Parameters are column-major where that suits sparse products, and `vdot` would copy them."""
    return float(np.vdot(a.T, b.T) if a.flags.f_contiguous else np.vdot(a, b))


def _curvature(block: _Block, proba: np.ndarray) -> np.ndarray:
    return block.weights * proba * (1.0 - proba)


def _gram(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = rows * np.sqrt(weights).astype(rows.dtype)[:, None]
    return (scaled.T @ scaled).astype(np.float64, copy=False)
