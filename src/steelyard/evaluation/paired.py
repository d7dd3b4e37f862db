"""The paired comparison of a model with a champion on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steelyard._support.display import Displayed
from steelyard.decisions.assessment import with_range
from steelyard.decisions.policy import Policy
from steelyard.evaluation.bootstrap import BootstrapSums, interval, period_deviations
from steelyard.evaluation.rows import LabelledRows, Outcomes
from steelyard.numerics.arrays import Floats, Ints

#: The ways in which the model's decision can differ from the champion's.
CHANGES = ("newly_caught", "newly_missed", "new_false_alarms", "spared_false_alarms", "other_flag")


@dataclass(frozen=True, eq=False)
class Champion:
    """What the model is a challenger to: the current rule, or another model.

    Attributes
    ----------
    name : the incumbent's column, or the other model's file.
    decided : its decision for each row, in order.
    notes, warnings : how it was read, and what limits a comparison with it.
    is_partial : whether the rows that it refused have no outcome, and so are not compared.
    is_one_sided : whether only the rows of some decisions have an outcome, which settles nothing.
    """

    name: str
    decided: Ints
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    is_partial: bool = False
    is_one_sided: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PairedComparison(Displayed, Champion):
    """What a champion's decisions cost, and what the model saves on them.

    Attributes
    ----------
    cost_per_row, flagged, caught : the champion's.
    saving_per_row, saving_interval : its cost less the model's, with a paired 95% interval.
    savings_interval : the same for `savings`; None if the champion costs nothing.
    changes : for each of `CHANGES`, its `rows` and the total `saving` on them.
    differences : the rows on which the two differ, under their numbers in the table.
    """

    rows: float
    cost_per_row: float
    flagged: float
    caught: float
    saving_per_row: float
    saving_interval: tuple[float, float]
    savings_interval: tuple[float, float] | None
    changes: pd.DataFrame
    differences: pd.DataFrame

    @property
    def savings(self) -> float | None:
        return self.saving_per_row / abs(self.cost_per_row) if self.cost_per_row else None

    @property
    def verdict(self) -> str:
        """`switch` or `keep` where the whole interval says so, else `unsure`."""
        low, high = (0, 0) if self.is_one_sided else self.saving_interval
        return "switch" if low > 0 else "keep" if high < 0 else "unsure"

    def _facts(self) -> dict[str, str]:
        return {
            "Against": self.name or "the old model",
            "Saving per row": with_range(self.saving_per_row, self.saving_interval),
            "Advice": self.verdict,
        }

    def _table(self) -> pd.DataFrame:
        return self.changes


class PairedSums:
    """Adds up batches that both sides have decided. Only the rows that differ are held."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._sums = policy, BootstrapSums(5)
        self._changes = np.zeros((2, len(CHANGES)))
        self._differences: list[pd.DataFrame] = []

    def add(self, rows: LabelledRows, theirs: Ints) -> None:
        default, negative, ours = self._policy.default, self._policy.negative, rows.decided
        costs, they_flag = self._policy.pricing.costs, theirs != default

        def columns(of: Outcomes) -> list[Floats]:
            cost = of.cost_of(theirs)
            flagged, caught = of.weights * they_flag, of.positives * they_flag
            return [of.weights, cost - of.cost_of(ours), cost, flagged, caught]

        self._sums.add_outcomes(rows, negative, columns, rows.local)

        at = np.flatnonzero(ours != theirs)
        differ, ours, theirs, they_flag = rows.take(at), ours[at], theirs[at], they_flag[at]
        is_negative = np.arange(len(costs.labels)) == negative
        # (rows, classes): the place in `CHANGES`, and the saving, if the row is of that class.
        kinds = they_flag[:, None] + 2 * is_negative
        kinds[they_flag & (ours != default)] = CHANGES.index("other_flag")
        own = np.arange(len(differ.cells))
        saved = differ.cells[own, :, theirs] - differ.cells[own, :, ours]
        weights = differ.class_weights()
        self._changes += [
            np.bincount(kinds.ravel(), x.ravel(), len(CHANGES)) for x in (weights, weights * saved)
        ]

        actual, seen = (np.arange(len(at)), differ.codes), differ.observed().counted
        named = {
            "actual": (differ.codes, costs.labels),
            "decision": (ours, costs.decisions),
            "rival_decision": (theirs, costs.decisions),
            "change": (kinds[actual], CHANGES),
        }
        frame = {key: pd.Categorical.from_codes(x, names) for key, (x, names) in named.items()}
        frame["saving"], index = saved[actual] * seen, pd.Index(differ.rows, name="row")
        self._differences.append(pd.DataFrame(frame, index)[seen > 0])

    def comparison(self, champion: Champion, spans: int = 1) -> PairedComparison:
        """`spans` is as in `CostTotals.assessment`."""
        sums = self._sums.by_unit()
        weight, saved, cost, flagged, caught = sums.sum(axis=0).tolist()
        weights, savings, costs, *_ = self._sums.resampled().T
        by_time, periods = self._sums.resampled_periods()
        if len(by_time):
            # One deviation moves both the share and the amount, so that they agree on the sign. It
            # is that of the share, unless gains bring the champion's cost near 0.
            is_steady = (periods[:, 2] * cost > 0).all() and (costs * cost > 0).all()
            scale, by_period = (costs, periods[:, 2]) if is_steady else (weights, periods[:, 0])
            shares = savings / abs(scale), periods[:, 1] / abs(by_period)
            savings += np.sqrt(spans) * period_deviations(*shares, len(by_time)) * abs(scale)
        if (sums[:, 2] >= sums[:, 1]).all():  # The model cannot cost less than nothing.
            savings = np.minimum(savings, costs)
        changes = {"rows": self._changes[0].clip(0).round().astype(int), "saving": self._changes[1]}
        return PairedComparison(
            **vars(champion),
            rows=weight,
            cost_per_row=cost / weight,
            flagged=flagged,
            caught=caught,
            saving_per_row=saved / weight,
            saving_interval=interval(savings / weights),
            savings_interval=interval(savings / abs(costs)) if cost else None,
            changes=pd.DataFrame(changes, CHANGES),
            differences=pd.concat(self._differences),
        )
