"""What it costs to flag rows one after another, from the highest score down."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from steelyard.numerics.arrays import Floats

_ROUNDING = 1e-12


class CostCurve(NamedTuple):
    """Point i flags the rows whose score is at least `thresholds[i]`; the first flags none."""

    thresholds: Floats
    flagged_share: Floats
    cost_per_row: Floats


class Sweep:
    """Weighted rows in falling order of score. Rows of one score are flagged together."""

    def __init__(self, scores: Floats, weights: Floats) -> None:
        self._weights, self._order = weights, np.argsort(-scores)
        ranked = scores[self._order]
        self._ends = np.append(np.flatnonzero(ranked[:-1] > ranked[1:]), len(ranked) - 1)
        self._scores = np.append(np.inf, ranked[self._ends])

    @property
    def thresholds(self) -> Floats:
        """For each point, what a score must exceed: midway between neighbouring distinct scores."""
        above, below = self._scores[1:-1], self._scores[2:]
        middle = above / 2 + below / 2  # Between adjacent floats this can round up to `above`.
        return np.r_[np.inf, np.where(middle < above, middle, below), -np.inf]

    def flagged_total(self, values: Any) -> Floats:
        """The weighted sum of a value over the rows flagged at each point."""
        return np.append(0.0, np.cumsum((self._weights * values)[self._order])[self._ends])

    def costs(self, if_flagged: Floats, if_passed: Floats) -> CostCurve:
        """The curve, given what each row costs when it is flagged and when it is passed."""
        cost = self._weights @ if_passed + self.flagged_total(if_flagged - if_passed)
        total = self._weights.sum()
        return CostCurve(self._scores, self.flagged_total(1.0) / total, cost / total)


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """What flagging the scores above each threshold does, from flagging no row to flagging all.

    `cost` is per row, and `precision` is NaN where no row is flagged.
    """

    threshold: np.ndarray
    cost: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    false_alarm_rate: np.ndarray

    @classmethod
    def measure(
        cls,
        scores: np.ndarray,
        is_positive: np.ndarray,
        weights: np.ndarray,
        cost_if_flagged: np.ndarray,
        cost_if_passed: np.ndarray,
    ) -> Self:
        sweep = Sweep(scores, weights)
        curve = sweep.costs(cost_if_flagged, cost_if_passed)
        caught, false_alarms = sweep.flagged_total(is_positive), sweep.flagged_total(~is_positive)
        return cls(
            threshold=sweep.thresholds,
            cost=curve.cost_per_row,
            precision=np.append(np.nan, caught[1:] / (caught + false_alarms)[1:]),
            recall=caught / caught[-1],
            false_alarm_rate=false_alarms / false_alarms[-1],
        )

    def cheapest(self, among: np.ndarray) -> int:
        """Of equally cheap thresholds, the one that flags fewest rows."""
        cost = self.cost[among]
        return int(among[np.argmax(cost <= cost.min() + _ROUNDING * np.abs(cost).max())])
