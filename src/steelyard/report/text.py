"""A result as plain text, for a terminal or a log."""

import textwrap

from rich.cells import cell_len

from steelyard._support.inert import inert
from steelyard.jobs.predict import Predicted
from steelyard.report import wording
from steelyard.report.figures import amount, count, limit, rows_of, share, short
from steelyard.report.summary import Grid, Result, Summary, resolved, summarise

_WIDTH = 96


def as_text(result: Result) -> str:
    """The summary that the commands print, less the warnings."""
    summary = summarise(resolved(result))
    parts = [
        summary.title,
        _wrapped(" ".join(summary.setting)),
        _wrapped(_opening(summary)) + "\n" + _wrapped(summary.confidence),
        _pairs(_figures(summary)),
        *map(_table, summary.tables),
    ]
    if summary.importances and summary.promise is None:
        lists = {"Columns that matter": summary.importances, "Members": summary.members}
        parts.append(_pairs({name: _leading(shares) for name, shares in lists.items()}))
    return inert("\n\n".join(filter(None, parts)))


def predicted_text(predicted: Predicted) -> str:
    rows = predicted.rows
    flagged = f"{count(predicted.flagged)} of {rows_of(rows)} ({share(predicted.flagged, rows)})"
    if predicted.worth_flagging > predicted.flagged:
        flagged += (
            f", at a capacity of {limit(predicted.limits)}; "
            f"{count(predicted.worth_flagging)} would be worth flagging"
        )
    if predicted.in_order and predicted.limits:
        flagged += ". Each row was decided as it came, against the stored cut"
    elif not all(x.can_rank(rows, rows) for x in predicted.limits):
        flagged += ". The rows are too few to rank, so each was judged against the stored cut"
    figures = {
        "Decided": ", ".join(f"{count(n)} {str(x)!r}" for x, n in predicted.decided.items()),
        "Flagged": flagged,
        "Expected cost": f"{amount(predicted.expected_cost_per_row)} per row",
    }
    if predicted.diverted is not None:
        figures["Diverted"] = (
            f"{share(predicted.diverted, rows)} of the rows, as unlike normal ones"
        )
    return inert(_pairs(figures))


def _opening(summary: Summary) -> str:
    joint = " " if summary.against[0].islower() else ". "
    return summary.headline + joint + summary.against


def _figures(summary: Summary) -> dict[str, str]:
    assessment, promise = summary.assessment, summary.promise
    cost = amount(assessment.cost_per_row)
    figures = {"Cost per row": f"{cost} (95% interval {wording.cost_range(assessment)})"}
    if promise is not None:
        figures["Promised"] = f"{amount(promise.cost_per_row)} ({wording.cost_range(promise)})"
    figures["Baseline"] = f"{amount(assessment.baseline_cost_per_row)} ({assessment.baseline})"
    return figures | {x.name: f"{x.figure} ({x.detail})" for x in wording.tiles(assessment)}


def _leading(shares: dict[str, float]) -> str:
    return ", ".join(f"{short(name)} {part:.0%}" for name, part in list(shares.items())[:5])


def _wrapped(text: str, first: str = "") -> str:
    indent = " " * len(first)
    return textwrap.fill(
        text, _WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False
    )


def _pairs(pairs: dict[str, str]) -> str:
    width = max(map(len, pairs))
    return "\n".join(_wrapped(text, f"  {name:{width}}  ") for name, text in pairs.items())


def _table(grid: Grid) -> str:
    rows = [grid.head, *([short(row[0]), *row[1:]] for row in grid.rows)]
    full = [row for row in rows if len(row) == len(grid.head)]
    widths = [max(map(cell_len, column)) for column in zip(*full, strict=True)]
    widths[0] = max(cell_len(row[0]) for row in rows)
    lines = []
    for name, *cells in rows:
        padded = [" " * (w - cell_len(x)) + x for x, w in zip(cells, widths[1:], strict=False)]
        lines.append("  ".join(["", name + " " * (widths[0] - cell_len(name)), *padded]).rstrip())
    return "\n".join(lines)
