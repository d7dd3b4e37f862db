"""The detailed figures: by class, method, level, period, score band, day and column."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from steelyard.auto import AutoCostClassifier
from steelyard.auto.evaluation import Evaluation
from steelyard.comparison.standings import Comparison
from steelyard.decisions.assessment import Assessment
from steelyard.evaluation.bootstrap import Estimate
from steelyard.evaluation.breakdowns import FEWEST_TO_COMPARE, Breakdown, Slice
from steelyard.evaluation.discrimination import Discrimination
from steelyard.features.drift import Shift, Stability
from steelyard.report.champions import SHORT_NAMES
from steelyard.report.figures import Grid, Tile, amount, count, share, short, some

_FOUR_FIFTHS = 0.8
_MEASURES = {"auc": "AUC", "gini": "Gini", "ks": "KS", "average_precision": "Avg. precision"}
_SCORES = {
    "Recall": "recall",
    "Precision": "precision",
    "G-mean": "g_mean",
    "Avg. precision": "average_precision",
    "Calibration error": "calibration_error",
}
_MOST_COLUMNS = 12
_MOST_SHIFTS = 30
_MOST_ACTIONS = 6


@dataclass(frozen=True)
class Section:
    title: str
    notes: list[str]
    tables: list[Grid]


def confusion_cells(assessment: Assessment, in_cost: bool) -> tuple[list[list[str]], np.ndarray]:
    """Each cell's figure, and its shade: its part in the cost, or in its actual class's rows."""
    if in_cost:
        largest = np.abs(assessment.costs).max() or 1
        like = max(largest, 1000) if np.allclose(assessment.costs % 1, 0) else largest
        figures = [[amount(x, like) if x else "0" for x in row] for row in assessment.costs]
        return figures, np.abs(assessment.costs) / largest
    totals = np.maximum(assessment.counts.sum(axis=1, keepdims=True), 1e-12)
    return [[count(x) for x in row] for row in assessment.counts], assessment.counts / totals


def class_table(evaluation: Evaluation, estimate: Assessment | None) -> Grid:
    def figures(of: Assessment) -> list[list[str]]:
        rows = np.r_[of.counts.sum(axis=1), of.rows]
        right = np.r_[of.right, of.right.sum()]
        costs = np.r_[of.costs.sum(axis=1), of.costs.sum()]
        return [
            [count(n), share(hits, n), amount(cost / n) if n else "n/a"]
            for n, hits, cost in zip(rows, right, costs, strict=True)
        ]

    names = [*map(str, evaluation.labels), "All rows"]
    head = ["Expected class" if evaluation.expected else "Actual class", "Rows", "Decided right"]
    rows = [[name, *own] for name, own in zip(names, figures(evaluation), strict=True)]
    if estimate is None:
        return Grid([*head, "Cost per row"], rows)
    both = zip(rows, figures(estimate), strict=True)
    rows = [
        [*own, right_then, cost, cost_then] for (*own, cost), (_, right_then, cost_then) in both
    ]
    return Grid([*head, "Estimated", "Cost per row", "Estimated"], rows)


def method_tables(comparison: Comparison) -> list[Grid]:
    like = comparison.best.cost_per_row or comparison.best.baseline_cost_per_row
    costs, scores = [], []
    for method in comparison.methods:
        if method.cost_per_row is None or method.difference_interval is None:
            costs.append([method.name, method.status])
            continue
        ends = " to ".join(amount(end, like) for end in method.difference_interval)
        amounts = amount(method.cost_per_row, like), amount(method.difference or 0.0, like)
        costs.append(
            [method.name, *amounts, ends, "yes" if method.tied else "", f"{method.seconds:.1f}"]
        )
        figures = (getattr(method, name) for name in _SCORES.values())
        scores.append([method.name, *("n/a" if x is None else f"{x:.3f}" for x in figures)])
    tied = tuple(at for at, method in enumerate(comparison.methods) if method.tied)
    head = ["Method", "Cost per row", "Above best", "95% interval", "Tied", "Seconds"]
    return [Grid(head, costs, tied), Grid(["Method", *_SCORES], scores, tied)]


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
    low = (level for level, x in ratios.items() if x and x.value < _FOUR_FIFTHS)
    if below := [level for level in low if levels[level].rows >= FEWEST_TO_COMPARE]:
        names = ", ".join(repr(short(level)) for level in below)
        notes.append(f"Under four fifths of its rate of {benign!r}: {names}.")
    ratio = "{:,.2f}".format
    fairness = {
        level: _calibration(x)
        | {
            "Adverse": _with_interval(x.adverse, share),
            "Relative rate": _with_interval(breakdown.adverse_ratio(level), ratio),
            "Adverse impact ratio": _with_interval(ratios[level], ratio),
        }
        for level, x in levels.items()
    }
    costs = {level: _costs(evaluation, x) for level, x in levels.items()}
    return Section(f"By {name}", notes, [Grid.of(name, costs), Grid.of(name, fairness)])


def period_section(evaluation: Evaluation) -> Section | None:
    periods, unit = evaluation.findings.periods, evaluation.findings.period or "period"
    if len(periods) < 2:
        return None
    rows = {name: _costs(evaluation, x) | _calibration(x) for name, x in periods.items()}
    head = "Week from" if unit == "week" else unit.title()
    return Section(f"By {unit}", [], [Grid.of(head, rows)])


def _costs(evaluation: Evaluation, part: Slice) -> dict[str, str]:
    money, roles = partial(amount, like=evaluation.cost_per_row), evaluation.champions_on_all_rows
    return {
        "Rows": count(part.rows),
        "Cost per row": _with_interval(part.cost, money),
        **{SHORT_NAMES[role]: money(part.champion_costs[role]) for role in roles},
        "Flagged": _with_interval(part.flagged, share),
        "Recall": _with_interval(part.recall, share),
        "FPR": _with_interval(part.false_positive_rate, share),
    }


def _calibration(part: Slice) -> dict[str, str]:
    return {"Predicted": share(part.predicted), "Observed": _with_interval(part.observed, share)}


def _with_interval(estimate: Estimate | None, spell: Callable[[float], str]) -> str:
    if estimate is None:
        return "n/a"
    value, low, high = map(spell, estimate)
    return value if low == high else f"{value}\n{low.removesuffix('%')} to {high}"


def daily_loads(evaluation: Evaluation) -> pd.DataFrame:
    """Each day's rows for each decision but the default; with many decisions, all as one."""
    loads = evaluation.findings.workload.drop(columns=str(evaluation.decisions[evaluation.default]))
    return loads if 1 < loads.shape[1] <= _MOST_ACTIONS else loads.sum(axis=1).to_frame("flagged")


