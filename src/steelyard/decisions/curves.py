"""What it costs to flag rows one after another, from the highest score down."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from steelyard.errors import InputError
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
        self._weights, self._order = weights, np.argsort(-scores, kind="stable")
        ranked = scores[self._order]
        self._ends = np.append(np.flatnonzero(ranked[:-1] > ranked[1:]), len(ranked) - 1)
        self._thresholds = np.append(np.inf, ranked[self._ends])

    def flagged_total(self, values: Any) -> Floats:
        """The weighted sum of a value over the rows flagged at each point."""
        return np.append(0.0, np.cumsum((self._weights * values)[self._order])[self._ends])

    def costs(self, if_flagged: Floats, if_passed: Floats) -> CostCurve:
        """The curve, given what each row costs when it is flagged and when it is passed."""
        cost = self._weights @ if_passed + self.flagged_total(if_flagged - if_passed)
        total = self._weights.sum()
        return CostCurve(self._thresholds, self.flagged_total(1.0) / total, cost / total)


@dataclass(frozen=True, eq=False)
class ThresholdCurve:
    """What flagging the scores above each threshold does, from flagging no row to flagging all.

    Thresholds lie midway between neighbouring distinct scores. `cost` is per row, and
    `precision` is NaN where no row is flagged.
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
        above, below = curve.thresholds[1:-1], curve.thresholds[2:]
        middle = above / 2 + below / 2  # Between adjacent floats this can round up to `above`.
        caught, false_alarms = sweep.flagged_total(is_positive), sweep.flagged_total(~is_positive)
        return cls(
            threshold=np.r_[np.inf, np.where(middle < above, middle, below), -np.inf],
            cost=curve.cost_per_row,
            precision=np.append(np.nan, caught[1:] / (caught + false_alarms)[1:]),
            recall=caught / caught[-1],
            false_alarm_rate=false_alarms / false_alarms[-1],
        )

    def allowed(
        self,
        min_precision: float | None,
        min_recall: float | None,
        max_false_alarm_rate: float | None,
    ) -> np.ndarray:
        """The positions of the cuts that keep to the limits, or an error if there are none."""
        keeps = self.recall >= (min_recall or 0) - _ROUNDING
        if max_false_alarm_rate is not None:
            rates = self.false_alarm_rate
            if (least := rates[keeps].min()) > max_false_alarm_rate + _ROUNDING:
                raise InputError(
                    f"No threshold reaches min_recall={min_recall} within max_false_alarm_rate="
                    f"{max_false_alarm_rate}: it takes a rate of {least:.3g}. "
                    "Loosen a limit, or use a better model."
                )
            keeps &= rates <= max_false_alarm_rate + _ROUNDING
        if min_precision:
            precision = np.nan_to_num(self.precision)
            if (best := precision[keeps].max()) < min_precision - _ROUNDING:
                raise InputError(
                    f"No allowed threshold reaches min_precision={min_precision}: the best is "
                    f"{best:.3g}. Loosen a limit, or use a better model."
                )
            keeps &= precision >= min_precision - _ROUNDING
        return np.flatnonzero(keeps)

    def cheapest(self, among: np.ndarray) -> int:
        """Of equally cheap thresholds, the one that flags fewest rows."""
        cost = self.cost[among]
        return int(among[np.argmax(cost <= cost.min() + _ROUNDING * np.abs(cost).max())])

    def most_caught(self, among: np.ndarray) -> int:
        return int(among[np.argmax(self.recall[among])])

    def fewest_false_alarms(self, among: np.ndarray) -> int:
        rates = self.false_alarm_rate[among]
        return self.most_caught(among[rates == rates.min()])
