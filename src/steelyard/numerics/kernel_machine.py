"""A fitted kernel machine, and the way from a QP to one by whichever solver suits."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from steelyard._support.state import require, require_array
from steelyard.numerics.kernels import Kernel
from steelyard.numerics.linear_svm import products, solve_linear
from steelyard.numerics.nystroem import Nystroem
from steelyard.numerics.qp import Problem, Solution
from steelyard.numerics.smo import solve_exact
from steelyard.numerics.spread import dense, is_very_sparse
from steelyard.numerics.threads import serial_blas

_MOST_NEWTON_STEPS = 1000
_MOST_SMO_STEPS = 50_000_000


@dataclass(frozen=True, eq=False)
class KernelMachine:
    """The function  f(x) = K(x, vectors) @ weights + intercept,  and the dual solution behind it.

    Attributes
    ----------
    vectors : the support vectors; the landmarks of a low-rank fit; the one weight vector of a
        linear fit; None if the kernel is precomputed.
    support, coefficients : the training rows whose dual variable is not 0, and those variables
        with the sign of their class.
    objective : the dual objective, as a minimum.
    gap : the largest breach of the optimality conditions.
    steps : SMO or Newton steps taken.
    """

    kernel: Kernel
    vectors: Any
    weights: np.ndarray
    intercept: float
    support: np.ndarray
    coefficients: np.ndarray
    objective: float = 0.0
    gap: float = 0.0
    steps: int = 0

    @classmethod
    def constant(cls, kernel: Kernel, value: float) -> "KernelMachine":
        return cls(kernel, None, np.empty(0), value, np.empty(0, np.intp), np.empty(0))

    def __call__(self, X: Any) -> np.ndarray:
        with serial_blas:
            if self.vectors is None:
                return X[:, self.support] @ self.weights + self.intercept
            if self.kernel.form == "linear":
                return X @ (self.weights @ self.vectors) + self.intercept
            vectors, rows = self.kernel.points(self.vectors, X)
            return rows.times(vectors, self.weights) + self.intercept

    def takes(self, n_features: int) -> bool:
        if self.vectors is None:
            return bool((self.support < n_features).all())
        return bool(self.vectors.shape[1] == n_features)

    def _check_state(self) -> None:
        require_array(self.support, "the support rows", kind="i")
        require((self.support >= 0).all(), "support rows are positions")
        require_array(self.coefficients, "the dual coefficients", shape=self.support.shape)
        require_array(self.weights, "a machine's weights")
        if self.vectors is None:
            require(len(self.weights) == len(self.support), "each support row has a weight")
            return
        require(self.kernel.form != "precomputed", "a precomputed kernel has no vectors")
        if not sparse.issparse(self.vectors):
            require_array(self.vectors, "a machine's vectors", shape=(None, None))
        require(self.vectors.shape[0] == len(self.weights) > 0, "each vector has a weight")


@dataclass(frozen=True)
class DualSolver:
    """How to solve. `method` is "exact", "linear" or "low_rank"; `max_steps` may be None."""

    kernel: Kernel
    method: str
    tol: float
    cache_bytes: float
    max_steps: int | None
    n_components: int
    seed: int

    def fit(self, X: Any, rows: np.ndarray, problem: Problem) -> tuple[KernelMachine, Solution]:
        """Solve a problem stated over these rows of X, which are in ascending order."""
        precomputed = self.kernel.form == "precomputed"
        if len(rows) < X.shape[0] and not precomputed:
            X = X[rows]
        with serial_blas:
            if self.method == "exact":
                (points,) = self.kernel.points(X)
                points = points[rows] if precomputed else points
                limit = self.max_steps or _MOST_SMO_STEPS
                solution = solve_exact(points, problem, self.tol, self.cache_bytes, limit)
                used = np.flatnonzero(solution.coefficients)
                vectors = None if precomputed or not len(used) else X[used]
                weights = solution.coefficients[used]
            elif self.method == "linear":
                centre = np.zeros(X.shape[1]) if is_very_sparse(X) else dense(X).mean(axis=0)
                centred = X if is_very_sparse(X) else np.ascontiguousarray(dense(X) - centre)
                solution, normal = self._solve_centred(centred, centre, problem)
                vectors, weights = normal[None], np.ones(1)
            else:
                basis = Nystroem.draw(self.kernel, X, problem.bounds, self.n_components, self.seed)
                features = basis.centred_features(X)
                solution, normal = self._solve_centred(features, basis.centre, problem)
                vectors, weights = basis.landmarks, basis.whitening @ normal
        used = np.flatnonzero(solution.coefficients)
        machine = KernelMachine(
            self.kernel,
            vectors,
            weights,
            solution.intercept,
            support=rows[used],
            coefficients=solution.coefficients[used],
            objective=solution.objective,
            gap=solution.gap,
            steps=solution.steps,
        )
        return machine, solution

    def _solve_centred(
        self, centred: Any, centre: np.ndarray, problem: Problem
    ) -> tuple[Solution, np.ndarray]:
        """Solve for the features `centred + centre`.

        The coefficients have a fixed sum, so the centre only tilts the linear term.
        """
        total = float(np.sum(problem.signs * problem.start))
        moved = problem
        if total:
            tilt = total * products(centred, centre)
            moved = replace(problem, linear=problem.linear + problem.signs * tilt)
        limit = self.max_steps or _MOST_NEWTON_STEPS
        solution, normal = solve_linear(centred, moved, self.tol, limit)
        normal += total * centre
        residuals = solution.residuals - centre @ normal
        return replace(solution, problem=problem, residuals=residuals), normal
