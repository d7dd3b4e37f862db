"""What the same rows would cost if the costs or the capacity were different."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steelyard.decisions.assessment import Assessment, assess
from steelyard.decisions.capacity import capacity_limit, limited_decisions
from steelyard.decisions.pricing import costs_of_truth
from steelyard.jobs.outcome import Outcome
from steelyard.numerics.arrays import Floats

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


def scenarios(
    outcome: Outcome, factors: Iterable[tuple[float, float]], limits: Sequence[float | None]
) -> dict[tuple[float, float], list[Scenario]]:
    """For each pair of factors on the cost of a miss and of a false alarm, a scenario a limit."""
    own, evidence = outcome.assessment, outcome.evidence
    assert evidence is not None
    codes, weights = evidence.codes, evidence.weights

    def decisions(cells: Floats) -> list[NDArray[np.intp]]:
        expected = evidence.expected(cells)
        return [limited_decisions(expected, own.default, limit, weights) for limit in limits]

    stated = decisions(evidence.cells)
    found: dict[tuple[float, float], list[Scenario]] = {}
    for pair in factors:
        cells, found[pair] = _scaled(evidence.cells, own.default, *pair), []
        prices = costs_of_truth(cells, codes)
        for limit, decided, unchanged in zip(limits, decisions(cells), stated, strict=True):
            if pair == (1, 1) and limit is outcome.capacity:
                found[pair].append(Scenario(own, own.cost_per_row))
                continue
            # No interval is shown, and one unit is resampled at once.
            options: dict = {"weights": weights, "units": np.zeros_like(codes), "capacity": limit}
            assessment = assess(codes, decided, cells, own.labels, own.default, **options)
            paid = np.average(prices[np.arange(len(codes)), unchanged], weights=weights)
            found[pair].append(Scenario(assessment, float(paid)))
    return found


def by_miss_cost(outcome: Outcome) -> dict[float, Scenario]:
    found = scenarios(outcome, [(factor, 1) for factor in FACTORS], [outcome.capacity])
    return {miss: case for (miss, _), (case,) in found.items()}


def _scaled(cells: Floats, default: int, miss: float, alarm: float) -> Floats:
    size = cells.shape[1]
    factors = np.ones((size, size))
    factors[:, default], factors[default], factors[default, default] = miss, alarm, 1
    # A gain for being right is what the error forgoes, so it is scaled with the error.
    gains = np.diag(np.where(np.arange(size) == default, alarm, miss))
    return cells * np.where((cells < 0) & (gains > 0), gains, factors)
