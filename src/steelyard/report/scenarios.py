"""What the same rows would cost if the costs or the capacity were different."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steelyard.assessment import Assessment, assess
from steelyard.capacity import capacity_limit, limited_decisions
from steelyard.jobs.evidence import Evidence
from steelyard.jobs.outcome import Outcome
from steelyard.pricing import costs_of_truth

Floats = NDArray[np.float64]

FACTORS = (0.2, 0.5, 1.0, 2.0, 5.0)
_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


@dataclass(frozen=True)
class Scenario:
    """`assessment` is of decisions made for the true costs; `unchanged_cost` is the cost per row
    of those made for the stated ones."""

    assessment: Assessment
    unchanged_cost: float


def capacities(outcome: Outcome) -> tuple[list[float | None], int]:
    """Limits worth trying, from tight to none, and the position of the one in force."""
    evidence, default = outcome.evidence, outcome.assessment.default
    assert evidence is not None
    flagged = evidence.expected(evidence.cells).argmin(axis=1) != default
    unlimited = np.average(flagged, weights=evidence.weights)
    rows = evidence.weights.sum()
    limits: list = [x for x in _SHARES if max(unlimited / 25, 1 / rows) <= x < 2 * unlimited][-6:]
    if (own := outcome.capacity) is not None:
        limits = [x for x in limits if capacity_limit(x, rows) != capacity_limit(own, rows)]
        limits = sorted([*limits, own], key=lambda limit: capacity_limit(limit, rows))
    limits.append(None)
    return limits, next(at for at, limit in enumerate(limits) if limit is own)


def scenario(outcome: Outcome, miss: float, alarm: float, capacity: float | None) -> Scenario:
    """Misses cost `miss` times, and false alarms `alarm` times, what was stated."""
    own, evidence = outcome.assessment, outcome.evidence
    assert evidence is not None
    if miss == alarm == 1 and capacity is outcome.capacity:
        return Scenario(own, own.cost_per_row)
    cells = _scaled(evidence.cells, own.default, miss, alarm)
    codes, weights = evidence.codes, evidence.weights
    assessment = assess(
        codes,
        _decided(evidence, cells, own.default, capacity),
        cells,
        own.labels,
        own.default,
        weights=weights,
        units=np.zeros_like(codes),  # No interval is shown, and one unit resamples at once.
        capacity=capacity,
    )
    unchanged = _decided(evidence, evidence.cells, own.default, capacity)
    paid = costs_of_truth(cells, codes)[np.arange(len(codes)), unchanged]
    return Scenario(assessment, float(np.average(paid, weights=weights)))


def by_miss_cost(outcome: Outcome) -> dict[float, Scenario]:
    return {factor: scenario(outcome, factor, 1, outcome.capacity) for factor in FACTORS}


def _decided(evidence: Evidence, cells: Floats, default: int, capacity: float | None) -> NDArray:
    return limited_decisions(evidence.expected(cells), default, capacity, evidence.weights)


def _scaled(cells: Floats, default: int, miss: float, alarm: float) -> Floats:
    size = cells.shape[1]
    factors = np.ones((size, size))
    factors[:, default], factors[default], factors[default, default] = miss, alarm, 1
    # A gain for being right is what the error forgoes, so it is scaled with the error.
    gains = np.diag(np.where(np.arange(size) == default, alarm, miss))
    return cells * np.where((cells < 0) & (gains > 0), gains, factors)
