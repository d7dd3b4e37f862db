"""What the same rows would cost if the costs or the capacity were different."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from steelyard.decisions.assessment import Assessment
from steelyard.decisions.curves import Sweep
from steelyard.decisions.limits import Limit, Limits, read_limits
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import costs_of_truth
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.totals import CostTotals
from steelyard.numerics.arrays import Floats

FACTORS = (0.2, 0.5, 1.0, 2.0, 5.0)
_SHARES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_OF_OWN_LIMITS = (0.5, 1, 2)
_POINTS = 400


@dataclass(frozen=True)
class Scenario:
    """`assessment` is of decisions made for the true costs; `unchanged_cost` is the cost per row
    of those made for the stated ones."""

    assessment: Assessment
    unchanged_cost: float


@dataclass(frozen=True, eq=False)
class WhatIf:
    """Rows that were decided under `policy`, and their `assessment`."""

    rows: LabelledRows
    policy: Policy
    assessment: Assessment

    def cost_by_share(self) -> tuple[Floats, Floats]:
        """The share flagged and the cost per row, as rows are flagged in the order of gain."""
        rows, policy = self.rows, self.policy
        *_, flags, gains = policy.expected(rows)
        prices = costs_of_truth(rows.cells, rows.codes)
        if_flagged, if_passed = prices[np.arange(len(rows)), flags], prices[:, policy.default]
        _, flagged, cost = Sweep(gains, rows.weights).costs(if_flagged, if_passed)
        # Denser near 0, where the choice lies for a rare class.
        kept = np.unique(np.searchsorted(flagged, np.linspace(0, 1, _POINTS) ** 3 * flagged[-1]))
        return flagged[kept], cost[kept]

    def capacities(self) -> tuple[list[Limits], int]:
        """Limits worth trying, from tight to none, and the position of those in force."""
        policy, own, total = self.policy, self.policy.limits, self.rows.weights.sum()
        if policy.has_periods or any(limit.action is not None for limit in own):
            tried = [tuple(_times(limit, factor) for limit in own) for factor in _OF_OWN_LIMITS]
            limits = [*dict.fromkeys(tried), ()]
        else:
            gains = policy.expected(self.rows).gains
            unlimited = np.average(gains > 0, weights=self.rows.weights)
            shares = [x for x in _SHARES if max(unlimited / 25, 1 / total) <= x < 2 * unlimited]
            by_room = {x[0].room(total): x for x in (*map(read_limits, shares[-6:]), own) if x}
            limits = [*(by_room[room] for room in sorted(by_room)), ()]
        return limits, limits.index(own)

    def scenarios(
        self, factors: Iterable[tuple[float, float]], limits: Limits
    ) -> dict[tuple[float, float], Scenario]:
        """Under these limits, for each pair of factors on the costs of a miss and a false alarm."""
        own, policy = self.assessment, self.policy.within(limits)
        stated = policy.choose(self.rows, strict=True)
        # No interval is shown, and one unit is resampled at once.
        bare = replace(self.rows, groups=np.zeros(len(self.rows), np.intp), instants=None)

        def scenario(miss: float, alarm: float) -> Scenario:
            if miss == alarm == 1 and limits == self.policy.limits:
                return Scenario(own, own.cost_per_row)
            rows = replace(bare, cells=_scaled(bare.cells, own, miss, alarm))
            totals = CostTotals(policy, [replace(rows, decided=policy.choose(rows, strict=True))])
            unchanged = costs_of_truth(rows.cells, rows.codes)[np.arange(len(rows)), stated]
            return Scenario(totals.assessment(), float(np.average(unchanged, weights=rows.weights)))

        return {pair: scenario(*pair) for pair in factors}


def _times(limit: Limit, factor: float) -> Limit:
    amount = limit.amount * factor
    return replace(limit, amount=min(amount, 1.0) if limit.is_share else float(round(amount)))


def _scaled(cells: Floats, of: Assessment, miss: float, alarm: float) -> Floats:
    factors, classes = np.ones(cells.shape[1:]), np.arange(cells.shape[1])
    factors[:, of.default], factors[of.usual], factors[of.usual, of.default] = miss, alarm, 1
    # A gain for being right is what the error forgoes, so it is scaled with the error.
    gains = np.zeros_like(factors)
    gains[classes, of.fitting] = np.where(classes == of.usual, alarm, miss)
    return cells * np.where((cells < 0) & (gains > 0), gains, factors)
