"""What the page shows to each of its two readers: a manager, and a validator."""

from typing import Any

import numpy as np

from steelyard.jobs.outcome import Outcome
from steelyard.report import breakdowns, drawing, rivals, validation
from steelyard.report.figures import count, short
from steelyard.report.svg import as_svg


def for_a_manager(outcome: Outcome) -> dict[str, Any]:
    findings, charts = outcome.findings, {}
    if len(periods := findings.periods.values()) > 1:
        lines = {"Without a model": [x.baseline_cost * x.rows for x in periods]}
        for role in findings.rivals:
            name = "The incumbent" if role == "incumbent" else "The old model"
            lines[name] = [x.rival_costs[role] * x.rows for x in periods]
        lines["This model"] = [x.cost.value * x.rows for x in periods]
        charts["periods"] = as_svg(drawing.by_period, list(findings.periods), lines)
    days = findings.workload.days if findings.workload else np.empty(0)
    if len(days) > 1:
        charts["workload"] = as_svg(drawing.workload, days, breakdowns.daily_loads(outcome))
    return {
        "span": f", {days[0]}{f' to {days[-1]}' * (len(days) > 1)}" if len(days) else "",
        "rows": f"{count(outcome.assessment.rows)} {'held-out ' * (not outcome.realised)}rows",
        "totals": rivals.totals(outcome),
        "timelines": charts,
    }


def for_a_validator(outcome: Outcome) -> dict[str, Any]:
    model, own, scores = outcome.model, outcome.assessment, validation.scores_of(outcome)
    levels = {column.name: column.levels for column in model._blend_schema.columns}
    changes = np.concatenate([[-0.75, 0.75], *(x.changes for x in model.effects_.values())])
    span = 1.1 * changes.min(), 1.1 * changes.max()

    def sought(usual: int) -> str:
        if len(own.labels) == 2:
            return repr(short(own.labels[1 - usual]))
        return f"any class but {short(own.labels[usual])!r}"

    return {
        "sought": sought(own.usual),
        "odds_of": sought(model.policy_.usual),
        "measures": scores and validation.measure_tiles(scores),
        "bands": scores and validation.band_table(scores),
        "stability": validation.stability_table(outcome),
        "effects": {
            name: as_svg(drawing.effect, effect, levels[name], span, width=3.3, height=2.2)
            for name, effect in model.effects_.items()
        },
        "provenance": validation.provenance(model),
    }
