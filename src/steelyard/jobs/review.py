"""A second look at decided rows: against rivals, by level and by period."""

import io
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import IO

import numpy as np
import pandas as pd

from steelyard._support.names import fold
from steelyard.auto import AutoCostClassifier
from steelyard.decisions.assessment import Tally
from steelyard.decisions.judged import Judged
from steelyard.decisions.limits import PERIODS, period_numbers
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import costs_of_truth
from steelyard.decisions.results import Evidence
from steelyard.decisions.rivalry import Duel, PairedComparison, cut_to_volume
from steelyard.decisions.slices import Breakdown, Slice, SliceSums
from steelyard.features.kinds import Date
from steelyard.jobs.incumbent import Incumbent
from steelyard.jobs.levels import MISSING, Levels
from steelyard.jobs.periods import Calendar, DaySums, Workload
from steelyard.jobs.questions import NOTHING_ASKED, Answerable
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.time_span import TimeSpan


@dataclass(frozen=True, eq=False)
class Rival:
    """Another's decision for each judged row, in order, and what should be said of it."""

    name: str
    decided: Ints
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    is_partial: bool = False


@dataclass(frozen=True, eq=False)
class Findings:
    """`rivals` may have an `incumbent` and an `against`. `period` is the unit of `periods`."""

    rivals: dict[str, PairedComparison] = field(default_factory=dict)
    by: dict[str, Breakdown] = field(default_factory=dict)
    periods: dict[str, Slice] = field(default_factory=dict)
    period: str | None = None
    workload: Workload | None = None

    @property
    def warnings(self) -> list[str]:
        return [text for rival in self.rivals.values() for text in rival.warnings] + [
            f"{name!r} is a feature of the model, so decisions depend on it directly. The law "
            "often forbids that for a protected attribute; to leave it out, fit with --drop."
            for name, breakdown in self.by.items()
            if breakdown.is_feature
        ]


