"""The paired comparison of a model with a rival on the same rows: a rule, or another model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steelyard._support.display import Displayed
from steelyard._support.formatting import grouped_number
from steelyard.decisions.policy import Policy
from steelyard.evaluation.bootstrap import BootstrapSums, interval, period_swings
from steelyard.evaluation.rows import LabelledRows, paid
from steelyard.numerics.arrays import Ints

#: The ways in which the model's decision can differ from the rival's.
CHANGES = ("newly_caught", "newly_missed", "new_false_alarms", "spared_false_alarms", "other_flag")


@dataclass(frozen=True, eq=False)
class Champion:
    """Another's decision for each row, in order. The rest is as in `PairedComparison`."""

    name: str
    decided: Ints
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    is_partial: bool = False
    #: Its key among the findings.
    role: str = "against"
    is_one_sided: bool = False


@dataclass(frozen=True)
class Change:
    """The rows that differ in one way, and what the model saves on them in total."""

    rows: float
    saving: float


@dataclass(frozen=True, eq=False, repr=False)
class PairedComparison(Displayed):
    """What a rival's decisions cost, and what the model saves on them.

    Attributes
    ----------
    name : the incumbent's column, or the other model's file.
    cost_per_row, flagged, caught : the rival's.
    saving_per_row, saving_interval : its cost less the model's, with a paired 95% interval.
    savings_interval : the same for `savings`; None if the rival costs nothing.
    changes : by each of `CHANGES`.
    differences : the rows on which the two differ, under their numbers in the table.
    notes, warnings : how the rival was read, and what limits the figure.
    is_partial : whether the rows that it refused have no outcome, and so are not compared.
    is_one_sided : whether only the rows of some decisions have an outcome, which settles nothing.
    """

    name: str
    rows: float
    cost_per_row: float
    flagged: float
    caught: float
    saving_per_row: float
    saving_interval: tuple[float, float]
    savings_interval: tuple[float, float] | None
    changes: dict[str, Change]
    differences: pd.DataFrame
    notes: list[str]
    warnings: list[str]
    is_partial: bool
    is_one_sided: bool

    @property
    def savings(self) -> float | None:
        return self.saving_per_row / abs(self.cost_per_row) if self.cost_per_row else None

    @property
    def verdict(self) -> str:
        """`switch` or `keep` where the whole interval says so, else `unsure`."""
        low, high = (0, 0) if self.is_one_sided else self.saving_interval
        return "switch" if low > 0 else "keep" if high < 0 else "unsure"

    def _facts(self) -> dict[str, str]:
        mean, low, high = (
            grouped_number(x, 3) for x in (self.saving_per_row, *self.saving_interval)
        )
        saving = f"{mean} ({low} to {high})"
        return {
            "Rival": self.name or "the old model",
            "Saving per row": saving,
            "Advice": self.verdict,
        }

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame(map(vars, self.changes.values()), index=list(self.changes))


class PairedSums:
    """Adds up batches that both sides have decided. Only the rows that differ are held."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._sums = BootstrapSums(3)  # Weight, the rival's cost, and the model's saving on it.
        self._changes = np.zeros((2, len(CHANGES)))
        self._flagged = self._caught = 0.0
        self._differences: list[pd.DataFrame] = []

    def add(self, rows: LabelledRows, theirs: Ints) -> None:
        policy, costs, prices = self._policy, self._policy.pricing.costs, rows.prices()
        saved = paid(prices, theirs) - paid(prices, rows.decided)
        weights, positives = rows.counted, rows.positives(policy.negative)
        columns = np.column_stack([weights, paid(prices, theirs), saved])
        self._sums.add(columns, rows.groups, rows.local)
        for outcome, (more, unseen) in enumerate(rows.unseen_outcomes(policy.negative)):
            change = paid(more, theirs) - paid(more, rows.decided)
            changes = np.column_stack([np.zeros(len(rows)), paid(more, theirs), change])
            self._sums.add_unseen(outcome, changes, unseen * np.abs(change))
        we_flag, they_flag = rows.decided != policy.default, theirs != policy.default
        self._flagged += float(weights[they_flag].sum())
        self._caught += float(positives[they_flag].sum())

        differ = rows.decided != theirs
        if_positive = np.where(we_flag & they_flag, 4, 1 * they_flag)
        if_negative = np.where(we_flag & they_flag, 4, 2 + they_flag)
        negatives = weights - positives
        on_negatives = rows.cells[:, policy.negative] * negatives[:, None]
        saved_on_negatives = paid(on_negatives, theirs) - paid(on_negatives, rows.decided)
        for kinds, sums in (
            (if_positive, (positives, saved - saved_on_negatives)),
            (if_negative, (negatives, saved_on_negatives)),
        ):
            self._changes += [np.bincount(kinds[differ], x[differ], len(CHANGES)) for x in sums]

        seen = rows.observed()
        at = np.flatnonzero(differ & (seen.counted > 0))
        kinds = np.where(rows.codes == policy.negative, if_negative, if_positive)[at]
        saving = paid(seen.prices(), theirs) - paid(seen.prices(), rows.decided)
        named = {
            "actual": (rows.codes[at], costs.labels),
            "decision": (rows.decided[at], costs.decisions),
            "rival_decision": (theirs[at], costs.decisions),
            "change": (kinds, CHANGES),
        }
        frame = {key: pd.Categorical.from_codes(x, names) for key, (x, names) in named.items()}
        index = pd.Index(rows.rows[at], name="row")
        self._differences.append(pd.DataFrame(frame | {"saving": saving[at]}, index))

    def comparison(self, rival: Champion, stretches: int = 1) -> PairedComparison:
        """`stretches` is as in `Tally.assessment`."""
        sums = self._sums.by_unit()
        weight, cost, saved = sums.sum(axis=0).tolist()
        weights, costs, savings = self._sums.resampled().T
        by_time, periods = self._sums.resampled_periods()
        if len(by_time):
            # One swing moves both the share and the amount, so that they agree on the sign. It is
            # that of the share, unless gains bring the rival's cost near 0.
            is_steady = (periods[:, 1] * cost > 0).all() and (costs * cost > 0).all()
            scale, by_period = (costs, periods[:, 1]) if is_steady else (weights, periods[:, 0])
            swings = period_swings(
                savings / abs(scale), periods[:, 2] / abs(by_period), len(by_time)
            )
            savings = savings + np.sqrt(stretches) * swings * abs(scale)
        if (sums[:, 1] >= sums[:, 2]).all():  # The model cannot cost less than nothing.
            savings = np.minimum(savings, costs)
        return PairedComparison(
            rival.name,
            weight,
            cost / weight,
            self._flagged,
            self._caught,
            saved / weight,
            interval(savings / weights),
            interval(savings / abs(costs)) if cost else None,
            dict(
                zip(
                    CHANGES,
                    map(Change, self._changes[0].clip(0).tolist(), self._changes[1].tolist()),
                    strict=True,
                )
            ),
            pd.concat(self._differences),
            list(rival.notes),
            list(rival.warnings),
            rival.is_partial,
            rival.is_one_sided,
        )
