"""A fitted kernel machine, and the way from a QP to one by whichever solver suits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from steelyard._support.state import require, require_array
from steelyard.numerics.distances import dense, is_very_sparse
from steelyard.numerics.kernels import Kernel, KernelPoints
from steelyard.numerics.linear_svm import products, solve_linear
from steelyard.numerics.nystroem import draw_landmarks, nystroem_features
from steelyard.numerics.qp import Problem, Solution
from steelyard.numerics.smo import solve_exact
from steelyard.numerics.threads import run_blocks, serial_blas

_MOST_SMO_STEPS = 50_000_000
_BLOCK_ENTRIES = 2**21
_FLOAT32_MARGIN_ERROR = 2e-4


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
    steps : SMO steps, Newton steps or passes of coordinate descent.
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
        return KernelExpansion([self])(X)[:, 0]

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


class KernelExpansion:
    """The margins of machines from one fit, each shared support vector evaluated once."""

    def __init__(self, machines: Sequence[KernelMachine]) -> None:
        self.machines = machines
        self.kernel = machines[0].kernel
        self.intercepts = np.array([machine.intercept for machine in machines])

    def __reduce__(self) -> tuple[type, tuple[Sequence[KernelMachine]]]:
        return type(self), (self.machines,)  # What it has prepared is not worth pickling.

    def __call__(self, X: Any) -> np.ndarray:
        """(rows, machines). Float32 rows are scored in float32 where its rounding is slight."""
        with serial_blas:
            if self.kernel.form == "linear":
                return X @ self.primal_weights(X.shape[1]).T + self.intercepts
            if all(machine.vectors is None for machine in self.machines):
                columns = [X[:, machine.support] @ machine.weights for machine in self.machines]
                return np.column_stack(columns) + self.intercepts
            points, weights = self._expansion

            def margins_of(start: int, stop: int) -> np.ndarray:
                rows = points.like(X if stop - start == X.shape[0] else X[start:stop])
                if X.dtype == np.float32 and self._float32_points and (quick := rows.in_float32()):
                    return quick[0].times(self._float32_points, weights)
                return rows.times(points, weights)

            block = max(512, _BLOCK_ENTRIES // max(len(points), X.shape[1], 256))
            margins = np.concatenate(run_blocks(margins_of, X.shape[0], block))
            return margins.reshape(X.shape[0], -1) + self.intercepts

    def primal_weights(self, n_features: int) -> np.ndarray:
        """(machines, features) for the linear kernel; column-major, as sparse rows want it."""
        if "_weights" not in vars(self):
            weights = np.zeros((len(self.machines), n_features))
            for row, machine in zip(weights, self.machines, strict=True):
                if machine.vectors is not None:
                    row[:] = machine.weights @ machine.vectors
            self._weights = np.asfortranarray(weights)
        return self._weights

    @cached_property
    def vectors(self) -> tuple[Any, list[np.ndarray]]:
        """The distinct vectors, and the places of each machine's own among them."""
        used = [machine for machine in self.machines if machine.vectors is not None]
        sizes = [len(machine.weights) for machine in self.machines]
        places = first = np.arange(sum(sizes))
        # The landmarks of a low-rank fit are no training rows, and so are not shared.
        if len(used) > 1 and all(np.array_equal(m.weights, m.coefficients) for m in used):
            support = np.concatenate([machine.support for machine in used])
            _, first, places = np.unique(support, return_index=True, return_inverse=True)
        parts = [machine.vectors for machine in used]
        if len(parts) == 1:
            vectors = parts[0]
        elif any(map(sparse.issparse, parts)):
            vectors = sparse.vstack([sparse.csr_array(part) for part in parts])[first]
        else:
            vectors = np.vstack(parts)[first]
        return vectors, np.split(places, np.cumsum(sizes)[:-1])

    @cached_property
    def _expansion(self) -> tuple[KernelPoints, Any]:
        vectors, places = self.vectors
        weights = np.concatenate([machine.weights for machine in self.machines])
        if len(self.machines) > 1:
            starts = np.cumsum([0, *map(len, places)])
            shape = vectors.shape[0], len(self.machines)
            matrix = sparse.csc_array((weights, np.concatenate(places), starts), shape)
            weights = matrix.toarray() if matrix.nnz > 0.25 * np.prod(shape) else matrix.tocsr()
        return self.kernel.points(vectors), weights

    @cached_property
    def _float32_points(self) -> KernelPoints | None:
        if not (quick := self._expansion[0].in_float32()):
            return None
        points, rounding = quick
        pairs = zip(self.machines, self.vectors[1], strict=True)
        errors = [np.linalg.norm(rounding[own] * machine.weights) for machine, own in pairs]
        return points if max(errors) < _FLOAT32_MARGIN_ERROR else None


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
        kernel, precomputed = self.kernel, self.kernel.form == "precomputed"
        if len(rows) < X.shape[0] and not precomputed:
            X = X[rows]
        with serial_blas:
            if self.method == "exact":
                points = kernel.points(X)
                solution = self.solve(points[rows] if precomputed else points, problem)
                used = np.flatnonzero(solution.coefficients)
                vectors = None if precomputed or not len(used) else X[used]
                weights = solution.coefficients[used]
            elif self.method == "linear":
                centre = np.zeros(X.shape[1]) if is_very_sparse(X) else dense(X).mean(axis=0)
                centred = X if is_very_sparse(X) else np.ascontiguousarray(dense(X) - centre)
                solution, normal = self._solve_centred(centred, centre, problem)
                vectors, weights = normal[None], np.ones(1)
            else:
                vectors = draw_landmarks(kernel, X, problem.bounds, self.n_components, self.seed)
                features, centre, whitening = nystroem_features(kernel.points(vectors), X)
                solution, normal = self._solve_centred(features, centre, problem)
                weights = whitening @ normal
        used = np.flatnonzero(solution.coefficients)
        machine = KernelMachine(
            kernel,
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

    def solve(self, points: KernelPoints, problem: Problem) -> Solution:
        """By the exact method, on points that are ready."""
        limit = self.max_steps or _MOST_SMO_STEPS
        return solve_exact(points, problem, self.tol, self.cache_bytes, limit)

    def _solve_centred(
        self, centred: Any, centre: np.ndarray, problem: Problem
    ) -> tuple[Solution, np.ndarray]:
        """Solve for the features `centred + centre`.

        The coefficients have a fixed sum, so the centre only tilts the linear term.
        """
        total = problem.total
        tilt = total * products(centred, centre) if total else 0.0
        moved = replace(problem, targets=problem.targets - tilt)
        solution, normal = solve_linear(centred, moved, self.tol, self.max_steps)
        normal += total * centre
        residuals = solution.residuals - centre @ normal
        return replace(solution, problem=problem, residuals=residuals), normal
