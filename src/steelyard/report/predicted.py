"""What `predict` prints. It stands apart, since the other summaries are slow to import."""

from typing import Any

from steelyard._support.formatting import inert, percent
from steelyard.jobs.predict import Predicted
from steelyard.report.figures import aligned, amount, count, limit, rows_of, share


def predicted_text(predicted: Predicted) -> str:
    rows = predicted.rows
    flagged = f"{count(predicted.flagged)} of {rows_of(rows)} ({share(predicted.flagged, rows)})"
    if predicted.worth_flagging > predicted.flagged:
        flagged += (
            f", at a capacity of {limit(predicted.limits)}; "
            f"{count(predicted.worth_flagging)} would be worth flagging"
        )
    if predicted.in_order and predicted.limits:
        flagged += ". Each row was decided as it came, against the stored threshold"
    elif not all(x.can_rank(rows, rows) for x in predicted.limits):
        flagged += ". The rows are too few to rank, so each was judged against the stored threshold"
    figures = {
        "Decided": ", ".join(f"{count(n)} {str(x)!r}" for x, n in predicted.decided.items()),
        "Flagged": flagged,
        "Expected cost": f"{amount(predicted.expected_cost_per_row)} per row",
    }
    if predicted.diverted:
        figures["Expected cost"] += " that is not diverted"
    if predicted.diverted is not None:
        figures["Diverted"] = (
            f"{share(predicted.diverted, rows)} of the rows, as unlike normal ones"
        )
    if predicted.audit:
        figures["Audit"] = audit_in_words(predicted.audit)
    return inert(aligned(figures))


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
