"""Figures by level and by period, and the daily workload, in words and as data."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from steelyard.decisions.slices import FEWEST_TO_BE_FAVOURED, Breakdown, Slice
from steelyard.jobs.outcome import Outcome
from steelyard.report.figures import amount, count, share, short
from steelyard.report.grid import Grid, estimate_as_data, with_interval

_FOUR_FIFTHS = 0.8
_RIVAL_COSTS = {"incumbent": "Incumbent's", "against": "Old model's"}
_MOST_ACTIONS = 6


@dataclass(frozen=True)
class Section:
    title: str
    notes: list[str]
    tables: list[Grid]


def level_sections(outcome: Outcome) -> list[Section]:
    return [_by_level(outcome, *pair) for pair in outcome.findings.by.items()]


def _by_level(outcome: Outcome, name: str, breakdown: Breakdown) -> Section:
    levels, pricing = breakdown.levels, outcome.policy.pricing
    benign = str(pricing.costs.decisions[pricing.default])
    notes = [
        f"{name!r} is a feature of the model."
        if breakdown.is_feature
        else f"{name!r} is no feature of the model, though others may stand in for it.",
        f"Any decision but {benign!r} is adverse; {breakdown.favoured!r} gets fewest.",
    ]
    ratios = {level: breakdown.favourable_ratio(level) for level in levels}
    if below := [
        level
        for level, x in ratios.items()
        if x and x.value < _FOUR_FIFTHS and levels[level].rows >= FEWEST_TO_BE_FAVOURED
    ]:
        names = ", ".join(repr(short(level)) for level in below)
        notes.append(f"Under four fifths of its rate of {benign!r}: {names}.")
    ratio = "{:,.2f}".format
    fairness = [
        [
            level,
            *_calibration(x),
            with_interval(x.adverse, share),
            with_interval(breakdown.adverse_ratio(level), ratio),
            with_interval(ratios[level], ratio),
        ]
        for level, x in levels.items()
    ]
    head = [name, "Predicted", "Observed", "Adverse", "Adverse ratio", "Favourable ratio"]
    return Section(f"By {name}", notes, [_costs(outcome, name, levels), Grid(head, fairness)])


def period_section(outcome: Outcome) -> Section | None:
    periods, unit = outcome.findings.periods, outcome.findings.period or "period"
    if len(periods) < 2:
        return None
    costs = _costs(outcome, "Week from" if unit == "week" else unit.title(), periods)
    rows = [[*row, *_calibration(x)] for row, x in zip(costs.rows, periods.values(), strict=True)]
    return Section(f"By {unit}", [], [Grid([*costs.head, "Predicted", "Observed"], rows)])


def _costs(outcome: Outcome, name: str, slices: dict[str, Slice]) -> Grid:
    money, rivals = partial(amount, like=outcome.assessment.cost_per_row), outcome.findings.rivals
    rows = [
        [
            level,
            count(x.rows),
            with_interval(x.cost, money),
            *(money(x.rival_costs[role]) for role in rivals),
            *(with_interval(rate, share) for rate in (x.flagged, x.caught, x.false_alarms)),
        ]
        for level, x in slices.items()
    ]
    theirs = (_RIVAL_COSTS[role] for role in rivals)
    return Grid([name, "Rows", "Cost per row", *theirs, "Flagged", "Caught", "False alarms"], rows)


def _calibration(part: Slice) -> list[str]:
    return [share(part.predicted), with_interval(part.observed, share)]


def daily_loads(outcome: Outcome) -> dict[str, np.ndarray]:
    """Each day's rows for each decision but the default; with many decisions, all as one."""
    if (workload := outcome.findings.workload) is None:
        return {}
    own = outcome.assessment
    loads = {str(x): n for x, n in zip(own.decisions, workload.decided.T, strict=True)}
    del loads[str(own.decisions[own.default])]
    return (
        loads
        if 1 < len(loads) <= _MOST_ACTIONS
        else {"flagged": sum(loads.values(), 0 * workload.decided[:, 0])}
    )


def workload_in_words(outcome: Outcome) -> str:
    if (workload := outcome.findings.workload) is None or len(workload.days) < 2:
        return ""
    parts = [
        f"{name} {rows.mean():,.{int(rows.mean() < 100)}f} a day, at most {count(rows.max())}"
        for name, rows in daily_loads(outcome).items()
    ]
    return f"{'; '.join(parts)}, over {count(len(workload.days))} days"


def breakdowns_as_data(outcome: Outcome) -> dict[str, Any]:
    findings, names = outcome.findings, outcome.assessment.decisions
    found: dict[str, Any] = {}
    if findings.by:
        found["by"] = {
            name: {
                level: _as_data(x, names)
                | estimate_as_data("adverse_ratio", by.adverse_ratio(level))
                | estimate_as_data("favourable_ratio", by.favourable_ratio(level))
                for level, x in by.levels.items()
            }
            for name, by in findings.by.items()
        }
        found["by_features"] = [name for name, by in findings.by.items() if by.is_feature]
    if findings.periods:
        found["period"] = findings.period
        found["periods"] = {name: _as_data(x, names) for name, x in findings.periods.items()}
    if workload := findings.workload:
        found["workload"] = {
            str(day): dict(zip(names, map(round, rows), strict=True))
            for day, rows in zip(workload.days, workload.decided, strict=True)
        }
    return found


def _as_data(part: Slice, decisions: tuple[Any, ...]) -> dict[str, Any]:
    sought = part.observed.value * part.rows
    caught = part.caught.value * sought if part.caught else 0.0
    return {
        "rows": round(part.rows),
        "cost_per_row": part.cost.value,
        "cost_interval": part.cost[1:],
        "baseline_cost_per_row": part.baseline_cost,
        "saving_per_row": part.baseline_cost - part.cost.value,
        **estimate_as_data("savings", part.savings),
        **{f"{role}_cost_per_row": cost for role, cost in part.rival_costs.items()},
        "flagged": round(part.flagged.value * part.rows),
        "caught": round(caught),
        "missed": round(sought - caught),
        "decided": dict(zip(decisions, map(round, part.decided), strict=True)),
        **estimate_as_data("flagged_share", part.flagged),
        **estimate_as_data("catch_rate", part.caught),
        **estimate_as_data("false_alarm_rate", part.false_alarms),
        "predicted_rate": part.predicted,
        **estimate_as_data("observed_rate", part.observed),
        **estimate_as_data("adverse_rate", part.adverse),
    }
