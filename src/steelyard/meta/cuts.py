"""Every way to cut a list of scores, and the choice among them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from steelyard.decisions.curves import Sweep
from steelyard.errors import InputError

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Cuts:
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
        """Of equally cheap cuts, the one that flags fewest rows."""
        cost = self.cost[among]
        return int(among[np.argmax(cost <= cost.min() + _ROUNDING * np.abs(cost).max())])

    def most_caught(self, among: np.ndarray) -> int:
        return int(among[np.argmax(self.recall[among])])

    def fewest_false_alarms(self, among: np.ndarray) -> int:
        rates = self.false_alarm_rate[among]
        return self.most_caught(among[rates == rates.min()])
