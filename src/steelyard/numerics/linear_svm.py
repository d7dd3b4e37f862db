"""The exact solvers for a linear kernel, in time linear in the rows.

Coordinate descent on the dual suits sparse, wide and small tables. Where it is slow, as on tall
tables or unscaled columns, the proximal point method takes over. Each of its subproblems is, in
the primal weights and the unpenalised intercept, a hinge loss with a rounded corner, which
Newton's method solves exactly. Only rows on the rounded part enter the Hessian, and that part
narrows at each round.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import LinearOperator, cg

from steelyard.numerics.compiled import compiled
from steelyard.numerics.distances import dense, squared_norms
from steelyard.numerics.dual_descent import DualDescent, RowArrays
from steelyard.numerics.kernel_loops import combine_rows, row_products
from steelyard.numerics.qp import Problem, Solution, residual_range, with_sum
from steelyard.numerics.threads import run_blocks, serial_blas

_WIDEST_HESSIAN = 1024  # with more features, conjugate gradients replace the factorisation
_TASK_ENTRIES = 2**22
_MOST_FEW_ROWS = 2000  # up to here, a Newton step takes mostly the interpreter's time
# About what Newton's method would take in place of coordinate descent, in visits to each row.
_VISITS_IF_TALL, _VISITS_IF_WIDE = 80, 500
_MOST_NEWTON_STEPS = 1000
_NARROWING = 4
_NARROWEST = 1e-7  # as a share of the first gap


def solve_linear(
    X: Any, problem: Problem, tol: float, max_steps: int | None
) -> tuple[Solution, np.ndarray]:
    """The solution for K = XX', and its weights X'c. X is CSR, or dense and best centred."""
    n_rows, width = X.shape
    is_wide, most = sparse.issparse(X) or n_rows <= 4 * width, max_steps or np.inf
    with serial_blas:
        if is_wide or n_rows <= _MOST_FEW_ROWS:
            visits = int(min(most, _VISITS_IF_WIDE if is_wide else _VISITS_IF_TALL))
            solution, weights = _by_coordinates(X, problem, tol, visits * n_rows)
            if solution.gap <= tol and solution.steps <= most:
                return solution, weights
            if solution.gap < 1:  # Most rows are then on their side.
                problem = replace(problem, start=solution.coefficients)
        return solve_by_newton(X, problem, tol, max_steps or _MOST_NEWTON_STEPS)


def _by_coordinates(
    X: Any, problem: Problem, tol: float, visits: int
) -> tuple[Solution, np.ndarray]:
    n_rows, width = X.shape
    bounds, total = (problem.lower, problem.upper), problem.total
    descent = DualDescent(
        RowArrays.of(X),
        np.arange(n_rows),
        problem.targets,
        *bounds,
        ridges=np.zeros(n_rows),
        weights=np.zeros(width),
    )
    if total:  # Centring then tilts the linear term.
        descent.targets = problem.targets - total * descent.overlaps
    # Under small bounds the sum of the coefficients must still be able to move the intercept.
    constant = max(0.03 * descent.centred_norms.mean(), 10 / problem.bounds.sum())
    passes = 0
    for goal in (tol / 2, tol / 5, tol / 20):
        passes += descent.run(constant, goal, visits, total)
        coefficients = with_sum(total, descent.coefficients, *bounds)
        weights = _combined(X, coefficients)
        solution = Solution(problem, coefficients, problem.targets - products(X, weights), passes)
        if not tol < solution.gap < 30 * tol:
            break
    return solution, weights


def solve_by_newton(
    X: Any, problem: Problem, tol: float, max_steps: int
) -> tuple[Solution, np.ndarray]:
    lower, upper, total = problem.lower, problem.upper, problem.total
    anchor = coefficients = problem.start
    ones = np.ones(len(anchor))
    weights = _combined(X, anchor)
    implied = weights.copy()  # X'c, which equals the weights when a subproblem is solved
    residuals = problem.targets - products(X, weights)
    highest, lowest = residual_range(anchor, residuals, lower, upper)
    if highest - lowest <= tol:
        return Solution(problem, anchor, residuals, 0), weights

    norms = squared_norms(X)
    longest = float(np.sqrt(norms.max()))
    # The corner starts wide enough to hold every row, and to keep the Hessian well conditioned.
    corner = max(highest - lowest, np.mean(problem.bounds * norms) / 10)
    gains, narrowest = problem.bounds / corner, _NARROWEST * (highest - lowest)
    intercept, steps, solved_sides = (highest + lowest) / 2, 0, None
    while True:
        unclipped = anchor + gains * (residuals - intercept)
        shift = line_minimum(total, 0.0, ones, unclipped, gains, lower, upper)
        intercept += shift
        unclipped -= shift * gains
        before, coefficients = coefficients, np.minimum(np.maximum(unclipped, lower), upper)
        implied += _combined(X, coefficients - before)
        gradient = weights - implied
        sides = (unclipped >= upper).view(np.int8) - (unclipped <= lower).view(np.int8)

        # A Newton step that leaves every row on its side has hit the minimum, whatever
        # rounding makes of the gradient.
        exact = solved_sides is not None and bool((sides == solved_sides).all())
        square, moved = float(gradient @ gradient), coefficients - anchor
        error = 0.0 if exact else longest * square**0.5
        solution = Solution(problem, coefficients, residuals, steps, error)
        if steps >= max_steps or (error <= tol and solution.gap <= tol):
            return solution, weights

        steps += 1
        is_solved = exact or square <= 0.1 * (moved @ (moved / gains))
        if is_solved and np.subtract(*solution.residual_range()) > tol:
            anchor, solved_sides = coefficients, None
            corner = max(corner / _NARROWING, narrowest)
            gains = problem.bounds / corner
            continue

        free = np.flatnonzero(sides == 0)
        direction, centre = _newton_direction(X, free, gains[free], gradient)
        lift = -float(centre @ direction)
        shifts = products(X, direction) + lift
        slope, curvature = weights @ direction + total * lift, direction @ direction
        length = line_minimum(slope, curvature, shifts, unclipped, gains, lower, upper)
        weights = weights + length * direction
        residuals -= length * (shifts - lift)
        intercept += length * lift
        settled = X.shape[1] <= _WIDEST_HESSIAN or length * np.abs(shifts).max() < 1e-4 * tol
        solved_sides = sides if settled else None


def _newton_direction(
    X: Any, free: np.ndarray, gains: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The step in the weights, and the free rows' mean, through which the intercept drops out."""
    width = X.shape[1]
    if not len(free):
        return -gradient, np.zeros(width)
    if width > _WIDEST_HESSIAN:
        return _iterated_direction(X[free], gains, gradient)
    if sparse.issparse(X):
        rows = X[free]
        centre = rows.T @ gains / gains.sum()
        hessian = dense(rows.T @ rows.multiply(gains[:, None]))
        rounding = 1e-13 * hessian.diagonal()
        hessian -= gains.sum() * np.outer(centre, centre)
    else:
        centre = combine_rows(X, free, gains) / gains.sum()

        def scatter(start: int, stop: int) -> np.ndarray:
            total = np.zeros((width, width))
            for first in range(start, stop, 1024):
                part = slice(first, min(first + 1024, stop))
                rows = X[free[part]] - centre
                rows *= np.sqrt(gains[part, None])
                total += rows.T @ rows
            return total

        parts = run_blocks(scatter, len(free), max(4096, len(free) // 16 + 1))
        hessian = sum(parts, np.zeros((width, width)))
        rounding = 1e-13 * hessian.diagonal()
    hessian.flat[:: width + 1] += np.maximum(1.0, rounding)
    _, direction, failed = dposv(hessian, -gradient)
    return -gradient if failed else direction, centre


def _iterated_direction(
    rows: Any, gains: np.ndarray, gradient: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    columns = rows.T
    centre = columns @ gains / gains.sum()

    def curve(vector: np.ndarray) -> np.ndarray:
        return vector + columns @ (gains * (rows @ vector - centre @ vector))

    hessian = LinearOperator((len(centre),) * 2, matvec=curve, dtype=np.float64)
    return -cg(hessian, gradient, rtol=0.05, maxiter=1000)[0], centre


def products(X: Any, vector: np.ndarray) -> np.ndarray:
    """X @ vector in float64."""
    if sparse.issparse(X):
        return X @ vector
    block = 1 + _TASK_ENTRIES // X.shape[1]
    times = np.matmul if X.dtype == np.float64 else row_products
    return np.concatenate(run_blocks(lambda a, b: times(X[a:b], vector), len(X), block))


def _combined(X: Any, coefficients: np.ndarray) -> np.ndarray:
    if sparse.issparse(X):
        return X.T @ coefficients
    rows = np.flatnonzero(coefficients)
    return combine_rows(X, rows, coefficients[rows])


@compiled(fastmath={"reassoc", "contract", "nsz"})
def line_minimum(
    slope: float,
    curvature: float,
    shifts: np.ndarray,
    unclipped: np.ndarray,
    gains: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> float:
    """The root s of  slope + curvature * s - shifts' clip(unclipped - s * gains * shifts).

    That function rises and is piecewise linear, so Newton's method is kept within a bracket.
    """
    below, above, s, stride = -np.inf, np.inf, 0.0, 1.0
    for _ in range(200):
        value, rate, size = slope + curvature * s, curvature, abs(slope)
        for k in range(len(shifts)):
            pull = gains[k] * shifts[k]
            raw = unclipped[k] - s * pull
            term = shifts[k] * min(max(raw, lower[k]), upper[k])
            value -= term
            size += abs(term)
            rate += pull * shifts[k] if (raw > lower[k]) & (raw < upper[k]) else 0.0
        if abs(value) <= 1e-14 * size:
            break
        below, above = (s, above) if value < 0 else (below, s)
        following = s - value / rate
        if following == s:
            break
        if not below < following < above:
            following = (below + above) / 2
            if abs(following) == np.inf:
                following = s + stride if value < 0 else s - stride
                stride *= 4
            elif following in (below, above):
                break
        s = following
    return s
