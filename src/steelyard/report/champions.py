"""A model against the current rule or an older model, in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from steelyard.auto.evaluation import Evaluation
from steelyard.evaluation.paired import PairedComparison
from steelyard.report.figures import Grid, amount, count, share, short
from steelyard.report.wording import Claim, difference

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
#: At the head of a column, or in a legend.
SHORT_NAMES = {"incumbent": "Incumbent", "against": "Old model", "never_refitted": "No refits"}


@dataclass(frozen=True)
class ChampionClaim(Claim):
    """`notes` say how the champion was read.

    It has no `cost_per_row` if it was compared on other rows than the totals are of.
    """

    name: str
    changes: Grid
    notes: Sequence[str]
    cost_per_row: float | None


def champion_name(evaluation: Evaluation, role: str) -> str:
    paired = evaluation.findings.rivals[role]
    if role == "incumbent":
        return f"the incumbent {short(paired.name)!r}"
    if role == "never_refitted":
        return "the first model, never refitted"
    if not (evaluation.realised or evaluation.is_refit):
        return "the old calibration"
    return f"the old model {short(paired.name)!r}" if paired.name else "the old model"


def champion_claim(evaluation: Evaluation, role: str) -> ChampionClaim:
    paired = evaluation.findings.rivals[role]
    saving, total = paired.saving_per_row, amount(abs(paired.saving_per_row) * paired.rows)
    size = total if paired.savings is None else share(abs(paired.savings))
    if paired.is_one_sided:
        headline = "No fair comparison"
    elif paired.verdict == "keep":
        headline = f"Costs {size} more"
    elif saving > 0:
        headline = f"Saves {size}" if paired.verdict == "switch" else f"May save {size}"
    else:
        headline = "No saving"
    name = champion_name(evaluation, role)
    is_apart = paired.is_partial or not (evaluation.champions_on_all_rows or evaluation.is_refit)
    which = "the {} rows that have an outcome" if is_apart else "these {} rows"
    saved = difference(saving, paired.cost_per_row, paired.rows, which)
    largest = paired.changes["saving"].abs().max()
    ends = f"in total, {_total_range(paired)}"
    if paired.savings_interval is not None:
        ends = f"{' to '.join(map(share, paired.savings_interval))}; {ends}"
    relation = "on top of" if paired.is_partial and not paired.is_one_sided else "against"
    advice = " " + _ADVICE[paired.verdict] if role == "against" else ""
    changes = [
        [_CHANGES[kind], count(rows), amount(gain, largest) if gain else "0"]
        for kind, rows, gain in paired.changes.itertuples()
        if kind != "other_flag" or len(evaluation.decisions) > 2
    ]
    return ChampionClaim(
        {"switch": "saves", "keep": "loses"}.get(paired.verdict, "unsure"),
        headline,
        f"{relation} {name}: {saved}.",
        f"Paired 95% interval of the saving: {ends}.{advice}",
        name,
        Grid(["Where they differ", "Rows", "Saving"], changes),
        paired.notes,
        paired.cost_per_row if evaluation.champions_on_all_rows else None,
    )


def _total_range(paired: PairedComparison) -> str:
    like = max(map(abs, paired.saving_interval)) * paired.rows
    return " to ".join(amount(end * paired.rows, like) for end in paired.saving_interval)


def totals(evaluation: Evaluation) -> Grid:
    """What each way of deciding costs over all the rows, and what the model saves on it."""
    rows, baseline = evaluation.rows, evaluation.baseline_cost_per_row
    like = max(abs(baseline), abs(evaluation.cost_per_row)) * rows
    days = len(evaluation.findings.workload)

    def costs(name: str, cost: float, saving: str) -> list[str]:
        daily = [amount(cost * rows / days, like / days)] if days else []
        return [name, amount(cost * rows, like), saving, *daily]

    saving = amount(evaluation.saving_per_row * rows, like)
    if evaluation.savings_interval and evaluation.is_measured:
        ends = (amount(x * abs(baseline) * rows, like) for x in evaluation.savings_interval)
        saving += "\n" + " to ".join(ends)
    lines = [[*costs("Without a model", baseline, saving), "–", "–"]]
    for role, x in evaluation.champions_on_all_rows.items():
        name = "T" + champion_name(evaluation, role)[1:]
        saving = f"{amount(x.saving_per_row * rows, like)}\n{_total_range(x)}"
        lines.append([*costs(name, x.cost_per_row, saving), count(x.flagged), count(x.caught)])
    flags = map(count, (evaluation.flagged_share * rows, evaluation.true_positives))
    lines.append([*costs("This model", evaluation.cost_per_row, "–"), *flags])
    head = ["", "Total cost", "This model saves", *(["Cost a day"] if days else [])]
    return Grid([*head, "Flagged", "Caught"], lines, (len(lines) - 1,))
