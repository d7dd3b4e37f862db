"""A model against a rival on the same rows: the rule in use today, or another model."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from steelyard.decisions.assessment import BUCKETS, interval, resample_sums
from steelyard.decisions.judged import Judged
from steelyard.decisions.periods import PeriodSums, period_swings
from steelyard.decisions.policy import Policy
from steelyard.numerics.arrays import Floats, Ints

#: The ways in which the model's decision can differ from the rival's.
CHANGES = ("newly_caught", "newly_missed", "new_false_alarms", "spared_false_alarms", "other_flag")


@dataclass(frozen=True)
class Change:
    """The rows that differ in one way, and what the model saves on them in total."""

    rows: float
    saving: float


@dataclass(frozen=True, eq=False)
class PairedComparison:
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
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_partial: bool = False

    @property
    def savings(self) -> float | None:
        return self.saving_per_row / abs(self.cost_per_row) if self.cost_per_row else None

    @property
    def verdict(self) -> str:
        """`switch` or `keep` where the whole interval says so, else `unsure`."""
        low, high = self.saving_interval
        return "switch" if low > 0 else "keep" if high < 0 else "unsure"


class Duel:
    """Adds up batches that both sides have decided. Only the rows that differ are held."""

    def __init__(self, policy: Policy) -> None:
        self._costs, self._default = policy.pricing.costs, policy.default
        # For each bucket: weight, the rival's cost, and the model's saving on it.
        self._sums, self._by_time = np.zeros((BUCKETS, 3)), PeriodSums(3)
        self._changes = np.zeros((2, len(CHANGES)))
        self._flagged = self._caught = 0.0
        self._differences: list[pd.DataFrame] = []

    def add(self, rows: Judged, theirs: Ints, times: Floats | None = None) -> None:
        paid = rows.cost_of(theirs)
        saved = paid - rows.cost_of(rows.decided)
        columns = np.column_stack([rows.weights, paid, saved])
        np.add.at(self._sums, (rows.units % BUCKETS).astype(np.intp), columns)
        if times is not None:
            self._by_time.add(times, columns)
        we_flag, they_flag = rows.decided != self._default, theirs != self._default
        self._flagged += float(rows.weights[they_flag].sum())
        self._caught += float(rows.weights[they_flag & rows.sought].sum())

        at = np.flatnonzero(rows.decided != theirs)
        kinds = np.where(we_flag & they_flag, 4, 2 * ~rows.sought + they_flag)[at]
        self._changes += [np.bincount(kinds, x[at], len(CHANGES)) for x in (rows.weights, saved)]
        named = {
            "actual": (rows.codes[at], self._costs.labels),
            "decision": (rows.decided[at], self._costs.decisions),
            "rival_decision": (theirs[at], self._costs.decisions),
            "change": (kinds, CHANGES),
        }
        frame = {key: pd.Categorical.from_codes(x, names) for key, (x, names) in named.items()}
        index = pd.Index(rows.rows[at], name="row")
        self._differences.append(pd.DataFrame(frame | {"saving": saved[at]}, index))

    def rivalry(self, name: str, stretches: int = 1) -> PairedComparison:
        """`stretches` is as in `Tally.assessment`."""
        sums = self._sums[self._sums[:, 0] > 0]
        weight, paid, saved = sums.sum(axis=0).tolist()

        weights, costs, savings = resample_sums(sums).T
        if len(by_time := self._by_time.periods()[2]):
            # One swing moves both the share and the amount, so that they agree on the sign. It is
            # that of the share, unless gains bring the rival's cost near 0.
            periods = resample_sums(by_time, seed=1)
            is_steady = (periods[:, 1] * paid > 0).all() and (costs * paid > 0).all()
            scale, by_period = (costs, periods[:, 1]) if is_steady else (weights, periods[:, 0])
            swings = period_swings(
                savings / abs(scale), periods[:, 2] / abs(by_period), len(by_time)
            )
            savings = savings + np.sqrt(stretches) * swings * abs(scale)
        if (sums[:, 1] >= sums[:, 2]).all():  # The model cannot cost less than nothing.
            savings = np.minimum(savings, costs)
        return PairedComparison(
            name,
            weight,
            paid / weight,
            self._flagged,
            self._caught,
            saved / weight,
            interval(savings / weights),
            interval(savings / abs(costs)) if paid else None,
            dict(zip(CHANGES, map(Change, *self._changes.tolist()), strict=True)),
            pd.concat(self._differences),
        )


def cut_to_volume(
    scores: Floats, weights: Floats, periods: Ints, decided: Ints, order: Sequence[int]
) -> Ints:
    """In each period, as many rows for each decision as `decided` has, by falling score.

    `order` has the decisions from the gravest to the mildest. Equal scores come in random order.
    """
    ties = np.random.default_rng(0).random(len(scores))
    ranked, gravity = np.lexsort((ties, -scores, periods)), np.argsort(order)[decided]
    own = np.lexsort((gravity, periods))
    middles = np.cumsum(weights[ranked]) - weights[ranked] / 2
    theirs = np.empty_like(decided)
    theirs[ranked] = decided[own][np.searchsorted(np.cumsum(weights[own]), middles)]
    return theirs
