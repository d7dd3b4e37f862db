"""The detailed figures: by level, period and score band, the daily workload, and stability."""

from functools import partial

import numpy as np

from steelyard.evaluation.breakdowns import FEWEST_TO_BE_FAVOURED, Breakdown, Slice
from steelyard.evaluation.discrimination import Discrimination
from steelyard.features.drift import Shift
from steelyard.jobs.evaluate import Evaluation
from steelyard.report.champions import SHORT_NAMES
from steelyard.report.figures import (
    Grid,
    Section,
    Tile,
    amount,
    count,
    share,
    short,
    some,
    with_interval,
)

_FOUR_FIFTHS = 0.8
_MEASURES = {"auc": "AUC", "gini": "Gini", "ks": "KS", "average_precision": "Avg. precision"}
_MOST_SHIFTS = 30
_MOST_ACTIONS = 6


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
    large = (level for level, x in levels.items() if x.rows >= FEWEST_TO_BE_FAVOURED)
    if below := [level for level in large if (x := ratios[level]) and x.value < _FOUR_FIFTHS]:
        names = ", ".join(repr(short(level)) for level in below)
        notes.append(f"Under four fifths of its rate of {benign!r}: {names}.")
    ratio = "{:,.2f}".format
    fairness = {
        level: _calibration(x)
        | {
            "Adverse": with_interval(x.adverse, share),
            "Relative rate": with_interval(breakdown.adverse_ratio(level), ratio),
            "Adverse impact ratio": with_interval(ratios[level], ratio),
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
    return Section(
        f"By {unit}", [], [Grid.of("Week from" if unit == "week" else unit.title(), rows)]
    )


def _costs(evaluation: Evaluation, part: Slice) -> dict[str, str]:
    money, roles = partial(amount, like=evaluation.cost_per_row), evaluation.champions_on_all_rows
    return {
        "Rows": count(part.rows),
        "Cost per row": with_interval(part.cost, money),
        **{SHORT_NAMES[role]: money(part.champion_costs[role]) for role in roles},
        "Flagged": with_interval(part.flagged, share),
        "Recall": with_interval(part.recall, share),
        "FPR": with_interval(part.false_positive_rate, share),
    }


def _calibration(part: Slice) -> dict[str, str]:
    return {"Predicted": share(part.predicted), "Observed": with_interval(part.observed, share)}


def daily_loads(evaluation: Evaluation) -> dict[str, np.ndarray]:
    """Each day's rows for each decision but the default; with many decisions, all as one."""
    if (workload := evaluation.findings.workload) is None:
        return {}
    loads = dict(zip(map(str, evaluation.decisions), workload.decided.T, strict=True))
    del loads[str(evaluation.decisions[evaluation.default])]
    return loads if 1 < len(loads) <= _MOST_ACTIONS else {"flagged": np.sum([*loads.values()], 0)}


def workload_in_words(evaluation: Evaluation) -> str:
    if (workload := evaluation.findings.workload) is None or len(workload.days) < 2:
        return ""
    parts = [
        f"{name} {rows.mean():,.{int(rows.mean() < 100)}f} a day, at most {count(rows.max())}"
        for name, rows in daily_loads(evaluation).items()
    ]
    return f"{'; '.join(parts)}, over {count(len(workload.days))} days"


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


def _shifts(evaluation: Evaluation) -> list[tuple[str, Shift]]:
    columns = evaluation.stability.columns if evaluation.stability else {}
    return sorted(columns.items(), key=lambda pair: -pair[1].index)


def stability_table(evaluation: Evaluation) -> Grid | None:
    if evaluation.stability is None:
        return None
    score = evaluation.stability.score
    shifts = [*([("The score", score)] if score else []), *_shifts(evaluation)[:_MOST_SHIFTS]]
    rows = [[short(name, 60), f"{x.index:.3f}", f"{x.by_chance:.3f}", x.word] for name, x in shifts]
    return Grid(["Column", "PSI", "By chance", "Shift"], rows) if rows else None


def stability_in_words(evaluation: Evaluation) -> str:
    if evaluation.stability is None:
        return ""
    score, shifts = evaluation.stability.score, _shifts(evaluation)
    parts = [f"PSI of the score {score.index:.3f} (shift: {score.word})"] if score else []
    if moved := [f"{short(name)} {x.index:.3f}" for name, x in shifts if x.word != "none"]:
        parts.append(f"columns that shifted: {some(moved, 5)}")
    elif shifts:
        parts.append(f"no column shifted (highest: {short(shifts[0][0])} {shifts[0][1].index:.3f})")
    return "; ".join(parts)
