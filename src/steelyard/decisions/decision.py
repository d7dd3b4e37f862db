"""From probabilities to decisions: the one place where costs are applied."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard._support.names import locate
from steelyard.decisions.capacity import limited_decisions
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import cost_cells, default_class, match_costs
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.numerics.arrays import Floats


def expected_costs(proba: Floats, cells: Floats) -> Floats:
    """(rows, decided) expected costs under (rows or 1, actual, decided) cells."""
    return np.einsum("...a,...ad->...d", proba, cells)


def cheapest(proba: Floats, cells: Floats) -> NDArray[np.intp]:
    """The position of each row's least expected cost; a tie goes to the first."""
    return expected_costs(proba, cells).argmin(axis=1)


def label_position(label: Any, labels: Sequence[Any], role: str) -> int:
    """Where a label that the user named stands among the classes."""
    (position,) = locate([label], labels)
    if position is None:
        raise InputError(
            f"The {role} {label!r} is not among the labels, {listed(labels)}."
            + did_you_mean(label, labels)
        )
    return position


def decide(
    proba: Any,
    costs: Costs,
    labels: Sequence[Any] | None = None,
    *,
    data: Any = None,
    capacity: float | None = None,
    default_decision: Any = None,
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
    capacity : int or float, optional
        At most this count (int) or share (float) of the rows gets anything but the default
        decision: those with the largest expected gain, and none at an expected loss.
    default_decision : label, optional
        The negative class of binary costs, else the class with the most probability in total.

    Returns
    -------
    An array with one label a row. A tie goes to the label that comes first.
    """
    names = np.asarray(_implied_labels(costs) if labels is None else labels)
    costs = match_costs(costs, list(names), data)
    proba = _check_probabilities(proba, len(names))
    cells = cost_cells(costs, data)
    if costs.columns and len(cells) != len(proba):
        raise InputError(f"proba has {len(proba):,} rows, but data has {len(cells):,}.")
    if default_decision is None:
        default = default_class(costs, proba.sum(axis=0))
    else:
        default = label_position(default_decision, costs.labels, "default decision")
    return names[limited_decisions(expected_costs(proba, cells), default, capacity)]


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
