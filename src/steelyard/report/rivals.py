"""A model against its rivals, in words and as data."""

from dataclasses import dataclass
from typing import Any

from steelyard.evaluation.paired import PairedComparison
from steelyard.jobs.evaluate import Evaluation
from steelyard.report.figures import Grid, amount, count, share, short

_CHANGES = {
    "newly_caught": "Newly caught",
    "newly_missed": "Newly missed",
    "new_false_alarms": "New false alarms",
    "spared_false_alarms": "False alarms spared",
    "other_flag": "Flagged differently",
}
_ADVICE = {
    "switch": "Switch: the new model is cheaper beyond chance.",
    "keep": "Do not switch: the old model is cheaper beyond chance.",
    "unsure": "No case to switch yet: these rows cannot tell the two models apart.",
}
_LISTED_ROWS = 20


@dataclass(frozen=True)
class Contest:
    """`tone` is `saves`, `loses` or `unsure`; `notes` say how the rival was read.

    It has no `cost_per_row` if it was compared on other rows than the totals are of.
    """

    name: str
    tone: str
    headline: str
    against: str
    confidence: str
    changes: Grid
    notes: list[str]
    cost_per_row: float | None


def contests(evaluation: Evaluation) -> list[Contest]:
    return [_contest(evaluation, *pair) for pair in evaluation.findings.rivals.items()]


def rival_name(evaluation: Evaluation, role: str) -> str:
    rival = evaluation.findings.rivals[role]
    if role == "incumbent":
        return f"the incumbent {short(rival.name)!r}"
    if role == "never_refitted":
        return "the first model, never refitted"
    if not (evaluation.realised or evaluation.is_refit):
        return "the old calibration"
    return f"the old model {short(rival.name)!r}" if rival.name else "the old model"


def _contest(evaluation: Evaluation, role: str, rival: PairedComparison) -> Contest:
    saving, total = rival.saving_per_row, amount(abs(rival.saving_per_row) * rival.rows)
    size = total if rival.savings is None else share(abs(rival.savings))
    if rival.is_one_sided:
        headline = "No fair comparison"
    elif rival.verdict == "keep":
        headline = f"Costs {size} more"
    elif saving > 0:
        headline = f"Saves {size}" if rival.verdict == "switch" else f"May save {size}"
    else:
        headline = "No saving"
    name = rival_name(evaluation, role)
    rows, is_apart = (
        f"{count(rival.rows)} rows",
        rival.is_partial or not (evaluation.champions_on_all_rows or evaluation.is_refit),
    )
    rows = f"the {rows} that have an outcome" if is_apart else f"these {rows}"
    difference = "the same cost"
    if saving:
        each = amount(abs(saving), rival.cost_per_row)
        difference = f"{each} {'less' if saving > 0 else 'more'} per row, or {total} over {rows}"
    ends = f"in total, {_total_range(rival)}"
    if rival.savings_interval is not None:
        ends = f"{' to '.join(map(share, rival.savings_interval))}; {ends}"
    relation = "on top of" if rival.is_partial and not rival.is_one_sided else "against"
    advice = " " + _ADVICE[rival.verdict] if role == "against" else ""
    changes = [
        [_CHANGES[kind], count(x.rows), amount(x.saving, _largest(rival)) if x.saving else "0"]
        for kind, x in rival.changes.items()
        if kind != "other_flag" or len(evaluation.decisions) > 2
    ]
    return Contest(
        name,
        {"switch": "saves", "keep": "loses"}.get(rival.verdict, "unsure"),
        headline,
        f"{relation} {name}: {difference}.",
        f"Paired 95% interval of the saving: {ends}.{advice}",
        Grid(["Where they differ", "Rows", "Saving"], changes),
        rival.notes,
        rival.cost_per_row if evaluation.champions_on_all_rows else None,
    )


def _largest(rival: PairedComparison) -> float:
    return max(abs(change.saving) for change in rival.changes.values())


def _total_range(rival: PairedComparison) -> str:
    like = max(map(abs, rival.saving_interval)) * rival.rows
    return " to ".join(amount(end * rival.rows, like) for end in rival.saving_interval)


def totals(evaluation: Evaluation) -> Grid:
    """What each way of deciding costs over all the rows, and what the model saves on it."""
    own, workload = evaluation.assessment, evaluation.findings.workload
    rows, baseline = own.rows, own.baseline_cost_per_row
    like = max(abs(baseline), abs(own.cost_per_row)) * rows

    days = [len(workload.days)] if workload else []

    def line(name: str, cost: float, saving: str, *flags: float) -> list[str]:
        daily = (amount(cost * rows / n, like / n) for n in days)
        return [
            name,
            amount(cost * rows, like),
            saving,
            *daily,
            *(map(count, flags) if flags else "––"),
        ]

    saving = amount(own.saving_per_row * rows, like)
    if own.savings_interval and evaluation.is_measured:
        ends = (amount(x * abs(baseline) * rows, like) for x in own.savings_interval)
        saving += "\n" + " to ".join(ends)
    lines = [line("Without a model", baseline, saving)]
    for role, rival in evaluation.champions_on_all_rows.items():
        name = rival_name(evaluation, role)
        saving = f"{amount(rival.saving_per_row * rows, like)}\n{_total_range(rival)}"
        lines.append(line("T" + name[1:], rival.cost_per_row, saving, rival.flagged, rival.caught))
    lines.append(
        line("This model", own.cost_per_row, "–", own.flagged_share * rows, own.true_positives)
    )
    head = ["", "Total cost", "This model saves", *["Cost a day"] * len(days), "Flagged", "Caught"]
    return Grid(head, lines, (len(lines) - 1,))


def rivals_as_data(evaluation: Evaluation) -> dict[str, Any]:
    return {
        role: _as_data(x, evaluation.realised) for role, x in evaluation.findings.rivals.items()
    }


def _as_data(rival: PairedComparison, has_numbers: bool) -> dict[str, Any]:
    changes: dict[str, dict[str, Any]] = {
        kind: {"rows": round(x.rows), "saving": x.saving} for kind, x in rival.changes.items()
    }
    if has_numbers:  # Held-out rows are numbered as the fit saw them, and not as the file does.
        for kind, change in changes.items():
            stakes = rival.differences["saving"][rival.differences["change"] == kind].abs()
            change["largest"] = stakes.nlargest(_LISTED_ROWS).index.tolist()
    return {
        "name": rival.name,
        "cost_per_row": rival.cost_per_row,
        "saving_per_row": rival.saving_per_row,
        "saving_per_row_interval": rival.saving_interval,
        "savings": rival.savings,
        "savings_interval": rival.savings_interval,
        "total_saving": rival.saving_per_row * rival.rows,
        "advice": rival.verdict,
        "switch": rival.verdict == "switch",
        "flagged": round(rival.flagged),
        "caught": round(rival.caught),
        "newly_caught": changes["newly_caught"]["rows"],
        "newly_missed": changes["newly_missed"]["rows"],
        "changes": changes,
        "refusals_without_outcome": rival.is_partial,
        "notes": rival.notes,
    }
