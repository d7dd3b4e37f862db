"""A result as one HTML page that needs no other file and no network."""

import base64
import hashlib
import re
from dataclasses import dataclass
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
from steelyard.auto.evaluation import Evaluation
from steelyard.comparison.standings import Comparison
from steelyard.decisions.limits import Limits
from steelyard.evaluation.scenarios import FACTORS, Scenario, WhatIf
from steelyard.report import champions, info, plots, tables, wording
from steelyard.report.figures import amount, count, limit, share, short
from steelyard.report.summary import Result, Summary, summarise
from steelyard.report.svg import as_svg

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
    summary = summarise(result)
    found = summary.result
    script = (files(__package__) / "templates" / "scenarios.js").read_text(encoding="utf-8")
    if isinstance(found, Comparison):
        height = 0.9 + 0.21 * len(found.methods)
        chart = as_svg(plots.plot_comparison, found, height=height, width=5.6)
        name, details = "comparison.html", {"chart": chart, "money": ""}
    else:
        name, details = "outcome.html", _for_a_manager(found) | _from_the_sample(found)
        details |= _for_a_validator(found)
    page = _templates().get_template(name)
    return page.render(
        summary=summary,
        tiles=wording.tiles(summary.assessment, summary.expected),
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
    total, days = first.saving_per_row * first.rows, len(evaluation.findings.workload)
    if evaluation.policy.pricing.balanced or not evaluation.is_measured or total <= 0:
        return ""
    if days > 1:
        return f"{amount(total)} over {count(days)} days, or {amount(total / days)} a day"
    return f"{amount(total)} in all, or {amount(1000 * first.saving_per_row)} per 1,000 rows"


def _for_a_reader_without_a_terminal(warnings: list[str]) -> list[str]:
    """Without the sentences that say which option to give. The page's end has them whole."""
    kept = []
    for warning in warnings:
        sentences = re.split(r"(?<=[.;]) ", warning)
        kept.append(" ".join(x for x in sentences if not _AN_OPTION.search(x)).rstrip(".;"))
    return [f"{text}." if text else "See the warnings at the end of this page." for text in kept]


def _cost_bars(summary: Summary) -> list[dict[str, Any]]:
    """Bars from 0 to each total cost, as percentages of one shared scale."""
    own, compared = summary.assessment, (x for x in summary.champions if x.cost_per_row is not None)
    own_interval = own.cost_interval if summary.is_measured else None
    bars: list[tuple[str, str, Any, tuple[float, float] | None]] = [
        ("Without a model", "muted", own.baseline_cost_per_row, None),
        *(("T" + x.name[1:], "champion", x.cost_per_row, None) for x in compared),
        ("With the model", "model", own.cost_per_row, own_interval),
    ]
    if then := summary.estimate:
        bars.append(("Estimated at fitting", "estimated", then.cost_per_row, then.cost_interval))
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


def _from_the_sample(evaluation: Evaluation) -> dict[str, Any]:
    """The what-ifs and the figures of the score, which need the rows themselves."""
    if evaluation.sample is None or evaluation.discrimination is None:
        return {"scenarios": None}
    what_if, stated = WhatIf(evaluation.sample, evaluation.policy, evaluation), FACTORS.index(1)
    limits, own_limit = what_if.capacities()
    cases = {x: what_if.scenarios(product(FACTORS, FACTORS), x) for x in limits}
    table = [
        [[_worded(cases[x][miss, alarm], miss, alarm, x) for x in limits] for alarm in FACTORS]
        for miss in FACTORS
    ]
    return {
        "measures": tables.measure_tiles(evaluation.discrimination),
        "bands": tables.band_table(evaluation.discrimination),
        "precision_chart": as_svg(plots.plot_precision_recall, evaluation),
        "calibration_chart": as_svg(plots.plot_calibration, evaluation),
        "cost_chart": as_svg(plots.plot_cost_curve, evaluation),
        "what_if_chart": as_svg(plots.plot_what_if, evaluation),
        "scenarios": table,
        "stated": table[stated][stated][own_limit],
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
        charts["periods"] = as_svg(plots.draw_periods, list(findings.periods), lines)
    days = findings.workload.index
    if len(days) > 1:
        charts["workload"] = as_svg(plots.draw_workload, tables.daily_loads(evaluation))
    return {
        "money": _money(evaluation),
        "span": " to ".join(dict.fromkeys([*days[:1], *days[-1:]])),
        "rows": f"{count(evaluation.rows)} {'rows' if evaluation.realised else 'held-out rows'}",
        "totals": champions.totals(evaluation),
        "timelines": charts,
        "workload": tables.workload_in_words(evaluation),
        "periods": tables.period_section(evaluation),
        "matrices": len(evaluation.labels) <= _MOST_CLASSES_IN_A_MATRIX
        and [tables.confusion_cells(evaluation, in_cost) for in_cost in (False, True)],
    }


def _for_a_validator(evaluation: Evaluation) -> dict[str, Any]:
    model, labels = evaluation.model, evaluation.labels
    levels = {column.name: column.levels for column in model.schema_.columns}
    changes = np.concatenate([[-0.75, 0.75], *(x.changes for x in model.effects_.values())])
    span = 1.1 * changes.min(), 1.1 * changes.max()

    def positives(negative: int) -> str:
        if len(labels) == 2:
            return repr(short(labels[1 - negative]))
        return f"any class but {short(labels[negative])!r}"

    return {
        "positives": positives(evaluation.usual),
        "odds_of": positives(model.policy_.negative),
        "levels": tables.level_sections(evaluation),
        "importances": tables.leading_columns(model),
        "members": tables.leading_members(model),
        "stability": evaluation.stability and tables.stability_table(evaluation.stability),
        "effects": {
            name: as_svg(plots.draw_effect, x, levels.get(name, ()), span, width=3.3, height=2.2)
            for name, x in model.effects_.items()
        },
        "provenance": info.provenance(model),
    }
