"""What the same rows would cost if the costs or the capacity were different."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from steelyard.decisions.assessment import Assessment, assess
from steelyard.decisions.limits import Limit, Limits, read_limits
from steelyard.decisions.pricing import costs_of_truth
from steelyard.jobs.outcome import Outcome
from steelyard.numerics.arrays import Floats

FACTORS = (0.2, 0.5, 1.0, 2.0, 5.0)
_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_OF_OWN_LIMITS = (0.5, 1, 2)


@dataclass(frozen=True)
class Scenario:
    """`assessment` is of decisions made for the true costs; `unchanged_cost` is the cost per row
    of those made for the stated ones."""

    assessment: Assessment
    unchanged_cost: float


def capacities(outcome: Outcome) -> tuple[list[Limits], int]:
    """Limits worth trying, from tight to none, and the position of those in force."""
    evidence, own = outcome.evidence, outcome.policy.limits
    assert evidence is not None
    unlimited, rows = (
        np.average(evidence.gains > 0, weights=evidence.weights),
        evidence.weights.sum(),
    )
    if outcome.policy.has_periods or any(limit.action is not None for limit in own):
        tried = [tuple(_times(limit, factor) for limit in own) for factor in _OF_OWN_LIMITS]
        limits = [*dict.fromkeys(tried), ()]
    else:
        shares = [x for x in _SHARES if max(unlimited / 25, 1 / rows) <= x < 2 * unlimited][-6:]
        by_room = {x[0].room(rows): x for x in (*map(read_limits, shares), own) if x}
        limits = [*(by_room[room] for room in sorted(by_room)), ()]
    return limits, limits.index(own)


def _times(limit: Limit, factor: float) -> Limit:
    amount = limit.amount * factor
    return replace(limit, amount=min(amount, 1.0) if limit.is_share else float(round(amount)))


def scenarios(
    outcome: Outcome, factors: Iterable[tuple[float, float]], limits: Sequence[Limits]
) -> dict[tuple[float, float], list[Scenario]]:
    """For each pair of factors on the cost of a miss and of a false alarm, a scenario a limit."""
    own, evidence = outcome.assessment, outcome.evidence
    assert evidence is not None
    codes, policies = evidence.codes, [outcome.policy.within(x) for x in limits]
    stated = [policy.choose(evidence, strict=True) for policy in policies]
    found: dict[tuple[float, float], list[Scenario]] = {}
    for pair in factors:
        rows, found[pair] = replace(evidence, cells=_scaled(evidence.cells, own, *pair)), []
        prices = costs_of_truth(rows.cells, codes)
        for policy, unchanged in zip(policies, stated, strict=True):
            if pair == (1, 1) and policy.limits == outcome.policy.limits:
                found[pair].append(Scenario(own, own.cost_per_row))
                continue
            # No interval is shown, and one unit is resampled at once.
            assessment = assess(policy, rows, codes, policy.choose(rows, strict=True), 0 * codes)
            paid = np.average(prices[np.arange(len(codes)), unchanged], weights=rows.weights)
            found[pair].append(Scenario(assessment, float(paid)))
    return found


def by_miss_cost(outcome: Outcome) -> dict[float, Scenario]:
    found = scenarios(outcome, [(factor, 1) for factor in FACTORS], [outcome.policy.limits])
    return {miss: case for (miss, _), (case,) in found.items()}


def _scaled(cells: Floats, of: Assessment, miss: float, alarm: float) -> Floats:
    factors, classes = np.ones(cells.shape[1:]), np.arange(cells.shape[1])
    factors[:, of.default], factors[of.usual], factors[of.usual, of.default] = miss, alarm, 1
    # A gain for being right is what the error forgoes, so it is scaled with the error.
    gains = np.zeros_like(factors)
    gains[classes, of.fitting] = np.where(classes == of.usual, alarm, miss)
    return cells * np.where((cells < 0) & (gains > 0), gains, factors)