def workload_in_words(evaluation: Evaluation) -> str:
    if (days := len(evaluation.findings.workload)) < 2:
        return ""
    parts = [
        f"{name} {rows.mean():,.{int(rows.mean() < 100)}f} a day, at most {count(rows.max())}"
        for name, rows in daily_loads(evaluation).items()
    ]
    return f"{'; '.join(parts)}, over {count(days)} days"


def leading_columns(model: AutoCostClassifier) -> dict[str, float]:
    used = (pair for pair in model.column_importances_.items() if pair[1] > 0)
    return dict(islice(used, _MOST_COLUMNS))


def leading_members(model: AutoCostClassifier) -> dict[str, float]:
    return dict(sorted(model.member_weights_.items(), key=lambda pair: -pair[1]))


def measure_tiles(scores: Discrimination) -> list[Tile]:
    return [
        Tile(_MEASURES[key], f"{x.value:.3f}", f"95% interval {x.low:.3f} to {x.high:.3f}")
        for key, x in scores.measures().items()
    ]


def band_table(scores: Discrimination) -> Grid:
    bands = scores.bands()
    rows = {
        f"{round(100 * start, 1):g} to {round(100 * x.top, 1):g}%": {
            "Score": f"{share(x.lowest)} to {share(x.highest)}",
            "Rows": count(x.rows),
            "Positive": count(x.positives),
            "Predicted": share(x.predicted),
            "Observed": share(x.observed.value),
            "95% interval": f"{share(x.observed.low)} to {share(x.observed.high)}",
            "Recall so far": share(x.found),
            "Lift": f"{x.lift:,.1f}",
        }
        for start, x in zip([0, *(x.top for x in bands)], bands, strict=False)
    }
    return Grid.of("From the top", rows)


def _shifts(stability: Stability) -> list[tuple[str, Shift]]:
    return sorted(stability.columns.items(), key=lambda pair: -pair[1].index)


def stability_table(stability: Stability) -> Grid | None:
    of_score = [("The score", stability.score)] if stability.score else []
    shifts = of_score + _shifts(stability)[:_MOST_SHIFTS]
    rows = [[short(name, 60), f"{x.index:.3f}", f"{x.by_chance:.3f}", x.word] for name, x in shifts]
    return Grid(["Column", "PSI", "By chance", "Shift"], rows) if rows else None


def stability_in_words(stability: Stability) -> str:
    score, shifts = stability.score, _shifts(stability)
    parts = [f"PSI of the score {score.index:.3f} (shift: {score.word})"] if score else []
    if moved := [f"{short(name)} {x.index:.3f}" for name, x in shifts if x.word != "none"]:
        parts.append(f"columns that shifted: {some(moved, 5)}")
    elif shifts:
        parts.append(f"no column shifted (highest: {short(shifts[0][0])} {shifts[0][1].index:.3f})")
    return "; ".join(parts)
