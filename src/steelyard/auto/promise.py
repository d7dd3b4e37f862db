"""The promised cost: held-out rows, decided as new rows will be."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from steelyard.auto.novelty import Novelty, cut_within_budget
from steelyard.auto.outcomes import HeldOut
from steelyard.auto.preparation import Prepared
from steelyard.decisions.assessment import Assessment, assess
from steelyard.decisions.capacity import flag_gains, limited_decisions, within_capacity
from steelyard.decisions.decision import cheapest, expected_costs
from steelyard.decisions.pricing import take_cells
from steelyard.estimator.base import Training
from steelyard.numerics.arrays import Floats


def decide_held_out(
    training: Training,
    prepared: Prepared,
    held_out: Floats,
    default: int,
    capacity: float | None,
    outline: tuple[int, Any, Floats] | None,
    alarm_budget: float,
) -> tuple[HeldOut, Novelty | None]:
    """Decide the rows that have held-out probabilities, and set the novelty cut on them.

    `outline` is the normal class, its one-class model and each row's held-out strangeness.
    """
    scored = ~np.isnan(held_out[prepared.distinct, 0])
    given, distinct = prepared.given[scored], prepared.distinct[scored]
    proba, weights = held_out[distinct], prepared.weights[scored]
    codes, cells = training.codes[given], take_cells(training.cells, given)

    novelty = None
    expected, novel = expected_costs(proba, cells), np.zeros(len(given), dtype=bool)
    if outline is not None:
        normal, model, strangeness = outline
        own, strangeness = codes == normal, strangeness[distinct]
        passed = cheapest(proba, cells) == normal
        cut = cut_within_budget(strangeness[own], weights[own], passed[own], alarm_budget)
        novelty = Novelty(normal, model, cut)
        expected, novel = novelty.divert(strangeness > cut, proba, cells)

    whole = None if scored.all() else float(prepared.weights.sum())
    capacity = _for_held_out(capacity, whole)
    decided = limited_decisions(expected, default, capacity, weights)
    gains, units = flag_gains(expected, default)[1], prepared.rows.units[distinct]
    rows = HeldOut(
        given, proba, codes, decided, gains, weights, cells, units, novel, capacity, whole
    )
    return rows, novelty


def _for_held_out(capacity: float | None, whole_weight: float | None) -> float | None:
    """A count is meant for the whole table, so a part of it gets the same share."""
    if isinstance(capacity, Integral) and whole_weight is not None:
        return min(1.0, int(capacity) / whole_weight)
    return capacity


def promise(rows: HeldOut, labels: Sequence[Any], default: int) -> Assessment:
    return assess(
        rows.codes,
        rows.decided,
        rows.cells,
        labels,
        default,
        weights=rows.weights,
        units=rows.groups,
        capacity=rows.capacity,
    )


def gain_cut(rows: HeldOut, capacity: float | None) -> float | None:
    """The largest gain that the capacity leaves unflagged."""
    capacity = _for_held_out(capacity, rows.whole_weight)
    if capacity is None:
        return None
    return float(rows.gains[~within_capacity(rows.gains, capacity, rows.weights)].max(initial=0.0))
