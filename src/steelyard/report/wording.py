"""Sentences on an assessment, its costs and its verdict, for a reader who is no statistician."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard._support.formatting import grouped_number, percent
from steelyard.auto import AutoCostClassifier
from steelyard.auto.evaluation import Evaluation
from steelyard.auto.predictor import Predictor
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.pricing import Pricing
from steelyard.errors import listed
from steelyard.evaluation.partial_labels import AUDITED, SELECTIVE
from steelyard.features.kinds import Date
from steelyard.features.time_column import spell_time
from steelyard.jobs.costs import BALANCED
from steelyard.report.figures import Tile, amount, count, share
from steelyard.report.predicted import audit_in_words

_VERDICTS = {
    "kept": "The fit's estimate holds: what differs from it may be chance.",
    "not comparable": "Not comparable: the fit's estimate is for other costs or another capacity.",
    "better": "Better than the fit's estimate, beyond chance",
    "worse": "Worse than the fit's estimate, beyond chance",
}


@dataclass(frozen=True)
class Claim:
    """A saving in words. `tone` is `saves` or `loses` if its whole interval is, else `unsure`."""

    tone: str
    headline: str
    against: str
    confidence: str


def claim(assessment: Assessment) -> Claim:
    """Against the baseline."""
    saving, savings = assessment.saving_per_row, assessment.savings
    low, high = assessment.savings_interval or [-x for x in reversed(assessment.cost_interval)]
    tone = "saves" if low > 0 else "loses" if high < 0 else "unsure"
    size = f"{amount(saving)} per row" if savings is None else share(savings)
    verb = "Saves" if tone == "saves" else "May save"
    headline = f"{verb} {size}" if saving > 0 else "No saving"
    saved = difference(saving, assessment.baseline_cost_per_row, assessment.rows)
    confidence = f"95% interval of the saving: {share(low)} to {share(high)}."
    if assessment.savings_interval is None:
        confidence = f"95% interval of the cost per row: {cost_range(assessment)}."
    elif saving > 0 and low <= 0:
        confidence += " These rows do not rule out that it saves nothing."
    return Claim(tone, headline, f"against {assessment.baseline}: {saved}.", confidence)


def difference(saving: float, cost: float, rows: float, which: str = "these {} rows") -> str:
    """A saving per row, with the digits of the cost that it is saved on, and in total."""
    if not saving:
        return "the same cost"
    each, total = amount(abs(saving), cost), amount(abs(saving) * rows)
    word = "less" if saving > 0 else "more"
    return f"{each} {word} per row, or {total} over {which.format(count(rows))}"


def other_savings(
    ids: list[str], returning: Assessment | None, without: dict[str, Assessment]
) -> list[str]:
    """What the saving would be on known ids, and without a column that may leak."""
    lines = [
        f"{name!r} carries most of the saving. If it is not known when deciding, {_saving(left)}."
        for name, left in without.items()
    ]
    if returning is None:
        return lines
    known = f"On rows whose id training saw, {_saving(returning)}."
    return [f"That is for new values of {listed(ids)}. {known}", *lines]


def _saving(assessment: Assessment) -> str:
    if assessment.savings is None or assessment.savings_interval is None:
        return f"the cost per row is {amount(assessment.cost_per_row)} ({cost_range(assessment)})"
    low, high = map(share, assessment.savings_interval)
    return f"the saving is {share(assessment.savings)} ({low} to {high})"


def cost_range(assessment: Assessment) -> str:
    return " to ".join(amount(x, assessment.cost_per_row) for x in assessment.cost_interval)


def _positives_in_words(assessment: Assessment) -> str:
    labels = assessment.labels
    if len(labels) > 2:
        return "rows of other classes"
    return f"{str(labels[1 - assessment.usual])!r} rows"


def tiles(assessment: Assessment, expected: Collection[str] = ()) -> list[Tile]:
    """Rows and money, for the page. `expected` is as `expected_figures` gives it."""
    negative, default = assessment.usual, assessment.default
    caught, positives = assessment.true_positives, assessment.positives
    rare, passed = _positives_in_words(assessment), str(assessment.decisions[default])
    flagged = 0 if assessment.precision is None else assessment.flagged_share * assessment.rows
    of_all = f"{share(assessment.flagged_share)} of the {count(assessment.rows)} rows"
    recall = f"{share(assessment.recall)} of {count(positives)} {rare}"
    if expected:
        recall = f"the model expects that to be {recall}"
    misses = f"{rare} that pass as {passed!r}, at a cost of "
    misses += amount(np.delete(assessment.costs[:, default], negative).sum())
    alarms = f"flagged but really {str(assessment.labels[negative])!r}, at a cost of "
    alarms += amount(np.delete(assessment.costs[negative], default).sum())
    if_flagged, if_passed = (", expected" if x in expected else "" for x in ("flagged", "passed"))
    return [
        Tile("Flagged", count(flagged), of_all if flagged else "nothing is flagged"),
        Tile(f"Caught{if_flagged}", count(caught), recall),
        Tile(f"Missed{if_passed}", count(abs(positives - caught)), misses),
        Tile(f"False alarms{if_flagged}", count(abs(flagged - caught)), alarms),
    ]


def rates(assessment: Assessment) -> dict[str, str]:
    """The same rows as recall and precision, for the terminal."""
    flagged, caught, missed, alarms = tiles(assessment)
    recall = f"{caught.figure} {_positives_in_words(assessment)} caught, {missed.figure} missed"
    if len(assessment.labels) > 2:
        right = np.delete(assessment.right, assessment.usual).sum()
        recall += f"; {count(right)} given the right decision"
    negative = str(assessment.labels[assessment.usual])
    return {
        "Flagged": f"{flagged.figure} ({flagged.detail})",
        "Recall": f"{share(assessment.recall)} ({recall})",
        "Precision": f"{share(assessment.precision)} ({alarms.figure} false alarms: flagged, but "
        f"really {negative!r})",
    }


def costs_in_words(pricing: Pricing) -> list[str]:
    costs, default = pricing.costs, pricing.default
    lines = [BALANCED] if pricing.balanced else []
    if costs.actions:
        return [f"The costs are a matrix of the actions {listed(costs.actions)}."]
    if len(costs.labels) > 2:
        return lines or [f"The costs are a matrix over {listed(costs.labels)}."]
    positive = 1 - default
    if pricing.balanced:
        lines.append(f"The rarer class, {str(costs.labels[positive])!r}, is the positive one.")

    def price(actual: int, decided: int) -> str:
        cell = costs.cells[actual][decided]
        return f"the row's {cell.text!r}" if cell.columns else grouped_number(cell.constant)

    prices = [
        f"A missed {str(costs.labels[positive])!r} row costs {price(positive, default)}",
        f"a false alarm {price(default, positive)}",
    ]
    for name, code in (("a catch", positive), ("a rightly passed row", default)):
        if price(code, code) != "0":
            prices.append(f"{name} {price(code, code)}")
    return [*lines, ", ".join(prices) + "."]


def rules_in_words(evaluation: Evaluation) -> list[str]:
    lines, model = [], evaluation.model
    if wanted := evaluation.policy.requirements:
        sure = "on the held-out rows"
        if wanted.confidence:
            sure = f"on new rows like the fit's, with {percent(wanted.confidence)} confidence"
        lines.append(
            f"The flags are set for {wanted} {sure}. Here recall is {share(evaluation.recall)}, "
            f"precision {share(evaluation.precision)} and the false positive rate "
            f"{share(evaluation.false_positive_rate)}."
        )
        live = None if evaluation.realised else model.promise_in_order_
        if live and wanted.min_recall and (live.recall or 0) < wanted.min_recall:
            lines[-1] += (
                " Rows that are decided as they come can find the capacity used up, and then "
                f"recall is only {share(live.recall)}."
            )
    if evaluation.diverted_share is not None:
        lines.append(
            f"{share(evaluation.diverted_share)} of the rows were diverted for being unlike the "
            f"{str(model.novelty)!r} rows of training."
        )
        if price := evaluation.diverted_cost_per_row:
            lines[-1] += (
                f" That guard {'costs' if price > 0 else 'saves'} {amount(abs(price))} per row: "
                f"without it the cost would be {amount(evaluation.cost_per_row - price)}."
            )
    if figures := evaluation.audit:
        lines.append(f"The audit marks {audit_in_words(figures)}")
        if model.rows_repeat_ and not Predictor(model).audit_columns:
            lines[-1] += " Many rows are alike and would share a mark: give the table an id column."
    return lines


def validation_in_words(validation: dict[str, Any]) -> list[str]:
    folds, repeats = validation["folds"], validation.get("repeats", 1)
    times = f", {repeats} times over" if repeats > 1 else ""
    split = {
        "stratified": f"The rows were split into {folds} folds with the same class shares{times}.",
        "grouped": f"The rows were split into {folds} folds{times}, each group within one fold.",
        "forward": f"Out of time: each of {folds} periods was decided by a model of earlier rows.",
    }[validation["kind"]]
    copies = f"{count(validation['copies'])} copies of rows stayed in the fold of their original."
    return [split, copies] if validation["copies"] else [split]


def baseline_in_words(assessment: Assessment, limited: bool) -> str:
    rule = "that keeps to the same capacity" if limited else "of one decision for all"
    return f"With no model, the cheapest policy {rule} is {assessment.baseline}: the baseline."


def expected_figures(evaluation: Evaluation) -> set[str]:
    """Which are the model's own expectation: the `flagged` rows' outcomes, the `passed`, `any`."""
    sides = {"passed" if at == evaluation.default else "flagged" for at in evaluation.expected}
    return sides | {"any"} if sides else sides


def labels_in_words(evaluation: Evaluation) -> list[str]:
    if not (coverage := evaluation.coverage) or not coverage.findings:
        return []
    if coverage.kind == AUDITED:
        return [*coverage.findings, "The figures are estimates for all rows, from the audit."]
    if evaluation.expected:
        names = listed(evaluation.decisions[at] for at in evaluation.expected)
        return [
            f"The outcomes of rows decided {names} are not known. Every figure that needs them is "
            "the model's own expectation, and no evidence that the model is right."
        ]
    if coverage.unseen or not coverage.counts_all:
        return ["The figures are for the rows that have an outcome, which are unlike the others."]
    return ["The labelled rows of each decision stand for the rest, though they may differ."]


def verdict_in_words(evaluation: Evaluation) -> list[str]:
    if (verdict := evaluation.verdict) is None:
        return []
    if evaluation.coverage and evaluation.coverage.kind == SELECTIVE:
        return ["Not comparable with the fit's estimate: the labels follow the decisions."]
    now, then = evaluation, evaluation.estimate
    changes = [
        f"a row costs {amount(now.cost_per_row)} against {amount(then.cost_per_row)}"
        if figure == "cost"
        else f"the saving is {share(now.savings or 0.0)} against {share(then.savings or 0.0)}"
        for figure in verdict.figures
    ]
    lines = [_VERDICTS[verdict.word] + (f": {', and '.join(changes)}." if changes else "")]
    if evaluation.returning_share is not None:
        lines.append(
            f"The estimate is for these rows' mix: {share(evaluation.returning_share)} have an id "
            "that training saw."
        )
    if verdict.moved_class is not None:
        lines.append(_class_in_words(now, then, verdict.moved_class))
    if period := verdict.moved_period:
        first, last = spelled_times(evaluation.model, (period.first, period.last))
        when = f"at {first}" if first == last else f"from {first} to {last}"
        saving = "" if period.savings is None else f" and the saving was {share(period.savings)}"
        lines.append(
            f"One period stands out: {when} a row cost {amount(period.cost_per_row)}{saving}."
        )
    return lines


def _class_in_words(now: Assessment, then: Assessment, code: int) -> str:
    def figures(of: Assessment) -> tuple[str, str]:
        rows = of.counts[code].sum()
        return share(rows, of.rows), amount(of.costs[code].sum() / rows) if rows else "nothing"

    (rows, cost), (rows_then, cost_then) = figures(now), figures(then)
    return (
        f"The {str(now.labels[code])!r} rows moved most: they are {rows} of all against "
        f"{rows_then}, and each costs {cost} against {cost_then}."
    )


def spelled_times(model: AutoCostClassifier, instants: Iterable[float]) -> list[str]:
    return [spell_time(instant, isinstance(model.clock_, Date)) for instant in instants]
