"""The quadratic programme behind every support vector method, and its solution."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from steelyard.numerics.compiled import compiled


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise  a'Qa / 2 + linear'a  over  0 <= a <= bounds  with  signs'a = signs'start.

    Q[i, j] is signs[i] * signs[j] * K[i, j], the bounds are positive and `start` lies within
    them. Solvers work on the coefficients c = signs * a, for which the objective is
    c'Kc / 2 - targets'c. The residuals, targets - Kc, are its downhill direction.
    """

    linear: np.ndarray
    signs: np.ndarray
    bounds: np.ndarray
    start: np.ndarray

    @classmethod
    def over_coefficients(
        cls, targets: np.ndarray, lower: np.ndarray, upper: np.ndarray, start: np.ndarray
    ) -> Self:
        signs = np.where(upper > 0, 1.0, -1.0)
        return cls(-signs * targets, signs, upper - lower, signs * start)

    @property
    def targets(self) -> np.ndarray:
        return -self.signs * self.linear

    @property
    def lower(self) -> np.ndarray:
        return np.minimum(self.signs * self.bounds, 0.0)

    @property
    def upper(self) -> np.ndarray:
        return np.maximum(self.signs * self.bounds, 0.0)


@dataclass(frozen=True, eq=False)
class Solution:
    """Coefficients c, their residuals, and the steps that they took.

    At the optimum, no row whose coefficient can rise has a larger residual than a row whose
    coefficient can fall. `gap` is the largest breach of that rule, the measure that LIBSVM's
    tolerance bounds, and the intercept is the level that parts the two groups. `residual_error`
    is a bound, for a solver that was stopped before it knew the residuals themselves.
    """

    problem: Problem
    coefficients: np.ndarray
    residuals: np.ndarray
    steps: int
    residual_error: float = 0.0

    def residual_range(self) -> tuple[float, float]:
        """The highest residual of a row that can rise, and the lowest of one that can fall."""
        rising = self.residuals[self.coefficients < self.problem.upper]
        falling = self.residuals[self.coefficients > self.problem.lower]
        highest = rising.max() if len(rising) else falling.min()
        return float(highest), float(falling.min() if len(falling) else highest)

    @property
    def gap(self) -> float:
        highest, lowest = self.residual_range()
        return max(highest - lowest, self.residual_error)

    @property
    def intercept(self) -> float:
        free = (self.coefficients > self.problem.lower) & (self.coefficients < self.problem.upper)
        return float(self.residuals[free].mean()) if free.any() else sum(self.residual_range()) / 2

    @property
    def objective(self) -> float:
        return -0.5 * float(np.sum(self.coefficients * (self.problem.targets + self.residuals)))


@compiled
def residual_range(
    coefficients: np.ndarray, residuals: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[float, float]:
    """The highest residual among rows that can rise, and the lowest among rows that can fall."""
    highest, lowest = -np.inf, np.inf
    for k in range(len(residuals)):
        highest = max(highest, residuals[k] if coefficients[k] < upper[k] else -np.inf)
        lowest = min(lowest, residuals[k] if coefficients[k] > lower[k] else np.inf)
    return highest, lowest
