"""A result as one HTML page that needs no other file and no network."""

import base64
import hashlib
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from itertools import product
from os import PathLike
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from steelyard._support.atomic import atomic_path
from steelyard._support.version import __version__
from steelyard.comparison.standings import Comparison
from steelyard.decisions.limits import Limits
from steelyard.evaluation.discrimination import class_curves
from steelyard.evaluation.scenarios import FACTORS, Scenario, WhatIf
from steelyard.jobs.evaluate import Evaluation
from steelyard.report import champions, drawing, info, tables, wording
from steelyard.report.drawing import as_svg
from steelyard.report.figures import Tile, amount, count, limit, share, short
from steelyard.report.summary import (
    Result,
    Summary,
    leading_columns,
    leading_members,
    resolved,
    summarise,
)

_MOST_CLASSES_IN_A_MATRIX = 30
_AN_OPTION = re.compile(r"(?<![\w-])--[a-z]|\b[a-z_]+=|in Python")


@dataclass(frozen=True, repr=False)
class NotebookReport:
    """A page that a notebook shows in a frame, so that neither restyles the other."""

    html: str
    height: int

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="Report" sandbox="allow-scripts" srcdoc="{escape(self.html)}" '
            f'style="width: 100%; height: {self.height:d}px; border: 0"></iframe>'
        )

    def __repr__(self) -> str:
        return "<Steelyard report: a notebook shows it, and write_report saves it>"


def write_report(result: Result, path: str | PathLike[str]) -> None:
    """Write the report as one HTML file that opens offline.

    Parameters
    ----------
    result : a fitted `AutoCostClassifier`, or what `evaluate` or `compare` returns.
    path : str or path

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> write_report(model, "report.html")
    """
    page = as_html(result)
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def show_report(result: Result, height: int = 820) -> NotebookReport:
    """The report for a notebook: make the call a cell's last line, or pass it to `display`.

    Parameters
    ----------
    result : a fitted `AutoCostClassifier`, or what `evaluate` or `compare` returns.
    height : int, default=820
        In pixels.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> page = show_report(model)
    """
    return NotebookReport(as_html(result), height)


