"""What `predict` prints. It stands apart, since the other summaries are slow to import."""

from steelyard._support.formatting import inert
from steelyard.jobs.predict import Predicted
from steelyard.report.figures import aligned, amount, count, limit, rows_of, share
from steelyard.report.rules import audit_in_words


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
    if predicted.diverted is not None:
        figures["Diverted"] = (
            f"{share(predicted.diverted, rows)} of the rows, as unlike normal ones"
        )
    if predicted.audit:
        figures["Audit"] = audit_in_words(predicted.audit)
    return inert(aligned(figures))
