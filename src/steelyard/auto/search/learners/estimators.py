"""Any of the library's estimators as a member."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.state import require, require_array
from steelyard.auto.rows import Rows
from steelyard.decisions.costs import Costs
from steelyard.estimator.wrapping import class_scores, fit_member
from steelyard.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class FittedEstimator:
    """An estimator that was fitted on a matrix and class codes."""

    estimator: Any
    categories: Ints
    n_classes: int

    def scores(self, matrix: Floats) -> Floats:
        table = _with_categories(matrix, self.categories)
        return class_scores(self.estimator, table, np.arange(self.n_classes))

    def _check_state(self) -> None:
        require_array(self.categories, "the categories", kind="i")
        require(
            isinstance(self.n_classes, int) and hasattr(self.estimator, "classes_"),
            "a member holds a fitted classifier",
        )


def _with_categories(matrix: Floats, categories: Ints) -> Any:
    if not len(categories):
        return matrix
    return pd.DataFrame(matrix).astype(dict.fromkeys(categories.tolist(), "category"))


def _fitted(estimator: Any, rows: Rows, weights: Floats, seed: int) -> FittedEstimator:
    categories = np.flatnonzero(rows.level_counts)
    table = _with_categories(rows.matrix, categories)
    return FittedEstimator(
        fit_member(estimator, table, rows.codes, weights, seed), categories, rows.n_classes
    )


def plain(estimator: Any, rows: Rows, seed: int) -> Iterator[FittedEstimator]:
    """An estimator that needs no costs, since they are applied after it is calibrated."""
    yield _fitted(estimator, rows, rows.weights, seed)


def costed(build: Callable[..., Any], rows: Rows, seed: int) -> Iterator[FittedEstimator]:
    """An estimator that learns from costs. They shape its scores; calibration removes the shift."""
    costs, weights = class_costs(rows, rows.stakes)
    yield _fitted(build(costs=costs), rows, weights, seed)


def class_costs(rows: Rows, stakes: Floats) -> tuple[Costs, Floats]:
    """Each class's mean stake, scaled to a mean of 1, and weights that carry the rest."""
    stakes = np.maximum(stakes / (np.average(stakes, weights=rows.weights) or 1.0), 1e-3)
    present, codes = np.unique(rows.codes, return_inverse=True)
    means = np.bincount(codes, rows.weights * stakes) / np.bincount(codes, rows.weights)
    costs = Costs.matrix(means[:, None] * (1 - np.eye(len(present))), present)
    return costs, rows.weights * stakes / means[codes]
