"""What decisions cost."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import locate
from steelyard.decisions.costs import Costs
from steelyard.decisions.curves import CostCurve, Sweep
from steelyard.decisions.limits import as_row_counts, local_seconds
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import (
    Pricing,
    cost_cells,
    costs_of_truth,
    default_class,
    match_costs,
    read_cost_columns,
    refuse_actions,
)
from steelyard.decisions.results import Scored
from steelyard.errors import InputError
from steelyard.estimator.inputs import as_labels, check_weights
from steelyard.evaluation.totals import assess
from steelyard.metrics.counting import encode
from steelyard.numerics.arrays import Floats, Ints


def _price(costs: Costs, data: Any, *vectors: Any) -> tuple[Costs, Floats, list[Ints]]:
    """The costs in the order of the labels, each row's cells, and the vectors as positions."""
    if getattr(costs, "actions", None):
        labels, (actual,) = encode(vectors[0])
        taken, (codes,) = encode(vectors[1])
        if len(codes) != len(actual):
            raise InputError(f"y has {len(actual):,} rows, the decisions {len(codes):,}.")
        encoded = [actual, np.array([costs.position_of(x, "decision") for x in taken])[codes]]
    else:
        labels, encoded = encode(*vectors)
    if len(labels) < len(getattr(costs, "labels", ())):  # A sample may lack a class.
        covered = [label for label in costs.labels if label is not None]
        absent = [x for x, at in zip(covered, locate(covered, labels), strict=True) if at is None]
        labels += absent or [f"not {labels[0]}"]
    costs = match_costs(costs, labels, data)
    cells = cost_cells(costs, data)
    if costs.columns and len(cells) != len(encoded[0]):
        raise InputError(f"y has {len(encoded[0]):,} rows, but data has {len(cells):,}.")
    return costs, cells, encoded


def average_cost(
    y: Any, decided: Any, costs: Costs, data: Any = None, *, sample_weight: Any = None
) -> float:
    """The mean cost per row.

    Parameters
    ----------
    y, decided : labels, or for `decided` the costs' actions
    costs : Costs
    data : table or None, default=None
        Holds the cost columns, if the costs name any.
    sample_weight : array or None, default=None

    Examples
    --------
    >>> average_cost([0, 0, 1, 1], [0, 1, 0, 1], Costs.binary(positive=1, fn=9, fp=1))
    2.5
    """
    _, cells, (actual, chosen) = _price(costs, data, y, decided)
    paid = costs_of_truth(cells, actual)[np.arange(len(actual)), chosen]
    return float(np.average(paid, weights=check_weights(sample_weight, len(paid))))


def savings(
    y: Any,
    decided: Any,
    costs: Costs,
    data: Any = None,
    *,
    sample_weight: Any = None,
    capacity: Any = None,
    times: Any = None,
) -> float:
    """The share of the baseline's cost that the decisions save; NaN if the baseline costs 0.

    The baseline is the cheapest constant decision or, given `capacity`, the cheapest policy
    without a model that keeps to it.

    Parameters
    ----------
    y, decided, costs, data, sample_weight : as in `average_cost`
    capacity : as in `AutoCostClassifier`, default=None
    times : a datetime a row, or None, default=None
        Needed for a limit per period.

    Examples
    --------
    >>> savings([0, 0, 1, 1], [0, 1, 1, 1], Costs.binary(positive=1, fn=9, fp=1))
    0.5
    """
    costs, cells, (actual, chosen) = _price(costs, data, y, decided)
    weights = as_row_counts(check_weights(sample_weight, len(actual)))
    totals = np.bincount(actual, weights, len(costs.labels)).astype(np.float64)
    policy = Policy.of(Pricing.untrained(costs, totals, data), capacity=capacity)
    truth, local = np.eye(len(totals))[actual], local_seconds(times, len(actual))
    known = Scored(probabilities=truth, cells=cells, weights=weights, times=local)
    saved = assess(policy, known, actual, chosen).savings
    return float("nan") if saved is None else saved


@dataclass(frozen=True)
class _CostScorer:
    costs: Costs

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        decided, data = estimator.predict(X), self._prices(estimator, X, y)
        return -average_cost(y, decided, self.costs, data, sample_weight=sample_weight)

    def _prices(self, estimator: Any, X: Any, y: Any) -> Any:
        """The cost columns, imputed if the estimator knows their training means."""
        typical = estimator.pricing_.typical if hasattr(estimator, "pricing_") else {}
        if not (typical and set(self.costs.columns) <= set(typical)):
            return X
        actual = pd.Index(estimator.classes_).get_indexer(as_labels(y))
        return {
            name: np.where(np.isnan(values) & (actual >= 0), typical[name][actual], values)
            for name, values in read_cost_columns(self.costs, X).items()
        }


def cost_scorer(costs: Costs) -> _CostScorer:
    """A scikit-learn `scoring=`: minus the average cost, with per-row costs read from X.

    Parameters
    ----------
    costs : Costs

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> X, y = [[0]] * 4, [0, 0, 0, 1]
    >>> cost_scorer(Costs.binary(positive=1, fn=8, fp=1))(DummyClassifier().fit(X, y), X, y)
    -2.0
    """
    return _CostScorer(costs)


def cost_curve(
    y: Any, scores: Any, costs: Costs, data: Any = None, *, sample_weight: Any = None
) -> CostCurve:
    """The cost per row at every distinct score, for two classes.

    A higher score speaks for the positive class; under a cost matrix that is the rarer one.

    Parameters
    ----------
    y, costs, data, sample_weight : as in `average_cost`
    scores : array of shape (n_rows,)

    Examples
    --------
    >>> curve = cost_curve([0, 0, 1, 0], [1, 2, 3, 4], Costs.binary(positive=1, fn=8, fp=1))
    >>> float(curve.cost_per_row.min())
    0.25
    """
    refuse_actions(costs, "cost_curve")
    costs, cells, (actual,) = _price(costs, data, y)
    scores = np.asarray(scores, dtype=np.float64)
    if len(costs.labels) != 2 or scores.shape != actual.shape or np.isnan(scores).any():
        raise InputError("cost_curve needs two classes and one score, not NaN, for each row.")
    weights = check_weights(sample_weight, len(actual))
    negative = default_class(costs, np.bincount(actual, weights).astype(np.float64))
    prices = costs_of_truth(cells, actual)
    return Sweep(scores, weights).costs(prices[:, 1 - negative], prices[:, negative])
