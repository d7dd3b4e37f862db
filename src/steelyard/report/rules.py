"""The rules beside costs and limits, as data and in words: requirements, novelty and the audit."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from steelyard.auto.predictor import Predictor
from steelyard.decisions.audit import AuditForecast
from steelyard.decisions.pricing import costs_of_truth
from steelyard.decisions.requirements import percent
from steelyard.report.figures import amount, count, rows_of, share

if TYPE_CHECKING:  # Slow to import, and `predict` does without.
    from steelyard.jobs.evaluate import Evaluation

_ROWS_FORECAST = 10_000


def rules_as_data(evaluation: "Evaluation") -> dict[str, Any]:
    return {
        "requirements": _requirements(evaluation),
        "diverted_share": evaluation.diverted_share,
        "diverted_cost_per_row": _novelty_price(evaluation),
        "audit": _audit(evaluation),
    }


def rules_in_words(evaluation: "Evaluation") -> list[str]:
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
        if price := _novelty_price(evaluation):
            lines[-1] += (
                f" That guard {'costs' if price > 0 else 'saves'} {amount(abs(price))} per row: "
                f"without it the cost would be {amount(evaluation.cost_per_row - price)}."
            )
    if figures := _audit(evaluation):
        lines.append(f"The audit marks {audit_in_words(figures)}")
        if model.rows_repeat_ and not Predictor(model).audit_columns:
            lines[-1] += " Many rows are alike and would share a mark: give the table an id column."
    return lines


def audit_in_words(figures: dict[str, Any]) -> str:
    """From `AuditForecast.figures`."""
    passed, flagged = figures["passed"], figures["flagged"]
    return (
        f"{percent(figures['share'])} of the rows at random, about "
        f"{count(figures['share'] * figures['rows'])} of {rows_of(figures['rows'])}. If you learn "
        f"only of flagged rows, checking the other marked ones should cost "
        f"{amount(passed['cost_per_row'])} per row, and tell the cost per row to within "
        f"±{amount(passed['margin'])}. If you learn only of passed rows, passing the other marked "
        f"ones should cost {amount(flagged['cost_per_row'])}, and tell it to within "
        f"±{amount(flagged['margin'])}."
    )


def _requirements(evaluation: "Evaluation") -> dict[str, Any] | None:
    wanted = evaluation.policy.requirements
    if wanted is None:
        return None
    rates = ("recall", "precision", "false_positive_rate")
    return asdict(wanted) | {name: getattr(evaluation, name) for name in rates}


def _novelty_price(evaluation: "Evaluation") -> float | None:
    """What the diverted rows cost beyond being passed as normal, spread over all rows."""
    policy, sample = evaluation.policy, evaluation.sample
    if policy.normal is None or sample is None:
        return None
    rows = sample.labelled()
    prices = costs_of_truth(rows.cells, rows.codes)
    paid = prices[np.arange(len(rows)), rows.decided]
    extra = (paid - prices[:, policy.pricing.fitting[policy.normal]]) * policy.expected(rows).novel
    return float(np.average(extra, weights=rows.weights))


def _audit(evaluation: "Evaluation") -> dict[str, Any] | None:
    if evaluation.realised or not evaluation.model.audit or evaluation.sample is None:
        return None
    forecast = AuditForecast(evaluation.model.audit)
    forecast.add(evaluation.policy, evaluation.sample, evaluation.sample.decided)
    return forecast.figures(_ROWS_FORECAST)
