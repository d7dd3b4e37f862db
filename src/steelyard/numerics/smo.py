"""The exact kernel solver.

Each pass takes some hundreds of the worst violators, solves their subproblem by SMO, and
updates every residual from blocks of the kernel matrix. Shrinking is the same idea one level up:
the active rows form a smaller problem, and the others learn only its net change.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpstrf

from steelyard.numerics.compiled import compiled, inner
from steelyard.numerics.kernels import CachedPoints, KernelPoints
from steelyard.numerics.linear_svm import solve_by_newton
from steelyard.numerics.qp import Problem, Solution, residual_range
from steelyard.numerics.threads import serial_blas

_WORKING_SET = 512
_SHRINK_BELOW = 0.6  # share of the rows that are active
_STEPS_PER_ROW = 200  # SMO that needs more has met an ill-conditioned subproblem
# A search for the best row vectorises when it is an integer maximum, so a row's number rides
# in the lowest bits of its score.
_ROW_BITS = 2**11 - 1
_MAGNITUDE = 2**63 - 1
_FLAT = 1e-14  # stands in for the curvature between identical rows


def solve_exact(
    points: KernelPoints, problem: Problem, tol: float, cache_bytes: float, max_steps: int
) -> Solution:
    """Solve until the gap is within `tol`, or `max_steps` pairs have moved."""
    coefficients, lower, upper = problem.start.copy(), problem.lower, problem.upper

    def residuals_of(points: KernelPoints, rows: np.ndarray | slice) -> np.ndarray:
        support = np.flatnonzero(coefficients)
        return problem.targets[rows] - points[rows].times(points[support], coefficients[support])

    def descend(points: KernelPoints, goal: float) -> Solution:
        whole = _Subproblem(points, coefficients, residuals_of(points, slice(None)), lower, upper)
        steps = whole.descend(goal, cache_bytes, max_steps)
        return Solution(problem, coefficients, whole.residuals, steps)

    with serial_blas:
        if len(points) <= _WORKING_SET or not (quick := points.in_float32()):
            return descend(points, tol)
        # Float32 does the work where its rounding, which grows with a row's coefficient and
        # its norm, allows. Float64 finishes if that could exceed `tol`.
        quick_points, rounding = quick
        coarsest = float(np.max(rounding * problem.bounds))
        if not coarsest < 1e-2:
            return descend(points, tol)
        rough = descend(quick_points, max(0.6 * tol, coarsest))
        error = rough.gap + 4 * np.linalg.norm(rounding * coefficients)
        if error <= tol:
            return rough
        # Rows far from the margin are on their side, whatever the rounding.
        residuals, steps = rough.residuals, rough.steps
        is_rough, band = np.ones(len(points), bool), 20 * error
        while True:
            highest, lowest = residual_range(coefficients, residuals, lower, upper)
            near = np.flatnonzero(is_rough & (np.abs(residuals - (highest + lowest) / 2) < band))
            if not len(near):
                return Solution(problem, coefficients, residuals, steps)
            residuals[near], is_rough[near] = residuals_of(points, near), False
            whole = _Subproblem(points, coefficients, residuals, lower, upper)
            steps += whole.descend(tol, cache_bytes, max_steps - steps)
            band = 2 * error


@dataclass(eq=False)
class _Subproblem:
    """The problem over some rows, with the coefficients of all others held still."""

    points: KernelPoints
    coefficients: np.ndarray
    residuals: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(*(field[index] for field in vars(self).values()))

    def descend(self, tol: float, cache_bytes: float, max_steps: int) -> int:
        """Close the gap to `tol` in place, and count the steps."""
        n = len(self.points)
        if n <= _WORKING_SET:
            return self._solve_whole(tol, max_steps)
        steps, recent = 0, np.empty(0, np.intp)
        matrix_bytes = n * n * self.points.dtype.itemsize
        while steps < max_steps:
            can_rise, can_fall = self.coefficients < self.upper, self.coefficients > self.lower
            rising = np.where(can_rise, self.residuals, -np.inf)
            falling = np.where(can_fall, self.residuals, np.inf)
            highest, lowest = rising.max(), falling.min()
            gap = highest - lowest
            if not gap > tol:
                break
            active = (rising >= lowest) | (falling <= highest)
            if np.count_nonzero(active) < _SHRINK_BELOW * n:
                index, stale = np.flatnonzero(active), np.flatnonzero(~active)
                part = self[index]
                steps += part.descend(max(tol, 0.02 * gap), cache_bytes, max_steps - steps)
                self.residuals[index] = part.residuals
                moved, change = self._adopt(index, part)
                self.residuals[stale] -= self.points[stale].times(self.points[moved], change)
            else:
                if self.points.is_worth_caching and matrix_bytes <= cache_bytes:
                    self.points, cache_bytes = CachedPoints(self.points), cache_bytes - matrix_bytes
                index = _working_set(rising, falling, recent)
                part = self[index]
                part.residuals -= (highest + lowest) / 2
                kernel = np.ascontiguousarray(part.points.block(part.points))
                steps += part._solve_dense(kernel, max(tol, 0.2 * gap), max_steps - steps)
                moved, change = self._adopt(index, part)
                self.residuals -= self.points.times(self.points[moved], change)
                recent = self._worth_keeping(moved, change)
            if not len(moved):  # what is left of the gap is lost in rounding
                break
        return steps

    def _solve_whole(self, tol: float, max_steps: int) -> int:
        """`descend` for rows that make one working set."""
        steps, kernel = 0, np.ascontiguousarray(self.points.block(self.points))
        while steps < max_steps:
            state = self.coefficients, self.residuals, self.lower, self.upper
            highest, lowest = residual_range(*state)
            if not highest - lowest > tol:
                break
            centred = self.residuals - (highest + lowest) / 2
            part = replace(self, coefficients=self.coefficients.copy(), residuals=centred)
            steps += part._solve_dense(kernel, tol, max_steps - steps)
            moved, change = self._adopt(np.arange(len(kernel)), part)
            if not len(moved):
                break
            self.residuals -= change @ kernel[moved]
        return steps

    def _adopt(self, index: np.ndarray, part: Self) -> tuple[np.ndarray, np.ndarray]:
        """Take over a part's coefficients; return the rows that moved, and by how much."""
        change = part.coefficients - self.coefficients[index]
        self.coefficients[index] = part.coefficients
        return index[change != 0], change[change != 0]

    def _worth_keeping(self, moved: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The free rows that moved most. Without them, working sets undo each other's work."""
        values = self.coefficients[moved]
        free = (values > self.lower[moved]) & (values < self.upper[moved])
        return moved[free][np.argsort(-np.abs(change[free]), kind="stable")[: _WORKING_SET // 2]]

    def _solve_dense(self, kernel: np.ndarray, tol: float, max_steps: int) -> int:
        patience = _STEPS_PER_ROW * len(kernel)
        scratch = np.empty((3, len(kernel)))
        state = self.coefficients, self.residuals, self.lower, self.upper, scratch
        steps = smo(kernel, *state, tol, min(patience, max_steps))
        if steps == patience < max_steps:
            self._take_newton_steps(kernel.astype(np.float64, copy=False), tol)
            steps += smo(kernel, *state, tol, min(patience, max_steps - steps))
        return steps

    def _take_newton_steps(self, kernel: np.ndarray, tol: float) -> None:
        """Factor the kernel and solve as a linear problem, to which a large C is no obstacle."""
        means = kernel.mean(axis=0)
        centred = kernel - means - means[:, None] + means.mean()
        triangle, pivots, rank, _ = dpstrf(centred, lower=1)
        features = np.zeros((len(kernel), max(rank, 1)))
        features[pivots - 1, :rank] = np.tril(triangle)[:, :rank]
        targets = self.residuals + features @ (self.coefficients @ features)
        problem = Problem(targets, self.lower, self.upper, self.coefficients)
        found = solve_by_newton(features, problem, tol / 2, 200)[0].coefficients
        change = found - self.coefficients
        pushed = kernel @ change
        balanced = abs(change.sum()) <= 1e-10 * np.abs(found).sum()
        if balanced and change @ (self.residuals - pushed / 2) > 0:
            self.coefficients[:] = found
            self.residuals -= pushed


def _working_set(rising: np.ndarray, falling: np.ndarray, recent: np.ndarray) -> np.ndarray:
    """The recent rows, and the worst violators of those that can rise and that can fall."""
    chosen = [recent]
    count = (_WORKING_SET - len(recent)) // 2
    for ranks in (-rising, falling):
        ranks[np.concatenate(chosen)] = np.inf
        worst = np.argpartition(ranks, count)[:count]
        chosen.append(worst[ranks[worst] < np.inf])
    return np.sort(np.concatenate(chosen))


@inner
def _ranked(score: float, row: int) -> np.int64:
    bits = np.float64(score).view(np.int64)
    return ((bits ^ ((bits >> 63) & _MAGNITUDE)) & ~_ROW_BITS) | row


@compiled(_nrt=False)
def smo(
    kernel: np.ndarray,
    coefficients: np.ndarray,
    residuals: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    scratch: np.ndarray,
    tol: float,
    max_steps: int,
) -> int:
    """Move pairs of coefficients, in place, until the gap is within `tol`; count the steps.

    Pairs are chosen by second-order gain (Fan, Chen and Lin, 2005). At most 2,048 rows.
    """
    n = len(coefficients)
    diagonal, bar_rise, bar_fall = scratch[0], scratch[1], scratch[2]
    for k in range(n):
        diagonal[k] = kernel[k, k]
        bar_rise[k] = 0.0 if coefficients[k] < upper[k] else np.inf
        bar_fall[k] = 0.0 if coefficients[k] > lower[k] else np.inf
    i, j, move = 0, 0, 0.0
    for step in range(max_steps):
        row_i, row_j = kernel[i], kernel[j]
        best = -_MAGNITUDE
        for k in range(n):
            residuals[k] -= move * (np.float64(row_i[k]) - row_j[k])
            best = max(best, _ranked(residuals[k] - bar_rise[k], k))
        i = best & _ROW_BITS
        row_i, highest, own = kernel[i], residuals[i] - bar_rise[i], diagonal[i]
        best, breaches = 0, 0
        for k in range(n):
            slope = highest - residuals[k] - bar_fall[k]
            slope = slope if slope > 0.0 else 0.0
            curvature = own + diagonal[k] - 2.0 * row_i[k]
            curvature = curvature if curvature > _FLAT else _FLAT
            gain = np.float64(slope * slope / curvature).view(np.int64)
            best = max(best, int(gain & ~_ROW_BITS) | k)
            breaches += slope > tol
        if not breaches:
            return step
        j = best & _ROW_BITS
        room_i, room_j = upper[i] - coefficients[i], coefficients[j] - lower[j]
        curvature = max(own + diagonal[j] - 2.0 * row_i[j], _FLAT)
        move = min((highest - residuals[j]) / curvature, room_i, room_j)
        # Rounding must not leave a coefficient a hair inside its bound, where it counts as free.
        near = move * (1.0 + 1e-13)
        coefficients[i] = upper[i] if room_i <= near else coefficients[i] + move
        coefficients[j] = lower[j] if room_j <= near else coefficients[j] - move
        for k in (i, j):
            bar_rise[k] = 0.0 if coefficients[k] < upper[k] else np.inf
            bar_fall[k] = 0.0 if coefficients[k] > lower[k] else np.inf
    return max_steps
