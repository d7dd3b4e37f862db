"""A policy's decisions for probabilities from any model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.decisions.costs import Costs
from steelyard.decisions.limits import local_seconds
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import Pricing, cost_cells, match_costs
from steelyard.decisions.results import Scored
from steelyard.errors import InputError
from steelyard.numerics.arrays import Floats


def decide(
    proba: Any,
    costs: Costs,
    labels: Sequence[Any] | None = None,
    *,
    data: Any = None,
    capacity: Any = None,
    default_decision: Any = None,
    times: Any = None,
) -> NDArray[Any]:
    """The decisions of least expected cost, for probabilities from any model.

    Parameters
    ----------
    proba : array of shape (rows, classes)
        Calibrated probabilities for the real population.
    costs : Costs
    labels : sequence, optional
        The class of each column of `proba`, usually `model.classes_`. It may be left out for a
        cost matrix whose labels are in sorted order, as scikit-learn's columns are.
    data : frame, dict of columns or named series, optional
        The same rows, if the costs read a column. A missing cost is refused.
    capacity : int, float, str, dict or list, optional
        At most this count (int) or share (float) of the rows gets anything but the default
        decision: those with the largest expected gain, and none at an expected loss. There is no
        stored cut here, so a share that leaves room for no row flags none. A limit can also
        be for a period or an action: `"100/day"`, `{"review": 0.05}`.
    default_decision : label or action, optional
        What is right for the negative class of binary costs, else for the class with the most
        probability in total.
    times : array of datetimes, optional
        When each row came, for a limit per period.

    Returns
    -------
    An array with one label or action a row. A tie goes to the one that comes first.

    Examples
    --------
    >>> costs = Costs.binary(positive="bad", fn=5, fp=1)
    >>> decide([[0.2, 0.8], [0.1, 0.9]], costs, labels=["bad", "good"]).tolist()
    ['bad', 'good']
    """
    names = np.asarray(_implied_labels(costs) if labels is None else labels)
    costs = match_costs(costs, list(names), data)
    proba = _check_probabilities(proba, len(names))
    cells = cost_cells(costs, data)
    if costs.columns and len(cells) != len(proba):
        raise InputError(f"proba has {len(proba):,} rows, but data has {len(cells):,}.")
    policy = Policy.of(
        Pricing.untrained(costs, proba.sum(axis=0), data), default_decision, capacity
    )
    local = local_seconds(times, len(proba))
    codes = policy.choose(Scored(probabilities=proba, cells=cells, times=local), strict=True)
    return costs.names(codes) if costs.actions else names[codes]


def _implied_labels(costs: Costs) -> list[Any]:
    labels = list(getattr(costs, "labels", ()))
    if None in labels or labels != np.sort(labels).tolist():
        raise InputError(
            "Say which class each column of proba stands for, with labels=model.classes_."
        )
    return labels


def _check_probabilities(proba: Any, n_classes: int) -> Floats:
    values = np.atleast_2d(np.asarray(proba, dtype=np.float64))
    if values.ndim != 2 or values.shape[1] != n_classes:
        raise InputError(
            f"proba needs one column for each of the {n_classes} labels, as predict_proba gives, "
            f"but its shape is {np.shape(proba)}."
        )
    sound = (values >= -1e-9).all(axis=1) & (np.abs(values.sum(axis=1) - 1) < 0.011)
    for row in np.flatnonzero(~sound)[:1]:
        raise InputError(
            f"Row {row + 1:,} of proba is {values[row].tolist()}: probabilities lie between 0 and "
            "1 and sum to 1."
        )
    return values