def as_html(result: Result) -> str:
    found = resolved(result)
    summary = summarise(found)
    script = (files(__package__) / "templates" / "scenarios.js").read_text(encoding="utf-8")
    if isinstance(found, Comparison):
        methods = found.methods
        chart = as_svg(drawing.comparison, methods, height=0.9 + 0.21 * len(methods), width=5.6)
        name, details = "comparison.html", {"chart": chart}
    else:
        name, details = "outcome.html", _for_a_manager(found) | _what_if(found)
        details |= _for_a_validator(found)
    page = _templates().get_template(name)
    return page.render(
        summary=summary,
        tiles=_tiles(summary),
        money=_money(found) if isinstance(found, Evaluation) else "",
        cautions=_for_a_reader_without_a_terminal(summary.cautions),
        cost_bars=_cost_bars(summary),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        **details,
    )


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("steelyard.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"share": share, "short": short, "count": count}
    return templates


def _money(evaluation: Evaluation) -> str:
    """The headline's saving as an amount. Balanced costs are no money."""
    first = next(iter(evaluation.findings.rivals.values()), evaluation)
    total, workload = first.saving_per_row * first.rows, evaluation.findings.workload
    if evaluation.policy.pricing.balanced or not evaluation.is_measured or total <= 0:
        return ""
    if workload and len(workload.days) > 1:
        days = len(workload.days)
        return f"{amount(total)} over {count(days)} days, or {amount(total / days)} a day"
    return f"{amount(total)} in all, or {amount(1000 * first.saving_per_row)} per 1,000 rows"


def _for_a_reader_without_a_terminal(warnings: list[str]) -> list[str]:
    """Without the sentences that say which option to give. The page's end has them whole."""
    kept = []
    for warning in warnings:
        sentences = re.split(r"(?<=[.;]) ", warning)
        kept.append(" ".join(x for x in sentences if not _AN_OPTION.search(x)).rstrip(".;"))
    return [f"{text}." if text else "See the warnings at the end of this page." for text in kept]


def _tiles(summary: Summary) -> list[Tile]:
    flagged, caught, missed, alarms = wording.tiles(summary.assessment)
    if summary.expected:
        caught = replace(caught, detail=f"the model expects that to be {caught.detail}")
    needs = (caught, "flagged"), (missed, "passed"), (alarms, "flagged")
    marked = (
        replace(x, name=f"{x.name}, expected") if y in summary.expected else x for x, y in needs
    )
    return [flagged, *marked]


def _cost_bars(summary: Summary) -> list[dict[str, Any]]:
    """Bars from 0 to each total cost, as percentages of one shared scale."""
    own, compared = summary.assessment, (x for x in summary.contests if x.cost_per_row is not None)
    own_interval = own.cost_interval if summary.is_measured else None
    bars: list[tuple[str, str, Any, tuple[float, float] | None]] = [
        ("Without a model", "muted", own.baseline_cost_per_row, None),
        *(("T" + x.name[1:], "champion", x.cost_per_row, None) for x in compared),
        ("With the model", "model", own.cost_per_row, own_interval),
    ]
    if estimate := summary.estimate:
        bars.append(
            ("Estimated at fitting", "estimated", estimate.cost_per_row, estimate.cost_interval)
        )
    ends = [0.0, *(end for _, _, cost, interval in bars for end in (cost, *(interval or ())))]
    low, scale = min(ends), 100 / (np.ptp(ends) or 1)

    def span(kind: str, *ends: float) -> tuple[str, float, float]:
        return kind, round((min(ends) - low) * scale, 2), round(np.ptp(ends) * scale, 2)

    return [
        {
            "name": name,
            "figure": amount(cost * own.rows, max(map(abs, ends)) * own.rows),
            "spans": [span(kind, 0, cost), *([span("range", *interval)] if interval else [])],
        }
        for name, kind, cost, interval in bars
    ]


def _what_if(evaluation: Evaluation) -> dict[str, Any]:
    if evaluation.sample is None:
        return {"scenarios": None}
    what_if = WhatIf(evaluation.sample, evaluation.policy, evaluation)
    limits, own_limit = what_if.capacities()
    cases = what_if.scenarios(product(FACTORS, FACTORS), limits)
    worded = [
        _worded(case, *pair, limits[at]) for pair in cases for at, case in enumerate(cases[pair])
    ]
    table, stated = np.reshape(np.array(worded), (len(FACTORS), len(FACTORS), -1)), FACTORS.index(1)
    by_miss_cost = {miss: cases[miss, 1][own_limit] for miss in FACTORS}
    return {
        "cost_chart": as_svg(drawing.cost_curve, *what_if.cost_by_share(), evaluation),
        "what_if_chart": as_svg(drawing.what_if, by_miss_cost),
        "scenarios": table.tolist(),
        "stated": table[stated, stated, own_limit],
        "controls": [
            ("miss", "A miss costs", len(FACTORS), stated),
            ("alarm", "A false alarm costs", len(FACTORS), stated),
            ("capacity", "Capacity:", len(limits), own_limit),
        ],
    }


def _worded(case: Scenario, miss: float, alarm: float, limits: Limits) -> dict[str, str]:
    assessment = case.assessment
    remark = f"The best with no model is {assessment.baseline}."
    if (miss, alarm) != (1, 1):
        remark += f" Deciding by the stated costs would cost {amount(case.unchanged_cost)} per row."
    return {
        "miss": "as stated" if miss == 1 else f"{miss:g}× as much",
        "alarm": "as stated" if alarm == 1 else f"{alarm:g}× as much",
        "capacity": limit(limits),
        "savings": share(assessment.savings),
        "cost": amount(assessment.cost_per_row),
        "baseline": amount(assessment.baseline_cost_per_row),
        "flagged": share(assessment.flagged_share),
        "caught": share(assessment.recall),
        "remark": remark,
    }


def _for_a_manager(evaluation: Evaluation) -> dict[str, Any]:
    findings, charts = evaluation.findings, {}
    if len(periods := findings.periods.values()) > 1:
        lines = {"Without a model": [x.baseline_cost * x.rows for x in periods]}
        for role in evaluation.champions_on_all_rows:
            lines[champions.SHORT_NAMES[role]] = [x.champion_costs[role] * x.rows for x in periods]
        lines["This model"] = [x.cost.value * x.rows for x in periods]
        charts["periods"] = as_svg(drawing.by_period, list(findings.periods), lines)
    days = findings.workload.days if findings.workload else np.empty(0)
    if len(days) > 1:
        charts["workload"] = as_svg(drawing.workload, days, tables.daily_loads(evaluation))
    return {
        "span": " to ".join(map(str, np.unique([*days[:1], *days[-1:]]))),
        "rows": f"{count(evaluation.rows)} {'rows' if evaluation.realised else 'held-out rows'}",
        "totals": champions.totals(evaluation),
        "timelines": charts,
        "workload": tables.workload_in_words(evaluation),
        "periods": tables.period_section(evaluation),
        "matrices": len(evaluation.labels) <= _MOST_CLASSES_IN_A_MATRIX
        and [drawing.confusion_cells(evaluation, in_cost) for in_cost in (False, True)],
    }


def _for_a_validator(evaluation: Evaluation) -> dict[str, Any]:
    model, own, scores = evaluation.model, evaluation, evaluation.discrimination
    curves = class_curves(own.sample, own) if own.sample else []
    levels = {column.name: column.levels for column in model.schema_.columns}
    changes = np.concatenate([[-0.75, 0.75], *(x.changes for x in model.effects_.values())])
    span = 1.1 * changes.min(), 1.1 * changes.max()

    def positives(negative: int) -> str:
        if len(own.labels) == 2:
            return repr(short(own.labels[1 - negative]))
        return f"any class but {short(own.labels[negative])!r}"

    return {
        "positives": positives(own.usual),
        "odds_of": positives(model.policy_.negative),
        "measures": scores and tables.measure_tiles(scores),
        "bands": scores and tables.band_table(scores),
        "precision_chart": scores and as_svg(drawing.precision_recall, curves, own),
        "calibration_chart": scores and as_svg(drawing.calibration, curves),
        "levels": tables.level_sections(evaluation),
        "importances": leading_columns(model),
        "members": leading_members(model),
        "stability": tables.stability_table(evaluation),
        "effects": {
            name: as_svg(drawing.effect, effect, levels.get(name, ()), span, width=3.3, height=2.2)
            for name, effect in model.effects_.items()
        },
        "provenance": info.provenance(model),
    }
