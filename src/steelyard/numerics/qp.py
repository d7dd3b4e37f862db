"""The quadratic programme behind every support vector method, and its solution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise  c'Kc / 2 - targets'c  over  lower <= c <= upper,  keeping the sum of `start`.

    A coefficient c is a dual variable with the sign of its class, so one of its bounds is 0. The
    residuals, targets - Kc, are the downhill direction.
    """

    targets: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    start: np.ndarray

    @property
    def bounds(self) -> np.ndarray:
        return self.upper - self.lower

    @property
    def total(self) -> float:
        return float(self.start.sum())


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
        lower, upper = self.problem.lower, self.problem.upper
        return residual_range(self.coefficients, self.residuals, lower, upper)

    @cached_property
    def gap(self) -> float:
        highest, lowest = self.residual_range()
        return max(highest - lowest, self.residual_error)

    @cached_property
    def intercept(self) -> float:
        free = (self.coefficients > self.problem.lower) & (self.coefficients < self.problem.upper)
        return float(self.residuals[free].mean()) if free.any() else sum(self.residual_range()) / 2

    @property
    def objective(self) -> float:
        return -0.5 * float(np.sum(self.coefficients * (self.problem.targets + self.residuals)))


def residual_range(
    coefficients: np.ndarray, residuals: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[float, float]:
    """The highest residual of a row that can rise, and the lowest of one that can fall."""
    rising, falling = residuals[coefficients < upper], residuals[coefficients > lower]
    highest = rising.max() if len(rising) else falling.min()
    return float(highest), float(falling.min() if len(falling) else highest)


def with_sum(total: float, values: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """The values moved within their bounds to this sum: the free ones alone, if they have room."""
    lack = total - values.sum()
    room = upper - values if lack > 0 else values - lower
    free_room = room * ((values > lower) & (values < upper))
    if free_room.sum() > abs(lack):
        room = free_room
    elif abs(lack) <= 1e-13 * np.abs(values).sum():
        return values.copy()
    return np.clip(values + lack * room / (room.sum() or 1.0), lower, upper)
