"""What it costs to flag rows one after another, from the highest score down."""

from typing import Any, NamedTuple

import numpy as np

from steelyard.numerics.arrays import Floats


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