class Review:
    """Takes each batch that a tally takes. They wait in `spool` until the totals are known."""

    def __init__(
        self,
        model: AutoCostClassifier,
        policy: Policy,
        asked: Answerable,
        spool: IO[bytes],
        against: Rival | None = None,
    ) -> None:
        self._model, self._policy, self._spool = model, policy, spool
        self._against = against
        self._incumbent = asked.incumbent and asked.incumbent.under(policy)
        columns = {fold(column.name): column for column in model.schema_.columns}
        read = {*columns, *map(fold, model.recipe_.log.columns if model.recipe_ else ())}
        self._is_feature = {x.name: fold(x.name) in read for x in asked.surveys}
        self._levels = [
            Levels.of(x, bool(getattr(columns.get(fold(x.name)), "levels", ()))) for x in asked.by
        ]
        self._batches, self._times = 0, list[Floats]()

    def add(
        self, evidence: Evidence, tallied: Floats, times: Floats | None, cells: pd.DataFrame
    ) -> None:
        """`tallied` is from `Tally.add`, and `cells` has the columns that were asked about."""
        if times is None and not (self._incumbent or self._against or self._levels):
            return
        policy, weights = self._policy, evidence.weights
        times = evidence.times if policy.has_periods else times  # A Unix time has become seconds.
        rows = Judged(
            weights,
            evidence.codes,
            evidence.decided,
            evidence.codes != policy.usual,
            evidence.risks(policy.usual),
            policy.gains(policy.expected(evidence)[0])[0],
            costs_of_truth(evidence.cells, evidence.codes) * weights[:, None],
            tallied,
            evidence.groups,
            evidence.rows,
        )
        if times is not None and np.isfinite(times).any():
            self._times.append(times)
        pickle.dump((rows, times, cells), self._spool)
        self._batches += 1

    def findings(self, tally: Tally, stretches: int = 1) -> Findings:
        """`stretches` is as in `Tally.assessment`."""
        policy, rivals = self._policy, {}
        if self._incumbent:
            rivals["incumbent"] = self._todays(self._incumbent)
        if self._against:
            rivals["against"] = self._against
        duels = {role: Duel(policy) for role in rivals}
        by_level = [SliceSums(policy, levels.names) for levels in self._levels]
        calendar, days = self._calendar(), DaySums(len(policy.pricing.costs.decisions))
        by_period = SliceSums(policy, [*calendar.names, MISSING] if calendar else [])
        start = 0
        for rows, times, cells in self._spooled():
            rows = replace(rows, baseline=tally.baseline_costs(rows.baseline))
            theirs = {role: x.decided[start : start + len(rows)] for role, x in rivals.items()}
            start += len(rows)
            for role, duel in duels.items():
                duel.add(rows, theirs[role], times)
            for levels, sums in zip(self._levels, by_level, strict=True):
                sums.add(rows, levels.parts(cells[levels.survey.name]), theirs)
            if calendar and times is not None:
                by_period.add(rows, calendar.parts(times), theirs)
                if calendar.unit:
                    days.add(rows, times)
        names = [levels.survey.name for levels in self._levels]
        return Findings(
            {
                role: replace(
                    duels[role].rivalry(x.name, stretches),
                    notes=list(x.notes),
                    warnings=list(x.warnings),
                    is_partial=x.is_partial,
                )
                for role, x in rivals.items()
            },
            {
                name: Breakdown(sums.slices(), self._is_feature[name])
                for name, sums in zip(names, by_level, strict=True)
            },
            by_period.slices() if calendar else {},
            calendar.unit if calendar else None,
            days.workload(),
        )

    def _spooled(self) -> Iterator[tuple[Judged, Floats | None, pd.DataFrame]]:
        self._spool.seek(0)
        return (pickle.load(self._spool) for _ in range(self._batches))

    def _calendar(self) -> Calendar | None:
        if not self._times:
            return None
        dated = self._policy.has_periods or isinstance(self._model.clock_, Date)
        return Calendar.of(TimeSpan.of(np.concatenate(self._times)), dated, self._limited_period)

    @property
    def _limited_period(self) -> str | None:
        """The shortest one that a limit names."""
        named = {limit.period for limit in self._policy.limits}
        return next((period for period in PERIODS if period in named), None)

    def _todays(self, incumbent: Incumbent) -> Rival:
        survey, notes, doubts = incumbent.survey, incumbent.notes, incumbent.warnings
        values = np.concatenate([survey.locate(x[survey.name]) for *_, x in self._spooled()])
        if incumbent.scores is None:
            assert incumbent.decided is not None
            decided = incumbent.decided[values]
        else:
            decided, how = self._cut(incumbent.scores[values])
            notes = [*notes, how]
        if self._is_feature[survey.name]:
            doubts = [
                *doubts,
                f"The model has {survey.name!r} as a feature, so it builds on the incumbent and "
                f"cannot replace it. To leave it out, fit with --incumbent {survey.name}.",
            ]
        return Rival(survey.name, decided, notes, doubts, incumbent.is_partial)

    def _cut(self, scores: Floats) -> tuple[Ints, str]:
        """A score's decisions at the model's own volume, and a sentence on them."""
        policy, period = self._policy, self._limited_period
        kept = (
            (
                x.weights,
                period_numbers(times, period) if period and times is not None else 0 * x.codes,
                x.decided,
                x.flags,
                x.risk,
            )
            for x, times, _ in self._spooled()
        )
        weights, periods, decided, flags, risk = map(np.concatenate, zip(*kept, strict=True))
        size = len(policy.pricing.costs.decisions)
        gravity = np.bincount(decided, risk, size) / np.bincount(decided, minlength=size).clip(1)
        gravity[policy.default] = -np.inf
        order = np.argsort(-gravity, kind="stable").tolist()
        theirs = cut_to_volume(scores, weights, periods, decided, order)
        how = "It flags as many rows as the model does" + (f" in each {period}" if period else "")
        if len(policy.pricing.priors) > 2:  # One score cannot say which class a row is of.
            theirs = np.where(theirs == policy.default, theirs, flags)
            how += ", and each gets the model's best flag for it"
        elif size > 2:
            how += ", as many for each action, with the gravest for the riskiest"
        return theirs, how + "."


def review_held_out(
    model: AutoCostClassifier,
    times: Floats | None = None,
    asked: Answerable = NOTHING_ASKED,
    X: pd.DataFrame | None = None,
    against: Rival | None = None,
) -> Findings:
    """`times` (by the clock on the wall) and X are of all the rows that the model was given."""
    held = model.held_out_
    times = held.times if times is None else times[held.rows]
    if times is None and not (asked.surveys or against):
        return Findings()
    policy = model.policy_.for_part(model.promise_.rows)
    tally = Tally(policy, np.bincount(held.codes, held.weights, len(model.classes_)))
    tally.preview(held)
    review = Review(model, policy, asked, io.BytesIO(), against)
    cells = pd.DataFrame() if X is None else X[asked.columns].iloc[held.rows]
    review.add(held, tally.add(held, held.codes, held.decided), times, cells)
    return review.findings(tally, stretches=2)
