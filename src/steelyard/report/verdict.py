"""An evaluation's verdict, in sentences."""

from typing import Any

from steelyard.decisions.assessment import Assessment, Period
from steelyard.features.kinds import Date
from steelyard.features.time_column import spell_time
from steelyard.jobs.outcome import Outcome
from steelyard.report.figures import amount, share

_OPENINGS = {
    "kept": "The fit's estimate (its promise) holds: what differs from it may be chance.",
    "not comparable": (
        "Not comparable: the fit's estimate (its promise) is for other costs or another capacity."
    ),
    "better": "Better than the fit's estimate (its promise), beyond chance",
    "worse": "Worse than the fit's estimate (its promise), beyond chance",
}


def verdict_in_words(outcome: Outcome) -> list[str]:
    if (verdict := outcome.verdict) is None:
        return []
    now, then = outcome.assessment, outcome.promise
    changes = [
        f"a row costs {amount(now.cost_per_row)} against {amount(then.cost_per_row)}"
        if figure == "cost"
        else f"the saving is {share(now.savings or 0.0)} against {share(then.savings or 0.0)}"
        for figure in verdict.figures
    ]
    lines = [_OPENINGS[verdict.word] + (f": {', and '.join(changes)}." if changes else "")]
    if verdict.moved_class is not None:
        lines.append(_class_in_words(now, then, verdict.moved_class))
    if period := verdict.moved_period:
        first, last = _ends(outcome, period)
        when = f"at {first}" if first == last else f"from {first} to {last}"
        saving = "" if period.savings is None else f" and the saving was {share(period.savings)}"
        lines.append(
            f"One period stands out: {when} a row cost {amount(period.cost_per_row)}{saving}."
        )
    return lines


def verdict_as_data(outcome: Outcome) -> dict[str, Any]:
    if (verdict := outcome.verdict) is None:
        return {}
    code, period = verdict.moved_class, verdict.moved_period
    moved = {
        "class": None if code is None else str(outcome.assessment.labels[code]),
        "period": period and dict(zip(("from", "to"), _ends(outcome, period), strict=True)),
    }
    return {"verdict": verdict.word, "moved": moved, "verdict_notes": verdict_in_words(outcome)}


def _class_in_words(now: Assessment, then: Assessment, code: int) -> str:
    def figures(of: Assessment) -> tuple[str, str]:
        rows = of.counts[code].sum()
        return share(rows, of.rows), amount(of.costs[code].sum() / rows) if rows else "nothing"

    (rows, cost), (promised_rows, promised_cost) = figures(now), figures(then)
    return (
        f"The {str(now.labels[code])!r} rows moved most: they are {rows} of all against "
        f"{promised_rows}, and each costs {cost} against {promised_cost}."
    )


def _ends(outcome: Outcome, period: Period) -> list[str]:
    dated = isinstance(outcome.model.clock_, Date)
    return [spell_time(instant, dated) for instant in (period.first, period.last)]
