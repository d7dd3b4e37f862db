"""Figures by level and by period, and the daily workload, in words and as data."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from steelyard.evaluation.breakdowns import FEWEST_TO_BE_FAVOURED, Breakdown, Slice
from steelyard.jobs.evaluate import Evaluation
from steelyard.report.figures import (
    Grid,
    amount,
    count,
    estimate_as_data,
    share,
    short,
    with_interval,
)

_FOUR_FIFTHS = 0.8
_RIVAL_COSTS = {"incumbent": "Incumbent's", "against": "Old model's", "never_refitted": "No refits"}
_MOST_ACTIONS = 6


@dataclass(frozen=True)
class Section:
    title: str
    notes: list[str]
    tables: list[Grid]


def level_sections(evaluation: Evaluation) -> list[Section]:
    return [_by_level(evaluation, *pair) for pair in evaluation.findings.by.items()]


def _by_level(evaluation: Evaluation, name: str, breakdown: Breakdown) -> Section:
    levels, pricing = breakdown.levels, evaluation.policy.pricing
    benign = str(pricing.costs.decisions[pricing.default])
    notes = [
        f"{name!r} is a feature of the model."
        if breakdown.is_feature
        else f"{name!r} is no feature of the model, though others may stand in for it.",
        f"Any decision but {benign!r} is adverse. The ratios are to {breakdown.reference!r}"
        + ("." if breakdown.reference == breakdown.chosen_reference else ", which gets fewest."),
    ]
    ratios = {level: breakdown.impact_ratio(level) for level in levels}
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
    head = [name, "Predicted", "Observed", "Adverse", "Relative rate", "Adverse impact ratio"]
    return Section(f"By {name}", notes, [_costs(evaluation, name, levels), Grid(head, fairness)])


def period_section(evaluation: Evaluation) -> Section | None:
    periods, unit = evaluation.findings.periods, evaluation.findings.period or "period"
    if len(periods) < 2:
        return None
    costs = _costs(evaluation, "Week from" if unit == "week" else unit.title(), periods)
    rows = [[*row, *_calibration(x)] for row, x in zip(costs.rows, periods.values(), strict=True)]
    return Section(f"By {unit}", [], [Grid([*costs.head, "Predicted", "Observed"], rows)])


def _costs(evaluation: Evaluation, name: str, slices: dict[str, Slice]) -> Grid:
    money, rivals = partial(amount, like=evaluation.cost_per_row), evaluation.champions_on_all_rows
    rows = [
        [
            level,
            count(x.rows),
            with_interval(x.cost, money),
            *(money(x.champion_costs[role]) for role in rivals),
            *(with_interval(rate, share) for rate in (x.flagged, x.recall, x.false_positive_rate)),
        ]
        for level, x in slices.items()
    ]
    theirs = (_RIVAL_COSTS[role] for role in rivals)
    rates = "Flagged", "Recall", "FPR"
    return Grid([name, "Rows", "Cost per row", *theirs, *rates], rows)


def _calibration(part: Slice) -> list[str]:
    return [share(part.predicted), with_interval(part.observed, share)]


def daily_loads(evaluation: Evaluation) -> dict[str, np.ndarray]:
    """Each day's rows for each decision but the default; with many decisions, all as one."""
    if (workload := evaluation.findings.workload) is None:
        return {}
    own = evaluation.assessment
    loads = {str(x): n for x, n in zip(own.decisions, workload.decided.T, strict=True)}
    del loads[str(own.decisions[own.default])]
    return (
        loads
        if 1 < len(loads) <= _MOST_ACTIONS
        else {"flagged": sum(loads.values(), 0 * workload.decided[:, 0])}
    )


def workload_in_words(evaluation: Evaluation) -> str:
    if (workload := evaluation.findings.workload) is None or len(workload.days) < 2:
        return ""
    parts = [
        f"{name} {rows.mean():,.{int(rows.mean() < 100)}f} a day, at most {count(rows.max())}"
        for name, rows in daily_loads(evaluation).items()
    ]
    return f"{'; '.join(parts)}, over {count(len(workload.days))} days"


def breakdowns_as_data(evaluation: Evaluation) -> dict[str, Any]:
    findings, names = evaluation.findings, evaluation.decisions
    found: dict[str, Any] = {}
    if findings.by:
        found["by"] = {
            name: {
                level: _as_data(x, names)
                | estimate_as_data("adverse_ratio", by.adverse_ratio(level))
                | estimate_as_data("favourable_ratio", by.impact_ratio(level))
                for level, x in by.levels.items()
            }
            for name, by in findings.by.items()
        }
        found["by_reference"] = {name: by.reference for name, by in findings.by.items()}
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
    positives = part.observed.value * part.rows
    caught = part.recall.value * positives if part.recall else 0.0
    return {
        "rows": round(part.rows),
        "cost_per_row": part.cost.value,
        "cost_interval": part.cost[1:],
        "baseline_cost_per_row": part.baseline_cost,
        "saving_per_row": part.baseline_cost - part.cost.value,
        **estimate_as_data("savings", part.savings),
        **{f"{role}_cost_per_row": cost for role, cost in part.champion_costs.items()},
        "flagged": round(part.flagged.value * part.rows),
        "caught": round(caught),
        "missed": round(positives - caught),
        "decided": dict(zip(decisions, map(round, part.decided), strict=True)),
        **estimate_as_data("flagged_share", part.flagged),
        **estimate_as_data("catch_rate", part.recall),
        **estimate_as_data("false_alarm_rate", part.false_positive_rate),
        "predicted_rate": part.predicted,
        **estimate_as_data("observed_rate", part.observed),
        **estimate_as_data("adverse_rate", part.adverse),
    }
