"""What an evaluation finds besides the total: against champions, by level and by period."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.display import Displayed
from steelyard._support.names import fold
from steelyard.decisions.policy import Policy
from steelyard.errors import InputError, listed
from steelyard.evaluation.breakdowns import Breakdown, Slice, SliceSums, daily_workload
from steelyard.evaluation.incumbent import Incumbent
from steelyard.evaluation.levels import MISSING, Calendar, Levels, ValueCounts, limited_period
from steelyard.evaluation.paired import Champion, PairedComparison, PairedSums
from steelyard.evaluation.partial_labels import AUDITED, SELECTIVE, LabelCoverage, MappedBatches
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.totals import CostTotals
from steelyard.numerics.arrays import Ints
from steelyard.numerics.time_span import TimeSpan


@dataclass(frozen=True, eq=False)
class EvaluationPlan:
    """The columns and the model to compare with and to break down by, and how a model reads them.

    Attributes
    ----------
    bands, references : by column, the upper ends of fixed bands, and the level to compare with.
    champions : other models that have decided the rows, by their keys among the `rivals`.
    features, categories : the folded names of the model's features, and of those that have levels.
    dated : whether the rows' times are dates.
    calendar : the periods, if they are not to be chosen by the rows' span.
    """

    incumbent: ValueCounts | None = None
    by: Sequence[ValueCounts] = ()
    bands: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    references: Mapping[str, Any] = field(default_factory=dict)
    champions: Mapping[str, Champion] = field(default_factory=dict)
    features: Collection[str] = ()
    categories: Collection[str] = ()
    dated: bool = False
    calendar: Calendar | None = None

    def levels(self, column: ValueCounts) -> tuple[Levels, str | None]:
        """A column's levels, and the reference among them if one was named."""
        name = column.name
        levels = Levels.of(column, fold(name) in self.categories, self.bands.get(name, ()))
        is_named = name in self.references
        return levels, levels.find(column, self.references[name]) if is_named else None

    def locate(self, table: pd.DataFrame) -> Ints | None:
        """The `values` of the table's rows: those of `by`, and then the incumbent's."""
        found = [x.locate(table[x.name]) for x in (*self.by, self.incumbent) if x]
        return np.column_stack(found) if found else None


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Displayed):
    """`rivals` has the champions, such as `incumbent` and `against`. `period` is the unit of
    `periods`. `workload` has the rows of each decision by date, if the rows have dates."""

    rivals: dict[str, PairedComparison] = field(default_factory=dict)
    by: dict[str, Breakdown] = field(default_factory=dict)
    periods: dict[str, Slice] = field(default_factory=dict)
    period: str | None = None
    workload: pd.DataFrame = field(default_factory=pd.DataFrame)

    def _facts(self) -> dict[str, str]:
        found = {"Compared with": [*self.rivals], "By": [*self.by], "Periods": [*self.periods]}
        return {name: listed(x) if x else "none" for name, x in found.items()}

    def _table(self) -> pd.DataFrame | None:
        slices = {
            (name, level): x for name, by in self.by.items() for level, x in by.levels.items()
        }
        slices |= {(self.period or "period", name): x for name, x in self.periods.items()}
        rows = [(round(x.rows), x.cost.value, x.flagged.value) for x in slices.values()]
        head = ["rows", "cost_per_row", "flagged_share"]
        return pd.DataFrame(rows, pd.MultiIndex.from_tuples([*slices]), head) if rows else None

    @property
    def warnings(self) -> list[str]:
        of_champions = (text for x in self.rivals.values() for text in x.warnings)
        return list(dict.fromkeys(of_champions)) + [
            f"{name!r} is a feature of the model, so decisions depend on it directly. The law "
            "often forbids that for a protected attribute; to leave it out, fit with --drop."
            for name, breakdown in self.by.items()
            if breakdown.is_feature
        ]


def find(
    totals: CostTotals,
    plan: EvaluationPlan,
    spans: int = 1,
    coverage: LabelCoverage | None = None,
) -> Findings:
    """In the rows of `totals`. `spans` is as in its `assessment`."""
    policy, batches = totals.policy, totals.batches
    champions = find_champions(policy, batches, plan, coverage)
    calendar = plan.calendar or _calendar(policy, batches, plan.dated)
    if not (champions or calendar or plan.by):
        return Findings()
    # A model's own expectation would favour it, so against a champion only real outcomes count.
    is_selective = coverage and coverage.is_extrapolated
    paired = {role: PairedSums(policy) for role in champions}
    levels = [plan.levels(column) for column in plan.by]
    by_level = [SliceSums(policy, x.names) for x, _ in levels]
    by_period, start = SliceSums(policy, [*calendar.names, MISSING] if calendar else []), 0
    for rows, baseline in totals.with_baseline():
        theirs = {role: x.decided[start : start + len(rows)] for role, x in champions.items()}
        start += len(rows)
        for role, sums in paired.items():
            sums.add(rows.observed() if is_selective else rows, theirs[role])
        theirs = {} if is_selective else theirs
        for at, (own, _) in enumerate(levels):
            by_level[at].add(rows, baseline, own.places[_values(rows, at)], theirs)
        if calendar and rows.local is not None:
            by_period.add(rows, baseline, calendar.parts(rows.local), theirs)
    unit = calendar.unit if calendar else None
    return Findings(
        {role: paired[role].comparison(x, spans) for role, x in champions.items()},
        {
            column.name: Breakdown(sums.slices(), fold(column.name) in plan.features, reference)
            for column, sums, (_, reference) in zip(plan.by, by_level, levels, strict=True)
        },
        by_period.slices(),
        unit,
        daily_workload(batches, policy.pricing.costs.decisions) if unit else pd.DataFrame(),
    )


def _values(rows: LabelledRows, column: int) -> Ints:
    assert rows.values is not None
    return rows.values[:, column]


def find_champions(
    policy: Policy,
    batches: Iterable[LabelledRows],
    plan: EvaluationPlan,
    coverage: LabelCoverage | None,
) -> dict[str, Champion]:
    kind, champions = coverage.kind if coverage else None, dict(plan.champions)
    if coverage and kind == SELECTIVE and (plan.incumbent or plan.champions):
        batches = MappedBatches(batches, LabelledRows.observed)
        if not any(rows.counted.any() for rows in batches):
            raise InputError(f"There is no outcome to compare on. {' '.join(coverage.findings)}")
    if plan.incumbent:
        values = np.concatenate([_values(rows, -1) for rows in batches])
        rule = Incumbent(plan.incumbent, policy, kind == AUDITED).champion(values, batches)
        if fold(rule.name) in plan.features:
            warning = (
                f"The model has {rule.name!r} as a feature, so it builds on the incumbent and "
                f"cannot replace it. To leave it out, fit with --incumbent {rule.name}."
            )
            rule = replace(rule, warnings=[*rule.warnings, warning])
        champions = {"incumbent": rule, **champions}
    if coverage and coverage.unseen:
        warning = "The comparison is only on the rows that have an outcome, so it settles nothing."
        return {
            role: replace(x, warnings=[warning], is_partial=True, is_one_sided=True)
            for role, x in champions.items()
        }
    return champions


def _calendar(policy: Policy, batches: Iterable[LabelledRows], dated: bool) -> Calendar | None:
    times = [x.local for x in batches if x.local is not None and np.isfinite(x.local).any()]
    if not times:
        return None
    span = TimeSpan.of(np.concatenate(times))
    return Calendar.of(span, dated or policy.has_periods, limited_period(policy))
