"""What decisions cost on labelled rows, against the cheapest policy that needs no model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.display import Displayed
from steelyard._support.formatting import grouped_number
from steelyard._support.state import require, require_array
from steelyard.numerics.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Displayed):
    """The cost of decisions, the baseline's, and the saving with its 95% interval.

    Attributes
    ----------
    labels, decisions : the classes and what can be decided, in the order of the matrices.
    default : the position of the decision that does not count as a flag.
    usual : the position of the negative class: the one that the default is for.
    fitting : for each class, the position of the decision that is right for it.
    counts, costs : (actual, decided) rows, by weight, and their total cost.
    baseline : the cheapest policy without a model, in words.
    cost_interval, savings_interval : 95% intervals of `cost_per_row` and of `savings`.
    period_spread : the standard deviation that the spread between periods gives each of those two.
    """

    labels: tuple[Any, ...]
    decisions: tuple[Any, ...]
    default: int
    usual: int
    fitting: tuple[int, ...]
    counts: Floats
    costs: Floats
    baseline: str
    baseline_cost_per_row: float
    cost_interval: tuple[float, float]
    savings_interval: tuple[float, float] | None
    period_spread: tuple[float, float] = (0.0, 0.0)

    @property
    def rows(self) -> float:
        return float(self.counts.sum())

    @property
    def cost_per_row(self) -> float:
        return float(self.costs.sum()) / self.rows

    @property
    def saving_per_row(self) -> float:
        saving = self.baseline_cost_per_row - self.cost_per_row
        return 0.0 if abs(saving) < 1e-9 * abs(self.cost_per_row) else saving

    @property
    def savings(self) -> float | None:
        """The saving as a share of the baseline's absolute cost; None if that is 0."""
        baseline = abs(self.baseline_cost_per_row)
        return self.saving_per_row / baseline if baseline else None

    @property
    def flagged_share(self) -> float:
        return 1 - float(self.counts[:, self.default].sum()) / self.rows

    @property
    def right(self) -> Floats:
        """For each class, the rows that got the decision that is right for it."""
        return self.counts[np.arange(len(self.labels)), self.fitting]

    @property
    def positives(self) -> float:
        """The rows of any class but the negative one."""
        return float(np.delete(self.counts, self.usual, axis=0).sum())

    @property
    def true_positives(self) -> float:
        """The positive rows that are flagged."""
        flagged = np.delete(self.counts, self.default, axis=1)
        return float(np.delete(flagged, self.usual, axis=0).sum())

    @property
    def precision(self) -> float | None:
        """The share of the flagged rows that are positive; None if none is flagged."""
        flagged = float(np.delete(self.counts, self.default, axis=1).sum())
        return self.true_positives / flagged if flagged else None

    @property
    def recall(self) -> float | None:
        """The share of the positive rows that are flagged; None if none is positive."""
        return self.true_positives / self.positives if self.positives else None

    @property
    def false_positive_rate(self) -> float | None:
        """The share of the negative rows that are flagged; None if none is negative."""
        negatives = self.counts[self.usual]
        return float(1 - negatives[self.default] / negatives.sum()) if negatives.any() else None

    def mixed_with(self, other: "Assessment", share: float) -> "Assessment":
        """Of rows of which this share is like the other's, and the rest like these."""
        parts, shares = (self, other), np.array([1 - share, share])

        def mixed(figures: list[Any], weights: Floats = shares) -> Any:
            return np.average(figures, axis=0, weights=weights)

        rows, baselines = mixed([x.rows for x in parts]), [x.baseline_cost_per_row for x in parts]
        savings = [x.savings_interval for x in parts]
        return replace(
            parts[share > 0.5],
            counts=rows * mixed([x.counts / x.rows for x in parts]),
            costs=rows * mixed([x.costs / x.rows for x in parts]),
            baseline_cost_per_row=float(mixed(baselines)),
            cost_interval=tuple(mixed([x.cost_interval for x in parts]).tolist()),
            savings_interval=None
            if None in savings
            else tuple(mixed(savings, shares * np.abs(baselines)).tolist()),
            period_spread=tuple(mixed([x.period_spread for x in parts]).tolist()),
        )

    def _facts(self) -> dict[str, str]:
        cost = with_range(self.cost_per_row, self.cost_interval)
        facts = {"Rows": f"{self.rows:,.0f}", "Cost per row": cost}
        if self.savings is not None and self.savings_interval:
            least, most = self.savings_interval
            facts["Savings"] = f"{self.savings:.1%} ({least:.1%} to {most:.1%})"
        rates = {"Flagged": self.flagged_share, "Recall": self.recall, "Precision": self.precision}
        return facts | {name: f"{x:.1%}" for name, x in rates.items() if x is not None}

    def _table(self) -> pd.DataFrame | None:
        axes = pd.Index(self.labels, name="actual"), pd.Index(self.decisions, name="decided")
        return pd.DataFrame(self.counts.round().astype(np.int64), *axes)

    def _check_state(self) -> None:
        shape = len(self.labels), len(self.decisions)
        require_array(self.counts, "an assessment's counts", shape=shape)
        require_array(self.costs, "an assessment's costs", shape=shape)
        require(
            all(at in range(shape[1]) for at in (self.default, *self.fitting))
            and len(self.fitting) == shape[0]
            and self.usual in range(shape[0])
            and self.rows > 0,
            "an assessment covers some rows",
        )
        require_array(np.array(self.period_spread), "the spread between periods", shape=(2,))


def with_range(value: float, interval: tuple[float, float]) -> str:
    return "{} ({} to {})".format(*(grouped_number(x, 3) for x in (value, *interval)))
