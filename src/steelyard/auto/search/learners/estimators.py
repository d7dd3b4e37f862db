"""The library's estimators, and the user's own, as members."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor

from steelyard._support.state import require, require_array
from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.member import FitTime, Member
from steelyard.auto.search.learners.views import scaled
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError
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


def plain(estimator: Any, rows: Rows, seed: int) -> Iterator[FittedEstimator]:
    """An estimator that needs no costs, since they are applied after it is calibrated."""
    categories = np.flatnonzero(rows.level_counts)
    table = _with_categories(rows.matrix, categories)
    fitted = fit_member(estimator, table, rows.codes, rows.weights, seed)
    yield FittedEstimator(fitted, categories, rows.n_classes)


def costed(build: Callable[..., Any], rows: Rows, seed: int) -> Iterator[FittedEstimator]:
    """An estimator that learns from costs. They shape its scores; calibration removes the shift.

    A class's cost is its mean stake, scaled to a mean of 1, and the weights carry the rest.
    """
    stakes = np.maximum(rows.stakes / (np.average(rows.stakes, weights=rows.weights) or 1.0), 1e-3)
    present, codes = np.unique(rows.codes, return_inverse=True)
    means = np.bincount(codes, rows.weights * stakes) / np.bincount(codes, rows.weights)
    costs = Costs.matrix(means[:, None] * (1 - np.eye(len(present))), present)
    weights = rows.weights * stakes / means[codes]
    return plain(build(costs=costs), replace(rows, weights=weights), seed)


def own_members(estimators: Any, taken: tuple[Member, ...]) -> tuple[Member, ...]:
    """Their time is unknown, so it is on top of any budget."""
    if estimators is None:
        return ()
    if not isinstance(estimators, Mapping):
        raise InputError("estimators must be a dict, from a name to a classifier.")
    names = {member.name for member in taken}
    return tuple(
        Member(
            f"{name} (yours)" if name in names else str(name),
            partial(_own, str(name), _checked(name, estimator)),
            (scaled("log"),),
            most_rows=100_000,
            is_own=True,
            fit_time=FitTime(0.0, 0.0, 0.0),
        )
        for name, estimator in estimators.items()
    )


def _checked(name: str, estimator: Any) -> Any:
    is_estimator = not isinstance(estimator, type) and hasattr(estimator, "get_params")
    if not is_estimator or not hasattr(estimator, "fit") or is_regressor(estimator):
        raise InputError(
            f"estimators[{name!r}] must be a scikit-learn classifier, such as "
            f"RandomForestClassifier(), not {estimator!r}."
        )
    return estimator


def _own(name: str, estimator: Any, rows: Rows, seed: int) -> Iterator[FittedEstimator]:
    # Equal weights become exactly 1, so one that takes none is not given drawn rows.
    rows = replace(rows, weights=(rows.weights / rows.weights.mean()).round(9))
    try:
        if "costs" in estimator.get_params():
            yield from costed(clone(estimator).set_params, rows, seed)
        else:
            yield from plain(estimator, rows, seed)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"estimators[{name!r}] failed to fit: {error}\nA member is given a matrix of scaled "
            "numbers without column names, and classes numbered from 0."
        ) from error
